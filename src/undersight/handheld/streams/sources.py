"""The recorded streams of a rig, on one clock."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from undersight.core.errors import FormatError, InputError, LimitError
from undersight.core.recording import Recording, check_positive
from undersight.handheld.streams.frame_paths import list_frame_paths
from undersight.handheld.streams.timestamps import find_timestamp_list, parse_name_timestamps
from undersight.io.formats import video
from undersight.io.images import read_colour
from undersight.io.recordings.frame_cache import get_uncached_frames
from undersight.io.recordings.frame_files import list_frame_files
from undersight.io.recordings.frame_numbers import get_frame_indices
from undersight.io.recordings.loader import read, resolve_existing_path
from undersight.io.recordings.units import apply_thermal_scale
from undersight.io.timestamp_lists import read_timestamps

MAX_FRAMES = 100_000
_MIN_EPOCH_S = 1e6  # a larger time counts from an epoch, not from the stream's start
_MAX_DEPTH_DELAY_S, _MAX_DEPTH_DELAY_STEPS = 0.05, 0.55  # between matched depth and colour frames
_MAX_ASPECT_ERROR = 0.01
_MAX_DEPTH_METRES = 30  # floating-point depth with a smaller median is in metres

StrPath = str | os.PathLike[str]
Item = TypeVar("Item")


@dataclass(eq=False)
class Stream:
    """Colour frames. `read` yields uint8 RGB for increasing indices; `times` are seconds."""

    read: Callable[[Iterable[int]], Iterator[NDArray]]
    times: NDArray[np.float64]
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, frames: Sequence[NDArray], times: ArrayLike) -> "Stream":
        """Wrap frames that are in memory.

        Parameters
        ----------
        frames : uint8 RGB images.
        times : strictly increasing seconds, one per frame.

        Raises
        ------
        InputError : if `times` does not fit `frames`.

        Examples
        --------
        >>> next(Stream.of(np.zeros((2, 4, 6, 3), np.uint8), [0, 0.04]).read([1])).shape
        (4, 6, 3)
        """
        timestamps = np.asarray(times, np.float64)
        _check_times("colour", timestamps, len(frames))
        return cls(lambda indices: (frames[index] for index in indices), timestamps)


@dataclass(eq=False)
class RigStreams:
    """The streams of a rig, with times from the first colour frame.

    `has_common_clock` is False if the streams were assumed to start together.
    """

    colour: Stream
    thermal: Recording
    read_depth: Callable[[int], NDArray | None]  # in mm, by colour frame index
    has_common_clock: bool
    timestamp_lists: list[Path]


@dataclass
class _StreamClock:
    """A stream's times. They are absolute unless they count from the stream's own start."""

    count: int
    times: NDArray | None = None
    is_absolute: bool = False
    list_path: Path | None = None


def open_streams(
    colour: StrPath | Stream,
    thermal: StrPath | Recording,
    depth: StrPath | Recording | None = None,
    *,
    fps: float | None = None,
    thermal_fps: float | None = None,
    times: StrPath | None = None,
    thermal_times: StrPath | None = None,
    thermal_scale: Sequence[float] | None = None,
    depth_scale: float | None = None,
    **reading: Any,
) -> RigStreams:
    """Open the streams and put them on one clock. The parameters are those of `track`.

    Raises
    ------
    InputError : if a stream cannot be read or has no times.
    """
    for name, value in (("fps", fps), ("thermal_fps", thermal_fps), ("depth_scale", depth_scale)):
        check_positive(name, value)
    stream, colour_clock = _open_colour(colour, times, fps)
    recording, thermal_clock = _open_recording(
        "thermal", thermal, thermal_times, thermal_fps, reading
    )
    if colour_clock.count == thermal_clock.count and (colour_clock.times is None) != (
        thermal_clock.times is None
    ):
        colour_clock.times = thermal_clock.times = (
            thermal_clock.times if colour_clock.times is None else colour_clock.times
        )
        colour_clock.is_absolute = thermal_clock.is_absolute = True
    for name, clock, option in (
        ("colour", colour_clock, ""),
        ("thermal", thermal_clock, "thermal-"),
    ):
        if clock.times is None:
            raise InputError(
                f"the {name} frames have no times; give their rate (--{option}fps), "
                f"or a list with the time of each (--{option}times)"
            )
    assert colour_clock.times is not None and thermal_clock.times is not None
    start, has_common_clock = (
        colour_clock.times[0],
        colour_clock.is_absolute and thermal_clock.is_absolute,
    )
    if (
        min(start, thermal_clock.times[0]) == 0
        and max(start, thermal_clock.times[0]) > _MIN_EPOCH_S
    ):
        has_common_clock = False  # one stream counts from its own start
    stream = replace(stream, times=(colour_clock.times - start).round(6))
    shifted = (thermal_clock.times - (start if has_common_clock else thermal_clock.times[0])).round(
        6
    )
    recording = apply_thermal_scale(replace(recording, times=shifted), thermal_scale)
    timestamp_lists = [
        clock.list_path for clock in (colour_clock, thermal_clock) if clock.list_path
    ]
    if depth is None:
        return RigStreams(stream, recording, lambda index: None, has_common_clock, timestamp_lists)
    depth_recording, depth_clock = _open_recording("depth", depth, None, None, {})
    read_depth = _make_depth_reader(
        depth_recording, _match_depth_frames(colour_clock, depth_clock), depth_scale
    )
    return RigStreams(stream, recording, read_depth, has_common_clock, timestamp_lists)


def _open_colour(
    source: StrPath | Stream, list_path: StrPath | None, fps: float | None
) -> tuple[Stream, _StreamClock]:
    if isinstance(source, Stream):
        native_clock = _StreamClock(len(source.times), source.times, True)
        return source, _resolve_clock("colour", None, [], native_clock, list_path, fps)
    if (path := Path(source).expanduser()).is_file():
        with path.open("rb") as file:
            if not video.recognises(path, file.read(64)):
                raise InputError(f"colour: {path} is neither a video nor a directory of frames")
        recording = read(path)
        truncation_warnings = [warning for warning in recording.warnings if "lost" in warning]
        stream = Stream(
            lambda indices: video.read_images_at(path, indices), np.zeros(0), truncation_warnings
        )
        return stream, _resolve_clock(
            "colour", path, [], _StreamClock(len(recording.frames), recording.times), list_path, fps
        )
    paths, warnings = list_frame_paths(source), list[str]()
    blank = np.zeros_like(read_colour(paths[0]).pixels)

    def read_frame(index: int) -> NDArray:
        try:
            pixels = read_colour(paths[index]).pixels
        except FormatError as error:
            if (warning := f"{error}. The frame counts as lost.") not in warnings:
                warnings.append(warning)
            return blank
        if pixels.shape != blank.shape:
            raise InputError(f"colour frames differ in size: {paths[0]} and {paths[index]}")
        return pixels

    stream = Stream(lambda indices: map(read_frame, indices), np.zeros(0), warnings)
    return stream, _resolve_clock("colour", path, paths, _StreamClock(len(paths)), list_path, fps)


def _open_recording(
    name: str,
    source: StrPath | Recording,
    list_path: StrPath | None,
    fps: float | None,
    reading: Mapping[str, Any],
) -> tuple[Recording, _StreamClock]:
    if isinstance(source, Recording):
        native_clock = _StreamClock(len(source.frames), source.times, True)
        return source, _resolve_clock(name, None, [], native_clock, list_path, fps)
    path = Path(source).expanduser()
    if not path.exists() and any(wildcard in path.name for wildcard in "*?["):
        path, reading = path.parent, {**reading, "variable": path.name}
    recording = read(resolve_existing_path(path), **reading)
    paths = list_frame_files(path, reading.get("variable"))[0] if path.is_dir() else []
    native_clock = _StreamClock(len(recording.frames), recording.times)
    clock = _resolve_clock(
        name, Path(source).expanduser(), paths[: native_clock.count], native_clock, list_path, fps
    )
    if clock.list_path:
        skip_warning = f"Not read as frames: {clock.list_path.name}."
        recording.warnings[:] = [
            warning for warning in recording.warnings if warning != skip_warning
        ]
    return recording, clock


def _resolve_clock(
    name: str,
    source: Path | None,
    paths: list[Path],
    native_clock: _StreamClock,
    list_path: StrPath | None,
    fps: float | None,
) -> _StreamClock:
    """Take times from the options, a timestamp list, the file names, or the file itself."""
    if native_clock.count > MAX_FRAMES:
        raise LimitError(f"{name}: {native_clock.count:,} frames, but the limit is {MAX_FRAMES:,}")
    if fps and list_path:
        raise InputError(f"give the {name} frames a rate or a list of times, but not both")
    if fps:
        frame_indices = get_frame_indices(paths) if paths else None
        return _StreamClock(
            native_clock.count,
            (np.arange(native_clock.count) if frame_indices is None else frame_indices) / fps,
        )
    sidecar = find_timestamp_list(source) if source and source.exists() else None
    if file := Path(list_path).expanduser() if list_path else sidecar:
        timestamps = read_timestamps(file)
        _check_times(str(file), timestamps, native_clock.count)
        return _StreamClock(native_clock.count, timestamps, True, file)
    if paths and (name_times := parse_name_timestamps(paths)) is not None:
        _check_times(f"the names of the {name} frames", name_times, native_clock.count)
        return _StreamClock(native_clock.count, name_times, True)
    return native_clock


def _check_times(source: str, times: NDArray, count: int) -> None:
    if times.shape != (count,) or not count:
        raise InputError(f"{source}: {times.size} times for {count} frames")
    if not (np.isfinite(times).all() and (np.diff(times) > 0).all()):
        raise InputError(f"{source}: the times must rise from each frame to the next")


def _match_depth_frames(colour: _StreamClock, depth: _StreamClock) -> NDArray:
    """Return the index of the depth frame of each colour frame, or -1."""
    if (
        colour.is_absolute
        and depth.is_absolute
        and colour.times is not None
        and depth.times is not None
    ):
        nearest = find_nearest_indices(depth.times, colour.times)
        step = np.median(np.diff(colour.times)) if colour.count > 1 else np.inf
        is_simultaneous = abs(depth.times[nearest] - colour.times) <= min(
            _MAX_DEPTH_DELAY_STEPS * step, _MAX_DEPTH_DELAY_S
        )
        if is_simultaneous.any():
            return np.where(is_simultaneous, nearest, -1)
    if depth.count != colour.count:
        raise InputError(
            f"depth: {depth.count} frames for {colour.count} colour frames; "
            "give one for each, or time stamps of one clock for both"
        )
    return np.arange(colour.count)


def _make_depth_reader(
    depth: Recording, indices: NDArray, scale: float | None
) -> Callable[[int], NDArray | None]:
    if depth.unit == "grey levels":
        raise InputError(
            f"depth: {depth.source} has 8 bits, so it is a visualisation of depth; "
            "give 16-bit PNG or TIFF frames, or an array"
        )
    if scale is None:
        sample = depth.frames[len(depth.frames) // 2]
        valid = sample[sample > 0]
        in_metres = sample.dtype.kind == "f" and valid.size and np.median(valid) < _MAX_DEPTH_METRES
        scale = 1000 if in_metres else 1
    frames, factor = get_uncached_frames(depth.frames), np.float32(scale)
    return lambda k: None if indices[k] < 0 else frames[indices[k]].astype(np.float32) * factor


def resize_depth(depth: NDArray | None, shape: tuple[int, ...]) -> NDArray | None:
    """Resize `depth` to the `shape` of the colour frame that it is registered to."""
    if depth is None or depth.shape == shape[:2]:
        return depth
    if not has_same_aspect_ratio(depth.shape, shape):
        raise InputError(
            f"depth: frames of {depth.shape[1]}×{depth.shape[0]} pixels cannot be registered to "
            f"colour frames of {shape[1]}×{shape[0]}; export the depth aligned to colour"
        )
    return cv2.resize(depth, shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)


def has_same_aspect_ratio(shape: tuple[int, ...], other_shape: tuple[int, ...]) -> bool:
    return abs(shape[0] * other_shape[1] / (shape[1] * other_shape[0]) - 1) < _MAX_ASPECT_ERROR


def find_nearest_indices(times: NDArray, query_times: NDArray) -> NDArray:
    """Return the index of the nearest of the increasing `times` to each of `query_times`."""
    return np.searchsorted((times[1:] + times[:-1]) / 2, query_times)


def prefetch_items(items: Iterator[Item]) -> Iterator[Item]:
    """Yield `items`, computing each on a worker thread while the previous one is in use."""
    with ThreadPoolExecutor(1) as worker:
        future = worker.submit(next, items, None)
        while (item := future.result()) is not None:
            future = worker.submit(next, items, None)
            yield item
