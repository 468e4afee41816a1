"""Select the frames and pixels of a recording that the methods use."""

from dataclasses import dataclass, field, replace

import numpy as np

from undersight.core.errors import InputError
from undersight.core.frames import Frames, LazyFrames, crop_frames
from undersight.core.recording import Recording
from undersight.core.roi import Region
from undersight.core.tiles import apply_along_time
from undersight.preprocess.bad_pixels import fill_pixels, find_dead_pixels
from undersight.preprocess.heating import Heating, find_heating
from undersight.transforms.method_input import MethodInput

_MIN_FRAME_COUNT = 3
_MIN_COOLING_FRAME_COUNT = 8


@dataclass(eq=False)
class FrameSelection:
    """The usable frames and pixels of a recording.

    Attributes
    ----------
    heated : the unsaturated frames since the heating began, with the baseline to subtract.
    cooling : those after the heating, timed from its end; ``heated`` if there is no cooling.
    heated_levels : the mean of each frame of ``heated``.
    frame_range : the index of the first frame of ``cooling``, and one past its last.
    dead_pixels : pixels that have values but do not respond.
    has_baseline : whether the baseline is measured from pre-excitation frames, not estimated.
    rise_warning : why methods that need the temperature rise are not quantitative, or None.
    """

    heating: Heating
    heated: MethodInput
    cooling: MethodInput
    heated_levels: np.ndarray
    frame_range: tuple[int, int]
    dead_pixels: np.ndarray
    has_baseline: bool
    rise_warning: str | None
    warnings: list[str] = field(default_factory=list)

    def fill_dead_pixels(self, images: np.ndarray) -> None:
        """In full-frame maps, give each dead pixel the value of its nearest usable neighbour."""
        if self.dead_pixels.any() and (usable := self.cooling.roi_mask) is not None:
            cropped = images[:, self.cooling.box[0], self.cooling.box[1]]
            fill_pixels(cropped, ~usable)
            cropped[:, ~usable & ~self.dead_pixels] = np.nan


def select_frames(recording: Recording, roi: Region | None) -> FrameSelection:
    """Find the heating, and exclude saturated and blank frames and dead pixels.

    Raises InputError if too few frames, or no pixels, remain.
    """
    source = MethodInput.from_frames(recording.frames, recording.times, roi)
    source.require_frames(_MIN_FRAME_COUNT, f"{recording.source}: enhancing")
    source.unit = "" if recording.unit == "unknown" else recording.unit
    frames, times, indices = source.frames, source.times, np.arange(len(source.frames))
    heating = find_heating(frames, times)
    warnings = []
    if recording.times is None:
        warnings.append("The frame rate is unknown, so times are in frames; set it with --fps.")

    is_usable = ~(heating.saturated | heating.blank | heating.outlier)
    if excluded_count := np.count_nonzero(~is_usable):
        warnings.append(f"Frames excluded as saturated, blank or outliers: {excluded_count}.")
    if reheated_count := len(frames) - heating.cooling.stop:
        warnings.append(f"Frames excluded because the object is heated again: {reheated_count}.")
        is_usable[-reheated_count:] = False
    heated = np.flatnonzero(is_usable & (times > heating.onset))
    cooling = heated[(heated >= heating.cooling.start) & (times[heated] > heating.end)]
    cooling_origin = heating.end
    if heating.periodic or len(cooling) < min(_MIN_COOLING_FRAME_COUNT, len(heated)):
        cooling, cooling_origin = heated, heating.onset
    if len(cooling) < 2:
        raise InputError(f"{recording.source}: fewer than 2 usable frames follow the heating")

    roi_mask = np.ones(frames.shape[1:], bool) if source.roi_mask is None else source.roi_mask
    is_dead, last_frame = find_dead_pixels(frames), np.asarray(frames[int(cooling[-1])], np.float32)
    dead_pixels, usable_pixels = is_dead & roi_mask & np.isfinite(last_frame), roi_mask & ~is_dead
    if not usable_pixels.any():
        raise InputError(f"{recording.source}: every pixel in the region is dead or missing")
    if dead_pixels.any():
        warnings.append(f"Dead pixels, shown with a neighbour's value: {dead_pixels.sum()}.")

    is_pre_excitation = is_usable & (indices < heating.cold.stop)
    if has_baseline := bool(is_pre_excitation.any()):
        baseline = apply_along_time(frames, is_pre_excitation[None] / is_pre_excitation.sum())[0]
    else:
        ambient = _estimate_ambient(heating, cooling, times, last_frame[usable_pixels])
        baseline = np.full(last_frame.shape, ambient)

    def build_input(frame_indices: np.ndarray, time_origin: float) -> MethodInput:
        return replace(
            source,
            frames=_slice_frames(frames, frame_indices),
            times=times[frame_indices] - time_origin,
            roi_mask=None if usable_pixels.all() else usable_pixels,
            baseline=baseline,
        )

    return FrameSelection(
        heating=heating,
        heated=build_input(heated, heating.onset),
        cooling=build_input(cooling, cooling_origin),
        heated_levels=heating.level[heated],
        frame_range=(int(cooling[0]), int(cooling[-1]) + 1),
        dead_pixels=dead_pixels,
        has_baseline=has_baseline,
        rise_warning=_get_rise_warning(heating, has_baseline, cooling_origin == heating.end),
        warnings=warnings,
    )


def _estimate_ambient(
    heating: Heating, frame_indices: np.ndarray, times: np.ndarray, last_values: np.ndarray
) -> np.float32:
    """A baseline below nearly every pixel, and no higher than the asymptote of the mean."""
    levels = heating.level[frame_indices]
    low, high = np.nanpercentile(last_values, [0.5, 99.5])
    ambient = low - max(0.25 * (high - low), 0.02 * np.ptp(levels))
    if heating.found and not heating.periodic and heating.peak == 0:
        design = np.vander((times[frame_indices] - heating.onset) ** -0.5, 2)
        ambient = min(ambient, np.linalg.lstsq(design, levels)[0][1])
    return np.float32(ambient)


def _get_rise_warning(heating: Heating, has_baseline: bool, has_cooling: bool) -> str | None:
    if heating.rescaled:
        return "each frame was scaled separately, so there is no cooling curve"
    if not heating.found:
        return "no heating or cooling was found"
    if heating.periodic:
        return "the heating is periodic"
    if not has_cooling:
        return "the recording ends before the cooling"
    return None if has_baseline else "there is no pre-excitation frame, so the ambient is estimated"


def _slice_frames(frames: Frames, indices: np.ndarray) -> Frames:
    """The frames at ascending ``indices``, without a copy."""
    if indices[-1] - indices[0] + 1 == len(indices):
        frame_slice = slice(int(indices[0]), int(indices[-1]) + 1)
        return crop_frames(frames, frame_slice, slice(None), slice(None))
    shape = (len(indices), frames.shape[1], frames.shape[2])
    return LazyFrames(shape, frames.dtype, lambda start, stop: frames[indices[start:stop]])
