import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy.optimize import least_squares

from undersight import InputError
from undersight.core.frames import LazyFrames
from undersight.preprocess import fit_background

Y, X = np.mgrid[:125, :163]
COVARIANCE = np.array([[2500.0, 900], [900, 4900]])


def render_gaussian(amplitude=30.0, centre=(50, 95), covariance=COVARIANCE):
    offsets = np.stack([Y - centre[0], X - centre[1]], axis=-1)
    return amplitude * np.exp(-(offsets @ np.linalg.inv(covariance) * offsets).sum(axis=-1) / 2)


def generate_noise(sigma=0.05, seed=0):
    return np.random.default_rng(seed).normal(0, sigma, Y.shape)


@pytest.mark.parametrize("narrowing", [1, 40])
@pytest.mark.parametrize("amplitude", [30, -30, 1e-9, 1e12])
def test_fit_background_recovers_gaussian_parameters(amplitude, narrowing):
    background = fit_background(
        render_gaussian(amplitude, covariance=COVARIANCE / narrowing), robust=False
    )
    np.testing.assert_allclose(background.amplitude, [amplitude], rtol=2e-4)
    np.testing.assert_allclose(background.centre, [(50, 95)], atol=0.01)
    np.testing.assert_allclose(background.covariance[0], COVARIANCE / narrowing, rtol=1e-3)


def test_fit_background_matches_scipy_under_model_mismatch():
    frame = 20 + render_gaussian(8) + generate_noise() + 2 * (np.hypot(Y - 70, X - 40) < 15)

    def evaluate_model(p):
        return render_gaussian(p[0], p[1:3], [[p[3], p[4]], [p[4], p[5]]])

    start = [25, 60, 80, 1e4, 0, 1e4]
    best = least_squares(lambda p: (evaluate_model(p) - frame).ravel(), start, x_scale="jac").x
    np.testing.assert_allclose(
        fit_background(frame, robust=False).surface(0), evaluate_model(best), atol=0.01
    )


def test_fit_background_robust_equals_plain_without_defects():
    frames = [
        render_gaussian(covariance=COVARIANCE / n) + generate_noise(seed=n) for n in (1, 2, 5, 20)
    ]
    robust, plain = fit_background(frames), fit_background(frames, robust=False)
    np.testing.assert_allclose(robust.residual[:], plain.residual[:], atol=0.01)


@pytest.mark.parametrize("contrast", [-3, 0.5, 3, 30])
@pytest.mark.parametrize("centre", [(55, 90), (100, 30), (0, 0)])
@pytest.mark.parametrize("lamp", [render_gaussian(), np.full(Y.shape, 25.0)], ids=["lamp", "flat"])
def test_fit_background_preserves_large_defect(lamp, centre, contrast):
    distance = np.hypot(Y - centre[0], X - centre[1])
    defect = 1 / (1 + np.exp((distance - np.quantile(distance, 0.25)) / 1.5))
    surface = fit_background(lamp + contrast * defect + generate_noise()).surface(0)
    assert np.abs(surface - lamp).max() < 0.1 * abs(contrast)


@pytest.mark.parametrize("saturation_level", [29, 24, 16])
def test_fit_background_excludes_saturated_and_missing_pixels(saturation_level):
    frame = np.minimum(render_gaussian() + generate_noise(), saturation_level)
    frame[generate_noise(1, seed=1) > 2], frame[100:, :30], frame[3, 3] = np.nan, np.nan, np.inf
    background = fit_background(frame, robust=False)
    np.testing.assert_allclose(background.surface(0), render_gaussian(), atol=0.15)
    assert (np.isnan(background.compensated[0]) == ~np.isfinite(frame)).all()


@pytest.mark.parametrize("level", [0, 21.5, -40])
def test_fit_background_reproduces_constant_frame(level):
    background = fit_background(np.full((2, 40, 50), level))
    assert (background.surface(1) == level).all()
    assert (background.compensated[:] == level).all()
    assert np.isnan(background.centre).all()


@pytest.mark.parametrize("contrast", [-2, 2])
def test_fit_background_preserves_defect_without_noise(contrast):
    defect = contrast * (np.hypot(Y - 60, X - 80) < 25)
    np.testing.assert_allclose(fit_background(20.0 + defect).residual[0], defect, atol=1e-3)


def test_fit_background_beats_constant_under_two_lamps():
    frame = (
        20
        + render_gaussian(10, (60, 0), 900 * np.eye(2))
        + render_gaussian(10, (60, 162), 900 * np.eye(2))
        + generate_noise()
    )
    residual = fit_background(frame).residual[0]
    assert np.sqrt(np.mean(residual**2)) < 0.7 * frame.std()


def test_fit_background_compensated_keeps_range_and_removes_lamp():
    defect = np.hypot(Y - 100, X - 30) < 12
    frames = np.array([render_gaussian(height) + defect + generate_noise() for height in (30, 10)])
    for frame, compensated in zip(frames, fit_background(frames).compensated, strict=True):
        assert (compensated.min(), compensated.max()) == pytest.approx((frame.min(), frame.max()))
        assert compensated[defect].min() > compensated[~defect].max()


@pytest.mark.parametrize("dtype", ["u1", ">u2", "i4", "f2", "f4"])
def test_fit_background_is_independent_of_dtype_and_laziness(dtype):
    frames = np.array(
        [render_gaussian(100 + k) + generate_noise(2, k) + 9 for k in range(60)]
    ).astype(dtype)
    expected = fit_background(frames.astype(float))
    lazy = fit_background(LazyFrames(frames.shape, dtype, lambda start, stop: frames[start:stop]))
    np.testing.assert_allclose(lazy.compensated[57:], expected.compensated[57:], atol=0.02)


@given(
    arrays(
        np.float32,
        array_shapes(min_dims=3, max_dims=3, max_side=40),
        elements=st.floats(-(2**20), 2**20, width=32) | st.just(np.nan),
    ),
    st.booleans(),
)
@pytest.mark.filterwarnings("error")
def test_fit_background_is_bounded_for_any_frame(frames, robust):
    background = fit_background(frames, robust=robust)
    for k, frame in enumerate(frames):
        if np.isnan(frame).all():
            assert np.isnan(background.surface(k)).all()
        else:
            assert np.abs(background.surface(k)).max() <= 10 * float(np.nanmax(np.abs(frame)))
    assert (np.isnan(background.compensated[:]) == np.isnan(frames)).all()


def test_fit_background_is_bounded_for_sparse_pixels():
    frame = np.full((1, 1, 40), np.nan)
    frame[0, 0, [20, 26, 28, 34]] = 0, 1, 3e5, 3e5
    assert fit_background(frame).surface(0).max() < 3e6


def test_fit_background_rejects_one_dimensional_input():
    with pytest.raises(InputError, match="rows, columns"):
        fit_background([1, 2, 3])
