"""Register one image onto another: features or a correlation search, then ECC refinement.

Coordinates are (x, y) with pixel centres at integers. A registration that the images do not
support has a ``failure``; it is never returned as if it had succeeded.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from undersight.core.errors import InputError
from undersight.geometry.planar_motion import (
    MIN_POINT_COUNTS,
    Motion,
    compute_matrix_scale,
    fit_motion,
    map_points,
)
from undersight.geometry.registration_signal import (
    RegistrationParameters,
    RegistrationSignal,
    build_signal,
    measure_agreement,
    search_translation,
    to_grey,
)

__all__ = ["ImageRegistration", "RegistrationParameters", "register_images", "register_points"]

_ECC_MOTIONS = {
    "translation": cv2.MOTION_TRANSLATION,
    "rigid": cv2.MOTION_EUCLIDEAN,
    "similarity": cv2.MOTION_AFFINE,
    "affine": cv2.MOTION_AFFINE,
    "homography": cv2.MOTION_HOMOGRAPHY,
}
_ECC_TERMINATION = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 30, 1e-5)
_MIN_SIDE_PX = 16
_MAX_SCALE = 32.0
_MAX_KEYPOINTS = 2000
_RATIO_TEST = 0.8  # Lowe (2004)
_MIN_INLIER_COUNT = 6
_INLIER_DISTANCE_PX = 3.0
_OUTLIER_SIGMAS = 3.0


@dataclass(frozen=True, eq=False)
class ImageRegistration:
    """The transform from a moving image to a fixed image.

    Attributes
    ----------
    matrix : (3, 3), which maps homogeneous (x, y) of the moving image to the fixed image.
    failure : why the registration must not be used, or None.
    correlation : of the two band-passed images in their overlap.
    significance : the correlation in standard errors, from independent blocks of the overlap.
    overlap_fraction : the overlap, as a fraction of the smaller image.
    residual_px : for `register_points`, the RMS distance between the pairs.
    """

    matrix: np.ndarray
    failure: str | None = None
    correlation: float | None = None
    significance: float | None = None
    overlap_fraction: float | None = None
    residual_px: float | None = None

    @property
    def scale(self) -> float:
        """Pixels of the fixed image per pixel of the moving image."""
        return compute_matrix_scale(self.matrix)

    @property
    def rotation_deg(self) -> float:
        """The rotation from the x axis towards the y axis."""
        (xx, xy), (yx, yy) = self.matrix[:2, :2]
        return math.degrees(math.atan2(yx - xy, xx + yy))

    def invert(self) -> "ImageRegistration":
        """The registration from the fixed image to the moving image."""
        inverse = np.linalg.inv(self.matrix)
        return replace(self, matrix=inverse / inverse[2, 2])

    def warp_image(self, image: np.ndarray, shape: Sequence[int]) -> np.ndarray:
        """Resample the moving image, or a map of it, on the fixed image's (rows, columns).

        A floating-point image is interpolated and is NaN outside its view. Any other type is taken
        as labels: it gets the nearest value, and 0 outside.
        """
        size = (shape[1], shape[0])
        coverage = np.ones(image.shape[:2], np.uint8)
        is_inside = cv2.warpPerspective(coverage, self.matrix, size, flags=cv2.INTER_NEAREST) > 0
        is_float = image.dtype.kind == "f"
        warped = cv2.warpPerspective(
            image.astype(np.float32),
            self.matrix,
            size,
            flags=cv2.INTER_LINEAR if is_float else cv2.INTER_NEAREST,
            borderMode=cv2.BORDER_REPLICATE,
        ).astype(image.dtype)
        warped[~is_inside] = np.nan if is_float else 0
        return warped


def register_points(
    fixed_points: np.ndarray, moving_points: np.ndarray, motion: Motion = "homography"
) -> ImageRegistration:
    """Fit a transform to (n, 2) point pairs by least squares.

    Raises
    ------
    InputError : the shapes differ, a value is not finite, or there are too few pairs.

    >>> pairs = np.array([[(2, 1), (22, 1)], [(0, 0), (10, 0)]])
    >>> round(register_points(*pairs, "similarity").scale, 6)
    2.0
    """
    fixed, moving = np.asarray(fixed_points, float), np.asarray(moving_points, float)
    if (
        fixed.shape != moving.shape
        or fixed.shape[1:] != (2,)
        or not np.isfinite(fixed + moving).all()
    ):
        raise InputError(
            f"expected two finite (n, 2) arrays, but got {fixed.shape}, {moving.shape}"
        )
    if len(fixed) < (min_count := MIN_POINT_COUNTS[motion]):
        raise InputError(f"motion {motion!r} needs {min_count} point pairs, but got {len(fixed)}")
    if (matrix := fit_motion(moving, fixed, motion)) is None:
        return ImageRegistration(np.eye(3), "the points coincide or are collinear")
    residuals = np.linalg.norm(map_points(matrix, moving) - fixed, axis=1)
    return ImageRegistration(matrix, residual_px=float(np.sqrt(np.mean(residuals**2))))


def register_images(
    fixed_image: np.ndarray,
    moving_image: np.ndarray,
    motion: Motion = "similarity",
    *,
    initial_matrix: np.ndarray | None = None,
    parameters: RegistrationParameters | None = None,
) -> ImageRegistration:
    """Find the transform that maps ``moving_image`` onto ``fixed_image``.

    Gain, offset and smooth illumination may differ, as may local content such as a defect.

    Parameters
    ----------
    fixed_image, moving_image : (rows, columns) or (rows, columns, channels), of any sizes. NaN
        marks pixels to ignore.
    motion : "translation", "rigid", "similarity" (with scale), "affine" or "homography".
    initial_matrix : an approximate (3, 3) transform, which is tried first. Give it for a periodic
        pattern, where several transforms fit equally well.
    parameters : the filter, the search and the thresholds for a failure.

    Returns
    -------
    The registration. Check its ``failure`` before using its matrix.

    Examples
    --------
    >>> scene = cv2.GaussianBlur(np.random.default_rng(0).random((90, 90)), (0, 0), 2)
    >>> registration = register_images(scene[:80, :80], scene[3:83, 7:87], "translation")
    >>> registration.failure, registration.matrix[:2, 2].round().tolist()
    (None, [7.0, 3.0])
    """
    if motion not in _ECC_MOTIONS:
        raise InputError(f"motion must be one of {', '.join(_ECC_MOTIONS)}, but got {motion!r}")
    parameters = parameters or RegistrationParameters()
    fixed, moving = to_grey(fixed_image), to_grey(moving_image)
    if min(*fixed.shape, *moving.shape) < _MIN_SIDE_PX:
        return ImageRegistration(np.eye(3), f"an image is under {_MIN_SIDE_PX} px on a side")
    attempts = [ImageRegistration(np.eye(3), "the images have no pattern in common")]
    for matrix in _propose_matrices(fixed, moving, motion, initial_matrix, parameters):
        attempt = _refine_matrix(fixed, moving, matrix, motion, parameters)
        if attempt is None:
            continue
        attempts.append(attempt)
        if not attempt.failure and (attempt.correlation or 0) >= parameters.sufficient_correlation:
            break
    return max(attempts, key=lambda attempt: (not attempt.failure, attempt.significance or 0))


def _propose_matrices(
    fixed: np.ndarray,
    moving: np.ndarray,
    motion: Motion,
    initial_matrix: np.ndarray | None,
    parameters: RegistrationParameters,
) -> Iterator[np.ndarray]:
    """Starting points for the refinement, cheapest first."""
    if initial_matrix is not None:
        yield np.asarray(initial_matrix, float)
    base_scale = 1.0 if initial_matrix is None else compute_matrix_scale(initial_matrix)
    factor = min(1.0, parameters.search_side_px / max(fixed.shape))
    fixed_signal = build_signal(fixed, factor, parameters)
    searches = []
    for scale in parameters.search_scales:
        moving_signal = build_signal(moving, factor * base_scale * scale, parameters)
        score, shift = search_translation(fixed_signal, moving_signal, parameters)
        searches.append((score, np.linalg.inv(fixed_signal.matrix) @ shift @ moving_signal.matrix))
    yield max(searches, key=lambda search: search[0])[1]
    signals = [
        build_signal(image, min(1.0, parameters.max_side_px / max(image.shape)), parameters)
        for image in (fixed, moving)
    ]
    if (matrix := _match_features(signals[0], signals[1], motion)) is not None:
        yield np.linalg.inv(signals[0].matrix) @ matrix @ signals[1].matrix


def _match_features(
    fixed: RegistrationSignal, moving: RegistrationSignal, motion: Motion
) -> np.ndarray | None:
    """SIFT matches with RANSAC, which allows any rotation and scale."""
    detector = cv2.SIFT.create(_MAX_KEYPOINTS, enable_precise_upscale=True)
    (fixed_keypoints, fixed_descriptors), (moving_keypoints, moving_descriptors) = (
        detector.detectAndCompute(cv2.convertScaleAbs(signal.values, None, 40, 128), signal.mask)
        for signal in (fixed, moving)
    )
    if min(len(fixed_keypoints), len(moving_keypoints)) < _MIN_INLIER_COUNT:
        return None
    pairs = [
        (moving_keypoints[best.queryIdx].pt, fixed_keypoints[best.trainIdx].pt)
        for best, second in cv2.BFMatcher().knnMatch(moving_descriptors, fixed_descriptors, k=2)
        if best.distance < _RATIO_TEST * second.distance
    ]
    if len(pairs) < _MIN_INLIER_COUNT:
        return None
    source, target = np.array(pairs).transpose(1, 0, 2).copy()
    estimators = {"homography": cv2.findHomography, "affine": cv2.estimateAffine2D}
    matrix, inliers = estimators.get(motion, cv2.estimateAffinePartial2D)(  # type: ignore[operator]
        source, target, method=cv2.RANSAC, ransacReprojThreshold=_INLIER_DISTANCE_PX
    )
    if matrix is None or np.count_nonzero(inliers) < _MIN_INLIER_COUNT:
        return None
    return fit_motion(source[inliers.ravel() > 0], target[inliers.ravel() > 0], motion)


def _refine_matrix(
    fixed: np.ndarray,
    moving: np.ndarray,
    matrix: np.ndarray,
    motion: Motion,
    parameters: RegistrationParameters,
) -> ImageRegistration | None:
    """Maximise the correlation from coarse to fine (Evangelidis and Psarakis, 2008)."""
    scale = compute_matrix_scale(matrix)
    if not 1 / _MAX_SCALE < scale < _MAX_SCALE:
        return None
    # Neither image is enlarged much, since the band-pass filter would then see no detail in it.
    max_side = max(*fixed.shape, *(scale * side for side in moving.shape))
    finest = min(1.0, 1.2 / scale, parameters.max_side_px / max_side)
    level_count = 1 + max(0, math.ceil(math.log2(finest * max_side / parameters.search_side_px)))
    for level in reversed(range(level_count)):
        fixed_signal = build_signal(fixed, finest / 2**level, parameters)
        moving_signal = build_signal(moving, scale * finest / 2**level, parameters)
        warp = moving_signal.matrix @ np.linalg.inv(fixed_signal.matrix @ matrix)
        try:
            warp = _maximize_ecc(fixed_signal, moving_signal, warp, motion, fixed_signal.mask)
            if level == 0:
                mask = _mask_outliers(fixed_signal, moving_signal.warp(warp, fixed_signal))
                warp = _maximize_ecc(fixed_signal, moving_signal, warp, motion, mask)
        except cv2.error:  # no convergence
            return None
        warped = moving_signal.warp(warp, fixed_signal)
        overlap = np.argwhere((fixed_signal.mask & warped.mask)[::4, ::4])[:, ::-1] * 4.0
        fitted = fit_motion(
            map_points(np.linalg.inv(moving_signal.matrix) @ warp, overlap),
            map_points(np.linalg.inv(fixed_signal.matrix), overlap),
            motion,
        )
        if fitted is None:
            return None
        matrix = fitted
    warp = moving_signal.matrix @ np.linalg.inv(fixed_signal.matrix @ matrix)
    agreement = measure_agreement(fixed_signal, moving_signal, warp, parameters)
    return ImageRegistration(matrix, *agreement)


def _maximize_ecc(
    fixed: RegistrationSignal,
    moving: RegistrationSignal,
    warp: np.ndarray,
    motion: Motion,
    fixed_mask: np.ndarray,
) -> np.ndarray:
    """Refine ``warp``, which maps the fixed signal's pixels to the moving signal's."""
    row_count = 3 if motion == "homography" else 2
    start = (warp / warp[2, 2])[:row_count].astype(np.float32)
    refined = np.eye(3)
    refined[:row_count] = cv2.findTransformECCWithMask(
        fixed.values,
        moving.values,
        fixed_mask,
        moving.mask,
        start,
        _ECC_MOTIONS[motion],
        _ECC_TERMINATION,
        1,
    )[1]
    return refined


def _mask_outliers(fixed: RegistrationSignal, warped: RegistrationSignal) -> np.ndarray:
    """The fixed mask without the areas that only one image shows."""
    is_shared = (fixed.mask & warped.mask) > 0
    if not is_shared.any():
        return fixed.mask
    residual = cv2.GaussianBlur((fixed.values - warped.values) ** 2 * is_shared, (0, 0), 2)
    return fixed.mask & (residual <= _OUTLIER_SIGMAS**2 * np.mean(residual[is_shared]) / 2)
