"""``train``: train the nine-class detector of Long et al. (2022) on a museum's boxes."""

import os
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from undersight.core import progress
from undersight.core.errors import InputError
from undersight.core.files.locking import lock_file
from undersight.core.result import Result
from undersight.io.labels import Labels
from undersight.io.storage.serialization import write_csv
from undersight.learn import Model
from undersight.learn.detection import training
from undersight.learn.detection.recipes import Recipe, choose_recipe
from undersight.oddy.coupons import METALS, RATINGS, StrPath, split_label
from undersight.oddy.rating.calibration import RatingCalibration
from undersight.oddy.rating.custom_detector import (
    CALIBRATION_KEY,
    compute_expected_rank,
    rate_with_detector,
)
from undersight.oddy.rating.verdicts import DEFAULT_RISK
from undersight.oddy.training.dataset import build_class_rows, read_coupon_labels, split_by_test
from undersight.oddy.training.evaluation import PhotosWithTests, describe_dataset, score_photos

PRESETS = ("oddy-v1", "oddy-v2")
_OBJECT_SIZE_PX = 80  # leaves a Met coupon 44 pixels wide, which resolves its spots
_ISOLATION_PROBABILITY = 0.6  # `grade` rates coupons with their surroundings masked
_UNTRAINED_CLASS_FRACTION = 0.25  # of a rating's probability moves to a worse, untrained rating


def train(
    dataset: StrPath | Labels,
    model_path: StrPath,
    *,
    tests: StrPath | None = None,
    preset: str | Recipe | None = None,
    network: str | None = None,
    seed: int = 0,
    **options: Any,
) -> Result:
    """Train a detector for `grade`, write it to ``model_path``, and score it on held-out tests.

    Parameters
    ----------
    dataset : photos with a box of a class such as Cu-U around each coupon, in any label format.
    tests : a table of photo and test, if the file names do not identify the tests.
    preset : "oddy-v1" or "oddy-v2", the paper's two configurations of EfficientDet-D1.
    network, seed, options : as for `undersight.train`: backbone, weights, size, minutes and steps.

    Returns
    -------
    The result of `evaluate` on the test split, with the learning curves and ``split.csv``.

    Raises
    ------
    InputError : an option is invalid, or the data set has too few tests or no rated coupons.
    """
    if isinstance(preset, str) and preset not in PRESETS:
        raise InputError(f"preset: expected {' or '.join(PRESETS)}, but got {preset!r}")
    if seed < 0:
        raise InputError(f"seed: expected 0 or more, but got {seed}")
    if preset is None:
        preset = choose_recipe(network, None, None, None, outlines=False)
        augmentation = replace(preset.augmentation, isolation=_ISOLATION_PROBABILITY)
        preset = replace(preset, detail=_OBJECT_SIZE_PX, augmentation=augmentation)
    path = Path(model_path).expanduser()
    labels, test_names = read_coupon_labels(dataset, tests)
    labels = split_by_test(labels, test_names, seed)
    photos = list(zip(labels.images, test_names, strict=True))
    with lock_file(path):  # the calibration reads the model and rewrites its card
        run = training.train(labels, path, preset=preset, network=network, seed=seed, **options)
        _store_calibration(path, photos)
        held_out = [(image, test) for image, test in photos if image.split == "test"]
        result = score_photos(held_out, path, DEFAULT_RISK)

    rows = [{"photo": os.fspath(i.path), "test": test, "part": i.split} for i, test in photos]
    test_counts = Counter(split for _, split in {(test, image.split) for image, test in photos})
    tables = {"Coupons by part": build_class_rows(labels), "Losses": run.tables["Losses"]}
    source, inputs = describe_dataset(dataset, tests)
    return replace(
        result,
        source=source,
        verdict="trained",
        job="train",
        details=result.details | {"tests_by_part": dict(test_counts.most_common())},
        tables=result.tables | tables,
        figures=result.figures + run.figures,
        files=result.files | {"split.csv": partial(write_csv, rows=rows)},
        warnings=run.warnings + result.warnings,
        settings=run.settings | result.settings | {"inputs": inputs},
    )


def _store_calibration(path: Path, photos: PhotosWithTests) -> None:
    """Calibrate the detector's scores on the validation split, and store that in its card."""
    from undersight.learn.export import replace_card

    validation = [(image, test) for image, test in photos if image.split == "validation"]
    samples = []
    with progress.track_step("Calibrating the confidence", len(validation)) as advance:
        for image, test in validation:
            boxes = [(shape.box, shape.label) for shape in image.shapes]
            outputs = rate_with_detector(image.path, path, boxes, calibrate=False)[2]
            for (_, label), probabilities in zip(boxes, outputs, strict=True):
                metal, rating = split_label(label)
                if probabilities is not None:
                    score = compute_expected_rank(probabilities)
                    samples.append((test, score, METALS.index(metal), RATINGS.index(str(rating))))
            advance(1)
    if not samples:
        return
    # The errors of one metal's duplicates and lightings are correlated, so they count once.
    view_counts = Counter((test, metal) for test, _, metal, _ in samples)
    weights = np.array([1 / view_counts[test, metal] for test, _, metal, _ in samples])
    _, scores, metals, ratings = map(np.array, zip(*samples, strict=True))
    table = RatingCalibration.fit(scores, metals, ratings, weights).table
    # A detector that was trained on nothing worse than T predicts T for U, with high confidence.
    trained = {s.label for image, _ in photos if image.split == "train" for s in image.shapes}
    for metal_table, metal in zip(table, METALS, strict=True):
        for rank, worse_rating in enumerate(RATINGS[1:]):
            if f"{metal}-{worse_rating}" not in trained:
                moved = _UNTRAINED_CLASS_FRACTION * metal_table[:, rank]
                metal_table[:, rank : rank + 2] += np.outer(moved, [-1, 1])
    card = Model.load(path).card
    metrics = card.metrics | {CALIBRATION_KEY: table.round(6).tolist()}
    replace_card(path, replace(card, metrics=metrics))
