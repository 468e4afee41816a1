import csv
import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics
from sklearn.svm import SVC

from undersight.cli import main
from undersight.core.errors import InputError
from undersight.cracks.classifier.dataset import list_dataset
from undersight.cracks.classifier.duplicates import compute_photo_fingerprint, group_duplicates
from undersight.cracks.classifier.inference import classify_photo, preprocess_photo
from undersight.cracks.classifier.metrics import compute_class_scores
from undersight.cracks.classifier.splits import split_photos
from undersight.cracks.classifier.svm import fit_svm
from undersight.cracks.classifier.training import train
from undersight.io import list_photos, read_colour
from undersight.learn import Model

STORED = Path(__file__).parents[1] / "stored" / "crack-classifier.onnx"


def draw_wall(seed, cracked):
    rng = np.random.default_rng([seed, cracked])
    grain = cv2.GaussianBlur(rng.normal(0, 30, (64, 64)), (0, 0), 1.5)
    photo = (rng.uniform(130, 200) + grain[..., None] + (8, 4, 0)).astype(np.uint8)
    path = np.column_stack([np.linspace(0, 63, 7), rng.uniform(10, 54, 7)]).astype(np.int32)
    return cv2.polylines(photo, [path], False, (40, 40, 40), 2) if cracked else photo


def write_walls(root, count):
    for name, cracked in (("Positive", 1), ("Negative", 0)):
        (root / name).mkdir(parents=True)
        for seed in range(count):
            cv2.imwrite(str(root / name / f"{seed}.png"), draw_wall(seed, cracked))
    return root


def create_directories(root, *names):
    for name in names:
        (root / name).mkdir(parents=True)
        (root / name / "1.jpg").touch()
    return root


def build_duplicate(photo, rotation_count, flip, side, quality):
    photo = np.rot90(photo[::-1] if flip else photo, rotation_count)
    photo = cv2.resize(cv2.convertScaleAbs(photo.copy(), alpha=0.8, beta=15), (side, side))
    return cv2.imdecode(cv2.imencode(".jpg", photo, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], 1)


changes = st.tuples(st.integers(0, 3), st.booleans(), st.integers(56, 150), st.integers(70, 100))


@settings(max_examples=15)
@given(st.lists(st.tuples(st.integers(0, 29), changes), max_size=20), st.integers(0, 99))
def test_split_photos_groups_only_duplicates(copies, seed):
    photos = [draw_wall(index, index % 2) for index in range(30)]
    photos += [build_duplicate(photos[index], *change) for index, change in copies]
    origins = np.array([*range(30), *(index for index, _ in copies)])
    split = split_photos(
        np.stack([*map(compute_photo_fingerprint, photos)]), origins % 2 == 1, seed
    )
    parts = np.array(split.list_part_names())
    assert np.array_equal(split.groups, origins)
    assert np.array_equal(parts, parts[origins])
    assert sum(map(len, split.get_parts().values())) == len(photos)


def test_group_duplicates_is_transitive_across_blocks():
    fingerprints = np.random.default_rng(0).normal(size=(600, 16, 16)).astype(np.float32)
    fingerprints[599], fingerprints[500] = (
        fingerprints[3].T,
        fingerprints[10] + 0.9 * fingerprints[500],
    )
    fingerprints[550] = (
        fingerprints[10] + 0.9 * fingerprints[500]
    )  # like both, which are not like each other
    fingerprints /= np.linalg.norm(fingerprints, axis=(1, 2), keepdims=True)
    groups = group_duplicates(fingerprints)
    assert groups[[599, 500, 550]].tolist() == [3, 10, 10] and len(set(groups)) == 597


def test_group_duplicates_ignores_camera_overlay(real_data):
    photos = list_photos([real_data / "cracks" / "thermal"])
    fingerprints = np.stack(
        [compute_photo_fingerprint(read_colour(path).pixels) for path in photos]
    )
    assert len(set(group_duplicates(fingerprints))) == len(photos)


@pytest.mark.parametrize(
    "cracked, sound, option",
    [
        (["Positive"], ["Negative"], []),
        (["CRACK images"], ["Non-cracked"], []),
        (["1_cracked"], ["0_crack_free"], []),
        (["cracks/with crack", "decks/Cracked"], ["cracks/sound", "decks/Uncracked"], []),
        (["CD", "walls/CW"], ["UD", "walls/UW"], ["cd", "CW/"]),
        (["Negative"], ["Positive"], ["Negative"]),
    ],
)
def test_list_dataset_identifies_cracked_class(tmp_path, cracked, sound, option):
    listing = list_dataset(create_directories(tmp_path, *cracked, *sound), option)
    classes = dict(zip((p.parent.as_posix() for p in listing.photos), listing.cracked, strict=True))
    assert classes == dict.fromkeys(cracked, True) | dict.fromkeys(sound, False)


