"""The visible-light photo that a FLIR JPEG embeds."""

import math
import struct
from io import BytesIO
from os import PathLike
from pathlib import Path

import numpy as np

from undersight.core.errors import FormatError, InputError
from undersight.core.limits import check_shape
from undersight.io.formats.binary import open_source
from undersight.io.formats.flir.jpeg import read_embedded_block
from undersight.io.formats.flir.pixels import locate_image
from undersight.io.formats.flir.records import (
    ALIGNMENT,
    IMAGE_HEADER_BYTES,
    PHOTO,
    RAW,
    get_record_byte_order,
    read_block,
)

_MAX_SCALE = 16
_ZOOM_RANGE = (0.5, 50)
_MAX_PHOTO_PIXELS = 50_000_000


def read_photo(path: str | PathLike[str], scale: int | None = 1) -> np.ndarray:
    """Read the photo inside a FLIR radiometric JPEG, cropped and resized to the thermal grid.

    The alignment is the camera's (ExifTool's Real2IR, OffsetX and OffsetY), so parallax remains at
    distances other than the one it was set for.

    Parameters
    ----------
    path : the JPEG.
    scale : photo pixels per thermal pixel, from 1 to 16. With 1, ``photo[r, c]`` shows what
        ``frames[0, r, c]`` measures. None selects the value nearest to the photo's resolution.

    Returns
    -------
    uint8 RGB of shape (rows × scale, columns × scale, 3), black outside the photo.

    Raises
    ------
    InputError : ``scale`` is invalid, or the file has no photo or a damaged one.
    """
    from PIL import Image

    if scale is not None and not (isinstance(scale, int | np.integer) and 1 <= scale <= _MAX_SCALE):
        raise InputError(f"scale must be an integer from 1 to {_MAX_SCALE}, but got {scale}")
    with open_source(Path(path)) as file:
        source = read_embedded_block(file)
    records = read_block(source, 0).records
    if not {PHOTO, RAW, ALIGNMENT} <= records.keys():
        missing_part = "alignment for its photo" if PHOTO in records else "photo"
        raise InputError(f"{path}: the camera stored no {missing_part} in this file")
    rows, columns = locate_image(source, records[RAW]).shape
    zoom, x_offset, y_offset = source.unpack_fields(
        "<f2h", records[ALIGNMENT].offset, "the photo's alignment"
    )
    _, offset, length = records[PHOTO]
    record = source.read_exactly(offset, max(length, IMAGE_HEADER_BYTES), "the photo")
    width, height = struct.unpack_from(f"{get_record_byte_order(record)}2H", record, 2)
    # The thermal view spans 1 / zoom of the photo's width.
    half_width = width / zoom / 2 if _ZOOM_RANGE[0] < zoom < _ZOOM_RANGE[1] else 0
    half_height = half_width * rows / columns
    if not 1 <= half_width * half_height * 4 <= _MAX_PHOTO_PIXELS:
        raise FormatError(path, f"damaged: a photo of {width}×{height} pixels at zoom {zoom:.3g}")
    scale = scale or min(max(1, round(2 * half_width / columns)), _MAX_SCALE)
    check_shape((1, rows * scale, columns * scale), path)
    x, y = width / 2 + x_offset, height / 2 + y_offset
    box = (x - half_width, y - half_height, x + half_width, y + half_height)
    left, top = math.floor(box[0]), math.floor(box[1])
    try:
        photo = Image.open(BytesIO(record[IMAGE_HEADER_BYTES:]), formats=("JPEG", "PNG"))
        if photo.size != (width, height) or width * height > _MAX_PHOTO_PIXELS:
            raise ValueError("not the size that its record states")
        colours = photo.convert("RGB")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        raise FormatError(path, "damaged: the embedded photo cannot be decoded") from None
    if photo.format == "PNG":  # cameras store Y, Cb and Cr in its channels
        colours = Image.merge("YCbCr", colours.split()).convert("RGB")
    view = colours.crop((left, top, math.ceil(box[2]), math.ceil(box[3])))
    resize_box = (box[0] - left, box[1] - top, box[2] - left, box[3] - top)
    return np.array(
        view.resize((columns * scale, rows * scale), Image.Resampling.LANCZOS, resize_box)
    )
