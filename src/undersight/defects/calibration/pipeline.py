"""`calibrate`: measure a material or a reference standard, and write the procedure."""

from dataclasses import replace
from itertools import count
from os import PathLike
from pathlib import Path

from undersight.core.errors import InputError
from undersight.core.files.atomic import check_replaceable, write_atomically
from undersight.core.procedure import Procedure, format_procedure, load_procedure, read_toml
from undersight.core.recording import check_positive
from undersight.core.result import Result
from undersight.core.roi import Region
from undersight.core.version import VERSION
from undersight.defects.calibration.diffusivity import measure_diffusivity
from undersight.defects.calibration.standard import ReferenceStandard, fit_standard
from undersight.defects.pipeline import inspect
from undersight.defects.sources import RecordingSource, to_recording


def calibrate(
    recording: RecordingSource,
    output: str | PathLike[str] | None = None,
    *,
    thickness: float | None = None,
    standard: ReferenceStandard | str | PathLike[str] | None = None,
    roi: Region | None = None,
    fps: float | None = None,
    pixel_size: float | None = None,
) -> Result:
    """Measure the diffusivity of a sound plate, or fit corrections on a reference standard.

    Parameters
    ----------
    recording : a `Recording`, a (frames, rows, columns) array or a path.
    output : the procedure file (.toml) to write. An existing procedure keeps its other keys, and
        its diffusivity is used for a standard. If it was edited by hand, it is copied first.
    thickness : of a sound plate, in mm. It may be heated by a flash or a pulse, from either side.
    standard : the TOML description of a standard with known holes, instead of ``thickness``.
    roi : the area to use: a box (x0, y0, x1, y1) or a mask.
    fps, pixel_size : the frame rate in Hz and the mm per pixel, instead of the recording's.

    Returns
    -------
    The calibration's report. Its details have ``diffusivity`` in mm²/s and the ``procedure``.

    Raises
    ------
    InputError : the arguments are invalid, or the recording does not determine the calibration.
    """
    if (thickness is None) == (standard is None):
        raise InputError("calibrate needs either --thickness or --standard, and not both")
    check_positive("thickness", thickness)
    path = None if output is None else Path(output).expanduser()
    if path and path.suffix.lower() != ".toml":
        raise InputError(f"output: {path.name} must end in .toml")
    if path:
        check_replaceable(path, load_procedure)
    previous = read_toml(path, Procedure) if path and path.exists() else Procedure()
    if isinstance(standard, str | PathLike):
        standard = read_toml(Path(standard).expanduser(), ReferenceStandard)
    opened = to_recording(recording, fps, pixel_size)

    if standard is None:
        result, correction = measure_diffusivity(opened, thickness or 0.0, roi), None
        if previous.correction:
            result.warnings.append(
                "the corrections belonged to the previous diffusivity and were removed"
            )
    else:
        inspection = inspect(opened, diffusivity=previous.diffusivity, roi=roi)
        result, correction = fit_standard(inspection, standard, previous.diffusivity)
    procedure = previous.model_copy(
        update={"diffusivity": result.details["diffusivity"], "correction": correction}
    )
    if standard and standard.name:
        equipment = previous.equipment.model_copy(update={"reference_standard": standard.name})
        procedure = procedure.model_copy(update={"equipment": equipment})
    if path and (backup := _write_procedure(procedure, previous, path)):
        result.warnings.append(f"{path.name} was reformatted; the original is {backup.name}")
    return replace(
        result,
        details=result.details
        | {"procedure": procedure.model_dump(mode="json", exclude_defaults=True)},
        settings=result.settings
        | {"version": VERSION, "inputs": [opened.path] if opened.path else [], "fps": opened.fps},
    )


def _write_procedure(procedure: Procedure, previous: Procedure, path: Path) -> Path | None:
    """Returns the backup of a file whose comments or layout would be lost."""
    backup = None
    if path.exists() and path.read_text("utf-8-sig") not in ("", format_procedure(previous)):
        candidates = (path.with_stem(f"{path.stem}.edited-{index}") for index in count(1))
        backup = next(candidate for candidate in candidates if not candidate.exists())
        backup.write_bytes(path.read_bytes())
    with write_atomically(path) as staging_path:
        staging_path.write_text(format_procedure(procedure), "utf-8")
    return backup
