"""Estimate the thermal camera's clock offset from the rig's own motion.

At the correct offset, the thermal frames are static on the device's surface. Thermal cameras
have a latency of 0.1 s or more, and two videos seldom start together.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from undersight.core.frames import Frames
from undersight.geometry.calibration import Rig
from undersight.geometry.views import get_camera_position, normalize_vectors
from undersight.handheld.fusion.observations import INTERPOLATION, Observation
from undersight.handheld.fusion.projection import Projector, remap_image
from undersight.handheld.fusion.surface import DeviceSurface


@dataclass(frozen=True)
class SynchronizationParameters:
    """The grid and the thresholds of the offset search."""

    max_offset_s: float = 3.0
    coarse_step_s: float = 0.03
    fine_step_s: float = 0.003
    pair_count: int = 24
    min_pair_count: int = 6
    pair_interval_s: float = 0.2  # the rig moves in that time, but temperatures hardly change
    point_count: int = 500
    min_point_count: int = 20
    min_view_cosine: float = 0.5
    min_motion_px: float = 1.5
    max_repeat_count: int = 60
    min_ratio_to_median: float = 1.5  # of the cost at most offsets over that at the best
    min_ratio_to_zero: float = 1.03  # and of the cost at zero offset


SYNCHRONIZATION = SynchronizationParameters()


@dataclass(frozen=True)
class ClockOffset:
    """The `seconds` to add to the thermal times, or None if they cannot be estimated."""

    seconds: float | None
    rig_moved: bool


def estimate_clock_offset(
    observations: Sequence[Observation],
    frames: Frames,
    times: NDArray,
    surface: DeviceSurface,
    rig: Rig,
) -> ClockOffset:
    """Return the offset that best aligns pairs of thermal frames on the device's surface."""
    tracked = [observation for observation in observations if observation.track.pose is not None]
    if (
        len(tracked) < SYNCHRONIZATION.min_pair_count
        or len(times) < 2 * SYNCHRONIZATION.min_pair_count
    ):
        return ClockOffset(None, False)
    pose_times = np.array([observation.time for observation in tracked])
    poses = rig.pose @ np.array([observation.track.pose for observation in tracked])
    # Without image motion of the device's centre, the offset is unobservable and harmless.
    centres = poses[:, :3] @ np.append(surface.device.centre, 1)
    moved = bool(
        np.ptp(rig.thermal.remove_distortion().project(centres), axis=0).max()
        > SYNCHRONIZATION.min_motion_px
    )
    pairs = _select_frame_pairs(frames, times, pose_times) if moved else []
    if len(pairs) < SYNCHRONIZATION.min_pair_count:
        return ClockOffset(None, moved)
    projector, atlas = Projector(rig.thermal), surface.get_atlas(60 * 80)
    surface_points, normals = atlas.points.reshape(-1, 3), atlas.normals.reshape(-1, 3)
    order = np.random.default_rng(0).permutation(len(surface_points))

    def compute_pair_costs(pair: Sequence[tuple[float, NDArray]], offsets: NDArray) -> NDArray:
        camera_position = get_camera_position(
            poses[min(np.searchsorted(pose_times, pair[0][0]), len(pose_times) - 1)]
        )
        facing = (
            np.einsum("ij,ij->i", normals, normalize_vectors(camera_position - surface_points))
            > SYNCHRONIZATION.min_view_cosine
        )
        points = surface_points[order[facing[order]][: SYNCHRONIZATION.point_count]]
        if len(points) < SYNCHRONIZATION.min_point_count:
            return np.full(len(offsets), np.nan)
        points, samples = np.vstack([points.T, np.ones(len(points), np.float32)]), []
        for time, image in pair:
            interpolated, valid = _interpolate_poses(pose_times, poses, time + offsets)
            camera_points = np.ascontiguousarray((interpolated @ points).swapaxes(1, 2))
            values = remap_image(image, projector.project(camera_points, np.eye(4))[0], smooth=True)
            values = normalize_vectors(values - values.mean(axis=1, keepdims=True))
            samples.append(np.where(valid[:, None], values, np.nan))
        return np.log(np.square(samples[0] - samples[1]).sum(axis=1) + 1e-6)

    def compute_costs(offsets: NDArray) -> NDArray:
        pair_costs = np.ma.masked_invalid([compute_pair_costs(pair, offsets) for pair in pairs])
        mean = (pair_costs - np.ma.median(pair_costs, axis=1)[:, None]).mean(axis=0).filled(np.inf)
        return np.where(
            pair_costs.count(axis=0) >= max(SYNCHRONIZATION.min_pair_count, len(pairs) / 3),
            mean,
            np.inf,
        )

    step = SYNCHRONIZATION.coarse_step_s
    step_count = round(SYNCHRONIZATION.max_offset_s / step)
    coarse = step * np.arange(-step_count, step_count + 1)
    coarse_costs = compute_costs(coarse)
    best = int(coarse_costs.argmin())
    if coarse_costs[best] > -np.log(SYNCHRONIZATION.min_ratio_to_median) or best in (
        0,
        len(coarse) - 1,
    ):
        return ClockOffset(None, moved)
    fine = np.append(0, coarse[best] + np.arange(-step, step, SYNCHRONIZATION.fine_step_s))
    fine_costs = compute_costs(fine)
    fine_costs[0] -= np.log(SYNCHRONIZATION.min_ratio_to_zero)
    return ClockOffset(round(float(fine[fine_costs.argmin()]), 3), moved)


