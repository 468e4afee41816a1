"""Apply a reviewer's decisions to the findings of a result.

A decision refers to its finding by position, not by id. It therefore survives a rerun that
renumbers the findings, moves them slightly or loses them.
"""

import secrets
from dataclasses import replace
from itertools import count
from typing import Annotated

import numpy as np
from pydantic import BaseModel, Field

from undersight.core.errors import InputError
from undersight.core.outlines import compute_feret_diameter, extract_finding_mask, trace_outline
from undersight.core.result import Finding, Result
from undersight.core.roi import compute_box_iou
from undersight.io.labels import Shape
from undersight.review.storage import MAX_POLYGON_POINTS, Decision, DecisionStatus, Polygon, Review

MIN_MATCH_IOU = 0.3
_OUTLINE_IOU_EXPONENT = 3  # a drawn outline matches a finding only from an IoU of 0.67
_MEASURED_BOX_TOLERANCE_PX = 1


class FindingChange(BaseModel, extra="forbid"):
    """The fields of a finding to change; the others stay. An outline runs along pixel edges."""

    status: DecisionStatus | None = None
    label: Annotated[str, Field(min_length=1, max_length=200)] | None = None
    note: Annotated[str, Field(max_length=10_000)] | None = None
    outline: Polygon | None = None


def apply_change(result: Result, review: Review, key: str | None, change: FindingChange) -> str:
    """Record ``change`` in ``review``.

    Parameters
    ----------
    key : the key of the finding's decision, or None to add a finding.

    Returns
    -------
    The decision's key.

    Raises
    ------
    InputError : the outline is empty, a new finding is incomplete, or ``key`` is unknown.
    """
    if change.outline and not _rasterize_outline(change.outline, result)[1].any():
        raise InputError("outline: it encloses no pixel of the image")
    if key is None:
        if not change.outline or not change.label:
            raise InputError("a new finding needs an outline and a label")
        key = f"added-{secrets.token_hex(4)}"
        decision = Decision(
            key=key,
            original_box=None,
            status="accepted",
            label=change.label,
            outline=change.outline,
        )
    else:
        pairs = (pair for pair in list_decided_findings(result, review) if pair[1].key == key)
        if (pair := next(pairs, None)) is None:
            raise InputError("that finding is no longer in the result; reload the page")
        decision = pair[1].model_copy(update={"label": pair[0].label})
    decision = decision.model_copy(update=change.model_dump(exclude_none=True))
    decision.drawn |= change.outline is not None
    # Accepting a finding fixes its label, whatever label a rerun gives it.
    decision.relabelled |= change.label is not None or change.status == "accepted"
    decisions_by_key = {existing.key: existing for existing in review.decisions}
    review.decisions = list((decisions_by_key | {key: decision}).values())
    return key


def match_decisions(result: Result, review: Review) -> list[tuple[Finding | None, Decision]]:
    """Pair each finding with its decision, open by default. Unmatched decisions follow."""
    decision_indices = _match_greedily(result.findings, review.decisions)
    pairs: list[tuple[Finding | None, Decision]] = [
        (finding, review.decisions[decision_indices[index]])
        if index in decision_indices
        else (finding, _build_open_decision(finding))
        for index, finding in enumerate(result.findings)
    ]
    matched = set(decision_indices.values())
    return pairs + [
        (None, decision) for index, decision in enumerate(review.decisions) if index not in matched
    ]


def list_decided_findings(result: Result, review: Review) -> list[tuple[Finding, Decision]]:
    """Return every finding as reviewed, rejected ones included.

    A redrawn finding loses the measurements that depended on its old outline.
    """
    new_ids = count(max((finding.id for finding in result.findings), default=0) + 1)
    pairs = []
    for finding, decision in match_decisions(result, review):
        if finding is None or (decision.drawn and not _is_measured_by_job(result, decision)):
            finding_id = finding.id if finding else next(new_ids)
            finding = _measure_outline(result, decision, finding, finding_id)
        is_accepted = decision.status == "accepted"
        # A reviewer who sets only the prefix, as in "Cu", leaves the rest of "Cu-U" to the job.
        is_refined = not is_accepted and finding.label.startswith(f"{decision.label}-")
        review_details = {"review": _describe_decision(decision), "note": decision.note or None}
        finding = replace(
            finding,
            label=decision.label if decision.relabelled and not is_refined else finding.label,
            details=finding.details | review_details,
            is_accepted=is_accepted,
        )
        pairs.append((finding, decision))
    return pairs


