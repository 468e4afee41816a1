"""Learn a museum's ratings from the features of its reference coupons.

A ridge regression scores each coupon. Its calibration uses leave-one-test-out predictions, since
the duplicates and lightings of a test are nearly identical.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from undersight.core.parallel import limit_blas_threads
from undersight.oddy.coupons import METALS, RATINGS
from undersight.oddy.rating.calibration import RatingCalibration
from undersight.oddy.rating.features import COLOUR, FEATURE_COUNT, LEARNED, MEASURED

MIN_TESTS_PER_METAL = 5


@dataclass(frozen=True)
class RatingClassifierParameters:
    """Hyperparameters of `RatingClassifier`."""

    penalties: tuple[float, ...] = (3.0, 10.0, 30.0, 100.0, 300.0, 1000.0, 10_000.0)
    severity_weight: float = 3.0  # relative to one measured feature, in a distance
    outlier_factor: float = 2.0  # times the 95th percentile of the nearest-neighbour distances
    min_outlier_sample_size: int = 8  # of one rating; else all ratings are pooled
    min_feature_sigma: float = 0.02


_PARAMS = RatingClassifierParameters()


@dataclass(frozen=True, eq=False)
class RatingPrediction:
    """The output of `RatingClassifier.rate_coupon`.

    Attributes
    ----------
    probabilities : of P, T and U; None if the library cannot rate this metal.
    distances : to every reference; infinite to those of other metals.
    is_outlier : it is far from all references of its rating, so ``probabilities`` is unreliable.
    """

    probabilities: np.ndarray | None
    distances: np.ndarray
    is_outlier: bool = False


class RatingClassifier:
    """Fitted to (references, `FEATURE_COUNT`) ``features``, with a metal, rating and test each.

    Attributes
    ----------
    held_out_probabilities : (references, ratings); NaN for a metal that cannot be rated.
    error_correlation : between the views of one metal in one test.
    """

    def __init__(
        self,
        features: np.ndarray,
        metals: Sequence[str],
        ratings: Sequence[str],
        tests: Sequence[str],
    ) -> None:
        self._metals = np.array([METALS.index(metal) for metal in metals])
        self._ratings = np.array([RATINGS.index(rating) for rating in ratings])
        self._tests = np.unique(tests, return_inverse=True)[1]
        self._centres, self._sigmas = np.ones((2, len(METALS), FEATURE_COUNT))
        self._is_rateable = np.zeros(len(METALS), bool)
        for metal in np.unique(self._metals):
            rows = self._metals == metal
            cleanest = rows & (self._ratings == self._ratings[rows].min())
            self._centres[metal] = np.median(features[cleanest], axis=0)
            self._sigmas[metal] = features[rows].std(axis=0) + _PARAMS.min_feature_sigma
            has_enough_tests = len(set(self._tests[rows])) >= MIN_TESTS_PER_METAL
            self._is_rateable[metal] = has_enough_tests and len(set(self._ratings[rows])) > 1
        self._measured = features[:, MEASURED]
        self._metal_scale = self._measured.std(axis=0) + _PARAMS.min_feature_sigma
        self._metal_scale[COLOUR] /= 2  # colour discriminates metals best
        self._points = self._standardise_features(features, self._metals)
        self.held_out_probabilities = np.full((len(features), len(RATINGS)), np.nan)
        self.error_correlation = 1.0
        if self._is_rateable.any():
            with limit_blas_threads():
                self._fit_regression(np.flatnonzero(self._is_rateable[self._metals]))

    def can_rate(self, metal: str) -> bool:
        """Return whether ``metal`` has enough tests, with more than one rating."""
        return bool(self._is_rateable[METALS.index(metal)])

    def get_clean_colour(self, metal: str) -> np.ndarray | None:
        """Return the median colour of the references of ``metal`` rated P, if there are any."""
        index = METALS.index(metal)
        has_clean = np.any((self._metals == index) & (self._ratings == 0))
        return self._centres[index, COLOUR] if has_clean else None

    def compute_metal_similarities(self, features: np.ndarray) -> np.ndarray:
        """Return a coupon's similarity to each metal's nearest reference. The highest is 1."""
        distances = (((self._measured - features[MEASURED]) / self._metal_scale) ** 2).mean(axis=1)
        nearest = np.array([distances[self._metals == k].min() for k in range(len(METALS))]) + 0.05
        return np.asarray((nearest.min() / nearest) ** 2)

    def rate_coupon(self, features: np.ndarray, metal: str) -> RatingPrediction:
        """Rate one coupon from its ``features``."""
        index = METALS.index(metal)
        point = self._standardise_features(features[None], np.array([index]))
        distances = self._compute_distances(point[0], index)
        if not self._is_rateable[index]:
            return RatingPrediction(None, distances)
        score = _build_design_matrix(point, np.array([index]))[0] @ self._weights
        probabilities = self._calibration.compute_probabilities(float(score), index)
        rating = probabilities.argmax()
        nearest = distances[self._ratings == rating].min(initial=np.inf)
        is_outlier = bool(nearest > self._max_distances[rating])
        return RatingPrediction(probabilities, distances, is_outlier)

    def _standardise_features(self, features: np.ndarray, metals: np.ndarray) -> np.ndarray:
        """Return the describer's severity, then each measured feature's z-score from clean."""
        shifts, learned = features - self._centres[metals], features[:, LEARNED]
        severity = shifts[:, LEARNED.start] + (learned[:, 1:] * shifts[:, COLOUR]).sum(axis=1)
        return np.column_stack([severity / 0.3, (shifts / self._sigmas[metals])[:, MEASURED]])

    def _compute_distances(self, point: np.ndarray, metal: int) -> np.ndarray:
        squares = (self._points - point) ** 2
        squares[:, 0] *= _PARAMS.severity_weight**2
        return np.where(self._metals == metal, np.sqrt(squares.mean(axis=1)), np.inf)

    def _fit_regression(self, rows: np.ndarray) -> None:
        metals, ratings, tests = self._metals[rows], self._ratings[rows], self._tests[rows]
        design = _build_design_matrix(self._points[rows], metals)
        groups = [np.flatnonzero(tests == test) for test in np.unique(tests)]
        _, units, view_counts = np.unique(
            tests * len(METALS) + metals, return_inverse=True, return_counts=True
        )
        sample_weights = 1 / view_counts[units]
        scale = np.sqrt(sample_weights)
        fits = [
            _fit_ridge(
                design * scale[:, None], ratings * scale, _build_penalties(design, p), groups
            )
            for p in _PARAMS.penalties
        ]
        # With a few dozen tests the best penalty is noisy, so average the fits by their errors.
        log_errors = np.log([np.square(errors).sum() + 1e-9 for _, errors in fits])
        fit_weights = np.exp(len(view_counts) / 12 * (log_errors.min() - log_errors))
        self._weights, errors = (np.average(x, 0, fit_weights) for x in zip(*fits, strict=True))
        scores = ratings - errors / scale
        self._calibration = RatingCalibration.fit(scores, metals, ratings, sample_weights)
        probabilities = map(self._calibration.compute_probabilities, scores, metals)
        self.held_out_probabilities[rows] = list(probabilities)
        self.error_correlation = _estimate_error_correlation(scores - ratings, units)
        self._max_distances = self._estimate_max_distances(rows)

    def _estimate_max_distances(self, rows: np.ndarray) -> np.ndarray:
        """Return, for each rating, the distance from its references that makes an outlier."""
        sample = rows[:: 1 + len(rows) // 600]
        nearest = np.empty(len(sample))
        for position, index in enumerate(sample):
            peers = (self._tests != self._tests[index]) & (self._ratings == self._ratings[index])
            distances = self._compute_distances(self._points[index], self._metals[index])
            nearest[position] = distances[peers].min(initial=np.inf)
        limits, is_finite = [], np.isfinite(nearest)
        for rating in range(len(RATINGS)):
            selected = is_finite & (self._ratings[sample] == rating)
            if np.count_nonzero(selected) < _PARAMS.min_outlier_sample_size:
                selected = is_finite
            limits.append(np.percentile(nearest[selected], 95))
        # The variety of appearances only grows with corrosion.
        return _PARAMS.outlier_factor * np.maximum.accumulate(limits)


def _build_design_matrix(points: np.ndarray, metals: np.ndarray) -> np.ndarray:
    """Return the columns common to all metals (four are the severity's), then each metal's."""
    severity, measured = points[:, :1], 2 * np.tanh(points[:, 1:] / 2)  # bounds outliers
    hinges = np.maximum(severity - 2, 0), np.maximum(0.3 - severity, 0)
    columns = np.hstack([np.ones_like(severity), severity, measured, np.abs(measured)])
    by_metal = np.eye(len(METALS))[metals][:, :, None] * columns[:, None]
    common = np.ones_like(severity), severity, *hinges, np.abs(measured)
    return np.hstack([*common, by_metal.reshape(len(points), -1)])


def _build_penalties(design: np.ndarray, measured_penalty: float) -> np.ndarray:
    penalties = np.full(design.shape[1], measured_penalty)
    penalties[:4] = 0.01, 0.03, 0.1, 0.1
    by_metal = penalties[4 + MEASURED.stop :].reshape(len(METALS), -1)
    by_metal[:, :2] = min(measured_penalty, 5.0)
    return penalties


def _fit_ridge(
    design: np.ndarray, targets: np.ndarray, penalties: np.ndarray, groups: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the weights, and each row's leave-one-group-out error."""
    solution = np.linalg.solve(design.T @ design + np.diag(penalties), design.T)
    weights = solution @ targets
    errors = targets - design @ weights
    for rows in groups:
        leverage = design[rows] @ solution[:, rows]
        errors[rows] = np.linalg.solve(np.eye(len(rows)) - leverage, errors[rows])
    return weights, errors


def _estimate_error_correlation(errors: np.ndarray, units: np.ndarray) -> float:
    """Return the correlation of ``errors`` within ``units``, shrunk towards 1."""
    sums, squares, counts = (np.bincount(units, weights) for weights in (errors, errors**2, None))
    paired = np.flatnonzero(counts > 1)
    covariance = ((sums**2 - squares)[paired] / (counts * (counts - 1))[paired]).sum()
    variance = (squares / counts)[paired].sum() + 1e-9
    weight = len(paired) / (len(paired) + 5)
    return float(1 - weight * (1 - np.clip(covariance / variance, 0, 1)))
