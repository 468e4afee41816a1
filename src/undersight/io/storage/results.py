"""A result's data files: findings.json, findings.csv, labels.png, maps.h5 and further tables."""

import json
import math
import re
import shutil
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from undersight.core.errors import FormatError, InputError
from undersight.core.files.fingerprint import compute_fingerprint
from undersight.core.result import Curves, Figure, Finding, Result, Row
from undersight.io.storage import arrays
from undersight.io.storage.migration import migrate_result
from undersight.io.storage.output_directory import recover_interrupted_writes
from undersight.io.storage.serialization import to_json, write_csv
from undersight.io.storage.versioning import check_format

FORMAT = 1
FINDINGS_FILE = "findings.json"
FINDINGS_TABLE_FILE = "findings.csv"
LABELS_FILE = "labels.png"
MAPS_FILE = "maps.h5"
TRUTH_FILE = "truth.png"
FINDINGS_TABLE_COLUMNS = "id label score x0 y0 x1 y1 area_px area_mm2 depth_mm snr".split()  # noqa: SIM905

# The attributes that are stored under their own names. These names are part of the format.
_FINDING_KEYS = ("id", "label", "score", "box", "area_px", "area_mm2", "depth_mm", "snr")
_ADDED_FINDING_KEYS = ("length_mm", "disposition")
_VERDICT_KEYS = ("source", "job", "verdict", "status", "disposition", "headline", "severity")
_CONTEXT_KEYS = ("best_map", "tables", "warnings", "settings")
_MAX_TABLE_STEM_LENGTH = 60

JsonObject = dict[str, Any]


def write_data(result: Result, directory: Path) -> None:
    """Write the data files into an empty ``directory``. `undersight.save` does so atomically."""
    photo = result.photo
    record = {
        "format": FORMAT,
        **{key: getattr(result, key) for key in _VERDICT_KEYS},
        "findings": [_encode_finding(finding) for finding in result.findings],
        "has_maps": bool(result.maps),
        "has_truth": result.truth is not None,
        "photo": None if photo is None else arrays.write_preview_image(directory, "photo", photo),
        "figures": [
            _write_figure(figure, directory, f"figure-{number:02}")
            for number, figure in enumerate(result.figures, 1)
        ],
        "files": list(result.files),
        "input_fingerprint": _get_input_fingerprint(result),
        **{key: getattr(result, key) for key in _CONTEXT_KEYS},
    }
    text = to_json(_merge_details(record, result.details))
    (directory / FINDINGS_FILE).write_text(f"{text}\n", "ascii")
    finding_rows = [build_finding_row(finding) for finding in result.findings]
    write_csv(directory / FINDINGS_TABLE_FILE, finding_rows, FINDINGS_TABLE_COLUMNS)
    arrays.write_label_image(directory / LABELS_FILE, result.labels)
    if result.truth is not None:
        arrays.write_label_image(directory / TRUTH_FILE, result.truth)
    if result.maps:
        arrays.write_maps(directory / MAPS_FILE, result.maps)
    for title, name in get_table_file_names(result).items():
        write_csv(directory / name, result.tables[title])
    for name, write_file in result.files.items():
        if Path(name).name != name or (directory / name).exists():
            raise InputError(f"files: {name!r} must be a plain name that the result does not use")
        write_file(directory / name)


def build_finding_row(finding: Finding) -> Row:
    """Return a finding as a table row: its box as four columns, without outline and curves."""
    values = vars(finding) | dict(zip(("x0", "y0", "x1", "y1"), finding.box, strict=True))
    row = _merge_details({key: values[key] for key in FINDINGS_TABLE_COLUMNS}, finding.details)
    return row | {key: values[key] for key in _ADDED_FINDING_KEYS if values[key] is not None}


def get_table_file_names(result: Result) -> dict[str, str]:
    """Return the file name of each further table, by its title."""
    names: dict[str, str] = {}
    for number, title in enumerate(result.tables, 1):
        stem = "-".join(["table", *re.findall("[a-z0-9]+", title.lower()[:_MAX_TABLE_STEM_LENGTH])])
        while f"{stem}.csv" in names.values():
            stem += f"-{number}"
        names[title] = f"{stem}.csv"
    return names


def load(folder: str | PathLike[str], *, pictures: bool = True) -> Result:
    """Read the result that `undersight.save` or a command wrote.

    Parameters
    ----------
    folder : the result directory.
    pictures : whether to load the maps, the photo and the figures.

    Returns
    -------
    The result as the job produced it. `undersight.load_reviewed` applies its review.

    Raises
    ------
    InputError : the directory holds no result.
    FormatError : a file is damaged, or has a newer format.

    >>> import numpy as np, tempfile, undersight
    >>> with tempfile.TemporaryDirectory() as output:
    ...     _ = undersight.save(Result("panel.seq", "none found", np.zeros((4, 5), "u2")), output)
    ...     undersight.load(output).verdict
    'none found'
    """
    directory = Path(folder).expanduser()
    recover_interrupted_writes(directory)
    path = directory / FINDINGS_FILE
    if not path.is_file():
        raise InputError(f"{directory} is not a result directory: it has no {FINDINGS_FILE}")
    try:
        record = dict(json.loads(path.read_bytes()))
        check_format(path, record.pop("format", None), FORMAT)
        if not pictures:
            record |= {"photo": None, "figures": [], "has_maps": False}
        return _decode_result(record, directory)
    except FormatError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        problem = f"the field {error} is missing" if isinstance(error, KeyError) else error
        raise FormatError(path, f"it is damaged: {problem}") from None


