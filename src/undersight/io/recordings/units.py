"""Stated units, and conversion of stored values to °C."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from undersight.core.errors import InputError
from undersight.core.frames import Frames
from undersight.core.recording import Recording, Unit
from undersight.io.recordings.frame_cache import MappedFrames

ZERO_CELSIUS = 273.15

_DEGREE = r"(?:(?:deg(?:rees?)?|grad|[^\x00-\x7f]{1,2})[ _.]?)"  # ° occurs in any encoding
_UNIT_SPELLINGS = {
    "°C": rf"{_DEGREE}?(?:c|celsius|centigrade)|℃",
    "K": rf"{_DEGREE}?(?:k|kelvins?)",
    "°F": rf"{_DEGREE}?(?:f|fahrenheit)|℉",
    "cK": r"ck|centi-?kelvins?|0\.01 ?k|k ?\* ?100",
    "dK": r"dk|deci-?kelvins?|0\.1 ?k|k ?\* ?10",
    "counts": r"counts?|dl|adu|digital levels?|raw",
    "grey levels": r"gr[ae]y levels?",
}
_CELSIUS_CONVERSIONS = {  # (gain, offset)
    "°C": (1.0, 0.0),
    "K": (1.0, -ZERO_CELSIUS),
    "°F": (1 / 1.8, -32 / 1.8),
    "cK": (0.01, -ZERO_CELSIUS),
    "dK": (0.1, -ZERO_CELSIUS),
}
_UNIT_STATEMENT = re.compile(
    r"(?:\b(?:temp\w*[ _.]?)?(?:units?|einheit)\W*(?:temp\w*)?|\btemp\w*(?: in\b)?|\bin\b|[(\[])"
    r"[\s=:,;\"(\[]*(?P<unit>[^\d=:,;\t\"()\[\]]+?)[\s,;\")\]]*$",
    re.IGNORECASE,
)
# The unit of a setting, such as the reflected temperature, need not be the unit of the pixels.
_SETTING = re.compile(r"refl|atm|amb|air|opti|sensor|internal|range|window", re.IGNORECASE)
_MAX_LINE_LENGTH = 200
_MILLIMETRES_PER_UNIT = {"m": 1e3, "cm": 10.0, "mm": 1.0, "um": 1e-3, "µm": 1e-3, "inch": 25.4}
_MILLIMETRES_PER_UNIT |= {"micron": 1e-3, "in": 25.4}


def parse_unit(text: str) -> str | None:
    """Return the canonical name of a temperature or signal unit, or None.

    >>> parse_unit("degC"), parse_unit("Kelvin"), parse_unit("mK")
    ('°C', 'K', None)
    """
    for unit, spellings in _UNIT_SPELLINGS.items():
        if re.fullmatch(spellings, text.strip(), re.IGNORECASE):
            return unit
    return None


def convert_to_millimetres(length: float, unit: str) -> float | None:
    """Return a positive ``length`` in mm, or None if it or its ``unit`` is invalid."""
    millimetres = length * _MILLIMETRES_PER_UNIT.get(unit.strip(), math.nan)
    return float(f"{millimetres:.7g}") if 0 < millimetres < math.inf else None


def find_unit_in_header(lines: list[str]) -> str | None:
    """Return the unit that header lines state for the values below them, or None.

    >>> find_unit_in_header(["Refl. temp. [K]", "Units = Temperature (C)"])
    '°C'
    """
    lines = [line[:_MAX_LINE_LENGTH].rstrip(",;\t ") for line in lines if not _SETTING.search(line)]
    for line in sorted(lines, key=lambda line: "unit" not in line.lower()):
        statement = _UNIT_STATEMENT.search(line)
        if statement and (unit := parse_unit(statement["unit"])):
            return unit
        last_word = re.split(r"[\s#,;]", line)[-1]
        if len(last_word) > 1 and not re.search(r"\d", line) and (unit := parse_unit(last_word)):
            return unit
    return None


def convert_to_celsius(
    frames: Frames,
    stated_unit: str | None,
    gain: float = 1.0,
    offset: float = 0.0,
    invalid_values: Sequence[float] = (),
    valid_range: tuple[float, float] | None = None,
) -> tuple[Frames, Unit]:
    """Apply a container's scale, no-data values and unit, on demand.

    Parameters
    ----------
    frames : the stored values.
    stated_unit : the unit of ``gain * frames + offset``, from `parse_unit`.
    invalid_values, valid_range : stored values that equal these, or are outside this, become NaN.

    Returns
    -------
    The frames, unchanged if there is nothing to apply and else float32, and their unit.
    """
    unit: Unit = "unknown"
    if stated_unit in _CELSIUS_CONVERSIONS:
        unit_gain, unit_offset = _CELSIUS_CONVERSIONS[stated_unit]
        gain, offset, unit = gain * unit_gain, offset * unit_gain + unit_offset, "°C"
    elif stated_unit == "counts":
        unit = "counts"
    elif stated_unit == "grey levels":
        unit = "grey levels"
    invalid_values = [value for value in invalid_values if not math.isnan(value)]
    if (gain, offset) == (1, 0) and not invalid_values and valid_range is None:
        return frames, unit

    def convert_block(block: np.ndarray) -> np.ndarray:
        converted = np.empty(block.shape, np.float32)
        with np.errstate(all="ignore"):
            for stored, frame in zip(block, converted, strict=True):
                scaled = stored if gain == 1 else stored * np.float64(gain)
                np.add(scaled, np.float64(offset), out=frame, casting="same_kind")
            for value in invalid_values:  # a Python float is compared in the block's precision
                converted[block == float(value)] = np.nan
            if valid_range is not None:
                converted[(block < valid_range[0]) | (block > valid_range[1])] = np.nan
        return converted

    return MappedFrames(frames, convert_block), unit


def apply_thermal_scale(
    recording: Recording, thermal_scale: Sequence[float] | str | None
) -> Recording:
    """Convert a recording to °C as ``gain * value + offset``.

    Parameters
    ----------
    thermal_scale : (gain, offset), the text "gain,offset", or None for no change.

    Raises
    ------
    InputError : ``thermal_scale`` is invalid, or the recording is already in °C.
    """
    if thermal_scale is None:
        return recording
    try:
        is_text = isinstance(thermal_scale, str)
        parts = re.findall(r"[^\s,;()\[\]]+", str(thermal_scale)) if is_text else thermal_scale
        gain, offset = (float(part) for part in parts)
    except (TypeError, ValueError):
        gain = offset = math.nan
    if not (math.isfinite(gain + offset) and gain):
        raise InputError(
            "thermal_scale must be a gain and an offset, such as 0.01,-273.15, "
            f"but got {thermal_scale}"
        )
    if recording.unit == "°C":
        raise InputError(f"thermal_scale is for counts, but {recording.source} is in °C already")
    frames, unit = convert_to_celsius(recording.frames, "°C", gain, offset)
    metadata = recording.metadata | {"thermal_scale": [gain, offset]}
    return replace(recording, frames=frames, unit=unit, metadata=metadata)
