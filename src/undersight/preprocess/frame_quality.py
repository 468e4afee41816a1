"""Frames that are no valid measurement: blank, saturated, rescaled, repeated or disturbed.

The functions work on a probe: the (frames, pixels) values of a regular grid of pixels.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from undersight.core import progress
from undersight.core.errors import InputError
from undersight.core.frames import Frames, iter_blocks
from undersight.core.statistics import MAD_TO_SIGMA

_PROBE_PIXEL_COUNT = 2500
_MAX_PROBE_VALUES = 10_000_000
_MAX_SCREENED_VALUES = 800_000


@dataclass(frozen=True)
class FrameQualityParameters:
    """Fractions are of the probe's pixels or of the frames, as their names say."""

    min_filled_fraction: float = 0.9  # of a typical frame's finite pixels, or the frame is blank
    min_saturated_pixel_fraction: float = 0.003
    min_saturated_pixel_count: int = 4
    # A small patch that stays clipped must not cost most of the recording.
    max_saturated_frame_fraction: float = 0.3
    mostly_saturated_pixel_fraction: float = 0.25
    max_fine_quantum: float = 0.01  # of the range; coarser data piles up at its top level anyway
    min_rescaled_frame_fraction: float = 0.75
    max_clipped_frame_fraction: float = 0.7
    clipped_pixel_fraction: float = 0.3
    flat_pixel_fraction: float = 0.9
    min_screened_frame_count: int = 12
    min_response_fraction: float = 0.3  # of a well-heated pixel's lasting change, to be screened
    min_jump_sigmas: float = 8.0
    min_jump_fraction: float = 0.03  # of the mean curve's range so far, or of a tenth of all of it
    min_jump_to_trend: float = 3.0  # a jump over the mean's change in the same frames
    max_transient_frame_fraction: float = 0.25
    min_transient_pixel_count: int = 3
    max_outlier_frame_fraction: float = 0.45


PARAMETERS = FrameQualityParameters()


