"""Match the findings of a result with known defects."""

import numpy as np

from undersight.core.result import Finding, Result
from undersight.defects.results import is_defect
from undersight.metrics.overlap import compute_overlaps

MIN_HIT_IOU = 0.1


def match_known_defects(
    result: Result, truth: np.ndarray
) -> tuple[dict[int, Finding], list[Finding]]:
    """The best defect finding for each detected id of the label image ``truth``; the false calls.

    A false call is a defect finding that touches no known defect.
    """
    defects = {item.id: item for item in result.findings if is_defect(item)}
    overlaps = [match for match in compute_overlaps(result.labels, truth) if match.found in defects]
    hits: dict[int, Finding] = {}
    for match in overlaps:
        if match.iou >= MIN_HIT_IOU:
            hits.setdefault(match.true, defects[match.found])
    touching_ids = {match.found for match in overlaps}
    return hits, [finding for finding in defects.values() if finding.id not in touching_ids]
