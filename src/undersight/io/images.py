"""The interface to photos: listing, reading, scaling and encoding."""

import os
from collections.abc import Iterable
from pathlib import Path

from undersight.core.errors import InputError
from undersight.io.image_files import Photo, downscale_image, read_colour
from undersight.io.names import make_natural_sort_key
from undersight.io.recordings.frame_files import IGNORED_FILES
from undersight.io.storage.arrays import encode_image
from undersight.io.storage.output_directory import list_written_files

__all__ = [
    "IMAGE_SUFFIXES",
    "Photo",
    "downscale_image",
    "encode_image",
    "list_photos",
    "read_colour",
]

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".png", ".tif", ".tiff", ".bmp", ".webp", ".pgm", ".ppm")
# Listed as well, so that a batch reports them as failed instead of skipping them silently.
_UNSUPPORTED_SUFFIXES = (".heic", ".heif")


def list_photos(paths: Iterable[str | os.PathLike[str]]) -> list[Path]:
    """List photos, without duplicates, hidden files or the results of earlier runs.

    Parameters
    ----------
    paths : files, which are returned as they are, and directories, which are searched recursively.

    Returns
    -------
    The files, in natural order within each directory.

    Raises
    ------
    InputError : a directory holds no photos.
    """
    photos_by_real_path: dict[str, Path] = {}
    for path in (Path(path).expanduser() for path in paths):
        photos = _find_photos(path) if path.is_dir() else [path]
        if not photos:
            raise InputError(f"{path} holds no photos (JPEG, PNG, TIFF, BMP, WebP, PGM or PPM)")
        for photo in photos:
            photos_by_real_path.setdefault(os.path.realpath(photo), photo)
    return list(photos_by_real_path.values())


def _find_photos(root: Path) -> list[Path]:
    photos: list[Path] = []
    for directory, subdirectories, names in os.walk(root):
        subdirectories[:] = sorted(
            (name for name in subdirectories if not IGNORED_FILES.fullmatch(name)),
            key=make_natural_sort_key,
        )
        result_files = list_written_files(Path(directory), "result")
        photos += [
            Path(directory, name)
            for name in sorted(names, key=make_natural_sort_key)
            if name.lower().endswith(IMAGE_SUFFIXES + _UNSUPPORTED_SUFFIXES)
            and not IGNORED_FILES.fullmatch(name)
            and name not in result_files
        ]
    return photos
