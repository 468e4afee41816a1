"""The agreement of detected with true regions, by instance and by pixel."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from undersight.core.errors import InputError


@dataclass(frozen=True)
class InstanceMatch:
    """The ids of a detected and a true instance, and their intersection over union."""

    found: int
    true: int
    iou: float


@dataclass(frozen=True)
class PixelScores:
    """True positives, false positives and false negatives. They add up over images.

    A ratio with a zero denominator is None.
    """

    hits: int = 0
    false: int = 0
    missed: int = 0

    def __add__(self, other: "PixelScores") -> "PixelScores":
        return PixelScores(
            self.hits + other.hits, self.false + other.false, self.missed + other.missed
        )

    @property
    def precision(self) -> float | None:
        return compute_fraction(self.hits, self.false)

    @property
    def recall(self) -> float | None:
        return compute_fraction(self.hits, self.missed)

    @property
    def f(self) -> float | None:
        """The harmonic mean of precision and recall."""
        return compute_fraction(2 * self.hits, self.false + self.missed)


def pixel_scores(found: ArrayLike, truth: ArrayLike) -> PixelScores:
    """Compare two masks of the same shape, in which 0 is the background.

    To exclude pixels, index both first: ``pixel_scores(found[valid], truth[valid])``.

    >>> scores = pixel_scores([[1, 1, 1, 1, 0]], [[0, 0, 0, 2, 2]])
    >>> scores.precision, scores.recall, round(scores.f, 3)
    (0.25, 0.5, 0.333)
    """
    detected_mask, true_mask = (labels != 0 for labels in validate_label_images(found, truth))
    hits = int(np.count_nonzero(detected_mask & true_mask))
    return PixelScores(hits, int(detected_mask.sum()) - hits, int(true_mask.sum()) - hits)


def compute_overlaps(found: ArrayLike, truth: ArrayLike) -> list[InstanceMatch]:
    """Return every pair of a detected and a true instance that overlap, highest IoU first.

    Both are label images of one shape: 0, or an instance's id.

    >>> compute_overlaps([[1, 1, 1, 1, 0]], [[7, 7, 7, 2, 2]])
    [InstanceMatch(found=1, true=7, iou=0.75), InstanceMatch(found=1, true=2, iou=0.2)]
    """
    found, truth = validate_label_images(found, truth)
    is_foreground = (found != 0) | (truth != 0)
    (found_ids, found_indices, found_areas), (true_ids, true_indices, true_areas) = (
        np.unique(labels[is_foreground], return_inverse=True, return_counts=True)
        for labels in (found, truth)
    )
    pairs, intersections = np.unique(
        found_indices * len(true_ids) + true_indices, return_counts=True
    )
    rows, columns = np.divmod(pairs, len(true_ids))
    ious = intersections / (found_areas[rows] + true_areas[columns] - intersections)
    matches = [
        InstanceMatch(int(found_id), int(true_id), float(iou))
        for found_id, true_id, iou in zip(found_ids[rows], true_ids[columns], ious, strict=True)
        if found_id and true_id
    ]
    return sorted(matches, key=lambda match: -match.iou)


def match_instances(found: ArrayLike, truth: ArrayLike, iou: float = 0.5) -> list[InstanceMatch]:
    """Match detected and true instances one to one, at an IoU of at least ``iou``.

    The matching is greedy. From an IoU of 0.5 it is also maximal, because the instances of a label
    image are disjoint. Raises InputError for invalid label images.

    >>> match_instances([[1, 1, 1, 1, 0]], [[7, 7, 7, 2, 2]])
    [InstanceMatch(found=1, true=7, iou=0.75)]
    """
    if not 0 <= iou <= 1:
        raise InputError(f"iou must be from 0 to 1, but got {iou}")
    matches: dict[int, InstanceMatch] = {}
    matched_true_ids: set[int] = set()
    for match in compute_overlaps(found, truth):
        if match.iou >= iou and match.found not in matches and match.true not in matched_true_ids:
            matches[match.found] = match
            matched_true_ids.add(match.true)
    return list(matches.values())


def compute_fraction(count: int, other_count: int) -> float | None:
    """Return ``count`` as a fraction of both counts, or None if both are 0."""
    return count / (count + other_count) if count + other_count else None


def validate_label_images(found: ArrayLike, truth: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Return both as arrays. Raises InputError unless they are integral and of the same shape."""
    found, truth = np.asarray(found), np.asarray(truth)
    if found.shape != truth.shape:
        raise InputError(f"found has shape {found.shape}, but truth has {truth.shape}")
    for name, labels in (("found", found), ("truth", truth)):
        if labels.dtype.kind not in "buif" or (labels != labels // 1).any():
            raise InputError(f"{name} must hold whole numbers or booleans; threshold a map first")
    return found, truth
