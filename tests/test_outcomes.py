import csv
import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import spearmanr
from typer.testing import CliRunner

from outlens.cli.app import app
from outlens.evaluation.outcomes.run import evaluate_scored
from outlens.evaluation.outcomes.trade import Trade
from outlens.evaluation.scored import ScoredCase
from outlens.outputs.tables import write_tables
from tests.support.reports import CALIBRATION, broken, case

SCORES = [4.0, 3.0, 2.0, 1.0, 0.5, 0.0, -0.5, -1.0]
DICE = [0.2, 0.5, 0.9, 0.7, 0.85, 0.9, 0.95, 0.9]
NAMES = ["=first", *"bcdefgh"]


@pytest.fixture
def scored(tmp_path):
    write_scores(tmp_path / "scored", [case(name, score) for name, score in zip(NAMES, SCORES, strict=True)])
    (tmp_path / "dice.csv").write_text("case,dice\n" + "".join(f"{n},{d}\n" for n, d in zip(NAMES, DICE, strict=True)))
    return tmp_path / "scored", tmp_path / "dice.csv"


def write_scores(folder, cases):
    with write_tables(folder, ["lpips"]) as tables:
        for result in cases:
            tables.add(result)


def run(*arguments):
    return CliRunner().invoke(app, ["evaluate", *map(str, arguments)])


def test_the_trade_and_the_auroc_are_those_worked_out_by_hand(scored):
    evaluation = evaluate_scored(*scored)
    outcomes = evaluation.outcomes
    assert evaluation.rows[0].auroc == pytest.approx(14 / 15)
    assert [(point.reviewed, point.caught) for point in outcomes.trade[:5]] == [(1, 1), (2, 2), (3, 2), (4, 3), (5, 3)]
    assert (outcomes.as_flagged.reviewed, outcomes.as_flagged.caught) == (3, 2)
    assert outcomes.rank_correlation == pytest.approx(-spearmanr(SCORES, DICE).statistic)
    assert any("no baseline" in finding for finding in evaluation.findings)


def test_calibrating_at_the_suggested_rate_flags_what_was_promised(scored):
    suggested = evaluate_scored(*scored).outcomes.suggested
    flags = replace(CALIBRATION, rate=suggested.false_alarm_rate).judge_items(np.array(SCORES))[1]
    assert (suggested.point.reviewed, suggested.point.caught) == (flags.sum(), 3) == (4, 3)


@given(st.lists(st.tuples(st.none() | st.integers(-3, 3), st.booleans()), max_size=12), st.floats(0.01, 1))
def test_the_suggestion_catches_the_share_asked_for(drawn, catch):
    scores, failed = zip(*drawn, (0, True), strict=True)
    p_values = [None if score is None else float(CALIBRATION.items.p_values(np.array(score))) for score in scores]
    cases = [
        ScoredCase(name="", path="", patient="", score=s, p_value=p) for s, p in zip(scores, p_values, strict=True)
    ]
    trade = Trade(cases, failed)
    assert trade.suggest(catch).point.catch_rate >= catch
    assert trade.curve()[0].reviewed >= scores.count(None)
    assert (trade.curve()[-1].review_rate, trade.curve()[-1].catch_rate) == (1, 1)


def test_the_command_writes_its_files_and_counts_a_case_not_judged_as_reviewed(scored, tmp_path):
    folder, table = scored
    write_scores(folder, [*(case(name, score) for name, score in zip(NAMES, SCORES, strict=True)), broken("cut")])
    table.write_text(table.read_text() + "cut,0\nMean,0.7\n")
    result = run(folder, "--outcomes", table, "-o", tmp_path / "out")
    assert result.exit_code == 1
    assert "line 11, 'Mean': no scored case" in result.stderr
    assert "review 5 of 9 cases (56%), and catch 4 of 4 failures" in result.stdout
    metrics = json.loads((tmp_path / "out" / "metrics.json").read_text())
    assert (metrics["errors"], metrics["rows"][0]["auroc"]) == (1, pytest.approx(14 / 15))
    rows = list(csv.DictReader((tmp_path / "out" / "outcomes.csv").read_text().splitlines()))
    assert (rows[0]["case"], rows[0]["failed"], rows[-1]["flagged"]) == ("'=first", "true", "")
    assert (tmp_path / "out" / "outcomes.png").read_bytes().startswith(b"\x89PNG")


def test_a_score_that_finds_nothing_is_said_to(scored):
    result = run(scored[0], "--outcomes", scored[1], "--better", "lower", "--fails-at", "80%")
    assert result.exit_code == 0
    assert "not shown to find these failures" in result.stdout
    assert "No false-alarm rate gives that" in result.stdout


def test_wrong_calls_get_one_sentence_and_lose_nothing(scored):
    folder, table = scored
    for arguments, message in [
        (["--outcomes", table, "--fails-at", "0.1"], "No matched case has dice below 0.1"),
        (["--outcomes", table, "-o", folder, "--overwrite"], "would replace"),
        (["--outcomes", table, "--normal", folder], "holds scores, not a model"),
        (["--column", "dice"], "need --outcomes"),
    ]:
        result = run(folder, *arguments)
        assert (result.exit_code, message in result.stderr) == (2, True), result.stderr
    assert (folder / "cases.csv").exists()
