import json
import math
import struct
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import undersight
from tests.io import camera_files as make
from tests.io.camera_files import compute_black_body_celsius, make_counts, read_content
from undersight.core.errors import FormatError, InputError, LimitError
from undersight.io.formats import flir_jpeg


def assert_frames(recording, seeds):
    expected = [compute_black_body_celsius(make_counts(seed)) for seed in seeds]
    assert (recording.unit, recording.frames.dtype) == ("°C", np.float32)
    assert_allclose(np.asarray(recording.frames), expected, atol=1e-4)


@pytest.mark.parametrize("encoding", ["<", ">", "png", "swapped png", "jpeg-ls"])
@pytest.mark.parametrize("record_order", "<>")
@pytest.mark.parametrize("header_order", "<>")
def test_flir_detects_header_and_pixel_byte_order(tmp_path, header_order, record_order, encoding):
    records = [
        [
            make.build_camera_record(record_order),
            make.build_raw_record(make_counts(k), encoding, record_order),
        ]
        for k in range(2)
    ]
    data = b"".join(make.build_fff(frame, header_order) for frame in records)
    assert_frames(read_content(tmp_path, data), range(2))


@pytest.mark.parametrize(("encoding", "order"), [("png", ">"), ("swapped png", "<"), (">", "<")])
def test_flir_keeps_stated_byte_order_for_flat_image(tmp_path, encoding, order):
    values = np.full((8, 8), 0x3A98, np.uint16)
    values[:, 4:] = 0x4698  # smoother when swapped
    data = make.build_fff(
        [make.build_camera_record(), make.build_raw_record(values, encoding, order)]
    )
    assert_allclose(
        read_content(tmp_path, data).frames[0], compute_black_body_celsius(values), atol=1e-4
    )


def test_flir_follows_record_directory(tmp_path):
    marked = make_counts()
    marked[3, :2] = np.frombuffer(b"FFF\0", "<u2")
    note = (0x23, 1, b"FFF\0 in a note")
    blocks = [
        make.build_fff([make.build_camera_record(), make.build_raw_record(marked)]),
        make.build_fff(
            [note, make.build_raw_record(make_counts(1)), make.build_camera_record(), note],
            ">",
            gap=13,
        ),
        make.build_flir_frame(make_counts(2)),
    ]
    frames = read_content(tmp_path, b"".join(blocks)).frames
    assert len(frames) == 3
    assert_allclose(
        frames[1:], [compute_black_body_celsius(make_counts(k)) for k in (1, 2)], atol=1e-4
    )


def test_flir_skips_padding(tmp_path):
    first, second, third = make.build_flir_frames()
    second = second[:0x34] + struct.pack("<I", len(second) + 5) + second[0x38:] + b"junk!"
    recording = read_content(tmp_path, first + bytes(100) + second + third + bytes(7))
    assert_frames(recording, range(3))
    assert recording.warnings == []


def test_flir_tolerates_undecodable_text(tmp_path):
    recording = read_content(
        tmp_path, make.build_flir_frame(make_counts(), name=b"T\x81\x1b\xe9 1\0\xff\xfe")
    )
    assert recording.metadata["camera"] == "Té 1"
    json.dumps(recording.metadata, allow_nan=False)


@pytest.mark.parametrize("encoding", ["<", "jpeg-ls"])
@pytest.mark.parametrize("kept_bytes", [2, 70, 1000, -1, -30])
def test_flir_drops_truncated_last_frame(tmp_path, encoding, kept_bytes):
    *whole, last = make.build_flir_frames(4, encoding)
    recording = read_content(tmp_path, b"".join(whole) + last[:kept_bytes])
    assert_frames(recording, range(3))
    assert recording.warnings == ["The file is truncated or damaged: 1 frame was lost, 3 kept."]


def test_flir_keeps_last_frame_without_padding(tmp_path):
    kind, subtype, data = make.build_raw_record(make_counts(1), "jpeg-ls")
    last = make.build_fff(
        [make.build_camera_record(milliseconds=9), (kind, subtype, data + bytes(4))]
    )
    recording = read_content(tmp_path, make.build_flir_frame(make_counts(), "jpeg-ls") + last[:-4])
    assert_frames(recording, range(2))
    assert recording.warnings == []


def test_flir_keeps_frames_after_damaged_frame(tmp_path):
    blocks = make.build_flir_frames(4)
    blocks[1] = b"junk" + blocks[1][4:]
    recording = read_content(tmp_path, b"".join(blocks))
    assert_frames(recording, [0, 2, 3])
    assert_allclose(recording.times, [0, 0.08, 0.12])
    assert "1 frame was lost" in recording.warnings[0]


def test_flir_drops_frame_of_other_size(tmp_path):
    blocks = make.build_flir_frames()
    blocks[1] = make.build_flir_frame(make_counts(shape=(6, 8)))
    recording = read_content(tmp_path, b"".join(blocks))
    assert_frames(recording, [0, 2])
    assert "1 frame was lost" in recording.warnings[0]


