"""Seeded plain, painted and inlaid plates with randomly positioned flaws. SI units."""

from dataclasses import dataclass

import numpy as np

from benchmarks.specimens import patterns
from benchmarks.specimens.materials import AIR, BONE, INSERTS, PLATES, SUPPORTS, VENEERS
from benchmarks.specimens.panels import VENEER_LAYER_COUNT, Flaw, Panel, get_properties
from benchmarks.specimens.sampling import choose_item, sample_log_uniform

STYLES = ("inlaid", "plain", "painted", "inlaid", "plain")
STYLES += ("painted", "inlaid", "plain", "inlaid", "painted")
# (rows, columns, voxels per pixel): probability
LARGE_GRIDS = {(96, 128, 2): 0.35, (128, 160, 1): 0.3, (160, 200, 1): 0.25, (256, 320, 1): 0.1}
SMALL_GRIDS = {(64, 80, 1): 0.2, (80, 104, 1): 0.4, (96, 128, 1): 0.4}
PLATE_LAYER_COUNT = 32
MIN_FLAW_RADIUS_PX = 2
MIN_FLAW_SPACING_PX = 4


@dataclass
class Footprint:
    """A flaw's outline in plan."""

    name: str
    voxel_mask: np.ndarray
    pixel_mask: np.ndarray


def generate_baseline_plate(seed: int) -> Panel:
    """Of 30 consecutive seeds, 12 are inlaid, 9 plain and 9 painted; a third of each is sound."""
    rng = np.random.default_rng([seed, 0])
    panel = generate_plate(rng, STYLES[seed % len(STYLES)], LARGE_GRIDS)
    if seed % 3:
        add_random_flaws(rng, panel, rng.integers(3, 11))
    return panel


def generate_plate(rng, style: str, grids=SMALL_GRIDS, materials=PLATES) -> Panel:
    """Return a sound plate under one or two lamps."""
    rows, columns, oversampling = list(grids)[rng.choice(len(grids), p=list(grids.values()))]
    grid = (rows * oversampling, columns * oversampling)
    if style == "inlaid":
        body = choose_item(rng, SUPPORTS)
        step = rng.uniform(0.6e-3, 1.5e-3) / VENEER_LAYER_COUNT
        layers = step * np.r_[np.ones(20), 1.25 ** np.arange(1, 10)]
        flaw_layers = range(VENEER_LAYER_COUNT, rng.integers(11, 18))
        absorptivity, emissivity, veneer = generate_inlay(rng, grid)
    else:
        body, thickness_range = choose_item(rng, materials)
        thickness = rng.uniform(*thickness_range) * 1e-3
        layers = np.full(PLATE_LAYER_COUNT, thickness / PLATE_LAYER_COUNT)
        flaw_layers, veneer = range(4, rng.integers(14, 25)), None
        absorptivity, emissivity = generate_surface(rng, grid, style)
    max_depth_px = rng.uniform(3, 7) * (rows / 96) ** 0.5
    return Panel(
        style=style,
        body=body,
        shape=(rows, columns),
        oversampling=oversampling,
        pixel_size=float(layers[: flaw_layers[-1]].sum() / max_depth_px),
        layers=layers,
        flaw_layers=flaw_layers,
        loss=rng.uniform(6, 14),
        absorbed=absorptivity * patterns.generate_irradiance(rng, grid),
        emissivity=emissivity,
        veneer=veneer,
    )


