"""A model's AUROC on labelled sets, and how well its score finds a downstream model's failures."""

import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from outlens.detector import Detector, load
from outlens.errors import UsageError, check
from outlens.evaluation.figures import save_histograms, save_roc
from outlens.evaluation.metrics import Sample, SetCounts, baseline_finding, compare
from outlens.evaluation.outcomes import writing
from outlens.evaluation.outcomes.analysis import FAILURES, check_both_outcomes
from outlens.evaluation.outcomes.options import OutcomeOptions
from outlens.evaluation.outcomes.run import add_outcomes, claimed
from outlens.evaluation.outcomes.table import read_outcomes
from outlens.evaluation.results import Evaluation
from outlens.evaluation.scored import SCORE, ScoredCase
from outlens.evaluation.sets import score_sets
from outlens.inputs import Inputs, find_cases
from outlens.items.base import CutOptions
from outlens.model import Model
from outlens.progress import Progress, silent
from outlens.projection.base import ProjectorName
from outlens.readers.cases import Case
from outlens.scoring.options import ScoreOptions

NORMAL, UNLABELLED = "normal", "input"
SETS, ROC, HISTOGRAMS = "sets", "roc.png", "histograms.png"
_OUTPUTS = [SETS, ROC, HISTOGRAMS, writing.TABLE, writing.FIGURE]
_SET_NAME = re.compile(r'[^\x00-\x1f./\\:*?"<>|][^\x00-\x1f/\\:*?"<>|]{0,59}')


def evaluate(
    model: Model | Detector | str | Path,
    *,
    normal: Inputs | None = None,
    anomalous: Mapping[str, Inputs] | None = None,
    inputs: Inputs | None = None,
    outcomes: str | Path | None = None,
    outcome_options: OutcomeOptions | None = None,
    cut: CutOptions | None = None,
    projector: ProjectorName | None = None,
    output: str | Path | None = None,
    progress: Progress = silent,
    overwrite: bool = False,
) -> Evaluation:
    """Score the sets, and compare each anomalous one with the normal one, beside baselines that use no GAN.

    Args:
        model: A fitted one, or its folder.
        inputs: Cases without a label, for `outcomes`.
        outcomes: A table of downstream quality, matched to the cases of every set.
        cut: Masks, annotations and the slides' resolution.
        output: Where to write `metrics.json`, the figures and each set's tables.
    """
    check("anomalous", anomalous, isinstance(anomalous, Mapping | None), "a mapping such as {'lung': 'test/lung'}")
    if isinstance(model, str | Path):
        model = load(model)
    if isinstance(model, Detector):
        model = model.model
    projector = projector or model.projector
    options = ScoreOptions(cut=cut or CutOptions(), projector=projector, maps=False, report=False)
    outcome_options, anomalous = outcome_options or OutcomeOptions(), anomalous or {}
    table_path = None if outcomes is None else Path(outcomes)
    wanted = _name_sets(normal, anomalous, inputs, has_outcomes=table_path is not None)
    with ExitStack() as stack:
        own = [] if output is None else [Path(output, name) for name in _OUTPUTS]
        sets = {
            name: stack.enter_context(
                find_cases(given, options.cut, progress, own=own, called=f"the set {name!r}")
            ).cases
            for name, given in wanted.items()
        }
        _check_apart(sets, anomalous)
        table = None
        if table_path:
            # Before the scoring, which may be long, so that a fault in the table shows at once.
            names = [(case.name, case.path) for cases in sets.values() for case in cases]
            table = read_outcomes(table_path, names, outcome_options)
            check_both_outcomes(table)
        out = stack.enter_context(claimed(output, _OUTPUTS, model.folder, table_path, overwrite=overwrite))
        scored = score_sets(model, sets, options, normal=next(iter(sets)), folder=out and out / SETS, progress=progress)

        calibration = model.calibrations.get(projector)
        evaluation = Evaluation(projector=projector, false_alarm_rate=calibration.item_rate if calibration else None)
        evaluation.sets = [SetCounts.of(name, cases) for name, cases in scored.items()]
        evaluation.errors = sum(counts.errors for counts in evaluation.sets)
        if anomalous:
            labelled = {name: scored[name] for name in anomalous}
            _add_sets(evaluation, model.settings.preset, scored[NORMAL], labelled, out, progress)
        if table:
            everything = [case for cases in scored.values() for case in cases]
            add_outcomes(evaluation, model.settings.preset, everything, table, outcome_options.catch, out)
        if out:
            evaluation.save(out)
    return evaluation


