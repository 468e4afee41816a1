import csv
import os
import runpy
import subprocess
import sys
import time
from functools import partial

import pytest

import undersight
from tests.batch.jobs import list_started_inputs, run_logged_job, write_inputs
from undersight import batch
from undersight.batch.cache_keys import compute_job_key, compute_package_hash


def test_run_many_repeats_only_changed_inputs(tmp_path, log):
    paths, out = write_inputs(tmp_path / "in", *"abcd"), tmp_path / "out"
    job = partial(run_logged_job, log=str(log))
    batch.run_many(job, paths, out)
    first = (out / "summary.csv").read_bytes()
    assert all(outcome.skipped for outcome in batch.run_many(job, paths, out))
    assert (out / "summary.csv").read_bytes() == first

    before = paths[0].stat()
    time.sleep(0.02)  # the file system's clock ticks slowly
    paths[0].write_text("7")
    os.utime(paths[0], ns=(before.st_atime_ns, before.st_mtime_ns))
    (out / "b" / "labels.png").unlink()
    outcomes = batch.run_many(job, paths, out)
    assert [outcome.skipped for outcome in outcomes] == [False, False, True, True]
    assert undersight.load(out / "a").severity == 7
    assert list_started_inputs(log) == list("aabbcd")


@pytest.mark.parametrize("change", ["setting", "model", "redo"])
def test_run_many_repeats_all_after_option_change(tmp_path, log, change):
    paths, model = write_inputs(tmp_path / "in", "a", "b"), tmp_path / "model"
    model.write_text("1")
    batch.run_many(partial(run_logged_job, log=str(log), model=model), paths, tmp_path / "out")
    if change == "model":
        model.write_text("22")
    job = partial(
        run_logged_job, log=str(log), model=model, **{"scale": 2} if change == "setting" else {}
    )
    batch.run_many(job, paths, tmp_path / "out", redo=change == "redo")
    assert list_started_inputs(log) == list("aabb")


def test_run_many_never_skips_closure(tmp_path, log):
    paths = write_inputs(tmp_path / "in", "a", "b")
    for scale in (1, 5):
        batch.run_many(lambda path: run_logged_job(path, log, scale), paths, tmp_path / "out")  # noqa: B023
    assert undersight.load(tmp_path / "out" / "b").severity == 5


def test_run_many_separates_inputs_of_same_name(tmp_path, log):
    monday, tuesday = (
        write_inputs(tmp_path / "mon", "a", "b"),
        write_inputs(tmp_path / "tue", "b", "a"),
    )
    job, out = partial(run_logged_job, log=str(log)), tmp_path / "out"
    batch.run_many(job, monday, out)
    assert [entry.output_directory.name for entry in batch.run_many(job, tuesday, out)] == [
        "b-2",
        "a-2",
    ]
    outcomes = batch.run_many(job, tuesday + monday, out)
    assert [entry.output_directory.name for entry in outcomes if entry.skipped] == [
        "b-2",
        "a-2",
        "a",
        "b",
    ]
    (tmp_path / "tue").rename(tmp_path / "moved")
    moved = [tmp_path / "moved" / path.name for path in tuesday]
    assert [entry.output_directory.name for entry in batch.run_many(job, moved, out)] == [
        "b-2",
        "a-2",
    ]


def test_run_many_sorts_by_severity_and_summarizes_skipped_inputs(tmp_path, log):
    paths, out = write_inputs(tmp_path / "in", *"abc"), tmp_path / "out"
    job = partial(run_logged_job, log=str(log))
    batch.run_many(job, paths[:2], out)
    total = lambda done: {"total": [{"<sum>": sum(entry["value"] for entry in done)}]}  # noqa: E731
    batch.run_many(job, [tmp_path / "absent.txt", *paths], out, sheets=total)
    with (out / "summary.csv").open(newline="") as file:
        assert [row["folder"] for row in csv.DictReader(file)] == ["c", "b", "a", ""]
    assert (out / "total.csv").read_text().split() == ["<sum>", "3.0"]
    assert "&lt;sum&gt;" in (out / "index.html").read_text("utf-8")


def test_run_many_isolates_worker_crash(tmp_path, log):
    paths = write_inputs(tmp_path / "in", "a", "fatal", "c")
    outcomes = batch.run_many(
        partial(run_logged_job, log=str(log)), paths, tmp_path / "out", workers=2
    )
    assert [outcome.severity for outcome in outcomes] == [0, None, 2]
    assert "died" in outcomes[1].error
    assert str(os.getpid()) not in {path.name.split()[1] for path in log.iterdir()}


def test_run_many_resumes_after_kill(tmp_path, log):
    paths, out = write_inputs(tmp_path / "in", *"abcdefghijkl"), tmp_path / "out"
    script = (
        "import sys, functools; from undersight import batch\n"
        "from tests.batch.jobs import run_logged_job\n"
        "job = functools.partial(run_logged_job, log=sys.argv[1], pause=0.1)\n"
        "batch.run_many(job, sys.argv[3:], sys.argv[2], workers=1)"
    )
    process = subprocess.Popen([sys.executable, "-c", script, log, out, *paths])
    while len(list_started_inputs(log)) < 4:
        assert process.poll() is None
        time.sleep(0.01)
    process.kill()
    process.wait()
    *finished, interrupted = list_started_inputs(log)
    outcomes = batch.run_many(
        partial(run_logged_job, log=str(log), pause=0.1), paths, out, workers=1
    )
    assert [outcome.severity for outcome in outcomes] == list(range(12))
    assert [name for name in list_started_inputs(log) if name < interrupted] == finished
    assert not list(out.glob("*/.partial-*"))


def test_cache_keys_change_with_edit_of_equal_length(tmp_path):
    keys = []
    for threshold in (1, 2):
        (path := tmp_path / "user_job.py").write_text(f"def run(path): return {threshold}")
        job = runpy.run_path(str(path), run_name="user_job")["run"]
        keys += [compute_package_hash(tmp_path), compute_job_key(job)]
    assert len(set(keys) - {None}) == 4
