import shutil
import subprocess

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from benchmarks import cracks_drawn as drawn
from undersight import cracks
from undersight.core.errors import InputError
from undersight.cracks.measurement.scale import detect_markers

CRACK = drawn.draw_crack(202, 4, (240, 320))


@pytest.mark.parametrize(("seed", "width_mm", "axis"), [(3, 0.5, 0), (10, 2.0, 45)])
def test_find_measures_through_tilted_marker(seed, width_mm, axis):
    crack = drawn.draw_marker_scene(seed, width_mm, 30, axis)
    result = cracks.find(crack.grey, marker_size=drawn.MARKER_SIZE_MM)
    (finding,) = result.findings
    assert finding.details["mean_width_mm"] == pytest.approx(width_mm, abs=0.05)
    assert finding.details["max_width_mm"] == pytest.approx(width_mm, abs=0.1)
    assert finding.length_mm == pytest.approx(crack.length, rel=0.04)
    assert result.details["scale_source"] == "marker"


@pytest.mark.parametrize("options", [{"marker_size": 50}, {"distance": 2}])
def test_find_reports_pixels_when_photo_lacks_scale(options):
    result = cracks.find(CRACK.grey, **options)
    assert (result.verdict, result.pixel_size, result.findings[0].length_mm) == (
        "cracked",
        None,
        None,
    )
    assert result.warnings[0].startswith("Sizes are in pixels")


def test_find_takes_scale_from_two_points():
    result = cracks.find(CRACK.grey, scale_points=(10, 10, 130, 170), scale_length=50)
    assert result.pixel_size == 0.25
    assert result.details["min_measurable_width_mm"] == 0.5
    assert result.findings[0].length_mm == pytest.approx(CRACK.length / 4, rel=0.05)


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        # A 4:3 frame with the diagonal of 35 mm film is 34.6 mm wide.
        ({"FocalLengthIn35mmFilm": 50}, 2000 / 50 * 34.6 / 320),
        # The stored photo had 3,200 pixels of 5 µm on its long side.
        (
            {"FocalLength": 20.0, "FocalPlaneXResolution": 2000.0, "FocalPlaneResolutionUnit": 3}
            | {"ExifImageWidth": 3200, "ExifImageHeight": 2400},
            1980 / 20 * 16 / 320,
        ),
        ({"FocalLength": 20.0}, None),
        ({"FocalLengthIn35mmFilm": 50, "ExifImageWidth": 900, "ExifImageHeight": 300}, None),
    ],
)
def test_find_takes_scale_from_exif(tmp_path, tags, expected):
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {ExifTags.Base[name]: value for name, value in tags.items()}
    Image.fromarray(CRACK.grey).save(tmp_path / "a.jpg", exif=exif)
    assert cracks.find(tmp_path / "a.jpg", distance=2).pixel_size == (
        expected and pytest.approx(expected, 1e-3)
    )


@pytest.mark.skipif(not shutil.which("pdftoppm"), reason="pdftoppm is not installed")
def test_marker_prints_squares_of_requested_size(tmp_path):
    path = cracks.marker(tmp_path / "sheet.pdf", marker_size=40)
    subprocess.run(
        ["pdftoppm", "-gray", "-r", "127", "-singlefile", path, tmp_path / "a"], check=True
    )
    markers = np.array(detect_markers(cv2.imread(tmp_path / "a.pgm", cv2.IMREAD_GRAYSCALE)))
    sides_mm = np.linalg.norm(markers - np.roll(markers, 1, axis=1), axis=2) * 25.4 / 127
    assert sides_mm == pytest.approx(np.full((9, 4), 40), abs=0.2)


def test_marker_replaces_only_marker_sheet(tmp_path):
    cracks.marker(cracks.marker(tmp_path / "sheet.pdf"), 20)
    (report := tmp_path / "report.pdf").write_bytes(b"%PDF-1.4")
    with pytest.raises(InputError, match="not a marker sheet"):
        cracks.marker(report)
    with pytest.raises(InputError, match="marker_size"):
        cracks.marker(tmp_path / "large.pdf", 500)
    assert report.read_bytes() == b"%PDF-1.4"
