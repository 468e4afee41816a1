import cv2
import numpy as np
import pytest

from undersight.core.errors import InputError
from undersight.geometry.planar_motion import map_points
from undersight.geometry.registration import (
    RegistrationParameters,
    register_images,
    register_points,
)

SHAPE = (120, 160)
CORNERS = np.array([(30.0, 20), (130, 20), (130, 100), (30, 100)])


def draw_scene(seed):
    rng = np.random.default_rng(seed)
    scene = np.zeros((500, 500), np.float32)
    for _ in range(900):
        box = (rng.uniform(0, 500, 2), rng.uniform(5, 30, 2), rng.uniform(0, 180))
        cv2.ellipse(scene, box, rng.uniform(1, 2), -1)
    return cv2.GaussianBlur(scene, (0, 0), 1)


def render_view(scene, matrix, seed):
    """The view whose pixels ``matrix`` maps to those of the central view, under its own lamp."""
    rng = np.random.default_rng(seed)
    to_scene = np.array([[1, 0, 170], [0, 1, 190], [0, 0, 1]]) @ matrix
    flags = cv2.WARP_INVERSE_MAP | cv2.INTER_CUBIC
    view = cv2.warpPerspective(scene, to_scene, SHAPE[::-1], flags=flags)
    lamp = np.exp(np.tensordot(rng.uniform(-0.004, 0.004, 2), np.indices(SHAPE), 1))
    return rng.uniform(1, 50) * (view * lamp + rng.normal(0, 0.02, SHAPE))


def build_matrix(shift, rotation_deg=0.0, scale=1.0, tilt=0.0):
    matrix = np.vstack([cv2.getRotationMatrix2D((80, 60), -rotation_deg, scale), [tilt, 0, 1]])
    matrix[:2, 2] += shift
    return matrix


@pytest.mark.parametrize(
    ("motion", "expected"),
    [
        ("translation", build_matrix((-20.3, 9.6))),
        ("rigid", build_matrix((3, -2), 1)),
        ("rigid", build_matrix((126, 4), 3)),
        ("similarity", build_matrix((5, 4), -2, 1.06)),
        ("similarity", build_matrix((5, 4), 130, 0.7)),
        ("affine", build_matrix((5, 4), 4) @ np.diag([1.05, 0.97, 1])),
        ("homography", build_matrix((5, 4), 8, 1.1, 8e-4)),
    ],
)
def test_register_images_recovers_transform(motion, expected):
    scene = draw_scene(0)
    fixed, moving = render_view(scene, np.eye(3), 1), render_view(scene, expected, 2)
    fixed[50:70, 60:80] *= 3
    moving[:15, 100:] = np.nan
    registration = register_images(fixed, moving, motion)
    assert registration.failure is None
    errors = map_points(registration.matrix, CORNERS) - map_points(expected, CORNERS)
    assert np.abs(errors).max() < 0.5


def test_register_images_matches_edges_across_modalities():
    scene, expected = draw_scene(3), build_matrix((6, -4), 1, 1.25)
    fixed = render_view(scene, np.eye(3), 1)
    moving = render_view(2 - np.abs(scene - 1.2), expected, 2)
    parameters = RegistrationParameters(is_multimodal=True, search_scales=(1, 1.1, 1.2, 1.3))
    registration = register_images(fixed, moving, parameters=parameters)
    assert registration.failure is None
    assert (registration.scale, registration.rotation_deg) == pytest.approx((1.25, 1), rel=0.2)
    errors = map_points(registration.matrix, CORNERS) - map_points(expected, CORNERS)
    assert np.abs(errors).max() < 1


@pytest.mark.parametrize("kind", ["unrelated", "flat", "noise", "missing", "stripes", "one spot"])
def test_register_images_reports_failure(kind):
    rng = np.random.default_rng(0)
    noise, (y, x) = rng.normal(0, 0.02, (2, *SHAPE)), np.indices(SHAPE)
    fixed, moving = {
        "unrelated": lambda: [render_view(draw_scene(seed), np.eye(3), 0) for seed in (1, 2)],
        "flat": lambda: np.ones((2, *SHAPE)),
        "noise": lambda: noise,
        "missing": lambda: noise * np.nan,
        "stripes": lambda: noise + np.sin(x / 4) * np.sin(x / 17),
        "one spot": lambda: noise + [np.hypot(x - shift, y - 50) < 6 for shift in (40, 110)],
    }[kind]()
    assert register_images(fixed, moving).failure


def test_warp_image_keeps_labels_and_marks_outside():
    registration = register_points([(2, 1)], [(0, 0)], "translation")
    labels = np.arange(1, 13, dtype=np.uint16).reshape(3, 4)
    assert registration.warp_image(labels, (3, 4)).tolist()[1] == [0, 0, 1, 2]
    assert np.isnan(registration.invert().warp_image(labels * 1.0, (3, 4))).sum() == 8


def test_register_points_validates_pairs():
    expected = build_matrix((5, 4), 8, 1.1, 8e-4)
    registration = register_points(map_points(expected, CORNERS), CORNERS)
    assert registration.matrix == pytest.approx(expected, abs=1e-4)
    assert register_points(CORNERS, np.outer(range(4), (1, 2))).failure
    with pytest.raises(InputError, match="needs 4 point pairs"):
        register_points(CORNERS[:3], CORNERS[:3])
