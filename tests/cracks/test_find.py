import subprocess
import sys

import cv2
import numpy as np
import pytest
import skimage.data
from PIL import Image

import undersight
from benchmarks import cracks_drawn as drawn
from tests.io import camera_files as make
from undersight import cracks
from undersight.core.errors import InputError
from undersight.cracks import pipeline
from undersight.cracks.demo import run_demo
from undersight.cracks.models import CrackModels
from undersight.cracks.segmentation import detection
from undersight.cracks.segmentation.network import SHIPPED_MODEL, CrackPrediction
from undersight.defects.detectors.network import SHIPPED_MODEL as DEFECT_MODEL
from undersight.learn import Model, ModelCard
from undersight.metrics import tolerant_scores

SMALL = (240, 320)


@pytest.mark.parametrize(("seed", "width"), [(200, 1), (201, 2), (202, 4), (203, 9), (204, 20)])
def test_find_measures_drawn_crack(seed, width):
    crack = drawn.draw_crack(seed, width)
    result = cracks.find(crack.grey, pixel_size=0.5)
    (finding,) = result.findings
    assert result.verdict == "cracked"
    assert finding.details["length_px"] == pytest.approx(crack.length, rel=0.05)
    assert finding.details["mean_width_px"] == pytest.approx(width, abs=1)
    assert finding.details["max_width_mm"] == pytest.approx(width / 2, abs=0.5)
    assert finding.area_px == np.count_nonzero(result.labels == 1) == 4 * finding.area_mm2
    x, y = np.round(finding.details["centre_line"]).astype(int).T
    assert crack.grey[y, x].mean() < 0.85 * crack.grey.mean()


@pytest.mark.parametrize("kind", [kind for kind in drawn.KINDS if kind != "joint"])
def test_find_ignores_distractor(kind):
    result = cracks.find(drawn.draw_distractor(200, kind))
    assert (result.verdict, result.findings, result.severity) == ("sound", [], 0)


@pytest.mark.parametrize("seed", [49, 50, 51])
def test_find_ignores_round_stain(seed):
    assert cracks.find(drawn.draw_distractor(seed, "stain")).verdict == "sound"


@pytest.mark.parametrize("level", [0, 128, 255])
def test_find_is_inconclusive_for_blank_image(level):
    assert cracks.find(np.full((33, 47), level, np.uint8)).headline.startswith(
        "Inconclusive: the photo is"
    )
    assert cracks.find(undersight.Recording(np.full((33, 47), level / 2))).verdict == "inconclusive"


def test_find_joins_crack_across_tiles():
    crack = drawn.draw_crack(205, 3, (1100, 900))
    (finding,) = cracks.find(crack.grey).findings
    assert finding.details["length_px"] == pytest.approx(crack.length, rel=0.05)
    assert finding.details["length_mm"] is None


def test_find_measures_very_wide_crack():
    crack = drawn.draw_crack(207, 16, SMALL)
    finding = cracks.find(cv2.resize(crack.grey, None, fx=5, fy=5)).findings[0]
    assert finding.details["mean_width_px"] == pytest.approx(80, rel=0.05)
    assert finding.details["length_px"] == pytest.approx(5 * crack.length, rel=0.08)


def test_find_applies_exif_orientation_once(tmp_path):
    grey, exif = drawn.draw_crack(208, 4, SMALL).grey, Image.Exif()
    exif[274] = 6
    Image.fromarray(np.rot90(grey)).save(tmp_path / "phone.JPG", exif=exif, quality=95)
    scores = tolerant_scores(
        cracks.find(tmp_path / "phone.JPG").labels, cracks.find(grey).labels, 2
    )
    assert scores.f > 0.98


def write_radiometric_jpeg(directory, in_photo, thermal_contrast):
    """A 160×120 file whose crack shows in the photo, or by ``warmth`` counts, or both."""
    cracked, sound = (
        drawn.draw_crack(209, 4, (360, 480)).grey,
        drawn.draw_distractor(0, "pores", (360, 480)),
    )
    trace = cv2.resize(np.float32(cracked < 0.7 * cracked.mean()), (160, 120), interpolation=3)
    noise = np.random.default_rng(0).normal(16000, 5, trace.shape)
    counts = (noise + thermal_contrast * cv2.GaussianBlur(trace, (0, 0), 0.7)).astype(np.uint16)
    photo = make.build_photo_records(np.dstack([cracked if in_photo else sound] * 3))
    (directory / "a.jpg").write_bytes(make.build_flir_jpeg(counts, *photo))
    return directory / "a.jpg"


