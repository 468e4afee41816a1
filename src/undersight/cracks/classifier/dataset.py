"""Read a data set with one directory per class, and identify the cracked class."""

import re
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from undersight.core import progress
from undersight.core.errors import InputError, LimitError
from undersight.core.parallel import map_in_threads
from undersight.cracks.classifier.duplicates import FREQUENCY_COUNT, compute_photo_fingerprint
from undersight.cracks.surface import open_surface
from undersight.io import list_photos
from undersight.io.names import format_names

MAX_PHOTOS = 200_000

_IGNORED_WORDS = re.compile(
    r"images?|imgs?|photos?|patch(es)?|samples?|class|concrete|surfaces?|walls?"
)
_DEFECT_PATTERN = r"(crack(s|ed|ing)?|defect(s|ive)?|damaged?)"
_CLASS_PATTERNS = {
    True: re.compile(rf"(with|has)?{_DEFECT_PATTERN}|pos(itives?)?"),
    False: re.compile(
        rf"(no|non|not|un|without){_DEFECT_PATTERN}|{_DEFECT_PATTERN}(free|less)"
        r"|neg(atives?)?|sound|intact|healthy|normal|good|ok"
    ),
}


@dataclass(frozen=True, eq=False)
class PhotoListing:
    """Photos by their paths within ``root``, and whether each is cracked."""

    root: Path
    photos: list[Path]
    cracked: np.ndarray
    warnings: list[str]


def parse_class_name(directory: str) -> bool | None:
    """Return True if a directory name means cracked, False if sound, and None otherwise.

    >>> [parse_class_name(name) for name in ("Positive", "Non-cracked", "no_crack_images", "1")]
    [True, False, False, None]
    """
    words = re.findall(r"[^\W\d_]+", directory.casefold())
    name = "".join(word for word in words if not _IGNORED_WORDS.fullmatch(word))
    return next((key for key, pattern in _CLASS_PATTERNS.items() if pattern.fullmatch(name)), None)


def list_dataset(root: Path, cracked: Sequence[str] = ()) -> PhotoListing:
    """List the photos under ``root``, whose class directories may be at any depth.

    Parameters
    ----------
    cracked : the names of the cracked directories; all others are then sound.

    Raises
    ------
    InputError : ``root`` is no directory, or its two classes cannot be identified.
    """
    if not root.is_dir():
        problem = "a file; unpack it if it is an archive" if root.exists() else "missing"
        raise InputError(
            f"dataset: expected a directory with one directory per class; {root} is {problem}"
        )
    photos = [path.relative_to(root) for path in list_photos([root])]
    if len(photos) > MAX_PHOTOS:
        raise LimitError(f"dataset: {len(photos):,} photos, but the limit is {MAX_PHOTOS:,}")
    unclassified = [photo.name for photo in photos if len(photo.parts) == 1]
    warnings = (
        [f"Skipped, because they are in no class directory: {format_names(unclassified)}."]
        if unclassified
        else []
    )
    photos = [photo for photo in photos if len(photo.parts) > 1]
    directories = list(dict.fromkeys(photo.parent for photo in photos))
    if len(directories) < len(_CLASS_PATTERNS):
        location = f"only {directories[0].as_posix()}" if directories else "no directory"
        raise InputError(
            f"dataset: {root} needs a directory of cracked photos and one of sound photos, "
            f"but has photos in {location}"
        )
    classes = (
        _classify_by_option(directories, cracked) if cracked else _classify_by_name(directories)
    )
    if len(set(classes.values())) < len(_CLASS_PATTERNS) or None in classes.values():
        raise InputError(
            f"dataset: cannot tell which of {format_names(map(Path.as_posix, directories))} are "
            "cracked and which are sound. Rename them to cracked and sound, or name the cracked "
            "ones with cracked (--cracked NAME); all others then count as sound"
        )
    labels = np.array([classes[photo.parent] for photo in photos])
    return PhotoListing(root, photos, labels, warnings)


def _classify_by_option(directories: list[Path], cracked: Sequence[str]) -> dict[Path, bool | None]:
    def is_within(directory: Path, name: str) -> bool:
        return f"/{Path(name).as_posix()}/".casefold() in f"/{directory.as_posix()}/".casefold()

    for name in cracked:
        if not any(is_within(directory, name) for directory in directories):
            valid_names = format_names(directory.as_posix() for directory in directories)
            raise InputError(f"cracked: expected a directory among {valid_names}, but got {name!r}")
    return {
        directory: any(is_within(directory, name) for name in cracked) for directory in directories
    }


def _classify_by_name(directories: list[Path]) -> dict[Path, bool | None]:
    """The deepest directory with a class name decides: ``cracks/sound`` is sound."""
    classes = {
        directory: [parse_class_name(part) for part in reversed(directory.parts)]
        for directory in directories
    }
    return {
        directory: next((x for x in classes[directory] if x is not None), None)
        for directory in directories
    }


def read_dataset(
    listing: PhotoListing, size: int, preprocess_photo: Callable[[np.ndarray], np.ndarray]
) -> tuple[PhotoListing, np.ndarray, np.ndarray]:
    """Return the listing of the readable photos, their preprocessed images and fingerprints.

    The images, uint8 (photos, size, size, 3), are memory-mapped from a temporary file.
    """
    count = len(listing.photos)
    with tempfile.TemporaryFile() as file:
        images = np.memmap(file, np.uint8, "w+", shape=(count, size, size, 3))
    fingerprints = np.empty((count, FREQUENCY_COUNT, FREQUENCY_COUNT), np.float32)
    with progress.track_step("Reading photos", count) as advance:

        def read_photo(index: int) -> str | None:
            try:
                # The image that `find` passes to the model.
                rgb = open_surface(listing.root / listing.photos[index]).get_image()
            except (InputError, OSError) as error:
                return str(error)
            finally:
                advance(1)
            images[index], fingerprints[index] = (
                preprocess_photo(rgb),
                compute_photo_fingerprint(rgb),
            )
            return None

        errors = map_in_threads(read_photo, range(count))
    readable_indices = [index for index, error in enumerate(errors) if error is None]
    warnings = listing.warnings.copy()
    if len(readable_indices) < count:
        warnings.append(
            f"Skipped, because they cannot be read: {format_names(filter(None, errors))}."
        )
        for target, index in enumerate(readable_indices):
            images[target] = images[index]
    photos = [listing.photos[index] for index in readable_indices]
    readable = PhotoListing(listing.root, photos, listing.cracked[readable_indices], warnings)
    return readable, images[: len(readable_indices)], fingerprints[readable_indices]
