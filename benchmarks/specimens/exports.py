"""Faults of the camera or its export. Each takes ``(rng, capture)`` and works in place."""

import cv2
import numpy as np
from scipy.spatial import KDTree

from benchmarks.specimens.camera import Capture
from benchmarks.specimens.parts import draw_text, sample_half_plane
from benchmarks.specimens.sampling import choose_item, sample_log_uniform

PALETTES = (cv2.COLORMAP_INFERNO, cv2.COLORMAP_JET, cv2.COLORMAP_TURBO)


def clip_at_saturation(rng, capture: Capture) -> None:
    """Clip at the mean of a hot frame. The truth stays that of the unclipped recording."""
    levels = np.sort(capture.frames[capture.times > 0].mean(axis=(1, 2)))
    limit = levels[int(len(levels) * rng.uniform(0.85, 0.97))]
    np.minimum(capture.frames, limit, out=capture.frames)


def remove_cold_frames(rng, capture: Capture) -> None:
    mask = capture.times > 0
    capture.frames, capture.times = capture.frames[mask], capture.times[mask]
    capture.contrast, capture.noise = capture.contrast[mask], capture.noise[mask]


def rescale_frames(rng, capture: Capture) -> None:
    """Scale each frame's range to 8 bits. The truth stays that of the unscaled recording."""
    frames = np.empty(capture.frames.shape, np.uint8)
    for output, frame in zip(frames, capture.frames, strict=True):
        low, high = frame[~capture.dead_mask].min(), frame[~capture.dead_mask].max()
        output[:] = np.clip((frame - low) * 255 / max(high - low, 1e-3) + 0.5, 0, 255)
    capture.frames = frames


def remove_times(rng, capture: Capture) -> None:
    capture.has_times = False


def remove_times_randomly(rng, capture: Capture) -> None:
    capture.has_times = bool(rng.random() < 0.5)


def drop_frames(rng, capture: Capture) -> None:
    """Set one or two frames after the excitation began to zero."""
    candidates = np.flatnonzero(capture.times > 0)[2:-2]
    indices = rng.choice(candidates, rng.integers(1, 3), replace=False)
    capture.frames[indices], capture.contrast[indices] = 0, 0


def add_shutter_freeze(rng, capture: Capture) -> None:
    """Repeat a frame over 3 to 10% of the recording, then change the offset and fixed pattern."""
    count = len(capture.frames)
    start = rng.integers(np.searchsorted(capture.times, 0) + 4, int(0.8 * count))
    stop = start + max(3, round(count * rng.uniform(0.03, 0.1)))
    for array in (capture.frames, capture.contrast):
        array[start:stop] = array[start - 1]
    _add_offset(rng, capture, stop, rng.uniform(-0.5, 0.5))


def add_offset_step(rng, capture: Capture) -> None:
    """Add a step of 0.3 to 3 K, as after a non-uniformity correction."""
    start = int(len(capture.frames) * rng.uniform(0.05, 0.5))
    _add_offset(rng, capture, start, choose_item(rng, (1, 1, -1)) * sample_log_uniform(rng, 0.3, 3))


def mask_most_pixels(rng, capture: Capture) -> None:
    """Set 60 to 92% of every frame to NaN."""
    mask = sample_half_plane(rng, capture.shape, rng.uniform(0.6, 0.92))
    capture.frames[:, mask] = np.nan
    capture.observable_mask &= ~mask


def overlay_text(rng, capture: Capture) -> None:
    """Burn a caption into every frame, at the recording's hottest level."""
    mask = draw_text(rng, capture.shape, 0.35) > 0.4
    capture.frames[:, mask] = np.percentile(capture.frames, 99.8)
    capture.contrast[:, mask[capture.defect_mask]] = 0


def round_to_whole_degrees(rng, capture: Capture) -> None:
    _quantise_frames(capture, 1.0)