def _select_frame_pairs(
    frames: Frames, times: NDArray, pose_times: NDArray
) -> list[list[tuple[float, NDArray]]]:
    """Return pairs of (time, smoothed frame), evenly spaced over the tracked frames."""

    def find_first_occurrence(index: int) -> int:  # a repeat was exposed at that time
        earliest = max(0, index - SYNCHRONIZATION.max_repeat_count)
        while index > earliest and np.array_equal(frames[index], frames[index - 1]):
            index -= 1
        return index

    pairs = []
    sample_times = pose_times[
        np.linspace(0, len(pose_times) - 1, SYNCHRONIZATION.pair_count).astype(int)
    ]
    for start in np.unique(np.searchsorted(times, sample_times).clip(0, len(times) - 2)).tolist():
        later = int(
            np.clip(
                np.searchsorted(times, times[start] + SYNCHRONIZATION.pair_interval_s),
                0,
                len(times) - 1,
            )
        )
        if (indices := [find_first_occurrence(start), find_first_occurrence(later)])[0] != indices[
            1
        ]:
            pairs.append([(float(times[index]), _smooth_frame(frames[index])) for index in indices])
    return pairs


def _smooth_frame(frame: NDArray) -> NDArray:
    values = np.array(frame, np.float32)
    finite = np.isfinite(values)
    values = np.where(finite, values - (np.median(values[finite]) if finite.any() else 0), 0)
    return cv2.GaussianBlur(values.astype(np.float32), (0, 0), max(frame.shape) / 200)


def _interpolate_poses(
    pose_times: NDArray, poses: NDArray, times: NDArray
) -> tuple[NDArray, NDArray]:
    """Return (n, 3, 4) poses, interpolated element-wise as steps are small, and their validity."""
    after = np.searchsorted(pose_times, times).clip(1, len(pose_times) - 1)
    steps = pose_times[after] - pose_times[after - 1]
    fraction = (times - pose_times[after - 1]) / steps
    valid = (fraction >= 0) & (fraction <= 1) & (steps <= INTERPOLATION.max_step_s)
    fraction = fraction.clip(0, 1)[:, None, None]
    blend = (1 - fraction) * poses[after - 1, :3] + fraction * poses[after, :3]
    return blend.astype(np.float32), valid
