"""The per-pixel methods, against float64 references and analytic values."""

import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from numpy.polynomial import polynomial as poly

from tests.transforms.plates import compute_plate_rise, flatten_images, simulate_plate
from undersight import InputError, transforms


@pytest.fixture(params=["cooling", "counts", "uneven", "rough"])
def data(request):
    rise, times, _ = simulate_plate(150, uneven=request.param == "uneven")
    if request.param == "counts":
        return np.rint(30_000 + 8 * rise).astype(np.uint16), times
    if request.param == "rough":
        return np.random.default_rng(1).lognormal(size=rise.shape).astype(np.float32), times
    return rise.astype(np.float32), times


def assert_close(maps, expected, tolerance=1e-4):
    """Within a fraction of each map's range over the pixels, beyond what float32 can hold."""
    expected = flatten_images(expected)
    max_error = tolerance * np.ptp(expected, axis=1, keepdims=True) + 3e-7 * abs(expected)
    assert (abs(flatten_images(maps.images) - expected) / max_error).max() <= 1


def test_tsr_matches_polyfit(data):
    frames, times = data
    expected = poly.polyfit(np.log(times), np.log(flatten_images(frames)), 5)
    assert_close(transforms.tsr(frames, times), expected, 2e-3)
    slopes = [poly.polyval(np.log([1, 4]), poly.polyder(expected, order)).T for order in (1, 2)]
    assert_close(transforms.tsr_derivatives(frames, times, at=[1, 4]), np.vstack(slopes), 2e-3)


def test_tsr_finds_analytic_peak_of_plate():
    times, at = np.geomspace(0.08, 1.2, 200), np.geomspace(0.15, 0.7, 301)
    rise = compute_plate_rise(times, 1.0).reshape(-1, 1, 1)
    first, second = transforms.tsr_derivatives(rise, times, 10, at=at).images.reshape(2, -1)
    peak = second.argmax()
    assert at[peak] == pytest.approx(1 / np.pi, rel=0.01)
    assert (first[peak], second[peak]) == pytest.approx((-0.250, 0.474), abs=0.003)


def test_tsr_excludes_values_without_logarithm():
    rise, times, _ = simulate_plate()
    times -= times[1]
    rise[:2], rise[[20, 31, 55], 3, 3], rise[10:, 5, 5] = np.nan, [0, -1, np.nan], -1
    images = transforms.tsr(rise, times).images
    is_valid = rise[:, 3, 3] > 0
    expected = poly.polyfit(np.log(times[is_valid]), np.log(rise[is_valid, 3, 3]), 5)
    np.testing.assert_allclose(images[:, 3, 3], expected, atol=1e-4)
    assert np.argwhere(np.isnan(images).any(axis=0)).tolist() == [[5, 5]]


def test_ppt_and_modulus_match_rfft(data):
    frames, _ = data
    spectrum = np.fft.rfft(flatten_images(frames), axis=0)[1:11]
    times = 5 + np.arange(len(frames)) / 30
    phase, modulus = transforms.ppt(frames, times), transforms.modulus(frames, times)
    assert_close(modulus, abs(spectrum))
    assert abs(np.angle(np.exp(1j * flatten_images(phase.images)) / spectrum)).max() < 1e-3


