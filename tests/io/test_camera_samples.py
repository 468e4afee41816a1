"""Real cameras' files against the makers' exports and against other readers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

import undersight
from undersight.core.errors import FormatError


@pytest.fixture
def cameras(real_data):
    return real_data / "cameras"


@pytest.mark.parametrize("number", [1, 3, 5, 7, 9, 11, 13, 15, 17, 18, 19, 21, 23, 25])
def test_flir_jpeg_matches_flir_tools(cameras, number):
    path = cameras / f"flir-jpeg/{number:02}.jpg"
    exported, frame = np.loadtxt(path.with_suffix(".csv")), undersight.read(path).frames[0]
    assert_allclose(frame[exported > -40], exported[exported > -40], rtol=0, atol=0.001)


@pytest.mark.parametrize("name", ["sc660.seq", "t420.fff", "duo-pro-r.fff"])
def test_flir_sequence_matches_flirpy_at_zero_distance(cameras, name):
    from flirpy.io.seq import Seq

    path = cameras / "flir-video" / name
    close = {"Object Distance": 0.0}
    expected = [frame.get_radiometric_image(meta=frame.meta | close) for frame in Seq(path)]
    assert_allclose(undersight.read(path, distance=0).frames[:], expected, rtol=0, atol=0.005)


@pytest.mark.parametrize(
    ("name", "shape", "unit", "duration"),
    [
        ("flir-video/sc660.seq", (2, 480, 640), "°C", 3.967),
        ("flir-video/t1030sc.csq", (8, 768, 1024), "°C", 0.234),
        ("ptw/blackbody.ptw", (2, 240, 320), "counts", 0.060),
        ("ptw/mwir.ptw", (100, 64, 69), "counts", 2.970),
        ("infratec/irbacs.irb", (1, 768, 1024), "°C", 0),
        ("other/example.fpf", (1, 240, 320), "°C", 0),
    ],
)
def test_camera_samples_have_expected_shape_and_duration(cameras, name, shape, unit, duration):
    recording = undersight.read(cameras / name)
    frames = np.asarray(recording.frames, np.float32)
    assert (frames.shape, recording.unit) == (shape, unit)
    assert recording.times[-1] == pytest.approx(duration, abs=5e-4)
    # Wrong sizes or byte orders would leave neighbouring pixels unrelated.
    assert np.corrcoef(frames[..., 1:].ravel(), frames[..., :-1].ravel())[0, 1] > 0.8


def test_irb_matches_camera_rendering(cameras):
    frame = undersight.read(cameras / "infratec/variocam.irb").frames[0]
    screen = np.array(Image.open(cameras / "infratec/variocam.png").convert("RGB"), int)
    bar, shown = screen[118:318, 605], np.linspace(21.5, 14.5, 200)
    rows, columns = np.mgrid[40:400:5, 10:540:5]  # clear of the menus
    nearest = np.square(screen[rows, columns][..., None, :] - bar).sum(-1).argmin(-1)
    zoom = 1.1
    ours = frame[
        (240 + (rows - 240) / zoom).astype(int), (320 + (columns - 320) / zoom).astype(int)
    ]
    assert np.median(np.abs(ours - shown[nearest])[ours > 15]) < 0.1


def test_dji_jpeg_is_rejected_by_name(cameras):
    with pytest.raises(FormatError, match="DJI"):
        undersight.read(cameras / "other/dji-xts.jpg")
