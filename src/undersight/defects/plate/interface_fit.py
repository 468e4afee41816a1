"""Fit the plate response to each pixel's curve, for the time of its first interface.

Each pixel is fitted only up to about its own characteristic time, before lateral diffusion from
thicker or thinner neighbours dominates.
"""

from dataclasses import dataclass, replace
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from undersight.defects.plate.response import PlateResponse


@dataclass(frozen=True)
class InterfaceFitParameters:
    """Times are characteristic times, depth² / diffusivity.

    Attributes
    ----------
    window_fourier_number : the end of the fitted window, over the pixel's characteristic time.
    min_fourier_number : of the whole recording; below, the interface is out of reach.
    min_half_space_ratio : the residual of a half-space over that of the fitted plate.
    biot_numbers : two neighbours among them are combined linearly, for the heat loss.
    max_residual : RMS, relative to the curve's RMS.
    """

    window_fourier_number: float = 1.0
    min_fourier_number: float = 0.8
    min_bin_count: int = 6
    max_first_fourier_number: float = 0.2
    window_pass_count: int = 2
    min_half_space_ratio: float = 3.0
    max_residual: float = 0.02
    biot_numbers: tuple[float, ...] = (0.0, 0.06, 0.18, 0.38, 0.7)
    max_estimate_ratio: float = 2.2
    grid_ratio: float = 1.12
    timing_pixel_count: int = 32
    timing_step_count: int = 6


PARAMETERS = InterfaceFitParameters()


@dataclass(frozen=True, eq=False)
class BinTiming:
    """How frames were averaged into bins, and when they were heated.

    Attributes
    ----------
    weights : (bins, frames), in order of time. Each row sums to 1.
    times : (frames,) in seconds.
    onset, end : of the heating; equal for a flash.
    """

    weights: np.ndarray
    times: np.ndarray
    onset: float
    end: float

    @property
    def elapsed(self) -> np.ndarray:
        """The mean time of each bin since the onset."""
        return self.weights @ self.times - self.onset


class _GridSearch(NamedTuple):
    times: np.ndarray
    windows: np.ndarray
    residuals: np.ndarray
    half_space_residuals: np.ndarray

    @property
    def cost(self) -> float:
        return float(np.minimum(self.residuals, 2 * PARAMETERS.max_residual).mean())


_ResponsePair = tuple[PlateResponse, PlateResponse]


def fit_interface_times(curves: np.ndarray, timing: BinTiming) -> np.ndarray:
    """Fit the characteristic time of the first insulating interface, seen in reflection.

    Parameters
    ----------
    curves : (bins, pixels), the rise above the pre-excitation level.

    Returns
    -------
    (pixels,) in seconds; NaN where a plate does not fit, or fits no better than a half-space.
    """
    fitted = np.full(curves.shape[1], np.nan)
    is_selected = np.isfinite(curves).all(axis=0) & (curves.sum(axis=0) > 0)
    if not is_selected.any() or len(curves) < PARAMETERS.min_bin_count:
        return fitted
    curves, elapsed = curves[:, is_selected].astype(float), timing.elapsed
    if elapsed[0] > PARAMETERS.max_first_fourier_number * elapsed[-1]:
        return fitted
    # The first bin must precede the interface's effect. The last grid entry acts as a half-space.
    log_range = np.log([elapsed[0] / PARAMETERS.max_first_fourier_number, 12 * elapsed[-1]])
    grid = np.exp(np.arange(log_range[0], log_range[1], np.log(PARAMETERS.grid_ratio)))
    max_fourier_number = 2 * (timing.times[-1] - timing.onset) / grid[0]
    pairs = list(
        pairwise(
            PlateResponse("front", biot, max_fourier_number) for biot in PARAMETERS.biot_numbers
        )
    )
    sample = curves[
        :, np.linspace(0, curves.shape[1] - 1, PARAMETERS.timing_pixel_count).astype(int)
    ]
    estimates = _search_windows(sample, timing, _build_basis(timing, grid, pairs[0]), grid)
    if np.isnan(estimates.times).all():
        return fitted
    # Timing and heat loss compensate for each other, so the timing is refined for each loss.
    low, high = np.nanpercentile(estimates.times, (5, 95))
    nearby = grid[
        (grid > low / PARAMETERS.max_estimate_ratio) & (grid < high * PARAMETERS.max_estimate_ratio)
    ]
    fits = [
        (*_refine_timing(sample, timing, estimates.windows, nearby, pair), pair) for pair in pairs
    ]
    _, timing, pair = min(fits, key=lambda fit: fit[0])
    search = _search_windows(curves, timing, _build_basis(timing, grid, pair), grid)
    is_valid = (
        (search.residuals < PARAMETERS.max_residual)
        & (search.half_space_residuals > PARAMETERS.min_half_space_ratio * search.residuals)
        & (search.times * PARAMETERS.min_fourier_number < elapsed[-1])
    )
    fitted[is_selected] = np.where(is_valid, search.times, np.nan)
    return fitted


