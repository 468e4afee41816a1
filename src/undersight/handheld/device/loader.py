"""Load a device from a mesh, a directory of meshes or a photo."""

import os
from collections.abc import Sequence
from pathlib import Path

from undersight.core.errors import InputError
from undersight.handheld.device.meshes import read_mesh
from undersight.handheld.device.model import MESH_SUFFIXES, Device, validate_board_size
from undersight.handheld.device.photos import read_board
from undersight.io.images import IMAGE_SUFFIXES


def load_device(
    path: str | os.PathLike[str],
    *,
    labels: str | os.PathLike[str] | None = None,
    size: Sequence[float] | None = None,
    unit: str | None = None,
) -> Device:
    """Load a device.

    Parameters
    ----------
    path : a mesh (OBJ, PLY, STL), with a component per named object, group or solid; a directory
        of meshes, with one per file; or a photo of a flat board, which spans exactly the board
        unless a shape named "board" outlines it.
    labels : for a photo, any file that `read_labels` takes. For a mesh, an optional table of
        boxes (name, x0, y0, z0, x1, y1, z1) that define the components instead.
    size : a board's (width, height) in mm.
    unit : a mesh's unit: "mm", "cm", "m" or "in".

    Returns
    -------
    The device, in mm.

    Raises
    ------
    InputError : if an argument is missing or does not apply, or a file is invalid.
    """
    path = Path(path).expanduser()
    if not path.exists():
        raise InputError(f"{path}: no such file")
    label_path = None if labels is None else Path(labels).expanduser()
    if path.is_dir() or path.suffix.lower() in MESH_SUFFIXES:
        if size is not None:
            raise InputError(f"size is for a board's photo; for the mesh {path.name} give its unit")
        return read_mesh(path, label_path, unit)

    if path.suffix.lower() not in IMAGE_SUFFIXES:
        raise InputError(f"{path}: a device is a mesh (OBJ, PLY, STL) or a photo of a flat board")
    if unit not in (None, "mm"):
        raise InputError(f"unit is for a mesh, but got {unit!r} with a photo, whose size is in mm")
    if size is None or label_path is None:
        raise InputError(
            f"{path.name} is a photo, which needs size (the board's width and height in mm) "
            "and labels (a file that outlines its components)"
        )
    return read_board(path, label_path, validate_board_size(size))
