"""Inversion of false-colour palettes to ordered grey levels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

LEVELS = 256


@dataclass(frozen=True)
class PaletteParameters:
    """Thresholds of palette matching. Distances are in the space of `RGB_TO_LUMA_CHROMA`."""

    sample_count: int = 4096  # pixels, over all sample images
    distinct_sample_count: int = 32_768  # pixels searched for distinct colours
    max_grey_chroma: float = 6.0  # compression tints grey pixels up to this
    min_coloured_fraction: float = 0.1
    max_match_distance: float = 14.0  # of 70% of the pixels of a false-colour image
    max_median_distance_per_chroma: float = 0.4
    max_match_distance_per_chroma: float = 0.3  # vivid rainbows differ between makers
    min_overlay_distance: float = 45.0  # a pixel this far from the palette was drawn over the scene


PARAMETERS = PaletteParameters()

# Evenly spaced colours, from cold to hot.
_PALETTE_STOPS = {
    "iron": "00000a 0e0163 40008f 6c00a4 9102a6 b11098 cb2380 df3a5f ef533f fb6d22 ff890a ffa400 "
    "ffbe00 ffd617 ffeb46 fbf993 fffff6",
    "ironbow": "00000a 0d0075 3e0096 6f009e 99009b b50194 c7108a d62763 e4451c ec5d05 f37500 "
    "f98d00 fda900 fec601 fedf1f fff288 fffff6",
    "FLIR rainbow": "000349 001967 003c9a 0056c6 0170df 078cb1 42aa3c 8dc508 d4d602 ead206 fcb711 "
    "ff871e fb2d37 f7194d f9616e ffa795 ffe6cc",
    "high-contrast rainbow": "000000 780078 de01e4 6700bb 00119f 0088c5 00d4cc 008654 1f6400 "
    "85a800 ded700 a96800 7c0102 aa1918 d93536 ea9695 fcf7f7",
    "VarioCAM rainbow": "000011 000067 0021b2 0078e3 00bdc7 16ee5a 68f634 affb15 ddf709 fce400 "
    "fcb300 fc7a00 fc3400 fc0f23 fc48a4 fc98ea fcf6fc",
    "jet": "000080 0000ff 0080ff 00ffff 80ff80 ffff00 ff8000 ff0000 800000",
    "spectrum": "000000 ff00ff 0000ff 00ffff 00ff00 ffff00 ff0000 ffffff",
    "blue to red": "0000ff 00ffff 00ff00 ffff00 ff0000",
}

# Luma and two chroma components. Compression blurs chroma, so it has a lower weight.
RGB_TO_LUMA_CHROMA = np.array(
    [[0.299, 0.587, 0.114], [-0.118, -0.232, 0.35], [0.35, -0.293, -0.057]], np.float32
).T
_MATCH_BATCH_SIZE = 8192


@dataclass
class Palette:
    """The mapping from a recording's colours to grey levels.

    Attributes
    ----------
    colours : (LEVELS, 3) RGB from cold to hot, or None to use luma.
    bar_box : (x0, y0, x1, y1) of the colour bar from which ``colours`` were read, or None.
    """

    name: str
    colours: np.ndarray | None = None
    bar_box: tuple[int, int, int, int] | None = None

    @cached_property
    def _level_cache(self) -> np.ndarray:
        """By 24-bit colour: the level plus one, so that 0 marks a colour not yet matched."""
        return np.zeros(2**24, np.float32)

    @property
    def warnings(self) -> list[str]:
        """What the user must know about the resulting grey levels."""
        if self.colours is not None:
            return [
                f"False colour ({self.name}) was turned back into grey levels. They are ordered "
                "like temperatures but are not °C, and the scale may change between frames."
            ]
        if self.name == "none":
            return ["The colours match no thermal palette, so their brightness was used."]
        return []

    def grey_levels(self, image: np.ndarray) -> np.ndarray:
        """Convert (rows, columns, 3) RGB to (rows, columns) float32. Overlays become NaN.

        A palette gives 0 to 255. Luma keeps the range of ``image``, including 16 bits.
        """
        if self.colours is None:
            return (image @ RGB_TO_LUMA_CHROMA[:, 0].astype(np.float64)).astype(np.float32)
        red, green, blue = np.moveaxis(convert_to_uint8(image), 2, 0)
        keys = red.astype(np.uint32) << 16 | green.astype(np.uint32) << 8 | blue
        levels = self._level_cache.take(keys)
        if (new_keys := np.unique(keys[levels == 0])).size:
            for batch in np.array_split(new_keys, 1 + len(new_keys) // _MATCH_BATCH_SIZE):
                colours = np.stack([batch >> 16, batch >> 8 & 255, batch & 255], axis=1)
                nearest, distances = find_nearest_levels(colours, self.colours)
                is_overlay = distances > PARAMETERS.min_overlay_distance
                self._level_cache[batch] = np.where(is_overlay, np.nan, nearest + 1)
            levels = self._level_cache.take(keys)
        return levels - 1


def find_palette(images: Sequence[np.ndarray], candidates: Sequence[Palette] = ()) -> Palette:
    """Find the one palette of several (rows, columns, 3) RGB images of a recording.

    Parameters
    ----------
    images : samples from all over the recording.
    candidates : palettes that are preferred to the built-in ones if they fit nearly as well.

    Returns
    -------
    The best match, or a palette without colours named "grey" or "none".

    Examples
    --------
    >>> ramp = np.array([[[0, 0, 255], [0, 255, 255], [0, 255, 0], [255, 255, 0], [255, 0, 0]]])
    >>> find_palette([ramp.astype(np.uint8)]).grey_levels(ramp.astype(np.uint8))
    array([[  0.,  64., 127., 191., 255.]], dtype=float32)
    """
    sample = _sample_pixels(images, PARAMETERS.sample_count)
    chroma = _compute_chroma(sample)
    # Margins, scales and text are grey, and carry no information about the palette.
    is_coloured = chroma > PARAMETERS.max_grey_chroma
    if is_coloured.mean() < PARAMETERS.min_coloured_fraction:
        return Palette("grey")
    coloured, median_chroma = sample[is_coloured], np.median(chroma[is_coloured])
    # Palettes that agree on the dominant colours differ in the small, hottest area. Each distinct
    # colour that a palette misses therefore adds to its cost, whatever the colour's area.
    distinct = _find_distinct_colours(images)

    def compute_cost(colours: np.ndarray) -> float:
        limit, tolerance = PARAMETERS.min_overlay_distance, PARAMETERS.max_match_distance
        area_cost = np.minimum(find_nearest_levels(coloured[::2], colours)[1], limit).mean()
        misses = find_nearest_levels(distinct, colours)[1].clip(tolerance, limit) - tolerance
        return float(area_cost + misses.sum() / max(len(misses), 1))

    def is_match(colours: np.ndarray) -> bool:
        # The pale colours of an ordinary photo can lie near a palette's black or white end.
        median, upper = np.quantile(find_nearest_levels(coloured, colours)[1], [0.5, 0.7])
        max_upper = PARAMETERS.max_match_distance_per_chroma * median_chroma
        is_close = median < PARAMETERS.max_median_distance_per_chroma * median_chroma
        return bool(is_close and upper < max(PARAMETERS.max_match_distance, max_upper))

    costs = [compute_cost(colours) for _, colours in _build_known_palettes()]
    for candidate in candidates:
        assert candidate.colours is not None
        max_cost = min(costs) + PARAMETERS.max_grey_chroma  # a bar has compression noise
        if compute_cost(candidate.colours) <= max_cost and is_match(candidate.colours):
            return candidate
    name, colours = _build_known_palettes()[int(np.argmin(costs))]
    return Palette(name, colours) if is_match(colours) else Palette("none")


def _sample_pixels(images: Sequence[np.ndarray], count: int) -> np.ndarray:
    rng, size = np.random.default_rng(0), count // len(images)
    positions = (rng.integers(image.shape[0] * image.shape[1], size=size) for image in images)
    return np.concatenate(
        [
            convert_to_uint8(image[np.divmod(indices, image.shape[1])])
            for image, indices in zip(images, positions, strict=True)
        ]
    )


def _compute_chroma(colours: np.ndarray) -> np.ndarray:
    return np.linalg.norm(colours @ RGB_TO_LUMA_CHROMA[:, 1:], axis=1)


def _find_distinct_colours(images: Sequence[np.ndarray]) -> np.ndarray:
    """Return one non-grey pixel of each repeatedly occupied cell of a 16×16×16 RGB grid."""
    sample = _sample_pixels(images, PARAMETERS.distinct_sample_count)
    sample = sample[_compute_chroma(sample) > PARAMETERS.max_grey_chroma]
    cells = (sample >> 4) @ np.array([256, 16, 1])
    _, first_indices, counts = np.unique(cells, return_index=True, return_counts=True)
    return sample[first_indices[counts > 2]]


def convert_to_uint8(image: np.ndarray) -> np.ndarray:
    """Keep the upper byte of 16-bit colours."""
    return (image >> 8).astype(np.uint8) if image.dtype == np.uint16 else image


def find_nearest_levels(colours: np.ndarray, palette: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the nearest level of ``palette`` for each of the ``colours``, and its distance."""
    points, curve = colours.astype(np.float32) @ RGB_TO_LUMA_CHROMA, palette @ RGB_TO_LUMA_CHROMA
    levels = (points @ (-2 * curve.T) + (curve**2).sum(axis=1)).argmin(axis=1)
    return levels, np.linalg.norm(points - curve[levels], axis=1)


