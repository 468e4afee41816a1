"""View results, and review their findings."""

from typing import Annotated, Literal

import numpy as np
from fastapi import APIRouter, Query
from fastapi.responses import Response
from pydantic import BaseModel, FiniteFloat

from undersight.batch.completion_record import COMPLETION_RECORD_FILE, read_completion_record
from undersight.batch.task import build_outcome
from undersight.core.errors import InputError
from undersight.core.result import Curves
from undersight.io.storage.arrays import encode_image
from undersight.jobs.review import check_label, load_reviewed
from undersight.report import images
from undersight.review.decisions import FindingChange, apply_change
from undersight.review.storage import REVIEW_FILE, Review
from undersight.web.frame_renderer import PixelCurve
from undersight.web.result_view import ResultView, build_result_view
from undersight.web.routes.dependencies import ResultDependency, StateDependency
from undersight.web.workspace import RESULTS_DIRECTORY

router = APIRouter(tags=["Results"])

MAX_RECENT_RESULTS = 60
_MAX_IMAGE_SIDE_PX = 2048
FindingKey = Annotated[str, Query(description="The finding's key.")]


class RecentResult(BaseModel):
    """One card of the start page. ``tone`` is the result's status."""

    result: str
    job: str
    source: str
    headline: str
    tone: str
    reviewed: bool
    thumbnail: str


class ChangeResponse(BaseModel):
    """The changed finding's key, and the updated result."""

    key: str
    view: ResultView


@router.get("/results")
def list_recent_results(state: StateDependency) -> list[RecentResult]:
    """The newest results that the workbench produced. Any other is opened by its directory."""
    workspace = state.workspace
    paths = workspace.resolve_path(RESULTS_DIRECTORY).glob(f"*/*/{COMPLETION_RECORD_FILE}")
    newest = sorted(filter(workspace.contains_path, paths), key=lambda path: -path.stat().st_mtime)
    recent_results = []
    for directory in (path.parent for path in newest[:MAX_RECENT_RESULTS]):
        if record := read_completion_record(directory):
            outcome, client_path = record.outcome, workspace.to_client_path(directory)
            if is_reviewed := (directory / REVIEW_FILE).exists():
                result = load_reviewed(workspace.resolve_readable_path(client_path), pictures=False)
                outcome = build_outcome(result, outcome.input, directory)
            recent_results.append(
                RecentResult(
                    result=client_path,
                    job=directory.parent.name,
                    source=outcome.source or "",
                    headline=outcome.headline or "",
                    tone=outcome.status or "",
                    reviewed=is_reviewed,
                    thumbnail=record.thumbnail or "",
                )
            )
    return recent_results


@router.get("/result")
def get_result(state: StateDependency, opened: ResultDependency) -> ResultView:
    """A result with its review."""
    return build_result_view(opened, state.workspace)


@router.get("/picture", response_class=Response, responses={200: {"content": {"image/jpeg": {}}}})
def get_image(
    opened: ResultDependency,
    kind: Literal["frame", "map", "photo", "figure"],
    index: Annotated[int, Query(ge=0)] = 0,
    low: FiniteFloat | None = None,
    high: FiniteFloat | None = None,
) -> Response:
    """An image. For a frame or a map, the headers X-Low and X-High give the colour range."""
    result, headers = opened.result if kind == "frame" else opened.get_reviewed_result(), {}
    if kind == "frame":
        viewer = opened.get_viewer()
        recording, values = viewer.recording, viewer.get_frame(index)
        if recording.times is not None:
            headers["X-Time"] = str(recording.times[index] - recording.times[0])
        headers["X-Unit"] = {"°C": "celsius"}.get(recording.unit, recording.unit)
    elif kind == "map" and result.maps and index < len(result.maps):
        values = result.maps.images[index]
    elif kind == "photo" and result.photo is not None:
        return build_image_response(result.photo)
    elif (
        kind == "figure"
        and index < len(result.figures)
        and not isinstance(content := result.figures[index].content, Curves)
    ):
        return build_image_response(content)
    else:
        raise InputError(f"this result has no {kind} {index}")
    if low is None or high is None:
        has_labels = kind == "map" and values.shape == result.labels.shape
        default_range = images.compute_colour_range(values, result.labels if has_labels else None)
        low = default_range[0] if low is None else low
        high = default_range[1] if high is None else high
    response = build_image_response(images.apply_colormap(values, low, high, _MAX_IMAGE_SIDE_PX))
    response.headers.update(headers | {"X-Low": str(low), "X-High": str(high)})
    return response


@router.get("/curve")
def get_curve(
    opened: ResultDependency, x: int, y: int, width: int = 1, height: int = 1
) -> PixelCurve:
    """A pixel's curve, or the mean of a 5×5 grid in a region, with that of sound material."""
    return opened.get_viewer().compute_curve((x, y, x + width, y + height))


@router.post("/findings", status_code=201)
def add_finding(
    state: StateDependency, opened: ResultDependency, change: FindingChange
) -> ChangeResponse:
    """Add a finding, with an outline and a label."""
    return _save_change(state, opened, None, change)


@router.patch("/findings")
def update_finding(
    state: StateDependency, opened: ResultDependency, key: FindingKey, change: FindingChange
) -> ChangeResponse:
    """Accept, reject, relabel or redraw a finding, or add a note to it."""
    return _save_change(state, opened, key, change)


@router.delete("/findings")
def delete_decision(
    state: StateDependency, opened: ResultDependency, key: FindingKey
) -> ChangeResponse:
    """Undo all changes to a finding. One that was added is removed."""

    def remove_decision(review: Review) -> None:
        review.decisions = [decision for decision in review.decisions if decision.key != key]

    opened.update_review(remove_decision)
    return ChangeResponse(key=key, view=build_result_view(opened, state.workspace))


def build_image_response(pixels: np.ndarray) -> Response:
    """Return grey or RGB ``pixels`` as PNG or JPEG."""
    image_format, content = encode_image(pixels)
    return Response(content, media_type=f"image/{image_format}")


def _save_change(
    state: StateDependency, opened: ResultDependency, key: str | None, change: FindingChange
) -> ChangeResponse:
    check_label(opened.result, change.label)
    key = opened.update_review(lambda review: apply_change(opened.result, review, key, change))
    return ChangeResponse(key=key, view=build_result_view(opened, state.workspace))
