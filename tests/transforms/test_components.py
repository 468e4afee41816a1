"""The component methods against a float64 SVD, scikit-learn and the published ESPCT."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.cross_decomposition import PLSRegression

from benchmarks import transforms_baselines as baselines
from benchmarks.transforms import NOISE_MODELS, simulate_cooling
from tests.transforms.plates import compute_cosines, flatten_images, simulate_plate
from undersight import transforms
from undersight.core.frames import LazyFrames
from undersight.transforms import truncated_svd

LENGTHS = [60, 300]  # for the direct solver and, with `force_lanczos`, the iterative one


def standardise_values(values, axis):
    return (values - values.mean(axis, keepdims=True)) / values.std(axis, keepdims=True)


SCALINGS = {
    "centre": lambda x: x - x.mean(axis=1, keepdims=True),
    "standardise": lambda x: standardise_values(x, 1),
    "pixel-centre": lambda x: x - x.mean(axis=0),
    "pixel-standardise": lambda x: standardise_values(x, 0),
    "none": lambda x: x,
}


def compute_singular_images(matrix, count):
    _, values, images = np.linalg.svd(matrix, full_matrices=False)
    return values[:count, None] * images[:count]


def make_frames(count, offset):
    rise, times, _ = simulate_plate(count, uneven=True)
    return (np.rint(offset + 100 * rise).astype(np.uint16) if offset else rise), times


@pytest.mark.usefixtures("force_lanczos")
@pytest.mark.parametrize("count", LENGTHS)
@pytest.mark.parametrize("offset", [0, 30_000])
@pytest.mark.parametrize("scaling", SCALINGS)
def test_pct_matches_svd(count, offset, scaling):
    frames, _ = make_frames(count, offset)
    actual = flatten_images(transforms.pct(frames, 3, scaling).images)
    expected = compute_singular_images(SCALINGS[scaling](flatten_images(frames)), 3)
    expected *= np.sign((expected**3).sum(axis=1, keepdims=True))
    errors = np.linalg.norm(actual - expected, axis=1) / np.linalg.norm(expected, axis=1)
    assert errors.max() < 2e-3


@pytest.mark.parametrize(
    ("strengths", "may_iterate"),
    [
        ([1e4, 30, 5, 3, 2], True),
        (100 / np.arange(1, 99), True),
        (np.linspace(30, 29, 25), False),  # the iteration takes such a cluster for coloured noise
        (np.linspace(30, 25, 60), False),
    ],
    ids=["down to the noise", "slow decay", "cluster", "cluster wider than a block"],
)
def test_pct_matches_svd_for_random_curves(strengths, may_iterate, monkeypatch):
    if may_iterate:
        parameters = replace(truncated_svd.PARAMETERS, direct_product_count=0)
        monkeypatch.setattr(truncated_svd, "PARAMETERS", parameters)
    rng = np.random.default_rng(0)
    curves = np.linalg.qr(rng.normal(size=(300, len(strengths))))[0] * strengths
    matrix = rng.normal(curves @ rng.normal(size=(len(strengths), 3000))).astype(np.float32)
    frames = matrix.reshape(300, 50, 60)
    expected = baselines.compute_exact_svd(frames, coloured_noise=False)
    assert len(expected) == min(len(strengths), 10)
    assert compute_cosines(transforms.pct(frames).images, expected).min() > 0.999


@pytest.mark.usefixtures("force_lanczos")
def test_pct_resolves_flickering_pixel_on_large_offset():
    rise, _, _ = simulate_plate(300, noise=0.02)
    rise[::2, 12, 12] += 0.5
    frames = (30_000 + rise).astype(np.float32)
    expected = compute_singular_images(SCALINGS["centre"](flatten_images(frames)), 4)
    assert compute_cosines(transforms.pct(frames).images, expected).min() > 0.999


@pytest.mark.usefixtures("force_lanczos")
@pytest.mark.parametrize("count", LENGTHS)
@pytest.mark.parametrize("offset", [0, 30_000])
class TestComponentMethods:
    def test_espct_matches_published_iteration(self, count, offset):
        frames, _ = make_frames(count, offset)
        actual = transforms.espct(frames, edges=150, components=4).images
        assert (
            compute_cosines(actual, baselines.run_espct(frames.astype(float), 150)).min() > 0.9999
        )

    def test_ict_matches_fastica(self, count, offset):
        frames, _ = make_frames(count, offset)
        actual, expected = transforms.ict(frames, 3), baselines.run_ict(frames.astype(float), 3)
        matches = abs(np.corrcoef(flatten_images(actual.images), expected)[:3, 3:]).max(axis=1)
        assert matches.min() > 0.999
        np.testing.assert_allclose(flatten_images(actual.images).std(axis=1), 1, rtol=1e-3)

    def test_plst_matches_pls_regression(self, count, offset):
        frames, times = make_frames(count, offset)
        expected = PLSRegression(4, scale=False).fit(flatten_images(frames), times).x_loadings_.T
        assert compute_cosines(transforms.plst(frames, times).images, expected).min() > 0.9999


@pytest.mark.parametrize("offset", [0, 30_000])
def test_spct_matches_sparse_pca(offset):
    frames, penalty = make_frames(60, offset)[0][:, ::3, ::3], 100 if offset else 1
    actual = transforms.spct(frames, 2, "pixel-centre", penalty=penalty).images
    expected = baselines.run_sparse_pca(frames, penalty, 2)
    assert compute_cosines(actual, expected).min() > 0.999
    assert 0.2 < np.mean(actual == 0) == pytest.approx(np.mean(expected == 0), abs=0.02)


@pytest.mark.parametrize("side", [4, 12])
def test_espct_adapts_edge_count_to_defect_size(side):
    frames = np.random.default_rng(0).normal(size=(30, 60, 60))
    frames[10:, 20 : 20 + side, 20 : 20 + side] += 2
    maps = transforms.espct(frames, components=1)
    kept = maps.images[0] != 0
    assert kept[20 : 20 + side, 20 : 20 + side].all()
    assert kept.sum() < 1.6 * (side + 2) ** 2  # an edge brings its sound end with it
    np.testing.assert_array_equal(maps.images[0][kept], maps.dense[0][kept])


def test_espct_edges_do_not_wrap_around_frame():
    frames = np.zeros((3, 4, 5))
    frames[:, 0, 4] = frames[:, 1, 0] = 10
    frames[:, 3, 1:3] = 9
    kept = transforms.espct(frames, edges=1, components=1, scaling="none").images[0]
    assert np.argwhere(kept).tolist() == [[3, 1], [3, 2]]


def count_passes(frames):
    """The maps of `pct`, and the number of times that it read the frames."""
    read_counts = []

    def read_frames(start, stop):
        read_counts.append(stop - start)
        return frames[start:stop]

    maps = transforms.pct(LazyFrames(frames.shape, frames.dtype, read_frames))
    return maps, sum(read_counts) // len(frames)


@pytest.mark.parametrize("noise", NOISE_MODELS)
def test_pct_does_not_iterate_on_coloured_noise(noise, monkeypatch):
    parameters = replace(truncated_svd.PARAMETERS, max_direct_frame_count=0)
    monkeypatch.setattr(truncated_svd, "PARAMETERS", parameters)
    frames, _ = simulate_cooling((300, 24, 320), np.float32, noise)
    maps, pass_count = count_passes(frames)
    expected = baselines.compute_exact_svd(frames)
    assert len(expected) >= 4 and pass_count <= 7
    assert compute_cosines(maps.images, expected[:4]).min() > 0.999


def test_pct_falls_back_to_gram_matrix_when_lanczos_is_slow(monkeypatch):
    parameters = replace(truncated_svd.PARAMETERS, direct_product_count=0, tolerance=0)
    monkeypatch.setattr(truncated_svd, "PARAMETERS", parameters)
    frames, _ = simulate_cooling((300, 24, 40), np.float32)
    maps, pass_count = count_passes(frames)
    assert pass_count == 1 + 2 * 2 + 2
    expected = compute_singular_images(SCALINGS["centre"](flatten_images(frames)), 10)
    assert compute_cosines(maps.images, expected).min() > 0.99999


@pytest.mark.parametrize("noise", [0.01, 1e-4])
@pytest.mark.parametrize("scaling", SCALINGS)
def test_pct_uses_float32_only_where_accurate(scaling, noise, monkeypatch):
    parameters = replace(truncated_svd.PARAMETERS, min_float32_product_count=0)
    monkeypatch.setattr(truncated_svd, "PARAMETERS", parameters)
    frames = (20 + simulate_plate(noise=noise)[0]).astype(np.float32)
    expected = compute_singular_images(SCALINGS[scaling](flatten_images(frames)), 6)
    assert compute_cosines(transforms.pct(frames, 6, scaling).images, expected).min() > 0.99
