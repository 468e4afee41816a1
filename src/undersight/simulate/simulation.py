"""Simulate a specimen's recording and ground truth."""

from dataclasses import dataclass

import numpy as np

from undersight.core.errors import InputError
from undersight.core.frames import LazyFrames
from undersight.core.limits import BLOCK_BYTES
from undersight.core.recording import Recording
from undersight.simulate.heating import compute_illumination, compute_superposition_weights
from undersight.simulate.plate import (
    build_plate,
    build_surface_map,
    compute_depth_faces,
    generate_wood_grain,
)
from undersight.simulate.sensor import SensorModel
from undersight.simulate.solver import solve_flash
from undersight.simulate.specimen import Specimen

MAX_EAGER_VALUE_COUNT = BLOCK_BYTES  # four blocks of float32; larger recordings stay lazy


@dataclass(eq=False)
class Simulation:
    """``labels`` is 0 or a defect's number in the specimen; ``depths_mm`` is NaN where sound."""

    specimen: Specimen
    recording: Recording
    labels: np.ndarray
    depths_mm: np.ndarray


def rasterize_defects(specimen: Specimen) -> tuple[np.ndarray, np.ndarray]:
    """Return the label image and the depth map. Where defects overlap, the shallower is used."""
    labels = np.zeros((specimen.camera.rows, specimen.camera.columns), np.uint16)
    deepest_first = sorted(enumerate(specimen.defects, 1), key=lambda pair: -pair[1].depth)
    for number, defect in deepest_first:
        labels[defect.compute_mask(specimen.camera)] = number
    depths = np.array([np.nan, *(defect.depth for defect in specimen.defects)], np.float32)
    return labels, depths[labels]


def simulate(specimen: Specimen) -> Simulation:
    """Solve 3D heat conduction in ``specimen`` and record its surface temperature.

    Parameters
    ----------
    specimen : the plate, excitation and camera. The excitation begins at the last cold frame.

    Returns
    -------
    The recording in float32 °C, rendered on demand if it is large, and the ground truth.

    Raises
    ------
    InputError
        If a defect covers no pixel.
    LimitError
        If the plate has more than 80 million cells.

    >>> plate = Specimen(
    ...     layers=[{"material": "cfrp", "thickness": 2}],
    ...     defects=[{"kind": "delamination", "depth": 0.5, "circle": (6, 6, 3)}],
    ...     camera={"rows": 24, "columns": 24, "frames": 50},
    ... )
    >>> simulation = simulate(plate)
    >>> simulation.recording.frames.shape, float(simulation.depths_mm[12, 12])
    ((50, 24, 24), 0.5)
    """
    camera, shape = specimen.camera, (specimen.camera.rows, specimen.camera.columns)
    for number, defect in enumerate(specimen.defects, 1):
        if not defect.compute_mask(camera).any():
            raise InputError(
                f"{specimen.name}: defect {number} covers no pixel of the plate, which is "
                f"{shape[1] * camera.pixel_size:g}×{shape[0] * camera.pixel_size:g} mm"
            )
    times = np.arange(camera.frames) / camera.fps
    elapsed_times = times - (camera.cold_frames - 1) / camera.fps
    first_time = 0.25 / camera.fps
    grain = generate_wood_grain(shape, np.random.default_rng(specimen.seed))
    plate = build_plate(specimen, compute_depth_faces(specimen, first_time, growth=0.15), grain)
    response = solve_flash(
        plate, compute_illumination(specimen.heating, camera), first_time, elapsed_times[-1]
    )
    weights = compute_superposition_weights(specimen.heating, response.times, elapsed_times)
    weights = weights.astype(np.float32)
    apparent_rise = (response.rise * build_surface_map(specimen, "emissivity")).reshape(
        len(response.times), -1
    )
    sensor = SensorModel(camera, specimen.ambient, specimen.seed)

    def render_frames(start: int, stop: int) -> np.ndarray:
        return sensor.record_frames(
            (weights[start:stop] @ apparent_rise).reshape(-1, *shape), start
        )

    frames = LazyFrames((camera.frames, *shape), np.float32, render_frames)
    recording = Recording(
        frames[:] if frames.size <= MAX_EAGER_VALUE_COUNT else frames,
        times,
        unit="°C",
        pixel_size=camera.pixel_size,
        metadata={"camera": "Undersight simulator", "simulated": True},
        source=specimen.name,
    )
    return Simulation(specimen, recording, *rasterize_defects(specimen))
