"""PTW, FPF, SFMOV, IRB, the closed formats, and the times that all cameras share."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal

from tests.io import camera_files as make
from tests.io.camera_files import make_counts, read_content
from undersight.core.errors import FormatError, InputError
from undersight.io.formats import unsupported
from undersight.io.recordings.timestamps import compute_frame_times

FRAMES = np.stack([make_counts(seed) for seed in range(4)])


def test_ptw_unwraps_midnight(tmp_path):
    seconds = 86399.95 + np.array([0, 0.030123, 0.060246, 0.090369])
    recording = read_content(tmp_path, make.build_ptw(FRAMES, seconds, period=0.01), "a.PTW")
    assert_array_equal(recording.frames, FRAMES)
    assert_allclose(recording.times, seconds - seconds[0], atol=1e-7)
    assert recording.unit == "counts"
    assert recording.metadata["recorded"] == "2021-03-09T23:59:59.950"
    assert "100 Hz" in recording.warnings[0]


def test_ptw_falls_back_to_header_period(tmp_path):
    assert read_content(tmp_path, make.build_ptw(FRAMES), "a.ptw").fps == pytest.approx(50)


def test_ptw_drops_lock_in_row(tmp_path):
    frames = FRAMES.copy()
    frames[:, 0, :4] = 1220, 3907, 1204, 2382
    assert_array_equal(
        read_content(tmp_path, make.build_ptw(frames), "a.ptw").frames, FRAMES[:, 1:]
    )


@pytest.mark.parametrize(
    ("data", "warning", "count"),
    [
        (make.build_ptw(FRAMES)[:-1], "1 frame was lost, 3 kept", 3),
        (make.build_ptw(FRAMES, stated=0)[:-1], "1 frame was lost, 3 kept", 3),
        (make.build_ptw(FRAMES, stated=2**31), "frames were lost, 4 kept", 4),
        (make.build_ptw(FRAMES, stated=2), "the file holds 4", 4),
        (make.build_sfmov(FRAMES)[: -FRAMES[0].nbytes - 1], "2 frames were lost, 2 kept", 2),
    ],
    ids=["cut", "cut and uncounted", "overcounted", "undercounted", "cut sfmov"],
)
def test_map_frames_counts_frames_from_file_size(tmp_path, data, warning, count):
    recording = read_content(tmp_path, data, "recording")
    assert_array_equal(recording.frames, FRAMES[:count])
    assert warning in recording.warnings[0]


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_fpf_converts_kelvin(tmp_path, order, dtype):
    kelvin = np.array([[273.15, 300, 0]], dtype)
    recording = read_content(tmp_path, make.build_fpf(kelvin, order=order), "a.fpf")
    assert_allclose(recording.frames, [[[0, 26.85, np.nan]]], atol=1e-4)
    assert (recording.unit, recording.metadata["camera"]) == ("°C", "FLIR A320")
    assert recording.metadata["recorded"] == "2020-02-29T13:05:59.250"
    assert recording.warnings[0].startswith("1 of the pixels")


@pytest.mark.parametrize(
    ("content", "dtype", "unit"), [(0, "i2", "unknown"), (1, "f4", "unknown"), (2, "i4", "counts")]
)
def test_fpf_keeps_other_contents_unconverted(tmp_path, content, dtype, unit):
    recording = read_content(
        tmp_path, make.build_fpf(make_counts().astype(dtype), content), "a.fpf"
    )
    assert recording.unit == unit
    assert_array_equal(recording.frames[0], make_counts())


def test_fpf_rejects_radiometric_options(tmp_path):
    with pytest.raises(InputError, match="emissivity"):
        read_content(tmp_path, make.build_fpf(make_counts().astype("f4")), "a.fpf", emissivity=0.9)


@pytest.mark.parametrize(("dtype", "tags"), [("<u2", {}), (">u2", {"BytOrd": "HL"})])
def test_sfmov_reads_both_byte_orders(tmp_path, dtype, tags):
    data = make.build_sfmov((FRAMES + 30000).astype(dtype), Include="my DATA", **tags)
    recording = read_content(tmp_path, data, "a.sfmov")
    assert_array_equal(recording.frames, FRAMES + 30000)
    assert (recording.unit, recording.times) == ("counts", None)


@pytest.mark.parametrize(
    ("stated", "unit", "value"),
    [
        ("C", "°C", 212),
        ("Temperature (K)", "°C", -61.15),
        ("deg F", "°C", 100),
        ("W/sr/cm^2", "unknown", 212),
        ("", "unknown", 212),
    ],
)
def test_sfmov_applies_stated_unit(tmp_path, stated, unit, value):
    recording = read_content(
        tmp_path, make.build_sfmov(np.full((2, 3, 4), 212, "<f4"), DaUnit=stated), "a"
    )
    assert recording.unit == unit
    assert_allclose(recording.frames[:], value, atol=1e-4)


def test_sfmov_reads_sidecar_times(tmp_path):
    (tmp_path / "a.inc").write_bytes(b"HdSize auto\r\nFRate_0 125\r\nDATA\r\n")
    assert read_content(tmp_path, make.build_sfmov(FRAMES), "a.sfmov").fps == pytest.approx(125)
    stamps = ["093:23:59:59.900000", "093:23:59:59.950001", "094:00:00:00.0", "094:00:00:01.5"]
    rows = "".join(f"{k}\t{stamp}\t0\r\n" for k, stamp in enumerate(stamps))
    (tmp_path / "a.pod").write_text(f"HdSize auto\r\nDATA\r\nDptNum\tTime\r\n{rows}", "ascii")
    times = read_content(tmp_path, make.build_sfmov(FRAMES), "a.sfmov").times
    assert_allclose(times, [0, 0.050001, 0.1, 1.6], atol=1e-7)


@pytest.mark.parametrize("compression", [0, 1, 2])
@given(values=arrays(np.uint16, (5, 7), elements=st.integers(1, 65535)))
def test_irb_decompresses_losslessly(tmp_path_factory, compression, values):
    data = make.build_irb([make.build_irb_frame(values, compression)])
    recording = read_content(tmp_path_factory.getbasetemp(), data, "a.irb")
    assert_allclose(recording.frames[0], values / 100 - 273.15, atol=1e-3)


@pytest.mark.parametrize("chained", [False, True])
@pytest.mark.parametrize("compression", [0, 1, 2])
def test_irb_reads_table_and_time_per_frame(tmp_path, chained, compression):
    table = 2.56 * np.arange(257)
    frames = [
        make.build_irb_frame(values, compression, table + 130 + k, milliseconds=500 + 20 * k)
        for k, values in enumerate(FRAMES)
    ]
    recording = read_content(tmp_path, make.build_irb(frames, chained), "a.irb")
    expected = FRAMES / 100 - 143.15 + np.arange(4)[:, None, None]
    assert_allclose(recording.frames[:], expected, atol=1e-3)
    assert_allclose(recording.times, [0, 0.02, 0.04, 0.06])
    assert (recording.warnings, recording.metadata["recorded"]) == ([], "2023-03-15T12:00:00.000")
    cut = read_content(tmp_path, make.build_irb(frames, chained)[:-100], "b.irb")
    assert cut.warnings == ["The file is truncated or damaged: 1 frame was lost, 3 kept."]


def test_irb_falls_back_to_dates(tmp_path):
    frames = [
        make.build_irb_frame(make_counts(), days=45000 + seconds / 86400) for seconds in (0, 1.5, 7)
    ]
    assert_allclose(
        read_content(tmp_path, make.build_irb(frames), "a.irb").times, [0, 1.5, 7], atol=1e-5
    )


def test_irb_masks_counts_outside_table(tmp_path):
    table, values = 2.56 * np.arange(257), make_counts()
    table[:20], values[0, 0] = 300 + np.arange(20), 1000
    recording = read_content(
        tmp_path, make.build_irb([make.build_irb_frame(values, kelvin=table)]), "a.irb"
    )
    assert np.argwhere(np.isnan(recording.frames)).tolist() == [[0, 0, 0]]
    assert recording.warnings[0].startswith("1 pixel had")


def test_irb_handles_cyclic_directories(tmp_path):
    data = make.build_irb([make.build_irb_frame(make_counts())] * 2)
    looping = data[:96] + make.build_irb_entry(4, 64, 64) + data[128:]
    assert len(read_content(tmp_path, looping, "a.irb").frames) == 1
    data = make.build_irb([make.build_irb_frame(make_counts()), *[b""] * 50])
    with pytest.raises(FormatError, match="more than the file holds"):
        read_content(tmp_path, data[:64] + data[64:96] * 51 + data[64 + 32 * 51 :], "b.irb")


DJI_RAW = [make.build_segment(0xE3, bytes(65532))] * 11
DJI_NAME = make.build_segment(0xE1, b"Exif\0\0DJI\0")
UNSUPPORTED = {
    "ats.seq": (b"FLIR ATS-US File", "FLIR ATS.*SFMOV"),
    "agema.seq": (b"AFF\0", "Agema.*export"),
    "norpix.seq": (b"\xed\xfe\0\0", "StreamPix.*TIFF"),
    "a.XVI": (b"anything", "Xenics.*TIFF"),
    "a.is2": (b"older layout", "Fluke.*CSV"),
    "a.is3": (b"anything", "Fluke.*CSV"),
    "report.pdf": (b"%PDF-1.7", "a PDF document"),
    "report.docx": (b"PK\3\4", "a Word document"),
    "trace.dat": (b"[Connect DataFile][1.1]\nTime,Area 1\n00:00:00.000,20.1", "Optris.*trace"),
    "a.bmt": (b"BM", "Testo.*xlsx"),
    "a.ravi": (b"RIFF\0\0\0\0AVI ", "Optris.*CSV"),
    "DJI_0001_R.JPG": (make.build_jpeg([DJI_NAME, *DJI_RAW]), "DJI.*Thermal SDK"),
}


@pytest.mark.parametrize("name", UNSUPPORTED)
def test_unsupported_format_is_named_with_advice(tmp_path, name):
    data, message = UNSUPPORTED[name]
    with pytest.raises(FormatError, match=message):
        read_content(
            tmp_path, data + bytes(100), name, emissivity=None if name == "a.ravi" else 0.9
        )


def test_unsupported_ignores_plain_dji_photo(tmp_path):
    (path := tmp_path / "DJI_0001.JPG").write_bytes(make.build_jpeg([DJI_NAME]))
    assert not unsupported.recognises(path, path.read_bytes())


@pytest.mark.parametrize(
    ("stamps", "expected", "warning"),
    [
        ([50, 51, 52, 10, 11, 12], [0, 1, 2, 3, 4, 5], "backwards"),
        ([50, 51, 999, 53, 54, 55], [0, 1, 2, 3, 4, 5], "backwards"),
        ([50, 51, 0, 53, 54, 58], [0, 1, 2, 3, 4, 8], "backwards"),
        ([np.nan, 51, np.nan, 53, 54, np.nan], [0, 1, 2, 3, 4, 5], "missing"),
        (np.arange(400) // 4, np.arange(400) / 4, "coarser"),
    ],
    ids=["clock set back", "late stamp", "early stamp", "missing stamps", "whole seconds"],
)
def test_compute_frame_times_repairs_timestamps(stamps, expected, warning):
    times, (warning_text,) = compute_frame_times(stamps)
    assert_allclose(times, expected, rtol=1e-3)
    assert warning in warning_text


@given(st.lists(st.floats(0, 4e9) | st.just(np.nan), min_size=1, max_size=12))
def test_compute_frame_times_is_monotonic(stamps):
    times, _ = compute_frame_times(stamps)
    assert times is None or (times[0] == 0 and (np.diff(times) >= 0).all())


def test_irb_accepts_integer_clock(tmp_path):
    clock = (np.arange(4, dtype="<u4") * 20 + 500).view("<f4")
    frames = [make.build_irb_frame(make_counts(), milliseconds=value) for value in clock]
    assert read_content(tmp_path, make.build_irb(frames), "a.irb").fps == pytest.approx(50)


def test_sfmov_names_numeric_unit_code(tmp_path):
    data = make.build_sfmov(np.full((2, 3, 4), 21, "<f4"), StdUnt=17)
    assert "StdUnt 17" in read_content(tmp_path, data, "a.sfmov").warnings[0]
