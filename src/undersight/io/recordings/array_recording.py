"""Assembly of a recording from named arrays, following the CF conventions where they are used."""

import math
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from undersight.core.frames import Frames, LazyFrames
from undersight.core.limits import check_shape
from undersight.core.recording import Recording, Unit
from undersight.io.recordings.array_times import get_name_key, is_time_variable, read_array_times
from undersight.io.recordings.axes import INFERRED_AXES_WARNING, is_time_last
from undersight.io.recordings.frame_cache import MappedFrames, convert_to_native_order
from undersight.io.recordings.units import convert_to_celsius, convert_to_millimetres, parse_unit
from undersight.io.recordings.variables import (
    Variable,
    decode_strings,
    group_frame_series,
    select_frame_variable,
)
from undersight.io.times import parse_time_unit

_TIME_DIMENSION = re.compile(r"t|time\w*|frames?\w*|n_?frames", re.IGNORECASE)
_ROW_DIMENSION = re.compile(r"y|rows?|h|height|lat(itude)?", re.IGNORECASE)
_COLUMN_DIMENSION = re.compile(r"x|col(umn)?s?|w|width|lon(gitude)?", re.IGNORECASE)
_PYTHERMONDT_FRAMES = "Data/Tdata"


def assemble_recording(
    path: Path,
    variables: Mapping[str, Variable],
    requested_name: str | None,
    *,
    transposed: bool = False,
) -> Recording:
    """Build a recording from a file's frames and the times, rate and unit stored with them.

    Parameters
    ----------
    path : the file, for messages.
    variables : its arrays by path. The only array of a file without names has the key "".
    requested_name : the ``variable`` option.
    transposed : whether axes are stored in reverse order, as in MATLAB files.

    Raises
    ------
    InputError : the frames are missing or ambiguous.
    """
    series = group_frame_series(variables)
    name = "" if "" in variables else select_frame_variable(path, variables, series, requested_name)
    variable = series.get(name) or variables[name]
    siblings = _find_siblings(name, variables)
    time_variables = {
        other: sibling
        for other, sibling in siblings.items()
        if is_time_variable(other, sibling) or _is_time_coordinate(other, sibling, variable)
    }
    frames = _load_as_3d(variable, is_named=bool(name))
    check_shape(frames.shape, path)
    order, warnings = _get_stated_axis_order(name, variable, time_variables), list[str]()
    if order is None:
        time_axis = 0
        if name not in series:
            time_axis, warnings = _infer_time_axis(frames, time_variables, transposed)
        image_axes = [axis for axis in range(3) if axis != time_axis]
        order = (time_axis, *(image_axes[::-1] if transposed else image_axes))
    frames = convert_to_native_order(_transpose_frames(frames, order))
    frames, unit = _convert_values(frames, variable, siblings)
    times, time_warnings = read_array_times(time_variables, siblings, len(frames))
    pixel_size = _find_pixel_size(variable, siblings)
    metadata = {"variable": name} if name else {}
    return Recording(frames, times, unit, pixel_size, metadata, warnings + time_warnings)


def _get_parent(name: str) -> str:
    return re.sub(r"[^./]*$", "", name)


def _find_siblings(name: str, variables: Mapping[str, Variable]) -> dict[str, Variable]:
    """Return the vectors and scalars that may describe ``name``, those of its group first."""
    stack_names = [key for key, variable in variables.items() if len(variable.squeezed_shape) == 3]

    def is_related(other: str) -> bool:  # false inside the group or struct of another recording
        parent = _get_parent(other)
        return name.startswith(parent) or not any(key.startswith(parent) for key in stack_names)

    names = [
        other
        for other, variable in variables.items()
        if len(variable.squeezed_shape) < 2 and is_related(other)
    ]
    names.sort(key=lambda other: (_get_parent(other) != _get_parent(name), len(other)))
    return {other: variables[other] for other in names}


def _is_time_coordinate(name: str, candidate: Variable, frames: Variable) -> bool:
    return name.rpartition("/")[2] in frames.dimensions and bool(parse_time_unit(candidate.unit))


def _load_as_3d(variable: Variable, is_named: bool) -> Frames:
    if len(variable.shape) == 3 and (not is_named or variable.shape[2] != 1):
        return variable.load()
    return np.reshape(np.asarray(variable.load()), (1, 1, 1, *variable.squeezed_shape)[-3:])


def _get_stated_axis_order(
    name: str, variable: Variable, time_variables: Mapping[str, Variable]
) -> tuple[int, ...] | None:
    """Return the stored (time, row, column) axes if the file names its dimensions, else None."""
    if len(variable.squeezed_shape) != 3:
        return None
    if name == _PYTHERMONDT_FRAMES and len(variable.shape) == 3:
        return 2, 0, 1
    if len(variable.dimensions) != len(variable.shape):
        return None
    lengths = zip(variable.dimensions, variable.shape, strict=True)
    dimensions = [dimension for dimension, length in lengths if length != 1]
    coordinate_names = {other.rpartition("/")[2] for other in time_variables}
    time_axes = [
        axis
        for axis, dimension in enumerate(dimensions)
        if _TIME_DIMENSION.fullmatch(dimension) or dimension in coordinate_names
    ]
    if len(time_axes) != 1:
        return None
    first, second = (axis for axis in range(3) if axis != time_axes[0])
    if _COLUMN_DIMENSION.fullmatch(dimensions[first]) and _ROW_DIMENSION.fullmatch(
        dimensions[second]
    ):
        first, second = second, first
    return time_axes[0], first, second


