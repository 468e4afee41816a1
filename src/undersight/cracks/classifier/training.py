"""Train a CNN, then an SVM on its features, and store both as one model file."""

import os
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from undersight.core import progress
from undersight.core.errors import InputError
from undersight.core.files.atomic import check_replaceable
from undersight.core.result import Result
from undersight.core.version import VERSION
from undersight.cracks.classifier import report
from undersight.cracks.classifier.dataset import PhotoListing, list_dataset, read_dataset
from undersight.cracks.classifier.inference import (
    CLASSES,
    TASK,
    preprocess_photo,
    validate_preprocessing,
)
from undersight.cracks.classifier.metrics import compute_class_scores
from undersight.cracks.classifier.splits import PhotoSplit, split_photos
from undersight.io.storage.serialization import write_csv
from undersight.learn import Model, ModelCard
from undersight.learn.history import build_learning_curves
from undersight.learn.schedule import Schedule

BATCH_SIZE = 32
MIN_PHOTOS_PER_CLASS = 5  # distinct photos, for the three parts and the SVM's folds
_MAX_VALIDATION_COUNT = 1024


def train(
    dataset: str | os.PathLike[str],
    model_path: str | os.PathLike[str],
    *,
    cracked: str | Sequence[str] = (),
    input: str = "photo",
    size: int = 112,
    steps: int = 800,
    minutes: float | None = None,
    seed: int = 0,
) -> Result:
    """Train a classifier of cracked and sound photos, and write it to ``model_path``.

    The method is that of "Multivariate Analysis of Concrete Image Using Thermography and Edge
    Detection", section 3.3.

    Parameters
    ----------
    dataset : a directory with one subdirectory per class.
    cracked : the cracked subdirectories, where their names are not recognised.
    input : "photo", or "pipeline" for the edge pipeline's output.
    size : the side in pixels of the network's input.
    steps, minutes : training ends at whichever limit comes first.
    seed : the random seed of the split and the weights.

    Returns
    -------
    A `Result` with the metrics of the CNN and the CNN-SVM on a held-out fifth of the photos.

    Raises
    ------
    InputError : an argument is invalid, a class has too few photos, or ``model_path`` is a file of
        another kind.
    """
    dataset, model_path = Path(dataset).expanduser(), Path(model_path).expanduser()
    cracked = [cracked] if isinstance(cracked, str) else list(cracked)
    validate_preprocessing(size, input)
    schedule = Schedule(steps, minutes, seed=seed, muon=True, parts=8, validate_every=steps)
    check_replaceable(model_path, lambda path: Model.load(path).card.task == TASK)
    listing = list_dataset(dataset, cracked)

    # These take seconds to import, so invalid arguments are rejected first.
    from undersight.cracks.classifier.svm import fit_svm
    from undersight.learn import trainer
    from undersight.learn.export import export_network
    from undersight.learn.networks.crack_classifier import CrackClassifier, CrackSvm

    photos, images, fingerprints = read_dataset(
        listing, size, partial(preprocess_photo, size=size, input=input)
    )
    split = _split_dataset(photos, fingerprints, seed)
    network = CrackClassifier(seed)
    class_indices = [split.train[photos.cracked[split.train] == side] for side in (False, True)]
    validation_indices = np.random.default_rng(seed).permutation(split.validation)[
        :_MAX_VALIDATION_COUNT
    ]
    validation = [
        _build_batch(images[part], photos.cracked[part])
        for part in _split_batches(validation_indices)
    ]
    with tempfile.TemporaryDirectory() as run_directory:
        get_batch = partial(_sample_training_batch, images, class_indices, seed)
        history = trainer.train_network(network, get_batch, validation, schedule, run_directory)

    outputs = []
    with progress.track_step("Running the CNN", len(images)) as advance:
        for part in _split_batches(np.arange(len(images))):
            outputs.append(network.extract_features(images[part].transpose(0, 3, 1, 2)))
            advance(len(part))
    features, cnn_probabilities = (np.concatenate(parts) for parts in zip(*outputs, strict=True))
    fit_indices = np.concatenate([split.train, split.validation])
    svm, trials = fit_svm(
        features[fit_indices], photos.cracked[fit_indices], split.groups[fit_indices], seed
    )
    svm_probabilities = np.concatenate(
        [svm.predict_probability(part) for part in _split_batches(features)]
    )
    probabilities = {"CNN": cnn_probabilities, "CNN-SVM": svm_probabilities}

    truth = photos.cracked[split.test]
    scores = {
        name: compute_class_scores(truth, values[split.test])
        for name, values in probabilities.items()
    }
    settings = {"cracked": cracked, "steps": steps, "minutes": minutes, "seed": seed}
    counts = {name: len(part) for name, part in split.get_parts().items()}
    preprocessing = {"input": input, "size": size}
    description = "A CNN whose features go into an RBF SVM. It classifies a whole photo."
    card = ModelCard(TASK, list(CLASSES), preprocessing, scores, settings | counts, description)
    example = {
        "image": images[[side[0] for side in class_indices]].transpose(0, 3, 1, 2).astype("f4")
    }
    model = export_network(CrackSvm(network, vars(svm)), example, ["cnn", "svm"], card, model_path)

    accuracies = {name: f"{metrics['accuracy']:.2%}" for name, metrics in scores.items()}
    rows = report.list_predictions(photos, split, probabilities)
    duplicate_count = len(images) - len(set(split.groups))
    return Result(
        source=dataset.resolve().name,
        verdict="trained",
        job="train",
        headline=f"Accuracy on {len(truth)} test photos: CNN-SVM {accuracies['CNN-SVM']}, "
        f"CNN {accuracies['CNN']}",
        details={"test": scores, "photos": counts, "copies": duplicate_count},
        tables=report.build_tables(photos, split, probabilities) | {"SVM cross-validation": trials},
        figures=build_learning_curves(history)
        + report.build_error_figures(photos, split, svm_probabilities, images),
        files={"predictions.csv": partial(write_csv, rows=rows)},
        warnings=report.list_warnings(photos, split),
        settings={"version": VERSION, "inputs": [str(dataset)], **preprocessing, **settings}
        | {"model": str(model_path), "model_sha256": model.sha256},
    )


