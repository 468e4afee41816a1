import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from undersight import InputError
from undersight.geometry import Camera, compute_pose_error, make_pose, transform_points
from undersight.geometry.alignment import PoseOptimizer
from undersight.geometry.poses import validate_pose

MATRIX = [[500, 0, 315], [0, 510, 245], [0, 0, 1]]
WIDE = Camera(MATRIX, [-0.3, 0.1, 0, 0, 0], (480, 640))
vectors = st.tuples(*[st.floats(-1, 1)] * 3).map(np.array)


def test_project_matches_brown_model():
    radial_factor = 1 - 0.3 * 0.25 + 0.1 * 0.25**2
    expected = [315 + 500 * 0.3 * radial_factor, 245 + 510 * 0.4 * radial_factor]
    assert WIDE.project([60, 80, 200]) == pytest.approx(expected)


@given(st.floats(0, 639), st.floats(0, 479))
def test_unproject_inverts_project(x, y):
    assert WIDE.project(300 * WIDE.unproject([x, y])) == pytest.approx([x, y], abs=0.01)


def test_resize_to_preserves_image_corners():
    ray = WIDE.remove_distortion().unproject([639.5, -0.5])
    assert WIDE.remove_distortion().resize_to((120, 320)).project(ray) == pytest.approx(
        [319.5, -0.5]
    )


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        ((np.zeros((3, 3)), None, (4, 4)), "matrix"),
        ((MATRIX, [0.1], (4, 4)), "distortion"),
        ((MATRIX, None, (4, 4, 3)), "shape"),
    ],
)
def test_camera_rejects_invalid_arguments(arguments, name):
    with pytest.raises(InputError, match=name):
        Camera(*arguments)


@given(vectors, vectors)
def test_make_pose_matches_scipy(rotation, shift):
    pose = make_pose(rotation, shift)
    assert transform_points(pose, [1, 2, 3]) == pytest.approx(
        Rotation.from_rotvec(rotation).apply([1, 2, 3]) + shift
    )
    expected = np.linalg.norm(shift), np.degrees(np.linalg.norm(rotation))
    assert compute_pose_error(pose, np.eye(4)) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("pose", [np.diag([1, 1, -1, 1]), np.diag([2, 2, 2, 1]), np.eye(3)])
def test_validate_pose_rejects_mirror_and_scale(pose):
    with pytest.raises(InputError, match="pose"):
        validate_pose(pose)


@given(vectors, vectors)
def test_pose_optimizer_converges_to_true_pose(rotation, shift):
    camera, points = WIDE.remove_distortion(), np.random.default_rng(0).uniform(-50, 50, (20, 3))
    true, pose = (
        make_pose(0.2 * rotation, 20 * shift + [0, 0, 400]),
        make_pose([0] * 3, [0, 0, 400]),
    )
    for _ in range(6):
        optimizer, camera_points = PoseOptimizer(pose, np.zeros(3)), transform_points(pose, points)
        shifts = camera.project(transform_points(true, points)) - camera.project(camera_points)
        optimizer.add_point_constraints(camera, camera_points, shifts, np.ones(20))
        pose = optimizer.solve_pose(rotation_sigma=1, translation_sigma=100)
    assert max(compute_pose_error(pose, true)) < 1e-3
