"""The JobSpec of `enhance`."""

from pathlib import Path

import numpy as np

from undersight.core.job_options import RecordingOptions, RoiOption
from undersight.core.job_spec import InputGroup, JobSpec
from undersight.core.result import Result
from undersight.defects.enhancement.pipeline import enhance, resolve_methods
from undersight.defects.enhancement.results import update_result
from undersight.io import read, read_mask
from undersight.io.storage.results import load

_METHOD_OPTIONS = ("components", "scaling", "edges", "degree", "bins", "frequency")


class EnhanceOptions(RecordingOptions, frozen=True):
    """The options of `enhance`. ``method`` is separated by commas."""

    method: str = "pct"
    roi: RoiOption | None = None
    mask: Path | None = None
    raw: bool = False
    components: int | None = None
    scaling: str | None = None
    edges: int | None = None
    degree: int | None = None
    bins: int | None = None
    frequency: float | None = None


def _read_known_defects(path: Path | None) -> Result | np.ndarray | None:
    if path is None:
        return None
    return load(path) if path.is_dir() else read_mask(path)


def _validate_options(options: EnhanceOptions) -> None:
    resolve_methods(options.method, options.to_arguments(*_METHOD_OPTIONS))
    _read_known_defects(options.mask)
    if isinstance(options.roi, Path):
        read_mask(options.roi)


def _run_job(inputs: InputGroup, options: EnhanceOptions) -> Result:
    reading_arguments = options.get_reading_arguments()
    result = enhance(
        read(inputs[0], **reading_arguments),
        options.method,
        roi=read_mask(options.roi) if isinstance(options.roi, Path) else options.roi,
        mask=_read_known_defects(options.mask),
        raw=options.raw,
        **options.to_arguments(*_METHOD_OPTIONS),
    )
    files = {"roi_file": options.roi, "mask_file": options.mask}
    result.settings |= reading_arguments | {"inputs": list(inputs)}
    result.settings |= {name: path for name, path in files.items() if isinstance(path, Path)}
    return result


ENHANCE_JOB = JobSpec(
    "enhance",
    EnhanceOptions,
    run=_run_job,
    validate_options=_validate_options,
    update_result=update_result,
)