def generate_surface(rng, grid, style: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the absorptivity and emissivity of a ``painted`` or ``plain`` surface."""
    if style == "painted":
        pieces = patterns.generate_design(rng, grid)
        texture = 1 + 0.025 * patterns.generate_smooth_noise(rng, grid, rng.uniform(2, 8))
        absorptivity = rng.uniform(0.35, 0.92, 256)[pieces] * texture
        return absorptivity, rng.uniform(0.87, 0.96, 256)[pieces]
    amplitude = rng.uniform(0.005, 0.03)
    texture = amplitude * patterns.generate_smooth_noise(rng, grid, rng.uniform(3, 25))
    return rng.uniform(0.7, 0.9) * (1 + texture), np.full(grid, rng.uniform(0.88, 0.96))


def generate_inlay(rng, grid) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the absorptivity, emissivity and thermal properties of a marquetry veneer."""
    pieces = patterns.generate_design(rng, grid)
    materials = [VENEERS[i] for i in rng.choice(len(VENEERS), rng.integers(3, 6), replace=False)]
    if rng.random() < 0.25:
        materials.append(BONE)
    absorptivities = rng.uniform(0.45, 0.92, len(materials))
    grains = [patterns.generate_grain(rng, grid, along_rows) for along_rows in (False, True)]
    absorptivity, veneer = np.empty(grid), np.empty((4, *grid))
    for label in np.unique(pieces):
        mask, along_rows = pieces == label, rng.integers(2)
        index = rng.integers(len(materials) if label > 3 else 3)  # bone is for motifs only
        rings = grains[along_rows][mask] * rng.uniform(0.01, 0.07)
        absorptivity[mask] = absorptivities[index] * (1 + rings)
        # Latewood is darker, denser and more conductive.
        veneer[:, mask] = np.outer(get_properties(materials[index], along_rows), 1 + rings)
    return absorptivity, rng.uniform(0.88, 0.94, 256)[pieces], veneer


def add_random_flaws(rng, panel: Panel, flaw_count: int, add_flaw=None) -> None:
    """Call ``add_flaw(rng, panel)`` until there are ``flaw_count`` flaws, 10 attempts per flaw."""
    for _ in range(10 * flaw_count):
        if len(panel.flaws) < flaw_count:
            (add_flaw or _add_plate_flaw)(rng, panel)


def sample_footprint(rng, panel: Panel, radius_px: float) -> Footprint | None:
    """Return None for an outline under 4 px wide, over a third of the frame, or without space."""
    name, angles, radii = _sample_outline(rng)
    radii, (rows, columns) = radii * radius_px, panel.shape
    if radii.min() < MIN_FLAW_RADIUS_PX or radius_px > columns / 6 or radii.max() > rows / 2 - 2:
        return None

    def rasterise_outline(centre, oversampling, margin=0.0):
        y, x = ((np.arange(n * oversampling) + 0.5) / oversampling for n in panel.shape)
        y, x = y[:, None] - centre[0], x - centre[1]
        return np.hypot(y, x) <= np.interp(np.arctan2(y, x), angles, radii) + margin

    for _ in range(8):
        centre = [rng.uniform(radii.max() + 1, n - radii.max() - 1) for n in panel.shape]
        dilated = rasterise_outline(centre, 1, MIN_FLAW_SPACING_PX)
        if not any(dilated[flaw.pixel_mask].any() for flaw in panel.flaws):
            voxel_mask = rasterise_outline(centre, panel.oversampling)
            return Footprint(name, voxel_mask, rasterise_outline(centre, 1))
    return None


def build_delamination(footprint: Footprint, layer: int, gap: float, kind="delamination") -> Flaw:
    masks = footprint.voxel_mask, footprint.pixel_mask
    return Flaw(layer, layer, AIR, *masks, kind, footprint.name, gap)


def _sample_outline(rng):
    """Return a name, angles and the radius at each angle, for the area of the unit circle."""
    name = choose_item(rng, ("round", "square", "irregular"))
    angles = np.linspace(-np.pi, np.pi, 361)
    radii = np.ones_like(angles)
    if name == "square":
        rotated = angles - choose_item(rng, (0, rng.uniform(0, np.pi)))
        radii = 1 / np.maximum(abs(np.cos(rotated)), abs(np.sin(rotated)))
    elif name == "irregular":
        for order, max_amplitude in ((2, 0.35), (3, 0.18), (4, 0.1), (5, 0.07)):
            amplitude = rng.uniform(0, max_amplitude)
            radii *= np.exp(amplitude * np.cos(order * angles + rng.uniform(0, 7)))
    return name, angles, radii / np.sqrt(np.mean(radii**2))


def _sample_flaw_type(rng, panel: Panel, top: int):
    """Return a flaw's kind, bottom layer, filling and air gap."""
    kinds = ("flat-bottom hole", "air void", "delamination", "insulator", "conductor")
    kind = kinds[rng.choice(5, p=(0.22, 0.24, 0.26, 0.14, 0.14))]
    if panel.veneer is not None and top == VENEER_LAYER_COUNT and kind in kinds[:2]:
        return "missing glue", top + 1, AIR, 0.0
    if kind == "flat-bottom hole":
        return kind, len(panel.layers), AIR, 0.0
    if kind == "delamination":
        return kind, top, AIR, sample_log_uniform(rng, 30e-6, 250e-6)
    bottom, body = top + int(rng.integers(2, 7)), panel.body
    if kind == "air void":
        return kind, bottom, AIR, 0.0
    low, high = (0, 0.55) if kind == "insulator" else (1.8, np.inf)
    # The solver's term count grows with the root of the highest diffusivity.
    fillings = [
        insert
        for insert in INSERTS
        if low < insert.effusivity / body.effusivity < high
        and insert.diffusivity < 10 * body.diffusivity
    ]
    return kind, bottom, choose_item(rng, fillings), 0.0


def _add_plate_flaw(rng, panel: Panel) -> None:
    is_at_glue = panel.veneer is not None and rng.random() < 0.5
    top = VENEER_LAYER_COUNT if is_at_glue else choose_item(rng, panel.flaw_layers)
    radius_px = 15 ** rng.random() * panel.get_layer_depth(top) / panel.pixel_size / 2
    if footprint := sample_footprint(rng, panel, radius_px):
        kind, bottom, filling, gap = _sample_flaw_type(rng, panel, top)
        masks = footprint.voxel_mask, footprint.pixel_mask
        panel.flaws.append(Flaw(top, bottom, filling, *masks, kind, footprint.name, gap))
