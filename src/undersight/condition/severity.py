"""Severity bands of a temperature rise, over a similar component and over ambient."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from undersight.core.errors import InputError

SEVERITIES = ("none", "low", "medium", "high")
# In kelvin, after table 100.18 of ANSI/NETA MTS: possible deficiency, probable deficiency and
# major discrepancy. Its "monitor" band, 21 to 40 K over ambient, is part of medium.
_DEFAULT_OVER_SIMILAR = (1.0, 4.0, 15.0)
_DEFAULT_OVER_AMBIENT = (1.0, 10.0, 40.0)


@dataclass(frozen=True)
class SeverityBands:
    """The rises at which low, medium and high begin; None where the unit has no bands."""

    over_similar: Sequence[float] | None
    over_ambient: Sequence[float] | None

    @classmethod
    def from_options(
        cls,
        over_similar: Sequence[float] | None,
        over_ambient: Sequence[float] | None,
        is_kelvin: bool,
    ) -> "SeverityBands":
        """Use the user's bands in any unit, and the defaults only if ``is_kelvin``.

        Raises
        ------
        InputError : bands are not three increasing positive numbers.
        """
        defaults = (_DEFAULT_OVER_SIMILAR, _DEFAULT_OVER_AMBIENT) if is_kelvin else (None, None)
        return cls(
            _validate_bands("similar_bands", over_similar) or defaults[0],
            _validate_bands("ambient_bands", over_ambient) or defaults[1],
        )

    def classify_rise(self, over_similar: float | None, over_ambient: float) -> str | None:
        """Return the higher severity of the two rises; None if neither has bands.

        >>> SeverityBands.from_options(None, None, True).classify_rise(4.0, 8.0)
        'medium'
        """
        return get_worst_severity(
            SEVERITIES[bisect_right(bands, rise)]
            for bands, rise in (
                (self.over_similar, over_similar),
                (self.over_ambient, over_ambient),
            )
            if bands and rise is not None
        )


def get_worst_severity(severities: Iterable[str | None]) -> str | None:
    """Return the highest of ``severities``, ignoring None."""
    return max(filter(None, severities), key=SEVERITIES.index, default=None)


def _validate_bands(name: str, bands: Sequence[float] | None) -> tuple[float, ...] | None:
    if bands is None:
        return None
    if len(bands) != len(SEVERITIES) - 1 or not (np.diff([0, *bands]) > 0).all():
        raise InputError(
            f"{name} must be three increasing numbers above zero, at which low, medium and high "
            f"begin, but got {list(bands)}"
        )
    return tuple(map(float, bands))
