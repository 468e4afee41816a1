import cv2
import numpy as np
import pytest

from undersight.core.outlines import trace_outline
from undersight.core.procedure import Procedure
from undersight.core.result import Finding, Result
from undersight.core.roi import compute_bounding_box
from undersight.geometry.polygons import build_region, list_rings, trace_polygon
from undersight.review.acceptance import Sensitivity, apply_acceptance, record_procedure
from undersight.review.measurement import (
    BoundedValue,
    IndicationSize,
    SizingParameters,
    measure_region,
    trace_finding,
)

PIXEL_SIZE = 0.5


def build_result(*masks, pixel_size=PIXEL_SIZE, status="flagged", **details):
    labels, findings = np.zeros((120, 160), np.uint16), []
    for finding_id, mask in enumerate(masks, 1):
        labels[mask] = finding_id
        box, outline = compute_bounding_box(mask), trace_outline(mask)
        findings.append(Finding(finding_id, "void", 0.9, box, int(mask.sum()), outline=outline))
    settings = {"pixel_size": pixel_size}
    return Result(
        "panel", "defects", labels, findings, details=details, settings=settings, status=status
    )


def draw_disc(x_mm, y_mm, diameter_mm):
    y, x = (np.indices((120, 160)) + 0.5) * PIXEL_SIZE
    return np.hypot(x - x_mm, y - y_mm) <= diameter_mm / 2


def measure_finding(result, finding):
    region, pixel_size = trace_finding(result.labels, finding), result.pixel_size
    return measure_region(region, finding.area_px, pixel_size, SizingParameters())


def evaluate_result(result, limit_mm=3.0, **criteria):
    sizes = {finding.id: measure_finding(result, finding) for finding in result.findings}
    result = record_procedure(result, Procedure(acceptance=criteria))
    return apply_acceptance(result, sizes, Sensitivity(limit_mm))


def list_dispositions(result):
    return [item.disposition for item in (result, *result.findings)]


@pytest.mark.parametrize("seed", range(8))
def test_measure_region_matches_ellipse_axes(seed):
    rng = np.random.default_rng(seed)
    major, minor = sorted(rng.uniform(8, 70, 2), reverse=True)
    canvas = np.zeros((1200, 1600), np.uint8)
    cv2.ellipse(canvas, ((800, 600), (10 * major, 10 * minor), rng.uniform(0, 180)), 1, -1)
    mask = canvas[5::10, 5::10] > 0
    result = build_result(mask, pixel_size=1.0)
    size = measure_finding(result, result.findings[0])
    assert size.length_mm.value == pytest.approx(major, abs=1)
    assert size.width_mm.value == pytest.approx(minor, abs=1)


@pytest.mark.parametrize(
    ("diameter", "expected"), [(10, "accept"), (14.5, "review"), (15.5, "review"), (18, "reject")]
)
@pytest.mark.parametrize(
    "criterion",
    [{"max_length_mm": 15}, {"max_width_mm": 15}, {"max_area_mm2": 177}],
)
def test_apply_acceptance_compares_interval_with_limit(diameter, expected, criterion):
    result = evaluate_result(build_result(draw_disc(40, 30, diameter)), **criterion)
    assert list_dispositions(result) == [expected, expected]
    assert next(iter(criterion)) in result.findings[0].details["disposition_rule"]


@pytest.mark.parametrize(("gap", "expected"), [(3, "reject"), (5, "review"), (8, "accept")])
def test_apply_acceptance_groups_close_findings(gap, expected):
    discs = draw_disc(20, 30, 8), draw_disc(28 + gap, 30, 8), draw_disc(65, 15, 8)
    result = evaluate_result(build_result(*discs), max_length_mm=15, min_spacing_mm=5)
    assert list_dispositions(result) == [expected, expected, expected, "accept"]
    assert result.findings[0].details["neighbour_distance_mm"] == pytest.approx(gap, abs=0.3)
    assert result.findings[2].details["edge_distance_mm"] == pytest.approx(11, abs=0.3)


def test_apply_acceptance_limits_total_area_and_edge_distance():
    result = build_result(draw_disc(10, 30, 10), draw_disc(40, 30, 10))
    assert list_dispositions(evaluate_result(result, max_area_fraction=0.02))[0] == "reject"
    assert list_dispositions(evaluate_result(result, max_area_fraction=0.05))[0] == "accept"
    dispositions = list_dispositions(evaluate_result(result, min_edge_distance_mm=8))
    assert dispositions == ["reject", "reject", "accept"]


def test_apply_acceptance_reviews_finding_cut_by_examined_area():
    examined = trace_polygon(draw_disc(40, 30, 50) & ~draw_disc(40, 30, 10))
    rings = list_rings(examined)
    assert build_region(rings).area == pytest.approx(examined.area, rel=1e-3)
    mask = draw_disc(46, 30, 6) & ~draw_disc(40, 30, 10)
    result = evaluate_result(build_result(mask, examined_outline=rings), max_length_mm=15)
    assert list_dispositions(result) == ["review", "review"]


@pytest.mark.parametrize(
    ("result", "limit_mm", "expected"),
    [
        (build_result(status="clear"), 3.0, "accept"),
        (build_result(status="inconclusive"), 3.0, "review"),
        (build_result(draw_disc(40, 30, 5), conclusive=False), 3.0, "review"),
        (build_result(draw_disc(40, 30, 30), conclusive=False), None, "reject"),
        (build_result(status="clear"), 16.0, "review"),
        (build_result(status="clear"), None, "review"),
        (build_result(draw_disc(40, 30, 5), pixel_size=None), 3.0, "review"),
    ],
)
def test_apply_acceptance_requires_adequate_examination(result, limit_mm, expected):
    assert list_dispositions(evaluate_result(result, limit_mm, max_length_mm=15))[0] == expected


def test_apply_acceptance_without_criteria_gives_none():
    assert list_dispositions(evaluate_result(build_result(draw_disc(40, 30, 5)))) == [None, None]


def test_apply_acceptance_sums_lengths_of_linear_indications():
    masks = np.zeros((2, 120, 160), bool)
    masks[0, 50, 20:60] = masks[1, 54, 20:60] = True
    size = IndicationSize(BoundedValue(20, 19, 21), BoundedValue(0.2, 0, 0.25))
    for criteria, expected in [
        ({"max_length_mm": 30}, "reject"),
        ({"max_width_mm": 0.3}, "accept"),
    ]:
        procedure = Procedure(acceptance={"min_spacing_mm": 5, **criteria})
        result = record_procedure(build_result(*masks), procedure)
        result = apply_acceptance(result, {1: size, 2: size}, Sensitivity(0.1), is_linear=True)
        assert list_dispositions(result) == [expected] * 3
