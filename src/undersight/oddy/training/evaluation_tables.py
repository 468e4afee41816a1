"""The measures of Long et al. (2022) for coupons and tests, with false passes separate."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from scipy.special import betaincinv

from undersight.core.result import Row
from undersight.io.labels import Shape
from undersight.metrics.confusion import build_confusion_rows, confusion
from undersight.metrics.detection import compute_shape_ious
from undersight.oddy.coupons import CLASSES, RATINGS, REVIEW

_MIN_MATCH_IOU = 0.6  # as in the paper
NOTHING = "nothing"
# The outcomes. Their values name columns and details.
CORRECT, FALSE_PASS, FALSE_FAIL = "right", "too kind", "too harsh"
WRONG_METAL, MISSED, FALSE_DETECTION = "wrong metal", "missed", "false"

LabelPair = tuple[str, str]  # true and predicted


@dataclass(frozen=True)
class GradedPhoto:
    """One photo's coupons, with `NOTHING` for a miss or a false detection."""

    photo: str
    test: str
    coupons: list[LabelPair]

    @property
    def accuracy(self) -> float | None:
        matches = [true == predicted for true, predicted in self.coupons if true != NOTHING]
        return matches.count(True) / len(matches) if matches else None


def match_by_overlap(truth: Sequence[Shape], detections: Sequence[Shape]) -> list[LabelPair]:
    """Pair each true coupon with the detection that overlaps it most, whatever its class.

    >>> truth = [Shape("Cu-P", (0, 0, 10, 30)), Shape("Ag-P", (10, 0, 20, 30))]
    >>> match_by_overlap(truth, [Shape("Cu-T", (1, 0, 11, 30)), Shape("Pb-U", (40, 0, 50, 30))])
    [('Cu-P', 'Cu-T'), ('Ag-P', 'nothing'), ('nothing', 'Pb-U')]
    """
    ious, matches = compute_shape_ious(detections, truth), {}
    while ious.size and ious.max() >= _MIN_MATCH_IOU:
        detection_index, truth_index = divmod(int(ious.argmax()), len(truth))
        matches[truth_index] = detection_index
        ious[detection_index] = ious[:, truth_index] = 0
    pairs = [
        (shape.label, detections[matches[index]].label if index in matches else NOTHING)
        for index, shape in enumerate(truth)
    ]
    unmatched = [shape for index, shape in enumerate(detections) if index not in matches.values()]
    return pairs + [(NOTHING, shape.label) for shape in unmatched]


def match_by_score(truth: Sequence[Shape], detections: Sequence[Shape]) -> list[LabelPair]:
    """Apply the paper's rule: each true box takes its best-scored detection; others are ignored."""
    pairs = []
    for shape, ious in zip(truth, compute_shape_ious(detections, truth).T, strict=True):
        candidates = (d for d, iou in zip(detections, ious, strict=True) if iou >= _MIN_MATCH_IOU)
        best = max(candidates, key=lambda detection: detection.score or 0, default=None)
        pairs.append((shape.label, best.label if best else NOTHING))
    return pairs


def get_worst_ratings(coupons: Iterable[LabelPair]) -> LabelPair:
    """Return the material's true and predicted rating, each from its worst coupon.

    >>> get_worst_ratings([("Cu-P", "Cu-T"), ("Pb-U", "nothing")])
    ('U', 'T')
    """
    coupons = list(coupons)
    ratings = ([pair[side][3:] for pair in coupons if pair[side] in CLASSES] for side in (0, 1))
    true, predicted = (max(side, key=RATINGS.index, default=NOTHING) for side in ratings)
    return true, predicted


def classify_outcome(pair: LabelPair) -> str:
    """Return the outcome for a coupon's class or a material's rating.

    >>> [classify_outcome(pair) for pair in [("U", "T"), ("Ag-P", "Ag-U"), ("Pb-U", "Cu-U")]]
    ['too kind', 'too harsh', 'wrong metal']
    """
    true, predicted = pair
    if true == predicted:
        return CORRECT
    if predicted == REVIEW:
        return REVIEW
    if true == NOTHING or predicted not in (*CLASSES, *RATINGS):
        return FALSE_DETECTION if true == NOTHING else MISSED
    if true[:-1] != predicted[:-1]:
        return WRONG_METAL
    return FALSE_PASS if RATINGS.index(predicted[-1]) < RATINGS.index(true[-1]) else FALSE_FAIL


def build_outcome_row(subject: str, pairs: Sequence[LabelPair]) -> Row:
    """Return the number of true objects, and the percentage with each outcome."""
    counts = Counter(map(classify_outcome, pairs))
    total = len([true for true, _ in pairs if true != NOTHING])
    return {"of": subject, "count": total} | {
        f"{name.replace(' ', '_')}_percent": 100 * counts[name] / total if total else None
        for name in (CORRECT, FALSE_PASS, FALSE_FAIL, REVIEW, MISSED, WRONG_METAL, FALSE_DETECTION)
    }


def compute_false_pass_bound(pairs: Sequence[LabelPair]) -> float:
    """Return the 95% Clopper-Pearson upper bound of the false-pass rate.

    >>> round(compute_false_pass_bound([("U", "U")] * 100), 3)
    0.03
    """
    count = list(map(classify_outcome, pairs)).count(FALSE_PASS)
    return float(betaincinv(count + 1, len(pairs) - count, 0.95)) if count < len(pairs) else 1.0


def build_contingency_rows(pairs: Sequence[LabelPair], classes: Sequence[str]) -> list[Row]:
    """Return the confusion matrix. Labels outside ``classes`` appear only if they occur."""
    names = [*classes, *sorted({name for pair in pairs for name in pair}.difference(classes))]
    matrix = confusion((pair[0] for pair in pairs), (pair[1] for pair in pairs), names)
    rows = zip(build_confusion_rows(matrix, names), matrix.sum(axis=1), strict=True)
    return [row for row, count in rows if count or row["true class"] in classes]


def build_accuracy_histogram(photos: Sequence[GradedPhoto]) -> list[Row]:
    """Count the photos by their percentage of correct coupons, as in the paper's Table 9."""
    counts = Counter(round(100 * p.accuracy) for p in photos if p.accuracy is not None)
    return [
        {"coupons_right_percent": percent, "photos": counts[percent]}
        for percent in sorted(counts, reverse=True)
    ]


def build_photo_rows(photos: Sequence[GradedPhoto]) -> list[Row]:
    """Return each photo with its errors, false passes first."""
    rows: list[Row] = []
    for photo in photos:
        true, predicted = get_worst_ratings(photo.coupons)
        errors = [f"{actual} as {label}" for actual, label in photo.coupons if actual != label]
        rows.append(
            {
                "photo": photo.photo,
                "test": photo.test,
                "coupons_right_percent": None if photo.accuracy is None else 100 * photo.accuracy,
                "true": true,
                "rated": predicted,
                "outcome": classify_outcome((true, predicted)),
                "errors": "; ".join(errors),
            }
        )
    return sorted(rows, key=lambda row: (row["outcome"] != FALSE_PASS, -len(row["errors"])))
