"""Each label format, as its annotation tool writes it."""

import base64
import io
import math

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_rle

from undersight.core.errors import FormatError, InputError
from undersight.io.labels import read_labels

SIZE = (48, 64)
BOX = (4, 6, 20, 18)


def read_shapes(source, **options):
    return [shape for image in read_labels(source, **options).images for shape in image.shapes]


def read_boxes(source, **options):
    return [(shape.label, shape.box) for shape in read_shapes(source, **options)]


def make_via_image(*geometry, attributes=None, name="a.png"):
    regions = [{"shape_attributes": d, "region_attributes": attributes or {}} for d in geometry]
    return {"filename": name, "size": 1, "regions": regions, "file_attributes": {}}


RECT = {"name": "rect", "x": 4, "y": 6, "width": 16, "height": 12}


@pytest.mark.parametrize(
    ("geometry", "box", "area"),
    [
        (RECT, BOX, 192),
        ({"name": "circle", "cx": 30, "cy": 20, "r": 12}, (18, 8, 42, 32), math.pi * 144),
        ({"name": "ellipse", "cx": 30, "cy": 24, "rx": 20, "ry": 8}, (10, 16, 50, 32), 503),
        (
            {"name": "ellipse", "cx": 30, "cy": 24, "rx": 20, "ry": 8, "theta": math.pi / 2},
            (22, 4, 38, 44),
            503,
        ),
        ({"name": "point", "cx": 30, "cy": 20}, (25, 15, 35, 25), math.pi * 25),
        (
            {"name": "polygon", "all_points_x": [0, 40, 0], "all_points_y": [0, 0, 30]},
            (0, 0, 40, 30),
            600,
        ),
        (
            {"name": "polyline", "all_points_x": [10, 50], "all_points_y": [20, 20]},
            (10, 15, 50, 25),
            400,
        ),
        (
            {"name": "polyline", "all_points_x": [0, 40, 0, 0], "all_points_y": [0, 0, 30, 1]},
            (0, 0, 40, 30),
            600,
        ),
    ],
)
def test_via_shapes_have_analytic_area(write_file, geometry, box, area):
    write_file("a.png")
    (shape,) = read_shapes(write_file("via.json", {"a.png1": make_via_image(geometry)}))
    assert shape.box == pytest.approx(box)
    assert shape.mask(SIZE).sum() == pytest.approx(area, rel=0.03)


def test_via_ellipse_rotates_from_x_towards_y(write_file):
    write_file("a.png")
    geometry = {"name": "ellipse", "cx": 24, "cy": 24, "rx": 20, "ry": 3, "theta": 0.785}
    pixels = read_shapes(write_file("via.json", {"a": make_via_image(geometry)}))[0].mask(SIZE)
    assert pixels[34, 34] and not pixels[14, 34]


@pytest.mark.parametrize("layout", ["1", "2", "project"])
def test_via_reads_all_layouts_and_negative_images(write_file, tmp_path, layout):
    write_file("a.png"), write_file("b.png")
    images = {
        "a": make_via_image(RECT, attributes={"type": "void"}),
        "b": make_via_image(name="b.png"),
    }
    if layout == "1":
        for image in images.values():
            image["regions"] = dict(enumerate(image["regions"]))
    write_file(
        "via.json",
        {"_via_settings": {}, "_via_img_metadata": images} if layout == "project" else images,
    )
    labels = read_labels(tmp_path)
    assert [len(image.shapes) for image in labels.images] == [1, 0]
    assert read_boxes(tmp_path) == [("void", BOX)]


@pytest.mark.parametrize(
    ("attributes", "label"),
    [
        ({}, "defect"),
        ({"Schaden": "Riss"}, "Riss"),
        ({"note": "odd", "class": {"void": True, "crack": False}}, "void"),
        ({"type": "2"}, "crack"),
    ],
)
def test_via_selects_class_attribute(write_file, attributes, label):
    write_file("a.png")
    project = {
        "_via_img_metadata": {"a": make_via_image(RECT, attributes=attributes)},
        "_via_attributes": {"region": {"type": {"options": {"1": "void", "2": "crack"}}}},
    }
    assert read_boxes(write_file("via.json", project)) == [(label, BOX)]


