"""The options of the crack job."""

import math
from pathlib import Path
from typing import Self

from pydantic import model_validator

from undersight.core.errors import InputError
from undersight.core.job_options import JobOptions, NumberList, PositiveNumber

_MIN_SCALE_LENGTH_PX = 10


class CrackOptions(JobOptions, frozen=True):
    """The keyword arguments of `undersight.cracks.find`."""

    pixel_size: PositiveNumber | None = None
    marker_size: PositiveNumber | None = None
    scale_points: NumberList | None = None
    scale_length: PositiveNumber | None = None
    distance: PositiveNumber | None = None
    procedure: Path | None = None
    part_id: str | None = None
    operator: str | None = None
    method: str = "network"
    edges: str | None = None
    model: Path | None = None
    analysis: bool = False
    reference: Path | None = None
    brisque_model: Path | None = None

    @model_validator(mode="after")
    def _validate_scale(self) -> Self:
        sources = self.to_arguments("pixel_size", "marker_size", "scale_points", "distance")
        if len(sources) > 1:
            raise InputError(f"give one source of the scale, but got {' and '.join(sources)}")
        points = self.scale_points
        if (points is None) != (self.scale_length is None):
            raise InputError("scale_points and scale_length must be given together")
        if points is not None and not (
            len(points) == 4
            and _MIN_SCALE_LENGTH_PX <= math.dist(points[:2], points[2:]) < math.inf
        ):
            raise InputError(
                f"scale_points: expected x0,y0,x1,y1 of two points at least {_MIN_SCALE_LENGTH_PX} "
                f"px apart, but got {points}"
            )
        return self
