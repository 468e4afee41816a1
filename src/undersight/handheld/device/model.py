"""The device model: a mesh with named components, or a flat board from one photo."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from undersight.core.errors import InputError, LimitError
from undersight.io.labels.types import Shape

MESH_SUFFIXES = (".obj", ".ply", ".stl")
MAX_FACES = 2_000_000
MAX_PHOTO_SIDE_PX = 1600  # larger photos are downscaled
_MAX_ASPECT_RATIO_ERROR = 1.15  # between a photo and its board
_MIN_PHOTO_SIDE_PX, _MAX_BOARD_SIDE_MM = 32, 1e5


@dataclass(eq=False)
class Device:
    """A surface in mm, whose faces belong to named components.

    `vertices` is (n, 3) and `faces` (m, 3). `face_components` gives each face's index into
    `component_names`, or -1 for a face of no component. A mesh may have `face_colours`, (m, 3)
    uint8 RGB. A flat board has its `photo` and its `size_mm`, (width, height): it lies in z = 0,
    with the photo's top left corner at the origin, x along the photo's top and y down its side.
    """

    vertices: NDArray[np.float64]
    faces: NDArray[np.int32]
    face_components: NDArray[np.int32]
    component_names: list[str]
    photo: NDArray[np.uint8] | None = None
    size_mm: tuple[float, float] | None = None
    face_colours: NDArray[np.uint8] | None = None
    warnings: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.vertices = np.asarray(self.vertices, np.float64)
        self.faces = np.asarray(self.faces, np.int32)
        self.face_components = np.asarray(self.face_components, np.int32)
        if self.vertices.shape[1:] != (3,) or not np.isfinite(self.vertices).all():
            raise InputError("vertices: expected (n, 3) finite numbers")
        if self.faces.shape[1:] != (3,) or not len(self.faces):
            raise InputError(f"faces: expected (m, 3) with m > 0, but got {self.faces.shape}")
        if len(self.faces) > MAX_FACES:
            raise LimitError(f"{len(self.faces):,} faces, but the limit is {MAX_FACES:,}")
        if self.faces.min() < 0 or self.faces.max() >= len(self.vertices):
            raise InputError(f"faces: expected indices from 0 to {len(self.vertices) - 1}")
        labels, count = self.face_components, len(self.component_names)
        if labels.shape != (len(self.faces),) or labels.min() < -1 or labels.max() >= count:
            raise InputError(
                f"face_components: expected one index per face, from -1 to {count - 1}"
            )
        if np.count_nonzero(np.ptp(self.vertices, axis=0)) < 2:
            raise InputError("vertices: they lie on one line, so the device has no surface")

    @cached_property
    def centre(self) -> NDArray[np.float64]:
        """The centre of the bounding box."""
        return (self.vertices.min(axis=0) + self.vertices.max(axis=0)) / 2

    @cached_property
    def radius(self) -> float:
        """The largest distance from `centre`, in mm."""
        return float(np.linalg.norm(self.vertices - self.centre, axis=1).max())


def validate_board_size(size_mm: Sequence[float]) -> tuple[float, float]:
    """Return (width, height); raise InputError unless both are from 1 to 100,000 mm."""
    if np.shape(size_mm) != (2,) or not all(
        1 <= length <= _MAX_BOARD_SIDE_MM for length in size_mm
    ):
        raise InputError(f"size: expected width and height from 1 to 100,000 mm, but got {size_mm}")
    return float(size_mm[0]), float(size_mm[1])


def flat_device(
    photo: NDArray[np.uint8], shapes: Sequence[Shape], size_mm: Sequence[float]
) -> Device:
    """Build a flat board.

    Parameters
    ----------
    photo : a frontal uint8 RGB photo that spans exactly the board.
    shapes : the components, in the photo's pixels. Shapes of one name form one component; where
        two overlap, the smaller wins.
    size_mm : the board's (width, height).

    Returns
    -------
    The device, in the plane z = 0.

    Raises
    ------
    InputError : if `photo` and `size_mm` differ in aspect ratio, or a component has no area.

    Examples
    --------
    >>> fuse = Shape("fuse", (10, 10, 30, 20))
    >>> board = flat_device(np.zeros((50, 80, 3), np.uint8), [fuse], (160, 100))
    >>> corners = board.vertices[board.faces[board.face_components == 0]].reshape(-1, 3)
    >>> corners.min(axis=0).tolist(), corners.max(axis=0).tolist()
    ([20.0, 20.0, 0.0], [60.0, 40.0, 0.0])
    """
    photo, (width, height) = np.asarray(photo), validate_board_size(size_mm)
    if (
        photo.dtype != np.uint8
        or photo.shape[2:] != (3,)
        or min(photo.shape[:2]) < _MIN_PHOTO_SIDE_PX
    ):
        raise InputError(
            f"photo: expected uint8 RGB of at least {_MIN_PHOTO_SIDE_PX} pixels per side, "
            f"but got {photo.dtype} of {photo.shape}"
        )
    rows, columns = photo.shape[:2]
    if (
        not 1 / _MAX_ASPECT_RATIO_ERROR
        < (columns / rows) / (width / height)
        < _MAX_ASPECT_RATIO_ERROR
    ):
        raise InputError(
            f"size: the board is {width:g}×{height:g} mm, but its photo is {columns}×{rows} "
            'pixels. Give the width first, and crop the photo to the board or outline it as "board"'
        )
    names = list(dict.fromkeys(shape.label for shape in shapes))
    labels = np.full((rows, columns), -1, np.int32)
    crops = [(names.index(shape.label), *shape.crop(labels.shape)) for shape in shapes]
    for label, window, pixels in sorted(crops, key=lambda crop: -crop[2].sum()):
        labels[window][pixels] = label
    boxes = _tile_rectangles(labels)
    if missing := [name for index, name in enumerate(names) if index not in boxes[:, 4]]:
        raise InputError(f"the outline of {missing[0]!r} lies off the board or wholly under others")
    vertices = np.zeros((4 * len(boxes), 3))
    vertices[:, :2] = boxes[:, [0, 1, 0, 3, 2, 3, 2, 1]].reshape(-1, 2)
    vertices[:, :2] *= width / columns, height / rows
    faces = (4 * np.arange(len(boxes))[:, None] + [0, 1, 2, 0, 2, 3]).reshape(-1, 3)
    return Device(vertices, faces, boxes[:, 4].repeat(2), names, photo, (width, height))


def _tile_rectangles(labels: NDArray[np.int32]) -> NDArray[np.int32]:
    """Tile an image with rectangles of one value each: rows of (x0, y0, x1, y1, value)."""
    rows, columns = labels.shape
    rectangles, open_runs = [], dict[tuple[int, int, int], int]()
    changes = np.flatnonzero((labels[1:] != labels[:-1]).any(axis=1)) + 1
    for y in [0, *changes.tolist(), rows]:
        runs = {}
        if y < rows:
            edges = [0, *(np.flatnonzero(np.diff(labels[y])) + 1).tolist(), columns]
            for run in zip(edges, edges[1:], labels[y, edges[:-1]].tolist(), strict=False):
                runs[run] = open_runs.pop(run, y)
        rectangles += [(x0, top, x1, y, value) for (x0, x1, value), top in open_runs.items()]
        open_runs = runs
    return np.array(rectangles, np.int32)
