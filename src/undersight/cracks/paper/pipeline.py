"""The edge pipeline: resize, k-means, grey, edges, Otsu, inversion, median."""

from dataclasses import dataclass

import cv2
import numpy as np

from undersight.core.errors import InputError
from undersight.core.result import Figure
from undersight.cracks.paper.edges import OPERATORS, normalize_edges, threshold_otsu

SIZE = (720, 576)  # columns and rows
CLUSTER_COUNT = 4
MEDIAN_PASSES = 3
_SAMPLE_STRIDE = 61  # 6,800 pixels settle four colours; a prime reaches every row and column
_THIN_OPERATORS = ("canny", "roberts")


@dataclass(frozen=True, eq=False)
class EdgePipelineStages:
    """The uint8 image after each step, at ``SIZE``, and the outcome in the photo's own pixels.

    ``filtered`` is the final output, black on white; ``mask`` is True where that is black.
    """

    operator: str
    resized: np.ndarray
    clustered: np.ndarray
    grey: np.ndarray
    edges: np.ndarray
    threshold: float
    thresholded: np.ndarray
    inverted: np.ndarray
    filtered: np.ndarray
    mask: np.ndarray

    def build_figures(self) -> list[Figure]:
        """Build a figure per stage, then one per edge operator."""
        stages = [
            ("Resized", self.resized, "{}×{} pixels, whatever the photo's shape.".format(*SIZE)),
            (
                "k-means",
                self.clustered,
                f"Each pixel takes the nearest of {CLUSTER_COUNT} colours.",
            ),
            ("Grey", self.grey, ""),
            (f"{self.operator.capitalize()} edges", self.edges, "The strongest is white."),
            ("Otsu", self.thresholded, f"Edges above {self.threshold:.0f} of 255."),
            ("Inverted", self.inverted, ""),
            ("Median", self.filtered, f"{MEDIAN_PASSES} passes of 3×3 pixels."),
        ]
        return [
            Figure("Edge pipeline", f"{number}. {title}", image, note)
            for number, (title, image, note) in enumerate(stages, 1)
        ] + [
            Figure("Edge operators", name.capitalize(), normalize_edges(operator(self.grey)))
            for name, operator in OPERATORS.items()
        ]


def segment(rgb: np.ndarray, edges: str = "sobel") -> EdgePipelineStages:
    """Mark the edges in a uint8 photo, RGB (rows, columns, 3) or grey, as the paper does.

    ``edges`` is sobel, canny, prewitt, roberts or laplacian. A wide crack comes out as its two
    rims, and texture is marked like a crack. The steps are those of "Multivariate Analysis of
    Concrete Image Using Thermography and Edge Detection", section 3.2.

    Returns
    -------
    The image after each stage, and the mask in the photo's own pixels.

    Raises
    ------
    InputError : ``rgb`` is not a uint8 image, or ``edges`` is not an operator's name.

    >>> wall = np.full((576, 720, 3), 200, np.uint8)
    >>> wall[100:102] = 20
    >>> np.flatnonzero(segment(wall).mask[:, 50]).tolist()
    [99, 100, 101, 102]
    """
    rgb = convert_to_rgb(rgb)
    if (operator := str(edges).lower()) not in OPERATORS:
        raise InputError(f"edges: expected one of {', '.join(OPERATORS)}, but got {edges!r}")
    resized = resize_image(rgb, SIZE)
    clustered = cluster_colours(resized)
    grey = cv2.cvtColor(clustered, cv2.COLOR_RGB2GRAY)
    strength = normalize_edges(OPERATORS[operator](grey))
    threshold, thresholded = threshold_otsu(strength)
    if operator in _THIN_OPERATORS:  # the median would remove their one-pixel lines
        thresholded = cv2.dilate(thresholded, np.ones((2, 2), np.uint8), anchor=(0, 0))
    filtered = inverted = cv2.bitwise_not(thresholded)
    for _ in range(MEDIAN_PASSES):
        filtered = cv2.medianBlur(filtered, 3)
    mask = cv2.resize(filtered, (rgb.shape[1], rgb.shape[0]), interpolation=cv2.INTER_LINEAR) < 128
    return EdgePipelineStages(
        operator,
        resized,
        clustered,
        grey,
        strength,
        threshold,
        thresholded,
        inverted,
        filtered,
        mask,
    )


def cluster_colours(rgb: np.ndarray) -> np.ndarray:
    """The image in its ``CLUSTER_COUNT`` k-means colours. The same image gives the same output."""
    sample = rgb.reshape(-1, 3)[::_SAMPLE_STRIDE].astype(np.float32)
    criteria = (cv2.TERM_CRITERIA_EPS | cv2.TERM_CRITERIA_MAX_ITER, 50, 0.1)
    cv2.setRNGSeed(0)  # of this thread alone
    centres = cv2.kmeans(sample, CLUSTER_COUNT, None, criteria, 3, cv2.KMEANS_PP_CENTERS)[2]
    # The nearest centre c is the one with the highest x·c − |c|²/2, which is linear in x.
    linear = np.column_stack([centres, -(centres**2).sum(axis=1) / 2])
    best, *others = cv2.split(cv2.transform(rgb.astype(np.float32), linear))
    nearest = np.zeros(rgb.shape[:2], np.uint8)
    for index, similarity in enumerate(others, 1):
        np.maximum(nearest, (similarity > best) * np.uint8(index), out=nearest)
        np.maximum(best, similarity, out=best)
    return np.rint(centres).astype(np.uint8).take(nearest, axis=0)


def resize_image(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Resize to (columns, rows): bicubic when upscaling, by area when downscaling."""
    is_downscaled = size[0] * size[1] < image.shape[0] * image.shape[1]
    return cv2.resize(
        image, size, interpolation=cv2.INTER_AREA if is_downscaled else cv2.INTER_CUBIC
    )


def convert_to_rgb(photo: np.ndarray, name: str = "photo") -> np.ndarray:
    """A uint8 image, grey or RGB, as RGB. Raises InputError for anything else."""
    photo = np.asarray(photo)
    if photo.dtype != np.uint8 or photo.ndim < 2 or photo.shape[2:] not in ((), (3,)):
        raise InputError(
            f"{name}: expected uint8 (rows, columns) or (rows, columns, 3), "
            f"but got {photo.dtype} {photo.shape}"
        )
    if not photo.size:
        raise InputError(f"{name}: expected at least one pixel, but got the shape {photo.shape}")
    return photo if photo.ndim == 3 else cv2.cvtColor(photo, cv2.COLOR_GRAY2RGB)
