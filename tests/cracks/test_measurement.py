import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from undersight.cracks.measurement.dimensions import compute_dimensions, trace_crack
from undersight.cracks.measurement.skeleton import compute_skeleton
from undersight.cracks.segmentation.regions import extract_regions, select_cracks


def list_points(mask):
    return np.argwhere(mask.T)


def measure_points(points, grey):
    return compute_dimensions(trace_crack(points, grey))


def measure_band(distance, width):
    """A dark band, given by each pixel's distance from its centre line."""
    coverage = np.clip(width / 2 + 0.5 - distance, 0, 1)
    return measure_points(
        list_points(distance < max(1, width / 2)), (190 - 150 * coverage).astype(np.uint8)
    )


def compute_segment_distance(start, end, side=240):
    y, x = np.indices((side, side))
    z = (x + 1j * y - start) / (end - start)
    return np.abs(z - np.clip(z.real, 0, 1)) * abs(end - start)


@given(st.integers(0, 1000), st.floats(1, 5))
def test_compute_skeleton_matches_opencv(seed, size):
    field = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=(40, 50)), (0, 0), size)
    mask = np.pad(field > np.median(field), 2)
    expected = cv2.ximgproc.thinning(
        mask * np.uint8(255), thinningType=cv2.ximgproc.THINNING_GUOHALL
    )
    np.testing.assert_array_equal(compute_skeleton(list_points(mask))[0], list_points(expected))


@given(st.floats(0, 179), st.floats(1, 25))
def test_compute_dimensions_recovers_band(angle, width):
    half = 90 * np.exp(-1j * np.radians(angle))
    crack = measure_band(compute_segment_distance(120 + 120j - half, 120 + 120j + half), width)
    assert crack.length == pytest.approx(180, rel=0.04)
    assert crack.mean_width == pytest.approx(width, abs=0.6)
    assert crack.max_width == pytest.approx(width, abs=0.9)
    assert abs((crack.orientation - angle + 90) % 180 - 90) < 1


def test_compute_dimensions_measures_ring_circumference():
    y, x = np.indices((200, 200))
    crack = measure_band(np.abs(np.hypot(x - 100, y - 100) - 70), 4)
    assert crack.length == pytest.approx(2 * np.pi * 70, rel=0.02)


def test_compute_dimensions_adds_branch_length_only():
    main, branch = (
        compute_segment_distance(20 + 60j, 220 + 60j),
        compute_segment_distance(120 + 60j, 120 + 140j),
    )
    crack = measure_band(np.minimum(main, branch), 5)
    assert len(trace_crack(list_points(np.minimum(main, branch) < 2.5), None).lines) == 2
    assert crack.length == pytest.approx(280, rel=0.02)
    assert crack.max_width == pytest.approx(5, abs=0.5)


def test_compute_dimensions_finds_maximum_of_wedge():
    y, x = np.indices((60, 400))
    coverage = np.clip((3 + x / 50) / 2 + 0.5 - abs(y - 30), 0, 1)
    crack = measure_points(list_points(coverage > 0.5), (200 - 120 * coverage).astype(np.uint8))
    assert crack.length == pytest.approx(400, abs=2)
    assert (crack.mean_width, crack.max_width) == pytest.approx((7, 11), abs=0.5)


def test_compute_dimensions_ignores_mask_width():
    distance = compute_segment_distance(20 + 30j, 220 + 190j)
    grey = (190 - 150 * np.clip(3.5 - distance, 0, 1)).astype(np.uint8)
    for half in (2, 3, 5):
        assert measure_points(list_points(distance < half), grey).mean_width == pytest.approx(
            6, abs=0.3
        )


def test_compute_dimensions_has_no_width_without_dip():
    crack = measure_points(
        list_points(compute_segment_distance(20 + 30j, 220 + 30j) < 2),
        np.full((240, 240), 90, "u1"),
    )
    assert (crack.mean_width, crack.max_width) == (None, None)


@given(st.integers(0, 1000), st.floats(0.3, 1))
def test_compute_dimensions_accepts_any_region(seed, density):
    rng = np.random.default_rng(seed)
    for region in extract_regions(np.where(rng.random((32, 32)) < density**4, 3.0, -3.0)):
        crack = measure_points(region.points, rng.integers(0, 256, (32, 32), np.uint8))
        assert np.isfinite([crack.length, crack.mean_width or 0, crack.max_width or 0]).all()
        assert 0 <= crack.orientation < 180


def test_extract_regions_bridges_gap_and_drops_speck():
    logits = np.full((100, 300), -5.0)
    logits[80:83, 10:40] = 5
    assert select_cracks(extract_regions(logits), 40) == []
    logits[20:23, 10:100] = logits[20:23, 108:200] = logits[20:23, 230:290] = 5
    assert [np.ptp(r.points[:, 0]) for r in select_cracks(extract_regions(logits), 40)] == [
        189,
        59,
        29,
    ]


def test_extract_regions_fills_small_holes():
    logits = np.full((80, 300), -5.0)
    logits[30:46, 20:280] = 5
    for left in range(40, 260, 20):
        logits[35:41, left : left + 8] = -5
    (region,) = extract_regions(logits)
    assert len(region.points) == 16 * 260


@pytest.mark.parametrize("blur", [0.5, 1])
@pytest.mark.parametrize(("width", "contrast"), [(0.25, 0.8), (1, 0.8), (3, 0.2)])
def test_compute_dimensions_bounds_unresolved_width(width, contrast, blur):
    distance = compute_segment_distance(20 + 30j, 220 + 190j)
    coverage = np.clip(width / 2 + 0.5 - distance, 0, min(width, 1))
    grey = cv2.GaussianBlur(180 * (1 - contrast * coverage), (0, 0), blur)
    grey = (grey + np.random.default_rng(0).normal(0, 3, grey.shape)).astype(np.uint8)
    trace = trace_crack(list_points(distance < 1.6), grey)
    crack = compute_dimensions(trace, min_width_px=max(2, 2.355 * blur))
    assert crack.width_is_upper_bound
    assert width - 0.2 <= crack.max_width <= max(width, 2) + 1


def test_compute_dimensions_measures_light_crack():
    distance = compute_segment_distance(20 + 30j, 220 + 190j)
    grey = (120 + 70 * np.clip(3.5 - distance, 0, 1)).astype(np.uint8)
    assert measure_points(list_points(distance < 3), grey).mean_width == pytest.approx(6, abs=0.5)


@given(st.floats(0.5, 2), st.floats(0.5, 2), st.floats(-0.5, 0.5))
def test_compute_dimensions_follows_affine_map(x_scale, y_scale, shear):
    grey = np.full((40, 100), 200, np.uint8)
    grey[18:23] = 40
    matrix = np.array([[x_scale, shear, 3], [0, y_scale, 7], [0, 0, 1]])
    crack = compute_dimensions(trace_crack(list_points(grey < 100), grey), matrix)
    assert (crack.length, crack.mean_width) == pytest.approx((100 * x_scale, 5 * y_scale), rel=0.02)
