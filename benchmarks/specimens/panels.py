"""The geometry and materials of a specimen, and their voxel model. SI units."""

from dataclasses import dataclass, field

import numpy as np

from benchmarks.specimens.materials import AIR, GLUE, SpecimenMaterial
from benchmarks.specimens.solver import Voxels

VENEER_LAYER_COUNT = 6
MAX_FOURIER_NUMBER = 4.0  # the longest recording, in depth²/diffusivity of the deepest flaw layer


@dataclass
class Inclusion:
    """Layers ``top`` to ``bottom`` (exclusive) filled with ``filling`` inside ``voxel_mask``."""

    top: int
    bottom: int
    filling: SpecimenMaterial
    voxel_mask: np.ndarray = field(repr=False)


@dataclass
class Flaw(Inclusion):
    """A defect: an inclusion, an air gap above layer ``top``, or a reduced wall."""

    pixel_mask: np.ndarray = field(repr=False)  # pixels whose centres lie inside the outline
    kind: str
    outline: str
    gap: float = 0.0  # thickness of a delamination's air gap
    wall: np.ndarray | None = field(default=None, repr=False)  # remaining wall; inf where intact


@dataclass
class Panel:
    """A specimen. Plan arrays have ``oversampling`` voxels per pixel along each axis."""

    style: str
    body: SpecimenMaterial
    shape: tuple[int, int]
    pixel_size: float
    layers: np.ndarray
    flaw_layers: range  # the layers at which a flaw may begin
    loss: float  # W/m²K
    absorbed: np.ndarray = field(repr=False)  # absorbed fraction of the peak irradiance
    emissivity: np.ndarray = field(repr=False)
    oversampling: int = 1
    veneer: np.ndarray | None = field(default=None, repr=False)  # see get_properties; in plan
    flaws: list[Flaw] = field(default_factory=list)
    structure: list[Inclusion] = field(default_factory=list)  # also present in the sound panel
    wall: np.ndarray | None = field(default=None, repr=False)  # as-built thickness in plan
    nominal_thickness: float | None = None  # default: the sum of the layers
    max_time: float | None = None  # length of the solved response; default: MAX_FOURIER_NUMBER
    front_loss: float | None = None  # W/m²K under forced convection
    penetration_depth: float = 0.0  # 1/e depth of the lamp light in a translucent body
    is_back_heated: bool = False
    heated_mask: np.ndarray | None = field(default=None, repr=False)  # pixels outside any shadow

    def build_voxels(self, with_flaws: bool) -> Voxels:
        """Return the solver's model of the panel, with or without its flaws."""
        block = np.empty((4, len(self.layers), *self.absorbed.shape), np.float32)
        block[:] = get_properties(self.body)[:, None, None, None]
        if self.veneer is not None:
            block[:, :VENEER_LAYER_COUNT] = self.veneer[:, None]
            block[:, VENEER_LAYER_COUNT] = get_properties(GLUE)[:, None, None]
        flaws = self.flaws if with_flaws else []
        for inclusion in (*self.structure, *flaws):
            properties = get_properties(inclusion.filling)[:, None, None]
            block[:, inclusion.top : inclusion.bottom, inclusion.voxel_mask] = properties
        resistance = np.zeros_like(block[0, 1:])
        for flaw in flaws:
            if flaw.gap:
                resistance[flaw.top - 1, flaw.voxel_mask] = flaw.gap / AIR.conductivity
        walls = [source.wall for source in (self, *flaws) if source.wall is not None]
        if walls:
            self._trim_to_wall(block, np.min(walls, axis=0))
        pitch, conductivity = self.pixel_size / self.oversampling, tuple(block[1:])
        return Voxels(
            self.layers, pitch, block[0], conductivity, resistance, self.loss, self.front_loss
        )

    def _trim_to_wall(self, block: np.ndarray, wall: np.ndarray) -> None:
        """Remove material behind ``wall``. The last voxel is stretched to 0.5 to 1.5 layers."""
        layers = self.layers[:, None, None]
        fill = (np.minimum(wall, layers.sum()) - (layers.cumsum(axis=0) - layers)) / layers
        is_solid = fill >= 0.5
        is_last = is_solid & ~np.r_[is_solid[1:], np.zeros_like(is_solid[:1])]
        stretch = np.where(is_last, fill, 1)
        block[[0, 2, 3]] *= stretch
        block[1] /= stretch
        block[0, ~is_solid] = 0

    def get_layer_depth(self, layer: int) -> float:
        return float(self.layers[:layer].sum())

    def get_flaw_depth(self, flaw: Flaw) -> float:
        return self.get_layer_depth(flaw.top) if flaw.wall is None else float(flaw.wall.min())

    def get_thickness(self) -> float:
        return self.nominal_thickness or float(self.layers.sum())

    def compute_diffusivity(
        self, layer_count: int, mask: np.ndarray | slice = slice(None)
    ) -> float:
        """Return depth² / (resistance × heat capacity) of the first layers, in series."""
        if self.veneer is None:
            return self.body.diffusivity
        capacity = np.full(layer_count, self.body.capacity)
        conductivity = np.full(layer_count, self.body.conductivity)
        capacity[:VENEER_LAYER_COUNT], conductivity[:VENEER_LAYER_COUNT] = (
            plan[mask].mean() for plan in self.veneer[:2]
        )
        glue = slice(VENEER_LAYER_COUNT, VENEER_LAYER_COUNT + 1)
        capacity[glue], conductivity[glue] = GLUE.capacity, GLUE.conductivity
        layers = self.layers[:layer_count]
        return float(layers.sum() ** 2 / (layers @ capacity * (layers / conductivity).sum()))

    def compute_diffusion_time(self) -> float:
        """Return depth²/diffusivity of the deepest flaw layer."""
        deepest = self.flaw_layers[-1]
        return self.get_layer_depth(deepest) ** 2 / self.compute_diffusivity(deepest)


def get_properties(material: SpecimenMaterial, along_rows: bool = True) -> np.ndarray:
    """Return the heat capacity and the conductivities along depth, a column and a row."""
    lateral = (material.across, material.along)[:: 1 if along_rows else -1]
    return np.array([material.capacity, *(material.conductivity * np.array([1, *lateral]))])
