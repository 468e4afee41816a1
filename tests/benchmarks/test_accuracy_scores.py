from dataclasses import replace

import numpy as np
import pytest

from benchmarks.accuracy.classical import threshold_best_map
from benchmarks.accuracy.scores import score_result, summarise_scores
from benchmarks.specimens.truth import TrueDefect, Truth
from undersight import Finding, Result


@pytest.fixture
def truth():
    """Four squares of 16 px at a depth of 1 mm. The last has too little contrast to qualify."""
    labels = np.zeros((12, 24), np.uint16)
    for index in range(4):
        labels[:4, 6 * index : 6 * index + 4] = index + 1
    defects = [
        TrueDefect(label, "air void", "square", 1.0, 4.5, 4.5, 0.1, contrast, 2.0)
        for label, contrast in enumerate((9, -9, 3, 2.9), 1)
    ]
    return Truth(labels, defects, 0.1, 3.0, "inlaid", "oak", "flash", np.arange(20), 0.005, 0.02)


@pytest.fixture
def result(truth):
    labels = np.zeros_like(truth.labels)
    labels[:4, :4], labels[:4, 6:8], labels[:1, 12:16] = 1, 2, 3  # IoU 1, 0.5 and 0.25
    labels[:5, 18:22], labels[8:, :3] = 4, 5  # the non-qualifying defect plus 4 px; false
    depths = [(1.1, 0.9, 1.2), *[(0.7, 0.6, 0.8)] * 4]
    findings = [
        Finding(
            label,
            "subsurface",
            1,
            (0, 0, 1, 1),
            1,
            depth_mm=depth,
            details={"depth_low_mm": low, "depth_high_mm": high},
        )
        for label, (depth, low, high) in enumerate(depths, 1)
    ]
    return Result("panel", "defects", labels, findings)


def test_score_result_matches_manual_counts(truth, result):
    score = score_result("panel", truth, result)
    summary = summarise_scores([score])
    assert [(miss.defect.id, miss.iou) for miss in score.misses] == [(3, 0.25)]
    assert (summary.found_count, summary.qualifying_count, summary.false_count) == (2, 3, 1)
    assert score.pixel_counts.tolist() == [28, 16, 20]
    assert summary.pixel_f == pytest.approx(56 / 92)
    assert (summary.median_depth_error, summary.depth_bias) == pytest.approx((0.2, -0.1))
    assert (summary.accurate_depth_fraction, summary.interval_coverage) == (0.5, 0.5)


def test_score_result_ignores_structure_and_surface_marks(truth, result):
    result.findings[0].label, result.findings[4].label = "structure", "surface mark"
    score = score_result("panel", truth, result)
    assert [miss.defect.id for miss in score.misses] == [1, 3]
    assert (score.false_defects, score.pixel_counts.tolist()) == ([], [12, 4, 36])


def test_summarise_scores_counts_missing_depth_only_where_measurable(truth, result):
    result.findings[0].depth_mm = None
    assert summarise_scores([score_result("panel", truth, result)]).accurate_depth_fraction == 0
    truth.is_depth_measurable = False
    assert summarise_scores([score_result("panel", truth, result)]).accurate_depth_fraction is None


def test_summarise_scores_counts_wrong_verdicts(truth):
    sound = replace(truth, labels=np.zeros_like(truth.labels), defects=[])
    cases = [(truth, "none found"), (truth, "inconclusive"), (sound, "none found")]
    cases += [(sound, "inconclusive"), (replace(sound, is_blind=True), "inconclusive")]
    summary = summarise_scores(
        [score_result("panel", t, Result("panel", verdict, sound.labels)) for t, verdict in cases]
    )
    assert (summary.false_clear_count, summary.defective_count) == (1, 2)
    assert (summary.inconclusive_sound_count, summary.sound_count) == (1, 2)


def test_threshold_best_map_selects_map_and_sign(truth):
    noise = np.random.default_rng(0).normal(0, 0.05, (2, *truth.labels.shape))
    images = np.array([noise[0], noise[1] - (truth.labels > 0), np.full_like(noise[0], np.nan)])
    score = score_result("panel", truth, threshold_best_map(images, truth))
    # The median filter removes the five corners that are not on the frame's edge.
    assert (score.misses, score.pixel_counts.tolist()) == ([], [43, 0, 5])
