"""MATLAB 7.3: HDF5 in which cells and arrays of structs are references."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from undersight.core.recording import Recording
from undersight.io.errors import translate_decode_errors
from undersight.io.formats.hdf5 import HDF5_SIGNATURE, wrap_dataset
from undersight.io.formats.matlab import format_member_name
from undersight.io.recordings.array_recording import assemble_recording
from undersight.io.recordings.reader import ReadOptions
from undersight.io.recordings.variables import Variable

NAME = "MATLAB 7.3"
OPTIONS = ("variable",)


def recognises(path: Path, head: bytes) -> bool:
    return head.startswith(b"MATLAB") and head.startswith(HDF5_SIGNATURE, 512)


def read(path: Path, options: ReadOptions) -> Recording:
    import h5py

    with translate_decode_errors(path, "MATLAB"), h5py.File(path, "r") as file:
        variables = {
            name: variable
            for key in file
            if not key.startswith("#")
            for name, variable in _iter_variables(path, file, file[key], key)
        }
        return assemble_recording(path, variables, options.variable, transposed=True)


def _iter_variables(path: Path, file: Any, item: Any, name: str) -> Iterator[tuple[str, Variable]]:
    import h5py

    if isinstance(item, h5py.Group):
        for field, child in item.items():
            is_dataset = isinstance(child, h5py.Dataset)
            if is_dataset and h5py.check_ref_dtype(child.dtype) and not _get_matlab_class(child):
                for index, reference in enumerate(child[()].ravel()):
                    member = format_member_name(name, field, index, child.size)
                    yield from _iter_variables(path, file, file[reference], member)
            else:
                yield from _iter_variables(path, file, child, f"{name}.{field}")
    elif h5py.check_ref_dtype(item.dtype):
        for index, reference in enumerate(item[()].ravel()):
            yield from _iter_variables(
                path, file, file[reference], format_member_name(name, "", index, item.size)
            )
    elif "MATLAB_empty" not in item.attrs:
        matlab_class = _get_matlab_class(item)
        if matlab_class == "char":
            text = item[:80].astype("<u2").tobytes().decode("utf-16-le", "replace")
            yield name, Variable.from_array(np.array(text))
        elif matlab_class != "logical":
            yield name, wrap_dataset(path, item)


def _get_matlab_class(item: Any) -> str:
    value = item.attrs.get("MATLAB_class", "")
    return value.decode() if isinstance(value, bytes) else str(value)
