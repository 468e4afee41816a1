import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import jaccard_score, precision_recall_fscore_support

from undersight import InputError
from undersight.metrics import (
    InstanceMatch,
    PixelScores,
    compute_overlaps,
    match_instances,
    pixel_scores,
)

LABELS = arrays(np.uint16, (3, 4), elements=st.integers(0, 3))


def test_overlap_metrics_match_manual_values():
    found, truth = np.zeros((2, 8, 8), np.uint16)
    found[:4, :4], truth[:4, 1:5], found[6:, 6:] = 65535, 3, 2
    assert match_instances(found, truth) == [InstanceMatch(65535, 3, 12 / 20)]
    assert match_instances(found, truth, iou=0.61) == []
    scores = pixel_scores(found, truth)
    assert (scores.precision, scores.recall, scores.f) == (12 / 20, 12 / 16, 24 / 36)


def test_match_instances_matches_split_defect_once():
    assert match_instances([[1, 1, 2, 2]], [[5, 5, 5, 5]]) == [InstanceMatch(1, 5, 0.5)]


def test_pixel_scores_are_undefined_for_empty_masks():
    blank = np.zeros((3, 3), bool)
    scores = pixel_scores(blank, blank)
    assert (scores.precision, scores.recall, scores.f) == (None, None, None)
    assert match_instances(blank, blank) == []


@given(LABELS, LABELS)
def test_pixel_scores_match_scikit_learn_and_add_up(found, truth):
    scores = sum(map(pixel_scores, found, truth), PixelScores())
    expected = precision_recall_fscore_support(
        truth.ravel() > 0, found.ravel() > 0, average="binary", zero_division=np.nan
    )
    ours = np.array([scores.precision, scores.recall, scores.f], float)
    assert ours == pytest.approx(expected[:3], nan_ok=True)


@given(LABELS, LABELS)
def test_match_instances_equals_optimal_assignment(found, truth):
    table = np.zeros((4, 4))
    for a in np.unique(found[found > 0]):
        for b in np.unique(truth[truth > 0]):
            table[a, b] = jaccard_score(truth.ravel() == b, found.ravel() == a)
    ours = {(match.found, match.true): match.iou for match in compute_overlaps(found, truth)}
    assert ours == pytest.approx({pair: iou for pair, iou in np.ndenumerate(table) if iou})
    best = linear_sum_assignment(table >= 0.5, maximize=True)
    assert len(match_instances(found, truth)) == (table[best] >= 0.5).sum()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(([1, 2], [1]), "shape"), (([0.3], [1]), "whole numbers"), (([1], [1], 50), "iou")],
)
def test_match_instances_names_invalid_argument(arguments, message):
    with pytest.raises(InputError, match=message):
        match_instances(*arguments)
