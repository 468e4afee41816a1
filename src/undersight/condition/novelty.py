"""Novelty detection: the z-scores of a recording against a state, per region and per pixel."""

from dataclasses import dataclass

import cv2
import numpy as np

from undersight.condition.folds import make_folds

DEFAULT_FALSE_ALARM_RATE = 0.01


@dataclass(frozen=True)
class NoveltyParameters:
    """Variance floors and limits. Pairs are for (regions, pixels)."""

    min_limits: tuple[float, float] = (4.0, 5.5)  # z-scores
    limit_quantile: float = 0.98  # of the held-out scores, with several states
    limit_margins: tuple[float, float] = (1.15, 1.3)
    series_margin: float = 1.8  # a series drifts beyond the range of its examples
    min_log_load_sigma: float = 0.05
    min_load_level: float = 0.15  # of the hottest region, for a region to indicate the load
    min_unique_variance: float = 0.15  # fraction of a region's that the others do not explain
    resampling_sigma_px: float = 0.5
    registration_error_px: float = 0.35


_PARAMS = NoveltyParameters()


@dataclass(eq=False)
class StateStatistics:
    """Each state's ``mean`` and standard deviation ``sigma``, as (states, channels, positions)."""

    mean: np.ndarray
    sigma: np.ndarray

    @classmethod
    def fit(
        cls,
        values: np.ndarray,
        labels: np.ndarray,
        loads: np.ndarray,
        image_shape: tuple[int, ...] | None,
    ) -> "StateStatistics":
        """Estimate regularised statistics.

        Parameters
        ----------
        values : (examples, channels, positions), NaN where hidden.
        loads : (examples, channels), the factor on the state's mean in each example.
        image_shape : (rows, columns) if the positions are pixels; None if they are regions.
        """
        mean, variance, counts = np.zeros((3, labels.max() + 1, *values.shape[1:]), np.float32)
        for state in range(len(mean)):
            residuals = values[labels == state]
            is_hidden = np.isnan(residuals)
            residuals[is_hidden] = 0
            counts[state] = len(residuals) - is_hidden.sum(axis=0)
            mean[state] = residuals.sum(axis=0) / np.maximum(counts[state], 1)
            residuals -= loads[labels == state, :, None].astype(np.float32) * mean[state]
            residuals[is_hidden] = 0
            variance[state] = np.einsum("ncp,ncp->cp", residuals, residuals)
        variance /= np.maximum(counts - 1, 1)
        peak = np.abs(mean).max(axis=(0, 2))[:, None] + 1e-12
        peak = np.maximum(peak, 0.2 * peak.max())
        # Few examples can underestimate a variance, so shrink it up to that of the other states.
        power = np.square(np.abs(mean) + 0.05 * peak)
        pooled = power * np.median(variance / power, axis=0)
        weight = (counts - 1).clip(0) / (counts + 1)
        variance = np.maximum(pooled, weight * variance + (1 - weight) * pooled)
        # Likewise, no position varies much less than the typical position.
        if image_shape is None:
            variance = np.maximum(variance, np.quantile(variance, 0.25, axis=2)[..., None])
            variance += np.square(0.02 * mean) + np.square(0.005 * peak)
        else:
            variance = np.maximum(variance, np.quantile(variance[..., ::7], 0.5, axis=2)[..., None])
            variance += np.square(0.05 * mean) + np.square(0.01 * peak)
            images = variance.reshape(-1, *image_shape), mean.reshape(-1, *image_shape)
            for variance_image, mean_image in zip(*images, strict=True):
                edges = cv2.morphologyEx(mean_image, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
                np.maximum(variance_image, cv2.blur(variance_image, (3, 3)), out=variance_image)
                variance_image += np.square(_PARAMS.registration_error_px / 2 * edges)
        variance[counts == 0] = np.inf
        return cls(mean, np.sqrt(variance))

    def compute_z_scores(
        self, values: np.ndarray, state: int | np.ndarray, load: np.ndarray
    ) -> np.ndarray:
        """Return the signed z-scores of (..., channels, positions) in ``state``; 0 where hidden."""
        expected = load[..., None].astype(np.float32) * self.mean[state]
        z_scores = (values - expected) / self.sigma[state]
        z_scores[np.isnan(z_scores)] = 0
        return z_scores


def _estimate_loads(values: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Return (..., channels): the median ratio of the heated regions' values to their means."""
    min_level = _PARAMS.min_load_level * np.abs(means).max(axis=-1, keepdims=True)
    is_heated = (means > min_level) & np.isfinite(values)
    ratios = np.sort(np.where(is_heated, values / np.where(is_heated, means, 1), np.inf), axis=-1)
    count = is_heated.sum(axis=-1, keepdims=True)
    central = np.take_along_axis(ratios, np.concatenate([(count - 1) // 2, count // 2], -1), -1)
    return np.where(count[..., 0] > 0, central.mean(axis=-1), 1).clip(0.2, 5)


def compute_prediction_limits(scores: np.ndarray, sample_size: int, rate: float) -> np.ndarray:
    """Return limits that a new example exceeds in any column with a probability of ``rate``.

    Each column of the (examples, columns) ``scores`` is modelled as log-normal, which gives a
    one-sided Student prediction limit. ``rate`` is divided between the columns (Bonferroni).
    ``sample_size`` is the number of independent examples.
    """
    from scipy.special import stdtrit

    logs = np.log(np.maximum(scores, 1e-3))
    quantile = stdtrit(sample_size - 1, 1 - rate / scores.shape[1]) * np.sqrt(1 + 1 / sample_size)
    return np.exp(logs.mean(axis=0) + quantile * logs.std(axis=0, ddof=1))


@dataclass(eq=False)
class NoveltyDetector:
    """Classifies a recording as anomalous if a region's or a pixel's z-score exceeds its limit.

    Its methods take ``values``, (..., channels, regions), and ``maps``, (..., channels, rows,
    columns). Both are NaN where hidden.

    Attributes
    ----------
    max_log_load : (states, channels); the range of the common factor that the load may explain.
    correlations : (channels, regions, regions), of the regions' z-scores.
    limits : the z-score limits for regions and for pixels.
    """

    regions: StateStatistics
    pixels: StateStatistics
    max_log_load: np.ndarray
    correlations: np.ndarray
    limits: np.ndarray

    @classmethod
    def fit(
        cls,
        values: np.ndarray,
        maps: np.ndarray,
        region_weights: np.ndarray,
        labels: np.ndarray,
        runs: np.ndarray,
        is_series: bool,
        false_alarm_rate: float | None = None,
    ) -> "NoveltyDetector":
        """Fit the statistics to all examples, and the limits to cross-validated scores.

        Parameters
        ----------
        runs, is_series : from `find_runs`. The limits of a series allow for further drift.
        false_alarm_rate : the probability with which a new example may exceed the limits.
            Default: the limits are a fixed margin above the held-out scores.
        """
        folds = make_folds(labels, runs, 10 if false_alarm_rate else 2 if is_series else 5)
        scores = np.zeros((len(labels), 2))
        for fold in range(folds.max() + 1):
            test, train = folds == fold, folds != fold
            detector = cls._fit_statistics(
                values[train], maps[train], region_weights, labels[train]
            )
            scores[test] = detector.compute_scores(values[test], maps[test], labels[test])
        drift_margin = _PARAMS.series_margin if is_series else 1
        if false_alarm_rate:
            run_count = len(np.unique(runs))
            sample_size = len(labels) if is_series or run_count == 1 else run_count
            limits = compute_prediction_limits(scores, sample_size, false_alarm_rate)
            limits = np.maximum(_PARAMS.min_limits, limits * drift_margin)
        else:
            limits = np.quantile(scores, _PARAMS.limit_quantile, axis=0) * _PARAMS.limit_margins
            limits = np.maximum(_PARAMS.min_limits, limits) * drift_margin
        detector = cls._fit_statistics(values, maps, region_weights, labels)
        detector.limits = limits
        return detector

    @classmethod
    def _fit_statistics(
        cls, values: np.ndarray, maps: np.ndarray, region_weights: np.ndarray, labels: np.ndarray
    ) -> "NoveltyDetector":
        """Return a detector with infinite limits."""
        membership = np.eye(labels.max() + 1)[labels].T
        counts = membership.sum(axis=1)
        means = np.tensordot(membership / counts[:, None], values, 1)
        loads = _estimate_loads(values, means[labels])
        load_variance = membership @ np.log(loads) ** 2 / np.maximum(counts - 1, 1)[:, None]
        load_sigma = np.sqrt(np.maximum(load_variance, np.median(load_variance, axis=0)))
        regions = StateStatistics.fit(values, labels, loads, None)
        pixels = StateStatistics.fit(
            maps.reshape(*maps.shape[:2], -1), labels, loads, maps.shape[2:]
        )
        # Registration blurs a shifted view, which examples from a tripod never show.
        blur_errors = np.array(
            [
                (cv2.GaussianBlur(weights, (0, 0), _PARAMS.resampling_sigma_px) - weights).ravel()
                / weights.sum()
                for weights in region_weights
            ]
        )
        regions.sigma = np.maximum(regions.sigma, np.abs(pixels.mean @ blur_errors.T))
        z_scores = regions.compute_z_scores(values, labels, loads).swapaxes(0, 1)
        dof, region_count = max(1, len(labels) - len(counts)), values.shape[2]
        z_scores /= np.sqrt(np.square(z_scores).sum(axis=1, keepdims=True) / dof).clip(1)
        shrinkage = (1 - _PARAMS.min_unique_variance) * dof / (dof + region_count)
        correlations = shrinkage * z_scores.swapaxes(1, 2) @ z_scores / dof
        correlations[:, *np.diag_indices(region_count)] = 1
        max_log_load = 3 * load_sigma.clip(_PARAMS.min_log_load_sigma)
        return cls(regions, pixels, max_log_load, correlations, np.full(2, np.inf))

    def compute_z_scores(
        self, values: np.ndarray, maps: np.ndarray, state: int | np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the signed z-scores of each region and each pixel, by channel, given the load."""
        max_load = np.exp(self.max_log_load[state])
        load = _estimate_loads(values, self.regions.mean[state]).clip(1 / max_load, max_load)
        return (
            self.regions.compute_z_scores(values, state, load),
            self.pixels.compute_z_scores(maps.reshape(*maps.shape[:-2], -1), state, load),
        )

    def compute_local_scores(
        self, values: np.ndarray, maps: np.ndarray, state: int | np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the largest absolute z-score of each region and each pixel, over the channels.

        A region is also scored conditionally on the others. That detects far smaller faults where
        each region follows a varying load with its own exponent.
        """
        region_z, pixel_z = self.compute_z_scores(values, maps, state)
        is_visible = np.isfinite(values).reshape(-1, values.shape[-1]).all(axis=0)
        identity = np.eye(len(is_visible))
        visible_pairs = np.outer(is_visible, is_visible)
        precision = np.linalg.inv(np.where(visible_pairs, self.correlations, identity))
        conditional_z = np.einsum("cpq,...cq->...cp", precision, region_z)
        conditional_z /= np.sqrt(np.diagonal(precision, axis1=1, axis2=2))
        region_scores = np.maximum(np.abs(region_z), np.abs(conditional_z))
        return region_scores.max(axis=-2), np.abs(pixel_z).max(axis=-2)

    def compute_scores(
        self, values: np.ndarray, maps: np.ndarray, state: int | np.ndarray
    ) -> np.ndarray:
        """Return (..., 2): the largest score of any region, and of any pixel."""
        local_scores = self.compute_local_scores(values, maps, state)
        return np.stack([scores.max(axis=-1) for scores in local_scores], -1)

    def is_anomalous(
        self, values: np.ndarray, maps: np.ndarray, state: int | np.ndarray
    ) -> np.ndarray:
        """Return whether each example exceeds a limit of ``state``."""
        return np.any(self.compute_scores(values, maps, state) > self.limits, axis=-1)
