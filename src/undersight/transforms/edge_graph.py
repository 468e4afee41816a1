"""The edges between 8-connected pixels, weighted by an image z as sqrt(zi² + zj²)."""

import numpy as np

from undersight.core.statistics import estimate_robust_sigma
from undersight.transforms.scaled_matrix import ScaledMatrix
from undersight.transforms.sparsity import sample_valid_pixels

_MIN_EDGE_COUNT = 20
_FALSE_DISCOVERY_RATE = 0.05


class EdgeGraph:
    """Each valid pixel has an edge to the valid ones right of it and in the row below."""

    def __init__(self, matrix: ScaledMatrix) -> None:
        height, width = matrix.source.frames.shape[1:]
        # A border of masked pixels keeps edges from wrapping around the side of the frame.
        valid = np.pad(matrix.valid.reshape(height, width), ((0, 2), (0, 1)))
        self.neighbour_offsets = np.array([1, width, width + 1, width + 2])
        self.masked = np.flatnonzero(~valid)
        self.squares = np.zeros(valid.shape, np.float32)
        self.weights = np.empty(
            (len(self.neighbour_offsets), height * (width + 1)), np.float32
        )  # squared
        self.sample = sample_valid_pixels(matrix)
        flat = valid.ravel()
        self.count = sum(
            int(np.count_nonzero(flat[:-step] & flat[step:])) for step in self.neighbour_offsets
        )

    def count_significant_edges(self, z: np.ndarray) -> int:
        """Count the edges that pass the Benjamini-Hochberg test against Gaussian noise."""
        scale = max(2 * estimate_robust_sigma(z[self.sample], centre=0) ** 2, 1e-30)
        weights = self._compute_weights(z)
        weights = np.sort(weights[weights >= -np.log(_FALSE_DISCOVERY_RATE) * scale])[::-1]
        expected_counts = self.count * np.exp(-weights / scale)
        passing = np.flatnonzero(
            expected_counts <= _FALSE_DISCOVERY_RATE * np.arange(1, len(weights) + 1)
        )
        return max(int(passing.max(initial=0)) + 1, _MIN_EDGE_COUNT)

    def select_heaviest_edges(self, z: np.ndarray, count: int) -> np.ndarray:
        """Return the pixels of the ``count`` heaviest edges, as ascending flat indices."""
        weights, horizontal = self._compute_weights(z), self.weights[0]
        # One direction alone gives a lower bound, so that few edges need ranking.
        lower_bound = np.partition(horizontal, -count)[-count] if count <= len(horizontal) else 0
        selected = np.flatnonzero(weights >= max(lower_bound, 0))
        if len(selected) > count:
            selected = selected[np.argpartition(weights[selected], -count)[-count:]]
        direction, first = np.divmod(selected, len(horizontal))
        kept = np.zeros(self.squares.shape, bool)
        kept.ravel()[first] = kept.ravel()[first + self.neighbour_offsets[direction]] = True
        return np.flatnonzero(kept[:-2, :-1])

    def _compute_weights(self, z: np.ndarray) -> np.ndarray:
        image = self.squares[:-2, :-1]
        np.square(z.reshape(image.shape), out=image)
        squares, length = self.squares.ravel(), self.weights.shape[1]
        squares[self.masked] = -np.inf
        for step, weights in zip(self.neighbour_offsets, self.weights, strict=True):
            np.add(squares[:length], squares[step : step + length], out=weights)
        return self.weights.ravel()
