"""Thermographic signal reconstruction: a polynomial in ln(t) through each pixel's ln(rise)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.polynomial import Legendre, legendre
from numpy.typing import ArrayLike

from undersight.core.maps import Maps
from undersight.core.roi import Region
from undersight.core.tiles import LANES, Pass, Plan, Tile, to_exact_float
from undersight.transforms.method_input import (
    MethodInput,
    check_count,
    check_times,
    make_numbered_names,
)
from undersight.transforms.polynomial import MAX_DEGREE, make_power_conversion

_REFIT_BATCH_SIZE = 2**14
# No gain is needed if this fraction of the pixels decays by this ratio.
_MIN_DECAYING_FRACTION, _MIN_DECAY_RATIO = 0.9, 1.5


def tsr(
    rise: Any, times: ArrayLike | None = None, degree: int = 5, *, roi: Region | None = None
) -> Maps:
    """Thermographic signal reconstruction (Shepard, 2001): fit ln(rise) with a polynomial in ln(t).

    Parameters
    ----------
    rise : (frames, rows, columns), minus the pre-excitation frame. A value that is not above zero
        is excluded from its pixel's fit; a pixel that loses half its frames is NaN.
    times : seconds since the heating. Frames at or before zero are excluded.
    degree : from 0 to 12.
    roi : a box or a mask.

    Returns
    -------
    The coefficients, constant first.

    Raises
    ------
    InputError : an argument is invalid, or there are too few frames.

    Examples
    --------
    >>> times = np.arange(1.0, 21)
    >>> tsr(np.exp(2) * times.reshape(20, 1, 1) ** -0.5, times, degree=1).images.ravel().round(4)
    array([ 2. , -0.5], dtype=float32)
    """
    return MethodInput.from_frames(rise, times, roi).run_method(plan_coefficients, degree)


def tsr_derivatives(
    rise: Any,
    times: ArrayLike | None = None,
    degree: int = 5,
    *,
    at: ArrayLike | None = None,
    roi: Region | None = None,
) -> Maps:
    """The derivatives of `tsr`'s polynomial with respect to ln(t).

    Parameters
    ----------
    rise, times, degree, roi : as for `tsr`.
    at : the times of the maps. Default: five log-spaced times inside the fitted range.

    Returns
    -------
    The first derivatives, then the second. A thick sound plate has -0.5 and 0.

    Raises
    ------
    InputError : an argument is invalid, or there are too few frames.

    Examples
    --------
    >>> times = np.arange(1.0, 21)
    >>> maps = tsr_derivatives(times.reshape(20, 1, 1) ** -0.5, times, at=[4])
    >>> round(maps["first derivative at 4 s"].item(), 4)
    -0.5
    """
    return MethodInput.from_frames(rise, times, roi).run_method(plan_derivatives, degree, at)


def plan_coefficients(source: MethodInput, degree: int = 5) -> Plan[Maps]:
    return (yield from _fit_pixels(source, degree)).build_coefficient_maps()


def plan_derivatives(
    source: MethodInput, degree: int = 5, at: ArrayLike | None = None
) -> Plan[Maps]:
    return (yield from _fit_pixels(source, degree)).build_derivative_maps(at)


def plan_tsr(source: MethodInput, degree: int = 5) -> Plan[Maps]:
    fit = yield from _fit_pixels(source, degree)
    return Maps.join([fit.build_coefficient_maps(), fit.build_derivative_maps(None)])


@dataclass
class _TsrFit:
    source: MethodInput
    series: np.ndarray  # (terms, pixels) in Legendre polynomials, which are well conditioned
    domain: np.ndarray  # of ln(t)

    def build_coefficient_maps(self) -> Maps:
        powers = make_power_conversion(len(self.series), self.domain).astype(np.float32)
        return self.source.build_maps(
            powers @ self.series, make_numbered_names("TSR coefficient", len(powers), 0)
        )

    def build_derivative_maps(self, at: ArrayLike | None) -> Maps:
        unit = self.source.time_unit
        first, last = np.exp(self.domain)
        at = np.geomspace(first, last, 7)[1:-1] if at is None else at
        at = check_times("at", at, first, last, unit)
        terms = [Legendre.basis(term, self.domain) for term in range(len(self.series))]
        weights = np.concatenate(
            [np.transpose([term.deriv(order)(np.log(at)) for term in terms]) for order in (1, 2)]
        )
        names = [
            f"{order} derivative at {t:.4g} {unit}" for order in ("first", "second") for t in at
        ]
        return self.source.build_maps(weights.astype(np.float32) @ self.series, names)


def _fit_pixels(source: MethodInput, degree: int) -> Plan[_TsrFit]:
    check_count("degree", degree, 0, MAX_DEGREE)
    is_used = source.select_positive_times(max(2, degree + 1), f"TSR of degree {degree}")
    start = int(is_used.argmax())
    log_times = np.log(source.times[start:])
    domain = log_times[[0, -1]]
    # Twice the degree: the product of two terms is a sum of these, which the refit needs.
    extended_design = legendre.legvander(
        2 * (log_times - domain[0]) / np.ptp(domain) - 1, 2 * degree
    )
    design = extended_design[:, : degree + 1]
    solver = np.zeros((degree + 1, len(is_used)), np.float32)
    solver[:, start:] = np.linalg.pinv(design)

    baseline, pixels = source.baseline, source.frames.shape[1] * source.frames.shape[2]
    gain = _choose_gain(source, start)
    series = np.zeros((degree + 1, pixels), np.float32)
    excluded_sums = np.zeros((2 * degree + 1, pixels))  # of `extended_design`
    has_exclusions = np.zeros(LANES, bool)

    def visit_tile(tile: Tile) -> None:
        values = tile.get_buffer()
        logs = values.reshape(tile.raw.shape)
        rise = (
            tile.raw
            if baseline is None
            else tile.subtract_level(baseline[tile.rows]).reshape(logs.shape)
        )
        if gain is not None:
            rise = np.multiply(rise, gain[tile.rows], out=logs, casting="same_kind")
        np.log(rise, out=logs, dtype=np.float32)
        tile_series = tile.apply_weights(solver[:, tile.frames], values)
        if not np.isfinite(tile_series[0].sum()):
            has_exclusions[tile.lane] = True
            columns = np.flatnonzero(~np.isfinite(tile_series[0]))
            values = values[:, columns]
            missing = ~np.isfinite(values)
            tile_series[:, columns] = solver[:, tile.frames] @ np.where(
                missing, np.float32(0), values
            )
            terms = extended_design[tile.frames.start - start : tile.frames.stop - start]
            excluded_sums[:, tile.pixels][:, columns] += terms.T @ missing
        series[:, tile.pixels] += tile_series

    yield Pass(visit_tile, is_used)
    if has_exclusions.any():
        _refit_without_excluded(series, design, excluded_sums)
    if gain is not None:
        series[0] -= np.log(gain.ravel())
    return _TsrFit(source, series, domain)


def _choose_gain(source: MethodInput, start: int) -> np.ndarray | None:
    """Factors that scale each pixel to about 1, if an offset would cost the logarithm precision."""
    first, last = (to_exact_float(source.frames[frame]) for frame in (start, -1))
    if source.baseline is not None:
        first, last = first - source.baseline, last - source.baseline
    if np.count_nonzero(first > _MIN_DECAY_RATIO * last) > _MIN_DECAYING_FRACTION * first.size:
        return None
    return np.where(np.isfinite(last) & (last > 0), 1 / last, 1).astype(np.float32)


def _refit_without_excluded(
    series: np.ndarray, design: np.ndarray, excluded_sums: np.ndarray
) -> None:
    """Correct, in place, the fits that treated excluded values as zero."""
    count, terms = design.shape
    is_underdetermined = count - excluded_sums[0] < max(terms, (count + 1) / 2)
    series[:, is_underdetermined] = np.nan
    unit = np.eye(terms)
    products = np.zeros((len(excluded_sums), terms, terms))
    for row, column in np.ndindex(terms, terms):
        product = legendre.legmul(unit[row], unit[column])
        products[: len(product), row, column] = product
    normal = design.T @ design
    pixels = np.flatnonzero((excluded_sums[0] > 0) & ~is_underdetermined)
    for first in range(0, len(pixels), _REFIT_BATCH_SIZE):
        batch = pixels[first : first + _REFIT_BATCH_SIZE]
        # The tiny ridge keeps repeated time stamps from making a system singular.
        systems = (
            normal + 1e-13 * count * unit - np.tensordot(excluded_sums[:, batch].T, products, 1)
        )
        series[:, batch] = np.linalg.solve(systems, (normal @ series[:, batch]).T[..., None])[
            ..., 0
        ].T
