"""A panel's flash response, cached on disk, and its convolution with any excitation."""

import hashlib
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.interpolate import CubicSpline

from benchmarks.specimens.panels import MAX_FOURIER_NUMBER, Panel
from benchmarks.specimens.solver import Voxels, solve_flash_response

CACHE_DIRECTORY = Path(tempfile.gettempdir()) / "undersight-specimens"
SOLVER_VERSION = 2  # part of the cache key: increment it when the solver's output changes
RELATIVE_KNOT_TIMES = np.geomspace(1e-4, 1, 44)


@dataclass
class Response:
    """A panel in image coordinates.

    Attributes
    ----------
    times : (knots,) seconds after the flash.
    flawed, sound : (knots, rows, columns) apparent rise in K per J/m², with and without flaws.
    labels : (rows, columns) 0, or the index of a flaw plus 1.
    observable_mask : pixels that are heated and in view.
    ambient_offset : apparent temperature in K relative to the unheated panel.
    roi : the panel's box (x0, y0, x1, y1) where it does not fill the frame.
    """

    times: np.ndarray
    flawed: np.ndarray
    sound: np.ndarray
    labels: np.ndarray
    observable_mask: np.ndarray
    ambient_offset: np.ndarray | float = 0.0
    roi: tuple[int, int, int, int] | None = None


def load_response(panel: Panel, cache_directory: Path = CACHE_DIRECTORY) -> Response:
    """Return the panel's response, solving the states that are not in ``cache_directory``."""
    if panel.max_time is None:
        deepest = panel.flaw_layers[-1]
        times = RELATIVE_KNOT_TIMES * MAX_FOURIER_NUMBER * panel.get_layer_depth(deepest) ** 2
        times /= panel.compute_diffusivity(deepest)
    else:
        times = RELATIVE_KNOT_TIMES * panel.max_time
    sound = _load_state(panel, False, times, cache_directory)
    flawed = _load_state(panel, True, times, cache_directory) if panel.flaws else sound
    labels = np.zeros(panel.shape, np.uint16)
    for label, flaw in enumerate(panel.flaws, 1):
        labels[flaw.pixel_mask] = label
    mask = np.ones(panel.shape, bool) if panel.heated_mask is None else panel.heated_mask
    return Response(times, flawed, sound, labels, mask)


def _load_state(panel: Panel, with_flaws: bool, times: np.ndarray, directory: Path) -> np.ndarray:
    voxels = panel.build_voxels(with_flaws)
    scalars = (SOLVER_VERSION, voxels.pitch, voxels.loss, voxels.front_loss or 0)
    scalars += (panel.oversampling, panel.penetration_depth, panel.is_back_heated)
    digest = hashlib.sha256(np.array(scalars, float))
    arrays = (times, panel.layers, panel.absorbed, panel.emissivity, voxels.capacity)
    for array in (*arrays, voxels.resistance, *voxels.conductivity):
        digest.update(np.ascontiguousarray(array))
    path = directory / f"{digest.hexdigest()[:20]}.npy"
    if not path.exists():
        surface_source, internal_source = _compute_sources(panel, voxels)
        rise = solve_flash_response(voxels, surface_source, times, internal_source)
        (rows, columns), factor = panel.shape, panel.oversampling
        rise = (rise * panel.emissivity).reshape(-1, rows, factor, columns, factor)
        directory.mkdir(parents=True, exist_ok=True)
        temporary_path = path.with_suffix(f".{os.getpid()}.npy")
        np.save(temporary_path, rise.mean(axis=(2, 4)).astype(np.float32))
        temporary_path.replace(path)
    return np.load(path)


def _compute_sources(panel: Panel, voxels: Voxels) -> tuple[np.ndarray | float, np.ndarray | None]:
    """Return the energy absorbed on the front face and in each voxel."""
    is_solid = voxels.capacity > 0
    if panel.is_back_heated:
        last_solid = len(is_solid) - 1 - is_solid[::-1].argmax(axis=0)
        return 0.0, np.where(
            np.arange(len(is_solid))[:, None, None] == last_solid, panel.absorbed, 0
        )
    if panel.penetration_depth:  # Beer-Lambert law
        transmitted = np.exp(-np.r_[0, panel.layers.cumsum()] / panel.penetration_depth)
        return 0.0, -np.diff(transmitted)[:, None, None] * panel.absorbed
    return panel.absorbed, None


def compute_step_weights(knots: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return (*times.shape, knots) weights that map a flash response to that to 1 W/m² from t = 0.

    Rise × √t is smooth in ln t and constant at early times, so that product is interpolated, and
    integrated over √t.
    """
    spline = CubicSpline(np.log(knots), np.diag(np.sqrt(knots)))
    roots = np.r_[0, np.sqrt(np.geomspace(knots[0] / 4, knots[-1], 8 * len(knots)))]
    samples = spline(np.log(np.maximum(roots**2, knots[0])))
    return CubicSpline(roots, 2 * samples).antiderivative()(np.sqrt(np.maximum(times, 0)))


def compute_pulse_weights(knots: np.ndarray, times: np.ndarray, duration: float) -> np.ndarray:
    """Return (times, knots) weights for a rectangular pulse of 1 J/m² from t = 0."""
    rising, falling = compute_step_weights(knots, np.array([times, times - duration]))
    return (rising - falling) / duration


def compute_waveform_weights(
    knots: np.ndarray, times: np.ndarray, edges: np.ndarray, power: np.ndarray
) -> np.ndarray:
    """Return (times, knots) weights for ``power[i]`` W/m² from ``edges[i]`` to the next edge."""
    steps = compute_step_weights(knots, times[:, None] - edges)
    return np.diff(power, prepend=0) @ steps
