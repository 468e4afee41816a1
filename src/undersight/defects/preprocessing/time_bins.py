"""Reduction of a recording to mean images over time bins, which is all that detection reads."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from undersight.core.errors import InputError
from undersight.core.frames import Frames
from undersight.core.tiles import apply_along_time
from undersight.defects.preprocessing.slots import BIN_COUNT, assign_slots
from undersight.preprocess.bad_pixels import fill_pixels, find_dead_pixels
from undersight.preprocess.drift import find_drift, remove_drift
from undersight.preprocess.heating import Heating, find_heating

LOG_BIN_COUNT = 32
LOG_BIN_RATIO = 1.6**0.5  # so the bins span 1/1845 of the duration to all of it
MAX_EQUAL_NEIGHBOUR_FRACTION = 0.6
MIN_UNMEASURED_WIDTH_PX = 5  # a narrower dead area is interpolated from its neighbours


@dataclass(eq=False)
class BinnedRecording:
    """Mean images of the usable frames after the onset of the excitation.

    Attributes
    ----------
    images : (used bins, rows, columns), less the baseline if there is one. After an excitation by
        cooling they are negated, so that they always show a rise.
    bins : the index of each image among the log-spaced bins or the network's time slots.
    counts : the number of frames that each image averages.
    elapsed : their mean time since the onset.
    lamp_fraction : the fraction of them in which the lamp was on.
    duration : the time from the onset to the last binned frame.
    baseline : the mean of the pre-excitation frames, or None.
    is_dead : pixels without a measurement, which hold their nearest neighbour's values.
    is_valid : the pixels that take part in statistics and detection.
    drift_px : the largest movement of the camera that was removed.
    """

    images: np.ndarray
    bins: np.ndarray
    counts: np.ndarray
    elapsed: np.ndarray
    lamp_fraction: np.ndarray
    duration: float
    baseline: np.ndarray | None
    is_dead: np.ndarray
    is_valid: np.ndarray
    drift_px: float
    heating: Heating

    @property
    def shape(self) -> tuple[int, int]:
        return self.images.shape[1], self.images.shape[2]

    @property
    def time_bin_count(self) -> int:
        """The number of leading images that are bins in time, and not lock-in components."""
        return int(np.searchsorted(self.bins, BIN_COUNT)) if self.has_lock_in else len(self.bins)

    @property
    def has_lock_in(self) -> bool:
        return self.heating.periodic and bool(self.bins[-1] == BIN_COUNT + 1)

    def resize_to(self, shape: tuple[int, int]) -> "BinnedRecording":
        """Return the recording with fewer pixels, each the mean of the valid ones under it."""

        def downscale_image(image: np.ndarray) -> np.ndarray:
            return cv2.resize(image, shape[::-1], interpolation=cv2.INTER_AREA)

        valid = self.is_valid.astype(np.float32)
        coverage = downscale_image(valid)

        def average_valid(image: np.ndarray) -> np.ndarray:
            return downscale_image(image * valid) / np.maximum(coverage, 1e-6)

        resample = downscale_image if self.is_valid.all() else average_valid
        return replace(
            self,
            images=np.array([resample(image) for image in self.images]),
            baseline=None if self.baseline is None else resample(self.baseline),
            is_dead=downscale_image(self.is_dead.astype(np.float32)) > 0.5,
            is_valid=coverage >= min(0.5, coverage.max()),
        )

    def crop_to(self, window: tuple[slice, slice]) -> "BinnedRecording":
        """Return a view of the rows and columns in ``window``."""
        return replace(
            self,
            images=self.images[:, *window],
            baseline=None if self.baseline is None else self.baseline[window],
            is_dead=self.is_dead[window],
            is_valid=self.is_valid[window],
        )


def select_usable_frames(heating: Heating, elapsed: np.ndarray) -> np.ndarray:
    """Return the frames that measure the response to the excitation.

    Raises
    ------
    InputError : if there is none.
    """
    is_usable = (elapsed > 0) & ~(heating.saturated | heating.blank | heating.outlier)
    is_usable[: heating.cold.stop if heating.end > heating.onset else heating.peak] = False
    is_usable[heating.cooling.stop :] = False
    if not is_usable.any():
        raise InputError("every frame after the heating is saturated; widen the camera's range")
    is_new = is_usable & ~heating.repeated
    return is_new if is_new.any() else is_usable


def bin_frames(
    frames: Frames, times: np.ndarray | None, heating: Heating | None = None
) -> BinnedRecording:
    """Average the usable frames into bins that are evenly spaced in the logarithm of time."""
    heating = heating or find_heating(frames, times)
    elapsed = (np.arange(len(frames), dtype=float) if times is None else times) - heating.onset
    is_usable = select_usable_frames(heating, elapsed)
    duration = float(elapsed[is_usable][-1])
    steps_back = np.log(duration / elapsed[is_usable]) / np.log(LOG_BIN_RATIO)
    indices = np.full(len(frames), -1)
    indices[is_usable] = np.maximum(LOG_BIN_COUNT - 1 - steps_back.astype(int), 0)
    bins, counts = np.unique(indices[is_usable], return_counts=True)
    weights = (indices == bins[:, None]) / counts[:, None]
    return _average_frames(frames, heating, elapsed, weights, bins, counts, duration, len(bins))


def bin_frames_into_slots(
    frames: Frames, times: np.ndarray | None, heating: Heating
) -> BinnedRecording:
    """Average the usable frames into the network's time slots."""
    elapsed = (np.arange(len(frames), dtype=float) if times is None else times) - heating.onset
    slots = assign_slots(
        elapsed, select_usable_frames(heating, elapsed), heating.level, heating.period
    )
    bins = np.flatnonzero(slots.counts)
    binned = _average_frames(
        frames,
        heating,
        elapsed,
        slots.weights[bins],
        bins,
        slots.counts[bins],
        slots.duration,
        int(np.searchsorted(bins, BIN_COUNT)),
    )
    binned.elapsed = slots.times[bins] * slots.duration
    return binned


