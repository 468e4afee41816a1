"""Truncated and corrupted camera files give a result or a clear error, in bounded memory."""

import json
import tracemalloc
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import undersight
from tests.io import camera_files as make
from tests.io.camera_files import make_counts
from tests.io.vendor_files import SAMPLES
from undersight.core.errors import UndersightError
from undersight.io import read_photo

FRAMES = np.stack([make_counts(seed) for seed in range(3)])
PHOTO = make.build_photo_records(np.full((24, 32, 3), 128, np.uint8), zoom=1.3)
FILES = {
    "a.jpg": make.build_flir_jpeg(make_counts(), *PHOTO),
    "a.seq": b"".join(make.build_flir_frames()),
    "a.csq": b"".join(make.build_flir_frames(encoding="jpeg-ls")),
    "png.seq": b"".join(make.build_flir_frames(encoding="swapped png")),
    "a.ptw": make.build_ptw(FRAMES, [5, 5.02, 5.04]),
    "a.fpf": make.build_fpf(make_counts() / np.float32(50)),
    "a.sfmov": make.build_sfmov(FRAMES.astype("<f4"), DaUnit="K", FRate=30),
    "a.irb": make.build_irb(
        [make.build_irb_frame(v, k, milliseconds=k) for k, v in enumerate(FRAMES)]
    ),
    "chain.irb": make.build_irb(
        [make.build_irb_frame(values, 2) for values in FRAMES], chained=True
    ),
    **{name: sample.data for name, sample in SAMPLES.items()},
}
CORRUPT_VALUES = [
    b"\0" * 4,
    b"\xff" * 4,
    b"\xff\xff\xff\x7f",
    b"\x7f\xff",
    b"\x0f\x0f",
    b"\0",
    b"9999999",
]


def read_everything(path):
    """The recording and its frames, or None after a clear refusal."""
    tracemalloc.start()
    try:
        if path.suffix == ".jpg":
            with suppress(UndersightError):
                read_photo(path)
        recording = undersight.read(path)
        json.dumps(recording.metadata, allow_nan=False)
        return recording, np.array(recording.frames)
    except UndersightError as error:
        assert path.name in str(error)
        return None
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 64e6


def write_file(factory, name, data):
    # A new directory each time, since Windows cannot overwrite a file that is still mapped.
    (path := factory.mktemp("damage") / name).write_bytes(data)
    return path


@pytest.mark.parametrize("name", FILES)
@settings(max_examples=15)
@given(data=st.data())
def test_camera_reader_keeps_complete_frames_when_truncated(tmp_path_factory, name, data):
    whole = np.array(undersight.read(write_file(tmp_path_factory, name, FILES[name])).frames)
    length = data.draw(st.integers(1, len(FILES[name]) - 1))
    if outcome := read_everything(write_file(tmp_path_factory, name, FILES[name][:length])):
        recording, frames = outcome
        if recording.metadata["format"] == "picture":  # all appended thermal data are gone
            assert name in ("uni-t.bmp", "hikmicro.jpg")
            return
        assert np.array_equal(frames, whole[: len(frames)])
        between_frames = FILES[name][length:].startswith((b"FFF\0", b"\1\0\0\0e", b"TC", b"\x14"))
        assert recording.warnings or between_frames or len(frames) == len(whole)


@pytest.mark.parametrize("name", FILES)
@settings(max_examples=30)
@given(data=st.data())
def test_camera_reader_detects_or_localises_corruption(tmp_path_factory, name, data):
    damaged = bytearray(FILES[name])
    # Headers are mostly zeros; the bytes that are set are the ones that matter.
    offsets = st.sampled_from(np.flatnonzero(damaged).tolist()) | st.integers(4, 420)
    patches = st.sampled_from(CORRUPT_VALUES) | st.binary(min_size=1, max_size=4)
    for offset, patch in data.draw(st.lists(st.tuples(offsets, patches), min_size=1, max_size=4)):
        damaged[offset : offset + len(patch)] = patch
    if outcome := read_everything(write_file(tmp_path_factory, name, damaged)):
        recording, frames = outcome
        assert frames.shape == recording.frames.shape


@pytest.mark.parametrize(
    "name", ["a.seq", "a.csq", "png.seq", "a.ptw", "a.sfmov", "a.irb", "a.ats", "a.hcc", "a.ravi"]
)
def test_camera_reader_recovers_frames_before_damage(tmp_path_factory, name):
    """The property tests above also hold for a reader that rejects every file; this does not."""
    data = FILES[name]
    _, expected = read_everything(write_file(tmp_path_factory, name, data))
    recording, frames = read_everything(write_file(tmp_path_factory, name, data[:-40]))
    assert np.array_equal(frames, expected[:-1])
    assert any("1 frame was lost" in warning for warning in recording.warnings)
    if name in ("a.seq", "a.ptw", "a.sfmov", "a.ats", "a.hcc", "a.ravi"):  # uncompressed
        corrupted = data[:-4] + b"\x11\x41" + data[-2:]
        _, frames = read_everything(write_file(tmp_path_factory, name, corrupted))
        assert np.count_nonzero(frames != expected) == 1
