import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from undersight import InputError, Recording, UndersightError
from undersight.core.frames import LazyFrames

ARRAY = np.arange(60.0).reshape(5, 3, 4)


def test_recording_accepts_single_masked_image():
    frames = Recording(np.ma.masked_equal([[1, 2], [3, 4]], 2)).frames
    assert_array_equal(frames, [[[1, np.nan], [3, 4]]])


@pytest.mark.parametrize(
    "arguments",
    [
        {"frames": np.zeros(4)},
        {"frames": np.zeros((0, 2, 2))},
        {"frames": ARRAY * 1j},
        {"frames": [np.zeros((2, 2)), np.zeros((3, 3))]},
        {"frames": ARRAY, "times": [0, 1]},
        {"frames": ARRAY, "times": [0, 2, 1, 3, 4]},
        {"frames": ARRAY, "times": [0, 1, 2, 3, np.nan]},
        {"frames": ARRAY, "pixel_size": 0},
    ],
)
def test_recording_rejects_invalid_arguments(arguments):
    with pytest.raises(InputError):
        Recording(**arguments)


@pytest.mark.parametrize("rate", [30, 400, 800, 2500])
def test_fps_tolerates_rounded_timestamps_and_gap(rate):
    times = np.delete(np.arange(1000) / rate, np.s_[300:500]).round(3)
    assert Recording(np.zeros((800, 1, 1)), times).fps == pytest.approx(rate, rel=0.01)


def test_fps_is_none_without_times():
    assert Recording(ARRAY).fps is None and Recording(ARRAY[:1], [0]).fps is None


def test_crop_keeps_both_ends_of_time_range():
    lazy = LazyFrames(ARRAY.shape, float, lambda start, stop: ARRAY[start:stop])
    for frames in (ARRAY, lazy):
        part = Recording(frames).with_scale(fps=10).crop((1, 0, 3, 2), 0.1, 0.3)
        assert_array_equal(part.frames, ARRAY[1:4, :2, 1:3])
        assert_allclose(part.times, [0.1, 0.2, 0.3])
    with pytest.raises(InputError, match=r"runs from 0\.1 to 0\.3"):
        part.crop(start=5)


def test_to_xarray_carries_coordinates_and_units():
    pytest.importorskip("xarray")
    labelled = Recording(ARRAY, unit="°C").with_scale(2, 0.5).to_xarray()
    assert labelled.sel(time=1.5, y=1.0, x=0.5) == ARRAY[3, 2, 1]
    assert (labelled.units, labelled.time.units, labelled.x.units) == ("°C", "s", "mm")


def test_to_xarray_names_missing_package(monkeypatch):
    monkeypatch.setitem(sys.modules, "xarray", None)
    with pytest.raises(UndersightError, match="pip install xarray"):
        Recording(ARRAY).to_xarray()
