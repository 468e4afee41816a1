"""Convert a set of false-colour stills to grey levels with one palette.

Matched individually, a dim still and a bright one from the same camera can select different
palettes, and their levels would not be comparable.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from undersight.core.recording import Recording
from undersight.io.formats import photo
from undersight.io.recordings.palettes import LEVELS, Palette, find_palette
from undersight.io.recordings.registry import find_reader

_KERNEL_SIGMA_LEVELS = 5.0
_REFINEMENT_COUNT = 3


def is_plain_image(path: Path) -> bool:
    """Return whether ``path`` is an image file without radiometric data."""
    return path.is_file() and find_reader(path)[1] is photo


def fit_common_palette(paths: Sequence[Path]) -> Palette | None:
    """Return the nearest known palette, adjusted to the images' colours; None if none is RGB."""
    images = [image[::3, ::3, :3] for image in map(photo.decode_image, paths) if _is_rgb(image)]
    if not images:
        return None
    palette = find_palette(images)
    if palette.colours is None or any(image.dtype != np.uint8 for image in images):
        return palette
    pixels = np.concatenate([image.reshape(-1, 3) for image in images]).astype(np.int32)
    keys = np.unique(pixels[:: 1 + len(pixels) // 100_000] @ [65536, 256, 1])
    colours = np.column_stack([keys >> 16, keys >> 8 & 255, keys & 255]).astype(np.uint8)
    # A camera's palette deviates from the known one, so levels would merge at the latter's corners.
    for _ in range(_REFINEMENT_COUNT):
        levels = palette.grey_levels(colours[None])[0]
        is_valid = np.isfinite(levels)
        distances = np.arange(LEVELS)[:, None] - levels[is_valid]
        kernel = np.exp(-0.5 * (distances / _KERNEL_SIGMA_LEVELS) ** 2)
        residuals = colours[is_valid] - palette.colours[levels[is_valid].astype(int)]
        adjusted = palette.colours + kernel @ residuals / (kernel.sum(axis=1, keepdims=True) + 0.5)
        palette = Palette(palette.name, _smooth_colours(adjusted).astype(np.float32))
    return palette


def _smooth_colours(colours: np.ndarray) -> np.ndarray:
    padded = np.pad(colours, ((2, 2), (0, 0)), "reflect", reflect_type="odd")
    return np.lib.stride_tricks.sliding_window_view(padded, 5, axis=0).mean(axis=2)


def _is_rgb(image: np.ndarray) -> bool:
    return image.ndim == 3 and image.shape[2] >= 3


def read_still(path: Path, palette: Palette) -> Recording:
    """Read the image at ``path`` as a one-frame recording in the grey levels of ``palette``."""
    image = photo.decode_image(path)
    if _is_rgb(image):
        image = palette.grey_levels(image[..., :3])
    return Recording(
        image if image.ndim == 2 else image[..., 0],
        unit="grey levels",
        metadata=photo.read_exif_header(path),
        warnings=palette.warnings,
        source=path.name,
    )
