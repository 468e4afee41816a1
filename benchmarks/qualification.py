"""Accuracy of calibration, wall thickness, sizing, --reference and acceptance on the second solver.

python -m benchmarks.qualification [SECTION...] [--parts N] [--seed N]

Seed 0 was used in development; the documented figures use the default seed.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections import Counter
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np

import undersight
from benchmarks.specimens.builders import (
    CameraView,
    Hole,
    build_plate,
    build_stiffened_panel,
    record_panel,
)
from benchmarks.specimens.materials import CFRP, STEEL
from undersight.core.procedure import Procedure
from undersight.defects.calibration.known_defects import match_known_defects
from undersight.defects.calibration.pipeline import calibrate
from undersight.defects.calibration.standard import ReferenceStandard

# Material, nominal thickness in mm, pixel size in mm, and energy in J/m².
PLATES = {"CFRP": (CFRP, 3.0, 0.8, 20e3), "steel": (STEEL, 5.0, 1.0, 60e3)}
WALL_FRACTIONS = (0.3, 0.5, 0.7, 0.85, 1.0)
STEP_WIDTH_PX = 28
LIMIT_MM = 10.0


def print_table(headings, rows):
    for row in (headings, ["---"] * len(headings), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)


def list_excitations(name):
    material, thickness, _, energy = PLATES[name]
    pulse_s = 0.25 * thickness**2 / (material.diffusivity * 1e6)
    return {"flash": {"energy": energy}, "long pulse": {"energy": energy, "pulse_s": pulse_s}}


def measure_diffusivity(seed, _):
    rows = []
    for name, is_back_heated in product(PLATES, (False, True)):
        material, thickness, pixel_size, _ = PLATES[name]
        plate = build_plate(
            material,
            thickness,
            shape=(32, 40),
            pixel_size_mm=pixel_size,
            is_back_heated=is_back_heated,
        )
        for heating, options in list_excitations(name).items():
            errors = []
            for index, frame_count in enumerate((60, 150, 400)):
                recording, truth = record_panel(
                    plate, seed=seed + index, frame_count=frame_count, **options
                )
                measured = calibrate(recording, thickness=thickness).details["diffusivity"]
                errors.append(measured / truth.diffusivity - 1)
            side = "transmission" if is_back_heated else "reflection"
            rows.append([name, f"{side}, {heating}", f"{max(errors, key=abs):+.1%}"])
    print_table(["Material", "Method", "Largest error of 3"], rows)


def measure_wall(seed, _):
    rows = []
    for name, surface in (("CFRP", "plain"), ("CFRP", "painted"), ("steel", "plain")):
        material, thickness, pixel_size, _ = PLATES[name]
        wall = np.tile(np.repeat(np.multiply(WALL_FRACTIONS, thickness), STEP_WIDTH_PX), (40, 1))
        wedge = build_plate(
            material,
            thickness,
            shape=wall.shape,
            pixel_size_mm=pixel_size,
            wall_mm=wall,
            surface=surface,
        )
        for heating, options in list_excitations(name).items():
            recording, truth = record_panel(wedge, seed=seed, frame_count=300, **options)
            result = undersight.inspect(
                recording, diffusivity=truth.diffusivity, thickness=thickness
            )
            errors = (result.maps["interface depth"] / wall - 1).reshape(40, -1, STEP_WIDTH_PX)
            centres = errors[:, :, STEP_WIDTH_PX // 3 : -STEP_WIDTH_PX // 3]
            cells = [f"{error:+.1%}" for error in np.nanmedian(centres, axis=(0, 2))]
            rows.append(
                [f"{name}, {surface}, {heating}", *cells, f"{np.mean(np.abs(centres) <= 0.05):.0%}"]
            )
    headings = [f"{fraction:.0%}" for fraction in WALL_FRACTIONS]
    print_table(["Step wedge", *headings, "Pixels within 5%"], rows)


def list_holes(name, diameters, depth_fractions):
    """A grid of holes; diameters are in pixels."""
    _, thickness, pixel_size, _ = PLATES[name]
    return [
        Hole(16 + 32 * column, 16 + 32 * row, diameter * pixel_size, fraction * thickness)
        for (row, diameter), (column, fraction) in product(
            enumerate(diameters), enumerate(depth_fractions)
        )
    ]


@cache
def record_holes(name, diameters, depth_fractions, seed):
    material, thickness, pixel_size, energy = PLATES[name]
    holes, shape = (
        list_holes(name, diameters, depth_fractions),
        (32 * len(diameters), 32 * len(depth_fractions)),
    )
    plate = build_plate(material, thickness, holes=holes, shape=shape, pixel_size_mm=pixel_size)
    return holes, *record_panel(plate, seed=seed, energy=energy, frame_count=300)


def measure_standard(seed, _):
    rows = []
    for name in PLATES:
        holes, recording, _ = record_holes(name, (10, 14, 20), (1 / 6, 1 / 3, 1 / 2, 2 / 3), seed)
        standard = ReferenceStandard(
            holes=[
                {
                    "x_px": hole.x,
                    "y_px": hole.y,
                    "diameter_mm": hole.diameter_mm,
                    "depth_mm": hole.depth_mm,
                }
                for hole in holes
            ]
        )
        calibrated = Procedure(**calibrate(recording, standard=standard).details["procedure"])
        holes, recording, truth = record_holes(
            name, (12, 16, 18), (1 / 4, 3 / 8, 11 / 24, 7 / 12), seed + 1
        )
        procedures = {
            "true diffusivity": Procedure(diffusivity=truth.diffusivity),
            "standard": calibrated,
        }
        for title, procedure in procedures.items():
            hits = match_known_defects(
                undersight.inspect(recording, procedure=procedure), truth.labels
            )[0]
            pairs = [(holes[hole_id - 1], finding) for hole_id, finding in hits.items()]
            depth_errors = np.array([item.depth_mm / hole.depth_mm - 1 for hole, item in pairs])
            sized_count = sum(
                abs(item.length_mm - hole.diameter_mm)
                <= max(recording.pixel_size, 0.05 * hole.diameter_mm)
                for hole, item in pairs
            )
            rms, largest = np.sqrt(np.mean(depth_errors**2)), np.abs(depth_errors).max()
            rows.append(
                [
                    name,
                    title,
                    f"{len(hits)} of {len(holes)}",
                    f"{rms:.1%}",
                    f"{largest:.1%}",
                    sized_count,
                ]
            )
    headings = ["Depth error, RMS", "Largest", "Lengths within 1 px or 5%"]
    print_table(["Material", "Procedure", "Detected", *headings], rows)


def measure_reference(seed, _):
    rows = []
    for panel_seed in range(seed, seed + 6):
        part, sound = (build_stiffened_panel(panel_seed, has_flaws) for has_flaws in (True, False))
        reference = record_panel(
            sound, view=CameraView((84, 116), (3, 0), 1), seed=panel_seed + 50
        )[0]
        row = [panel_seed]
        for panel, options in (
            (part, {}),
            (part, {"reference": reference}),
            (sound, {"reference": reference}),
        ):
            recording, truth = record_panel(panel, view=CameraView((84, 116)), seed=panel_seed)
            result = undersight.inspect(recording, diffusivity=truth.diffusivity, **options)
            hit_ids = {
                finding.id for finding in match_known_defects(result, truth.labels)[0].values()
            }
            counts = f"{len(hit_ids)} + {len(result.findings) - len(hit_ids)}"
            row.append(counts if panel is part else f"{result.verdict}, {len(result.findings)}")
        rows.append(row)
    print_table(
        ["Panel", "Defects + others", "With reference", "Sound part: verdict, findings"], rows
    )


def build_acceptance_plate(rng, length_ratio):
    """A CFRP plate with at most one round or elliptical flaw, down to half of the thickness."""
    holes = []
    if length_ratio:
        length, gap = length_ratio * LIMIT_MM, rng.choice([0, rng.uniform(0.05, 0.25)])
        centre = rng.uniform(-2, 2, 2) + 31.5
        holes = [Hole(*centre, length * rng.uniform(0.55, 1), rng.uniform(0.4, 1.5), length, gap)]
    surface, seed = rng.choice(["plain", "painted"]), int(rng.integers(1000))
    return build_plate(holes=holes, shape=(64, 64), surface=surface, seed=seed)


def measure_acceptance(seed, part_count):
    rng, recordings_per_plate = np.random.default_rng(seed), 10
    counts = {ratio: Counter() for ratio in (0, 0.8, 1.0, 1.2)}
    for index in range(part_count // recordings_per_plate):
        ratio = (0, 1.2, 0.8, 1.2, 0, 1.0, 1.2, 0, 1.2, 0.8)[index % 10]
        plate = build_acceptance_plate(rng, ratio)
        for _ in range(recordings_per_plate):
            recording, truth = record_panel(
                plate,
                seed=int(rng.integers(2**31)),
                view=CameraView((52, 52), tuple(rng.uniform(-2, 2, 2)), rng.uniform(-5, 5)),
                frame_count=int(rng.integers(60, 200)),
                energy=rng.uniform(10e3, 25e3),
                noise=rng.uniform(0.02, 0.06),
            )
            procedure = Procedure(
                diffusivity=truth.diffusivity,
                thickness_mm=3,
                acceptance={"max_length_mm": LIMIT_MM},
            )
            counts[ratio][undersight.inspect(recording, procedure=procedure).disposition] += 1
    dispositions = ["accept", "review", "reject"]
    rows = [
        [f"{ratio:.0%}" if ratio else "sound", *(count[name] for name in dispositions)]
        for ratio, count in counts.items()
    ]
    print_table(["Length / limit", *dispositions], rows)


def measure_exports(seed, _):
    """Wall-clock time of the whole command, beside that of a process that only loads the result."""
    _, recording, truth = record_holes("CFRP", (10, 14, 20), (1 / 6, 1 / 3, 1 / 2, 2 / 3), seed)
    procedure = Procedure(diffusivity=truth.diffusivity, acceptance={"max_length_mm": LIMIT_MM})
    with tempfile.TemporaryDirectory() as directory:
        undersight.save(
            undersight.inspect(recording, procedure=procedure, part_id="主翼"), directory
        )
        commands = {"load only": ["-c", f"import undersight; undersight.load({directory!r})"]} | {
            suffix: ["-m", "undersight", "export", directory, "-o", Path(directory, f"a{suffix}")]
            for suffix in (".pdf", ".geojson", ".dxf", ".dcm")
        }
        rows = []
        for name, arguments in commands.items():
            start = time.perf_counter()
            subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
            rows.append([name, f"{time.perf_counter() - start:.2f}"])
    print_table(["Export", "Seconds"], rows)


SECTIONS = {
    "diffusivity": measure_diffusivity,
    "wall": measure_wall,
    "standard": measure_standard,
    "reference": measure_reference,
    "acceptance": measure_acceptance,
    "exports": measure_exports,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    parser.add_argument("--parts", type=int, default=500)
    parser.add_argument("--seed", type=int, default=100)
    arguments = parser.parse_args()
    for section in arguments.sections or SECTIONS:
        SECTIONS[section](arguments.seed, arguments.parts)
