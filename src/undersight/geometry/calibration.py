"""Calibrate a colour camera and a thermal camera that are fixed together."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from undersight.core.errors import InputError
from undersight.geometry.calibration_target import CalibrationTarget
from undersight.geometry.camera import Camera
from undersight.geometry.poses import Pose, make_pose, transform_points


@dataclass(frozen=True)
class RigFitParameters:
    """Thresholds of the rig fit."""

    max_error_ratio: float = (
        0.95  # a richer lens model must gain this; extra terms extrapolate badly
    )
    max_order_error_spacings: float = 0.35  # RMS error of a pair whose points correspond
    outlier_median_ratio: float = 3.0  # a pair with this multiple of the median error is dropped
    min_outlier_error_px: float = 0.3
    fold_count: int = 5


_PARAMETERS = RigFitParameters()
MIN_PAIR_COUNT = 5

PointPair = tuple[np.ndarray, np.ndarray]  # the target's (points, 2) in a colour and a thermal view

_RADIAL = cv2.CALIB_ZERO_TANGENT_DIST | cv2.CALIB_FIX_K3
_LENS_MODEL_FLAGS = (
    _RADIAL | cv2.CALIB_FIX_K2,
    _RADIAL,
    cv2.CALIB_FIX_K3,
    0,
)  # k1; k2; p1 and p2; k3

_TERMINATION_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 60, 1e-7)


@dataclass(frozen=True, eq=False)
class Rig:
    """Two cameras. ``pose`` (4×4, mm) takes points from the colour camera to the thermal one."""

    colour: Camera
    thermal: Camera
    pose: Pose


@dataclass(eq=False)
class LensFit:
    """One camera fitted to its views: the RMS ``errors`` in pixels and the board's ``poses``."""

    camera: Camera
    flags: int
    errors: np.ndarray
    poses: list[Pose]
    focal_relative_error: float  # the focal length's standard error over its value


@dataclass(eq=False)
class RigFit:
    """A fitted rig, each pair's RMS error in thermal pixels, and the inlier mask `used`.

    `errors` estimates the target pose from the colour view alone and projects it into the
    thermal view, as tracking does. `held_out` does the same with a rig fitted without that pair.
    """

    rig: Rig
    used: np.ndarray
    errors: np.ndarray
    held_out: np.ndarray
    pairs: list[PointPair]


def fit_lens(
    target: CalibrationTarget, views: Sequence[np.ndarray], shape: tuple[int, int]
) -> LensFit:
    """Fit the simplest adequate OpenCV lens model.

    Parameters
    ----------
    target : the calibration target.
    views : the detected (points, 2) pixels of each view.
    shape : the image's (rows, columns).

    Returns
    -------
    The camera, with per-view errors and target poses.

    Raises
    ------
    InputError : if the views do not constrain the intrinsics.
    """
    best = _fit_lens_model(target, views, shape, _LENS_MODEL_FLAGS[0])
    for flags in _LENS_MODEL_FLAGS[1:]:
        candidate = _fit_lens_model(target, views, shape, flags)
        if compute_rms(candidate.errors) < _PARAMETERS.max_error_ratio * compute_rms(best.errors):
            best = candidate
    return best


def _fit_lens_model(
    target: CalibrationTarget, views: Sequence[np.ndarray], shape: tuple[int, int], flags: int
) -> LensFit:
    rows, columns = shape
    # OpenCV's initialisation fails on near-frontal views, which most hand-held views are.
    focal = float(max(shape))
    initial_matrix = np.array(
        [[focal, 0, (columns - 1) / 2], [0, focal, (rows - 1) / 2], [0, 0, 1]]
    )
    _, matrix, distortion, rotations, translations, standard_errors, _, errors = (
        cv2.calibrateCameraExtended(
            [target.points] * len(views),
            views,
            (columns, rows),
            initial_matrix,
            np.zeros(5),
            flags=flags | cv2.CALIB_USE_INTRINSIC_GUESS,
            criteria=_TERMINATION_CRITERIA,
        )
    )
    poses = [make_pose(*vectors) for vectors in zip(rotations, translations, strict=True)]
    relative_error = float(standard_errors.ravel()[0] / matrix[0, 0])
    return LensFit(
        _make_camera(matrix, distortion, shape), flags, errors.ravel(), poses, relative_error
    )