def _split_dataset(photos: PhotoListing, fingerprints: np.ndarray, seed: int) -> PhotoSplit:
    def validate_counts(
        groups: np.ndarray, cracked: np.ndarray, min_count: int, context: str
    ) -> None:
        for side, name in enumerate(CLASSES):
            if (count := len(set(groups[cracked == side]))) < min_count:
                raise InputError(
                    f"dataset: expected at least {min_count} different {name} photos{context}, but "
                    f"found {count}; copies count as one. {' '.join(photos.warnings)}".strip()
                )

    validate_counts(np.arange(len(fingerprints)), photos.cracked, MIN_PHOTOS_PER_CLASS, "")
    split = split_photos(fingerprints, photos.cracked, seed)
    validate_counts(split.groups, photos.cracked, MIN_PHOTOS_PER_CLASS, "")
    validate_counts(
        split.groups[split.train], photos.cracked[split.train], 2, " in the training part"
    )
    return split


def _split_batches(rows: np.ndarray) -> list[np.ndarray]:
    return np.array_split(rows, -(-len(rows) // BATCH_SIZE))


def _build_batch(images: np.ndarray, cracked: np.ndarray) -> dict[str, np.ndarray]:
    return {"image": images.transpose(0, 3, 1, 2), "cracked": cracked.astype(np.float32)}


def _sample_training_batch(
    images: np.ndarray, class_indices: list[np.ndarray], seed: int, step: int
) -> dict[str, np.ndarray]:
    """Sample a class-balanced batch with random flips, rotations and gains."""
    rng = np.random.default_rng([seed, step])
    augmented = []
    for index in np.concatenate([rng.choice(side, BATCH_SIZE // 2) for side in class_indices]):
        image = cv2.convertScaleAbs(images[index], alpha=rng.uniform(0.6, 1.1))
        image = cv2.transpose(image) if rng.random() < 0.5 else image
        flip = int(rng.integers(-1, 3))
        augmented.append(cv2.flip(image, flip) if flip < 2 else image)
    return _build_batch(np.stack(augmented), np.arange(BATCH_SIZE) >= BATCH_SIZE // 2)
