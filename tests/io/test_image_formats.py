"""Photos, TIFF, video, false colour and masks."""

import cv2
import imagecodecs
import matplotlib
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps
from scipy.stats import spearmanr

from undersight import FormatError, read
from undersight.io import read_mask

Y, X = np.mgrid[:96, :128]
SCENE = 0.02 + 0.95 * np.exp(-((X - 70) ** 2 + (Y - 40) ** 2) / 2500)
COUNTS = np.random.default_rng(0).integers(65536, size=(5, 6, 8)).astype(np.uint16)


def compute_rank_correlation(grey, truth):
    """The rank correlation, where there is no overlay."""
    return spearmanr(grey[np.isfinite(grey)], truth[np.isfinite(grey)]).statistic


def apply_palette(levels, palette):
    return matplotlib.colormaps[palette](levels, bytes=True)[..., :3]


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_read_applies_exif_orientation_once(tmp_path, suffix, orientation):
    stored, exif = Image.fromarray((SCENE * 255).astype(np.uint8)), Image.Exif()
    exif[274] = orientation
    stored.save(path := tmp_path / f"a.{suffix}", exif=exif)
    stored.info["exif"] = exif.tobytes()
    assert_allclose(read(path).frames[0].astype(int), ImageOps.exif_transpose(stored), atol=5)


@pytest.mark.parametrize("encode", [imagecodecs.png_encode, imagecodecs.tiff_encode])
@pytest.mark.parametrize("channels", [1, 3])
def test_read_keeps_16_bits(tmp_path, encode, channels):
    (tmp_path / "a").write_bytes(encode(np.dstack([COUNTS[0]] * channels).squeeze()))
    recording = read(tmp_path / "a")
    assert_array_equal(recording.frames, COUNTS[:1])
    assert recording.unit == "counts"


@pytest.mark.parametrize("suffix", ["jpg", "bmp"])
def test_photo_warns_about_missing_temperatures(tmp_path, suffix):
    photo = Image.fromarray(np.dstack([90 + X, 160 - Y, 200 - X]).astype(np.uint8))
    photo.save(path := tmp_path / f"a.{suffix}")
    recording = read(path)
    assert_allclose(recording.frames[0], photo.convert("L"), atol=3)
    assert recording.unit == "grey levels" and "palette" not in recording.metadata
    assert "no temperatures" in recording.warnings[0] and "export" in recording.warnings[0]


@pytest.mark.parametrize("count", [3, 5])
@pytest.mark.parametrize(
    "how",
    [
        {"photometric": "minisblack", "byteorder": ">"},
        {"photometric": "minisblack", "metadata": None},
        {"photometric": "minisblack", "bigtiff": True, "compression": "zlib"},
        {"photometric": "minisblack", "planarconfig": "separate"},
        {"imagej": True, "truncate": True, "metadata": {"axes": "TYX", "finterval": 0.5}},
    ],
)
def test_tiff_reads_stacks(tmp_path, how, count):
    tifffile.imwrite(tmp_path / "a.tif", COUNTS[:count], **how)
    recording = read(tmp_path / "a.tif")
    assert_array_equal(recording.frames, COUNTS[:count])
    assert recording.fps == (2 if "imagej" in how else None)


def test_tiff_keeps_complete_pages_when_truncated(tmp_path):
    for frame in COUNTS:
        tifffile.imwrite(path := tmp_path / "a.tif", frame, append=True)
    assert_array_equal(read(path).frames, COUNTS)
    path.write_bytes(path.read_bytes()[:-40])
    assert_array_equal(read(path).frames, COUNTS[:4])
    assert "1 frame was lost" in read(path).warnings[0]


@pytest.mark.parametrize(
    "palette", ["jet", "turbo", "rainbow", "gist_rainbow_r", "inferno", "viridis", "hot"]
)
@pytest.mark.parametrize(("suffix", "error"), [("png", 0.995), ("jpg", 0.99)])
def test_palette_inverts_false_colour(tmp_path, palette, suffix, error):
    image = np.array(apply_palette(SCENE, palette))
    image[:8, :48] = 128
    Image.fromarray(image).save(path := tmp_path / f"a.{suffix}", quality=75)
    recording = read(path)
    assert recording.unit == "grey levels" and "palette" in recording.metadata
    assert compute_rank_correlation(recording.frames[0, 16:], SCENE[16:]) > error


def test_palette_masks_overlay(tmp_path):
    image = np.array(apply_palette(SCENE, "inferno"))
    image[40] = 0, 255, 0
    Image.fromarray(image).save(tmp_path / "a.png")
    assert_array_equal(np.isnan(read(tmp_path / "a.png").frames[0]), Y == 40)


