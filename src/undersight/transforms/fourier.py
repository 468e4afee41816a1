"""The first bins of each pixel's spectrum: pulsed phase thermography and the Fourier modulus."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from undersight.core.maps import Maps
from undersight.core.parallel import map_in_threads
from undersight.core.roi import Region
from undersight.core.tiles import Plan
from undersight.transforms.method_input import MethodInput, check_count, make_numbered_names

DEFAULT_BIN_COUNT = 10
_ROUNDING_ERROR = 1e-9


def ppt(
    frames: Any,
    times: ArrayLike | None = None,
    bins: int | None = None,
    *,
    roi: Region | None = None,
) -> Maps:
    """Pulsed phase thermography (Maldague and Marinetti, 1996).

    Parameters
    ----------
    frames : (frames, rows, columns).
    times : seconds. With uneven times, each frame is weighted by its interval.
    bins : the number of frequency bins, from bin 1. Default: 10, or all of a shorter recording.
    roi : a box or a mask.

    Returns
    -------
    The phase of each bin in radians, as ``np.angle(np.fft.rfft(frames, axis=0))``.

    Raises
    ------
    InputError : an argument is invalid, or there are too few frames.

    Examples
    --------
    >>> wave = np.cos(2 * np.pi * np.arange(40) / 40 - 0.5).reshape(40, 1, 1)
    >>> round(ppt(wave, bins=2)["phase 1"].item(), 4)
    -0.5
    """
    return MethodInput.from_frames(frames, times, roi).run_method(plan_phase, bins)


def modulus(
    frames: Any,
    times: ArrayLike | None = None,
    bins: int | None = None,
    *,
    roi: Region | None = None,
) -> Maps:
    """The modulus of the first Fourier coefficients.

    Parameters
    ----------
    frames, times, bins, roi : as for `ppt`.

    Returns
    -------
    One map per bin in the unit of ``frames``, as ``abs(np.fft.rfft(frames, axis=0))``.

    Raises
    ------
    InputError : an argument is invalid, or there are too few frames.

    Examples
    --------
    >>> wave = np.cos(2 * np.pi * np.arange(40) / 40).reshape(40, 1, 1)
    >>> round(modulus(wave)["modulus 1"].item(), 3)
    20.0
    """
    return MethodInput.from_frames(frames, times, roi).run_method(plan_modulus, bins)


def plan_phase(source: MethodInput, bins: int | None = None) -> Plan[Maps]:
    real, imaginary = yield from _compute_spectrum(source, bins)
    map_in_threads(lambda k: np.arctan2(imaginary[k], real[k], out=real[k]), range(len(real)))
    return source.build_maps(real, make_numbered_names("phase", len(real)), "rad")


def plan_modulus(source: MethodInput, bins: int | None = None) -> Plan[Maps]:
    real, imaginary = yield from _compute_spectrum(source, bins)
    map_in_threads(
        lambda k: np.sqrt(real[k] ** 2 + imaginary[k] ** 2, out=real[k]), range(len(real))
    )
    return source.build_maps(real, make_numbered_names("modulus", len(real)), source.unit)


def _compute_spectrum(source: MethodInput, bins: int | None) -> Plan[list[np.ndarray]]:
    source.require_frames(2, "a spectrum")
    frame_count = len(source.frames)
    bins = min(DEFAULT_BIN_COUNT, frame_count // 2) if bins is None else bins
    check_count("bins", bins, 1, frame_count // 2, f" for {frame_count} frames")
    intervals = np.gradient(source.times)
    weights = intervals / intervals.sum()
    angles = np.outer(np.arange(1, bins + 1), source.times - source.times[0])
    angles *= 2 * np.pi / intervals.sum()
    basis = np.concatenate([np.cos(angles), -np.sin(angles)])
    basis -= (basis @ weights)[:, None]  # uneven times would let the mean leak into every bin
    basis[abs(basis) < _ROUNDING_ERROR] = 0  # the Nyquist bin is real
    return np.split((yield from source.sum_frames(basis * weights * frame_count)), 2)
