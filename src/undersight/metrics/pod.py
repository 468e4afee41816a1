"""Probability of detection (POD) against flaw size, with the two models of MIL-HDBK-1823A."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from undersight.core.errors import InputError

_LOGIT_90 = math.log(9)
_Z_90, _Z_95 = 1.2815516, 1.6448536  # quantiles of the standard normal distribution
_MAX_LOG_EXTRAPOLATION = math.log(1000)  # a size this far beyond the tested flaws is meaningless
_MIN_UNCENSORED_COUNT = 3
_MIN_LOG_SCATTER = 1e-6


@dataclass(frozen=True)
class DetectionCurve:
    """The hit/miss model: logit(POD) = slope × ln(size / a50).

    ``a50`` and ``a90`` are the sizes with a POD of 50% and 90%. ``a90_95`` is the upper 95%
    confidence bound on ``a90``, or None where the trials do not bound it.
    """

    slope: float
    a50: float
    a90: float
    a90_95: float | None

    def probability(self, sizes: ArrayLike) -> np.ndarray:
        """The POD at each size."""
        return _compute_logistic(self.slope * np.log(np.asarray(sizes, np.float64) / self.a50))


@dataclass(frozen=True)
class SignalResponseCurve:
    """The signal-response model: ln(signal) = intercept + slope × ln(size) + N(0, scatter²).

    A flaw is detected where its signal exceeds the decision threshold. The sizes are those of
    `DetectionCurve`.
    """

    intercept: float
    slope: float
    scatter: float
    a50: float
    a90: float
    a90_95: float | None

    def probability(self, sizes: ArrayLike) -> np.ndarray:
        """The POD at each size."""
        from scipy.special import ndtr

        return ndtr(self.slope * np.log(np.asarray(sizes, np.float64) / self.a50) / self.scatter)


def fit_pod(sizes: ArrayLike, hits: ArrayLike) -> DetectionCurve | None:
    """Fit the hit/miss model by maximum likelihood, with a one-sided likelihood-ratio bound.

    Parameters
    ----------
    sizes : (trials,), above zero, in any unit.
    hits : (trials,), true for each flaw that was detected.

    Returns
    -------
    The curve, or None where the trials determine none: all hits, all misses, no miss larger than a
    hit, or no increase with size.

    Raises
    ------
    InputError : the shapes differ, or a value is invalid.

    >>> curve = fit_pod([1] * 10 + [4] * 10, [1] + [0] * 9 + [1] * 9 + [0])
    >>> round(curve.a50, 3), round(curve.a90, 3), round(curve.a90_95, 1)
    (2.0, 4.0, 8.6)
    """
    from scipy.optimize import brentq

    x = _compute_log_sizes(sizes, hits, "hits")
    if not np.isin(hits, (0, 1)).all():
        raise InputError("hits must be booleans, or 0 and 1")
    is_hit = np.asarray(hits, bool)
    if is_hit.all() or not is_hit.any() or x[~is_hit].max() <= x[is_hit].min():
        return None
    if x[is_hit].mean() <= x[~is_hit].mean():  # the fitted slope has the sign of this difference
        return None

    centre = x.mean()
    (intercept, slope), min_deviance = _fit_logistic(np.c_[np.ones_like(x), x - centre], 0, is_hit)
    x50, x90 = (centre + (logit - intercept) / slope for logit in (0, _LOGIT_90))
    limit = x.max() + _MAX_LOG_EXTRAPOLATION
    if x90 >= limit or x50 <= x.min() - _MAX_LOG_EXTRAPOLATION:
        return None

    def compute_excess_deviance(candidate: float) -> float:
        """Positive where the best curve that reaches 90% at ``candidate`` is rejected."""
        deviance = _fit_logistic((x - candidate)[:, None], _LOGIT_90, is_hit)[1]
        return deviance - min_deviance - _Z_95**2

    is_bounded = compute_excess_deviance(limit) > 0
    bound = math.exp(brentq(compute_excess_deviance, x90, limit)) if is_bounded else None
    return DetectionCurve(float(slope), math.exp(x50), math.exp(x90), bound)


def fit_signal_response(
    sizes: ArrayLike, signals: ArrayLike, threshold: float, noise_floor: float = 0.0
) -> SignalResponseCurve | None:
    """Fit the signal-response model by censored regression, with a one-sided Wald bound.

    Parameters
    ----------
    sizes, signals : (trials,). Sizes are above zero.
    threshold : the decision threshold, above zero.
    noise_floor : a signal at or below it is only known to be that small.

    Returns
    -------
    The curve, or None where too few signals exceed ``noise_floor`` or they do not grow with size.

    Raises
    ------
    InputError : the shapes differ, or a value is invalid.

    >>> round(fit_signal_response([1, 1, 4, 4], [1, 4, 4, 16], threshold=4).a50, 3)
    2.0
    """
    from scipy.optimize import minimize
    from scipy.special import log_ndtr

    x, values = _compute_log_sizes(sizes, signals, "signals"), np.asarray(signals, np.float64)
    is_measured = values > noise_floor
    if not (np.isfinite(values).all() and threshold > 0 and (noise_floor > 0 or is_measured.all())):
        raise InputError(
            "signals must be finite, and threshold and signals or noise_floor positive"
        )
    if is_measured.sum() < _MIN_UNCENSORED_COUNT or not np.ptp(x[is_measured]):
        return None
    centre, y = x.mean(), np.log(np.maximum(values, noise_floor))
    # In Olsen's parameters, (intercept, slope, 1) / scatter, the log-likelihood is concave.
    design, count = np.c_[-np.ones_like(x), centre - x, y], is_measured.sum()
    slope, intercept = np.polyfit(x - centre, y, 1)
    scatter = np.std(y - intercept - slope * (x - centre))
    if scatter < _MIN_LOG_SCATTER:
        return None

    def compute_derivatives(theta: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """The negative log-likelihood, its gradient and its Hessian."""
        z, unit = design @ theta, np.array([0, 0, 1 / theta[2]])
        mills_ratio = np.exp(-(z**2) / 2 - log_ndtr(z)) / math.sqrt(2 * math.pi)
        value = np.where(is_measured, z**2 / 2, -log_ndtr(z)).sum() - count * np.log(abs(theta[2]))
        gradient = np.where(is_measured, z, -mills_ratio) @ design - count * unit
        curvature = np.where(is_measured, 1, mills_ratio * (z + mills_ratio))
        return value, gradient, (design.T * curvature) @ design + count * np.outer(unit, unit)

    theta = minimize(
        lambda theta: compute_derivatives(theta)[:2],
        np.array([intercept, slope, 1]) / scatter,
        method="trust-exact",
        jac=True,
        hess=lambda theta: compute_derivatives(theta)[2],
    ).x
    if theta[1] <= 0:
        return None
    x50, x90 = ((z + theta[2] * math.log(threshold) - theta[0]) / theta[1] for z in (0, _Z_90))
    if max(abs(x50), abs(x90)) > np.ptp(x) + _MAX_LOG_EXTRAPOLATION:
        return None
    gradient = np.array([-1, -x90, math.log(threshold)]) / theta[1]
    bound = x90 + _Z_95 * math.sqrt(
        gradient @ np.linalg.solve(compute_derivatives(theta)[2], gradient)
    )
    intercept, slope, scatter = (np.r_[theta[:2], 1] / theta[2]).tolist()
    return SignalResponseCurve(
        float(intercept - slope * centre),
        slope,
        scatter,
        math.exp(centre + x50),
        math.exp(centre + x90),
        math.exp(centre + bound) if bound < np.ptp(x) + _MAX_LOG_EXTRAPOLATION else None,
    )


def _compute_log_sizes(sizes: ArrayLike, responses: ArrayLike, name: str) -> np.ndarray:
    values = np.asarray(sizes, np.float64)
    if values.ndim != 1 or np.shape(responses) != values.shape:
        raise InputError(
            f"sizes and {name} must be lists of one length, "
            f"but got {values.shape} and {np.shape(responses)}"
        )
    if not (np.isfinite(values) & (values > 0)).all():
        raise InputError("sizes must be finite numbers above zero")
    return np.log(values)


def _compute_logistic(logits: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -logits))


def _fit_logistic(
    design: np.ndarray, offset: float, is_hit: np.ndarray
) -> tuple[np.ndarray, float]:
    """The coefficients and the deviance of a logistic regression."""
    from scipy.optimize import minimize

    def compute_deviance(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        logits = design @ coefficients + offset
        value = 2 * (np.logaddexp(0, logits) - is_hit * logits).sum()
        return value, 2 * (_compute_logistic(logits) - is_hit) @ design

    fit = minimize(compute_deviance, np.zeros(design.shape[1]), jac=True, tol=1e-8)
    return fit.x, float(fit.fun)
