"""The report of a fit: the cross-validated figures, the regions and the warnings."""

from collections import Counter
from functools import partial
from pathlib import Path
from typing import NamedTuple, NotRequired, TypedDict

import numpy as np

from undersight.condition.model import ConditionModel
from undersight.condition.preprocessing.view_alignment import blur_finite_pixels
from undersight.condition.regions.projection import ReportedRegion, ViewProjection
from undersight.condition.results import JOB_NAME
from undersight.condition.selection.search import ModelSearch, SelectedClassifier
from undersight.condition.training import search_report
from undersight.condition.training.nested_cv import HeldOutPredictions, TrainingSet
from undersight.core.maps import Maps
from undersight.core.result import Figure, Result, Row
from undersight.io.names import format_names
from undersight.io.storage.serialization import write_csv
from undersight.metrics import build_confusion_rows, confusion

_MIN_RELIABLE_EXAMPLES = 10  # per state
_MAX_CHART_COUNT = 12
_MIN_ACCURACY, _MIN_ACCURACY_TO_BASELINE = 0.7, 1.5  # below both, the fit is near chance
_MIN_CONFUSED_FRACTION = 0.1  # of two states' examples


class ClassifierFitDetails(TypedDict):
    """The details of a fit to several states."""

    examples: int
    states: list[str]
    accuracy: float
    precision: float
    recall: float
    f1: float
    called_unknown: float
    right_and_not_unknown: float
    folds: int
    regions: list[str]
    feature: str
    classifier: str
    accuracy_of_the_papers_choice: NotRequired[float]
    simulated: bool


class HealthyFitDetails(TypedDict):
    """The details of a fit to the normal state alone."""

    examples: int
    states: list[str]
    false_alarm_rate: float
    called_anomaly: float
    region_limit: float
    pixel_limit: float
    folds: int
    regions: list[str]
    simulated: bool


class _ReportContent(NamedTuple):
    headline: str
    details: ClassifierFitDetails | HealthyFitDetails
    tables: dict[str, list[Row]]
    figures: list[Figure]
    warnings: list[str]


def build_fit_result(
    model: ConditionModel,
    model_path: Path,
    training_set: TrainingSet,
    held_out: HeldOutPredictions,
    ranking: list[int],
    search: ModelSearch | None,
    importance: np.ndarray | None,
) -> Result:
    """Build the report. ``search`` and the ``importance`` map are None for a healthy-only model."""
    images = {"mean over ambient": training_set.compute_mean_image()}
    if model.selection and search and importance is not None:
        content = _describe_classifier(model, model.selection, training_set, held_out, search)
        images["Gini importance"] = blur_finite_pixels(importance, 1.0)
        scores, used = np.tensordot(model.regions, importance, 2), model.selection.region_indices
    else:
        content = _describe_healthy_model(model, held_out, ranking)
        scores, used = np.ones(len(ranking)), ranking
    pixel_size = training_set.examples[0].source.pixel_size
    projection = ViewProjection(model.normalizer.shape, np.eye(2, 3), pixel_size)
    labels, findings = projection.build_findings(
        [
            ReportedRegion(model.regions[k], model.region_names[k], scores[k], {"used": k in used})
            for k in ranking
        ]
    )
    units = [model.normalizer.difference_unit, ""][: len(images)]
    inputs = model.settings["inputs"]
    settings = {key: value for key, value in model.settings.items() if key != "simulated"}
    prediction_rows = _build_prediction_rows(training_set, held_out)
    return Result(
        Path(inputs[0]).absolute().name if inputs else "recordings",
        "fitted",
        labels,
        findings,
        Maps(projection.project_images(list(images.values())), list(images), units),
        "mean over ambient",
        details=dict(content.details),
        tables=content.tables,
        warnings=training_set.warnings + content.warnings + _list_warnings(model, training_set),
        settings=settings | {"model": str(model_path), "model_sha256": model.sha256},
        job=JOB_NAME,
        headline=content.headline,
        figures=content.figures + _build_curve_figures(model, used),
        files={"predictions.csv": partial(write_csv, rows=prediction_rows)},
    )


def _describe_healthy_model(
    model: ConditionModel, held_out: HeldOutPredictions, ranking: list[int]
) -> _ReportContent:
    count, rate = len(model.labels), model.settings["false_alarm_rate"]
    alarm_count = int(np.count_nonzero(held_out.is_anomalous))
    details: HealthyFitDetails = {
        "examples": count,
        "states": model.states,
        "false_alarm_rate": rate,
        "called_anomaly": alarm_count / count,
        "region_limit": float(model.novelty.limits[0]),
        "pixel_limit": float(model.novelty.limits[1]),
        "folds": int(held_out.folds.max()) + 1,
        "regions": [model.region_names[index] for index in ranking],
        "simulated": model.settings["simulated"],
    }
    headline = (
        f"Healthy-only model for a false-alarm rate of {100 * rate:g}%; "
        f"{alarm_count} of {count} held-out examples raised an alarm"
    )
    return _ReportContent(headline, details, {}, [], [])


