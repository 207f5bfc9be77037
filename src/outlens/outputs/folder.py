"""Claiming an output folder: one run at a time, other people's files left alone, and a record that lets it resume."""

import json
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout
from pydantic import BaseModel, JsonValue

from outlens.errors import UsageError
from outlens.files import PARTIAL_PREFIX, is_disk_full, write_json

STATE = ".outlens"
_RECORD, _WORK = f"{STATE}/run.json", f"{STATE}/work"


class _Record(BaseModel):
    command: str
    settings: dict[str, JsonValue]
    outputs: list[str]
    spare: list[str] = []
    foreign: list[str] = []
    written: list[str] | None = None  # None until the run has finished


@dataclass(frozen=True)
class Claim:
    """An output folder that this process alone may write to.

    Attributes:
        state: `resumed` if the same run was interrupted here, and `finished` if it has nothing left to do.
    """

    folder: Path
    state: Literal["new", "resumed", "finished"]

    @property
    def work(self) -> Path:
        """A hidden folder for checkpoints, caches and journals. It outlives a kill, and goes when the run finishes."""
        return self.folder / _WORK


@contextmanager
def claim(
    folder: Path,
    *,
    command: str,
    settings: Mapping[str, object],
    outputs: Sequence[str],
    writes: Callable[[str], bool] = lambda name: False,
    spare: Sequence[str] = (),
    replace_finished: bool = False,
    overwrite: bool = False,
) -> Iterator[Claim]:
    """Lock `folder` for one run, which is recorded as finished if the block ends without an exception.

    Args:
        settings: All that decides the result, as JSON or paths. The keys are shown to the user when they differ.
        outputs: Every file and sub-folder that the run may write, by its name directly under `folder`.
        writes: Whether the run will write a file of this name, relative to `folder`, in one of those sub-folders.
        spare: Outputs without which a finished run is still finished, and is not done again.
        replace_finished: Whether a finished run of the same command makes way without being asked.
        overwrite: The user asked to replace whatever is in the way.
    """
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"The output {folder} is a file, not a folder.")
    as_json = json.loads(json.dumps(settings, default=str))
    record = _Record(command=command, settings=as_json, outputs=list(outputs), spare=list(spare))
    existed = folder.exists()
    with locked(folder):
        held = None
        try:
            held = _take(folder, record, writes, replace_finished=replace_finished, overwrite=overwrite)
            yield held
        except BaseException as error:
            # A wrong call must not stand in the way of the corrected one.
            if held and held.state == "new" and isinstance(error, UsageError):
                shutil.rmtree(held.work, ignore_errors=True)
            never_claimed = not (folder / _RECORD).exists()
            if never_claimed or (held and held.state == "new" and not _has_progress(folder, record)):
                shutil.rmtree(folder / STATE, ignore_errors=True)
                if not existed:
                    with suppress(OSError):
                        folder.rmdir()
            raise
        if held.state != "finished":
            record.written = sorted(_files(folder, outputs) - set(record.foreign))
            write_json(folder / _RECORD, record.model_dump())
        shutil.rmtree(held.work, ignore_errors=True)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The operating system holds this lock, and so lets go of it however the process ends."""
    lock = FileLock(folder / STATE / "lock")
    try:
        (folder / STATE).mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=0)
    except Timeout:
        raise UsageError(f"Another outlens run is using {folder}: wait for it, or choose another folder.") from None
    except OSError as error:
        if is_disk_full(error):
            raise
        raise UsageError(f"Cannot write to {folder} ({error.strerror}): choose another folder.") from error
    try:
        yield
    finally:
        lock.release()


def _take(
    folder: Path, record: _Record, writes: Callable[[str], bool], *, replace_finished: bool, overwrite: bool
) -> Claim:
    earlier = _read_record(folder)
    # Asked to overwrite, the same command still goes on from where it was interrupted.
    if earlier and (not overwrite or earlier.model_copy(update={"foreign": []}) == record):
        state = _compare(folder, earlier, record, replace_finished)
        if state != "new":
            record.foreign = earlier.foreign
            held = Claim(folder, state)
            held.work.mkdir(exist_ok=True)
            return held
    stale = _own_files(folder, earlier) if earlier else set()
    foreign = _files(folder, record.outputs) - stale
    # A stray file in a sub-folder of ours can stay. One in a sub-folder that was never ours is in the way.
    ours = earlier.outputs if earlier else []
    replaced = {name for name in foreign if "/" not in name or writes(name)}
    in_the_way = sorted(name for name in foreign if name in replaced or name.split("/")[0] not in ours)
    if in_the_way and not overwrite:
        raise UsageError(
            f"{folder / in_the_way[0]} was not written by outlens: choose another folder, or pass --overwrite."
        )
    _delete(folder, stale | replaced)
    held = Claim(folder, "new")
    shutil.rmtree(held.work, ignore_errors=True)
    held.work.mkdir()
    record.foreign = sorted(foreign - replaced)
    write_json(folder / _RECORD, record.model_dump())
    return held


def _compare(
    folder: Path, earlier: _Record, record: _Record, replace_finished: bool
) -> Literal["new", "resumed", "finished"]:
    if not _has_progress(folder, earlier):
        return "new"
    advice = "choose another folder, or pass --overwrite"
    if earlier.command != record.command:
        raise UsageError(f"{folder} holds the output of outlens {earlier.command}: {advice}.")
    changes = "; ".join(_differences(earlier.settings, record.settings))
    if earlier.written is None:
        if changes:
            raise UsageError(
                f"{folder} holds an unfinished run that differs ({changes}): repeat that command, {advice}."
            )
        return "resumed"
    if replace_finished:
        return "new"
    if changes:
        raise UsageError(f"{folder} holds a finished run that differs ({changes}): {advice}.")
    return "finished" if all((folder / name).exists() for name in {*earlier.written} - {*record.spare}) else "new"


def _differences(before: Mapping[str, JsonValue], after: Mapping[str, JsonValue]) -> Iterator[str]:
    for key in {**before, **after}:
        old, new = before.get(key), after.get(key)
        if isinstance(old, dict) and isinstance(new, dict):
            yield from (f"{key}.{change}" for change in _differences(old, new))
        elif old != new:
            yield f"{key} was {'not set' if old is None else old}, and is now {'not set' if new is None else new}"


def _read_record(folder: Path) -> _Record | None:
    """A damaged record vouches for nothing, so the folder's files then count as someone else's."""
    try:
        return _Record.model_validate(json.loads((folder / _RECORD).read_bytes()))
    except (FileNotFoundError, ValueError):
        return None


def _files(folder: Path, names: Sequence[str]) -> set[str]:
    """The files at or under some names, relative to `folder`. Links are listed, not followed."""
    found = set()
    for name in {*names, *(PARTIAL_PREFIX + name for name in names)}:
        top = folder / name
        if Path(name).name != name or name == "..":
            continue
        paths = top.rglob("*") if top.is_dir() and not top.is_symlink() else [top]
        found |= {path.relative_to(folder).as_posix() for path in paths if path.is_file() or path.is_symlink()}
    return found


def _own_files(folder: Path, record: _Record) -> set[str]:
    present = _files(folder, record.outputs)
    return present - set(record.foreign) if record.written is None else present & set(record.written)


def _has_progress(folder: Path, record: _Record) -> bool:
    return any(path.is_file() for path in (folder / _WORK).rglob("*")) or bool(_own_files(folder, record))


def _delete(folder: Path, names: set[str]) -> None:
    # Tables go before the maps that they speak of, so that a kill here leaves nothing that looks whole.
    for name in sorted(names, key=lambda name: name.count("/")):
        (folder / name).unlink()
    for parent in sorted({parent for name in names for parent in Path(name).parents[:-1]}, reverse=True):
        with suppress(OSError):
            (folder / parent).rmdir()
