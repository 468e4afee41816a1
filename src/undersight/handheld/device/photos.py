"""A flat board from a photo and a file of labels."""

from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from undersight.core.errors import InputError
from undersight.core.outlines import trace_outline
from undersight.handheld.device.model import MAX_PHOTO_SIDE_PX, Device, flat_device
from undersight.io.images import read_colour
from undersight.io.labels import LabelledImage, Shape, read_labels
from undersight.io.names import format_names

_BOARD_LABEL = "board"


def read_board(path: Path, labels: Path, size_mm: tuple[float, float]) -> Device:
    """Read a board's photo and labels; a shape named "board" rectifies the photo."""
    photo = read_colour(path, 2 * MAX_PHOTO_SIDE_PX)
    label_set = read_labels(labels, need_images=False)
    image = _select_labelled_image(path, labels, label_set.images)
    if image.size is not None and tuple(image.size) != photo.shape:
        raise InputError(
            f"{labels}: drawn on an image of {image.size[1]}×{image.size[0]} pixels, "
            f"but {path.name} has {photo.shape[1]}×{photo.shape[0]}"
        )
    borders = [shape for shape in image.shapes if shape.label.strip().casefold() == _BOARD_LABEL]
    shapes = [shape for shape in image.shapes if shape not in borders]
    if not shapes:
        raise InputError(f"{labels}: no component is outlined on {path.name}")
    if len(borders) > 1:
        raise InputError(
            f'{labels}: {len(borders)} shapes are named "{_BOARD_LABEL}", but one may be'
        )
    border = borders[0] if borders else Shape(_BOARD_LABEL, (0, 0, *photo.shape[::-1]))
    scale = np.divide(photo.pixels.shape[1::-1], photo.shape[::-1])
    corners = _find_board_corners(border, labels) * scale

    top, right, bottom, left = np.linalg.norm(corners - np.roll(corners, -1, axis=0), axis=1)
    size = np.maximum(np.rint([top + bottom, left + right]) / 2, 1)
    size = np.rint(size * min(1, MAX_PHOTO_SIDE_PX / size.max())).astype(int)
    rectangle = size * np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
    homography = cv2.getPerspectiveTransform(
        corners.astype(np.float32), rectangle.astype(np.float32)
    )
    centre_to_edge = np.array(
        [[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]]
    )  # from pixel centres to pixel edges
    pixels = cv2.warpPerspective(
        photo.pixels,
        np.linalg.inv(centre_to_edge) @ homography @ centre_to_edge,
        size.tolist(),
        borderMode=cv2.BORDER_REPLICATE,
    )
    rectified = [
        Shape.from_polygons(
            shape.label,
            [
                cv2.perspectiveTransform(part[None] * scale, homography)
                for part in _list_polygons(shape)
            ],
        )
        for shape in shapes
    ]
    device = flat_device(pixels.astype(np.uint8), rectified, size_mm)
    device.warnings += label_set.warnings
    return device


def _select_labelled_image(path: Path, labels: Path, images: list[LabelledImage]) -> LabelledImage:
    named = [image for image in images if image.path.stem.casefold() == path.stem.casefold()]
    if len(named or images) != 1:
        names = format_names(image.path.name for image in images)
        raise InputError(f"{labels}: expected the labels of {path.name} once, but it has {names}")
    return (named or images)[0]


def _list_polygons(shape: Shape) -> list[NDArray]:
    x0, y0, x1, y1 = shape.box
    if shape.polygons:
        return list(shape.polygons)
    if shape.patch is not None and shape.patch.any():
        count, pieces = cv2.connectedComponents(shape.patch.astype(np.uint8))
        return [np.add(trace_outline(pieces == piece), (x0, y0)) for piece in range(1, count)]
    return [np.array([[x0, y0], [x1, y0], [x1, y1], [x0, y1]], float)]


def _find_board_corners(border: Shape, labels: Path) -> NDArray:
    """Return the board's four corners, clockwise from the top left."""
    hull = cv2.convexHull(np.concatenate(_list_polygons(border)).astype(np.float32)).reshape(-1, 2)
    if len(hull) != 4:
        raise InputError(
            f'{labels}: "{_BOARD_LABEL}" has {len(hull)} corners; expected a box or four points'
        )
    offsets = hull - hull.mean(axis=0)
    corners = hull[np.argsort(np.arctan2(offsets[:, 1], offsets[:, 0]))].astype(float)
    sides = np.roll(corners, -1, axis=0) - corners
    return np.roll(corners, -np.argmax(sides[:, 0] / np.linalg.norm(sides, axis=1)), axis=0)
