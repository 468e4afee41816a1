import csv
import shutil
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from skimage import data

import undersight
from benchmarks import oddy_museums
from undersight import InputError, oddy
from undersight.cli import main
from undersight.core.roi import compute_box_iou
from undersight.io.labels import Shape
from undersight.oddy import demo
from undersight.oddy.demo import get_demo_museum, render_demo_photo
from undersight.oddy.detection.locator import SHIPPED_LOCATOR
from undersight.oddy.rating import custom_detector

METALS = ["Cu", "Cu", "Ag", "Ag", "Pb", "Pb"]


@pytest.fixture
def library(museum_directory):
    return museum_directory / "museum.library"


def get_labels(result):
    return [finding.label for finding in result.findings]


@pytest.mark.parametrize("style", oddy_museums.DEVELOPMENT)
def test_grade_detects_each_coupon_once(style):
    museum = oddy_museums.build_museums({style: oddy_museums.DEVELOPMENT[style]})[style]
    photo, rects = museum.render_photo(museum.sample_test(0, "PPT"))
    result = oddy.grade(photo)
    assert (len(result.findings), result.verdict) == (len(rects), "review")
    for rect, metal in zip(rects, museum.metals, strict=True):
        finding = result.findings[result.labels[int(rect.y), int(rect.x)] - 1]
        assert (finding.label, compute_box_iou(finding.box, rect.box) > 0.7) == (metal, True)


def test_grade_returns_boxes_in_input_pixels():
    photo = render_demo_photo("PPP")
    small = np.array([finding.box for finding in oddy.grade(photo).findings])
    large = oddy.grade(cv2.resize(np.rot90(photo, -1), None, fx=4, fy=4))
    assert (get_labels(large), large.labels.shape) == (METALS, (2688, 1792))
    tops = [finding.box[1] / 4 for finding in large.findings]
    assert tops == pytest.approx(small[:, 0].tolist(), abs=8)


def test_grade_reports_photo_without_coupons(library):
    for photo in (
        np.zeros((1, 1, 3), np.uint8),
        data.stereo_motorcycle()[0],
        get_demo_museum().backdrop,
    ):
        result = oddy.grade(photo, library)
        assert (result.headline, result.verdict) == ("No coupons were found", "review")


def test_grade_ignores_printed_ratings(library):
    museum = get_demo_museum()
    test = museum.sample_test(50, "UPT")
    photos = [museum.render_photo(test, printed=printed)[0] for printed in ("UPT", "PPP")]
    assert np.abs(np.subtract(*photos, dtype=int)).max() > 50
    true, false = (oddy.grade(photo, library) for photo in photos)
    assert (true.verdict, get_labels(true)) == (false.verdict, get_labels(false))
    assert get_labels(true) == ["Cu-U", "Cu-U", "Ag-P", "Ag-P", "Pb-T", "Pb-T"]


def test_grade_uses_requested_boxes():
    result = oddy.grade(render_demo_photo("PPP"), boxes=[((10, 20, 50, 140), "Pb-U")])
    assert [(item.label, item.box) for item in result.findings] == [("Pb", (10, 20, 51, 141))]
    for box in ((5, 5, 5, 90), (900, 0, 950, 50), (1, 2, 3), (np.nan, 0, 9, 9)):
        with pytest.raises(InputError, match="boxes"):
            oddy.grade(render_demo_photo("PPP"), boxes=[(box, "Cu")])


