"""The JobSpec of `detect`."""

from collections.abc import Sequence
from pathlib import Path

from undersight.core.job_options import RecordingOptions, RoiOption
from undersight.core.job_spec import InputGroup, JobSpec
from undersight.core.result import Result
from undersight.io import list_photos, read_mask
from undersight.learn.detection.inference import Detector, detect_file
from undersight.learn.detection.results import update_result


class DetectOptions(RecordingOptions, frozen=True):
    """The options of `detect`."""

    model: Path
    threshold: float | None = None
    roi: RoiOption | None = None


def _validate_options(options: DetectOptions) -> None:
    Detector.load(options.model).resolve_threshold(options.threshold)
    if isinstance(options.roi, Path):
        read_mask(options.roi)


def _list_inputs(paths: Sequence[Path], options: DetectOptions) -> list[InputGroup]:
    """A directory is one recording for a model trained on recordings, else a batch of photos."""
    has_recordings = Detector.load(options.model).settings.has_recordings
    return [(path,) for path in (paths if has_recordings else list_photos(paths))]


def _run_job(inputs: InputGroup, options: DetectOptions) -> Result:
    return detect_file(
        inputs[0],
        options.model,
        options.get_reading_arguments(),
        threshold=options.threshold,
        roi=read_mask(options.roi) if isinstance(options.roi, Path) else options.roi,
    )


DETECT_JOB = JobSpec(
    "detect",
    DetectOptions,
    run=_run_job,
    list_inputs=_list_inputs,
    validate_options=_validate_options,
    update_result=update_result,
)
