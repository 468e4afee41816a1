"""A figure of a coupon beside its nearest references, so that its rating can be checked."""

import cv2
import numpy as np

from undersight.core.result import Figure, Finding
from undersight.oddy.assessment import CouponAssessment
from undersight.oddy.library.storage import Library
from undersight.oddy.results import format_figure_note, format_figure_title

_SCALE_FACTOR, _GAP_PX, _CAPTION_HEIGHT_PX, _MAX_TILE_COUNT = 1.5, 8, 26, 6
_BACKGROUND_LEVEL, _TEXT_COLOUR = 255, (40, 40, 40)


def build_figure(finding: Finding, assessment: CouponAssessment, library: Library | None) -> Figure:
    """Return the figure of one coupon."""
    tiles = [(assessment.coupon.pixels, f"No. {finding.id}")]
    if library:
        tiles += [(library.get_thumbnail(ref.id), ref.rating) for ref, _ in assessment.references]
    section = "Each coupon beside its references" if library else "Each coupon"
    image = _compose_tiles(tiles)
    return Figure(section, format_figure_title(finding), image, format_figure_note(finding))


def _compose_tiles(tiles: list[tuple[np.ndarray, str]]) -> np.ndarray:
    """Draw captioned crops in a row, with a gap after the first. A single crop is horizontal."""
    images = [cv2.resize(pixels, None, fx=_SCALE_FACTOR, fy=_SCALE_FACTOR) for pixels, _ in tiles]
    if len(tiles) == 1:
        return np.ascontiguousarray(np.rot90(images[0]))
    width, top = images[0].shape[1], _CAPTION_HEIGHT_PX
    shape = max(map(len, images)) + top, _MAX_TILE_COUNT * (width + _GAP_PX) + 2 * _GAP_PX, 3
    canvas = np.full(shape, _BACKGROUND_LEVEL, np.uint8)
    for index, (image, (_, caption)) in enumerate(zip(images, tiles, strict=True)):
        left = index * (width + _GAP_PX) + 3 * _GAP_PX if index else 0
        canvas[top : top + len(image), left : left + width] = image
        cv2.putText(canvas, caption, (left, top - 7), 0, 0.7, _TEXT_COLOUR, 2, cv2.LINE_AA)
    return canvas
