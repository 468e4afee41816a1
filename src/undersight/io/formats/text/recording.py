"""Assembly of a recording from text tables."""

import json
from collections.abc import Sequence

import numpy as np

from undersight.core.frames import Frames
from undersight.core.parallel import map_in_threads
from undersight.core.recording import Recording
from undersight.io.formats.text import header_fields
from undersight.io.formats.text.table import FrameTable
from undersight.io.recordings.frame_cache import CachedFrames
from undersight.io.recordings.header import HEADER_KEY, restore_recording
from undersight.io.recordings.timestamps import compute_frame_times
from undersight.io.recordings.units import convert_to_celsius
from undersight.io.times import unwrap_clock

NATIVE_HEADER_PREFIX = f"# {HEADER_KEY} ".encode()
_MAX_METADATA_LINES = 60
_MIN_PARALLEL_PIXELS = 4096  # per frame; smaller frames would only contend for the GIL


def build_recording(tables: Sequence[FrameTable], native_header: bytes | None = None) -> Recording:
    """Concatenate equally shaped tables. ``native_header`` is the JSON that `convert` writes."""
    first = tables[0]
    sources = [(table, index) for table in tables for index in range(len(table))]
    warnings: list[str] = []

    def collect_warnings() -> None:  # parsing a later frame can add one
        table_warnings = dict.fromkeys(warning for table in tables for warning in table.warnings)
        warnings.extend([warning for warning in table_warnings if warning not in warnings])

    def decode_frames(start: int, out: np.ndarray) -> None:
        def decode_frame(offset: int) -> None:
            table, index = sources[start + offset]
            out[offset] = table.parse_frame(index)

        if first.first_frame.size >= _MIN_PARALLEL_PIXELS:
            map_in_threads(decode_frame, range(len(out)))
        else:
            for offset in range(len(out)):
                decode_frame(offset)
        collect_warnings()

    collect_warnings()
    frames: Frames = first.first_frame[None]
    if len(sources) > 1:
        height, width = first.first_frame.shape
        frames = CachedFrames((len(sources), height, width), np.float32, decode_frames)
    timestamps = np.concatenate([table.read_timestamps() for table in tables])
    if native_header is not None:
        times = timestamps if np.isfinite(timestamps).all() else None
        recording = restore_recording(first.path, json.loads(native_header), frames, times)
        recording.warnings += warnings
        return recording
    frames, unit = convert_to_celsius(frames, first.unit)
    metadata: dict[str, object] = {}
    if first.header:
        metadata["header"] = first.header[:_MAX_METADATA_LINES]
    if camera := header_fields.find_camera(first.header):
        metadata["camera"] = camera
    times = None
    if len(sources) > 1:
        header_rate = header_fields.find_frame_rate(first.header)
        times, time_warnings = compute_frame_times(unwrap_clock(timestamps), header_rate)
        warnings += time_warnings
    return Recording(frames, times, unit, metadata=metadata, warnings=warnings)
