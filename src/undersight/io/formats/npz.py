"""NumPy's .npz. Stored arrays are mapped, compressed ones streamed, and pickles never loaded."""

import math
import struct
import zipfile
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from undersight.core.recording import Recording
from undersight.io.errors import translate_decode_errors
from undersight.io.formats.npy import read_header
from undersight.io.memory_map import map_array
from undersight.io.recordings.array_recording import assemble_recording
from undersight.io.recordings.frame_cache import read_compressed_array
from undersight.io.recordings.reader import ReadOptions
from undersight.io.recordings.variables import Variable

NAME = "NumPy NPZ"
OPTIONS = ("variable",)


def recognises(path: Path, head: bytes) -> bool:
    return head.startswith(b"PK\x03\x04") and _get_first_member_name(head).endswith(b".npy")


def _get_first_member_name(head: bytes) -> bytes:
    return head[30 : 30 + int.from_bytes(head[26:28], "little")]


def read(path: Path, options: ReadOptions) -> Recording:
    with translate_decode_errors(path, "NPZ"):
        archive = zipfile.ZipFile(path)  # stays open for as long as the frames need it
        variables = {
            member.filename.removesuffix(".npy"): _open_variable(path, archive, member)
            for member in archive.infolist()
            if member.filename.endswith(".npy")
        }
        return assemble_recording(path, variables, options.variable)


def _open_variable(path: Path, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Variable:
    with archive.open(member) as stream:
        shape, is_fortran, dtype = read_header(stream)
        start = stream.tell()
    if not dtype.hasobject and start + math.prod(shape) * dtype.itemsize > member.file_size:
        raise EOFError(f"{member.filename} is shorter than its shape {shape} needs")

    def open_stream() -> IO[bytes]:
        stream = archive.open(member)
        stream.read(start)
        return stream

    def load_array() -> Any:
        if member.compress_type == zipfile.ZIP_STORED and len(shape) > 2:
            with path.open("rb") as file:
                file.seek(member.header_offset + 26)
                offset = member.header_offset + 30 + sum(struct.unpack("<HH", file.read(4)))
            return map_array(path, dtype, offset + start, shape, is_fortran)
        stored_shape = shape[::-1] if is_fortran else shape
        array = read_compressed_array(
            stored_shape, dtype, open_stream, partial(translate_decode_errors, path, "NPZ")
        )
        if not is_fortran:
            return array
        return (array if isinstance(array, np.ndarray) else array.read(0, len(array))).T

    return Variable(shape, dtype, load_array)
