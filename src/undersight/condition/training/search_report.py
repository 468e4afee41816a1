"""The tables and charts of a model search, after Tables 1 to 4 of the MANTRA study."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from undersight.condition.selection.presets import PRESETS
from undersight.condition.selection.search import ModelSearch, SearchTrial
from undersight.core.result import Curves, Figure, Row
from undersight.metrics import confusion

_METRICS = ("accuracy", "precision", "recall", "F1")
# One feature of each group that is computed together.
_TIMED_FEATURES = {
    "polynomial": "a0",
    "Fp": "Fp",
    "Fm": "Fm",
    "components": "v1",
    "moments": "skewness",
}


def compute_state_metrics(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each state's precision, recall and F1, from a confusion matrix."""
    correct, predicted, actual = np.diag(matrix), matrix.sum(axis=0), matrix.sum(axis=1)
    return correct / np.maximum(predicted, 1), correct / actual, 2 * correct / (predicted + actual)


def compute_metrics(matrix: np.ndarray) -> dict[str, float]:
    """Return the accuracy and the macro-averaged precision, recall and F1."""
    values = np.trace(matrix) / matrix.sum(), *map(np.mean, compute_state_metrics(matrix))
    return dict(zip(_METRICS, map(float, values), strict=True))


def evaluate_paper_model(search: ModelSearch, region_count: int) -> float | None:
    """Return the accuracy of the study's network on v3, on the same folds; None if not searched."""
    if "v3" not in search.preset.features or "network" not in search.preset.classifiers:
        return None
    if search.preset.is_pruned:
        search = replace(search, preset=PRESETS["paper"], trials={})
    trial = search.run_trial(region_count, "v3", "network")
    return float(np.mean(trial.predicted == search.labels))


def _average_metrics(search: ModelSearch, trials: Sequence[SearchTrial]) -> dict[str, float | None]:
    """Return the mean metrics in percent; None if all such trials were pruned."""
    states = range(search.labels.max() + 1)
    rows = [compute_metrics(confusion(search.labels, trial.predicted, states)) for trial in trials]
    return {
        name: 100 * float(np.mean([row[name] for row in rows])) if rows else None
        for name in _METRICS
    }


def _select_trials(
    search: ModelSearch, region_count: int | None, feature: str | None, kind: str | None
) -> list[SearchTrial]:
    """Return the trials that match each argument that is not None."""
    pattern = region_count, feature, kind
    return [
        trial
        for key, trial in search.trials.items()
        if all(expected in (None, actual) for expected, actual in zip(pattern, key, strict=True))
    ]


def build_search_tables(
    search: ModelSearch, region_count: int, feature: str
) -> dict[str, list[Row]]:
    """Build the tables. The study averages over all trials; a pruned search varies one factor.

    ``region_count`` and ``feature`` are the selected ones.
    """
    preset, counts = search.preset, sorted(search.region_counts)
    fixed_count, fixed_feature, fixed_kind = (
        (region_count, feature, search.screening_classifiers[0])
        if preset.is_pruned
        else (None, None, None)
    )
    trials = {
        (kind, count): _select_trials(search, count, fixed_feature, kind)
        for kind in preset.classifiers
        for count in counts
    }
    metrics = {key: _average_metrics(search, group) for key, group in trials.items()}
    timed = {group: name for group, name in _TIMED_FEATURES.items() if name in preset.features}

    def build_time_rows(get_seconds: Callable[[SearchTrial], float]) -> list[Row]:
        milliseconds = {
            key: 1000 * float(np.mean([get_seconds(trial) for trial in group])) if group else None
            for key, group in trials.items()
        }
        return [
            {"regions": count} | {kind: milliseconds[kind, count] for kind in preset.classifiers}
            for count in counts
        ]

    return {
        "Features in the search, in percent (Table 1)": [
            {"feature": name}
            | _average_metrics(search, _select_trials(search, fixed_count, name, fixed_kind))
            for name in preset.features
        ],
        "Classifiers by number of regions, in percent (Table 2)": [
            {"classifier": kind, "measure": name}
            | {str(count): metrics[kind, count][name] for count in counts}
            for kind in preset.classifiers
            for name in _METRICS
        ],
        "Time to make a feature (Table 3)": [
            {"regions": count}
            | {
                f"{group}_ms": 1000 * search.measure_extraction_time(count, name)
                for group, name in (timed | {feature: feature}).items()
            }
            for count in counts
        ],
        "Milliseconds to train (Table 4)": build_time_rows(lambda t: t.training_seconds),
        "Milliseconds to predict (Table 4)": build_time_rows(lambda t: t.prediction_seconds),
    }


def build_search_figures(search: ModelSearch, feature: str) -> list[Figure]:
    """Chart the accuracy against the latency, and against the region count with ``feature``."""
    keys, counts = list(search.trials), sorted(search.region_counts)
    accuracy = {key: 100 * np.mean(search.trials[key].predicted == search.labels) for key in keys}
    kinds = dict.fromkeys([*search.screening_classifiers, *search.preset.classifiers])
    by_latency = Curves(
        [1000 * search.measure_latency(*key) for key in keys],
        {kind: [accuracy[key] if key[2] == kind else np.nan for key in keys] for kind in kinds},
        "Time per prediction (ms)",
        "Accuracy (%)",
        dots=True,
    )
    by_region_count = Curves(
        [float(count) for count in counts],
        {kind: [accuracy.get((n, feature, kind), np.nan) for n in counts] for kind in kinds},
        "Regions",
        "Accuracy (%)",
    )
    note = (
        "Each dot is one combination of regions and feature. The time covers the feature, the "
        "classifier and a thousandth of the training. The best dot has a selection bias, which "
        "the headline's figure does not."
    )
    title = f"Accuracy against regions, with the feature {feature}"
    return [
        Figure("The search", "Accuracy against time", by_latency, note),
        Figure("The search", title, by_region_count),
    ]
