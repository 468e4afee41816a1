"""An RBF SVM on a network's features, with its kernel chosen by cross-validation."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.svm import SVC

from undersight.core import progress
from undersight.core.result import Row

PENALTIES = (1.0, 10.0, 100.0)
GAMMAS = (0.1, 1.0, 10.0)  # for features whose variances add up to 1
FOLD_COUNT = 5
MAX_EXAMPLE_COUNT = 5000  # an SVM's time grows with the square of its examples


@dataclass(frozen=True, eq=False)
class RbfSvm:
    """The parameters of a fitted SVM. ``slope`` converts its margin to a logit."""

    scale: float
    gamma: float
    vectors: np.ndarray
    weights: np.ndarray
    bias: float
    slope: float

    def predict_probability(self, features: np.ndarray) -> np.ndarray:
        """Predict the probability of a crack per row of ``features``; 0.5 on the boundary."""
        kernel = rbf_kernel(features / self.scale, self.vectors, self.gamma)
        return (1 + np.tanh(self.slope * (kernel @ self.weights + self.bias) / 2)) / 2


def fit_svm(
    features: np.ndarray, cracked: np.ndarray, groups: np.ndarray, seed: int
) -> tuple[RbfSvm, list[Row]]:
    """Return the SVM with the best cross-validation score, and a table of all candidates.

    ``features`` is (examples, features). No group is divided between folds, and each class needs
    two groups. Of equally good kernels, the one with the least hinge loss is chosen.
    """
    shuffled = np.random.default_rng(seed).permutation(len(cracked))
    class_indices = [
        shuffled[cracked[shuffled] == label][: MAX_EXAMPLE_COUNT // 2] for label in (False, True)
    ]
    count = min(FOLD_COUNT, *(len(set(groups[members])) for members in class_indices))
    indices = np.concatenate(class_indices)
    scale = float(np.sqrt(features[indices].var(axis=0).sum())) or 1.0
    points, cracked = features[indices].astype(float) / scale, cracked[indices]
    folds = list(StratifiedGroupKFold(count).split(points, cracked, groups[indices]))

    candidates = [
        SVC(C=penalty, gamma=gamma, class_weight="balanced")
        for penalty, gamma in product(PENALTIES, GAMMAS)
    ]
    margins = np.zeros((len(candidates), len(points)))
    with progress.track_step("Choosing the SVM's kernel", len(candidates) * count) as advance:
        for (candidate, row), (training, held_out) in product(
            zip(candidates, margins, strict=True), folds
        ):
            if len(held_out) and np.ptp(cracked[training].astype(int)):
                row[held_out] = candidate.fit(
                    points[training], cracked[training]
                ).decision_function(points[held_out])
            advance(1)
    accuracies = [balanced_accuracy_score(cracked, row > 0) for row in margins]
    hinge_losses = np.maximum(0, 1 - np.where(cracked, margins, -margins)).mean(axis=1)
    best = np.lexsort([hinge_losses, np.negative(accuracies)])[0]

    chosen = candidates[best].fit(points, cracked)
    # Platt's scaling without an offset, so that the probability never contradicts the SVM.
    platt = LogisticRegression(fit_intercept=False).fit(margins[best, :, None], cracked)
    slope = max(float(platt.coef_[0, 0]), 0.01)
    vectors, weights, bias = chosen.support_vectors_, chosen.dual_coef_[0], chosen.intercept_[0]
    trials = [
        {
            "C": candidate.C,
            "gamma": candidate.gamma,
            "balanced accuracy": score,
            "chosen": candidate is chosen,
        }
        for candidate, score in zip(candidates, accuracies, strict=True)
    ]
    return RbfSvm(scale, chosen.gamma, vectors, weights, float(bias), slope), trials
