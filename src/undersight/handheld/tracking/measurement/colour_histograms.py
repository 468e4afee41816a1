"""Foreground and background colour models, learnt from frames."""

import cv2
import numpy as np
from numpy.typing import NDArray

_LEVEL_COUNT = 16
_BIN_COUNT = _LEVEL_COUNT**3
_LEARNING_RATE = 0.15
_GLOBAL_WEIGHT = 0.3  # of the whole silhouette's histogram in each local one
_LUMA_BINS = np.arange(256) // _LEVEL_COUNT
_CHROMA_BINS = np.clip((np.arange(256) - 60) // 8, 0, _LEVEL_COUNT - 1)
_BIN_TABLE = np.stack([_LUMA_BINS, _CHROMA_BINS, _CHROMA_BINS], axis=-1).astype(np.uint8)[None]


def quantize_colours(rgb: NDArray) -> NDArray:
    """Return the YCrCb histogram bin of each colour in (..., 3); chroma bins are finer."""
    levels = cv2.LUT(cv2.cvtColor(rgb.reshape(1, -1, 3), cv2.COLOR_RGB2YCrCb), _BIN_TABLE)[0]
    bins = (levels[:, 0].astype(np.uint16) << 8) | (levels[:, 1] << 4) | levels[:, 2]
    return bins.reshape(rgb.shape[:-1])


class LocalColourHistograms:
    """Foreground and background histograms at `anchors` (n, 3) that are fixed to the device.

    These are the temporally consistent local histograms of Tjaden et al. (2019).
    """

    def __init__(self, anchors: NDArray) -> None:
        self.anchors = anchors
        self.local_counts = np.zeros((2, len(anchors), _BIN_COUNT), np.float32)
        self.global_counts = np.zeros((2, _BIN_COUNT), np.float32)
        self.is_initialized = np.zeros(len(anchors), bool)

    def update_histograms(self, points: NDArray, inside: NDArray, outside: NDArray) -> None:
        """Add colours (n, samples, 3) from both sides of the silhouette at device `points`."""
        anchor = self._find_anchors(points)
        line_counts = np.bincount(anchor, minlength=len(self.anchors))
        is_observed = line_counts > 0
        rate = np.where(is_observed, np.where(self.is_initialized, _LEARNING_RATE, 1), 0)
        self.is_initialized |= is_observed
        self.local_counts *= (1 - rate[:, None]).astype(np.float32)
        for counts, rgb in zip(self.local_counts, (inside, outside), strict=True):
            weights = (rate[anchor] / line_counts[anchor] / rgb.shape[1]).astype(np.float32)
            indices = anchor[:, None] * _BIN_COUNT + quantize_colours(rgb)
            np.add.at(counts.ravel(), indices.ravel(), weights.repeat(rgb.shape[1]))
        anchor_weights = (line_counts / max(len(points), 1)).astype(np.float32)
        self.global_counts = anchor_weights @ self.local_counts

    def predict_foreground(self, points: NDArray, rgb: NDArray) -> NDArray:
        """Return the foreground posterior of colours (..., n, samples, 3) seen at `points`."""
        bins = quantize_colours(rgb)
        indices = self._find_anchors(points)[..., None] * _BIN_COUNT + bins
        inside, outside = (
            local.ravel().take(indices) + _GLOBAL_WEIGHT * pooled.take(bins) + 1e-4
            for local, pooled in zip(self.local_counts, self.global_counts, strict=True)
        )
        return inside / (inside + outside)

    def _find_anchors(self, points: NDArray) -> NDArray:
        return (points @ self.anchors.T - (self.anchors**2).sum(axis=1) / 2).argmax(axis=-1)


def compute_foreground_map(colours: NDArray, rgb: NDArray) -> NDArray[np.float32]:
    """Return each pixel's posterior of belonging to the device, whose `colours` are (n, 3).

    The background model is the whole image. Exposure may differ by a factor of 0.6 to 1.6.
    """
    gains = np.geomspace(0.6, 1.6, 9)[:, None, None]
    exposed = np.clip(colours * gains, 0, 255).astype(np.uint8)
    bins = quantize_colours(rgb)
    device = _compute_histogram(quantize_colours(exposed))
    scene = _compute_histogram(bins[::3, ::3])
    return (device / (device + 2 * scene + 1e-5)).astype(np.float32).take(bins)


def _compute_histogram(bins: NDArray) -> NDArray:
    counts = np.bincount(bins.ravel(), minlength=_BIN_COUNT).reshape((_LEVEL_COUNT,) * 3)
    density, levels = counts / bins.size, np.arange(_LEVEL_COUNT)
    kernel = np.exp(-((levels[:, None] - levels) ** 2) / 0.8)
    for _ in range(3):
        density = np.moveaxis(density @ (kernel / kernel.sum(axis=1, keepdims=True)), 2, 0)
    return density.ravel()