def quantise_export(rng, capture: Capture) -> None:
    """Round to 0.1, 0.25 or 0.5 K, or to 8 bits over the recording's range."""
    if step := choose_item(rng, (0.1, 0.25, 0.5, None)):
        _quantise_frames(capture, step)
    else:
        _convert_to_8_bits(capture, *_get_range(capture, axis=None))


def clip_export(rng, capture: Capture) -> None:
    """Clip to a range that cuts off the hottest 10 to 35% of the frames and the cold end."""
    levels = np.median(capture.frames, axis=(1, 2))
    high = np.quantile(levels[capture.times > 0], rng.uniform(0.65, 0.9))
    low = levels[0] + rng.uniform(-0.1, 0.15) * (high - levels[0])
    _clip_frames(capture, np.array([low]), np.array([high]))


def apply_contrast_stretch(rng, capture: Capture) -> None:
    """Stretch each frame to 8 bits about its mean, or between its 1st and 99th percentiles."""
    if rng.random() < 0.5:
        low, high = np.percentile(capture.frames, (1, 99), axis=(1, 2))
    else:
        _quantise_frames(capture, choose_item(rng, (0.1, 0.5, 1.0)))
        live = capture.frames[:, ~capture.dead_mask]
        half_range = max(rng.uniform(1.5, 3) * np.median(live.std(axis=1)), 0.5)
        low, high = live.mean(axis=1) - half_range, live.mean(axis=1) + half_range
    _convert_to_8_bits(capture, low, high)


def export_false_colour(rng, capture: Capture) -> None:
    """Encode as palette JPEGs, on a fixed or per-frame scale, and decode to palette indices."""
    low, high = _get_range(capture, axis=choose_item(rng, (None, 1)))
    _convert_to_8_bits(capture, low, high)
    palette = cv2.applyColorMap(np.arange(256, dtype=np.uint8), choose_item(rng, PALETTES))
    palette = palette.reshape(256, 3)
    options, tree = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(88, 98))], KDTree(palette)
    errors = np.empty(len(capture.frames))
    for index, frame in enumerate(capture.frames):
        colours = cv2.imdecode(cv2.imencode(".jpg", palette[frame], options)[1], cv2.IMREAD_COLOR)
        decoded = tree.query(colours)[1]
        errors[index] = np.std(decoded - frame)
        frame[:] = decoded
    capture.noise = np.hypot(capture.noise, errors * (high - low) / 255)


def _add_offset(rng, capture: Capture, start: int, offset: float) -> None:
    pattern = rng.standard_normal(capture.shape) + 0.7 * rng.standard_normal(capture.shape[1])
    capture.frames[start:] += offset + 0.5 * capture.exposure.noise * pattern


def _get_range(capture: Capture, axis: int | None) -> tuple[np.ndarray, np.ndarray]:
    live = capture.frames[:, ~capture.dead_mask]
    return np.atleast_1d(live.min(axis=axis)), np.atleast_1d(live.max(axis=axis))


def _quantise_frames(capture: Capture, step: float) -> None:
    capture.frames = np.round(capture.frames / step) * step
    capture.noise = np.hypot(capture.noise, step / 12**0.5)


def _clip_frames(capture: Capture, low: np.ndarray, high: np.ndarray) -> None:
    """Clip frames and contrast. ``low`` and ``high`` hold one value, or one per frame."""
    flawed, limits = capture.frames[:, capture.defect_mask], (low[:, None], high[:, None])
    capture.contrast = np.clip(flawed, *limits) - np.clip(flawed - capture.contrast, *limits)
    capture.contrast[:, capture.dead_mask[capture.defect_mask]] = 0  # these evade the clipping
    np.clip(capture.frames, low[:, None, None], high[:, None, None], out=capture.frames)


def _convert_to_8_bits(capture: Capture, low: np.ndarray, high: np.ndarray) -> None:
    _clip_frames(capture, low, high)
    step = np.maximum(high - low, 1e-3) / 255
    levels = (capture.frames - low[:, None, None]) / step[:, None, None]
    capture.frames = np.clip(levels + 0.5, 0, 255).astype(np.uint8)
    capture.noise = np.hypot(capture.noise, step / 12**0.5)