def _build_basis(timing: BinTiming, grid: np.ndarray, pair: _ResponsePair) -> np.ndarray:
    """(grid, bins, terms): two responses that bracket the loss, and the lamp's reflection."""
    is_used = timing.weights.any(axis=0)
    elapsed, duration = timing.times[is_used] - timing.onset, timing.end - timing.onset
    terms = [item.compute_rise(elapsed / grid[:, None], duration / grid[:, None]) for item in pair]
    if duration and elapsed[0] <= duration:
        terms.append(np.broadcast_to(elapsed <= duration, terms[0].shape))
    return np.stack([term @ timing.weights[:, is_used].T for term in terms], axis=2)


def _search_windows(
    curves: np.ndarray, timing: BinTiming, basis: np.ndarray, grid: np.ndarray
) -> _GridSearch:
    """Fit all bins, then repeatedly the window that belongs to the fitted time."""
    search = _search_grid(curves, timing, basis, grid, np.full(curves.shape[1], len(curves)))
    for _ in range(PARAMETERS.window_pass_count):
        windows = (
            np.searchsorted(timing.elapsed, PARAMETERS.window_fourier_number * search.times) + 1
        )
        search = _search_grid(
            curves, timing, basis, grid, windows.clip(PARAMETERS.min_bin_count, len(curves))
        )
    return search


def _search_grid(
    curves: np.ndarray, timing: BinTiming, basis: np.ndarray, grid: np.ndarray, windows: np.ndarray
) -> _GridSearch:
    """Each pixel's best time, from as many bins as ``windows`` says; NaN at an end of the grid."""
    weights = 1 / np.linalg.norm(timing.weights, axis=1)
    times, best_costs, half_space_costs = np.full((3, len(windows)), np.nan)
    for bin_count in np.unique(windows):
        members = np.flatnonzero(windows == bin_count)
        observed = curves[:bin_count, members] * weights[:bin_count, None]
        observed /= np.linalg.norm(observed, axis=0) + 1e-30
        bases = np.linalg.qr(basis[:, :bin_count] * weights[:bin_count, None])[0]
        projections = bases.transpose(2, 0, 1).reshape(-1, bin_count) @ observed
        costs = 1 - np.square(projections).reshape(-1, len(grid), len(members)).sum(axis=0)
        best = costs.argmin(axis=0).clip(1, len(grid) - 2)
        before, centre, after = costs[best + np.arange(-1, 2)[:, None], np.arange(len(members))]
        is_minimum = (centre <= before) & (centre <= after)
        offset = np.where(is_minimum, before - after, 0) / np.maximum(
            2 * (before + after - 2 * centre), 1e-30
        )
        times[members] = np.where(is_minimum, grid[best] * PARAMETERS.grid_ratio**offset, np.nan)
        best_costs[members] = centre + (after - before) * offset / 4
        half_space_costs[members] = costs[-1]
    return _GridSearch(times, windows, *np.sqrt(np.maximum([best_costs, half_space_costs], 0)))


def _refine_timing(
    curves: np.ndarray,
    timing: BinTiming,
    windows: np.ndarray,
    grid: np.ndarray,
    pair: _ResponsePair,
) -> tuple[float, BinTiming]:
    """Locate the onset and the end between frames. Returns the cost of ``curves`` too."""
    first_time = timing.times[timing.weights[0] > 0][0]
    interval = float(np.median(np.diff(timing.times)))

    def compute_cost(candidate: BinTiming) -> float:
        if candidate.onset >= first_time or candidate.end < candidate.onset:
            return np.inf
        basis = _build_basis(candidate, grid, pair)
        return _search_grid(curves, timing, basis, grid, windows).cost

    moves = [(1, 1)] if timing.end == timing.onset else [(0, 1), (1, 0)]
    best, best_cost = timing, compute_cost(timing)
    for step in interval / 2.0 ** np.arange(1, PARAMETERS.timing_step_count + 1):
        for (onset_move, end_move), sign in product(moves, (-1, 1)):
            onset, end = best.onset + sign * step * onset_move, best.end + sign * step * end_move
            candidate = replace(best, onset=onset, end=end)
            if (cost := compute_cost(candidate)) < best_cost:
                best, best_cost = candidate, cost
    return best_cost, best
