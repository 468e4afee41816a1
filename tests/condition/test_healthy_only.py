"""Models that are fitted to the normal state alone."""

import shutil
import zipfile
from dataclasses import replace

import numpy as np
import pytest

from undersight import InputError, condition, convert
from undersight.condition.novelty import compute_prediction_limits


@pytest.mark.parametrize(
    ("state", "component", "change"),
    [
        ("fault 0", "fuse 1", "warmer"),
        ("fault 2", "relay", "cooler"),
        ("fault 3", "coil", "warmer"),
    ],
)
def test_predict_names_component_of_anomaly(device, healthy_model, state, component, change):
    result = condition.predict(device.simulate_recording(state, 50), healthy_model)
    assert (result.verdict, result.status) == ("anomaly", "flagged")
    assert (result.findings[0].label, result.findings[0].details["change"]) == (component, change)
    assert result.headline.startswith(f"Anomaly: {component} is")


def test_predict_clears_healthy_recording(device, healthy_model):
    recording = device.simulate_recording("normal", 50, shift=(0.05, 0), rotation=4)
    result = condition.predict(recording, healthy_model)
    assert (result.verdict, result.status, result.findings) == ("normal", "clear", [])
    assert (result.details["probability"], result.details["false_alarm_rate"]) == (None, 0.01)


def test_predict_flags_hot_edge_of_mostly_hidden_component(device, healthy_model):
    recording = device.simulate_recording("normal", 50)
    fault = condition.predict(device.simulate_recording("fault 0", 50), healthy_model)
    x0, y0, x1, y1 = fault.findings[0].box
    split = x0 + (x1 - x0) * 2 // 3
    recording.frames[:, y0 - 2 : y1 + 2, x0 - 2 : split] = np.nan
    assert condition.predict(recording, healthy_model).status != "clear"
    recording.frames[:, y0:y1, split:x1] += 15
    assert condition.predict(recording, healthy_model).verdict == "anomaly"


@pytest.mark.parametrize("rate", [0.01, 0.1])
def test_compute_prediction_limits_gives_stated_rate(rate):
    samples = np.random.default_rng(0).lognormal(1, 0.3, (4000, 21, 2))
    alarms = [(s[-1] > compute_prediction_limits(s[:-1], 20, rate)).any() for s in samples]
    assert np.mean(alarms) == pytest.approx(rate, rel=0.3)


def test_refit_turns_anomalies_into_named_state(device, healthy_model, tmp_path):
    path = shutil.copy(healthy_model, tmp_path / "m")
    condition.refit(
        path, {"open relay": [device.simulate_recording("fault 2", k) for k in range(5)]}
    )
    recordings = [device.simulate_recording(s, 50) for s in ("normal", "fault 2", "fault 0")]
    verdicts = [condition.predict(recording, path).verdict for recording in recordings]
    assert verdicts == ["normal", "open relay", "unknown"]


def test_fit_accepts_directory_of_healthy_recordings(device, tmp_path):
    for number in range(5):
        recording = replace(device, drive="still").simulate_recording("normal", number)
        convert(recording, tmp_path / "monday" / f"{number}.h5")
    with pytest.raises(InputError, match="--normal normal"):
        condition.fit(tmp_path / "monday", tmp_path / "m")
    result = condition.fit(tmp_path / "monday", tmp_path / "m", normal="ok", false_alarm_rate=0.05)
    assert (result.details["examples"], result.details["false_alarm_rate"]) == (5, 0.05)
    assert condition.predict(recording, tmp_path / "m").verdict == "normal"


@pytest.mark.parametrize(
    ("states", "rate", "message"),
    [
        (["fault 0"], None, "the only state is 'fault 0'"),
        (["normal"], 5, "as 0.01 for 1%"),
        (["normal"], float("nan"), "as 0.01 for 1%"),
        (["normal", "fault 0"], 0.01, "normal state alone"),
    ],
)
def test_fit_rejects_invalid_healthy_only_input(dataset, tmp_path, states, rate, message):
    with pytest.raises(InputError, match=message):
        condition.fit({s: dataset[s] for s in states}, tmp_path / "m", false_alarm_rate=rate)


def test_predict_flags_measured_motor_faults(real_data, tmp_path):
    with zipfile.ZipFile(real_data / "condition/motor.zip") as archive:
        archive.extractall(tmp_path / "motor")
    runs = {run.name: sorted(run.iterdir()) for run in (tmp_path / "motor").iterdir()}
    healthy = runs.pop("Noload")
    condition.fit({"normal": healthy[: len(healthy) // 2]}, tmp_path / "m")
    for path in healthy[len(healthy) // 2 :: 3]:
        assert condition.predict(path, tmp_path / "m").verdict == "normal"
    del runs["A30"], runs["A&C&B10"]  # known misses; see docs/benchmarks/condition.md
    for run in runs.values():
        assert condition.predict(run[len(run) // 2], tmp_path / "m").verdict == "anomaly"
