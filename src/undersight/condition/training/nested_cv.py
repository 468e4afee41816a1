"""A normalised training set, and the nested cross-validation of everything fitted to it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from undersight.condition.folds import find_runs, make_folds
from undersight.condition.novelty import NoveltyDetector
from undersight.condition.preprocessing.low_rank import LowRankRecording
from undersight.condition.preprocessing.normalizer import (
    RecordingNormalizer,
    compute_channels,
    compute_mean_rise,
)
from undersight.condition.preprocessing.sources import StateExample
from undersight.condition.preprocessing.view_alignment import ReferenceView
from undersight.condition.regions.named_regions import NamedRegions
from undersight.condition.regions.segmentation import (
    compute_gini_importance,
    find_regions,
    find_varying_pixels,
)
from undersight.condition.selection.features import FeatureExtractor
from undersight.condition.selection.presets import SearchPreset
from undersight.condition.selection.search import ModelSearch
from undersight.condition.training.dataset import MIN_EXAMPLES, validate_comparable, validate_states
from undersight.core import progress
from undersight.core.errors import InputError
from undersight.io.names import format_names, make_name_pattern
from undersight.io.recordings.palettes import Palette

ALL_ROWS = slice(None)
_MAX_WARNING_COUNT = 10
_MAX_HIDDEN_FRACTION = 0.5  # of the examples, for a named region
Rows = np.ndarray | slice  # selects examples


class HeldOutPredictions(NamedTuple):
    """Each example's fold, predicted state and novelty flag, from a fit that excluded it."""

    folds: np.ndarray
    states: np.ndarray
    is_anomalous: np.ndarray


