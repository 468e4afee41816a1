"""Specimen materials: typical round values, independent of the product's material table."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SpecimenMaterial:
    name: str
    conductivity: float  # W/mK through the thickness
    capacity: float  # J/m³K
    along: float = 1.0  # conductivity along the fibres, over that through the thickness
    across: float = 1.0  # the same across the fibres, in the plane

    @property
    def diffusivity(self) -> float:
        return self.conductivity / self.capacity

    @property
    def effusivity(self) -> float:
        return (self.conductivity * self.capacity) ** 0.5


AIR = SpecimenMaterial("air", 0.026, 0.0)
GLUE = SpecimenMaterial("hide glue", 0.27, 1.85e6)
BONE = SpecimenMaterial("bone", 0.38, 2.3e6)

WATER = SpecimenMaterial("water", 0.6, 4.18e6)
TITANIUM = SpecimenMaterial("titanium alloy", 6.9, 2.35e6)
CFRP = SpecimenMaterial("carbon-epoxy laminate", 0.62, 1.5e6, 4.5, 4.5)
GFRP = SpecimenMaterial("glass-epoxy laminate", 0.32, 1.85e6, 1.3, 1.3)
EPOXY = SpecimenMaterial("epoxy adhesive", 0.22, 1.5e6)
STEEL = SpecimenMaterial("carbon steel", 48.0, 3.7e6)
STAINLESS_STEEL = SpecimenMaterial("stainless steel", 15.0, 3.9e6)
CONCRETE = SpecimenMaterial("concrete", 1.7, 2.1e6)
LIME_PLASTER = SpecimenMaterial("lime plaster", 0.62, 1.45e6)
MORTAR = SpecimenMaterial("mortar", 0.95, 1.7e6)
MASONRY_UNITS = (SpecimenMaterial("brick", 0.68, 1.45e6), SpecimenMaterial("limestone", 1.5, 2.0e6))
# Honeycomb cell walls, homogenised over the voxel that contains them.
CORE_WALLS = (
    SpecimenMaterial("aramid core", 0.05, 0.16e6),
    SpecimenMaterial("aluminium core", 7.0, 0.15e6, 0.03, 0.03),
)

# Each material with its thickness range in mm.
PLATES = (
    (SpecimenMaterial("PMMA", 0.19, 1.72e6), (2.5, 6)),
    (SpecimenMaterial("marble", 2.7, 2.25e6), (5, 12)),
    (SpecimenMaterial("ceramic tile", 1.2, 1.9e6), (4, 9)),
    (SpecimenMaterial("aramid laminate", 0.22, 1.6e6, 4.0, 4.0), (2, 5)),
    (TITANIUM, (2, 6)),
    (SpecimenMaterial("slate", 1.6, 2.1e6, 1.7, 1.7), (4, 10)),
    (SpecimenMaterial("flax laminate", 0.17, 1.75e6, 2.6, 1.2), (2, 5)),
    (SpecimenMaterial("beech", 0.17, 1.2e6, 2.2, 0.95), (3, 8)),
    (SpecimenMaterial("carbon-PEEK laminate", 0.68, 1.7e6, 5.0, 3.0), (2, 6)),
)
VENEERS = (
    SpecimenMaterial("sycamore", 0.15, 1.0e6, 2.2),
    SpecimenMaterial("walnut", 0.14, 1.05e6, 2.1),
    SpecimenMaterial("boxwood", 0.21, 1.55e6, 1.9),
    SpecimenMaterial("ebony", 0.25, 1.75e6, 1.8),
    SpecimenMaterial("mahogany", 0.135, 0.88e6, 2.3),
    SpecimenMaterial("rosewood", 0.2, 1.35e6, 2.0),
    SpecimenMaterial("lime", 0.115, 0.75e6, 2.4),
    SpecimenMaterial("pear", 0.165, 1.2e6, 2.0),
)
SUPPORTS = (
    SpecimenMaterial("oak", 0.175, 1.2e6, 2.1),
    SpecimenMaterial("poplar", 0.11, 0.72e6, 2.4),
    SpecimenMaterial("spruce", 0.105, 0.68e6, 2.5),
)
INSERTS = (
    SpecimenMaterial("cork", 0.045, 0.3e6),
    SpecimenMaterial("rigid foam", 0.034, 0.11e6),
    SpecimenMaterial("PTFE", 0.25, 2.2e6),
    SpecimenMaterial("balsa", 0.055, 0.25e6),
    WATER,
    SpecimenMaterial("glass", 1.0, 2.1e6),
    STAINLESS_STEEL,
    SpecimenMaterial("bronze", 50.0, 3.3e6),
)
