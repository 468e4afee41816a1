"""Selection of the files in a directory that are its frames."""

import os
import re
from collections import defaultdict
from fnmatch import fnmatchcase
from pathlib import Path

from undersight.core.errors import FormatError, InputError
from undersight.io.names import format_names, is_mask_name, make_name_pattern, make_natural_sort_key
from undersight.io.recordings.frame_numbers import rotate_wrapped_series
from undersight.io.recordings.registry import find_reader
from undersight.io.storage.output_directory import list_written_files

IGNORED_FILES = re.compile(r"\..*|~\$.*|__macosx|thumbs\.db|desktop\.ini", re.IGNORECASE)
NOTE_FILE_STEMS = re.compile(r"read_?me|notes?|licen[cs]e|credits|info|log|settings", re.IGNORECASE)
_CANONICAL_SUFFIXES = {".jpeg": ".jpg", ".tiff": ".tif"}
_DISPLAY_IMAGE_SUFFIXES = (".jpg", ".png", ".bmp")
_MAX_DEPTH = 3


def list_frame_files(
    directory: Path, pattern: str | None, depth: int = 0
) -> tuple[list[Path], list[str]]:
    """List the longest series of files whose names differ only in their numbers.

    Parameters
    ----------
    directory : holds the frames, directly or in its only subdirectory.
    pattern : a glob such as ``front_*.csv`` that selects the series, or None.
    depth : the current recursion depth.

    Returns
    -------
    The frames in recording order, and the names of the skipped files.

    Raises
    ------
    InputError : there is no readable series, or there are several of similar length.
    """
    result_files = list_written_files(directory, "result")  # a result may share the directory
    with os.scandir(directory) as all_entries:
        entries = [
            entry
            for entry in all_entries
            if not IGNORED_FILES.fullmatch(entry.name) and entry.name not in result_files
        ]
    if result_files and not entries:
        raise InputError(f"{directory} is a result, not a recording; open its report.html")
    names = sorted((entry.name for entry in entries if entry.is_file()), key=_make_sort_key)
    if pattern and (matches := [name for name in names if is_pattern_match(name, pattern)]):
        return [directory / name for name in rotate_wrapped_series(matches)], []
    series = _select_series(directory, [name for name in names if not is_mask_name(name)])
    if len(series) < 2:  # frames may be named roi_1.csv
        series = max(series, _select_series(directory, names), key=len)
    subdirectories = sorted(
        entry.name for entry in entries if entry.is_dir() and not is_mask_name(entry.name)
    )
    if len(series) < 2 and len(subdirectories) == 1 and depth < _MAX_DEPTH:
        try:
            nested = list_frame_files(directory / subdirectories[0], pattern, depth + 1)
        except FormatError:
            if not series:
                raise
        else:
            if len(nested[0]) > len(series):
                return nested
    if not series:
        problem = "the directory holds no frames that Undersight reads"
        if subdirectories:
            problem += f"; give one of its subdirectories: {format_names(subdirectories)}"
        raise FormatError(directory, problem)
    selected = set(series)
    skipped = [name for name in names if name not in selected]
    return [directory / name for name in rotate_wrapped_series(series)], skipped


def is_pattern_match(name: str, pattern: str) -> bool:
    """Return whether ``name`` matches the glob ``pattern``, ignoring letter case."""
    return fnmatchcase(name.lower(), pattern.lower())


def _make_sort_key(name: str) -> list[str | int | float]:
    """Natural order, in which ``t0.25`` also precedes ``t0.5``."""
    stem, _, _ = name.rpartition(".")
    if decimal := re.fullmatch(r"(\D*)(\d+\.\d+)(\D*)", stem):
        return [decimal[1].casefold(), float(decimal[2]), decimal[3].casefold()]
    return [*make_natural_sort_key(stem or name)]


def _group_names(names: list[str]) -> dict[tuple[str, str], list[str]]:
    """Group file names by (suffix, stem pattern)."""
    groups: dict[tuple[str, str], list[str]] = defaultdict(list)
    for name in names:
        stem, suffix = os.path.splitext(name.lower())  # noqa: PTH122 (a Path per name is slow)
        if not NOTE_FILE_STEMS.fullmatch(stem):
            stem_pattern = make_name_pattern(stem).replace("*.*", "*")
            groups[_CANONICAL_SUFFIXES.get(suffix, suffix), stem_pattern].append(name)
    if any(len(members) > 1 for members in groups.values()):
        return groups
    by_suffix: dict[tuple[str, str], list[str]] = defaultdict(list)  # a.png, b.png, c.png
    for (suffix, _), members in groups.items():
        by_suffix[suffix, "*"] += members
    return by_suffix


def _select_series(directory: Path, names: list[str]) -> list[str]:
    groups = _group_names(names)
    keys = sorted(groups, key=lambda key: (-len(groups[key]), key[0] in _DISPLAY_IMAGE_SUFFIXES))
    first_error = None
    for key in keys:
        series = groups[key]
        try:
            _probe_file(directory / series[len(series) // 2])
        except FormatError as error:
            first_error = first_error or (error if len(series) > 1 else None)
            continue
        if first_error and len(series) == 1:
            break
        competing_patterns = [
            stem_pattern + suffix
            for suffix, stem_pattern in keys
            if suffix == key[0] and len(groups[suffix, stem_pattern]) > max(1, len(series) / 2)
        ]
        if len(competing_patterns) > 1:
            raise InputError(
                f"{directory} holds several series: {format_names(competing_patterns)}. "
                "Name one with variable (--variable), or move each to a directory"
            )
        return series
    if first_error:
        raise first_error
    return []


def _probe_file(path: Path) -> None:
    """Raise `FormatError` if ``path`` holds no frames."""
    _, reader = find_reader(path)
    if hasattr(reader, "check_has_frames"):
        reader.check_has_frames(path)
