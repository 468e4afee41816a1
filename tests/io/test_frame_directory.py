import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from tests.io.samples import format_rows, make_cooling, save_lines
from undersight import FormatError, InputError, read

FRAMES = make_cooling(24, 6, 20)
COUNTS = (FRAMES * 1000).astype(np.uint16)
SAVE = {
    ".csv": lambda path, frame: save_lines(path, format_rows(frame, form="{}")),
    ".png": lambda path, frame: Image.fromarray(frame).save(path),
    ".tif": tifffile.imwrite,
    ".npy": np.save,
}


def write_frames(directory, frames, name="frame{}.csv", numbers=None):
    directory.mkdir(parents=True, exist_ok=True)
    for number, frame in zip(numbers or range(1, len(frames) + 1), frames, strict=True):
        path = directory / name.format(number)
        SAVE[path.suffix.lower()](path, frame)
    return directory


@pytest.mark.parametrize("suffix", SAVE)
def test_directory_sorts_naturally_and_skips_other_files(tmp_path, suffix):
    write_frames(tmp_path, COUNTS, "frame{}" + suffix)
    write_frames(tmp_path, COUNTS, "frame{}_mask.png")
    write_frames(tmp_path, COUNTS[:1, :3], "overview" + suffix)
    for name in ("Thumbs.db", ".DS_Store", f"._frame1{suffix}", "notes.txt", "setup.docx"):
        (tmp_path / name).write_bytes(b"\0 lamp at 2 m")
    recording = read(tmp_path)
    assert_array_equal(recording.frames, COUNTS)
    assert recording.times is None and "Not read as frames" in recording.warnings[0]


def test_directory_accepts_name_variants(tmp_path):
    write_frames(tmp_path / "a", FRAMES[:3], "T{}s.CSV", [0.25, 0.5, "1.0"])
    write_frames(tmp_path / "b", FRAMES[:3], "{}.csv", ["a", "B", "c"])
    write_frames(tmp_path / "c", FRAMES[:3], "t{}.csv", [0.5, 1, 1.5])
    (write_frames(tmp_path / "d", FRAMES[:3], "roi_{}.csv") / "setup.txt").write_text("Lamp at 2 m")
    for name in "abcd":
        assert_array_equal(read(tmp_path / name).frames, FRAMES[:3])


def test_directory_descends_into_single_subdirectory(tmp_path):
    name = "CFRP-006_facq-145Hz_s-Front_Img-2000"
    write_frames(tmp_path / name / name, FRAMES, name + "_{}.csv")
    assert_array_equal(read(tmp_path / name).frames, FRAMES)


def test_directory_turns_skipped_numbers_into_gaps(tmp_path):
    numbers = [number for number in range(3, 29) if number not in (10, 11)]
    write_frames(tmp_path / "originalData", COUNTS, "{}.png", numbers)
    write_frames(tmp_path / "annotatedData", COUNTS * 0, "{}.png", numbers)
    (tmp_path / "__MACOSX").mkdir()
    recording = read(tmp_path, fps=10)
    assert_array_equal(recording.frames, COUNTS)
    assert_allclose(recording.times, (np.array(numbers) - 3) / 10)
    assert "skips 2 frames, after 9.png" in recording.warnings[0]


def test_directory_requires_pattern_for_two_series(tmp_path):
    write_frames(write_frames(tmp_path, FRAMES, "front_{}.csv"), FRAMES + 1, "back_{}.csv")
    with pytest.raises(InputError, match=r"back_\*\.csv, front_\*\.csv"):
        read(tmp_path)
    assert_array_equal(read(tmp_path, variable="front_*").frames, FRAMES)


@pytest.mark.parametrize("suffix", SAVE)
@pytest.mark.parametrize("odd", [np.s_[:5], np.s_[:, :19]])
def test_directory_rejects_frame_of_other_size(tmp_path, suffix, odd):
    write_frames(write_frames(tmp_path, COUNTS, "f{}" + suffix), [COUNTS[0][odd]], "f17" + suffix)
    with pytest.raises(
        FormatError, match=rf"f17\{suffix} is \d+×\d pixels, but f1\{suffix} is 20×6"
    ):
        np.asarray(read(tmp_path).frames)


@pytest.mark.parametrize("suffix", SAVE)
@pytest.mark.parametrize("kept", [0, 0.6])
def test_directory_drops_truncated_last_file(tmp_path, suffix, kept):
    last = write_frames(tmp_path, COUNTS, "f{}" + suffix) / f"f24{suffix}"
    last.write_bytes(last.read_bytes()[: int(kept * last.stat().st_size)])
    recording = read(tmp_path)
    assert_array_equal(recording.frames, COUNTS[:-1])
    assert f"f24{suffix}" in recording.warnings[0]


def test_directory_reads_time_and_unit_from_headers(tmp_path):
    for index, frame in enumerate(FRAMES[:4]):
        when = ["01 23:59:59.900", "01 23:59:59.950", "02 00:00:00.000", "02 00:00:00.050"][index]
        header = ["Units = Temperature (K)", f"Time = 2024-03-{when}", ""]
        save_lines(tmp_path / f"r_{index}.csv", header + format_rows(frame + 273.15))
    recording = read(tmp_path)
    assert_allclose(recording.times, [0, 0.05, 0.1, 0.15], atol=1e-6)
    assert_allclose(recording.frames, FRAMES[:4], atol=1e-4)
    save_lines(tmp_path / "r_2.csv", ["Units = Counts", "", "", *format_rows(FRAMES[0])])
    with pytest.raises(FormatError, match=r"r_2\.csv.*counts"):
        read(tmp_path)


def test_directory_without_frames_lists_contents(tmp_path):
    with pytest.raises(FormatError, match="no frames"):
        read(tmp_path)
    write_frames(write_frames(tmp_path / "a", FRAMES).parent / "b", FRAMES)
    with pytest.raises(FormatError, match="one of its subdirectories: a, b"):
        read(tmp_path)
    with pytest.raises(InputError, match="recordings, not frames"):
        read(write_frames(tmp_path, [FRAMES, FRAMES], "run{}.npy"))


def test_directory_reads_real_flir_series(real_data):
    directory = real_data / "recordings/flir-c3-series"
    recording = read(directory, emissivity=0.8)
    assert recording.frames.shape == (25, 96, 128) and recording.unit == "°C"
    assert np.median(np.diff(recording.times)) == pytest.approx(5, abs=0.3)
    assert_array_equal(
        recording.frames[1], read(directory / "FLIR2169.jpg", emissivity=0.8).frames[0]
    )
