"""NPY, NPZ, HDF5 and MATLAB."""

import pickle
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from tests.io.samples import make_cooling, save_matlab_5, save_matlab_73
from undersight import FormatError, InputError, info, read
from undersight.io.recordings.axes import is_time_last

FRAMES = make_cooling(30)
TIME_LAST = np.ascontiguousarray(np.moveaxis(FRAMES, 0, 2))
TIMES = np.arange(30) / 20


@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray])
def test_npy_is_read_only_memory_map(tmp_path, layout):
    np.save(tmp_path / "a.npy", layout(FRAMES))
    frames = read(tmp_path / "a.npy").frames
    assert type(frames) is np.ndarray and not frames.flags.writeable and not frames.flags.owndata
    assert_array_equal(frames, FRAMES)


@pytest.mark.parametrize("save", [np.save, np.savez, np.savez_compressed])
@pytest.mark.parametrize(
    "stored",
    [FRAMES.astype(">f4"), FRAMES[..., None], np.asfortranarray(FRAMES), TIME_LAST],
    ids=["byte-swapped", "one channel", "Fortran", "rows, columns, frames"],
)
def test_numpy_readers_accept_layouts(tmp_path, save, stored):
    with (tmp_path / "a").open("wb") as file:
        save(file, stored)
    recording = read(tmp_path / "a")
    assert recording.frames.dtype == np.float32
    assert_array_equal(recording.frames, FRAMES)
    assert bool(recording.warnings) == (stored is TIME_LAST)


def test_npy_keeps_complete_frames_when_truncated(tmp_path):
    np.save(path := tmp_path / "a.npy", FRAMES)
    path.write_bytes(path.read_bytes()[:-200])
    recording = read(path)
    assert_array_equal(recording.frames, FRAMES[:28])
    assert "2 frames were lost" in recording.warnings[0]


