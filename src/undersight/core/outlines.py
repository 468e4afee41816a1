"""Conversions between a finding's pixels and its outline."""

import cv2
import numpy as np

from undersight.core.result import Finding


def trace_outline(mask: np.ndarray, origin: tuple[int, int] = (0, 0)) -> list[tuple[float, float]]:
    """Return the (x, y) boundary pixels of the largest component of ``mask``, offset by ``origin``.

    >>> trace_outline(np.ones((2, 3), bool), origin=(10, 20))
    [(10.0, 20.0), (10.0, 21.0), (12.0, 21.0), (12.0, 20.0)]
    """
    binary = np.ascontiguousarray(mask, bool).view(np.uint8)
    contours = cv2.findContours(binary, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    if not contours:
        return []
    points = max(contours, key=cv2.contourArea)[:, 0] + np.asarray(origin, float)
    return [(x, y) for x, y in points.tolist()]


def extract_finding_mask(labels: np.ndarray, finding: Finding) -> np.ndarray:
    """Return the pixels of ``finding`` inside its box, including those that others overlap.

    ``labels`` holds one id per pixel, so it alone would cut overlapping findings apart.
    """
    if finding.mask is not None:
        return finding.mask
    x0, y0, x1, y1 = finding.box
    ids = labels[y0:y1, x0:x1]
    mask = ids == finding.id
    if np.count_nonzero(mask) >= finding.area_px:
        return mask
    if not finding.outline:
        return ids != 0
    interior = np.zeros(ids.shape, np.uint8)
    corners = np.rint(np.subtract(finding.outline, (x0, y0))).astype(np.int32)
    cv2.fillPoly(interior, [corners], (1,))
    return mask | (interior.view(bool) & (ids != 0))


def compute_feret_diameter(mask: np.ndarray) -> float:
    """Return the maximum distance between two pixel corners of a non-empty ``mask``, in pixels.

    >>> compute_feret_diameter(np.ones((3, 4), bool))
    5.0
    """
    hull = cv2.convexHull(np.argwhere(mask).astype(np.int32))[:, 0]
    extents = np.abs(hull[:, None] - hull[None]) + 1
    return float(np.hypot(extents[..., 0], extents[..., 1]).max())
