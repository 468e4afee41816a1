"""The job spec of `handheld track`."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator

from undersight.core.errors import InputError
from undersight.core.job_options import RecordingOptions
from undersight.core.job_spec import InputGroup, JobSpec
from undersight.core.result import Result
from undersight.geometry import make_pose
from undersight.handheld.alarms import ALL_COMPONENTS
from undersight.handheld.pipeline import track
from undersight.handheld.verdict import update_result


def parse_numbers(option: str, example: str, value: object) -> object:
    """Parse the text of `option` into as many numbers as `example` has. Other types pass through.

    >>> parse_numbers("--size", "160x120", "80 × 50")
    (80.0, 50.0)
    """
    if not isinstance(value, str):
        return value
    parts, expected = (
        re.split(r"\s*[,;x×X ]\s*", text.strip("()[] ")) for text in (value, example)
    )
    try:
        if len(parts) == len(expected):
            return tuple(map(float, parts))
    except ValueError:
        pass
    raise InputError(
        f"{option} must be {len(expected)} numbers, such as {example}, but got {value!r}"
    )


def _parse_limits(value: object) -> object:
    if isinstance(value, Mapping):
        return value
    limits = {}
    for text in value if isinstance(value, list | tuple) else [value]:
        name, _, number = str(text).rpartition("=")
        try:
            limits[name.strip() or ALL_COMPONENTS] = float(number)
        except ValueError:
            raise InputError(f'--limit must be like 60 or "fuse 1=45", but got {text!r}') from None
    return limits


def _wrap_single_name(value: object) -> object:
    return (value,) if isinstance(value, str) else value


_Size = Annotated[tuple[float, float], BeforeValidator(partial(parse_numbers, "--size", "160x120"))]
_Range = Annotated[tuple[float, float], BeforeValidator(partial(parse_numbers, "--range", "30,80"))]
_Pose = Annotated[
    tuple[float, float, float, float, float, float],
    BeforeValidator(partial(parse_numbers, "--pose", "-80,-60,300,0,0,0")),
]


class TrackOptions(RecordingOptions, frozen=True):
    """The options of `handheld track`. `pose` is a translation and a rotation vector."""

    rig: Path
    device: Path
    labels: Path | None = None
    size: _Size | None = None
    unit: str | None = None
    model: Path | None = None
    limit: Annotated[dict[str, float], BeforeValidator(_parse_limits)] | None = None
    show: Annotated[tuple[str, ...], BeforeValidator(_wrap_single_name)] | None = None
    range: _Range | None = None
    video: bool = True
    depth: Path | None = None
    depth_scale: float | None = None
    detector: Path | None = None
    pose: _Pose | None = None
    offset: float | None = None
    times: Path | None = None
    thermal_times: Path | None = None
    thermal_fps: float | None = None


def list_inputs(paths: Sequence[Path], options: TrackOptions) -> list[InputGroup]:
    """Return the one group (colour, thermal)."""
    if len(paths) != 2:
        raise InputError(f"handheld takes two inputs, COLOUR and THERMAL, but got {len(paths)}")
    return [tuple(paths)]


def validate_options(options: TrackOptions) -> None:
    """Raise InputError for a reading option that does not apply."""
    if options.pixel_size is not None:
        raise InputError("--pixel-size does not apply: the device's size and pose give the scale")


def run_job(inputs: InputGroup, options: TrackOptions) -> Result:
    """Track one pair of streams."""
    (colour, thermal), arguments = inputs, options.to_arguments()
    if options.pose is not None:
        arguments["pose"] = make_pose(options.pose[3:], options.pose[:3])
    return track(colour, thermal, span=arguments.pop("range", None), **arguments)


HANDHELD_JOB = JobSpec(
    "handheld",
    TrackOptions,
    run=run_job,
    list_inputs=list_inputs,
    validate_options=validate_options,
    update_result=update_result,
)
