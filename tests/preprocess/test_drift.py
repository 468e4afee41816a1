import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import ndimage

from undersight import InputError
from undersight.preprocess import find_drift, find_offset, remove_drift
from undersight.simulate import Specimen, simulate

IMAGE_COUNT = 20


def generate_pattern(seed=0, shape=(128, 144)):
    blobs = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 4) > 0
    return ndimage.gaussian_filter(blobs.astype(float), 0.8)


def record_scenes(scenes, shifts, seed=0, fixed_sigma=0.03):
    """Shift with SciPy's splines; add noise, a fixed pattern, stripes and dead pixels."""
    rng = np.random.default_rng(seed)
    moved = [ndimage.shift(*pair, mode="nearest") for pair in zip(scenes, shifts, strict=True)]
    images = 20 + np.array(moved)[:, 16:-16, 16:-16]
    count, rows, columns = images.shape
    images += rng.normal(0, 0.01, images.shape) + rng.normal(0, 0.02, (count, 1, columns))
    images += rng.normal(0, fixed_sigma, (rows, columns)) + rng.normal(0, fixed_sigma, columns)
    images[:, rng.integers(rows, size=10), rng.integers(columns, size=10)] = 60
    return images


def simulate_cooling(scene):
    """Return a blank cold image, then a pattern that fades, blurs and inverts."""
    gains = [0, *np.linspace(3, 1, 11), *np.linspace(-1, -2, IMAGE_COUNT - 12)]
    return [gain * ndimage.gaussian_filter(scene, 0.05 * k) for k, gain in enumerate(gains)]


def build_ramp(rows, columns):
    return np.outer([0, *np.linspace(0, 1, IMAGE_COUNT - 1)], [rows, columns])


@pytest.mark.parametrize("displacement", [(0.7, 0), (-2.2, 3.4), (7.3, -7.7)])
@pytest.mark.parametrize("fixed_sigma", [0.03, 0.3])
def test_find_drift_is_accurate_to_tenth_of_pixel(displacement, fixed_sigma):
    truth = build_ramp(*displacement)
    shifts = find_drift(
        record_scenes(simulate_cooling(generate_pattern()), truth, fixed_sigma=fixed_sigma)
    )
    np.testing.assert_allclose(shifts, truth, atol=0.1)


def test_find_drift_handles_jump_and_missing_pixels():
    truth = np.outer(np.arange(5) > 2, (9.4, -10.3))
    images = record_scenes([3 * generate_pattern(shape=(500, 560))] * 5, truth)
    images[:, 50:90, 100:160] = images[2, ::7, ::9] = np.nan
    np.testing.assert_allclose(find_drift(images), truth, atol=0.1)


def test_find_drift_measures_only_normal_of_single_edge():
    edge = ndimage.gaussian_filter(np.tile(np.arange(144) > 70, (128, 1)) * 5.0, 0.8)
    shifts = find_drift(record_scenes([edge] * IMAGE_COUNT, build_ramp(3, 4)))
    np.testing.assert_allclose(shifts, build_ramp(0, 4), atol=0.15)


@pytest.mark.parametrize("seed", range(3))
def test_find_drift_is_zero_for_static_or_blank_scene(seed):
    y, x = np.mgrid[:128, :144]
    weave = np.sin(y / 1.5) * np.sin(x / 1.5)
    for scene, shifts in [
        (generate_pattern(seed), build_ramp(0, 0)),
        (weave, build_ramp(0, 0)),
        (0 * x, build_ramp(5, 5)),
    ]:
        assert not find_drift(record_scenes(simulate_cooling(scene * 1.0), shifts, seed)).any()


@pytest.mark.parametrize("inlay", [{"box": (0, 0, 11, 24)}, {"circle": (2, 3, 12)}])
@pytest.mark.parametrize("materials", [("wood", "steel"), ("cfrp", "pvc"), ("marble", "veneer")])
def test_find_drift_ignores_diffusion_across_boundary(materials, inlay):
    specimen = Specimen(
        layers=[{"material": materials[0], "thickness": 2}],
        inlays=[{"material": materials[1], "absorptivity": 0.6, **inlay}],
        camera={"rows": 80, "columns": 80, "pixel_size": 0.3, "frames": 150, "noise": 0.005},
    )
    frames = simulate(specimen).recording.frames
    images = frames[np.unique(np.geomspace(1, 145, 40).astype(int)) + 4]
    assert not find_drift(images).any()
    assert not find_drift(ndimage.zoom(images, (1, 3, 3), order=1)).any()


