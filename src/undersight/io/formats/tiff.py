"""TIFF images and stacks, with the conventions of ImageJ, OME, GDAL, EXIF and `convert`."""

import json
import logging
import math
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from undersight.core.errors import FormatError, InputError
from undersight.core.frames import Frames
from undersight.core.limits import check_shape
from undersight.core.parallel import map_in_threads
from undersight.core.recording import Recording
from undersight.io.errors import translate_decode_errors
from undersight.io.formats.binary import format_lost_frames
from undersight.io.formats.tiff_metadata import TiffConventions, read_conventions, read_page_exif
from undersight.io.image_files import apply_orientation
from undersight.io.memory_map import map_array
from undersight.io.names import format_names
from undersight.io.recordings.frame_cache import CachedFrames, MappedFrames, convert_to_native_order
from undersight.io.recordings.header import HEADER_KEY, restore_recording
from undersight.io.recordings.image_frames import Greyscale, sample_frame_indices
from undersight.io.recordings.reader import ReadOptions
from undersight.io.recordings.timestamps import compute_frame_times, parse_recorded_time
from undersight.io.recordings.units import convert_to_celsius

NAME = "TIFF"
OPTIONS = ("variable",)

_MIN_IS_WHITE, _MIN_IS_BLACK, _PALETTE = 0, 1, 3  # photometric interpretations
_SEPARATE_PLANES = 2
_ALPHA_SAMPLES = (1, 2)
_MAX_CHANNELS = 4  # more, with no other axis, are frames that a writer labelled by default
_MAX_RAMP_STEP = 32  # in 8-bit levels, between the entries of a colour table that is a display LUT
_TRUNCATED = "the file is truncated and holds no complete frame"

# tifffile logs the damage that is reported here; without a handler, Python would print it too.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


class _PageStack(NamedTuple):
    frames: Frames
    greyscale: Greyscale | None
    expected_count: int = 0
    timestamps: Sequence[float | None] = ()


def recognises(path: Path, head: bytes) -> bool:
    return head[:4] in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


@contextmanager
def _open_tiff(path: Path) -> Iterator[Any]:
    import tifffile

    # OME metadata can name other files, which are never opened.
    with translate_decode_errors(path, "TIFF"), tifffile.TiffFile(path, _multifile=False) as file:
        if not file.pages:
            raise FormatError(path, _TRUNCATED)
        check_shape((1, file.pages.first.imagelength, file.pages.first.imagewidth), path)
        yield file


def is_display_image(path: Path) -> bool:
    """Return whether the first page holds colours, and not measured values."""
    with _open_tiff(path) as file:
        return _has_colours(file.pages.first)


def decode_image(path: Path) -> np.ndarray:
    """Return the upright pixels of the first page."""
    with _open_tiff(path) as file:
        return _decode_page(file.pages.first)


def read_timestamp(path: Path) -> float | None:
    """Return the EXIF capture time in Unix seconds, or None."""
    with _open_tiff(path) as file:
        return parse_recorded_time(read_page_exif(file.pages.first).get("recorded"))


def read(path: Path, options: ReadOptions) -> Recording:
    with _open_tiff(path) as file:
        first = file.pages.first
        description = json.loads(first.description) if first.description.startswith('{"') else {}
        conventions = read_conventions(file)
        shape, axes = description.get("shape", ()), description.get("axes", "")
        if len(axes) == len(shape) and axes.endswith(("YX", "YXS")):
            leading = zip(axes[: axes.index("YX")], shape, strict=False)
            conventions.page_axes = dict(leading) if len(first.shape) == 2 else {}
        page_count = math.prod(shape) // first.size or math.prod(conventions.page_axes.values())
        has_bands = first.samplesperpixel > 1 and not _has_colours(first)
        selection, channel = _select_pages(path, conventions, options)
        if axes in ("YXT", "XYT"):
            array = file.series[0].asarray()
            stack = _PageStack(array.transpose([axes.index(axis) for axis in "TYX"]), None)
        elif has_bands:
            stack = _PageStack(_read_bands(first), None)
        elif _is_contiguous(file, page_count) and _is_in_order(conventions.page_indices):
            stack = _map_pages(path, file, page_count, selection)
        else:
            stack = _index_pages(path, file, page_count, selection, conventions.page_indices)
        metadata, is_integer = read_page_exif(first), first.dtype.kind in "ui"
        stored_dtype = first.dtype
    if HEADER_KEY in description:
        header, times = description[HEADER_KEY], description.get("times")
        recording = restore_recording(path, header, stack.frames, times)
    else:
        greyscale = stack.greyscale or Greyscale([np.empty((0, 0), stored_dtype)])
        recording = greyscale.build_recording(stack.frames, None, metadata)
        _set_times(recording, conventions, channel, stack.timestamps)
        if greyscale.palette is None:
            _calibrate_values(recording, conventions, is_integer)
        recording.pixel_size = conventions.pixel_size
        recording.warnings += conventions.warnings
    if (lost_count := stack.expected_count - len(stack.frames)) > 0:
        recording.warnings.append(format_lost_frames(lost_count, len(stack.frames)))
    return recording


