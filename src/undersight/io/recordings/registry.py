"""Reader lookup: by file content, and by suffix only where the content has no signature."""

import warnings
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import cast

from undersight.core.errors import FormatError
from undersight.core.recording import Recording
from undersight.io.recordings.reader import HEAD_BYTES, Reader, ReadOptions

ENTRY_POINT_GROUP = "undersight.readers"

# Modules of undersight.io.formats, in lookup order. Plugins are tried between the two groups, so
# that they can take over a rejected format or one that is based on a general format.
_PRIMARY_MODULES = (
    "npy",
    "flir_jpeg",
    "flir_sequence",
    "cameras.ptw",
    "cameras.fpf",
    "cameras.sfmov",
    "cameras.irb",
)
_SECONDARY_MODULES = (
    "cameras.edevis",
    "cameras.ats",
    "cameras.fluke_is2",
    "cameras.infiray_jpeg",
    "cameras.infiray_irg",
    "cameras.uni_t",
    "cameras.hikmicro",
    "cameras.optris",
    "cameras.telops_hcc",
    "dicom",
    "unsupported",
    "npz",
    "matlab_hdf5",
    "matlab",
    "hdf5",
    "netcdf",
    "tiff",
    "photo",
    "video",
    "spreadsheet",
    "text_export",
)
_SUPPORTED_FORMATS = (
    "the files of FLIR, InfraTec, edevis, Telops, Optris, Fluke, InfiRay, HIKMICRO and UNI-T "
    "cameras, NPY, NPZ, HDF5, NetCDF, MATLAB, TIFF, DICONDE, CSV, xlsx, images, video, and "
    "directories of frames"
)
_ARCHIVE_SIGNATURES = (b"PK\x03\x04", b"\x1f\x8b", b"7z\xbc\xaf", b"Rar!")
_BINARY_SUFFIXES = (
    ".ats .avi .bmp .csq .dcm .di .fff .fpf .h5 .hcc .hdf5 .irb .irg .itvispulse .jpeg .jpg .mat "
    ".mov .mp4 .nc .npy .npz .optris .otvis .png .ptw .ravi .seq .sfmov .tif .tiff .xlsx"
)


def iter_readers() -> Iterator[tuple[str, Reader]]:
    """Yield each format's name and reader. A module is imported when it is reached."""
    yield from map(_load_builtin_reader, _PRIMARY_MODULES)
    yield from _load_plugins()
    yield from map(_load_builtin_reader, _SECONDARY_MODULES)


@cache
def _load_builtin_reader(module_name: str) -> tuple[str, Reader]:
    module = import_module(f"undersight.io.formats.{module_name}")
    return module.NAME, cast(Reader, module)


@cache
def _load_plugins() -> list[tuple[str, Reader]]:
    from importlib.metadata import entry_points

    plugins = []
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        try:
            reader = entry.load()
        except Exception as error:  # a broken plugin must not block the built-in formats
            warnings.warn(f"the reader {entry.name} failed to load: {error}", stacklevel=1)
        else:
            plugins.append((getattr(reader, "NAME", entry.name), reader))
    return plugins


def find_reader(path: Path) -> tuple[str, Reader]:
    """Return the format name and the first reader that recognises ``path``.

    Raises
    ------
    FormatError : no reader recognises the file.
    """
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    if not head:
        raise FormatError(path, "the file is empty")
    for name, reader in iter_readers():
        if reader.recognises(path, head):
            return name, reader
    suffix = path.suffix.lower()
    if head.startswith(_ARCHIVE_SIGNATURES) or head.startswith(b"ustar", 257):
        raise FormatError(path, "an archive; unpack it, and give the file or directory inside")
    if suffix in _BINARY_SUFFIXES.split():
        raise FormatError(path, f"damaged or misnamed: it lacks the signature of a {suffix} file")
    raise FormatError(path, f"not a format that Undersight reads. It reads {_SUPPORTED_FORMATS}")


def run_reader(format_name: str, reader: Reader, path: Path, options: ReadOptions) -> Recording:
    """Validate ``options`` for ``reader``, read ``path``, and set the source and format name."""
    options.check_supported(getattr(reader, "OPTIONS", ()), path)
    recording = reader.read(path, options)
    recording.source = path.name
    recording.metadata = {"format": format_name} | recording.metadata
    return recording
