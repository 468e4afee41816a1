"""Time units, clock readings, dates and numeric epochs, converted to seconds."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date

import numpy as np

from undersight.io.text import parse_decimal

SECONDS_PER_DAY = 86_400

_UNIT_SPELLINGS = {
    1e-9: r"n(?:ano)?s(?:ec(?:ond)?s?)?",
    1e-6: r"(?:u|µ|μ|\\u00b5|micro)s(?:ec(?:ond)?s?)?",
    1e-3: r"m(?:illi)?s(?:ec(?:ond)?s?)?|millis",
    1.0: r"s|secs?|seconds?",
    60.0: r"min(?:ute)?s?",
    3600.0: r"h|hrs?|hours?",
    86_400.0: r"d|days?",
}
_UNIX_SECONDS_RANGE = (5e8, 4e9)  # 1985 to 2096
# Day counts: the value range, the value on 1970-01-01, and the largest median step in days.
# A larger step is more plausibly in seconds, such as seconds since midnight.
_DAY_COUNT_EPOCHS = (
    ((32_874, 73_051), 25_569, 2e-4),  # spreadsheet serial dates, 1990 to 2100
    ((726_834, 767_011), 719_529, 1e-2),  # MATLAB datenum, 1990 to 2100
)
_CLOCK = re.compile(
    r"(?<![\d:])(?:(?P<day>\d{1,3}):)?(?P<hour>\d\d?):(?P<minute>\d\d):"
    r"(?P<second>\d\d\d?(?:[.,]\d+)?)(?:\s*(?P<meridiem>[ap])\.?m\b\.?)?"
    r"(?:\s*(?:UTC|GMT)?(?P<zone_sign>[-+])(?P<zone_hours>[01]\d):?(?P<zone_minutes>[0-5]\d)?(?!\d))?",
    re.IGNORECASE,
)
_MINUTES_AND_SECONDS = re.compile(r"(\d\d?):(\d\d[.,]\d+)")  # a spreadsheet's default mm:ss.0
_COMPACT_DATETIME = re.compile(
    r"(?<!\d)((?:19|20)\d\d)[-_.]?(\d\d)[-_.]?(\d\d)[T_ -]?"
    r"(\d\d)[-_.]?(\d\d)[-_.]?(\d\d)(?:[._,-]?(\d{1,9}))?(?!\d)"
)
_YEAR_FIRST_DATE = re.compile(r"(?<!\d)(\d{4})[-/:.](\d\d?)[-/:.](\d\d?)(?!\d)")
_YEAR_LAST_DATE = re.compile(r"(?<![\d.])(\d\d?)([-/.])(\d\d?)\2(\d{4})(?!\d)")
_UNIX_EPOCH = date(1970, 1, 1)


def parse_time_unit(text: str) -> float | None:
    """Return the seconds per unit, or None if ``text`` names no time unit.

    >>> parse_time_unit("msec"), parse_time_unit("hours since 2024-03-01"), parse_time_unit("K")
    (0.001, 3600.0, None)
    """
    name = re.split(r"\s+(?:since|after|from)\b", text.strip().lower())[0]
    return next((s for s, pattern in _UNIT_SPELLINGS.items() if re.fullmatch(pattern, name)), None)


def convert_to_seconds(values: np.ndarray, unit_seconds: float | None = None) -> np.ndarray:
    """Convert numeric times to float64 seconds.

    Parameters
    ----------
    values : the times.
    unit_seconds : the seconds per unit. With None, Unix times in s, ms, µs or ns, spreadsheet
        serial dates and MATLAB datenums are identified by magnitude and become Unix seconds;
        other values are taken as seconds.

    Examples
    --------
    >>> convert_to_seconds(np.array([1_700_000_000_000, 1_700_000_000_250])).tolist()
    [1700000000.0, 1700000000.25]
    """
    times = np.asarray(values, np.float64)
    if unit_seconds is not None:
        return times * unit_seconds
    if not times.size:
        return times
    for scale in (1, 1e3, 1e6, 1e9):
        if _UNIX_SECONDS_RANGE[0] < times[0] / scale < _UNIX_SECONDS_RANGE[1]:
            return times / scale
    for (low, high), unix_epoch, max_step in _DAY_COUNT_EPOCHS:
        if low < times[0] < high and len(times) > 1 and 0 < np.median(np.diff(times)) < max_step:
            return ((times - unix_epoch) * SECONDS_PER_DAY).round(4)
    return times


def find_clock_seconds(text: str) -> float | None:
    """Return the first ``[ddd:]hh:mm:ss[.f][ PM][+hh:mm]`` in ``text`` as seconds, or None.

    A stated time zone is subtracted, so the result may be negative.

    >>> find_clock_seconds("1:00:00,5 PM"), find_clock_seconds("03:00:00+02:00")
    (46800.5, 3600.0)
    """
    if not (clock := _CLOCK.search(_YEAR_FIRST_DATE.sub(" ", text))):
        return None
    day, hour, minute, second = clock.group("day", "hour", "minute", "second")
    if day and len(second) == 3 and int(day) < 24:  # hh:mm:ss:mmm
        day, hour, minute, second = "", day, hour, f"{minute}.{second}"
    hours = int(hour)
    if clock["meridiem"]:
        hours = hours % 12 + (12 if clock["meridiem"].lower() == "p" else 0)
    minutes = (int(day or 0) * 24 + hours) * 60 + int(minute)
    if clock["zone_sign"]:
        zone_minutes = 60 * int(clock["zone_hours"]) + int(clock["zone_minutes"] or 0)
        minutes += -zone_minutes if clock["zone_sign"] == "+" else zone_minutes
    return 60 * minutes + parse_decimal(second, "decimal")


def find_date_seconds(text: str, day_first: bool | None = None) -> float | None:
    """Return the first date in ``text`` as Unix seconds at its midnight, or None.

    ``day_first`` is the field order of ``01/02/2024``; with None such a date is ignored.
    ``01.02.2024`` always has the day first.
    """
    if match := _YEAR_FIRST_DATE.search(text):
        year, month, day = match.groups()
    elif (match := _YEAR_LAST_DATE.search(text)) and (match[2] == "." or day_first is not None):
        day, separator, month, year = match.groups()
        if separator != "." and not day_first:
            day, month = month, day
    else:
        return None
    with suppress(ValueError):
        return (date(int(year), int(month), int(day)) - _UNIX_EPOCH).days * SECONDS_PER_DAY
    return None


def find_compact_datetime(text: str) -> tuple[float, float] | None:
    """Return the Unix seconds and the fraction of ``20240301_100000_250`` and similar, or None."""
    if not (match := _COMPACT_DATETIME.search(text)):
        return None
    midnight = find_date_seconds("-".join(match.group(1, 2, 3)))
    hour, minute, second = map(int, match.group(4, 5, 6))
    if midnight is None or hour > 23 or minute > 59 or second > 60:
        return None
    return midnight + 3600 * hour + 60 * minute + second, float(f"0.{match[7] or 0}")


def unwrap_clock(seconds: np.ndarray, period: float = SECONDS_PER_DAY) -> np.ndarray:
    """Add ``period`` after each wrap-around of a clock whose readings are below ``period``."""
    if (abs(seconds) > 2 * period).any():
        return seconds
    return seconds + period * np.cumsum(np.diff(seconds, prepend=seconds[:1]) < -0.75 * period)


def parse_times(cells: Sequence[str], unit_seconds: float | None = None) -> np.ndarray:
    """Parse a column of numbers, clock readings or dates with times.

    Parameters
    ----------
    cells : one time per cell. A date without a time zone is taken as UTC.
    unit_seconds : the unit of plain numbers, as in `convert_to_seconds`.

    Returns
    -------
    Seconds; Unix seconds if the cells have dates.

    Raises
    ------
    ValueError : a cell is not a time. The message quotes it.

    Examples
    --------
    >>> np.diff(parse_times(["3/1/2024 11:59:59 PM", "3/2/2024 12:00:01 AM"]))
    array([2.])
    """
    with suppress(ValueError):
        numbers = np.array([parse_decimal(cell, "decimal") for cell in cells])
        if not all(map(find_compact_datetime, cells)):
            return convert_to_seconds(numbers, unit_seconds)
    if all(_MINUTES_AND_SECONDS.fullmatch(cell) for cell in cells):
        return unwrap_clock(parse_times([f"0:{cell.zfill(7)}" for cell in cells]), 3600)
    candidates, errors = [], []
    for day_first in (True, False):
        try:
            candidates.append(np.array([_parse_datetime(cell, day_first) for cell in cells]))
        except ValueError as error:
            errors.append(error)
    if not candidates:
        raise errors[0]
    # The wrong field order turns the step across midnight into a month.
    return unwrap_clock(min(candidates, key=np.ptp))


def _parse_datetime(text: str, day_first: bool) -> float:
    clock = find_clock_seconds(text)
    midnight = find_date_seconds(text, day_first)
    has_date = _YEAR_FIRST_DATE.search(text) or _YEAR_LAST_DATE.search(text)
    if clock is not None and (midnight is not None or not has_date):
        return (midnight or 0) + clock
    if compact := find_compact_datetime(text):
        return sum(compact)
    raise ValueError(
        f"the time {text[:40]!r} is neither a number nor a date such as 2025-10-06 10:36:17.250"
    )
