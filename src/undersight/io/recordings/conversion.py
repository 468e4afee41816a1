"""`convert`: export of any recording as NPY, HDF5, float TIFF or CSV."""

from collections.abc import Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from undersight.core.errors import InputError
from undersight.core.files.atomic import write_atomically
from undersight.core.frames import iter_blocks
from undersight.core.progress import track_step
from undersight.core.recording import Recording
from undersight.core.roi import Region, resolve_roi
from undersight.io.recordings.frame_cache import MappedFrames, get_uncached_frames
from undersight.io.recordings.loader import read, resolve_existing_path
from undersight.io.recordings.units import apply_thermal_scale
from undersight.io.recordings.writers import WRITERS


def convert(
    recording: str | PathLike[str] | Recording,
    out: str | PathLike[str],
    *,
    roi: Region | None = None,
    start: float | None = None,
    stop: float | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Recording:
    """Write a recording, or part of it, in the format that the suffix of ``out`` names.

    ``.npy`` is float32 (frames, rows, columns) and nothing else. ``.h5`` keeps the dtype, and
    ``.tif`` and ``.csv`` are float32; those three also keep times, unit, pixel size and metadata.
    Memory use is bounded, and ``out`` is replaced atomically.

    Parameters
    ----------
    recording : a path, which is read with ``options`` as in `read`, or a `Recording`.
    out : the file to write.
    roi : a box (x0, y0, x1, y1) in pixels, or a mask, outside which pixels become NaN.
    start, stop : seconds on the recording's clock; both ends are kept.
    overwrite : whether ``out`` may exist. The input is never overwritten.

    Returns
    -------
    The part that was written, with the reader's warnings.

    Raises
    ------
    InputError : the input cannot be read, or ``out`` exists, is the input or cannot be written.

    Examples
    --------
    >>> out = getfixture("tmp_path") / "part.h5"
    >>> recording = Recording(np.zeros((5, 4, 6)), times=np.arange(5) / 10, unit="°C")
    >>> _ = convert(recording, out, roi=(0, 0, 3, 2), start=0.2)
    >>> read(out).frames.shape, read(out).times
    ((3, 2, 3), array([0.2, 0.3, 0.4]))
    """
    out = Path(out).expanduser()
    write = WRITERS.get(out.suffix.lower())
    if write is None:
        raise InputError(f"out must end in one of {', '.join(WRITERS)}, but got {out}")
    source = None if isinstance(recording, Recording) else resolve_existing_path(recording)
    _check_output_path(source, out, overwrite)
    if isinstance(recording, Recording):
        option_names = {name for name, value in options.items() if value is not None}
        if file_options := sorted(option_names - {"fps", "pixel_size", "thermal_scale"}):
            raise InputError(f"{file_options[0]} applies to a file, but got an open recording")
        is_source_name = out.name == recording.source and "format" in recording.metadata
        if out.exists() and is_source_name:
            raise InputError(
                f"{out} has the name of the recording's source file; choose another name"
            )
        full_recording = recording.with_scale(options.get("fps"), options.get("pixel_size"))
        full_recording = apply_thermal_scale(full_recording, options.get("thermal_scale"))
    else:
        full_recording = read(recording, **options)
        if source and _is_in_frame_series(source, full_recording, out):
            raise InputError(f"{out} would be among the frames of the input; write it elsewhere")
    part = _select_part(
        replace(full_recording, frames=get_uncached_frames(full_recording.frames)), roi, start, stop
    )

    with track_step(f"Writing {out.name}", len(part.frames)) as advance:

        def iter_tracked_blocks() -> Iterator[np.ndarray]:
            for _, block in iter_blocks(part.frames):
                yield block
                advance(len(block))

        try:
            with write_atomically(out) as temporary_path:
                write(temporary_path, part, iter_tracked_blocks())
        except OSError as error:
            raise InputError(f"{out} could not be written: {error.strerror or error}") from error
    return _select_part(full_recording, roi, start, stop)


def _check_output_path(source: Path | None, out: Path, overwrite: bool) -> None:
    if out.is_dir():
        raise InputError(f"out must be a file, but {out} is a directory")
    if source is not None and out.exists() and out.samefile(source):
        raise InputError(f"{out} is the input, which is never overwritten; choose another name")
    if out.exists() and not overwrite:
        raise InputError(f"{out} exists; choose another name, or replace it with --overwrite")


def _is_in_frame_series(source: Path, recording: Recording, out: Path) -> bool:
    suffix = Path(recording.metadata.get("first_file", recording.source)).suffix
    return source.resolve() in out.resolve().parents and out.suffix.lower() == suffix.lower()


def _select_part(
    full_recording: Recording, roi: Region | None, start: float | None, stop: float | None
) -> Recording:
    rows, columns, inside = resolve_roi(roi, full_recording.frames.shape[1:])
    box = None if roi is None else (columns.start, rows.start, columns.stop, rows.stop)
    part = full_recording.crop(box, start, stop)
    if inside is None or inside.all():
        return part
    masked = MappedFrames(part.frames, lambda block: np.where(inside, block, np.float32("nan")))
    return replace(part, frames=masked)
