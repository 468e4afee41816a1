"""Algorithm 1 of the MANTRA study: select the regions, then the feature, then the classifier."""

import time
import timeit
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise, product
from typing import TypeVar

import numpy as np

from undersight.condition.selection.classifiers import StateClassifier, compute_softmax
from undersight.condition.selection.estimators import train_classifier
from undersight.condition.selection.features import FeatureExtractor, count_feature_values
from undersight.condition.selection.presets import SearchPreset
from undersight.core import progress

_SLOW_CLASSIFIERS = ("forest", "network")
_TEMPERATURES = 2 ** np.arange(-3, 8.5, 0.5)

CandidateT = TypeVar("CandidateT")


@dataclass(frozen=True)
class SearchParameters:
    """Thresholds of the pruned search. Losses are on the scale of an error rate."""

    region_counts: tuple[int, ...] = (24, 16, 12, 8, 6, 5, 4, 3, 2)
    min_loss_difference: float = 0.003
    max_value_count: int = 200  # a wider feature set is slow, and overfits
    temperature_prior_count: int = 3  # examples per state at which the temperature doubles
    min_loss_for_slow_classifiers: float = 0.02
    predictions_per_training: int = 1000  # over which the training time is amortised


_PARAMS = SearchParameters()


@dataclass(eq=False)
class SelectedClassifier:
    """A ``classifier`` of one ``feature`` of the regions ``region_indices``, best region first."""

    region_indices: list[int]
    feature: str
    extractor: FeatureExtractor
    classifier: StateClassifier

    def extract_values(self, curves: np.ndarray) -> np.ndarray:
        """Return the classifier's input for (examples, all regions, 1 + samples)."""
        return self.extractor.extract_values(curves[:, self.region_indices], self.feature)


@dataclass(eq=False)
class SearchTrial:
    """One cross-validation, with the ``predicted`` state and the loss of each example."""

    predicted: np.ndarray
    losses: np.ndarray
    temperature: float
    training_seconds: float
    prediction_seconds: float


def _measure_seconds(function: Callable[[], object]) -> float:
    return min(timeit.repeat(function, number=1, repeat=3))