@pytest.mark.parametrize(
    ("in_photo", "thermal_contrast", "seen_in"),
    [
        (True, 0, "photo"),
        (True, 80, "both"),
        (False, 80, "temperatures"),
        (False, -80, "temperatures"),
        (False, 0, None),
    ],
)
def test_find_reports_modality_of_radiometric_jpeg(tmp_path, in_photo, thermal_contrast, seen_in):
    result = cracks.find(write_radiometric_jpeg(tmp_path, in_photo, thermal_contrast))
    assert result.details["seen_in"] == seen_in
    assert len(result.findings) == bool(seen_in)
    for finding in result.findings:
        scale_factor = result.labels.shape[0] / 360
        length = drawn.draw_crack(209, 4, (360, 480)).length * scale_factor
        assert finding.details["length_px"] == pytest.approx(length, rel=0.12)
        width = pytest.approx(4 * scale_factor, rel=0.2) if in_photo else None
        assert finding.details["mean_width_px"] == width


def test_find_ignores_temperature_offset_and_unit(tmp_path):
    celsius = np.array(undersight.read(write_radiometric_jpeg(tmp_path, False, 80)).frames[0])
    celsius[5, 5] = np.nan
    first, second = (cracks.find(undersight.Recording(t)) for t in (celsius, 1.8 * celsius + 90))
    assert tolerant_scores(first.labels, second.labels, 1).f > 0.99


@pytest.mark.parametrize("suffix", [".tif", ".png"])
def test_find_detects_warm_crack_in_16_bit_export(tmp_path, suffix):
    celsius = np.array(undersight.read(write_radiometric_jpeg(tmp_path, False, 80)).frames[0])
    Image.fromarray(np.uint16(100 * (celsius + 273.15))).save(path := tmp_path / f"a{suffix}")
    result = cracks.find(path)
    assert (result.details["seen_in"], result.settings["inputs"]) == ("temperatures", [str(path)])


@pytest.mark.parametrize(
    ("length", "verdict", "labels"),
    [(15, "sound", []), (31, "inconclusive", ["possible crack"]), (60, "cracked", ["crack"])],
)
def test_find_reports_short_line_as_possible_crack(monkeypatch, length, verdict, labels):
    def predict_dark_pixels(rgb, model):
        return CrackPrediction(np.where(rgb[..., 0] < 70, 9.0, -9.0))

    monkeypatch.setattr(detection, "predict_cracks", predict_dark_pixels)
    wall = drawn.draw_concrete(np.random.default_rng(0), SMALL).astype(np.uint8)
    wall[50 : 50 + length, 199:202] = 60
    result = cracks.find(wall)
    assert (result.verdict, [finding.label for finding in result.findings]) == (verdict, labels)
    assert bool(result.labels[60, 200]) == bool(labels)


@pytest.mark.parametrize("noise_sigma", [0, 1.5])
def test_find_is_inconclusive_for_blurred_crack(noise_sigma):
    blurred = cv2.GaussianBlur(drawn.draw_crack(200, 2, SMALL).grey.astype(float), (0, 0), 6)
    blurred += np.random.default_rng(0).normal(0, noise_sigma, SMALL)
    result = cracks.find(blurred.round().astype(np.uint8))
    assert result.verdict != "sound"
    assert "blurred" in result.details["quality_issues"][0]


@pytest.mark.parametrize("name", ["chelsea", "astronaut"])
def test_find_is_inconclusive_for_photo_of_other_subject(name):
    result = cracks.find(getattr(skimage.data, name)())
    assert (result.verdict, result.findings) == ("inconclusive", [])
    assert "does not show the surface of a structure" in result.headline


def test_find_draws_straight_line_as_possible_crack():
    result = cracks.find(drawn.draw_distractor(200, "joint"))
    assert (result.status, result.findings[0].label) == ("inconclusive", "possible crack")
    assert "joint or a crack" in result.headline


def test_find_outlines_light_crack():
    crack = drawn.draw_crack(203, 4, SMALL)
    result = cracks.find(255 - crack.grey)
    assert result.verdict != "sound"
    assert result.labels[crack.grey < 0.6 * crack.grey.mean()].astype(bool).mean() > 0.8


@pytest.mark.parametrize(
    ("name", "label"), [("straight_crack.jpg", "possible crack"), ("stepped_crack.jpg", "crack")]
)
def test_find_outlines_straight_and_stepped_crack(real_data, name, label):
    result = cracks.find(real_data / "faults" / "other" / name)
    (finding,) = result.findings
    assert (finding.label, result.verdict != "sound") == (label, True)
    assert finding.details["length_px"] > 600


def test_find_detects_nearly_straight_crack():
    wall = drawn.draw_concrete(np.random.default_rng(0), SMALL)
    y, x = np.indices(SMALL)
    wall *= 1 - 0.7 * np.clip(3 - abs(y - 100 - x / 8 - 1.5 * np.sin(x / 15)), 0, 1)
    result = cracks.find(wall.astype(np.uint8))
    assert result.verdict == "cracked"
    assert result.details["total_length_px"] == pytest.approx(323, rel=0.03)