def resample_colours(stops: np.ndarray) -> np.ndarray:
    """Interpolate evenly spaced RGB ``stops`` to (LEVELS, 3) float32."""
    positions = np.linspace(0, len(stops) - 1, LEVELS)
    channels = [np.interp(positions, np.arange(len(stops)), channel) for channel in stops.T]
    return np.stack(channels, axis=1).astype(np.float32)


def _iter_palette_stops() -> Iterator[tuple[str, np.ndarray]]:
    import cv2

    for name, stops in _PALETTE_STOPS.items():
        yield name, np.frombuffer(bytes.fromhex(stops), np.uint8).reshape(-1, 3)
    for name in ("turbo", "inferno", "magma", "plasma", "viridis", "parula", "hot", "rainbow"):
        ramp = np.arange(LEVELS, dtype=np.uint8)
        colours = cv2.applyColorMap(ramp, getattr(cv2, f"COLORMAP_{name.upper()}"))
        colours = colours.reshape(-1, 3)[:, ::-1]
        yield name, colours[::-1] if name == "rainbow" else colours  # OpenCV's starts at red
    # Matplotlib's variants, from their formulas: importing it takes longer than reading an image.
    x = np.linspace(0, 1, LEVELS)
    rainbow = np.c_[abs(2 * x - 0.5), np.sin(np.pi * x), np.cos(np.pi * x / 2)]
    hot = np.c_[0.0416 + x * 2.625, (x - 0.365) * 2.625, (x - 0.746) * 3.937]
    jet = np.c_[
        np.interp(x, [0.35, 0.66, 0.89, 1], [0, 1, 1, 0.5]),
        np.interp(x, [0.125, 0.375, 0.64, 0.91], [0, 1, 1, 0]),
        np.interp(x, [0, 0.11, 0.34, 0.65], [0.5, 1, 1, 0]),
    ]
    for name, colours in (("rainbow", rainbow), ("hot", hot), ("jet", jet)):
        yield name, 255 * colours.clip(0, 1)


@cache
def _build_known_palettes() -> list[tuple[str, np.ndarray]]:
    palettes = []
    for name, stops in _iter_palette_stops():
        colours = resample_colours(stops)
        # Cameras often leave their images in the limited range of video, 16 to 235.
        palettes += [(name, colours), (name, 16 + colours * np.float32(219 / 255))]
    return palettes
