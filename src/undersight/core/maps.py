"""Named images that a method computed from a recording."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from undersight.core import display
from undersight.core.errors import InputError
from undersight.core.text import format_count


@dataclass(eq=False)
class Maps:
    """``images`` is (maps, rows, columns); each has a name and a unit ("" if dimensionless).

    >>> Maps(np.zeros((2, 4, 5)), ["skewness", "kurtosis"])["kurtosis"].shape
    (4, 5)
    """

    images: np.ndarray
    names: list[str]
    units: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.units = self.units or [""] * len(self.names)
        if self.images.ndim != 3 or not len(self.images) == len(self.names) == len(self.units):
            raise InputError(
                f"maps: images of shape {self.images.shape} do not match "
                f"{len(self.names)} names and {len(self.units)} units"
            )

    def __repr__(self) -> str:
        names = ", ".join(self.names[: display.MAX_IMAGES])
        suffix = ", ..." if len(self) > display.MAX_IMAGES else ""
        size = f"{self.images.shape[2]}×{self.images.shape[1]}"
        return f"<Maps: {format_count(len(self), 'map')} of {size} px: {names}{suffix}>"

    def _repr_html_(self) -> str:
        images = (
            display.render_image(image, f"{name} ({unit})" if unit else name)
            for image, name, unit in zip(
                self.images[: display.MAX_IMAGES], self.names, self.units, strict=False
            )
        )
        return display.render_card(repr(self)[1:-1], *images)

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self.names:
            raise KeyError(f"no map {name!r}; there are {', '.join(self.names)}")
        return self.images[self.names.index(name)]

    @classmethod
    def join(cls, parts: Iterable["Maps"]) -> "Maps":
        """Concatenate the maps of ``parts``."""
        parts = list(parts)
        return cls(
            np.concatenate([part.images for part in parts]),
            [name for part in parts for name in part.names],
            [unit for part in parts for unit in part.units],
        )
