import numpy as np
import pytest

from undersight import InputError
from undersight.metrics import snr

DEFECT = np.array([[1, 1, 0, 0, 0]], bool)


@pytest.mark.parametrize(("gain", "offset"), [(1, 0), (-3, 100)])
def test_snr_matches_manual_value(gain, offset):
    image = gain * np.array([[10, 14, 0, 4, np.nan]]) + offset
    assert snr(image, DEFECT, ~DEFECT) == pytest.approx((12 - 2) / 2)


def test_snr_takes_noise_from_dense_map():
    dense, sparse = np.array([[10, 14, -2, 2, np.nan]]), np.array([[10, 14, 0, 0, 0]])
    assert snr(sparse, DEFECT, ~DEFECT) is None
    assert snr(sparse, DEFECT, ~DEFECT, noise_image=dense) == snr(dense, DEFECT, ~DEFECT) == 6


def test_snr_handles_empty_region_and_rejects_wrong_shape():
    assert snr([[1, 2, 3, 4, 5]], DEFECT & False, ~DEFECT) is None
    with pytest.raises(InputError, match="sound_mask"):
        snr([[1, 2, 3, 4, 5]], DEFECT, DEFECT.T)