def read_probe(frames: Frames, roi_mask: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Return the probe of the pixels in ``roi_mask`` that always have a value, and blank frames."""
    frame_count, row_count, column_count = frames.shape
    probe_size = max(16, min(_PROBE_PIXEL_COUNT, _MAX_PROBE_VALUES // frame_count))
    area = row_count * column_count if roi_mask is None else np.count_nonzero(roi_mask)
    stride = max(1, round((area / probe_size) ** 0.5))
    grid = np.s_[min(stride, row_count) // 2 :: stride, min(stride, column_count) // 2 :: stride]
    in_roi = slice(None) if roi_mask is None or not roi_mask[grid].any() else roi_mask[grid].ravel()
    parts = []
    with progress.track_step("Finding the heating", frame_count) as advance:
        for _, block in iter_blocks(frames):
            parts.append(block[:, *grid].astype(np.float32).reshape(len(block), -1)[:, in_roi])
            advance(len(block))
    probe = np.concatenate(parts)
    is_finite = np.isfinite(probe)
    if is_finite.all():
        return probe, np.zeros(frame_count, bool)
    filled = is_finite.mean(axis=1)
    typical = np.median(filled[filled > 0]) if filled.any() else np.inf
    is_blank = filled < PARAMETERS.min_filled_fraction * typical
    is_complete = is_finite[~is_blank].all(axis=0)
    if is_blank.all() or not is_complete.any():
        raise InputError("frames: too few pixels have a value in every frame")
    return probe[:, is_complete], is_blank


def estimate_curve_noise(level: np.ndarray) -> float:
    """Return the noise sigma of a smooth curve; repeated values do not lower it."""
    changing = level[np.r_[True, np.diff(level) != 0]]
    if len(changing) < 5:
        return 0.0
    return float(np.median(np.abs(np.diff(changing, 3)))) * MAD_TO_SIGMA / 20**0.5


def estimate_quantum(probe: np.ndarray) -> float:
    """Return the typical step between the distinct values of a probe."""
    steps = np.diff(np.unique(probe[:: 1 + len(probe) // 16, :: 1 + probe.shape[1] // 600]))
    return float(np.median(steps)) if len(steps) else 0.0


def is_rescaled(sample: np.ndarray) -> bool:
    """Return whether nearly every frame of ``sample`` just touches both ends of the scale."""
    values = sample.reshape(len(sample), -1)
    values = values if np.isfinite(values).all() else values[:, np.isfinite(values).all(axis=0)]
    if not values.size or not np.ptp(values):
        return False
    low, high = values.min(), values.max()
    # Compression blurs the ends of an 8-bit scale; any other scale must be met exactly.
    margin = 4 if low >= 0 and 200 <= high <= 255 and high - low >= 200 else 0
    ends = (values <= low + margin, values >= high - margin)
    is_clipped = ((values == low) | (values == high)).mean(
        axis=1
    ) > PARAMETERS.clipped_pixel_fraction
    if is_clipped.mean() > PARAMETERS.max_clipped_frame_fraction:
        return False

    def is_frequent(is_true: np.ndarray) -> bool:  # saturated frames are no evidence either way
        return bool(is_true[~is_clipped].mean() >= PARAMETERS.min_rescaled_frame_fraction)

    # Two stuck pixels hold both ends of a scale that is in effect fixed.
    is_changing = (values != values[0]).any(axis=0)
    return is_frequent(ends[0].any(axis=1) & ends[1].any(axis=1)) and any(
        is_frequent((end & is_changing).any(axis=1)) for end in ends
    )


def find_saturated_frames(probe: np.ndarray) -> np.ndarray:
    """Return the frames with pixels at a ceiling that they leave at other times."""
    top, bottom = probe.max(axis=0), probe.min(axis=0)
    is_changing, none = top > bottom, np.zeros(len(probe), bool)
    if not is_changing.any():
        return none
    ceiling = top[is_changing].max()
    is_coarse = estimate_quantum(probe) > PARAMETERS.max_fine_quantum * (ceiling - bottom.min())
    if is_coarse and ceiling != np.iinfo(np.uint8).max:
        return none
    counts = (probe[:, is_changing & (top == ceiling)] == ceiling).sum(axis=1)
    fractions = counts / probe.shape[1]
    is_saturated = fractions > PARAMETERS.min_saturated_pixel_fraction
    is_saturated &= counts >= PARAMETERS.min_saturated_pixel_count
    # One frame that is uniformly highest is a recording without noise, not a ceiling.
    if is_saturated.sum() == 1 and (probe == probe[:, :1]).all():
        return none
    if is_saturated.mean() < PARAMETERS.max_saturated_frame_fraction:
        return is_saturated
    return fractions > PARAMETERS.mostly_saturated_pixel_fraction


def measure_rescaled_saturation(probe: np.ndarray) -> np.ndarray:
    """Return each rescaled frame's saturated fraction: 1 if flat, else an unusual pile-up."""
    low, high = probe.min(axis=1, keepdims=True), probe.max(axis=1, keepdims=True)
    at_top = (probe == high).mean(axis=1)
    just_below = (probe > high - 0.03 * (high - low)).mean(axis=1) - at_top
    is_unusual = (at_top > 0.01 + 3 * np.median(at_top)) & (at_top > just_below / 2)
    fractions = np.where(is_unusual, at_top, 0)
    fractions[(probe == low).mean(axis=1) > PARAMETERS.flat_pixel_fraction] = 1
    return fractions if np.median(fractions) == 0 else np.zeros_like(fractions)


def find_repeated_frames(probe: np.ndarray) -> np.ndarray:
    """Return the frames that equal the one before, as while a camera's shutter is closed."""
    is_repeated = np.r_[False, (probe[1:] == probe[:-1]).all(axis=1)]
    return is_repeated & (np.ptp(probe, axis=1) > 0)


def find_dropped_frames(probe: np.ndarray) -> np.ndarray:
    """Return the frames that hold one low value, as a recorder writes for a lost frame."""
    is_flat, level = np.ptp(probe, axis=1) == 0, probe.mean(axis=1)
    measured = level[~is_flat]
    if len(measured) < 3:
        return np.zeros(len(probe), bool)
    is_dropped = is_flat & (level < measured.min())
    # Flat frames at the start are the baseline of simulated or subtracted data, unless a steady
    # level follows them.
    first = int(np.argmin(is_flat))
    steps = np.abs(np.diff(np.r_[level[0], measured[:3]]))
    is_dropped[:first] &= steps[0] > 50 * steps[1] and np.ptp(measured) > 20 * steps[1]
    return is_dropped


def _compute_jumps(values: np.ndarray) -> np.ndarray:
    """Return each step along time less the median of five steps: zero for a smooth curve."""
    steps = np.diff(values, axis=0)
    padded = np.concatenate([steps[:1], steps[:1], steps, steps[-1:], steps[-1:]])
    a, b, c, d, e = (padded[k : k + len(steps)] for k in range(5))
    low = np.maximum(np.minimum(a, b), np.minimum(d, e))
    high = np.minimum(np.maximum(a, b), np.maximum(d, e))
    return steps - np.clip(c, np.minimum(low, high), np.maximum(low, high))


def _find_level_outliers(level: np.ndarray) -> np.ndarray:
    """Return the frames between two opposite jumps of the mean, after which it is as before."""
    jumps, steps = _compute_jumps(level), np.diff(level)
    limit = PARAMETERS.min_jump_sigmas * (2 * estimate_curve_noise(level) + np.abs(steps - jumps))
    edges = np.flatnonzero(np.abs(jumps) > limit + PARAMETERS.min_jump_fraction * np.ptp(level))
    is_outlier = np.zeros(len(level), bool)
    for start, stop in pairwise(edges):
        has_returned = (
            abs(level[stop + 1] - level[start]) < 0.3 * np.abs(jumps[[start, stop]]).min()
        )
        is_brief = stop - start <= PARAMETERS.max_transient_frame_fraction * len(level)
        if has_returned and is_brief and not is_outlier[start]:
            is_outlier[start + 1 : stop + 1] = True
    return is_outlier


def _find_local_outliers(probe: np.ndarray) -> np.ndarray:
    """Return the frames in which some pixels have jumped, and later jump back.

    Conduction is smooth except when the excitation changes, which the whole frame shows.
    """
    probe = probe[:, :: 1 + probe.size // _MAX_SCREENED_VALUES]
    jumps = _compute_jumps(probe)
    coarse = probe[:, :: 1 + probe.shape[1] // 300]
    trend = np.quantile(np.abs(np.diff(coarse, axis=0)), 0.5, axis=1)
    trend = np.maximum(trend, np.maximum(np.r_[trend[1:], 0], np.r_[0, trend[:-1]]))
    level = np.median(coarse, axis=1)
    rise = np.maximum(np.abs(level - level[0]), 0.1 * np.ptp(level))[1:]
    frame_limit = np.maximum(
        PARAMETERS.min_jump_to_trend * trend, PARAMETERS.min_jump_fraction * rise
    )
    second = np.abs(np.diff(probe, 2, axis=0)[:: 1 + len(probe) // 48])
    noise = np.median(second, axis=0) * MAD_TO_SIGMA / 3**0.5
    pixel_limit = PARAMETERS.min_jump_sigmas * np.maximum(noise, np.median(noise))
    pixel_limit = np.maximum(pixel_limit, 2.5 * estimate_quantum(probe))
    is_jump = np.abs(jumps) > np.maximum(frame_limit[:, None], pixel_limit)
    pixels, times = np.nonzero(is_jump.T)
    is_pair = (pixels[1:] == pixels[:-1]) & (np.diff(np.sign(jumps[times, pixels])) != 0)
    is_pair &= np.diff(times) <= PARAMETERS.max_transient_frame_fraction * len(probe)
    starts, stops = (
        np.bincount(t[is_pair] + 1, minlength=len(probe)) for t in (times[:-1], times[1:])
    )
    return np.cumsum(starts - stops) >= PARAMETERS.min_transient_pixel_count


def find_outlier_frames(probe: np.ndarray) -> np.ndarray:
    """Return the frames that a passing object, a reflection or a glitch has disturbed.

    >>> probe = np.random.default_rng(0).normal(20, 0.05, (40, 100))
    >>> probe[20:23, :10] += 3
    >>> np.flatnonzero(find_outlier_frames(probe)).tolist()
    [20, 21, 22]
    """
    if len(probe) < PARAMETERS.min_screened_frame_count:
        return np.zeros(len(probe), bool)
    # The excitation itself would be a transient beside surroundings that it does not reach.
    response = np.abs(np.median(probe[:: 1 + len(probe) // 32], axis=0) - probe[0])
    probe = probe[:, response >= PARAMETERS.min_response_fraction * np.quantile(response, 0.95)]
    is_outlier = _find_level_outliers(np.median(probe[:, :: 1 + probe.shape[1] // 300], axis=1))
    is_outlier[~is_outlier] = _find_local_outliers(probe[~is_outlier])
    return is_outlier & (is_outlier.mean() <= PARAMETERS.max_outlier_frame_fraction)
