"""Train and export the shipped crack model."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import numpy as np
import typer

from undersight.core import progress
from undersight.core.parallel import count_cores
from undersight.cracks.recipe.examples import ExampleGenerator
from undersight.cracks.recipe.sources import DatasetDirectories, load_sources
from undersight.cracks.segmentation.network import INPUT_VERSION, INPUT_VERSION_KEY, TASK
from undersight.learn.model_card import ModelCard

if TYPE_CHECKING:
    from undersight.learn.networks.crack_net import CrackNet

DESCRIPTION = (
    "A U-Net on MobileNetV4 (timm, Apache-2.0). Trained on wall photos with polygons (Roboflow "
    "crack-bphdr: public domain or CC BY 4.0 by its uploaders' unverified statements), concrete "
    "patches by Ç. F. Özgenel (CC BY 4.0) with model-labelled masks, BCG masonry renders (CC BY "
    "4.0), Poly Haven scans (CC0) with synthetic cracks, and, as objects, Oxford-IIIT Pet photos "
    "(CC BY-SA 4.0) and US Congress portraits (public domain)."
)

_EXAMPLE_REUSE_COUNT = 3


def _build_dataset_option(help_text: str) -> object:
    return typer.Option(metavar="DIR", help=help_text, exists=True, file_okay=False)


def train_model(
    run_directory: Annotated[Path, typer.Argument(help="Directory for checkpoints.")],
    model_path: Annotated[Path, typer.Option("--out", "-o", help="The model file to write.")],
    walls: Annotated[Path, _build_dataset_option("Wall photos with YOLO polygons of class 0.")],
    renders: Annotated[
        Path, _build_dataset_option("Masonry renders with YOLO polygons of class 2.")
    ],
    patches: Annotated[Path, _build_dataset_option("Concrete patches, one directory per class.")],
    textures: Annotated[Path, _build_dataset_option("Poly Haven *_diff_1k.jpg and *_disp_1k.jpg.")],
    objects: Annotated[Path, _build_dataset_option("JPEG photos of anything but structures.")],
    initial_model: Annotated[
        Path | None,
        typer.Option(exists=True, help="A model of input version 1, to initialise the U-Net."),
    ] = None,
    steps: Annotated[int, typer.Option(min=1)] = 1800,
    batch_size: Annotated[int, typer.Option(min=2)] = 8,
    crop_size: Annotated[int, typer.Option(min=64, max=256, help="A multiple of 32.")] = 192,
    learning_rate: Annotated[float, typer.Option(min=1e-6)] = 1.5e-3,
    freeze_encoder: bool = True,
    pretrained: Annotated[bool, typer.Option(help="Download the encoder's weights.")] = True,
    seed: Annotated[int, typer.Option(min=0, help="Random seed.")] = 1,
) -> None:
    """Train the crack network. The same command resumes an interrupted run."""
    import torch

    from undersight.cracks.recipe.batches import BatchShape, open_batch_source, split_examples
    from undersight.cracks.recipe.initialization import load_grey_model
    from undersight.learn.networks.crack_net import CrackNet
    from undersight.learn.schedule import Schedule
    from undersight.learn.trainer import train_network

    rng = np.random.default_rng(seed)
    directories = DatasetDirectories(walls, renders, patches, textures, objects)
    generator = ExampleGenerator(load_sources(rng, directories))
    examples = np.stack([generator.render_example(rng) for _ in range(min(6 * batch_size, 64))])
    validation = split_examples(torch.from_numpy(examples[:, :crop_size, :crop_size]))
    network = CrackNet(seed, pretrained, freeze_encoder)
    if initial_model:
        load_grey_model(network, initial_model, validation["images"])
    schedule = Schedule(
        steps,
        learning_rate=learning_rate,
        weight_decay=0.03,
        validate_every=500,
        seed=seed,
        muon=True,
        backbone_rate=0.4,
        warm_up=0.08,
    )
    shape = BatchShape(batch_size, math.ceil(batch_size / _EXAMPLE_REUSE_COUNT), crop_size)
    with (
        open_batch_source(generator, shape, seed, max(1, count_cores() - 1)) as get_batch,
        progress.show_progress_bars(),
    ):
        train_network(network, get_batch, [validation], schedule, run_directory)
    export_model(network, {"steps": steps, "batch_size": batch_size, "seed": seed}, model_path)


def export_model(network: "CrackNet", training_settings: dict[str, int], model_path: Path) -> None:
    """Write ``network`` and its model card to ``model_path``."""
    from undersight.learn.export import export_network

    card = ModelCard(
        task=TASK,
        classes=["crack"],
        preprocessing={INPUT_VERSION_KEY: INPUT_VERSION},
        training=dict(training_settings),
        description=DESCRIPTION,
    )
    example = np.random.default_rng(0).uniform(90, 160, (1, 3, 192, 192)).astype(np.float32)
    outputs = ["logits", "object_logits"]
    export_network(network, {"images": example}, outputs, card, model_path, float16_weights=True)
