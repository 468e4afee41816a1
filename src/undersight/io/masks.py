"""Reading of masks and label images."""

from os import PathLike

import numpy as np

from undersight.core.errors import FormatError, InputError
from undersight.io.formats import photo, tiff
from undersight.io.recordings.loader import read, resolve_existing_path
from undersight.io.recordings.registry import find_reader


def read_mask(path: str | PathLike[str]) -> np.ndarray:
    """Read a mask or a label image.

    Parameters
    ----------
    path : a PNG, TIFF, NPY or any other file of one frame.

    Returns
    -------
    (rows, columns) integers, 0 outside. Grey levels and palette indices are kept. In a colour
    image, black and transparent pixels are 0 and the other colours are numbered from 1. A JPEG,
    whose edges are blurred, is thresholded to 0 and 1.

    Raises
    ------
    InputError : the file is missing or damaged, or has several frames or non-integer values.

    Examples
    --------
    >>> file = getfixture("tmp_path") / "mask.npy"
    >>> np.save(file, np.eye(2, dtype=bool))
    >>> read_mask(file)
    array([[1, 0],
           [0, 1]], dtype=uint8)
    """
    path = resolve_existing_path(path)
    if path.is_dir():
        raise InputError(f"{path}: a mask must be a file, but this is a directory")
    _, reader = find_reader(path)
    if reader is photo:
        pixels = photo.decode_image(path, indices=True)
        with path.open("rb") as file:
            is_jpeg = file.read(2) == b"\xff\xd8"
        if is_jpeg:
            mask = np.atleast_3d(pixels).max(axis=2) > pixels.max() / 2
        else:
            mask = _convert_colours_to_labels(pixels)
    elif reader is tiff and tiff.is_display_image(path):
        mask = _convert_colours_to_labels(tiff.decode_image(path))
    else:
        frames = read(path).frames
        if len(frames) > 1:
            raise FormatError(path, f"a mask is one image, but this has {len(frames)} frames")
        mask = np.nan_to_num(frames[0])
    if mask.dtype.kind == "f":
        if (mask != np.round(mask)).any() or abs(mask).max() > np.iinfo(np.int32).max - 1:
            raise FormatError(path, "a mask must hold 32-bit integers, 0 outside")
        return mask.astype(np.int32)
    return np.array(mask, np.uint8 if mask.dtype == bool else mask.dtype)


def _convert_colours_to_labels(pixels: np.ndarray) -> np.ndarray:
    if pixels.ndim == 2:
        return pixels
    if pixels.shape[2] in (2, 4):
        pixels, opaque = pixels[..., :-1], pixels[..., -1] > 0
        if not pixels[opaque].any() and not opaque.all():  # black on a transparent layer
            return opaque
        pixels = np.where(opaque[..., None], pixels, 0)
    if (pixels == pixels[..., :1]).all():
        return pixels[..., 0]
    codes = pixels.astype(np.int64) @ (1 << 16 * np.arange(pixels.shape[2]))
    return np.searchsorted(np.union1d(codes, 0), codes).astype(np.int32)
