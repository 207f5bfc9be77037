import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from outlens.outputs.tables import safe_cell, write_tables
from outlens.results import CaseResult, ItemResult


def test_tables_hold_the_specified_columns_and_exact_numbers(tmp_path):
    item = ItemResult(path="=a.png", item=0, score=-0.1 - 0.2, p_value=0.5, flagged=False, components={"mse": -1e-9})
    with write_tables(tmp_path, ["mse"]) as tables:
        verdict = {"score": -3.0, "p_value": 0.5, "flagged": False}
        tables.add(CaseResult(case="a", path="=a.png", kind="image", status="ok", items=(item,), **verdict))
        tables.add(CaseResult(case="b", path="b.png", kind="image", status="error", message='Cut, "short".'))
        assert not list(tmp_path.glob("[!.]*"))
    assert (tmp_path / "scores.csv").read_text().splitlines() == [
        "path,case,item,score,p_value,flagged,mse",
        "'=a.png,a,0,-0.30000000000000004,0.5,false,-1e-09",
    ]
    assert (tmp_path / "cases.csv").read_text().splitlines() == [
        "case,path,status,items,flagged_items,score,p_value,flagged,message",
        "a,'=a.png,ok,1,0,-3.0,0.5,false,",
        'b,b.png,error,0,,,,,"Cut, ""short""."',
    ]


def test_a_failed_run_leaves_no_table(tmp_path):
    with pytest.raises(KeyboardInterrupt), write_tables(tmp_path, []):
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("text", ["=1+1", "+a", "-a", "@a", "\ta", "\r=a", "  =a"])
def test_a_formula_becomes_text(text):
    assert safe_cell(text) == "'" + text


@pytest.mark.parametrize("text", ["../a-b/c=d.png", "/data/x@y+z", r"C:\scans", "a; b", "007", ""])
def test_ordinary_text_is_untouched(text):
    assert safe_cell(text) == text


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0")))
def test_any_name_stays_in_its_own_cell(tmp_path_factory, name):
    folder = tmp_path_factory.mktemp("tables")
    with write_tables(folder, []) as tables:
        tables.add(CaseResult(case=name, path="p", kind="image", status="error"))
    with (folder / "cases.csv").open(newline="", encoding="utf-8") as stream:
        (row,) = csv.DictReader(stream)
    assert (row["case"].replace("'", ""), row["path"]) == (name.replace("'", ""), "p")
    assert not row["case"].lstrip().startswith(tuple("=+-@"))