def test_find_runs_model_of_input_version_1(tmp_path):
    onnx = pytest.importorskip("onnx")
    model = onnx.parser.parse_model(
        """<ir_version: 9, opset_import: ["" : 18]>
        dark (float[n, 1, h, w] images) => (float[n, 1, h, w] logits)
        <float gain = {-9.0}, float bias = {-9.0}>
        { scaled = Mul(images, gain)  logits = Add(scaled, bias) }"""
    )
    card = ModelCard("crack outlines", ["crack"], {"levels": 1})
    onnx.helper.set_model_props(model, card.to_metadata())
    onnx.save(model, tmp_path / "grey.onnx")
    crack = drawn.draw_crack(202, 4, SMALL)
    (finding,) = cracks.find(crack.grey, model=tmp_path / "grey.onnx").findings
    assert finding.details["length_px"] == pytest.approx(crack.length, rel=0.05)


def test_find_classifies_measured_radiometric_jpegs(real_data):
    directory = real_data / "cracks" / "thermal"
    result = cracks.find(directory / "cracked" / "FLIR1924.jpg")
    assert (result.verdict, result.labels.shape) == ("cracked", (240, 320))
    assert cracks.find(directory / "sound" / "FLIR1945.jpg").verdict == "sound"


def test_find_with_edge_pipeline_adds_stages_and_analysis():
    result = cracks.find(drawn.draw_crack(210, 3, SMALL).grey, method="paper", edges="Prewitt")
    assert (result.verdict, result.settings["edges"]) == ("cracked", "prewitt")
    assert "4. Prewitt edges" in [figure.title for figure in result.figures]
    assert "Image quality" in result.tables


@pytest.mark.parametrize(("probability", "verdict"), [(0.2, "sound"), (0.9, "cracked")])
def test_find_takes_verdict_from_classifier(monkeypatch, probability, verdict):
    model = Model.load(SHIPPED_MODEL)
    monkeypatch.setattr(pipeline, "load_models", lambda options: CrackModels(model, model))
    monkeypatch.setattr(pipeline, "classify_photo", lambda *arguments: probability)
    result = cracks.find(drawn.draw_crack(210, 3, SMALL).grey)
    assert result.verdict == verdict
    assert bool(result.findings) == (not result.warnings) == (verdict == "cracked")


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (np.zeros((64, 64)), {}, "expected uint8"),
        (np.zeros((64, 64, 2), np.uint8), {}, "expected uint8"),
        (np.zeros((8, 64), np.uint8), {}, "too few"),
        (undersight.Recording(np.zeros((2, 64, 64))), {}, "2 frames"),
        (undersight.Recording(np.full((64, 64), np.nan)), {}, "no pixel"),
        ("absent.jpg", {}, "absent.jpg"),
        ("a.jpg", {"pixel_size": 0}, "pixel_size"),
        ("a.jpg", {"pixel_size": 1, "marker_size": 50}, "one source of the scale"),
        ("a.jpg", {"scale_points": (0, 0, 99, 0)}, "together"),
        ("a.jpg", {"scale_points": "0,0,1", "scale_length": 9}, "x0,y0,x1,y1"),
        (np.zeros((64, 64), "u1"), {"scale_points": "0,0,99,0", "scale_length": 9}, "outside"),
        ("a.jpg", {"method": "magic"}, "network or paper"),
        ("a.jpg", {"edges": "canny"}, "only to the method 'paper'"),
        ("a.jpg", {"method": "paper", "edges": "x"}, "sobel"),
        ("a.jpg", {"model": DEFECT_MODEL}, "cracks train"),
    ],
)
def test_find_rejects_invalid_input(source, options, message):
    with pytest.raises(InputError, match=message):
        cracks.find(source, **options)


def test_run_demo_finds_two_cracks_and_round_trips(tmp_path):
    result = run_demo()
    (rows,) = result.tables.values()
    assert [row["found_as"] for row in rows] == ["No. 1", "No. 2"]
    for row in rows:
        assert row["length_mm"] == pytest.approx(row["true_length_mm"], rel=0.05)
        assert row["mean_width_mm"] == pytest.approx(row["true_width_mm"], abs=0.25)
    undersight.save(result, tmp_path)
    assert undersight.load(tmp_path).findings == result.findings


def test_find_imports_no_training_library():
    code = (
        "import sys, numpy, undersight; undersight.cracks.find(numpy.zeros((64, 64), 'u1'));"
        "sys.exit(bool({'torch', 'skimage', 'onnx'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
