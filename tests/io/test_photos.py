import numpy as np
import pytest
from PIL import Image, ImageOps

import undersight
from undersight.io import list_photos, read_colour

PIXELS = np.kron(
    np.random.default_rng(0).integers(256, size=(3, 4, 3)), np.ones((32, 32, 1))
).astype("u1")


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_read_colour_applies_orientation(tmp_path, orientation, suffix):
    exif, path = Image.Exif(), tmp_path / f"é.{suffix}"
    exif[274] = orientation
    Image.fromarray(PIXELS).save(path, exif=exif)
    with Image.open(path) as image:
        expected = np.asarray(ImageOps.exif_transpose(image))
    np.testing.assert_array_equal(read_colour(path).pixels, expected)
    small = read_colour(path, 32)
    assert small.shape == expected.shape[:2]
    assert np.abs(small.pixels[4::8, 4::8] - expected[16::32, 16::32].astype(int)).max() < 8


def test_read_colour_stretches_16_bit_grey(tmp_path):
    Image.fromarray(np.array([[1000, 2000, 6000]], "u2")).save(tmp_path / "deep.png")
    assert read_colour(tmp_path / "deep.png").pixels[0, :, 0].tolist() == [0, 51, 255]


@pytest.mark.parametrize(("keep", "message"), [(0, "not a JPEG"), (-60, "truncated")])
def test_read_colour_rejects_damaged_file(tmp_path, keep, message):
    Image.fromarray(PIXELS).save(path := tmp_path / "wall.jpg")
    path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(undersight.FormatError, match=message):
        read_colour(path)


def test_list_photos_skips_hidden_files_and_results(tmp_path):
    for name in ("p10.JPG", "p2.jpeg", "._p2.jpeg", "Thumbs.db", "notes.txt", "east/p1.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    undersight.save(undersight.Result("x", "sound", np.zeros((2, 2), "u2")), tmp_path / "out")
    listed = list_photos([tmp_path, tmp_path / "p2.jpeg"])
    assert [path.name for path in listed] == ["p2.jpeg", "p10.JPG", "p1.png"]
    with pytest.raises(undersight.InputError, match="holds no photos"):
        list_photos([tmp_path / "out"])
