import json
import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from undersight import oddy
from undersight.cli import main
from undersight.core.errors import InputError
from undersight.io import read_sheet
from undersight.io.labels import LabelledImage, Labels, Shape, read_labels
from undersight.learn import Model
from undersight.learn.detection.inference import Detector
from undersight.oddy.coupons import CLASSES
from undersight.oddy.rating import custom_detector
from undersight.oddy.training import evaluation_tables as tables
from undersight.oddy.training import pipeline
from undersight.oddy.training.dataset import build_class_rows, read_coupon_labels, split_by_test

BOXES = [(10, 10, 30, 60), (38, 10, 58, 60), (66, 10, 86, 60)]
CLEAN = ("Cu-P", "Ag-P", "Pb-P")


def make_labels(names, labels=CLEAN, **fields):
    shapes = [Shape(*item) for item in zip(labels, BOXES, strict=False)]
    return Labels([LabelledImage(Path(name), shapes, (64, 96), **fields) for name in names])


def list_photo_names(count):
    return [f"{test}_{lighting}.png" for test in range(count) for lighting in ("GA", "Si")]


def split_labels(labels, seed=0):
    coupons, tests = read_coupon_labels(labels)
    split = split_by_test(coupons, tests, seed)
    return split, {(test, image.split) for test, image in zip(tests, split.images, strict=True)}


def test_split_by_test_replaces_leaking_published_split(real_data, tmp_path):
    for name in ("Fulldata_Aug12.csv", "group_list_Aug11.csv"):
        shutil.copy(real_data / "oddy" / name, tmp_path)
    split, _ = split_labels(read_labels(tmp_path, need_images=False))
    counts = [row["coupons"] for row in build_class_rows(split)]
    assert (len(split.images), sum(counts)) == (2208, 12_964)
    assert counts == [3024, 893, 314, 2514, 1229, 616, 1152, 2440, 782]
    assert "split again" in split.warnings[-1]
    part = {image.path.name: image.split for image in split.images}
    assert all(
        part.get(name.replace("_GA", "_Si"), split_name) == split_name
        for name, split_name in part.items()
    )
    assert 200 < list(part.values()).count("test") < 240


@given(st.integers(10, 60), st.integers(0, 99))
def test_split_by_test_keeps_tests_whole(count, seed):
    _, parts = split_labels(make_labels(list_photo_names(count)), seed)
    assert len(parts) == count
    assert abs(sum(part == "train" for _, part in parts) - 0.7 * count) <= 1


def test_split_by_test_keeps_valid_split():
    labels = make_labels(list_photo_names(20))
    for index, image in enumerate(labels.images):
        image.split, image.group = "test" if index < 6 else "train", ("GA", "Si")[index % 2]
    split, parts = split_labels(labels)
    assert {test for test, part in parts if part == "test"} == {"0", "1", "2"}
    assert len(parts) == 20 and not split.warnings


def test_split_by_test_keeps_directories_whole():
    labels = make_labels(
        f"{test}/IMG_{test}{shot}.png" for test in range(10, 22) for shot in range(3)
    )
    for image in labels.images:
        image.group = image.path.parent.name
    assert len({(x.path.parent, x.split) for x in split_labels(labels)[0].images}) == 12


def test_read_coupon_labels_normalises_classes():
    images = make_labels(["1.png"], ("copper_u", "AG P", "ruler")).images
    labels, _ = read_coupon_labels(Labels(images + make_labels(["2.png"], ("Cu-P", "Pb")).images))
    assert [[shape.label for shape in x.shapes] for x in labels.images] == [["Cu-U", "Ag-P"]]
    assert "ruler" in labels.warnings[0] and "2.png" in labels.warnings[1]


def test_train_rejects_invalid_input(tmp_path):
    enough = list_photo_names(10)
    for labels, options, message in [
        (make_labels(enough, ("void",)), {}, "such as Cu-U"),
        (make_labels(list_photo_names(9)), {}, "18 photos show 9"),
        (make_labels(enough), {"preset": "paper"}, "oddy-v1 or oddy-v2"),
        (make_labels(enough), {"seed": -1}, "seed"),
    ]:
        with pytest.raises(InputError, match=message):
            oddy.train(labels, tmp_path / "model", **options)


def test_match_by_score_ignores_extra_detections():
    truth = [Shape("Cu-T", BOXES[0])]
    detections = [Shape("Cu-P", BOXES[0], 0.1), Shape("Cu-T", (11, 10, 31, 60), 0.2)]
    detections.append(Shape("Pb-U", BOXES[2], 0.9))
    assert tables.match_by_score(truth, detections) == [("Cu-T", "Cu-T")]
    assert tables.get_worst_ratings(tables.match_by_overlap(truth, detections)) == ("T", "U")
    assert (
        tables.match_by_overlap(truth, [])
        == tables.match_by_score(truth, [])
        == [("Cu-T", "nothing")]
    )


