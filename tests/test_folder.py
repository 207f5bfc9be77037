import subprocess
import sys

import pytest

from outlens.errors import UsageError
from outlens.outputs.folder import claim


def claimed(folder, settings=None, command="score", **options):
    return claim(folder, command=command, settings=settings or {"seed": 1}, outputs=["table.csv", "maps"], **options)


def finish(folder, *maps, **options):
    with claimed(folder, **options) as held:
        (folder / "table.csv").write_text("ours")
        for name in maps:
            (folder / "maps" / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / "maps" / name).write_text("ours")
    return held


def interrupt(folder, **options):
    with pytest.raises(KeyboardInterrupt), claimed(folder, **options) as held:
        (held.work / "checkpoint").write_text("half")
        raise KeyboardInterrupt


def visible(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if ".outlens" not in path.parts}


def test_two_runs_cannot_share_a_folder(tmp_path):
    with claimed(tmp_path) as first:
        with pytest.raises(UsageError, match="Another outlens run"), claimed(tmp_path, overwrite=True):
            pass
        assert first.work.is_dir()


def test_a_killed_run_lets_go_of_its_lock(tmp_path):
    script = (
        "import sys, pathlib; from outlens.outputs.folder import locked\n"
        "with locked(pathlib.Path(sys.argv[1])): print(flush=True); sys.stdin.read()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, tmp_path], **pipes) as holder:
        holder.stdout.readline()
        with pytest.raises(UsageError, match="Another outlens run"):
            finish(tmp_path)
        holder.kill()
    assert finish(tmp_path).state == "new"


@pytest.mark.parametrize("overwrite", [False, True])
def test_the_same_run_resumes_with_its_work(tmp_path, overwrite):
    interrupt(tmp_path)
    with claimed(tmp_path, overwrite=overwrite) as held:
        assert (held.state, (held.work / "checkpoint").read_text()) == ("resumed", "half")
    assert not held.work.exists()


def test_a_changed_run_is_refused_with_the_difference_unless_it_may_overwrite(tmp_path):
    interrupt(tmp_path, settings={"recipe": {"lr": 1, "batch": 4}})
    changed = {"recipe": {"lr": 2, "batch": 4}}
    with pytest.raises(UsageError, match=r"unfinished run that differs \(recipe.lr was 1, and is now 2\)"):
        finish(tmp_path, settings=changed, replace_finished=True)
    with claimed(tmp_path, changed, overwrite=True) as held:
        assert (held.state, list(held.work.iterdir())) == ("new", [])


def test_a_folder_that_cannot_be_written_is_a_wrong_call(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UsageError, match="Cannot write to"):
        finish(tmp_path / "file" / "out")


def test_a_finished_run_is_kept(tmp_path):
    finish(tmp_path)
    with claimed(tmp_path) as held:
        assert held.state == "finished"
    with pytest.raises(UsageError, match="finished run that differs"):
        finish(tmp_path, settings={"seed": 2})
    with pytest.raises(UsageError, match="output of outlens score"):
        finish(tmp_path, command="fit", replace_finished=True)
    (tmp_path / "table.csv").unlink()
    assert finish(tmp_path).state == "new"


def test_replacing_a_run_removes_its_files_and_no_others(tmp_path):
    (tmp_path / "notes.txt").write_text("theirs")
    finish(tmp_path, "deep/old.npy")
    (tmp_path / "maps" / "mine.txt").write_text("theirs")
    for name in ("new.npy", "newer.npy"):
        finish(tmp_path, name, replace_finished=True)
        assert visible(tmp_path) == {"notes.txt", "table.csv", "maps", "maps/mine.txt", f"maps/{name}"}


@pytest.mark.parametrize("name", ["table.csv", "maps/a.npy"])
def test_someone_elses_file_in_the_way_is_refused(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("theirs")
    with pytest.raises(UsageError, match="not written by outlens"):
        finish(tmp_path, "a.npy")
    assert (tmp_path / name).read_text() == "theirs"
    assert not (tmp_path / ".outlens").exists()
    finish(tmp_path, "a.npy", overwrite=True)
    assert (tmp_path / name).read_text() == "ours"


def test_a_wrong_call_leaves_nothing(tmp_path):
    with pytest.raises(UsageError, match="too few"), claimed(tmp_path / "out") as held:
        (held.work / "cache").write_text("items")
        raise UsageError("too few")
    assert list(tmp_path.iterdir()) == []


def test_a_record_cannot_point_outside_its_folder(tmp_path):
    (tmp_path / "precious").write_text("theirs")
    finish(out := tmp_path / "out")
    record = out / ".outlens" / "run.json"
    record.write_text(record.read_text().replace("table.csv", "../precious"))
    finish(out, overwrite=True)
    assert (tmp_path / "precious").exists()


def test_a_file_is_no_output_folder(tmp_path):
    (tmp_path / "out").touch()
    with pytest.raises(UsageError, match="is a file"):
        finish(tmp_path / "out")
