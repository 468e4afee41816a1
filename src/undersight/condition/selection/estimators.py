"""Train each classifier type, and extract the arrays that `SCORERS` evaluates."""

from itertools import combinations

import numpy as np

from undersight.condition.selection.classifiers import ClassifierArrays, StateClassifier
from undersight.condition.selection.presets import SearchPreset

_MIN_SHRINKAGE = 0.02
_POOLED_PRIOR_COUNT = 20  # the weight of the pooled covariance in a state's, in examples
_MIN_RELATIVE_SCALE = 1e-9  # a feature value that varies less is constant


def train_classifier(
    kind: str, values: np.ndarray, labels: np.ndarray, preset: SearchPreset, seed: int
) -> StateClassifier:
    """Train on (examples, values). ``labels`` must contain every state index from 0."""
    centre, scale = values.mean(axis=0), values.std(axis=0)
    scale[scale <= _MIN_RELATIVE_SCALE * np.abs(centre)] = 1
    x = (values - centre) / scale
    if kind in ("linear", "quadratic"):
        arrays = _fit_discriminant(x, labels, is_linear=kind == "linear")
    elif kind == "knn":
        votes = np.eye(labels.max() + 1, dtype=np.float32)[labels]
        count = np.array(min(preset.neighbour_count, len(x)))
        arrays = {"points": x, "votes": votes, "count": count}
    elif kind == "svm":
        arrays = _fit_svm(x, labels, preset.svm_penalty)
    elif kind == "forest":
        arrays = _fit_forest(x, labels, preset.tree_count, seed)
    else:
        from undersight.learn.networks.condition_net import train_condition_net

        network = train_condition_net(x, labels, preset.epoch_count, preset.batch_size, seed)
        arrays = network.export_arrays()
    return StateClassifier(kind, centre, scale, arrays)


def _estimate_pooled_covariance(residuals: np.ndarray, dof: int) -> np.ndarray:
    """Shrink the correlations by the oracle approximating shrinkage of Chen et al."""
    # The floor stops a value that is constant within each state from dominating.
    sigma = np.sqrt(np.sum(residuals**2, axis=0) / dof + 1e-5)
    scaled = residuals / sigma
    correlation = scaled.T @ scaled / dof
    size, mean_square = len(correlation), np.mean(correlation**2)
    excess = (dof + 1) * max(mean_square - 1 / size, 1e-12)
    correlation *= 1 - np.clip((mean_square + 1) / excess, _MIN_SHRINKAGE, 1)
    np.fill_diagonal(correlation, 1)
    return correlation * np.outer(sigma, sigma)


def _fit_discriminant(x: np.ndarray, labels: np.ndarray, is_linear: bool) -> ClassifierArrays:
    """Fit linear or regularised quadratic discriminant analysis, with uniform priors."""
    counts = np.bincount(labels)
    means = np.eye(len(counts))[labels].T @ x / counts[:, None]
    residuals = x - means[labels]
    pooled = _estimate_pooled_covariance(residuals, max(1, len(x) - len(counts)))
    if is_linear:
        weights = np.linalg.solve(pooled, means.T)
        return {"weights": weights, "biases": -np.sum(means * weights.T, axis=1) / 2}
    covariances = [
        (rows.T @ rows + _POOLED_PRIOR_COUNT * pooled) / (len(rows) - 1 + _POOLED_PRIOR_COUNT)
        for rows in (residuals[labels == state] for state in range(len(counts)))
    ]
    whiteners = np.linalg.cholesky(np.linalg.inv(covariances))
    biases = np.log(np.diagonal(whiteners, axis1=1, axis2=2)).sum(axis=1)
    return {"means": means, "whiteners": whiteners, "biases": biases}


def _fit_svm(x: np.ndarray, labels: np.ndarray, penalty: float) -> ClassifierArrays:
    from sklearn.svm import SVC

    gamma = 1 / x.shape[1]
    svm = SVC(C=penalty, gamma=gamma).fit(x, labels)
    state_count, support_labels = len(svm.classes_), labels[svm.support_]
    pairs = list(combinations(range(state_count), 2))
    weights = np.zeros((len(support_labels), len(pairs)))
    pair_signs = np.zeros((len(pairs), state_count))
    for pair, (first, second) in enumerate(pairs):
        weights[support_labels == first, pair] = svm.dual_coef_[second - 1, support_labels == first]
        weights[support_labels == second, pair] = svm.dual_coef_[first, support_labels == second]
        pair_signs[pair, [first, second]] = 1, -1
    sign = -1 if state_count == 2 else 1  # scikit-learn negates the binary decision function
    return {
        "points": svm.support_vectors_,
        "weights": sign * weights,
        "biases": sign * svm.intercept_,
        "gamma": np.array(gamma),
        "duels": pair_signs,
    }


def _fit_forest(x: np.ndarray, labels: np.ndarray, tree_count: int, seed: int) -> ClassifierArrays:
    from sklearn.ensemble import RandomForestClassifier

    forest = RandomForestClassifier(tree_count, min_samples_split=3, random_state=seed)
    trees = [estimator.tree_ for estimator in forest.fit(x, labels).estimators_]
    roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
    children = []
    for root, tree in zip(roots, trees, strict=True):
        indices = np.column_stack([tree.children_left, tree.children_right])
        children.append(root + np.where(indices < 0, np.arange(len(indices))[:, None], indices))
    return {
        "roots": roots,
        "columns": np.concatenate([tree.feature.clip(0) for tree in trees]),
        "thresholds": np.concatenate([tree.threshold for tree in trees]),
        "children": np.concatenate(children),
        "shares": np.concatenate([tree.value[:, 0] for tree in trees]).astype(np.float32),
        "depth": np.array(max(tree.max_depth for tree in trees)),
    }
