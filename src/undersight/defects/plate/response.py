"""The surface temperature of a homogeneous plate with equal heat loss from both faces.

The response is the numerical inverse (fixed Talbot contour; Abate and Valkó, 2004) of the exact
Laplace transform. Time enters as the Fourier number, t × diffusivity / thickness².
"""

from typing import Literal

import numpy as np

Face = Literal["front", "back"]  # the observed face; the front is the heated one

_CONTOUR_POINT_COUNT = 16
_GRID_POINT_COUNT = 160
_MIN_FOURIER_NUMBER = 1e-7
_MAX_IMPULSE_FRACTION = 0.05  # of the elapsed time: a shorter pulse acts as a delayed impulse


class PlateResponse:
    """The rise for one Biot number, in units of the final rise of a plate without loss.

    >>> response = PlateResponse("back", biot_number=0, max_fourier_number=2)
    >>> response.compute_rise(np.array([0.1388, 2])).round(3).tolist()  # Parker et al. (1961)
    [0.5, 1.0]
    """

    def __init__(self, face: Face, biot_number: float, max_fourier_number: float) -> None:
        from scipy.interpolate import CubicSpline

        # The front face follows a power law at early times, so few grid points are needed there.
        top = np.log(max(max_fourier_number, 1.0))
        early = np.linspace(np.log(_MIN_FOURIER_NUMBER), np.log(1e-3), 12, endpoint=False)
        grid = np.r_[early, np.linspace(np.log(1e-3), top, _GRID_POINT_COUNT)]
        fourier = np.exp(grid)
        nodes, weights = _build_contour()
        s = nodes / fourier[:, None]
        q = np.sqrt(s)
        decay = np.exp(-q)
        plus, minus = q + biot_number, q - biot_number
        numerator = plus + minus * decay**2 if face == "front" else 2 * q * decay
        transform = numerator / (plus**2 - (minus * decay) ** 2)
        impulse, step = ((values @ weights).real / fourier for values in (transform, transform / s))
        self._impulse = CubicSpline(grid, impulse * np.sqrt(fourier))
        self._step = CubicSpline(grid, step / np.sqrt(fourier))

    def compute_rise(self, elapsed: np.ndarray, duration: np.ndarray | float = 0.0) -> np.ndarray:
        """The rise at ``elapsed`` after the start of a constant pulse, both as Fourier numbers."""
        midpoint = np.maximum(elapsed - duration / 2, _MIN_FOURIER_NUMBER)
        rise = self._impulse(np.log(midpoint)) / np.sqrt(midpoint)
        if np.any(duration):
            pulse = (
                self._compute_step(elapsed) - self._compute_step(elapsed - duration)
            ) / duration
            rise = np.where(duration > _MAX_IMPULSE_FRACTION * elapsed, pulse, rise)
        return np.where(elapsed > 0, rise, 0.0)

    def _compute_step(self, elapsed: np.ndarray) -> np.ndarray:
        level = self._step(np.log(np.maximum(elapsed, _MIN_FOURIER_NUMBER)))
        return level * np.sqrt(np.maximum(elapsed, 0))


def _build_contour() -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights such that f(t) = Re(F(nodes / t) @ weights) / t."""
    angles = np.arange(1, _CONTOUR_POINT_COUNT) * np.pi / _CONTOUR_POINT_COUNT
    cotangents = 1 / np.tan(angles)
    nodes = 0.4 * _CONTOUR_POINT_COUNT * np.r_[1, angles * (cotangents + 1j)]
    factors = np.r_[0.5, 1 + 1j * (angles + (angles * cotangents - 1) * cotangents)]
    return nodes, 0.4 * factors * np.exp(nodes)
