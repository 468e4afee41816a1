"""Each network's ONNX file against torch, and a training step against torchvision's Mask R-CNN.

python -m benchmarks.detectors_speed

The networks are untrained, so each gives its most findings: the slowest case for both runtimes.
"""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torchvision.models.detection import MaskRCNN
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone

from benchmarks.blobs import write_blobs
from benchmarks.measure import measure_best_time, print_table
from undersight.learn.detection.batches import BatchSampler
from undersight.learn.detection.examples import TrainingExample, load_examples
from undersight.learn.detection.images import to_network_input
from undersight.learn.detection.layout import choose_layout
from undersight.learn.detection.networks.detectors import build_detector, make_inference_function
from undersight.learn.detection.recipes import NETWORKS
from undersight.learn.export import export_detector
from undersight.learn.model_card import ModelCard
from undersight.learn.schedule import Schedule
from undersight.learn.trainer import TrainingStepper

SIZE, BATCH = (256, 320), 4


def time_torchvision_step(examples: list[TrainingExample]) -> float:
    """Its Mask R-CNN on ResNet-18 as it comes, at the same resolution."""
    backbone = resnet_fpn_backbone(backbone_name="resnet18", weights=None, trainable_layers=5)
    network = MaskRCNN(backbone, num_classes=2, min_size=SIZE[0], max_size=SIZE[1])
    optimiser = torch.optim.SGD(network.parameters(), 1e-4, momentum=0.9)
    images = [
        torch.from_numpy(to_network_input(item.pixels))[0].expand(3, -1, -1) for item in examples
    ]
    targets = [
        {
            "boxes": torch.tensor(item.boxes).float(),
            "labels": torch.ones(len(item.boxes), dtype=torch.int64),
            "masks": torch.tensor(np.array([shape.mask(SIZE) for shape in item.shapes])).byte(),
        }
        for item in examples
    ]

    def run_step() -> None:
        optimiser.zero_grad()
        sum(network(images, targets).values()).backward()
        optimiser.step()

    return measure_best_time(run_step, 2)


def benchmark_networks(directory: Path) -> Iterator[list[str]]:
    examples = load_examples(write_blobs(directory, range(6), SIZE), "raw", SIZE[1], 0).train
    image, baseline = to_network_input(examples[0].pixels), time_torchvision_step(examples[:BATCH])

    def benchmark_network(name: str) -> list[str]:
        recipe = replace(NETWORKS[name], batch=BATCH)
        layout = choose_layout(recipe, [SIZE], [item.boxes for item in examples])
        layout = replace(layout, crop_size=SIZE)
        network = build_detector(recipe, layout, 1, 1, 0)
        batch = BatchSampler(examples, layout, recipe.augmentation, name == "mask-rcnn", 0)(0)
        learner = TrainingStepper(network, Schedule(1, **recipe.schedule))
        step_time = measure_best_time(lambda: learner.train_step(batch, 1e-4))
        model = export_detector(
            network, [image], ModelCard("detection", ["blob"]), directory / name
        )
        onnx_time = measure_best_time(lambda: model.run({"image": image}), 5)
        torch_time = measure_best_time(lambda: make_inference_function(network.cpu())(image), 5)
        return [
            name,
            f"{onnx_time * 1e3:.0f} ms",
            f"{torch_time * 1e3:.0f} ms",
            f"{torch_time / onnx_time:.2f}× ({'met' if onnx_time <= torch_time else 'missed'})",
            f"{step_time:.2f} s",
            f"{baseline / step_time:.0f}× ({baseline:.1f} s)" if name == "mask-rcnn" else "",
        ]

    return map(benchmark_network, NETWORKS)


def main() -> None:
    header = ["Network", "ONNX, 320×256", "torch", "Speed-up (target: 1 or more)"]
    with tempfile.TemporaryDirectory() as temporary_directory:
        print_table(
            [*header, "Step of 4 images", "Against torchvision's"],
            benchmark_networks(Path(temporary_directory)),
        )


if __name__ == "__main__":
    main()