@pytest.mark.parametrize("seed", range(3))
def test_find_drift_ignores_moving_quantisation_contours(seed):
    rng, (y, x) = np.random.default_rng(seed), np.mgrid[:96, :112]
    lamp = np.exp(-((y + 20 * seed) ** 2 + (x + 30) ** 2) / 4e4) + 0.03 * np.sin(y / 9) * np.sin(
        x / 11
    )
    images = 20 + np.linspace(14, 11, 40)[:, None, None] * lamp + rng.normal(0, 0.02, (40, 96, 112))
    assert not find_drift(images.round()).any()


def test_find_drift_follows_strong_pattern_in_quantised_images():
    expected = build_ramp(3, -4)
    images = record_scenes([12 * generate_pattern()] * IMAGE_COUNT, expected).round()
    np.testing.assert_allclose(find_drift(images), expected, atol=0.1)


def test_find_drift_is_zero_for_measured_whole_degree_recording(real_data):
    frames = np.load(real_data / "recordings" / "plate-contrast-stretched.npz")["frames"]
    assert not find_drift(frames).any()


def test_find_drift_is_zero_for_measured_cfrp_recording(real_data):
    frames = np.load(real_data / "recordings" / "cfrp-three-inserts.npz")["frames"]
    assert not find_drift(frames).any()
    assert not find_drift(frames[:72].reshape(18, 4, *frames.shape[1:]).mean(axis=1)).any()


def test_find_drift_ignores_pattern_below_noise():
    images = record_scenes(simulate_cooling(generate_pattern()), build_ramp(3, 3))
    assert not find_drift(images, noise=np.full(IMAGE_COUNT, 10.0)).any()


@given(
    st.tuples(st.integers(1, 4), st.integers(1, 60), st.integers(20, 60)).flatmap(
        lambda shape: arrays(
            np.float32, shape, elements=st.sampled_from([0, 1, -3e4, np.nan, np.inf])
        )
    )
)
@pytest.mark.filterwarnings("error")
def test_find_drift_is_finite_for_any_images(images):
    shifts = find_drift(images)
    assert shifts.shape == (len(images), 2)
    assert np.isfinite(shifts).all()
    assert find_offset(images[0], images[0]) in (None, (0, 0))


def test_find_offset_is_invariant_to_contrast():
    scene = generate_pattern(shape=(200, 220))
    other = ndimage.gaussian_filter(scene, 1) * np.linspace(-2, 2, 220)
    flash, moved, unmoved = record_scenes([scene, other, other], [(0, 0), (-21.4, 13.2), (0, 0)])
    assert find_offset(moved, flash) == pytest.approx((-21.4, 13.2), abs=0.1)
    assert find_offset(unmoved, flash) == (0, 0)


@pytest.mark.parametrize("seed", range(1, 5))
def test_find_offset_is_none_for_unrelated_or_blank_images(seed):
    first, second, blank = record_scenes(
        [generate_pattern(), generate_pattern(seed), 0 * generate_pattern()], np.zeros((3, 2))
    )
    assert find_offset(second, first) is None
    assert find_offset(blank, first) is None


def test_remove_drift_restores_scene():
    y, x = np.mgrid[:40, :50]
    shifts = np.array([(0, 0), (2, -3), (-1.3, 0.6), (0, 4.5)])
    images = np.array([np.sin((y - dy) / 4) * np.cos((x - dx) / 5) for dy, dx in shifts], "f4")
    stabilised = remove_drift(images, shifts)
    assert (stabilised[0] == images[0]).all()
    assert np.abs(stabilised - images[0])[:, 7:-7, 7:-7].max() < 1e-3
    assert np.shares_memory(remove_drift(images, 0 * shifts), images)


def test_drift_functions_name_invalid_argument():
    images = np.zeros((3, 30, 30))
    with pytest.raises(InputError, match="noise"):
        find_drift(images, noise=np.ones(2))
    with pytest.raises(InputError, match="shifts"):
        remove_drift(images, np.zeros((2, 2)))
    with pytest.raises(InputError, match="one size"):
        find_offset(images[0], images[0, 1:])