def test_flir_streams_long_recording(tmp_path):
    values, path = make_counts(shape=(64, 64)), tmp_path / "long.seq"
    path.write_bytes(b"".join(make.build_flir_frame(values, milliseconds=k) for k in range(2000)))
    undersight.read(path)  # so that imports are not counted
    tracemalloc.start()
    recording = undersight.read(path)
    last = recording.frames[-1]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(recording.frames) == 2000
    assert peak < path.stat().st_size / 8
    assert_allclose(last, compute_black_body_celsius(values), atol=1e-4)


def test_flir_reads_millisecond_timestamps(tmp_path):
    stamps = [998, 1031, 1065, 5001, 5034]
    recording = read_content(
        tmp_path, b"".join(make.build_flir_frame(make_counts(), milliseconds=k) for k in stamps)
    )
    assert recording.times.tolist() == [0, 0.033, 0.067, 4.003, 4.036]
    assert recording.metadata["recorded"] == "2023-11-14T23:13:20.998+01:00"


def test_flir_falls_back_to_header_rate(tmp_path):
    recording = read_content(tmp_path, make.build_flir_frame(make_counts(), seconds=0, rate=50) * 3)
    assert_allclose(recording.times, [0, 0.02, 0.04])
    assert "50 Hz" in recording.warnings[0]
    assert "recorded" not in recording.metadata
    assert (
        read_content(tmp_path, make.build_flir_frame(make_counts(), seconds=0, rate=0) * 3).times
        is None
    )


def test_flir_reads_constants_per_frame(tmp_path):
    changes = [{}, {"r1": 17000.0, "b": 1450.0, "f": 1.5, "o": -4000, "r2": 0.03125}, {"o": 500}]
    data = b"".join(make.build_flir_frame(make_counts(), **change) for change in changes)
    expected = [compute_black_body_celsius(make_counts(), **change) for change in changes]
    assert_allclose(read_content(tmp_path, data).frames[:], expected, atol=1e-4)


def test_flir_inherits_previous_calibration(tmp_path):
    data = make.build_flir_frame(make_counts()) + make.build_fff(
        [make.build_raw_record(make_counts(1))]
    )
    assert_frames(read_content(tmp_path, data), range(2))


@given(
    celsius=st.floats(10, 100),
    emissivity=st.floats(0.5, 1),
    reflected=st.floats(-20, 60),
    distance=st.floats(0, 100),
    air=st.floats(-10, 40),
    humidity=st.floats(3, 100),
    window=st.floats(0.7, 1),
)
def test_flir_recovers_known_temperature(
    tmp_path_factory, celsius, emissivity, reflected, distance, air, humidity, window
):
    alpha1, alpha2, beta1, beta2, share = make.ATMOSPHERE
    water = humidity / 100 * math.exp(np.polyval([6.8455e-7, -2.7816e-4, 0.06939, 1.5587], air))
    through = share * math.exp(-(distance**0.5) * (alpha1 + beta1 * water**0.5))
    through += (1 - share) * math.exp(-(distance**0.5) * (alpha2 + beta2 * water**0.5))
    signal = make.compute_black_body_counts
    leaving = emissivity * signal(celsius) + (1 - emissivity) * signal(reflected)
    arriving = window * (through * leaving + (1 - through) * signal(air)) + (1 - window) * signal(
        35
    )
    values, directory = np.full((2, 2), round(arriving), np.uint16), tmp_path_factory.getbasetemp()
    common = {"emissivity": emissivity, "distance": distance, "humidity": humidity}
    optics = {"window": window, "window_celsius": 35}
    stored = make.build_flir_frame(values, reflected=reflected, air=air, **common, **optics)
    assert_allclose(read_content(directory, stored).frames, celsius, atol=0.02)
    overrides = {"reflected_temperature": reflected, "air_temperature": air, **common}
    overridden = read_content(
        directory, make.build_flir_jpeg(values, **optics), "a.jpg", **overrides
    )
    assert_allclose(overridden.frames, celsius, atol=0.02)
    assert overridden.metadata["emissivity"] == pytest.approx(emissivity, rel=1e-5)


@pytest.mark.parametrize(
    ("setting", "named"),
    [
        ({"emissivity": 0.02}, "emissivity of 0.02"),
        ({"emissivity": 1.5}, "emissivity of 1.5"),
        ({"air": -200}, "air temperature of -200"),
        ({"b": 50_000.0}, "are implausible"),
        ({"humidity": 300}, "humidity of 300"),
        ({"count_range": (1000, 16000)}, "outside the range"),
    ],
)
def test_flir_warns_about_implausible_settings(tmp_path, setting, named):
    assert (
        named in read_content(tmp_path, make.build_flir_frame(make_counts(), **setting)).warnings[0]
    )


def test_flir_keeps_counts_for_invalid_emissivity(tmp_path):
    data = make.build_flir_frame(make_counts(), emissivity=0)
    recording = read_content(tmp_path, data)
    assert recording.unit == "counts"
    assert "emissivity 0" in recording.warnings[0]
    assert_frames(read_content(tmp_path, data, emissivity=1), [0])
    with pytest.raises(InputError, match=r"no temperature follows.*distance 1e"):
        read_content(tmp_path, data, emissivity=1, distance=1e7)