@pytest.mark.parametrize("start", ["#", ""])
def test_via_csv_reads_regions(write_file, tmp_path, start):
    write_file("a.png"), write_file("b.png")
    write_file(
        "via.csv",
        f"{start}filename,file_size,file_attributes,region_count,region_id,"
        "region_shape_attributes,region_attributes\n"
        'a.png,9,"{}",1,0,"{""name"":""rect"",""x"":4,""y"":6,""width"":16,""height"":12}",'
        '"{""name"":""void""}"\nb.png,9,"{}",0,0,"{}","{}"',
    )
    assert read_boxes(tmp_path) == [("void", BOX)]
    assert len(read_labels(tmp_path).images) == 2


def test_read_labels_clips_shapes_at_border(write_file):
    write_file("a.png")
    protruding = {"name": "polygon", "all_points_x": [48, 80, 48], "all_points_y": [0, 0, 32]}
    labels = read_labels(
        write_file(
            "via.json", {"a": make_via_image(protruding, RECT | {"x": -4}, RECT | {"x": 64})}
        )
    )
    triangle, box = labels.images[0].shapes
    assert triangle.box == (48, 0, 64, 32) and box.box == (0, 6, 12, 18)
    assert triangle.mask(SIZE).sum() == pytest.approx(16 * 24, abs=8)
    assert "1 shape with no area" in labels.warnings[0]


def make_coco(*annotations):
    return {
        "images": [{"id": 7, "file_name": "a.png", "width": 64, "height": 48}],
        "annotations": [{"image_id": 7, "category_id": 3} | item for item in annotations],
        "categories": [{"id": 9, "name": "unused"}, {"id": 3, "name": "void"}],
    }


def test_coco_merges_multi_part_objects(write_file):
    write_file("a.png")
    parts = [
        [0, 0, 8, 0, 8, 8, 0, 8],
        [4, 4, 12, 4, 12, 12, 4, 12],
        [30, 30, 34, 30, 34, 34, 30, 34],
    ]
    labels = read_labels(
        write_file("c.json", make_coco({"segmentation": parts}, {"bbox": [4, 6, 16, 12]}))
    )
    merged, box = labels.images[0].shapes
    assert merged.mask(SIZE).sum() == 64 + 64 - 16 + 16
    assert (box.box, box.has_outline, labels.classes) == (BOX, False, ["unused", "void"])


@pytest.mark.parametrize("seed", range(4))
def test_coco_decodes_pycocotools_run_lengths(write_file, seed):
    write_file("a.png")
    pixels = np.random.default_rng(seed).random(SIZE) < 0.5 / 10**seed
    pixels[0, 0] = seed % 2
    pixels[5:9, 20:50] = True
    compressed = coco_rle.encode(np.asfortranarray(pixels.astype(np.uint8)))
    outline = {"size": compressed["size"], "counts": compressed["counts"].decode()}
    (shape,) = read_shapes(write_file("c.json", make_coco({"segmentation": outline, "iscrowd": 1})))
    assert shape.crowd and (shape.mask(SIZE) == pixels).all()


def test_coco_decodes_plain_run_lengths_by_column(write_file):
    write_file("a.png")
    outline = {"size": SIZE, "counts": [49, 3, 48 * 64 - 52]}
    assert read_boxes(write_file("c.json", make_coco({"segmentation": outline}))) == [
        ("void", (1, 1, 2, 4))
    ]


def make_labelme(*shapes, **fields):
    records = [
        {"label": "void", "shape_type": kind, "points": points} | dict(*rest)
        for kind, points, *rest in shapes
    ]
    return {
        "shapes": records,
        "imagePath": "..\\x\\a.png",
        "imageWidth": 64,
        "imageHeight": 48,
    } | fields


