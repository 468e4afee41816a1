"""What the jobs accept as a recording."""

from os import PathLike

import numpy as np

from undersight.core.recording import Recording

RecordingSource = Recording | np.ndarray | str | PathLike[str]


def to_recording(
    source: RecordingSource, fps: float | None, pixel_size: float | None = None
) -> Recording:
    """A path is read and an array is wrapped; a given rate or pixel size replaces its own."""
    if isinstance(source, str | PathLike):
        from undersight.io import read

        source = read(source)
    recording = source if isinstance(source, Recording) else Recording(source)
    return recording.with_scale(fps, pixel_size)
