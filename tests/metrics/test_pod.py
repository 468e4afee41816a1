import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chi2, linregress, norm
from sklearn.linear_model import LogisticRegression

from undersight import InputError
from undersight.metrics.pod import fit_pod, fit_signal_response


def sample_trials(seed, count=120):
    """a50 is 2 and a90 is 2√3."""
    rng = np.random.default_rng(seed)
    sizes = np.exp(rng.uniform(-0.5, 2.5, count))
    return sizes, rng.random(count) < 1 / (1 + (sizes / 2) ** -4)


def test_fit_pod_passes_through_rates_of_two_sizes():
    curve = fit_pod([1] * 4 + [9] * 4, [1, 0, 0, 0, 1, 1, 1, 0])
    assert (curve.slope, curve.a50, curve.a90) == pytest.approx((1, 3, 27))
    assert curve.probability([1, 9]) == pytest.approx([0.25, 0.75])


@given(st.integers(0, 1000), st.sampled_from([1e-6, 1, 1e4]))
def test_fit_pod_matches_scikit_learn_in_any_unit(seed, unit):
    sizes, hits = sample_trials(seed)
    peer = LogisticRegression(C=1e12, tol=1e-10).fit(np.log(sizes)[:, None], hits)
    expected = peer.predict_proba(np.log(sizes)[:, None])[:, 1]
    assert fit_pod(sizes * unit, hits).probability(sizes * unit) == pytest.approx(
        expected, abs=1e-4
    )


def test_fit_pod_bound_is_edge_of_likelihood_region():
    sizes, hits = sample_trials(0)
    a90, slope = np.meshgrid(np.linspace(2, 6, 300), np.linspace(1, 9, 150))
    probability = 1 / (1 + (sizes / a90[..., None]) ** -slope[..., None] / 9)
    deviance = -2 * np.log(np.where(hits, probability, 1 - probability)).sum(axis=-1)
    edge = a90[deviance <= deviance.min() + chi2.ppf(0.9, 1)].max()
    assert fit_pod(sizes, hits).a90_95 == pytest.approx(edge, rel=0.005)


def test_fit_pod_bound_has_95_percent_coverage():
    is_covered = [fit_pod(*sample_trials(seed, 300)).a90_95 >= 2 * 3**0.5 for seed in range(150)]
    assert 0.89 <= np.mean(is_covered) <= 0.99


@pytest.mark.parametrize("hits", [[1, 1, 1, 1], [0, 0, 0, 0], [0, 0, 1, 1], [1, 0, 1, 0]])
def test_fit_pod_returns_none_when_undetermined(hits):
    assert fit_pod([1, 2, 3, 4], hits) is None


def test_fit_pod_leaves_bound_open_for_few_trials():
    assert fit_pod([1, 2, 3, 4], [0, 1, 0, 1]).a90_95 is None


@pytest.mark.parametrize(
    ("sizes", "hits", "message"),
    [([1, 2], [1], "one length"), ([0, 2], [0, 1], "above zero"), ([1, 2], [0, 0.5], "hits")],
)
def test_fit_pod_names_invalid_input(sizes, hits, message):
    with pytest.raises(InputError, match=message):
        fit_pod(sizes, hits)


def sample_signals(seed, count=80):
    """With a threshold of 3, a50 is 3 and a90 is 3 × exp(0.4 × 1.2816)."""
    rng = np.random.default_rng(seed)
    sizes = np.exp(rng.uniform(-0.5, 2.5, count))
    return sizes, sizes * np.exp(rng.normal(0, 0.4, count))


def test_fit_signal_response_matches_closed_form_without_censoring():
    sizes, signals = sample_signals(0)
    x, y = np.log(sizes), np.log(signals)
    line = linregress(x, y)
    sigma, z = np.std(y - line.intercept - line.slope * x), norm.ppf(0.9)
    x90 = (np.log(3) + z * sigma - line.intercept) / line.slope
    variance = (sigma / line.slope) ** 2 / len(x) * (1 + (x90 - x.mean()) ** 2 / x.var() + z**2 / 2)
    curve = fit_signal_response(sizes, signals, 3)
    assert curve.a90_95 == pytest.approx(np.exp(x90 + norm.ppf(0.95) * variance**0.5), rel=1e-5)
    assert curve.probability([curve.a50, np.exp(x90)]) == pytest.approx([0.5, 0.9], rel=1e-5)


def test_fit_signal_response_is_unbiased_under_censoring():
    curves = [fit_signal_response(*sample_signals(seed), 3, noise_floor=2.5) for seed in range(100)]
    expected = 3 * np.exp(0.4 * 1.2816)
    assert np.mean([curve.a90 for curve in curves]) == pytest.approx(expected, rel=0.02)
    assert 0.88 <= np.mean([curve.a90_95 >= expected for curve in curves]) <= 0.99


@pytest.mark.parametrize("signals", [[4, 3, 2.5, 1.5], [0, 0, 0, 5], [2, 2, 2, 2]])
def test_fit_signal_response_returns_none_when_undetermined(signals):
    assert fit_signal_response([1, 2, 3, 4], signals, 3, noise_floor=1) is None
