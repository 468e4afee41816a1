"""Timestamps in file names, and the location of timestamp lists."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from undersight.io.times import find_compact_datetime

_UNIT_SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_NUMBER_IN_NAME = re.compile(r"(\d+(?:\.\d+)?)[_ ]?(ms|us|ns|s)(?![a-z])|(\d+\.\d+|\d{10,19})")
_LIST_NAME = re.compile(r"(times|time_?stamps|stamps)\.(txt|csv|tsv)", re.IGNORECASE)
_MIN_UNIX_SECONDS, _MAX_UNIX_SECONDS = 1e9, 4e9
_MIN_FRAME_STEP_S = 0.002  # a smaller step is a counter after a dot, as in camera1.0001.png


def parse_name_timestamps(paths: Sequence[Path]) -> np.ndarray | None:
    """Return seconds if every name has a distinct date and time, Unix time, or number with a unit.

    >>> parse_name_timestamps([Path("ir_100ms.png"), Path("ir_250ms.png")]).tolist()
    [0.1, 0.25]
    >>> parse_name_timestamps([Path("frame_0001.png"), Path("frame_0002.png")]) is None
    True
    """
    stems = [path.stem for path in paths]
    dates = [find_compact_datetime(stem) for stem in stems]
    if None not in dates:
        seconds, fractions = np.array(dates).T
        is_counter = (np.diff(fractions) > 0).all()  # a true fraction restarts every second
        times = seconds if is_counter else seconds + fractions
    else:
        matches = [_NUMBER_IN_NAME.findall(stem.lower()) for stem in stems]
        if not all(matches):
            return None
        fields = [groups[-1] for groups in matches]
        times = np.array([
            float(number) * _UNIT_SECONDS[unit] if unit else _scale_unix_time(float(bare_number))
            for number, unit, bare_number in fields
        ])  # fmt: skip
        has_unit, max_step = bool(fields[0][1]), np.diff(times).max(initial=0)
        if not has_unit and np.ptp(times // 1) == 0 and max_step < _MIN_FRAME_STEP_S:
            return None
    return times if len(np.unique(times)) == len(times) else None


def _scale_unix_time(number: float) -> float:
    """Infer the unit of a Unix time from its magnitude. Other numbers are returned unchanged."""
    candidates = (number * unit_seconds for unit_seconds in _UNIT_SECONDS.values())
    return next((t for t in candidates if _MIN_UNIX_SECONDS < t < _MAX_UNIX_SECONDS), number)


def find_timestamp_list(stream: Path) -> Path | None:
    """Return the timestamp list in a stream's directory, or next to the stream with its stem."""
    children = sorted(stream.iterdir()) if stream.is_dir() else []
    stem, parent = stream.resolve().stem, stream.resolve().parent
    candidates = [path for path in children if _LIST_NAME.fullmatch(path.name)]
    candidates += [
        path
        for path in sorted(parent.iterdir())
        if path.name.startswith(stem) and _LIST_NAME.fullmatch(path.name[len(stem) + 1 :])
    ]
    return candidates[0] if candidates else None