@pytest.mark.parametrize(
    "names, option, message",
    [
        (["0", "1"], [], "--cracked"),
        (["cracked", "sound", "spalled"], [], "--cracked"),
        (["cracked", "Positive"], [], "--cracked"),
        (["cracked"], [], "only cracked"),
        (["a", "b"], ["c"], "among a, b"),
    ],
)
def test_list_dataset_rejects_ambiguous_classes(tmp_path, names, option, message):
    with pytest.raises(InputError, match=message):
        list_dataset(create_directories(tmp_path, *names), option)


@given(st.integers(0, 999))
@settings(max_examples=10)
def test_compute_class_scores_matches_sklearn_and_scipy(seed):
    truth = np.arange(40) < 15
    probability = np.random.default_rng(seed).random(40) * 0.8 + 0.2 * truth
    predicted, line = probability >= 0.5, stats.linregress(truth.astype(float), probability)
    expected = [metrics.accuracy_score(truth, predicted), metrics.precision_score(truth, predicted)]
    expected += [metrics.recall_score(truth, predicted), metrics.recall_score(~truth, ~predicted)]
    expected += [metrics.precision_score(~truth, ~predicted), line.rvalue, line.slope]
    assert list(compute_class_scores(truth, probability).values()) == pytest.approx(expected)


def test_compute_class_scores_returns_none_without_cases():
    scores = compute_class_scores(np.array([False, False]), np.array([0.1, 0.2]))
    assert scores["precision"] is scores["sensitivity"] is scores["correlation"] is None


def test_fit_svm_matches_sklearn_on_ring():
    points = np.random.default_rng(0).normal(size=(300, 2))
    ring = np.hypot(*points.T) > 1.2
    svm, trials = fit_svm(points[:150], ring[:150], np.arange(150), seed=0)
    (best,) = (trial for trial in trials if trial["chosen"])
    assert best["balanced accuracy"] == max(trial["balanced accuracy"] for trial in trials)
    reference = SVC(C=best["C"], gamma=best["gamma"] / svm.scale**2, class_weight="balanced")
    predicted = svm.predict_probability(points[150:]) >= 0.5
    assert np.array_equal(predicted, reference.fit(points[:150], ring[:150]).predict(points[150:]))
    assert np.mean(predicted == ring[150:]) > 0.93


def test_train_command_writes_model_with_reported_predictions(tmp_path):
    pytest.importorskip("torch")
    root, model_path = write_walls(tmp_path / "walls", 20), tmp_path / "my.model"
    (root / "Negative" / "0-cut-off.jpg").write_bytes(b"\xff\xd8\xff")
    cv2.imwrite(str(root / "Positive" / "turned.png"), np.rot90(draw_wall(3, 1)))
    with pytest.raises(SystemExit) as stop:
        main(["cracks", "train", str(root), "-o", str(model_path), "--size=32", "--steps=24"])
    assert not stop.value.code
    report, model = tmp_path / "my.model-report", Model.load(model_path)
    assert "0-cut-off.jpg" in json.loads((report / "findings.json").read_bytes())["warnings"][0]
    with (report / "predictions.csv").open(encoding="utf-8") as file:
        rows = {row["photo"]: row for row in csv.DictReader(file)}
    assert rows["Positive/turned.png"]["copy of"] == "Positive/3.png"
    assert rows["Positive/turned.png"]["part"] == rows["Positive/3.png"]["part"]
    for name, row in rows.items():
        probability = classify_photo(read_colour(root / name).pixels, model)
        assert probability == pytest.approx(float(row["CNN-SVM"]), abs=1e-3)
    assert model.card.metrics["CNN-SVM"]["accuracy"] == 1


def test_train_rejects_invalid_arguments_without_writing(tmp_path):
    root, notes = write_walls(tmp_path / "walls", 3), tmp_path / "notes.txt"
    notes.write_text("mine", "utf-8")
    with pytest.raises(InputError, match="another kind of file"):
        train(root, notes)
    with pytest.raises(InputError, match="at least 5 different sound photos, but found 3"):
        train(root, tmp_path / "model")
    with pytest.raises(InputError, match="unpack"):
        train(notes, tmp_path / "model")
    for invalid_options in ({"size": 8}, {"input": "edges"}, {"steps": 0}, {"seed": -1}):
        with pytest.raises(InputError, match=f"^{next(iter(invalid_options))}"):
            train(root, tmp_path / "model", **invalid_options)
    assert notes.read_text("utf-8") == "mine" and not (tmp_path / "model").exists()


def test_preprocess_photo_accepts_pipeline_input():
    photo = np.full((576, 720, 3), 150, np.uint8)
    photo[290:296] = 30
    image = preprocess_photo(photo, 36, "pipeline")
    assert np.flatnonzero(image[:, 9, 0] < 255).tolist() == [18]


def test_classify_photo_runs_stored_model():
    model = Model.load(STORED)
    assert classify_photo(draw_wall(99, 1), model) > 0.5 > classify_photo(draw_wall(99, 0), model)
