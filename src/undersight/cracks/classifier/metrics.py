"""Classification metrics, with cracked as the positive class."""

import numpy as np

from undersight.cracks.classifier.inference import MIN_CRACKED_PROBABILITY
from undersight.metrics import confusion
from undersight.metrics.overlap import compute_fraction

RATES = {
    "accuracy": "correct predictions",
    "precision": "correct among the photos predicted cracked",
    "sensitivity": "correct among the cracked photos",
    "specificity": "correct among the sound photos",
    "negative predictive value": "correct among the photos predicted sound",
}
FITS = {
    "correlation": "Pearson's r of the probability and the truth (cracked 1, sound 0)",
    "regression": "the slope of the least-squares line of the probability on the truth",
}


def compute_confusion(cracked: np.ndarray, probability: np.ndarray) -> np.ndarray:
    """Count (true, predicted) pairs, sound first."""
    return confusion(
        cracked.tolist(), (probability >= MIN_CRACKED_PROBABILITY).tolist(), (False, True)
    )


def compute_class_scores(cracked: np.ndarray, probability: np.ndarray) -> dict[str, float | None]:
    """Compute each of ``RATES`` and ``FITS``; None where the denominator is zero.

    >>> scores = compute_class_scores(np.array([True, True, False]), np.array([1.0, 0.25, 0.25]))
    >>> scores["precision"], scores["sensitivity"], scores["regression"]
    (1.0, 0.5, 0.375)
    """
    (true_negatives, false_positives), (false_negatives, true_positives) = compute_confusion(
        cracked, probability
    ).tolist()
    probability = probability.astype(float)
    correlation = slope = None
    if cracked.any() and not cracked.all():
        slope = float(probability[cracked].mean() - probability[~cracked].mean())
        if np.ptp(probability):
            correlation = float(slope * cracked.std() / probability.std())
    return {
        "accuracy": compute_fraction(
            true_positives + true_negatives, false_positives + false_negatives
        ),
        "precision": compute_fraction(true_positives, false_positives),
        "sensitivity": compute_fraction(true_positives, false_negatives),
        "specificity": compute_fraction(true_negatives, false_positives),
        "negative predictive value": compute_fraction(true_negatives, false_negatives),
        "correlation": correlation,
        "regression": slope,
    }
