"""Oddy tests: reference coupons, the library, and the table of tests."""

import math
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
from fastapi import APIRouter, Query
from fastapi.responses import FileResponse, Response
from pydantic import BaseModel

from undersight.batch.summary import SUMMARY_FILE
from undersight.core.errors import InputError
from undersight.core.roi import resolve_roi
from undersight.io.storage.inputs import find_file
from undersight.io.storage.run_record import read_run_record
from undersight.io.storage.serialization import write_csv
from undersight.jobs.batch_review import summarize_reviewed_batch
from undersight.jobs.registry import get_job
from undersight.oddy.coupons import CLASSES
from undersight.review.decisions import list_decided_findings
from undersight.web.result_cache import OpenResult
from undersight.web.routes.dependencies import ResultDependency, StateDependency
from undersight.web.routes.exports import build_download_response
from undersight.web.routes.results import build_image_response
from undersight.web.workspace import DEFAULT_LIBRARY, RESULTS_DIRECTORY, Workspace

router = APIRouter(prefix="/oddy", tags=["Oddy tests"])

_JOB = "oddy"
_UNREACHABLE_DIRECTORY = Path("(outside the served directory)")


class LibraryUpdate(BaseModel):
    """The library's path, and the number of coupons that were added."""

    library: str
    added: int


@router.get("/coupon", response_class=Response)
def get_coupon(opened: ResultDependency, x0: int, y0: int, x1: int, y1: int) -> Response:
    """The part of the result's photo in a box, upright like the references."""
    photo, shape = opened.result.photo, opened.result.labels.shape
    if photo is None:
        raise InputError("this result has no photo")
    scale = photo.shape[0] / shape[0]
    spans = resolve_roi((x0, y0, x1, y1), shape)[:2]
    crop = photo[*(slice(int(span.start * scale), math.ceil(span.stop * scale)) for span in spans)]
    return build_image_response(np.ascontiguousarray(np.rot90(crop) if x1 - x0 > y1 - y0 else crop))


@router.get("/reference", response_class=Response)
def get_reference(state: StateDependency, opened: ResultDependency, id: str) -> Response:
    """The image of a coupon in the library that rated this result."""
    from undersight.oddy import Library

    path = state.workspace.resolve_readable_path(_find_library(opened, state.workspace))
    return build_image_response(Library.load(path).get_thumbnail(id))


@router.post("/library")
def add_to_library(
    state: StateDependency,
    opened: ResultDependency,
    key: Annotated[str | None, Query(description="One coupon; by default all.")] = None,
) -> LibraryUpdate:
    """Add the coupons whose rating a reviewer has accepted to the library that rated them."""
    from undersight import oddy

    coupons = [
        (finding.box, finding.label)
        for finding, decision in list_decided_findings(opened.result, opened.read_review())
        if finding.is_accepted and finding.label in CLASSES and key in (None, decision.key)
    ]
    if not coupons:
        raise InputError("accept or choose a rating first: the library takes only reviewed ratings")
    if opened.input is None:
        source = opened.result.source
        raise InputError(f"the photo {source} has changed, or is not in the served directory")
    library = _find_library(opened, state.workspace)
    path = state.workspace.resolve_path(library)
    path.parent.mkdir(exist_ok=True)
    oddy.add_to_library(path, opened.input, coupons)
    return LibraryUpdate(library=library, added=len(coupons))


@router.get("/sheet", response_class=FileResponse)
def get_test_table(
    state: StateDependency,
    result: Annotated[str | None, Query(description="Default: the workbench's results.")] = None,
) -> FileResponse:
    """One row per test, as reviewed, from all photos of one batch, unreadable ones included."""
    workspace = state.workspace
    workbench_batch = workspace.resolve_path(f"{RESULTS_DIRECTORY}/{_JOB}")
    directory = workbench_batch if result is None else workspace.resolve_existing_path(result)
    if directory.parent == workbench_batch or (
        result and directory != workspace.root and (directory.parent / SUMMARY_FILE).exists()
    ):
        directory = directory.parent

    def write_table(path: Path) -> None:
        tables = summarize_reviewed_batch(
            directory,
            _JOB,
            include_unlisted=directory == workbench_batch,
            restrict_path=partial(_mask_unreadable_path, workspace),
        )
        if not tables:
            raise InputError("there are no Oddy results yet")
        write_csv(path, tables["tests"])

    return build_download_response("oddy-tests.csv", write_table)


def _mask_unreadable_path(workspace: Workspace, path: Path) -> Path:
    """Replace a path that clients cannot read by a missing one, so that only its use fails."""
    return path if workspace.find_client_path(path) else _UNREACHABLE_DIRECTORY / path.name


def _find_library(opened: OpenResult, workspace: Workspace) -> str:
    """Return the client's path to the library that rated the result, or to the default one."""
    if "library" not in get_job(opened.result.job).options_type.model_fields:
        raise InputError("this is not the result of an Oddy test")
    if not (name := opened.result.settings.get("library")):
        return DEFAULT_LIBRARY
    record = read_run_record(opened.directory)
    recorded = record.options.get("library") if record else None
    path = recorded if isinstance(recorded, Path) else find_file(opened.directory, str(name))
    if (client_path := workspace.find_client_path(path)) is None:
        raise InputError(f"the library {Path(name).name} is not in the served directory")
    return client_path