@given(st.integers(0, 20), st.integers(1, 300))
def test_compute_false_pass_bound_agrees_with_scipy(errors, rest):
    test = stats.binomtest(errors, errors + rest, alternative="less")
    bound = tables.compute_false_pass_bound([("U", "P")] * errors + [("T", "review")] * rest)
    assert bound == pytest.approx(test.proportion_ci(0.95).high, abs=1e-6)


def write_photos(directory, photos):
    """Each coupon is a grey that stands for its shown class. ``photos`` has (true, shown) lists."""
    directory.mkdir()
    rows = ["filename,class,xmin,ymin,xmax,ymax"]
    for name, (true, shown) in photos.items():
        image = np.zeros((64, 96, 3), np.uint8)
        image[0, : len(name), 0] = list(name.encode())  # no two photos are identical
        for (x0, y0, x1, y1), true_label, shown_label in zip(BOXES, true, shown, strict=True):
            image[y0:y1, x0:x1] = 20 * (CLASSES.index(shown_label) + 1) if shown_label else 0
            rows.append(f"{name},{true_label},{x0},{y0},{x1},{y1}")
        cv2.imwrite(str(directory / name), image)
    (directory / "boxes.csv").write_text("\n".join(rows), "utf-8")
    return directory


def detect_grey_levels(detector, image, threshold=None):
    pixels = detector.prepare(image).frames[0]
    levels = ((box, pixels[30, box[0] + 10, 0] // 20) for box in BOXES)
    return [Shape(CLASSES[level - 1], box, 0.9) for box, level in levels if level]


@pytest.fixture(scope="module")
def museum(tmp_path_factory):
    """A data set, and a model that the command trained on it for two steps."""
    pytest.importorskip("torch")
    root = tmp_path_factory.mktemp("museum")
    labels = [("Cu-" + "PTU"[k // 2 % 3], "Ag-P", "Pb-" + "PT"[k // 2 % 2]) for k in range(24)]
    photos = {name: (x, x) for name, x in zip(list_photo_names(12), labels, strict=True)}
    dataset, model = write_photos(root / "photos", photos), root / "my.model"
    options = ["--steps=2", "--backbone=test_resnet", "--weights=none"]
    with pytest.raises(SystemExit) as stop:
        main(["oddy", "train", str(dataset), "-o", str(model), *options])
    assert not stop.value.code
    return dataset, model


def test_train_command_scores_held_out_tests(museum):
    dataset, model = museum
    report = model.with_name("my.model-report")
    held_out = {row["test"] for row in read_sheet(report / "split.csv") if row["part"] == "test"}
    assert json.loads((report / "findings.json").read_bytes())["tests"] == len(held_out) > 0
    again = oddy.evaluate(dataset, model)
    assert {row["test"] for row in again.tables["Each photo"]} == held_out
    assert again.settings["model_sha256"] == Model.load(model).sha256


def test_evaluate_counts_each_error_type(museum, tmp_path, monkeypatch):
    monkeypatch.setattr(Detector, "find", detect_grey_levels)
    monkeypatch.setattr(custom_detector, "_load_calibration", lambda *_: None)
    harmful = ("Cu-U", "Ag-P", "Pb-T")
    photos = {
        "a_GA.png": (harmful, ("Cu-T", "Ag-P", "Pb-T")),
        "a_Si.png": (harmful, harmful),
        "b.png": (harmful, (None, "Ag-P", "Pb-T")),
        "c.png": (CLEAN, ("Cu-P", "Ag-T", "Ag-P")),
    }
    result = oddy.evaluate(write_photos(tmp_path / "new", photos), museum[1])
    coupons, by_photo, by_test, verdicts = (
        [round(row["count"] * percent / 100) for percent in list(row.values())[2:]]
        for row in result.tables["Errors"][:4]
    )
    # right, too kind, too harsh, review, missed, wrong metal, false
    assert coupons == [8, 1, 1, 0, 1, 1, 0]
    assert by_photo == [1, 2, 1, 0, 0, 0, 0]
    assert by_test == [1, 1, 1, 0, 0, 0, 0]
    assert verdicts == [0, 0, 0, 3, 0, 0, 0]
    copper = result.tables["Coupons"][CLASSES.index("Cu-U")]
    assert [key for key in copper if copper[key] == 1] == [
        *("called Cu-T", "called Cu-U", "called nothing")
    ]
    shares = result.tables["Photos by the share of coupons right"]
    assert [tuple(row.values()) for row in shares] == [(100, 1), (67, 2), (33, 1)]


def test_store_calibration_discounts_untrained_class(museum, tmp_path, monkeypatch):
    monkeypatch.setattr(Detector, "find", detect_grey_levels)
    labels, tests = read_coupon_labels(museum[0])
    images = [replace(x, split=part) for part in ("train", "validation") for x in labels.images]
    photo = museum[0] / "1_GA.png"  # Cu-T, Ag-P and Pb-T; no lead is ever U
    model = Path(shutil.copy(museum[1], tmp_path))
    pipeline._store_calibration(model, list(zip(images, tests * 2, strict=True)))
    copper, _, lead = custom_detector.rate_with_detector(photo, model, None)[2]
    assert copper[1] > 0.95 and lead.argmax() == 1 and lead[2] > 0.2
