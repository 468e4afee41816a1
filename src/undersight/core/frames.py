"""Frames that are read on demand, so that a file may be larger than memory."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from undersight.core.limits import BLOCK_BYTES, check_shape


class LazyFrames:
    """A read-only (frames, rows, columns) array whose frames come from ``read(start, stop)``.

    Indexing and ``np.asarray`` give NumPy arrays and decode only the frames asked for.

    >>> count = lambda start, stop: np.arange(start, stop).reshape(-1, 1, 1) * np.ones((2, 3))
    >>> LazyFrames((5, 2, 3), float, count)[::2, 0, 0]
    array([0., 2., 4.])
    """

    ndim = 3

    def __init__(
        self, shape: tuple[int, int, int], dtype: DTypeLike, read: Callable[[int, int], np.ndarray]
    ) -> None:
        check_shape(shape)
        self.shape = (int(shape[0]), int(shape[1]), int(shape[2]))
        self.dtype = np.dtype(dtype)
        self.read = read

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1] * self.shape[2]

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"LazyFrames(shape={self.shape}, dtype={self.dtype})"

    def __iter__(self) -> Iterator[np.ndarray]:
        for _, block in iter_blocks(self):
            yield from block

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("frames that are read on demand cannot be returned without a copy")
        return self[:].astype(dtype or self.dtype, copy=False)

    def __getitem__(self, key: Any) -> np.ndarray:
        first, *rest = key if isinstance(key, tuple) and key else (key,)
        if first is Ellipsis and len(rest) < 3:
            first, rest = slice(None), [Ellipsis, *rest]
        if isinstance(first, int | np.integer) and not isinstance(first, bool):
            index = range(len(self))[first]
            return self.read(index, index + 1)[(0, *rest)]
        is_basic_index = all(part is Ellipsis or isinstance(part, slice | int) for part in rest)
        if isinstance(first, slice) or (np.ndim(first) == 1 and is_basic_index):
            return self._gather_frames(np.arange(len(self))[first], (slice(None), *rest))
        return self[:][key]

    def _gather_frames(self, indices: np.ndarray, frame_key: tuple[Any, ...]) -> np.ndarray:
        """Read runs of consecutive frames a block at a time, keeping only ``frame_key`` of each."""
        sample = np.empty((0, *self.shape[1:]), self.dtype)[frame_key]
        gathered = np.empty((len(indices), *sample.shape[1:]), self.dtype)
        length, filled_count = get_block_length(self), 0
        for run in np.split(indices, np.flatnonzero(np.diff(indices) != 1) + 1):
            for offset in range(0, len(run), length):
                part = run[offset : offset + length]
                block = self.read(int(part[0]), int(part[-1]) + 1)
                gathered[filled_count : filled_count + len(part)] = block[frame_key]
                filled_count += len(part)
        return gathered


Frames = np.ndarray | LazyFrames


def get_block_length(frames: Frames) -> int:
    """Return the number of frames in one block of bounded memory."""
    frame_bytes = frames.shape[1] * frames.shape[2] * max(frames.dtype.itemsize, 4)
    return max(1, BLOCK_BYTES // frame_bytes)


def iter_blocks(frames: Frames) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield every frame once, in order, as (frame numbers, block)."""
    length = get_block_length(frames)
    for start in range(0, len(frames), length):
        span = slice(start, min(start + length, len(frames)))
        yield (
            span,
            frames[span] if isinstance(frames, np.ndarray) else frames.read(start, span.stop),
        )


def crop_frames(frames: Frames, span: slice, rows: slice, columns: slice) -> Frames:
    """Return a view of consecutive frames and a box, which stays lazy where ``frames`` is."""
    if isinstance(frames, np.ndarray):
        return frames[span, rows, columns]
    frame_range, row_range, column_range = (
        range(length)[part]
        for length, part in zip(frames.shape, (span, rows, columns), strict=True)
    )
    return LazyFrames(
        (len(frame_range), len(row_range), len(column_range)),
        frames.dtype,
        lambda start, stop: frames[
            frame_range.start + start : frame_range.start + stop, rows, columns
        ],
    )
