import json

import cv2
import numpy as np
import pytest
import trimesh
from PIL import Image

from undersight import FormatError, InputError
from undersight.handheld.device import load_device

BODY = trimesh.creation.box(bounds=[(0, 0, 0), (100, 60, 40)])
KNOB = trimesh.creation.box(bounds=[(10, 10, 40), (20, 20, 50)])


def compute_areas(device):
    face_areas = trimesh.Trimesh(device.vertices, device.faces, process=False).area_faces
    return {
        n: face_areas[device.face_components == k].sum()
        for k, n in enumerate(device.component_names)
    }


def get_component_box(device, name):
    corners = device.vertices[
        device.faces[device.face_components == device.component_names.index(name)]
    ]
    return [*corners.min(axis=(0, 1))[:2], *corners.max(axis=(0, 1))[:2]]


@pytest.mark.parametrize("suffix", ["obj", "ply", "STL"])
def test_load_device_makes_one_component_per_file(tmp_path, suffix):
    BODY.export(tmp_path / f"Gehäuse.{suffix}")
    KNOB.export(tmp_path / f"knob 2.{suffix}")
    (tmp_path / "notes.txt").write_text("not a mesh")
    assert compute_areas(load_device(tmp_path)) == pytest.approx({"Gehäuse": 24800, "knob 2": 600})


def test_load_device_uses_obj_object_names(tmp_path):
    trimesh.Scene({"body": BODY, "knob": KNOB}).export(tmp_path / "a.obj")
    assert compute_areas(load_device(tmp_path / "a.obj")) == pytest.approx(
        {"body": 24800, "knob": 600}
    )


@pytest.mark.parametrize(
    ("corners", "area"),
    [
        ([(60, 0), (60, 30), (30, 30), (30, 60), (0, 60), (0, 0)], 2700),
        ([(0, 0), (30, 20), (60, 0), (30, 60)], 1200),
    ],
)
def test_load_device_triangulates_concave_face_with_negative_indices(tmp_path, corners, area):
    lines = ["g plate", *(f"v {x} {y} 0" for x, y in corners)]
    lines.append("f " + " ".join(f"{k}//1" for k in range(-len(corners), 0)))
    (tmp_path / "a.obj").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    assert compute_areas(load_device(tmp_path / "a.obj")) == pytest.approx({"plate": area})


def test_load_device_requires_unit_for_metres(tmp_path):
    BODY.copy().apply_scale(0.001).export(tmp_path / "a.stl")
    with pytest.raises(InputError, match="give its unit"):
        load_device(tmp_path / "a.stl")
    assert compute_areas(load_device(tmp_path / "a.stl", unit="m")) == pytest.approx({"a": 24800})


@pytest.mark.parametrize(
    "table",
    [
        "name,x0,y0,z0,x1,y1,z1\nvent,10,10,39.5,50,30,41\n",
        "Parts\r\n\r\nName;X min;Y min;Z min;X max;Y max;Z max\r\nvent;50;10;39,5;10;30;41\r\n",
    ],
)
def test_load_device_subdivides_faces_at_boxes(tmp_path, table):
    BODY.export(tmp_path / "a.stl")
    (tmp_path / "parts.csv").write_bytes(table.encode())
    device = load_device(tmp_path / "a.stl", labels=tmp_path / "parts.csv")
    assert compute_areas(device) == pytest.approx({"vent": 800}, rel=0.05)


def test_load_device_rejects_box_outside_mesh(tmp_path):
    BODY.export(tmp_path / "a.stl")
    (tmp_path / "parts.csv").write_text("name,x0,y0,z0,x1,y1,z1\nvent,0,0,90,9,9,99\n")
    with pytest.raises(InputError, match="vent"):
        load_device(tmp_path / "a.stl", labels=tmp_path / "parts.csv")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.obj", b"v 0 0 0\nv 99 0 0\nv 0 99 0\n"),
        ("a.obj", b"v 0 0 0\nv 99 0 0\nv 0 99 0\nf 1 2 7\n"),
        ("a.obj", b"v 0 0 0\nv 99 0 0\nv 0 nan 0\nf 1 2 3\n"),
        ("a.obj", b"v 0 0\nf 1 2 3 4 5\n"),
        ("a.ply", BODY.export(file_type="ply")[:-30]),
        ("a.stl", BODY.export(file_type="stl")[:200]),
        ("a.stl", b""),
    ],
    ids=range(7),
)
def test_load_device_rejects_damaged_mesh(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(FormatError, match=name):
        load_device(tmp_path / name)


def write_labelled_photo(directory, shapes):
    Image.new("RGB", (400, 300)).save(directory / "board.png")
    shapes = [{"label": n, "points": p, "shape_type": "polygon"} for n, p in shapes.items()]
    labels = {"imagePath": "board.png", "imageHeight": 300, "imageWidth": 400, "shapes": shapes}
    (directory / "board.json").write_text(json.dumps(labels))
    return directory / "board.png", directory / "board.json"


def test_load_device_rectifies_slanted_photo(tmp_path):
    outline = np.float32([[60, 40], [350, 20], [380, 280], [30, 250]])
    view = cv2.getPerspectiveTransform(
        np.float32([[0, 0], [160, 0], [160, 120], [0, 120]]), outline
    )
    fuse = cv2.perspectiveTransform(np.float32([[[20, 30], [70, 30], [70, 50], [20, 50]]]), view)
    photo, labels = write_labelled_photo(
        tmp_path, {"Board": outline.tolist(), "fuse": fuse[0].tolist()}
    )
    device = load_device(photo, labels=labels, size=(160, 120))
    assert device.component_names == ["fuse"]
    assert get_component_box(device, "fuse") == pytest.approx([20, 30, 70, 50], abs=0.6)


@pytest.mark.parametrize(("size", "message"), [((120, 160), "width first"), (None, "needs size")])
def test_load_device_requires_size_with_photo_aspect_ratio(tmp_path, size, message):
    photo, labels = write_labelled_photo(tmp_path, {"fuse": [[9, 9], [90, 9], [90, 50]]})
    with pytest.raises(InputError, match=message):
        load_device(photo, labels=labels, size=size)
