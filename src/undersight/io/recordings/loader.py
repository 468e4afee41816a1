"""`read` and `info`: the entry points for every format."""

import re
from collections.abc import Sequence
from os import PathLike
from os.path import isdir, isfile
from pathlib import Path
from typing import Any, TypedDict

from undersight.core.errors import InputError
from undersight.core.recording import Recording, check_positive
from undersight.io.recordings import plausibility
from undersight.io.recordings.reader import ReadOptions
from undersight.io.recordings.registry import find_reader, run_reader
from undersight.io.recordings.units import apply_thermal_scale
from undersight.io.storage.serialization import to_json_value


class RecordingInfo(TypedDict):
    """The result of `info`. A value that the file does not state is None."""

    source: str
    format: str
    camera: str | None
    recorded: str | None
    frames: int
    width: int
    height: int
    dtype: str
    unit: str
    fps: float | None
    duration_s: float | None
    pixel_size_mm: float | None
    gaps: list[plausibility.TimeGap]
    warnings: list[str]
    metadata: dict[str, object]


def read(
    path: str | PathLike[str],
    *,
    fps: float | None = None,
    pixel_size: float | None = None,
    variable: str | None = None,
    emissivity: float | None = None,
    reflected_temperature: float | None = None,
    distance: float | None = None,
    air_temperature: float | None = None,
    humidity: float | None = None,
    thermal_scale: Sequence[float] | str | None = None,
    commas: str | None = None,
    frame_size: Sequence[int] | str | None = None,
) -> Recording:
    """Open a recording, a still image or a directory of frames. Frames are read on demand.

    Parameters
    ----------
    path : any format in docs/formats.md. The format is detected from the content.
    fps : frames per second, replacing the file's times.
    pixel_size : millimetres per pixel on the object.
    variable : the array, sheet, channel or file series to read, where there are several.
    emissivity, reflected_temperature, distance, air_temperature, humidity : replace the values in
        a FLIR or Fluke file; in °C, metres and percent.
    thermal_scale : (gain, offset) or "gain,offset", with which °C = gain × value + offset.
    commas : "decimal", "thousands" or "separator": the role of commas in a text export.
    frame_size : (width, height) or "WIDTHxHEIGHT" of the frames in a text export.

    Returns
    -------
    A `Recording` of shape (frames, rows, columns), in °C where the file allows.

    Raises
    ------
    FormatError : the file is damaged, ambiguous or of an unsupported format.
    InputError : ``path`` does not exist, or an option is invalid or cannot apply to the file.

    Examples
    --------
    >>> import numpy as np
    >>> file = getfixture("tmp_path") / "panel.npy"
    >>> np.save(file, np.zeros((3, 4, 5), np.float32))
    >>> recording = read(file, fps=10)
    >>> recording.frames.shape, recording.times
    ((3, 4, 5), array([0. , 0.1, 0.2]))
    """
    check_positive("fps", fps)
    check_positive("pixel_size", pixel_size)
    scene = (emissivity, reflected_temperature, distance, air_temperature, humidity)
    options = ReadOptions(variable, *scene, commas, _parse_frame_size(frame_size))
    path = resolve_existing_path(path)
    try:
        if path.is_dir():
            from undersight.io.recordings.frame_directory import read_frame_directory

            recording = read_frame_directory(path, options, fps).with_scale(None, pixel_size)
        else:
            recording = run_reader(*find_reader(path), path, options).with_scale(fps, pixel_size)
    except OSError as error:
        raise InputError(f"{error.filename or path}: {error.strerror or error}") from error
    recording = apply_thermal_scale(recording, thermal_scale)
    recording.path = path
    warnings = plausibility.check_times(recording.times) + plausibility.check_values(recording)
    if fps is None:
        warnings += plausibility.check_frame_rate(recording)
    recording.warnings += [warning for warning in warnings if warning not in recording.warnings]
    return recording


def _parse_frame_size(frame_size: Sequence[int] | str | None) -> tuple[int, int] | None:
    if frame_size is None:
        return None
    text = frame_size if isinstance(frame_size, str) else "x".join(map(str, frame_size))
    if not (match := re.fullmatch(r"\s*([1-9]\d{0,8})\s*[xX×,]\s*([1-9]\d{0,8})\s*", text)):
        raise InputError(f"frame_size must be WIDTHxHEIGHT, such as 32x24, but got {frame_size}")
    return int(match[1]), int(match[2])


def resolve_existing_path(path: str | PathLike[str]) -> Path:
    """Expand ``~`` in ``path``. Raise `InputError` unless it is an existing file or directory."""
    if not isinstance(path, str | PathLike) or path == "":
        raise InputError(f"path must name a file or a directory, but got {path!r:.60}")
    path = Path(path).expanduser()
    if not (isfile(path) or isdir(path)):  # noqa: PTH112, PTH113 (these never raise)
        raise InputError(f"{path}: no such file or directory")
    return path


def info(path: str | PathLike[str], **options: Any) -> RecordingInfo:
    """Describe a recording, decoding only a few frames.

    Parameters
    ----------
    path, options : as in `read`.

    Returns
    -------
    A dict of JSON types. ``gaps`` lists the intervals in which frames are missing.

    Raises
    ------
    InputError : as in `read`.

    Examples
    --------
    >>> import numpy as np
    >>> file = getfixture("tmp_path") / "panel.npy"
    >>> np.save(file, np.zeros((3, 4, 5), np.float32))
    >>> summary = info(file, fps=10)
    >>> summary["frames"], summary["width"], summary["duration_s"], summary["camera"]
    (3, 5, 0.2, None)
    """
    recording = read(path, **options)
    metadata, times = dict(recording.metadata), recording.times
    frame_count, height, width = recording.frames.shape
    summary = RecordingInfo(
        source=recording.source,
        format=metadata.pop("format"),
        camera=metadata.pop("camera", None),
        recorded=metadata.pop("recorded", None),
        frames=frame_count,
        width=width,
        height=height,
        dtype=recording.frames.dtype.name,
        unit=recording.unit,
        fps=recording.fps and float(f"{recording.fps:.9g}"),
        duration_s=None if times is None else round(times[-1] - times[0], 9),
        pixel_size_mm=recording.pixel_size,
        gaps=plausibility.find_gaps(times),
        warnings=recording.warnings,
        metadata=metadata,
    )
    return to_json_value(summary)
