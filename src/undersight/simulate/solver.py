"""Heat conduction in a voxel plate after a flash.

Finite volumes, split by direction. Each direction takes an implicit, L-stable, second-order step
(SDIRK2), so air gaps and thin cells cost nothing extra and the steps can grow with time.
Units are mm, s, mW and mJ, in which conductivity has its SI value.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from array_api_compat import array_namespace

from undersight.core import progress

Array = Any  # of NumPy, or of torch on any device

_GAMMA = 1 - 0.5**0.5
_BLEND = (1 - _GAMMA) / _GAMMA


@dataclass
class Plate:
    """Cells as (depth, rows, columns).

    ``capacity`` and ``loss`` are for each cell and each mm² of surface. ``links`` holds the
    conductances between neighbours along each axis, with that axis moved first and one shorter.
    ``exposed`` is the index of the cell that the lamp and the camera see in each column, and
    ``absorptivity`` the fraction of the light that it absorbs.
    """

    capacity: np.ndarray
    loss: np.ndarray
    links: tuple[np.ndarray, np.ndarray, np.ndarray]
    exposed: np.ndarray
    absorptivity: np.ndarray


@dataclass
class FlashResponse:
    """The surface's rise in K, (times, rows, columns), after a flash of 1 mJ/mm² at time 0."""

    times: np.ndarray
    rise: np.ndarray


def _move_axis(array: Array, source: int, destination: int) -> Array:
    """Return the array with one axis moved, in C order so that its slices are contiguous."""
    moved = array_namespace(array).moveaxis(array, source, destination)
    return moved.reshape(-1).reshape(moved.shape)


class _ImplicitStep:
    """One time step of conduction along the first axis: two tridiagonal solves."""

    def __init__(self, capacity: Array, loss: Array | float, links: Array, step: float) -> None:
        self.capacity = capacity
        coupling = links * (_GAMMA * step)
        pivot = capacity + (_GAMMA * step) * loss
        self.ratios = []
        # This form of Thomas's elimination only adds, so float32 suffices for stiff cells.
        for current, following, link in zip(pivot, pivot[1:], coupling, strict=False):
            ratio = link / (current + link)
            following += ratio * current
            self.ratios.append(ratio)
        pivot[:-1] += coupling
        self.inverse = 1 / pivot

    def _solve_system(self, temperature: Array) -> Array:
        solution = self.capacity * temperature
        slices = list(solution)
        chain = list(zip(slices, slices[1:], self.ratios, strict=False))
        for current, following, ratio in chain:
            following += ratio * current
        solution *= self.inverse
        for current, following, ratio in reversed(chain):
            current += ratio * following
        return solution

    def __call__(self, temperature: Array) -> Array:
        first_stage = self._solve_system(temperature)
        second_stage = self._solve_system(first_stage)
        second_stage -= first_stage
        second_stage *= _BLEND
        second_stage += first_stage
        return second_stage


def list_solution_times(first: float, last: float, steps_per_doubling: int) -> np.ndarray:
    """Return the times at which `iter_temperatures` yields, from at most ``first`` to ``last``.

    >>> list_solution_times(1, 4, 2).tolist()
    [1.0, 1.5, 2.0, 3.0, 4.0]
    """
    doubling_count = max(2, int(np.ceil(np.log2(last / first))))
    starts = last * 2.0 ** np.arange(-doubling_count, 0)
    return np.append(np.outer(starts, 1 + np.arange(steps_per_doubling) / steps_per_doubling), last)


def iter_temperatures(
    capacity: Array,
    loss: Array,
    links: Sequence[Array],
    energy: Array,
    times: np.ndarray,
    steps_per_doubling: int,
) -> Iterator[Array]:
    """Yield the temperature rise of every cell after an instantaneous heat input.

    Parameters
    ----------
    capacity, loss, links : float32, as in `Plate`. Batch axes may follow the depth axis.
    energy : the heat that each cell receives at time 0.
    times : the result of `list_solution_times` for the same ``steps_per_doubling``.
    """
    # A floor keeps the cold depths out of the slow subnormal range of float32.
    temperature = energy / capacity + 1e-12
    by_row, by_column = _move_axis(capacity, -2, 0), _move_axis(capacity, -1, 0)
    for index, span in enumerate([times[0], *times[:-1:steps_per_doubling]]):
        step = float(span) / steps_per_doubling
        along_depth = _ImplicitStep(capacity, loss, links[0], step / 2)
        along_rows = _ImplicitStep(by_row, 0.0, links[1], step)
        along_columns = _ImplicitStep(by_column, 0.0, links[2], step)
        for step_index in range(steps_per_doubling):
            temperature = along_rows(_move_axis(along_depth(temperature), -2, 0))
            temperature = array_namespace(temperature).moveaxis(temperature, 0, -2)
            temperature = along_columns(_move_axis(temperature, -1, 0))
            temperature = along_depth(_move_axis(temperature, 0, -1))
            # The steps before times[0] are too coarse to report.
            if index > 0 or step_index == steps_per_doubling - 1:
                yield temperature


def solve_flash(
    plate: Plate, illumination: np.ndarray, first: float, last: float, steps_per_doubling: int = 4
) -> FlashResponse:
    """Return the surface's response to a flash with the (rows, columns) ``illumination``.

    The response spans the times from ``first`` to ``last``, in seconds.
    """
    exposed = plate.exposed[None]
    energy = np.zeros(plate.capacity.shape, np.float32)
    np.put_along_axis(energy, exposed, (illumination * plate.absorptivity)[None], 0)
    times = list_solution_times(first, last, steps_per_doubling)
    rises = []
    with progress.track_step("Solving heat flow", len(times)) as advance:
        for temperature in iter_temperatures(
            plate.capacity, plate.loss, plate.links, energy, times, steps_per_doubling
        ):
            rises.append(np.take_along_axis(temperature, exposed, 0)[0])
            advance(1)
    return FlashResponse(times, np.array(rises))
