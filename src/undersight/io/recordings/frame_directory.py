"""A directory of frames, in any format that holds one frame per file."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from undersight.core.errors import FormatError, InputError
from undersight.core.parallel import map_in_threads
from undersight.core.recording import Recording
from undersight.core.text import format_count
from undersight.io.names import format_names, make_name_pattern
from undersight.io.recordings.frame_cache import CachedFrames
from undersight.io.recordings.frame_files import is_pattern_match, list_frame_files
from undersight.io.recordings.frame_numbers import get_frame_indices
from undersight.io.recordings.image_frames import Greyscale, sample_frame_indices
from undersight.io.recordings.reader import ReadOptions
from undersight.io.recordings.registry import find_reader, run_reader
from undersight.io.recordings.timestamps import compute_frame_times, parse_recorded_time
from undersight.io.times import unwrap_clock

_MAX_EAGER_FILES = 8  # in a longer series, most files are validated when their frames are read


class _FileSeries:
    """The files of one recording, which share a reader."""

    def __init__(self, directory: Path, paths: list[Path], options: ReadOptions) -> None:
        self.directory, self.paths, self.options = directory, paths, options
        self.format_name, reader = find_reader(paths[len(paths) // 2])
        self.reader: Any = reader  # the optional functions are not part of the protocol
        self.first = self.read_file(paths[0])
        self.pending_warnings: dict[Path, list[str]] = {}

    def read_file(self, path: Path) -> Recording:
        try:
            if path.stat().st_size:
                return run_reader(self.format_name, self.reader, path, self.options)
        except FormatError:
            if find_reader(path)[1] is self.reader:
                raise
        format_name, reader = find_reader(path)
        run_reader(format_name, reader, path, ReadOptions())  # may raise a more specific error
        problem = f"its format is {format_name}, but that of the other frames is {self.format_name}"
        raise FormatError(path, problem)

    def read_frame(self, path: Path) -> np.ndarray:
        recording = self.read_file(path)
        frame = recording.frames[0]
        if (len(recording.frames), recording.unit) != (1, self.first.unit):
            raise FormatError(
                path,
                f"it holds {format_count(len(recording.frames), 'frame')} in {recording.unit}, "
                f"but {self.paths[0].name} holds one in {self.first.unit}",
            )
        self.pending_warnings[path] = recording.warnings
        return frame

    def validate_frame(self, path: Path, frame: np.ndarray, dtype: np.dtype) -> np.ndarray:
        _, height, width = self.first.frames.shape
        first_name = self.paths[0].name
        if frame.shape != (height, width):
            raise FormatError(
                self.directory,
                f"frames differ in size: {path.name} is {frame.shape[1]}×{frame.shape[0]} pixels, "
                f"but {first_name} is {width}×{height}",
            )
        if not np.can_cast(frame.dtype, dtype, "same_kind" if dtype.kind == "f" else "safe"):
            raise FormatError(path, f"it holds {frame.dtype}, but {first_name} holds {dtype}")
        return frame

    def drop_truncated_last_file(self) -> list[str]:
        """An interrupted export leaves its last file incomplete. Return warnings."""
        _, expected_height, expected_width = self.first.frames.shape
        try:
            height, width = self.read_file(self.paths[-1]).frames[0].shape
            if width != expected_width or height >= expected_height or len(self.paths) < 3:
                return []
            problem = f"it has {height} of {expected_height} rows"
        except FormatError as error:
            problem = error.problem
        name = self.paths.pop().name
        return [f"1 frame was lost: the last file, {name}, is unusable ({problem})."]

    def make_loader(self) -> tuple[Callable[[Path], np.ndarray], np.dtype]:
        """Return the function that loads one file's frame, and the dtype of the frames."""
        reader, paths = self.reader, self.paths
        if hasattr(reader, "is_display_image") and reader.is_display_image(paths[0]):
            sample_paths = [paths[index] for index in sample_frame_indices(len(paths))]
            greyscale = Greyscale(map_in_threads(reader.decode_image, sample_paths))
            metadata = {
                key: value
                for key, value in self.first.metadata.items()
                if key not in ("palette", "colour_bar")
            }
            self.first = greyscale.build_recording(self.first.frames, None, metadata)
            return lambda path: greyscale(reader.decode_image(path)), greyscale.dtype
        load = self.read_frame
        if hasattr(reader, "make_frame_loader"):
            load = reader.make_frame_loader(paths[0], self.options, self.read_frame)
        return load, self.first.frames.dtype

    def read_times(self) -> tuple[np.ndarray | None, list[str]]:
        def read_timestamp(path: Path) -> float | None:
            if hasattr(self.reader, "read_timestamp"):
                return self.reader.read_timestamp(path)
            return parse_recorded_time(self.read_file(path).metadata.get("recorded"))

        if read_timestamp(self.paths[0]) is None:
            return None, []
        timestamps = np.array([read_timestamp(path) for path in self.paths], np.float64)
        return compute_frame_times(unwrap_clock(timestamps))


