import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from matplotlib.path import Path as Outline
from pycocotools.coco import COCO

import undersight
from undersight.cli import main
from undersight.cli.commands.labels import FORMAT_NAMES
from undersight.core.errors import InputError
from undersight.core.maps import Maps
from undersight.core.result import Finding, Result
from undersight.io.labels import LabelledImage, Labels, Shape, read_labels, shapes, write_labels
from undersight.io.labels.polygons import clip_polygon, fill_polygon
from undersight.io.labels.registry import FORMATS
from undersight.review.decisions import FindingChange, apply_change, match_decisions
from undersight.review.storage import read_review, write_review

SIZE = (48, 64)
RADIUS = np.hypot(*(np.indices(SIZE) - np.reshape([24, 40], (2, 1, 1))))
RING = (RADIUS < 15) & (RADIUS > 5)


@given(arrays(bool, (7, 9)))
def test_to_polygons_preserves_any_mask(pixels):
    if pixels.any():
        shape = Shape.from_mask("a", pixels)
        parts = Shape.from_polygons("a", shapes.to_polygons(shape))
        assert (parts.mask((7, 9)) == pixels).all() and parts.box == shape.box
        assert (fill_polygon(shapes.to_single_polygon(parts, None), (7, 9)) == pixels).all()


@given(st.integers(0, 10**6))
def test_fill_polygon_matches_matplotlib(seed):
    corners = np.random.default_rng(seed).uniform(-20, 80, (7, 2))
    centres = np.indices(SIZE)[::-1].reshape(2, -1).T + 0.5
    inside = Outline(corners).contains_points(centres).reshape(SIZE)
    assert (Shape.from_polygons("a", [corners]).mask(SIZE) == inside).all()
    assert (fill_polygon(clip_polygon(corners, SIZE), SIZE) == inside).all()


@pytest.fixture
def labels(write_file):
    objects = [Shape("=tache é <b>", (2, 3, 12, 9)), Shape.from_mask("ring, hollow", RING)]
    recording = write_file("in/c.npy", np.random.default_rng(0).random((3, *SIZE), np.float32))
    return Labels(
        [
            LabelledImage(write_file("in/x/a.jpg"), objects, SIZE, "P1", "train"),
            LabelledImage(write_file("in/y/a.jpg"), [], SIZE, "P2", "validation"),
            LabelledImage(recording, objects[1:], None, "P3", "test"),
        ]
    )


@pytest.mark.parametrize("name", FORMATS)
def test_write_labels_round_trips_every_format(labels, tmp_path, name):
    warnings = write_labels(labels, tmp_path / "out", name)
    shutil.rmtree(tmp_path / "in")
    restored = read_labels(tmp_path / "out")
    assert (restored.format, restored.classes, restored.warnings) == (name, labels.classes, [])
    assert any("boxes only" in warning for warning in warnings) != FORMATS[name].HAS_OUTLINES
    for expected, actual in zip(
        labels.images, sorted(restored.images, key=lambda i: i.group), strict=True
    ):
        assert (actual.path.name, actual.size, actual.split) == (
            expected.path.name,
            SIZE,
            expected.split,
        )
        assert [(s.label, s.box) for s in actual.shapes] == [
            (s.label, s.box) for s in expected.shapes
        ]
        if FORMATS[name].HAS_OUTLINES:
            assert (
                shapes.rasterize_shapes(actual.shapes, SIZE)
                == shapes.rasterize_shapes(expected.shapes, SIZE)
            ).all()


@pytest.mark.parametrize("name", FORMATS)
def test_write_labels_adds_labels_next_to_images(write_file, tmp_path, name):
    image = LabelledImage(write_file("a.png"), [Shape("void", (2, 3, 12, 9))])
    write_labels(Labels([image]), tmp_path, name)
    (restored,) = read_labels(tmp_path).images
    assert (restored.path, restored.shapes[0].box) == (image.path, (2, 3, 12, 9))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("crowd", [False, True])
def test_write_labels_writes_coco_that_pycocotools_reads(tmp_path, crowd):
    ring = Shape.from_mask("ring", RING)
    ring = Shape("ring", ring.box, patch=ring.patch, crowd=crowd)
    write_labels(Labels([LabelledImage(Path("a.png"), [ring], SIZE)]), tmp_path / "c.json", "coco")
    coco = COCO(tmp_path / "c.json")
    assert (coco.annToMask(coco.anns[1]) == RING).all()
    assert coco.anns[1]["area"] == RING.sum()


def test_write_labels_never_replaces_or_partially_writes(labels, write_file, tmp_path):
    existing_file = write_file("out/data.yaml", "names: [mine]")
    with pytest.raises(InputError, match="never replace"):
        write_labels(labels, existing_file.parent, "yolo")
    assert (
        list(existing_file.parent.iterdir()) == [existing_file]
        and existing_file.read_text() == "names: [mine]"
    )
    with pytest.raises(InputError, match="need a directory"):
        write_labels(labels, tmp_path / "one.xml", "voc")
    for name, message in (("one.svg", "need a directory"), ("one.dxf", "undersight export")):
        with pytest.raises(InputError, match=message):
            write_labels(labels, tmp_path / name, "labelme")
    with pytest.raises(InputError, match="format must be one of coco"):
        write_labels(labels, tmp_path, "cocoa")


def run_labels_command(*arguments):
    with pytest.raises(SystemExit) as exit_info:
        main(["labels", *map(str, arguments)])
    return exit_info.value.code