@pytest.mark.parametrize(
    ("degrade", "warning"),
    [
        (lambda photo: cv2.GaussianBlur(photo, (0, 0), 4.5), "Blur"),
        (lambda photo: photo // 3, "Darkness"),
        (lambda photo: cv2.convertScaleAbs(photo, alpha=1.9), "Glare"),
    ],
)
def test_grade_does_not_pass_degraded_photo(library, degrade, warning):
    photo = render_demo_photo("PPP", 1317)
    assert not oddy.grade(photo, library).warnings
    result = oddy.grade(degrade(photo), library)
    assert result.verdict == "review"
    assert any(item.startswith(warning) for item in result.warnings)


@pytest.mark.parametrize("taught", [True, False])
def test_grade_measures_against_control_and_rejects_corroded_one(library, taught):
    photo, library = render_demo_photo("PUP", 60), library if taught else None
    valid = oddy.grade(photo, library, control=render_demo_photo("PPP", 61))
    percentages = [item.details["discoloured_percent"] for item in valid.findings]
    assert valid.details["invalid"] is None
    assert min(percentages[2:4]) > 3 * max(*percentages[:2], 5)
    invalid = oddy.grade(render_demo_photo("PPP", 61), library, control=photo)
    assert invalid.verdict == "review"
    assert invalid.headline.startswith("Invalid test: the control is corroded (silver")


def test_grade_masks_printed_ratings_for_detector(monkeypatch):
    museum = get_demo_museum()
    photo, rects = museum.render_photo(museum.sample_test(0, "PPP"))
    photo[:20, :20] = 255

    def detect_shapes(image, threshold):
        rating = "P" if image.frames[0][5, 5, 0] == 255 else "U"  # it trusts the label if it can
        kinds = ((rating, 0.97), ("T", 0.02))
        return [
            Shape(f"{metal}-{kind}", rect.box, score)
            for kind, score in kinds
            for rect, metal in zip(rects, METALS, strict=True)
        ]

    detector = SimpleNamespace(find=detect_shapes, threshold=0.0, sha256="0", classes=["Cu-P"])
    detector.card = SimpleNamespace(metrics={})
    monkeypatch.setattr(custom_detector.Detector, "load", lambda path: detector)
    result = oddy.grade(photo, model="model.onnx")
    assert (result.verdict, get_labels(result)) == ("U", [f"{metal}-U" for metal in METALS])


def run_command(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(["oddy", *map(str, arguments)])
    return stop.value.code


def test_grade_command_writes_one_row_per_test(museum_directory, library, tmp_path):
    new = shutil.copytree(museum_directory / "new", tmp_path / "new")
    for lighting in ("GA", "Si"):
        (new / f"1318_{lighting}.jpg").rename(new / f"=1+1_{lighting}.jpg")
    control = shutil.copy(museum_directory / "control.jpg", new)
    options = "--library", library, "--control", control, "--workers", 1
    assert run_command("grade", new, "-o", tmp_path / "out", *options) == 0
    with (tmp_path / "out" / "tests.csv").open(encoding="utf-8") as file:
        verdicts = {row["test"]: row["verdict"] for row in csv.DictReader(file)}
    assert verdicts.pop("1317") in ("P", "review")  # one of its clean lead coupons is dark
    assert verdicts == {"1316": "U", "1319": "P", "'=1+1": "T"}
    saved = undersight.load(tmp_path / "out" / "1316_Si")
    assert oddy.with_ratings(saved).headline == saved.headline
    nearest = saved.findings[5].details["references"][0]
    assert nearest["rating"] == "U"
    assert oddy.Library.load(library).get_thumbnail(nearest["id"]).shape[1:] == (64, 3)


def test_grade_command_validates_options_first(museum_directory, tmp_path, capsys):
    photo = museum_directory / "control.jpg"
    for options, message in (
        (["--risk", "5"], "0.01 for 1%"),
        (["--library", photo], "not a library"),
        (["--model", SHIPPED_LOCATOR], "oddy locator"),
        (["--control", tmp_path / "absent.jpg"], "no such file"),
    ):
        assert run_command("grade", museum_directory / "new", "-o", tmp_path / "out", *options) == 2
        assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_run_demo_matches_truth(library, monkeypatch):
    monkeypatch.setattr(demo, "build_demo_library", lambda: oddy.Library.load(library))
    result = demo.run_demo()
    (rows,) = result.tables.values()
    assert result.verdict == "U"
    assert all(row["rated"] == row["true_rating"] for row in rows)


@pytest.mark.parametrize(("ratings", "likely"), [("PPP", None), ("PPU", "U")])
def test_grade_without_library_is_provisional_and_never_passes(ratings, likely):
    result = oddy.grade(render_demo_photo(ratings, 1316))
    assert (result.verdict, result.status) == ("review", "inconclusive")
    assert result.details["likely"] == likely
    assert ("likely unsuitable): lead" in result.headline) == bool(likely)
    (row,) = oddy.judge_tests([result.details | {"input": "a", "source": "a"}])["tests"]
    assert (row["verdict"], row["likely"]) == ("review", likely)
    for key in ("discoloured_percent", "colour_shift", "measured_against"):
        assert {finding.details[key] for finding in result.findings} == {None}
