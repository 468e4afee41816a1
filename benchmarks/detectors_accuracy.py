"""Train on one data set and score on its test images.

python -m benchmarks.detectors_accuracy neu NEU-DET --minutes 4 --network centernet retinanet
python -m benchmarks.detectors_accuracy flyd dataset_flyd --minutes 5
python -m benchmarks.detectors_accuracy blobs --minutes 3

Minutes are CPU time and cover reading, training and export. Set OMP_NUM_THREADS=1 for one core.
"""

import argparse
import tempfile
import time
from pathlib import Path

import undersight
from benchmarks.blobs import write_blobs
from benchmarks.measure import print_table
from undersight.io.labels import Labels, read_labels
from undersight.learn.splits import split_groups

SCORES = {
    "map50": "mAP50",
    "map": "mAP",
    "mask_map50": "Mask mAP50",
    "f": "F",
    "pixel_precision": "Pixel precision",
    "pixel_recall": "Pixel recall",
    "pixel_f": "Pixel F",
    "pixel_f_within_2_pixels": "Within 2 px",
}


def load_neu(directory: Path) -> Labels:
    """It has no published split, so 70, 10 and 20% of each kind of surface, at random."""
    labels = read_labels(directory)
    images = sorted(labels.images, key=lambda image: image.path.name)
    kinds = [image.path.stem.rpartition("_")[0] for image in images]
    parts = split_groups(range(len(images)), (0.7, 0.1, 0.2), seed=0, strata=kinds)
    for split, indices in zip(("train", "validation", "test"), parts, strict=True):
        for index in indices:
            images[index].split, images[index].group = split, None
    return Labels(images)


def load_blobs(directory: Path) -> Labels:
    labels = write_blobs(directory, range(160))
    for image in labels.images[60:]:
        image.split = "test"
    return labels


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", choices=["neu", "flyd", "blobs"])
    parser.add_argument("directory", type=Path, nargs="?")
    parser.add_argument("--minutes", type=float, default=3)
    parser.add_argument("--network", nargs="+", default=[None])
    parser.add_argument("--keep", type=Path, help="a directory for the models and reports")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        load = {"neu": load_neu, "flyd": read_labels, "blobs": load_blobs}[options.data]
        labels = load(options.directory or Path(temporary_directory))

        def benchmark_network(network: str | None) -> list[object]:
            name = f"{options.data}-{network or 'default'}-{options.minutes:g}"
            model, started = (
                (options.keep or Path(temporary_directory)) / f"{name}.onnx",
                time.process_time(),
            )
            trained = undersight.train(
                labels, model, network=network, minutes=options.minutes, cpu_time=True
            )
            minutes = (time.process_time() - started) / 60
            tested = undersight.evaluate(labels, model, split="test")
            if options.keep:
                undersight.save(trained, options.keep / f"{name}-training")
                undersight.save(tested, options.keep / f"{name}-test")
            scores = tested.details
            return [
                trained.settings["network"],
                f"{minutes:.1f}",
                trained.settings["steps"],
                *(f"{scores[key]:.3f}" if scores.get(key) is not None else "" for key in SCORES),
                *(
                    f"{scores[f'{kind}_images_flagged']} of {scores[f'{kind}_images']}"
                    for kind in ("flawed", "sound")
                ),
            ]

        header = ["Network", "CPU minutes", "Steps", *SCORES.values()]
        print_table(
            [*header, "Flawed images flagged", "Sound ones flagged"],
            map(benchmark_network, options.network),
        )


if __name__ == "__main__":
    main()