def _select_pages(
    path: Path, conventions: TiffConventions, options: ReadOptions
) -> tuple[slice, int]:
    """Return the planes that form the recording, and the index of their channel."""
    axes = {axis: length for axis, length in conventions.page_axes.items() if length > 1}
    frame_axis = "T" if "T" in axes else next((axis for axis in axes if axis != "C"), None)
    if frame_axis is None and axes.get("C", 0) > _MAX_CHANNELS:
        frame_axis = "C"
    if not axes.keys() - {frame_axis}:
        options.check_supported((), path)
        return slice(None), 0
    planes = np.arange(math.prod(axes.values())).reshape(*axes.values())
    planes = (
        np.moveaxis(planes, list(axes).index(frame_axis), -1) if frame_axis else planes[:, None]
    )
    series = planes.reshape(-1, planes.shape[-1])
    names = [f"channel{number}" for number in range(1, len(series) + 1)]
    stated_names = conventions.channel_names
    labels = stated_names if len(stated_names) == len(names) and all(stated_names) else names
    if options.variable is None:
        channel = 0
        conventions.warnings.append(
            f"The file has {len(names)} channels or slices ({format_names(labels)}), of which "
            "the first was read; --variable selects another."
        )
    elif options.variable in labels + names:
        channel = (labels + names).index(options.variable) % len(names)
    else:
        raise InputError(
            f"{path}: variable must be one of {format_names(labels)}, but got {options.variable}"
        )
    indices = series[channel].tolist()
    step = indices[1] - indices[0] if len(indices) > 1 else 1
    return slice(indices[0], indices[-1] + 1, step), channel


def _set_times(
    recording: Recording,
    conventions: TiffConventions,
    channel: int,
    page_timestamps: Sequence[float | None],
) -> None:
    indices = range(len(recording.frames))
    timestamps = page_timestamps
    if conventions.plane_times:
        timestamps = [conventions.plane_times.get((index, channel)) for index in indices]
    if len(timestamps) > 1:
        recording.times, warnings = compute_frame_times(np.array(timestamps, np.float64))
        recording.warnings += warnings
    if conventions.interval and (recording.times is None or not conventions.plane_times):
        recording.times = np.array(indices) * conventions.interval


def _calibrate_values(recording: Recording, conventions: TiffConventions, is_integer: bool) -> None:
    frames, unit = recording.frames, conventions.unit
    if conventions.lookup_table is not None:
        table, unit = convert_to_celsius(conventions.lookup_table[None, None], unit)
        with np.errstate(over="ignore"):
            lookup = np.asarray(table).astype(np.float32).ravel()
        recording.frames, recording.unit = MappedFrames(frames, lookup.take), unit
        return
    scales = [
        (conventions.gains.get(band, 1.0), conventions.offsets.get(band, 0.0))
        for band in range(len(frames) if conventions.gains or conventions.offsets else 1)
    ]
    is_single_band = max([*conventions.gains, *conventions.offsets], default=0) == 0
    if unit is None and is_integer and scales[0] == (1, 0):
        unit = recording.unit
    invalid_values = conventions.invalid_values
    if is_single_band or len(set(scales)) == 1:
        recording.frames, recording.unit = convert_to_celsius(
            frames, unit, *scales[0], invalid_values
        )
        return
    bands = [
        convert_to_celsius(frames[band : band + 1], unit, *scale, invalid_values)
        for band, scale in enumerate(scales)
    ]
    recording.frames = np.concatenate([np.asarray(band, np.float32) for band, _ in bands])
    recording.unit = bands[0][1]


def _is_in_order(page_indices: list[int] | None) -> bool:
    return page_indices is None or page_indices == list(range(len(page_indices)))


def _is_contiguous(file: Any, page_count: int) -> bool:
    """Return whether the pages' data are consecutive, as tifffile and ImageJ write them."""
    first = file.pages.first
    is_plain = first.ndim == 2 and not _has_colours(first) and _get_orientation(first) == 1
    if page_count < 2 or not is_plain or not first.is_final:
        return False
    try:
        return bool(file.pages[1].dataoffsets[0] == first.dataoffsets[0] + first.nbytes)
    except IndexError:  # the other pages' tags come last, and ImageJ omits them above 4 GB
        return True


