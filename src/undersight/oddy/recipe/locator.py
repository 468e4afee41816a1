"""Train the shipped locator on rendered scenes."""

from collections import defaultdict
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
import typer

from undersight import io
from undersight.core import progress
from undersight.learn.model_card import ModelCard
from undersight.oddy.coupons import METALS, RotatedRect
from undersight.oddy.detection.locator import OUTPUT_NAME, SHIPPED_LOCATOR, TASK
from undersight.oddy.recipe.examples import Layout, make_batch
from undersight.oddy.recipe.sprite_cache import build_sprite_cache

BATCH_SIZE = 8
BOX_COLUMNS = ("xmin", "ymin", "xmax", "ymax")


def _read_layouts(boxes: Path) -> list[Layout]:
    layouts: dict[str, Layout] = defaultdict(list)
    for row in io.read_sheet(
        boxes, required_columns=[[name] for name in ("filename", "class", *BOX_COLUMNS)]
    ):
        x0, y0, x1, y1 = (float(row[side]) for side in BOX_COLUMNS)
        layouts[row["filename"]].append((RotatedRect.from_box((x0, y0, x1, y1)), row["class"][:2]))
    return list(layouts.values())


def make_locator(
    work: Annotated[Path, typer.Argument(help="Directory for checkpoints.")],
    boxes: Annotated[Path | None, typer.Option(help="Real coupon boxes, for layouts.")] = None,
    photos: Annotated[Path | None, typer.Option(help="Photos without coupons.")] = None,
    out: Annotated[Path, typer.Option("--out", "-o", help="The model file.")] = SHIPPED_LOCATOR,
    looks: Annotated[int, typer.Option(min=1, help="Sets of six coupons to render.")] = 3000,
    steps: Annotated[int, typer.Option(min=1)] = 4600,
    seed: Annotated[int, typer.Option(min=0)] = 0,
) -> None:
    """Render the scenes, train the network and export it. An interrupted run resumes."""
    from undersight.learn.networks.coupon_net import BACKBONE, CouponNet
    from undersight.learn.pipeline import train_and_export
    from undersight.learn.trainer import Schedule

    cv2.setNumThreads(1)  # the images are too small for threads to help
    real_layouts = _read_layouts(boxes) if boxes else []
    paths = io.list_photos([photos]) if photos else []
    images = [io.read_colour(path, 512).pixels for path in paths]
    rng = np.random.default_rng([seed, 0, 1])
    sprites, held_out = (build_sprite_cache(rng, size, images) for size in (looks, looks // 20 + 1))
    validation = [
        make_batch(rng, held_out, real_layouts, BATCH_SIZE) for _ in range(looks // 125 + 1)
    ]
    network = CouponNet(seed)
    schedule = Schedule(
        steps,
        learning_rate=5e-3,
        weight_decay=0.03,
        validate_every=400,
        seed=seed,
        muon=True,
        backbone_rate=0.025,
    )
    card = ModelCard(
        task=TASK,
        classes=list(METALS),
        training={
            "backbone": BACKBONE,
            "looks": looks,
            "steps": steps,
            "layouts_from": boxes.name if boxes else None,
            "textures_from": [path.name for path in paths],
        },
        description="Finds Oddy coupons and names their metals. Trained on rendered scenes only.",
    )
    with progress.show_progress_bars():
        train_and_export(
            network,
            lambda step: make_batch(
                np.random.default_rng([seed, step]), sprites, real_layouts, BATCH_SIZE
            ),
            validation,
            schedule,
            work / f"run-{seed}-{looks}-{steps}",
            card=card,
            input_names=["photos"],
            output_names=[OUTPUT_NAME],
            model_path=out,
            loss_key="validation_loss_simulated",
        )
