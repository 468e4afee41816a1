"""Compress a recording, in one read, to a few small images and a temporal basis."""

import hashlib
from dataclasses import dataclass, field

import cv2
import numpy as np

from undersight.condition.preprocessing.view_alignment import estimate_pixel_noise
from undersight.core.errors import InputError
from undersight.core.frames import Frames, iter_blocks
from undersight.core.parallel import map_in_threads
from undersight.core.recording import Recording
from undersight.preprocess.bad_pixels import find_dead_pixels

_BINS_PER_CHUNK = 12


@dataclass(frozen=True)
class CompressionParameters:
    """Sizes and thresholds of `compress_recording`."""

    max_pixel_count: int = 30_000  # larger frames are halved until they fit
    min_side_px: int = 8
    min_side_to_halve_px: int = 32
    max_bin_count: int = 128  # longer recordings are averaged in time
    rank: int = 8  # heating curves are smooth, so further components hold only noise
    max_pixel_gap_fraction: float = 0.25  # of the duration; a pixel with a longer gap is hidden
    max_frame_gap_fraction: float = 0.5
    max_hidden_fraction: float = 0.95
    min_noisy_pixel_fraction: float = 0.9  # that change between frames, if there is sensor noise
    dead_pixel_change_ratio: float = 2.0  # to the neighbourhood's median change
    dead_pixel_change_sigmas: float = 4.0


_PARAMS = CompressionParameters()


@dataclass(eq=False)
class LowRankRecording:
    """A recording whose frames are approximately ``layers[0] + basis @ layers[1:]``.

    Attributes
    ----------
    shape : (rows, columns) of the original frames.
    times : seconds if ``fps`` is known, else frame numbers.
    basis : (time bins, rank).
    layers : (1 + rank, rows, columns) float32, NaN where hidden. A still has one layer.
    digest : equal for copies of a recording.
    """

    name: str
    shape: tuple[int, int]
    unit: str
    fps: float | None
    times: np.ndarray
    basis: np.ndarray
    layers: np.ndarray
    digest: str
    pixel_size: float | None = None
    is_simulated: bool = False
    warnings: list[str] = field(default_factory=list)

    @property
    def is_still(self) -> bool:
        return len(self.times) == 1


def count_halvings(shape: tuple[int, ...]) -> int:
    """Return how many times `compress_recording` halves frames of (rows, columns).

    >>> count_halvings((480, 640)), count_halvings((120, 160))
    (2, 0)
    """
    count = 0
    while (shape[0] >> count) * (shape[1] >> count) > _PARAMS.max_pixel_count:
        if min(shape) >> count < _PARAMS.min_side_to_halve_px:
            break
        count += 1
    return count


def bin_pixels(image: np.ndarray, halving_count: int) -> np.ndarray:
    """Return the float32 means of the finite pixels in blocks ``2**halving_count`` pixels wide."""
    rows, columns = (length >> halving_count << halving_count for length in image.shape)
    image = np.asarray(image[:rows, :columns], np.float32)
    binned = _downscale_by_halving(image, halving_count)
    if np.isfinite(binned).all():
        return binned
    is_finite = np.isfinite(image)
    sums = _downscale_by_halving(np.where(is_finite, image, 0), halving_count)
    with np.errstate(invalid="ignore"):
        return sums / _downscale_by_halving(is_finite.astype(np.float32), halving_count)


def _downscale_by_halving(image: np.ndarray, halving_count: int) -> np.ndarray:
    for _ in range(halving_count):  # OpenCV has a fast path for a factor of 2
        size = image.shape[1] // 2, image.shape[0] // 2
        image = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    return image


