"""The verdict "none found" must be earned."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from tests.defects.plates import PMMA, list_defects, replace_frames, simulate_plate
from undersight import Finding, Recording, inspect
from undersight.defects.analysis import bin_recording
from undersight.defects.assurance.anomalies import find_unexplained_anomaly
from undersight.defects.echoes import compute_flaw_contrast
from undersight.defects.preprocessing.examined_area import find_examined_pixels
from undersight.defects.results import update_result


def assert_inconclusive(result, cause):
    assert (result.verdict, result.status) == ("inconclusive", "inconclusive")
    assert not result.details["conclusive"] and not list_defects(result)
    assert result.headline.startswith("Inconclusive") and cause in result.headline


def make_scene(seed=0):
    blocks = np.kron(np.random.default_rng(seed).random((6, 8)) > 0.8, np.ones((12, 12)))
    return 20 + 3 * cv2.GaussianBlur(blocks, (0, 0), 2)


def make_noise(frame_count):
    return np.random.default_rng(1).normal(0, 0.05, (frame_count, 72, 96))


@pytest.fixture(scope="module")
def clear_result(sound):
    return inspect(sound.recording, diffusivity=PMMA)


def test_sound_plate_reports_detection_limit_and_area(clear_result):
    details = clear_result.details
    assert (clear_result.verdict, clear_result.status) == ("none found", "clear")
    assert details["conclusive"] and details["examined_area_mm2"] == pytest.approx(
        48 * 40, rel=0.02
    )
    assert [row["depth_mm"] for row in details["detection_limit"]] == pytest.approx(
        [0.5, 1, 1.5], rel=0.05
    )
    assert clear_result.headline.startswith("No defects found (detection limit")


def test_detection_limit_holds_for_solved_defects(clear_result):
    rows = [row for row in clear_result.details["detection_limit"] if row["min_diameter_mm"]]
    defects = [
        {
            "kind": "void",
            "depth": row["depth_mm"],
            "circle": (8 + 16 * index, 28, row["min_diameter_mm"] / 2),
        }
        for index, row in enumerate(rows)
    ]
    simulation = simulate_plate(defects=defects)
    labels = inspect(simulation.recording).labels
    assert len(rows) >= 2
    assert all(labels[simulation.labels == number + 1].any() for number in range(len(rows)))


def test_detection_limit_grows_with_noise(sound, clear_result):
    noise = np.random.default_rng(0).normal(0, 0.7, sound.recording.frames.shape)
    noisy = inspect(replace_frames(sound, sound.recording.frames + noise), diffusivity=PMMA)
    deepest = [
        result.details["detection_limit"][-1]["min_diameter_px"] for result in (clear_result, noisy)
    ]
    assert (deepest[1] or np.inf) > deepest[0]


@pytest.mark.parametrize("heating", [{}, {"kind": "pulse", "duration": 10}])
def test_compute_flaw_contrast_matches_solver(heating):
    options = {
        "heating": heating,
        "paint": [],
        "noise": 0,
        "rows": 16,
        "columns": 16,
        "thickness": 8,
    }
    # An insert whose effusivity is a ninth of the plate's reflects 0.8 of the thermal wave.
    material = {"conductivity": 0.18 / 9, "density": 1180 / 9, "specific_heat": 1500}
    insert = {
        "kind": "insert",
        "material": material,
        "depth": 1,
        "thickness": 6,
        "box": (0, 0, 8, 8),
    }
    sound, flawed = (
        bin_recording(simulate_plate(defects, **options).recording) for defects in ([], [insert])
    )
    expected = flawed.images.mean(axis=(1, 2)) / sound.images.mean(axis=(1, 2)) - 1
    assert compute_flaw_contrast(sound, 1 / PMMA) == pytest.approx(expected, rel=0.1, abs=0.02)


def test_headline_names_region(sound):
    result = inspect(sound.recording, roi=(10, 8, 90, 78))
    assert result.headline.startswith("No defects found in the region x 10–90, y 8–78")


@pytest.mark.parametrize("noise", [0, 1])
def test_noise_is_inconclusive(noise):
    result = inspect(np.random.default_rng(0).normal(20, noise, (40, 64, 64)), fps=1)
    assert_inconclusive(result, "no heating")
    assert any("neither heating nor cooling" in warning for warning in result.warnings)


@pytest.mark.parametrize(
    "offset",
    [
        lambda x: 0 * x,
        lambda x: 2.0 * (x > 0.3),
        lambda x: -2.0 * (x > 0.6),
        lambda x: 3 * x,
        lambda x: -3 * x,
        lambda x: 3 - 3 * np.exp(-3 * x),
        lambda x: 3 * np.exp(-3 * x),
        lambda x: 3 * np.sin(4 * x),
    ],
    ids=["steady", "step up", "step down", "ramp up", "ramp down", "warm-up", "cool-down", "wave"],
)
def test_unheated_scene_is_inconclusive(offset):
    frames = make_scene() + make_noise(60) + offset(np.linspace(0, 1, 60))[:, None, None]
    assert_inconclusive(inspect(Recording(frames, np.arange(60) / 5, "°C")), "")


def test_rescaled_static_scene_is_inconclusive():
    frames = make_scene() + make_noise(60)
    frames -= frames.min((1, 2), keepdims=True)
    assert_inconclusive(
        inspect(np.uint8(255 * frames / frames.max((1, 2), keepdims=True))), "no heating"
    )


def test_unrelated_stills_are_inconclusive():
    frames = np.array([make_scene(seed) + 5 / (seed + 1) for seed in range(17)]) + make_noise(17)
    assert_inconclusive(inspect(frames), "different scenes")


def test_moving_warm_objects_are_no_defects():
    frames = np.random.default_rng(0).normal(20, 0.05, (8, 64, 64))
    frames[4:, 10:20, 10:20] += 2
    frames[:4, 40:50, 40:50] += 2
    assert_inconclusive(inspect(Recording(frames, unit="°C")), "no heating")


@pytest.mark.parametrize("fault", ["masked", "unlit"])
def test_half_examined_frame_is_inconclusive(sound, fault):
    frames = sound.recording.frames.copy()
    frames[:, :, 48:] = (
        np.nan if fault == "masked" else frames[0, :, 48:] + make_noise(200)[:, :1, 48:]
    )
    assert_inconclusive(inspect(replace_frames(sound, frames)), "of the area was examined")


def test_weak_heating_is_inconclusive():
    recording = simulate_plate(defects=[], heating={"energy": 100}).recording
    assert_inconclusive(inspect(recording), "the heating is too weak")


def test_heated_spot_is_inconclusive():
    spot = simulate_plate(defects=[], paint=[], heating={"lamps": [{"x": 24, "y": 20, "width": 2}]})
    assert_inconclusive(inspect(spot.recording), "only a spot was heated")


def test_find_unexplained_anomaly_needs_neither_pattern_nor_finding():
    blob = np.zeros((64, 80), np.float32)
    blob[28:36, 16:24] = 1
    contrast = (0.1 * blob + make_noise(1)[:, :64, :80] / 20).astype(np.float32)
    flat, everywhere = np.ones_like(blob), np.ones(blob.shape, bool)
    assert find_unexplained_anomaly(contrast, flat, everywhere, ~everywhere) == pytest.approx(
        (0.5, 0.25), abs=0.06
    )
    assert find_unexplained_anomaly(contrast, flat, everywhere, blob > 0) is None
    assert find_unexplained_anomaly(contrast, flat + blob, everywhere, ~everywhere) is None


@pytest.mark.parametrize(
    ("label", "is_step", "thickness", "verdict"),
    [
        ("surface mark", False, None, "none found"),
        ("structure", False, None, "none found"),
        ("structure", True, None, "inconclusive"),
        ("structure", True, 2.0, "none found"),
        ("void", False, None, "defects"),
    ],
)
def test_update_result_counts_only_defects(clear_result, label, is_step, thickness, verdict):
    finding = Finding(
        1, label, 0.9, (0, 0, 4, 4), 16, depth_mm=2.1, details={"is_thickness_step": is_step}
    )
    details = clear_result.details | {"checked_thickness_mm": thickness}
    result = update_result(replace(clear_result, findings=[finding], details=details))
    assert (result.verdict, result.details["conclusive"]) == (verdict, verdict != "inconclusive")
    assert update_result(replace(result, findings=[])).verdict == "none found"


def test_update_result_drops_rejected_defect_from_depth_map(flash):
    result = inspect(flash.recording, diffusivity=PMMA)
    updated = update_result(replace(result, findings=result.findings[1:]))
    assert np.isfinite(result.maps["depth"][result.labels == 1]).all()
    assert np.isnan(updated.maps["depth"][result.labels == 1]).all()
    assert updated.headline.startswith("2 defects found")


def test_find_examined_pixels_keeps_defect_that_stays_warm():
    frames = 20 + 8 * np.arange(1.0, 21)[:, None, None] ** -0.5 + make_noise(20)
    frames[:, 30:45, 40:55] = 28 + make_noise(20)[:, 30:45, 40:55]
    frames[:, :, :20] = 20 + make_noise(20)[:, :, :20]
    is_valid, _ = find_examined_pixels(bin_recording(Recording(frames)))
    assert is_valid[:, 22:].all() and not is_valid[:, :18].any()


def test_statistical_detector_gives_no_all_clear():
    heating = {"kind": "periodic", "frequency": 0.05}
    result = inspect(simulate_plate(defects=[], heating=heating, fps=2, frames=240).recording)
    assert_inconclusive(result, "no detection limit")
    assert result.details["detection_limit"] == []
