"""Draw the images with the worst errors, with the detections over the labels."""

from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
import numpy as np

from undersight.core.result import Figure
from undersight.io.images import downscale_image
from undersight.io.labels import Shape, shapes
from undersight.io.names import format_names
from undersight.metrics.detection_cases import DetectionCase, ShapePair, classify_pair

MAX_FIGURE_COUNT = 9
SECTION = "Worst errors (labels in blue; detections in white if correct, else in orange)"
_SIDE_PX = 480
_MAX_CAPTION_ERRORS = 4
_LABEL_COLOUR, _CORRECT_COLOUR, _ERROR_COLOUR = (60, 170, 255), (255, 255, 255), (255, 140, 0)


def draw_worst_errors(
    cases: Sequence[DetectionCase], read_image: Callable[[Path], np.ndarray]
) -> list[Figure]:
    """Return one figure for each of the worst images. ``read_image`` returns uint8 RGB."""
    worst = sorted((case for case in cases if case.error_score), key=lambda case: -case.error_score)
    return [
        Figure(
            SECTION,
            case.path.name,
            _draw_case(case, read_image(case.path)),
            format_names(filter(None, map(_describe_error, case.pairs)), _MAX_CAPTION_ERRORS),
        )
        for case in worst[:MAX_FIGURE_COUNT]
    ]


def _draw_case(case: DetectionCase, pixels: np.ndarray) -> np.ndarray:
    scale = _SIDE_PX / max(case.size)
    rows, columns = (max(1, round(length * scale)) for length in case.size)
    canvas = cv2.resize(downscale_image(pixels, _SIDE_PX), (columns, rows))

    def draw_shape(shape: Shape, colour: tuple[int, int, int], width: int) -> None:
        rings = [np.int32(np.round(ring * scale - 0.5)) for ring in shapes.to_polygons(shape)]
        for stroke, thickness in (((0, 0, 0), width + 2), (colour, width)):
            cv2.polylines(canvas, rings, True, stroke, thickness, cv2.LINE_AA)  # type: ignore[arg-type]

    for true, _ in case.pairs:
        if true:
            draw_shape(true, _LABEL_COLOUR, 2)
    for pair in case.pairs:
        if pair[1]:
            draw_shape(
                pair[1], _CORRECT_COLOUR if classify_pair(pair) == "right" else _ERROR_COLOUR, 1
            )
    return canvas


def _describe_error(pair: ShapePair) -> str:
    true, detection = pair
    if detection is None:
        return f"missed {true.label}" if true else ""
    score = "" if detection.score is None else f" ({detection.score:.2f})"
    if true is None:
        return f"false {detection.label}{score}"
    return "" if true.label == detection.label else f"{true.label} called {detection.label}{score}"
