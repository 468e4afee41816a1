import cv2
import numpy as np
import pytest
from skimage.color import rgb2lab

from undersight.oddy.rating.features import compute_median_colour
from undersight.oddy.rating.measurements import count_spots, measure_discolouration

SILVER, TARNISH = (170, 170, 168), (175, 150, 105)
MASK = np.ones((180, 64), bool)
CLEAN = compute_median_colour(np.array([SILVER]))


def make_foil(colour):
    return np.full((*MASK.shape, 3), colour, np.uint8)


@pytest.mark.parametrize("rows", [0, 45, 135, 180])
def test_measure_discolouration_matches_painted_area(rows):
    pixels = make_foil(SILVER)
    pixels[:rows] = TARNISH
    percent = measure_discolouration(pixels, MASK, "Ag", CLEAN).percent
    assert percent == pytest.approx(100 * rows / 180, abs=1.5)


def test_measure_discolouration_detects_even_white_crust_on_lead():
    clean_lead = compute_median_colour(np.array([(95, 97, 105)]))
    assert measure_discolouration(make_foil((215, 215, 212)), MASK, "Pb", clean_lead).percent == 100


def test_measure_discolouration_agrees_with_scikit_image():
    clean, yellow, dark = rgb2lab(np.array([SILVER, (185, 172, 152), (110, 110, 109)], np.uint8))
    shift = measure_discolouration(make_foil((185, 172, 152)), MASK, "Ag", CLEAN).colour_shift
    assert shift == pytest.approx(np.linalg.norm(yellow[1:] - clean[1:]), abs=0.4)
    darkened = measure_discolouration(make_foil((110, 110, 109)), MASK, "Ag", CLEAN)
    assert darkened.lightness_shift == pytest.approx(dark[0] - clean[0], abs=0.3)


def test_measurements_ignore_shading_and_scratches():
    pixels = (
        (make_foil(SILVER) * np.linspace(0.6, 1.6, 180)[:, None, None]).clip(0, 255).astype("u1")
    )
    cv2.line(pixels, (-5, 20), (70, 90), (90, 90, 90), 1, cv2.LINE_AA)
    assert (
        measure_discolouration(pixels, MASK, "Ag", CLEAN).percent,
        count_spots(pixels, MASK),
    ) == (0, 0)


@pytest.mark.parametrize(("radius", "colour"), [(2, (60, 50, 40)), (4, (60, 50, 40)), (3, 240)])
def test_count_spots_counts_blobs(radius, colour):
    pixels = make_foil((120, 120, 125))
    for k in range(7):
        centre = 18 + 26 * (k % 2), 15 + 24 * k
        cv2.circle(pixels, centre, radius, np.broadcast_to(colour, 3).tolist(), -1, cv2.LINE_AA)
    assert count_spots(pixels, MASK) == 7
