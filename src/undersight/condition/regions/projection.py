"""Project maps and regions from the reference view into a recording's pixel coordinates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from undersight.condition.preprocessing.low_rank import count_halvings
from undersight.core.outlines import trace_outline
from undersight.core.result import Curves, Finding


class ReportedRegion(NamedTuple):
    """A region that becomes a finding. ``weights`` is (rows, columns) in the reference view."""

    weights: np.ndarray
    label: str
    score: float
    details: Mapping[str, object]
    curves: Curves | None = None


@dataclass(eq=False)
class ViewProjection:
    """The ``pose`` of the reference view in a recording with frames of ``shape``."""

    shape: Sequence[int]
    pose: np.ndarray
    pixel_size: float | None

    @cached_property
    def _full_resolution_pose(self) -> np.ndarray:
        scale_factor = 2 ** count_halvings(tuple(self.shape))
        return scale_factor * self.pose + np.array([0, 0, (scale_factor - 1) / 2])

    def project_images(self, images: Sequence[np.ndarray]) -> np.ndarray:
        """Return (images, rows, columns) at the recording's size; NaN outside the view."""
        rows, columns = self.shape
        projected = np.empty((len(images), rows, columns), np.float32)
        for image, output in zip(images, projected, strict=True):
            size = image.shape[::-1]
            warped = cv2.warpAffine(image.astype(np.float32), self.pose, size, borderValue=np.nan)
            cv2.resize(warped, (columns, rows), output)
        return projected

    def build_findings(self, regions: Sequence[ReportedRegion]) -> tuple[np.ndarray, list[Finding]]:
        """Return the label image and one finding per region. Earlier regions cover later ones."""
        labels, findings = np.zeros(self.shape, np.uint16), []
        for number, region in enumerate(regions, 1):
            mask, (x, y) = self._project_mask(region.weights)
            window = labels[y : y + mask.shape[0], x : x + mask.shape[1]]
            window[mask & (window == 0)] = number
            left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
            area = int(mask.sum())
            findings.append(
                Finding(
                    number,
                    region.label,
                    float(np.clip(region.score, 0, 1)),
                    (x + left, y + top, x + left + width, y + top + height),
                    area,
                    self.pixel_size and area * self.pixel_size**2,
                    outline=trace_outline(mask, (x, y)),
                    details=dict(region.details),
                    curves=region.curves,
                )
            )
        return labels, findings

    def _project_mask(self, weights: np.ndarray) -> tuple[np.ndarray, tuple[int, int]]:
        """Return the region's mask within a bounding box, and that box's top left (x, y)."""
        x, y, width, height = cv2.boundingRect((weights > 0).view(np.uint8))
        corners = [(a, b, 1) for a in (x - 1, x + width + 1) for b in (y - 1, y + height + 1)]
        points, size = corners @ self._full_resolution_pose.T, np.array(self.shape[::-1])
        start = points.min(axis=0).astype(int).clip(0, size - 1)
        stop = points.max(axis=0).astype(int).clip(start + 1, size)
        matrix = self._full_resolution_pose - np.column_stack([np.zeros((2, 2)), start])
        coverage = cv2.warpAffine(weights.astype(np.float32), matrix, (stop - start).tolist())
        return coverage >= coverage.max() / 2, (int(start[0]), int(start[1]))
