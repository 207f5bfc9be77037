"""A complete series to its folder of results. Every step may be repeated after a kill."""

import logging
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from pydicom import Dataset

from outlens.files import atomic, is_disk_full
from outlens.outputs.dicom.findings import finding_of
from outlens.outputs.dicom.identity import read_source
from outlens.outputs.dicom.structured_report import structured_report, verdict_of
from outlens.outputs.promise import promise
from outlens.progress import Progress
from outlens.readers.cases import BrokenCase, Discovery
from outlens.readers.discover import discover
from outlens.results import CaseResult
from outlens.scoring.path import score_cases
from outlens.scoring.writing import MAPS, score_into
from outlens.serving.dicom.inbox import Inbox, Series
from outlens.serving.dicom.outbox import Outbox
from outlens.serving.dicom.records import Record, Records
from outlens.serving.dicom.retries import Retries
from outlens.serving.engine import Engine, StoppedError
from outlens.wording import counted

log = logging.getLogger("outlens")

MAX_ATTEMPTS = 5
"""A series that has ended the process this often, as by using up its memory, is reported as not judged."""
REPORT = "sr.dcm"
_NO_PASS = "The transfer was broken off. What arrived raises no flag, but images may be missing: send the series again."
_REPORT_UIDS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPClassUID", "SOPInstanceUID")


class Worker:
    def __init__(self, engine: Engine, inbox: Inbox, records: Records, outbox: Outbox | None, output: Path) -> None:
        self._engine, self._inbox, self._records, self._outbox, self._output = engine, inbox, records, outbox, output
        self._model = engine.model.fingerprint[:12]
        self._promise = [
            *engine.model.info.get("health", {}).get("problems", ()),
            *promise(engine.model, engine.projector),
        ]
        self._retries = Retries()

    def work(self) -> None:
        """Deal with the complete series. They go to the engine one at a time, so uploads get their turn between."""
        for key in filter(self._retries.is_due, self._inbox.complete()):
            try:
                self._engine.submit(partial(self._deal_with, key)).result()
                self._retries.succeed(key)
            except StoppedError:
                return
            except Exception as error:
                # The error's own text may quote a tag.
                cause = "the disk is full" if is_disk_full(error) else getattr(error, "strerror", None)
                cause = cause or type(error).__name__
                log.warning(f"Series {key} has no result yet ({cause}). Next try in {self._retries.fail(key):g} s.")

    def _deal_with(self, key: str, progress: Progress) -> None:
        series, record = self._inbox.series(key), self._records[key]
        if not self._inbox.is_current(series):
            return
        if series.files and series.signature != record.signature:
            self._records[key] = record.model_copy(update={"attempts": record.attempts + 1})
            try:
                record = self._judge(series, record, progress)
            finally:
                self._records[key] = record
        self._inbox.finish(series)

    def _judge(self, series: Series, record: Record, progress: Progress) -> Record:
        """The new record, or the old one if the series changed meanwhile."""
        found = self._find(series, record, progress)
        passed_over = record.model_copy(update={"signature": series.signature, "attempts": 0})
        if not found.cases:
            log.info(f"Series {series.key} is skipped: {found.skipped[0].reason}.")
            return passed_over
        folder, revision = self._output / series.key, record.revision + 1
        for superseded in (folder / REPORT, folder / "seg.dcm", *folder.glob("seg-[0-9]*.dcm")):
            superseded.unlink(missing_ok=True)
        try:
            if series.broken_off:
                found = self._without_passes(found, progress)
            results = self._score(folder, found, progress)
        except (OSError, StoppedError):
            raise
        except Exception as error:
            found = _unjudged(series, f"Scoring failed with an unexpected {type(error).__name__}.")
            results = self._score(folder, found, progress)
        if not self._inbox.is_current(series):
            return record
        if not (objects := self._objects(series, found, results, record)):
            log.warning(f"Series {series.key} is not judged, and gets no SR: none of its headers can be read.")
            return passed_over
        for name, dataset in objects.items():
            with atomic(folder / name) as file:
                dataset.save_as(file, enforce_file_format=True)
        if self._outbox is not None:
            self._outbox.add(series.key, revision, [folder / name for name in objects])
        verdict = verdict_of(results).meaning.lower()
        log.info(f"Series {series.key}, version {revision}, {counted(len(series.files), 'image')}: {verdict}.")
        return Record(
            signature=series.signature,
            images=sorted({*record.images, *(file.name for file in series.files)}),
            revision=revision,
            report={keyword: str(objects[REPORT][keyword].value) for keyword in _REPORT_UIDS},
        )

    def _find(self, series: Series, record: Record, progress: Progress) -> Discovery:
        if record.attempts >= MAX_ATTEMPTS:
            return _unjudged(series, f"The server ended {record.attempts} times while it scored this series.")
        if gone := set(record.images) - {file.name for file in series.files}:
            return _unjudged(
                series,
                f"Images arrived after {len(gone)} earlier ones of the series had been deleted: "
                "send the whole series again.",
            )
        with discover([series.folder], progress=progress) as found:
            return found

    def _without_passes(self, found: Discovery, progress: Progress) -> Discovery:
        """Of a series that may lack images, a flag stands and a pass does not. This is known before any is written."""
        options, cases = replace(self._engine.options, maps=False, report=False), []
        for case, result in zip(
            found.cases, score_cases(self._engine.model, found.cases, options, progress), strict=True
        ):
            unjudged = BrokenCase(name=case.name, path=case.path, patient=case.patient, message=_NO_PASS)
            cases.append(unjudged if result.flagged is False else case)
        return replace(found, cases=tuple(cases))

    def _score(self, folder: Path, found: Discovery, progress: Progress) -> list[CaseResult]:
        engine, results = self._engine, []
        summary, count = engine.summary(found.skipped)

        def take(result: CaseResult) -> None:
            count(result)
            results.append(replace(result, pictures=(), overview=None))

        score_into(folder, engine.model, found, engine.options, progress, take=take, summary=summary, overwrite=True)
        return results

    def _objects(
        self, series: Series, found: Discovery, results: list[CaseResult], record: Record
    ) -> dict[str, Dataset]:
        """By file name. The SR comes last, so that where it exists, all that it refers to does."""
        headers, revision = {}, record.revision + 1
        for file in series.files:
            with suppress(Exception):  # A damaged image has already made its case an error.
                headers[str(file)] = read_source(file)
        if not headers:
            return {}
        maps = self._output / series.key / MAPS
        findings = [
            finding_of(case, result, headers, maps, model=self._model, revision=revision)
            for case, result in zip(found.cases, results, strict=True)
        ]
        earlier = Dataset()
        for keyword, value in record.report.items():
            setattr(earlier, keyword, value)
        regions = [finding.segmentation for finding in findings if finding.segmentation is not None]
        return {
            **{"seg.dcm" if number == 1 else f"seg-{number}.dcm": seg for number, seg in enumerate(regions, 1)},
            REPORT: structured_report(
                findings,
                list(headers.values()),
                model=self._model,
                promise=self._promise,
                revision=revision,
                earlier=earlier or None,
                broken_off=series.broken_off,
            ),
        }


def _unjudged(series: Series, cause: str) -> Discovery:
    return Discovery((BrokenCase(name=series.key, path=str(series.folder), patient=series.key, message=cause),))
