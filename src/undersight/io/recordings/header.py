"""The header that `convert` stores in HDF5, TIFF and CSV files."""

from pathlib import Path
from typing import TypedDict, get_args

import numpy as np

from undersight.core.errors import FormatError
from undersight.core.frames import Frames
from undersight.core.recording import Recording, Unit
from undersight.io.errors import translate_decode_errors
from undersight.io.storage.serialization import to_json_value

HEADER_KEY = "undersight"
FORMAT_VERSION = 1


class RecordingHeader(TypedDict):
    """Everything but the frames and their times. The field names are the stored keys."""

    format: int
    unit: Unit
    pixel_size_mm: float | None
    metadata: dict[str, object]
    warnings: list[str]


def build_header(recording: Recording) -> RecordingHeader:
    """Return the header of ``recording``, in JSON types."""
    header = RecordingHeader(
        format=FORMAT_VERSION,
        unit=recording.unit,
        pixel_size_mm=recording.pixel_size,
        metadata={key: value for key, value in recording.metadata.items() if key != "format"},
        warnings=recording.warnings,
    )
    return to_json_value(header)


def restore_recording(
    path: Path, header: RecordingHeader, frames: Frames, times: np.ndarray | None
) -> Recording:
    """Invert `build_header`. Raise `FormatError` for a damaged header or a newer format."""
    with translate_decode_errors(path, "Undersight"):
        if header["format"] > FORMAT_VERSION:
            raise FormatError(
                path,
                f"written in format {header['format']} by a newer Undersight, "
                f"and this one reads up to {FORMAT_VERSION}; upgrade it",
            )
        return Recording(
            frames,
            None if times is None else times[: len(frames)],
            header["unit"] if header["unit"] in get_args(Unit) else "unknown",
            header["pixel_size_mm"],
            dict(header["metadata"]),
            list(header["warnings"]),
        )
