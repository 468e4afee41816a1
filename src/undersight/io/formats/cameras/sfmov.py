"""FLIR SFMOV and SFIMG: a text header in the Standard Archive Format, then raw frames.

ResearchIR writes the rate into a ``.inc`` file of the same name, and the times into a ``.pod``.
"""

import re
from pathlib import Path

import numpy as np

from undersight.core.errors import FormatError
from undersight.core.recording import Recording
from undersight.io.formats.binary import map_frames, open_source
from undersight.io.recordings.reader import HEAD_BYTES, ReadOptions
from undersight.io.recordings.timestamps import compute_frame_times
from undersight.io.recordings.units import convert_to_celsius, find_unit_in_header

NAME = "FLIR SFMOV"

_DTYPES = {
    **{"int8": "u1", "int16": "u2", "uint16": "u2", "int32": "i4", "uint32": "u4"},
    **{"flt32": "f4", "flt64": "f8"},
}
_UNIT_TAGS = ("daunit", "stdunt")
_END_OF_HEADER = re.compile(rb"(?im)(?:^|\0)data\r?\n")
_TIMESTAMP = re.compile(rb"\b(\d{1,3}):(\d\d):(\d\d):(\d\d\.\d{1,9})")


def recognises(path: Path, head: bytes) -> bool:
    signature = head[:4096].lower()
    return signature.startswith(b"hdsize") or (b"xpixls " in signature and b"ypixls " in signature)


def read(path: Path, options: ReadOptions) -> Recording:
    with open_source(path) as source:
        head = source.read_available(0, HEAD_BYTES)
        end = _END_OF_HEADER.search(head)
        file_tags = _parse_tags(head[: end.start()] if end else head)
        tags = _parse_tags(_read_sidecar(path, ".inc")) | file_tags
        start = end.end() if end else _get_integer_tag(file_tags, "HdSize", path)
        shape = _get_integer_tag(tags, "yPixls", path), _get_integer_tag(tags, "xPixls", path)
        type_name = tags.get("datype", "missing")
        if type_name.lower() not in _DTYPES:
            raise FormatError(path, f"SFMOV DaType is {type_name!r}; {', '.join(_DTYPES)} are read")
        dtype = (">" if tags.get("bytord", "").upper() == "HL" else "<") + _DTYPES[
            type_name.lower()
        ]
        stated_count = (
            0
            if file_tags.get("numdps", "auto").lower() == "auto"
            else _get_integer_tag(file_tags, "NumDPs", path)
        )
        stored, warnings = map_frames(source, start, shape, dtype, stated_count)
    times, time_warnings = compute_frame_times(
        _read_timestamps(path, len(stored)), _get_frame_rate(tags)
    )
    # Floats may also be radiance, so they are temperatures only if the header states it.
    stated_unit = find_unit_in_header([f"Unit: {tags.get(key, '')}" for key in _UNIT_TAGS])
    frames, unit = convert_to_celsius(stored, stated_unit if stored.dtype.kind == "f" else "counts")
    if unit == "unknown" and "daunit" not in tags and "stdunt" in tags:
        warnings.append(
            f"The header gives its unit only as the code StdUnt {tags['stdunt'][:20]}, so the "
            "values were not converted. If they are °C, give --thermal-scale 1,0."
        )
    return Recording(frames, times, unit, warnings=warnings + time_warnings)


def _parse_tags(header: bytes) -> dict[str, str]:
    pairs = (line.split(maxsplit=1) for line in header.decode("latin-1").splitlines())
    return {pair[0].lower(): pair[1].strip() for pair in pairs if len(pair) == 2}


def _get_integer_tag(tags: dict[str, str], name: str, path: Path) -> int:
    value = tags.get(name.lower(), "")
    if not re.fullmatch("[0-9]{1,12}", value):
        raise FormatError(path, f"truncated or damaged: the SFMOV header has no number for {name}")
    return int(value)


def _get_frame_rate(tags: dict[str, str]) -> float | None:
    try:
        return float(tags.get("frate_0") or tags["frate"])
    except (KeyError, ValueError):
        return None


def _find_sidecar(path: Path, suffix: str) -> Path | None:
    names = (path.with_suffix(suffix), path.with_suffix(suffix.upper()))
    return next((name for name in names if name.is_file()), None)


def _read_sidecar(path: Path, suffix: str) -> bytes:
    if (sidecar := _find_sidecar(path, suffix)) is None:
        return b""
    with open_source(sidecar) as source:
        return source.read_available(0, HEAD_BYTES)


def _read_timestamps(path: Path, count: int) -> np.ndarray:
    """Return seconds from the day:hour:minute:second column of the ``.pod`` file, else NaN."""
    timestamps = np.full(count, np.nan)
    if (sidecar := _find_sidecar(path, ".pod")) is not None:
        with open_source(sidecar) as source:
            source.file.seek(0)
            matches = filter(None, map(_TIMESTAMP.search, source.file))
            for index, timestamp in zip(range(count), matches, strict=False):
                day, hour, minute, second = map(float, timestamp.groups())
                timestamps[index] = ((day * 24 + hour) * 60 + minute) * 60 + second
    return timestamps
