"""Stratified cross-validation folds that keep near-duplicate examples together."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class FoldParameters:
    """Thresholds for grouping examples into runs."""

    max_duplicate_distance: float = 0.15  # relative to the upper quartile within the state
    max_series_distance: float = 0.7  # of consecutive examples, relative to the median of all pairs
    max_run_fraction: float = 0.7  # of a state's examples; a larger run is split


_PARAMS = FoldParameters()


def find_runs(
    thumbnails: np.ndarray, labels: np.ndarray, run_names: Sequence[str | None]
) -> tuple[np.ndarray, bool]:
    """Group the examples into runs: those with one run name, or a chain of near duplicates.

    Parameters
    ----------
    thumbnails : (examples, pixels), before registration.
    labels : the state index of each example.

    Returns
    -------
    A run id for each example, and whether most states are one slowly varying series.
    """
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial.distance import pdist, squareform

    runs, is_series = np.zeros(len(labels), int), []
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        pair_distances = pdist(thumbnails[members])
        distances = squareform(pair_distances)
        names = np.array([run_names[index] or "" for index in members])
        is_linked = distances <= _PARAMS.max_duplicate_distance * np.quantile(pair_distances, 0.75)
        is_linked |= (names[:, None] == names) & (names != "")
        components = connected_components(is_linked, directed=False)[1]
        runs[members] = members[0] + len(labels) * components
        step = np.median(np.diag(distances, 1))
        is_series.append(step < _PARAMS.max_series_distance * np.median(pair_distances))
    return runs, 2 * is_series.count(True) > len(is_series)


def make_folds(labels: np.ndarray, runs: np.ndarray, fold_count: int) -> np.ndarray:
    """Return each example's fold. Each state is split, in its order, at run boundaries.

    A state that is mostly one run is split into consecutive blocks.

    >>> make_folds(np.zeros(6, int), np.array([0, 1, 1, 0, 2, 2]), 3).tolist()
    [0, 1, 1, 0, 2, 2]
    >>> make_folds(np.zeros(6, int), np.zeros(6, int), 3).tolist()
    [0, 0, 1, 1, 2, 2]
    """
    folds = np.zeros(len(labels), int)
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        _, run_indices, sizes = np.unique(runs[members], return_inverse=True, return_counts=True)
        if sizes.max() > _PARAMS.max_run_fraction * len(members):
            run_indices, sizes = np.arange(len(members)), np.ones(len(members), int)
        midpoints = (np.cumsum(sizes) - sizes / 2) / len(members)
        folds[members] = (midpoints * fold_count).astype(int)[run_indices]
    return np.unique(folds, return_inverse=True)[1]
