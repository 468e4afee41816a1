import cv2
import numpy as np
import pytest
import skimage.data
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage, stats
from scipy.spatial.distance import cdist
from skimage import feature, filters
from sklearn.cluster import KMeans

from undersight import cracks
from undersight.core.errors import InputError
from undersight.cracks.paper import edges
from undersight.cracks.paper.analysis import analyse
from undersight.cracks.paper.pipeline import cluster_colours, segment
from undersight.cracks.paper.tones import ToneHistogram
from undersight.cracks.surface import open_surface
from undersight.metrics import quality, tolerant_scores

GREY = skimage.data.coins()
INNER = np.s_[1:-1, 1:-1]
CRACK = cv2.line(np.zeros((200, 400), np.uint8), (20, 30), (380, 170), 1, 2) > 0
GRAIN = np.random.default_rng(0).integers(-3, 4, (200, 400, 3))
WALL = (np.where(CRACK, 40, 180)[..., None] + GRAIN).astype(np.uint8)


@pytest.mark.parametrize(
    "name, factor", [("sobel", 2**-0.5), ("prewitt", 2**-0.5), ("roberts", 1), ("laplacian", 1)]
)
def test_operators_match_skimage(name, factor):
    expected = factor * np.abs(getattr(filters, name.replace("ian", "e"))(GREY.astype(float)))
    expected = (
        np.roll(expected, (1, 1), (0, 1)) if name == "roberts" else expected
    )  # the other corner
    assert np.allclose(edges.OPERATORS[name](GREY)[INNER], expected[INNER], atol=1e-3)


def test_apply_canny_matches_skimage():
    smooth = ndimage.gaussian_filter(GREY.astype(float), 2**0.5)
    high = filters.threshold_otsu(np.hypot(ndimage.sobel(smooth, 0), ndimage.sobel(smooth, 1)))
    expected = feature.canny(GREY.astype(float), 2**0.5, 0.4 * high, high)
    assert tolerant_scores(edges.apply_canny(GREY), expected, 1).f > 0.95


def test_cluster_colours_matches_sklearn_inertia():
    photo = skimage.data.chelsea()
    clustered, sample = cluster_colours(photo).reshape(-1, 3)[::37], photo.reshape(-1, 3)[::37]
    colours = np.unique(clustered, axis=0)
    errors = np.square(clustered - sample.astype(float)).sum(axis=1)
    assert len(colours) == 4
    assert np.allclose(errors**0.5, cdist(sample, colours).min(axis=1), atol=1.8)  # rounding
    assert errors.sum() < 1.02 * KMeans(4, n_init=3, random_state=0).fit(sample).inertia_


def test_segment_matches_skimage_and_is_deterministic():
    stages = segment(GREY)
    assert stages.threshold == filters.threshold_otsu(stages.edges)
    expected = stages.edges <= stages.threshold
    for _ in range(3):
        expected = ndimage.median_filter(expected, 3)
    assert np.array_equal(stages.filtered == 255, expected)
    assert np.array_equal(segment(GREY).mask, stages.mask)
    assert [figure.content.shape[:2] for figure in stages.build_figures()] == [(576, 720)] * 12


@pytest.mark.parametrize("operator", edges.OPERATORS)
def test_segment_returns_mask_in_photo_pixels(operator):
    assert tolerant_scores(segment(WALL, operator).mask, CRACK, 2).f > 0.9
    assert not segment(np.full((30, 20, 3), 99, np.uint8), operator).mask.any()


@settings(max_examples=6)
@given(arrays(np.uint8, array_shapes(min_dims=2, max_dims=2, max_side=30)))
def test_analyse_accepts_any_image(image):
    (row,) = analyse(image).tables["Image quality"]
    assert len(row) == 7
    assert all(value is None or np.isfinite(value) for value in row.values())


@given(arrays(np.uint8, (6, 7), elements=st.integers(0, 255)))
def test_tone_histogram_matches_numpy_and_scipy(grey):
    tones = ToneHistogram.from_image(grey)
    zones = np.histogram(grey, [0, 16, 80, 176, 240, 256])[0] / grey.size * 100
    assert [row["pixels (%)"] for row in tones.zones()] == pytest.approx(zones, abs=0.01)
    assert tones.cdf == pytest.approx(stats.ecdf(grey.ravel()).cdf.evaluate(np.arange(256)))
    assert tones.entropy == pytest.approx(stats.entropy(np.bincount(grey.ravel()), base=2))


def test_tone_histogram_warns_of_clipping():
    assert not ToneHistogram.from_image(np.uint8([[1] * 50 + [254] * 50])).list_warnings()
    dark, light = ToneHistogram.from_image(
        np.uint8([[0] * 2 + [9] * 73 + [255] * 25])
    ).list_warnings()
    assert "Shadows" in dark and "2.0%" in dark and "Highlights" in light and "25.0%" in light


def test_analyse_accepts_any_mask_encoding(tmp_path):
    stages, grey = segment(WALL), cv2.cvtColor(WALL, cv2.COLOR_RGB2GRAY)
    masked = analyse(WALL, stages=stages).measures["MSE"]
    assert masked == pytest.approx(np.square(grey * stages.mask, dtype=float).mean())
    cv2.imwrite(str(tmp_path / "mask.png"), CRACK * np.uint8(255))
    for mask in (CRACK, ~CRACK * np.uint8(255), tmp_path / "mask.png"):
        error = analyse(WALL, mask, stages=stages).measures["MSE"]
        assert error == pytest.approx(255**2 * np.mean(stages.mask != CRACK))


def test_analyse_explains_missing_measures(monkeypatch):
    monkeypatch.setattr(quality, "find_brisque_model", lambda: None)
    analysis = analyse(WALL[:100], reference=WALL[:100])
    (values,) = analysis.tables["Image quality"]
    rows = {row["measure"]: row for row in analysis.tables["Reading the measures"]}
    assert [name for name in rows if values[name] is None] == ["PSNR", "SNR", "MS-SSIM", "BRISQUE"]
    assert "infinite" in rows["PSNR"]["reading"] and "161" in rows["MS-SSIM"]["reading"]
    assert "opencv-data" in analysis.warnings[0]


def test_find_compares_both_cameras_of_radiometric_jpeg(real_data):
    path = real_data / "cracks" / "thermal" / "cracked" / "FLIR1812.jpg"
    result = cracks.find(path, analysis=True)
    photo, thermal = result.tables["Thermal against ordinary camera"]
    levels = np.bincount(open_surface(path).render_thermogram().ravel())
    assert thermal["entropy (bits)"] == pytest.approx(stats.entropy(levels, base=2))
    assert photo["marked (%)"] > thermal["marked (%)"] > 0


def test_analyse_and_segment_reject_invalid_input():
    with pytest.raises(InputError, match=r"400×200 pixels, but got 400×50"):
        analyse(WALL, WALL[:50])
    with pytest.raises(InputError, match="sobel, canny"):
        segment(WALL, "scharr")
    with pytest.raises(InputError, match="uint8"):
        segment(WALL / 255)
