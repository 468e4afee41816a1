import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools import mask as coco_masks
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from undersight.core.errors import InputError
from undersight.io.labels import Shape
from undersight.metrics import average_precision, pair_shapes

SIZE, CLASSES = (40, 50), ["a", "b", "absent"]


def make_scenes(seed):
    """Objects and nearby detections, with ties in score and IoU, crowds and wrong classes."""
    rng = np.random.default_rng(seed)

    def make_shape(corners, label, score=None):
        x, y, width, height = corners.tolist()
        patch = rng.random((height, width)) < 0.95
        crowd = score is None and rng.random() < 0.15
        return Shape(label, (x, y, x + width, y + height), score, patch=patch, crowd=crowd)

    truth, detections = [], []
    for _ in range(6):
        boxes = rng.integers([0, 0, 8, 8], [25, 15, 20, 20], (rng.integers(5), 4))
        truth.append([make_shape(box, CLASSES[rng.integers(2)]) for box in boxes])
        detections.append(
            [
                make_shape(
                    box + rng.integers(0, 3, 4),
                    true.label if rng.random() < 0.8 else CLASSES[rng.integers(3)],
                    round(rng.random(), 1),
                )
                for box, true in zip(boxes, truth[-1], strict=True)
                for _ in range(rng.integers(3))
            ]
        )
    return truth, detections


def convert_to_coco(images):
    records = []
    for image, shapes in enumerate(images):
        for shape in shapes:
            x0, y0, x1, y1 = shape.box
            records.append(
                {
                    "id": len(records) + 1,
                    "image_id": image,
                    "category_id": CLASSES.index(shape.label),
                    "bbox": [x0, y0, x1 - x0, y1 - y0],
                    "segmentation": coco_masks.encode(np.asfortranarray(shape.mask(SIZE), "u1")),
                    "area": 1,
                    "iscrowd": shape.crowd,
                    "score": shape.score,
                }
            )
    coco = COCO()
    coco.dataset = {
        "images": [{"id": n, "height": SIZE[0], "width": SIZE[1]} for n in range(len(images))],
        "categories": [{"id": n} for n in range(len(CLASSES))],
        "annotations": records,
    }
    coco.createIndex()
    return coco


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.sampled_from(["box", "mask"]))
def test_average_precision_equals_pycocotools(seed, kind):
    truth, detections = make_scenes(seed)
    expected = COCOeval(
        convert_to_coco(truth), convert_to_coco(detections), {"box": "bbox", "mask": "segm"}[kind]
    )
    expected.evaluate(), expected.accumulate(), expected.summarize()
    actual = average_precision(truth, detections, CLASSES, [SIZE] * 6, kind)
    assert [actual.map, actual.map50, actual.map75] == pytest.approx(expected.stats[:3].tolist())
    for name, curve in actual.curves.items():
        assert curve == pytest.approx(expected.eval["precision"][0, :, CLASSES.index(name), 0, 2])
    assert actual.by_class["absent"].ap is None


def test_average_precision_matches_manual_value():
    # A hit, a false alarm, a hit: precision 1 up to recall 0.5 (51 points), then 2/3.
    truth = [[Shape("a", (0, 0, 9, 9)), Shape("a", (20, 0, 29, 9))]]
    detections = [[Shape("a", (x, 0, x + 9, 9), s) for x, s in ((0, 0.9), (40, 0.8), (20, 0.7))]]
    assert average_precision(truth, detections, ["a"]).map == pytest.approx((51 + 50 * 2 / 3) / 101)
    assert average_precision(truth, [[]], ["a"]).map == 0
    assert average_precision([[]], detections, ["a"]).map is None
    with pytest.raises(InputError, match="sizes"):
        average_precision(truth, detections, ["a"], kind="mask")


@given(st.integers(0, 10**6))
def test_pair_shapes_includes_each_true_object_once(seed):
    for truth, detections in zip(*make_scenes(seed), strict=True):
        paired = [true for true, _ in pair_shapes(truth, detections) if true]
        assert sorted(map(id, paired)) == sorted(id(true) for true in truth if not true.crowd)


def test_pair_shapes_prefers_same_class():
    true = Shape("a", (0, 0, 9, 9))
    wrong, right = Shape("b", true.box, 0.9), Shape("a", true.box, 0.5)
    assert pair_shapes([true], [wrong, right]) == [(None, wrong), (true, right)]
