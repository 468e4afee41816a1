"""Conventions of CVAT, LabelMe, Ultralytics, Roboflow and public segmentation data sets."""

import numpy as np
import pytest
import yaml
from PIL import Image

from undersight.core.errors import FormatError
from undersight.io.labels import LabelledImage, Labels, Shape, read_labels, write_labels

SIZE = (48, 64)
A, B = (2, 2, 10, 10), (20, 20, 30, 28)
RED, BLUE = (250, 50, 83), (10, 20, 200)


def read_shapes(source):
    return [shape for image in read_labels(source).images for shape in image.shapes]


def read_boxes(source):
    return [(shape.label, shape.box) for shape in read_shapes(source)]


def make_coco(*annotations):
    return {
        "images": [{"id": 1, "file_name": "a.jpg", "width": 64, "height": 48}],
        "categories": [{"id": 1, "name": "crack"}],
        "annotations": [{"image_id": 1, "category_id": 1} | fields for fields in annotations],
    }


@pytest.mark.parametrize("format_name", ["coco", "voc"])
def test_cvat_rotation_turns_box_clockwise(write_file, make_voc_xml, tmp_path, format_name):
    def read_rotated(degrees):
        if format_name == "coco":
            attributes = {"occluded": False, "rotation": degrees}
            write_file("a.json", make_coco({"bbox": [4, 6, 16, 12], "attributes": attributes}))
        else:
            attribute = f"<attribute><name>rotation</name><value>{degrees}</value></attribute>"
            write_file("a.xml", make_voc_xml(extra_xml=f"<attributes>{attribute}</attributes>"))
        return read_shapes(tmp_path)[0]

    write_file("a.jpg")
    assert (read_rotated(0.0).box, read_rotated(90.0).box) == ((4, 6, 20, 18), (6, 4, 18, 20))
    assert not read_rotated(270.0).has_outline
    top_left = read_rotated(30.0).polygons[0][0]
    assert top_left == pytest.approx((12 - 4 * 3**0.5 + 3, 12 - 4 - 3 * 3**0.5))


CROWD_MASK = {"segmentation": {"size": SIZE, "counts": [49, 3, 48 * 64 - 52]}, "iscrowd": 1}
PLAIN_BOX = {"bbox": [4, 6, 16, 12], "iscrowd": 0}


@pytest.mark.parametrize(
    ("annotations", "crowd_count"),
    [
        ([CROWD_MASK] * 3, 0),
        ([PLAIN_BOX] * 3 + [CROWD_MASK | {"attributes": {"occluded": False}}], 0),
        ([PLAIN_BOX] * 3 + [CROWD_MASK] * 2, 2),
    ],
)
def test_coco_distinguishes_cvat_masks_from_crowds(write_file, tmp_path, annotations, crowd_count):
    write_file("a.jpg"), write_file("a.json", make_coco(*annotations))
    assert sum(shape.crowd for shape in read_shapes(tmp_path)) == crowd_count


def test_coco_round_trips_a_class_of_only_crowds(write_file, tmp_path):
    crowd = Shape("crack", A, patch=np.ones((8, 8), bool), crowd=True)
    write_labels(Labels([LabelledImage(write_file("a.jpg"), [crowd] * 3)]), tmp_path, "coco")
    assert [shape.crowd for shape in read_shapes(tmp_path)] == [True] * 3


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "labelmap.txt",
            "# label:color_rgb:parts:actions\nbackground:0,0,0::\nvoid:10,20,200::\n"
            "wide crack:250,50,83::\n",
        ),
        ("labelmap.txt", "void:10,20,200::\nwide crack:250,50,83::\nbackground:0,0,0::\n"),
        ("label_colors.txt", "0 0 0 Unlabeled\n10 20 200 void\n250 50 83 wide crack\n"),
    ],
)
@pytest.mark.parametrize("mode", ["RGB", "P"])
def test_masks_name_colours_from_label_map(write_file, draw_mask, tmp_path, name, text, mode):
    write_file("JPEGImages/a.jpg"), write_file(name, text)
    path = write_file("SegmentationClass/a.png", draw_mask(A, B, values=(RED, BLUE)))
    Image.open(path).convert(mode, palette=Image.Palette.ADAPTIVE).save(path)
    assert read_labels(tmp_path).classes == ["void", "wide crack"]
    assert sorted(read_boxes(tmp_path)) == [("void", B), ("wide crack", A)]