def read_frame_directory(
    directory: Path, options: ReadOptions, fps: float | None = None
) -> Recording:
    """Read the frames in ``directory``. With ``fps``, skipped frame numbers become gaps in time.

    Raises
    ------
    InputError : there is no single series of frames, or its files differ in size, unit or format.
    """
    paths, skipped_names = list_frame_files(directory, options.variable)
    if options.variable and is_pattern_match(paths[0].name, options.variable):
        options = replace(options, variable=None)
    warnings = [f"Not read as frames: {format_names(skipped_names)}."] if skipped_names else []
    series = _FileSeries(directory, paths, options)
    if len(paths) == 1:
        series.first.warnings += warnings
        return series.first.with_scale(fps)
    if len(series.first.frames) > 1:
        raise InputError(
            f"{directory} holds recordings, not frames: {paths[0].name} has "
            f"{len(series.first.frames)} frames. Give the files themselves"
        )
    warning_patterns = set(map(make_name_pattern, series.first.warnings))
    warnings += series.drop_truncated_last_file()
    load_frame, dtype = series.make_loader()
    first = series.first
    warnings += first.warnings

    def decode_frames(start: int, out: np.ndarray) -> None:
        def decode_frame(offset: int) -> None:
            path = paths[start + offset]
            out[offset] = series.validate_frame(path, load_frame(path), dtype)

        map_in_threads(decode_frame, range(len(out)))
        for path in paths[start : start + len(out)]:
            for warning in series.pending_warnings.pop(path, []):
                if make_name_pattern(warning) not in warning_patterns:  # each kind only once
                    warning_patterns.add(make_name_pattern(warning))
                    warnings.append(f"{path.name}: {warning}")

    _, height, width = first.frames.shape
    frames = CachedFrames((len(paths), height, width), dtype, decode_frames)
    eager_count = len(paths) if len(paths) <= _MAX_EAGER_FILES else 3
    for index in sample_frame_indices(len(paths), eager_count):
        frames.read(index, index + 1)
    times, time_warnings = (None, []) if fps else series.read_times()
    warnings += time_warnings
    if times is None:
        indices = get_frame_indices(paths)
        if indices is not None:
            names = [paths[index].name for index in np.flatnonzero(np.diff(indices) > 1)]
            missing = format_count(int(indices[-1]) + 1 - len(paths), "frame")
            warnings.append(f"The numbering skips {missing}, after {format_names(names)}.")
        if fps:
            times = (np.arange(len(paths)) if indices is None else indices) / fps
    metadata = first.metadata | {
        "format": f"folder of {series.format_name} frames",
        "first_file": paths[0].name,
        "last_file": paths[-1].name,
    }
    source = directory.resolve().name
    return Recording(frames, times, first.unit, first.pixel_size, metadata, warnings, source)
