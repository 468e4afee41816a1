import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from undersight.preprocess import find_dead_pixels, find_heating
from undersight.preprocess.bad_pixels import estimate_noise_sigma, fill_pixels

LAMP = np.outer(np.linspace(0.7, 1, 24), np.linspace(0.8, 1, 32))


def make_frames(rise, noise=0.02, seed=0):
    return np.random.default_rng(seed).normal(20 + np.asarray(rise)[:, None, None] * LAMP, noise)


def compute_flash_rise(times):
    return np.where(times > 0, 8 * np.maximum(times, 1e-9) ** -0.5, 0)


def compute_pulse_rise(times, duration):
    return np.sqrt(np.maximum(times, 0)) - np.sqrt(np.maximum(times - duration, 0))


@given(st.integers(1, 40), st.floats(0.2, 1), st.integers(30, 300))
def test_find_heating_times_flash_within_its_frame(baseline_count, phase, count):
    times = np.arange(-baseline_count, count) + phase - 1e-9
    heating = find_heating(make_frames(compute_flash_rise(times)), times + 100)
    assert (heating.kind, heating.cold, heating.peak) == (
        "flash",
        slice(0, baseline_count),
        baseline_count,
    )
    assert heating.onset == heating.end == pytest.approx(100, abs=0.05)


@given(st.integers(1, 40), st.floats(0.2, 1), st.integers(6, 200))
def test_find_heating_times_long_pulse(baseline_count, phase, duration):
    times = np.arange(-baseline_count, 2 * duration + 10) + phase - 1e-9
    heating = find_heating(make_frames(compute_pulse_rise(times, duration)), times)
    assert heating.kind == "long pulse"
    assert heating.onset == pytest.approx(0, abs=0.3)
    assert heating.end == pytest.approx(duration, abs=1)


def test_find_heating_without_baseline():
    heating = find_heating(make_frames(compute_flash_rise(np.arange(1.0, 60))))
    assert (heating.found, heating.cold, heating.onset) == (True, slice(0, 0), -1)


def test_find_heating_marks_saturated_frames():
    times = np.arange(-4.0, 100)
    heating = find_heating(np.minimum(make_frames(compute_flash_rise(times)), 24.2), times)
    assert np.flatnonzero(heating.saturated).tolist() == [5, 6, 7]
    assert heating.cooling.start == 8
    assert heating.onset == pytest.approx(0, abs=0.2)


def test_find_heating_window_ignores_noise():
    times = np.arange(-3.0, 400)
    rise = np.maximum(compute_flash_rise(times), 0.5 * (times > 0))  # level from 256 on
    heating = find_heating(make_frames(rise, noise=0.1), times)
    naive = 4 + np.argmax(np.diff(heating.level[4:]) > 0)
    assert naive < 120 < 220 < heating.window.stop < 270


def test_find_heating_stops_at_second_flash():
    times = np.arange(-3.0, 150)
    heating = find_heating(
        make_frames(compute_flash_rise(times) + compute_flash_rise(times - 80)), times
    )
    assert (heating.kind, heating.cooling) == ("flash", slice(4, 84))


def test_find_heating_recognises_periodic():
    times = np.arange(200.0)
    assert find_heating(make_frames(np.sqrt(times) / 5 - np.cos(times / 5))).periodic
    assert not find_heating(make_frames(compute_pulse_rise(times - 10, 60))).periodic


def test_find_heating_recognises_rescaled_frames():
    frames = make_frames(compute_flash_rise(np.arange(1.0, 60)))
    for axes, expected in (((1, 2), True), (None, False)):
        low, span = frames.min(axes, keepdims=True), np.ptp(frames, axes, keepdims=True)
        heating = find_heating(np.uint8(255 * (frames - low) / span))
        assert (heating.rescaled, heating.found) == (expected, not expected)


def test_find_heating_ignores_stuck_pixels_for_rescaling():
    frames = make_frames(compute_flash_rise(np.arange(-3.0, 60)))
    frames[:, 3, 3], frames[:, :4, -4:] = 150, make_frames(np.zeros(63))[:, :4, :4]
    assert find_heating(frames).kind == "flash"