def encode_png(pixels):
    content = io.BytesIO()
    Image.fromarray(pixels).save(content, "PNG")
    return base64.b64encode(content.getvalue()).decode()


@pytest.mark.parametrize(
    ("shape", "box"),
    [
        (("rectangle", [[20, 6], [4, 18]]), BOX),
        ((None, [[4, 6], [20, 6], [9, 18]]), BOX),
        (("oriented_rectangle", [[4, 12], [12, 6], [20, 12], [12, 18]]), BOX),
        (("circle", [[20, 20], [23, 24]]), (15, 15, 25, 25)),
        (("point", [[20, 20]]), (15, 15, 25, 25)),
        (("line", [[20, 5], [20, 30]]), (15, 5, 25, 30)),
        (("linestrip", [[20, 5], [20, 30], [40, 30]]), (15, 5, 40, 35)),
        (("mask", [[4, 6], [19, 17]], {"mask": encode_png(np.ones((12, 16), np.uint8))}), BOX),
    ],
)
def test_labelme_reads_every_shape_type(write_file, shape, box):
    write_file("a.png")
    assert read_shapes(write_file("a.json", make_labelme(shape)))[0].box == pytest.approx(box)


def test_labelme_merges_shapes_by_group_id(write_file):
    write_file("a.png")
    parts = [("polygon", [[x, 0], [x + 9, 0], [x, 9]], {"group_id": x // 30}) for x in (0, 20, 40)]
    assert [box for _, box in read_boxes(write_file("a.json", make_labelme(*parts)))] == [
        (0, 0, 29, 9),
        (40, 0, 49, 9),
    ]


def test_labelme_unpacks_embedded_image(write_file, tmp_path):
    from undersight.io.labels import write_labels

    image_data = encode_png(np.full(SIZE, 7, np.uint8))
    file = write_file(
        "in/a.json", make_labelme(("rectangle", [[4, 6], [20, 18]]), imageData=image_data)
    )
    with pytest.raises(InputError, match="unpack"):
        read_labels(file)
    write_labels(read_labels(file, need_images=False), tmp_path / "out", "voc")
    assert Image.open(read_labels(tmp_path / "out").images[0].path).getpixel((0, 0)) == 7


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("data.yaml", "nc: 2\nnames: [no, void]"),
        ("panels.yml", "names:\n  0: no\n  1: void"),
        ("labels/classes.txt", "\ufeffno\r\nvoid\r\n"),
        ("obj.names", "no\nvoid"),
    ],
)
def test_yolo_reads_boxes_and_polygons(write_file, tmp_path, name, text):
    write_file("images/a.jpg"), write_file("images/b.jpg"), write_file(name, text)
    write_file("labels/a.txt", "1 0.1875 0.25 0.25 0.25\n\n0 0 0 0.5 0 0 0.5 0.9\n")
    labels = read_labels(tmp_path)
    assert read_boxes(tmp_path) == [("void", BOX), ("no", (0, 0, 32, 24))]
    assert [(s.has_outline, s.score) for s in labels.images[0].shapes] == [
        (False, None),
        (True, 0.9),
    ]
    assert labels.classes == ["no", "void"] and labels.images[1].shapes == []


@pytest.mark.parametrize(
    "text",
    [
        "void,4,6,16,12,a.png,64,48",
        "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name,image_width,image_height\n"
        "void,4,6,16,12,a.png,64,48\n",
        "\ufeffvoid;4;6;16;12;A.PNG;64;48;\r\n",
        "filename,width,height,class,xmin,ymin,xmax,ymax\na.png,64,48,void,4,6,20,18",
        "filename,class,xmin,ymin,xmax,ymax\na.png,void,4,6,20,18\nTotal,,4,6,20,18",
        "Boxes\n\nClass;XMin;YMin;XMax;YMax;Filename\n;;;;;\nvoid;4,0;6;20;18;C:\\photos\\a.png\n",
    ],
)
def test_box_tables_read_common_variants(write_file, tmp_path, text):
    write_file("a.png"), write_file("boxes.csv", text)
    assert read_boxes(tmp_path, need_images=False) == [("void", BOX)]


def test_voc_marks_difficult_objects_as_crowds(write_file, make_voc_xml):
    write_file("a.png")
    assert read_shapes(write_file("a.xml", make_voc_xml(extra_xml="<difficult>1</difficult>")))[
        0
    ].crowd
    assert not read_shapes(
        write_file("a.xml", make_voc_xml(extra_xml="<difficult>Unspecified</difficult>"))
    )[0].crowd


def test_read_labels_applies_exif_orientation_once(write_file, make_voc_xml, tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    Image.new("RGB", (48, 64)).save(tmp_path / "a.jpg", exif=exif)
    assert read_labels(write_file("a.xml", make_voc_xml())).images[0].size == SIZE
    with pytest.raises(FormatError, match=r"48×64 pixels, but a.jpg has 64×48.*EXIF"):
        read_labels(write_file("a.xml", make_voc_xml(width=48, height=64)))


A, B = (2, 2, 10, 10), (20, 20, 30, 28)


@pytest.mark.parametrize(
    ("first", "second", "names", "labels"),
    [
        ((255, 255), (1,), None, ["defect"] * 3),
        ((1, 2), (1,), None, ["defect"] * 3),
        ((1, 2), (2,), None, ["class 1", "class 2", "class 2"]),
        ((1, 2), (2,), "_background_\nvoid\ncrack", ["void", "crack", "crack"]),
        ((1, 2), (2,), "void\ncrack", ["void", "crack", "crack"]),
        ((255, 255), (255,), "void", ["void"] * 3),
        (
            ((255, 0, 0), (0, 255, 0)),
            ((0, 255, 0),),
            None,
            ["class #ff0000", "class #00ff00", "class #00ff00"],
        ),
    ],
)
def test_masks_map_values_to_classes(write_file, draw_mask, tmp_path, first, second, names, labels):
    write_file("images/a.jpg"), write_file("images/b.jpg")
    (
        write_file("masks/a.png", draw_mask(A, B, values=first)),
        write_file("masks/b.png", draw_mask(B, values=second)),
    )
    if names:
        write_file("classes.txt", names)
    assert read_boxes(tmp_path) == list(zip(labels, [A, B, B], strict=True))


def test_masks_threshold_soft_edges_and_reject_photos(write_file, tmp_path):
    rows, columns = np.indices(SIZE) + 0.5
    write_file("a.jpg")
    write_file(
        "a_mask.png", np.uint8(255 * np.clip((14 - np.hypot(rows - 24, columns - 30)) / 4, 0, 1))
    )
    assert read_boxes(tmp_path) == [("defect", (18, 12, 42, 36))]
    write_file("a_mask.png")
    with pytest.raises(FormatError, match="not a mask"):
        read_labels(tmp_path)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.json", '{"shapes": [', "truncated JSON"),
        ("a.json", {"shapes": [{"label": "x"}]}, "'points' is missing"),
        ("a.json", make_labelme(("cuboid", [[0, 0]])), "unknown shape_type 'cuboid'"),
        ("a.json", make_labelme(("rectangle", [[0, 0], [math.nan, 1e300]])), "coordinate"),
        ("a.json", make_labelme(imageWidth=32), "32×48 pixels, but a.png has 64×48"),
        ("c.json", make_coco({"segmentation": {"size": SIZE, "counts": [1, 2**40]}}), "add up"),
        ("c.json", make_coco({"segmentation": {"size": [2**20] * 2, "counts": [2**40]}}), "limit"),
        ("c.json", make_coco({"category_id": 4, "bbox": BOX}), "category 4"),
        ("a.txt", "0 12 12 16 12", "line 1: coordinates must be fractions"),
        ("a.xml", "<annotation><object>", "invalid voc labels"),
        (
            "a.xml",
            '<!DOCTYPE a [<!ENTITY e SYSTEM "a.png">]><annotation>&e;</annotation>',
            "entities",
        ),
        ("b.csv", "filename;class;xmin;ymin;xmax;ymax\na.png;x;1,024;1;2;2", "thousands"),
        ("notes.txt", "nothing here", "no labels were found"),
    ],
)
def test_read_labels_rejects_invalid_files_with_cause(write_file, tmp_path, name, content, cause):
    write_file("a.png"), write_file(name, content)
    with pytest.raises(InputError, match=cause):
        read_labels(tmp_path)


