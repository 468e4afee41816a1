"""Classic NetCDF (CDF-1 and CDF-2), through SciPy. NetCDF-4 files are HDF5."""

from pathlib import Path
from typing import Any

import numpy as np

from undersight.core.frames import Frames, LazyFrames
from undersight.core.recording import Recording
from undersight.io.errors import translate_decode_errors
from undersight.io.memory_map import register_mapped_file
from undersight.io.recordings.array_recording import assemble_recording
from undersight.io.recordings.reader import ReadOptions
from undersight.io.recordings.variables import Variable

NAME = "NetCDF"
OPTIONS = ("variable",)


def recognises(path: Path, head: bytes) -> bool:
    return head.startswith((b"CDF\x01", b"CDF\x02"))


def read(path: Path, options: ReadOptions) -> Recording:
    from scipy.io import netcdf_file

    register_mapped_file(path)
    with translate_decode_errors(path, "NetCDF"):
        file = netcdf_file(path, mmap=True)  # stays open while the frames refer to it
        variables = {
            name: Variable.from_array(np.array(value)) for name, value in file._attributes.items()
        }
        variables |= {name: _wrap_variable(file, name) for name in file.variables}
        return assemble_recording(path, variables, options.variable)


def _wrap_variable(file: Any, name: str) -> Variable:
    """Only copies leave this function: SciPy warns if views exist when the file is closed."""
    stored = file.variables[name]
    shape, dtype = stored.data.shape, stored.data.dtype.newbyteorder("=")

    def read_frames(start: int, stop: int) -> np.ndarray:
        return file.variables[name].data[start:stop].astype(dtype)

    def load_array() -> Frames:
        if len(shape) == 3:
            return LazyFrames(shape, dtype, read_frames)
        return file.variables[name].data.astype(dtype)

    attributes = {key.lower(): value for key, value in stored._attributes.items()}
    return Variable(shape, dtype, load_array, attributes, tuple(stored.dimensions))
