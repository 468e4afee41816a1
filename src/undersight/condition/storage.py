"""The model file: a versioned ZIP of JSON and NumPy arrays. Loading it executes no code.

Format 1 has a classifier. Format 2 adds healthy-only models, whose ``choice`` is null. A model
is written in the lowest format that can represent it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from undersight.condition.model import ConditionModel
from undersight.condition.novelty import NoveltyDetector, StateStatistics
from undersight.condition.preprocessing.cycles import TimeGrid
from undersight.condition.preprocessing.low_rank import LowRankRecording
from undersight.condition.preprocessing.normalizer import RecordingNormalizer, compute_channels
from undersight.condition.preprocessing.sources import StateExample, StrPath
from undersight.condition.preprocessing.view_alignment import ReferenceView, estimate_pixel_noise
from undersight.condition.selection.classifiers import StateClassifier
from undersight.condition.selection.features import FeatureExtractor
from undersight.condition.selection.search import SelectedClassifier
from undersight.core.files.cache import cache_by_file
from undersight.core.files.fingerprint import compute_file_hash
from undersight.core.version import VERSION
from undersight.io.recordings.loader import resolve_existing_path
from undersight.io.storage.archive import ArchiveFormat, read_archive, write_archive

_FORMAT = ArchiveFormat("a model from `condition fit`", "condition-model.json", version=2)
_EXAMPLES_MEMBER = "examples.json"
_NAN_CODE = np.iinfo(np.int16).min
_MAX_QUANTIZATION_LEVEL = 4000

# For each stored class: the key in the file, and the attribute that it holds. The keys are fixed.
_ATTRIBUTES_BY_KEY: dict[type, dict[str, str]] = {
    ConditionModel: {
        "gauge": "normalizer",
        "states": "states",
        "normal": "normal_state",
        "parts": "regions",
        "part_names": "region_names",
        "similar": "similar_regions",
        "choice": "selection",
        "novelty": "novelty",
        "curves": "curves",
        "labels": "labels",
        "folds": "folds",
        "settings": "settings",
        "sha256": "sha256",
    },
    RecordingNormalizer: {
        "shape": "shape",
        "unit": "unit",
        "fps": "fps",
        "clock": "time_grid",
        "view": "view",
        "matches": "state_similarities",
        "background": "background_indices",
        "offsets": "background_offsets",
        "palette_name": "palette_name",
        "colours": "palette_colours",
    },
    TimeGrid: {"window": "window", "length": "cycle_length"},
    ReferenceView: {"pattern": "pattern", "reach": "max_shift_fraction"},
    SelectedClassifier: {
        "regions": "region_indices",
        "feature": "feature",
        "features": "extractor",
        "classifier": "classifier",
    },
    FeatureExtractor: {
        "times": "times",
        "centre": "centre",
        "basis": "basis",
        "faint": "noise_floor",
    },
    StateClassifier: {
        "kind": "kind",
        "centre": "centre",
        "scale": "scale",
        "arrays": "arrays",
        "temperature": "temperature",
    },
    NoveltyDetector: {
        "parts": "regions",
        "pixels": "pixels",
        "load_range": "max_log_load",
        "together": "correlations",
        "limits": "limits",
    },
    StateStatistics: {"mean": "mean", "deviation": "sigma"},
    LowRankRecording: {
        "name": "name",
        "shape": "shape",
        "unit": "unit",
        "fps": "fps",
        "times": "times",
        "curves": "basis",
        "layers": "layers",
        "digest": "digest",
        "pixel_size": "pixel_size",
        "simulated": "is_simulated",
        "warnings": "warnings",
    },
}
# The class of each nested object, by the class that contains it and its key there.
_NESTED_TYPES: dict[tuple[type, str], type] = {
    (ConditionModel, "gauge"): RecordingNormalizer,
    (ConditionModel, "choice"): SelectedClassifier,
    (ConditionModel, "novelty"): NoveltyDetector,
    (RecordingNormalizer, "clock"): TimeGrid,
    (RecordingNormalizer, "view"): ReferenceView,
    (SelectedClassifier, "features"): FeatureExtractor,
    (SelectedClassifier, "classifier"): StateClassifier,
    (NoveltyDetector, "parts"): StateStatistics,
    (NoveltyDetector, "pixels"): StateStatistics,
}


class _ExampleRecord(TypedDict):
    """An entry of examples.json. Each layer is ``int16 codes * steps + lows``."""

    state: str
    run: str | None
    clip: object
    steps: list[float]
    lows: list[float]


def save_model(
    path: Path, model: ConditionModel, examples: Sequence[StateExample[LowRankRecording]]
) -> None:
    """Write ``model`` atomically, with the ``examples`` that a refit needs."""
    archive_format = _FORMAT if model.is_healthy_only else replace(_FORMAT, version=1)
    index = {"made_by": VERSION, "model": _encode_object(model)}
    with write_archive(path, archive_format, index) as archive:
        archive.write_json(_EXAMPLES_MEMBER, [_encode_example(example) for example in examples])


def load_model(model: StrPath | ConditionModel) -> ConditionModel:
    """Load the model that `fit` wrote. It is cached until the file changes.

    Parameters
    ----------
    model : the file's path. A loaded model is returned unchanged.

    Raises
    ------
    FormatError : the file is damaged, of another type, or of a newer format.
    """
    if isinstance(model, ConditionModel):
        return model
    return _read_model(resolve_existing_path(model))


@cache_by_file(max_size=4)
def _read_model(path: Path) -> ConditionModel:
    with read_archive(path, _FORMAT) as archive:
        model: ConditionModel = _decode_object(ConditionModel, archive.read_index()["model"])
        # A trial prediction checks that the array shapes are consistent.
        state = int(model.compute_probabilities(model.curves[0]).argmax())
        values = compute_channels(model.curves[0])
        maps = np.zeros((len(values), *model.normalizer.view.pattern.shape))
        model.novelty.is_anomalous(values, maps, state)
    model.sha256 = compute_file_hash(path)
    return model


def is_model_file(path: Path) -> bool:
    """Return True for a condition model, and raise `FormatError` for any other file."""
    with read_archive(path, _FORMAT):
        return True


def load_examples(path: Path) -> list[StateExample[LowRankRecording]]:
    """Return the examples that the model at ``path`` was fitted to."""
    with read_archive(path, _FORMAT) as archive:
        return [_decode_example(record) for record in archive.read_json(_EXAMPLES_MEMBER)]


def _encode_object(value: object) -> object:
    if (attributes := _ATTRIBUTES_BY_KEY.get(type(value))) is None:
        return value
    return {key: _encode_object(getattr(value, name)) for key, name in attributes.items()}


def _decode_object(object_type: type | None, record: Any) -> Any:
    """Invert `_encode_object`. The classes come from the tables above, never from the file."""
    if object_type is None or (record is None and object_type is SelectedClassifier):
        return record
    arguments: Mapping[str, object] = {
        name: _decode_object(_NESTED_TYPES.get((object_type, key)), record[key])
        for key, name in _ATTRIBUTES_BY_KEY[object_type].items()
    }
    return object_type(**arguments)


def _encode_example(example: StateExample[LowRankRecording]) -> _ExampleRecord:
    """Quantise the layers to about their noise level, which compresses them tenfold."""
    layers = example.source.layers
    steps = np.array([estimate_pixel_noise(layer) for layer in layers]) * 2
    steps[0] /= 4
    offsets = np.nan_to_num(np.nanmedian(layers[:, ::4, ::4].reshape(len(layers), -1), axis=1))
    layers = layers - offsets[:, None, None]
    min_steps = np.nanmax(np.abs(layers), axis=(1, 2)) / _MAX_QUANTIZATION_LEVEL + 1e-30
    steps = np.maximum(steps, min_steps)
    codes = np.nan_to_num(np.rint(layers / steps[:, None, None]), nan=_NAN_CODE).astype(np.int16)
    return {
        "state": example.state,
        "run": example.run,
        "clip": _encode_object(replace(example.source, layers=codes)),
        "steps": steps.tolist(),
        "lows": offsets.tolist(),
    }


def _decode_example(record: _ExampleRecord) -> StateExample[LowRankRecording]:
    recording: LowRankRecording = _decode_object(LowRankRecording, record["clip"])
    steps, offsets = (
        np.array(values)[:, None, None] for values in (record["steps"], record["lows"])
    )
    layers = np.where(recording.layers == _NAN_CODE, np.nan, recording.layers * steps + offsets)
    rows, columns = recording.shape
    recording = replace(recording, layers=layers.astype(np.float32), shape=(rows, columns))
    return StateExample(record["state"], recording, record["run"])
