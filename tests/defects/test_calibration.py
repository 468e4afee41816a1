"""`calibrate` and `pod` on specimens of the second solver."""

import json
import tomllib

import numpy as np
import pytest
from PIL import Image

import undersight
from benchmarks.specimens.builders import Hole, build_plate, record_panel
from tests.cli.conftest import cli  # noqa: F401
from undersight.core.procedure import MeasurementCorrection
from undersight.defects.calibration.standard import _fit_depth_model


def record_plate(is_back_heated=False, **options):
    plate = build_plate(shape=(16, 20), pixel_size_mm=2, is_back_heated=is_back_heated)
    return record_panel(plate, frame_count=80, **options)


def record_holes(holes, seed=0):
    return record_panel(build_plate(holes=holes, shape=(56, 56), pixel_size_mm=0.8), seed=seed)


@pytest.mark.parametrize(
    ("is_back_heated", "pulse_s", "method"),
    [(False, 0.002, "reflection, flash"), (True, 0.002, "transmission, flash")],
)
def test_calibrate_measures_diffusivity(is_back_heated, pulse_s, method):
    recording, truth = record_plate(is_back_heated, pulse_s=pulse_s)
    details = undersight.calibrate(recording, thickness=3).details
    assert details["method"] == method
    assert details["diffusivity"] == pytest.approx(truth.diffusivity, rel=0.03)


def test_calibrate_separates_strong_heat_loss_from_back_wall():
    plate = build_plate(shape=(16, 20), pixel_size_mm=2, loss=80)
    recording, truth = record_panel(plate, frame_count=80, length_s=24, pulse_s=4)
    measured = undersight.calibrate(recording, thickness=3).details["diffusivity"]
    assert measured == pytest.approx(truth.diffusivity, rel=0.03)
    result = undersight.inspect(recording, diffusivity=truth.diffusivity, thickness=3)
    assert result.details["wall_thickness_mm"] == pytest.approx(3, rel=0.05)


def test_calibrate_command_updates_procedure_and_keeps_original(cli, tmp_path):  # noqa: F811
    recording, truth = record_plate()
    undersight.convert(recording, tmp_path / "plate.h5")
    original = '# agreed with the customer\nname = "FT-7"\n[acceptance]\nmax_length_mm = 15\n'
    (tmp_path / "ft7.toml").write_text(original)
    assert cli("calibrate", "plate.h5", "-o", "ft7.toml", "--thickness", 3).code == 0
    written = tomllib.loads((tmp_path / "ft7.toml").read_text())
    assert written["diffusivity"] == pytest.approx(truth.diffusivity, rel=0.03)
    assert (written["name"], written["acceptance"]) == ("FT-7", {"max_length_mm": 15})
    assert (tmp_path / "ft7.edited-1.toml").read_text() == original
    assert "Residuals" in (tmp_path / "ft7-report" / "report.html").read_text("utf-8")


def test_calibrate_rejects_recording_that_misses_back_wall(tmp_path):
    with pytest.raises(undersight.InputError, match="record for longer"):
        undersight.calibrate(record_plate(length_s=3)[0], tmp_path / "a.toml", thickness=3)
    with pytest.raises(undersight.InputError, match="either --thickness or --standard"):
        undersight.calibrate(record_plate()[0], tmp_path / "a.toml")
    assert not list(tmp_path.iterdir())


def test_calibrate_standard_corrects_wrong_diffusivity(tmp_path):
    depths = {(14, 14): 0.75, (42, 14): 1.0, (14, 42): 1.25, (42, 42): 1.5}
    recording, truth = record_holes([Hole(x, y, 10, depth) for (x, y), depth in depths.items()])
    (tmp_path / "standard.toml").write_text(
        "".join(
            f"[[holes]]\nx_px = {x}\ny_px = {y}\ndiameter_mm = 10\ndepth_mm = {depth}\n"
            for (x, y), depth in (depths | {(28, 28): 2.9}).items()
        )
    )
    path = tmp_path / "procedure.toml"
    path.write_text(f"diffusivity = {2 * truth.diffusivity}")
    details = undersight.calibrate(recording, path, standard=tmp_path / "standard.toml").details
    assert (details["detected_hole_count"], details["hole_count"]) == (4, 5)
    assert details["deepest_detected_depth_mm"] == 1.5
    held_out = record_holes([Hole(28, 28, 11, 1.125)], seed=1)[0]
    (finding,) = undersight.inspect(held_out, procedure=path).findings
    assert finding.depth_mm == pytest.approx(1.125, rel=0.08)


def test_fit_depth_model_recovers_power_law_despite_outlier():
    rng = np.random.default_rng(0)
    depths, aspect_ratios = rng.uniform(0.5, 3, 15), rng.uniform(3, 20, 15)
    true_depths = depths * 1.2 * aspect_ratios**-0.1
    true_depths[0] *= 1.5
    coefficients = _fit_depth_model(depths, aspect_ratios, true_depths)[0]
    assert coefficients == pytest.approx([np.log(1.2), 0, -0.1], abs=0.02)


def test_compute_depth_factor_does_not_extrapolate():
    correction = MeasurementCorrection(aspect_exponent=-0.5, aspect_range=(4, 16))
    factors = [correction.compute_depth_factor(1, diameter) for diameter in (1, 9, 400)]
    assert factors == pytest.approx([1 / 2, 1 / 3, 1 / 4])


def test_pod_command_counts_hits_misses_and_false_calls(cli, tmp_path):  # noqa: F811
    holes = [
        Hole(14, 14, 10, 0.75),
        Hole(42, 14, 7, 1),
        Hole(14, 42, 12, 1.25),
        Hole(42, 42, 10, 1.5),
    ]
    recording, truth = record_holes(holes)
    mask = np.isin(truth.labels, (1, 2, 3))  # the fourth hole is a false call
    mask[26:30, 26:30] = True  # a miss
    (tmp_path / "dataset").mkdir()
    undersight.convert(recording, tmp_path / "dataset" / "panel.h5")
    Image.fromarray(mask).save(tmp_path / "dataset" / "panel_mask.png")
    assert cli("pod", "dataset", "-o", "study").code == 0
    stored = json.loads((tmp_path / "study" / "findings.json").read_text())
    assert [stored[f"{key}_count"] for key in ("known_defect", "hit", "false_call")] == [4, 3, 1]
    assert stored["largest_missed_size"] == pytest.approx(2 * (16 / np.pi) ** 0.5 * 0.8)
    assert stored["a90_95"] is None and "No 90/95 size" in stored["headline"]