def _name_sets(
    normal: Inputs | None, anomalous: Mapping[str, Inputs], inputs: Inputs | None, *, has_outcomes: bool
) -> dict[str, Inputs]:
    if inputs is not None and not has_outcomes:
        raise UsageError("Cases without a label need --outcomes. Give the others as --normal or --anomalous NAME=DIR.")
    if (anomalous and normal is None) or not (anomalous or has_outcomes):
        raise UsageError("Give both --normal DIR and --anomalous NAME=DIR, or --outcomes FILE.")
    taken = {NORMAL, UNLABELLED, FAILURES}
    for name in anomalous:
        if not _SET_NAME.fullmatch(name):
            raise UsageError(f"A set's name must be short and fit to name a folder, unlike {name!r}.")
        if name.casefold() in taken:
            raise UsageError(f"The name {name!r} is taken: give that anomalous set another.")
        taken.add(name.casefold())
    sets = {NORMAL: normal, UNLABELLED: inputs, **anomalous}
    if all(given is None for given in sets.values()):
        raise UsageError("--outcomes needs cases: give the model and its input, or a folder that outlens score wrote.")
    return {name: given for name, given in sets.items() if given is not None}


def _check_apart(sets: Mapping[str, Sequence[Case]], anomalous: Mapping[str, Inputs]) -> None:
    normal = {Path(case.files[0]).resolve() for case in sets.get(NORMAL, ()) if case.files}
    for name in anomalous:
        for case in sets[name]:
            if case.files and Path(case.files[0]).resolve() in normal:
                raise UsageError(f"{case.path} is in both the normal set and the set {name!r}.")


def _add_sets(
    evaluation: Evaluation,
    method: str,
    normal: list[ScoredCase],
    anomalous: Mapping[str, list[ScoredCase]],
    out: Path | None,
    progress: Progress,
) -> None:
    normals, curves, histograms = Sample.of_items(normal), {}, {}
    for done, (name, cases) in enumerate(anomalous.items()):
        progress("Resampling", done, len(anomalous))
        sample = Sample.of_items(cases)
        rows = compare(method, name, normals, sample)
        if not rows:
            evaluation.findings.append(
                f"{name} has no AUROC: no case of {name if normals.columns else NORMAL} was judged."
            )
            continue
        evaluation.rows += rows
        evaluation.findings += baseline_finding(rows)
        if any(case.whole for case in (*normal, *cases)):
            evaluation.case_rows += compare(method, name, Sample.of_cases(normal), Sample.of_cases(cases))
        drawn = [row.score for row in rows if row.score == SCORE or row.method != method]
        curves[name] = {column: (normals.columns[column], sample.columns[column]) for column in drawn}
        histograms[name] = {NORMAL: normals.columns[SCORE], name: sample.columns[SCORE]}
    if alone := [counts.set for counts in evaluation.sets if counts.patients == 1]:
        evaluation.findings.append(f"One patient makes up {', '.join(alone)}: the intervals say nothing of others.")
    sets = {NORMAL: normal, **anomalous}
    if loose := [name for name, cases in sets.items() if any(case.items and not case.identified for case in cases)]:
        evaluation.findings.append(
            f"Images in {', '.join(loose)} name no patient, so the intervals are too narrow if several come from one. "
            "Put each patient's images in a sub-folder."
        )
    if out and curves:
        save_roc(out / ROC, curves)
        save_histograms(out / HISTOGRAMS, histograms)
