"""Schema of a specimen: plate, excitation and camera. Lengths in mm, times in seconds.

The field names are the keys of specimen files and of ``truth.json``, and cannot be renamed.
"""

import tomllib
from os import PathLike
from pathlib import Path
from typing import Annotated, Literal, Self

import cv2
import numpy as np
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from undersight.core.errors import FormatError
from undersight.core.limits import MAX_FRAMES
from undersight.core.materials import MATERIALS, Material, find_material

__all__ = [
    "MATERIALS",
    "Camera",
    "Defect",
    "Excitation",
    "Inlay",
    "Lamp",
    "Layer",
    "Material",
    "Specimen",
    "load_specimen",
]

PositiveFraction = Annotated[float, Field(gt=0, le=1)]
Coordinate = Annotated[float, Field(ge=-1e6, le=1e6)]
_ERROR_MESSAGES = {"missing": "this key is required", "extra_forbidden": "unknown key"}
_POLYGON_OVERSAMPLING = 5


def _resolve_material(material: object) -> object:
    return find_material(material) if isinstance(material, str) else material


NamedMaterial = Annotated[Material, BeforeValidator(_resolve_material)]


class _SpecimenModel(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class OutlinedRegion(_SpecimenModel):
    """One of ``circle`` (x, y, radius), ``box`` (x0, y0, x1, y1) or ``polygon`` of (x, y)."""

    circle: tuple[Coordinate, Coordinate, Annotated[Coordinate, Field(gt=0)]] | None = None
    box: tuple[Coordinate, Coordinate, Coordinate, Coordinate] | None = None
    polygon: Annotated[list[tuple[Coordinate, Coordinate]], Field(min_length=3)] | None = None

    @model_validator(mode="after")
    def _validate_outline(self) -> Self:
        keys = [key for key in ("circle", "box", "polygon") if getattr(self, key) is not None]
        if len(keys) != 1:
            raise ValueError(
                f"expected exactly one of circle, box and polygon, but got {len(keys)}"
            )
        return self

    def compute_mask(self, camera: "Camera") -> np.ndarray:
        """Return the (rows, columns) mask of the pixels whose centres lie inside the outline."""
        y = (np.arange(camera.rows)[:, None] + 0.5) * camera.pixel_size
        x = (np.arange(camera.columns) + 0.5) * camera.pixel_size
        if self.circle:
            return np.hypot(x - self.circle[0], y - self.circle[1]) <= self.circle[2]
        if self.box:
            return (x >= self.box[0]) & (y >= self.box[1]) & (x < self.box[2]) & (y < self.box[3])
        # OpenCV fills every pixel that an edge touches, so oversample and take the centres.
        factor = _POLYGON_OVERSAMPLING
        canvas = np.zeros((camera.rows * factor, camera.columns * factor), np.uint8)
        corners = np.round(np.array(self.polygon) / camera.pixel_size * factor - 0.5)
        cv2.fillPoly(canvas, [corners.astype(np.int32)], (1,))
        return canvas[factor // 2 :: factor, factor // 2 :: factor] > 0


class Layer(_SpecimenModel):
    """One layer of the plate. ``grain`` is the relative standard deviation of its properties."""

    material: NamedMaterial
    thickness: PositiveFloat
    grain: Annotated[float, Field(ge=0, le=0.5)] = 0.0


class Inlay(OutlinedRegion):
    """A region of the top layer in another material or, without ``material``, paint."""

    material: NamedMaterial | None = None
    absorptivity: PositiveFraction | None = None
    emissivity: PositiveFraction | None = None


class Defect(OutlinedRegion):
    """A defect whose top lies at ``depth``.

    A ``void`` is air, down to the back face by default. A ``delamination`` is an air gap without
    heat capacity, 0.1 mm by default. An ``insert`` needs ``material`` and ``thickness``. A
    ``missing`` piece removes ``thickness`` mm, by default the top layer.
    """

    kind: Literal["void", "delamination", "insert", "missing"]
    depth: NonNegativeFloat = 0.0
    thickness: PositiveFloat | None = None
    material: NamedMaterial = MATERIALS["air"]
    absorptivity: PositiveFraction | None = None

    @model_validator(mode="after")
    def _validate_kind(self) -> Self:
        if self.kind == "insert" and not ("material" in self.model_fields_set and self.thickness):
            raise ValueError('kind = "insert" requires material and thickness')
        if self.kind == "missing" and self.depth:
            raise ValueError(f'kind = "missing" takes thickness, but got depth = {self.depth:g}')
        if self.kind in ("void", "delamination") and not self.depth:
            raise ValueError(f'kind = "{self.kind}" requires a depth above zero')
        if self.absorptivity and self.depth:
            raise ValueError(f"absorptivity requires depth = 0, but got depth = {self.depth:g}")
        return self


class Lamp(_SpecimenModel):
    """A Gaussian irradiance profile centred on (x, y), with standard deviation ``width``."""

    x: float
    y: float
    width: PositiveFloat


class Excitation(_SpecimenModel):
    """The heating: ``energy`` J/m² in a flash, or a peak ``power`` in W/m².

    A pulse lasts ``duration``; periodic heating starts from zero power, at ``frequency`` Hz.
    Without ``lamps`` the irradiance is uniform.
    """

    kind: Literal["flash", "pulse", "periodic"] = "flash"
    energy: PositiveFloat = 5000.0
    power: PositiveFloat = 2000.0
    duration: PositiveFloat | None = None
    frequency: PositiveFloat | None = None
    lamps: list[Lamp] = []

    @model_validator(mode="after")
    def _validate_kind(self) -> Self:
        if (self.kind == "pulse") != (self.duration is not None):
            raise ValueError('kind = "pulse" needs a duration, and no other kind takes one')
        if (self.kind == "periodic") != (self.frequency is not None):
            raise ValueError('kind = "periodic" needs a frequency, and no other kind takes one')
        return self


class Camera(_SpecimenModel):
    """The sensor. ``frames`` includes the ``cold_frames`` before heating; noise is in K."""

    rows: Annotated[int, Field(ge=2, le=4096)] = 256
    columns: Annotated[int, Field(ge=2, le=4096)] = 320
    pixel_size: Annotated[float, Field(ge=0.005)] = 0.5
    fps: PositiveFloat = 25.0
    frames: Annotated[PositiveInt, Field(le=MAX_FRAMES)] = 250
    cold_frames: NonNegativeInt = 5
    noise: NonNegativeFloat = 0.03
    column_noise: NonNegativeFloat = 0.0
    row_noise: NonNegativeFloat = 0.0
    fixed_pattern: NonNegativeFloat = 0.0
    dead_pixels: NonNegativeInt = 0
    saturation: float | None = None

    @model_validator(mode="after")
    def _validate_frame_counts(self) -> Self:
        if self.cold_frames >= self.frames:
            raise ValueError(f"frames = {self.frames} must exceed cold_frames = {self.cold_frames}")
        return self


class Specimen(_SpecimenModel):
    """A plate that fills the frame, with its layers listed from the heated side."""

    format: Literal[1] = 1
    name: str = "specimen"
    seed: NonNegativeInt = 0
    ambient: float = 20.0
    absorptivity: PositiveFraction = 0.9
    emissivity: PositiveFraction = 1.0
    surface_loss: NonNegativeFloat = 10.0  # W/(m² K), on both faces
    layers: Annotated[list[Layer], Field(min_length=1)]
    inlays: list[Inlay] = []
    defects: list[Defect] = []
    heating: Excitation = Excitation()
    camera: Camera = Camera()

    @property
    def thickness(self) -> float:
        return sum(layer.thickness for layer in self.layers)

    def get_depth_range(self, defect: Defect) -> tuple[float, float]:
        """Return the depths between which a defect replaces the plate's material."""
        if defect.kind == "delamination":
            return defect.depth, defect.depth
        default_thickness = self.layers[0].thickness if defect.kind == "missing" else self.thickness
        return defect.depth, min(
            defect.depth + (defect.thickness or default_thickness), self.thickness
        )

    @model_validator(mode="after")
    def _validate_defect_depths(self) -> Self:
        for number, defect in enumerate(self.defects, 1):
            top, bottom = self.get_depth_range(defect)
            depth = bottom if defect.kind == "missing" else top
            if depth >= self.thickness:
                raise ValueError(
                    f"defect {number} at {depth:g} mm lies at or past the back face, "
                    f"at {self.thickness:g} mm"
                )
        return self


def load_specimen(path: str | PathLike[str]) -> Specimen:
    """Read a specimen from a TOML file whose keys are the fields of `Specimen`.

    Parameters
    ----------
    path : the file. Its stem is the specimen's default name.

    Returns
    -------
    The validated specimen.

    Raises
    ------
    FormatError
        If the file is unreadable or not TOML, or a key is missing, unknown or invalid.
    """
    try:
        fields = tomllib.loads(Path(path).expanduser().read_text(encoding="utf-8-sig"))
        return Specimen.model_validate({"name": Path(path).stem, **fields})
    except OSError as error:
        raise FormatError(path, f"cannot be read: {error.strerror}") from None
    except (UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
        raise FormatError(path, f"not a TOML file in UTF-8: {error}") from None
    except ValidationError as error:
        messages = (
            " ".join(str(key + 1 if isinstance(key, int) else key) for key in issue["loc"])
            + f": {_ERROR_MESSAGES.get(issue['type'], issue['msg']).removeprefix('Value error, ')}"
            for issue in error.errors()
        )
        raise FormatError(path, "; ".join(text.removeprefix(": ") for text in messages)) from None
