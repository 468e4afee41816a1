"""The classical methods as detectors: Otsu's threshold, with map and sign selected by the truth."""

from collections.abc import Iterable, Iterator
from inspect import signature

import cv2
import numpy as np

import undersight
from benchmarks.accuracy.scores import compute_f_score, count_pixels
from benchmarks.specimens.truth import Truth
from undersight import Finding, Recording, Result

MIN_AREA_PX = 12  # below the area of the smallest true defect
# Prefixes of the map names. Lock-in is omitted because it needs periodic heating.
METHOD_TITLES = ("PCT", "ESPCT", "Sparse PCT", "ICT", "PLST", "TSR", "PPT", "Fourier modulus")
METHOD_TITLES += ("PATDT", "DTT", "DAC", "Moments", "Polynomial")


def run_classical_methods(recording: Recording, truth: Truth) -> dict[str, Result]:
    """Return one result per method. A method that does not apply to the recording finds nothing."""
    # The methods as published, without the removal of the surface pattern.
    options = {"raw": True} if "raw" in signature(undersight.enhance).parameters else {}
    maps = undersight.enhance(recording, "all", **options).maps
    names = np.strings.lower(maps.names)
    groups = {
        title: maps.images[np.strings.startswith(names, title.lower())] for title in METHOD_TITLES
    }
    groups["best of all maps"] = maps.images
    return {
        f"{title} + Otsu": threshold_best_map(images, truth) for title, images in groups.items()
    }


def threshold_best_map(images: Iterable[np.ndarray], truth: Truth) -> Result:
    """Select the mask with the best pixel F or, without defects, the fewest false positives."""

    def rank_mask(mask: np.ndarray) -> tuple[float, int]:
        counts = count_pixels(mask, truth)
        return compute_f_score(counts) or 0, -counts[1]

    masks = (mask for image in images for mask in _iterate_otsu_masks(image))
    best_mask = max(masks, key=rank_mask, default=np.zeros(truth.labels.shape, bool))
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(best_mask.astype(np.uint8))
    findings = [
        Finding(label, "subsurface", 1.0, (x, y, x + width, y + height), area)
        for label, (x, y, width, height, area) in enumerate(boxes[1:].tolist(), 1)
    ]
    return Result("classical", "defects" if findings else "none found", labels, findings)


def _iterate_otsu_masks(image: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the masks above and below Otsu's threshold of the 3×3 median-filtered image."""
    is_finite = np.isfinite(image)
    if not is_finite.any():
        return
    image = np.where(is_finite, image, np.median(image[is_finite]))
    image = cv2.medianBlur(image.astype(np.float32), 3)
    low, high = np.percentile(image, (0.1, 99.9))
    if low == high:
        return
    grey = np.clip((image - low) / (high - low) * 255, 0, 255).astype(np.uint8)
    above = cv2.threshold(grey, 0, 1, cv2.THRESH_OTSU)[1]
    for mask in (above, 1 - above):
        _, labels, boxes, _ = cv2.connectedComponentsWithStats(mask)
        yield (mask > 0) & (boxes[:, cv2.CC_STAT_AREA] >= MIN_AREA_PX)[labels]
