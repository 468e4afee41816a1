"""A plain least-squares polynomial in time through each pixel."""

from typing import Any

import numpy as np
from numpy.polynomial import legendre
from numpy.typing import ArrayLike

from undersight.core.errors import InputError
from undersight.core.maps import Maps
from undersight.core.roi import Region
from undersight.core.tiles import Plan
from undersight.transforms.method_input import MethodInput, check_count, make_numbered_names

MAX_DEGREE = 12  # above this, power coefficients exceed the precision of float32


def polynomial(
    frames: Any, times: ArrayLike | None = None, degree: int = 7, *, roi: Region | None = None
) -> Maps:
    """Fit a least-squares polynomial in time to each pixel.

    Parameters
    ----------
    frames : (frames, rows, columns).
    times : seconds.
    degree : from 0 to 12.
    roi : a box or a mask.

    Returns
    -------
    The coefficients, constant first: those of ``np.polyfit`` in reverse order.

    Raises
    ------
    InputError : an argument is invalid, or there are too few frames.

    Examples
    --------
    >>> times = np.arange(10.0)
    >>> polynomial((3 + 2 * times).reshape(10, 1, 1), times, degree=1).images.ravel().round(4)
    array([3., 2.], dtype=float32)
    """
    return MethodInput.from_frames(frames, times, roi).run_method(plan_polynomial, degree)


def plan_polynomial(source: MethodInput, degree: int = 7) -> Plan[Maps]:
    check_count("degree", degree, 0, MAX_DEGREE)
    if (time_count := len(np.unique(source.times))) < (min_count := max(2, degree + 1)):
        raise InputError(f"degree {degree} needs at least {min_count} frames, but got {time_count}")
    domain = source.times[[0, -1]]
    design = legendre.legvander(2 * (source.times - domain[0]) / np.ptp(domain) - 1, degree)
    series = yield from source.sum_frames(np.linalg.pinv(design))
    powers = make_power_conversion(degree + 1, domain) @ series.reshape(degree + 1, -1)
    return source.build_maps(powers, make_numbered_names("polynomial coefficient", degree + 1, 0))


def make_power_conversion(term_count: int, domain: np.ndarray) -> np.ndarray:
    """Return the matrix from a Legendre series over ``domain`` to power coefficients."""
    scale, shift = 2 / np.ptp(domain), -domain.sum() / np.ptp(domain)
    times_x = shift * np.eye(term_count) + scale * np.eye(term_count, k=-1)
    columns = [np.zeros(term_count), np.eye(term_count)[0]]
    for n in range(term_count - 1):  # Bonnet's recursion; NumPy's own conversion takes milliseconds
        columns.append(((2 * n + 1) * times_x @ columns[-1] - n * columns[-2]) / (n + 1))
    return np.transpose(columns[1:])
