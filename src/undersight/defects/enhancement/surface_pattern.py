"""The pre-processing of every method: remove uneven heating and the pattern of the surface."""

from dataclasses import dataclass, replace

import numpy as np

from undersight.core.errors import InputError
from undersight.core.tiles import run_plan
from undersight.defects.enhancement.frame_selection import FrameSelection
from undersight.defects.preprocessing.contrast import (
    build_trends,
    remove_spreading,
    subtract_fit,
)
from undersight.preprocess.bad_pixels import estimate_noise_sigma, fill_pixels
from undersight.transforms.method_input import MethodInput


@dataclass(frozen=True)
class PatternParameters:
    """Parameters of the surface pattern removal.

    Attributes
    ----------
    bin_count : longer recordings are averaged in at most so many time bins.
    pattern_energy_ratio : the pattern averages the earliest frames whose summed squared rise is
        this multiple of the peak frame's.
    sample_size : the number of pixels that the fits use.
    min_relative_noise : the noise floor, as a fraction of the rise. No camera resolves less.
    sound_fraction : the fraction of the pixels that is assumed to be sound.
    max_sound_sigma : variation among sound pixels is reduced to this multiple of the noise.
    """

    bin_count: int = 64
    pattern_energy_ratio: float = 1.3
    sample_size: int = 10_000
    min_relative_noise: float = 3e-4
    sound_fraction: float = 0.9
    max_sound_sigma: float = 3.0


_PARAMETERS = PatternParameters()
_TRIMMING_ITERATIONS = 6


def remove_surface_pattern(selection: FrameSelection, min_bin_count: int = 0) -> MethodInput:
    """Return the cooling frames as if the surface were uniform and evenly heated.

    In a sound part, a later frame is the earliest one blurred by lateral diffusion. Each time bin
    is replaced by the sound rise plus what that model does not explain.

    Parameters
    ----------
    selection : the usable frames.
    min_bin_count : raises the number of time bins, for a method that needs more.

    Returns
    -------
    The rise in each time bin, with frame weights that equalise the noise.

    Raises
    ------
    InputError : no pixel has a value in every frame.
    """
    cooling, heated = selection.cooling, selection.heated
    assert cooling.baseline is not None
    bin_weights = _make_bin_weights(len(cooling.frames), max(_PARAMETERS.bin_count, min_bin_count))
    weights = np.pad(bin_weights, [(1, 0), (len(heated.frames) - len(cooling.frames), 0)])
    weights[0] = _make_pattern_weights(abs(selection.heated_levels - np.nanmean(cooling.baseline)))
    images = run_plan(heated.frames, heated.sum_frames(weights), "Binning frames")
    valid = np.isfinite(images[0])
    if not valid.any():
        raise InputError("frames: no pixel in the region has a value in every frame")
    fill_pixels(images, ~valid)
    pattern, rises = images[0], images[1:]

    valid_indices = np.flatnonzero(valid)
    is_sampled = np.zeros_like(valid)
    is_sampled.flat[valid_indices[:: len(valid_indices) // _PARAMETERS.sample_size | 1]] = True
    sound_rise = np.median(rises[:, is_sampled], axis=1)
    if selection.heating.found and not selection.heating.rescaled:
        baseline = None
        if selection.has_baseline:
            baseline = cooling.baseline.copy()
            fill_pixels(baseline[None], ~valid)
        relative_pattern = pattern / (np.abs(pattern).mean() or 1)
        residuals = remove_spreading(rises, relative_pattern, baseline, is_sampled)
    else:  # the earliest frames already show the defects, so they cannot serve as the pattern
        residuals = subtract_fit(build_trends(pattern.shape, 2), rises, is_sampled)
    del images, pattern, rises

    noise = _estimate_bin_noise(residuals, 1 / bin_weights.max(axis=1), sound_rise)
    shrinkage = _fit_shrinkage(residuals[:, is_sampled] / noise[:, None]) * np.outer(
        noise, 1 / noise
    )
    corrected = np.tensordot(shrinkage.astype(np.float32), residuals, 1)
    corrected += sound_rise[:, None, None]
    return replace(
        cooling,
        frames=corrected,
        times=bin_weights @ cooling.times,
        roi_mask=None if valid.all() else valid,
        baseline=None,
        frame_weights=np.median(noise) / noise,
    )


def _make_bin_weights(frame_count: int, max_bin_count: int) -> np.ndarray:
    """(bins, frames) averaging weights. Bins are even in sqrt(t), like the diffusion length."""
    if frame_count <= max_bin_count:
        return np.eye(frame_count)
    bin_indices = (max_bin_count * np.sqrt(np.arange(frame_count) / frame_count)).astype(int)
    is_member = bin_indices == np.unique(bin_indices)[:, None]
    return is_member / is_member.sum(axis=1, keepdims=True)


def _make_pattern_weights(mean_rises: np.ndarray) -> np.ndarray:
    """Weights that average the fewest early frames that are less noisy than the peak frame."""
    rises = (
        np.maximum(mean_rises, 1e-3 * mean_rises.max())
        if mean_rises.max() > 0
        else np.ones_like(mean_rises)
    )
    is_enough = np.cumsum(rises**2) >= _PARAMETERS.pattern_energy_ratio * rises.max() ** 2
    weights = np.where(np.arange(len(rises)) <= min(is_enough.argmax(), len(rises) // 2), rises, 0)
    return weights / weights.sum()


def _estimate_bin_noise(
    residuals: np.ndarray, frame_counts: np.ndarray, sound_rise: np.ndarray
) -> np.ndarray:
    """Each bin's noise sigma. The earliest bins need a floor: the fit absorbs their noise."""
    sigmas = np.array([estimate_noise_sigma(image) for image in residuals])
    expected = np.median(sigmas * frame_counts**0.5) / frame_counts**0.5
    floor = np.maximum(_PARAMETERS.min_relative_noise * np.abs(sound_rise), 1e-9)
    return np.maximum(np.maximum(sigmas, expected), floor)


def _fit_shrinkage(curves: np.ndarray) -> np.ndarray:
    """A (bins, bins) matrix that attenuates the curves in which sound pixels differ, as inlays do.

    ``curves`` is (bins, pixels) in units of the noise. Rare curves, which defects have, are kept.
    """
    sound_curves = curves
    for _ in range(_TRIMMING_ITERATIONS):
        centroid = sound_curves.mean(axis=1, keepdims=True)
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(sound_curves, bias=True)))
        gains = np.maximum(variances / _PARAMETERS.max_sound_sigma**2, 1) ** -0.5
        shrinkage = (axes * gains) @ axes.T
        distances = np.square(shrinkage @ (curves - centroid)).sum(axis=0)
        sound_curves = curves[:, distances <= np.quantile(distances, _PARAMETERS.sound_fraction)]
    return shrinkage
