"""PNG previews to annotate, for recordings that labelling tools cannot open."""

import io
from pathlib import Path

import numpy as np

from undersight.io.recordings.image_frames import sample_frame_indices
from undersight.io.recordings.loader import read

_SAMPLED_FRAME_COUNT = 12
_DISPLAY_PERCENTILES = (0.1, 99.9)


def render_preview(path: Path) -> bytes:
    """Return a PNG of the sampled frame whose difference from the first frame varies most."""
    frames = read(path).frames
    first_frame = np.asarray(frames[0], np.float32)
    indices = sample_frame_indices(len(frames), _SAMPLED_FRAME_COUNT)
    differences = (frames[index] - first_frame for index in indices)
    best = max(differences, key=lambda difference: np.nan_to_num(difference).std())
    return encode_png(best if np.nan_to_num(best).any() else first_frame)


def encode_png(values: np.ndarray) -> bytes:
    """Encode (rows, columns) as an 8-bit grey PNG, with percentile contrast stretching."""
    from PIL import Image

    finite = values[np.isfinite(values)]
    low, high = np.percentile(finite, _DISPLAY_PERCENTILES) if finite.size else (0, 1)
    normalized = np.nan_to_num((values - low) / (high - low or 1)).clip(0, 1)
    buffer = io.BytesIO()
    Image.fromarray(np.uint8(np.round(normalized * 255))).save(buffer, "PNG")
    return buffer.getvalue()