def test_palette_is_shared_by_directory(tmp_path):
    levels = SCENE * np.linspace(0, 1, 6)[:, None, None]
    for index, frame in enumerate(levels):
        Image.fromarray(apply_palette(frame, "jet")).save(tmp_path / f"{index}.png")
    assert_allclose(read(tmp_path).frames, levels * 255, atol=4)


def test_palette_inverts_camera_rendering(real_data, tmp_path):
    infratec, inside = real_data / "cameras/infratec", np.s_[40:430, 50:540]
    grey, celsius = (read(infratec / f"variocam.{s}").frames[0] for s in ("png", "irb"))
    celsius = cv2.resize(celsius[22:-22, 29:-29], (640, 480))  # the screen shows a zoom of 110%
    assert compute_rank_correlation(grey[inside], celsius[inside]) > 0.95
    for name in ("01", "18", "19", "23"):  # rainbow, high-contrast rainbow and iron
        celsius = read(original := real_data / f"cameras/flir-jpeg/{name}.jpg").frames[0]
        Image.open(original).resize(celsius.shape[::-1]).save(tmp_path / "plain.png")
        middle = np.s_[len(celsius) // 5 : -len(celsius) // 5, 5 : -celsius.shape[1] // 5]
        grey = read(tmp_path / "plain.png").frames[0][middle]
        assert compute_rank_correlation(grey, celsius[middle]) > 0.85, name


def write_video(path, codec, levels):
    video = cv2.VideoWriter(path, cv2.VideoWriter.fourcc(*codec), 25, (128, 96))
    for frame in levels:
        video.write(np.ascontiguousarray(apply_palette(frame, "jet")[..., ::-1]))
    video.release()
    return path


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp4", "mp4v"), ("a.avi", "MJPG"), ("a.mkv", "XVID")]
)
def test_video_inverts_false_colour(tmp_path, name, codec):
    levels = SCENE * np.linspace(1, 0.3, 30)[:, None, None]
    recording = read(write_video(tmp_path / name, codec, levels))
    assert abs(np.asarray(recording.frames) - levels * 255).mean() < 3
    assert (recording.unit, recording.fps) == ("grey levels", pytest.approx(25))
    assert "export" in recording.warnings[0]


def test_video_keeps_complete_frames_when_truncated(tmp_path):
    path = write_video(tmp_path / "a.avi", "MJPG", SCENE * np.linspace(1, 0.3, 30)[:, None, None])
    whole = np.array(read(path).frames)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    recording = read(path)
    assert 10 < len(recording.frames) < 30 and "lost" in recording.warnings[-1]
    assert_allclose(recording.frames, whole[: len(recording.frames)], atol=3)


def test_video_keeps_16_bits(tmp_path):
    depth = [cv2.VIDEOWRITER_PROP_DEPTH, cv2.CV_16U, cv2.VIDEOWRITER_PROP_IS_COLOR, 0]
    codec = cv2.VideoWriter.fourcc(*"FFV1")
    video = cv2.VideoWriter(tmp_path / "a.mkv", cv2.CAP_FFMPEG, codec, 10, (8, 6), depth)
    for frame in COUNTS:
        video.write(frame)
    video.release()
    assert_array_equal(read(tmp_path / "a.mkv").frames, COUNTS)


def test_read_mask_keeps_labels(tmp_path):
    labels = (X > 60).astype(np.uint8) + (X > 100)
    indexed = Image.fromarray(labels)
    indexed.putpalette([255, 255, 255, 200, 0, 0, 0, 0, 200])
    colours = np.array([[0, 0, 0], [255, 0, 0], [0, 0, 255]], np.uint8)
    indexed.save(tmp_path / "indexed.png")
    Image.fromarray(labels.astype(np.uint16)).save(tmp_path / "deep.png")
    Image.fromarray(colours[labels]).save(tmp_path / "colour.tif")
    np.save(tmp_path / "float.npy", labels.astype(float))
    for path in tmp_path.iterdir():
        assert_array_equal(read_mask(path), labels)
        assert read_mask(path).dtype.kind in "iu"


def test_read_mask_handles_jpeg_alpha_and_invalid_input(tmp_path):
    inside = SCENE > 0.5
    Image.fromarray(inside).convert("RGB").save(tmp_path / "blurred.jpg")
    Image.fromarray(np.dstack([0 * X] * 3 + [255 * inside]).astype("u1")).save(tmp_path / "a.png")
    for path in tmp_path.iterdir():
        assert_array_equal(read_mask(path), inside)
    for array, message in ((SCENE, "integers"), (COUNTS, "5 frames")):
        np.save(tmp_path / "no.npy", array)
        with pytest.raises(FormatError, match=message):
            read_mask(tmp_path / "no.npy")
