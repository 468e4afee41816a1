"""Simulated 16-bit frames of warm blobs on an uneven background, with their outlines."""

from pathlib import Path

import cv2
import numpy as np

from undersight.io.labels import LabelledImage, Labels, Shape


def make_blob_frame(seed: int, size: tuple[int, int] = (96, 128)) -> tuple[np.ndarray, list[Shape]]:
    """Up to three ellipses for each 96×128 pixels, 4 to 10 times the noise in height."""
    rng = np.random.default_rng(seed)
    y, x = np.mgrid[: size[0], : size[1]] + 0.5
    slopes = rng.uniform(-40, 40, 2)
    frame = rng.uniform(20_000, 40_000) + slopes[0] * y / size[0] + slopes[1] * x / size[1]
    shapes, is_occupied = [], np.zeros(size, bool)
    for _ in range(rng.integers(0, 4, max(1, y.size // (96 * 128))).sum()):
        (row, column), (height, width) = (
            rng.uniform(14, np.subtract(size, 14)),
            rng.uniform(5, 14, 2),
        )
        distance = np.hypot((y - row) / height, (x - column) / width)
        if not is_occupied[distance < 1.3].any():
            is_occupied |= distance < 1
            frame += rng.uniform(40, 100) * cv2.GaussianBlur(1.0 * (distance < 1), (0, 0), 1.2)
            shapes.append(Shape.from_mask("blob", distance < 1))
    return rng.normal(frame, 10).astype(np.uint16), shapes


def write_blobs(directory: Path, seeds: range, size: tuple[int, int] = (96, 128)) -> Labels:
    """A PNG for each seed. The labels are returned, not written."""
    directory.mkdir(parents=True, exist_ok=True)
    images = []
    for seed in seeds:
        frame, shapes = make_blob_frame(seed, size)
        images.append(LabelledImage(directory / f"{seed}.png", shapes, size))
        images[-1].path.write_bytes(cv2.imencode(".png", frame)[1].tobytes())
    return Labels(images)
