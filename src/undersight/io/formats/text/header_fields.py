"""The fields in the lines above a frame: its time, the frame rate, camera, size and unit."""

import re

from undersight.io.recordings.units import find_unit_in_header
from undersight.io.text import parse_decimal
from undersight.io.times import find_clock_seconds, find_date_seconds, parse_time_unit

_ASSIGNMENT = r"\s*(?:[(\[]\s*(?P<unit>\w+)\s*[)\]])?[\s\"]*[=:,;\t ][\s=:,;\"]*"
_FIELD_START = r"(?:^|[,;\t#.(])[\s\"]*"
_NUMBER = r"(?P<value>[-+]?[0-9]+(?:[.,][0-9]+)?(?:e[-+]?[0-9]+)?)"
_INTEGER = r"(?P<value>[0-9]+)[\s,;\"]*$"
_TIME = re.compile(
    rf"(?:{_FIELD_START}|\d )(?:(?:relative|elapsed|frame) ?)?(?:time(?: ?stamp)?|zeit|(?-i:t))"
    rf"(?:_(?P<suffix>[mun]?s))?{_ASSIGNMENT}{_NUMBER}\s*(?P<trailing>[a-zµ]+)?[\s,;\")]*$",
    re.I,
)
_DIFFERENCE = re.compile(r"content\W+(amplitude|phase)|differen|delta", re.I)
_RATE = re.compile(
    rf"{_FIELD_START}(?:(?:camera ?)?frame[ _]?rate|fps){_ASSIGNMENT}{_NUMBER}", re.I
)
_HEIGHT = re.compile(rf"{_FIELD_START}(?:image ?height|rows){_ASSIGNMENT}{_INTEGER}", re.I)
_WIDTH = re.compile(rf"{_FIELD_START}(?:image ?width|columns){_ASSIGNMENT}{_INTEGER}", re.I)
_CAMERA = re.compile(
    rf"{_FIELD_START}(?:camera(?: ?(?:model|type))?|model){_ASSIGNMENT}(?P<value>[^,;\t\"]+)", re.I
)


def find_timestamp(lines: list[str]) -> float | None:
    """Return a frame's time in seconds on the header's clock, or None.

    >>> find_timestamp(["Time = 002:00:00:01.25"]), find_timestamp(["Frame 3; Time [ms]; 40"])
    (172801.25, 0.04)
    """
    for line in lines:
        if (clock := find_clock_seconds(line)) is not None:
            return clock + next(filter(None, map(find_date_seconds, lines)), 0)
    if match := _find_first(_TIME, lines):
        unit_seconds = parse_time_unit(match["unit"] or match["suffix"] or match["trailing"] or "s")
        if unit_seconds:
            return parse_decimal(match["value"], "decimal") * unit_seconds
    return None


def find_frame_rate(lines: list[str]) -> float | None:
    """Return the frame rate in Hz, or None."""
    match = _find_first(_RATE, lines)
    return (parse_decimal(match["value"], "decimal") or None) if match else None


def find_frame_size(lines: list[str]) -> tuple[int | None, int | None]:
    """Return the width and the height in pixels, each None unless it is stated."""
    width, height = (_find_first(pattern, lines) for pattern in (_WIDTH, _HEIGHT))
    return (
        (int(width["value"]) or None) if width else None,
        (int(height["value"]) or None) if height else None,
    )


def find_camera(lines: list[str]) -> str | None:
    """Return the camera model, or None."""
    candidates = [line for line in lines if not re.search(r"serial|rate", line, re.I)]
    match = _find_first(_CAMERA, candidates)
    return match["value"].strip() if match else None


def is_difference(lines: list[str]) -> bool:
    """Return whether the values are differences, whose kelvins must not be offset."""
    return _find_first(_DIFFERENCE, lines) is not None


def find_unit(lines: list[str]) -> str | None:
    """Return the stated unit, or None if there is none or the values are differences."""
    return None if is_difference(lines) else find_unit_in_header(lines)


def _find_first(pattern: re.Pattern[str], lines: list[str]) -> re.Match[str] | None:
    return next(filter(None, map(pattern.search, lines)), None)
