"""Reference heat solver, which shares neither method nor code with the product's simulator.

Seven-point differences with harmonic-mean conductances give du/dt = -A u. There is no splitting
and no time step: exp(-tA) is expanded in Chebyshev polynomials of A, and one pass of their
recurrence serves every time. SI units throughout.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
from scipy.special import i0e, i1e, ive


@dataclass
class Voxels:
    """A block with insulated sides, observed from layer 0.

    Attributes
    ----------
    layers : (layers,) thicknesses in m. The first few must be equal.
    pitch : a voxel's width in m.
    capacity : (layers, rows, columns) in J/m³K. Zero marks gas, which stores nothing and conducts
        only through the thickness. Gas that reaches the back is open to the room.
    conductivity : (along depth, down a column, along a row) in W/mK; each broadcasts to capacity.
    resistance : m²K/W between each layer and the next; broadcasts to (layers - 1, rows, columns).
    loss : heat transfer coefficient of the front and back faces, in W/m²K.
    front_loss : the coefficient of the front face where it differs from ``loss``.
    """

    layers: np.ndarray
    pitch: float
    capacity: np.ndarray
    conductivity: tuple
    resistance: np.ndarray | float = 0.0
    loss: float = 0.0
    front_loss: float | None = None


def solve_flash_response(
    voxels: Voxels,
    absorbed: np.ndarray | float,
    times: np.ndarray,
    internal_source: np.ndarray | None = None,
) -> np.ndarray:
    """Return the front face's rise in K, (times, rows, columns), after a flash at time 0.

    ``absorbed`` is the energy deposited on the front face and ``internal_source``
    (layers, rows, columns) the energy deposited in each voxel, both in J/m².
    """
    network = _ConductanceNetwork(voxels)
    shape, top = voxels.capacity.shape[1:], voxels.layers[0]
    surface_rise = (absorbed / (voxels.capacity[0] * top)).ravel()
    initial = np.zeros(voxels.capacity.shape, np.float32)
    if internal_source is not None:
        heat_capacity = voxels.capacity * voxels.layers[:, None, None]
        np.divide(internal_source, heat_capacity, out=initial, where=heat_capacity > 0)
    initial[0] += surface_rise.reshape(shape)
    scaled_times = np.asarray(times, np.float64)[:, None] * network.max_rate / 2
    # The weights fall as exp(-k² / 2 scaled_times); the truncated ones sum to a few ppm.
    term_count = int(3.3 * np.sqrt(2 * scaled_times.max())) + 8
    weights = (2 * ive(np.arange(term_count), scaled_times)).astype(np.float32)
    weights[:, 0] /= 2
    weights[weights < 1e-12] = 0
    rise, terms = (
        np.zeros((len(scaled_times), surface_rise.size), np.float32),
        network.iterate_terms(initial),
    )
    for weight_block in np.array_split(weights, term_count // 64 + 1, axis=1):
        rise += weight_block @ np.array(list(islice(terms, weight_block.shape[1])))

    # At early times the top voxel's mean lags the face; correct by the half-space solution.
    rate = np.broadcast_to(voxels.conductivity[0], voxels.capacity.shape)[0] / voxels.capacity[0]
    rates, rate_index = np.unique(rate.ravel() / top**2, return_inverse=True)
    fourier = np.outer(times, rates)
    lag = 1 / np.sqrt(np.pi * fourier) - i0e(2 * fourier) - i1e(2 * fourier)
    rise += lag[:, rate_index] * surface_rise
    return rise.reshape(-1, *shape)


class _ConductanceNetwork:
    """Conductances in W/m²K between neighbours, each layer flattened."""

    def __init__(self, voxels: Voxels) -> None:
        depth, _, self.columns = shape = voxels.capacity.shape
        solid = voxels.capacity > 0
        layers = np.asarray(voxels.layers, np.float32)[:, None, None]
        kz, ky, kx = (np.broadcast_to(np.float32(k), shape) for k in voxels.conductivity)
        series_resistance = (layers / kz)[:-1] / 2 + (layers / kz)[1:] / 2 + voxels.resistance
        down, south, east = np.zeros((3, *shape), np.float32)
        down[:-1] = (solid[:-1] & solid[1:]) / series_resistance
        down[-1] = voxels.loss
        wall = 2 * layers / voxels.pitch**2
        south[:, :-1] = wall * (solid[:, :-1] & solid[:, 1:]) / (1 / ky[:, :-1] + 1 / ky[:, 1:])
        east[..., :-1] = (
            wall * (solid[..., :-1] & solid[..., 1:]) / (1 / kx[..., :-1] + 1 / kx[..., 1:])
        )
        self.loss = voxels.loss
        self.front_loss = voxels.loss if voxels.front_loss is None else voxels.front_loss
        self.down, self.south, self.east = (g.reshape(depth, -1) for g in (down, south, east))
        self._connect_across_gas(solid.reshape(depth, -1), series_resistance.reshape(depth - 1, -1))

        total = down + south + east
        total[0] += self.front_loss
        total[1:] += down[:-1]
        total[:, 1:] += south[:, :-1]
        total[..., 1:] += east[..., :-1]
        total.ravel()[self.upper_indices] += self.bridges
        np.add.at(total.ravel(), self.lower_indices, self.bridges)
        inverse_capacity = np.zeros(shape, np.float32)
        np.divide(1, voxels.capacity * layers, out=inverse_capacity, where=solid)
        self.max_rate = 2.001 * float((total * inverse_capacity).max())  # Gershgorin's bound on A
        self.gain = (4 / self.max_rate * inverse_capacity).reshape(depth, -1)

    def _connect_across_gas(self, solid: np.ndarray, series_resistance: np.ndarray) -> None:
        """Connect the voxels above and below each gas pocket. An open pocket ends at ambient."""
        depth, area = solid.shape
        upper, column = np.nonzero(solid[:-1] & ~solid[1:])
        level = np.arange(depth)[:, None]
        below = solid[:, column] & (level > upper)
        closed = below.any(axis=0)
        lower = np.where(closed, below.argmax(axis=0), depth - 1)
        crossed = (level[:-1] >= upper) & (level[:-1] < lower)
        across = 1 / (series_resistance[:, column] * crossed).sum(axis=0)
        self.bridges = np.where(closed, across, self.loss).astype(np.float32)
        self.upper_indices, self.lower_indices = upper * area + column, lower * area + column

    def iterate_terms(self, initial: np.ndarray) -> Iterator[np.ndarray]:
        """Yield the top layer of T_k(1 - 2A / max_rate) ``initial``, for k = 0, 1, 2...

        The recurrence carries differences (Reinsch's form), which keeps single precision
        accurate for the slow modes, and goes layer by layer to stay in the cache.
        """
        field, change = np.zeros((2, *self.gain.shape), np.float32)
        field[:] = initial.reshape(field.shape)
        flat, gain, is_first_term = field.ravel(), self.gain / 2, True
        while True:
            yield field[0].copy()
            bridge_flux = self.bridges * (flat[self.lower_indices] - flat[self.upper_indices])
            change.ravel()[self.upper_indices] += bridge_flux * gain.ravel()[self.upper_indices]
            change.ravel()[self.lower_indices] -= bridge_flux * gain.ravel()[self.lower_indices]
            upward = self.front_loss * field[0]
            for z, layer in enumerate(field):
                inflow = field[z + 1] - layer if z + 1 < len(field) else -layer
                inflow *= self.down[z]
                net = np.subtract(inflow, upward, out=upward)
                for step, conductance in ((1, self.east), (self.columns, self.south)):
                    flow = layer[step:] - layer[:-step]
                    flow *= conductance[z, :-step]
                    net[:-step] += flow
                    net[step:] -= flow
                net *= gain[z]
                change[z] += net
                layer += change[z]
                upward = inflow
            if is_first_term:
                gain, is_first_term = self.gain, False
