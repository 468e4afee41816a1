"""Versioned ZIP files: a JSON index with a ``format`` number, and further members.

Nothing in an archive is executed, and equal content gives a byte-identical file.
"""

import io
import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from undersight.core.errors import FormatError, InputError, LimitError, UndersightError
from undersight.core.files.atomic import write_atomically
from undersight.io.storage.serialization import to_json_value
from undersight.io.storage.versioning import check_format

_ARRAY_KEY = "$array"
_COMPRESSION_LEVEL = 2
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError)
_CONTENT_ERRORS = (LookupError, TypeError, ValueError, AttributeError)


@dataclass(frozen=True)
class ArchiveFormat:
    """One type of archive.

    Attributes
    ----------
    description : completes "it is damaged, or not ...", as in "a library from `oddy teach`".
    index_name : the JSON member that holds ``format``.
    version : the version that is written, and the newest that is read.
    max_bytes : the limit on the uncompressed size of all members.
    """

    description: str
    index_name: str
    version: int
    max_bytes: int = 2**31


class ArchiveWriter:
    """Adds members to the archive that `write_archive` opened."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive

    def write_bytes(self, name: str, content: bytes, *, compress: bool = True) -> None:
        """Add a member. Pass ``compress=False`` for content that is compressed already."""
        method = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
        self._archive.writestr(zipfile.ZipInfo(name), content, method, _COMPRESSION_LEVEL)

    def write_json(self, name: str, value: object) -> None:
        """Add a JSON member. Each NumPy array in ``value`` becomes a member in NPY format."""
        self.write_bytes(name, json.dumps(value, default=self._encode_value).encode())

    def _encode_value(self, value: object) -> object:
        if isinstance(value, np.ndarray):
            buffer, name = io.BytesIO(), f"{len(self._archive.filelist)}.npy"
            np.save(buffer, value, allow_pickle=False)
            self.write_bytes(name, buffer.getvalue())
            return {_ARRAY_KEY: name}
        if (encoded := to_json_value(value)) is value:
            raise TypeError(f"{type(value).__name__} is not JSON serializable")
        return encoded


class ArchiveReader:
    """Reads members of the archive that `read_archive` opened. ``version`` is its format."""

    def __init__(self, archive: zipfile.ZipFile, index_name: str) -> None:
        self._archive, self._index_name = archive, index_name
        self.version: int = json.loads(archive.read(index_name)).get("format")

    def read_index(self) -> Any:
        """Return the index, with its arrays loaded."""
        return self.read_json(self._index_name)

    def read_bytes(self, name: str, max_bytes: int | None = None) -> bytes:
        """Return a member's content. One larger than ``max_bytes`` counts as damage."""
        if max_bytes is not None and self._archive.getinfo(name).file_size > max_bytes:
            raise ValueError(f"member {name} exceeds {max_bytes} bytes")
        return self._archive.read(name)

    def read_json(self, name: str) -> Any:
        """Return a JSON member, with its arrays loaded."""
        return json.loads(self._archive.read(name), object_hook=self._decode_object)

    def _decode_object(self, record: Mapping[str, str]) -> object:
        if _ARRAY_KEY not in record:
            return record
        return np.load(io.BytesIO(self._archive.read(record[_ARRAY_KEY])), allow_pickle=False)


@contextmanager
def write_archive(
    path: Path, archive_format: ArchiveFormat, index: Mapping[str, object]
) -> Iterator[ArchiveWriter]:
    """Write an archive atomically: ``index`` with the format version, then the block's members."""
    with write_atomically(path) as temporary_path, zipfile.ZipFile(temporary_path, "w") as archive:
        writer = ArchiveWriter(archive)
        writer.write_json(archive_format.index_name, {"format": archive_format.version, **index})
        yield writer


@contextmanager
def read_archive(path: Path, archive_format: ArchiveFormat) -> Iterator[ArchiveReader]:
    """Open an archive. Decode its content inside the block, so that damage is reported as such.

    Raises
    ------
    FormatError : the file is of another type or a newer version, is damaged, or the block raised
        ``LookupError``, ``TypeError``, ``ValueError`` or ``AttributeError``.
    LimitError : the uncompressed size exceeds ``archive_format.max_bytes``.
    InputError : ``path`` is a directory.
    """
    if path.is_dir():
        raise InputError(f"{path} is a directory, but {archive_format.description} is one file")
    try:
        with zipfile.ZipFile(path) as archive:
            archive.getinfo(archive_format.index_name)
            if sum(member.file_size for member in archive.infolist()) > archive_format.max_bytes:
                raise LimitError(
                    f"{path} unpacks to more than the limit of {archive_format.max_bytes:,} bytes"
                )
            reader = ArchiveReader(archive, archive_format.index_name)
            check_format(path, reader.version, archive_format.version)
            yield reader
    except UndersightError:
        raise
    except (*_ZIP_ERRORS, *_CONTENT_ERRORS):
        raise FormatError(path, f"it is damaged, or not {archive_format.description}") from None
