"""Train the shipped describer, whose outputs are four of a library's features."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
import typer

from undersight.core import progress
from undersight.core.statistics import sample_log_uniform
from undersight.learn.model_card import ModelCard
from undersight.oddy.coupons import METALS
from undersight.oddy.detection.locator import OUTPUT_NAME
from undersight.oddy.rating.features import PATCH_SHAPE, SHIPPED_DESCRIBER, compute_median_colour
from undersight.oddy.synthetic.canvas import sample_camera
from undersight.oddy.synthetic.foils import render_foil, sample_style
from undersight.oddy.synthetic.textures import Rng, perturb_colour

BATCH_SIZE = 96
CLEAN_COUNT, COUPONS_PER_METAL = 2, 9  # coupons of one style; the first give the clean colour
DescriberBatch = dict[str, np.ndarray]


def _render_style_examples(rng: Rng) -> DescriberBatch:
    style = replace(sample_style(rng), hole=False)
    shape = int(40 * rng.uniform(1.4, 3.6)), 40
    severities = rng.uniform(0, 1.05, (len(METALS), COUPONS_PER_METAL))
    severities[:, :CLEAN_COUNT] *= 0.1
    foils = []
    for (metal, _), severity in np.ndenumerate(severities):
        foil = render_foil(METALS[metal], float(severity), style, shape, rng, rng)[5:-5, 5:-5, :3]
        lamp = np.diag(perturb_colour(rng, rng.uniform(0.92, 1.08), 0.008))
        foils.append(cv2.transform(np.ascontiguousarray(foil), lamp))
    row, scale_factor = np.hstack(foils), sample_log_uniform(rng, 0.5, 2.5)
    image = cv2.resize(row, None, fx=scale_factor, fy=scale_factor)
    image = replace(sample_camera(rng), illumination_sigma=0.04).capture_image(rng, image)
    image = cv2.resize(
        image, (PATCH_SHAPE[1] * len(foils), PATCH_SHAPE[0]), interpolation=cv2.INTER_AREA
    )
    patches = np.stack(np.hsplit(image, len(foils)))
    colours = np.array([compute_median_colour(patch) for patch in patches]).reshape(
        len(METALS), COUPONS_PER_METAL, 3
    )
    # A coupon is never its own reference.
    clean = np.repeat(
        colours[:, :CLEAN_COUNT].mean(axis=1, keepdims=True), COUPONS_PER_METAL, axis=1
    )
    clean[:, :CLEAN_COUNT] = colours[:, :CLEAN_COUNT][:, ::-1]
    return {
        "patches": patches.transpose(0, 3, 1, 2),
        "metals": np.eye(len(METALS), dtype=np.float32).repeat(COUPONS_PER_METAL, axis=0),
        "shifts": (colours - clean).reshape(-1, 3),
        "severities": severities.ravel(),
    }


def _render_examples(rng: Rng, looks: int) -> DescriberBatch:
    parts = [_render_style_examples(rng) for _ in range(looks)]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def make_describer(
    work: Annotated[Path, typer.Argument(help="Directory for checkpoints.")],
    out: Annotated[Path, typer.Option("--out", "-o", help="The model file.")] = SHIPPED_DESCRIBER,
    looks: Annotated[int, typer.Option(min=1, help="Sets of 27 coupons to render.")] = 2000,
    steps: Annotated[int, typer.Option(min=1)] = 5000,
    seed: Annotated[int, typer.Option(min=0)] = 0,
) -> None:
    """Render the training coupons, train the network and export it."""
    from undersight.learn.networks.tarnish_net import TarnishNet
    from undersight.learn.pipeline import train_and_export
    from undersight.learn.trainer import Schedule

    cv2.setNumThreads(1)
    rng = np.random.default_rng([seed, 0, 2])
    examples, validation = _render_examples(rng, looks), _render_examples(rng, looks // 30 + 1)

    def get_batch(step: int) -> DescriberBatch:
        indices = np.random.default_rng([seed, step]).integers(
            len(examples["metals"]), size=BATCH_SIZE
        )
        batch = {name: values[indices] for name, values in examples.items()}
        batch["patches"] = np.flip(batch["patches"], ((), (2,), (3,), (2, 3))[step % 4])
        return batch

    network = TarnishNet(seed)
    schedule = Schedule(
        steps, learning_rate=6e-3, weight_decay=0.05, validate_every=500, seed=seed, muon=True
    )
    card = ModelCard(
        task="oddy describer",
        classes=list(METALS),
        training={"looks": looks, "steps": steps},
        description="Describes a coupon; it rates none. Trained on rendered coupons only.",
    )
    with progress.show_progress_bars():
        train_and_export(
            network,
            get_batch,
            [validation],
            schedule,
            work / f"describer-{seed}-{looks}-{steps}",
            card=card,
            input_names=["patches", "metals"],
            output_names=[OUTPUT_NAME],
            model_path=out,
            loss_key="validation_loss_simulated",
        )