@pytest.mark.parametrize(
    "frames", [np.zeros((9, 8, 8)), make_frames(np.zeros(50)), np.ones((1, 4, 4))]
)
def test_find_heating_finds_none_in_noise(frames):
    assert not find_heating(frames).found


def test_find_heating_marks_blank_frame():
    frames = make_frames(compute_flash_rise(np.arange(-3.0, 60)))
    frames[20] = np.nan
    heating = find_heating(frames)
    assert (np.flatnonzero(heating.blank).tolist(), heating.peak) == ([20], 4)


def test_find_dead_pixels_ignores_sharp_pattern():
    frames = make_frames(compute_flash_rise(np.arange(-3.0, 60)))
    frames[4:, 12:18, 20:26] += 3
    frames[:, 2, 2], frames[:, 5:7, 9] = np.nan, 21.0
    frames[:, 20, 4] += np.random.default_rng(1).normal(0, 5, 63)
    assert np.argwhere(find_dead_pixels(frames)).tolist() == [[2, 2], [5, 9], [6, 9], [20, 4]]


def test_fill_pixels_uses_nearest_value():
    images = np.array([[[1.0, 9, 9, 4], [1, 9, 9, 4]]])
    fill_pixels(images, images[0] == 9)
    assert images[0].tolist() == [[1, 1, 4, 4]] * 2


def test_estimate_noise_sigma_ignores_stripes():
    rng = np.random.default_rng(0)
    image = rng.normal(0, 0.3, (150, 150)) + rng.normal(0, 5, 150)
    assert estimate_noise_sigma(image) == pytest.approx(0.3, rel=0.05)


@pytest.mark.parametrize("index", [0, 2, 7, 30, 63])
def test_find_heating_rejects_dropped_frame(index):
    frames = make_frames(compute_flash_rise(np.arange(-4.0, 60)))
    frames[index] = 0
    heating = find_heating(frames)
    assert np.flatnonzero(heating.outlier).tolist() == [index]
    assert (heating.kind, heating.peak, heating.cooling.stop) == ("flash", 5, 64)


@pytest.mark.parametrize("columns", [slice(4, 9), slice(None)])
def test_find_heating_rejects_passing_object(columns):
    frames = make_frames(compute_flash_rise(np.arange(-4.0, 60)))
    frames[30:36, :, columns] += 9
    heating = find_heating(frames)
    assert np.flatnonzero(heating.outlier).tolist() == list(range(30, 36))
    assert heating.cooling == slice(5, 64)


def test_find_heating_keeps_lamp_glare_beside_unlit_surroundings():
    times = np.arange(-5.0, 100)
    frames = make_frames(compute_pulse_rise(times, 20) + 2 * ((times > 0) & (times < 20)))
    frames[:, :, :20] = make_frames(np.zeros(len(times)))[:, :, :20]
    assert not find_heating(frames).outlier.any()


def test_find_heating_marks_repeated_frames():
    frames = make_frames(compute_flash_rise(np.arange(-4.0, 60)))
    frames[21:24] = frames[20]
    assert np.flatnonzero(find_heating(frames).repeated).tolist() == [21, 22, 23]


def test_find_heating_finds_no_saturation_in_whole_degrees():
    frames = np.rint(make_frames(compute_pulse_rise(np.arange(-4.0, 60), 20)))
    assert not find_heating(frames).saturated.any()


def test_find_heating_recognises_cooling_as_excitation():
    times = np.arange(-6.0, 80)
    heating = find_heating(make_frames(-compute_pulse_rise(times, 25)), times)
    assert (heating.kind, heating.sign) == ("cooling", -1)
    assert (heating.onset, heating.end) == pytest.approx((0, 25), abs=0.5)


@given(st.floats(12, 60), st.floats(0.05, 1))
def test_find_heating_measures_period(period, amplitude):
    times = np.arange(200.0)
    rise = np.sqrt(times) / 5 - amplitude * np.cos(2 * np.pi * times / period)
    assert find_heating(make_frames(rise), times).period == pytest.approx(period, rel=0.02)


def test_find_heating_skips_decline_before_larger_rise():
    times = np.arange(-40.0, 100)
    heating = find_heating(
        make_frames(compute_pulse_rise(times, 50) + np.maximum(-times, 0) / 15), times
    )
    assert heating.onset == pytest.approx(0, abs=1.5)
    assert heating.cooling.stop == len(times)
