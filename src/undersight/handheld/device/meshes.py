"""A device from OBJ, PLY and STL files."""

import io
import re
from itertools import pairwise
from operator import mul, sub
from pathlib import Path
from typing import NamedTuple

import numpy as np
import trimesh
from numpy.typing import NDArray

from undersight.core.errors import FormatError, InputError, LimitError
from undersight.handheld.device.model import MAX_FACES, MESH_SUFFIXES, Device
from undersight.io.errors import translate_decode_errors
from undersight.io.names import format_names, make_natural_sort_key
from undersight.io.recordings.frame_files import IGNORED_FILES
from undersight.io.tables import read_sheet
from undersight.io.text import decode_text, parse_decimal

_MM_PER_UNIT = {"mm": 1.0, "cm": 10.0, "m": 1000.0, "in": 25.4}
MAX_MESH_BYTES = 2**28
_PLAUSIBLE_EXTENT_MM = (20, 5000)  # outside this range, the unit must be given
_BOX_COLUMNS = [[f"{axis}{end}", f"{axis}{token}", f"{axis}_{token}", f"{axis} {token}"]
                for end, token in enumerate(("min", "max")) for axis in "xyz"]  # fmt: skip


class _MeshPart(NamedTuple):
    name: str
    vertices: NDArray
    faces: NDArray
    colours: NDArray | None


def read_mesh(path: Path, labels: Path | None, unit: str | None) -> Device:
    """Read a mesh file or directory; the files, or a table of boxes, define the components."""
    if unit is not None and unit.casefold() not in _MM_PER_UNIT:
        raise InputError(f"unit must be one of {', '.join(_MM_PER_UNIT)}, but got {unit!r}")
    parts = _read_directory(path) if path.is_dir() else _read_file(path)
    if (count := sum(len(part.faces) for part in parts)) > MAX_FACES:
        raise LimitError(f"{path}: {count:,} faces, but the limit is {MAX_FACES:,}; simplify it")
    starts = np.cumsum([0, *(len(part.vertices) for part in parts)])
    vertices = np.concatenate([part.vertices for part in parts])
    faces = np.concatenate([part.faces + start for part, start in zip(parts, starts, strict=False)])
    names = list(dict.fromkeys(part.name for part in parts))
    face_components = np.concatenate(
        [np.full(len(part.faces), names.index(part.name)) for part in parts]
    )
    part_colours = [part.colours for part in parts if part.colours is not None]
    colours = np.concatenate(part_colours) if len(part_colours) == len(parts) else None
    if labels is not None:
        names, boxes = _read_boxes(labels)
        vertices, faces, origins = _subdivide_faces(vertices, faces, boxes)
        colours = None if colours is None else colours[origins]
        face_components = _assign_components(vertices[faces].mean(axis=1), names, boxes, labels)
        names = list(dict.fromkeys(names))

    extent, warnings = np.ptp(vertices, axis=0), []
    size = "×".join(f"{length:.4g}" for length in extent)
    if unit is None:
        if not _PLAUSIBLE_EXTENT_MM[0] <= extent.max() <= _PLAUSIBLE_EXTENT_MM[1]:
            raise InputError(
                f"{path}: the mesh measures {size} and states no unit; "
                f"give its unit: {', '.join(_MM_PER_UNIT)}"
            )
        warnings.append(
            f"{path.name} was assumed to be in mm, which makes it {size} mm. "
            "If that is wrong, so is every temperature: give its unit."
        )
    vertices = vertices * _MM_PER_UNIT[(unit or "mm").casefold()]
    return Device(vertices, faces, face_components, names, face_colours=colours, warnings=warnings)


def _read_directory(directory: Path) -> list[_MeshPart]:
    files = [
        file
        for file in sorted(directory.iterdir(), key=lambda file: make_natural_sort_key(file.name))
        if file.suffix.lower() in MESH_SUFFIXES and not IGNORED_FILES.fullmatch(file.name)
    ]
    if not files:
        raise InputError(f"{directory} holds no meshes (OBJ, PLY or STL)")
    return [part._replace(name=file.stem) for file in files for part in _read_file(file)]


