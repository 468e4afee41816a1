"""Partial least squares thermography."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from undersight.core.maps import Maps
from undersight.core.roi import Region
from undersight.core.tiles import Plan
from undersight.transforms.method_input import MethodInput, check_count
from undersight.transforms.scaled_matrix import build_scaled_matrix
from undersight.transforms.truncated_svd import MAX_COMPONENTS, build_component_maps

_MIN_RELATIVE_NORM = 1e-9  # a smaller orthogonalised score is rounding error


def plst(
    frames: Any, times: ArrayLike | None = None, components: int = 4, *, roi: Region | None = None
) -> Maps:
    """Partial least squares regression of time on the centred pixels (López et al., 2014).

    Parameters
    ----------
    frames : (frames, rows, columns).
    times : seconds.
    components : the number of maps.
    roi : a box or a mask.

    Returns
    -------
    The loadings for unit-length scores: up to scale and sign, the ``x_loadings_`` of
    scikit-learn's ``PLSRegression(scale=False)``.

    Raises
    ------
    InputError : an argument is invalid, or there are too few frames.

    Examples
    --------
    >>> ramp = np.arange(3.0).reshape(3, 1, 1) * [[1, 2]]
    >>> plst(ramp, components=1).images.round(3)
    array([[[1.414, 2.828]]], dtype=float32)
    """
    return MethodInput.from_frames(frames, times, roi).run_method(plan_plst, components)


def plan_plst(source: MethodInput, components: int = 4) -> Plan[Maps]:
    source.require_frames(2, "PLST")
    count = len(source.frames)
    check_count("components", components, 1, min(count - 1, MAX_COMPONENTS), f" for {count} frames")
    matrix = yield from build_scaled_matrix(source, "pixel-centre")
    residual = source.times - source.times.mean()
    scores = np.zeros((count, components))
    loadings = np.zeros((components, len(matrix.valid)), np.float32)
    weights = yield from matrix.project_on_curves(residual[:, None])
    for index in range(components):
        # Deflating the recording is equivalent to orthogonalising the scores.
        projection = (yield from matrix.project_on_images(weights))[:, 0]
        score = projection - scores @ (scores.T @ projection)
        if np.linalg.norm(score) <= _MIN_RELATIVE_NORM * np.linalg.norm(projection):
            break
        scores[:, index] = score / np.linalg.norm(score)
        residual -= scores @ (scores.T @ residual)
        images = yield from matrix.project_on_curves(np.column_stack([scores[:, index], residual]))
        loadings[index], weights = images[0], images[1:]
    return build_component_maps(matrix, loadings, "PLS loading")