def compress_recording(recording: Recording) -> LowRankRecording:
    """Read ``recording`` once, block by block, and return its low-rank approximation.

    Raises
    ------
    InputError : the frames are too small, or mostly empty or repeated.
    """
    frame_count, rows, columns = recording.frames.shape
    if min(rows, columns) < _PARAMS.min_side_px:
        raise InputError(
            f"{recording.source}: frames of {columns}×{rows} pixels are too small; "
            f"each side needs at least {_PARAMS.min_side_px}"
        )
    frames, times = _bin_frames(recording)
    values = frames.reshape(len(frames), -1)
    digest = hashlib.sha256(values[[0, len(values) // 2, -1]].tobytes()).hexdigest()[:16]
    is_hidden, is_complete = np.zeros(values.shape[1], bool), np.isfinite(values.sum())
    is_usable = ~_find_repeated_frames(values) & (is_complete or np.isfinite(values).any(axis=1))
    if is_usable.any() and not is_usable.all():
        _check_frame_gaps(recording.source, times, is_usable)
        values, times = values[is_usable], times[is_usable]
    if not is_complete:
        is_hidden = _interpolate_gaps(values, times) if is_usable.any() else ~is_hidden
    if is_hidden.mean() > _PARAMS.max_hidden_fraction or (frame_count > 1 and len(times) < 2):
        raise InputError(f"{recording.source}: almost none of its pixels has a finite value")

    mean = values.mean(axis=0)
    values -= mean
    rank = min(_PARAMS.rank, len(values) - 1)
    basis = np.linalg.eigh((values @ values.T).astype(float))[1][:, ::-1][:, :rank]
    layers = np.vstack([mean, basis.T.astype(np.float32) @ values])
    layers[:, is_hidden] = np.nan
    layers = layers.reshape(-1, *frames.shape[1:])
    _interpolate_dead_pixels(layers, recording.frames)
    return LowRankRecording(
        recording.source,
        (rows, columns),
        recording.unit,
        recording.fps,
        times - times[0],
        basis,
        layers,
        digest,
        recording.pixel_size,
        bool(recording.metadata.get("simulated")),
        list(recording.warnings),
    )


def _bin_frames(recording: Recording) -> tuple[np.ndarray, np.ndarray]:
    """Return the frames averaged in space and time, and the time of each bin."""
    frame_count, rows, columns = recording.frames.shape
    halving_count = count_halvings((rows, columns))
    frames_per_bin = -(-frame_count // _PARAMS.max_bin_count)
    bins = np.arange(frame_count) // frames_per_bin
    counts = np.bincount(bins)
    sums = np.zeros((len(counts), rows >> halving_count, columns >> halving_count), np.float32)
    for span, block in iter_blocks(recording.frames):

        def add_frames(
            chunk: np.ndarray, offset: int = span.start, block: np.ndarray = block
        ) -> None:
            for index in chunk:
                sums[bins[index]] += bin_pixels(block[index - offset], halving_count)

        # Chunks end at bin boundaries, so that no two threads add to the same image.
        indices = np.arange(span.start, span.stop)
        chunks = np.split(indices, np.flatnonzero(np.diff(bins[span] // _BINS_PER_CHUNK)) + 1)
        map_in_threads(add_frames, chunks if halving_count else [indices])
    if frames_per_bin > 1:
        sums /= counts[:, None, None]
    times = np.arange(frame_count) if recording.fps is None else recording.times
    return sums, np.bincount(bins, times) / counts


def _interpolate_dead_pixels(layers: np.ndarray, frames: Frames) -> None:
    """Replace stuck pixels in place. They do not move with the view, and resemble hot spots."""
    is_finite = np.isfinite(layers[0])
    median = np.median(layers[0][is_finite][::7])
    is_dead = find_dead_pixels(np.where(is_finite, layers[0], median)) & is_finite
    if is_dead.any() and len(layers) > 1:  # a tiny component heats more than its neighbourhood
        change = np.nan_to_num(np.abs(layers[1]))
        margin = _PARAMS.dead_pixel_change_sigmas * estimate_pixel_noise(layers[1])
        is_dead &= change <= _PARAMS.dead_pixel_change_ratio * cv2.medianBlur(change, 3) + margin
    if is_dead.any() and (halving_count := count_halvings(frames.shape[1:])):
        # At full resolution, a component is several pixels wide.
        is_dead &= bin_pixels(find_dead_pixels(frames[len(frames) // 2]), halving_count) > 0
    if is_dead.any():
        for layer, fill_value in zip(layers, [median] + [0] * _PARAMS.rank, strict=False):
            filled = np.where(is_finite, layer, np.float32(fill_value))
            layer[is_dead] = cv2.medianBlur(filled, 3)[is_dead]


def _find_repeated_frames(values: np.ndarray) -> np.ndarray:
    """Return which frames equal their predecessor, as when a camera or a tracker stalls."""
    sample = np.nan_to_num(values[:, :: 1 + values.shape[1] // 1000])
    changed = (np.diff(sample, axis=0) != 0).mean(axis=1)
    # Without sensor noise, a steady device gives equal frames too.
    min_changed = _PARAMS.min_noisy_pixel_fraction * (sample != 0).mean()
    has_noise = changed.any() and np.quantile(changed[changed > 0], 0.1) > min_changed
    return np.r_[False, (changed == 0) & has_noise]


def _check_frame_gaps(name: str, times: np.ndarray, is_usable: np.ndarray) -> None:
    indices = np.flatnonzero(is_usable)
    gap_fraction = max(np.diff(times[indices])[np.diff(indices) > 1], default=0) / np.ptp(times)
    if gap_fraction > _PARAMS.max_frame_gap_fraction:
        raise InputError(
            f"{name}: consecutive empty or repeated frames span {gap_fraction:.0%} of its "
            f"duration, but the limit is {_PARAMS.max_frame_gap_fraction:.0%}"
        )


def _interpolate_gaps(values: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Fill short NaN gaps of (frames, pixels) in place. Zero and return the other pixels."""
    is_finite = np.isfinite(values)
    is_hidden = ~is_finite.any(axis=0)
    incomplete = np.flatnonzero(~is_finite.all(axis=0) & ~is_hidden)
    is_finite, columns, last = is_finite[:, incomplete], values[:, incomplete], len(values) - 1
    index = np.arange(len(values))[:, None]
    before = np.maximum.accumulate(np.where(is_finite, index, -1))
    after = np.minimum.accumulate(np.where(is_finite, index, last + 1)[::-1])[::-1]
    gaps = times[after.clip(max=last)] - times[before.clip(0)]
    # At either end the nearest value is repeated, which is less accurate than interpolation.
    gaps *= np.where((before < 0) | (after > last), 3, 1)
    is_hidden[incomplete] = gaps.max(axis=0) > _PARAMS.max_pixel_gap_fraction * np.ptp(times)
    before, after = np.where(before < 0, after, before), np.where(after > last, before, after)
    fraction = (times[:, None] - times[before]) / np.maximum(times[after] - times[before], 1e-12)
    start, end = (np.take_along_axis(columns, indices, axis=0) for indices in (before, after))
    values[:, incomplete] = start + fraction.clip(0, 1) * (end - start)
    values[:, is_hidden] = 0
    return is_hidden
