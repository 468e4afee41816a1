"""Data set directory layouts."""

import zipfile

import numpy as np
import pytest

from undersight.core.errors import InputError
from undersight.io.labels import read_labels

BOX = (4, 6, 20, 18)
YOLO = "0 0.1875 0.25 0.25 0.25"
FRAMES = np.arange(3 * 48 * 64, dtype=np.float32).reshape(3, 48, 64)


def read_field(source, root, field):
    images = read_labels(source).images
    return {image.path.relative_to(root).as_posix(): getattr(image, field) for image in images}


@pytest.mark.parametrize(
    ("image", "label"),
    [
        ("images/{}/1.jpg", "labels/{}/1.txt"),
        ("{}/images/1.JPG", "{}/labels/1.txt"),
        ("set/{}/1.jpg", "set/{}/1.txt"),
        ("{}_images/1.jpg", "{}_annotations/1.xml"),
        ("{}/img/img_1.png", "{}/gt/mask_1.png"),
        ("{}2017/é 1.tif", "annotations/{}2017/e\u0301 1_mask.png"),
        ("{}/1.jpg", "{}/1.png"),
        ("{}/originalData/1.png", "{}/annotatedData/1.png"),
    ],
)
def test_read_labels_finds_split_directories(
    write_file, make_voc_xml, draw_mask, tmp_path, image, label
):
    content = {"txt": YOLO, "xml": make_voc_xml(), "png": draw_mask(BOX)}[label[-3:]]
    splits = {"train": "train", "Valid": "validation", "test": "test"}
    for name in splits:
        write_file(image.format(name)), write_file(label.format(name), content)
    (
        write_file("Thumbs.db", "x"),
        write_file("README.txt", "1 2 3"),
        write_file("__MACOSX/._1.json", "x"),
    )
    assert read_field(tmp_path, tmp_path, "split") == {
        image.format(n): s for n, s in splits.items()
    }
    labels = read_labels(tmp_path)
    assert {(item.shapes[0].box, item.group) for item in labels.images} == {(BOX, None)}


def test_read_labels_reads_voc_image_sets(write_file, make_voc_xml, tmp_path):
    for name in "abc":
        (
            write_file(f"JPEGImages/{name}.jpg"),
            write_file(f"Annotations/{name}.xml", make_voc_xml(name="stale.jpg")),
        )
    for name, text in {"trainval": "a\nb", "val": "b", "test": "c", "void_test": "a 1"}.items():
        write_file(f"ImageSets/Main/{name}.txt", text)
    assert list(read_field(tmp_path, tmp_path, "split").values()) == ["train", "validation", "test"]


def test_read_labels_reads_splits_from_data_yaml(write_file, tmp_path):
    for name in ("monday", "friday"):
        write_file(f"images/{name}/1.jpg"), write_file(f"labels/{name}/1.txt", YOLO)
    file = write_file("data.yaml", "train: ../images/monday\nval: images/friday\nnames: [void]")
    assert list(read_field(file, tmp_path, "split").values()) == ["validation", "train"]


def test_read_labels_finds_images_next_to_per_split_files(write_file, tmp_path):
    for name in ("train", "val"):
        write_file(f"{name}2017/1.jpg")
        images = [{"id": 1, "file_name": "1.jpg"}]
        file = write_file(
            f"annotations/instances_{name}2017.json", {"images": images, "annotations": []}
        )
    assert list(read_field(tmp_path, tmp_path, "split").values()) == ["train", "validation"]
    assert read_field(file, tmp_path, "split") == {"val2017/1.jpg": None}


def test_read_labels_keeps_class_names_for_one_split(write_file, tmp_path):
    for name in ("train", "test"):
        write_file(f"{name}/images/1.jpg"), write_file(f"{name}/labels/1.txt", YOLO)
    write_file("data.yaml", "names: [void]")
    labels = read_labels(tmp_path / "test")
    assert (labels.classes, [image.split for image in labels.images]) == (["void"], [None])


def test_read_labels_groups_by_subdirectory_except_classes(write_file, make_voc_xml, tmp_path):
    for root, labels in {"specimens": ("void", "void"), "classes": ("void", "crack")}.items():
        for directory, label in zip(("test1", "test2"), labels, strict=True):
            write_file(f"{root}/all/images/{directory}/1.png")
            write_file(f"{root}/all/labels/{directory}/1.xml", make_voc_xml(label))
    assert list(read_field(tmp_path / "specimens", tmp_path, "group").values()) == [
        "test1",
        "test2",
    ]
    assert set(read_field(tmp_path / "specimens", tmp_path, "split").values()) == {None}
    assert set(read_field(tmp_path / "classes", tmp_path, "group").values()) == {None}


def test_read_labels_reads_group_table_and_warns_of_leakage(write_file, make_voc_xml, tmp_path):
    for name in "abc":
        write_file(f"{name}.png"), write_file(f"{name}.xml", make_voc_xml())
    write_file("overview.csv", "File;Specimen;Split\na.png;P1;Train\nb;P2;train\nc.png;P1;test")
    labels = read_labels(tmp_path)
    assert [(image.group, image.split) for image in labels.images] == [
        ("P1", "train"),
        ("P2", "train"),
        ("P1", "test"),
    ]
    assert "such as P1" in labels.warnings[0]


