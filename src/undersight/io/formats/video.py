"""Ordinary video, through PyAV, at its native bit depth."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from undersight.core.errors import FormatError
from undersight.core.limits import check_shape
from undersight.core.recording import Recording
from undersight.io.formats.binary import format_lost_frames
from undersight.io.recordings.frame_cache import CachedFrames
from undersight.io.recordings.image_frames import Greyscale, sample_frame_indices
from undersight.io.recordings.reader import ReadOptions
from undersight.io.times import find_clock_seconds

NAME = "video"

# The demuxer is always named: FFmpeg's own probing also accepts playlists, which can name any URL.
_DEMUXER_SIGNATURES = {
    "mov": rb".{4}(ftyp(?!hei|mif1|avif)|moov|mdat|wide)",
    "avi": rb"RIFF.{4}AVI ",
    "matroska": rb"\x1aE\xdf\xa3",
    "asf": rb"0&\xb2u",
    "mpeg": rb"\0\0\x01\xba",
    "gif": rb"GIF8",
}
_SIGNATURE_BYTES = 16
_PALETTE_SAMPLE_COUNT = 4
_MAX_ROUNDING_ERROR_S = 0.002  # containers round timestamps to milliseconds
_MIN_MISSING_FRAMES = 1.5  # between the last frame's end and the stated duration
_MAX_GREY_CHANNEL_DIFFERENCE = 2  # in 8-bit levels
_ADVICE = (
    "A video holds {unit}, not temperatures, and its times are those of playback: give fps "
    "if the camera ran at another rate. For °C, export SEQ, CSQ or CSV from the camera's software."
)


class _PacketIndex(NamedTuple):
    timestamps: list[int]  # sorted, in the stream's time base
    lost_count: int


def recognises(path: Path, head: bytes) -> bool:
    return _find_demuxer(head) is not None


def _find_demuxer(head: bytes) -> str | None:
    signatures = _DEMUXER_SIGNATURES.items()
    return next((name for name, pattern in signatures if re.match(pattern, head, re.DOTALL)), None)


@contextmanager
def _open_stream(path: Path) -> Iterator[tuple[Any, Any]]:
    """Yield the container and its video stream."""
    import av

    try:
        with path.open("rb") as file:
            demuxer = _find_demuxer(file.read(_SIGNATURE_BYTES))
        url = f"file:{path.resolve()}"
        with av.open(url, format=demuxer or "mov") as container:
            stream = container.streams.best("video")
            if stream is None or stream.codec_context is None:
                raise FormatError(path, "it has no video stream, or its codec is unknown")
            stream.codec_context.thread_type = "AUTO"
            yield container, stream
    except (av.FFmpegError, OSError) as error:
        problem = f"the video is truncated or damaged ({error.strerror}); export it again"
        raise FormatError(path, problem) from None


def _iter_frames(path: Path) -> Iterator[Any]:
    with _open_stream(path) as (container, stream):
        yield from container.decode(stream)


def read(path: Path, options: ReadOptions) -> Recording:
    path = path.absolute()
    with _open_stream(path) as (container, stream):
        timestamps, lost_count = _index_packets(container, stream)
        time_base, rate = (
            float(stream.time_base),
            float(stream.average_rate or stream.guessed_rate or 0),
        )
        samples = _decode_samples(container, stream, timestamps)
        is_index_exact = bool(samples) and _is_tail_decodable(container, stream, timestamps)
    if not is_index_exact:  # some packets are not frames
        timestamps, samples = _decode_timestamps(path, timestamps)
    if not timestamps:
        raise FormatError(path, "the video is truncated or its codec is unknown: no frame decodes")
    convert_frame = _FrameConverter(samples)
    images = [convert_frame(sample) for sample in samples]
    greyscale = Greyscale([image for image in images if image.shape == images[0].shape])
    height, width = images[0].shape[:2]
    shape = (len(timestamps), height, width)
    check_shape(shape, path)
    decoder, position = _iter_frames(path), 0

    def decode_frames(start: int, out: np.ndarray) -> None:
        nonlocal decoder, position
        if start < position:  # seeking is not exact in every container
            decoder, position = _iter_frames(path), 0
        skip_count, position = start - position, shape[0] + 1  # an error forces a reopen
        video_frames = islice(decoder, skip_count, None)
        for index, frame in enumerate(out, start):
            if (video_frame := next(video_frames, None)) is None:
                raise FormatError(path, f"the video is damaged at frame {index + 1}")
            image = convert_frame(video_frame)
            if image.shape[:2] != frame.shape:
                raise FormatError(path, f"the frame size changes at frame {index + 1}")
            frame[:] = greyscale(image)
        position = start + len(out)

    frames = CachedFrames(shape, greyscale.dtype, decode_frames, sequential=True)
    times = _compute_times(np.array(timestamps) * time_base, rate)
    recording = greyscale.build_recording(frames, times, {})
    recording.warnings.insert(0, _ADVICE.format(unit=greyscale.unit.replace("unknown", "numbers")))
    if lost_count:
        recording.warnings.append(format_lost_frames(lost_count, len(frames)))
    return recording


def read_images_at(path: Path, indices: Iterable[int]) -> Iterator[np.ndarray]:
    """Yield the frames at the increasing ``indices`` as upright uint8 RGB.

    Raises
    ------
    FormatError : a frame cannot be decoded.
    """
    from av.video.reformatter import VideoReformatter

    decoder, position, reformatter = _iter_frames(path), 0, VideoReformatter()
    for index in indices:
        if (frame := next(islice(decoder, max(index - position, 0), None), None)) is None:
            raise FormatError(path, f"the video is damaged at frame {index + 1}")
        position = index + 1
        image = reformatter.reformat(frame, format="rgb24").to_ndarray()
        yield np.ascontiguousarray(np.rot90(image, round(frame.rotation / 90)))


class _FrameConverter:
    """Converts decoded frames to arrays: grey as stored, and colour as RGB of 8 or 16 bits."""

    def __init__(self, samples: list[Any]) -> None:
        from av.video.reformatter import VideoReformatter

        self._reformatter, pixel_format = VideoReformatter(), samples[0].format
        bit_depth = max(component.bits for component in pixel_format.components)
        self._rgb_format = "rgb48le" if bit_depth > 8 else "rgb24"
        self._plane_dtype = None
        is_grey = re.fullmatch(r"gray(f32|9|1\d)?([bl]e)?", pixel_format.name)
        is_deep_planar = re.fullmatch(r"(yuva?\d+|gbra?)p(9|1\d)[bl]e", pixel_format.name)
        if is_grey or (is_deep_planar and all(map(self._is_grey, samples))):
            type_code = "f4" if "f32" in pixel_format.name else "u2" if bit_depth > 8 else "u1"
            self._plane_dtype = np.dtype((">" if pixel_format.is_big_endian else "<") + type_code)

    def _is_grey(self, frame: Any) -> bool:
        image = self._reformatter.reformat(frame, format="rgb24").to_ndarray()
        return bool(np.ptp(image, axis=2).max() <= _MAX_GREY_CHANNEL_DIFFERENCE)

    def __call__(self, frame: Any) -> np.ndarray:
        if (dtype := self._plane_dtype) is None:
            image = self._reformatter.reformat(frame, format=self._rgb_format).to_ndarray()
        else:
            plane = frame.planes[0]
            if plane.line_size < 0:  # a bottom-up bitmap
                image = frame.to_ndarray()
            else:
                strides = (plane.line_size, dtype.itemsize)
                image = np.ndarray((plane.height, plane.width), dtype, plane, 0, strides)
            image = image.astype(dtype.newbyteorder("="), copy=False)
        return np.rot90(image, round(frame.rotation / 90))


def _get_timestamp(item: Any) -> int | None:
    return item.dts if item.pts is None else item.pts


def _index_packets(container: Any, stream: Any) -> _PacketIndex:
    """List the frames that are present and displayed, without decoding them."""
    import av

    timestamps: list[int] = []
    last_duration, is_last_corrupt = 0, False
    with suppress(av.FFmpegError):
        for packet in container.demux(stream):
            if packet.size and not packet.is_discard:  # an edit list discards packets
                timestamp = _get_timestamp(packet)
                timestamps.append(max(timestamps, default=0) if timestamp is None else timestamp)
                last_duration, is_last_corrupt = packet.duration or 0, packet.is_corrupt
    lost_count = 0
    if len(timestamps) > 1:
        step = float(np.median(np.diff(sorted(timestamps)))) or 1
        end = max(timestamps) + max(last_duration, step)
        missing = (_get_stated_end(container, stream) - end) / step
        lost_count = round(missing) if missing > _MIN_MISSING_FRAMES else 0
        if is_last_corrupt:  # a decoder would invent the missing part
            timestamps.pop()
            lost_count += 1
    return _PacketIndex(sorted(timestamps), lost_count)


def _get_stated_end(container: Any, stream: Any) -> float:
    """Return the end of the stream according to the headers, in its time base, or 0."""
    name = container.format.name
    if name == "avi":
        return stream.frames
    if "mov" in name:
        return (stream.start_time or 0) + (stream.duration or 0)
    if "matroska" not in name:
        return 0
    seconds = find_clock_seconds(stream.metadata.get("DURATION", ""))
    if seconds is None and len(container.streams) == 1:
        seconds = (container.duration or 0) / 1e6
    return (seconds or 0) / float(stream.time_base)


def _decode_samples(container: Any, stream: Any, timestamps: list[int]) -> list[Any]:
    """Decode the first frame and a few key frames. Return [] if the first is not as indexed."""
    import av

    samples: list[Any] = []
    with suppress(av.FFmpegError, StopIteration):
        for index in sample_frame_indices(
            len(timestamps), _PALETTE_SAMPLE_COUNT if timestamps else 0
        ):
            container.seek(timestamps[index], stream=stream)
            samples.append(next(container.decode(stream)))
    return samples if samples and _get_timestamp(samples[0]) == timestamps[0] else []


def _is_tail_decodable(container: Any, stream: Any, timestamps: list[int]) -> bool:
    """Return whether the packets after the last key frame decode to the indexed frames."""
    import av

    with suppress(av.FFmpegError):
        container.seek(timestamps[-1], stream=stream)
        decoded = [_get_timestamp(frame) for frame in container.decode(stream)]
        decoded = [value for value in decoded if value is None or value <= timestamps[-1]]
        return bool(decoded) and decoded == timestamps[-len(decoded) :]
    return False


def _decode_timestamps(path: Path, packet_timestamps: list[int]) -> tuple[list[int], list[Any]]:
    """Decode the whole video. Return the timestamps of its frames, and sample frames."""
    timestamps: list[int] = []
    samples = []
    sample_indices = sample_frame_indices(max(len(packet_timestamps), 1), _PALETTE_SAMPLE_COUNT)
    with suppress(FormatError):
        for index, frame in enumerate(islice(_iter_frames(path), len(packet_timestamps))):
            timestamps.append(_get_timestamp(frame) or 0)
            if index in sample_indices:
                samples.append(frame)
    return (packet_timestamps if len(timestamps) == len(packet_timestamps) else timestamps), samples


def _compute_times(seconds: np.ndarray, rate: float) -> np.ndarray | None:
    times = seconds - seconds[0]
    is_increasing = bool((np.diff(times) > 0).all())
    if not rate > 0:
        return times if is_increasing else None
    even_times = np.arange(len(times)) / rate
    is_uneven = abs(times - even_times).max() > _MAX_ROUNDING_ERROR_S
    return times if is_increasing and is_uneven else even_times
