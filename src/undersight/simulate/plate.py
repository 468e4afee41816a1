"""Discretise a specimen into the solver's cells."""

from itertools import pairwise
from typing import Literal

import cv2
import numpy as np

from undersight.core.errors import LimitError
from undersight.core.materials import Material
from undersight.simulate.solver import Plate
from undersight.simulate.specimen import Specimen

MAX_CELLS = 80_000_000
_DEFAULT_GAP_MM = 0.1


def compute_depth_faces(specimen: Specimen, first_time: float, growth: float) -> np.ndarray:
    """Return the depths of the cell faces: one per interface, densest below an exposed surface.

    A cell is at most ``growth`` times as thick as it is deep, or resolves ``first_time`` seconds.
    """
    inlay_materials = [inlay.material for inlay in specimen.inlays if inlay.material]
    min_diffusivity = min(
        m.diffusivity for m in [*inlay_materials, *(layer.material for layer in specimen.layers)]
    )
    min_cell_thickness = 1.5 * growth * np.sqrt(min_diffusivity * first_time)
    depth_ranges = [specimen.get_depth_range(defect) for defect in specimen.defects]
    surfaces = [
        0.0,
        *(specimen.get_depth_range(d)[1] for d in specimen.defects if d.kind == "missing"),
    ]
    bottoms = np.cumsum([layer.thickness for layer in specimen.layers])
    interfaces = np.unique(np.round([0.0, *bottoms, *np.ravel(depth_ranges)], 6))
    faces = [np.zeros(1)]
    for top, bottom in pairwise(interfaces):
        origin = (
            max(depth for depth in surfaces if depth <= top + 1e-6) - min_cell_thickness / growth
        )
        cell_count = np.log((bottom - origin) / (top - origin)) / np.log1p(growth)
        steps = np.geomspace(top - origin, bottom - origin, max(1, round(cell_count + 0.3)) + 1)
        faces.append(origin + steps[1:])
    return np.concatenate(faces)


def generate_wood_grain(shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """Return streaks along the rows, with mean 0 and standard deviation 1."""
    noise = rng.standard_normal(shape, np.float32)
    streaks = cv2.GaussianBlur(noise, (0, 0), sigmaX=14, sigmaY=1.1)
    return (streaks - streaks.mean()) / streaks.std()


def _get_properties(material: Material) -> np.ndarray:
    """Return the conductivities along depth, y and x, and the heat capacity in mJ/(mm³ K)."""
    through = material.conductivity
    lateral = [material.conductivity_y or through, material.conductivity_x or through]
    return np.array([through, *lateral, through / material.diffusivity], np.float32)


def build_sound_cells(specimen: Specimen, centres: np.ndarray, grain: np.ndarray) -> np.ndarray:
    """Return the four properties of every cell of the plate without its defects."""
    cells = np.empty((4, len(centres), *grain.shape), np.float32)
    top = 0.0
    for layer_index, layer in enumerate(specimen.layers):
        properties = _get_properties(layer.material)[:, None, None] * np.ones_like(grain)
        for inlay in specimen.inlays if layer_index == 0 else []:
            if inlay.material:
                properties[:, inlay.compute_mask(specimen.camera)] = _get_properties(
                    inlay.material
                )[:, None]
        cells[:, centres > top] = (properties * np.exp(layer.grain * grain))[:, None]
        top += layer.thickness
    return cells


def build_surface_map(
    specimen: Specimen, quantity: Literal["absorptivity", "emissivity"]
) -> np.ndarray:
    """Return the absorptivity or emissivity of every pixel."""
    camera = specimen.camera
    values = np.full((camera.rows, camera.columns), getattr(specimen, quantity), np.float32)
    for region in [*specimen.inlays, *(defect for defect in specimen.defects if not defect.depth)]:
        if value := getattr(region, quantity, None):
            values[region.compute_mask(camera)] = value
    return values


def build_plate(specimen: Specimen, faces: np.ndarray, grain: np.ndarray) -> Plate:
    """Build the solver's model of a specimen.

    Parameters
    ----------
    specimen : the layers, inlays and defects.
    faces : the depths of the cell faces in mm, from `compute_depth_faces`.
    grain : (rows, columns) from `generate_wood_grain`.

    Returns
    -------
    The cells' capacities, losses and conductances.

    Raises
    ------
    LimitError
        If there are more than `MAX_CELLS` cells.
    """
    centres = (faces[1:] + faces[:-1]) / 2
    if len(centres) * grain.size > MAX_CELLS:
        raise LimitError(
            f"{specimen.name}: {len(centres)} depths of {grain.size:,} pixels exceed the limit of "
            f"{MAX_CELLS:,} cells; use fewer pixels or fewer different depths"
        )
    cells = build_sound_cells(specimen, centres, grain)
    gap_resistance = np.zeros((len(centres) - 1, *grain.shape), np.float32)
    exposed = np.zeros(grain.shape, np.intp)
    for defect in specimen.defects:
        mask, (top, bottom) = defect.compute_mask(specimen.camera), specimen.get_depth_range(defect)
        first, last = np.searchsorted(centres, [top, bottom])
        if defect.kind == "delamination":
            resistance = (defect.thickness or _DEFAULT_GAP_MM) / defect.material.conductivity
            gap_resistance[first - 1, mask] += resistance
        elif defect.kind == "missing":
            exposed[mask] = np.maximum(exposed[mask], last)
        else:
            cells[:, first:last, mask] = _get_properties(defect.material)[:, None, None]
    depth_indices = np.arange(len(centres))[:, None, None]
    cells[:3, depth_indices < exposed] = 1e-12  # removed material does not conduct

    height = np.diff(faces).astype(np.float32)[:, None, None]
    half_resistance = height / (2 * cells[0])
    links = [1 / (half_resistance[1:] + half_resistance[:-1] + gap_resistance)]
    for axis in (1, 2):
        lateral_resistance = np.moveaxis(
            specimen.camera.pixel_size**2 / (2 * height * cells[axis]), axis, 0
        )
        links.append(np.ascontiguousarray(1 / (lateral_resistance[1:] + lateral_resistance[:-1])))
    face_loss = np.float32(specimen.surface_loss / 1000)
    loss = np.where(depth_indices == exposed, face_loss, np.float32(0))
    loss[-1] += face_loss
    return Plate(
        capacity=cells[3] * height,
        loss=loss,
        links=(links[0], links[1], links[2]),
        exposed=exposed,
        absorptivity=build_surface_map(specimen, "absorptivity"),
    )
