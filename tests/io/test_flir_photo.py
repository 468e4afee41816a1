import numpy as np
import pytest
from PIL import Image

import undersight
from tests.io import camera_files as make
from undersight.core.errors import InputError
from undersight.io import read_photo


def write_file(directory, *records):
    (path := directory / "a.jpg").write_bytes(
        make.build_flir_jpeg(make.make_counts(shape=(12, 16)), *records)
    )
    return path


@pytest.mark.parametrize("scale", [1, 3])
def test_read_photo_aligns_to_thermal_grid(tmp_path, scale):
    # At zoom 2 the thermal view is x 90..250, y 40..160: ten photo pixels to a thermal one.
    photo = np.zeros((240, 320, 3), np.uint8)
    photo[70:80, 140:150] = 255
    path = write_file(tmp_path, *make.build_photo_records(photo, zoom=2, right=10, down=-20))
    aligned = read_photo(path, scale)
    assert (aligned.shape, aligned.dtype) == ((12 * scale, 16 * scale, 3), np.uint8)
    bright = np.argwhere(aligned[..., 0] > 128)
    assert len(bright) == scale**2
    assert (bright // scale == [3, 5]).all()
    assert undersight.read(path).metadata["has_photo"]


def test_read_photo_converts_ycbcr_png(tmp_path):
    stored = np.array(Image.new("RGB", (160, 120), (200, 40, 90)).convert("YCbCr"))
    aligned = read_photo(
        write_file(tmp_path, *make.build_photo_records(stored, right=80, kind="PNG"))
    )
    np.testing.assert_allclose(aligned[6, 2], (200, 40, 90), atol=3)
    assert not aligned[:, 12:].any()


def test_read_photo_rejects_missing_photo_and_invalid_scale(tmp_path):
    with pytest.raises(InputError, match="no photo"):
        read_photo(write_file(tmp_path))
    with pytest.raises(InputError, match="scale must be"):
        read_photo(write_file(tmp_path), 0)
    (tmp_path / "plain.jpg").write_bytes(make.build_jpeg([]))
    with pytest.raises(InputError, match="not a FLIR"):
        read_photo(tmp_path / "plain.jpg")
    with pytest.raises(InputError, match="cannot be read"):
        read_photo(tmp_path / "absent.jpg")


def test_read_photo_aligns_real_sample(real_data):
    path = real_data / "cameras/flir-jpeg/05.jpg"
    thermal, blue = undersight.read(path).frames[0], read_photo(path)[..., 2]
    inner = np.s_[8:-8, 8:-8]

    def compute_similarity(shift):  # the windows mirror the sky: cold and blue
        return -np.corrcoef(thermal[inner].ravel(), np.roll(blue, shift, (0, 1))[inner].ravel())[
            0, 1
        ]

    best = max(((y, x) for y in range(-8, 9) for x in range(-8, 9)), key=compute_similarity)
    assert max(map(abs, best)) <= 2
    assert compute_similarity(best) > 0.5