@given(st.integers(2, 40))
def test_ppt_computes_every_bin_of_short_recording(count):
    frames = np.random.default_rng(count).normal(size=(count, 2, 2))
    phase = transforms.ppt(frames, bins=count // 2).images
    np.testing.assert_allclose(phase, np.angle(np.fft.rfft(frames, axis=0))[1:], atol=1e-4)


def test_ppt_handles_dropped_frames_and_offset():
    times = np.delete(np.arange(400.0), np.r_[50:150:2, 300:303])
    wave = 30_000 + np.cos(2 * np.pi * 2 * times / 400 + 0.7)
    assert transforms.ppt(wave.reshape(-1, 1, 1), times)["phase 2"] == pytest.approx(0.7, abs=2e-3)


def test_moments_match_scipy(data):
    values = flatten_images(data[0])
    fifth = scipy.stats.moment(values, 5) / values.std(axis=0) ** 5
    expected = [scipy.stats.skew(values), scipy.stats.kurtosis(values, fisher=False), fifth]
    np.testing.assert_allclose(
        flatten_images(transforms.moments(data[0], 5).images), expected, rtol=1e-4
    )


def test_polynomial_matches_polyfit(data):
    frames, times = data
    assert_close(
        transforms.polynomial(frames, times), poly.polyfit(times, flatten_images(frames), 7)
    )


def test_patdt_matches_weighted_fit(data):
    frames, times = data
    spans = np.gradient(times)
    slope = poly.polyfit(times, flatten_images(frames), 1, w=np.sqrt(spans))[1]
    assert_close(
        transforms.patdt(frames, times), [-slope / np.average(flatten_images(frames), 0, spans)]
    )


def test_dac_matches_formula(data):
    frames, times = data
    expected = [
        flatten_images(frames)[k] - np.sqrt(times[2] / times[k]) * flatten_images(frames)[2]
        for k in (9, 99)
    ]
    assert_close(transforms.dac(frames, times, at=times[[9, 99]], early=times[2]), expected)


def test_dac_rises_fastest_at_analytic_time():
    times = np.linspace(0.01, 1, 199)
    contrast = transforms.dac(
        compute_plate_rise(times, 1.0).reshape(-1, 1, 1), times, at=times
    ).images
    fastest = times[np.gradient(contrast.ravel()).argmax()]
    assert fastest == pytest.approx(3.636 / np.pi**2, abs=0.006)


def test_dtt_matches_reference(data):
    frames, times = data
    frame_bins = np.minimum(32 * np.log(times / times[0]) // np.log(times[-1] / times[0]), 31)
    means = np.array(
        [flatten_images(frames)[frame_bins == k].mean(axis=0) for k in np.unique(frame_bins)]
    )
    contrast = means / means[0] - np.median(means / means[0], axis=1, keepdims=True)
    maps = transforms.dtt(frames, times)
    size = abs(contrast).max(axis=0)
    np.testing.assert_allclose(abs(maps["maxigram"]).ravel(), size, atol=1e-5 * size.max())
    centres = np.array([times[frame_bins == k].mean() for k in np.unique(frame_bins)])
    bin_indices = abs(maps["timegram"].ravel() - centres[:, None]).argmin(axis=0)
    at_that_time = contrast[bin_indices, np.arange(len(bin_indices))]
    np.testing.assert_allclose(maps["maxigram"].ravel(), at_that_time, atol=1e-5 * size.max())
    np.testing.assert_array_equal(maps.images[2:].sum(axis=0), maps["maxigram"])


def test_dtt_assigns_later_peak_to_deeper_slice():
    times = np.arange(1.0, 257)
    rise = np.ones((256, 1, 5))
    rise[:, 0, :2] += [0.2, -0.1] * np.exp(-2 * np.log(times[:, None] / [8, 128]) ** 2)
    slices = transforms.dtt(rise, times).images[2:, 0, :2]
    np.testing.assert_allclose(slices, [[0, 0], [0.2, 0], [0, 0], [0, -0.1]], atol=0.01)


def test_lockin_matches_least_squares(data):
    frames, times = data
    angles = 2 * np.pi * 0.37 * (times - times[0])
    design = np.column_stack([np.cos(angles), np.sin(angles), np.vander(times, 3)])
    cosine, sine = np.linalg.lstsq(design, flatten_images(frames))[0][:2]
    amplitude, phase = flatten_images(transforms.lockin(frames, times, 0.37).images)
    np.testing.assert_allclose(amplitude * np.exp(1j * phase), cosine - 1j * sine, atol=1e-4)


@given(periods=st.floats(2.2, 40), square=st.booleans(), uneven=st.booleans())
def test_find_frequency_recovers_modulation(periods, square, uneven):
    rng = np.random.default_rng(0)
    times = np.cumsum(rng.uniform(0.5, 1.5, 400) if uneven else np.ones(400)) / 20
    wave = np.sin(2 * np.pi * periods / 20 * times)
    signal = 30_000 + np.sqrt(times) + (np.sign(wave) if square else wave)
    frames = rng.normal(signal[:, None, None], 1, (400, 6, 6))
    frames[:, 0, 0] = np.nan
    frequency = transforms.find_frequency(frames, times)
    assert frequency * 20 == pytest.approx(periods, abs=0.1)  # the warming is no parabola


@pytest.mark.parametrize("kind", ["flash", "pulse", "noise", "constant"])
def test_find_frequency_rejects_aperiodic_signals(kind):
    times = np.arange(1.0, 201)
    signal = {
        "flash": times**-0.5,
        "pulse": np.sqrt(times) - np.sqrt(np.maximum(times - 50, 0)),
        "noise": np.random.default_rng(0).normal(size=200),
        "constant": np.ones(200),
    }[kind].reshape(-1, 1, 1)
    assert transforms.find_frequency(signal, times) is None
    with pytest.raises(InputError, match="give its frequency"):
        transforms.lockin(signal, times)
