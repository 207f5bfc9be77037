"""A case's measured items to its result and its map."""

import errno
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from outlens.calibration.verdicts import Verdict, judge_case
from outlens.errors import CaseError
from outlens.items.base import Canvas, Cut
from outlens.results import CaseResult, Picture, Values
from outlens.scoring.jobs import Job
from outlens.scoring.measuring import PICTURE_BYTES_A_VOLUME, WORST_TILES, Measured, Measurer
from outlens.scoring.rows import ItemRows

_NOUNS = {"volume": "slices", "slide": "tiles"}


def failed(job: Job, cause: str) -> CaseResult:
    return CaseResult(
        case=job.name, path=job.shown_path(job.case.path), kind=job.case.kind, status="error", message=cause
    )


class Tally:
    """Gathers one case. Maps go straight to the canvas and only the worst pictures stay, so a slide streams through."""

    def __init__(self, job: Job, cut: Cut, measurer: Measurer, maps_folder: Path | None) -> None:
        self.job, self.cut = job, cut
        self.done = 0
        self.failure = ""
        self._measurer, self._maps_folder = measurer, maps_folder
        self._parts: list[Measured] = []
        self._pictures: list[tuple[float, Picture]] = []
        self._canvas: Canvas | None = None

    @property
    def pictures(self) -> tuple[Picture, ...]:
        return tuple(sorted((picture for _, picture in self._pictures), key=lambda picture: picture.item))

    def add(self, measured: Measured | str) -> None:
        """Take the next items, or the cause that kept them from being measured."""
        if self.failure:
            return
        if isinstance(measured, str):
            self.failure = measured
            return
        try:
            if measured.start != self.done:
                raise CaseError(f"Item {self.done} is missing.")
            for index, item_map in measured.maps.items():
                self._canvas = self._canvas or self.cut.canvas()
                self._canvas.paint(index, item_map)
            self._keep_worst(measured)
        except Exception as error:
            self.failure = self.job.cause(error)
        self._parts.append(replace(measured, maps={}, pictures=[]))
        self.done = measured.stop

    def finish(self) -> CaseResult:
        try:
            return failed(self.job, self.failure) if self.failure else self._judge()
        except Exception as error:
            return failed(self.job, self.job.cause(error))
        finally:
            self.cut.close()

    def _keep_worst(self, measured: Measured) -> None:
        if not measured.pictures:
            return
        self._pictures += [(measured.scores[picture.item - measured.start], picture) for picture in measured.pictures]
        most = WORST_TILES
        if self.job.case.kind == "volume":
            picture = measured.pictures[0]
            most = max(most, PICTURE_BYTES_A_VOLUME // (2 * picture.pixels.nbytes + picture.map.nbytes))
        if len(self._pictures) > most:
            self._pictures = sorted(self._pictures, key=lambda pair: (-pair[0], pair[1].item))[:most]

    def _judge(self) -> CaseResult:
        job, kind, model = self.job, self.job.case.kind, self._measurer.model
        if self.done != len(self.cut):
            raise CaseError(f"Only {self.done} of its {len(self.cut)} items were read.")
        errors = {index: cause for part in self._parts for index, cause in part.errors.items()}
        if len(errors) == self.done:
            return failed(job, errors[0])
        values = np.concatenate([part.values for part in self._parts])
        places = np.concatenate([part.places for part in self._parts])
        in_mask = [inside for part in self._parts for inside in part.in_mask]
        judged = np.ones(self.done, bool)
        judged[list(errors)] = False
        scores = np.concatenate([part.scores for part in self._parts])
        signals = [signal for part in self._parts for signal in part.signals]
        verdict = judge_case(
            kind,
            self._measurer.components(values[judged]),
            model.fusion,
            model.calibrations.get(self._measurer.projector),
            positions_mm=places[judged, 0].tolist() if kind == "volume" else (),
            in_mask=None if in_mask[0] is None else np.array(in_mask, bool)[judged].tolist(),
            fused=(scores[judged], list(compress(signals, judged))),
        )
        rows = self._rows(verdict, values, places, judged, errors)
        notes = [verdict.message, *map(job.shown_text, self.cut.notes)]
        if errors:
            first = min(errors)
            unjudged = f"{len(errors)} of {self.done} {_NOUNS.get(kind, 'items')} could not be judged"
            notes[:0] = [
                f"{unjudged} (item {first}: {errors[first].rstrip('.')}).",
                "The rest would be flagged." if verdict.flagged else "",
            ]
        return CaseResult(
            case=job.name,
            path=job.shown_path(job.case.path),
            kind=kind,
            status="error" if errors else "ok",
            items=rows,
            score=verdict.score,
            p_value=None if errors else verdict.p_value,
            flagged=None if errors else verdict.flagged,
            message=" ".join(filter(None, notes)),
            signal=verdict.signal,
            pictures=self.pictures,
            overview=self.cut.overview() if self._measurer.pictures else None,
            map_files=self._save_map(rows),
        )

    def _rows(
        self, verdict: Verdict, values: Values, places: Values, judged: NDArray[np.bool_], errors: dict[int, str]
    ) -> ItemRows:
        def spread(known: NDArray, fill: object) -> NDArray:
            if not errors:
                return known
            whole = np.full(len(judged), fill, known.dtype)
            whole[judged] = known
            return whole

        return ItemRows(
            columns=tuple(self._measurer.model.columns),
            paths=[path for part in self._parts for path in part.paths],
            places=places,
            values=values,
            scores=spread(verdict.item_scores, np.nan),
            signals=spread(np.array(verdict.item_signals, object), "").tolist(),
            counted=spread(verdict.counted, False),
            p_values=None if verdict.item_p_values is None else spread(verdict.item_p_values, np.nan),
            flags=None if verdict.item_flags is None else spread(verdict.item_flags, False),
            errors=errors,
        )

    def _save_map(self, rows: ItemRows) -> tuple[str, ...]:
        if self._canvas is None or self._maps_folder is None:
            return ()
        flags = np.zeros(len(rows), bool) if rows.flags is None else rows.flags
        try:
            written = self._canvas.save(self._maps_folder / self.job.name, flags, rows.scores)
        except OSError as error:
            if error.errno is None:  # numpy reports a short write without its cause.
                raise OSError(errno.ENOSPC, str(error)) from error
            raise
        return tuple(path.relative_to(self._maps_folder).as_posix() for path in written)
