"""HDF5 and NetCDF-4: files of `convert`, of pyThermoNDT, and any with a 3D dataset or a series."""

import json
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from undersight.core.errors import InputError
from undersight.core.recording import Recording
from undersight.io.errors import get_internal_dataset, translate_decode_errors
from undersight.io.memory_map import map_array
from undersight.io.recordings.array_recording import assemble_recording
from undersight.io.recordings.frame_cache import CachedFrames, allocate_scratch_array
from undersight.io.recordings.header import HEADER_KEY, restore_recording
from undersight.io.recordings.reader import ReadOptions
from undersight.io.recordings.variables import Variable, decode_strings

NAME = "HDF5"
OPTIONS = ("variable",)
HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"

_DIMENSION_ATTRIBUTES = ("dimension_labels", "_array_dimensions", "axes", "dims", "dimensions")
_REFERENCE_ATTRIBUTES = ("DIMENSION_LIST", "REFERENCE_LIST")
_NETCDF_PLACEHOLDER = "This is a netCDF dimension but not a netCDF variable"


def recognises(path: Path, head: bytes) -> bool:
    return any(head.startswith(HDF5_SIGNATURE, offset) for offset in (0, 512, 1024, 2048, 4096))


def read(path: Path, options: ReadOptions) -> Recording:
    import h5py

    with translate_decode_errors(path, "HDF5"), h5py.File(path, "r") as file:
        if HEADER_KEY in file.attrs and "frames" in file:
            if options.variable not in (None, "frames"):
                raise InputError(f"{path}: variable must be frames, but got {options.variable}")
            frames = wrap_dataset(path, file["frames"]).load()
            times = get_internal_dataset(path, file["times"])[()] if "times" in file else None
            return restore_recording(path, json.loads(file.attrs[HEADER_KEY]), frames, times)
        variables: dict[str, Variable] = {}

        def collect_variables(name: str, item: Any) -> None:
            is_dataset = isinstance(item, h5py.Dataset)
            if is_dataset and item.shape is not None:
                variable = wrap_dataset(path, item)
                if not variable.get_text_attribute("name").startswith(_NETCDF_PLACEHOLDER):
                    variables[name] = variable
            if not is_dataset or item.ndim > 2:  # a rate or a unit may be an attribute
                parent = name.rpartition("/")[0] if is_dataset else name
                for key, value in _read_attributes(item).items():
                    attribute = Variable.from_array(np.array(value))
                    variables.setdefault(f"{parent}/{key}".lstrip("/"), attribute)

        collect_variables("", file)
        file.visititems(collect_variables)
        return assemble_recording(path, variables, options.variable)


def wrap_dataset(path: Path, dataset: Any) -> Variable:
    """Return a variable that loads ``dataset`` on demand, without keeping the file open."""
    import h5py

    reference, shape, dtype = get_internal_dataset(path, dataset).ref, dataset.shape, dataset.dtype

    def decode_frames(start: int, out: np.ndarray) -> None:
        with translate_decode_errors(path, "HDF5"), h5py.File(path, "r") as file:
            file[reference].read_direct(out, np.s_[start : start + len(out)])

    def load_array() -> Any:
        with translate_decode_errors(path, "HDF5"), h5py.File(path, "r") as file:
            stored = file[reference]
            if not shape or dtype.hasobject:
                return np.array(stored[()])
            offset, chunks = stored.id.get_offset(), stored.chunks
            if offset is not None and stored.id.get_storage_size() and len(shape) > 2:
                return map_array(path, dtype, offset, shape)
            if len(shape) == 3:
                group_size = chunks[0] if chunks else 1
                return CachedFrames(shape, dtype, decode_frames, group_size=group_size)
            array = allocate_scratch_array(shape, dtype)
            stored.read_direct(array)
            return array

    attributes = {key.lower(): value for key, value in _read_attributes(dataset).items()}
    variable = Variable(
        shape, np.dtype("S") if dtype.kind == "O" else dtype, load_array, attributes
    )
    if len(shape) < 3:
        return variable
    return replace(variable, dimensions=_read_dimension_names(dataset, variable))


def _read_attributes(item: Any) -> dict[str, object]:
    attributes = {}
    for key in item.attrs:
        if key not in _REFERENCE_ATTRIBUTES:
            with suppress(OSError, TypeError):  # a type that h5py cannot convert
                attributes[key] = item.attrs[key]
    return attributes


def _read_dimension_names(dataset: Any, variable: Variable) -> tuple[str, ...]:
    """Return the axis names from an attribute such as ``axes = "TYX"``, or the dimension scales."""
    for key in _DIMENSION_ATTRIBUTES:
        names = decode_strings(variable.attributes.get(key, ""))
        if len(names) == 1:
            names = re.findall(r"\w+", names[0])
            names = list(names[0]) if len(names) == 1 else names
        if len(names) == dataset.ndim and any(names):
            return tuple(names)
    if "DIMENSION_LIST" not in dataset.attrs:
        return ()
    return tuple(axis[0].name.rpartition("/")[2] if len(axis) else "" for axis in dataset.dims)