def _make_camera(matrix: np.ndarray, distortion: np.ndarray, shape: tuple[int, int]) -> Camera:
    if not (np.isfinite(matrix).all() and matrix.diagonal().min() > 0):
        raise InputError(
            "the views do not constrain the intrinsics; tilt the board in more directions"
        )
    return Camera(matrix, distortion, shape)


def estimate_target_pose(target: CalibrationTarget, points: np.ndarray, camera: Camera) -> Pose:
    """Return the target's pose from its detected `points` (n, 2)."""
    arguments = target.points, points, camera.matrix, camera.distortion
    _, rotation, translation = cv2.solvePnP(*arguments, flags=cv2.SOLVEPNP_SQPNP)
    return make_pose(*cv2.solvePnPRefineLM(*arguments, rotation, translation))


def predict_thermal_points(
    target: CalibrationTarget, colour_points: np.ndarray, rig: Rig
) -> np.ndarray:
    """Project the target into the thermal view, using the pose from the colour view alone."""
    pose = rig.pose @ estimate_target_pose(target, colour_points, rig.colour)
    return rig.thermal.project(transform_points(pose, target.points))


def compute_rms(errors: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(errors))))


def _compute_pair_errors(
    target: CalibrationTarget, pairs: Sequence[PointPair], rig: Rig
) -> np.ndarray:
    residuals = (predict_thermal_points(target, colour, rig) - thermal for colour, thermal in pairs)
    return np.array([compute_rms(np.linalg.norm(residual, axis=1)) for residual in residuals])


def match_point_order(
    target: CalibrationTarget, pairs: Sequence[PointPair], colour: Camera, thermal: Camera
) -> tuple[list[PointPair], np.ndarray]:
    """Reorder each thermal view's points to match its colour view; also return an inlier mask.

    A rotationally symmetric target makes each pair ambiguous. The in-plane angle between the two
    images is nearly constant across pairs, which leaves one choice for the whole rig; only the
    correct one lets a single thermal pose explain targets at several positions.
    """
    orders = target.list_symmetric_orders()

    def get_heading(points: np.ndarray) -> complex:
        direction = complex(*target.estimate_axes(points)[0])
        return direction / abs(direction)

    rotations = np.array(
        [[get_heading(t[order]) / get_heading(c) for order in orders] for c, t in pairs]
    )
    mean_rotation = np.exp(1j * np.angle((rotations[:, 0] ** len(orders)).sum()) / len(orders))
    boards = np.array(
        [transform_points(estimate_target_pose(target, c, colour), target.points) for c, _ in pairs]
    )
    spacings = [
        target.spacing * abs(np.linalg.det(target.estimate_axes(t))) ** 0.5 for _, t in pairs
    ]
    candidates = []
    for step in range(len(orders)):
        nearest = (rotations / mean_rotation / np.exp(2j * np.pi * step / len(orders))).real.argmax(
            axis=1
        )
        thermal_points = np.array([t[orders[k]] for (_, t), k in zip(pairs, nearest, strict=True)])
        candidates.append(
            (_compute_consensus_errors(boards, thermal_points, thermal) / spacings, thermal_points)
        )
    errors, thermal_points = min(
        candidates, key=lambda candidate: np.minimum(candidate[0], 1).sum()
    )
    return [
        (c, t) for (c, _), t in zip(pairs, thermal_points, strict=True)
    ], errors < _PARAMETERS.max_order_error_spacings


