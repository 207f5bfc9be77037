"""The docs against the product: walk-throughs run, other commands parse, and links lead somewhere."""

import csv
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from typer.main import get_command
from typer.testing import CliRunner

from outlens.cli.app import app
from tests.support.models import tiny_presets
from tests.support.slides import feature, ring, tissue, write_geojson, write_slide
from tests.support.volumes import phantom, write_nifti, write_series

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
COMMANDS = get_command(app).commands
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
CALL = re.compile(r"^(?:\$ )?(?:\w+=\S+ )*(?:torchrun .*? )?outlens (.*)", re.MULTILINE)

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def commands_of(page):
    blocks = [block.replace("\\\n", " ") for _, block in FENCED.findall(page.read_text("utf-8"))]
    return [shlex.split(call, comments=True) for block in blocks for call in CALL.findall(block)]


def follow(name):
    """Run a walk-through in the current folder, and return the rows of its `results/cases.csv`."""
    with tiny_presets():
        for arguments in commands_of(ROOT / "docs" / name):
            result = CliRunner().invoke(app, arguments)
            assert result.exit_code == 0, (arguments, result.output)
    assert Path("model/card.html").is_file() and Path("results/report.html").is_file()
    with Path("results/cases.csv").open(encoding="utf-8-sig") as table:
        return list(csv.DictReader(table))


def test_the_ct_walk_through(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number in range(12):
        folder, name, scan = "normal" if number < 6 else "new", f"case{number}", phantom(8, seed=number)
        write_nifti(f"{folder}-masks/{name}.nii.gz", (np.abs(scan - 110) < 25).astype(np.uint8))
        if number >= 10:
            scan[:, 20:44, 20:44] = 900
        write_series(f"{folder}/{name}", scan, patient=name)
    Path("dice.csv").write_text("case,dice\n" + "".join(f"case{n},{0.95 if n < 10 else 0.4}\n" for n in range(6, 12)))
    flags = {row["case"]: row["flagged"] for row in follow("ct.md")}
    assert (len(flags), flags["case10"], flags["case11"]) == (6, "true", "true")
    assert Path("results/maps/case10.nii.gz").is_file()


def test_the_pathology_walk_through(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folders = [*(f"slides/patient{number}" for number in range(5)), "site-normals/a", "site-normals/b", "new"]
    for number, folder in enumerate(folders):
        pixels = tissue(384, 384, seed=number)
        if number == 0 or folder == "new":
            pixels[:192, :192] //= 3
        write_slide(Path(folder, f"slide{number}.tif"), pixels)
    Path("regions").mkdir()
    write_geojson(Path("regions/slide0.geojson"), [feature([ring(0, 0, 192, 192)])])
    assert [row["flagged"] for row in follow("pathology.md")] == ["true"]
    for written in ("evaluation/metrics.json", "results/maps/slide7.geojson", "site-model/model.json"):
        assert Path(written).is_file()


@each_page
def test_every_command_parses(page):
    for name, *arguments in commands_of(page):
        if not name.startswith("-") and "--help" not in arguments:
            assert COMMANDS[name].make_context(name, arguments).args == []


@pytest.mark.parametrize("name", COMMANDS)
def test_the_reference_has_each_option_of_a_command_and_no_other(name):
    sections = (ROOT / "docs" / "reference.md").read_text("utf-8").split("\n## ")
    (own,) = (section for section in sections if section.startswith(f"`outlens {name}"))
    (shared,) = (section for section in sections if section.startswith("Shared options"))
    options = {option for parameter in COMMANDS[name].params for option in parameter.opts if option.startswith("--")}
    assert set(re.findall(r"--[a-z-]+[a-z]", own)) <= options <= set(re.findall(r"--[a-z-]+[a-z]", own + shared))


def prose_of(page):
    return FENCED.sub("", page.read_text("utf-8"))


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_every_relative_link_resolves(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose_of(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(link)
    assert broken == []
