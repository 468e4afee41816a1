"""Per-frame tracking results, and their interpolation to the time of a thermal frame."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import attrgetter

import cv2
import numpy as np
from numpy.typing import NDArray

from undersight.geometry import make_pose
from undersight.handheld.tracking.types import Track


@dataclass(frozen=True)
class InterpolationParameters:
    """Time limits of pose interpolation, in seconds."""

    simultaneous_s: float = 0.004
    max_step_s: float = 0.25  # over a longer step, hand motion is not linear
    max_extrapolation_s: float = 0.03  # from the nearer end of a longer step
    occlusion_hold_s: float = 0.3


INTERPOLATION = InterpolationParameters()
_get_time = attrgetter("time")


@dataclass(frozen=True, eq=False)
class Observation:
    """The track at `time`, with the depth map of occluders from `OcclusionDetector`, if any."""

    time: float
    track: Track
    occluder_depth: NDArray | None = None


def interpolate_observation(observations: Sequence[Observation], time: float) -> Observation | None:
    """Return the observation at `time`, or None unless both adjacent frames have a pose."""
    observation = _interpolate_adjacent(observations, time)
    if observation is None or observation.occluder_depth is not None:
        return observation
    # A hand just off the device in the colour view can still occlude it in the thermal view.
    hold = INTERPOLATION.occlusion_hold_s
    start, stop = (bisect_left(observations, time + dt, key=_get_time) for dt in (-hold, hold))
    window = (observations[index] for index in range(start, stop))
    occluded = [other for other in window if other.occluder_depth is not None]
    if not occluded:
        return observation
    nearest = min(occluded, key=lambda other: abs(other.time - time))
    return replace(observation, occluder_depth=nearest.occluder_depth)


def _interpolate_adjacent(observations: Sequence[Observation], time: float) -> Observation | None:
    index = bisect_left(observations, time, key=_get_time)
    adjacent = [observations[k] for k in (index - 1, index) if 0 <= k < len(observations)]
    if not adjacent:
        return None
    nearest = min(adjacent, key=lambda other: abs(other.time - time))
    distance_s = abs(nearest.time - time)
    if distance_s <= INTERPOLATION.simultaneous_s:
        return None if nearest.track.lost else nearest
    before, after = adjacent[0], adjacent[-1]
    start, end, step = before.track.pose, after.track.pose, after.time - before.time
    if start is None or end is None or not step:
        return None
    if step > INTERPOLATION.max_step_s and distance_s > INTERPOLATION.max_extrapolation_s:
        return None
    fraction = (time - before.time) / step
    rotation = cv2.Rodrigues(end[:3, :3] @ start[:3, :3].T)[0] * fraction
    translation = start[:3, 3] + fraction * (end[:3, 3] - start[:3, 3])
    track = Track(
        make_pose(cv2.Rodrigues(rotation)[0] @ start[:3, :3], translation),
        min(before.track.confidence, after.track.confidence),
        tuple(dict.fromkeys(before.track.covered + after.track.covered)),
    )
    depths = [other.occluder_depth for other in adjacent if other.occluder_depth is not None]
    return Observation(time, track, np.min(depths, axis=0) if depths else None)
