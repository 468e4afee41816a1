"""The written procedure of an inspection: one TOML file with settings and acceptance criteria."""

import difflib
import json
import tomllib
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Annotated, Self, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from undersight.core.errors import FormatError, InputError
from undersight.core.materials import find_material

PROCEDURE_FORMAT = 1
MAX_TOML_BYTES = 2**20

PositiveFloat = Annotated[float, Field(gt=0, strict=True)]
NonNegativeFloat = Annotated[float, Field(ge=0, strict=True)]
FiniteFloat = Annotated[float, Field(strict=True)]
Text = Annotated[str, Field(max_length=2000)]


class TomlTable(BaseModel):
    """A table of a user's TOML file. An unknown key or a non-finite number is an error."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )


TableT = TypeVar("TableT", bound=TomlTable)


class AcceptanceCriteria(TomlTable):
    """Limits on indications. ``max_depth_mm`` is the depth to which the part must be examined."""

    max_length_mm: NonNegativeFloat | None = None
    max_width_mm: NonNegativeFloat | None = None
    max_area_mm2: NonNegativeFloat | None = None
    max_area_fraction: Annotated[float, Field(ge=0, lt=1, strict=True)] | None = None
    min_edge_distance_mm: PositiveFloat | None = None
    min_spacing_mm: NonNegativeFloat | None = None
    max_depth_mm: PositiveFloat | None = None

    @property
    def has_limits(self) -> bool:
        """Whether any criterion can reject a part."""
        return bool(self.model_dump(exclude_none=True, exclude={"min_spacing_mm", "max_depth_mm"}))


class EquipmentRecord(TomlTable):
    """The test equipment and setup. These values are reported and do not affect the analysis."""

    camera: Text | None = None
    serial_number: Text | None = None
    lens: Text | None = None
    integration_time_ms: PositiveFloat | None = None
    working_distance_mm: PositiveFloat | None = None
    heat_source: Text | None = None
    surface_preparation: Text | None = None
    reference_standard: Text | None = None
    notes: Text | None = None


class MeasurementCorrection(TomlTable):
    """Corrections that `calibrate` fitted on a reference standard.

    A measured depth z is multiplied by ``depth_scale * z**depth_exponent * r**aspect_exponent``,
    where r is the equivalent diameter over z. In that factor, z and r are clamped to the ranges
    that the standard covered. ``size_offset_mm`` is added to every length and width. The
    uncertainties are half-widths of 90% intervals.
    """

    depth_scale: PositiveFloat = 1.0
    depth_exponent: FiniteFloat = 0.0
    aspect_exponent: FiniteFloat = 0.0
    depth_range_mm: tuple[PositiveFloat, PositiveFloat] = (1e-3, 1e3)
    aspect_range: tuple[PositiveFloat, PositiveFloat] = (1e-3, 1e3)
    depth_uncertainty_fraction: NonNegativeFloat | None = None
    size_offset_mm: FiniteFloat = 0.0
    size_uncertainty_mm: NonNegativeFloat | None = None

    def compute_depth_factor(self, depth_mm: float, diameter_mm: float) -> float:
        """The factor for a measured depth, which must be above zero, and equivalent diameter."""
        depth = sorted((depth_mm, *self.depth_range_mm))[1]
        aspect = sorted((diameter_mm / depth_mm, *self.aspect_range))[1]
        return self.depth_scale * depth**self.depth_exponent * aspect**self.aspect_exponent


class Procedure(TomlTable):
    """An inspection procedure. Every key is optional, and an explicit option overrides it.

    ``roi`` is a box (x0, y0, x1, y1) or the path of a mask, and ``reference`` the path of a
    recording of a sound part. ``width_classes`` maps class names to the largest crack width in mm.

    >>> Procedure(name="FT-7", acceptance={"max_length_mm": 15}).acceptance.max_length_mm
    15.0
    """

    format: Annotated[int, Field(ge=1, le=PROCEDURE_FORMAT)] = PROCEDURE_FORMAT
    name: Text | None = None
    revision: Text | None = None
    material: Text | None = None
    diffusivity: PositiveFloat | None = None
    thickness_mm: PositiveFloat | None = None
    pixel_size_mm: PositiveFloat | None = None
    fps: PositiveFloat | None = None
    roi: tuple[int, int, int, int] | Path | None = None
    reference: Path | None = None
    equipment: EquipmentRecord = EquipmentRecord()
    correction: MeasurementCorrection | None = None
    width_classes: dict[Text, PositiveFloat] | None = None
    acceptance: AcceptanceCriteria = AcceptanceCriteria()

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        # Beside a measured diffusivity, the material is only a name for the report.
        if self.material is not None and self.diffusivity is None:
            find_material(self.material)
        if self.acceptance.model_dump(exclude_none=True) and not self.acceptance.has_limits:
            raise ValueError("[acceptance] sets no limit; add one, such as max_length_mm")
        return self

    @property
    def files(self) -> list[Path]:
        """The further input files that the procedure names."""
        return [path for path in (self.roi, self.reference) if isinstance(path, Path)]


ProcedureSource = Procedure | str | PathLike[str]


def load_procedure(source: ProcedureSource | None) -> Procedure:
    """Read a procedure file. Paths in it are relative to the file's directory.

    Parameters
    ----------
    source : the path of a TOML file. A `Procedure` is returned as it is, and None gives an empty
        procedure.

    Raises
    ------
    InputError : the file is missing or is not TOML, a key is unknown, or a value is invalid.
    """
    if source is None or isinstance(source, Procedure):
        return source or Procedure()
    path = Path(source).expanduser()
    procedure = read_toml(path, Procedure)
    resolved_paths = {
        key: path.parent / value.expanduser() for key, value in procedure if isinstance(value, Path)
    }
    return procedure.model_copy(update=resolved_paths)


def format_procedure(procedure: Procedure) -> str:
    """The procedure as TOML, without the keys that have their default value.

    >>> print(format_procedure(Procedure(diffusivity=0.42, acceptance={"max_length_mm": 15})))
    format = 1
    diffusivity = 0.42
    <BLANKLINE>
    [acceptance]
    max_length_mm = 15.0
    <BLANKLINE>
    """
    values = {"format": PROCEDURE_FORMAT} | procedure.model_dump(mode="json", exclude_defaults=True)
    tables = [
        f"\n[{name}]\n{_format_pairs(table)}"
        for name, table in values.items()
        if isinstance(table, dict)
    ]
    return _format_pairs(values) + "".join(tables)


def _format_pairs(values: Mapping[str, object]) -> str:
    # JSON strings, numbers and arrays are valid TOML values.
    return "".join(
        f"{key if key.isidentifier() and key.isascii() else json.dumps(key)} = "
        f"{json.dumps(value, ensure_ascii=False)}\n"
        for key, value in values.items()
        if not isinstance(value, dict)
    )


def read_toml(path: Path, table_type: type[TableT]) -> TableT:
    """Parse and validate a TOML file; a `FormatError` names each invalid key."""
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    if path.stat().st_size > MAX_TOML_BYTES:
        raise FormatError(path, f"expected a TOML file of at most {MAX_TOML_BYTES:,} bytes")
    try:
        return table_type.model_validate(tomllib.loads(path.read_text("utf-8-sig")))
    except UnicodeDecodeError:
        raise FormatError(path, "a TOML file must be saved as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise FormatError(path, f"invalid TOML: {error}") from None
    except ValidationError as error:
        raise FormatError(path, _format_validation_error(error, table_type)) from None


def _format_validation_error(error: ValidationError, table_type: type[TomlTable]) -> str:
    valid_keys = _list_keys(table_type)
    messages: dict[str, str] = {}
    for issue in error.errors():
        key = ".".join(part for part in issue["loc"] if isinstance(part, str))
        if issue["type"] == "extra_forbidden":
            by_name = {valid.rpartition(".")[2]: valid for valid in valid_keys}
            matches = difflib.get_close_matches(str(issue["loc"][-1]).lower(), by_name, n=1)
            hint = f"; did you mean {by_name[matches[0]]!r}?" if matches else ""
            messages[key] = f"unknown key {key!r}{hint}"
        elif issue["type"] == "missing" and key in valid_keys:
            messages[key] = f"{key} is required"
        elif key.startswith("roi"):
            messages["roi"] = "roi: expected four integers [x0, y0, x1, y1] or the path of a mask"
        elif key == "format":
            messages[key] = f"format {issue['input']!r} is not supported; upgrade Undersight"
        elif issue["type"] == "model_type":
            messages[key] = f"{key}: expected a table, [{key}], but got {issue['input']!r}"
        elif issue["type"] == "value_error":
            messages[key] = issue["msg"].removeprefix("Value error, ")
        else:
            messages[key] = f"{key}: {issue['msg']}, but got {issue['input']!r:.60}"
    return " | ".join(messages.values())


def _list_keys(table_type: type[TomlTable]) -> list[str]:
    """The dotted names of all keys of a table and its subtables."""
    keys = []
    for name, field in table_type.model_fields.items():
        keys.append(name)
        for member in (field.annotation, *get_args(field.annotation)):
            if isinstance(member, type) and issubclass(member, TomlTable):
                keys += [f"{name}.{key}" for key in _list_keys(member)]
    return keys
