"""Properties that every method must have."""

import tracemalloc
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.transforms.plates import SHAPE, simulate_plate
from undersight import InputError, transforms
from undersight.core import frames as frames_module
from undersight.core import parallel
from undersight.core.frames import LazyFrames

pytestmark = pytest.mark.usefixtures("force_lanczos")

UNTIMED = {"pct", "espct", "spct", "ict", "moments"}
OPTIONS = {
    "lockin": {"frequency": 0.5},
    "espct": {"components": 2, "edges": 100},
    **{name: {"components": 3} for name in ("pct", "spct", "ict", "plst")},
}


@pytest.fixture(params=[*transforms.METHODS, "tsr_derivatives"])
def method(request):
    function = partial(getattr(transforms, request.param), **OPTIONS.get(request.param, {}))

    def compute_images(frames, **options):
        if request.param not in UNTIMED:
            options["times"] = np.linspace(0.1, 10, len(frames))
        return function(frames, **options).images

    return compute_images


def make_counts(length=60):
    return np.rint(100 * simulate_plate(length)[0])


def assert_maps_close(images, expected):
    assert images.dtype == np.float32
    scale = np.nanmax(abs(expected), axis=(1, 2), keepdims=True) + 1e-30
    np.testing.assert_allclose(images / scale, expected / scale, atol=2e-3)


@pytest.mark.parametrize("length", [60, 300])
def test_method_ignores_dtype_layout_and_laziness(method, length, monkeypatch):
    frames = make_counts(length)
    expected = method(frames)
    for dtype in ("u2", ">i4", "f4"):
        assert_maps_close(method(np.asfortranarray(frames, dtype)), expected)
    monkeypatch.setattr(frames_module, "BLOCK_BYTES", 17 * frames[0].nbytes)
    assert_maps_close(method(LazyFrames(frames.shape, float, lambda a, b: frames[a:b])), expected)


@pytest.mark.parametrize("length", [60, 300])
def test_method_excludes_pixels_by_box_mask_and_nan(method, length):
    frames, roi_mask = make_counts(length), np.zeros(SHAPE, bool)
    roi_mask[2:22, 3:27] = True
    expected = np.full_like(method(frames), np.nan)
    expected[:, 2:22, 3:27] = method(frames[:, 2:22, 3:27])
    assert_maps_close(method(frames, roi=(3, 2, 27, 22)), expected)
    assert_maps_close(method(np.where(roi_mask, frames, np.nan)), expected)
    roi_mask[10:12, 10:14] = False
    with_outliers = np.where(roi_mask, frames, 1e6)
    masked = np.ma.masked_array(with_outliers, np.broadcast_to(~roi_mask, frames.shape))
    assert_maps_close(method(with_outliers, roi=roi_mask), method(masked))


@pytest.mark.parametrize("length", [60, 300])
def test_method_confines_missing_value_to_its_pixel(method, length):
    frames = make_counts(length)
    frames[7, 11, 12], frames[-1, 0, 0] = np.nan, np.inf
    invalid_pixels = np.argwhere(~np.isfinite(method(frames)[0])).tolist()
    assert all(pixel in ([11, 12], [0, 0]) for pixel in invalid_pixels)


def test_method_is_deterministic_across_cores_and_keeps_input(method, monkeypatch):
    frames = np.tile(make_counts(40).astype(np.float32), (1, 5, 4))
    frames.flags.writeable = False
    expected = method(frames)
    monkeypatch.setattr(parallel, "count_cores", lambda: 1)
    np.testing.assert_array_equal(method(frames), expected)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("shape", [(30, 5, 6), (300, 5, 6), (30, 1, 1)])
@pytest.mark.parametrize("value", [0, 21.3])
def test_method_maps_constant_frames_to_constant_maps(method, shape, value):
    images = method(np.full(shape, value, np.float32))
    assert not np.isinf(images).any()
    np.testing.assert_array_equal(images, np.broadcast_to(images[:, :1, :1], images.shape))


@given(
    name=st.sampled_from(list(transforms.METHODS)),
    shape=st.tuples(st.integers(1, 12), st.integers(1, 3), st.integers(1, 3)),
    seed=st.integers(0, 99),
)
def test_method_handles_or_rejects_tiny_input(name, shape, seed):
    rng = np.random.default_rng(seed)
    frames = rng.choice([-1, 0, 1, 5, np.nan], shape, p=[0.2, 0.2, 0.28, 0.3, 0.02])
    try:
        maps = transforms.several(frames, name, np.cumsum(rng.integers(0, 3, shape[0])))[name]
    except InputError as error:
        assert any(word in str(error) for word in ("frames", "times"))
    else:
        assert maps.images.shape[1:] == shape[1:]


def test_several_shares_one_pass_and_matches_single_methods():
    frames, reads = make_counts(), []
    lazy = LazyFrames(frames.shape, float, lambda a, b: reads.append(b - a) or frames[a:b])
    maps = transforms.several(lazy, "TSR, ppt,moments,dtt,polynomial")
    assert sum(size for size in reads if size > 1) == len(frames)
    assert_maps_close(maps["ppt"].images, transforms.ppt(frames).images)
    assert_maps_close(maps["tsr"].images[6:], transforms.tsr_derivatives(frames).images)


def test_method_does_not_copy_recording(method, monkeypatch):
    monkeypatch.setattr(parallel, "count_cores", lambda: 2)
    frames = np.tile(make_counts(1500).astype(np.float32), (1, 4, 4))
    tracemalloc.start()
    method(frames)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < frames.nbytes / 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: transforms.pct(x, 21), "components must be .* 1 to 20"),
        (lambda x: transforms.pct(x, scaling="z"), "scaling must be one of centre"),
        (lambda x: transforms.pct(x * np.nan), "no pixel"),
        (lambda x: transforms.pct(x * 1j), "real numbers"),
        (lambda x: transforms.espct(x, edges=0), "edges must be"),
        (lambda x: transforms.spct(x, penalty=-1), "penalty must be"),
        (lambda x: transforms.ppt(x, bins=11), "bins must be .* 1 to 10"),
        (lambda x: transforms.ppt(x, np.arange(3)), "3 times for 20 frames"),
        (lambda x: transforms.ppt(x, -np.arange(20)), "must not decrease"),
        (lambda x: transforms.tsr(x, np.arange(20) - 16), "at least 6 frames .* got 3"),
        (lambda x: transforms.tsr(x, degree=2.5), "degree must be a whole number"),
        (lambda x: transforms.tsr_derivatives(x, at=[99]), "at must lie from 1 to 20"),
        (lambda x: transforms.lockin(x, frequency=0.5), "two frames per period"),
        (lambda x: transforms.several(x, "pca"), "method must be all or among pct"),
    ],
)
def test_method_errors_name_parameter_and_range(call, message):
    with pytest.raises(InputError, match=message):
        call(np.ones((20, 3, 3)))