def test_flir_masks_zero_counts(tmp_path):
    values = make_counts()
    values[2, 3] = values[5, 5] = 0
    values[0, 0] = 100  # below the signal of 0 K
    recording = read_content(tmp_path, make.build_flir_jpeg(values), "a.jpg")
    assert np.array_equal(np.isnan(recording.frames[0]), values <= 100)
    assert recording.warnings[0].startswith("3 pixels had a zero count")


def test_flir_counts_zero_counts_once(tmp_path):
    values = make_counts()
    values[2, 3] = 0
    later = [make.build_flir_frame(values, milliseconds=k) for k in (1, 2)]
    recording = read_content(tmp_path, b"".join([make.build_flir_frame(make_counts()), *later]))
    for _ in range(2):
        assert np.isnan(recording.frames[:]).sum() == 2
    (warning,) = recording.warnings
    assert warning.startswith("2 pixels in 2 of the frames")


@pytest.mark.parametrize("camera", [[], [make.build_camera_record(r1=0, b=0, r2=0)]])
def test_flir_keeps_counts_without_calibration(tmp_path, camera):
    data = make.build_fff([make.build_raw_record(make_counts()), *camera])
    recording = read_content(tmp_path, data)
    assert recording.unit == "counts"
    assert np.array_equal(recording.frames[0], make_counts())
    assert "no calibration" in recording.warnings[0]
    with pytest.raises(InputError, match="emissivity"):
        read_content(tmp_path, data, emissivity=0.9)


def test_flir_reads_size_from_raw_record(tmp_path):
    recording = read_content(
        tmp_path, make.build_flir_jpeg(make_counts(shape=(7, 5))), "Façade 1.JPG"
    )
    assert recording.frames.shape == (1, 7, 5)


def test_flir_keeps_16_bits(tmp_path):
    values = np.arange(1, 65536, dtype=np.uint16).reshape(255, 257)
    data = make.build_fff([make.build_raw_record(values, "swapped png")])
    assert np.array_equal(read_content(tmp_path, data).frames[0], values)


def test_flir_jpeg_orders_chunks(tmp_path):
    block = make.build_flir_frame(make_counts())
    profile = [make.build_segment(0xE2, bytes(60_000))] * 2
    for parts in (
        make.build_flir_segments(block)[::-1],
        make.build_flir_segments(block, format_indexed_rows=False),
    ):
        assert_frames(read_content(tmp_path, make.build_jpeg(profile + parts), "a.jpg"), [0])


def test_flir_jpeg_requires_complete_thermal_data(tmp_path):
    data = make.build_flir_jpeg(make_counts())
    with pytest.raises(FormatError, match="truncated"):
        read_content(tmp_path, data[:2000], "a.jpg")
    recording = read_content(tmp_path, data[:-20], "a.jpg")
    assert_frames(recording, [0])
    assert "truncated" in recording.warnings[0]


def test_flir_jpeg_ignores_file_without_thermal_image(tmp_path):
    for parts in ([], make.build_flir_segments(make.build_fff([make.build_camera_record()]))):
        (path := tmp_path / "a.jpg").write_bytes(make.build_jpeg(parts))
        assert not flir_jpeg.recognises(path, path.read_bytes())


@pytest.mark.parametrize("encoding", ["<", "png", "jpeg-ls"])
@pytest.mark.parametrize(("side", "error"), [(4000, FormatError), (65535, LimitError)])
def test_flir_rejects_wrong_size(tmp_path, encoding, side, error):
    kind, subtype, data = make.build_raw_record(make_counts(), encoding)
    with pytest.raises(error):
        read_content(
            tmp_path,
            make.build_fff([(kind, subtype, struct.pack("<3H", 2, side, side) + data[6:])]),
        )


def test_flir_detects_corrupt_png(tmp_path):
    whole = make.build_flir_frame(make_counts(), "png")
    for offset in range(whole.index(b"IDAT"), whole.index(b"IEND") - 4, 5):
        with pytest.raises(FormatError, match="cannot be decoded"):
            read_content(
                tmp_path, whole[:offset] + bytes([whole[offset] ^ 4]) + whole[offset + 1 :]
            )


def test_flir_reports_deleted_file(tmp_path):
    recording = read_content(tmp_path, b"".join(make.build_flir_frames()))
    (tmp_path / "recording.seq").unlink()
    with pytest.raises(FormatError, match="cannot be read"):
        recording.frames[2]


def test_flir_stored_transmission_replaces_computed_one(tmp_path):
    data = make.build_flir_frame(make_counts(), transmission=1, distance=80, air=-10)
    assert_frames(read_content(tmp_path, data), [0])
    computed = read_content(
        tmp_path, make.build_flir_frame(make_counts(), distance=80, air=-10)
    ).frames
    assert abs(computed - compute_black_body_celsius(make_counts())).min() > 0.1
    assert_allclose(read_content(tmp_path, data, distance=80).frames, computed)
