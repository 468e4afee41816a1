import json
import shutil
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from undersight import FormatError, InputError, oddy
from undersight.core.files.locking import lock_file
from undersight.io.storage.serialization import write_csv
from undersight.oddy.library.storage import decode_crop
from undersight.oddy.rating.features import extract_features

STORED = Path(__file__).parents[1] / "stored" / "oddy-1.library"


def rewrite_index(source, target, **changes):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            content = old.read(name)
            new.writestr(
                name, json.dumps(json.loads(content) | changes) if "json" in name else content
            )
    return target


def test_library_load_opens_stored_sample_with_any_describer(tmp_path):
    library = oddy.Library.load(STORED)
    first = library.references[0]
    assert [(item.metal, item.rating) for item in library.references] == [("Cu", "T"), ("Pb", "U")]
    red, _, blue = library.get_thumbnail(first.id).mean(axis=(0, 1))
    assert red > 1.2 * blue
    stale = [item.model_dump(by_alias=True) | {"features": [0.0]} for item in library.references]
    older = rewrite_index(STORED, tmp_path / "old", describer="0-0", references=stale)
    expected = extract_features(*decode_crop(library.images[first.id], first.id), "Cu")
    assert oddy.Library.load(older).references[0].features == pytest.approx(expected)


def test_library_load_rejects_damaged_and_newer_files(tmp_path):
    (tmp_path / "cut").write_bytes(STORED.read_bytes()[:900])
    for path, message in (
        (tmp_path / "cut", "damaged"),
        (rewrite_index(STORED, tmp_path / "odd", references=[{"id": "../x"}]), "damaged"),
        (rewrite_index(STORED, tmp_path / "new", format=99), "upgrade"),
    ):
        with pytest.raises(FormatError, match=message):
            oddy.Library.load(path)


def test_add_to_library_replaces_same_coupon(museum_directory, tmp_path):
    photo, path = museum_directory / "new" / "1316_Si.jpg", tmp_path / "a" / "library"
    boxes = [finding.box for finding in oddy.grade(photo).findings]
    first = oddy.add_to_library(path, photo, [(boxes[0], "Cu-P"), (boxes[1], "Cu-P")])
    oddy.add_to_library(path, photo, [(np.add(boxes[0], 3), "Cu-U")])
    now = [(item.id, item.rating) for item in oddy.Library.load(path).references]
    assert now == [(first.references[0].id, "U"), (first.references[1].id, "P")]
    result = oddy.grade(photo, path)
    assert (result.verdict, result.findings[0].label) == ("review", "Cu")
    assert "too few references" in result.findings[0].details["doubt"]
    assert "provisional: likely unsuitable" in result.headline
    assert result.findings[1].details["references"][0]["distance"] < 0.1
    with pytest.raises(InputError, match="needs its rating"):
        oddy.add_to_library(path, photo, [(boxes[0], "Cu")])


def test_teach_accepts_box_labels(museum_directory, tmp_path):
    photo = Path(shutil.copy(museum_directory / "new" / "1316_Si.jpg", tmp_path))
    labels = ["Cu-T", "cu_p", "Ag-P", "Ag-P", "Pb-U", "colour target"]
    rows = [
        {"filename": photo.name, "width": 672, "height": 448, "class": label}
        | dict(zip(("xmin", "ymin", "xmax", "ymax"), finding.box, strict=True))
        for finding, label in zip(oddy.grade(photo).findings, labels, strict=True)
    ]
    write_csv(tmp_path / "boxes.csv", rows)
    library = oddy.teach(tmp_path, tmp_path / "library")
    assert "".join(item.rating for item in library.references) == "TPPPU"


def test_teach_skips_broken_photo_and_overwrites_nothing(museum_directory, tmp_path, caplog):
    shutil.copy(museum_directory / "control.jpg", tmp_path)
    with pytest.raises(InputError, match="found neither"):
        oddy.teach(tmp_path, tmp_path / "library")
    (tmp_path / "broken.jpg").write_bytes(b"\xff\xd8\xff")
    (sheet := tmp_path / "r.csv").write_text(text := "photo,Cu\ncontrol,P\nbroken,U\n")
    with pytest.raises(InputError, match="another kind of file"):
        oddy.teach(tmp_path, sheet)
    assert sheet.read_text() == text
    assert len(oddy.teach(sheet, tmp_path / "library").references) == 2
    assert "broken.jpg" in caplog.text


def test_library_save_writes_format_1_keys(tmp_path):
    oddy.Library.load(STORED).save(tmp_path / "copy")
    with zipfile.ZipFile(STORED) as stored, zipfile.ZipFile(tmp_path / "copy") as written:
        assert written.namelist() == stored.namelist()
        assert json.loads(written.read("library.json")) == json.loads(stored.read("library.json"))


def test_add_to_library_keeps_addition_of_concurrent_writer(museum_directory, tmp_path, caplog):
    path, photo = tmp_path / "library", museum_directory / "control.jpg"
    with ThreadPoolExecutor(1) as executor:
        with lock_file(path):
            future = executor.submit(oddy.add_to_library, path, photo, [((9, 9, 60, 150), "Cu-P")])
            while "locked" not in caplog.text and not future.done():
                time.sleep(0.05)
            shutil.copy(STORED, path)
        future.result()
    assert len(oddy.Library.load(path).references) == 3
