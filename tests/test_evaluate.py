import csv
import json
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from typer.testing import CliRunner

from outlens.calibration.fusion import Fusion, Signal
from outlens.cli.app import app
from outlens.demo.phantoms import write_plane
from outlens.errors import UsageError
from outlens.evaluation import baselines
from outlens.evaluation.auroc import auroc
from outlens.evaluation.evaluate import evaluate
from outlens.evaluation.metrics import Row, baseline_finding
from outlens.evaluation.outcomes.run import evaluate_scored
from outlens.items.images import ImageCut
from outlens.scoring.run import score
from tests.support.models import normal_images, tiny_model, tiny_model_folder, write_normals
from tests.support.volumes import phantom, write_nifti


@pytest.fixture
def data(tmp_path):
    write_normals(tmp_path / "normal", patients=4, slices=3, first=500)
    for number, image in enumerate(normal_images(5)):
        write_plane(tmp_path / "inverted" / f"i{number}.png", 255 - image)
        write_plane(tmp_path / "turned" / f"t{number}.png", image[::-1])
    return tmp_path


def run(data, *arguments):
    words = [str(word).replace("@", f"{data}/") for word in arguments]
    return CliRunner().invoke(app, ["evaluate", str(tiny_model_folder()), *words])


def test_rows_are_the_scoring_paths_aurocs_beside_baselines(data):
    result = run(data, "--normal", "@normal", "--anomalous", "inverted=@inverted", "$t$=@turned", "-o", "@out")
    assert result.exit_code == 0, result.stderr
    metrics = json.loads((data / "out" / "metrics.json").read_text())
    rows = {(row["score"], row["set"]): row for row in metrics["rows"]}
    model = tiny_model()
    normal, turned = score(model, data / "normal"), score(model, data / "turned")
    assert rows["score", "$t$"]["auroc"] == pytest.approx(auroc(normal.scores, turned.scores))
    for column in model.columns:
        row = rows[column, "$t$"]
        assert row["low"] <= row["auroc"] <= row["high"]
        assert row["auroc"] == pytest.approx(auroc(normal.components[column], turned.components[column]))
    assert rows["edge_count", "$t$"]["auroc"] == rows["edges", "$t$"]["auroc"]
    baseline = rows["nearest_histograms", "inverted"]
    assert (baseline["method"], baseline["auroc"], baseline["uses_gan"]) == ("baseline", 1, False)
    assert "On inverted, the GAN adds nothing" in result.stdout
    assert "Images in inverted, $t$ name no patient" in result.stdout
    counts = metrics["sets"][0]
    assert (counts["patients"], counts["items"], counts["item_flag_rate"]) == (4, 12, normal.flagged.mean())
    assert metrics["case_rows"] == []
    assert all((data / "out" / name).stat().st_size for name in ("roc.png", "histograms.png"))


def test_each_case_is_read_once(data):
    with mock.patch.object(ImageCut, "items", autospec=True, side_effect=ImageCut.items) as items:
        evaluate(tiny_model(), normal=data / "normal", anomalous={"turned": data / "turned"})
    assert items.call_count == 12 + 5


def test_a_fused_score_stands_beside_itself_without_the_gan(data):
    model = tiny_model()
    signals = (Signal(name, 0.5, 3, (0.0, top)) for name, top in (("edges", 500.0), ("mse", 0.001)))
    model.fusion = Fusion(tuple(signals), "lpips")
    evaluation = evaluate(model, normal=data / "normal", anomalous={"turned": data / "turned"})
    rows = {row.score: row for row in evaluation.rows}
    assert not rows["score_without_gan"].uses_gan
    assert rows["score_without_gan"].auroc == rows["edges"].auroc != rows["score"].auroc


def test_repeated_options_work_and_an_unreadable_case_is_counted(data):
    (data / "turned" / "cut.png").write_bytes((data / "turned" / "t0.png").read_bytes()[:80])
    (data / "lost").mkdir()
    (data / "lost" / "empty.png").touch()
    result = run(
        data, "--normal", "@normal", "--anomalous", "a=@turned", "--anomalous", "b=@lost", "--projector", "refine"
    )
    assert result.exit_code == 1
    assert "cut.png" in result.stderr
    assert "not calibrated" in result.stdout
    assert "b has no AUROC" in result.stdout
    assert "2 cases could not be judged" in result.stdout


