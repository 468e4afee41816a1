"""Faults named from a hand-held rig, against the same rig on a tripod (simulated).

python -m benchmarks.handheld_accuracy DIRECTORY [--count 16]

Each cycle of the board is filmed both ways. The hand-held film is up to 25° from square on, its
thermal stamps are 0.12 s late, and in every third an arm passes over the board. It is tracked with
a rig that was calibrated from simulated views. DIRECTORY keeps the recordings, so a run can go on.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.measure import print_table
from undersight import condition, convert, handheld
from undersight.condition.demo import get_board_regions
from undersight.geometry import compute_pose_error, make_pose, transform_points
from undersight.geometry.calibration_target import CalibrationTarget
from undersight.handheld.calibration.simulated_targets import write_pairs
from undersight.handheld.simulated_film import Film, make_board_device
from undersight.io import read_sheet
from undersight.io.labels import Shape
from undersight.simulate.board import BOARD_SIZE_MM, COMPONENTS, STATES

SETUPS = {
    "tripod": "Fixed camera",
    "stabilised": "Hand-held, stabilised",
    "raw": "Hand-held, as taken",
}


def calibrate_rig(directory: Path) -> handheld.Rig:
    if not (path := directory / "rig.yaml").exists():
        write_pairs(pairs := directory / "pairs", CalibrationTarget(6, 4, 20.0), 20)
        handheld.calibrate(pairs / "colour", pairs / "thermal", path, board=(6, 4), spacing=20)
    return handheld.load_rig(path)


def compute_true_means(simulation: Film, name: str) -> np.ndarray:
    """Of a component's top, less a rim of 1.5 mm."""
    per_mm = simulation.truth.frames.shape[2] / BOARD_SIZE_MM[0]
    box = np.add(COMPONENTS[name].box, [1.5, 1.5, -1.5, -1.5])
    x0, y0, x1, y1 = np.rint(box * per_mm).astype(int)
    return simulation.truth.frames[:, y0:y1, x0:x1].mean(axis=(1, 2))


def record_cycle(directory: Path, state: str, seed: int, rig: handheld.Rig, device) -> dict:
    """Write a cycle's three recordings, and give the errors of its tracking."""
    rng = np.random.default_rng([seed, STATES.index(state)])
    slant, start = rng.uniform([0, 1], [25, 5.5])
    hand = None if seed % 3 else (start, start + 1, 60)
    simulation = Film(state, seed, fps=15, slant=slant, latency=0.12, hand=hand)
    thermal, colour = simulation.thermal(), simulation.make_colour_stream()
    result = handheld.track(colour, thermal, rig, device)
    paths = {setup: directory / setup / state / f"{seed}.h5" for setup in SETUPS}
    convert(thermal, paths["raw"])
    convert(replace(simulation, shake=0, slant=0, hand=None).thermal(), paths["tripod"])
    paths["stabilised"].parent.mkdir(parents=True, exist_ok=True)
    result.files["stabilised.h5"](paths["stabilised"])
    result.files["poses.csv"](directory / f"poses {seed}.csv")
    poses = []
    for time, row in zip(colour.times, read_sheet(directory / f"poses {seed}.csv"), strict=True):
        if row["lost"] == "0":
            values = [float(cell) for cell in list(row.values())[4:]]
            estimate = make_pose(values[3:], values[:3])
            poses.append(compute_pose_error(estimate, simulation.get_pose(time), device.centre))
    heights, errors = [], []
    for finding in result.findings:
        if (name := finding.label) in COMPONENTS and name != "resistor":
            heights.append(abs((finding.details["height_mm"] or 0) - COMPONENTS[name].height))
            indices = np.rint(10 * (np.array(finding.curves.x) + colour.times[0])).astype(int)
            errors += abs(
                finding.curves.lines["mean"] - compute_true_means(simulation, name)[indices]
            ).tolist()
    return {
        "Position, mm": [millimetres for millimetres, _ in poses],
        "Angle, °": [degrees for _, degrees in poses],
        "Clock offset, ms": [1000 * abs(result.details["offset_s"] + simulation.latency)],
        "Height of a component, mm": heights,
        "Mean temperature of a component, K": errors,
        "Lost frames a film": [result.details["lost_frames"]],
    }


def list_component_shapes(setup: str) -> list[Shape]:
    """The eight components, in the stabilised frames or in the tripod's."""
    if setup == "stabilised":
        return get_board_regions((120, 160), margin=1)
    simulation, shapes = Film(shake=0, slant=0), []
    for name, ((x0, y0, x1, y1), height) in COMPONENTS.items():
        top = transform_points(
            simulation.rig.pose @ simulation.get_pose(0), [(x0, y0, -height), (x1, y1, -height)]
        )
        low, high = simulation.rig.thermal.project(top) + 0.5
        shapes.append(Shape(name, (*np.floor(low), *np.ceil(high))))
    return shapes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--count", type=int, default=16, help="cycles of each state")
    parser.add_argument("--seed", type=int, default=100, help="that of the first cycle")
    parser.add_argument("--setups", nargs="*", default=list(SETUPS), choices=SETUPS)
    options = parser.parse_args()
    directory, errors = options.directory, {}
    rig, device = calibrate_rig(directory), make_board_device()
    for seed in range(options.seed, options.seed + options.count):
        for state in STATES:
            if not (record := directory / f"{state} {seed}.json").exists():
                record.write_text(json.dumps(record_cycle(directory, state, seed, rig, device)))
            for name, values in json.loads(record.read_text()).items():
                errors.setdefault(name, []).extend(values)
    quantiles = (0.5, 0.99, 1)
    rows = [[name, *np.nanquantile(values, quantiles).round(2)] for name, values in errors.items()]
    print_table(["Error", "Median", "99th percentile", "Worst"], rows)

    def evaluate_regions(setup: str, regions: str) -> list[object]:
        shapes = list_component_shapes(setup) if regions == "outlined" else regions
        shapes = None if regions == "default" else shapes
        classifiers, model = ("linear", "quadratic", "knn"), directory / f"{setup}.model"
        fitted = condition.fit(directory / setup, model, regions=shapes, classifiers=classifiers)
        keys = "accuracy", "called_unknown", "right_and_not_unknown"
        return [SETUPS[setup], regions, *(f"{fitted.details[key]:.1%}" for key in keys)]

    cases = [(setup, kind) for kind in ("outlined", "found") for setup in options.setups]
    if "stabilised" in options.setups:
        cases.append(("stabilised", "default"))
    header = ["Recordings", "Regions", "Right", "Called unknown", "Right and not unknown"]
    print_table(header, (evaluate_regions(*case) for case in cases if case != ("raw", "outlined")))


if __name__ == "__main__":
    main()