def test_read_yaml_constructs_no_objects(write_file, tmp_path):
    write_file("a.png"), write_file("a.txt", "0 0.5 0.5 0.2 0.2")
    write_file("data.yaml", f"names: !!python/object/apply:os.mkdir ['{tmp_path / 'made'}']")
    read_labels(tmp_path)
    assert not (tmp_path / "made").exists()


def test_read_labels_reads_real_files(real_data):
    oddy = read_labels(real_data / "oddy/Fulldata_Aug12.csv", need_images=False)
    assert sum(len(image.shapes) for image in oddy.images) == 12_964
    assert sum(image.split == "validation" for image in oddy.images) == 448
    assert {image.group for image in oddy.images} == {None}
    geometry = read_boxes(real_data / "labels/delamination-labelme.json", need_images=False)
    assert geometry[0] == ("Delamination", pytest.approx((210.5, 318.5, 320.4, 423.5), abs=0.1))


HEADER = "Label Name;Bbox X;Bbox Y;Bbox Width;Bbox Height;Image Name\n"


def test_read_labels_merges_spelling_variants(write_file, tmp_path):
    names = ["décollé", "DÉCOLLÉ.", "de\u0301colle\u0301", "décollé"]
    rows = [f"{name};1;2;3;4;{'ab'[k % 2]}.png\n" for k, name in enumerate(names)]
    (
        write_file("a.png"),
        write_file("b.png"),
        write_file("boxes.csv", HEADER + "".join(rows) + "Total;4;8;12;16;\n"),
    )
    write_file("groups.csv", "filename,specimen,split\na.png,Panel 1,train\nb.png,panel\xa01,test")
    labels = read_labels(tmp_path)
    assert labels.classes == ["décollé"]
    assert [(image.group, len(image.shapes)) for image in labels.images] == [("Panel 1", 2)] * 2
    assert "both the train and the test" in labels.warnings[-1]


