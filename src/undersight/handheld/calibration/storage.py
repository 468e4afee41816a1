"""The calibration file, in OpenCV's own storage format."""

import os
from pathlib import Path

import cv2
import numpy as np

from undersight.core.errors import FormatError, InputError
from undersight.core.files.atomic import check_replaceable, write_atomically
from undersight.geometry.calibration import Rig
from undersight.geometry.camera import Camera
from undersight.geometry.poses import make_pose, validate_pose
from undersight.io.storage.versioning import check_format

FORMAT_VERSION = 1
_MAX_FILE_BYTES = 2**16


def save_rig(rig: Rig, path: str | os.PathLike[str]) -> None:
    """Write a rig in the format of `cv2.FileStorage`.

    Parameters
    ----------
    rig : the two cameras and their extrinsics.
    path : YAML, or JSON or XML by its suffix.

    Raises
    ------
    InputError : if `path` holds another kind of file.
    """
    path = Path(path).expanduser()
    check_replaceable(path, load_rig)
    kind = path.suffix.lower() if path.suffix.lower() in (".json", ".xml") else ".yaml"
    storage = cv2.FileStorage(kind, cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
    storage.write("format", FORMAT_VERSION)
    for name, camera in (("colour", rig.colour), ("thermal", rig.thermal)):
        storage.write(f"{name}_width", camera.shape[1])
        storage.write(f"{name}_height", camera.shape[0])
        storage.write(f"{name}_matrix", camera.matrix)
        storage.write(f"{name}_distortion", camera.distortion[None])
    storage.write("R", rig.pose[:3, :3].copy())
    storage.write("T", rig.pose[:3, 3:].copy())
    with write_atomically(path) as scratch:
        scratch.write_text(storage.releaseAndGetString(), "ascii")


def load_rig(path: str | os.PathLike[str]) -> Rig:
    """Read a rig.

    Parameters
    ----------
    path : a file from `calibrate` or `save_rig`.

    Returns
    -------
    The two cameras and their extrinsics.

    Raises
    ------
    InputError : if the file is missing.
    FormatError : if it is damaged, of another kind or of a newer format.

    Examples
    --------
    >>> camera = Camera([[600, 0, 320], [0, 600, 240], [0, 0, 1]], None, (480, 640))
    >>> file = getfixture("tmp_path") / "rig.yaml"
    >>> save_rig(Rig(camera, camera, np.eye(4)), file)
    >>> load_rig(file).thermal.shape
    (480, 640)
    """
    path = Path(path).expanduser()
    if not path.is_file():
        raise InputError(f"{path}: no such file; make it with 'undersight handheld calibrate'")
    format_error = FormatError(path, "not a calibration from 'undersight handheld calibrate'")
    if path.stat().st_size > _MAX_FILE_BYTES:
        raise format_error
    storage = cv2.FileStorage()

    def get_node(name: str) -> cv2.FileNode:
        if (node := storage.getNode(name)).empty():
            raise FormatError(path, f"the calibration has no {name}")
        return node

    def read_camera(name: str) -> Camera:
        shape = int(get_node(f"{name}_height").real()), int(get_node(f"{name}_width").real())
        return Camera(get_node(f"{name}_matrix").mat(), get_node(f"{name}_distortion").mat(), shape)

    try:
        storage.open(path.read_text("utf-8-sig"), cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
        version = storage.getNode("format")
        check_format(path, int(version.real()) if version.isInt() else None, FORMAT_VERSION)
        pose = validate_pose(
            make_pose(np.reshape(get_node("R").mat(), (3, 3)), get_node("T").mat())
        )
        return Rig(read_camera("colour"), read_camera("thermal"), pose)
    except FormatError:
        raise
    except InputError as error:
        raise FormatError(path, f"the calibration is damaged: {error}") from None
    except (cv2.error, ValueError, OverflowError):
        raise format_error from None
