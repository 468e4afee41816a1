"""The fitted model of one device, and its prediction of a recording's state."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NotRequired, TypedDict

import numpy as np

from undersight.condition.novelty import NoveltyDetector
from undersight.condition.preprocessing.normalizer import (
    NormalizedRecording,
    RecordingNormalizer,
    compute_channels,
)
from undersight.condition.preprocessing.sources import (
    ReadOptions,
    Source,
    build_read_options,
    get_suffix,
)
from undersight.condition.selection.presets import PRESETS
from undersight.condition.selection.search import ModelSearch, SelectedClassifier
from undersight.core.errors import InputError
from undersight.io.names import format_names

_INHERITED_READ_OPTIONS = ("variable", "emissivity")


class FitSettings(TypedDict):
    """The options of a fit, which a refit reuses. The keys are part of the model file format."""

    inputs: list[str]
    preset: dict[str, object]  # from `SearchPreset.to_record`
    normal: str | None
    named_regions: bool
    seed: int
    reading: ReadOptions
    suffix: str | None  # of the first example's file
    false_alarm_rate: NotRequired[float]  # only in a healthy-only model
    simulated: NotRequired[bool]
    version: NotRequired[str]


@dataclass(eq=False)
class StatePrediction:
    """A recording's most probable ``state``, and its absolute z-scores against that state."""

    curves: np.ndarray
    maps: np.ndarray
    probabilities: np.ndarray
    state: int
    region_scores: np.ndarray
    pixel_scores: np.ndarray
    is_anomalous: bool


@dataclass(eq=False)
class ConditionModel:
    """A device's states and regions, with the classifier and the novelty detector.

    Attributes
    ----------
    normal_state : the index of the state without a fault, if there is one.
    regions : (regions, rows, columns) weights in the reference view.
    similar_regions : (regions, regions), true for pairs that should be equally warm.
    selection : None in a healthy-only model, which has a single state.
    curves, labels, folds : each example's curves, state index and fold.
    sha256 : of the file that it was loaded from.
    """

    normalizer: RecordingNormalizer
    states: list[str]
    normal_state: int | None
    regions: np.ndarray
    region_names: list[str]
    similar_regions: np.ndarray
    selection: SelectedClassifier | None
    novelty: NoveltyDetector
    curves: np.ndarray
    labels: np.ndarray
    folds: np.ndarray
    settings: FitSettings
    sha256: str | None = None

    @property
    def is_healthy_only(self) -> bool:
        return self.selection is None

    @cached_property
    def mean_curves(self) -> np.ndarray:
        """(states, regions, 1 + samples)."""
        states = range(len(self.states))
        return np.array([self.curves[self.labels == state].mean(axis=0) for state in states])

    def validate_input(self, name: str, shape: tuple[int, ...], unit: str) -> None:
        """Raise `InputError` if (frames, rows, columns) in ``unit`` do not match the model."""
        self.normalizer.validate_input(name, shape, unit)

    def resolve_read_options(
        self, source: Source, fps: float | None, options: Mapping[str, object]
    ) -> ReadOptions:
        """Return the options for reading ``source``. Files of the examples' type inherit theirs."""
        fitted = self.settings["reading"] if self.settings["suffix"] == get_suffix(source) else {}
        inherited = {key: fitted[key] for key in _INHERITED_READ_OPTIONS if key in fitted}
        return inherited | build_read_options(fps, options)

    def compute_probabilities(self, curves: np.ndarray) -> np.ndarray:
        """Return each state's probability for (regions, 1 + samples), NaN in hidden regions."""
        if (selection := self.selection) is None:
            return np.ones(1)
        is_hidden = np.isnan(curves[:, 0])
        if is_hidden[selection.region_indices].any():
            # Imputed values would count as observations, so retrain on the visible regions.
            visible = np.flatnonzero(~is_hidden).tolist()
            examples = self.curves, self.labels, self.folds
            search = ModelSearch(*examples, visible, selection.extractor, PRESETS["default"], 0)
            selection = search.train_candidate(len(visible), selection.feature, "quadratic")
        return selection.classifier.compute_probabilities(selection.extract_values(curves[None]))[0]

    def predict_state(self, recording: NormalizedRecording, name: str) -> StatePrediction:
        """Classify ``recording``, which error messages call ``name``.

        Raises
        ------
        InputError : it shows another device, or too little of this one or of its cycle.
        """
        curves, maps = recording.compute_curves(self.regions), recording.compute_maps()
        hidden = np.flatnonzero(np.isnan(curves[:, 0]))
        if len(hidden) > len(curves) / 2:
            names = format_names(self.region_names[index] for index in hidden)
            reason = self.normalizer.find_mismatch(recording, None) or f"it does not show {names}"
            raise InputError(f"{name}: {reason}")
        probabilities = self.compute_probabilities(curves)
        state = int(probabilities.argmax())
        regions, pixels = self.novelty.compute_local_scores(compute_channels(curves), maps, state)
        is_anomalous = bool(((regions.max(), pixels.max()) > self.novelty.limits).any())
        if mismatch := self.normalizer.find_mismatch(recording, None if is_anomalous else state):
            raise InputError(f"{name}: {mismatch}")
        pixels = pixels.reshape(maps.shape[1:])
        return StatePrediction(curves, maps, probabilities, state, regions, pixels, is_anomalous)


Model = ConditionModel  # the public name: `condition.Model`
