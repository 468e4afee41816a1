"""The code around a detector's network: splitting, inputs, crops, tiles and the model file."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import undersight
from benchmarks.blobs import make_blob_frame
from undersight import FormatError, InputError
from undersight.cli import main
from undersight.cli.commands import detection
from undersight.io.labels import LabelledImage, Labels, Shape
from undersight.learn.detection.batches import BatchSampler
from undersight.learn.detection.card import DetectorSettings
from undersight.learn.detection.examples import choose_input, load_examples, split_images
from undersight.learn.detection.inference import Detector
from undersight.learn.detection.job import DETECT_JOB
from undersight.learn.detection.layout import choose_layout
from undersight.learn.detection.postprocessing import (
    RawDetection,
    convert_to_shapes,
    detect_in_tiles,
    merge_detections,
    warp_mask,
)
from undersight.learn.detection.recipes import NETWORKS, PRESETS, Augmentation
from undersight.learn.detection.sources import INPUTS, prepare_frames
from undersight.simulate import Specimen, simulate

STORED = Path(__file__).parents[1] / "stored" / "detector.onnx"  # a CenterNet for blobs


def make_specimen_frames(specimens, named):
    return [
        LabelledImage(
            Path(f"{specimen}-{frame}.png"),
            [Shape("void", (specimen, 0, specimen + 9, 9))],
            group=str(specimen) if named else None,
        )
        for specimen in range(specimens)
        for frame in range(5)
    ]


@given(st.integers(2, 9), st.booleans(), st.integers(0, 99))
def test_split_images_keeps_specimens_together(specimens, named, seed):
    *sides, warnings = split_images(make_specimen_frames(specimens, named), seed)
    train, validation = ({image.path.name[0] for image in side} for side in sides)
    assert train and validation and not train & validation and not warnings
    assert sum(map(len, sides)) == 5 * specimens


def test_split_images_splits_single_specimen_with_warning():
    train, validation, warnings = split_images(make_specimen_frames(1, False), 0)
    assert (len(train), len(validation)) == (4, 1) and "Too few specimens" in warnings[0]
    with pytest.raises(InputError, match="no object is labelled in its 1 training image"):
        split_images([LabelledImage(Path("empty.png"))], 0)


@pytest.fixture(scope="module")
def faint_triangle(tmp_path_factory):
    """Three counts above 40,000, which eight bits would lose."""
    path = tmp_path_factory.mktemp("triangle") / "frame.png"
    shape = Shape.from_polygons("void", [[(20, 30), (90, 20), (40, 70)]])
    cv2.imwrite(str(path), (40_000 + 3 * shape.mask((96, 128))).astype(np.uint16))
    return load_examples(Labels([LabelledImage(path, [shape])]), "raw", None, 0).train


@given(st.integers(0, 10**6), st.booleans())
def test_batch_sampler_transforms_masks_with_pixels(faint_triangle, step, fine):
    recipe = replace(NETWORKS["mask-rcnn"], fine_masks=fine, batch=1)
    layout = choose_layout(recipe, [(96, 128)], [faint_triangle[0].boxes])
    augmentation = Augmentation(rotation=1, brightness=0, blur=0, crop=0.5)
    batch = BatchSampler(faint_triangle, layout, augmentation, with_masks=True, seed=0)(step)
    image, whole = batch["images"][0, 0], np.array([0, 0, 128, 96])
    labelled = warp_mask(batch["masks"][0, 0], batch["boxes"][0, 0], whole, (128, 96)) > 127
    bright = image > image.max() / 2
    assert (labelled & bright).sum() / (labelled | bright).sum() > 0.9


def test_prepare_frames_shows_defect_in_every_input(tmp_path):
    plate = Specimen(
        layers=[{"material": "cfrp", "thickness": 3}],
        defects=[{"kind": "void", "depth": 0.7, "circle": (22, 10, 3)}],
        heating={"lamps": [{"x": 4, "y": 20, "width": 14}]},
        camera={"rows": 48, "columns": 64, "frames": 80},
    )
    simulation = simulate(plate)
    defect, contrast = simulation.labels > 0, {}
    for name in INPUTS:
        frame = prepare_frames(simulation.recording, name, False, 4).frames[-1]
        assert frame.dtype == np.float32 and frame.shape[2] == (6 if name == "maps" else 1)
        view = frame[..., -1]
        contrast[name] = (view[defect].mean() - view[~defect].mean()) / view[~defect].std()
    assert contrast["raw"] < 1 and min(contrast[name] for name in INPUTS[1:]) > 2
    frames = simulation.recording.frames
    for expected, array in [("maps", frames), ("raw", frames[-1]), ("raw", frames[[0, 1] * 20])]:
        np.save(path := tmp_path / f"{len(array)}.npy", array)
        assert choose_input(Labels([LabelledImage(path)])) == expected


def test_prepare_frames_supports_background_but_not_highlighted_for_still():
    y, x = np.mgrid[:48, :64]
    lamp = 30 * np.exp(-((x - 20) ** 2 + (y - 30) ** 2) / 900)
    assert np.ptp(prepare_frames(lamp, "background", False, 4).frames[0]) < 0.1
    with pytest.raises(InputError, match="needs a recording"):
        prepare_frames(lamp, "highlighted", False, 4)


def test_load_examples_scales_radiometric_jpeg_labels(real_data):
    path = sorted((real_data / "cracks" / "thermal").rglob("*.jpg"))[0]
    rows, columns = undersight.read(path).frames.shape[1:]
    labelled = LabelledImage(path, [Shape("crack", (40, 80, 200, 160))], (4 * rows, 4 * columns))
    (example,) = load_examples(Labels([labelled]), "raw", None, 0).train
    assert example.size == (rows, columns) and example.shapes[0].box == (10, 20, 50, 40)


@given(st.lists(st.tuples(st.integers(0, 38), st.integers(0, 9)), min_size=1, unique=True))
def test_detect_in_tiles_returns_each_object_once(cells):
    def run_network(image):
        detections = ndimage.find_objects(ndimage.label(image[0, 0])[0])
        boxes = np.array([[x.start, y.start, x.stop, y.stop] for y, x in detections]).reshape(-1, 4)
        assert max(image.shape) <= 640
        return {
            "boxes": boxes * 1.0,
            "scores": np.ones(len(detections)),
            "classes": [0] * len(detections),
        }

    pixels, boxes = np.zeros((704, 1600, 1), np.float32), set()
    for column, row in cells:
        x, y = 41 * column, 70 * row
        pixels[y : y + 40, x : x + 36] = 1
        boxes.add((x, y, x + 36, y + 40))
    shapes = convert_to_shapes(
        merge_detections(detect_in_tiles(pixels, run_network, 64), 0.5), ["square"], (704, 1600)
    )
    assert sorted(tuple(np.round(shape.box)) for shape in shapes) == sorted(boxes)


def test_merge_detections_averages_frames_and_drops_duplicate_masks():
    box, other = np.array([0.1, 0.1, 0.3, 0.3]), np.array([0.6, 0.6, 0.8, 0.8])
    detections = [RawDetection(box, 0.8, 0, None, frame) for frame in (2, 3)] + [
        RawDetection(other, 0.9, 0, None)
    ]
    assert [item.score for item in merge_detections(detections, 0.5, frame_count=4)] == [0.8, 0.45]
    full, middle = np.ones((28, 28), np.float32), np.pad(np.ones((14, 14), np.float32), 7)
    around = np.array([0, 0, 0.4, 0.4])
    masks = [(box, 0.9, 0, full), (around, 0.8, 0, middle), (around, 0.7, 0, full)]
    masks += [(other, 0.6, 0, full), (box, 0.5, 1, full)]
    shapes = convert_to_shapes(
        [RawDetection(*item) for item in masks], ["void", "crack"], (100, 100)
    )
    assert [shape.score for shape in shapes] == [0.9, 0.6, 0.5]


def test_detect_runs_stored_model_in_any_unit():
    frame, truth = make_blob_frame(1003, (64, 64))
    result = undersight.detect(frame, STORED)
    assert len(result.findings) == len(truth) > 0
    assert all(result.labels[shape.mask((64, 64))].astype(bool).mean() > 0.7 for shape in truth)
    celsius = undersight.detect(frame / 100 - 273.15, STORED)
    assert [finding.box for finding in celsius.findings] == [
        finding.box for finding in result.findings
    ]
    assert undersight.detect(np.zeros((64, 64)), STORED).verdict == "none found"


def test_detect_command_accepts_directory_of_images(tmp_path):
    (tmp_path / "in").mkdir()
    counts = {}
    for seed in (1001, 1003):
        frame, truth = make_blob_frame(seed, (64, 64))
        cv2.imwrite(str(tmp_path / "in" / f"{seed}.png"), frame)
        counts[str(seed)] = len(truth)
    model = shutil.copy(STORED, tmp_path / "my model")
    with pytest.raises(SystemExit, match="0"):
        main(["detect", str(tmp_path / "in"), "--model", str(model), "-o", str(tmp_path / "out")])
    for name, count in counts.items():
        stored = json.loads((tmp_path / "out" / name / "findings.json").read_bytes())
        assert len(stored["findings"]) == count


def test_detect_rejects_invalid_model_or_threshold():
    from undersight.defects.detectors.network import SHIPPED_MODEL

    with pytest.raises(InputError, match="`undersight train` wrote"):
        undersight.detect(np.zeros((9, 9)), SHIPPED_MODEL)
    with pytest.raises(InputError, match="threshold"):
        undersight.detect(np.zeros((9, 9)), STORED, threshold=50)
    card = Detector.load(STORED).card
    for change, message in [({"version": 99}, "newer"), ({"reach": -1}, "damaged")]:
        with pytest.raises(FormatError, match=message):
            DetectorSettings.from_card(
                replace(card, preprocessing=card.preprocessing | change), STORED
            )


def test_detection_help_lists_all_names():
    help_texts = (detection.NETWORK_NAMES, detection.PRESET_NAMES, detection.INPUT_NAMES)
    assert help_texts == tuple(map(", ".join, (NETWORKS, PRESETS, INPUTS)))


def test_detector_settings_rewrite_stored_card_unchanged():
    card = Detector.load(STORED).card
    record = DetectorSettings.from_card(card, STORED).to_record()
    assert {key: record[key] for key in card.preprocessing if key != "scaling"} == {
        key: value for key, value in card.preprocessing.items() if key != "scaling"
    }
    assert card.preprocessing["scaling"].items() <= record["scaling"].items()


def test_detect_job_updates_verdict_after_review(tmp_path):
    frame, truth = make_blob_frame(1003, (64, 64))
    cv2.imwrite(str(path := tmp_path / "frame.png"), frame)
    result = DETECT_JOB.run((path,), DETECT_JOB.parse_options({"model": str(STORED)}))
    assert (result.verdict, result.status) == ("defects", "flagged")
    assert result.headline.endswith(f": {len(truth)} blob")
    reviewed = DETECT_JOB.update_result(replace(result, findings=[]))
    assert (reviewed.verdict, reviewed.status, reviewed.severity) == ("none found", "clear", 0)
