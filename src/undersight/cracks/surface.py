"""One view of a surface: its photo, its temperatures, or both."""

from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

import cv2
import numpy as np

from undersight.core.errors import FormatError, InputError
from undersight.core.limits import check_shape
from undersight.core.recording import Recording
from undersight.io import read, read_colour, read_photo
from undersight.io.errors import translate_decode_errors
from undersight.io.formats import flir_jpeg, photo
from undersight.io.images import IMAGE_SUFFIXES
from undersight.io.recordings.loader import resolve_existing_path
from undersight.io.recordings.reader import HEAD_BYTES

SurfaceSource = str | PathLike[str] | np.ndarray | Recording
MIN_SIDE_PX = 32
_MAX_SENSOR_SIDE_PX = 1280
_MAX_ASPECT_ERROR = 0.01


@dataclass(eq=False)
class SurfaceView:
    """``photo`` (uint8 RGB) and ``temperatures`` cover the same view; one of them may be None.

    Results are given on a grid of ``shape``: the image as a viewer displays the file.
    """

    name: str
    shape: tuple[int, int]
    photo: np.ndarray | None
    temperatures: np.ndarray | None = None
    unit: str = ""
    pixel_size: float | None = None
    warnings: list[str] = field(default_factory=list)

    def render_thermogram(self) -> np.ndarray:
        """Map the temperatures to uint8 grey, from cold (black) to warm (white)."""
        assert self.temperatures is not None
        low, high = np.nanpercentile(self.temperatures, (0.5, 99.5))
        fractions = np.nan_to_num((self.temperatures - low) / (high - low or 1))
        grey = (255 * np.clip(fractions, 0, 1)).astype(np.uint8)
        return cv2.resize(grey, self.shape[::-1], interpolation=cv2.INTER_CUBIC)

    def get_image(self) -> np.ndarray:
        """Return the photo, or without one the thermogram, as uint8 RGB."""
        if self.photo is None:
            return cv2.cvtColor(self.render_thermogram(), cv2.COLOR_GRAY2RGB)
        return self.photo


def open_surface(source: SurfaceSource) -> SurfaceView:
    """Read a photo, a radiometric JPEG or any other thermal still, or wrap an array.

    Raises
    ------
    InputError : ``source`` is unreadable, has several frames, or has a side below `MIN_SIDE_PX`.
    """
    if isinstance(source, Recording):
        surface = _wrap_recording(source)
    elif isinstance(source, np.ndarray):
        surface = _wrap_array(source)
    else:
        surface = _read_file(resolve_existing_path(source))
    if min(surface.shape) < MIN_SIDE_PX:
        raise InputError(
            f"{surface.name}: {surface.shape[1]}×{surface.shape[0]} pixels are too few to show "
            f"a crack; each side needs at least {MIN_SIDE_PX}"
        )
    return surface


def _wrap_array(pixels: np.ndarray) -> SurfaceView:
    if pixels.dtype != np.uint8 or pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,), (4,)):
        raise InputError(
            f"source: expected uint8 grey or RGB pixels, but got {pixels.dtype} of {pixels.shape}; "
            "give temperatures as undersight.Recording(temperatures)"
        )
    check_shape((1, *pixels.shape[:2]), "source")
    rgb = cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB) if pixels.ndim == 2 else pixels[..., :3]
    return SurfaceView("picture", pixels.shape[:2], np.ascontiguousarray(rgb))


def _read_file(path: Path) -> SurfaceView:
    if path.is_dir():
        raise InputError(f"{path} is a directory; undersight.io.list_photos lists the photos in it")
    try:
        with path.open("rb") as file:
            head = file.read(HEAD_BYTES)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if flir_jpeg.recognises(path, head):
        return _read_radiometric_jpeg(path)
    is_image = photo.recognises(path, head) or path.suffix.lower() in IMAGE_SUFFIXES
    if is_image and not _is_thermal_export(path):
        image = read_colour(path)
        return SurfaceView(path.name, image.shape, image.pixels)
    return _wrap_recording(read(path))


def _is_thermal_export(path: Path) -> bool:
    """Whether the image is grey of more than 8 bits, and no larger than a thermal sensor."""
    from PIL import Image

    try:
        with Image.open(path, formats=("PNG", "TIFF", "PPM")) as image:
            return image.mode.startswith(("I", "F")) and max(image.size) <= _MAX_SENSOR_SIDE_PX
    except (OSError, ValueError, Image.DecompressionBombError):
        return False  # reading it as a photo reports the error


def _wrap_recording(recording: Recording) -> SurfaceView:
    if len(recording.frames) != 1:
        raise InputError(
            f"{recording.source} has {len(recording.frames)} frames, but cracks are found in one "
            "still; `undersight inspect` takes recordings"
        )
    frame = np.asarray(recording.frames[0], np.float32)
    frame = np.where(np.isfinite(frame), frame, np.nan)
    if np.isnan(frame).all():
        raise InputError(f"{recording.source}: no pixel has a value")
    warnings = list(recording.warnings)
    return SurfaceView(
        recording.source, frame.shape, None, frame, recording.unit, recording.pixel_size, warnings
    )


def _read_radiometric_jpeg(path: Path) -> SurfaceView:
    """Of the camera's own rendering, with its logo and scale, only the size is used."""
    from PIL import Image

    surface = _wrap_recording(read(path))
    try:
        surface.photo = read_photo(path, scale=None)
    except FormatError as error:
        surface.warnings.append(f"The embedded photo was left out: {error}")
    except InputError:
        pass  # many cameras store none
    with translate_decode_errors(path, "picture"), Image.open(path) as rendering:
        columns, rows = rendering.size
    if abs(columns * surface.shape[0] / (rows * surface.shape[1]) - 1) < _MAX_ASPECT_ERROR:
        surface.shape = rows, columns
    return surface