def _map_pages(path: Path, file: Any, page_count: int, selection: slice) -> _PageStack:
    first = file.pages.first
    dtype, offset = np.dtype(file.byteorder + first.dtype.char), first.dataoffsets[0]
    complete_count = min(page_count, (path.stat().st_size - offset) // first.nbytes)
    if not range(complete_count)[selection]:
        raise FormatError(path, _TRUNCATED)
    frames = map_array(path, dtype, offset, (complete_count, *first.shape))[selection]
    return _PageStack(convert_to_native_order(frames), None, len(range(page_count)[selection]))


def _has_colours(page: Any) -> bool:
    if page.photometric == _PALETTE:
        if page.parent.is_imagej:
            return False
        steps = abs(np.diff(page.colormap.astype(np.int32) >> 8))
        return bool(steps.max(initial=0) > _MAX_RAMP_STEP)  # else the indices are the data
    if page.samplesperpixel == 1 or page.photometric in (_MIN_IS_WHITE, _MIN_IS_BLACK):
        return False
    # tifffile writes a stack of three or four frames as the colour planes of one page.
    is_stack = page.planarconfig == _SEPARATE_PLANES and page.description.startswith('{"')
    return page.dtype.kind == "u" and page.dtype.itemsize <= 2 and not is_stack


def _get_orientation(page: Any) -> int:
    return int(page.tags.valueof("Orientation", 1))


def _read_bands(page: Any) -> np.ndarray:
    """Return the samples of one page as frames. Where an alpha band is zero, pixels are NaN."""
    bands = np.moveaxis(_decode_page(page), 2, 0)
    if len(bands) == 2 and page.extrasamples and page.extrasamples[0] in _ALPHA_SAMPLES:
        return np.where(bands[1] != 0, bands[:1], np.float32("nan"))
    return bands


def _decode_page(page: Any) -> np.ndarray:
    pixels = page.asarray(maxworkers=1)
    if "S" in page.axes:
        pixels = np.moveaxis(pixels, page.axes.index("S"), -1)
    if page.photometric == _PALETTE and _has_colours(page):
        pixels = (page.colormap.T[pixels.astype(np.intp)] >> 8).astype(np.uint8)
    elif page.photometric == _MIN_IS_WHITE and pixels.dtype == bool:
        pixels = ~pixels  # for measured values, this interpretation is only a display setting
    return apply_orientation(pixels, _get_orientation(page))


def _list_complete_pages(path: Path, file: Any) -> tuple[list[int], list[float | None], int]:
    """Return the offsets and EXIF times of the complete pages, and the number of pages begun."""
    import tifffile

    first, file_size = file.pages.first, path.stat().st_size
    has_times = "recorded" in read_page_exif(first)
    offsets, timestamps, page_count = [], [], 0
    for index in range(len(file.pages)):
        try:
            page = file.pages[index].aspage()
        except (tifffile.TiffFileError, IndexError, struct.error):
            page_count += 1
            break
        if index and (page.is_reduced or page.is_mask):
            continue
        page_count += 1
        ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=False))
        if not 0 < max(ends, default=0) <= file_size:
            break
        if page.shape != first.shape:
            raise FormatError(
                path, f"pages differ in size: page {index + 1} is {page.shape}, not {first.shape}"
            )
        offsets.append(page.offset)
        if has_times:
            timestamps.append(parse_recorded_time(read_page_exif(page).get("recorded")))
    return offsets, timestamps, page_count


def _index_pages(
    path: Path, file: Any, stated_count: int, selection: slice, page_indices: list[int] | None
) -> _PageStack:
    import tifffile

    if page_indices is None:
        offsets, timestamps, page_count = _list_complete_pages(path, file)
    else:
        offsets, timestamps, page_count = [file.pages[i].offset for i in page_indices], [], 0
    offsets, timestamps = offsets[selection], timestamps[selection]
    expected_count = len(range(max(stated_count, page_count))[selection])
    if not offsets:
        raise FormatError(path, _TRUNCATED)

    def parse_page(open_file: Any, index: int) -> Any:
        open_file.filehandle.seek(offsets[index])
        return tifffile.TiffPage(open_file, index)

    sample_indices = sample_frame_indices(len(offsets)) if _has_colours(file.pages.first) else [0]
    samples = [_decode_page(parse_page(file, index)) for index in sample_indices]
    greyscale = Greyscale(samples)
    if len(offsets) == 1:
        return _PageStack(greyscale(samples[0])[None], greyscale, expected_count)

    def decode_frames(start: int, out: np.ndarray) -> None:
        with _open_tiff(path) as open_file:
            open_file.filehandle.set_lock(True)
            pages = [parse_page(open_file, start + index) for index in range(len(out))]
            map_in_threads(
                lambda index: np.copyto(out[index], greyscale(_decode_page(pages[index]))),
                range(len(out)),
            )

    height, width = samples[0].shape[:2]
    frames = CachedFrames((len(offsets), height, width), greyscale.dtype, decode_frames)
    return _PageStack(frames, greyscale, expected_count, timestamps)
