"""List and open the recordings that the condition functions accept."""

import inspect
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np

from undersight.condition.preprocessing.false_colour import is_plain_image, read_still
from undersight.core.errors import InputError
from undersight.core.recording import Recording
from undersight.io import read
from undersight.io.names import make_natural_sort_key
from undersight.io.recordings.axes import INFERRED_AXES_WARNING
from undersight.io.recordings.frame_files import IGNORED_FILES, NOTE_FILE_STEMS
from undersight.io.recordings.loader import resolve_existing_path
from undersight.io.recordings.palettes import Palette
from undersight.io.storage.output_directory import list_written_files

StrPath = str | os.PathLike[str]
Source = StrPath | Recording | Callable[[], Recording]
ReadOptions = dict[str, Any]  # keyword arguments of `undersight.read`

_DOCUMENT_SUFFIXES = (
    *(".json", ".xml", ".md", ".pdf", ".doc", ".docx", ".html", ".ini", ".yaml", ".toml"),
)
_CAMERA_ASPECT_RATIOS = (4 / 3, 5 / 4)

SourceT = TypeVar("SourceT")


@dataclass(frozen=True)
class StateExample(Generic[SourceT]):
    """One recording of a state. The examples of one ``run`` are never split between folds."""

    state: str
    source: SourceT
    run: str | None = None


def list_entries(directory: Path) -> list[Path]:
    """List the possible recordings in ``directory``: no system files, documents or results."""
    return [
        path
        for path in sorted(directory.iterdir(), key=lambda path: make_natural_sort_key(path.name))
        if not IGNORED_FILES.fullmatch(path.name)
        and not (
            list_written_files(path, "result")
            if path.is_dir()
            else NOTE_FILE_STEMS.fullmatch(path.stem) or path.suffix.lower() in _DOCUMENT_SUFFIXES
        )
    ]


def list_recordings(sources: StrPath | Iterable[Source]) -> list[Source]:
    """Return ``sources`` as a list, or the entries of the directory if it is a single directory."""
    recordings: list[Source] = [sources] if isinstance(sources, str | os.PathLike) else [*sources]
    paths = select_paths(recordings)
    if len(paths) == len(recordings) == 1 and (path := resolve_existing_path(paths[0])).is_dir():
        return [*list_entries(path)]
    return recordings


def list_stills(paths: Iterable[Path]) -> list[Path]:
    """Expand the directories among ``paths`` recursively. An empty one raises `InputError`."""
    stills = []
    for path in paths:
        if not path.is_dir():
            stills.append(path)
        elif entries := list_entries(path):
            stills += list_stills(entries)
        else:
            raise InputError(f"{path} contains no stills")
    return stills


def select_paths(sources: Iterable[object]) -> list[str]:
    """Return those of ``sources`` that are paths, as strings."""
    return [os.fspath(source) for source in sources if isinstance(source, str | os.PathLike)]


def get_suffix(source: Source) -> str | None:
    """Return the lower-case suffix of ``source``; None if it is not a path."""
    return Path(source).suffix.lower() if isinstance(source, str | os.PathLike) else None


def build_read_options(fps: float | None, options: Mapping[str, object]) -> ReadOptions:
    """Merge ``fps`` into ``options`` and drop None values. An unknown key raises `InputError`."""
    if unknown := sorted(options.keys() - inspect.signature(read).parameters.keys()):
        raise InputError(f"there is no option {unknown[0]!r}")
    return {key: value for key, value in {"fps": fps, **options}.items() if value is not None}


def open_source(source: Source, palette: Palette | None, reading: ReadOptions) -> Recording:
    """Open ``source`` with the options ``reading``. Plain images are converted with ``palette``."""
    if callable(source):
        source = source()
    if isinstance(source, Recording):
        return source.with_scale(reading.get("fps"), reading.get("pixel_size"))
    if palette and is_plain_image(path := resolve_existing_path(source)):
        return read_still(path, palette).with_scale(None, reading.get("pixel_size"))
    return _restore_stored_axes(read(source, **reading))


def _restore_stored_axes(recording: Recording) -> Recording:
    """Undo the inference that time is an array's last axis, unless the aspect ratio supports it.

    The reader searches for a cooling curve, which the flank of a hot component can resemble.
    """
    warnings = [text for text in recording.warnings if not text.startswith(INFERRED_AXES_WARNING)]
    frame_count, rows, columns = recording.frames.shape
    is_plausible = (
        columns / rows in _CAMERA_ASPECT_RATIOS
        and frame_count / columns not in _CAMERA_ASPECT_RATIOS
    )
    if warnings == recording.warnings or is_plausible or "MATLAB" in recording.metadata["format"]:
        return recording
    times = np.arange(rows) / recording.fps if recording.fps else None
    frames = np.moveaxis(np.asarray(recording.frames), 0, 2)
    return replace(recording, frames=frames, times=times, warnings=warnings)
