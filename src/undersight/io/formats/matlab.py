"""MATLAB 5 to 7: tagged elements, as in MathWorks' "MAT-File Format".

The elements are parsed here, since ``scipy.io.loadmat`` would hold the whole recording in memory.
Nested arrays take MATLAB's names: ``data.frames{3}``, ``shots(2).image``.
"""

import io
import math
import struct
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from undersight.core.errors import FormatError
from undersight.core.limits import MAX_FRAMES
from undersight.core.recording import Recording
from undersight.io.errors import translate_decode_errors
from undersight.io.memory_map import map_file
from undersight.io.recordings.array_recording import assemble_recording
from undersight.io.recordings.frame_cache import (
    allocate_scratch_array,
    fill_array,
    read_compressed_array,
)
from undersight.io.recordings.reader import ReadOptions
from undersight.io.recordings.variables import Variable

NAME = "MATLAB 5"
OPTIONS = ("variable",)

_MATRIX, _COMPRESSED = 14, 15
_CELL, _STRUCT, _CHAR = 1, 2, 4
_COMPLEX, _LOGICAL = 0x800, 0x200
_STORAGE_DTYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8", 12: "i8"}
_STORAGE_DTYPES |= {13: "u8", 16: "u1", 17: "u2", 18: "u4"}
_NUMERIC = range(6, 16)
_MAX_COMPRESSION_RATIO = 1032  # zlib's maximum
_HEADER_BYTES = 4096


def recognises(path: Path, head: bytes) -> bool:
    return head[124:128] in (b"\x00\x01IM", b"\x01\x00MI")


def read(path: Path, options: ReadOptions) -> Recording:
    with translate_decode_errors(path, "MATLAB"):
        data = map_file(path)
        parser = _MatParser(path, "<" if bytes(data[126:128]) == b"IM" else ">")
        variables: dict[str, Variable] = {}
        warnings, position = [], 128
        while position + 8 <= len(data):
            type_code, size = struct.unpack_from(parser.order + "II", data.data, position)
            body = data[position + 8 : position + 8 + size]
            if len(body) < size:
                if not any(variable.is_image for variable in variables.values()):
                    raise FormatError(path, "the file is truncated inside a variable", position)
                warnings.append("The file is truncated: its last variable and any after were lost.")
            elif type_code == _COMPRESSED:
                variables.update(parser.parse_compressed(body))
            elif type_code == _MATRIX:
                variables.update(parser.parse_matrix(body, None))
            else:
                raise FormatError(
                    path, f"expected a variable, but found type {type_code}", position
                )
            position += 8 + size
        recording = assemble_recording(path, variables, options.variable, transposed=True)
    recording.warnings += warnings
    return recording


class _ZlibStream(io.RawIOBase):
    """The decompressed bytes of a zlib stream."""

    def __init__(self, compressed: np.ndarray) -> None:
        self.compressed, self.position, self.decompressor = compressed, 0, zlib.decompressobj()

    def read(self, size: int = -1) -> bytes:
        parts = []
        while size > 0 and not self.decompressor.eof:
            pending = self.decompressor.unconsumed_tail
            if not pending:
                pending = self.compressed[self.position : self.position + 2**16].tobytes()
                self.position += len(pending)
            parts.append(self.decompressor.decompress(pending, size))
            if not pending and not parts[-1]:
                break
            size -= len(parts[-1])
        return b"".join(parts)


def _open_inflated(compressed: np.ndarray, skip: int) -> IO[bytes]:
    stream: Any = _ZlibStream(compressed)
    stream.read(skip)
    return stream


