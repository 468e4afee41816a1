"""The size of an image or recording, from its header."""

from pathlib import Path

from undersight.core.limits import check_shape
from undersight.io.errors import translate_decode_errors
from undersight.io.labels.types import Size
from undersight.io.recordings.loader import read

ANNOTATABLE_SUFFIXES = (
    ".jpg",
    ".jpeg",
    ".jpe",
    ".png",
    ".bmp",
    ".webp",
)  # labelling tools open these
_EXIF_ORIENTATION_TAG = 274
_TRANSPOSED_ORIENTATIONS = (5, 6, 7, 8)


def read_image_size(path: Path) -> Size:
    """Return (rows, columns) after EXIF orientation; for a radiometric JPEG, of its photo."""
    from PIL import Image

    if path.suffix.lower() not in ANNOTATABLE_SUFFIXES or path.is_dir():
        return _read_frame_size(path)
    with translate_decode_errors(path, "image"), Image.open(path) as image:
        check_shape((1, image.height, image.width), path)
        orientation = image.getexif().get(_EXIF_ORIENTATION_TAG) if "exif" in image.info else None
        return image.size if orientation in _TRANSPOSED_ORIENTATIONS else image.size[::-1]


def _read_frame_size(path: Path) -> Size:
    _, rows, columns = read(path).frames.shape
    return rows, columns


def has_size(path: Path, size: Size) -> bool:
    """Return whether the image, or the temperature grid inside it, has ``size``."""
    return read_image_size(path) == size or _read_frame_size(path) == size
