"""The array files of a result: label images, preview images and maps."""

from pathlib import Path

import cv2
import numpy as np

from undersight.core.errors import FormatError, InputError
from undersight.core.limits import MAX_FINDINGS
from undersight.core.maps import Maps
from undersight.io.errors import get_internal_dataset
from undersight.io.storage.versioning import check_format

MAPS_FORMAT = 1
_MAX_LOSSLESS_PIXELS = (
    20_000  # a picture this small is shown enlarged, where JPEG's blocks would show
)
_JPEG_QUALITY = 88


def encode_image(pixels: np.ndarray) -> tuple[str, bytes]:
    """Encode a grey or RGB image for display. Returns its format ("png" or "jpeg") and bytes."""
    bgr = pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    if pixels.shape[0] * pixels.shape[1] <= _MAX_LOSSLESS_PIXELS:
        return "png", cv2.imencode(".png", bgr)[1].tobytes()
    return "jpeg", cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1].tobytes()


def write_preview_image(directory: Path, stem: str, pixels: np.ndarray) -> str:
    """Write an image for display, and return its file name."""
    image_format, content = encode_image(pixels)
    name = f"{stem}.{image_format.replace('jpeg', 'jpg')}"
    (directory / name).write_bytes(content)
    return name


def read_preview_image(path: Path) -> np.ndarray:
    """Read an image from `write_preview_image` as uint8 RGB."""
    return _decode_image(path, "RGB")


def write_label_image(path: Path, labels: np.ndarray) -> None:
    """Write (rows, columns) integer ids as a 16-bit PNG."""
    is_integer_image = labels.ndim == 2 and labels.size and labels.dtype.kind in "bui"
    if not is_integer_image or labels.min() < 0 or labels.max() > MAX_FINDINGS:
        raise InputError(
            f"{path.stem} must be (rows, columns) of integers from 0 to {MAX_FINDINGS:,}"
        )
    # OpenCV cannot open non-ASCII paths on Windows.
    path.write_bytes(cv2.imencode(".png", labels.astype(np.uint16, copy=False))[1].tobytes())


def read_label_image(path: Path) -> np.ndarray:
    """Read an image from `write_label_image` as uint16."""
    labels = _decode_image(path, None)
    if labels.ndim != 2:
        raise FormatError(path, "it is a colour image, but labels are one integer per pixel")
    return labels.astype(np.uint16)


def write_maps(path: Path, maps: Maps) -> None:
    """Write ``maps`` as HDF5."""
    from undersight.io.hdf5_output import create_hdf5_file

    with create_hdf5_file(path) as file:
        file.attrs["format"] = MAPS_FORMAT
        file["images"] = maps.images
        file["names"], file["units"] = list(maps.names), list(maps.units)


def read_maps(path: Path) -> Maps:
    """Read a file from `write_maps`."""
    import h5py

    try:
        with h5py.File(path, "r") as file:
            check_format(path, np.asarray(file.attrs.get("format")).item(), MAPS_FORMAT)
            names, units = (
                list(get_internal_dataset(path, file[name]).asstr()) for name in ("names", "units")
            )
            return Maps(get_internal_dataset(path, file["images"])[()], names, units)
    except (OSError, KeyError):
        raise FormatError(path, "it is missing or damaged") from None


def _decode_image(path: Path, mode: str | None) -> np.ndarray:
    from PIL import Image

    try:
        with Image.open(path, formats=["PNG", "JPEG"] if mode else ["PNG"]) as image:
            return np.array(image.convert(mode) if mode else image)
    except (OSError, SyntaxError, Image.DecompressionBombError):
        raise FormatError(path, "it is missing or damaged") from None