@dataclass(eq=False)
class ModelSearch:
    """The search on one set of training examples.

    Attributes
    ----------
    ranking : the region indices, most important first.
    trials : every cross-validation so far, by (region count, feature, classifier type).
    """

    curves: np.ndarray
    labels: np.ndarray
    folds: np.ndarray
    ranking: list[int]
    extractor: FeatureExtractor
    preset: SearchPreset
    seed: int
    trials: dict[tuple[int, str, str], SearchTrial] = field(default_factory=dict)

    @property
    def screening_classifiers(self) -> Sequence[str]:
        """The classifier types that region counts and features are compared with."""
        kinds = self.preset.classifiers
        if not self.preset.is_pruned:
            return kinds
        return [next((kind for kind in kinds if kind not in _SLOW_CLASSIFIERS), "quadratic")]

    @property
    def region_counts(self) -> list[int]:
        """The region counts to try, in order of preference."""
        total = len(self.ranking)
        if self.preset.is_pruned:  # at equal loss, more regions are more robust to drift
            return [total, *(count for count in _PARAMS.region_counts if count < total)]
        return list(range(min(2, total), total + 1))

    def select_classifier(self) -> SelectedClassifier:
        """Run the search, and train its best candidate on all examples."""
        count = self._select_region_count(self._select_screening_feature())
        features = [
            name
            for name in self.preset.features
            if not self.preset.is_pruned
            or count_feature_values(name) == 1
            or count * count_feature_values(name) <= _PARAMS.max_value_count
        ]
        feature = self._select_best({name: self._screen_feature(count, name) for name in features})
        costs: dict[str, np.ndarray] = {}
        for kind in self.preset.classifiers:
            can_prune = self.preset.is_pruned and kind in _SLOW_CLASSIFIERS and costs
            if can_prune and not self._is_competitive(
                count, feature, kind, min(costs.values(), key=np.mean)
            ):
                continue
            time_cost = self.preset.time_weight * 10 * self.measure_latency(count, feature, kind)
            costs[kind] = self.run_trial(count, feature, kind).losses + time_cost
        return self.train_candidate(count, feature, self._select_best(costs))

    def train_candidate(self, region_count: int, feature: str, kind: str) -> SelectedClassifier:
        """Train on all examples, with the softmax temperature from cross-validation."""
        values = self._extract_values(region_count, feature)
        classifier = train_classifier(kind, values, self.labels, self.preset, self.seed)
        # The best of many trials is overconfident, the more so with few examples.
        factor = 1 + _PARAMS.temperature_prior_count * (self.labels.max() + 1) / len(self.labels)
        trial = self.run_trial(region_count, feature, kind)
        classifier.temperature = float(trial.temperature * factor)
        return SelectedClassifier(self.ranking[:region_count], feature, self.extractor, classifier)

    def run_report_trials(self, region_count: int, feature: str) -> None:
        """Run the further trials that the report's tables show."""
        preset = self.preset
        keys = [
            (count, name, kind)
            for count, name, kind in product(
                self.region_counts, preset.features, preset.classifiers
            )
            if not preset.is_pruned
            or (name == feature and (count == region_count or kind not in _SLOW_CLASSIFIERS))
        ]
        with progress.track_step("Comparing classifiers", len(keys)) as advance:
            for key in keys:
                self.run_trial(*key)
                advance(1)

    def measure_extraction_time(self, region_count: int, feature: str) -> float:
        """Return the seconds to extract ``feature`` from one example's curves."""
        curves = self.curves[:1, self.ranking[:region_count]]
        return _measure_seconds(lambda: self.extractor.extract_values(curves, feature))

    def measure_latency(self, region_count: int, feature: str, kind: str) -> float:
        """Return the seconds per prediction, including the amortised training time."""
        trial = self.run_trial(region_count, feature, kind)
        training_seconds = trial.training_seconds / _PARAMS.predictions_per_training
        extraction_seconds = self.measure_extraction_time(region_count, feature)
        return extraction_seconds + trial.prediction_seconds + training_seconds

    def run_trial(self, region_count: int, feature: str, kind: str) -> SearchTrial:
        """Cross-validate a candidate, or return the cached trial."""
        if (region_count, feature, kind) not in self.trials:
            deque(self._iterate_folds(region_count, feature, kind), 0)
        return self.trials[region_count, feature, kind]

    def _is_competitive(
        self, region_count: int, feature: str, kind: str, best_losses: np.ndarray
    ) -> bool:
        """Cross-validate until the cumulative loss reaches that of ``best_losses``."""
        return best_losses.mean() >= _PARAMS.min_loss_for_slow_classifiers and all(
            self._compute_losses(scores[rows], self.labels[rows])[0].sum() < best_losses[rows].sum()
            for scores, rows in self._iterate_folds(region_count, feature, kind)
        )

    def _iterate_folds(
        self, region_count: int, feature: str, kind: str
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the scores and the mask of scored examples after each fold. Store the trial."""
        values, durations = self._extract_values(region_count, feature), []
        scores = np.zeros((len(values), self.labels.max() + 1))
        for fold in range(self.folds.max() + 1):
            test, train = self.folds == fold, self.folds != fold
            start = time.perf_counter()
            model = train_classifier(
                kind, values[train], self.labels[train], self.preset, self.seed
            )
            durations.append(time.perf_counter() - start)
            scores[test] = model.compute_scores(values[test])
            yield scores, self.folds <= fold
        prediction_seconds = _measure_seconds(lambda: model.compute_probabilities(values[:1]))
        losses, temperature = self._compute_losses(scores, self.labels)
        self.trials[region_count, feature, kind] = SearchTrial(
            scores.argmax(axis=1), losses, temperature, min(durations), prediction_seconds
        )

    def _select_screening_feature(self) -> str:
        """Return the feature that region counts are compared with."""
        names = self.preset.features
        if not self.preset.is_pruned:
            return "v1" if "v1" in names else names[0]
        count = len(self.ranking)
        return self._select_best({name: self._screen_feature(count, name) for name in names[:4]})

    def _select_region_count(self, feature: str) -> int:
        counts = self.region_counts
        if self.preset.is_pruned:
            return self._select_best({n: self._screen_feature(n, feature) for n in counts})
        for count, next_count in pairwise(counts):
            loss = self._screen_feature(count, feature).mean()
            if self._screen_feature(next_count, feature).mean() >= loss:
                return count
        return counts[-1]

    def _extract_values(self, region_count: int, feature: str) -> np.ndarray:
        return self.extractor.extract_values(self.curves[:, self.ranking[:region_count]], feature)

    def _screen_feature(self, region_count: int, feature: str) -> np.ndarray:
        """Return each example's mean loss over the screening classifiers."""
        trials = [self.run_trial(region_count, feature, k) for k in self.screening_classifiers]
        return np.mean([trial.losses for trial in trials], axis=0)

    def _compute_losses(self, scores: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, float]:
        """Return each example's loss, and the softmax temperature that minimises the Brier score.

        The pruned search uses half the Brier score, which varies less than the paper's 0-1 loss.
        """
        probabilities = compute_softmax(scores / _TEMPERATURES[:, None, None])
        brier = np.square(probabilities - np.eye(scores.shape[1])[labels]).sum(axis=2) / 2
        # The penalty stops a small, error-free sample from giving probabilities of 1.
        best = (brier.sum(axis=1) + 0.1 * np.abs(np.log(_TEMPERATURES))).argmin()
        errors = np.where(scores.argmax(axis=1) == labels, 0.0, 1.0)
        return brier[best] if self.preset.is_pruned else errors, float(_TEMPERATURES[best])

    def _select_best(self, losses: Mapping[CandidateT, np.ndarray]) -> CandidateT:
        """Return the lowest-loss candidate; if pruned, the first within a standard error of it."""
        best = min(losses, key=lambda candidate: losses[candidate].mean())
        if not self.preset.is_pruned:
            return best

        def is_equivalent(candidate: CandidateT) -> bool:
            differences = losses[candidate] - losses[best]
            standard_error = differences.std() / np.sqrt(len(differences) - 1)
            tolerance = max(_PARAMS.min_loss_difference, 0.7 / len(differences), standard_error)
            return bool(differences.mean() <= tolerance)

        return next(filter(is_equivalent, losses))