@dataclass(eq=False)
class TrainingSet:
    """All examples, normalised.

    Attributes
    ----------
    labels : each example's index into ``states``.
    runs, is_series : from `find_runs`.
    regions : (regions, rows, columns) weights.
    region_names : None if the regions were found automatically.
    curves : (examples, regions, 1 + samples).
    maps : (examples, channels, rows, columns).
    """

    normalizer: RecordingNormalizer
    examples: list[StateExample[LowRankRecording]]
    states: list[str]
    labels: np.ndarray
    runs: np.ndarray
    is_series: bool
    regions: np.ndarray
    region_names: list[str] | None
    curves: np.ndarray
    maps: np.ndarray
    warnings: list[str]

    @classmethod
    def from_examples(
        cls,
        examples: Sequence[StateExample[LowRankRecording]],
        palette: Palette | None = None,
        get_regions: Callable[[RecordingNormalizer], NamedRegions] | None = None,
        view: ReferenceView | None = None,
    ) -> "TrainingSet":
        """Normalise ``examples``, and exclude those that do not match the device.

        Parameters
        ----------
        get_regions : returns the user's regions. Default: they are found automatically.
        view : the reference view to keep.

        Raises
        ------
        InputError : the examples are not comparable, or too few of a state remain.
        """
        validate_states([example.state for example in examples])
        states = list(dict.fromkeys(example.state for example in examples))
        labels = np.array([states.index(example.state) for example in examples])
        recordings = [example.source for example in examples]
        validate_comparable(recordings)
        with progress.track_step("Aligning", 1):
            normalizer, normalized = RecordingNormalizer.fit(recordings, labels, palette, view)
        distinct = {make_name_pattern(text): text for r in recordings for text in r.warnings}
        warnings = list(distinct.values())[:_MAX_WARNING_COUNT]

        mismatches = list(map(normalizer.find_mismatch, normalized, labels))
        excluded = [f"{r.name}: {m}" for r, m in zip(recordings, mismatches, strict=True) if m]
        kept = [index for index, mismatch in enumerate(mismatches) if not mismatch]
        if np.bincount(labels[kept], minlength=len(states)).min() < MIN_EXAMPLES:
            raise InputError(
                f"too few examples: each state needs at least {MIN_EXAMPLES}, "
                f"and these cannot be used: {format_names(excluded)}"
            )
        warnings += [f"Left out {text}." for text in excluded]
        examples, normalized = [examples[k] for k in kept], [normalized[k] for k in kept]

        maps = np.array([recording.compute_maps() for recording in normalized])
        if get_regions:
            regions, region_names, region_warnings = get_regions(normalizer)
            warnings += region_warnings
        else:
            regions, region_names = find_regions(maps).astype(np.float32), None
        curves = np.array([recording.compute_curves(regions) for recording in normalized])
        if (is_incomplete := _fill_hidden_curves(curves, region_names)).any():
            names = format_names(examples[k].source.name for k in np.flatnonzero(is_incomplete))
            warnings.append(f"Some regions are hidden or out of view in {names}.")
        thumbnails = np.array([_make_thumbnail(example.source.layers[0]) for example in examples])
        runs, is_series = find_runs(thumbnails, labels[kept], [example.run for example in examples])
        return cls(
            normalizer,
            examples,
            states,
            labels[kept],
            runs,
            is_series,
            regions,
            region_names,
            curves,
            maps,
            warnings,
        )

    @property
    def is_simulated(self) -> bool:
        return any(example.source.is_simulated for example in self.examples)

    def compute_mean_image(self) -> np.ndarray:
        """Return the mean temperature over ambient, over all examples."""
        counts = np.isfinite(self.maps[:, 0]).sum(axis=0)
        return compute_mean_rise(np.nansum(self.maps, axis=0)) / np.where(counts, counts, np.nan)

    def make_folds(self, preset: SearchPreset, rows: Rows = ALL_ROWS) -> np.ndarray:
        """Return the fold of each of the examples ``rows``."""
        return make_folds(self.labels[rows], self.runs[rows], preset.fold_count)

    def build_search(
        self, rows: Rows, preset: SearchPreset, seed: int
    ) -> tuple[ModelSearch, np.ndarray]:
        """Return a search on the examples ``rows`` alone, and their map of Gini importance."""
        maps, labels, curves = self.maps[rows], self.labels[rows], self.curves[rows]
        is_varying = find_varying_pixels(maps, self.regions)
        importance = np.zeros(is_varying.shape, np.float32)
        importance[is_varying] = compute_gini_importance(
            maps[:, ::2, is_varying], labels, preset.importance_tree_count, preset.is_pruned, seed
        )
        ranking = np.argsort(-np.tensordot(self.regions, importance, 2), kind="stable").tolist()
        extractor = FeatureExtractor.fit(curves, self.normalizer.time_grid.times)
        folds = self.make_folds(preset, rows)
        return ModelSearch(curves, labels, folds, ranking, extractor, preset, seed), importance

    def fit_novelty(self, rows: Rows, false_alarm_rate: float | None) -> NoveltyDetector:
        """Fit a novelty detector to the examples ``rows``."""
        return NoveltyDetector.fit(
            compute_channels(self.curves[rows]),
            self.maps[rows],
            self.regions,
            self.labels[rows],
            self.runs[rows],
            self.is_series,
            false_alarm_rate,
        )

    def cross_validate(
        self, preset: SearchPreset, seed: int, false_alarm_rate: float | None = None
    ) -> HeldOutPredictions:
        """Repeat the search and the novelty fit in each fold, and predict that fold."""
        folds = self.make_folds(preset)
        states, is_anomalous = np.zeros(len(folds), int), np.zeros(len(folds), bool)
        with progress.track_step("Cross-validating", folds.max() + 1) as advance:
            for fold in range(folds.max() + 1):
                test, train = folds == fold, folds != fold
                curves = self.curves[test]
                if len(self.states) > 1:
                    selection = self.build_search(train, preset, seed)[0].select_classifier()
                    scores = selection.classifier.compute_scores(selection.extract_values(curves))
                    states[test] = scores.argmax(axis=1)
                is_anomalous[test] = self.fit_novelty(train, false_alarm_rate).is_anomalous(
                    compute_channels(curves), self.maps[test], states[test]
                )
                advance(1)
        return HeldOutPredictions(folds, states, is_anomalous)


def _make_thumbnail(image: np.ndarray) -> np.ndarray:
    image = np.nan_to_num(image - np.nanmedian(image))
    return cv2.resize(image, (32, 24), interpolation=cv2.INTER_AREA).ravel()


def _fill_hidden_curves(curves: np.ndarray, region_names: list[str] | None) -> np.ndarray:
    """Impute hidden regions in place from the nearest examples. Return which examples had any."""
    is_hidden = np.isnan(curves[..., 0])
    rarely_visible = np.flatnonzero(is_hidden.mean(axis=0) > _MAX_HIDDEN_FRACTION)
    if region_names and rarely_visible.size:
        names = format_names(region_names[index] for index in rarely_visible)
        raise InputError(f"regions: most recordings do not show {names}")
    if is_hidden.any():
        from sklearn.impute import KNNImputer

        flat = curves.reshape(len(curves), -1)
        curves[:] = KNNImputer(n_neighbors=2).fit_transform(flat).reshape(curves.shape)
    return is_hidden.any(axis=1)
