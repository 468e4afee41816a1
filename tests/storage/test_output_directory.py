import itertools
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.report.samples import contents
from undersight import FormatError, InputError
from undersight.io.storage.output_directory import (
    check_output_directory,
    recover_interrupted_writes,
    replace_output_files,
)

MANIFEST = ".undersight-files.json"


def write_files(directory, **files):
    with replace_output_files(directory) as staging:
        for name, text in files.items():
            (staging / f"{name}.txt").write_text(text)


def read_files(directory):
    return {name: data for name, data in contents(directory).items() if name != MANIFEST}


def test_replace_output_files_keeps_foreign_files(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    write_files(tmp_path, a="1", stale="1")
    write_files(tmp_path, a="2", b="2")
    assert read_files(tmp_path) == {"a.txt": b"2", "b.txt": b"2", "notes.txt": b"mine"}


def test_replace_output_files_keeps_other_kind(tmp_path):
    with replace_output_files(tmp_path, "simulation") as staging:
        (staging / "recording.h5").touch()
    write_files(tmp_path, a="1")
    assert (tmp_path / "recording.h5").exists()


def test_replace_output_files_renames_edited_file(tmp_path, caplog):
    write_files(tmp_path, a="1")
    for edit in ("first", "second"):
        (tmp_path / "a.txt").write_text(edit)
        write_files(tmp_path, a="2")
    write_files(tmp_path, a="3")
    kept = {"a.edited-1.txt": b"first", "a.edited-2.txt": b"second"}
    assert read_files(tmp_path) == {"a.txt": b"3", **kept}
    assert [message.split()[-1] for message in caplog.messages] == list(kept)


@pytest.mark.parametrize("manifest", [None, "", "[]", '{"format": 1, "files": 3}'])
def test_replace_output_files_rejects_unlisted_file(tmp_path, manifest):
    (tmp_path / "a.txt").write_text("mine")
    if manifest is not None:
        (tmp_path / MANIFEST).write_text(manifest)
    before = contents(tmp_path)
    with pytest.raises(InputError, match=r"a\.txt is in the way"):
        write_files(tmp_path, a="1", b="1")
    assert contents(tmp_path) == before


def test_replace_output_files_rejects_newer_manifest(tmp_path):
    (tmp_path / MANIFEST).write_text('{"format": 2, "files": {}}')
    with pytest.raises(FormatError, match="upgrade"):
        write_files(tmp_path, a="1")


def test_check_output_directory_protects_inputs_under_any_path(tmp_path):
    out = tmp_path / "out"
    write_files(out, a="1")
    (out / "recording.npy").touch()
    check_output_directory(
        out, "files", ["a.txt"], [out / "recording.npy", tmp_path, tmp_path / "missing"]
    )
    for source in (out / "a.txt", out / ".." / "out"):
        with pytest.raises(InputError, match="would change the input"):
            check_output_directory(out, "files", [], [source])


def test_check_output_directory_rejects_file(tmp_path):
    (tmp_path / "file").touch()
    for directory in (tmp_path / "file", tmp_path / "file" / "below"):
        with pytest.raises(InputError, match="must be a directory"):
            check_output_directory(directory, "files", [])


def test_replace_output_files_cleans_up_after_interrupt(tmp_path):
    with pytest.raises(KeyboardInterrupt), replace_output_files(tmp_path / "out") as staging:
        (staging / "a.txt").write_text("half")
        raise KeyboardInterrupt
    assert contents(tmp_path) == {}


@pytest.mark.parametrize("error", [KeyboardInterrupt, PermissionError])
@pytest.mark.parametrize("moved", [False, True])
@pytest.mark.parametrize("step", range(7))
def test_replace_output_files_rolls_back_failed_rename(tmp_path, monkeypatch, error, moved, step):
    write_files(tmp_path, a="1", b="1", stale="1")
    (tmp_path / "b.txt").write_text("edited")
    before, calls, rename = contents(tmp_path), itertools.count(), Path.rename

    def rename_or_fail(source, target):
        fails = next(calls) == step
        if moved or not fails:
            rename(source, target)
        if fails:
            raise error

    monkeypatch.setattr(Path, "rename", rename_or_fail)
    with pytest.raises(error):
        write_files(tmp_path, a="2", b="2")
    assert contents(tmp_path) == before


@pytest.mark.parametrize("step", range(8))
def test_recover_interrupted_writes_completes_killed_transaction(tmp_path, monkeypatch, step):
    directory, snapshot = tmp_path / "out", tmp_path / "killed"
    write_files(directory, a="1", b="1", stale="1")
    (directory / "b.txt").write_text("edited")
    calls, rename = itertools.count(), Path.rename

    def rename_with_snapshot(source, target):
        """A copy made between two renames is what a kill at that moment leaves."""
        if (index := next(calls)) == step:
            shutil.copytree(directory, snapshot)
        rename(source, target)
        if (index, step) == (6, 7):
            shutil.copytree(directory, snapshot)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "rename", rename_with_snapshot)
        write_files(directory, a="2", b="2")
    recover_interrupted_writes(snapshot)
    assert contents(snapshot) == contents(directory)


def test_replace_output_files_deletes_abandoned_staging_but_not_active_one(tmp_path):
    directory, snapshot = tmp_path / "out", tmp_path / "killed"
    with replace_output_files(directory) as staging:
        (staging / "a.txt").write_text("half")
        shutil.copytree(directory, snapshot)
        with ThreadPoolExecutor(1) as pool:
            pool.submit(recover_interrupted_writes, directory).result()
    write_files(snapshot, b="1")
    assert (read_files(directory), read_files(snapshot)) == ({"a.txt": b"half"}, {"b.txt": b"1"})
