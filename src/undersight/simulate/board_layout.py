"""BoardComponent layout and colour image of the simulated control board."""

from functools import cache
from typing import NamedTuple

import numpy as np

BOARD_SIZE_MM = (160.0, 120.0)  # width, height
_PIXELS_PER_MM = 8


class BoardComponent(NamedTuple):
    """``box`` is (x0, y0, x1, y1) in mm from the board's top left corner; ``height`` is in mm."""

    box: tuple[float, float, float, float]
    height: float


# Regions A to H of the MANTRA study, with their published sizes.
COMPONENTS = {
    "rectifier": BoardComponent((62.0, 14.0, 71.0, 23.0), 5.0),
    "fuse 1": BoardComponent((94.0, 20.0, 118.5, 29.0), 9.0),
    "fuse 2": BoardComponent((124.0, 20.0, 148.5, 29.0), 9.0),
    "resistor": BoardComponent((56.0, 62.0, 59.5, 63.5), 0.6),
    "input connector": BoardComponent((14.0, 96.0, 28.0, 108.0), 11.0),
    "output connector": BoardComponent((66.0, 96.0, 84.0, 108.0), 11.0),
    "triac 1": BoardComponent((102.0, 82.0, 114.0, 96.0), 8.0),
    "triac 2": BoardComponent((128.0, 82.0, 140.0, 96.0), 8.0),
}
# Components that warm up independently of the state.
PASSIVE_COMPONENTS = {
    "transformer": BoardComponent((12.0, 14.0, 44.0, 46.0), 24.0),
    "processor": BoardComponent((24.0, 62.0, 44.0, 70.0), 3.0),
    "relay 1": BoardComponent((96.0, 46.0, 116.0, 61.0), 15.0),
    "relay 2": BoardComponent((124.0, 46.0, 144.0, 61.0), 15.0),
}
_BODY_COLOURS = {
    "rectifier": (30, 30, 34),
    "fuse": (176, 186, 190),
    "resistor": (20, 20, 20),
    "input": (40, 90, 190),
    "output": (200, 110, 30),
    "triac": (38, 36, 40),
    "transformer": (150, 44, 40),
    "processor": (26, 26, 30),
    "relay": (222, 190, 60),
}
_SOLDER_COLOUR, _SILKSCREEN_COLOUR = (198, 200, 204), (240, 240, 232)


def board_photo(shape: tuple[int, int] = (960, 1280)) -> np.ndarray:
    """Render the board from directly above, filling the image.

    Parameters
    ----------
    shape : (rows, columns).

    Returns
    -------
    A uint8 RGB image of (rows, columns, 3).

    >>> board_photo((90, 120)).shape
    (90, 120, 3)
    """
    import cv2

    return cv2.resize(render_artwork()[0], shape[::-1], interpolation=cv2.INTER_AREA)


@cache
def render_artwork() -> tuple[np.ndarray, np.ndarray]:
    """Return the board's RGB image and the mask of its bare metal."""
    import cv2

    rng = np.random.default_rng(230)
    size = np.array(BOARD_SIZE_MM) * _PIXELS_PER_MM
    image = np.full((int(size[1]), int(size[0]), 3), (22, 98, 58), np.uint8)

    def draw_pad(point: np.ndarray, radius: int) -> None:
        cv2.circle(image, point.astype(int).tolist(), radius, _SOLDER_COLOUR, -1)
        cv2.circle(image, point.astype(int).tolist(), radius // 3, (30, 34, 30), -1)

    def draw_text(text: str, x: float, y: float, scale: float, colour: tuple[int, ...]) -> None:
        cv2.putText(image, text, (int(x), int(y)), cv2.FONT_HERSHEY_SIMPLEX, scale, colour, 2)

    tracks = []
    for _ in range(130):  # copper tracks bend by 45 degrees
        headings = (2 * rng.integers(4) + np.cumsum(rng.choice([-1, 1], 4))) * np.pi / 4
        steps = rng.uniform(20, 130, (4, 1)) * np.stack([np.cos(headings), np.sin(headings)], 1)
        tracks.append((rng.uniform(0, size) + np.cumsum(steps, axis=0)).astype(np.int32))
        cv2.polylines(image, tracks[-1:], False, (58, 158, 88), int(rng.choice([3, 4, 6, 12])))
    for track in tracks:
        for end in track[[0, -1]]:
            draw_pad(end, int(rng.integers(5, 11)))
    for index in range(90):  # surface-mount components with their pads and designators
        x, y = (int(value) for value in rng.uniform(30, size - 70))
        width, height = ((26, 13), (13, 26))[index % 2]
        cv2.rectangle(image, (x - 3, y - 3), (x + width + 3, y + height + 3), _SOLDER_COLOUR, -1)
        colour = ((24, 24, 26), (170, 130, 80), (60, 70, 150))[index % 3]
        cv2.rectangle(image, (x, y), (x + width, y + height), colour, -1)
        draw_text(f"{'RCD'[index % 3]}{index + 1}", x, y - 8, 0.55, _SILKSCREEN_COLOUR)
    for name, component in (PASSIVE_COMPONENTS | COMPONENTS).items():
        x0, y0, x1, y1 = (round(value * _PIXELS_PER_MM) for value in component.box)
        cv2.rectangle(image, (x0 - 7, y0 - 7), (x1 + 6, y1 + 6), _SILKSCREEN_COLOUR, 2)
        image[y0:y1, x0:x1] = _BODY_COLOURS[name.split()[0]]
        draw_text(name.upper(), x0 - 6, y0 - 14, 0.65, _SILKSCREEN_COLOUR)
        if y1 - y0 > 40:
            draw_text(str(rng.integers(10, 9999)), x0 + 6, y0 + 28, 0.7, (120, 124, 128))
            for x in np.arange(x0 + 16, x1 - 8, 38):
                draw_pad(np.array([x, y1 - 18]), 10)
    for corner in ((4, 4), (156, 4), (4, 116), (156, 116)):
        draw_pad(np.array(corner) * _PIXELS_PER_MM, 22)
    draw_text("GATE CONTROL 230 V  REV C", 760, 925, 0.9, _SILKSCREEN_COLOUR)
    metal = (image == _SOLDER_COLOUR).all(axis=2)
    grain = cv2.GaussianBlur(rng.normal(0, 14, image.shape[:2]), (0, 0), 1.2)
    shaded = cv2.GaussianBlur(image, (0, 0), 0.7) + grain[..., None]
    return shaded.clip(0, 255).astype(np.uint8), metal