def _compute_consensus_errors(
    boards: np.ndarray, thermal_points: np.ndarray, camera: Camera
) -> np.ndarray:
    """Return each view's RMS error under the least-median-of-errors camera pose."""

    def compute_view_errors(views: np.ndarray) -> np.ndarray:
        _, rotation, translation = cv2.solvePnP(
            boards[views].reshape(-1, 3),
            thermal_points[views].reshape(-1, 2),
            camera.matrix,
            camera.distortion,
            flags=cv2.SOLVEPNP_SQPNP,
        )
        residuals = (
            camera.project(transform_points(make_pose(rotation, translation), boards))
            - thermal_points
        )
        return np.sqrt(np.square(residuals).sum(axis=2).mean(axis=1))

    rng = np.random.default_rng(0)
    trials = (compute_view_errors(rng.permutation(len(thermal_points))[:3]) for _ in range(30))
    errors = min(trials, key=np.median)
    return compute_view_errors(errors <= 2 * np.median(errors))


def fit_rig(
    target: CalibrationTarget,
    pairs: Sequence[PointPair],
    is_consistent: np.ndarray,
    colour: LensFit,
    thermal: LensFit,
) -> RigFit:
    """Jointly refine both lenses and the extrinsics from the output of `match_point_order`.

    Zhang, "A flexible new technique for camera calibration", IEEE PAMI 22 (2000), through
    OpenCV.
    """
    pairs, used = list(pairs), is_consistent
    cameras, flags = (colour.camera, thermal.camera), colour.flags & thermal.flags

    def select_pairs(mask: np.ndarray) -> list[PointPair]:
        return [pairs[index] for index in np.flatnonzero(mask)]

    for rounds_left in reversed(range(8)):
        rig = _fit_stereo(target, select_pairs(used), *cameras, flags)
        errors = _compute_pair_errors(target, pairs, rig)
        is_inlier = errors < max(
            _PARAMETERS.outlier_median_ratio * float(np.median(errors[used])),
            _PARAMETERS.min_outlier_error_px,
        )
        if not rounds_left or (is_inlier == used).all() or is_inlier.sum() < MIN_PAIR_COUNT:
            break
        used = is_inlier
    held_out = errors.copy()  # a dropped pair is held out already
    fold = np.where(used, (np.cumsum(used) - 1) * _PARAMETERS.fold_count // used.sum(), -1)
    for fold_index in range(_PARAMETERS.fold_count):
        training_pairs = select_pairs(used & (fold != fold_index))
        colour_fit = _fit_lens_model(
            target, [c for c, _ in training_pairs], cameras[0].shape, colour.flags
        )
        thermal_fit = _fit_lens_model(
            target, [t for _, t in training_pairs], cameras[1].shape, thermal.flags
        )
        fold_rig = _fit_stereo(target, training_pairs, colour_fit.camera, thermal_fit.camera, flags)
        held_out[fold == fold_index] = _compute_pair_errors(
            target, select_pairs(fold == fold_index), fold_rig
        )
    return RigFit(rig, used, errors, held_out, pairs)


def _fit_stereo(
    target: CalibrationTarget, pairs: list[PointPair], colour: Camera, thermal: Camera, flags: int
) -> Rig:
    fitted = cv2.stereoCalibrate(
        [target.points] * len(pairs),
        [c for c, _ in pairs],
        [t for _, t in pairs],
        colour.matrix.copy(),
        colour.distortion.copy(),
        thermal.matrix.copy(),
        thermal.distortion.copy(),
        colour.shape[::-1],
        flags=flags | cv2.CALIB_USE_INTRINSIC_GUESS,
        criteria=_TERMINATION_CRITERIA,
    )
    return Rig(
        _make_camera(fitted[1], fitted[2], colour.shape),
        _make_camera(fitted[3], fitted[4], thermal.shape),
        make_pose(fitted[5], fitted[6]),
    )
