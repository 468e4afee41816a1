"""Infer the role and the split of a data set's files and directories from their names."""

import re
import unicodedata
from functools import lru_cache
from pathlib import PurePosixPath

from undersight.io.labels.types import Split

PathParts = tuple[str, ...]

_LABEL_WORDS = (
    r"masks?|msks?|label(s|l?ed|me)?|lbls?|annots?|annotat(ed|ions?)|anns?|gts?|seg|segmentations?"
    r"|ground|truth|groundtruth"
)
_IMAGE_WORDS = (
    r"images?|imgs?|jpegimages|photos?|pictures?|frames?|recordings?|thermograms?|originals?"
)
_FILLER_WORDS = (
    r"data|dataset|sets?|raw|class|obj(ect)?|jpe?g|png|npy|json|xml|txt|yolo|voc|coco|via|20[012]\d"
)
_SPLITS: dict[str, Split] = {
    "train": "train",
    "training": "train",
    "val": "validation",
    "valid": "validation",
    "validation": "validation",
    "test": "test",
    "testing": "test",
}
# Words that state a role only next to a split, as in train_lab: "lab" alone can be a laboratory.
_SPLIT_ROLES = {
    **dict.fromkeys(("lab", "labs", "target", "targets", "y"), "label"),
    **dict.fromkeys(("input", "inputs", "x"), "image"),
}
_LABEL_WORD = re.compile(_LABEL_WORDS)
_IMAGE_WORD = re.compile(_IMAGE_WORDS)
_GENERIC_WORD = re.compile("|".join([_LABEL_WORDS, _IMAGE_WORDS, _FILLER_WORDS, *_SPLITS]))
_JOINED_SPLIT = re.compile(rf"^({'|'.join(_SPLITS)})(?=({_LABEL_WORDS}|{_IMAGE_WORDS}|set)$)")
_ANNOTATED_WORD = re.compile(r"annotated|labell?ed|labelme")
_VISUALIZATION_WORD = re.compile(r"visuali[sz]ations?|viz|overlays?|previews?")
_NEGATIVE_NAME = re.compile(
    r"good|ok|sound|intact|negatives?|backgrounds?|(no|non) defects?|defect free"
)


def normalize_name(name: str) -> str:
    """Case-fold ``name`` and compose its accents, which macOS stores decomposed."""
    return unicodedata.normalize("NFC", name).casefold()


@lru_cache(4096)
def split_words(name: str) -> tuple[str, ...]:
    """Split a name into normalised words and numbers.

    >>> split_words("train2017"), split_words("annotatedData"), split_words("valannot")
    (('train', '2017'), ('annotated', 'data'), ('val', 'annot'))
    >>> split_words("train_lab")
    ('train', 'label')
    """
    spaced = _JOINED_SPLIT.sub(r"\1 ", normalize_name(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)))
    words = re.findall(r"\d+|[^\W\d_]+", spaced)
    if len(words) == 2 and any(word in _SPLITS for word in words):
        return tuple(_SPLIT_ROLES.get(word, word) for word in words)
    return tuple(words)


def split_path(path: str) -> PathParts:
    """Split a POSIX or Windows path, dropping drives, parent references and hidden parts.

    >>> split_path(r"C:\\Users\\..\\.ssh\\photo.png")
    ('Users', 'photo.png')
    """
    parts = re.split(r"[/\\]", re.sub(r"[\x00-\x1f]", "", path))
    return tuple(part for part in map(str.strip, parts) if part[:1] not in "." and ":" not in part)


def get_stem(name: str) -> str:
    """Return a file name without its last suffix."""
    return PurePosixPath(name).stem


def get_base_name(stem: str) -> str:
    """Return the words that the stems of an image and its mask have in common.

    >>> get_base_name("img_007"), get_base_name("007_mask")
    ('007', '007')
    """
    return " ".join(
        word
        for word in split_words(stem)
        if not (_LABEL_WORD.fullmatch(word) or _IMAGE_WORD.fullmatch(word))
    )


def is_label_name(name: str) -> bool:
    """Return whether ``name`` contains a word such as "mask" or "annotations"."""
    return any(map(_LABEL_WORD.fullmatch, split_words(name)))


def is_image_name(name: str) -> bool:
    """Return whether ``name`` contains a word such as "images" or "frames"."""
    return any(map(_IMAGE_WORD.fullmatch, split_words(name)))


def is_annotated_name(name: str) -> bool:
    """Return whether ``name`` contains a word such as "annotated", which can describe images."""
    return any(map(_ANNOTATED_WORD.fullmatch, split_words(name)))


def is_visualization_name(name: str) -> bool:
    """Return whether ``name`` marks labels that were rendered for viewing."""
    return any(map(_VISUALIZATION_WORD.fullmatch, split_words(name)))


def is_negative_name(name: str) -> bool:
    """Return whether a directory named ``name`` holds images without objects."""
    return bool(_NEGATIVE_NAME.fullmatch(" ".join(split_words(name))))


@lru_cache(4096)
def is_label_directory(directories: PathParts) -> bool:
    """Return whether the innermost directory that is named for images or labels holds labels."""
    names = (name for name in reversed(directories) if is_label_name(name) or is_image_name(name))
    return is_label_name(next(names, ""))


@lru_cache(4096)
def is_generic_name(name: str) -> bool:
    """Return whether a directory name only states a file type or a split, as ``train_images``."""
    words = split_words(name)
    return all(map(_GENERIC_WORD.fullmatch, words)) and not all(map(str.isdigit, words))


@lru_cache(4096)
def get_specific_parts(directories: PathParts) -> PathParts:
    """Return the non-generic directory names, which an image and its labels have in common."""
    return tuple(normalize_name(name) for name in directories if not is_generic_name(name))


def parse_split(name: str) -> Split | None:
    """Return the split that ``name`` mentions, if it mentions exactly one."""
    splits = {_SPLITS[word] for word in split_words(name) if word in _SPLITS}
    return splits.pop() if len(splits) == 1 else None


@lru_cache(4096)
def get_directory_split(directories: PathParts) -> Split | None:
    """Return the split of the innermost generic directory; ``flash_test`` has none."""
    splits = (parse_split(name) for name in reversed(directories) if is_generic_name(name))
    return next(filter(None, splits), None)


def get_prefix_split(names: PathParts) -> Split | None:
    """Return the split that the first such name begins with, as in ``train_panels``."""
    splits = (_SPLITS.get(word) for name in names for word in split_words(name)[:1])
    return next(filter(None, splits), None)
