"""Export a result, as its review leaves it, to PDF, GeoJSON, DXF or DICONDE."""

from os import PathLike
from pathlib import Path
from pkgutil import resolve_name

from undersight.core.errors import InputError
from undersight.core.files.atomic import check_replaceable, write_atomically
from undersight.core.files.fingerprint import compute_file_hash
from undersight.core.result import Result, Row
from undersight.io.storage.inputs import find_input, get_input_fingerprint
from undersight.io.storage.results import load
from undersight.jobs.review import apply_review
from undersight.review.decisions import list_decided_findings
from undersight.review.export.record import SOFTWARE_NAME, InspectionRecord
from undersight.review.storage import Review, read_review

# Imported on demand, since each writer has a large dependency.
_WRITERS = {
    ".pdf": "undersight.report.pdf_report:write_pdf",
    ".geojson": "undersight.review.export.geojson:write_geojson",
    ".dxf": "undersight.review.export.dxf:write_dxf",
    ".dcm": "undersight.review.export.diconde:write_diconde",
}
_MAX_EXPORT_BYTES = 2**28
_PDF_SIGNATURE_KEY = b"/ByteRange"


def export(result: Result | str | PathLike[str], path: str | PathLike[str]) -> Path:
    """Write a result of any job as a deliverable.

    Parameters
    ----------
    result : a result directory, whose review is applied, or a `Result`.
    path : the output file. Its suffix selects the format: ``.pdf``, ``.geojson``, ``.dxf`` or
        ``.dcm`` (DICONDE). An earlier export there is replaced, unless it is digitally signed.

    Returns
    -------
    The path of the file.

    Raises
    ------
    InputError : the suffix is unknown, another file is at ``path``, or the format is in mm and the
        result has no scale.
    """
    path = Path(path).expanduser()
    if path.suffix.lower() not in _WRITERS:
        raise InputError(f"output: {path.name} must end in one of {', '.join(_WRITERS)}")
    is_small_file = path.is_file() and path.stat().st_size <= _MAX_EXPORT_BYTES
    existing_content = path.read_bytes() if is_small_file else b""
    if _PDF_SIGNATURE_KEY in existing_content:
        raise InputError(f"output: {path} is digitally signed; choose another name")
    check_replaceable(path, lambda _: SOFTWARE_NAME.encode() in existing_content)
    if isinstance(result, Result):
        record = _build_record(result, Path(), [])
    else:
        directory = Path(result).expanduser()
        stored = load(directory)
        review = read_review(directory, stored)
        record = _build_record(
            apply_review(stored, review), directory, _list_decisions(stored, review)
        )
    with write_atomically(path) as staging_path:
        resolve_name(_WRITERS[path.suffix.lower()])(record, staging_path)
    return path


def _build_record(result: Result, directory: Path, decisions: list[Row]) -> InspectionRecord:
    """The input is hashed only if it is known to be the file that was analysed."""
    input_path = find_input(directory, result)
    is_known_file = input_path and input_path.is_file() and get_input_fingerprint(directory, result)
    sha256 = compute_file_hash(input_path) if input_path and is_known_file else None
    return InspectionRecord(result, decisions, sha256)


def _list_decisions(result: Result, review: Review) -> list[Row]:
    return [
        {
            "id": finding.id,
            "label": finding.label,
            "decision": finding.details["review"],
            "area_mm2": finding.area_mm2,
            "area_px": finding.area_px,
            "note": decision.note or None,
        }
        for finding, decision in list_decided_findings(result, review)
        if finding.details["review"] != "open" or decision.note or decision.relabelled
    ]
