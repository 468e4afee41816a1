"""A labelled defect as a finding, and the ring of sound pixels that it is compared with."""

from dataclasses import dataclass

import cv2
import numpy as np

from undersight.core.outlines import trace_outline
from undersight.core.result import Finding
from undersight.core.roi import compute_bounding_box

_GAP_PX = 3  # pixels around every defect that count as neither defect nor sound
_MIN_RING_WIDTH_PX = 8


@dataclass(eq=False)
class Neighbourhood:
    """A defect and the ring of sound pixels around it, as masks within ``window``."""

    window: tuple[slice, slice]
    defect: np.ndarray
    sound: np.ndarray


def build_finding(
    labels: np.ndarray, number: int, label: str, score: float, pixel_size: float | None
) -> Finding:
    """The finding that has this number in the label image, with its box, area and outline."""
    mask = labels == number
    area = int(np.count_nonzero(mask))
    return Finding(
        id=number,
        label=label,
        score=score,
        box=compute_bounding_box(mask),
        area_px=area,
        area_mm2=None if pixel_size is None else round(area * pixel_size**2, 6),
        outline=trace_outline(mask),
    )


def find_neighbourhoods(labels: np.ndarray, findings: list[Finding]) -> list[Neighbourhood]:
    """Each ring is as wide as its defect's radius, and keeps clear of every defect."""
    is_sound = _compute_distance(labels > 0) > _GAP_PX
    neighbourhoods = []
    for finding in findings:
        radius = _GAP_PX + max(_MIN_RING_WIDTH_PX, round((finding.area_px / np.pi) ** 0.5))
        x0, y0, x1, y1 = finding.box
        window = slice(max(y0 - radius, 0), y1 + radius), slice(max(x0 - radius, 0), x1 + radius)
        defect = labels[window] == finding.id
        neighbourhoods.append(
            Neighbourhood(window, defect, is_sound[window] & (_compute_distance(defect) <= radius))
        )
    return neighbourhoods


def _compute_distance(mask: np.ndarray) -> np.ndarray:
    return cv2.distanceTransform((~mask).astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
