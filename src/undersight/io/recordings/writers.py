"""Block-wise writers for the formats of `convert`."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from undersight.core.recording import Recording
from undersight.io.hdf5_output import create_hdf5_file
from undersight.io.recordings.header import HEADER_KEY, build_header

Blocks = Iterator[np.ndarray]  # the frames in order, as (frames, rows, columns)

_MAX_CLASSIC_TIFF_BYTES = 2**32 - 2**28
_TIFF_PAGE_OVERHEAD_BYTES = 256


def write_npy(path: Path, recording: Recording, blocks: Blocks) -> None:
    """Write float32 frames and nothing else."""
    layout = {"descr": "<f4", "fortran_order": False, "shape": tuple(recording.frames.shape)}
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, layout)
        for block in blocks:
            file.write(np.ascontiguousarray(block, "<f4").data)


def write_hdf5(path: Path, recording: Recording, blocks: Blocks) -> None:
    """Write a contiguous, uncompressed dataset, which can be read back as a memory map."""
    with create_hdf5_file(path) as file:
        frames = file.create_dataset("frames", recording.frames.shape, recording.frames.dtype)
        frames.attrs["units"] = recording.unit
        start = 0
        for block in blocks:
            frames[start : start + len(block)] = block
            start += len(block)
        if recording.times is not None:
            file["times"] = recording.times
            file["times"].attrs["units"] = "s"
        # Written last, because decoding the frames may add warnings.
        file.attrs[HEADER_KEY] = json.dumps(build_header(recording))


def write_tiff(path: Path, recording: Recording, blocks: Blocks) -> None:
    """Write one float32 page per frame, with the header as JSON in the description."""
    import tifffile

    times = None if recording.times is None else recording.times.tolist()
    description = json.dumps(
        {"shape": recording.frames.shape, HEADER_KEY: build_header(recording), "times": times}
    )
    byte_count = 4 * recording.frames.size + _TIFF_PAGE_OVERHEAD_BYTES * len(recording.frames)
    with tifffile.TiffWriter(path, bigtiff=byte_count > _MAX_CLASSIC_TIFF_BYTES) as file:
        for block in blocks:
            for frame in np.ascontiguousarray(block, np.float32):
                file.write(frame, contiguous=True, description=description, metadata=None)


def write_csv(path: Path, recording: Recording, blocks: Blocks) -> None:
    """Write the frames consecutively, each below a ``#`` line, with the digits float32 needs."""
    # Separators inside strings are escaped, so that no metadata text starts a spreadsheet cell.
    header = json.dumps(build_header(recording), separators=("\0", ":"))
    header = header.replace(",", "\\u002c").replace(";", "\\u003b").replace("\0", ",")
    with path.open("wb") as file:
        file.write(f"# {HEADER_KEY} {header}\n".encode())
        for index, frame in enumerate(frame for block in blocks for frame in block):
            time = "" if recording.times is None else f" Time = {float(recording.times[index])!r}"
            file.write(f"# Frame {index + 1}{time}\n".encode())
            file.write(_format_frame(frame.astype(np.float32)))


def _format_frame(frame: np.ndarray) -> bytes:
    """Format float32 values as CSV lines, with few digits that read back equal."""
    from pydantic_core import to_json  # several times faster than Python's float formatting

    with np.errstate(all="ignore"):
        shortest = frame.astype(np.float64)
        exact = shortest.copy()
        scale = 10.0 ** (8 - np.floor(np.log10(abs(exact))))
        for _ in range(3):  # 9 to 7 significant digits; trailing zeros are not printed
            rounded = np.rint(exact * scale) / scale
            np.copyto(shortest, rounded, where=rounded.astype(np.float32) == frame)
            scale /= 10
    rows = to_json(shortest.tolist(), inf_nan_mode="constants")
    return rows[2:-2].replace(b"],[", b"\n") + b"\n"


WRITERS: dict[str, Callable[[Path, Recording, Blocks], None]] = {
    ".npy": write_npy,
    ".h5": write_hdf5,
    ".hdf5": write_hdf5,
    ".tif": write_tiff,
    ".tiff": write_tiff,
    ".csv": write_csv,
}