def test_masks_use_label_map_order_for_indices_and_reject_unlisted_colours(
    write_file, draw_mask, tmp_path
):
    write_file("JPEGImages/a.jpg")
    write_file("labelmap.txt", "background:0,0,0::\nvoid:10,20,200::\ncrack:9,9,9::")
    write_file("SegmentationClass/a.png", draw_mask(A, values=[2]))
    assert read_boxes(tmp_path) == [("crack", A)]
    write_file("SegmentationClass/a.png", draw_mask(A, values=[RED]))
    with pytest.raises(FormatError, match="#fa3253 is not in the class list"):
        read_labels(tmp_path)


def test_masks_read_roboflow_class_table(write_file, draw_mask, tmp_path):
    write_file("a.jpg"), write_file("a_mask.png", draw_mask(A, B, values=(1, 2)))
    write_file("_classes.csv", "Pixel Value, Class\n0, background\n1, void\n2, crack")
    assert read_boxes(tmp_path) == [("void", A), ("crack", B)]


def write_labelme_voc_export(write_file, draw_mask, root):
    """Two touching cracks, and a region to ignore."""
    boxes = [A, (10, 2, 14, 10), B]
    write_file(f"{root}/class_names.txt", "_background_\nvoid\ncrack")
    for directory in ("JPEGImages", "SegmentationClassVisualization"):
        write_file(f"{root}/{directory}/a.jpg")
    for kind, values in (("Class", (2, 2, -1)), ("Object", (1, 2, 0))):
        mask = draw_mask(*boxes, values=values, dtype=np.int32)
        write_file(f"{root}/Segmentation{kind}/a.png", mask.astype(np.uint8))
        write_file(f"{root}/Segmentation{kind}Npy/a.npy", mask)


def test_masks_read_labelme_voc_export_as_instances(write_file, draw_mask, tmp_path):
    write_labelme_voc_export(write_file, draw_mask, ".")
    assert read_boxes(tmp_path) == [("crack", A), ("crack", (10, 2, 14, 10))]
    assert read_labels(tmp_path).warnings == []


def make_labelme(*shapes):
    corners = [[[x0, y0], [x1, y0], [x1, y1], [x0, y1]] for _, (x0, y0, x1, y1) in shapes]
    return {
        "imagePath": "a.jpg",
        "shapes": [{"label": s[0], "points": p} for s, p in zip(shapes, corners, strict=True)],
    }


def test_labelme_directory_is_read_next_to_its_exports(write_file, draw_mask, tmp_path):
    write_labelme_voc_export(write_file, draw_mask, "data_dataset_voc")
    write_file("data_dataset_coco/JPEGImages/a.jpg")
    write_file("labels.txt", "__ignore__\n_background_\nvoid\ncrack")
    image_path = write_file("data_annotated/a.jpg")
    write_file("data_annotated/a.json", make_labelme(("void", A)))
    for source in (tmp_path, tmp_path / "data_annotated"):
        (image,) = read_labels(source).images
        assert (image.path, [shape.label for shape in image.shapes]) == (image_path, ["void"])


def test_reserved_labels_are_no_classes_and_cut_holes(write_file, tmp_path):
    shapes = ("void", A), ("_background_", (4, 4, 6, 6)), ("__ignore__", B)
    write_file("a.jpg"), write_file("a.json", make_labelme(*shapes))
    labels = read_labels(tmp_path)
    (void,) = labels.images[0].shapes
    assert (labels.classes, void.box, void.mask(SIZE).sum()) == (["void"], A, 64 - 4)
    assert "_background_, __ignore__" in labels.warnings[0]


