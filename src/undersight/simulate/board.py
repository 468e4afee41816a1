"""A gate's control board in nine states, after the MANTRA study of maintenance.

The board drives two motors for about 5 s. Each component has its own power and time constant, and
heats the surrounding board. The model is lumped, not a solution of the heat equation.
"""

from functools import lru_cache

import numpy as np

from undersight.core.errors import InputError
from undersight.core.recording import Recording
from undersight.simulate.board_layout import (
    BOARD_SIZE_MM,
    COMPONENTS,
    PASSIVE_COMPONENTS,
    board_photo,
    render_artwork,
)
from undersight.simulate.sensor import SensorModel
from undersight.simulate.specimen import Camera

__all__ = [
    "BOARD_SIZE_MM",
    "COMPONENTS",
    "SIMILAR_STATES",
    "STATES",
    "board_photo",
    "board_recording",
]

# Ranges of the two motor currents and the input contact's resistance, relative to nominal.
_NOMINAL = (1.0, 1.0)
_STATE_RANGES = {
    "normal": (_NOMINAL, _NOMINAL, _NOMINAL),
    "bad contact": (_NOMINAL, _NOMINAL, (1.8, 4.0)),
    "overload 1": ((1.2, 1.5), _NOMINAL, _NOMINAL),
    "overload 2": (_NOMINAL, (1.2, 1.5), _NOMINAL),
    "underload 1": ((0.5, 0.75), _NOMINAL, _NOMINAL),
    "underload 2": ((0.92, 1.0), (0.05, 0.45), _NOMINAL),
    "fuse 1": ((0.0, 0.0), (0.9, 0.98), _NOMINAL),
    "fuse 2": ((0.9, 0.98), (0.0, 0.0), _NOMINAL),
    "relay": ((0.86, 0.95), (0.86, 0.95), _NOMINAL),
}
STATES = tuple(_STATE_RANGES)
# The pairs that the study's classifier confuses.
SIMILAR_STATES = (("normal", "relay"), ("fuse 2", "underload 2"))

# Time constant in s, and idle rise in K.
_THERMAL_PARAMETERS = {
    "rectifier": (5.0, 3.0),
    "fuse 1": (2.0, 0.0),
    "fuse 2": (2.0, 0.0),
    "resistor": (0.8, 1.5),
    "input connector": (7.0, 0.3),
    "output connector": (8.0, 0.0),
    "triac 1": (4.0, 0.4),
    "triac 2": (4.0, 0.4),
    "transformer": (60.0, 8.0),
    "processor": (10.0, 3.5),
    "relay 1": (25.0, 0.0),
    "relay 2": (25.0, 0.0),
}
# The component, its near field and its far field: blur in mm, fraction of the rise, added lag in s.
_HEAT_ZONES = ((0.4, 0.7, 0.0), (2.0, 0.2, 2.0), (5.0, 0.1, 8.0))
_CYCLE_S, _RECORDING_S = 5.0, 7.0


def board_recording(
    state: str,
    seed: int,
    shape: tuple[int, int] = (480, 640),
    frames: int = 70,
    vary_view: bool = True,
) -> Recording:
    """Simulate seven seconds around one operating cycle.

    Parameters
    ----------
    state : one of `STATES`.
    seed : determines the fault's severity, the mains voltage, the loads, the ambient temperature,
        the residual heat of earlier cycles, the cycle's start and length, the noise and the view.
    shape : (rows, columns).
    frames : the frame count. 1 gives a still from near the end of the cycle.
    vary_view : False makes the frame span exactly the board.

    Returns
    -------
    The recording in °C.

    Raises
    ------
    InputError
        If ``state`` is unknown.

    >>> board_recording("fuse 1", seed=0, shape=(30, 40)).frames.shape
    (70, 30, 40)
    """
    import cv2

    if state not in STATES:
        raise InputError(f"state must be one of {', '.join(STATES)}, but got {state!r}")
    rng = np.random.default_rng([seed, STATES.index(state)])
    times = np.arange(frames) * _RECORDING_S / frames
    rises = _compute_rises(state, rng, times if frames > 1 else np.array([_CYCLE_S]))
    ambient, reflected, slope = rng.uniform(14, 32), rng.normal(0, 1), rng.normal(0, 0.25, 2)
    view = _sample_view_matrix(rng, shape, vary_view)
    layers = _render_layers(shape)
    to_layer = np.diag(np.divide(layers.shape[:0:-1], BOARD_SIZE_MM)) @ view
    to_layer[:, 2] -= 0.5
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    warped = np.stack(
        [cv2.warpAffine(layer, to_layer, shape[::-1], flags=flags) for layer in layers]
    )
    heat, board, metal = warped[:-2], warped[-2], warped[-1]
    reflectance = 0.7 * metal  # bare metal mostly reflects the room
    heat *= 1 - reflectance
    rows, columns = np.ogrid[-1 : 1 : shape[0] * 1j, -1 : 1 : shape[1] * 1j]
    static = (
        0.8 * board * (1 - reflectance)
        + reflected * reflectance
        + slope[0] * rows
        + slope[1] * columns
    )
    rise = (rises.astype(np.float32) @ heat.reshape(len(heat), -1)).reshape(frames, *shape)
    rise += static.astype(np.float32)
    camera = Camera(
        rows=shape[0],
        columns=shape[1],
        frames=frames,
        cold_frames=0,
        noise=0.05,
        column_noise=0.02,
        fixed_pattern=0.04,
    )
    return Recording(
        SensorModel(camera, ambient, int(rng.integers(2**31))).record_frames(rise),
        times,
        "°C",
        float(np.sqrt(np.linalg.det(view[:, :2]))),
        {"simulated": True},
        source=f"{state} {seed}",
    )


