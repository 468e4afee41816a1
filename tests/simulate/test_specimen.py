import json
import subprocess
import sys

import numpy as np
import pytest

import undersight
from undersight.io import read_mask
from undersight.simulate import Camera, Defect, load_specimen, simulate, write_simulation
from undersight.simulate.sensor import SensorModel

TOML = """
[[layers]]
material = "CFRP"
thickness = 2

[[defects]]
kind = "void"
depth = 0.8
box = [2, 3, 6, 5]

[camera]
rows = 20
columns = 24
frames = 30
"""


@pytest.fixture
def specimen_file(tmp_path):
    path = tmp_path / "plate.toml"
    path.write_text(TOML, encoding="utf-8")
    return path


@pytest.mark.parametrize("name", ["out", "out.h5"])
def test_write_simulation_round_trips(specimen_file, tmp_path, name):
    simulation = simulate(load_specimen(specimen_file))
    recording, mask, depths, truth = write_simulation(simulation, tmp_path / name)
    np.testing.assert_array_equal(undersight.read(recording).frames, simulation.recording.frames)
    assert undersight.read(recording).pixel_size == 0.5
    expected = np.zeros((20, 24), int)
    expected[6:10, 4:12] = 1
    np.testing.assert_array_equal(read_mask(mask), expected)
    np.testing.assert_allclose(np.load(depths), np.where(expected, 0.8, np.nan))
    assert json.loads(truth.read_text())["defects"][0]["area_px"] == 32


def test_write_simulation_refuses_to_overwrite(specimen_file, tmp_path):
    (tmp_path / "existing.npy").write_bytes(b"user data")
    with pytest.raises(undersight.InputError, match="overwritten"):
        write_simulation(simulate(load_specimen(specimen_file)), tmp_path / "existing.npy")
    assert (tmp_path / "existing.npy").read_bytes() == b"user data"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"CFRP"', '"cheese"', "'cheese' is not one of"),
        ("depth = 0.8", "depth = 2.5", "past the back"),
        ("depth = 0.8", "dept = 0.8", "defects 1 dept"),
        ("box = [2, 3, 6, 5]", "", "exactly one of"),
        ("box = [2, 3, 6, 5]", "box = [200, 3, 206, 5]", "covers no pixel"),
        ("rows = 20", "rows = 2000000", "camera rows"),
        ("[camera]", "[camera", "not a TOML file"),
        ("[[layers]]", "format = 2\n[[layers]]", "format"),
    ],
)
def test_load_specimen_names_invalid_key(specimen_file, old, new, message):
    specimen_file.write_text(TOML.replace(old, new), encoding="utf-8")
    with pytest.raises(undersight.InputError, match=message):
        simulate(load_specimen(specimen_file))


def test_compute_mask_matches_polygon_area():
    triangle = Defect(kind="void", depth=1, polygon=[(5, 5), (45, 10), (20, 40)])
    area = triangle.compute_mask(Camera(rows=100, columns=100)).sum() * 0.5**2
    assert area == pytest.approx(abs(40 * 35 - 15 * 5) / 2, rel=0.02)


def test_sensor_model_noise_is_independent_of_block():
    camera = Camera(rows=40, columns=40, frames=20, noise=0.05, column_noise=0.02)
    sensor = SensorModel(camera, 20.0, seed=1)
    frames = sensor.record_frames(np.zeros((20, 40, 40), np.float32))
    assert frames.std() == pytest.approx(np.hypot(0.05, 0.02), rel=0.03)
    np.testing.assert_array_equal(
        sensor.record_frames(np.zeros((5, 40, 40), np.float32), 7), frames[7:12]
    )


def test_solver_import_does_not_load_pydantic():
    code = "import sys, undersight.simulate.solver; sys.exit('pydantic' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
