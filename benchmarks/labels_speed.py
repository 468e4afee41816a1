"""Reading labels against one read of their files, and average precision against pycocotools.

python -m benchmarks.labels_speed
"""

import contextlib
import io
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from benchmarks.measure import print_table
from undersight.io.labels import LabelledImage, Labels, Shape, read_labels, write_labels
from undersight.metrics import average_precision

SIZE, CLASSES = (256, 320), ["void", "crack", "inclusion"]


def measure_cpu_time(function: Callable[[], object]) -> float:
    return min(timeit.repeat(function, timer=time.process_time, repeat=3, number=1))


def make_scenes(count: int) -> tuple[list[list[Shape]], list[list[Shape]]]:
    """Three discs per image, each with eight noisy detections."""
    rng = np.random.default_rng(0)
    angles = np.linspace(0, 2 * np.pi, 16, endpoint=False)
    ring = np.c_[np.cos(angles), np.sin(angles)]
    truth, detections = [], []
    for _ in range(count):
        discs = {name: rng.uniform(50, 200, 2) + rng.uniform(10, 30) * ring for name in CLASSES}
        truth.append([Shape.from_polygons(name, [disc]) for name, disc in discs.items()])
        shifted = [
            Shape.from_polygons(true.label, [true.polygons[0] + rng.normal(0, 4, 2)])
            for true in truth[-1] * 8
        ]
        detections.append(
            [Shape.from_mask(shape.label, shape.mask(SIZE), rng.random()) for shape in shifted]
        )
    return truth, detections


def convert_to_coco(images: list[list[Shape]], file: Path) -> COCO:
    """With every outline as run lengths already, so that only the scoring is timed."""
    labelled = [LabelledImage(Path(f"{n}.png"), shapes, SIZE) for n, shapes in enumerate(images)]
    write_labels(Labels(labelled, CLASSES), file, "coco")
    coco = COCO(file)
    for record in coco.anns.values():
        record["segmentation"] = coco.annToRLE(record)
    return coco


def score_with_pycocotools(truth: COCO, detections: COCO, kind: str) -> float:
    """One range of areas and one limit, which is the same work as ours."""
    scorer = COCOeval(truth, detections, {"box": "bbox", "mask": "segm"}[kind])
    scorer.params.areaRng, scorer.params.maxDets = scorer.params.areaRng[:1], [100]
    scorer.evaluate()
    scorer.accumulate()
    return float(scorer.eval["precision"].mean())


def benchmark_scoring(directory: Path) -> Iterator[list[str]]:
    for count in (20, 100):
        truth, detections = make_scenes(count)
        # As masks, since pycocotools gets its outlines rasterised too.
        truth = [
            [Shape.from_mask(shape.label, shape.mask(SIZE)) for shape in shapes] for shapes in truth
        ]
        for kind in ("box", "mask"):
            ours = partial(average_precision, truth, detections, CLASSES, [SIZE] * count, kind)
            with contextlib.redirect_stdout(io.StringIO()):
                sides = [
                    convert_to_coco(side, directory / f"{count}-{n}.json")
                    for n, side in enumerate((truth, detections))
                ]
                baseline = partial(score_with_pycocotools, *sides, kind)
                baseline_time, baseline_map = measure_cpu_time(baseline), baseline()
            ratio = baseline_time / measure_cpu_time(ours)
            yield [
                f"{count} images, {kind}",
                f"{ratio:.1f}×",
                f"{ours().map:.4f}",
                f"{baseline_map:.4f}",
            ]


def decode_files(directory: Path) -> None:
    for path in directory.rglob("*.*"):
        if path.suffix in (".jpg", ".png"):
            Image.open(path).load()
        else:
            path.read_bytes()


def benchmark_reading(directory: Path) -> Iterator[list[str]]:
    image = Image.fromarray(np.random.default_rng(0).integers(100, 140, SIZE, np.uint8))
    for count in (30, 300):
        images = []
        for index, shapes in enumerate(make_scenes(30)[0] * (count // 30)):
            image.save(directory / f"{index}.jpg")
            images.append(LabelledImage(directory / f"{index}.jpg", shapes, SIZE))
        for name in ("coco", "voc", "yolo", "masks"):
            dataset = directory / f"{name}-{count}"
            write_labels(Labels(images), dataset, name)
            decode_time = measure_cpu_time(partial(decode_files, dataset))
            ours = measure_cpu_time(partial(read_labels, dataset))
            yield [f"{count} images, {name}", f"{ours * 1e3:.0f} ms", f"{ours / decode_time:.1f}×"]


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        header = [
            "Average precision",
            "Speed against pycocotools (target 2×)",
            "Our mAP",
            "Its mAP",
        ]
        print_table(header, benchmark_scoring(Path(directory)))
        header = ["Data set", "`read_labels`", "÷ decoding it once (target 2× or less)"]
        print_table(header, benchmark_reading(Path(directory)))


if __name__ == "__main__":
    main()
