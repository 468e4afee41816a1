"""`evaluate` on a stub detector, whose errors are known."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import undersight
from undersight.core.errors import InputError
from undersight.io.labels import LabelledImage, Labels, Shape
from undersight.learn.detection import fingerprints
from undersight.learn.model_card import ModelCard

SIZE = (40, 60)


def make_square(label, x, score=None, height=10):
    return Shape.from_mask(label, np.ones((height, 10), bool), score, (x, 5))


TRUTH = {
    "a": [make_square("void", 0), make_square("crack", 20)],
    "b": [make_square("void", 0), make_square("void", 40)],
    "c": [],
}
DETECTIONS = {
    "a": [make_square("void", 0, 0.9, height=8), make_square("void", 20, 0.8)],
    "b": [make_square("void", 0, 0.95), make_square("void", 40, 0.2)],
    "c": [make_square("crack", 0, 0.6)],
}


def make_detector(classes=("void", "crack"), training=None, detections=DETECTIONS):
    return SimpleNamespace(
        classes=list(classes),
        card=ModelCard("detection", classes, training=training or {}),
        sha256="0" * 64,
        threshold=0.5,
        prepare=lambda path: SimpleNamespace(name=Path(path).stem, size=SIZE, is_simulated=True),
        find=lambda image, threshold: detections[image.name],
        render_input=lambda path: np.zeros((*SIZE, 3), np.uint8),
    )


@pytest.fixture
def images(tmp_path):
    for name in TRUTH:
        (tmp_path / f"{name}.png").write_text(name)
    return [LabelledImage(tmp_path / f"{name}.png", TRUTH[name], SIZE) for name in TRUTH]


def test_evaluate_matches_manually_computed_scores(images, tmp_path):
    result = undersight.evaluate(Labels(images), make_detector())
    details = result.details
    # Voids in order of score: hit, hit, false, hit. The crack is never found.
    assert details["map50"] == details["mask_map50"] == pytest.approx((67 + 34 * 0.75) / 101 / 2)
    assert (details["precision"], details["recall"]) == (2 / 4, 2 / 4)
    assert (details["pixel_precision"], details["pixel_recall"]) == (280 / 380, 280 / 400)
    assert (details["sound_images"], details["sound_images_flagged"]) == (1, 1)
    assert [list(row.values()) for row in result.tables["Confusion matrix"]] == [
        ["void", 2, 0, 1],
        ["crack", 1, 0, 0],
        ["(nothing)", 0, 1, None],
    ]
    assert result.tables["Classes"][0]["pixel_recall"] == 180 / 300
    assert [(figure.title, figure.note) for figure in result.figures[2:]] == [
        ("b.png", "missed void"),
        ("a.png", "crack called void (0.80)"),
        ("c.png", "false crack (0.60)"),
    ]
    undersight.save(result, tmp_path / "out")
    assert undersight.load(tmp_path / "out").details["f"] == 0.5
    lower = undersight.evaluate(Labels(images), make_detector(), threshold=0.1).details
    assert (lower["recall"], lower["map"]) == (3 / 4, details["map"])


def test_evaluate_defaults_to_test_split(images):
    images[0].split, images[1].split, images[2].split = "train", "test", "validation"
    details = undersight.evaluate(Labels(images), make_detector()).details
    assert (details["split"], details["images"], details["recall"]) == ("test", 1, 0.5)
    assert undersight.evaluate(Labels(images), make_detector(), split="all").details["images"] == 3
    with pytest.raises(InputError, match="has train, all"):
        undersight.evaluate(Labels(images[:1]), make_detector(), split="test")


def test_evaluate_recognises_renamed_training_images(images, tmp_path):
    (tmp_path / "copy.png").write_text("a")
    training = fingerprints.record_splits([LabelledImage(tmp_path / "copy.png")], images[1:2])
    result = undersight.evaluate(Labels(images), make_detector(training=training))
    assert result.details["images_trained_on"] == 1
    assert "trained on 1" in result.headline and "chosen on 1 of these 3" in result.warnings[1]
    assert [row["count"] for row in result.tables["By what the model has seen"]] == [1, 1, 1]
    assert undersight.evaluate(Labels(images), make_detector()).details["images_trained_on"] is None


def test_evaluate_maps_class_names_and_sizes(images):
    doubled = LabelledImage(images[1].path, [Shape("defect", (0, 10, 20, 30))], (80, 120))
    result = undersight.evaluate(Labels([doubled]), make_detector(["void"]))
    assert (result.details["map"], result.details["pixels_are_of"]) == (1, "boxes")
    with pytest.raises(InputError, match="has none of its classes"):
        undersight.evaluate(Labels([doubled]), make_detector())


def test_evaluate_has_no_average_precision_for_negatives_only(images):
    result = undersight.evaluate(Labels(images[2:]), make_detector())
    assert result.details["map"] is None and "1 flagged" in result.headline
