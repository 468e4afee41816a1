"""The one type that every reader returns and every job takes."""

import math
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from undersight.core import display
from undersight.core.errors import InputError, UndersightError
from undersight.core.frames import Frames, LazyFrames, crop_frames
from undersight.core.limits import check_shape
from undersight.core.roi import Box, resolve_roi
from undersight.core.text import format_count

Unit = Literal["°C", "counts", "grey levels", "unknown"]

_MAX_STEP_RATIO = 1.51  # to the median step; a longer step is a gap
_MAX_MILLISECOND_STEP_RATIO = 2.01  # with whole milliseconds, a step of 2 ms is only rounding
_TIME_TOLERANCE_SECONDS = 1e-9


def check_positive(name: str, value: float | None) -> None:
    """Raise ``InputError`` unless ``value`` is None or a finite number above zero."""
    if value is not None and not (math.isfinite(value) and value > 0):
        raise InputError(f"{name} must be a number above zero, but got {value}")


def to_frames(frames: Any) -> Frames:
    """Return real-valued (frames, rows, columns) without a copy. A single image is one frame."""
    if isinstance(frames, LazyFrames):
        return frames
    try:
        array = np.asarray(frames)
    except ValueError:
        raise InputError("frames must all have the same size, but they differ") from None
    if array.dtype.kind not in "buif":
        raise InputError(f"frames must hold real numbers, but they hold {array.dtype}")
    if np.ma.is_masked(frames):
        array = np.ma.filled(frames.astype(np.result_type(array.dtype, np.float32)), np.nan)
    array = array[None] if array.ndim == 2 else array
    check_shape(array.shape, "frames")
    return array


@dataclass(eq=False)
class Recording:
    """Frames over time. A still is a recording of one frame.

    Attributes
    ----------
    frames : (frames, rows, columns), an array or read on demand. NaN marks a pixel with no value.
    times : seconds for each frame, or None if the file has no times.
    unit : the unit of the values.
    pixel_size : millimetres on the object per pixel, or None.
    metadata : the file's metadata, in JSON's types.
    warnings : the data that the reader skipped or found implausible.
    source : the name of the file or directory.
    path : where it was read from, or None.
    """

    frames: Frames
    times: np.ndarray | None = None
    unit: Unit = "unknown"
    pixel_size: float | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    source: str = "recording"
    path: Path | None = None

    def __post_init__(self) -> None:
        self.frames = to_frames(self.frames)
        check_positive("pixel_size", self.pixel_size)
        if self.times is None:
            return
        self.times = np.asarray(self.times, np.float64)
        if self.times.shape != (len(self.frames),):
            raise InputError(
                f"{self.source}: {self.times.size} times for {len(self.frames)} frames"
            )
        if not np.isfinite(self.times).all() or (np.diff(self.times) < 0).any():
            raise InputError(f"{self.source}: times must be finite and must not run backwards")

    def __repr__(self) -> str:
        frame_count, rows, columns = self.frames.shape
        parts = [
            f"{format_count(frame_count, 'frame')} of {columns}×{rows} px",
            f"unit {self.unit}",
        ]
        if self.times is not None and (fps := self.fps):
            parts.append(f"{self.times[-1] - self.times[0]:.4g} s at {fps:.4g} Hz")
        if self.pixel_size:
            parts.append(f"{self.pixel_size:.4g} mm/px")
        if self.warnings:
            parts.append(format_count(len(self.warnings), "warning"))
        return f"<Recording {self.source!r}: {', '.join(parts)}>"

    def _repr_html_(self) -> str:
        # Only the first frame, because a compressed recording is decoded sequentially.
        image = display.render_image(self.frames[0], "First frame")
        notes = [f"Warning: {warning}" for warning in self.warnings]
        return display.render_card(repr(self)[1:-1], image, notes=notes)

    @property
    def fps(self) -> float | None:
        """The frame rate in Hz, ignoring gaps."""
        if self.times is None or self.times[-1] == self.times[0]:
            return None
        steps = np.diff(self.times)
        # Timestamps are rounded, so the mean of the regular steps is more exact than their median.
        median_step = np.median(steps[steps > 0])
        is_one_millisecond = math.isclose(median_step, 0.001, abs_tol=1e-6)
        max_ratio = _MAX_MILLISECOND_STEP_RATIO if is_one_millisecond else _MAX_STEP_RATIO
        return float(1 / steps[steps <= max_ratio * median_step].mean())

    def with_scale(self, fps: float | None = None, pixel_size: float | None = None) -> "Recording":
        """Return the same frames with the rate (Hz) or pixel size (mm) replaced, if given."""
        check_positive("fps", fps)
        return replace(
            self,
            times=self.times if fps is None else np.arange(len(self.frames)) / fps,
            pixel_size=self.pixel_size if pixel_size is None else pixel_size,
        )

    def crop(
        self, box: Box | None = None, start: float | None = None, stop: float | None = None
    ) -> "Recording":
        """Return the part inside ``box`` (x0, y0, x1, y1) with ``start <= time <= stop`` (s)."""
        span = slice(None)
        if start is not None or stop is not None:
            if self.times is None:
                raise InputError(f"{self.source} has no times; give its frame rate (--fps)")
            low, high = -np.inf if start is None else start, np.inf if stop is None else stop
            indices = np.flatnonzero(
                (self.times >= low - _TIME_TOLERANCE_SECONDS)
                & (self.times <= high + _TIME_TOLERANCE_SECONDS)
            )
            if not indices.size:
                raise InputError(
                    f"{self.source} has no frame from {low:g} to {high:g} s; "
                    f"it runs from {self.times[0]:g} to {self.times[-1]:g} s"
                )
            span = slice(int(indices[0]), int(indices[-1]) + 1)
        rows, columns, _ = resolve_roi(box, self.frames.shape[1:])
        times = None if self.times is None else self.times[span]
        return replace(self, frames=crop_frames(self.frames, span, rows, columns), times=times)

    def to_xarray(self) -> Any:
        """Load all frames as an ``xarray.DataArray`` over (time, y, x)."""
        try:
            import xarray
        except ImportError:
            raise UndersightError("to_xarray needs xarray: pip install xarray") from None
        coordinates = {} if self.times is None else {"time": ("time", self.times, {"units": "s"})}
        if self.pixel_size is not None:
            for axis, length in zip("yx", self.frames.shape[1:], strict=True):
                coordinates[axis] = (axis, np.arange(length) * self.pixel_size, {"units": "mm"})
        return xarray.DataArray(
            np.asarray(self.frames),
            dims=("time", "y", "x"),
            coords=coordinates,
            name=self.source,
            attrs={**self.metadata, "units": self.unit},
        )
