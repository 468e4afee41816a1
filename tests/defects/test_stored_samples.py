"""Files that format 1 wrote, which every later version must open."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import undersight
from undersight.metrics import pixel_scores
from undersight.simulate import load_specimen, simulate

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture(scope="module")
def plate():
    return simulate(load_specimen(STORED / "plate.toml"))


@pytest.mark.parametrize("suffix", ["h5", "tif", "csv"])
def test_read_converted_recording(suffix):
    recording = undersight.read(STORED / f"converted.{suffix}")
    np.testing.assert_array_equal(recording.frames, np.arange(24).reshape(2, 3, 4) / 4 + 20)
    assert (recording.fps, recording.unit, recording.pixel_size) == (25, "°C", 0.5)
    assert recording.metadata["camera"] == "A655"


def test_load_specimen(plate):
    assert plate.recording.frames.shape == (40, 24, 24)
    assert (plate.labels.sum(), plate.depths_mm[13, 13]) == (pytest.approx(np.pi * 25, abs=2), 1)


def test_load_and_replace_result(plate, tmp_path):
    directory = shutil.copytree(STORED / "inspect-result", tmp_path / "result")
    result = undersight.load(directory)
    (void,) = result.findings
    assert (result.verdict, void.depth_mm) == ("defects", pytest.approx(1, rel=0.2))
    assert pixel_scores(result.labels, plate.labels).f > 0.85
    assert result.maps[result.best_map].shape == (24, 24)
    undersight.save(result, directory)
    assert (directory / "report.html").is_file() and not list(directory.glob("*.edited-*"))


def test_inspect_with_format_1_detector(plate):
    result = undersight.inspect(plate.recording, model=STORED / "defect-detector.onnx")
    (patch,) = result.findings  # its one threshold outlines the blurred footprint
    assert patch.box == pytest.approx((5, 5, 21, 21), abs=1)
