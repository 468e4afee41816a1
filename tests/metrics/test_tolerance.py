import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.spatial.distance import cdist

from undersight.core.errors import InputError
from undersight.metrics import TolerantScores, pixel_scores, tolerant_scores

masks = arrays(bool, (9, 12))


@given(masks, masks, st.sampled_from([0, 1, 1.5, 2, 5]))
def test_tolerant_scores_match_pairwise_distances(found, truth, tolerance):
    close = cdist(np.argwhere(found), np.argwhere(truth)) <= tolerance
    near, covered = close.any(axis=1).sum(), close.any(axis=0).sum()
    expected = TolerantScores(near, found.sum() - near, covered, truth.sum() - covered)
    assert tolerant_scores(found, truth, tolerance) == expected


@given(masks, masks)
def test_tolerant_scores_equal_pixel_scores_at_zero(found, truth):
    assert tolerant_scores(found, truth, 0).f == pytest.approx(pixel_scores(found, truth).f)


def test_tolerant_scores_add_up_over_images():
    total = tolerant_scores([[1, 0]], [[0, 1]], 1) + tolerant_scores([[0, 0]], [[1, 1]], 1)
    assert (total.precision, total.recall, total.f) == pytest.approx((1, 1 / 3, 0.5))


@pytest.mark.parametrize("found, tolerance", [([1, 0], 1), ([[1, 0]], -1), ([[0.5, 0]], 1)])
def test_tolerant_scores_reject_invalid_arguments(found, tolerance):
    with pytest.raises(InputError):
        tolerant_scores(found, found, tolerance)
