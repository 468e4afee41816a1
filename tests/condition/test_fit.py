import zipfile
from dataclasses import replace

import cv2
import numpy as np
import pytest

from benchmarks.condition_devices import STATES
from undersight import InputError, Recording, condition
from undersight.condition.selection.presets import PRESETS
from undersight.condition.training import pipeline


@pytest.fixture
def fit(tmp_path):
    def run_fit(dataset, **options):
        return condition.fit(dataset, tmp_path / "m", **{"classifiers": "quadratic"} | options)

    return run_fit


def test_fit_reports_cross_validation_and_search_tables(fit_result, device):
    assert fit_result.details["accuracy"] == 1
    assert all(any(f"Table {k}" in title for title in fit_result.tables) for k in (1, 2, 3, 4))
    assert [
        row[f"called {row['true class']}"] for row in fit_result.tables["Confusion matrix"]
    ] == [8] * 4
    assert "Gini importance" in fit_result.maps.names
    x, y = np.rint(device.centres * 48 + (31.5, 23.5)).astype(int).T
    assert len(fit_result.findings) == len(x)
    assert set(fit_result.labels[y[:3], x[:3]]) == {
        1,
        2,
        3,
    }  # the components that have faults rank first


def test_fit_scores_shuffled_labels_at_chance(fit, dataset):
    shuffled = np.random.default_rng(0).permutation(
        [r for recordings in dataset.values() for r in recordings]
    )
    result = fit(dict(zip(STATES, shuffled.reshape(4, 8), strict=True)))
    assert result.details["accuracy"] < 0.4
    assert "close to chance" in " ".join(result.warnings)


def test_fit_keeps_near_copies_in_one_fold(fit, device):
    rng = np.random.default_rng(0)

    def make_near_copies(number):
        frames = replace(device, drive="still").simulate_recording("normal", number).frames
        return [Recording(frames + rng.normal(0, 0.002, frames.shape)) for _ in range(4)]

    # The states do not differ at all, so only a leak could separate them.
    dataset = {s: [r for k in range(6) for r in make_near_copies(10 * int(s) + k)] for s in "123"}
    assert fit(dataset, classifiers="knn").details["accuracy"] < 0.6


def test_fit_paper_preset_tries_every_combination(fit, dataset, shapes):
    pytest.importorskip("torch")
    small = replace(
        PRESETS["paper"],
        features=("v1", "v3"),
        fold_count=2,
        tree_count=5,
        importance_tree_count=20,
    )
    two = {state: dataset[state] for state in ("normal", "fault 2")}
    preset = replace(small, epoch_count=15, neighbour_count=3)
    result = fit(two, preset=preset, classifiers=None, regions=shapes[:3])
    table = result.tables["Classifiers by number of regions, in percent (Table 2)"]
    assert [row["classifier"] for row in table[::4]] == ["knn", "svm", "forest", "network"]
    assert all(row["2"] > 50 and row["3"] > 50 for row in table[::4])
    assert result.details["accuracy_of_the_papers_choice"] > 0.5


def test_fit_skips_network_without_torch(fit, dataset, monkeypatch):
    monkeypatch.setattr(pipeline, "find_spec", lambda name: None)
    result = fit(dataset, classifiers="linear,network")
    assert result.details["classifier"] == "linear"
    assert "The network was left out" in result.warnings[0]


def test_fit_false_colour_stills_have_no_severity(fit, device, tmp_path):
    def write_still(state, number, directory):
        frame = replace(device, drive="still").simulate_recording(state, number).frames[0]
        levels = ((frame - 10) * 4).clip(0, 255).astype(np.uint8)
        directory.mkdir(parents=True, exist_ok=True)
        path = directory / f"{number}.PNG"
        path.write_bytes(cv2.imencode(".png", cv2.applyColorMap(levels, cv2.COLORMAP_JET))[1])
        return path

    for state in STATES:
        for number in range(6):
            write_still(state, number, tmp_path / "set" / state)
    (tmp_path / "set/normal/notes.txt").write_text("Taken on Monday")
    (tmp_path / "set/normal/Thumbs.db").write_bytes(b"\0")
    assert fit(tmp_path / "set").details["examples"] == 24
    result = condition.predict(write_still("fault 1", 50, tmp_path), tmp_path / "m")
    assert (result.verdict, result.details["unit"]) == ("fault 1", "grey levels")
    assert result.findings[0].details["severity"] is None


def test_fit_preserves_position_of_single_spot(fit, tmp_path):
    rng, (y, x) = np.random.default_rng(0), np.indices((40, 50))

    def make_still(column):
        spot = 8 * np.exp(-((x - column) ** 2 + (y - 20) ** 2) / 12) if column else 0
        return Recording(spot * rng.normal(1, 0.03) + rng.normal(20, 0.05, x.shape))

    columns = {"left": 20, "right": 30, "off": None}
    fit({state: [make_still(column) for _ in range(6)] for state, column in columns.items()})
    verdicts = [
        condition.predict(make_still(column), tmp_path / "m").verdict for column in columns.values()
    ]
    assert verdicts == list(columns)


def test_fit_warns_without_normal_state(fit, dataset, device, tmp_path):
    faults = {state: dataset[state] for state in STATES[1:3]}
    assert "--normal" in fit(faults).warnings[-1]
    result = condition.predict(device.simulate_recording("fault 0", 50), tmp_path / "m")
    assert {row["difference"] for row in result.tables["Components"]} == {None}
    fit(faults, normal="FAULT 1")
    assert condition.predict(device.simulate_recording("fault 0", 50), tmp_path / "m").findings


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda recordings: recordings[:2], {}, "fault 1 has 2"),
        (lambda recordings: [], {}, "fault 1 has none"),
        (
            lambda recordings: [*recordings[1:], recordings[0].crop((0, 0, 50, 40))],
            {},
            r"fault 1/0 \(50×40 pixels\)",
        ),
        (
            lambda recordings: [*recordings[1:], replace(recordings[0], unit="counts")],
            {},
            r"fault 1/0 \(counts\)",
        ),
        (list, {"normal": "fine"}, "normal must be one of the states"),
        (list, {"classifiers": "tree"}, "classifiers must be among"),
        (list, {"preset": "quick"}, "preset must be one of default, paper"),
        (list, {"colour": 1}, "no option 'colour'"),
    ],
)
def test_fit_rejects_invalid_input(fit, dataset, tmp_path, change, options, message):
    with pytest.raises(InputError, match=message):
        fit(dataset | {"fault 1": change(dataset["fault 1"])}, **options)
    assert not list(tmp_path.iterdir())


def test_fit_does_not_overwrite_foreign_file(fit, dataset, tmp_path):
    (tmp_path / "m").write_text("my notes")
    with pytest.raises(InputError, match="another kind of file"):
        fit(dataset)
    assert (tmp_path / "m").read_text() == "my notes"


def test_fit_generalises_across_measured_motor_runs(real_data, fit, tmp_path):
    with zipfile.ZipFile(real_data / "condition/motor.zip") as archive:
        archive.extractall(tmp_path / "motor")
    runs = {run.name: sorted(run.iterdir()) for run in (tmp_path / "motor").iterdir()}
    result = fit({state: run[: len(run) // 2] for state, run in runs.items()})
    assert "look like one run" in " ".join(result.warnings)
    is_correct = [
        condition.predict(path, tmp_path / "m").verdict == state
        for state, run in runs.items()
        for path in run[len(run) // 2 :]
    ]
    assert np.mean(is_correct) >= 0.95
