import json
import tracemalloc

import h5py
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_array_equal

from tests.io.samples import make_cooling
from undersight import FormatError, InputError, Recording, convert, read
from undersight.core import frames as core_frames
from undersight.core.frames import LazyFrames
from undersight.io.recordings import frame_cache

FRAMES = make_cooling()
TIMES = np.cumsum(np.linspace(0.1, 0.12, 12))
REFERENCE = Recording(FRAMES, TIMES, "°C", 0.25, {"camera": 'Ä, =1+1; "x"\n'}, ["A doubt."])
INDEPENDENT_READERS = {
    ".npy": np.load,
    ".h5": lambda path: h5py.File(path)["frames"][()],
    ".tif": tifffile.imread,
    ".csv": lambda path: np.loadtxt(path, np.float32, delimiter=",").reshape(FRAMES.shape),
}


@pytest.mark.parametrize("suffix", INDEPENDENT_READERS)
def test_convert_round_trips(tmp_path, suffix):
    convert(REFERENCE, out := tmp_path / f"new/out{suffix}")
    assert_array_equal(INDEPENDENT_READERS[suffix](out), FRAMES)
    back = read(out)
    assert_array_equal(back.frames, FRAMES)
    if suffix != ".npy":
        assert_array_equal(back.times, TIMES)
        assert (back.unit, back.pixel_size, back.warnings) == ("°C", 0.25, REFERENCE.warnings)
        assert back.metadata["camera"] == REFERENCE.metadata["camera"]


@given(
    arrays(np.float32, array_shapes(min_dims=3, max_dims=3)),
    st.sampled_from(list(INDEPENDENT_READERS)),
)
def test_convert_round_trips_any_float(tmp_path_factory, frames, suffix):
    convert(Recording(frames), out := tmp_path_factory.mktemp("any") / f"out{suffix}")
    assert_array_equal(read(out).frames, frames, strict=True)


def test_convert_crops_region_and_time(tmp_path):
    np.save(source := tmp_path / "in.npy", FRAMES.astype(np.uint16))
    convert(source, tmp_path / "box.npy", roi=(1, 2, 5, 4), start=0.2, stop=0.5, fps=10)
    assert_array_equal(np.load(tmp_path / "box.npy"), np.floor(FRAMES[2:6, 2:4, 1:5]), strict=True)
    convert(REFERENCE, tmp_path / "mask.h5", roi=np.eye(6, 8))
    expected = np.where(np.eye(6), FRAMES[:, :, :6], np.nan)
    assert_array_equal(read(tmp_path / "mask.h5").frames, expected)
    with pytest.raises(InputError, match="--fps"):
        convert(source, tmp_path / "no.npy", start=1)


def test_convert_protects_existing_files(tmp_path):
    np.save(source := tmp_path / "f1.npy", FRAMES[0])
    np.save(other := tmp_path / "f2.npy", FRAMES[1])
    for source_path, out, overwrite, message in (
        (source, other, False, "exists"),
        (source, tmp_path / ".." / tmp_path.name / "f1.npy", True, "is the input"),
        (read(source), source, True, "source file"),
        (tmp_path, other, True, "among the frames"),
        (source, tmp_path / "a.png", True, r"\.npy, \.h5"),
    ):
        with pytest.raises(InputError, match=message):
            convert(source_path, out, overwrite=overwrite)
    assert_array_equal(read(tmp_path).frames, FRAMES[:2])
    convert(source, other, overwrite=True)
    assert_array_equal(np.load(other), FRAMES[:1])


@pytest.mark.parametrize("suffix", INDEPENDENT_READERS)
def test_convert_is_atomic_on_interrupt(tmp_path, suffix):
    def raise_interrupt(start, stop):
        raise KeyboardInterrupt

    (out := tmp_path / f"out{suffix}").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        convert(Recording(LazyFrames((3, 4, 5), float, raise_interrupt)), out, overwrite=True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_read_rejects_newer_format(tmp_path):
    convert(REFERENCE, out := tmp_path / "out.h5")
    with h5py.File(out, "r+") as file:
        file.attrs["undersight"] = json.dumps({"format": 2})
    with pytest.raises(FormatError, match="newer Undersight"):
        read(out)


@pytest.mark.parametrize("room", [True, False])
def test_convert_streams_long_recording(tmp_path, monkeypatch, room):
    frames = np.repeat(np.arange(2500, dtype=np.float32), 64 * 64).reshape(-1, 64, 64)
    np.savez_compressed(source := tmp_path / "long.npz", frames)
    monkeypatch.setattr(core_frames, "BLOCK_BYTES", 2**20)
    monkeypatch.setattr(frame_cache, "IN_MEMORY_BYTES", 0)
    monkeypatch.setattr(frame_cache, "has_scratch_space", lambda size: room)
    monkeypatch.setattr("undersight.io.recordings.axes.PROBE_BYTES", 2**20)
    tracemalloc.start()
    convert(source, tmp_path / "long.npy")
    scattered = read(source).frames[[2400, 7, 1200], 0, 0]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < frames.nbytes / 3
    assert_array_equal(scattered, [2400, 7, 1200])
    assert np.array_equal(np.load(tmp_path / "long.npy"), frames)


def test_cached_frames_decodes_each_frame_once():
    decoded = []

    def decode_frames(start, out):
        decoded.extend(range(start, start + len(out)))
        out[:] = FRAMES[start : start + len(out)]

    frames = frame_cache.CachedFrames(FRAMES.shape, np.float32, decode_frames, group_size=5)
    for key in (7, slice(None), 11, slice(2, 9)):
        assert_array_equal(frames[key], FRAMES[key])
    assert sorted(decoded) == list(range(12))
