"""Simulated plates, and the comparison of a result with their truth."""

from dataclasses import replace

import numpy as np

from undersight.defects.results import is_defect
from undersight.metrics import match_instances
from undersight.simulate import MATERIALS, Specimen, simulate

PMMA = MATERIALS["pmma"].diffusivity
DEFECTS = [
    {"kind": "delamination", "depth": 0.6, "circle": (14, 12, 4)},
    {"kind": "void", "depth": 1.2, "box": (30, 22, 42, 32)},
    {"kind": "insert", "material": "steel", "depth": 0.8, "thickness": 1, "circle": (12, 30, 4)},
]
PAINT = [{"polygon": [(24, 3), (44, 5), (36, 17)], "absorptivity": 0.6}]


def simulate_plate(defects=DEFECTS, heating=(), paint=PAINT, thickness=4, **camera):
    """Simulate a PMMA plate under one lamp."""
    return simulate(
        Specimen(
            layers=[{"material": "pmma", "thickness": thickness}],
            inlays=paint,
            defects=defects,
            heating={"lamps": [{"x": 10, "y": 5, "width": 50}], "energy": 8000, **dict(heating)},
            camera={"rows": 80, "columns": 96, "fps": 5, "frames": 200, **camera},
        )
    )


def list_defects(result):
    return [finding for finding in result.findings if is_defect(finding)]


def match_defects(result, true_labels):
    """Return the defects in the order of the truth, and assert that they are exactly those."""
    defects = list_defects(result)
    labels = result.labels * np.isin(result.labels, [finding.id for finding in defects])
    matches = match_instances(labels, true_labels)
    assert len(matches) == len(defects) == len(np.unique(true_labels)) - 1
    return [result.findings[match.found - 1] for match in sorted(matches, key=lambda m: m.true)]


def replace_frames(simulation, frames, **fields):
    return replace(simulation.recording, frames=frames, **fields)
