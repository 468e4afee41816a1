"""The tables, figures and warnings of a training run."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from undersight.core.result import Figure, Row
from undersight.cracks.classifier.dataset import PhotoListing
from undersight.cracks.classifier.inference import CLASSES, MIN_CRACKED_PROBABILITY
from undersight.cracks.classifier.metrics import (
    FITS,
    RATES,
    compute_class_scores,
    compute_confusion,
)
from undersight.cracks.classifier.splits import PhotoSplit
from undersight.io.names import format_names
from undersight.metrics import build_confusion_rows

Rows = list[Row]
Probabilities = Mapping[str, np.ndarray]  # of every photo, by classifier

_MIN_RELIABLE_TEST_COUNT = 100
_MAX_ERROR_FIGURES = 12


def build_tables(
    photos: PhotoListing, split: PhotoSplit, probabilities: Probabilities
) -> dict[str, Rows]:
    """Build the test metrics, confusion matrices, training metrics and class counts."""

    def build_metric_rows(part: np.ndarray, meanings: dict[str, str], factor: int) -> Rows:
        rows: Rows = [{"measure": key} for key in meanings]
        for name, probability in probabilities.items():
            scores = compute_class_scores(photos.cracked[part], probability[part])
            for row in rows:
                score = scores[row["measure"]]
                row[name] = None if score is None else round(factor * score, 4)
        return [row | {"meaning": meanings[row["measure"]]} for row in rows]

    tables = {"Test photos, in percent": build_metric_rows(split.test, RATES, 100)}
    for name, probability in probabilities.items():
        matrix = compute_confusion(photos.cracked[split.test], probability[split.test])
        tables[f"Confusion of the {name} on the test photos"] = build_confusion_rows(
            matrix, CLASSES
        )
    tables["Correlation and regression on the test photos"] = build_metric_rows(split.test, FITS, 1)
    tables["Training photos, in percent"] = build_metric_rows(split.train, RATES, 100)
    directories = [photo.parent.as_posix() for photo in photos.photos]
    counts = Counter(zip(directories, split.list_part_names(), strict=True))
    tables["Classes"] = [
        {"folder": directory, "class": CLASSES[cracked]}
        | {part: counts[directory, part] for part in split.get_parts()}
        for directory, cracked in dict(
            zip(directories, photos.cracked.tolist(), strict=True)
        ).items()
    ]
    return tables


def list_predictions(photos: PhotoListing, split: PhotoSplit, probabilities: Probabilities) -> Rows:
    """List every photo with its class, its part, its original and its probabilities."""
    names = [photo.as_posix() for photo in photos.photos]
    return [
        {"photo": names[index], "class": CLASSES[int(photos.cracked[index])], "part": part}
        | {"copy of": names[first] if first != index else None}
        | {name: round(float(values[index]), 4) for name, values in probabilities.items()}
        for index, (part, first) in enumerate(
            zip(split.list_part_names(), split.groups, strict=True)
        )
    ]


def build_error_figures(
    photos: PhotoListing, split: PhotoSplit, probability: np.ndarray, images: np.ndarray
) -> list[Figure]:
    """Show the misclassified test photos as network inputs, the most confident first."""
    errors = [
        i for i in split.test if (probability[i] >= MIN_CRACKED_PROBABILITY) != photos.cracked[i]
    ]
    errors.sort(key=lambda index: -abs(probability[index] - MIN_CRACKED_PROBABILITY))
    return [
        Figure(
            "The most confident errors on the test photos",
            photos.photos[index].as_posix(),
            np.array(images[index]),
            f"Probability of a crack: {probability[index]:.2f}.",
        )
        for index in errors[:_MAX_ERROR_FIGURES]
    ]


def list_warnings(photos: PhotoListing, split: PhotoSplit) -> list[str]:
    """List the conditions that make the test metrics unreliable."""
    warnings = photos.warnings.copy()
    conflicts = np.flatnonzero(photos.cracked != photos.cracked[split.groups])
    if conflicts.size:
        pairs = (
            " and ".join(
                photos.photos[member].as_posix() for member in (split.groups[index], index)
            )
            for index in conflicts
        )
        warnings.append(f"Copies of one photo are in both classes: {format_names(pairs)}.")
    if len(split.test) < _MIN_RELIABLE_TEST_COUNT:
        warnings.append(
            f"Only {len(split.test)} photos are in the test set, so its metrics are imprecise."
        )
    return warnings
