"""Train a detector on a labelled data set."""

import contextlib
import hashlib
import math
import os
import shutil
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from undersight.core.errors import InputError
from undersight.core.files.atomic import check_replaceable
from undersight.core.recording import check_positive
from undersight.core.result import Result
from undersight.core.version import VERSION
from undersight.io.labels import Labels, read_labels
from undersight.learn.detection.batches import BatchSampler
from undersight.learn.detection.card import TASK, DetectorSettings, serialize_recipe
from undersight.learn.detection.examples import (
    DetectionDataset,
    TrainingExample,
    choose_input,
    load_examples,
)
from undersight.learn.detection.images import to_network_input
from undersight.learn.detection.layout import choose_layout
from undersight.learn.detection.recipes import NO_AUGMENTATION, Recipe, choose_recipe
from undersight.learn.detection.sources import INPUTS
from undersight.learn.detection.training_results import build_training_result
from undersight.learn.detection.validation import ValidationRun, sample_examples
from undersight.learn.inference import Model
from undersight.learn.model_card import ModelCard
from undersight.learn.schedule import Schedule

DEFAULT_MINUTES, DEFAULT_EPOCHS, _MIN_DEFAULT_STEPS = 30.0, 100, 1000
SIZES = range(64, 4097)
_UNLIMITED_STEPS = 10**9
_CHECKPOINT_COUNT, _MAX_CHECKPOINT_MINUTES, _MAX_CHECKPOINT_STEPS = 6, 3, 500
_VALIDATION_PIXELS_PER_MINUTE = 400_000  # keeps validation near 5% of the run
_FINAL_VALIDATION_FACTOR = 5
_MAX_VALIDATION_BATCHES = 4
_EXPORT_SECONDS, _EXPORT_INFERENCE_COUNT = 3.0, 12
_EXPORT_IMAGE_COUNT, _EXPORT_IMAGE_SIDE_PX = 3, 640


def train(
    dataset: str | os.PathLike[str] | Labels,
    model_path: str | os.PathLike[str],
    *,
    network: str | None = None,
    preset: str | Recipe | None = None,
    backbone: str | None = None,
    weights: str | os.PathLike[str] | None = None,
    input: str | None = None,
    size: int | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    seed: int = 0,
    cpu_time: bool = False,
) -> Result:
    """Train a detector, and write it to ``model_path``.

    Checkpoints go to the directory ``MODEL-checkpoints``, from which the same call resumes after
    an interruption. Images that the labels mark as test images are never opened.

    Parameters
    ----------
    dataset : a directory of images or recordings with their labels, or `Labels`.
    network : "mask-rcnn" (the default for outlines), "centernet" (for boxes), "retinanet" or
        "efficientdet".
    preset : published settings: "paper", "oddy-v1" or "oddy-v2"; or a custom `Recipe`.
    backbone : a timm name, such as "resnet50".
    weights : the backbone's: "imagenet", "coco", "none", or a safetensors file or directory.
    input : "raw", "background" (compensated), "highlighted" or "maps". None: maps if the data set
        is all recordings of a heated object, and else raw.
    size : each image's longer side for the network, in pixels. None: from the objects' sizes.
    minutes, steps : the run ends at whichever comes first. The minutes cover this whole call.
        With neither: the preset's length, or else 100 epochs but no more than 30 minutes.
    cpu_time : count the minutes in CPU time, for comparisons on a busy machine.

    Returns
    -------
    The validation scores, learning curves and sample crops.

    Raises
    ------
    InputError : an argument is invalid, the data set has no labelled object, or ``model_path`` is
        a file other than an earlier detector.
    """
    clock = time.process_time if cpu_time else time.monotonic
    start_time, path = clock(), Path(model_path).expanduser()
    _validate_arguments(input, size, minutes, steps, seed)
    check_replaceable(path, lambda existing: Model.load(existing).card.task == TASK)
    labels = dataset if isinstance(dataset, Labels) else read_labels(dataset)
    weights_name = None if weights is None else os.fspath(weights)
    recipe = choose_recipe(network, preset, backbone, weights_name, labels.has_outlines)
    recipe = replace(recipe, size=size or recipe.size)

    # torch is imported only now, so that an invalid option fails at once.
    from undersight.learn import trainer
    from undersight.learn.detection.networks.detectors import (
        build_detector,
        make_inference_function,
    )
    from undersight.learn.export import export_detector

    input = input or choose_input(labels)
    data = load_examples(labels, input, recipe.size, seed, recipe.detail)
    classes, with_masks = labels.classes, recipe.network == "mask-rcnn"
    image_sizes = [example.pixels.shape[:2] for example in data.train]
    layout = choose_layout(recipe, image_sizes, [example.boxes for example in data.train])
    settings = DetectorSettings(
        input=input,
        is_colour=data.is_colour,
        scaling=data.scaling,
        min_contrast=data.min_contrast,
        tile_overlap=layout.tile_overlap,
        nms_iou=recipe.overlap,
        has_recordings=data.has_recordings,
    )
    schedule = _build_schedule(recipe, len(data.train) / layout.batch_size, minutes, steps)
    schedule = replace(schedule, seed=seed, cpu_time=cpu_time)
    detector = build_detector(recipe, layout, data.train[0].pixels.shape[2], len(classes), seed)

    expected_minutes = min(schedule.minutes or DEFAULT_MINUTES, schedule.steps / 100)
    periodic_examples, final_examples = (
        sample_examples(
            data.validation,
            factor * _VALIDATION_PIXELS_PER_MINUTE * expected_minutes,
            with_masks,
            seed,
        )
        for factor in (1, _FINAL_VALIDATION_FACTOR)
    )
    sampler = BatchSampler(data.train, layout, recipe.augmentation, with_masks, seed)
    validation_sampler = BatchSampler(periodic_examples, layout, NO_AUGMENTATION, with_masks, seed)
    batch_count = min(
        _MAX_VALIDATION_BATCHES, math.ceil(len(periodic_examples) / layout.batch_size)
    )
    validation_batches = [validation_sampler(step) for step in range(batch_count)]

    def run_validation(examples: list[TrainingExample]) -> ValidationRun:
        return ValidationRun.from_network(
            make_inference_function(detector), examples, classes, settings
        )

    inference_count = len(periodic_examples) + len(final_examples) + _EXPORT_INFERENCE_COUNT
    inference_seconds = _time_function(lambda: run_validation(periodic_examples[:1]), clock)
    run_directory = _choose_run_directory(path, data, (recipe, layout, schedule, settings, classes))
    history = trainer.train_network(
        detector,
        sampler,
        validation_batches,
        schedule,
        run_directory,
        score_network=lambda _: run_validation(periodic_examples).compute_score(with_masks),
        reserved_seconds=clock()
        - start_time
        + _EXPORT_SECONDS
        + inference_count * inference_seconds,
    )

    metrics = run_validation(final_examples).compute_metrics(with_masks)
    preprocessing = replace(settings, threshold=metrics["threshold"]).to_record()
    training_record = serialize_recipe(recipe) | {
        "crop": list(layout.crop_size),
        "batch": layout.batch_size,
        "steps": int(history[-1]["step"]),
        "minutes": minutes,
        "seed": seed,
        "training_images": len(data.train),
        "validation_images": len(data.validation),
    }
    card = ModelCard(
        TASK, classes, preprocessing, dict(metrics), training_record | data.fingerprints
    )
    export_images = [
        to_network_input(
            example.standardize_pixels()[:_EXPORT_IMAGE_SIDE_PX, :_EXPORT_IMAGE_SIDE_PX]
        )
        for example in final_examples[:_EXPORT_IMAGE_COUNT]
    ]
    model = export_detector(detector, export_images, card, path)
    shutil.rmtree(run_directory)
    with contextlib.suppress(OSError):  # it may hold another unfinished run
        run_directory.parent.rmdir()

    source = "labels" if isinstance(dataset, Labels) else Path(dataset).resolve().name
    result_settings = {
        "model": str(path),
        "model_sha256": model.sha256,
        "version": VERSION,
        "input": input,
        **training_record,
        "inputs": [] if isinstance(dataset, Labels) else [os.fspath(dataset)],
    }
    return build_training_result(
        source, path, metrics, history, data, labels, sampler(0), result_settings
    )


