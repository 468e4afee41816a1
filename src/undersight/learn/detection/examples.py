"""A labelled data set, split and held in memory at the network's resolution."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

import cv2
import numpy as np

from undersight.core import progress
from undersight.core.errors import InputError, LimitError
from undersight.core.text import format_count
from undersight.io.labels import shapes
from undersight.io.labels.types import LabelledImage, Labels, Shape
from undersight.learn.detection import fingerprints
from undersight.learn.detection.images import (
    ImageScaling,
    measure_channels,
    resize_frame,
    standardize_frame,
)
from undersight.learn.detection.layout import choose_scaling
from undersight.learn.detection.sources import (
    is_colour_image,
    is_cooling_recording,
    is_plain_image,
    prepare_frames,
)
from undersight.learn.splits import split_groups

ItemT = TypeVar("ItemT")

MAX_BYTES = 6 * 2**30
VALIDATION_FRACTION = 0.15
_FRAMES_PER_RECORDING = 16
_PROBED_IMAGE_COUNT = 24  # these decide between colour and grey, and the contrast
_MIN_COLOUR_FRACTION = 0.5  # of the probed images
_MAX_CONTRAST = 10.0  # so that training on noise-free drawings does not suppress real images
_MAX_MASK_SIDE = 96
_FULL_MASK = np.full((_MAX_MASK_SIDE, _MAX_MASK_SIDE), 255, np.uint8)
# An object with only a box is modelled as the inscribed octagon, so rotation enlarges it little.
_OCTAGON = np.array([[1, 0], [3, 0], [4, 1], [4, 3], [3, 4], [1, 4], [0, 3], [0, 1]]) / 4


@dataclass(frozen=True, eq=False)
class Target:
    """An object at the network's resolution: its convex hull, and a mask that spans ``box``."""

    class_index: int
    box: np.ndarray
    hull: np.ndarray
    mask: np.ndarray


@dataclass(eq=False)
class TrainingExample:
    """``pixels`` is uint8 RGB or standardised. ``shapes`` are in the source's ``size``."""

    pixels: np.ndarray
    targets: list[Target]
    shapes: list[Shape]
    size: tuple[int, int]

    @property
    def boxes(self) -> np.ndarray:
        return np.array([target.box for target in self.targets]).reshape(-1, 4)

    def standardize_pixels(self) -> np.ndarray:
        """Return the pixels as the network takes them."""
        return standardize_frame(self.pixels, 1) if self.pixels.dtype == np.uint8 else self.pixels


@dataclass(eq=False)
class DetectionDataset:
    """Both splits, and the pre-processing that inference must repeat."""

    train: list[TrainingExample]
    validation: list[TrainingExample]
    is_colour: bool
    scaling: ImageScaling
    min_contrast: float
    has_recordings: bool
    fingerprints: dict[str, dict[str, str]]
    warnings: list[str] = field(default_factory=list)


def choose_input(labels: Labels) -> str:
    """Return "maps" if possible: unlike frames, they separate defects from a surface pattern."""
    images = [image for image in labels.images if image.split != "test"]
    return "maps" if images and all(is_cooling_recording(image.path) for image in images) else "raw"


def load_examples(
    labels: Labels, input: str, size: int | None, seed: int, detail: int = 0
) -> DetectionDataset:
    """Split and read all images that are not test images. See `Recipe` for ``size`` and ``detail``.

    Raises InputError if no training image has an object, and LimitError above `MAX_BYTES`.
    """
    train, validation, warnings = split_images(labels.images, seed)
    is_colour = input == "raw" and bool(
        np.mean([is_colour_image(image.path) for image in _subsample_items(train)])
        >= _MIN_COLOUR_FRACTION
    )
    train, validation = (list(map(_resolve_size, images)) for images in (train, validation))
    boxes = [
        np.array([shape.box for shape in _get_objects(image)]).reshape(-1, 4) for image in train
    ]
    scaling = choose_scaling([image.size or (0, 0) for image in train], boxes, size, detail)

    training_examples: list[TrainingExample] = []
    validation_examples: list[TrainingExample] = []
    byte_count = 0
    with progress.track_step("Reading the images", len(train) + len(validation)) as advance:
        for examples, images in ((training_examples, train), (validation_examples, validation)):
            for image in images:
                new_examples = _read_examples(image, labels.classes, input, is_colour, scaling)
                examples += new_examples
                byte_count += sum(example.pixels.nbytes for example in new_examples)
                if byte_count > MAX_BYTES:
                    raise LimitError(
                        f"dataset: its images need more than {MAX_BYTES // 2**30} GB at the "
                        "network's resolution; use a smaller --size, or fewer images"
                    )
                advance(1)

    min_contrast = 1.0
    if not is_colour:
        statistics = [
            measure_channels(example.pixels) for example in _subsample_items(training_examples)
        ]
        ratios = [np.median(sigma / (noise + 1e-12)) for _, sigma, noise in statistics]
        min_contrast = float(np.clip(np.median(ratios), 1, _MAX_CONTRAST))
        for example in (*training_examples, *validation_examples):
            example.pixels = standardize_frame(example.pixels, min_contrast)
    return DetectionDataset(
        train=training_examples,
        validation=validation_examples or training_examples,
        is_colour=is_colour,
        scaling=scaling,
        min_contrast=min_contrast,
        has_recordings=input == "maps" or len(training_examples) > 2 * len(train),
        fingerprints=fingerprints.record_splits(train, validation),
        warnings=warnings,
    )


