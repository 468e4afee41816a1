import json
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import undersight
from tests.io.samples import SAVERS, make_cooling
from undersight import FormatError, InputError, UndersightError
from undersight.io.recordings import registry

REFERENCE = (make_cooling() * 7).round()


@pytest.fixture(params=SAVERS)
def saved(request, tmp_path):
    path = tmp_path / request.param
    SAVERS[request.param](path, REFERENCE)
    return path


def test_reader_supports_random_access(saved):
    expected = REFERENCE[:1] if saved.suffix == ".png" else REFERENCE
    recording = undersight.read(saved, fps=4, pixel_size=0.5)
    assert_array_equal(recording.frames[-1], expected[-1])
    assert_array_equal(recording.frames[::-2, 1:, 3], expected[::-2, 1:, 3])
    assert_array_equal(np.asarray(recording.frames), expected)
    assert_array_equal(recording.times, np.arange(len(expected)) / 4)
    assert (recording.source, recording.pixel_size) == (saved.name, 0.5)
    summary = json.loads(json.dumps(undersight.info(saved), allow_nan=False))
    assert (summary["frames"], summary["height"], summary["width"]) == expected.shape


def test_reader_ignores_file_name(saved):
    expected = np.array(undersight.read(saved).frames)
    for name in (f"Pièce n° 1{saved.suffix.upper()}", "misnamed.dat"):
        copy = saved.with_name(name)
        copy.write_bytes(saved.read_bytes())
        assert_array_equal(undersight.read(copy).frames, expected)


# Formats whose frames are readable without the end of the file.
RECOVERABLE = ("plain.npy", "plain.tif", "packed.tif", "blocks.csv", "own.tif", "own.csv")


def test_reader_keeps_complete_frames_when_truncated(saved):
    data, frame_counts = saved.read_bytes(), []
    for index, length in enumerate(np.linspace(3, len(data) * 0.97, 13).astype(int)):
        truncated = saved.with_stem(f"truncated{index}")
        truncated.write_bytes(data[:length])
        try:
            frames = np.asarray(undersight.read(truncated).frames)
        except UndersightError as error:
            assert truncated.name in str(error)
        else:
            frame_counts.append(len(frames))
            if saved.name != "blocks.csv" or len(frames) > 1:  # a plain matrix states no height
                assert_array_equal(frames, REFERENCE[: len(frames)])
    assert_array_equal(undersight.read(saved).frames[0], REFERENCE[0])
    if saved.name in RECOVERABLE:
        assert len(frame_counts) >= 6 and frame_counts[-1] >= len(REFERENCE) - 1


def test_reader_detects_or_localises_corruption(saved):
    if saved.suffix == ".avi" or b"\x89HDF" in saved.read_bytes()[:520]:
        pytest.skip("parsed by FFmpeg or the HDF5 library")
    rng, data = np.random.default_rng(0), np.frombuffer(saved.read_bytes(), np.uint8)
    expected, intact_count = np.array(undersight.read(saved).frames[-1]), 0
    for index in range(24):
        corrupted, path = data.copy(), saved.with_stem(f"corrupted{index}")
        limit = min(len(data), 300) if index % 2 else len(data)
        corrupted[rng.integers(limit, size=2)] = rng.choice([0, 255, rng.integers(256)], 2)
        path.write_bytes(corrupted)
        try:
            frame = undersight.read(path).frames[-1]
        except UndersightError as error:
            assert "\n" not in str(error).strip()
        else:
            assert frame.ndim == 2
            intact_count += np.array_equal(frame, expected)
    if saved.name in RECOVERABLE and saved.suffix != ".csv":  # the other frames stay readable
        assert intact_count >= 2


def test_reader_rejects_inapplicable_option(saved):
    with pytest.raises(InputError, match=r"emissivity=0\.9 cannot apply"):
        undersight.read(saved, emissivity=0.9)


@pytest.mark.parametrize(
    "option",
    [{"emissivity": 95}, {"humidity": -1}, {"distance": np.nan}, {"fps": 0}, {"pixel_size": -1}],
)
def test_read_rejects_option_out_of_range(option):
    with pytest.raises(InputError, match=f"{next(iter(option))} must be"):
        undersight.read("any.npy", **option)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("missing.seq", None, "no such file"),
        ("empty.npy", b"", "is empty"),
        ("report.pdf", b"%PDF-1.7\n\0\1\2", "a PDF document"),
        ("zeros.seq", bytes(500), "damaged or misnamed"),
        ("frames.zip", b"PK\3\4" + bytes(60), "unpack it"),
        ("letter.txt", b"Dear all,\nsee you at 10.\n", "no matrix of numbers"),
        ("blank.csv", b"\n\n", "no matrix of numbers"),
        ("run.ats", b"FLIR ATS-US File\0", "ATS.*export"),
    ],
)
def test_read_names_unreadable_file(tmp_path, name, content, message):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        undersight.read(tmp_path / name)


def test_read_npy_imports_no_heavy_library(tmp_path):
    np.save(tmp_path / "a.npy", REFERENCE)
    script = "import sys, undersight; undersight.read(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script, tmp_path / "a.npy"], text=True)
    heavy = {
        "scipy",
        "h5py",
        "cv2",
        "av",
        "pydicom",
        "PIL",
        "tifffile",
        "imagecodecs",
        "matplotlib",
    }
    assert not heavy & set(loaded.split())


def test_registry_loads_entry_point_plugins(tmp_path, monkeypatch, request):
    (tmp_path / "acme_reader.py").write_text(
        "import numpy, undersight\n"
        "recognises = lambda path, head: head.startswith(b'ACME')\n"
        "read = lambda path, options: undersight.Recording(numpy.eye(3), unit='counts')\n"
    )
    (package := tmp_path / "acme-1.dist-info").mkdir()
    (package / "METADATA").write_text("Name: acme\nVersion: 1\n")
    (package / "entry_points.txt").write_text(
        "[undersight.readers]\nacme = acme_reader\nbroken = not_installed\n"
    )
    (tmp_path / "shot.is2").write_bytes(b"ACME")  # a suffix that would be refused
    monkeypatch.syspath_prepend(tmp_path)
    registry._load_plugins.cache_clear()
    request.addfinalizer(registry._load_plugins.cache_clear)
    with pytest.warns(UserWarning, match="broken failed to load"):
        summary = undersight.info(tmp_path / "shot.is2")
    assert (summary["format"], summary["unit"]) == ("acme", "counts")


def test_read_opens_every_real_sample(real_data):
    refused = {"dji-xts.jpg": "DJI", "CREDITS.txt": "no matrix of numbers"}
    paths = [*real_data.glob("cameras/*/*"), *real_data.glob("recordings/*")]
    assert len(paths) > 40
    for path in paths:
        if path.name in refused:
            with pytest.raises(FormatError, match=refused[path.name]):
                undersight.read(path)
            continue
        recording = undersight.read(path)
        frame = recording.frames[len(recording.frames) // 8].astype(float)
        assert np.isfinite(frame).mean() > 0.9, path
        if path.suffix != ".ptw":  # those show an even black body, so mostly noise
            assert np.nanmean(abs(np.diff(frame))) < 0.7 * np.nanstd(frame), path
        if recording.unit == "°C":
            assert -50 < np.nanmedian(frame) < 150, path