def test_read_labels_keeps_declared_classes_distinct(write_file, tmp_path):
    (
        write_file("a.png"),
        write_file("classes.txt", "T\nt"),
        write_file("a.txt", "0 .5 .5 .1 .1\n1 .2 .2 .1 .1"),
    )
    assert [shape.label for shape in read_labels(tmp_path).images[0].shapes] == ["T", "t"]


def test_box_tables_handle_thousands_separators(write_file):
    spaced = write_file("a.csv", HEADER + "void;1\xa0300;2;3;4;a.png")
    assert read_labels(spaced, need_images=False).images[0].shapes[0].box == (1300, 2, 1303, 6)
    with pytest.raises(InputError, match="could mark thousands"):
        read_labels(write_file("b.csv", HEADER + "void;1.300;2;3;4;a.png"), need_images=False)


def test_read_labels_rejects_yolo_poses_and_archives(write_file, tmp_path):
    write_file("a.png"), write_file("a.txt", "0 .5 .5 .2 .2 .4 .4 .6 .6")
    write_file("data.yaml", "names: [person]\nkpt_shape: [2, 2]")
    with pytest.raises(FormatError, match="poses"):
        read_labels(tmp_path)
    with pytest.raises(InputError, match="unpack"):
        read_labels(write_file("labels.zip", "PK"))