def _compute_rises(state: str, rng: np.random.Generator, times: np.ndarray) -> np.ndarray:
    """Return the rise in K of each heat map, as (frames, components × zones)."""
    load_1, load_2, contact = (rng.uniform(*bounds) for bounds in _STATE_RANGES[state])
    mains = rng.normal(1, 0.02)
    current_1, current_2 = mains * np.array([load_1, load_2]) * rng.normal(1, 0.025, 2)
    # Steady-state rise of each component under load.
    steady_rises = {
        "rectifier": 5 * mains**2,
        "fuse 1": 3.5 * current_1**2,
        "fuse 2": 3.5 * current_2**2,
        "resistor": 6 * mains**2,
        "input connector": 3 * contact * ((current_1 + current_2) / 2) ** 2,
        "output connector": 1.5 * (current_1**2 + current_2**2),
        "triac 1": 5 * mains**2 + 9 * current_1 + 4 * current_1**2,
        "triac 2": 5 * mains**2 + 9 * current_2 + 4 * current_2**2,
        "transformer": 4 * mains**2,
        "processor": 0.5,
        "relay 1": 6 * mains**2,
        "relay 2": 6 * mains**2,
    }
    start, length = rng.uniform(0.2, 1.2), _CYCLE_S + rng.normal(0, 0.1)
    warmup_fraction, residual_fraction = rng.uniform(0.75, 1.1), rng.uniform(0, 0.08)
    columns = []
    for name, (time_constant, idle_rise) in _THERMAL_PARAMETERS.items():
        level = steady_rises[name] * rng.normal(1, 0.025)  # convection and contact variation
        time_constant *= rng.normal(1, 0.03)
        for _, fraction, lag in _HEAT_ZONES:
            on, off = (
                -np.expm1(-np.maximum(times - switch_time, 0) / (time_constant + lag))
                for switch_time in (start, start + length)
            )
            residual = residual_fraction * np.exp(-times / 40)
            columns.append(fraction * (idle_rise * warmup_fraction + level * (on - off + residual)))
    return np.transpose(columns)


def _sample_view_matrix(rng: np.random.Generator, shape: tuple[int, int], vary: bool) -> np.ndarray:
    """Return the 2×3 matrix from a pixel's (column, row, 1) to mm on the board."""
    size = np.array(BOARD_SIZE_MM)
    angle, scale_factor = np.radians(rng.uniform(-2, 2)), 1.1 * rng.uniform(0.985, 1.015)
    shift = rng.uniform(-3, 3, 2)
    if not vary:
        angle, scale_factor, shift = 0.0, 1.0, np.zeros(2)
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    linear = scale_factor * rotation * (size / shape[::-1])
    return np.column_stack([linear, size / 2 + shift - linear @ (np.array(shape[::-1]) - 1) / 2])


@lru_cache(maxsize=2)
def _render_layers(shape: tuple[int, int]) -> np.ndarray:
    """Return the heat maps, board mask and metal mask, blurred for a camera of ``shape``."""
    import cv2
    from scipy.special import ndtr

    rows, columns = max(shape[0], 240), max(shape[1], 320)
    width, height = BOARD_SIZE_MM
    x, y = (np.arange(columns) + 0.5) * width / columns, (np.arange(rows) + 0.5) * height / rows
    psf_sigma_mm = 0.6 * width / shape[1]

    def render_box(box: tuple[float, ...], blur: float) -> np.ndarray:
        blur = np.hypot(blur, psf_sigma_mm)
        profile_y = ndtr((y - box[1]) / blur) - ndtr((y - box[3]) / blur)
        return np.outer(profile_y, ndtr((x - box[0]) / blur) - ndtr((x - box[2]) / blur))

    components = COMPONENTS | PASSIVE_COMPONENTS
    layers = [
        render_box(components[name].box, blur)
        for name in _THERMAL_PARAMETERS
        for blur, _, _ in _HEAT_ZONES
    ]
    metal = cv2.resize(
        render_artwork()[1].astype(np.float32), (columns, rows), interpolation=cv2.INTER_AREA
    )
    layers += [
        render_box((0, 0, width, height), 0),
        cv2.GaussianBlur(metal, (0, 0), psf_sigma_mm * columns / width),
    ]
    return np.array(layers, np.float32)
