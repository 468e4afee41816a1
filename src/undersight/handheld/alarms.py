"""Temperature limits for a device's components."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from undersight.core.errors import InputError
from undersight.io.names import format_names

ALL_COMPONENTS, ELSEWHERE = "*", "elsewhere"

LimitOption = float | Mapping[str, float] | None


def find_component_indices(
    option: str, requested_names: Iterable[str], names: Sequence[str]
) -> list[int]:
    """Return the index in `names` of each requested name, ignoring letter case.

    Raises
    ------
    InputError : for an unknown name; the message starts with `option`.
    """
    indices_by_name = {name.casefold(): index for index, name in enumerate(names)}
    indices_by_name |= {name: index for index, name in enumerate(names)}
    indices = []
    for name in requested_names:
        if (
            component_index := indices_by_name.get(
                name, indices_by_name.get(name.strip().casefold())
            )
        ) is None:
            raise InputError(
                f"{option}: no component is named {name!r}; "
                f"expected one of {format_names(names, 20)}"
            )
        indices.append(component_index)
    return indices


class TemperatureLimits:
    """One limit for the whole device, or limits by component, where "*" stands for all others.

    >>> limits = TemperatureLimits({"*": 60, "Triac": 80}, ["fuse", "triac"])
    >>> limits.find_alarms(np.array([65, 75]), unlabelled_peak=70).tolist()
    [True, False, False]
    """

    def __init__(self, limit: LimitOption, names: Sequence[str]) -> None:
        limits_by_name = dict(limit) if isinstance(limit, Mapping) else {}
        if limit is not None and not isinstance(limit, Mapping):
            limits_by_name = {ALL_COMPONENTS: limit}
        if not np.isfinite(list(limits_by_name.values())).all():
            raise InputError(f"limit must be a finite temperature, but got {limit}")
        self.names = [*names, ELSEWHERE]
        self.values = np.full(len(self.names), limits_by_name.pop(ALL_COMPONENTS, np.nan), float)
        self.values[find_component_indices("limit", limits_by_name, names)] = list(
            limits_by_name.values()
        )

    def __bool__(self) -> bool:
        return bool(np.isfinite(self.values).any())

    def find_alarms(self, peak: NDArray, unlabelled_peak: NDArray | float) -> NDArray[np.bool_]:
        """Return the alarm flags of `peak` (..., components), then that of the unlabelled surface.

        A hot component heats its surroundings, so the unlabelled surface counts only if it is
        hottest.
        """
        unlabelled = np.asarray(unlabelled_peak)[..., None]
        unlabelled = np.where((peak >= unlabelled).any(axis=-1, keepdims=True), np.nan, unlabelled)
        return np.concatenate([peak, unlabelled], axis=-1) > self.values
