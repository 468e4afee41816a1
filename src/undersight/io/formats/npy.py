"""NumPy's .npy, as a read-only memory map."""

import math
from pathlib import Path
from typing import IO

import numpy as np

from undersight.core.errors import FormatError
from undersight.core.recording import Recording
from undersight.io.errors import translate_decode_errors
from undersight.io.formats.binary import format_lost_frames
from undersight.io.memory_map import map_array
from undersight.io.recordings.array_recording import assemble_recording
from undersight.io.recordings.reader import ReadOptions
from undersight.io.recordings.variables import Variable

NAME = "NumPy NPY"


def recognises(path: Path, head: bytes) -> bool:
    return head.startswith(b"\x93NUMPY")


def read_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    """Return the shape, whether the order is Fortran's, and the dtype. The data follow."""
    if np.lib.format.read_magic(file) == (1, 0):
        return np.lib.format.read_array_header_1_0(file)
    return np.lib.format.read_array_header_2_0(file)


def read(path: Path, options: ReadOptions) -> Recording:
    with translate_decode_errors(path, "NPY"), path.open("rb") as file:
        shape, is_fortran, dtype = read_header(file)
        offset = file.tell()
    if dtype.kind not in "buif":
        raise FormatError(
            path, f"it holds {dtype} values, not real numbers; pickles are not loaded"
        )
    if len(shape) < 2 or min(shape) < 1 or len(shape) - shape.count(1) > 3:
        raise FormatError(path, f"its shape is {shape}, not (frames, rows, columns)")
    warnings = []
    value_count = (path.stat().st_size - offset) // dtype.itemsize
    if value_count < math.prod(shape):
        complete_count = value_count // math.prod(shape[1:])
        if is_fortran or len(shape) < 3 or not complete_count:
            raise FormatError(path, "the file is truncated and holds no complete frame")
        warnings.append(format_lost_frames(shape[0] - complete_count, complete_count))
        shape = (complete_count, *shape[1:])
    array = map_array(path, dtype, offset, shape, is_fortran)
    recording = assemble_recording(path, {"": Variable.from_array(array)}, None)
    recording.warnings += warnings
    return recording