@pytest.fixture
def result(write_file, tmp_path):
    recording = write_file("panel.npy", np.random.default_rng(0).random((3, *SIZE), np.float32))
    finding = Finding(1, "subsurface", 0.9, (26, 10, 55, 39), int(RING.sum()))
    inspection = Result(
        "panel.npy", "defects", RING.astype("u2"), [finding], Maps(RADIUS[None], ["r"])
    )
    inspection.settings["inputs"] = [recording]
    undersight.save(inspection, tmp_path / "result")
    return tmp_path / "result"


def test_labels_command_assigns_corrections_to_recording(result, tmp_path):
    output_directory = tmp_path / "out"
    assert run_labels_command(result, "-o", output_directory) == 0
    file = output_directory / "images/panel.npy.json"
    record = json.loads(file.read_bytes())
    assert (file.parent / record["imagePath"]).read_bytes().startswith(b"\x89PNG")
    assert len(record["shapes"][0]["points"]) < 60
    record["shapes"][0]["label"] = "void"
    file.write_text(json.dumps(record))
    (image,) = read_labels(output_directory).images
    assert undersight.read(image.path).frames.shape == (3, *SIZE)
    assert image.shapes[0].label == "void"
    assert (image.shapes[0].mask(SIZE) ^ RING).sum() < 0.06 * RING.sum()
    assert run_labels_command(result, "-o", output_directory) == 2
    assert json.loads(file.read_bytes()) == record


@pytest.mark.parametrize("name", ["via", "coco"])
def test_read_labels_prefers_correction_to_export(result, write_file, tmp_path, name):
    assert run_labels_command(result, "-o", tmp_path / "out", "--format", name) == 0
    write_file("out/via_export_json.json", {"x": {"filename": "panel.npy.png", "regions": []}})
    assert read_labels(tmp_path / "out").images[0].shapes == []


def test_labels_command_exports_reviewed_findings(result, tmp_path):
    inspection = undersight.load(result)
    review = read_review(result, inspection)
    ((_, decision),) = match_decisions(inspection, review)
    apply_change(inspection, review, decision.key, FindingChange(status="rejected"))
    apply_change(
        inspection, review, None, FindingChange(label="blister", outline=[(2, 2), (20, 2), (2, 20)])
    )
    write_review(result, review)
    assert run_labels_command(result, "-o", tmp_path / "out") == 0
    (shape,) = read_labels(tmp_path / "out").images[0].shapes
    assert shape.label == "blister"
    assert shape.mask(SIZE).sum() == pytest.approx(18 * 18 / 2, rel=0.1)


def test_labels_command_accepts_findings_file(result, tmp_path):
    assert run_labels_command(result / "findings.json", "-o", tmp_path / "out.json") == 0
    assert read_labels(tmp_path / "out.json", need_images=False).format == "coco"
    with pytest.raises(InputError, match="is a result"):
        undersight.read(result)


def test_labels_command_assigns_fused_findings_to_first_recording(result, tmp_path):
    inspection = undersight.load(result)
    inspection.source, inspection.settings["inputs"] = (
        "panel.npy + lamp.npy",
        ["panel.npy", "lamp.npy"],
    )
    undersight.save(inspection, tmp_path / "deeper" / "fused")
    assert run_labels_command(tmp_path / "deeper" / "fused", "-o", tmp_path / "out") == 0
    assert read_labels(tmp_path / "out").images[0].path.name == "panel.npy"


def test_labels_command_finds_moved_input(result, tmp_path, capsys):
    (tmp_path / "moved").mkdir()
    (tmp_path / "panel.npy").rename(tmp_path / "moved/panel.npy")
    assert run_labels_command(result, "-o", tmp_path / "out") == 2
    assert "--images" in capsys.readouterr().err
    assert run_labels_command(result, "-o", tmp_path / "out", "--images", tmp_path / "moved") == 0


def test_labels_command_describes_and_converts(write_file, make_voc_xml, tmp_path, capsys):
    file = write_file("in/a.xml", make_voc_xml(name="a.png"))
    assert run_labels_command(file) == 0
    assert "void 1" in capsys.readouterr().out
    assert run_labels_command(file, "-o", tmp_path / "b.csv") == 0
    assert (tmp_path / "b.csv").read_text().splitlines()[1] == "a.png,64,48,void,4,6,20,18"
    assert ", ".join(FORMATS) == FORMAT_NAMES


def test_export_manifest_opens_stored_format_and_rejects_newer(write_file, tmp_path):
    stored = Path(__file__).parents[2] / "stored" / "exported-labels"
    output_directory = shutil.copytree(stored, tmp_path / "out")
    write_file("out/corrected.csv", "crack,4,6,16,12,a.png,64,48")
    assert read_labels(output_directory, need_images=False).classes == ["crack"]
    write_file("out/.exported-labels.json", {"format": 2, "sha256": []})
    with pytest.raises(InputError, match="upgrade"):
        read_labels(output_directory, need_images=False)


def test_via_export_keys_images_by_name_and_size(result, tmp_path):
    assert run_labels_command(result, "-o", tmp_path / "out", "--format", "via") == 0
    size = (tmp_path / "out/images/panel.npy.png").stat().st_size
    record = json.loads((tmp_path / "out/via_region_data.json").read_bytes())
    assert list(record) == [f"panel.npy.png{size}"]
