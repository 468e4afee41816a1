"""A colour cue for a device of unknown colours: most devices have one dominant colour."""

import cv2
import numpy as np
from numpy.typing import NDArray

_LOG_TABLE = np.log((np.arange(256, dtype=np.float32) + 24) / 82)
_OPPONENT_MATRIX = np.array([[0.7, 0.7, 0.7], [4, -4, 0], [2, 2, -4]])  # luminance weighs least
_LEVELS_PER_UNIT = 16  # quantisation of opponent colours to bytes
_RESPONSE_TABLE = np.rint(4 * np.exp(-((np.arange(256) / _LEVELS_PER_UNIT) ** 2) / 2)).astype("u1")


def to_log_opponent(rgb: NDArray) -> NDArray:
    """Convert colours (..., 3) to a space where shading moves a colour by about 1 at most."""
    logarithms = cv2.LUT(rgb.reshape(1, -1, 3), _LOG_TABLE)
    return cv2.transform(logarithms, _OPPONENT_MATRIX).reshape(rgb.shape)


class SelfSimilarityMap:
    """The similarity of a pixel's median colour to the pixels up to `radius` away."""

    def __init__(self, rgb: NDArray, radius: int) -> None:
        padded = cv2.copyMakeBorder(rgb, radius, radius, radius, radius, cv2.BORDER_REPLICATE)
        colours = np.clip(to_log_opponent(padded) * _LEVELS_PER_UNIT + 128, 0, 255).astype(np.uint8)
        self.radius, self.width = radius, colours.shape[1]
        self.colours, self.medians = (
            [plane.ravel().astype(np.int16) for plane in cv2.split(image)]
            for image in (colours, cv2.medianBlur(colours, 9))
        )

    def compute_similarity(
        self, y: NDArray, x: NDArray, dy: NDArray, dx: NDArray
    ) -> NDArray[np.uint8]:
        """Return responses from 0 to 4, for each offset (rows) from each pixel (columns)."""
        centres = (y + self.radius) * self.width + x + self.radius
        neighbours = (dy * self.width + dx)[:, None] + centres
        planes = zip(self.colours, self.medians, strict=True)
        distance = sum(np.abs(plane.take(neighbours) - median[centres]) for plane, median in planes)
        return _RESPONSE_TABLE.take(distance, mode="clip")

    def compute_centre_surround(self, y: NDArray, x: NDArray) -> NDArray:
        """Return the similarity near each pixel less that at `radius`, from -1 to 1."""
        ring = np.exp(2j * np.pi * np.arange(16) / 16) * self.radius
        centre, surround = (
            self.compute_similarity(y, x, *np.rint([offsets.imag, offsets.real]).astype(int))
            for offsets in (ring * np.tile([0.2, 0.4], 8), ring)
        )
        return (centre.mean(axis=0) - surround.mean(axis=0)) / 4


class DominantColourModel:
    """The median colour and its spread in each of a stack of RGB samples (k, n, 3)."""

    def __init__(self, rgb: NDArray) -> None:
        colours = to_log_opponent(rgb)
        self.median = np.median(colours, axis=1)[:, None, None]
        self.scale = 0.4 + 1.5 * np.median(np.abs(colours[:, None] - self.median), axis=2)[:, None]

    def predict_foreground(self, points: NDArray, rgb: NDArray) -> NDArray:
        """Return the probability that colours (k, n, samples, 3) are the dominant colour."""
        z_scores = (to_log_opponent(rgb) - self.median) / self.scale
        return 1 / (1 + (np.einsum("...i,...i", z_scores, z_scores) / 5) ** 2)
