"""Batched least-squares fits of exp(quadratic in row and column) to small grids.

This parameterisation of a Gaussian has no singularity: uniform heating is zero curvature.
"""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class GaussianFitParameters:
    """Limits of the fit. Values are relative to the largest, and coordinates run from -1 to 1."""

    max_curvature: float = 128.0  # a σ under 1/32 of the frame is a spot, not a background
    max_amplitude: float = 4.0
    max_iterations: int = 40
    relative_tolerance: float = 1e-7  # predicted decrease of the cost at convergence
    inlier_fraction: float = 0.6  # of the points, kept by the trimmed fit
    inlier_quantile_sigmas: float = 0.84  # that quantile of |x| for a standard normal x
    outlier_sigmas: float = 3.5
    min_outlier_contrast: float = 1e-3  # of the surface's range; excludes rounding errors
    min_intercept_value: float = 0.1  # the logarithm of smaller values is dominated by noise


PARAMETERS = GaussianFitParameters()


class GaussianFitter:
    """Fits weighted (grids, points) values of order 1 and returns (grids, 6) coefficients."""

    def __init__(self, rows: np.ndarray, columns: np.ndarray) -> None:
        self.shape = (len(rows), len(columns))
        self.terms = _build_quadratic_terms(rows, columns)
        self.products = _compute_term_products(self.terms)
        axis = np.linspace(-1, 1, 17)  # resolves the narrowest permitted Gaussian
        self.constraint_terms = _build_quadratic_terms(axis, axis)

    def fit_all_points(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the least-squares fit, initialised by a weighted linear fit to the logarithm."""
        positive = np.maximum(values, 1e-9)
        initial = _fit_linear_model(self.terms, np.log(positive), weights * positive**2)
        initial[~self._is_feasible(initial)] = [-1, 0, 0, 0, 0, 0]
        return self._minimize_cost(initial, values, weights, PARAMETERS.max_iterations)

    def refit_inliers(
        self, coefficients: np.ndarray, values: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """Refit to the inliers of a trimmed fit. A grid without outliers keeps ``coefficients``."""
        trimmed, best_quantile = coefficients.copy(), np.full(len(coefficients), np.inf)
        for candidate in (coefficients, self._fit_gradients(coefficients, values, weights)):
            for _ in range(2):
                residuals, quantile = self._compute_residuals(candidate, values, weights)
                trimmed_weights = np.where(residuals <= quantile[:, None], weights, 0)
                candidate = self._minimize_cost(candidate, values, trimmed_weights, 1)
            quantile = self._compute_residuals(candidate, values, weights)[1]
            trimmed[quantile < best_quantile] = candidate[quantile < best_quantile]
            best_quantile = np.minimum(quantile, best_quantile)
        residuals, quantile = self._compute_residuals(trimmed, values, weights)
        threshold = np.maximum(
            PARAMETERS.outlier_sigmas / PARAMETERS.inlier_quantile_sigmas * quantile,
            PARAMETERS.min_outlier_contrast * np.ptp(self._evaluate_model(trimmed), axis=1) + 1e-6,
        )
        inlier_weights = np.where(residuals <= threshold[:, None], weights, 0)
        refitted, has_outliers = coefficients.copy(), (inlier_weights != weights).any(axis=1)
        refitted[has_outliers] = self._minimize_cost(
            trimmed[has_outliers],
            values[has_outliers],
            inlier_weights[has_outliers],
            PARAMETERS.max_iterations,
        )
        return refitted

    def _fit_gradients(
        self, initial: np.ndarray, values: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """Fit the logarithm's gradients, which a wide defect changes only along its outline."""
        indices = np.arange(values.shape[1]).reshape(self.shape)
        first = np.concatenate([indices[:-1:2, ::2].ravel(), indices[::2, :-1:2].ravel()])
        second = np.concatenate([indices[1::2, ::2].ravel(), indices[::2, 1::2].ravel()])
        positive = np.maximum(values, 1e-9)
        logarithm = np.log(positive)
        terms = self.terms[:, second] - self.terms[:, first]
        gradients = logarithm[:, second] - logarithm[:, first]
        is_valid = weights[:, first] * weights[:, second] > 0
        precision = np.where(is_valid, np.minimum(positive[:, first], positive[:, second]), 0)
        coefficients = initial
        for _ in range(4):  # iteratively reweighted least squares with Cauchy weights
            residuals = np.abs(gradients - coefficients @ terms) * precision
            scale = residuals.sum(axis=1, keepdims=True) / max(1, len(first)) + 1e-12
            robust_weights = precision**2 / (1 + (2 * residuals / scale) ** 2)
            coefficients = _fit_linear_model(terms, gradients, robust_weights)
        mask = (weights > 0) & (values > PARAMETERS.min_intercept_value)
        coefficients[:, 0] = _compute_row_quantiles(
            logarithm - coefficients @ self.terms, mask, 0.5
        )
        return np.where(self._is_feasible(coefficients)[:, None], coefficients, initial)

    def _compute_residuals(
        self, coefficients: np.ndarray, values: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the absolute residuals and each grid's quantile at the inlier fraction."""
        residuals = np.abs(values - self._evaluate_model(coefficients))
        return residuals, _compute_row_quantiles(residuals, weights > 0, PARAMETERS.inlier_fraction)

    def _evaluate_model(self, coefficients: np.ndarray) -> np.ndarray:
        return np.exp(np.clip(coefficients @ self.terms, -100, 100))

    def _is_feasible(self, coefficients: np.ndarray) -> np.ndarray:
        log_amplitude = (coefficients @ self.constraint_terms).max(axis=1)
        curvature = np.abs(coefficients[:, 3:]).max(axis=1)
        return (log_amplitude < np.log(PARAMETERS.max_amplitude)) & (
            curvature <= PARAMETERS.max_curvature
        )

    def _minimize_cost(
        self, initial: np.ndarray, values: np.ndarray, weights: np.ndarray, max_iterations: int
    ) -> np.ndarray:
        """Take Levenberg-Marquardt steps on the grids that have not converged."""
        coefficients, active = initial.copy(), np.arange(len(initial))
        damping, surface = np.full(len(initial), 1e-6), self._evaluate_model(initial)
        for _ in range(max_iterations):
            residual, weighted = values - surface, weights * surface
            cost = np.einsum("ij,ij,ij->i", weights, residual, residual)
            gradient = (weighted * residual) @ self.terms.T
            step = _solve_normal_equations((weighted * surface) @ self.products, gradient, damping)
            trial = coefficients[active] + step
            trial_surface = self._evaluate_model(trial)
            residual = values - trial_surface
            is_accepted = np.einsum("ij,ij,ij->i", weights, residual, residual) <= cost
            is_accepted &= self._is_feasible(trial)
            coefficients[active[is_accepted]] = trial[is_accepted]
            surface[is_accepted] = trial_surface[is_accepted]
            predicted_decrease = np.einsum("ij,ij->i", step, gradient)
            is_active = predicted_decrease > PARAMETERS.relative_tolerance * cost + 1e-18
            damping = np.where(is_accepted, damping / 10, np.maximum(damping * 10, 1e-3))
            active, values, weights, surface, damping = (
                array[is_active] for array in (active, values, weights, surface, damping)
            )
            if not active.size:
                break
        return coefficients


def _build_quadratic_terms(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return the (6, points) values of 1, y, x, y², yx and x² on a grid."""
    y, x = (axis.ravel() for axis in np.meshgrid(rows, columns, indexing="ij"))
    return np.stack([np.ones_like(y), y, x, y * y, y * x, x * x])


def _compute_term_products(terms: np.ndarray) -> np.ndarray:
    return (terms[:, None] * terms).reshape(36, -1).T


def _fit_linear_model(terms: np.ndarray, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    normal_matrix = weights @ _compute_term_products(terms)
    return _solve_normal_equations(
        normal_matrix, (weights * values) @ terms.T, np.zeros(len(values))
    )


def _solve_normal_equations(
    matrix: np.ndarray, right_side: np.ndarray, damping: np.ndarray
) -> np.ndarray:
    matrix = matrix.reshape(-1, 6, 6)
    diagonal = np.einsum("ijj->ij", matrix)  # a writable view
    diagonal += damping[:, None] * diagonal + 1e-12 * diagonal.max(axis=1, keepdims=True) + 1e-100
    return np.linalg.solve(matrix, right_side[..., None])[..., 0]


def _compute_row_quantiles(values: np.ndarray, mask: np.ndarray, fraction: float) -> np.ndarray:
    """Return each row's quantile over the values inside ``mask``; 0 for an empty row."""
    ordered = np.sort(np.where(mask, values, np.inf), axis=1)
    quantiles = ordered[np.arange(len(values)), (fraction * mask.sum(axis=1)).astype(int)]
    return np.where(mask.any(axis=1), quantiles, 0)
