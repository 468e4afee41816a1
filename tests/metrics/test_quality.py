import importlib
import json
import math

import cv2
import numpy as np
import pytest
import skimage.data
import skimage.metrics
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from pypiqe import piqe as reference_piqe
from scipy.stats import gennorm

from undersight.core.errors import InputError
from undersight.metrics import quality
from undersight.metrics.quality import fit_niqe
from undersight.metrics.quality.niqe import PRISTINE, fit_asymmetric_gaussian

CLEAN = skimage.data.coins()
NOISE = np.random.default_rng(0).normal(0, 15, CLEAN.shape)
IMAGES = {
    "clean": CLEAN,
    "noisy": np.clip(CLEAN + NOISE, 0, 255).round().astype(np.uint8),
    "blurred": cv2.blur(CLEAN, (5, 5)),
}
needs_brisque = pytest.mark.skipif(not quality.find_brisque_model(), reason="no opencv-data")


def to_tensor(image):
    return pytest.importorskip("torch").tensor(image[None, None], dtype=float)


@pytest.mark.parametrize("name", ["noisy", "blurred"])
def test_error_measures_match_scikit_image(name):
    image, reference = IMAGES[name], skimage.metrics
    assert quality.mse(image, CLEAN) == pytest.approx(reference.mean_squared_error(CLEAN, image))
    psnr = reference.peak_signal_noise_ratio(CLEAN, image)
    assert quality.psnr(image, CLEAN) == pytest.approx(psnr)
    snr = -20 * math.log10(reference.normalized_root_mse(CLEAN, image))
    assert quality.snr(image, CLEAN) == pytest.approx(snr)


@pytest.mark.parametrize("name", ["noisy", "blurred"])
def test_ms_ssim_matches_piq(name):
    piq = pytest.importorskip("piq")
    image, clean = IMAGES[name][:288], CLEAN[:288]  # piq pads odd sizes on the other side
    reference = float(piq.multi_scale_ssim(to_tensor(image), to_tensor(clean), data_range=255))
    assert quality.ms_ssim(image, clean) == pytest.approx(reference, abs=1e-5)


def test_ms_ssim_needs_161_pixels():
    assert quality.ms_ssim(CLEAN[:161], CLEAN[:161]) == pytest.approx(1)
    assert quality.ms_ssim(CLEAN[:160], CLEAN[:160]) is None


@pytest.mark.parametrize("name", IMAGES)
def test_piqe_matches_pypiqe(name):
    assert quality.piqe(IMAGES[name]) == pytest.approx(reference_piqe(IMAGES[name])[0])


# From niqe() of BasicSR (commit 8d56e3a), given our pristine model. Its halving differs at the rim.
@pytest.mark.parametrize(
    "name, reference", [("clean", 7.226), ("noisy", 17.755), ("blurred", 15.92)]
)
def test_niqe_matches_basicsr(name, reference):
    assert quality.niqe(IMAGES[name]) == pytest.approx(reference, rel=0.01)


@pytest.mark.parametrize("shape", [0.7, 2])
def test_fit_asymmetric_gaussian_recovers_distribution(shape):
    rng = np.random.default_rng(0)
    sizes = np.abs(gennorm.rvs(shape, size=90_000, random_state=rng))
    samples = np.where(rng.random(len(sizes)) < 1 / 3, -sizes, 2 * sizes)
    fitted = np.ravel(fit_asymmetric_gaussian(samples[None]))
    assert fitted == pytest.approx([shape, samples.mean(), 1, 2], rel=0.05)


def test_fit_pristine_model_reproduces_stored_model():
    stored, fitted = json.loads(PRISTINE.read_bytes()), fit_niqe.fit_pristine_model()
    assert stored["photos"] == fitted["photos"]
    assert stored["mean"] == pytest.approx(fitted["mean"], rel=0.02, abs=1e-3)


@needs_brisque
def test_brisque_matches_piq(monkeypatch):
    pytest.importorskip("piq")
    reference = importlib.import_module("piq.brisque")
    storage = cv2.FileStorage(str(quality.find_brisque_model()), cv2.FILE_STORAGE_READ)
    svm = storage.getNode("opencv_ml_svm")
    decision = svm.getNode("decision_functions").at(0)

    def read_numbers(node):
        return (
            [read_numbers(node.at(i)) for i in range(node.size())] if node.isSeq() else node.real()
        )

    vectors, weights = (
        read_numbers(svm.getNode("support_vectors")),
        read_numbers(decision.getNode("alpha")),
    )
    gamma, offset = svm.getNode("kernel").getNode("gamma").real(), decision.getNode("rho").real()

    ranges = quality.find_brisque_model().with_name("brisque_range_live.yml")
    storage = cv2.FileStorage(str(ranges), cv2.FILE_STORAGE_READ)
    low, high = storage.getNode("range").mat()

    def score_features(scaled):
        kernel = np.exp(-gamma * np.square(scaled - vectors).sum(axis=1))
        return to_tensor(np.array(kernel @ weights - offset))

    def downscale_image(image, sizes):  # OpenCV does not smooth first, and piq does
        return to_tensor(
            cv2.resize(image[0, 0].numpy(), sizes[::-1], interpolation=cv2.INTER_CUBIC)
        )

    monkeypatch.setattr(reference, "_score_svr", score_features)
    monkeypatch.setattr(
        reference, "_scale_features", lambda x: 2 * (x.numpy() - low) / (high - low) - 1
    )
    monkeypatch.setattr(reference, "imresize", downscale_image)
    for name in IMAGES:  # what remains is the rim, which piq pads with black
        expected = float(reference.brisque(to_tensor(IMAGES[name]), data_range=255))
        assert quality.brisque(IMAGES[name]) == pytest.approx(expected, abs=1.5)


@needs_brisque
def test_brisque_accepts_directory_and_skips_constant_image():
    directory = quality.find_brisque_model().parent
    assert quality.brisque(IMAGES["noisy"], directory) == quality.brisque(IMAGES["noisy"])
    assert quality.brisque(np.full((64, 64), 90)) is None


def test_brisque_rejects_missing_or_invalid_model(tmp_path):
    with pytest.raises(InputError, match="opencv-data"):
        quality.brisque(CLEAN, tmp_path)
    for name in ("brisque_model_live.yml", "brisque_range_live.yml"):
        (tmp_path / name).write_text("notes", "utf-8")
    with pytest.raises(InputError, match="not OpenCV's BRISQUE model"):
        quality.brisque(CLEAN, tmp_path)


@pytest.mark.filterwarnings("error")
@given(arrays(np.uint8, array_shapes(min_dims=2, max_dims=2, max_side=40)), st.integers(1, 6))
def test_quality_measures_accept_any_image(tile, scale_factor):
    image = np.kron(tile, np.ones((scale_factor, scale_factor), np.uint8))
    assert math.isfinite(quality.piqe(image))
    assert (score := quality.niqe(image)) is None or score >= 0
    assert quality.psnr(image, image) == math.inf


@pytest.mark.parametrize("invalid", [np.zeros((4, 4, 3)), [[np.nan]], [[300]], np.zeros((2, 3))])
def test_mse_rejects_invalid_images(invalid):
    with pytest.raises(InputError):
        quality.mse(invalid, [[0]])
