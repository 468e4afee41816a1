"""Short content hashes that identify a model's training images, under any file name.

Model cards store them, so the hash function must not change.
"""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from undersight.io.labels.types import LabelledImage
from undersight.io.recordings.frame_files import list_frame_files
from undersight.learn.model_card import ModelCard

CARD_KEY = "fingerprints"  # in the card's `training`
_SAMPLE_BYTES = 2**16


def compute_fingerprint(path: Path) -> str:
    """Hash the start, middle and end of a file, or of a directory's middle frame."""
    if path.is_dir():
        frame_paths = list_frame_files(path, None)[0]
        path = frame_paths[len(frame_paths) // 2]
    size = path.stat().st_size
    digest = hashlib.sha256(str(size).encode())
    with path.open("rb") as file:
        for start in sorted({0, size // 2, max(0, size - _SAMPLE_BYTES)}):
            file.seek(start)
            digest.update(file.read(_SAMPLE_BYTES))
    return digest.hexdigest()[:12]


def record_splits(
    train: Sequence[LabelledImage], validation: Sequence[LabelledImage]
) -> dict[str, dict[str, str]]:
    """Return the entry of a card's ``training`` that `find_training_splits` reads."""
    splits = {"validation": validation, "train": train}
    return {
        CARD_KEY: {
            split: " ".join(compute_fingerprint(image.path) for image in images)
            for split, images in splits.items()
        }
    }


def find_training_splits(card: ModelCard) -> dict[str, str] | None:
    """Return the split of each fingerprint; None if the card has no such record."""
    splits = card.training.get(CARD_KEY)
    if not isinstance(splits, dict):
        return None
    return {
        fingerprint: split
        for split in ("validation", "train")
        for fingerprint in str(splits.get(split)).split()
    }
