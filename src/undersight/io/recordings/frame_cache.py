"""Lazy frame sequences that decode each frame once, within bounded memory."""

import math
import shutil
import tempfile
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import IO, Any

import numpy as np
from numpy.typing import DTypeLike

from undersight.core.errors import LimitError
from undersight.core.frames import Frames, LazyFrames, get_block_length

IN_MEMORY_BYTES = 128 * 2**20
_READ_CHUNK_BYTES = 2**20


def has_scratch_space(byte_count: int) -> bool:
    """Return whether ``byte_count`` fits in memory or in half of the free temporary space."""
    if byte_count <= IN_MEMORY_BYTES:
        return True
    return byte_count < shutil.disk_usage(tempfile.gettempdir()).free / 2


def allocate_scratch_array(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Allocate an uninitialised array; a large one is mapped from an anonymous temporary file.

    Raises
    ------
    LimitError : there is too little temporary space.
    """
    byte_count = math.prod(shape) * np.dtype(dtype).itemsize
    if byte_count <= IN_MEMORY_BYTES:
        return np.empty(shape, dtype)
    if not has_scratch_space(byte_count):
        raise LimitError(
            f"decompression needs {2 * byte_count / 1e9:.1f} GB free in {tempfile.gettempdir()}; "
            "free that space, or set TMPDIR to a larger disk"
        )
    with tempfile.TemporaryFile() as file:
        return np.asarray(np.memmap(file, dtype, "w+", shape=shape))


def fill_array(array: np.ndarray, stream: IO[bytes]) -> np.ndarray:
    """Fill a contiguous ``array`` from ``stream``, in chunks. Raise `EOFError` if it ends."""
    buffer = array.reshape(-1).view(np.uint8)
    for start in range(0, len(buffer), _READ_CHUNK_BYTES):
        chunk = buffer[start : start + _READ_CHUNK_BYTES]
        data = stream.read(len(chunk))
        if len(data) < len(chunk):
            bytes_read = start + len(data)
            raise EOFError(f"unexpected end of stream: read {bytes_read} of {len(buffer)} bytes")
        chunk[:] = np.frombuffer(data, np.uint8)
    return array


class CachedFrames(LazyFrames):
    """Frames that are decoded on first use and then cached, in a temporary file if they are large.

    ``decode(start, out)`` fills ``out`` with the frames from index ``start`` on, and is never
    called concurrently. It receives whole groups of ``group_size`` frames (the file's chunks) or,
    if ``sequential``, the frames in order.
    """

    def __init__(
        self,
        shape: tuple[int, int, int],
        dtype: DTypeLike,
        decode: Callable[[int, np.ndarray], object],
        *,
        group_size: int = 1,
        sequential: bool = False,
    ) -> None:
        super().__init__(shape, dtype, self._read_cached)
        self._decode, self._group_size, self._sequential = decode, group_size, sequential
        self._is_cached = np.zeros(len(self), bool)
        self._cache: np.ndarray | None = None
        self._lock = threading.Lock()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        is_mostly_cached = 2 * np.count_nonzero(self._is_cached) > len(self)
        if copy is False or self._sequential or is_mostly_cached:
            return super().__array__(dtype, copy)
        # The caller keeps every frame, so a second copy in the cache would be wasted.
        return self._read_uncached(0, len(self)).astype(dtype or self.dtype, copy=False)

    def disable_cache(self) -> LazyFrames:
        """Return the same frames for a single sequential pass, without caching them."""
        if self._group_size > get_block_length(self):
            return self
        return LazyFrames(self.shape, self.dtype, self._read_uncached)

    def _read_uncached(self, start: int, stop: int) -> np.ndarray:
        if self._is_cached[start:stop].all():
            return self._read_cached(start, stop)
        out = np.empty((stop - start, *self.shape[1:]), self.dtype)
        with self._lock:
            self._decode(start, out)
        return out

    def _read_cached(self, start: int, stop: int) -> np.ndarray:
        with self._lock:
            if self._cache is None and has_scratch_space(self.size * self.dtype.itemsize):
                self._cache = allocate_scratch_array(self.shape, self.dtype)
            if self._cache is not None:
                low = 0 if self._sequential else start - start % self._group_size
                high = stop + -stop % self._group_size
                edges = np.diff(~self._is_cached[low:high], prepend=False, append=False)
                for first, last in (low + np.flatnonzero(edges)).reshape(-1, 2).tolist():
                    self._decode(first, self._cache[first:last])
                    self._is_cached[first:last] = True
                block = self._cache[start:stop]
                block.flags.writeable = False
                return block
        return self._read_uncached(start, stop)


class DecodedFrames(LazyFrames):
    """Frames whose decoder needs no more memory than its output, so a slice is read in one call.

    Only ``first_frame``, of shape (1, rows, columns), is cached.
    """

    def __init__(
        self, frame_count: int, first_frame: np.ndarray, read: Callable[[int, int], np.ndarray]
    ) -> None:
        _, height, width = first_frame.shape
        super().__init__((frame_count, height, width), first_frame.dtype, read)
        self.first_frame = first_frame

    def __getitem__(self, key: Any) -> np.ndarray:
        if isinstance(key, slice) and key.step is None:
            span = range(len(self))[key]
            return self.read(span.start, max(span.start, span.stop))
        return super().__getitem__(key)


class MappedFrames(LazyFrames):
    """``transform(block)`` of the frames in ``source``, computed on demand."""

    def __init__(self, source: Frames, transform: Callable[[np.ndarray], np.ndarray]) -> None:
        self.source, self.transform = source, transform
        sample = transform(np.empty((0, *source.shape[1:]), source.dtype))
        shape = (len(source), sample.shape[1], sample.shape[2])

        def read_transformed(start: int, stop: int) -> np.ndarray:
            if isinstance(source, LazyFrames):
                return transform(source.read(start, stop))
            return transform(source[start:stop])

        super().__init__(shape, sample.dtype, read_transformed)


def get_cached_prefix(frames: Frames) -> np.ndarray | None:
    """Return the first frame of `DecodedFrames`, whose other frames are not cached, else None."""
    return frames.first_frame if isinstance(frames, DecodedFrames) else None


def convert_to_native_order(frames: Frames) -> Frames:
    """Return ``frames`` in the machine's byte order, which OpenCV and other libraries assume."""
    if frames.dtype.isnative:
        return frames
    return MappedFrames(frames, lambda block: block.astype(frames.dtype.newbyteorder("=")))


def read_compressed_array(
    shape: tuple[int, ...],
    dtype: np.dtype,
    open_stream: Callable[[], IO[bytes]],
    translate_errors: Callable[[], AbstractContextManager[None]],
) -> Frames:
    """Read the array in a non-seekable stream: on demand if it has three axes, else at once."""
    if len(shape) != 3:
        with translate_errors():
            return fill_array(allocate_scratch_array(shape, dtype), open_stream())
    stream, position = open_stream(), 0

    def decode_frames(start: int, out: np.ndarray) -> None:
        nonlocal stream, position
        with translate_errors():
            if start < position:
                stream, position = open_stream(), 0
            skip_count, position = start - position, shape[0] + 1  # an error forces a reopen
            for _ in range(skip_count):
                fill_array(out[0], stream)
            fill_array(out, stream)
            position = start + len(out)

    return CachedFrames((shape[0], shape[1], shape[2]), dtype, decode_frames, sequential=True)


def get_uncached_frames(frames: Frames) -> Frames:
    """Return ``frames`` without their cache, for a caller that reads each frame once."""
    if isinstance(frames, MappedFrames):
        return MappedFrames(get_uncached_frames(frames.source), frames.transform)
    return frames.disable_cache() if isinstance(frames, CachedFrames) else frames
