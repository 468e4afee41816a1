"""The one tiled, threaded pass over a recording: progress, cancelling and bounded memory.

A method is a *plan*: a generator that yields a `Pass` whenever it needs to see the data, and
returns its output. `run_together` serves the waiting passes of several plans with one read.
"""

import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, TypeVar

import numpy as np

from undersight.core.errors import InputError
from undersight.core.frames import Frames, get_block_length
from undersight.core.parallel import limit_blas_threads, map_in_threads
from undersight.core.progress import Advance, track_step
from undersight.core.recording import to_frames

LANES = 16  # fixed, so that sums over pixels do not depend on the number of cores
TILE_VALUES = 3 * 2**18  # stays in cache, yet is so long that threads seldom wait for the GIL
TILE_PIXELS = 10_240
_WHOLE_TILE_PIXELS = 1800
_MIN_BANDS = 8  # so that a small frame is still divided evenly
_ARRAY_BLOCKS = 32  # an array needs no decoding, so its blocks only keep a memory map's reads close

OutputT = TypeVar("OutputT")
_per_thread = threading.local()


@dataclass(slots=True)
class Tile:
    """Consecutive frames of a band of rows. ``pixels`` indexes a flattened frame.

    A lane's tiles come one after another, and a pixel's frames come in order.
    """

    frames: slice
    rows: slice
    pixels: slice
    lane: int
    raw: np.ndarray  # (frames, rows, columns) as stored; not to be written
    scratch: np.ndarray  # (2, values) float32

    def get_buffer(self, which: int = 0) -> np.ndarray:
        """One of two float32 (frames, pixels) arrays that a visitor may overwrite."""
        return self.scratch[which, : self.raw.size].reshape(len(self.raw), -1)

    def subtract_level(self, level: np.ndarray) -> np.ndarray:
        """``raw - level`` in the first buffer. An offset must go before float32 sums are made."""
        values = self.get_buffer()
        shaped = values.reshape(self.raw.shape)
        if self.raw.dtype.itemsize < 4:  # exact, and faster than a ufunc's own casting
            shaped[...] = self.raw
            shaped -= level
        else:
            np.subtract(self.raw, level, out=shaped, casting="same_kind")
        return values

    def apply_weights(self, weights: np.ndarray, values: np.ndarray) -> np.ndarray:
        """``weights @ values``, a row of pixels at a time: BLAS does not repack a small product."""
        count, rows, _ = self.raw.shape
        sums = np.empty((len(weights), values.shape[1]), np.float32)
        np.matmul(
            weights,
            values.reshape(count, rows, -1).swapaxes(0, 1),
            out=sums.reshape(len(weights), rows, -1).swapaxes(0, 1),
        )
        return sums


@dataclass
class Pass:
    """A request that ``visit`` be called, from several threads, on every tile of some frames."""

    visit: Callable[[Tile], None]
    frame_mask: np.ndarray | None = None  # bool for each frame; None for all
    whole: bool = False  # every frame in each tile, with no buffers; lazy frames are all loaded


Plan = Generator[Pass, None, OutputT]


def run_plan(frames: Frames, plan: Plan[OutputT], description: str = "Reading frames") -> OutputT:
    """Run one plan, and return its output."""
    return run_together(frames, [plan], description)[0]


def run_together(
    frames: Frames, plans: Sequence[Plan[OutputT]], description: str = "Reading frames"
) -> list[OutputT]:
    """Return the outputs of several plans, in as many reads as the longest of them needs."""
    outputs: dict[int, OutputT] = {}
    # The tiles are spread over the cores already; BLAS threads would oversubscribe them.
    with limit_blas_threads(), np.errstate(all="ignore"):
        while True:
            passes = []
            for index, plan in enumerate(plans):
                if index not in outputs:
                    try:
                        passes.append(next(plan))
                    except StopIteration as finished:
                        outputs[index] = finished.value
            if not passes:
                return [outputs[index] for index in range(len(plans))]
            _run_passes(frames, passes, description)


def apply_along_time(frames: Any, weights: np.ndarray) -> np.ndarray:
    """Weighted sums of frames: (sums, frames) weights give float32 (sums, rows, columns).

    A frame whose weights are all zero is not read. A pixel that is not finite in any other frame
    is NaN in every sum.

    >>> frames = np.array([1.0, np.nan, 3.0]).reshape(3, 1, 1)
    >>> apply_along_time(frames, np.array([[0.5, 0, 0.5], [-1, 0, 1]])).ravel()
    array([2., 2.], dtype=float32)
    """
    frames = to_frames(frames)
    return run_plan(frames, plan_weighted_sums(frames, weights))