@pytest.mark.parametrize("array", [np.zeros(5), np.zeros((2, 3, 4, 5)), np.ones((2, 2), complex)])
def test_npy_rejects_non_recording_array(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(FormatError):
        read(tmp_path / "a.npy")


def test_numpy_readers_never_load_pickles(tmp_path, monkeypatch):
    np.save(tmp_path / "a.npy", np.array([{}, {}]))
    np.savez(tmp_path / "a.npz", frames=FRAMES, times=np.array([{}] * 30), unit=np.array({}))
    monkeypatch.setattr(pickle, "load", pytest.fail)
    with pytest.raises(FormatError, match="pickles"):
        read(tmp_path / "a.npy")
    assert read(tmp_path / "a.npz").times is None


@pytest.mark.parametrize("clock", [{"times": TIMES}, {"fps": 20}, {"t_ms": TIMES * 1000}])
def test_npz_reads_times_and_unit(tmp_path, clock):
    mask = FRAMES[0] > 21
    np.savez_compressed(tmp_path / "a.npz", mask=mask, data=FRAMES + 273.15, unit="K", **clock)
    recording = read(tmp_path / "a.npz")
    assert_allclose(recording.times, TIMES)
    assert_allclose(recording.frames, FRAMES, atol=1e-4)
    assert recording.unit == "°C"


def test_npz_infers_time_axis_from_times(tmp_path):
    noise = np.random.default_rng(0).random((6, 8, 30))
    np.savez(tmp_path / "a.npz", data=noise, time=TIMES)
    assert_array_equal(read(tmp_path / "a.npz").frames, np.moveaxis(noise, 2, 0))


TEMPERATURE_CURVES = {
    "flash": lambda t: np.where(t > 0.1, (abs(t - 0.1) + 0.005) ** -0.5 / 3, 0),
    "no cold frame": lambda t: (t + 0.01) ** -0.5,
    "long pulse": lambda t: 8 * (np.sqrt(t) - np.sqrt(np.clip(t - 0.3, 0, None))),
    "step": lambda t: 5 * np.sqrt(t),
    "periodic": lambda t: np.sin(40 * t),
    "still": lambda t: 0 * t,
}


@given(
    st.sampled_from(list(TEMPERATURE_CURVES)),
    st.floats(0, 1),
    st.floats(0.2, 2),
    st.integers(0, 12),
)
def test_is_time_last_handles_uneven_heating(course, lamp_at, lamp_width, margin):
    lamp = np.exp(-(((np.linspace(0, 1, 50) - lamp_at) / lamp_width) ** 2)) * np.ones((40, 1))
    lamp[:, :margin] = lamp[:, 50 - margin :] = 0
    frames = 20 + TEMPERATURE_CURVES[course](np.linspace(0, 1, 60))[:, None, None] * (0.3 + lamp)
    frames += np.random.default_rng(0).normal(0, 0.01, frames.shape)
    assert not is_time_last(frames)
    if course in ("flash", "no cold frame", "long pulse"):
        assert is_time_last(np.moveaxis(frames, 0, 2))


def test_is_time_last_uses_sensor_shape():
    periodic = np.broadcast_to(np.sin(np.arange(90.0)), (240, 320, 90))
    assert is_time_last(periodic) and not is_time_last(np.moveaxis(periodic, 2, 0))


@pytest.mark.parametrize("stored", [FRAMES, TIME_LAST])
@pytest.mark.parametrize("packing", [{}, {"compression": "gzip", "chunks": (4, 4, 4)}])
def test_hdf5_reads_attributes(tmp_path, stored, packing):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        data = file.create_dataset("shot/temperature", data=stored + 273.15, **packing)
        data.attrs["Units"], file.attrs["frame_rate"], file["note"] = "kelvin", 20, "panel"
    recording = read(tmp_path / "a.h5")
    assert_allclose(recording.frames, FRAMES, atol=1e-4)
    assert (recording.unit, recording.fps) == ("°C", pytest.approx(20))


def test_hdf5_variable_selects_group_and_times(tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file["front/data"], file["front/time"] = FRAMES, TIMES
        file["back/data"], file["back/time"] = FRAMES + 1, TIMES * 2
    with pytest.raises(InputError, match=r"back/data, front/data.*--variable"):
        read(path)
    with pytest.raises(InputError, match=r"must be one of .* but got side"):
        read(path, variable="side")
    recording = read(path, variable="back")
    assert_array_equal(recording.frames, FRAMES + 1)
    assert_array_equal(recording.times, TIMES * 2)


def test_pythermondt_applies_lookup_table(real_data):
    with h5py.File(path := real_data / "recordings/pythermondt-simulated.hdf5") as file:
        kelvin = file["MetaData/LookUpTable"][()][file["Data/Tdata"][:, :, 20]]
        assert_array_equal(read(path).times, file["MetaData/DomainValues"])
    assert_allclose(read(path).frames[20], kelvin - 273.15, atol=1e-5)
    with h5py.File(path := real_data / "recordings/pythermondt-simulated-v73.mat") as file:
        kelvin = file["SimResult/LookUpTable"][:, 0][file["SimResult/Tdata"][20].T]
    assert_allclose(read(path).frames[20], kelvin - 273.15, atol=1e-5)


MATLAB = pytest.mark.parametrize(
    "save",
    [save_matlab_5, partial(save_matlab_5, compressed=True), save_matlab_73],
    ids=["5", "7", "7.3"],
)
ARRANGEMENTS = {
    "3D array": {"T": TIME_LAST},
    "3D array saved from Python": {"T": FRAMES},
    "cell array": {"shots": list(FRAMES)},
    "one variable a frame": {f"Frame{k + 1}": FRAMES[k] for k in reversed(range(30))},
    "array of structs": {"shots": [{"image": frame, "gain": 1.0} for frame in FRAMES]},
}


@MATLAB
@pytest.mark.parametrize("in_struct", [False, True])
@pytest.mark.parametrize("arrangement", ARRANGEMENTS)
def test_matlab_reads_arrangements(tmp_path, save, in_struct, arrangement):
    variables = ARRANGEMENTS[arrangement] | {"fps": 20.0, "unit": "degC", "cold": FRAMES[0]}
    save(tmp_path / "a.mat", {"test": {"data": variables}} if in_struct else variables)
    recording = read(tmp_path / "a.mat")
    assert_array_equal(recording.frames, FRAMES)
    assert_allclose(recording.times, TIMES)
    assert recording.unit == "°C"


@MATLAB
def test_matlab_defaults_to_time_last(tmp_path, save):
    noise = np.random.default_rng(0).random((4, 5, 6))
    save(tmp_path / "a.mat", {"a": noise, "b": list(FRAMES)})
    with pytest.raises(InputError, match="several arrays"):
        read(tmp_path / "a.mat")
    assert_array_equal(read(tmp_path / "a.mat", variable="a").frames, np.moveaxis(noise, 2, 0))
    assert_array_equal(read(tmp_path / "a.mat", variable="b").frames, FRAMES)


@MATLAB
def test_matlab_rejects_cells_of_unequal_size(tmp_path, save):
    save(tmp_path / "a.mat", {"c": [FRAMES[0], FRAMES[1, :4]]})
    with pytest.raises(InputError, match=r"differ in size: c\{2\}"):
        read(tmp_path / "a.mat")


@pytest.mark.parametrize("release", ["6.1_SOL2", "6.5.1_GLNX86", "7.4_GLNX86"])
def test_matlab_agrees_with_scipy(release):
    path = Path(scipy.io.__file__).parent / f"matlab/tests/data/test3dmatrix_{release}.mat"
    if not path.exists():
        pytest.skip("this SciPy has no sample files")
    expected = scipy.io.loadmat(path)["test3dmatrix"]
    assert_array_equal(read(path).frames, np.moveaxis(expected, 2, 0))


def test_find_gaps_ignores_rate_change(tmp_path):
    np.savez(tmp_path / "a.npz", frames=FRAMES, times=TIMES + 0.2 * (TIMES > 0.5))
    summary = info(tmp_path / "a.npz")
    assert summary["gaps"] == [
        {"after_frame": 10, "at_s": 0.5, "seconds": 0.25, "missing_frames": 4}
    ]
    assert summary["fps"] == 20 and "1 gap" in summary["warnings"][0]
    for times in (np.cumsum(np.repeat([0.01, 0.1], 15)), np.geomspace(0.01, 100, 30)):
        np.savez(tmp_path / "b.npz", frames=FRAMES, times=times)
        assert info(tmp_path / "b.npz")["gaps"] == []


@pytest.mark.parametrize(
    ("arrays", "warning"),
    [
        ({"a": FRAMES[[0, 1, 2, 3, 3, 3, 4]]}, "repeat the one before (counting from 0): 4, 5"),
        ({"a": FRAMES, "unit": "K"}, "implausible"),
        ({"a": FRAMES + 273.15}, "look like kelvin"),
        ({"a": FRAMES, "times": TIMES[::-1]}, "times was not used"),
    ],
    ids=["repeated frames", "implausible values", "unstated kelvin", "times that fall"],
)
def test_read_warns_about_implausible_recording(tmp_path, arrays, warning):
    np.savez_compressed(tmp_path / "a.npz", **arrays)
    assert warning in read(tmp_path / "a.npz").warnings[0]


@pytest.mark.parametrize("column", [25, 35, 45])
def test_is_time_last_ignores_spatial_peak(column):
    across = np.exp(-abs(np.arange(100) - column) / 9)
    warming = np.linspace(0.95, 1, 30)[:, None, None]
    assert not is_time_last(20 + 10 * warming * across * np.ones((60, 1)))
