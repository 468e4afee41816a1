"""Assembly of a recording from FFF blocks."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from undersight.core.errors import FormatError, InputError, LimitError
from undersight.core.limits import MAX_FRAMES, check_shape
from undersight.core.recording import Recording
from undersight.io.formats.binary import (
    ByteSource,
    build_metadata,
    convert_counts,
    decode_frames,
    format_lost_frames,
)
from undersight.io.formats.flir.camera import CameraRecord, FlirCalibration
from undersight.io.formats.flir.pixels import RawImage, is_byte_swapped, locate_image, read_counts
from undersight.io.formats.flir.radiometry import CountConverter, build_converter
from undersight.io.formats.flir.records import (
    CAMERA,
    PHOTO,
    RAW,
    TAIL_BYTES,
    find_next_block,
    read_block,
)
from undersight.io.recordings.reader import ReadOptions
from undersight.io.recordings.timestamps import compute_frame_times

_MAX_CONSECUTIVE_DAMAGED = 1000
# A block that ends past the file and is this many times the previous one has a damaged directory.
_MAX_BLOCK_GROWTH = 4


class _FffFrame(NamedTuple):
    image: RawImage
    converter: CountConverter | None
    timestamp: float


def read_recording(
    reopen: Callable[[], AbstractContextManager[ByteSource]],
    options: ReadOptions,
    first_only: bool = False,
) -> Recording:
    """Read all blocks of the source that ``reopen`` opens, in °C if they are calibrated."""
    with reopen() as source:
        frames, camera, lost_count = _index_frames(source, options, first_only)
        first_counts = read_counts(source, frames[0].image)
        has_photo = PHOTO in read_block(source, 0).records
    if needs_swap := is_byte_swapped(first_counts):
        first_counts = first_counts.byteswap()

    def decode_frame(index: int, out: np.ndarray) -> int:
        image, converter, _ = frames[index]
        counts = first_counts
        if index:
            with reopen() as source:
                counts = read_counts(source, image)
            counts = counts.byteswap() if needs_swap else counts
        return convert_counts(counts, converter.to_celsius if converter else np.asarray, out)

    planck, atmosphere, scene = camera.get_calibration()
    scene = scene.apply_overrides(options.get_scene_overrides())
    metadata = camera.get_metadata() | ({"has_photo": True} if has_photo else {})
    times, warnings = compute_frame_times([frame.timestamp for frame in frames], camera.frame_rate)
    if lost_count:
        warnings.append(format_lost_frames(lost_count, len(frames)))
    is_calibrated = frames[0].converter is not None
    if is_calibrated:
        metadata |= build_metadata(**scene._asdict())
        warnings += scene.check_ranges() + _check_count_range(camera, first_counts)
    else:
        calibration = FlirCalibration(planck, atmosphere, scene)
        warnings.append(describe_missing_calibration(calibration, options, source.path))
    shape = (len(frames), *frames[0].image.shape)
    check_shape(shape, source.path)
    decoded = decode_frames(shape, decode_frame, warnings)
    return Recording(decoded, times, "°C" if is_calibrated else "counts", None, metadata, warnings)


def _index_frames(
    source: ByteSource, options: ReadOptions, first_only: bool
) -> tuple[list[_FffFrame], CameraRecord, int]:
    """Return the complete frames, the first one's camera record, and the number of lost frames."""
    overrides = options.get_scene_overrides()

    @lru_cache(16)
    def get_converter(calibration: FlirCalibration) -> CountConverter | None:
        planck, atmosphere, scene = calibration
        return build_converter(planck, atmosphere, scene.apply_overrides(overrides))

    frames: list[_FffFrame] = []
    first_camera = None
    position = stride = lost_count = consecutive_damaged = 0
    while position < source.size and len(frames) <= MAX_FRAMES and not (first_only and frames):
        is_last = False
        try:
            block = read_block(source, position)
            is_last = source.size <= block.end < position + _MAX_BLOCK_GROWTH * stride
            if not first_only:
                source.require_range(position, block.end - position - TAIL_BYTES, "a frame")
            if RAW in block.records:
                image = locate_image(source, block.records[RAW])
                camera = CameraRecord(source, block.records.get(CAMERA))
                if frames and CAMERA not in block.records:
                    converter = frames[-1].converter
                else:
                    converter = get_converter(camera.get_calibration())
                if first_camera is None or (
                    converter and not get_converter(first_camera.get_calibration())
                ):
                    first_camera = camera
                frames.append(_FffFrame(image, converter, camera.timestamp))
            elif frames:
                lost_count += 1
        except (FormatError, LimitError):
            if not frames:
                raise
            # Uncompressed blocks have equal lengths, so those after a damaged one can be found.
            consecutive_damaged += 1
            lost_count += 1
            position += stride
            if is_last:
                break
            if consecutive_damaged == _MAX_CONSECUTIVE_DAMAGED:
                lost_count += max(0, source.size - position) // stride
                break
        else:
            next_position = find_next_block(source, block)
            position, stride, consecutive_damaged = next_position, next_position - position, 0
    if first_camera is None:
        raise FormatError(source.path, "a FLIR file that holds no thermal image")
    kept = [frame for frame in frames if frame.converter] or frames
    kept = [frame for frame in kept if frame.image.shape == kept[0].image.shape]
    return kept, first_camera, lost_count + len(frames) - len(kept)


def describe_missing_calibration(
    calibration: FlirCalibration | None, options: ReadOptions, path: Path
) -> str:
    """Return the warning for a file that stays in counts. With overrides, raise `InputError`."""
    if calibration is None or not calibration.planck.is_valid:
        options.check_supported((), path)
        return "The FLIR file holds no calibration, so the values are counts and not °C."
    scene = build_metadata(**calibration.scene._asdict())
    settings = ", ".join(f"{name.replace('_', ' ')} {value:g}" for name, value in scene.items())
    if options.get_scene_overrides():
        raise InputError(f"{path}: no temperature follows from {settings}; check these values")
    return (
        f"The file's settings are implausible ({settings}), so the values are counts and not °C. "
        "Override the wrong one, for instance with --emissivity."
    )


def _check_count_range(camera: CameraRecord, counts: np.ndarray) -> list[str]:
    low, high = camera.count_range
    if low >= high or low <= counts.min() <= counts.max() <= high:
        return []
    outside_count = np.count_nonzero((counts > high) | ((counts < low) & (counts > 0)))
    if not outside_count:
        return []
    return [
        f"{outside_count:,} of the first frame's {counts.size:,} pixels are outside the range "
        "that the camera was calibrated for; their temperatures are extrapolated."
    ]
