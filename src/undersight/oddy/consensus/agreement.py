"""Inter-rater agreement. Each measure takes counts as (coupons, ratings), best rating first."""

import numpy as np


def compute_krippendorff_alpha(counts: np.ndarray, *, ordinal: bool) -> float | None:
    """Return 1 for full agreement and 0 for chance; None if all responses are equal.

    ``ordinal`` selects the ordinal distance between ratings instead of the nominal one.

    >>> counts = np.array([[2, 0], [0, 2], [1, 1], [1, 0]])
    >>> round(compute_krippendorff_alpha(counts, ordinal=False), 3)
    0.444
    """
    counts = counts[counts.sum(axis=1) > 1]
    totals = counts.sum(axis=0)
    ranks = totals.cumsum() - totals / 2
    distances = np.subtract.outer(ranks, ranks) ** 2 if ordinal else 1 - np.eye(len(totals))
    if not (expected := totals @ distances @ totals):
        return None
    observed = ((counts @ distances * counts).sum(axis=1) / (counts.sum(axis=1) - 1)).sum()
    return float(1 - (totals.sum() - 1) * observed / expected)


def compute_pairwise_agreement(counts: np.ndarray) -> float | None:
    """Return the fraction of pairs of responses on one coupon that are equal.

    >>> compute_pairwise_agreement(np.array([[2, 0], [1, 1], [1, 0]]))
    0.5
    """
    response_counts = counts.sum(axis=1)
    pair_count = (response_counts * (response_counts - 1)).sum()
    return float((counts * (counts - 1)).sum() / pair_count) if pair_count else None
