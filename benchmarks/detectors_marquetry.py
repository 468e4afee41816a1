"""The experiment of Garrido et al. (2021) on simulated marquetries, scaled down for a CPU.

python -m benchmarks.detectors_marquetry OUT --steps 200

Two marquetries are recorded under flash and halogen light, and Mask R-CNN learns single frames of
each of the paper's three inputs. Under the split "frames" a random fifth of those frames is held
out and scored, as in the paper. Under "specimens" two further marquetries validate, and four more
are scored. A stack of maps, one example per recording, joins that comparison.

OUT gets each run's model and report, and losses.png. A finished run is not repeated.
"""

import argparse
import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import undersight
from benchmarks.measure import print_table
from undersight.io.labels import LabelledImage, Labels, Shape
from undersight.learn.detection.sources import INPUTS, prepare_frames
from undersight.simulate import MATERIALS, Specimen, simulate

ROWS, COLUMNS, PIXEL_MM = 128, 160, 1.0
FRAMES = 25  # of each recording's transient cooling
SPECIMENS = {"train": (0, 1), "validation": (2, 3), "test": (4, 5, 6, 7)}  # seeds
SCORES = ("map50", "map", "pixel_precision", "pixel_recall", "pixel_f")


def make_marquetry(seed: int, halogen: bool) -> Specimen:
    """Even seeds follow the paper's A (three voids, putty); odd ones its B (losses, splits)."""
    rng = np.random.default_rng(seed)

    def make_polygon(x: float, y: float, radius: float, corners: int) -> list[list[float]]:
        angles = 2 * np.pi * (np.arange(corners) + rng.uniform(0, 0.5, corners)) / corners
        radii = radius * rng.uniform(0.8, 1.2, corners)
        vertices = radii * np.exp(1j * (angles + rng.uniform(0, 2 * np.pi)))
        return np.column_stack([x + vertices.real, y + vertices.imag]).tolist()

    inlays = [
        {
            "polygon": make_polygon(*rng.uniform(0, (COLUMNS, ROWS)), rng.uniform(8, 35), 4),
            "material": replace(MATERIALS["veneer"], density=rng.uniform(500, 850)),
            "absorptivity": rng.uniform(0.6, 0.92),
        }
        for _ in range(12)
    ]
    if seed % 2:
        flaws = [({"kind": "missing", "absorptivity": 0.95}, 6)] * 5
        flaws += [({"kind": "delamination", "depth": depth}, 11) for depth in (0.6, 1.0)]
    else:
        flaws = [({"kind": "void", "depth": d, "thickness": 1.5}, 11) for d in (0.6, 0.9, 1.4)]
        flaws += [({"kind": "insert", "material": "plaster", "thickness": 0.6}, 8)]
    cells = np.mgrid[26:140:36, 24:110:40].reshape(2, -1).T
    centres = rng.permutation(cells)[: len(flaws)] + rng.uniform(-4, 4, (len(flaws), 2))
    defects = [
        flaw | {"polygon": make_polygon(*centre, radius, 4 if flaw["kind"] == "missing" else 10)}
        for (flaw, radius), centre in zip(flaws, centres, strict=True)
    ]
    lamps = [{"x": x, "y": rng.uniform(30, 100), "width": 90} for x in (20, 140)]
    seconds = 10 * (1 + seed % 2)  # as in the paper's table 4
    light = {"kind": "pulse", "duration": seconds, "power": 600} if halogen else {"energy": 8000}
    return Specimen(
        name=f"{seed}-{'halogen' if halogen else 'flash'}",
        seed=seed,
        absorptivity=0.75,
        layers=[
            {"material": "veneer", "thickness": 0.6, "grain": 0.03},
            {"material": "wood", "thickness": 3.3},
        ],
        inlays=inlays,
        defects=defects,
        heating=light | {"lamps": lamps},
        camera={
            "rows": ROWS,
            "columns": COLUMNS,
            "pixel_size": PIXEL_MM,
            "fps": 200 / (seconds * (1 + halogen)),
            "frames": 200,
            "noise": 0.04,
        },
    )


