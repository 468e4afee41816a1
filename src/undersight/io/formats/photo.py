"""Images without temperatures: JPEG, PNG, BMP, WebP, PGM and PPM, and animated PNG and WebP."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from undersight.core.limits import check_shape
from undersight.core.recording import Recording
from undersight.io.formats.exif import parse_exif_fields
from undersight.io.image_files import EXIF_ORIENTATION_TAG, apply_orientation, open_image
from undersight.io.recordings.frame_cache import CachedFrames
from undersight.io.recordings.image_frames import Greyscale, sample_frame_indices
from undersight.io.recordings.reader import ReadOptions
from undersight.io.recordings.timestamps import parse_recorded_time

if TYPE_CHECKING:
    from PIL.Image import Image as PillowImage

NAME = "picture"

_SIGNATURE = re.compile(
    rb"\xff\xd8\xff|\x89PNG|BM.{4}\0{4}|RIFF.{4}WEBP|P[2356]\s+[#\d]", re.DOTALL
)
_PNM_MAXIMUM = re.compile(rb"P[25](?:(?:\s|#[^\r\n]*[\r\n])+(\d+)(?=[\s#])){3}")
_ARRAY_MODES = ("L", "LA", "RGB", "RGBA", "F", "I", "I;16", "I;16B")
_MAKE_TAG, _MODEL_TAG, _EXIF_DIRECTORY_TAG = 271, 272, 34665
_CAPTURE_TIME_TAGS = (36867, 37521, 36881)
_PNG_BIT_DEPTH_OFFSET = 24
_HEADER_BYTES = 4096
_THERMAL_CAMERA_MAKE = re.compile(
    r"hikmicro|infiray|infisense|topdon|fluke|testo|uni-t|guide|seek|optris|autel|thermapp", re.I
)
_EXPORT_ADVICE = "For °C, export a radiometric JPEG, SEQ or CSV from the camera's software."


def recognises(path: Path, head: bytes) -> bool:
    return bool(_SIGNATURE.match(head))


def read(path: Path, options: ReadOptions) -> Recording:
    with open_image(path) as image:
        metadata = read_exif(image)
        if image.format in ("PNG", "WEBP") and getattr(image, "n_frames", 1) > 1:
            return _read_animation(path, image, metadata)
        pixels = _decode_pixels(path, image)
    greyscale = Greyscale([pixels])
    recording = greyscale.build_recording(greyscale(pixels), None, metadata)
    if _THERMAL_CAMERA_MAKE.search(str(metadata.get("camera"))):
        description = (
            f"This image from a {metadata['camera']} may hold temperatures in a layout that "
            "Undersight does not read"
        )
    else:
        description = "This is a plain picture with no temperatures in it"
    if greyscale.unit == "grey levels":
        recording.warnings.insert(
            0, f"{description}, so its grey levels are used. {_EXPORT_ADVICE}"
        )
    return recording


def is_display_image(path: Path) -> bool:
    """Return True: every file of this reader may be in false colour."""
    return True


def decode_image(path: Path, *, indices: bool = False) -> np.ndarray:
    """Return the upright pixels, (rows, columns) or (rows, columns, channels), at full bit depth.

    With ``indices``, an image with a colour table gives its indices instead of their colours.
    """
    with open_image(path) as image:
        return _decode_pixels(path, image, indices)


def read_exif_header(path: Path) -> dict[str, object]:
    """Return the metadata ``camera`` and ``recorded`` from EXIF, without decoding pixels."""
    with open_image(path) as image:
        return read_exif(image)


def read_timestamp(path: Path) -> float | None:
    """Return the EXIF capture time in Unix seconds, or None."""
    return parse_recorded_time(read_exif_header(path).get("recorded"))


def read_exif(image: "PillowImage") -> dict[str, object]:
    """Return the metadata ``camera`` and ``recorded`` of an open image."""
    if "exif" not in image.info:
        return {}
    exif = image.getexif()
    capture_time = map(exif.get_ifd(_EXIF_DIRECTORY_TAG).get, _CAPTURE_TIME_TAGS)
    return parse_exif_fields(exif.get(_MAKE_TAG), exif.get(_MODEL_TAG), *capture_time)


def _read_header(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEADER_BYTES)


def _decode_pixels(path: Path, image: "PillowImage", indices: bool = False) -> np.ndarray:
    is_colour_png = image.format == "PNG" and image.mode in ("RGB", "RGBA")
    is_still = getattr(image, "n_frames", 1) == 1
    if is_colour_png and is_still and _read_header(path)[_PNG_BIT_DEPTH_OFFSET] == 16:
        import imagecodecs  # Pillow would keep only the upper 8 bits

        pixels = imagecodecs.png_decode(path.read_bytes())
    elif image.mode in _ARRAY_MODES or (image.mode == "P" and indices):
        pixels = np.asarray(image)
    else:
        pixels = np.asarray(image.convert("RGB"))
    if image.format == "PPM" and (match := _PNM_MAXIMUM.match(_read_header(path))):
        # Pillow stretches the samples from the stated maximum to the range of the dtype.
        dtype = np.dtype(np.uint8 if image.mode == "L" else np.uint16)
        scale = int(match[1]) / (256**dtype.itemsize - 1)
        pixels = (pixels if scale == 1 else np.rint(pixels * scale)).astype(dtype, copy=False)
    return apply_orientation(pixels, image.getexif().get(EXIF_ORIENTATION_TAG))


def _read_animation(path: Path, image: "PillowImage", metadata: dict[str, object]) -> Recording:
    first_index = 1 if image.info.get("default_image") else 0  # a poster outside the animation
    frame_count = getattr(image, "n_frames", 1) - first_index
    check_shape((frame_count, image.height, image.width), path)
    sample_indices, samples, durations = sample_frame_indices(frame_count), [], []
    for index in range(frame_count):  # each frame is composed on top of the previous one
        image.seek(first_index + index)
        image.load()
        durations.append(image.info.get("duration", 0) / 1000)
        if index in sample_indices:
            samples.append(_decode_pixels(path, image))
    greyscale = Greyscale(samples)

    def decode_frames(start: int, out: np.ndarray) -> None:
        with open_image(path) as animation:
            for index, frame in enumerate(out, first_index + start):
                animation.seek(index)
                frame[:] = greyscale(_decode_pixels(path, animation))

    height, width = samples[0].shape[:2]
    shape = (frame_count, height, width)
    frames = CachedFrames(shape, greyscale.dtype, decode_frames, sequential=True)
    times = np.cumsum([0, *durations[:-1]]) if min(durations) > 0 else None
    recording = greyscale.build_recording(frames, times, metadata)
    recording.warnings.insert(
        0,
        f"An animation holds {greyscale.unit}, not temperatures, and its times are those of "
        f"playback: give fps if the camera ran at another rate. {_EXPORT_ADVICE}",
    )
    return recording
