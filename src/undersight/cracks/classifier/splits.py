"""Split labelled photos so that no photo has a duplicate in another part."""

from dataclasses import dataclass

import numpy as np

from undersight.cracks.classifier.duplicates import group_duplicates
from undersight.learn.splits import split_groups

SPLIT_FRACTIONS = (0.7, 0.1, 0.2)


@dataclass(frozen=True, eq=False)
class PhotoSplit:
    """The indices of the photos in each part, and for every photo the first of its copies."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray
    groups: np.ndarray

    def get_parts(self) -> dict[str, np.ndarray]:
        """Return the photo indices by part name."""
        return {"train": self.train, "validation": self.validation, "test": self.test}

    def list_part_names(self) -> list[str]:
        """List the part name of each photo."""
        names = {index: name for name, part in self.get_parts().items() for index in part.tolist()}
        return [names[index] for index in range(len(names))]


def split_photos(fingerprints: np.ndarray, cracked: np.ndarray, seed: int = 0) -> PhotoSplit:
    """Split each class into 70% for training, 10% for validation and 20% for testing.

    ``fingerprints`` is a stack from ``compute_photo_fingerprint``; ``cracked`` is bool.

    >>> from undersight.cracks.classifier.duplicates import compute_photo_fingerprint
    >>> photos = np.random.default_rng(0).integers(0, 256, (20, 64, 64, 3), np.uint8)
    >>> fingerprints = np.stack([*map(compute_photo_fingerprint, photos)])
    >>> split = split_photos(fingerprints, np.arange(20) < 10)
    >>> len(split.train), len(split.validation), len(split.test)
    (14, 2, 4)
    """
    groups = group_duplicates(fingerprints)
    parts = split_groups(groups.tolist(), SPLIT_FRACTIONS, seed, cracked.tolist())
    train, validation, test = (np.array(part, int) for part in parts)
    return PhotoSplit(train, validation, test, groups)
