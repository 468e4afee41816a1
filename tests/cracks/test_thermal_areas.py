import json

import cv2
import numpy as np
import pytest

import undersight
from undersight import cracks
from undersight.core.roi import compute_box_iou
from undersight.cracks.surface import SurfaceView
from undersight.cracks.thermal_areas import find_thermal_areas

Y, X = np.indices((120, 160))
WARM, COOL = np.hypot(X - 45, Y - 50) < 15, np.hypot(X - 115, Y - 75) < 12


def simulate_slab(contrast):
    areas = cv2.GaussianBlur(WARM.astype(float) - COOL, (0, 0), 3)
    noise = np.random.default_rng(0).normal(0, 0.05, X.shape)
    return (30 + 0.02 * X + contrast * areas + noise).astype(np.float32)


def test_find_outlines_warm_and_cool_area_without_claiming_proof():
    result = cracks.find(undersight.Recording(simulate_slab(1.5), unit="°C"))
    findings = {finding.label: finding for finding in result.findings}
    assert (result.verdict, len(result.findings)) == ("inconclusive", 2)
    assert any("cannot prove" in warning for warning in result.warnings)
    for label, truth, sign in (("possible delamination", WARM, 1), ("possible moisture", COOL, -1)):
        mask = result.labels == findings[label].id
        assert (mask & truth).sum() / (mask | truth).sum() > 0.85
        assert findings[label].details["temperature_contrast"] == pytest.approx(
            1.5 * sign, abs=0.15
        )


def test_find_thermal_areas_ignores_gradient_and_weak_contrast():
    assert not find_thermal_areas(SurfaceView("", X.shape, None, simulate_slab(0.3), "°C"))


def test_find_thermal_areas_attributes_visible_area_to_stain():
    photo = np.dstack([np.where(np.roll(WARM, 3, axis=1), 110, 160).astype(np.uint8)] * 3)
    areas = find_thermal_areas(SurfaceView("", X.shape, photo, simulate_slab(1.5), "°C"))
    assert {area.contrast > 0: area.surface_mark for area in areas} == {
        True: "a dark stain",
        False: None,
    }


def test_find_outlines_measured_delaminations(real_data):
    result = cracks.find(real_data / "cameras" / "other" / "delamination.xlsx")
    shapes = json.loads((real_data / "labels" / "delamination-labelme.json").read_bytes())["shapes"]
    boxes = [finding.box for finding in result.findings if finding.label == "possible delamination"]
    assert len(boxes) == len(result.findings) == len(shapes)
    for shape in shapes:
        assert compute_box_iou(np.sort(shape["points"], axis=0).ravel(), boxes).max() > 0.3
