from contextlib import suppress

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from outlens.errors import UsageError
from outlens.evaluation.outcomes import sheets
from outlens.evaluation.outcomes.matching import CaseIndex
from outlens.evaluation.outcomes.numbers import parse_number
from outlens.evaluation.outcomes.options import OutcomeOptions
from outlens.evaluation.outcomes.table import read_outcomes

CASES = [("a", "new/a.nii.gz"), ("b", "new/b.nii.gz"), ("007", "new/007.nii.gz"), ("Jörg, J", "new/Jörg, J.nii.gz")]
EXPECTED = {0: 0.91, 1: 0.57, 2: 1.0}


@pytest.fixture
def read(tmp_path):
    def read(content, cases=CASES, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_outcomes(path, cases, OutcomeOptions(**options))

    return read


@pytest.mark.parametrize(
    "text",
    [
        "case,dice\na,0.91\nb,0.57\n007,1\n",
        "\ufeffFall;Dice\r\na;0,91\r\nb;0,57\r\n7;1,000\r\n;\r\n",
        "case\tDSC\ra\t.91\rb\t5.7E-01\r007\t1.000\r",
        'sep=,\ncase,dice\n"a","0,91"\n"b","0,57"\n"007","1"',
        "Liver audit, May;;\nExported;2026;\n\n;Patient;DiceScore\n;A ; 91 %\n;;\n;B;57,0\u00a0%\n;007;100%\n",
        "case,Dice (%)\na,91\nb,57\n007,100\n",
        "case,Dice (%)\na,0.91\nb,0.57\n007,1\n",
        "case,dice\na,91\nb,57\n007,100\n",
        ",hd95,dice,file\n0,3.5,0.91,a.nii.gz\n1,40,0.57,C:\\study\\new\\B.NII.GZ\n2,0,1.0,./new/007.nii.gz\n",
        'case,dice,note\na,0.91,"fine;\nreally"\ncase,dice,note\nb,0.57\n007,1,\n',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(read, text):
    table = read(text)
    assert (table.quality, table.better, table.fails_at, table.unused) == (EXPECTED, "higher", 0.8, ())


def test_a_workbook_is_read_from_the_sheet_that_names_the_cases(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me", "first"])
    sheet = book.create_sheet("Liver")
    for row in (["Audit"], [], ["Case", "Dice (%)"], ["a", 0.91], ["b", "57,0"], [7, 100]):
        sheet.append(row)
    sheet["B4"].number_format = "0.0%"
    book.save(path := tmp_path / "table.xlsx")
    assert read_outcomes(path, CASES, OutcomeOptions()).quality == EXPECTED

    book.copy_worksheet(sheet)["B6"] = 20
    book.save(path)
    with pytest.raises(UsageError, match="--sheet"):
        read_outcomes(path, CASES, OutcomeOptions())
    assert read_outcomes(path, CASES, OutcomeOptions(sheet="liver copy")).quality[2] == 0.2

    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(UsageError, match="cannot be opened as a workbook"):
        read_outcomes(path, CASES, OutcomeOptions())


def test_every_row_that_is_not_used_is_named(read):
    cases = [*CASES, ("p1/ct", "new/p1/ct.nii"), ("p2/ct", "new/p2/ct.nii")]
    rows = ["nobody,0.1", "a,0.9", "a.nii.gz,0.9", "b,0.2", "b,0.3", "ct,0.5", "007,#N/A", "p1,poor", '"Jörg, J",0.4']
    table = read("\n".join(["case,dice", *rows]), cases)
    assert table.quality == {0: 0.9, 3: 0.4}
    assert [(row.line, row.reason) for row in table.unused] == [
        (2, "no scored case has this name"),
        (4, "repeats line 3"),
        (5, "the case has 2 rows with different values"),
        (6, "the case has 2 rows with different values"),
        (7, "fits 2 cases, such as 'p1/ct' and 'p2/ct'"),
        (8, "has no value"),
        (9, "'poor' is not a number"),
    ]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("case,dice\na,0,91\nb,0,57\n", {}, "Line 2 .* decimal comma"),
        ("case;hd95\na;1,234\nb;12\n", {}, "Line 2 .* thousands"),
        ("case;hd95\na;1.234\nb;12,5\n", {}, "Line 2 .* thousands"),
        ("case,dice\na,0.9\nb,57\n007,0.8\n", {}, "Line 3 .* another scale"),
        ("case,dice\na,0.9\nb,-1\n", {}, "Line 3 .* not between"),
        ("case,dice liver,dice spleen\na,0.9,0.8\n", {}, "'dice liver', 'dice spleen'.*--column"),
        ("case,dice\na,0.9\n", {"column": "iou"}, "names no columns.*B 'dice'"),
        ("case,dice,dice\na,0.9,0.8\n", {"column": "dice"}, "names 2 columns"),
        ("case,grade\na,3\n", {}, "--better"),
        ("case,dice loss\na,0.3\n", {}, "--better"),
        ("case,hd95\na,3\n", {}, "--fails-at"),
        ("case,twin,dice\na,b,0.9\nb,a,0.2\n", {}, "--case-column"),
        ("case,dice\nx,0.9\n", {}, "No cell .* such as 'a'"),
        ("case,dice\na,\n", {}, "no column of numbers"),
        ("", {}, "needs two columns"),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_cure(read, content, options, message):
    with pytest.raises(UsageError, match=message):
        read(content, **options)


def test_the_user_chooses_column_direction_and_threshold(read):
    table = read("case,dice,HD95\na,0.9,5 mm\nb,0.2,inf\n", column="hd95", fails_at="5,0")
    assert [table.failed(value) for value in table.quality.values()] == [False, True]
    table = read("a,57%\nb,56%\n", column="b", better="higher", fails_at=57)
    assert [table.failed(value) for value in table.quality.values()] == [False, True]


@pytest.mark.parametrize(
    ("name", "value"), [("better", "up"), ("fails_at", "low"), ("fails_at", "1,250"), ("catch", 90)]
)
def test_a_bad_option_is_named(name, value):
    with pytest.raises(UsageError, match=f"--{name.replace('_', '-')}.*{value}"):
        OutcomeOptions(**{name: value})


def test_a_table_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(sheets, "MAX_TABLE_BYTES", 10)
    with pytest.raises(UsageError, match="past the limit"):
        read("case,dice\na,0.9\n")


def test_a_path_from_elsewhere_matches_unless_it_is_another_patients():
    index = CaseIndex([("s1", "new/p1/s1.png"), ("s2", "new/p2/s2.png"), ("1", "new/1.png"), ("01", "new/01.png")])
    assert index.find("D:\\masks\\s1.png") == index.find("P1") == {0}
    assert index.find("new/p2/s1.png") == index.find("new") == index.find("") == set()
    assert (index.find("01"), index.find("001")) == ({3}, {2, 3})


@pytest.mark.parametrize(
    ("text", "value"),
    [("1,234.5", 1234.5), ("1.234,5", 1234.5), ("1 234,5", 1234.5), ("−0,5", -0.5), ("1.5.2026", None)],
)
def test_numbers_of_any_locale(text, value):
    assert getattr(parse_number(text), "value", None) == value


@given(st.lists(st.sampled_from([*'ab,;\t"\n\n\0%.0159-e', "dice", "case", "007", "inf"]), max_size=40))
def test_any_text_is_read_within_range_or_refused(tmp_path_factory, pieces):
    path = tmp_path_factory.getbasetemp() / "fuzzed.csv"
    path.write_text("case,dice\na," + "".join(pieces))
    with suppress(UsageError):
        assert all(0 <= value <= 1 for value in read_outcomes(path, CASES, OutcomeOptions()).quality.values())


@pytest.mark.parametrize("encoding", ["cp1252", "mac_roman", "utf-8"])
def test_the_encoding_does_not_matter_where_no_case_or_number_depends_on_it(read, encoding):
    assert read("Qualitätsprüfung\nFall;Dice;Prüfer\na;0,91;Jörg\nb;0,57\n7;1\n".encode(encoding)).quality == EXPECTED


@pytest.mark.parametrize(
    ("text", "encoding", "line"),
    [
        ("case;dice\na;0.9\nJörg, J;0.5\n", "cp1252", 3),
        ("case;dice\nJörg, J;0.5\n", "cp1252", 2),
        ("case;dice\na;90\u00a0%\nb;50%\n", "cp1252", 2),
        ("case\tdice\r\na\t0.9\r\n", "utf-16", 1),
        ("case,dice\na,0.9\n", "utf-16-le", 1),
    ],
)
def test_a_case_or_number_in_another_encoding_is_refused_with_its_cure(read, text, encoding, line):
    with pytest.raises(UsageError, match=f"Line {line} .* not UTF-8 text: save"):
        read(text.encode(encoding))