def _average_frames(
    frames: Frames,
    heating: Heating,
    elapsed: np.ndarray,
    weights: np.ndarray,
    bins: np.ndarray,
    counts: np.ndarray,
    duration: float,
    time_bin_count: int,
) -> BinnedRecording:
    """Apply ``weights`` in one pass, interpolate dead pixels, and remove the camera's drift."""
    is_baseline = np.zeros(len(frames), bool)
    is_baseline[heating.cold] = ~(heating.blank | heating.outlier)[heating.cold]
    has_baseline = bool(is_baseline.any())
    rows = np.vstack([is_baseline / is_baseline.sum(), weights]) if has_baseline else weights
    images = apply_along_time(frames, heating.sign * rows)
    is_dead = find_dead_pixels(frames) | np.isnan(images[0])
    if is_dead.all():
        raise InputError("no pixel has a value in every frame")
    fill_pixels(images, is_dead)
    baseline = images[0].copy() if has_baseline else None
    rises = images[len(rows) - len(weights) :]
    in_time = images[: len(rows) - len(weights) + time_bin_count]
    is_banded = _has_banding(frames[int(np.flatnonzero(weights[time_bin_count - 1])[-1])])
    shifts = np.zeros((len(in_time), 2)) if is_banded else find_drift(in_time)
    rises[:time_bin_count] = _stabilize_images(rises[:time_bin_count], baseline, shifts)
    kernel = np.ones((MIN_UNMEASURED_WIDTH_PX, MIN_UNMEASURED_WIDTH_PX))
    return BinnedRecording(
        images=rises,
        bins=bins,
        counts=counts,
        elapsed=weights @ elapsed,
        lamp_fraction=weights @ (elapsed <= heating.end - heating.onset),
        duration=duration,
        baseline=baseline,
        is_dead=is_dead,
        is_valid=cv2.morphologyEx(is_dead.astype(np.uint8), cv2.MORPH_OPEN, kernel) == 0,
        drift_px=float(np.hypot(*shifts.T).max()),
        heating=heating,
    )


def _has_banding(frame: np.ndarray) -> bool:
    """Return whether quantization leaves contours, whose motion would pass for the camera's."""
    return bool((frame[:, 1:] == frame[:, :-1]).mean() > MAX_EQUAL_NEIGHBOUR_FRACTION)


def _stabilize_images(
    images: np.ndarray, baseline: np.ndarray | None, shifts: np.ndarray
) -> np.ndarray:
    """Return the images less the baseline, whose shift is the first, and moved back."""
    if baseline is None:
        return remove_drift(images, shifts)
    if shifts.any():
        # A baseline shows the sensor's pattern, which is fixed, or the scene's, which moves.
        subtracted_first = remove_drift(images[-1:] - baseline, shifts[-1:])[0]
        moved_first = remove_drift(images[-1:], shifts[-1:])[0] - baseline
        if (
            cv2.Laplacian(moved_first, cv2.CV_32F).std()
            < cv2.Laplacian(subtracted_first, cv2.CV_32F).std()
        ):
            return remove_drift(images, shifts[1:]) - baseline
    images -= baseline
    return remove_drift(images, shifts[1:])
