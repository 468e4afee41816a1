"""Edge-group sparse principal component thermography."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from undersight.core.roi import Region
from undersight.core.tiles import Plan
from undersight.transforms.edge_graph import EdgeGraph
from undersight.transforms.method_input import MethodInput, check_count
from undersight.transforms.scaled_matrix import Scaling
from undersight.transforms.sparsity import EXTRA_COMPONENT_COUNT, SparseMaps, build_sparse_maps
from undersight.transforms.truncated_svd import Subspace, compute_subspace

_MAX_ITERATIONS = 100
_EDGE_SELECTION_ITERATIONS = 10  # the edge count is then fixed, so that the iteration converges
_TOLERANCE = 1e-4


def espct(
    frames: Any,
    edges: int | None = None,
    components: int = 4,
    scaling: Scaling = "centre",
    *,
    roi: Region | None = None,
) -> SparseMaps:
    """Edge-group sparse principal component thermography.

    An edge joins two 8-connected pixels and has the weight sqrt(zi² + zj²), where z is the
    projection of the frames on the component's curve. On an inlaid surface this finds the inlay;
    `undersight.enhance` removes that first. From "Edge-Group Sparse Principal Component
    Thermography for Defect Detection in an Ancient Marquetry Sample" (2019).

    Parameters
    ----------
    frames, components, scaling, roi : as for `pct`.
    edges : the number of heaviest edges to keep. Default: those that are significant against a
        Gaussian background; the map's name then states their number.

    Returns
    -------
    z on the pixels of the kept edges, and zero elsewhere.

    Raises
    ------
    InputError : an argument is invalid, or there are too few frames.

    Examples
    --------
    >>> frames = np.random.default_rng(0).normal(size=(20, 30, 30))
    >>> frames[:, 5:9, 5:9] += 3
    >>> bool(espct(frames, components=1).images[0, 5:9, 5:9].all())
    True
    """
    return MethodInput.from_frames(frames, None, roi).run_method(
        plan_espct, edges, components, scaling
    )


def plan_espct(
    source: MethodInput, edges: int | None = None, components: int = 4, scaling: Scaling = "centre"
) -> Plan[SparseMaps]:
    if edges is not None:
        check_count("edges", edges, 1, 2**31)
    subspace = yield from compute_subspace(
        source,
        components,
        scaling,
        EXTRA_COMPONENT_COUNT,
        lambda preliminary: _fit_components(preliminary, components, edges).images,
    )
    solver = _fit_components(subspace, components, edges)
    maps = build_sparse_maps(subspace.matrix, solver.images, solver.dense, "ESPC")
    if edges is None:
        for index, component in enumerate(solver.components):
            maps.names[index] += f" ({component.edges} edges)"
    return maps


@dataclass
class _SparseComponent:
    edges: int
    support: np.ndarray
    loading: np.ndarray  # p, on the support
    explained: np.ndarray  # Xᵀp


class _EspctSolver:
    """The published iteration, on the scores of a subspace with implicit deflation."""

    def __init__(self, subspace: Subspace, count: int) -> None:
        self.graph, self.scores = EdgeGraph(subspace.matrix), subspace.scores
        self.images, self.dense = np.zeros((2, count, subspace.scores.shape[1]), np.float32)
        self.components: list[_SparseComponent] = []

    def add_component(self, curve: np.ndarray, edges: int | None) -> np.ndarray:
        """Find the next component, starting from ``curve``. Returns its Xᵀp."""
        z, image = self.dense[len(self.components)], self.images[len(self.components)]
        count = edges or 0
        for iteration in range(_MAX_ITERATIONS):
            z[:] = self._project_on_curve(curve)
            if edges is None and iteration < _EDGE_SELECTION_ITERATIONS:
                count = self.graph.count_significant_edges(z)
            support = self.graph.select_heaviest_edges(z, count)
            image[:] = 0
            image[support] = z[support]
            update = self._project_on_image(image, support)
            if not update.any():
                break
            previous, curve = curve, update / np.linalg.norm(update)
            if np.linalg.norm(curve - previous) < _TOLERANCE:
                break
        norm = np.linalg.norm(z[support]) or 1
        self.components.append(_SparseComponent(count, support, z[support] / norm, update / norm))
        return update / norm

    def _project_on_curve(self, curve: np.ndarray) -> np.ndarray:
        z = curve.astype(np.float32) @ self.scores
        for component in self.components:
            z[component.support] -= float(curve @ component.explained) * component.loading
        return z

    def _project_on_image(self, image: np.ndarray, support: np.ndarray) -> np.ndarray:
        update = self.scores.take(support, axis=1) @ image[support].astype(np.float64)
        for component in self.components:
            update -= (
                image[component.support].astype(np.float64) @ component.loading
            ) * component.explained
        return update


def _fit_components(subspace: Subspace, count: int, edges: int | None) -> _EspctSolver:
    """Each component starts from the leading curve of the deflated matrix."""
    solver, gram = _EspctSolver(subspace, count), np.diag(subspace.energies)
    for _ in range(count):
        explained = solver.add_component(np.linalg.eigh(gram)[1][:, -1], edges)
        gram -= np.outer(explained, explained)
    return solver
