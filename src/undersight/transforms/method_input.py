"""The input of every method: validated frames and times, cropped to the region of interest."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from undersight.core.errors import InputError
from undersight.core.frames import Frames, crop_frames
from undersight.core.maps import Maps
from undersight.core.recording import to_frames
from undersight.core.roi import Region, resolve_roi
from undersight.core.tiles import OutputT, Plan, plan_weighted_sums, run_plan

RELATIVE_TIME_TOLERANCE = 1e-9


@dataclass(eq=False)
class MethodInput:
    """A recording, cropped to the bounding box of the region of interest.

    Attributes
    ----------
    frames : the cropped frames.
    times : seconds, or frame numbers from 1 if ``time_unit`` is "frames".
    roi_mask : bool (rows, columns), the pixels of the box to use; None for all.
    box : the row and column slices of the crop in a frame of ``full_shape``.
    baseline : an image that methods subtract from every frame, which avoids a copy; or None.
    unit : the unit of the values.
    frame_weights : each frame's factor in the principal components; None for equal weights.
    """

    frames: Frames
    times: np.ndarray
    time_unit: str
    roi_mask: np.ndarray | None
    box: tuple[slice, slice]
    full_shape: tuple[int, ...]
    baseline: np.ndarray | None = None
    unit: str = ""
    frame_weights: np.ndarray | None = None

    @classmethod
    def from_frames(
        cls, frames: Any, times: ArrayLike | None = None, roi: Region | None = None
    ) -> Self:
        """Validate a method's arguments. Raises InputError for invalid frames, times or roi."""
        frames = to_frames(frames)
        rows, columns, roi_mask = resolve_roi(roi, frames.shape[1:])
        timestamps = np.arange(1.0, len(frames) + 1) if times is None else np.asarray(times, float)
        if timestamps.shape != (len(frames),):
            raise InputError(f"times: got {timestamps.size} times for {len(frames)} frames")
        if not np.isfinite(timestamps).all() or (np.diff(timestamps) < 0).any():
            raise InputError("times must be finite and must not decrease")
        if len(timestamps) > 1 and timestamps[0] == timestamps[-1]:
            raise InputError(f"times must increase, but all are {timestamps[0]:g}")
        return cls(
            frames if roi is None else crop_frames(frames, slice(None), rows, columns),
            timestamps,
            "frames" if times is None else "s",
            roi_mask,
            (rows, columns),
            frames.shape[1:],
        )

    def require_frames(self, min_count: int, purpose: str) -> None:
        """Raise InputError if there are fewer than ``min_count`` frames."""
        if (count := len(self.frames)) < min_count:
            raise InputError(f"{purpose} needs at least {min_count} frames, but got {count}")

    def select_positive_times(self, min_count: int, purpose: str) -> np.ndarray:
        """Return the mask of frames after time zero, which need ``min_count`` distinct times."""
        is_positive = self.times > 0
        if (count := len(np.unique(self.times[is_positive]))) < min_count:
            raise InputError(
                f"{purpose} needs at least {min_count} frames with times above zero "
                f"(time counts from the heating), but got {count}"
            )
        return is_positive

    def sum_frames(self, weights: np.ndarray) -> Plan[np.ndarray]:
        """Compute weighted sums of the frames minus the baseline, NaN outside the region."""
        images = yield from plan_weighted_sums(self.frames, weights, self.baseline)
        if self.roi_mask is not None:
            images[:, ~self.roi_mask] = np.nan
        return images

    def build_maps(
        self, images: np.ndarray, names: list[str], units: str | Sequence[str] = ""
    ) -> Maps:
        """Embed images of the box in float32 maps of the full frame, NaN outside the region."""
        images = images.astype(np.float32, copy=False).reshape(len(names), *self.frames.shape[1:])
        if self.roi_mask is not None:
            images[:, ~self.roi_mask] = np.nan
        if images.shape[1:] != self.full_shape:
            full_images = np.full((len(images), *self.full_shape), np.nan, np.float32)
            full_images[:, self.box[0], self.box[1]] = images
            images = full_images
        return Maps(images, names, [units] * len(names) if isinstance(units, str) else list(units))

    def run_method(self, plan: Callable[..., Plan[OutputT]], *options: Any) -> OutputT:
        """Run ``plan(self, *options)`` over the frames."""
        return run_plan(self.frames, plan(self, *options), "Transforming")


def check_count(name: str, value: int, minimum: int, maximum: int, reason: str = "") -> None:
    """Raise InputError unless ``value`` is an integer from ``minimum`` to ``maximum``."""
    if not isinstance(value, int | np.integer) or not minimum <= value <= maximum:
        raise InputError(
            f"{name} must be a whole number from {minimum} to {maximum}{reason}, but got {value!r}"
        )


def check_times(name: str, values: ArrayLike, first: float, last: float, unit: str) -> np.ndarray:
    """Return ``values`` as a flat array. Raises InputError unless all are in [first, last]."""
    times = np.asarray(values, float).ravel()
    low, high = first * (1 - RELATIVE_TIME_TOLERANCE), last * (1 + RELATIVE_TIME_TOLERANCE)
    if not (times.size and np.all((times >= low) & (times <= high))):
        raise InputError(f"{name} must lie from {first:g} to {last:g} {unit}, but got {times}")
    return times


def make_numbered_names(prefix: str, count: int, start: int = 1) -> list[str]:
    """Return ``count`` map names such as "PC 1"."""
    return [f"{prefix} {number}" for number in range(start, start + count)]
