"""Thermal properties near room temperature. docs/defects.md gives the sources."""

from dataclasses import dataclass

from undersight.core.errors import InputError
from undersight.core.recording import check_positive


@dataclass(frozen=True)
class Material:
    """Conductivity through the thickness in W/(m K), density in kg/m³, specific heat in J/(kg K).

    ``conductivity_x`` and ``conductivity_y`` apply across and down the image, where they differ.

    >>> round(MATERIALS["pvc"].diffusivity, 3)
    0.136
    """

    conductivity: float
    density: float
    specific_heat: float
    conductivity_x: float | None = None
    conductivity_y: float | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            check_positive(name, value)

    @property
    def diffusivity(self) -> float:
        """Through the thickness, in mm²/s."""
        return 1e6 * self.conductivity / (self.density * self.specific_heat)


MATERIALS = {
    "air": Material(0.025, 1.23, 1008),
    "aluminium": Material(160, 2800, 880),
    "cfrp": Material(0.8, 1600, 1200, 3.9, 3.9),
    "concrete": Material(1.65, 2200, 1000),
    "gfrp": Material(0.3, 1900, 1200, 0.38, 0.38),
    "marble": Material(3.5, 2800, 1000),
    "plaster": Material(0.57, 1300, 1000),
    "pmma": Material(0.18, 1180, 1500),
    "ptfe": Material(0.25, 2200, 1000),
    "pvc": Material(0.17, 1390, 900),
    "stainless-steel": Material(17, 7900, 460),
    "steel": Material(50, 7800, 450),
    "veneer": Material(0.18, 700, 1600, 0.36),
    "wood": Material(0.13, 500, 1600, 0.26),
}
_ALIASES = {
    "aluminum": "aluminium",
    "carbon-fibre": "cfrp",
    "fibreglass": "gfrp",
    "glass-fibre": "gfrp",
    "teflon": "ptfe",
    "timber": "wood",
}


def find_material(name: str) -> Material:
    """Return the material of that name, in any letter case."""
    try:
        key = name.strip().lower().replace(" ", "-").replace("_", "-").replace("fiber", "fibre")
        return MATERIALS[_ALIASES.get(key, key)]
    except KeyError:
        raise InputError(f"material {name!r} is not one of {', '.join(MATERIALS)}") from None
