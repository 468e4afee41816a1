"""From a characteristic time, depth²/diffusivity, to a depth with its interval."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from undersight.core.errors import InputError
from undersight.core.materials import find_material
from undersight.core.recording import check_positive

MIN_DIFFUSIVITY_MM2_S, MAX_DIFFUSIVITY_MM2_S = 1e-3, 2e3
INTERVAL_SCALE_COUNT = math.log(10)  # 90% of a Laplace distribution lies within so many scales
_TABLE_LOG_UNCERTAINTY = math.log(1.3)  # of a real sample's diffusivity against the table's


def round_significant(value: float) -> float:
    """Return ``value`` with three significant digits."""
    return float(f"{value:.3g}")


class DepthEstimate(NamedTuple):
    """A depth with its 90% interval, and its characteristic time. None is unknown."""

    depth_mm: float | None = None
    low_mm: float | None = None
    high_mm: float | None = None
    characteristic_time_s: float | None = None


@dataclass(frozen=True)
class Diffusivity:
    """In mm²/s through the thickness, with the half-width of the interval of its logarithm.

    ``anisotropy`` is the in-plane diffusivity over that through the thickness.
    """

    value: float
    log_uncertainty: float = 0.0
    anisotropy: float = 1.0

    @classmethod
    def from_options(cls, material: str | None, diffusivity: float | None) -> "Diffusivity | None":
        """Return the diffusivity that one of the options gives, or None if neither is set."""
        if material is not None and diffusivity is not None:
            raise InputError("give either material or diffusivity, not both")
        if material is not None:
            try:
                properties = find_material(material)
            except InputError as error:
                raise InputError(f"{error}; give the nearest, or --diffusivity") from None
            in_plane = properties.conductivity_x or properties.conductivity
            return cls(
                properties.diffusivity, _TABLE_LOG_UNCERTAINTY, in_plane / properties.conductivity
            )
        check_positive("diffusivity", diffusivity)
        if diffusivity is None:
            return None
        if not MIN_DIFFUSIVITY_MM2_S <= diffusivity <= MAX_DIFFUSIVITY_MM2_S:
            raise InputError(
                f"diffusivity is in mm²/s, from {MIN_DIFFUSIVITY_MM2_S:g} to "
                f"{MAX_DIFFUSIVITY_MM2_S:g} (wood has about 0.15), but got {diffusivity:g}"
            )
        return cls(diffusivity)

    def compute_depth(self, time_s: float) -> float:
        """Return the depth in mm whose characteristic time is ``time_s``."""
        return round_significant(math.sqrt(self.value * time_s))


def estimate_depth(
    log_time: tuple[float, float] | None, diffusivity: Diffusivity | None
) -> DepthEstimate:
    """Return the depth for the logarithm of a characteristic time and its Laplace scale."""
    if log_time is None:
        return DepthEstimate()
    time_s = math.exp(log_time[0])
    if diffusivity is None:
        return DepthEstimate(characteristic_time_s=round_significant(time_s))
    factor = math.exp(math.hypot(INTERVAL_SCALE_COUNT * log_time[1], diffusivity.log_uncertainty))
    depth, low, high = map(diffusivity.compute_depth, (time_s, time_s / factor, time_s * factor))
    return DepthEstimate(depth, low, high, round_significant(time_s))
