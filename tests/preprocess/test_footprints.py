import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from undersight import InputError
from undersight.preprocess import (
    find_footprints,
    fit_background,
    highlight_footprints,
    histogram_crossings,
)

Y, X = np.mgrid[:120, :160]
HOT, COLD = np.hypot(Y - 30, X - 40) < 12, np.hypot(Y - 85, X - 120) < 9


def generate_noise_pair(seed):
    return np.random.default_rng(seed).normal(size=(2, *Y.shape))


def test_histogram_crossings_match_analytic_densities():
    reference, image = np.random.default_rng(0).normal(size=(2, 1000, 1000))
    image[:10] += 6
    low, high = histogram_crossings(5 * reference + 30, image)
    # 0.99 φ(t) + 0.01 φ(t - 6) = φ(t) at t = 3; the scaling by the median shifts that slightly.
    assert (low, high) == (-np.inf, pytest.approx(3.3, abs=0.4))


def test_find_footprints_outlines_hot_and_cold_defects():
    lamp = np.exp(-((Y - 40) ** 2 + (X - 60) ** 2) / 2e4)
    frames = 0.05 * generate_noise_pair(0) + [40 * lamp, 25 * lamp + 0.5 * HOT - 0.5 * COLD]
    labels = find_footprints(*fit_background(frames).compensated, dilation=1)
    assert labels.max() == 2
    for label, truth in ((1, HOT), (2, COLD)):
        assert ((labels == label) & truth).sum() / ((labels == label) | truth).sum() > 0.9


def test_find_footprints_applies_morphology_and_min_area():
    reference, image = generate_noise_pair(1)
    truth = np.zeros(Y.shape, bool)
    truth[20:40, 20:40] = truth[20:40, 42:60] = truth[80:83, 20:23] = truth[100, 60:140] = True
    labels = find_footprints(reference, image + 30 * truth)
    assert labels.max() == 1
    assert labels[30, 30] == labels[30, 50] == 1
    unfiltered = find_footprints(reference, image + 30 * truth, erosion=0, dilation=0, min_area=5)
    assert unfiltered.max() == ndimage.label(truth)[1] == 4


@given(st.integers(0, 1000), st.floats(0, 100))
def test_find_footprints_is_empty_on_sound_surface(seed, gain):
    reference, image = generate_noise_pair(seed)
    image[:5] = np.nan
    assert not find_footprints(reference, gain * image + 20).any()


def test_highlight_footprints_applies_power_law_inside_only():
    frames = np.full((2, *Y.shape), 50, np.uint8)
    frames[:, HOT], frames[:, COLD], frames[:, 0, 0], frames[:, 0, 1] = 64, 36, 0, 100
    frames[1] = 7
    first, constant = highlight_footprints(frames, HOT + 2 * COLD)
    np.testing.assert_allclose(first[HOT], 80, rtol=1e-6)
    np.testing.assert_allclose(first[COLD], 20, rtol=1e-5)
    assert (first == frames[0])[~HOT & ~COLD].all()
    assert (constant == 7).all()
    assert (highlight_footprints(frames, 0 * HOT)[:] == frames).all()


def test_footprint_functions_name_invalid_argument():
    reference, image = generate_noise_pair(0)
    with pytest.raises(InputError, match="one size"):
        find_footprints(reference, image[1:])
    with pytest.raises(InputError, match="erosion"):
        find_footprints(reference, image, erosion=-1)
    with pytest.raises(InputError, match="gamma"):
        highlight_footprints(image, HOT, gamma=0)
    with pytest.raises(InputError, match="footprints"):
        highlight_footprints(image, HOT.T)
