"""Photos with a box around each coupon, and their split by test."""

from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import get_args

from undersight.core.errors import InputError
from undersight.core.result import Row
from undersight.core.text import format_count
from undersight.io.labels import Labels, read_labels
from undersight.io.labels.types import Split
from undersight.io.names import format_names
from undersight.learn.splits import split_groups
from undersight.oddy.coupons import CLASSES, StrPath, split_label
from undersight.oddy.file_names import assign_tests
from undersight.oddy.library.rating_tables import read_tests

SPLITS: tuple[Split, ...] = get_args(Split)
_SPLIT_FRACTIONS = (0.7, 0.2, 0.1)  # as in Long et al. (2022)
_MIN_TEST_COUNT = 10


def read_coupon_labels(
    dataset: StrPath | Labels, tests: StrPath | None = None
) -> tuple[Labels, list[str]]:
    """Return the labels reduced to boxes of the nine classes, and each photo's test.

    Raises
    ------
    InputError : no class is a metal with a rating.
    """
    labels = dataset if isinstance(dataset, Labels) else read_labels(dataset)
    classes: dict[str, str | None] = {}
    for name in labels.classes:
        with suppress(InputError):  # a box around a label or a colour target
            metal, rating = split_label(name)
            classes[name] = rating and f"{metal}-{rating}"
    if not any(classes.values()):
        actual = format_names(labels.classes) or "none"
        raise InputError(f"dataset: expected classes such as Cu-U, but got {actual}")
    images, unrated = [], []
    for image in labels.images:
        coupons = [shape for shape in image.shapes if shape.label in classes]
        if all(classes[shape.label] for shape in coupons):
            boxes = [
                replace(shape, label=str(classes[shape.label]), polygons=(), patch=None)
                for shape in coupons
            ]
            images.append(replace(image, shapes=boxes))
        else:  # the unrated coupon would be trained as background
            unrated.append(image.path.name)
    warnings = labels.warnings.copy()
    if others := [name for name in labels.classes if name not in classes]:
        warnings.append(f"Boxes that are not coupons are left out: {format_names(others)}.")
    if unrated:
        warnings.append(f"Photos with an unrated coupon are left out: {format_names(unrated)}.")
    photos = [image.path for image in images]
    test_names = assign_tests(photos, read_tests(Path(tests), photos) if tests else None)
    return Labels(images, list(CLASSES), labels.format, warnings), test_names


def split_by_test(labels: Labels, tests: list[str], seed: int) -> Labels:
    """Assign every photo to a split, with no test in two splits.

    The labels' split is kept if it satisfies that. Otherwise whole tests are assigned, or whole
    groups, such as directories, where there are enough of those.

    Raises
    ------
    InputError : there are too few tests.
    """
    if len(set(tests)) < _MIN_TEST_COUNT:
        raise InputError(
            f"dataset: expected at least {_MIN_TEST_COUNT} tests, but its {len(tests)} photos show "
            f"{len(set(tests))}. With a few dozen photos, use `oddy teach`"
        )
    splits = [image.split or SPLITS[0] for image in labels.images]
    splits_by_test = defaultdict(set)
    for test, split in zip(tests, splits, strict=True):
        splits_by_test[test].add(split)
    groups, warnings = _choose_groups(labels, tests), labels.warnings.copy()
    if leaking := [test for test, names in splits_by_test.items() if len(names) > 1]:
        warnings.append(
            f"The labels' split separates the photos of {format_count(len(leaking), 'test')}, "
            "which would inflate the scores. They were split again, by test."
        )
        splits = [SPLITS[0]] * len(splits)
    # A split that the labels lack is taken from their training photos.
    fractions = [
        fraction if split == SPLITS[0] or split not in splits else 0
        for split, fraction in zip(SPLITS, _SPLIT_FRACTIONS, strict=True)
    ]
    pool = [index for index, split in enumerate(splits) if split == SPLITS[0]]
    frequency = Counter(shape.label for image in labels.images for shape in image.shapes)
    rarest_classes = [
        min((s.label for s in labels.images[k].shapes), key=frequency.__getitem__, default=None)
        for k in pool
    ]
    assignment = split_groups([groups[k] for k in pool], fractions, seed, rarest_classes)
    for split, members in zip(SPLITS, assignment, strict=True):
        for member in members:
            splits[pool[member]] = split
    images = [
        replace(image, split=split, group=group)
        for image, split, group in zip(labels.images, splits, groups, strict=True)
    ]
    for split in SPLITS:
        if not any(image.shapes for image in images if image.split == split):
            raise InputError(f"dataset: too few tests with coupons are left for a {split} split")
    return Labels(images, labels.classes, labels.format, warnings)


def _choose_groups(labels: Labels, tests: list[str]) -> list[str]:
    groups = [image.group or test for image, test in zip(labels.images, tests, strict=True)]
    keeps_tests_whole = len(set(zip(tests, groups, strict=True))) == len(set(tests))
    return groups if keeps_tests_whole and len(set(groups)) >= _MIN_TEST_COUNT else tests


def build_class_rows(labels: Labels) -> list[Row]:
    """Return each class's coupon count, its percentage of all, and its count in each split."""
    counts = Counter((s.label, image.split) for image in labels.images for s in image.shapes)
    totals = Counter(s.label for image in labels.images for s in image.shapes)
    return [
        {"class": name, "coupons": totals[name]}
        | {"share_percent": 100 * totals[name] / totals.total()}
        | {split: counts[name, split] for split in SPLITS}
        for name in CLASSES
    ]
