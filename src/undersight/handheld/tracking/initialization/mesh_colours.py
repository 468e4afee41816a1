"""Image maps for finding a mesh by its own colours under unknown exposure and white balance."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class IlluminationParameters:
    """How an image's colours may differ from the mesh's."""

    log_gain_range: tuple[float, float] = (-1.5, 0.25)  # a mesh's colours are those in full light
    white_balance_sigma: float = 0.075  # of each channel's log gain
    sample_count: int = 40_000
    chroma_gain: float = 3.0  # relative to luminance in gradients: shadows have no chroma edge


_PARAMETERS = IlluminationParameters()
_HISTOGRAM_SHAPE = (12, 32, 32)  # log luminance, red-green, yellow-blue
_LOG_TABLE = np.log1p(np.arange(256, dtype=np.float32) / 16)
_OPPONENT_MATRIX = np.array([[1.4, 1.4, 1.4], [4, -4, 0], [2, 2, -4]], np.float32)
_GRADIENT_TABLE = 50 * np.log(np.arange(256, dtype=np.float32) + 24)


def to_gradient_image(rgb: NDArray) -> NDArray:
    """Return log RGB with amplified chroma, whose gradients hardly depend on the illumination."""
    gain = np.sqrt(_PARAMETERS.chroma_gain)
    matrix = (np.eye(3) - 1 / 3) * gain + 1 / (3 * gain)
    return cv2.transform(cv2.LUT(rgb, _GRADIENT_TABLE), matrix.astype(np.float32))


class MeshColourModel:
    """The distribution of a mesh's `colours` (n, 3) over plausible illuminations."""

    def __init__(self, colours: NDArray) -> None:
        rng, count = np.random.default_rng(0), _PARAMETERS.sample_count
        log_gains = rng.uniform(*_PARAMETERS.log_gain_range, (count, 1))
        log_gains = log_gains + rng.normal(0, _PARAMETERS.white_balance_sigma, (count, 3))
        samples = colours[rng.integers(len(colours), size=count)] * np.exp(log_gains)
        self.density = _estimate_density(_quantize_colours(samples.clip(0, 255).astype(np.uint8)))

    def compute_foreground_map(self, rgb: NDArray) -> NDArray[np.float32]:
        """Return each pixel's posterior of belonging to the mesh, against the whole image."""
        bins = _quantize_colours(rgb)
        scene = _estimate_density(bins[::3, ::3]) + 1e-6
        # The prior adapts, so that a grey device in a grey scene still gets high probabilities.
        overlap = np.sqrt(self.density * scene)
        typical_ratio = np.exp(np.average(np.log(self.density / scene + 1e-9), weights=overlap))
        prior_odds = np.clip(0.6 * typical_ratio, 0.3, 2)
        return (self.density / (self.density + prior_odds * scene)).astype(np.float32).take(bins)


def _quantize_colours(rgb: NDArray) -> NDArray:
    """Return each colour's histogram bin; chroma bins are finest near neutral."""
    opponent = cv2.transform(cv2.LUT(rgb.reshape(1, -1, 3), _LOG_TABLE), _OPPONENT_MATRIX)[0]
    luminance = opponent[:, 0].astype(np.int32)
    chroma = (np.arcsinh(opponent[:, 1:].T) * 5.5 + 16).astype(np.int32)
    bins = np.ravel_multi_index((luminance, *chroma), _HISTOGRAM_SHAPE, mode="clip")
    return bins.reshape(rgb.shape[:-1])


def _estimate_density(bins: NDArray) -> NDArray:
    from scipy.ndimage import gaussian_filter

    counts = np.bincount(bins.ravel(), minlength=np.prod(_HISTOGRAM_SHAPE))
    return gaussian_filter(counts.reshape(_HISTOGRAM_SHAPE) / bins.size, 0.7).ravel()
