"""The classifier on synthetic features, whose true probabilities are known."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from undersight.oddy.coupons import METALS, RATINGS
from undersight.oddy.rating.classifier import RatingClassifier, _fit_ridge
from undersight.oddy.rating.features import FEATURE_COUNT


def make_references(rng, tests, noise, views=2):
    """Only feature 5 depends on the rating; the describer's features are constant."""
    rows = []
    for test, metal in ((test, metal) for test in range(tests) for metal in METALS):
        features = np.zeros(FEATURE_COUNT)
        features[:19] = rng.normal(0, 1, 19)
        features[5] = rating = rng.integers(3)
        features[5] += rng.normal(0, noise)
        rows += [(features + rng.normal(0, 0.01, 23), metal, RATINGS[rating], str(test))] * views
    features, *rest = zip(*rows, strict=True)
    return np.array(features), *rest


@pytest.mark.parametrize("noise", [0.25, 0.6, 50])
def test_rate_coupon_is_calibrated(noise):
    rng = np.random.default_rng(0)
    classifier = RatingClassifier(*make_references(rng, 60, noise))
    features, metals, ratings, _ = make_references(rng, 150, noise, views=1)
    probabilities = np.array(
        [classifier.rate_coupon(*item).probabilities for item in zip(features, metals, strict=True)]
    )
    is_correct = probabilities.argmax(axis=1) == [RATINGS.index(item) for item in ratings]
    assert probabilities.max(axis=1).mean() == pytest.approx(is_correct.mean(), abs=0.09)
    assert is_correct.mean() > 0.75 if noise == 0.25 else probabilities.max() < 0.999
    assert classifier.error_correlation > 0.95  # the two views were copies


def test_fit_ridge_errors_match_refitting():
    rng = np.random.default_rng(1)
    terms, targets, groups = rng.normal(size=(12, 5)), rng.normal(size=12), np.split(np.r_[:12], 4)
    errors = _fit_ridge(terms, targets, np.full(5, 2.0), groups)[1]
    for rows in groups:
        fit = Ridge(2.0, fit_intercept=False).fit(
            np.delete(terms, rows, 0), np.delete(targets, rows)
        )
        assert errors[rows] == pytest.approx(targets[rows] - fit.predict(terms[rows]))


def test_rate_coupon_needs_enough_varied_tests():
    features, metals, ratings, tests = make_references(np.random.default_rng(2), 30, 0.1)
    for classifier in (
        RatingClassifier(features, metals, ["P"] * len(ratings), tests),
        RatingClassifier(features[:24], metals[:24], ratings[:24], tests[:24]),
    ):
        assert classifier.rate_coupon(features[0], "Cu").probabilities is None


def test_rate_coupon_flags_outlier():
    features, *rest = make_references(np.random.default_rng(3), 30, 0.1)
    classifier = RatingClassifier(features, *rest)
    assert not classifier.rate_coupon(features[0] + 0.05, "Cu").is_outlier
    assert classifier.rate_coupon(features[0] + 6, "Cu").is_outlier
