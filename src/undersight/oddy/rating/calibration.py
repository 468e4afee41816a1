"""Bayesian ordinal calibration: from a score to the probabilities of P, T and U.

A rating is the interval between two cut points in which the score, plus logistic noise, falls.
Each metal's cut points and the noise scale are marginalised over a grid, weighted by the
likelihood of the held-out coupons. A small or inconsistent library therefore gives flat
probabilities.
"""

from dataclasses import dataclass

import numpy as np

from undersight.oddy.coupons import METALS, RATINGS

_SCORES = np.linspace(-1, 3.5, 91)  # the regression targets are 0, 1 and 2
_NOISE_SCALES = np.geomspace(0.03, 1.0, 13)
_CUT_OFFSETS = np.linspace(-0.48, 0.48, 13)  # from the midpoint between two ratings
_CUT_PRIOR_SIGMA, _LOG_NOISE_PRIOR_SIGMA = 0.22, 0.5
_MIN_PROBABILITY = 0.0005  # some corrosion is not visible in any photo


@dataclass(frozen=True, eq=False)
class RatingCalibration:
    """``table`` holds the probabilities as (metals, scores, ratings)."""

    table: np.ndarray

    @classmethod
    def fit(
        cls, scores: np.ndarray, metals: np.ndarray, ratings: np.ndarray, weights: np.ndarray
    ) -> "RatingCalibration":
        """``metals`` and ``ratings`` are indices. ``weights`` sum to 1 per test and metal."""
        counts = np.zeros((len(METALS), len(_SCORES), len(RATINGS)))
        bins = np.abs(scores[:, None] - _SCORES).argmin(axis=1)
        np.add.at(counts, (metals, bins, ratings), weights)

        low, high = (offsets.ravel() for offsets in np.meshgrid(_CUT_OFFSETS, _CUT_OFFSETS))
        cuts = np.column_stack([0.5 + low, 1.5 + high])[:, None]
        logits = (_SCORES[:, None] - cuts) / _NOISE_SCALES[:, None, None, None]
        # (noise scales, cuts, scores, ratings)
        probabilities = -np.diff(0.5 + 0.5 * np.tanh(logits / 2), prepend=1.0, append=0.0)
        probabilities = _MIN_PROBABILITY + (1 - len(RATINGS) * _MIN_PROBABILITY) * probabilities
        log_posterior = np.tensordot(counts, np.log(probabilities), ((1, 2), (2, 3)))
        log_posterior -= (low**2 + high**2) / (2 * _CUT_PRIOR_SIGMA**2)
        posterior = np.exp(log_posterior - log_posterior.max(axis=(1, 2), keepdims=True))

        # A hierarchical prior: each metal's noise scale lies near a common one.
        log_ratios = np.log(_NOISE_SCALES[:, None] / _NOISE_SCALES)
        prior = np.exp(-0.5 * (log_ratios / _LOG_NOISE_PRIOR_SIGMA) ** 2)
        prior /= prior.sum(axis=0)
        marginals = posterior.sum(axis=2) @ prior
        posterior *= ((marginals.prod(axis=0) / marginals) @ prior.T)[..., None]
        posterior /= posterior.sum(axis=(1, 2), keepdims=True)
        return cls(np.tensordot(posterior, probabilities, 2))

    def compute_probabilities(self, score: float, metal: int) -> np.ndarray:
        """Return the probabilities of P, T and U for ``score`` and the metal's index."""
        return np.array([np.interp(score, _SCORES, column) for column in self.table[metal].T])