def _infer_time_axis(
    frames: Frames, time_variables: Mapping[str, Variable], transposed: bool
) -> tuple[int, list[str]]:
    """Return the time axis, 0 or 2, from the number of times or else the values, and warnings."""
    lengths = {math.prod(variable.shape) for variable in time_variables.values()}
    if len(frames) == 1 or len(frames) in lengths:
        is_tied = frames.shape[0] == frames.shape[2]
        return (2 if is_tied and is_time_last(frames, transposed=transposed) else 0), []
    if frames.shape[2] in lengths:
        return 2, []
    if not is_time_last(frames, transposed=transposed):
        return 0, []
    layout = "(frames, rows, columns)" if transposed else "(rows, columns, frames)"
    return 2, [
        f"{INFERRED_AXES_WARNING} {layout}, inferred from its values and shape. "
        "If that is wrong, save it in an NPZ, HDF5 or MATLAB file with its times."
    ]


def _transpose_frames(array: Frames, order: tuple[int, ...]) -> Frames:
    if order == (0, 1, 2):
        return array
    if isinstance(array, np.ndarray):
        return array.transpose(order)
    if order[0] == 0:
        return MappedFrames(array, lambda block: np.ascontiguousarray(block.transpose(order)))

    def read_frames(start: int, stop: int) -> np.ndarray:
        # Each frame spans the whole array, which is therefore decoded into its cache.
        return np.ascontiguousarray(array.read(0, len(array)).transpose(order)[start:stop])

    frame_count, height, width = (array.shape[axis] for axis in order)
    return LazyFrames((frame_count, height, width), array.dtype, read_frames)


def _convert_values(
    frames: Frames, variable: Variable, siblings: Mapping[str, Variable]
) -> tuple[Frames, Unit]:
    """Apply pyThermoNDT's lookup table, or the CF packing and no-data attributes, and the unit."""
    by_key = {get_name_key(name).lower(): item for name, item in reversed(list(siblings.items()))}
    table = by_key.get("lookuptable")
    if table and math.prod(table.shape) > 1 and frames.dtype.kind in "ui":
        entries = np.ravel(table.load()).astype(np.float64)[None, None]
        converted, unit = convert_to_celsius(entries, parse_unit(table.unit or "K"))
        lookup = np.asarray(converted, np.float32).ravel()
        return MappedFrames(frames, lambda block: lookup.take(block, mode="clip")), unit
    unit_text, unit_variable = variable.unit, by_key.get("unit") or by_key.get("units")
    if not unit_text and unit_variable and unit_variable.dtype.kind in "SU":
        unit_text = " ".join(decode_strings(unit_variable.load()))
    get_numbers = variable.get_numeric_attribute
    invalid_values = get_numbers("_fillvalue") + get_numbers("missing_value")
    bounds = get_numbers("valid_range")
    if len(bounds) != 2:
        bounds = (get_numbers("valid_min") or [-math.inf])[:1]
        bounds += (get_numbers("valid_max") or [math.inf])[:1]
    if variable.get_text_attribute("_unsigned").lower() == "true" and frames.dtype.kind == "i":
        unsigned, modulus = f"u{frames.dtype.itemsize}", 256**frames.dtype.itemsize
        frames = MappedFrames(frames, lambda block: block.view(unsigned))
        invalid_values = [value % modulus for value in invalid_values]
        bounds = [bound % modulus if math.isfinite(bound) else bound for bound in bounds]
    gain, offset = (get_numbers("scale_factor") or [1])[0], (get_numbers("add_offset") or [0])[0]
    valid_range = (bounds[0], bounds[1]) if any(map(math.isfinite, bounds)) else None
    stated_unit = parse_unit(unit_text)
    return convert_to_celsius(frames, stated_unit, gain, offset, invalid_values, valid_range)


def _find_pixel_size(variable: Variable, siblings: Mapping[str, Variable]) -> float | None:
    """Return the spacing in mm of an evenly spaced column coordinate with a length unit."""
    for name, coordinate in siblings.items():
        dimension = name.rpartition("/")[2]
        if dimension not in variable.dimensions or not _COLUMN_DIMENSION.fullmatch(dimension):
            continue
        if coordinate.unit and coordinate.dtype.kind in "uif" and coordinate.squeezed_shape:
            steps = abs(np.diff(np.ravel(coordinate.load()).astype(np.float64)))
            if steps.size and np.allclose(steps, steps[0], rtol=1e-3):
                return convert_to_millimetres(float(steps.mean()), coordinate.unit)
    return None
