import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal
from scipy.ndimage import find_objects

from undersight import InputError
from undersight.core.roi import resolve_roi


@given(arrays(bool, (5, 7)).filter(np.any))
def test_resolve_roi_locates_mask_like_scipy(mask):
    rows, columns, inside = resolve_roi(mask * 255, mask.shape)
    assert [(rows, columns)] == find_objects(mask.astype(int))
    assert_array_equal(inside, mask[rows, columns], strict=True)


def test_resolve_roi_accepts_full_frame_box():
    assert (
        resolve_roi((0, 0, 7, 5), (5, 7))
        == resolve_roi(None, (5, 7))
        == (slice(0, 5), slice(0, 7), None)
    )


@pytest.mark.parametrize(
    ("roi", "message"),
    [
        ((0, 0, 8, 5), "leaves the frame of 7×5"),
        ((3, 1, 3, 4), "is empty"),
        ((-1, 0, 2, 2), "leaves the frame"),
        ((0.5, 0, 2, 2), "four whole numbers"),
        ((1, 2, 3), "four whole numbers"),
        (np.ones((7, 5)), "mask is 5×7 pixels, but the frames are 7×5"),
        (np.zeros((5, 7)), "mask is empty"),
    ],
)
def test_resolve_roi_rejects_invalid_region(roi, message):
    with pytest.raises(InputError, match=message):
        resolve_roi(roi, (5, 7))