def plan_weighted_sums(
    frames: Frames, weights: np.ndarray, zero: np.ndarray | None = None
) -> Plan[np.ndarray]:
    """The plan of `apply_along_time`, on ``frames - zero`` if that image is given."""
    weights = np.asarray(weights, np.float64)
    if weights.ndim != 2 or weights.shape[1] != len(frames) or not np.isfinite(weights).all():
        raise InputError(
            f"weights must be finite and of shape (sums, {len(frames)}), but got {weights.shape}"
        )
    sums = np.zeros((len(weights), frames.shape[1] * frames.shape[2]), np.float32)
    frame_mask = np.count_nonzero(weights, axis=0) > 0
    if frame_mask.any():
        level = to_exact_float(frames[int(np.flatnonzero(frame_mask)[frame_mask.sum() // 2])])
        weights_float32, totals = weights.astype(np.float32), weights.sum(axis=1)
        # Bins touch few frames each, so a tile needs only the sums from `first` to `last`.
        first = (weights != 0).argmax(axis=0)
        last = len(weights) - (weights[::-1] != 0).argmax(axis=0)
        get_sum_range = cache(lambda a, b: slice(first[a:b].min(), last[a:b].max()))
        end = np.flatnonzero(frame_mask)[-1] + 1
        offset = (level if zero is None else level - zero).astype(np.float32).ravel()
        totals = np.where(abs(totals) > 1e-12 * abs(weights).sum(axis=1), totals, 0)
        restored = [(row, np.float32(totals[row])) for row in np.flatnonzero(totals)]

        def accumulate_tile(tile: Tile) -> None:
            band, rows = sums[:, tile.pixels], get_sum_range(tile.frames.start, tile.frames.stop)
            band[rows] += tile.apply_weights(
                weights_float32[rows, tile.frames], tile.subtract_level(level[tile.rows])
            )
            if tile.frames.stop == end:
                for row, total in restored:
                    band[row] += total * offset[tile.pixels]
                band[:, ~np.isfinite(band.sum(axis=0))] = np.nan

        yield Pass(accumulate_tile, frame_mask)
    return sums.reshape(len(weights), *frames.shape[1:])


def to_exact_float(values: np.ndarray) -> np.ndarray:
    """The values as float32 if that holds every number of their type, else as float64."""
    fits_float32 = np.can_cast(values.dtype, np.float32)
    return np.asarray(values, np.float32 if fits_float32 else np.float64)


def _get_scratch_buffers(values: int) -> np.ndarray:
    """Return this thread's two buffers, which are reused to avoid page faults."""
    if getattr(_per_thread, "size", 0) < values:
        _per_thread.size, _per_thread.buffers = values, np.empty((2, values), np.float32)
    return _per_thread.buffers


def _iterate_runs(frame_mask: np.ndarray, max_length: int) -> Iterator[slice]:
    """Yield the runs of true values, split into near-equal parts of at most ``max_length``."""
    edges = np.flatnonzero(np.diff(frame_mask, prepend=False, append=False)).tolist()
    for start, stop in zip(edges[::2], edges[1::2], strict=True):
        yield from _split_range(start, stop, -((start - stop) // max_length))


def _split_range(start: int, stop: int, parts: int) -> list[slice]:
    cuts = [start + (stop - start) * part // parts for part in range(parts + 1)]
    return [slice(cuts[part], cuts[part + 1]) for part in range(parts)]


def _run_passes(frames: Frames, passes: list[Pass], description: str) -> None:
    count, height, width = frames.shape
    frame_mask = np.array(
        [np.ones(count, bool) if p.frame_mask is None else p.frame_mask for p in passes]
    )
    whole = any(request.whole for request in passes)
    max_tile_pixels = _WHOLE_TILE_PIXELS if whole else TILE_PIXELS
    parts = max(-(-height * width // max_tile_pixels), min(_MIN_BANDS, height * width // 1024), 1)
    bands = _split_range(0, height, min(height, parts))
    band_pixels = -(-height // len(bands)) * width
    tile_length = min(count, max(1, TILE_VALUES // band_pixels))
    lanes = [bands[part] for part in _split_range(0, len(bands), min(LANES, len(bands)))]

    def process_lane(
        block: np.ndarray,
        start: int,
        visits: list[tuple[slice, Callable[[Tile], None]]],
        advance: Advance,
        lane: int,
    ) -> None:
        scratch = _get_scratch_buffers(tile_length * band_pixels)
        with np.errstate(all="ignore"):
            for rows in lanes[lane]:
                pixels = slice(rows.start * width, rows.stop * width)
                for span, visit in visits:
                    raw = block[span.start - start : span.stop - start, rows]
                    visit(Tile(span, rows, pixels, lane, raw, scratch))
        advance(len(block))

    in_memory = isinstance(frames, np.ndarray)
    needed = frame_mask.sum(axis=0) > 0
    max_length = get_block_length(frames) * (_ARRAY_BLOCKS if in_memory else 1)
    with track_step(description, int(needed.sum()) * len(lanes)) as advance:
        for span in _iterate_runs(needed, count if whole else max_length):
            visits = [
                (slice(span.start + part.start, span.start + part.stop), request.visit)
                for request, pass_mask in zip(passes, frame_mask, strict=True)
                for part in _iterate_runs(pass_mask[span], count if request.whole else tile_length)
            ]
            visits.sort(key=lambda visit: visit[0].start)  # a tile is consumed while it is cached
            block = (
                frames[span]
                if isinstance(frames, np.ndarray)
                else frames.read(span.start, span.stop)
            )
            map_in_threads(
                partial(process_lane, block, span.start, visits, advance), range(len(lanes))
            )
