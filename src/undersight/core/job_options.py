"""The base classes and field types of a job's options."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from undersight.core.errors import InputError
from undersight.core.roi import Box


def parse_roi_text(text: str) -> Box | Path:
    """Parse the value of ``--roi``: a box "x0,y0,x1,y1", or the path of a mask file."""
    corners = re.split(r"[\s,;]+", text.strip("()[] "))
    if len(corners) == 4 and all(re.fullmatch(r"-?[0-9]{1,9}", corner) for corner in corners):
        x0, y0, x1, y1 = map(int, corners)
        return x0, y0, x1, y1
    if not Path(text).expanduser().is_file():
        raise InputError(
            f"--roi must be four whole numbers x0,y0,x1,y1 or a mask file, but got {text!r}"
        )
    return Path(text)


def _parse_roi(value: object) -> object:
    return parse_roi_text(value) if isinstance(value, str) else value


def _split_numbers(value: object) -> object:
    return re.findall(r"[^\s,;]+", value) if isinstance(value, str) else value


def _wrap_single_path(value: object) -> object:
    return (value,) if isinstance(value, str | Path) else value


PositiveNumber = Annotated[float, Field(gt=0, allow_inf_nan=False)]
RoiOption = Annotated[Box | Path, BeforeValidator(_parse_roi)]  # "x0,y0,x1,y1", or a mask file
NumberList = Annotated[tuple[float, ...], BeforeValidator(_split_numbers)]  # "1,4,15"
PathList = Annotated[tuple[Path, ...], BeforeValidator(_wrap_single_path)]


class JobOptions(BaseModel, frozen=True, extra="forbid"):
    """A job's options. Each field has the name of its command-line option, and accepts its text.

    A field that names a file has the type ``Path``, so that the runner protects the file from
    being overwritten, notices a change to it, and can send it to a cluster.
    """

    @classmethod
    def parse(cls, values: Mapping[str, object]) -> Self:
        """Validate ``values``. An option that is None takes its default.

        Raises
        ------
        InputError : an option is unknown, missing or invalid.
        """
        try:
            return cls.model_validate(
                {name: value for name, value in values.items() if value is not None}
            )
        except ValidationError as error:
            raise InputError(cls._format_validation_error(error)) from None

    def list_files(self) -> list[Path]:
        """Return every path among the options."""
        return [path for _, value in self for path in _iterate_paths(value)]

    def get_changed_values(self) -> dict[str, object]:
        """Return the options that differ from their defaults."""
        return self.model_dump(exclude_defaults=True)

    def to_arguments(self, *names: str) -> dict[str, Any]:
        """Return the options in ``names`` (default: all) that are not None, as keywords."""
        return {
            name: value for name, value in self if value is not None and name in (names or (name,))
        }

    @classmethod
    def format_unknown_option(cls, name: object) -> str:
        """Return the error message for an option that the job does not have."""
        valid_options = ", ".join(map(_format_option_name, cls.model_fields)) or "none"
        return (
            f"{_format_option_name(name)} is not an option of this job, which has {valid_options}"
        )

    @classmethod
    def _format_validation_error(cls, error: ValidationError) -> str:
        problem = error.errors()[0]
        if isinstance(cause := problem.get("ctx", {}).get("error"), InputError):
            return str(cause)
        option = _format_option_name(problem["loc"][0]) if problem["loc"] else "options"
        if problem["type"] == "missing" and len(problem["loc"]) == 1:
            return f"{option} is required"
        if problem["type"] == "extra_forbidden":
            return cls.format_unknown_option(problem["loc"][0])
        if problem.get("ctx") == {"gt": 0}:
            return f"{option} must be a number above zero, but got {problem['input']}"
        message = problem["msg"].removeprefix("Value error, ")
        return f"{option}: {message[:1].lower()}{message[1:]}, but got {problem['input']!r}"


class RecordingOptions(JobOptions, frozen=True):
    """The options of a job that reads recordings: the keyword arguments of `undersight.read`."""

    fps: float | None = None
    pixel_size: float | None = None
    variable: str | None = None
    emissivity: float | None = None
    reflected_temperature: float | None = None
    distance: float | None = None
    air_temperature: float | None = None
    humidity: float | None = None
    thermal_scale: NumberList | None = None
    commas: str | None = None
    frame_size: str | tuple[int, int] | None = None

    def get_reading_arguments(self) -> dict[str, Any]:
        """Return the keyword arguments for `undersight.read` that were set."""
        return self.to_arguments(*RecordingOptions.model_fields)


def _iterate_paths(value: object) -> Iterator[Path]:
    if isinstance(value, Path):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _iterate_paths(item)


def _format_option_name(name: object) -> str:
    return f"--{name}".replace("_", "-")