def split_images(
    images: Sequence[LabelledImage], seed: int
) -> tuple[list[LabelledImage], list[LabelledImage], list[str]]:
    """Return the training images, the validation images, and warnings.

    The labels' own split is kept. Otherwise whole groups are held out; with one labelled group,
    single images; and with one labelled image, none. Images without a group that have identical
    boxes are frames of one specimen, and form a group.
    """
    pool = [image for image in images if image.split in (None, "train")]
    declared_validation = [image for image in images if image.split == "validation"]
    if not any(map(_get_objects, pool)):
        raise InputError(
            f"dataset: no object is labelled in its {format_count(len(pool), 'training image')}"
        )
    if any(map(_get_objects, declared_validation)):
        return pool, declared_validation, []
    frequencies = Counter(shape.label for image in pool for shape in _get_objects(image))
    rarest_labels = [
        min(
            (shape.label for shape in _get_objects(image)),
            key=frequencies.__getitem__,
            default=None,
        )
        for image in pool
    ]
    specimens = [
        image.group or frozenset(shape.box for shape in image.shapes) or image.path
        for image in pool
    ]
    leakage_warning = (
        "Too few specimens are labelled to hold one out, so the validation and training images "
        "show the same ones. The model will do worse on other specimens."
    )
    fractions = (1 - VALIDATION_FRACTION, VALIDATION_FRACTION)
    for groups, warnings in ((specimens, []), (range(len(pool)), [leakage_warning])):
        positive_groups = {
            group for group, image in zip(groups, pool, strict=True) if _get_objects(image)
        }
        # Negatives are split separately, so that both splits get labelled objects.
        train, validation = [], []
        for is_positive in (True, False):
            members = [
                i for i, group in enumerate(groups) if (group in positive_groups) == is_positive
            ]
            parts = split_groups(
                [groups[i] for i in members], fractions, seed, [rarest_labels[i] for i in members]
            )
            train += [pool[members[i]] for i in parts[0]]
            validation += [pool[members[i]] for i in parts[1]]
        training_labels = {shape.label for image in train for shape in _get_objects(image)}
        if any(map(_get_objects, validation)) and training_labels == set(frequencies):
            return train, validation + declared_validation, warnings
    no_validation_warning = (
        "Too few images are labelled to hold any out, so the scores are those of the training "
        "images. They do not predict the accuracy on new ones."
    )
    return pool, [], [no_validation_warning]


def _get_objects(image: LabelledImage) -> list[Shape]:
    return [shape for shape in image.shapes if not shape.crowd]


def _subsample_items(items: list[ItemT]) -> list[ItemT]:
    return items[:: 1 + len(items) // _PROBED_IMAGE_COUNT]


def _resolve_size(image: LabelledImage) -> LabelledImage:
    """Scale the labels to the data: those of a radiometric JPEG are drawn on its larger photo."""
    is_jpeg = image.path.suffix.lower() in (".jpg", ".jpeg")
    if image.size and (not is_jpeg or is_plain_image(image.path)):
        return image
    size = prepare_frames(image.path, "raw", False, 1).size
    if image.size and image.size != size:
        resized = [shapes.resize_shape(shape, image.size, size) for shape in image.shapes]
        image = replace(image, shapes=resized)
    return replace(image, size=size)


def _read_examples(
    image: LabelledImage, classes: list[str], input: str, is_colour: bool, scaling: ImageScaling
) -> list[TrainingExample]:
    assert image.size is not None
    size = scaling.compute_sizes(image.size)[0]
    scale = np.divide(size, image.size)[::-1]
    targets = [_build_target(shape, classes, image.size, scale) for shape in _get_objects(image)]
    frames = prepare_frames(
        image.path, input, is_colour, _FRAMES_PER_RECORDING, 2 * max(size)
    ).frames
    return [
        TrainingExample(resize_frame(frame, size), targets, image.shapes, image.size)
        for frame in frames
    ]


def _build_target(
    shape: Shape, classes: list[str], size: tuple[int, int], scale: np.ndarray
) -> Target:
    box = np.array(shape.box, float)
    mask: np.ndarray = _FULL_MASK
    hull = box[:2] + _OCTAGON * (box[2:] - box[:2])
    if shape.has_outline and (crop := shape.crop(size))[1].any():
        (rows, columns), pixels = crop
        box = np.array([columns.start, rows.start, columns.stop, rows.stop], float)
        mask = pixels.astype(np.uint8) * 255
        # The hull is of the pixel corners, which need one more row and column.
        corners = cv2.dilate(np.pad(mask, (0, 1)), np.ones((2, 2), np.uint8))
        hull = cv2.convexHull(cv2.findNonZero(corners)).reshape(-1, 2) + box[:2]
        if max(mask.shape) > _MAX_MASK_SIDE:
            reduced_size = np.minimum(mask.shape, _MAX_MASK_SIDE)[::-1].tolist()
            mask = cv2.resize(mask, reduced_size, interpolation=cv2.INTER_AREA)
    return Target(classes.index(shape.label), box * np.tile(scale, 2), hull * scale, mask)