def _get_input_fingerprint(result: Result) -> str | None:
    if result.input_fingerprint is None and result.input_path:
        return compute_fingerprint(result.input_path.expanduser())
    return result.input_fingerprint or None


def _decode_result(record: JsonObject, directory: Path) -> Result:
    """Consume the known keys of ``record``. The rest are the job's details."""
    photo_name, has_status = record.pop("photo", None), "status" in record
    has_truth, has_maps = record.pop("has_truth", False), record.pop("has_maps", False)
    result = Result(
        photo=arrays.read_preview_image(_join_name(directory, photo_name)) if photo_name else None,
        figures=[_read_figure(entry, directory) for entry in record.pop("figures", [])],
        files={
            name: partial(shutil.copyfile, _join_name(directory.absolute(), name))
            for name in record.pop("files", [])
        },
        findings=[_decode_finding(dict(entry)) for entry in record.pop("findings")],
        labels=arrays.read_label_image(directory / LABELS_FILE),
        truth=arrays.read_label_image(directory / TRUTH_FILE) if has_truth else None,
        maps=arrays.read_maps(directory / MAPS_FILE) if has_maps else None,
        input_fingerprint=record.pop("input_fingerprint", None) or "",
        **{key: record.pop(key) for key in (*_VERDICT_KEYS, *_CONTEXT_KEYS) if key in record},
        details=record,
    )
    if not has_status:
        migrate_result(result)
    return result


def _merge_details(fields: JsonObject, details: JsonObject) -> JsonObject:
    if conflicts := sorted(fields.keys() & details.keys()):
        raise InputError(f"details: the name {conflicts[0]!r} is one of the result's own fields")
    return fields | details


def _encode_finding(finding: Finding) -> JsonObject:
    entry = _merge_details({key: getattr(finding, key) for key in _FINDING_KEYS}, finding.details)
    for key in _ADDED_FINDING_KEYS:  # a job may repeat these in its details
        if getattr(finding, key) is not None or key not in entry:
            entry[key] = getattr(finding, key)
    curves = finding.curves and _encode_curves(finding.curves)
    return _merge_details(entry, {"outline": finding.outline, "curves": curves})


def _decode_finding(entry: JsonObject) -> Finding:
    x0, y0, x1, y1 = entry.pop("box")
    outline = [(x, y) for x, y in entry.pop("outline", [])]
    curves = entry.pop("curves", None)
    fields = {key: entry.pop(key) for key in (*_FINDING_KEYS, *_ADDED_FINDING_KEYS) if key in entry}
    if "length_px" in entry:  # details that have a length have it in both units
        entry["length_mm"] = fields.get("length_mm")
    return Finding(
        **fields,
        box=(x0, y0, x1, y1),
        outline=outline,
        curves=_decode_curves(curves) if curves else None,
        details=entry,
    )


def _write_figure(figure: Figure, directory: Path, stem: str) -> JsonObject:
    entry: JsonObject = {"section": figure.section, "title": figure.title, "note": figure.note}
    if isinstance(figure.content, Curves):
        return entry | {"curves": _encode_curves(figure.content)}
    return entry | {"picture": arrays.write_preview_image(directory, stem, figure.content)}


def _read_figure(entry: JsonObject, directory: Path) -> Figure:
    content = (
        _decode_curves(entry["curves"])
        if "curves" in entry
        else arrays.read_preview_image(_join_name(directory, entry["picture"]))
    )
    return Figure(entry["section"], entry["title"], content, entry["note"])


def _join_name(directory: Path, name: str) -> Path:
    """A result from another source must not refer to files outside its directory."""
    if Path(name).name != name or name == "..":
        raise ValueError(f"{name!r} is not a plain file name")
    return directory / name


def _encode_curves(curves: Curves) -> JsonObject:
    return {key: getattr(curves, key) for key in ("x", "lines", "x_label", "y_label", "dots")}


def _decode_curves(entry: JsonObject) -> Curves:
    lines = {name: _decode_numbers(line) for name, line in entry["lines"].items()}
    axis_labels = entry["x_label"], entry["y_label"]
    return Curves(_decode_numbers(entry["x"]), lines, *axis_labels, dots=entry.get("dots", False))


def _decode_numbers(values: list[float | None]) -> list[float]:
    return [math.nan if value is None else value for value in values]