def _read_file(path: Path) -> list[_MeshPart]:
    kind = path.suffix.lower()[1:]
    if path.stat().st_size > MAX_MESH_BYTES:
        raise LimitError(f"{path}: a mesh may have {MAX_MESH_BYTES // 2**20} MiB at most")
    with translate_decode_errors(path, kind.upper()):
        content = path.read_bytes()
        parts = _parse_obj(content, path.stem) if kind == "obj" else _parse_solids(content, path)
        parts = [_drop_unused_vertices(part) for part in parts if len(part.faces)]
    if not parts:
        raise FormatError(path, "it has no faces; a cloud of points must be meshed first")
    if not all(np.isfinite(part.vertices).all() for part in parts):
        raise FormatError(path, "some vertices are not finite numbers")
    return parts


def _drop_unused_vertices(part: _MeshPart) -> _MeshPart:
    """Remove unreferenced vertices, which would inflate the bounding box."""
    used, faces = np.unique(part.faces, return_inverse=True)
    if used[0] < 0 or used[-1] >= len(part.vertices):
        raise ValueError("a face has a vertex index out of range")
    return part._replace(vertices=part.vertices[used], faces=faces.reshape(-1, 3))


def _parse_solids(content: bytes, path: Path) -> list[_MeshPart]:
    kind = path.suffix.lower()[1:]
    scene = trimesh.load_scene(io.BytesIO(content), kind, process=False, skip_materials=True)
    meshes = {
        n: geometry
        for n, geometry in scene.geometry.items()
        if isinstance(geometry, trimesh.Trimesh)
    }
    parts = []
    for name, mesh in meshes.items():
        visual, colours = mesh.visual, None
        if isinstance(visual, trimesh.visual.ColorVisuals) and visual.defined:
            colours = np.asarray(visual.face_colors[:, :3])
        # A single solid is usually named after the exporting program.
        name = name if len(meshes) > 1 else path.stem
        parts.append(_MeshPart(name, np.asarray(mesh.vertices), np.asarray(mesh.faces), colours))
    return parts


def _parse_obj(content: bytes, stem: str) -> list[_MeshPart]:
    """Return the objects of an OBJ file, or its groups where they subdivide an object.

    trimesh concatenates the two names and resolves negative indices incorrectly.
    """
    vertices: list[list[float]] = []
    triangles: dict[tuple[str, str], list[tuple[int, int, int]]] = {}
    object_name = group = ""
    text = re.sub(r"\\\r?\n", " ", decode_text(content))
    for line in text.splitlines():
        key, *tokens = line.split() or [""]
        if key == "v":
            x, y, z = tokens[:3]
            vertices.append([float(x), float(y), float(z)])
        elif key == "f":
            numbers = [int(token.partition("/")[0]) for token in line.partition("#")[0].split()[1:]]
            ring = [n + len(vertices) if n < 0 else n - 1 for n in numbers]
            triangles.setdefault((object_name, group), []).extend(
                _triangulate_polygon(ring, vertices)
            )
        elif key == "o":
            object_name, group = " ".join(tokens), ""
        elif key == "g":
            group = " ".join(tokens)
    object_names = [object_name for object_name, _ in triangles]
    points, parts = np.array(vertices), []
    for (object_name, group), faces in triangles.items():
        name = object_name if object_names.count(object_name) == 1 else group
        if object_name and group and name == group and len(set(object_names)) > 1:
            name = f"{object_name} {group}"
        parts.append(_MeshPart(name or group or object_name or stem, points, np.array(faces), None))
    return parts


def _triangulate_polygon(
    ring: list[int], vertices: list[list[float]]
) -> list[tuple[int, int, int]]:
    """Triangulate by ear clipping, since a fan would fill a concave polygon's notch."""
    if len(ring) == 4 and _is_folded_quad(*(vertices[index] for index in ring)):
        ring = [*ring[1:], ring[0]]
    if len(ring) <= 4:
        return [(ring[0], b, c) for b, c in pairwise(ring[1:])]
    corners = np.array([vertices[index] for index in ring])
    normal = np.cross(corners, np.roll(corners, -1, axis=0)).sum(axis=0)
    remaining, triangles = list(range(len(ring))), []
    while len(remaining) >= 3:
        for k in range(len(remaining)):
            ear = [remaining[k - 2], remaining[k - 1], remaining[k]]
            inward = np.cross(normal, np.roll(corners[ear], -1, axis=0) - corners[ear])
            sides = ((corners[remaining, None] - corners[ear]) * inward).sum(axis=2)
            others = (corners[remaining, None] != corners[ear]).any(axis=2).all(axis=1)
            if sides[k, 0] >= 0 and not (sides[others] >= 0).all(axis=1).any():
                break
        triangles.append((ring[ear[0]], ring[ear[1]], ring[ear[2]]))
        remaining.remove(ear[1])
    return triangles


