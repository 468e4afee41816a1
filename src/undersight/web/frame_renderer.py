"""A result's recording, for display: single frames, and curves over time."""

import threading
from contextlib import suppress

import cv2
import numpy as np
from pydantic import BaseModel

from undersight.core.errors import InputError, UndersightError
from undersight.core.frames import LazyFrames, iter_blocks
from undersight.core.recording import Recording
from undersight.core.roi import Box, resolve_roi
from undersight.io.recordings.frame_cache import allocate_scratch_array, get_uncached_frames
from undersight.io.storage.serialization import to_json_value

_MAX_POINTS = 4000
_GRID_SIZE = 5  # a region's curve is the mean of a grid of this many pixels per side
_SOUND_PIXEL_COUNT = 16
_MIN_SOUND_FRACTION = 0.25  # of the window in which sound pixels are sampled
_MARGIN_PX = 4  # pixels between sound material and any finding


class PixelCurve(BaseModel):
    """Values over time. ``sound`` is the median of the nearest pixels that belong to no finding."""

    times: list[float]
    time_unit: str
    unit: str
    values: list[float | None]
    sound: list[float | None] | None


class RecordingViewer:
    """A curve needs every frame, so a recording that must be decoded is decoded once, to disk."""

    def __init__(self, recording: Recording, labels: np.ndarray) -> None:
        self.recording = recording
        self._frames = recording.frames
        self._is_closed = False
        self._decoder_thread = threading.Thread(target=self._decode_frames, daemon=True)
        self._decoder_thread.start()
        size = 2 * _MARGIN_PX + 1
        self._sound_mask = (
            cv2.dilate((labels != 0).view(np.uint8), np.ones((size, size), np.uint8)) == 0
        )

    def close(self) -> None:
        """Stop decoding."""
        self._is_closed = True

    def get_frame(self, index: int) -> np.ndarray:
        """Return one frame as float32."""
        if not 0 <= index < len(self._frames):
            raise InputError(f"frame: expected 0 to {len(self._frames) - 1}, but got {index}")
        return np.asarray(self._frames[index], np.float32)

    def compute_curve(self, box: Box) -> PixelCurve:
        """Return the curve of the pixels in ``box``."""
        rows, columns, _ = resolve_roi(box, self._frames.shape[1:])
        y, x = np.meshgrid(_sample_coordinates(rows), _sample_coordinates(columns), indexing="ij")
        sound_y, sound_x = self._sample_sound_pixels(box)
        self._decoder_thread.join()
        step = -(-len(self._frames) // _MAX_POINTS)
        coordinates = np.r_[y.ravel(), sound_y], np.r_[x.ravel(), sound_x]
        frames = self._frames
        parts = (
            [frames[::step][:, *coordinates]]
            if isinstance(frames, np.ndarray)
            else [
                block[-span.start % step :: step][:, *coordinates]
                for span, block in iter_blocks(frames)
            ]
        )
        values = np.concatenate(parts).astype(float)
        times = self.recording.times
        return PixelCurve(
            times=(np.arange(len(frames)) if times is None else times - times[0])[::step].tolist(),
            time_unit="frame" if times is None else "s",
            unit=self.recording.unit,
            values=to_json_value(values[:, : y.size].mean(axis=1).round(4)),
            sound=to_json_value(np.median(values[:, y.size :], axis=1).round(4))
            if len(sound_y)
            else None,
        )

    def _sample_sound_pixels(self, box: Box) -> tuple[np.ndarray, np.ndarray]:
        x0, y0, x1, y1 = box
        radius = 2 * _MARGIN_PX
        while True:
            top, left = max(0, y0 - radius), max(0, x0 - radius)
            window = self._sound_mask[top : y1 + radius, left : x1 + radius].copy()
            window[
                max(0, y0 - _MARGIN_PX - top) : y1 + _MARGIN_PX - top,
                max(0, x0 - _MARGIN_PX - left) : x1 + _MARGIN_PX - left,
            ] = False
            if (
                window.sum() >= window.size * _MIN_SOUND_FRACTION
                or window.shape == self._sound_mask.shape
            ):
                break
            radius *= 2
        y, x = np.nonzero(window)
        indices = np.random.default_rng(0).permutation(len(y))[:_SOUND_PIXEL_COUNT]
        return y[indices] + top, x[indices] + left

    def _decode_frames(self) -> None:
        lazy_frames = self._frames
        if not isinstance(lazy_frames, LazyFrames):
            return
        with suppress(UndersightError):  # no disk space, or a damaged frame, which a curve reports
            store = allocate_scratch_array(lazy_frames.shape, lazy_frames.dtype)
            for span, block in iter_blocks(get_uncached_frames(lazy_frames)):
                if self._is_closed:
                    return
                store[span] = block
            self._frames = store


def _sample_coordinates(span: slice) -> np.ndarray:
    edges = np.linspace(span.start, span.stop, min(_GRID_SIZE, span.stop - span.start) + 1)
    return ((edges[:-1] + edges[1:]) / 2).astype(int)