def test_read_labels_matches_recordings_and_frame_directories(
    write_file, draw_mask, make_voc_xml, tmp_path
):
    write_file("a.npy", FRAMES), write_file("a_mask.png", draw_mask(BOX))
    (
        write_file("b/recording.npy", FRAMES),
        write_file("b/depth.npy", FRAMES[0]),
        write_file("b/mask.png", draw_mask(BOX)),
    )
    write_file("masks/d.png", draw_mask(BOX)), write_file("c/mask.png", draw_mask(BOX))
    for index in range(3):
        write_file(f"c/frame{index}.png"), write_file(f"d/{index}.npy", FRAMES[index])
    assert read_field(tmp_path, tmp_path, "size") == dict.fromkeys(
        ["a.npy", "b/recording.npy", "c", "d"], (48, 64)
    )
    assert read_labels(tmp_path).classes == ["defect"]


def test_read_labels_assigns_preview_labels_to_recording(write_file, make_voc_xml, tmp_path):
    write_file("a.npy", FRAMES), write_file("a.png"), write_file("a.xml", make_voc_xml())
    (
        write_file("b.npy", FRAMES[0]),
        write_file("b.png"),
        write_file("b.xml", make_voc_xml(name="b.png")),
    )
    write_file("c/1.png"), write_file("c/2.png"), write_file("c.xml", make_voc_xml(name="2.png"))
    assert list(read_field(tmp_path, tmp_path, "size")) == ["a.npy", "b.png", "c"]


def test_read_labels_includes_negatives_and_skips_unlabelled_images(
    write_file, draw_mask, tmp_path
):
    write_file("train/good/000.png"), write_file("test/good/000.png")
    write_file("test/crack/000.png"), write_file("test/crack/001.png")
    write_file("ground_truth/crack/000_mask.png", draw_mask(BOX))
    counts = {name: len(item) for name, item in read_field(tmp_path, tmp_path, "shapes").items()}
    assert counts == {"test/crack/000.png": 1, "test/good/000.png": 0, "train/good/000.png": 0}
    assert "Skipped 1 image without labels" in read_labels(tmp_path).warnings[0]


def test_read_labels_names_classes_by_mask_directory(write_file, draw_mask, tmp_path):
    (
        write_file("images/a.jpg"),
        write_file("masks/void/a.png", draw_mask(BOX)),
        write_file("masks/crack/a.png", draw_mask(BOX)),
    )
    assert [shape.label for shape in read_labels(tmp_path).images[0].shapes] == ["crack", "void"]


def test_read_labels_prefers_format_with_most_images(write_file, make_voc_xml, tmp_path):
    (
        write_file("a.png"),
        write_file("b.png"),
        write_file("a.xml", make_voc_xml()),
        write_file("a.txt", YOLO),
        write_file("b.txt", YOLO),
    )
    labels = read_labels(tmp_path)
    assert labels.format == "yolo" and "voc (a.xml)" in labels.warnings[-1]
    assert read_labels(tmp_path, format="VOC").classes == ["void"]


def test_read_labels_rejects_ambiguous_images_and_conflicting_labels(write_file, tmp_path):
    write_file("x/a.png"), write_file("one.csv", "void,4,6,16,12,a.png,64,48")
    second_file = write_file("two.csv", "void,5,6,16,12,a.png,64,48")
    with pytest.raises(InputError, match=r"different labels in .*one.csv and .*two.csv"):
        read_labels(tmp_path)
    write_file("y/a.png")
    with pytest.raises(InputError, match=r"any of x/a.png, y/a.png"):
        read_labels(second_file)


def test_read_labels_ignores_paths_outside_data_set(write_file, tmp_path):
    from undersight.io.labels import write_labels

    private = write_file("private/a.png")
    for index, name in enumerate(("../private/a.png", str(private), "..\\private\\a.png")):
        file = write_file(f"set{index}/boxes.csv", f"void,4,6,16,12,{name},64,48")
        with pytest.raises(InputError, match="none of the images"):
            read_labels(file)
        before, output_directory = set(tmp_path.rglob("*")), tmp_path / f"out{index}"
        write_labels(read_labels(file, need_images=False), output_directory, "labelme")
        assert all(
            path.is_relative_to(output_directory) for path in set(tmp_path.rglob("*")) - before
        )
        assert not list(output_directory.rglob("*.png"))


def test_read_labels_reads_flyd_splits(real_data, tmp_path):
    with zipfile.ZipFile(real_data / "labels/flyd-thermal-masks.zip") as archive:
        archive.extractall(tmp_path)
    images = read_labels(tmp_path).images
    splits = [image.split for image in images]
    assert [splits.count(name) for name in ("train", "validation", "test")] == [274, 49, 378]


def test_read_labels_ignores_siblings_of_data_set_named_masks(write_file, draw_mask, tmp_path):
    expected_path = write_file("masks/images/a.png")
    write_file("coco/images/a.png"), write_file("masks/masks/a.png", draw_mask((4, 6, 20, 18)))
    assert [image.path for image in read_labels(tmp_path / "masks").images] == [expected_path]
