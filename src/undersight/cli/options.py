"""Options that several commands share."""

import functools
import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from undersight.core.roi import Region

OptionValues = dict[str, Any]
ReadingOptions = OptionValues  # the keyword arguments of undersight.read that were given
BatchOptions = OptionValues  # those of batch.run_many

OutputDirectory = Annotated[
    Path, typer.Option("--output", "-o", metavar="DIR", help="The directory for the result.")
]
Roi = Annotated[
    str | None,
    typer.Option(
        metavar="BOX|MASK",
        help="The region of interest: x0,y0,x1,y1 in pixels, or a mask file (non-zero inside).",
    ),
]

_READING_OPTIONS = {
    "fps": (float, "HZ", "Frames per second, where the file has no times or wrong ones."),
    "pixel_size": (float, "MM", "Millimetres on the object per pixel."),
    "variable": (str, "NAME", "The array to read from a file that holds several."),
    "emissivity": (float, "0..1", "Replace the camera's emissivity."),
    "reflected_temperature": (float, "CELSIUS", "Replace the camera's reflected temperature."),
    "distance": (float, "METRES", "Replace the camera's distance to the object."),
    "air_temperature": (float, "CELSIUS", "Replace the camera's air temperature."),
    "humidity": (float, "PERCENT", "Replace the camera's relative humidity."),
    "thermal_scale": (
        str,
        "GAIN,OFFSET",
        "Convert counts to °C as gain × value + offset: 0.01,-273.15 for centikelvin.",
    ),
    "commas": (str, "ROLE", "The commas in a text export: decimal, thousands or separator."),
    "frame_size": (str, "WxH", "The frame size in a text export, such as 32x24."),
}
_BATCH_OPTIONS = {
    "workers": (
        int,
        "N",
        "Processes for several inputs; by default one per core for a long batch.",
    ),
    "scheduler": (str, "ADDRESS", "Run a batch on this dask.distributed cluster."),
    "redo": (bool, None, "Repeat finished inputs, even if nothing has changed."),
}
Command = Callable[..., None]


def with_reading_options(command: Command) -> Command:
    """Give ``command`` the options of ``undersight.read``, as its ``reading`` argument."""
    return _add_option_group(command, "reading", _READING_OPTIONS)


def with_batch_options(command: Command) -> Command:
    """Give ``command`` the runner's options, collected in its ``batch`` argument."""
    return _add_option_group(command, "batch", _BATCH_OPTIONS)


def _add_option_group(
    command: Command, argument: str, options: Mapping[str, tuple[type, str | None, str]]
) -> Command:
    parameters = dict(inspect.signature(command).parameters)
    del parameters[argument]
    # A command may declare one of the options itself, with a more specific help text.
    options = {name: option for name, option in options.items() if name not in parameters}
    for name, (value_type, metavar, description) in options.items():
        option = typer.Option(f"--{name.replace('_', '-')}", metavar=metavar, help=description)
        parameters[name] = inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[value_type | None, option],
        )

    @functools.wraps(command)
    def call_command(**values: Any) -> None:
        group_values = {name: values.pop(name) for name in options}
        command(**values, **{argument: drop_unset_options(**group_values)})

    call_command.__signature__ = inspect.Signature(list(parameters.values()))  # type: ignore[attr-defined]
    call_command.__annotations__ = {
        name: parameter.annotation for name, parameter in parameters.items()
    }
    return call_command


def drop_unset_options(**options: Any) -> OptionValues:
    """Return the options that the user set; the rest keep the library's defaults."""
    return {name: value for name, value in options.items() if value is not None}


def parse_roi(roi: str | None) -> tuple["Region | None", Path | None]:
    """Return the region that ``--roi`` names, and its file if it is a mask."""
    if roi is None:
        return None, None
    from undersight.core.job_options import parse_roi_text

    if not isinstance(region := parse_roi_text(roi), Path):
        return list(region), None
    from undersight.io import read_mask

    return read_mask(region), region
