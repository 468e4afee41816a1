"""Whether a recording shows a thermal response at all."""

from dataclasses import dataclass

import numpy as np

from undersight.core.frames import Frames
from undersight.defects.preprocessing.contrast import blur_image
from undersight.defects.preprocessing.time_bins import BinnedRecording, select_usable_frames
from undersight.preprocess.bad_pixels import estimate_noise_sigma
from undersight.preprocess.heating import Heating


@dataclass(frozen=True)
class ResponseParameters:
    """Fractions of the mean curve are of its peak rise, or of its fall where it only decays."""

    blur_sigma_px: float = 2.0
    min_change_sigmas: float = 6.5  # noise does not reach this anywhere in a recording
    min_frame_correlation: float = 0.5  # between neighbouring frames of one scene
    min_structure_sigmas: float = 1.5
    compared_pair_count: int = 5
    max_compared_side_px: int = 160
    min_rise_sigmas: float = 10.0  # of one frame: a strong defect adds a third, and shows from 3
    min_decay_fraction: float = 0.06
    max_baseline_fraction: float = 0.08  # that the pre-excitation frames may vary by
    max_half_rise_time_fraction: float = 0.45  # under a steady lamp 0.25, in a linear drift 0.5
    min_early_decay_fraction: float = 0.35  # in the first tenth of a recording without baseline
    max_reversal_fraction: float = 0.1  # that the curve may move against its course
    min_steady_frame_count: int = 3
    min_delayed_rise_frame_count: int = 4
    # The time from 2% to 10% of the rise over that from 10% to 30%: 0.12 under a steady lamp, 0.4
    # for a thin wall, and 0.53 at the back of a slab after a flash.
    min_delay_ratio: float = 0.46
    min_retained_rise: float = 0.6
    min_unevenness: float = 0.02
    min_solar_duration_s: float = 1800.0
    min_indirect_rise_sigmas: float = 25.0
    max_spot_area_fraction: float = 0.05


PARAMETERS = ResponseParameters()
SPOT_HEATED = "only a spot was heated"
UNRELATED_FRAMES = "the frames show different scenes"
NOT_HEATED = "the recording shows no heating"


def is_static_scene(binned: BinnedRecording) -> bool:
    """Return whether all bins show one image and noise, apart from gain, offset and stripes.

    A camera that scales its own image hides the heating, but not how heat spreads.
    """
    is_valid, sigma = binned.is_valid, PARAMETERS.blur_sigma_px
    mean = np.tensordot((binned.counts / binned.counts.sum()).astype(np.float32), binned.images, 1)
    mean -= mean[is_valid].mean()
    pattern = blur_image(mean, sigma)[is_valid].astype(float)
    for image in binned.images[::-1]:
        centred = image - image[is_valid].mean()
        # Blurred, the mean holds little of the image's own noise, which would bias the gain.
        gain = float(pattern @ centred[is_valid] / (pattern @ mean[is_valid] or 1))
        change = centred - gain * mean
        change -= np.median(change, axis=0)
        change -= np.median(change, axis=1, keepdims=True)
        noise = estimate_noise_sigma(change) / (2 * np.pi**0.5 * sigma) + 1e-5 * np.abs(image).max()
        # At the border a blur averages fewer pixels.
        if (
            np.abs(blur_image(change * is_valid, sigma)[3:-3, 3:-3]).max()
            > PARAMETERS.min_change_sigmas * noise
        ):
            return False
    return True


def show_different_scenes(first: np.ndarray, second: np.ndarray) -> bool:
    """Return whether each frame has structure that the other lacks, which noise alone has not."""
    structures = []
    for frame in np.nan_to_num(np.array([first, second], np.float32)):
        structure = blur_image(frame, 1.5) - blur_image(frame, 8)
        if structure.std() <= PARAMETERS.min_structure_sigmas * estimate_noise_sigma(frame):
            return False
        structures.append(structure.ravel() / np.linalg.norm(structure))
    return bool(abs(structures[0] @ structures[1]) < PARAMETERS.min_frame_correlation)


def has_unrelated_frames(frames: Frames) -> bool:
    """Return whether most pairs of consecutive frames show different scenes."""
    stride = 1 + max(frames.shape[1:]) // PARAMETERS.max_compared_side_px
    starts = np.unique(np.linspace(1, len(frames) - 2, PARAMETERS.compared_pair_count).astype(int))
    pairs = (frames[start : start + 2, ::stride, ::stride] for start in starts)
    return 2 * [show_different_scenes(*pair) for pair in pairs].count(True) > len(starts)


def measure_rise_sigmas(binned: BinnedRecording) -> float:
    """Return the mean curve's range over one frame's noise; for lock-in, over the result's."""
    index = int(binned.counts[: binned.time_bin_count].argmax())
    image = binned.images[index] if index == 0 else binned.images[index] - binned.images[index - 1]
    inverse_count = 1 / binned.counts[index] + (1 / binned.counts[index - 1] if index else 0)
    image = np.where(binned.is_valid, image, 0)
    # Where quantization leaves most neighbours equal, the others overstate the noise.
    changing_fraction = np.count_nonzero(np.diff(image, axis=1)) / binned.is_valid.sum()
    noise = estimate_noise_sigma(image) * (changing_fraction / inverse_count) ** 0.5
    if binned.has_lock_in:
        noise /= binned.counts[-1] ** 0.5
    return float(np.ptp(binned.heating.level) / noise) if noise else np.inf


