import csv
import os
import shlex
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest

import undersight
from tests.jobs.hotspots import HOTSPOT_JOB, HotspotOptions, run_job
from undersight.batch import watcher
from undersight.batch.watch_state import WatchStateStore
from undersight.cli.commands.watch import parse_job_arguments
from undersight.io.storage.run_record import read_run_record
from undersight.jobs.registry import register_job

SETTLE_SECONDS = 0.05
COMMAND = """
from tests.jobs.hotspots import HOTSPOT_JOB
from undersight.cli import main
from undersight.jobs.registry import register_job
with register_job(HOTSPOT_JOB):
    main()
"""


@pytest.fixture(autouse=True)
def inbox(hotspot_job):
    Path("in").mkdir()
    Path("log").touch()


def wait_until(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def read_log():
    return Path("log").read_text().split()


def read_verdicts(output="out"):
    with Path(output, "summary.csv").open(newline="") as file:
        return {Path(row["input"]).stem: row["verdict"] for row in csv.DictReader(file)}


@contextmanager
def run_watcher(job="hotspots", output="out", settle=SETTLE_SECONDS, **options):
    """Yield the list of outcomes so far."""
    outcomes, stop, ready = [], threading.Event(), threading.Event()
    options |= {"on_done": outcomes.append, "on_ready": ready.set, "stop": stop, "log": "log"}
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(undersight.watch, "in", job, output, settle=settle, **options)
        try:
            wait_until(lambda: ready.is_set() or future.done())
            yield outcomes
        finally:
            stop.set()
            future.result()


def test_watch_processes_each_input_once_across_restarts():
    alarms = []
    for name, text in {"hot.txt": "70", "bad.txt": "text", "a.txt.part": "70", ".a": "70"}.items():
        Path("in", name).write_text(text)
    with run_watcher(output="in/out", on_alarm=alarms.append) as outcomes:
        wait_until(lambda: len(outcomes) == 2 and Path("in/out/index.html").exists())
        Path("in/cool.txt").write_text("0")
        wait_until(lambda: len(outcomes) == 3)
    Path("in/hot.txt").unlink()
    Path("in/later.txt").write_text("80")
    with run_watcher(output="in/out", on_alarm=alarms.append) as outcomes:
        wait_until(lambda: outcomes)
    assert sorted(read_log()) == ["bad", "cool", "hot", "later"]
    assert alarms == [Path("in/out/hot").absolute(), Path("in/out/later").absolute()]
    assert read_verdicts("in/out") == {
        "hot": "hot",
        "bad": "failed",
        "cool": "cool",
        "later": "hot",
    }
    assert Path("in/out/totals.csv").read_text().split()[1] == "50,2,1"


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS does not report open files")
def test_watch_waits_for_writer_that_pauses():
    with run_watcher() as outcomes:
        with Path("in/slow.txt").open("w") as file:
            print("0", file=file, flush=True)
            time.sleep(8 * SETTLE_SECONDS)
            print("70", file=file)
        wait_until(lambda: outcomes)
    assert (read_log(), read_verdicts()) == (["slow"], {"slow": "hot"})


def test_watch_reads_frame_directory_as_one_input():
    with run_watcher(settle=0.5) as outcomes:
        Path("in/frames").mkdir()
        for number in range(3):
            Path(f"in/frames/{number}.txt").write_text("70")
        wait_until(lambda: outcomes)
    assert [outcome.findings for outcome in outcomes] == [3]


def test_watch_discards_result_of_input_that_changes_during_job():
    def run_and_append(inputs, options):
        result = run_job(inputs, options)
        if len(read_log()) == 1:
            inputs[0].write_text("0\n70")
        return result

    Path("in/a.txt").write_text("0")
    spec = replace(HOTSPOT_JOB, name="appending", run=run_and_append)
    with register_job(spec), run_watcher("appending") as outcomes:
        wait_until(lambda: outcomes)
    assert [outcome.verdict for outcome in outcomes] == ["hot"]


def test_watch_survives_missing_directory(caplog):
    Path("in/a.txt").write_text("0")
    with run_watcher() as outcomes:
        wait_until(lambda: outcomes)
        Path("in").rename("away")
        wait_until(lambda: "waiting for it to return" in caplog.text)
        Path("away/b.txt").write_text("70")
        Path("away").rename("in")
        wait_until(lambda: len(outcomes) == 2)
    assert (read_log(), read_verdicts()) == (["a", "b"], {"a": "cool", "b": "hot"})


def test_watch_passes_result_path_to_program_without_shell():
    name = "it's $(hot) & more"
    Path(f"in/{name}.txt").write_text("70")
    script = "import sys; open('alarm', 'w').write(repr(sys.argv[1:]))"
    with run_watcher(on_alarm=shlex.join([sys.executable, "-c", script])) as outcomes:
        wait_until(lambda: outcomes)
    assert Path("alarm").read_text() == repr([str(Path("out", name).absolute())])


def test_watch_retries_failed_alarm_after_restart(caplog):
    Path("in/a.txt").write_text("70")
    with run_watcher(on_alarm=lambda path: 1 / 0) as outcomes:
        wait_until(lambda: outcomes)
    assert "the alarm for" in caplog.text
    alarms = []
    with run_watcher(on_alarm=alarms.append):
        wait_until(lambda: alarms)
    assert (len(alarms), read_log()) == (1, ["a"])


@pytest.mark.skipif(os.name == "nt", reason="needs SIGKILL")
def test_watch_command_resumes_after_kill_and_gives_up_on_fatal_input(monkeypatch):
    for name in "abc":
        Path(f"in/{name}.txt").write_text("70")
    arguments = "watch --log log in --job hotspots -o out --settle 0.05 --kill-at=b".split()  # noqa: SIM905
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    process = subprocess.run(
        [sys.executable, "-c", COMMAND, *arguments], env=environment, timeout=120
    )
    assert (process.returncode, read_log()) == (-9, ["a", "b"])
    monkeypatch.setattr(watcher, "MAX_ATTEMPTS", 1)
    with run_watcher(kill_at="b") as outcomes:
        wait_until(lambda: len(outcomes) == 2)
    assert read_log() == ["a", "b", "c"]
    assert read_verdicts() == {"a": "hot", "b": "failed", "c": "hot"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"directory": "absent"}, "no directory absent"),
        ({"output": "in"}, "would change the input"),
        ({"on_alarm": "no-such-program x"}, "executable program"),
        ({"settle": 0}, "settle"),
        ({"colour": 1}, "--colour is not an option"),
    ],
)
def test_watch_rejects_invalid_argument(arguments, message):
    with pytest.raises(undersight.InputError, match=message):
        undersight.watch(**{"directory": "in", "job": "hotspots", "output": "out"} | arguments)
    assert not Path("out").exists()


def test_watch_rejects_second_watcher_on_same_output():
    with run_watcher(), pytest.raises(undersight.InputError, match="another `watch`"):
        undersight.watch("in", "hotspots", "out")


def test_parse_job_arguments_accepts_flags_negative_and_repeated_values():
    class Options(HotspotOptions, frozen=True):
        analysis: bool = False

    arguments = ["--threshold", "-5", "--analysis", "in", "--log=a", "--log", "b"]
    assert parse_job_arguments(arguments, Options) == (
        Path("in"),
        {"threshold": "-5", "analysis": True, "log": ["a", "b"]},
    )


def test_stored_watch_state_and_run_record_open():
    directory = Path(__file__).parents[1] / "stored" / "watch-output"
    record, (state,) = read_run_record(directory), WatchStateStore(directory).states.values()
    assert (record.job, record.options) == ("hotspots", {"threshold": 60})
    assert record.outcomes[0].input == directory.resolve().parent / "in" / state.name
    assert state.error == record.outcomes[0].error == "in/bad.txt is not a matrix"