def _describe_classifier(
    model: ConditionModel,
    selection: SelectedClassifier,
    training_set: TrainingSet,
    held_out: HeldOutPredictions,
    search: ModelSearch,
) -> _ReportContent:
    region_count, states = len(selection.region_indices), model.states
    search.run_report_trials(region_count, selection.feature)
    matrix = confusion(model.labels, held_out.states, range(len(states)))
    metrics = search_report.compute_metrics(matrix)
    is_correct, is_unknown = held_out.states == model.labels, held_out.is_anomalous
    details: ClassifierFitDetails = {
        "examples": len(is_correct),
        "states": states,
        "accuracy": metrics["accuracy"],
        "precision": metrics["precision"],
        "recall": metrics["recall"],
        "f1": metrics["F1"],
        "called_unknown": float(is_unknown.mean()),
        "right_and_not_unknown": float((is_correct & ~is_unknown).mean()),
        "folds": int(held_out.folds.max()) + 1,
        "regions": [model.region_names[index] for index in selection.region_indices],
        "feature": selection.feature,
        "classifier": selection.classifier.kind,
        "simulated": training_set.is_simulated,
    }
    if (accuracy := search_report.evaluate_paper_model(search, region_count)) is not None:
        details["accuracy_of_the_papers_choice"] = accuracy
    precision, recall, f1 = search_report.compute_state_metrics(matrix)
    state_rows: list[Row] = [
        {
            "state": name,
            "examples": int(matrix[state].sum()),
            "precision_percent": 100 * precision[state],
            "recall_percent": 100 * recall[state],
            "F1_percent": 100 * f1[state],
            "called_unknown": int(np.count_nonzero(is_unknown[model.labels == state])),
        }
        for state, name in enumerate(states)
    ]
    return _ReportContent(
        f"{len(states)} states, {is_correct.mean():.1%} accuracy in nested cross-validation; "
        f"{is_unknown.mean():.1%} classified as unknown",
        details,
        {
            "Each state in nested cross-validation": state_rows,
            "Confusion matrix": build_confusion_rows(matrix, states),
            **search_report.build_search_tables(search, region_count, selection.feature),
        },
        search_report.build_search_figures(search, selection.feature),
        _list_confusion_warnings(matrix, states),
    )


def _build_prediction_rows(training_set: TrainingSet, held_out: HeldOutPredictions) -> list[Row]:
    flag_name = "unknown" if len(training_set.states) > 1 else "anomaly"
    return [
        {
            "example": example.source.name,
            "state": example.state,
            "fold": int(fold) + 1,
            "likeliest": training_set.states[state],
            flag_name: bool(is_anomalous),
        }
        for example, fold, state, is_anomalous in zip(training_set.examples, *held_out, strict=True)
    ]


def _build_curve_figures(model: ConditionModel, region_indices: list[int]) -> list[Figure]:
    if model.normalizer.takes_stills:
        return []
    return [
        Figure(
            "Each state's mean curve",
            model.region_names[index],
            model.normalizer.build_chart(
                dict(zip(model.states, model.mean_curves[:, index], strict=True))
            ),
        )
        for index in region_indices[:_MAX_CHART_COUNT]
    ]


def _list_confusion_warnings(matrix: np.ndarray, states: list[str]) -> list[str]:
    counts = matrix.sum(axis=1)
    if np.trace(matrix) < min(
        _MIN_ACCURACY_TO_BASELINE * counts.max(), _MIN_ACCURACY * counts.sum()
    ):
        return ["The accuracy is close to chance. Check the labels, and the view."]
    confused = np.triu((matrix + matrix.T) / (counts[:, None] + counts), 1)
    pairs = [
        f"{states[a]} and {states[b]}" for a, b in np.argwhere(confused >= _MIN_CONFUSED_FRACTION)
    ]
    return [f"These states are often confused: {'; '.join(pairs[:10])}."] if pairs else []


def _list_warnings(model: ConditionModel, training_set: TrainingSet) -> list[str]:
    examples, warnings = training_set.examples, []
    if training_set.is_series:
        warnings.append(
            "The examples of a state look like one run. They were split into consecutive blocks, "
            "but the figures may still be optimistic: record each state on several occasions."
        )
    counts = Counter(example.state for example in examples)
    if small := [state for state, count in counts.items() if count < _MIN_RELIABLE_EXAMPLES]:
        effect = "small faults are missed" if model.is_healthy_only else "the figures are imprecise"
        warnings.append(
            f"With fewer than {_MIN_RELIABLE_EXAMPLES} examples of {format_names(small)}, {effect}."
        )
    state_counts = Counter(digest for digest, _ in {(e.source.digest, e.state) for e in examples})
    if conflicts := [e.source.name for e in examples if state_counts[e.source.digest] > 1]:
        warnings.append(f"The same recording is in several states: {format_names(conflicts)}.")
    if model.normal_state is None:
        warnings.append(
            "No state is named normal, so predictions cannot report differences from normal. "
            "Name that state with --normal."
        )
    return warnings
