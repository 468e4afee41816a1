import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import undersight
from benchmarks.condition_devices import SyntheticDevice
from undersight.condition.demo import run_demo
from undersight.condition.selection.presets import PRESETS

# The reader mistakes the flank of a component for a cooling curve in some of its bare arrays.
DEVICE = SyntheticDevice.from_seed(0, shape=(36, 48), load=0.02, noise=0.05)
FAST_OPTIONS = ("--classifiers", "quadratic")


def write_recordings(state, numbers, directory):
    for number in numbers:
        undersight.convert(
            DEVICE.simulate_recording(state, number), Path(directory, f"{number}.npy")
        )


@pytest.fixture
def dataset(cli):
    for state in ("normal", "fault 0"):
        write_recordings(state, range(6), f"set/{state}")
    write_recordings("fault 0", (50, 51), "new")


def test_condition_commands_fit_predict_trend_and_refit(cli, dataset):
    corners = [(DEVICE.centres[0] + side * DEVICE.sizes[0]) * 36 + (24, 18) for side in (-1, 1)]
    shape = {"label": "=fusé", "shape_type": "rectangle", "points": [list(c) for c in corners]}
    labels = {"shapes": [shape], "imagePath": "a.png", "imageHeight": 36, "imageWidth": 48}
    Path("regions.json").write_text(json.dumps(labels))
    run = cli(
        "condition", "fit", "set", "-o", "m", "--fps", 4, "--regions", "regions.json", *FAST_OPTIONS
    )
    assert (run.code, run.err) == (0, "")
    assert undersight.load("m-report").details["regions"] == ["=fusé"]

    assert cli("condition", "predict", "new/50.npy", "--model", "m", "-o", "one").code == 0
    result = undersight.load("one")
    assert (result.verdict, result.findings[0].label) == ("fault 0", "=fusé")
    assert result.settings["inputs"] == [str(Path("new/50.npy")), "m"]

    run = cli("condition", "predict", "new/50.npy", "regions.json", "--model", "m", "-o", "two")
    assert run.code == 1
    assert "fault 0" in Path("two/summary.csv").read_text("utf-8")
    predicted, failed = undersight.io.read_sheet(Path("two/trend.csv"))
    assert (predicted["status"], failed["verdict"]) == ("flagged", "failed")

    assert cli("condition", "trend", "new", "--model", "m", "-o", "trend").code == 0
    assert len(undersight.load("trend").tables["Inspections"]) == 2

    assert "--state" in cli("condition", "refit", "new/50.npy", "--model", "m").err
    assert cli("condition", "refit", "new/50.npy", "--model", "m", "--state", "fault 0").code == 0
    assert undersight.load("m-report").details["examples"] == 13


def test_condition_commands_accept_healthy_recordings_only(cli, dataset):
    run = cli("condition", "fit", "set/normal", "-o", "m", "--false-alarm-rate", 0.05)
    assert (run.code, undersight.load("m-report").details["false_alarm_rate"]) == (0, 0.05)
    assert cli("condition", "predict", "new/50.npy", "--model", "m", "-o", "out").code == 0
    assert (undersight.load("out").verdict, undersight.load("out").status) == ("anomaly", "flagged")


def test_condition_commands_reject_bad_input(cli, dataset):
    Path("set/normal/plan.txt").write_text("no numbers here")
    run = cli("condition", "fit", "set", "-o", "m", *FAST_OPTIONS)
    assert run.code == 2
    assert "plan.txt" in run.err
    run = cli("condition", "predict", "new/50.npy", "--model", "new/51.npy", "-o", "out")
    assert "not a model from `condition fit`" in run.err
    run = cli("condition", "trend", "new", "--model", "m", "-o", "out", "--similar-bands", "a")
    assert "--similar-bands" in run.err
    assert not Path("m").exists()


def test_predict_runs_network_without_torch(cli, dataset):
    pytest.importorskip("torch")
    preset = replace(PRESETS["default"], classifiers=("network",), fold_count=2, epoch_count=20)
    assert undersight.condition.fit("set", "m", preset=preset).details["classifier"] == "network"
    code = (
        "import sys; sys.modules['torch'] = None; from undersight import condition;"
        "print(condition.predict('new/50.npy', 'm').verdict)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "fault 0"


def test_run_demo_finds_simulated_fault():
    result = run_demo()
    assert (result.verdict, result.findings[0].label) == ("overload 2", "triac 2")
    assert result.details["simulated"]
