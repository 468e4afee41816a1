"""Transforms of the image plane as 3×3 matrices, with pixel centres at integer (x, y)."""

import math
from collections.abc import Sequence
from typing import Literal

import cv2
import numpy as np

Motion = Literal["translation", "rigid", "similarity", "affine", "homography"]

MIN_POINT_COUNTS = {"translation": 1, "rigid": 2, "similarity": 2, "affine": 3, "homography": 4}
_MAX_CONDITION_NUMBER = 1e4  # of the linear part


def map_points(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Apply ``matrix`` to (n, 2) points."""
    mapped = np.asarray(points, float) @ matrix[:, :2].T + matrix[:, 2]
    return mapped[:, :2] / mapped[:, 2:]


def compute_matrix_scale(matrix: np.ndarray) -> float:
    """The linear magnification at the origin."""
    return math.sqrt(abs(np.linalg.det(matrix / matrix[2, 2])))


def build_resize_matrix(source_shape: Sequence[int], target_shape: Sequence[int]) -> np.ndarray:
    """The transform of ``cv2.resize`` between two (rows, columns) shapes."""
    y_scale, x_scale = np.divide(target_shape[:2], source_shape[:2])
    return np.array([[x_scale, 0, (x_scale - 1) / 2], [0, y_scale, (y_scale - 1) / 2], [0, 0, 1]])


def fit_motion(source: np.ndarray, target: np.ndarray, motion: Motion) -> np.ndarray | None:
    """The least-squares transform between (n, 2) points, or None if they do not determine one.

    >>> fit_motion(np.array([[0.0, 0]]), np.array([[3.0, 4]]), "translation")[:2, 2].tolist()
    [3.0, 4.0]
    """
    if len(source) < MIN_POINT_COUNTS[motion] or not np.isfinite(source + target).all():
        return None
    centred_source, centred_target = source - source.mean(axis=0), target - target.mean(axis=0)
    if np.linalg.matrix_rank(centred_source) < min(MIN_POINT_COUNTS[motion] - 1, 2):
        return None
    matrix: np.ndarray = np.eye(3)
    if motion == "homography":
        matrix = cv2.findHomography(source, target)[0]
        if matrix is None:
            return None
    else:
        if motion == "affine":
            matrix[:2, :2] = np.linalg.lstsq(centred_source, centred_target)[0].T
        elif motion != "translation":
            # As complex numbers, a similarity is one multiplication.
            before, after = centred_source @ (1, 1j), centred_target @ (1, 1j)
            factor = np.vdot(before, after) / np.vdot(before, before)
            factor = np.exp(1j * np.angle(factor)) if motion == "rigid" else factor
            matrix[:2, :2] = [[factor.real, -factor.imag], [factor.imag, factor.real]]
        matrix[:2, 2] = target.mean(axis=0) - matrix[:2, :2] @ source.mean(axis=0)
    return matrix if np.linalg.cond(matrix[:2, :2]) < _MAX_CONDITION_NUMBER else None
