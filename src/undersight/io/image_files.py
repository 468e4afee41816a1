"""Opening, orienting and scaling of image files."""

import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from undersight.core.errors import FormatError, InputError, LimitError
from undersight.core.limits import MAX_FRAME_PIXELS, check_shape
from undersight.io.errors import translate_decode_errors

if TYPE_CHECKING:
    from PIL.Image import Image as PillowImage

EXIF_ORIENTATION_TAG = 274

_PHOTO_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "PPM")
_TRANSPOSING_ORIENTATIONS = (5, 6, 7, 8)


@dataclass(eq=False)
class Photo:
    """Upright uint8 RGB ``pixels``, possibly downscaled, and the full image's (rows, columns)."""

    pixels: np.ndarray
    shape: tuple[int, int]


@contextmanager
def open_image(path: Path, formats: Sequence[str] = _PHOTO_FORMATS) -> Iterator["PillowImage"]:
    """Open ``path`` with Pillow, under this project's size limit in place of Pillow's.

    Raises
    ------
    FormatError : the file has none of the ``formats``, or is damaged.
    LimitError : the image has more than ``MAX_FRAME_PIXELS`` pixels.
    """
    from PIL import Image, UnidentifiedImageError

    warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
    with translate_decode_errors(path, "image"):
        try:
            image = Image.open(path, formats=list(formats))
        except UnidentifiedImageError:
            problem = "not a JPEG, PNG, TIFF, BMP, WebP, PGM or PPM image, or a truncated one"
            raise FormatError(path, f"{problem}; export it as one of those") from None
        except Image.DecompressionBombError:
            limit = f"the limit is {MAX_FRAME_PIXELS:,} pixels per frame"
            raise LimitError(f"{path}: the image is too large; {limit}") from None
        with image:
            check_shape((1, image.height, image.width), path)
            yield image


def apply_orientation(image: np.ndarray, orientation: int | None) -> np.ndarray:
    """Return a view of a (rows, columns, ...) image with its EXIF ``orientation`` applied."""
    if orientation in _TRANSPOSING_ORIENTATIONS:
        image = image.swapaxes(0, 1)
    row_step = -1 if orientation in (3, 4, 7, 8) else 1
    column_step = -1 if orientation in (2, 3, 6, 7) else 1
    return image[::row_step, ::column_step]


def read_colour(path: str | os.PathLike[str], max_side: int | None = None) -> Photo:
    """Read a photo as a viewer displays it.

    Parameters
    ----------
    path : a JPEG, PNG, TIFF, BMP, WebP, PGM or PPM file. Grey above 8 bits is stretched to 8 bits.
    max_side : the maximum width and height of the returned pixels.

    Returns
    -------
    The RGB pixels with EXIF orientation applied, and the size before downscaling.

    Raises
    ------
    InputError : the file is missing, damaged, too large or of another format.
    """
    path = Path(path).expanduser()
    if not path.is_file():
        raise InputError(
            f"{path} is a directory, not a photo" if path.is_dir() else f"{path}: no such file"
        )
    with open_image(path) as image:
        width, height = image.size
        if image.format == "TIFF":  # Pillow applies their orientation itself
            pixels = _convert_to_rgb8(image)
            return Photo(downscale_image(pixels, max_side), pixels.shape[:2])
        orientation = image.getexif().get(EXIF_ORIENTATION_TAG)
        if max_side and (scale := max_side / max(height, width)) < 1:
            image.draft("RGB", (max(1, int(width * scale)), max(1, int(height * scale))))
        pixels = apply_orientation(downscale_image(_convert_to_rgb8(image), max_side), orientation)
    is_transposed = orientation in _TRANSPOSING_ORIENTATIONS
    shape = (width, height) if is_transposed else (height, width)
    return Photo(np.ascontiguousarray(pixels), shape)


def _convert_to_rgb8(image: "PillowImage") -> np.ndarray:
    import cv2

    if image.mode.startswith(("I", "F")):  # Pillow would clip these at 255
        levels = np.nan_to_num(np.asarray(image, np.float32), posinf=0, neginf=0)
        levels -= levels.min()
        grey = cv2.convertScaleAbs(levels, alpha=255 / (float(levels.max()) or 1))
        return cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB)
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def downscale_image(pixels: np.ndarray, max_side: int | None) -> np.ndarray:
    """Return ``pixels`` scaled down to at most ``max_side`` in width and height.

    >>> downscale_image(np.zeros((40, 60, 3), np.uint8), 30).shape
    (20, 30, 3)
    """
    import cv2

    height, width = pixels.shape[:2]
    if not max_side or max(height, width) <= max_side:
        return pixels
    size = [max(1, round(length * max_side / max(height, width))) for length in (width, height)]
    while pixels.shape[1] >= 2 * size[0] and pixels.shape[0] >= 2 * size[1]:
        # Exact halving is many times faster than INTER_AREA with an arbitrary factor.
        half_size = pixels.shape[1] // 2, pixels.shape[0] // 2
        pixels = cv2.resize(pixels, half_size, interpolation=cv2.INTER_LINEAR)
    return cv2.resize(pixels, size, interpolation=cv2.INTER_LINEAR)