def is_spot_heated(rise: np.ndarray) -> bool:
    """Return whether the heat went into one small, rounded peak, as from a laser.

    A small object before a cold background is a plateau instead.
    """
    rise = blur_image(rise, 1)
    rise /= max(float(rise.max()), 1e-9)
    top, half, foot = ((rise > level).mean() for level in (0.75, 0.5, 0.25))
    is_small = max(np.median(rise), half) < PARAMETERS.max_spot_area_fraction
    return bool(is_small and 0.1 * foot < top < 0.3 * foot)


def has_delayed_rise(heating: Heating) -> bool:
    """Return whether the mean leaves a steady baseline slowly, as when heated from behind.

    A lamp that warms up gives such a start too, but the surface then cools markedly.
    """
    if (
        not heating.found
        or heating.periodic
        or heating.cold.stop < PARAMETERS.min_steady_frame_count
    ):
        return False
    rise = heating.sign * (heating.level - np.median(heating.level[heating.cold]))
    envelope = np.maximum.accumulate(rise / rise.max())
    start, tenth, third = np.interp([0.02, 0.1, 0.3], envelope, np.arange(len(rise)))
    is_resolved = third - start >= PARAMETERS.min_delayed_rise_frame_count
    is_convex = tenth - start > PARAMETERS.min_delay_ratio * (third - tenth)
    return bool(is_resolved and is_convex and rise[-1] > PARAMETERS.min_retained_rise * rise.max())


def has_uneven_rise(binned: BinnedRecording) -> bool:
    """Return whether the last rise varies over the frame, which a camera's drift does not."""
    samples = blur_image(binned.images[binned.time_bin_count - 1], 3)[binned.is_valid]
    low, high = np.quantile(samples, [0.05, 0.95])
    return bool(high - low > PARAMETERS.min_unevenness * abs(high))


def is_plausible_response(heating: Heating, times: np.ndarray, is_indirect: bool) -> bool:
    """Return whether the mean curve is a thermal response, and neither a step nor a drift.

    A response starts from a steady baseline, rises at once, and decays when the excitation ends.
    One that ``is_indirect``, through the part or from the sun, may rise gradually.
    """
    if not heating.found or heating.periodic:
        return heating.periodic
    elapsed = times - heating.onset
    is_usable = select_usable_frames(heating, elapsed)
    level, elapsed = heating.sign * heating.level[is_usable], elapsed[is_usable]
    baseline = heating.sign * heating.level[heating.cold]
    peak = int(level.argmax())
    rise = level - (np.median(baseline) if len(baseline) else level[-1])
    if rise[peak] <= 0:
        return False
    rise = rise / rise[peak]
    if not len(baseline):
        early_level = np.interp(elapsed[peak] + 0.1 * (elapsed[-1] - elapsed[peak]), elapsed, rise)
        middle_level = np.interp(elapsed[-1] / 2, elapsed, rise)
        return bool(
            1 - early_level > PARAMETERS.min_early_decay_fraction
            and early_level > 1.2 * middle_level > 0.02
        )
    rising, falling = rise[: peak + 1], rise[peak:]
    reversal = max(
        (np.maximum.accumulate(rising) - rising).max(),
        (falling - np.minimum.accumulate(falling)).max(),
    )
    is_steady = np.ptp(baseline) < PARAMETERS.max_baseline_fraction * (
        level[peak] - np.median(baseline)
    )
    half_rise_time = np.interp(
        0.5, np.r_[0, np.maximum.accumulate(rising)], np.r_[0, elapsed[: peak + 1]]
    )
    is_prompt = peak < 3 or half_rise_time < PARAMETERS.max_half_rise_time_fraction * elapsed[peak]
    # A step is complete at once, and then stays.
    keeps_changing = np.ptp(rise[min(1, len(rise) - 2) :]) > PARAMETERS.min_decay_fraction
    is_gradual = np.count_nonzero((rise > 0.1) & (rise < 1 - PARAMETERS.min_decay_fraction)) >= min(
        3, len(rise) - 1
    )
    if is_indirect:
        return bool(
            keeps_changing
            and is_gradual
            and (is_steady or elapsed[-1] > PARAMETERS.min_solar_duration_s)
        )
    # Without a decay, only a steady start tells a lamp from a camera that is warming up.
    has_onset = 1 - rise[-1] > PARAMETERS.min_decay_fraction or len(baseline) > 1
    is_smooth = reversal < PARAMETERS.max_reversal_fraction
    return bool(
        is_steady and is_prompt and keeps_changing and is_gradual and has_onset and is_smooth
    )