def simulate_examples(directory: Path) -> dict[str, list[LabelledImage]]:
    """For each input, its examples as float32 files, split by specimen."""
    directory.mkdir(parents=True, exist_ok=True)
    examples: dict[str, list[LabelledImage]] = {name: [] for name in INPUTS}
    for split, seed, halogen in (
        (split, seed, halogen)
        for split, seeds in SPECIMENS.items()
        for seed in seeds
        for halogen in (False, True)
    ):
        simulation = simulate(make_marquetry(seed, halogen))
        numbers = range(1, simulation.labels.max() + 1)
        shapes = [Shape.from_mask("defect", simulation.labels == number) for number in numbers]
        count = FRAMES if split == "train" else FRAMES // 3
        for name in INPUTS:
            arrays = [simulation.recording.frames[:]]
            if name != "maps":
                arrays = [
                    x[..., 0]
                    for x in prepare_frames(simulation.recording, name, False, count).frames
                ]
            for number, array in enumerate(arrays):
                path = directory / f"{simulation.specimen.name}-{name}-{number}.npy"
                np.save(path, array)
                examples[name].append(
                    LabelledImage(path, shapes, (ROWS, COLUMNS), str(seed), split)
                )
    return examples


def list_experiments(examples: dict[str, list[LabelledImage]]) -> Iterator[tuple[str, str, Labels]]:
    for name in INPUTS[:3]:
        frames = [image for image in examples[name] if image.split == "train"]
        is_held_out = np.random.default_rng(0).permutation(len(frames)) < len(frames) / 5
        sides = np.where(is_held_out, "validation", "train").tolist()
        pairs = zip(frames, sides, strict=True)
        yield "frames", name, Labels([replace(image, split=side) for image, side in pairs])
    for name in INPUTS:
        yield "specimens", name, Labels(examples[name])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--preset", help="paper: its network at 1024², which needs a GPU")
    options = parser.parse_args()
    figure = Figure((10, 4), layout="constrained")
    axes = dict(zip(("frames", "specimens"), figure.subplots(1, 2, sharey=True), strict=True))

    def run_experiment(split: str, name: str, labels: Labels) -> list[str]:
        run = options.out / f"{split}-{name}-{options.preset or 'default'}-{options.steps}"
        if not (run / "findings.json").exists():
            result = undersight.train(
                labels,
                f"{run}.onnx",
                preset=options.preset,
                input="maps" if name == "maps" else "raw",  # the frames are processed already
                size=None if options.preset else COLUMNS,
                steps=options.steps,
            )
            undersight.save(result, run)
        losses = undersight.load(run).tables["Losses"]
        for side, style in (("train", ":"), ("validation", "-")):
            curve = [(item["step"], item[side]) for item in losses]
            colour = f"C{INPUTS.index(name)}"
            axes[split].plot(*np.transpose(curve), style, c=colour, label=f"{name}, {side}")
        scores = undersight.evaluate(labels, f"{run}.onnx").details
        values = [losses[-1]["train"], losses[-1]["validation"], *(scores[key] for key in SCORES)]
        return [split, name, *(f"{math.nan if x is None else x:.3f}" for x in values)]

    header = ["Split by", "Input", "Training loss", "Validation loss", "AP50", "AP"]
    print_table(
        [*header, "Pixel precision", "Pixel recall", "Pixel F"],
        (
            run_experiment(*item)
            for item in list_experiments(simulate_examples(options.out / "frames"))
        ),
    )
    for split, chart in axes.items():
        chart.set(title=f"Simulated marquetries, split by {split}", xlabel="step", ylabel="loss")
    axes["specimens"].legend(fontsize="small", ncols=2)
    figure.savefig(options.out / "losses.png", dpi=100)


if __name__ == "__main__":
    main()