def _validate_arguments(
    input: str | None, size: int | None, minutes: float | None, steps: int | None, seed: int
) -> None:
    if input not in (None, *INPUTS):
        raise InputError(f"input: got {input!r}, but expected one of {', '.join(INPUTS)}")
    if size is not None and size not in SIZES:
        raise InputError(f"size: expected {SIZES[0]} to {SIZES[-1]} pixels, but got {size}")
    if not 0 <= seed < 2**63:
        raise InputError(f"seed: expected 0 to 2**63 - 1, but got {seed}")
    check_positive("minutes", minutes)
    check_positive("steps", steps)


def _build_schedule(
    recipe: Recipe, steps_per_epoch: float, minutes: float | None, steps: int | None
) -> Schedule:
    if minutes is None and steps is None:
        steps = recipe.steps or (recipe.epochs and math.ceil(recipe.epochs * steps_per_epoch))
        if not steps:
            minutes = DEFAULT_MINUTES
            steps = max(_MIN_DEFAULT_STEPS, math.ceil(DEFAULT_EPOCHS * steps_per_epoch))
    # A short run validates at most every 15 seconds and every 30 steps.
    count = min((minutes or math.inf) * 4, (steps or math.inf) / 30, _CHECKPOINT_COUNT)
    return Schedule(
        steps or _UNLIMITED_STEPS,
        minutes,
        validate_every=_UNLIMITED_STEPS if minutes else _MAX_CHECKPOINT_STEPS,
        parts=max(2, int(count), math.ceil((minutes or 0) / _MAX_CHECKPOINT_MINUTES)),
        **recipe.schedule,
    )


def _time_function(function: Callable[[], object], clock: Callable[[], float]) -> float:
    function()  # the first call compiles the convolutions
    start_time = clock()
    function()
    return clock() - start_time


def _choose_run_directory(model_path: Path, data: DetectionDataset, configuration: object) -> Path:
    """A directory named by a hash of the data and configuration, so a changed run restarts."""
    digest = hashlib.sha256(repr(configuration).encode())
    for example in (*data.train, *data.validation):
        digest.update(np.ascontiguousarray(example.pixels).data)
        for target in example.targets:
            digest.update(
                repr(target.class_index).encode() + target.hull.tobytes() + target.mask.tobytes()
            )
    parent = model_path.with_name(f"{model_path.name}-checkpoints")
    if parent.is_file():
        raise InputError(
            f"output: {parent} is a file, but the checkpoint directory needs that name"
        )
    return parent / digest.hexdigest()[:12]
