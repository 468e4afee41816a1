"""Frame times from the vectors and scalars that are stored with an array."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from undersight.io.recordings.variables import Variable, decode_strings
from undersight.io.times import convert_to_seconds, parse_time_unit, parse_times

# Only `t` is case-sensitive: `T` and `Ts` are temperatures.
_TIME_NAME = re.compile(
    r"(?:t|(?i:(?:frame|elapsed)?time(?:s|stamps?|vec(?:tor)?|axis)?|domainvalues|seconds))"
    r"(?P<unit>(?i:[mun]?s(?:ec)?|min|h))??"
)
_RATE_NAME = re.compile(r"(fps|fs|(frame|sampl(e|ing))(rate|freq(uency)?)|facq)(hz)?", re.I)
_INTERVAL_NAME = re.compile(r"(?:dt|(?i:frame(?:interval|period)|timestep))(?P<unit>[mun]?s)?")
_MIN_ABSOLUTE_SECONDS = 1e8  # later times count from an epoch, and not from the excitation
_MIN_SUSPECT_STEP = 5  # an integer step this large, without a unit, may be in milliseconds


def get_name_key(name: str) -> str:
    """Return the letters in the last component of a variable's path."""
    return re.sub(r"[^A-Za-z]", "", re.split(r"[./]", name)[-1])


def is_time_variable(name: str, variable: Variable) -> bool:
    """Return whether the name or the CF attributes of a variable denote frame times."""
    return bool(
        _TIME_NAME.fullmatch(get_name_key(name))
        or variable.get_text_attribute("axis") == "T"
        or variable.get_text_attribute("standard_name") == "time"
        or (" since " in variable.unit and parse_time_unit(variable.unit))
    )


def read_array_times(
    time_variables: Mapping[str, Variable], siblings: Mapping[str, Variable], frame_count: int
) -> tuple[np.ndarray | None, list[str]]:
    """Return the seconds of each frame or None, and warnings.

    The first valid vector in ``time_variables`` is used, else a rate or interval in ``siblings``.
    """
    warnings = []
    interval = _find_interval(siblings)
    for name, variable in time_variables.items():
        if not variable.squeezed_shape and frame_count > 1:
            continue
        unit_text = variable.unit or _find_unit_text(name, siblings)
        times = _load_seconds(variable, unit_text)
        if times is None:
            continue
        steps = np.diff(times)
        is_valid = len(times) == frame_count and np.isfinite(times).all() and (steps >= 0).all()
        if not is_valid or (frame_count > 1 and not steps.any()):
            warnings.append(
                f"The variable {name} was not used: it is not {frame_count} increasing times"
                + (f" (its unit is {unit_text})." if unit_text else ".")
            )
            continue
        if times[0] > _MIN_ABSOLUTE_SECONDS:
            return (times - times[0]).round(6), []
        if unit_text or not steps.size or (times != np.round(times)).any():
            return times, []
        if interval is not None:  # unitless integers are frame indices, or are in another unit
            return (times - times[0]) * interval / np.median(steps[steps > 0]), []
        if np.median(steps) < _MIN_SUSPECT_STEP:
            return times, []
        return times, [
            f"The variable {name} has no unit and was read as seconds, {np.median(steps):g} s per "
            "frame. If it is in milliseconds, name it time_ms or give --fps."
        ]
    return (None if interval is None else np.arange(frame_count) * interval), warnings


def _find_unit_text(name: str, siblings: Mapping[str, Variable]) -> str:
    """Return the unit in the suffix of ``name``, or in a sibling such as ``time_unit``."""
    match = _TIME_NAME.fullmatch(get_name_key(name))
    if match and match["unit"] and get_name_key(name) != "ts":
        return match["unit"]
    for other_name, variable in siblings.items():
        is_unit = re.fullmatch(r"t(ime)?units?", get_name_key(other_name), re.IGNORECASE)
        if is_unit and variable.dtype.kind in "SU":
            return " ".join(decode_strings(variable.load()))
    return "s" if get_name_key(name).lower() == "seconds" or name.endswith("_s") else ""


def _load_seconds(variable: Variable, unit_text: str) -> np.ndarray | None:
    if variable.dtype.kind not in "uifmMSU" or not math.prod(variable.shape):
        return None
    values = np.ravel(variable.load())
    if variable.dtype.kind in "SU":
        with suppress(ValueError):
            return parse_times(decode_strings(values), parse_time_unit(unit_text))
        return np.full(len(values), np.nan)
    if values.dtype.kind in "mM":
        return (values - values[0]) / np.timedelta64(1, "s")
    (scale,) = variable.get_numeric_attribute("scale_factor")[:1] or [1]
    if not unit_text:
        return convert_to_seconds(values.astype(np.float64) * scale)
    if " since " in unit_text:  # subtracted before conversion, which would round nanoseconds
        values = values - values.min()
    return convert_to_seconds(values, (parse_time_unit(unit_text) or math.nan) * scale)


def _find_interval(siblings: Mapping[str, Variable]) -> float | None:
    """Return the seconds per frame that a scalar rate or interval states, or None."""
    intervals = []
    for name, variable in siblings.items():
        key = get_name_key(name)
        interval_match = _INTERVAL_NAME.fullmatch(key)
        is_scalar = not variable.squeezed_shape and variable.dtype.kind in "uif"
        if not is_scalar or not (interval_match or _RATE_NAME.fullmatch(key)):
            continue
        value = float(np.ravel(variable.load())[0])
        if not 0 < value < math.inf:
            continue
        if interval_match is None:
            return 1 / value
        if unit_seconds := parse_time_unit(variable.unit or interval_match["unit"] or "s"):
            intervals.append(value * unit_seconds)
    return intervals[0] if intervals else None
