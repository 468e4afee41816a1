import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from undersight import InputError, Recording
from undersight.handheld.streams.repeats import RepeatDetector, find_frozen_frames
from undersight.handheld.streams.sources import Stream, open_streams

UNIX = 1_760_000_000


def write_frames(directory, names, dtype=np.uint8):
    directory.mkdir(exist_ok=True)
    for index, name in enumerate(names):
        frame = np.full((24, 32, 3) if dtype == np.uint8 else (12, 16), 50 + 10 * index, dtype)
        cv2.imwrite(directory / name, frame)
    return directory


@pytest.mark.parametrize(
    "text",
    [
        "0\n0.25\n0.5\n",
        "0,0\r\n0,25\r\n0,5\r\n",
        "0 0.0\n1 0.25\n2 0.5\n",
        "\ufeffRun 7\n\nFrame;Time (s);\n1;0,0;\n2;0,25;\n\n3;0,5;\n",
        "frame,time_ms\n1,0\n2,250\n3,500\n",
        f"# timestamp filename\n{UNIX}.0 a.png\n{UNIX}.25 b.png\n{UNIX}.5 c.png\n",
        f"#timestamp [ns],filename\n{UNIX}000000000,a\n{UNIX}250000000,b\n{UNIX}500000000,c\n",
        "time\n2025-10-06 10:36:17.000\n2025-10-06 10:36:17.250\n2025-10-06T10:36:17.5\n",
    ],
)
def test_open_streams_reads_timestamp_list_variants(text, tmp_path):
    colour = write_frames(tmp_path / "c", [f"{k}.png" for k in range(3)])
    (colour / "times.txt").write_text(text, "utf-8", newline="")
    streams = open_streams(colour, Recording(np.zeros((3, 6, 8))))
    assert streams.colour.times == pytest.approx([0, 0.25, 0.5], abs=1e-6)


@pytest.mark.parametrize(
    ("text", "message"),
    [("0\n33\n67\n", "not seconds"), ("0\n2\n1\n", "must rise"), ("a,b\n1,2\n", "no column")],
)
def test_open_streams_rejects_ambiguous_timestamp_list(text, message, tmp_path):
    colour = write_frames(tmp_path / "c", [f"{k}.png" for k in range(3)])
    (colour / "times.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        open_streams(colour, Recording(np.zeros((3, 6, 8))))


def test_repeat_detector_ignores_telemetry_and_detects_buffer_cycles():
    frames = np.random.default_rng(0).normal(size=(3, 12, 16))[[0, 0, 1, 2, 1, 2]]
    frames[:, -1, 0] = np.arange(6)  # a frame counter
    detector = RepeatDetector()
    assert [detector.is_repeat(f) for f in frames] == [False, True, False, False, True, True]


@given(st.integers(1, 30), st.integers(4, 20))
def test_find_frozen_frames_separates_fillers_from_a_freeze(period, exposure_count):
    """A 30 Hz stream from a camera that exposes every `period` frames, and then hangs for 3 s."""
    indices, last_exposure = np.arange(period * exposure_count + 90), period * exposure_count
    is_repeat = (indices % period > 0) | (indices > last_exposure)
    assert (find_frozen_frames(indices / 30, is_repeat) == (indices > last_exposure)).all()


def test_open_streams_aligns_three_streams_by_file_names(tmp_path):
    write_frames(tmp_path, [f"rgb_{UNIX + 0.1 * k:.3f}.png" for k in range(4)])
    write_frames(tmp_path, [f"ir_{1000 * UNIX + 50 + 200 * k}.png" for k in range(2)], np.uint16)
    write_frames(tmp_path, [f"z_{UNIX + 0.104 + 0.1 * k:.3f}.png" for k in range(3)], np.uint16)
    patterns = (tmp_path / f"{name}_*" for name in ("rgb", "ir", "z"))
    streams = open_streams(*patterns, thermal_scale=(0.5, -5))
    assert streams.colour.times == pytest.approx([0, 0.1, 0.2, 0.3], abs=1e-5)
    assert streams.thermal.times == pytest.approx([0.05, 0.25], abs=1e-5)
    assert (streams.thermal.unit, streams.thermal.frames[1][0, 0]) == ("°C", 25)
    assert streams.read_depth(0) is None
    assert streams.read_depth(2)[0, 0] == 60


def test_open_streams_reads_video_as_rgb_and_shares_its_times(tmp_path):
    writer = cv2.VideoWriter(tmp_path / "c.avi", cv2.VideoWriter.fourcc(*"MJPG"), 20, (32, 24))
    for index in range(5):
        writer.write(np.full((24, 32, 3), (0, 0, 50 * index), np.uint8))
    writer.release()
    np.save(tmp_path / "t.npy", np.zeros((5, 6, 8), np.float32))
    np.save(tmp_path / "metres.npy", np.full((5, 24, 32), 0.4, np.float32))
    streams = open_streams(tmp_path / "c.avi", tmp_path / "t.npy", tmp_path / "metres.npy")
    assert streams.thermal.times == pytest.approx(np.arange(5) / 20)
    pixels = [rgb[0, 0] for rgb in streams.colour.read([1, 4])]
    assert np.array(pixels) == pytest.approx(np.array([[50, 0, 0], [200, 0, 0]]), abs=4)
    assert streams.read_depth(3)[0, 0] == pytest.approx(400)


def test_open_streams_requires_times(tmp_path):
    colour = write_frames(tmp_path / "c", [f"{k}.png" for k in range(4)])
    thermal = Recording(np.zeros((3, 6, 8)))
    with pytest.raises(InputError, match="--fps"):
        open_streams(colour, thermal)
    with pytest.raises(InputError, match="--thermal-fps"):
        open_streams(colour, thermal, fps=30)
    (colour / "timestamps.txt").write_text("0\n0.1\n0.2\n")
    with pytest.raises(InputError, match="3 times for 4 frames"):
        open_streams(colour, thermal, thermal_fps=9)
    with pytest.raises(InputError, match="must rise"):
        Stream.of(np.zeros((2, 4, 4, 3)), [1, 1])


def test_open_streams_blanks_damaged_frame_with_warning(tmp_path):
    colour = write_frames(tmp_path / "c", [f"{k}.png" for k in range(4)])
    (colour / "3.png").write_bytes((colour / "3.png").read_bytes()[:50])
    stream = open_streams(colour, Recording(np.zeros((4, 6, 8))), fps=10).colour
    assert [rgb.max() for rgb in stream.read(range(4))] == [50, 60, 70, 0]
    assert "3.png" in stream.warnings[0]