def test_scans_get_rows_of_whole_cases(tmp_path):
    normal, odd = (
        [write_nifti(tmp_path / f"{name}{seed}.nii", change(phantom(seed=seed))) for seed in range(2)]
        for name, change in (
            ("normal", lambda values: values),
            ("odd", lambda values: np.where(values > -500, 300, values)),
        )
    )
    model = tiny_model()
    model.preprocessing = replace(model.preprocessing, mpp=None)
    evaluation = evaluate(model, normal=normal, anomalous={"odd": odd})
    cases = [[case.score for case in score(model, scans).cases] for scans in (normal, odd)]
    rows = {row.score: row.auroc for row in evaluation.case_rows}
    assert (rows["score"], rows["nearest_histograms"]) == (auroc(*cases), 1)


def test_outcomes_agree_between_a_model_and_its_scoring_folder(data):
    table = data / "dice.csv"
    table.write_text("case;dice\n" + "".join(f"i{n};0,{n}\nt{n}.png;0,{6 + n % 4}\n" for n in range(5)))
    result = run(data, "@inverted", "@turned", "--outcomes", table, "-o", "@out")
    assert result.exit_code == 0, result.stderr
    metrics = json.loads((data / "out" / "metrics.json").read_text())
    score(tiny_model(), [data / "inverted", data / "turned"], output=data / "scored")
    again = evaluate_scored(data / "scored", table)
    rows = {row["score"]: row["auroc"] for row in metrics["rows"]}
    assert {row.score: row.auroc for row in again.rows}.items() < rows.items()
    assert metrics["outcomes"]["suggested"]["false_alarm_rate"] == again.outcomes.suggested.false_alarm_rate
    assert len(list(csv.DictReader((data / "out" / "outcomes.csv").read_text().splitlines()))) == 10


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--normal", "@normal"], "Give both"),
        (["--normal", "@normal", "--anomalous", "@turned"], "takes NAME=DIR"),
        (["--normal", "@normal", "@inverted", "--anomalous", "a=@turned"], "without a label"),
        (["--normal", "@normal", "--anomalous", "Normal=@turned"], "is taken"),
        (["--normal", "@normal", "--anomalous", "../a=@turned"], "fit to name a folder"),
        (["--normal", "@.", "--anomalous", "a=@turned"], "in both"),
        (["--normal", "@normal", "--anomalous", "a=@absent"], "absent"),
        (["--outcomes", "@dice.csv"], "needs cases"),
    ],
)
def test_a_wrong_call_is_one_sentence_and_writes_nothing(data, arguments, message):
    result = run(data, *arguments, "-o", "@out")
    assert (result.exit_code, message in result.stderr) == (2, True), result.stderr
    assert not (data / "out").exists()


def test_a_fault_in_the_table_shows_before_any_scoring(data):
    (data / "dice.csv").write_text("case,dice\nnobody,0.5\n")
    tasks = set()
    with pytest.raises(UsageError, match="names a scored case"):
        evaluate(tiny_model(), inputs=data / "turned", outcomes=data / "dice.csv", progress=lambda t, *_: tasks.add(t))
    assert not any(task.startswith("Scoring") for task in tasks)


def test_nearest_histograms_leave_out_the_own_patient():
    black, white = (baselines.histogram(np.full((1, 4, 4), level, np.uint8)) for level in (0, 255))
    normals = np.array([black, black, white])
    scores = baselines.nearest_histograms(np.array([black, black]), ["a", "new"], normals, ["a", "a", "b"])
    assert scores == pytest.approx([1, 1 / 3])
    assert np.isnan(baselines.nearest_histograms(normals[:1], ["a"], normals[:2], ["a", "a"])).all()


def test_a_score_that_beats_the_baselines_needs_no_remark():
    def row(name, area):
        return Row(method="m", score=name, set="s", auroc=area, low=0, high=1, uses_gan=name == "score")

    assert baseline_finding([row("score", 0.9), row("edges", 0.8)]) == []
    assert "edges, which uses none, reaches 0.80" in baseline_finding([row("score", 0.8), row("edges", 0.8)])[0]


def test_python_takes_a_model_folder_and_refuses_sets_without_names(data):
    assert evaluate(tiny_model_folder(), normal=data / "normal", anomalous={"odd": data / "inverted"}).rows
    with pytest.raises(UsageError, match="anomalous must be a mapping"):
        evaluate(tiny_model(), normal=data / "normal", anomalous=str(data / "inverted"))


def test_cases_of_one_slice_are_not_tabled_twice(tmp_path):
    normal, odd = (write_nifti(tmp_path / f"{seed}.nii", phantom(1, seed=seed)) for seed in range(2))
    model = tiny_model()
    model.preprocessing = replace(model.preprocessing, mpp=None)
    evaluation = evaluate(model, normal=normal, anomalous={"odd": odd})
    assert evaluation.rows and not evaluation.case_rows
