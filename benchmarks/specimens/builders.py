"""Specimens of a given geometry, for tests of calibration, registration and mosaics.

Lengths are in mm and positions in pixels (x, y), with pixel centres at integers. A builder returns
an evenly lit `Panel`; `record_panel` adds the lamps, the camera's pose and the noise::

    plate = build_plate(thickness_mm=3, holes=[Hole(30, 24, diameter_mm=8, depth_mm=1)])
    recording, truth = record_panel(plate, seed=1)
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from benchmarks.specimens import patterns, plates
from benchmarks.specimens.camera import apply_sensor, render_scene
from benchmarks.specimens.exposures import Exposure
from benchmarks.specimens.materials import AIR, CFRP, SpecimenMaterial
from benchmarks.specimens.panels import Flaw, Panel
from benchmarks.specimens.responses import CACHE_DIRECTORY, compute_pulse_weights, load_response
from benchmarks.specimens.structures import generate_stiffened_panel
from benchmarks.specimens.truth import Truth, build_case
from benchmarks.specimens.views import resample_response
from undersight import Recording

LAYER_COUNT = 24
COLD_FRAME_COUNT = 5
FLAW_MARGIN_PX = 11  # keeps flaws inside shifted and rotated views


@dataclass(frozen=True)
class Hole:
    """A flat-bottom hole or, with ``gap_mm``, a delamination at the nearest layer boundary.

    With ``length_mm`` it is an ellipse of that length along x and ``diameter_mm`` along y.
    """

    x: float
    y: float
    diameter_mm: float
    depth_mm: float
    length_mm: float | None = None
    gap_mm: float = 0.0


@dataclass(frozen=True)
class CameraView:
    """The camera's frame of ``shape``, centred ``shift`` (x, y) pixels from the panel's centre."""

    shape: tuple[int, int]
    shift: tuple[float, float] = (0.0, 0.0)
    rotation_deg: float = 0.0
    scale: float = 1.0  # panel pixels per image pixel

    def compute_matrix(self, panel: Panel) -> np.ndarray:
        """Return the 2×3 affine matrix from image (x, y) to panel (x, y)."""
        angle = np.radians(self.rotation_deg)
        cos, sin = self.scale * np.cos(angle), self.scale * np.sin(angle)
        linear = np.array([[cos, -sin], [sin, cos]])
        image_centre, panel_centre = (
            (np.array(s[::-1]) - 1) / 2 for s in (self.shape, panel.shape)
        )
        return np.c_[linear, panel_centre + self.shift - linear @ image_centre]


def build_plate(
    material: SpecimenMaterial = CFRP,
    thickness_mm: float = 3.0,
    *,
    holes: Sequence[Hole] = (),
    wall_mm: np.ndarray | None = None,
    shape: tuple[int, int] = (64, 80),
    pixel_size_mm: float = 0.5,
    is_back_heated: bool = False,
    surface: str = "plain",
    oversampling: int = 1,
    loss: float = 10.0,
    seed: int = 0,
) -> Panel:
    """Return a plate whose response lasts 1.5 × thickness²/diffusivity.

    ``wall_mm`` (rows, columns) is the remaining wall, from 15% of ``thickness_mm`` up; the pixels
    under 90% form one defect. ``surface`` is ``plain`` or ``painted`` and is drawn from ``seed``.
    ``oversampling`` is in voxels per pixel and ``loss`` in W/m²K.
    """
    thickness = thickness_mm * 1e-3
    grid = (shape[0] * oversampling, shape[1] * oversampling)
    absorbed, emissivity = plates.generate_surface(np.random.default_rng(seed), grid, surface)
    panel = Panel(
        style=surface,
        body=material,
        shape=shape,
        pixel_size=pixel_size_mm * 1e-3,
        layers=np.full(LAYER_COUNT, thickness / LAYER_COUNT),
        flaw_layers=range(3, LAYER_COUNT),
        loss=loss,
        absorbed=absorbed,
        emissivity=emissivity,
        oversampling=oversampling,
        max_time=1.5 * thickness**2 / material.diffusivity,
        is_back_heated=is_back_heated,
    )
    panel.flaws += [build_hole(panel, hole) for hole in holes]
    if wall_mm is not None:
        wall = np.kron(wall_mm, np.ones((oversampling, oversampling))) * 1e-3
        masks = wall < 0.9 * thickness, wall_mm < 0.9 * thickness_mm
        panel.flaws.append(Flaw(0, 0, AIR, *masks, "wall loss", "profile", wall=wall))
    return panel


def build_hole(panel: Panel, hole: Hole) -> Flaw:
    """Return the flaw for ``hole``, which can be appended to the flaws of any panel."""

    def rasterise_ellipse(factor):
        y, x = (np.indices(np.multiply(panel.shape, factor)) + 0.5) / factor - 0.5
        u, v = (x - hole.x) / (hole.length_mm or hole.diameter_mm), (y - hole.y) / hole.diameter_mm
        return np.hypot(u, v) * panel.pixel_size * 1e3 <= 0.5

    masks, depth = (
        (rasterise_ellipse(panel.oversampling), rasterise_ellipse(1)),
        hole.depth_mm * 1e-3,
    )
    layer = int(abs(panel.layers.cumsum() - depth).argmin()) + 1
    if hole.gap_mm:
        return Flaw(layer, layer, AIR, *masks, "delamination", "round", hole.gap_mm * 1e-3)
    wall = np.where(masks[0], depth, np.inf)
    return Flaw(layer, layer, AIR, *masks, "flat-bottom hole", "round", wall=wall)


def build_stiffened_panel(seed: int = 0, has_flaws: bool = True) -> Panel:
    """Return a 96×128 stiffened panel; one seed gives one structure, with or without four flaws.

    The flaws lie inside the central 84×116 pixels, so ``View((84, 116), (3, 0), 1)`` stays on the
    panel.
    """
    for attempt in range(100):
        panel = generate_stiffened_panel(
            np.random.default_rng([seed, attempt]), True, is_lit_evenly=True
        )
        mask = np.any([flaw.pixel_mask for flaw in panel.flaws], axis=0)
        if len(panel.flaws) == 4 and _is_interior(mask):
            return panel if has_flaws else replace(panel, flaws=[])
    raise ValueError(f"no stiffened panel with four interior flaws for seed={seed}")


def build_large_plate(
    shape: tuple[int, int] = (200, 340), flaw_count: int = 12, style: str = "painted", seed: int = 0
) -> Panel:
    """Return a ``plain``, ``painted`` or ``inlaid`` plate with delaminations 10 to 20 px wide."""
    rng = np.random.default_rng(seed)
    panel = plates.generate_plate(rng, style, {(*shape, 1): 1.0}, ((CFRP, (3, 3)),))
    panel.flaw_layers = range(6, 13)
    panel.pixel_size = panel.get_layer_depth(12) / 2.5
    if style == "inlaid":
        panel.absorbed, panel.emissivity, panel.veneer = plates.generate_inlay(rng, shape)
    else:
        panel.absorbed, panel.emissivity = plates.generate_surface(rng, shape, style)
    if style == "painted":  # texture in every shot, for registration
        panel.absorbed *= 1 + 0.06 * patterns.generate_smooth_noise(rng, shape, 6)

    def add_delamination(rng, panel):
        footprint = plates.sample_footprint(rng, panel, rng.uniform(5, 10))
        if footprint and _is_interior(footprint.pixel_mask):
            panel.flaws.append(
                plates.build_delamination(footprint, int(rng.integers(6, 13)), 150e-6)
            )

    plates.add_random_flaws(rng, panel, flaw_count, add_delamination)
    return panel


def plan_mosaic(
    panel: Panel, shape=(72, 96), overlap: float = 0.2, max_rotation_deg: float = 3.0, seed: int = 0
) -> list[CameraView]:
    """Return a centred grid of views in row-major order; 3×4 for the default sizes."""
    rng, offsets = np.random.default_rng(seed), []
    for panel_length, length in zip(panel.shape, shape, strict=True):
        stride = length * (1 - overlap)
        count = int((panel_length - length - 6) / stride) + 1
        offsets.append((np.arange(count) - (count - 1) / 2) * stride)
    return [
        CameraView(shape, (x, y), rng.uniform(-max_rotation_deg, max_rotation_deg))
        for y in offsets[0]
        for x in offsets[1]
    ]


def record_panel(
    panel: Panel,
    *,
    seed: int = 0,
    view: CameraView | None = None,
    frame_count: int = 150,
    length_s: float | None = None,
    pulse_s: float = 0.002,
    energy: float = 20e3,
    noise: float = 0.025,
    cache_directory: Path = CACHE_DIRECTORY,
) -> tuple[Recording, Truth]:
    """Record ``panel`` under lamps, ambient temperature and sensor noise drawn from ``seed``.

    The pulse of ``energy`` J/m² starts half a frame interval after the fifth frame. ``length_s``
    defaults to the whole solved response, and ``noise`` is in K. The panel is solved once for all
    views and seeds; the lamps' smooth irradiance multiplies that response.
    """
    rng, response = np.random.default_rng([seed, 3]), load_response(panel, cache_directory)
    length_s = length_s or response.times[-1]
    if length_s > response.times[-1]:
        raise ValueError(f"length_s={length_s} exceeds panel.max_time={response.times[-1]:.4g}")
    view = view or CameraView(panel.shape)
    y, x = np.indices(view.shape)
    coordinates = np.tensordot(view.compute_matrix(panel), [x, y, np.ones_like(x)], 1)
    irradiance = patterns.generate_irradiance(rng, view.shape)
    response = resample_response(response, *coordinates, irradiance)
    interval = length_s / (frame_count - COLD_FRAME_COUNT)
    times = (np.arange(frame_count) - COLD_FRAME_COUNT + 0.5) * interval
    weights = np.float32(energy * compute_pulse_weights(response.times, times, pulse_s))
    heating = "flash" if pulse_s < interval else "pulse"
    heating = "transmission" if panel.is_back_heated else heating
    capture = render_scene(
        rng, response, Exposure(heating, times, pulse_s, weights, 0.0, 0.5, noise)
    )
    apply_sensor(rng, capture)
    recording, truth = build_case(f"{panel.style}-{seed}", panel, capture)
    return replace(recording, pixel_size=recording.pixel_size * view.scale), truth


def _is_interior(mask: np.ndarray) -> bool:
    interior = slice(FLAW_MARGIN_PX, -FLAW_MARGIN_PX)
    return mask[interior, interior].sum() == mask.sum()