def apply_decisions(result: Result, review: Review) -> Result:
    """Return ``result`` with the reviewed findings and labels.

    The verdict and all else that is derived from the findings is left to the job's
    ``update_result``; `undersight.jobs.review.apply_review` does both.
    """
    if not review.decisions:
        return result
    pairs = list_decided_findings(result, review)
    kept = [(finding, decision) for finding, decision in pairs if decision.status != "rejected"]
    removed_ids = [
        finding.id for finding, decision in pairs if decision.drawn or decision.status == "rejected"
    ]
    labels = np.where(np.isin(result.labels, removed_ids), 0, result.labels)
    masks = [extract_finding_mask(result.labels, finding) for finding, _ in kept]
    findings = [finding for finding, _ in kept]
    for finding, mask in zip(findings, masks, strict=True):
        window = _get_window(labels, finding)
        is_drawn = finding.mask is not None
        window[mask if is_drawn else mask & (window == 0)] = finding.id
    for finding, mask in zip(findings, masks, strict=True):
        is_covered = (_get_window(labels, finding)[mask] != finding.id).any()
        finding.mask = mask if is_covered else None
    details = result.details | {"reviewed": True, "rejected": len(pairs) - len(kept)}
    return replace(result, labels=labels, findings=findings, details=details)


def _match_greedily(findings: list[Finding], decisions: list[Decision]) -> dict[int, int]:
    """Return decision indices by finding index, taking pairs in order of decreasing similarity."""
    if not findings or not decisions:
        return {}
    import shapely

    finding_boxes = np.array([finding.box for finding in findings], float)
    outline_boxes = np.array([_compute_bounds(decision.outline) for decision in decisions])
    original_boxes = np.array([decision.original_box or (0, 0, 0, 0) for decision in decisions])
    tree = shapely.STRtree(shapely.box(*finding_boxes.T))
    candidates = [tree.query(shapely.box(*boxes.T)) for boxes in (outline_boxes, original_boxes)]
    rows, columns = np.concatenate(candidates, axis=1)
    similarity = np.maximum(
        compute_box_iou(outline_boxes[rows], finding_boxes[columns]) ** _OUTLINE_IOU_EXPONENT,
        compute_box_iou(original_boxes[rows], finding_boxes[columns]),
    )
    order = np.lexsort((columns, rows, -similarity))
    order = order[similarity[order] >= MIN_MATCH_IOU]
    matches: dict[int, int] = {}
    matched_rows = set()
    for row, column in zip(rows[order].tolist(), columns[order].tolist(), strict=True):
        if row not in matched_rows and column not in matches:
            matches[column] = row
            matched_rows.add(row)
    return matches


def _measure_outline(
    result: Result, decision: Decision, original: Finding | None, finding_id: int
) -> Finding:
    (rows, columns), mask = _rasterize_outline(decision.outline, result)
    area_px, pixel_size = int(mask.sum()), result.pixel_size
    details = original.details if original else {}
    return Finding(
        finding_id,
        original.label if original and not decision.relabelled else decision.label,
        original.score if original else None,
        (columns.start, rows.start, columns.stop, rows.stop),
        area_px,
        area_mm2=area_px * pixel_size**2 if pixel_size else None,
        length_mm=compute_feret_diameter(mask) * pixel_size if pixel_size and area_px else None,
        depth_mm=original.depth_mm if original else None,
        outline=trace_outline(mask, (columns.start, rows.start)) if area_px else [],
        details={key: value for key, value in details.items() if key.startswith("depth_")},
        mask=mask,
    )


def _rasterize_outline(polygon: Polygon, result: Result) -> tuple[tuple[slice, slice], np.ndarray]:
    return Shape.from_polygons("", [polygon]).crop(result.labels.shape)


def _get_window(labels: np.ndarray, finding: Finding) -> np.ndarray:
    x0, y0, x1, y1 = finding.box
    return labels[y0:y1, x0:x1]


def _build_open_decision(finding: Finding) -> Decision:
    x0, y0, x1, y1 = finding.box
    step = len(finding.outline) // MAX_POLYGON_POINTS + 1
    outline = [(x + 0.5, y + 0.5) for x, y in finding.outline[::step]]
    return Decision.model_construct(
        key=f"{finding.id}-{x0}-{y0}-{x1}-{y1}",
        original_box=finding.box,
        label=finding.label,
        outline=outline if len(outline) > 2 else [(x0, y0), (x1, y0), (x1, y1), (x0, y1)],
    )


def _describe_decision(decision: Decision) -> str:
    if decision.status == "rejected" or not decision.drawn:
        return decision.status
    return "redrawn" if decision.original_box else "added"


def _is_measured_by_job(result: Result, decision: Decision) -> bool:
    """Whether the job was rerun with the drawn box, through ``JobSpec.run_reviewed``."""
    bounds = _compute_bounds(decision.outline)
    return any(
        np.allclose(box, bounds, atol=_MEASURED_BOX_TOLERANCE_PX)
        for box, _ in result.settings.get("boxes") or []
    )


def _compute_bounds(polygon: Polygon) -> tuple[float, float, float, float]:
    x, y = zip(*polygon, strict=True)
    return min(x), min(y), max(x), max(y)