class _MatParser:
    def __init__(self, path: Path, order: str) -> None:
        self.path, self.order = path, order

    def parse_tag(self, data: np.ndarray, position: int) -> tuple[int, int, int, int]:
        """Return an element's type, the start and stop of its data, and the next offset."""
        type_code, size = struct.unpack_from(self.order + "II", data.data, position)
        if type_code >> 16:  # small element: up to 4 data bytes inside the 8-byte tag
            return type_code & 0xFFFF, position + 4, position + 4 + (type_code >> 16), position + 8
        return type_code, position + 8, position + 8 + size, position + 8 + size + -size % 8

    def read_element(self, data: np.ndarray, position: int, code: str) -> tuple[np.ndarray, int]:
        _, start, stop, next_position = self.parse_tag(data, position)
        return data[start:stop].view(self.order + code), next_position

    def parse_header(self, body: np.ndarray) -> tuple[int, tuple[int, ...], str, int]:
        """Return an array's flags, stored shape and name, and the offset of its contents."""
        flags, position = self.read_element(body, 0, "u4")
        if int(flags[0]) & 0xFF not in (_CELL, _STRUCT, _CHAR, *_NUMERIC):
            return 0, (), "", position
        lengths, position = self.read_element(body, position, "u4")
        name, position = self.read_element(body, position, "u1")
        return int(flags[0]), tuple(lengths[::-1].tolist()), _decode_ascii(name), position

    def locate_values(
        self, body: np.ndarray, position: int, flags: int
    ) -> tuple[np.dtype, int, int]:
        """Return the dtype, which may be narrower than the class, and the data's range."""
        type_code, start, stop, _ = self.parse_tag(body, position)
        if type_code not in _STORAGE_DTYPES:
            raise ValueError(f"unknown number type {type_code}")
        is_bool = flags & _LOGICAL and _STORAGE_DTYPES[type_code] == "u1"
        return np.dtype(bool if is_bool else self.order + _STORAGE_DTYPES[type_code]), start, stop

    def parse_compressed(self, compressed: np.ndarray) -> Iterator[tuple[str, Variable]]:
        head = np.frombuffer(_open_inflated(compressed, 0).read(_HEADER_BYTES), np.uint8)
        _, _, size, _ = self.parse_tag(head, 0)
        if size > _MAX_COMPRESSION_RATIO * len(compressed):
            raise ValueError(f"{len(compressed)} compressed bytes cannot hold {size}")
        flags, shape, name, position = self.parse_header(head[8:])
        if flags & 0xFF in (_CELL, _STRUCT, _CHAR):
            body = fill_array(
                allocate_scratch_array((size - 8,), np.uint8), _open_inflated(compressed, 8)
            )
            body.flags.writeable = False
            yield from self.parse_matrix(body, None)
        elif name and not flags & _COMPLEX:
            dtype, start, stop = self.locate_values(head[8:], position, flags)
            if math.prod(shape) * dtype.itemsize != stop - start or stop > size:
                raise ValueError(f"{name} does not hold the values that its shape needs")
            open_stream = partial(_open_inflated, compressed, 8 + start)
            translate_errors = partial(translate_decode_errors, self.path, "MATLAB")
            yield (
                name,
                Variable(
                    shape,
                    dtype,
                    partial(read_compressed_array, shape, dtype, open_stream, translate_errors),
                ),
            )

    def parse_matrix(self, body: np.ndarray, name: str | None) -> Iterator[tuple[str, Variable]]:
        if not len(body):
            return
        flags, shape, stored_name, position = self.parse_header(body)
        name, type_code, count = name or stored_name, flags & 0xFF, math.prod(shape)
        if not name or not count or flags & _COMPLEX:
            return
        if type_code in (_CELL, _STRUCT):
            fields = [""]
            if type_code == _STRUCT:
                width, position = self.read_element(body, position, "u4")
                names, position = self.read_element(body, position, "u1")
                fields = [_decode_ascii(field) for field in names.reshape(-1, int(width[0]))]
            for index in range(min(count, MAX_FRAMES + 1) if fields else 0):
                for field in fields:
                    child, position = self.read_element(body, position, "u1")
                    yield from self.parse_matrix(
                        child, format_member_name(name, field, index, count)
                    )
            return
        dtype, start, stop = self.locate_values(body, position, flags)
        values = body[start:stop].view(dtype)
        if type_code == _CHAR:
            encoding = "utf-8" if dtype.itemsize == 1 else f"utf-{8 * dtype.itemsize}"
            native = values[:80].astype(dtype.newbyteorder("="))
            yield name, Variable.from_array(np.array(native.tobytes().decode(encoding, "replace")))
        else:
            yield name, Variable.from_array(values.reshape(shape))


def format_member_name(name: str, field: str, index: int, count: int) -> str:
    """Return MATLAB's name for a cell (no ``field``) or for a field of a struct (array)."""
    if not field:
        return f"{name}{{{index + 1}}}"
    return f"{name}.{field}" if count == 1 else f"{name}({index + 1}).{field}"


def _decode_ascii(data: np.ndarray) -> str:
    return data.tobytes().split(b"\0")[0].decode("ascii", "replace")