def _is_folded_quad(a: list[float], b: list[float], c: list[float], d: list[float]) -> bool:
    """Return whether b and d are on one side of the diagonal ac. Faster than NumPy per quad."""
    u, w, v = (list(map(sub, corner, a)) for corner in (b, c, d))
    uw, wv, uv, ww = (sum(map(mul, *pair)) for pair in ((u, w), (w, v), (u, v), (w, w)))
    return uw * wv < uv * ww


def _read_boxes(labels: Path) -> tuple[list[str], NDArray]:
    """Return names, and boxes (n, 2, 3) as their low and high corners."""
    rows = read_sheet(labels, required_columns=[["name", "component", "label"], *_BOX_COLUMNS])
    if not rows:
        raise FormatError(labels, "it names no component")
    boxes = []
    for row in rows:
        cells = [row[names[0]] for names in _BOX_COLUMNS]
        try:
            boxes.append([parse_decimal(cell, "decimal") for cell in cells])
        except ValueError:
            boxes.append([np.nan])
        if not np.isfinite(boxes[-1]).all():
            problem = f"the box of {row['name']!r} needs six numbers, but has {format_names(cells)}"
            raise FormatError(labels, problem)
        if not row["name"]:
            raise FormatError(labels, f"the box {format_names(cells)} has no name")
    return [row["name"] for row in rows], np.sort(np.reshape(boxes, (-1, 2, 3)), axis=1)


def _subdivide_faces(
    vertices: NDArray, faces: NDArray, boxes: NDArray
) -> tuple[NDArray, NDArray, NDArray]:
    """Bisect faces that cross a box's side until they are small; also return their origins."""
    origins = np.arange(len(faces))
    for low, high in boxes:
        min_edge_length = np.median(np.minimum(high - low, np.ptp(vertices, axis=0))) / 16
        while min_edge_length > 0 and len(faces) < MAX_FACES // 2:
            corners = vertices[faces]
            face_low, face_high = corners.min(axis=1), corners.max(axis=1)
            touching = ((face_high >= low) & (face_low <= high)).all(axis=1)
            crossing = touching & ((face_low < low) | (face_high > high)).any(axis=1)
            crossing &= (face_high - face_low).max(axis=1) > min_edge_length
            if not crossing.any():
                break
            corners = corners[crossing]
            longest = np.linalg.norm(corners - np.roll(corners, -1, axis=1), axis=2).argmax(axis=1)
            a, b, c = np.take_along_axis(faces[crossing], (longest[:, None] + [0, 1, 2]) % 3, 1).T
            midpoints = len(vertices) + np.arange(len(a))
            vertices = np.concatenate([vertices, (vertices[a] + vertices[b]) / 2])
            halves = np.column_stack([a, midpoints, c]), np.column_stack([midpoints, b, c])
            faces = np.concatenate([faces[~crossing], *halves])
            origins = np.concatenate([origins[~crossing], origins[crossing], origins[crossing]])
    return vertices, faces, origins


def _assign_components(
    centroids: NDArray, names: list[str], boxes: NDArray, labels: Path
) -> NDArray:
    """Return each face's index into the distinct names; the smallest enclosing box wins."""
    distinct, face_components = list(dict.fromkeys(names)), np.full(len(centroids), -1)
    tolerance = 1e-6 * np.ptp(centroids)
    for index in np.argsort(-np.ptp(boxes, axis=1).prod(axis=1), kind="stable"):
        low, high = boxes[index]
        is_inside = ((centroids >= low - tolerance) & (centroids <= high + tolerance)).all(axis=1)
        face_components[is_inside] = distinct.index(names[index])
    if empty := [name for index, name in enumerate(distinct) if index not in face_components]:
        raise InputError(
            f"{labels}: the box of {format_names(empty)} holds none of the mesh's surface; "
            "boxes are in the mesh's own coordinates and unit"
        )
    return face_components
