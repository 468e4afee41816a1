"""Download a result with its review applied."""

import shutil
import tempfile
import threading
import zipfile
from collections.abc import Callable
from dataclasses import replace
from http import HTTPStatus
from pathlib import Path
from typing import Literal

from fastapi import APIRouter
from fastapi.responses import FileResponse
from starlette.background import BackgroundTask

from undersight.core.errors import InputError
from undersight.io.labels import Labels, write_labels
from undersight.io.storage.results import FINDINGS_TABLE_COLUMNS, build_finding_row
from undersight.io.storage.serialization import write_csv
from undersight.report.html_report import write_report
from undersight.review.labels import build_labelled_image
from undersight.web.errors import WebError
from undersight.web.routes.dependencies import ResultDependency

router = APIRouter(tags=["Exports"])

_EXPORT_WAIT_SECONDS = 5
_export_slots = threading.BoundedSemaphore(2)  # an export can take much memory, disk and time


@router.get("/export", response_class=FileResponse)
def export_result(
    opened: ResultDependency, kind: Literal["report", "findings", "labels"], format: str = "labelme"
) -> FileResponse:
    """The report, the findings as CSV, or a zip with the input and its labels for `train`."""
    stem = opened.directory.name

    def write_file(path: Path) -> None:
        reviewed = opened.get_reviewed_result()
        if kind == "report":
            write_report(replace(reviewed, files={}), path)
        elif kind == "findings":
            write_csv(
                path,
                [build_finding_row(finding) for finding in reviewed.findings],
                FINDINGS_TABLE_COLUMNS,
            )
        elif opened.input is None:
            raise InputError(
                f"labels need their input, but {reviewed.source} has changed, "
                "or is not in the served directory"
            )
        else:
            write_labels(
                Labels([build_labelled_image(reviewed, opened.input)]),
                path.parent / "labels",
                format,
            )
            _write_zip(path.parent / "labels", path)

    suffix = {"report": "html", "findings": "csv", "labels": "zip"}[kind]
    return build_download_response(f"{stem}-{kind}.{suffix}", write_file)


@router.get("/file", response_class=FileResponse)
def get_file(opened: ResultDependency, name: str) -> FileResponse:
    """One of a result's further files."""
    if name not in opened.result.files:
        raise WebError(HTTPStatus.NOT_FOUND, f"this result has no file {name}")
    return build_download_response(name, opened.result.files[name])


def build_download_response(name: str, write_file: Callable[[Path], object]) -> FileResponse:
    """Return the file that ``write_file`` writes as an attachment, which is never executed."""
    if not _export_slots.acquire(timeout=_EXPORT_WAIT_SECONDS):
        raise WebError(HTTPStatus.TOO_MANY_REQUESTS, "other exports are running; try again")
    temporary_directory = Path(tempfile.mkdtemp(prefix="undersight-"))
    try:
        write_file(temporary_directory / "export")
    except BaseException:
        shutil.rmtree(temporary_directory)
        raise
    finally:
        _export_slots.release()
    return FileResponse(
        temporary_directory / "export",
        filename=name,
        background=BackgroundTask(shutil.rmtree, temporary_directory),
    )


def _write_zip(directory: Path, path: Path) -> None:
    """Not compressed: recordings are large and shrink little."""
    with zipfile.ZipFile(path, "w", strict_timestamps=False) as archive:
        for file in sorted(directory.rglob("*")):
            if file.is_file() and not file.name.startswith("."):
                archive.write(file, file.relative_to(directory))
