"""Score a detector's result against the truth, and aggregate the scores."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from benchmarks.specimens.truth import TrueDefect, Truth
from undersight import Finding, Result

NON_DEFECT_LABELS = ("structure", "surface mark")
MIN_IOU = 0.5
MAX_DEPTH_ERROR = 0.25


@dataclass
class DefectTrial:
    """One true defect: its best IoU with any defect finding, and that finding if it matches."""

    defect: TrueDefect
    iou: float
    finding: Finding | None

    @property
    def depth_error(self) -> float | None:
        """The signed relative error, where the defect was found and has a depth."""
        if self.finding is None or self.finding.depth_mm is None:
            return None
        return self.finding.depth_mm / self.defect.depth_mm - 1

    @property
    def is_depth_in_interval(self) -> bool | None:
        """Whether the 90% interval contains the true depth; None without an interval."""
        details = self.finding.details if self.finding else {}
        low, high = details.get("depth_low_mm"), details.get("depth_high_mm")
        return None if low is None or high is None else bool(low <= self.defect.depth_mm <= high)


@dataclass
class CaseScore:
    """One recording's score. A false defect touches no true defect, qualifying or not."""

    name: str
    truth: Truth
    verdict: str
    trials: list[DefectTrial]
    false_defects: list[Finding]
    pixel_counts: np.ndarray  # true positives, false positives, false negatives
    headline: str | None = None

    @property
    def qualifying_trials(self) -> list[DefectTrial]:
        return [trial for trial in self.trials if trial.defect.is_qualifying]

    @property
    def misses(self) -> list[DefectTrial]:
        return [trial for trial in self.qualifying_trials if not trial.finding]


def count_pixels(mask: np.ndarray, truth: Truth) -> np.ndarray:
    """Return true positives, false positives and false negatives outside non-qualifying defects."""
    ignored_ids = [defect.id for defect in truth.defects if not defect.is_qualifying]
    is_scored = ~np.isin(truth.labels, ignored_ids)
    predicted, expected = mask[is_scored], truth.labels[is_scored] > 0
    return np.sum([predicted & expected, predicted & ~expected, ~predicted & expected], axis=1)


def compute_f_score(pixel_counts: np.ndarray) -> float | None:
    true_positives, false_positives, false_negatives = pixel_counts
    return _divide_counts(
        2 * true_positives, 2 * true_positives + false_positives + false_negatives
    )


def select_defect_labels(result: Result) -> np.ndarray:
    """Return the result's label image without the findings that are not defects."""
    ids = [finding.id for finding in result.findings if finding.label not in NON_DEFECT_LABELS]
    return np.where(np.isin(result.labels, ids), result.labels, 0)


def score_result(name: str, truth: Truth, result: Result) -> CaseScore:
    findings = {f.id: f for f in result.findings if f.label not in NON_DEFECT_LABELS}
    labels = select_defect_labels(result)
    areas, trials, matched_ids = np.bincount(labels.ravel()), [], {0}
    for defect in truth.defects:
        intersections = np.bincount(labels[truth.labels == defect.id], minlength=len(areas))
        ious = intersections / (areas + intersections.sum() - intersections)
        ious[0] = 0
        best_id = int(ious.argmax())
        is_match = ious[best_id] >= MIN_IOU and best_id not in matched_ids
        trials.append(
            DefectTrial(defect, float(ious[best_id]), findings[best_id] if is_match else None)
        )
        if is_match:
            matched_ids.add(best_id)
    touching_ids = set(np.unique(labels[truth.labels > 0]).tolist())
    false_defects = [finding for finding in findings.values() if finding.id not in touching_ids]
    pixel_counts = count_pixels(labels > 0, truth)
    return CaseScore(
        name, truth, result.verdict, trials, false_defects, pixel_counts, result.headline
    )


@dataclass
class ScoreSummary:
    """Figures over several recordings. Pixels are pooled.

    Depth figures cover the qualifying defects that were found in recordings whose depth is
    measurable; a missing depth counts as an infinite error.
    """

    recording_count: int
    qualifying_count: int
    found_count: int
    pixel_f: float | None
    false_count: int
    depth_count: int
    accurate_depth_fraction: float | None
    median_depth_error: float | None
    depth_bias: float | None
    interval_coverage: float | None
    verdict_counts: dict[str, int]
    defective_count: int  # recordings with a qualifying defect
    false_clear_count: int  # of those, the ones with the verdict `none found`
    sound_count: int  # recordings of panels without any defect, blind ones excluded
    inconclusive_sound_count: int


def summarise_scores(scores: list[CaseScore]) -> ScoreSummary:
    trials = [trial for score in scores for trial in score.qualifying_trials]
    depth_trials = [
        trial
        for score in scores
        for trial in score.qualifying_trials
        if trial.finding and score.truth.is_depth_measurable
    ]
    errors = [trial.depth_error for trial in depth_trials if trial.depth_error is not None]
    magnitudes = np.r_[np.abs(errors), np.full(len(depth_trials) - len(errors), np.inf)]
    intervals = Counter(trial.is_depth_in_interval for trial in depth_trials)
    defective = Counter(score.verdict for score in scores if score.qualifying_trials)
    sound = Counter(s.verdict for s in scores if not (s.truth.defects or s.truth.is_blind))
    return ScoreSummary(
        recording_count=len(scores),
        qualifying_count=len(trials),
        found_count=sum(1 for trial in trials if trial.finding),
        pixel_f=compute_f_score(sum((score.pixel_counts for score in scores), np.zeros(3))),
        false_count=sum(len(score.false_defects) for score in scores),
        depth_count=len(depth_trials),
        accurate_depth_fraction=_divide_counts(
            np.count_nonzero(magnitudes <= MAX_DEPTH_ERROR), len(magnitudes)
        ),
        median_depth_error=float(np.median(magnitudes)) if errors else None,
        depth_bias=float(np.median(errors)) if errors else None,
        interval_coverage=_divide_counts(intervals[True], intervals[True] + intervals[False]),
        verdict_counts=dict(Counter(score.verdict for score in scores)),
        defective_count=defective.total(),
        false_clear_count=defective["none found"],
        sound_count=sound.total(),
        inconclusive_sound_count=sound["inconclusive"],
    )


def collect_pod_trials(
    scores: list[CaseScore], visible_only: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return each defect's diameter-to-depth ratio, and whether it was found."""
    trials = [
        t for score in scores for t in score.trials if t.defect.is_visible or not visible_only
    ]
    hits = [trial.finding is not None for trial in trials]
    return np.array([trial.defect.aspect_ratio for trial in trials]), np.array(hits, bool)


def _divide_counts(numerator: float, denominator: float) -> float | None:
    return float(numerator / denominator) if denominator else None
