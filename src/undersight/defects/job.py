"""The JobSpec of `inspect`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from pydantic import Field

from undersight.core.errors import InputError
from undersight.core.job_options import PositiveNumber, RecordingOptions, RoiOption
from undersight.core.job_spec import InputGroup, JobSpec
from undersight.core.procedure import load_procedure
from undersight.core.result import Result
from undersight.defects.depth import Diffusivity
from undersight.defects.detectors.custom import is_still, load_custom_detector
from undersight.defects.detectors.network import load_detector
from undersight.defects.evaluation import update_result
from undersight.defects.pipeline import inspect
from undersight.io import read, read_mask

_INSPECT_OPTIONS = (
    *("fps", "pixel_size", "material", "diffusivity", "thickness", "model", "part_id", "operator"),
)

RecordText = Annotated[str, Field(max_length=500)]


class InspectOptions(RecordingOptions, frozen=True):
    """The options of `inspect`. With ``fuse``, all inputs make one result."""

    material: str | None = None
    diffusivity: float | None = None
    thickness: PositiveNumber | None = None
    roi: RoiOption | None = None
    model: Path | None = None
    reference: Path | None = None
    procedure: Path | None = None
    part_id: RecordText | None = None
    operator: RecordText | None = None
    fuse: bool = False

    def list_files(self) -> list[Path]:
        """Include the files that the procedure names."""
        return [*super().list_files(), *load_procedure(self.procedure).files]


def _list_inputs(paths: Sequence[Path], options: InspectOptions) -> list[InputGroup]:
    return [tuple(paths)] if options.fuse else [(path,) for path in paths]


def _validate_options(options: InspectOptions) -> None:
    Diffusivity.from_options(options.material, options.diffusivity)
    if not load_custom_detector(options.model):
        load_detector(options.model)
    for path in options.list_files():
        if not path.expanduser().exists():
            raise InputError(f"{path}: no such file or directory")
    if isinstance(options.roi, Path):
        read_mask(options.roi)


def _run_job(inputs: InputGroup, options: InspectOptions) -> Result:
    procedure, reading = load_procedure(options.procedure), options.get_reading_arguments()
    roi_file = options.roi if isinstance(options.roi, Path) else None
    reference = options.reference or procedure.reference
    recordings = [read(path, **reading) for path in inputs]
    # A still that needs no reading option stays a path, so that a detector sees its colours.
    is_photo = options.model and is_still(recordings) and reading.keys() <= {"pixel_size"}
    result = inspect(
        inputs if is_photo else recordings,
        roi=read_mask(roi_file) if roi_file else options.roi,  # type: ignore[arg-type]
        reference=reference and read(reference, **reading),
        procedure=procedure,
        **options.to_arguments(*_INSPECT_OPTIONS),
    )
    files = {"roi_file": roi_file, "reference": reference, "procedure_file": options.procedure}
    result.settings |= reading | {"inputs": list(inputs)}
    result.settings |= {name: path for name, path in files.items() if path}
    return result


DEFECTS_JOB = JobSpec(
    "defects",
    InspectOptions,
    run=_run_job,
    list_inputs=_list_inputs,
    validate_options=_validate_options,
    update_result=update_result,
)
