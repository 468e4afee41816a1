"""Sparse principal component thermography."""

from functools import partial
from typing import Any

import numpy as np

from undersight.core.errors import InputError
from undersight.core.roi import Region
from undersight.core.statistics import estimate_robust_sigma
from undersight.core.tiles import Plan
from undersight.transforms.method_input import MethodInput
from undersight.transforms.scaled_matrix import Scaling
from undersight.transforms.sparsity import (
    EXTRA_COMPONENT_COUNT,
    SparseMaps,
    build_sparse_maps,
    sample_valid_pixels,
)
from undersight.transforms.truncated_svd import compute_subspace, map_pixel_chunks

_MAX_ITERATIONS = 500
_TOLERANCE = 1e-5
_PENALTY_SIGMAS = 3


def spct(
    frames: Any,
    components: int = 4,
    scaling: Scaling = "centre",
    *,
    penalty: float | None = None,
    roi: Region | None = None,
) -> SparseMaps:
    """Sparse principal component thermography.

    It minimises ½‖X − UV‖² + penalty·‖V‖₁ over unit curves U in the leading principal subspace.
    This is the objective of scikit-learn's ``SparsePCA``, whose scaling is "pixel-centre".

    Parameters
    ----------
    frames, components, scaling, roi : as for `pct`.
    penalty : in the unit of ``frames``. Default: three robust standard deviations of the last
        requested principal component.

    Returns
    -------
    The sparse loadings V.

    Raises
    ------
    InputError : an argument is invalid, or there are too few frames.

    Examples
    --------
    >>> frames = np.random.default_rng(0).normal(size=(20, 30, 30))
    >>> frames[:, 5:9, 5:9] += 3
    >>> int(np.count_nonzero(spct(frames, components=1, penalty=5).images))
    16
    """
    return MethodInput.from_frames(frames, None, roi).run_method(
        plan_spct, components, scaling, penalty
    )


def plan_spct(
    source: MethodInput,
    components: int = 4,
    scaling: Scaling = "centre",
    penalty: float | None = None,
) -> Plan[SparseMaps]:
    if penalty is not None and not 0 <= penalty < np.inf:
        raise InputError(f"penalty must be a number of zero or more, but got {penalty}")
    subspace = yield from compute_subspace(source, components, scaling, EXTRA_COMPONENT_COUNT)
    scores = subspace.scores
    if penalty is None:
        penalty = _PENALTY_SIGMAS * estimate_robust_sigma(
            scores[components - 1, sample_valid_pixels(subspace.matrix)], centre=0
        )
    loadings = scores[:components].copy()
    dense = np.empty_like(loadings)
    curves = extrapolated = np.eye(components, len(scores))
    momentum_steps = 0

    def update_chunk(curves: np.ndarray, pixels: slice) -> np.ndarray:
        chunk_loadings, chunk_scores = loadings[:, pixels], scores[:, pixels]
        dense[:, pixels] = _update_loadings(chunk_loadings, curves, chunk_scores, float(penalty))
        return np.hstack(
            [chunk_loadings @ chunk_scores.T, chunk_loadings @ chunk_loadings.T], dtype=float
        )

    for _ in range(_MAX_ITERATIONS):
        sums = np.sum(
            map_pixel_chunks(partial(update_chunk, extrapolated), scores.shape[1]), axis=0
        )
        previous, curves = curves, _update_curves(extrapolated, *np.hsplit(sums, [len(scores)]))
        if max(abs(curves - extrapolated).max(), abs(curves - previous).max()) < _TOLERANCE:
            break
        # Nesterov momentum with adaptive restart: with a small penalty the curves rotate slowly.
        momentum_steps = (
            momentum_steps + 1 if np.vdot(curves - extrapolated, curves - previous) > 0 else 0
        )
        extrapolated = curves + momentum_steps / (momentum_steps + 3) * (curves - previous)
        extrapolated /= np.linalg.norm(extrapolated, axis=1, keepdims=True)
    return build_sparse_maps(subspace.matrix, loadings, dense, "SPC")


def _update_loadings(
    loadings: np.ndarray, curves: np.ndarray, scores: np.ndarray, penalty: float
) -> np.ndarray:
    """One in-place sweep of lasso coordinate descent. Returns the values before shrinkage."""
    dense = curves.astype(np.float32) @ scores
    overlaps = (curves @ curves.T - np.eye(len(curves))).astype(np.float32)
    for loading, target, overlap in zip(loadings, dense, overlaps, strict=True):
        target -= overlap @ loadings
        np.subtract(target, target.clip(-penalty, penalty), out=loading)
    return dense


def _update_curves(curves: np.ndarray, targets: np.ndarray, overlaps: np.ndarray) -> np.ndarray:
    """Fit each unit curve in turn to the residual of the others."""
    curves = curves.copy()
    np.fill_diagonal(overlaps, 0)
    for curve, target, overlap in zip(curves, targets, overlaps, strict=True):
        update = target - overlap @ curves
        if update.any():
            curve[:] = update / np.linalg.norm(update)
    return curves