@pytest.mark.parametrize(
    ("class_list", "label"),
    [("__ignore__\n_background_\nvoid\ncrack", "void"), ("", "defect")],
)
def test_masks_skip_ignore_value(write_file, draw_mask, tmp_path, class_list, label):
    write_file("images/a.jpg"), write_file("masks/a.png", draw_mask(A, B, values=(1, 255)))
    write_file("labels.txt", class_list)
    assert read_boxes(tmp_path) == [(label, A)]


@pytest.mark.parametrize(
    ("text", "score", "vertex_count"),
    [
        ("0 0.5 0.5 0.25 0.25 7", None, 0),
        ("0 0.5 0.5 0.25 0.25 0", None, 0),
        ("0 0.5 0.5 0.25 0.25 0.9 1", 0.9, 0),
        ("0 0.5 0.5 0.25 0.25 0.9 12", 0.9, 0),
        ("0 .375 .375 .625 .375 .5 .625 3", None, 3),
        ("0 .375 .375 .625 .375 .5 .625 0.9 1\n0 .1 .1 .2 .1 .1 .2 0.8 2", 0.9, 3),
    ],
)
def test_yolo_skips_track_id(write_file, tmp_path, text, score, vertex_count):
    write_file("images/a.jpg"), write_file("labels/a.txt", text)
    shape = read_shapes(tmp_path)[0]
    assert (shape.box, shape.score) == ((24, 18, 40, 30), score)
    assert sum(map(len, shape.polygons)) == vertex_count


@pytest.mark.parametrize(
    "text", ["0 0 0.5 0.5 0.5 0.25 1", "0 .1 .5 .5 .5 .2 1\n0 .1 .1 .2 .1 .1 .2"]
)
def test_yolo_keeps_polygon_vertex_on_border(write_file, tmp_path, text):
    write_file("images/a.jpg"), write_file("labels/a.txt", text)
    assert read_shapes(tmp_path)[0].box[2:] == (32, 48)


@pytest.mark.parametrize("splits", [(None, None), ("train", "test")])
def test_yolo_export_always_declares_train_and_val(write_file, tmp_path, splits):
    images = [
        LabelledImage(write_file(f"in/{index}.jpg"), [Shape("void", A)], split=split)
        for index, split in enumerate(splits)
    ]
    (warning,) = write_labels(Labels(images), tmp_path / "out", "yolo")
    settings = yaml.safe_load((tmp_path / "out/data.yaml").read_text())
    assert settings["val"] == settings["train"] and "`val`" in warning
    assert (tmp_path / "out" / settings["val"][0] / "0.jpg").is_file()
    assert {image.split for image in read_labels(tmp_path / "out").images} == set(splits)


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("{0}_img/1.jpg", "{0}_lab/1.png"),
        ("{0}/1.png", "{0}annot/1.png"),
        ("x_{0}/1.png", "y_{0}/1.png"),
        ("{0}_panels/{0}1.jpg", "{0}_drawn/{0}1.png"),
        ("images/{0}_001.jpg", "masks/{0}_001.png"),
    ],
)
def test_read_labels_takes_split_from_prefix(write_file, draw_mask, tmp_path, image, mask):
    for split in ("train", "val", "test"):
        write_file(image.format(split)), write_file(mask.format(split), draw_mask(A))
    labels = read_labels(tmp_path)
    assert labels.classes == ["defect"]
    assert [(image.split, image.group) for image in labels.images] == [
        ("test", None),
        ("train", None),
        ("validation", None),
    ]


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("{0}/{0}_RAW.jpg", "{0}/{0}_{1}.png"),
        ("{0}.png", "{0}-{1}.png"),
        ("images/{0}.jpg", "masks/{0}_{1}_mask.png"),
    ],
)
def test_masks_take_class_from_suffix(write_file, draw_mask, tmp_path, image, mask):
    for name, boxes in (("a", [B]), ("b", [])):
        write_file(image.format(name))
        write_file(mask.format(name, "CRACK"), draw_mask(A))
        write_file(mask.format(name, "pot_hole"), draw_mask(*boxes))
    write_file("a_thermal.png")  # continuous-tone, so not a mask
    assert read_boxes(tmp_path) == [("CRACK", A), ("pot_hole", B), ("CRACK", A)]
