"""A preset specimen modelled on the marquetries of Garrido et al. (2021)."""

from typing import Literal

import numpy as np

from undersight.core.materials import MATERIALS, Material
from undersight.simulate.specimen import Camera, Defect, Excitation, Inlay, Lamp, Layer, Specimen

# Plausible values for a demonstration, not reference data.
_GLUE = Material(0.3, 1270, 1500)
_VENEERS = (Material(0.2, 850, 1600, 0.2, 0.4), Material(0.12, 480, 1600, 0.28, 0.12))


def _build_star(
    x: float, y: float, outer: float, inner: float, point_count: int
) -> list[tuple[float, float]]:
    angles = np.arange(2 * point_count) * np.pi / point_count
    radii = np.tile([outer, inner], point_count)
    return list(zip(x + radii * np.sin(angles), y - radii * np.cos(angles), strict=True))


def marquetry(seed: int = 0, heating: Literal["flash", "pulse"] = "flash") -> Specimen:
    """Build a 160×128 mm inlaid panel with three delaminations, three voids and a missing piece.

    Parameters
    ----------
    seed : determines the defects' positions and outlines, the grain and the noise.
    heating : a flash, or a pulse of 8 s.

    Returns
    -------
    The specimen, to pass to `simulate`.
    """
    rng = np.random.default_rng(seed)
    dark, pale = _VENEERS
    inlays = [
        Inlay(box=(8, 8, 152, 120), material=dark, absorptivity=0.93),
        Inlay(box=(14, 14, 146, 114), material=MATERIALS["veneer"], absorptivity=0.7),
        Inlay(polygon=_build_star(80, 64, 44, 20, 8), material=pale, absorptivity=0.55),
        Inlay(circle=(80, 64, 10), material=dark, absorptivity=0.93),
        *(
            Inlay(polygon=_build_star(x, y, 10, 7, 2), material=dark, absorptivity=0.88)
            for x in (28, 132)
            for y in (28, 100)
        ),
    ]

    def sample_outline(x: float, y: float, radius: float) -> list[tuple[float, float]]:
        angles = np.linspace(0, 2 * np.pi, 48, endpoint=False)
        harmonics = sum(0.2 / k * np.cos(k * angles + rng.uniform(0, 2 * np.pi)) for k in (2, 3, 4))
        x, y, radii = x + rng.uniform(-3, 3), y + rng.uniform(-3, 3), radius * (1 + harmonics)
        return list(zip(x + radii * np.cos(angles), y + radii * np.sin(angles), strict=True))

    defects = [
        Defect(kind="delamination", depth=0.6, polygon=sample_outline(50, 34, 9)),
        Defect(kind="delamination", depth=0.6, polygon=sample_outline(132, 66, 5)),
        Defect(kind="delamination", depth=0.7, polygon=sample_outline(92, 80, 7)),
        Defect(kind="void", depth=1.0, thickness=1.5, polygon=sample_outline(32, 72, 8)),
        Defect(kind="void", depth=1.4, thickness=1.5, polygon=sample_outline(108, 30, 9)),
        Defect(kind="void", depth=1.8, polygon=sample_outline(58, 100, 9)),
        Defect(kind="missing", box=(108, 98, 117, 106), absorptivity=0.95),
    ]
    lamps = [Lamp(x=10, y=40, width=90), Lamp(x=170, y=100, width=70)]
    return Specimen(
        name="simulated marquetry",
        seed=seed,
        absorptivity=0.7,
        layers=[
            Layer(material=MATERIALS["veneer"], thickness=0.6, grain=0.03),
            Layer(material=_GLUE, thickness=0.1),
            Layer(material=MATERIALS["wood"], thickness=5.3),
        ],
        inlays=inlays,
        defects=defects,
        heating=Excitation(
            kind=heating, energy=8000, duration=8 if heating == "pulse" else None, lamps=lamps
        ),
        camera=Camera(fps=10, frames=300, fixed_pattern=0.02, column_noise=0.005, dead_pixels=12),
    )
