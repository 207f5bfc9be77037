import csv
import runpy
from pathlib import Path

from tests.support.models import tiny_presets

EXAMPLE = Path(__file__).parents[1] / "examples" / "guard_segmenter.py"


def test_the_segmenter_fails_only_on_shifted_input_and_the_guard_finds_it(tmp_path):
    with tiny_presets():
        evaluation = runpy.run_path(str(EXAMPLE))["main"](tmp_path, None)
    rows = list(csv.DictReader((tmp_path / "dice.csv").read_text().splitlines()))
    assert min(float(row["dice"]) for row in rows if "usual" in row["case"]) > 0.8
    assert evaluation.outcomes.failures >= 10
    assert evaluation.rows[0].score == "score"
    assert evaluation.rows[0].auroc > 0.9
    assert evaluation.outcomes.as_flagged.catch_rate >= 0.9
    assert evaluation.outcomes.as_flagged.review_rate < 0.5
    assert (tmp_path / "scored" / "report.html").exists()
