"""Drift-free tracking of a flat board by aligning every frame to its photo."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from undersight.core.errors import InputError
from undersight.geometry import Pose, make_pose, transform_points
from undersight.geometry.alignment import PoseOptimizer, compute_tukey_weights
from undersight.handheld.device.model import Device
from undersight.handheld.tracking.initialization.feature_matching import SiftReference
from undersight.handheld.tracking.measurement.optical_flow import compute_flow, predict_pose
from undersight.handheld.tracking.types import LOST, SearchBox, Track, TrackingFrame

_PATCH_SIDE_PX = 13


@dataclass(frozen=True)
class PlanarTrackerParameters:
    """Thresholds of the planar tracker. Pixels are those of the working scale."""

    max_area_px: int = 90_000  # of the visible board
    patch_count: int = 150  # on the visible board
    min_corner_quality: float = 0.002
    min_correlation: float = 0.6
    min_visible_cell_count: int = 12  # of a 24×24 grid
    min_match_count: int = 8
    min_inlier_count: int = 14
    min_inlier_fraction: float = 0.3
    max_residual_px: float = 2.0
    max_sigma_px: float = 2.0  # at the corners of the visible board
    max_error_ratio: float = 1.3  # of the second planar solution over the best
    max_depth_error: float = 0.1  # relative
    component_weight: float = 0.15  # components stand above the board, so they show parallax
    thorough_search_interval_frames: int = 5
    max_square_log_aspect: float = 0.03
    max_self_correlation: float = 0.8  # of the photo with its rotated copy


_PARAMETERS = PlanarTrackerParameters()


@dataclass(eq=False)
class _PhotoLevel:
    """The photo at one scale, and its patches."""

    image: NDArray
    to_mm: NDArray  # 3×3, from (x, y, 1) in pixels
    pixels: NDArray
    points: NDArray
    weights: NDArray


class PlanarTracker:
    """Locates patches of the photo in the rectified frame, and fits a robust pose."""

    def __init__(self, device: Device, warnings: list[str]) -> None:
        assert device.photo is not None and device.size_mm is not None
        self.device, self.warnings, self.size = device, warnings, np.array(device.size_mm)
        self.photo = cv2.cvtColor(device.photo, cv2.COLOR_RGB2GRAY)
        self.levels: dict[int, _PhotoLevel] = {}
        cells = (np.indices((24, 24)).reshape(2, -1).T + 0.5) / 24
        self.grid = np.column_stack([cells * self.size, np.zeros(len(cells))])
        corners = device.vertices[device.faces]
        component_corners = [
            corners[device.face_components == k] for k in range(len(device.component_names))
        ]
        bounds = [
            [array.min(axis=(0, 1))[:2], array.max(axis=(0, 1))[:2]] for array in component_corners
        ]
        self.bounds = np.reshape(bounds, (-1, 2, 2))
        full_view = self._get_level(np.sqrt(_PARAMETERS.max_area_px / self.size.prod()))
        if len(full_view.points) < 2 * _PARAMETERS.min_inlier_count:
            raise InputError(
                "the board's photo has too little detail to be found in a frame; "
                "take a sharper one, or give a mesh"
            )
        if _is_rotationally_symmetric(full_view.image):
            warnings.append(
                "The board's photo is rotationally symmetric, so its components may be confused. "
                "Mark one corner and retake the photo."
            )
        self.reference = SiftReference(
            self.photo,
            (0, 0, self.photo.shape[1], self.photo.shape[0]),
            self._unproject_photo_pixels,
        )
        self.anchors = full_view.points

    def start_track(self, frame: TrackingFrame, pose: Pose) -> Track:
        """Start tracking from a pose that may be several pixels off."""
        track = self._align_photo(frame, pose, levels=2)
        return track if track.pose is None else self._align_photo(frame, track.pose, levels=1)

    def update_track(self, previous: TrackingFrame, frame: TrackingFrame, pose: Pose) -> Track:
        """Track from `pose` in `previous` to `frame`."""
        anchors = self.anchors[:: max(1, len(self.anchors) // 30)]
        pose = predict_pose(previous, frame, pose, anchors)
        track = self._align_photo(frame, pose, levels=1)
        return self.start_track(frame, pose) if track.lost else track

    def detect_device(
        self,
        frame: TrackingFrame,
        boxes: Iterable[SearchBox],
        last_pose: Pose | None,
        lost_frame_count: int,
    ) -> Track:
        """Search the frame after `lost_frame_count` consecutive failures."""
        for pose in self._iter_hypotheses(
            frame,
            boxes,
            thorough=lost_frame_count % _PARAMETERS.thorough_search_interval_frames == 0,
        ):
            if not (track := self.start_track(frame, pose)).lost:
                return track
        # The frame may be too blurred for SIFT. Require many inliers: circuits repeat.
        track = LOST if last_pose is None else self.start_track(frame, last_pose)
        return track if track.confidence > 2 * _PARAMETERS.min_inlier_fraction else LOST

    def _unproject_photo_pixels(self, pixels: NDArray) -> NDArray:
        mm = (pixels + 0.5) * self.size / self.photo.shape[::-1]
        return np.column_stack([mm, np.zeros(len(mm))])

    def _iter_hypotheses(
        self, frame: TrackingFrame, boxes: Iterable[SearchBox], thorough: bool
    ) -> Iterator[Pose]:
        rows, columns = frame.camera.shape
        full_view = (0, 0, columns, rows)
        searches = [*((box, 400) for box in boxes), (full_view, 320)]
        if thorough:
            searches.append((full_view, 1000))
        for box, side in searches:
            points, pixels = self.reference.match_features(frame.grey, box, side)
            if (pose := _estimate_planar_pose(frame, points, pixels, 4.0, None)) is not None:
                yield pose

    def _align_photo(self, frame: TrackingFrame, pose: Pose, levels: int) -> Track:
        camera = frame.camera
        camera_points = transform_points(pose, self.grid)
        if pose[:3, 2] @ pose[:3, 3] <= 0:  # seen from behind
            return LOST
        in_view = (camera_points[:, 2] > 1) & frame.contains_pixels(camera.project(camera_points))
        if in_view.sum() < _PARAMETERS.min_visible_cell_count:
            return LOST
        max_pixels_per_mm = np.sqrt(_PARAMETERS.max_area_px / (self.size.prod() * in_view.mean()))
        level = self._get_level(
            min(max_pixels_per_mm, camera.focal[0] / camera_points[in_view, 2].mean())
        )
        camera_points = transform_points(pose, level.points)
        expected = (camera_points[:, 2] > 1) & frame.contains_pixels(
            camera.project(camera_points), _PATCH_SIDE_PX / 2
        )
        if expected.sum() < _PARAMETERS.min_inlier_count:
            return LOST
        to_frame = camera.matrix @ pose[:3, [0, 1, 3]] @ level.to_mm
        pixels, is_matched = _find_patches(frame, level, to_frame, expected, levels)
        points, weights = level.points[expected], level.weights[expected]
        pixel_scale = max(
            1.0, level.to_mm[0, 0] * camera.focal[0] / camera_points[expected, 2].mean()
        )
        initial_pose = _estimate_planar_pose(
            frame, points[is_matched], pixels[is_matched], 1.5 * pixel_scale, pose
        )
        if initial_pose is None:
            return LOST
        pose, optimizer = self._fit_pose(
            frame,
            initial_pose,
            points[is_matched],
            pixels[is_matched],
            weights[is_matched],
            pixel_scale,
        )
        camera_points = transform_points(pose, points)
        is_inlier = is_matched & (
            np.hypot(*(pixels - camera.project(camera_points)).T)
            < _PARAMETERS.max_residual_px * pixel_scale
        )
        inlier_fraction = float(weights[is_inlier].sum() / weights.sum())
        sigma_mm = max(
            optimizer.estimate_sigma(camera_points, axis).max() for axis in np.eye(3)[:2]
        )
        if (
            is_inlier.sum() < _PARAMETERS.min_inlier_count
            or inlier_fraction < _PARAMETERS.min_inlier_fraction
            or sigma_mm * camera.focal[0] / camera_points[:, 2].mean()
            > _PARAMETERS.max_sigma_px * pixel_scale
            or self._has_depth_conflict(frame, camera_points[is_inlier])
        ):
            return LOST
        self.anchors = points[is_inlier]
        return Track(pose, inlier_fraction, self._list_occluded_components(points, is_matched))

    def _fit_pose(
        self,
        frame: TrackingFrame,
        pose: Pose,
        points: NDArray,
        pixels: NDArray,
        weights: NDArray,
        pixel_scale: float,
    ) -> tuple[Pose, PoseOptimizer]:
        measured = frame.sample_depth(pixels)
        surface = frame.camera.unproject(pixels) * measured[:, None]
        for cutoff in (4.0, 2.0, 1.5, 1.2):
            camera_points = transform_points(pose, points)
            shifts = pixels - frame.camera.project(camera_points)
            robust_weights = weights * compute_tukey_weights(
                np.hypot(*shifts.T), cutoff * pixel_scale
            )
            optimizer = PoseOptimizer(pose, self.device.centre)
            optimizer.add_point_constraints(
                frame.camera, camera_points, shifts, robust_weights / (0.4 * pixel_scale) ** 2
            )
            if frame.depth is not None:
                noise, normal = frame.estimate_depth_sigma(optimizer.pivot[2]), pose[:3, 2]
                residuals = (surface - camera_points) @ normal
                robust_weights[measured <= 0] = 0
                robust_weights *= compute_tukey_weights(residuals, 2 * cutoff * noise) / noise**2
                optimizer.add_plane_constraints(camera_points, normal, residuals, robust_weights)
            pose = optimizer.solve_pose(rotation_sigma=0.3, translation_sigma=100)
        return pose, optimizer

    def _has_depth_conflict(self, frame: TrackingFrame, camera_points: NDArray) -> bool:
        ratios = frame.sample_depth(frame.camera.project(camera_points)) / camera_points[:, 2]
        if (
            np.count_nonzero(ratios) < _PARAMETERS.min_inlier_count
            or abs(np.median(ratios[ratios > 0]) - 1) < _PARAMETERS.max_depth_error
        ):
            return False
        warning = (
            "In some frames the board's estimated distance disagrees with the depth image; "
            "they count as lost. Check the board's size and the depth scale."
        )
        if warning not in self.warnings:
            self.warnings.append(warning)
        return True

    def _list_occluded_components(self, points: NDArray, is_matched: NDArray) -> tuple[str, ...]:
        """List the components with a corner or centre whose nearest patches are all unmatched."""
        low, high = self.bounds[:, 0], self.bounds[:, 1]
        fractions = np.array([[0.5, 0.5], [0.1, 0.1], [0.1, 0.9], [0.9, 0.1], [0.9, 0.9]])
        probes = low[:, None] + fractions * (high - low)[:, None]
        distances = np.hypot(probes[..., :1] - points[:, 0], probes[..., 1:] - points[:, 1])
        nearest = np.argpartition(distances, 4, axis=-1)[..., :4]
        is_occluded = (~is_matched[nearest]).all(axis=-1).any(axis=-1)
        return tuple(self.device.component_names[k] for k in np.flatnonzero(is_occluded))

    def _get_level(self, pixels_per_mm: float) -> _PhotoLevel:
        """Return the cached photo at the nearest of three scales per octave."""
        photo_pixels_per_mm = self.photo.shape[1] / self.size[0]
        index = round(3 * np.log2(np.clip(pixels_per_mm, 40 / self.size.min(), None)))
        index = min(
            index,
            round(
                3
                * np.log2(
                    max(photo_pixels_per_mm, np.sqrt(_PARAMETERS.max_area_px / self.size.prod()))
                )
            ),
        )
        if index not in self.levels:
            size = np.maximum(np.rint(self.size * 2 ** (index / 3)), 8).astype(int)
            interpolation = cv2.INTER_AREA if size[0] < self.photo.shape[1] else cv2.INTER_CUBIC
            grey = cv2.resize(self.photo, size.tolist(), interpolation=interpolation)
            pitch = self.size / size
            to_mm = np.vstack([np.column_stack([np.diag(pitch), pitch / 2]), [0, 0, 1]])
            image = _normalize_contrast(grey)
            pixels = _detect_corners(image)
            mm = (pixels + 0.5) * pitch
            within = (mm[:, None] >= self.bounds[:, 0]) & (mm[:, None] <= self.bounds[:, 1])
            weights = np.where(within.all(axis=2).any(axis=1), _PARAMETERS.component_weight, 1.0)
            points = np.column_stack([mm, np.zeros(len(mm))])
            self.levels[index] = _PhotoLevel(image, to_mm, pixels, points, weights)
        return self.levels[index]


def _normalize_contrast(grey: NDArray) -> NDArray:
    """Return the band-passed image over its local amplitude, as uint8."""
    smooth = cv2.GaussianBlur(grey.astype(np.float32), (5, 5), 1.0)
    detail = smooth - cv2.blur(smooth, (13, 13))
    strength = cv2.blur(np.abs(detail), (21, 21)) + 1.5
    return cv2.convertScaleAbs(np.maximum(detail / strength, -4), alpha=32, beta=128)


def _detect_corners(image: NDArray) -> NDArray:
    """Return the strongest corner (x, y) in each grid cell that has one."""
    cell = max(
        5, round(np.sqrt(min(image.size, _PARAMETERS.max_area_px) / _PARAMETERS.patch_count))
    )
    edge = _PATCH_SIDE_PX // 2 + 1
    quality = cv2.cornerMinEigenVal(image, 7)[edge:-edge, edge:-edge]
    quality = np.pad(quality, [(0, -length % cell) for length in quality.shape])
    cells = quality.reshape(-1, cell, max(quality.shape[1] // cell, 1), cell).swapaxes(1, 2)
    cells = cells.reshape(*cells.shape[:2], cell * cell)
    rows, columns = np.nonzero(cells.max(axis=2) > _PARAMETERS.min_corner_quality)
    cell_row, cell_column = np.divmod(cells[rows, columns].argmax(axis=1), cell)
    return np.column_stack([columns * cell + cell_column, rows * cell + cell_row]) + edge


def _find_patches(
    frame: TrackingFrame, level: _PhotoLevel, to_frame: NDArray, mask: NDArray, levels: int
) -> tuple[NDArray, NDArray[np.bool_]]:
    """Return the frame positions of the patches in `mask`, and which match the photo."""
    pixels = level.pixels[mask]
    low = np.maximum(pixels.min(axis=0) - 2 * _PATCH_SIDE_PX, 0)
    high = pixels.max(axis=0) + 2 * _PATCH_SIDE_PX
    photo, pixels = level.image[low[1] : high[1], low[0] : high[0]], pixels - low
    to_frame = to_frame @ [[1, 0, low[0]], [0, 1, low[1]], [0, 0, 1]]
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    rectified = _normalize_contrast(
        cv2.warpPerspective(
            frame.grey, to_frame, photo.shape[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE
        )
    )
    positions, is_tracked = compute_flow(photo, rectified, pixels, _PATCH_SIDE_PX, levels)
    offsets = np.indices((_PATCH_SIDE_PX, _PATCH_SIDE_PX)).reshape(2, -1).T - _PATCH_SIDE_PX // 2
    patches = []
    for image, centres in ((photo, pixels), (rectified, positions)):
        x, y = ((centres[:, [axis]] + offsets[:, axis]).astype(np.float32) for axis in (0, 1))
        patch = cv2.remap(image, x, y, cv2.INTER_LINEAR).astype(np.float32)
        patch -= patch.mean(axis=1, keepdims=True)
        patches.append(patch / (np.linalg.norm(patch, axis=1, keepdims=True) + 1e-3))
    is_matched = is_tracked & ((patches[0] * patches[1]).sum(axis=1) > _PARAMETERS.min_correlation)
    return cv2.perspectiveTransform(positions[None], to_frame)[0], is_matched


def _estimate_planar_pose(
    frame: TrackingFrame,
    points: NDArray,
    pixels: NDArray,
    tolerance: float,
    prior_pose: Pose | None,
) -> Pose | None:
    """Return the RANSAC pose; of two planar solutions, the one nearer to `prior_pose`."""
    if len(points) < _PARAMETERS.min_match_count:
        return None
    homography, is_inlier = cv2.findHomography(
        points[:, :2], pixels, cv2.USAC_FAST, tolerance, maxIters=500, confidence=0.999
    )
    if homography is None or is_inlier.sum() < _PARAMETERS.min_match_count:
        return None
    inliers = is_inlier.ravel() > 0
    _, rotations, shifts, errors = cv2.solvePnPGeneric(
        points[inliers], pixels[inliers], frame.camera.matrix, np.zeros(5), flags=cv2.SOLVEPNP_IPPE
    )
    poses = [
        make_pose(rotation, shift)
        for rotation, shift, error in zip(rotations, shifts, np.ravel(errors), strict=False)
        if error <= _PARAMETERS.max_error_ratio * np.min(errors)
    ]
    if prior_pose is not None:
        poses.sort(key=lambda pose: -pose[:3, 2] @ prior_pose[:3, 2])
    return poses[0] if poses else None


def _is_rotationally_symmetric(image: NDArray) -> bool:
    square = abs(np.log(image.shape[0] / image.shape[1])) < _PARAMETERS.max_square_log_aspect
    centre_crop = image[6:-6, 6:-6]
    rotated = (
        cv2.resize(np.rot90(image, k), image.shape[::-1]) for k in ((1, 2) if square else (2,))
    )
    return any(
        cv2.matchTemplate(array, centre_crop, cv2.TM_CCOEFF_NORMED).max()
        > _PARAMETERS.max_self_correlation
        for array in rotated
    )
