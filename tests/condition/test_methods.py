"""The features, classifiers, cycles and folds, each against something independent."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from undersight import Recording
from undersight.condition.folds import find_runs, make_folds
from undersight.condition.preprocessing.cycles import TimeGrid, find_cycle
from undersight.condition.preprocessing.low_rank import compress_recording
from undersight.condition.selection.estimators import train_classifier
from undersight.condition.selection.features import PAPER_FEATURES, FeatureExtractor
from undersight.condition.selection.presets import PRESETS
from undersight.simulate.board import COMPONENTS, STATES, board_recording


def test_extract_values_matches_feature_definitions():
    times = np.linspace(0.1, 6, 32)
    curves = np.random.default_rng(0).normal(size=(12, 3, 33)).cumsum(axis=2)
    series = (curves[..., :1] + curves[..., 1:]).reshape(36, 32)
    features = FeatureExtractor.fit(curves, times)
    actual = {name: features.extract_values(curves, name).ravel() for name in PAPER_FEATURES}
    assert len(actual) == 16
    for power, expected in enumerate(np.polyfit(times, series.T, 7)[::-1]):
        assert actual[f"a{power}"] == pytest.approx(expected, rel=0.01, abs=1e-3)
    spectrum = np.fft.rfft(series)[:, 1]
    assert actual["Fm"] * np.exp(1j * actual["Fp"]) == pytest.approx(spectrum, rel=1e-3)
    for number, expected in enumerate(PCA(4).fit_transform(series).T, 1):
        assert np.abs(actual[f"v{number}"]) == pytest.approx(np.abs(expected), abs=0.05)
    assert actual["skewness"] == pytest.approx(stats.skew(series, axis=1), abs=1e-3)
    assert actual["kurtosis"] == pytest.approx(stats.kurtosis(series, 1, fisher=False), abs=1e-3)


@pytest.mark.parametrize("count", [2, 4])
@pytest.mark.parametrize(
    ("kind", "peer", "min_agreement"),
    [
        ("knn", KNeighborsClassifier(3), 1),
        ("svm", SVC(C=10, gamma=1 / 5, break_ties=True), 1),
        ("forest", RandomForestClassifier(100, min_samples_split=3, random_state=0), 0.995),
        ("linear", LinearDiscriminantAnalysis(), 0.9),
    ],
)
def test_train_classifier_agrees_with_scikit_learn(kind, peer, min_agreement, count):
    rng = np.random.default_rng(count)
    states = np.arange(80) % count
    values, new = rng.normal(size=(80, 5)) + 2 * np.eye(5)[states], 1.5 * rng.normal(size=(300, 5))
    classifier = train_classifier(kind, values, states, PRESETS["default"], 0)
    peer.fit((values - values.mean(0)) / values.std(0), states)
    expected = peer.predict((new - values.mean(0)) / values.std(0))
    assert (
        np.mean(classifier.compute_probabilities(new).argmax(axis=1) == expected) >= min_agreement
    )


def test_quadratic_classifier_separates_by_variance():
    rng = np.random.default_rng(0)
    states = np.arange(400) % 2
    values = rng.normal(size=(400, 3)) * np.where(states, 5, 1)[:, None]
    classifier = train_classifier("quadratic", values[:200], states[:200], PRESETS["default"], 0)
    assert np.mean(classifier.compute_scores(values[200:]).argmax(axis=1) == states[200:]) > 0.85


def simulate_cycle(start, length, noise=0.02):
    times = np.arange(70) / 10
    on, off = (-np.expm1(-np.maximum(times - t, 0) / 3) for t in (start, start + length))
    frames = np.random.default_rng(0).normal(20, noise, (70, 16, 16))
    frames[:, 5:10, 5:10] += 10 * (on - off)[:, None, None]
    return Recording(frames, times)


@given(st.floats(0.2, 1.5), st.floats(4, 5))
def test_time_grid_normalises_start_and_length(start, length):
    compressed, time_grid = compress_recording(simulate_cycle(start, length)), TimeGrid(5.3, 4.5)
    cycle = find_cycle(compressed)
    assert cycle.start == pytest.approx(start, abs=0.15)
    rise = (
        time_grid.compute_weights(compressed, cycle)
        @ compressed.layers[:, 6:9, 6:9].mean(axis=(1, 2))
    )[1:]
    on, off = (-np.expm1(-np.maximum(time_grid.times - t, 0) / 3) for t in (0, 4.5))
    assert rise == pytest.approx(10 * (on - off), abs=0.45)


@given(st.integers(0, 999))
def test_find_cycle_ignores_noise(seed):
    frames = np.random.default_rng(seed).normal(20, 0.1, (12, 40, 40))
    assert find_cycle(compress_recording(Recording(frames))).start == 0


def test_compress_recording_drops_empty_and_repeated_frames():
    recording = simulate_cycle(1, 4.5)
    recording.frames[20:26], recording.frames[40:43] = recording.frames[19], np.nan
    kept = np.round(compress_recording(recording).times * 10)
    assert sorted(set(range(70)) - set(kept)) == [*range(20, 26), 40, 41, 42]


def test_compress_recording_removes_stuck_pixel_but_not_small_component():
    frame = np.random.default_rng(0).normal(20, 0.02, (480, 640))
    frame[41, 41], frame[200:203, 200:203] = 90, 30
    mean = compress_recording(Recording(frame)).layers[0]
    assert mean[10, 10] == pytest.approx(20, abs=0.05)
    assert mean[50, 50] == pytest.approx(20 + 10 * 9 / 16, abs=0.05)


@given(st.lists(st.integers(1, 3), min_size=4, max_size=12), st.integers(2, 10))
def test_make_folds_keeps_runs_whole(sizes, count):
    runs = np.tile(np.repeat(np.arange(len(sizes)), sizes), 2)
    states = np.repeat([0, 1], sum(sizes))
    folds = make_folds(states, runs + 100 * states, count)
    assert len(set(zip(states, runs, folds, strict=True))) == 2 * len(sizes)
    assert all(set(states[folds != fold]) == {0, 1} for fold in set(folds))


def test_find_runs_groups_near_copies():
    rng = np.random.default_rng(0)
    thumbnails = np.tile(rng.normal(size=(5, 50)), (3, 1)) + rng.normal(0, 0.01, (15, 50))
    runs, is_series = find_runs(thumbnails, np.zeros(15, int), [None] * 15)
    assert len(set(runs)) == 5
    assert (runs.reshape(3, 5) == runs[:5]).all()
    assert not is_series


def test_board_recording_heats_faulty_component():
    def measure_rise(state, name):
        frames = board_recording(state, 0, (60, 80), 14, vary_view=False).frames
        x0, y0, x1, y1 = (round(value / 2) for value in COMPONENTS[name].box)
        return np.ptp(frames[:, y0:y1, x0:x1].mean(axis=(1, 2)))

    assert (len(COMPONENTS), len(STATES)) == (8, 9)
    assert measure_rise("fuse 1", "fuse 1") < 0.2 * measure_rise("normal", "fuse 1")
    assert measure_rise("overload 2", "triac 2") > 1.1 * measure_rise("overload 2", "triac 1")
    assert measure_rise("bad contact", "input connector") > 1.5 * measure_rise(
        "normal", "input connector"
    )
