"""Select the best validation of a training run, and chart its history."""

import math
from collections.abc import Mapping, Sequence

from undersight.core.result import Curves, Figure

HistoryRow = Mapping[str, float]
SECTION = "Learning curves"
_SCORE_TOLERANCE = 0.02


def select_best_row(history: Sequence[HistoryRow]) -> HistoryRow:
    """Return the validation whose weights are kept: the lowest loss, or the best score.

    Scores on a few images are noisy, so the last within 0.02 of the best is taken.

    >>> select_best_row([{"score": 0.71}, {"score": 0.7}, {"score": 0.5}])
    {'score': 0.7}
    """
    if "score" not in history[0]:
        return min(history, key=lambda row: row["validation"])
    best_score = max(row["score"] for row in history)
    return [row for row in history if row["score"] >= best_score - _SCORE_TOLERANCE][-1]


def build_learning_curves(history: Sequence[HistoryRow]) -> list[Figure]:
    """Return charts of the total loss, of each loss term, and of the score if there is one.

    >>> rows = [{"step": 1, "train": 2.0, "validation": 3.0}]
    >>> build_learning_curves(rows)[0].content.lines
    {'train': [2.0], 'validation': [3.0]}
    """
    steps = [row["step"] for row in history]
    columns = dict.fromkeys(name for row in history for name in row)
    terms = [name.removeprefix("train_") for name in columns if name.startswith("train_")]

    def build_chart(title: str, y_label: str, lines: dict[str, str], note: str = "") -> Figure:
        values = {name: [row.get(key, math.nan) for row in history] for name, key in lines.items()}
        return Figure(SECTION, title, Curves(steps, values, "step", y_label), note)

    splits = ("train", "validation")
    note = f"The weights of step {select_best_row(history)['step']:.0f} are kept."
    figures = [build_chart("Total loss", "loss", {split: split for split in splits}, note)]
    for term in terms if len(terms) > 1 else []:
        lines = {split: f"{split}_{term}" for split in splits}
        figures.append(build_chart(f"{term.replace('_', ' ').capitalize()} loss", "loss", lines))
    if "score" in columns:
        figures.append(build_chart("Score", "score", {"validation": "score"}))
    return figures
