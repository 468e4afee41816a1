"""``fit`` and ``refit``: from labelled recordings to a model file and its report."""

import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from undersight.condition.model import ConditionModel, FitSettings
from undersight.condition.novelty import DEFAULT_FALSE_ALARM_RATE
from undersight.condition.preprocessing import sources
from undersight.condition.preprocessing.low_rank import LowRankRecording
from undersight.condition.preprocessing.normalizer import compute_temperatures
from undersight.condition.preprocessing.sources import ReadOptions, Source, StateExample, StrPath
from undersight.condition.regions.named_regions import (
    AUTOMATIC_REGIONS,
    NamedRegions,
    RegionSource,
    read_embedded_regions,
    read_regions,
    register_regions,
)
from undersight.condition.regions.segmentation import pair_regions_by_curve, pair_regions_by_name
from undersight.condition.selection.classifiers import SCORERS
from undersight.condition.selection.features import STILL_FEATURES
from undersight.condition.selection.presets import PRESETS, SearchPreset
from undersight.condition.storage import is_model_file, load_examples, load_model, save_model
from undersight.condition.training import dataset as datasets
from undersight.condition.training.dataset import StateDataset
from undersight.condition.training.nested_cv import ALL_ROWS, TrainingSet
from undersight.condition.training.report import build_fit_result
from undersight.core.errors import InputError, UndersightError
from undersight.core.files.atomic import check_replaceable
from undersight.core.files.locking import lock_file
from undersight.core.parallel import limit_blas_threads
from undersight.core.result import Result
from undersight.core.version import VERSION
from undersight.io.names import format_names

_MAX_SEED = 2**32 - 1
_FALSE_ALARM_RATE_RANGE = (1e-6, 0.2)


def fit(
    dataset: StateDataset,
    model_path: StrPath,
    fps: float | None = None,
    *,
    regions: RegionSource | None = None,
    normal: str | None = None,
    false_alarm_rate: float | None = None,
    preset: str | SearchPreset = "default",
    classifiers: Iterable[str] | None = None,
    time_weight: float | None = None,
    runs: bool = False,
    seed: int = 0,
    **reading: Any,
) -> Result:
    """Fit a model of a device's states, and write it to ``model_path``.

    With the normal state alone the model is healthy-only: it predicts "normal" or "anomaly".

    Parameters
    ----------
    dataset : a directory with one subdirectory per state; or a mapping from each state to its
        paths, `Recording`s, or functions that return one.
    fps : the frame rate of files without timestamps.
    regions : a label file in any format, a list of `Shape`s, or "found". Default: the components
        embedded by `handheld.track`, or else automatic segmentation.
    normal : the state without a fault, if its name does not say so.
    false_alarm_rate : for a healthy-only model, the highest fraction of healthy recordings to be
        classified as anomalies. Default: 0.01.
    preset : "default", or "paper" for the MANTRA study's settings and exhaustive search.
    classifiers : the types to try, of linear, quadratic, knn, svm, forest and network.
    time_weight : the percentage points of accuracy that 1 ms per prediction costs.
    runs : a state's subdirectories are runs of several examples, not one recording each.
    seed : the random seed.
    reading : the other options of `undersight.read`.

    Returns
    -------
    The report of the nested cross-validation.

    Raises
    ------
    InputError : an option or the data set is invalid, or ``model_path`` is another kind of file.
    """
    path = Path(model_path).expanduser()
    check_replaceable(path, is_model_file)
    if not 0 <= seed <= _MAX_SEED:
        raise InputError(f"seed must be from 0 to {_MAX_SEED}, but got {seed}")
    examples = datasets.list_examples(dataset, runs, normal)
    states = [example.state for example in examples]
    datasets.validate_states(states)
    reading = sources.build_read_options(fps, reading)
    if regions is None:
        regions = _find_embedded_regions(examples[0].source, reading)
    elif isinstance(regions, str | Path) and str(regions) == AUTOMATIC_REGIONS:
        regions = None
    settings: FitSettings = {
        "inputs": sources.select_paths([dataset, regions]),
        "preset": _resolve_preset(preset, classifiers, time_weight).to_record(),
        "normal": datasets.find_normal_state(states, normal),
        "named_regions": regions is not None,
        "seed": seed,
        "reading": reading,
        "suffix": sources.get_suffix(examples[0].source),
    }
    _set_false_alarm_rate(settings, states, false_alarm_rate)
    get_regions = (
        None if regions is None else partial(register_regions, read_regions(regions), reading)
    )
    with limit_blas_threads():
        palette = datasets.fit_dataset_palette(examples)
        compressed = datasets.read_examples(examples, palette, reading)
        training_set = TrainingSet.from_examples(compressed, palette, get_regions)
        return _train_and_save(training_set, settings, path)


def refit(
    model_path: StrPath,
    dataset: StateDataset,
    output: StrPath | None = None,
    fps: float | None = None,
    *,
    normal: str | None = None,
    runs: bool = False,
    **reading: Any,
) -> Result:
    """Add recordings to those in a model, and fit it again with its settings.

    The earlier files are not needed. A recording that the model already contains counts once,
    under its new state. Adding a second state to a healthy-only model gives a model of named
    states. Concurrent refits of one file run one after the other.

    Parameters
    ----------
    dataset, fps, normal, runs, reading : as for `fit`.
    output : where to write the new model. Default: ``model_path``.

    Returns
    -------
    The report of the nested cross-validation.

    Raises
    ------
    InputError : a recording does not match the model, or a state has too few examples.
    """
    source_path = Path(model_path).expanduser()
    path = Path(output or source_path).expanduser()
    load_model(source_path)  # report a bad path before a lock file is created beside it
    check_replaceable(path, is_model_file)
    if not (examples := datasets.list_examples(dataset, runs)):
        raise InputError(
            f"{dataset} contains no directory of a state; for individual recordings, give --state"
        )
    with lock_file(path), limit_blas_threads():
        model = load_model(source_path)
        reading = model.resolve_read_options(examples[0].source, fps, reading)
        added = _read_added_examples(model, examples, reading)
        combined, warnings = _merge_examples(load_examples(source_path), added)
        regions = NamedRegions(model.regions, model.region_names)
        training_set = TrainingSet.from_examples(
            combined,
            model.normalizer.palette,
            (lambda _: regions) if model.settings["named_regions"] else None,
            model.normalizer.view,
        )
        training_set.warnings += warnings
        if normal is None and model.settings["normal"] in training_set.states:
            normal = model.settings["normal"]
        settings = model.settings.copy()
        settings["inputs"] = sources.select_paths([dataset, source_path])
        settings["normal"] = datasets.find_normal_state(training_set.states, normal)
        rate = settings.pop("false_alarm_rate", None)
        is_healthy_only = len(training_set.states) == 1
        _set_false_alarm_rate(settings, training_set.states, rate if is_healthy_only else None)
        return _train_and_save(training_set, settings, path)


def _set_false_alarm_rate(settings: FitSettings, states: Sequence[str], rate: float | None) -> None:
    """Validate ``rate``, and store it in ``settings`` if there is a single state."""
    if len(set(states)) > 1:
        if rate is not None:
            raise InputError(
                "false_alarm_rate applies to a data set of the normal state alone, but this one "
                f"has {len(set(states))} states"
            )
        return
    if settings["normal"] is None:
        raise InputError(
            f"the only state is {states[0]!r}. If it is healthy equipment, say so with "
            f"--normal {states[0]!r}; otherwise add a directory of normal recordings"
        )
    min_rate, max_rate = _FALSE_ALARM_RATE_RANGE
    if rate is not None and not min_rate <= rate <= max_rate:
        raise InputError(
            f"false_alarm_rate must be a fraction from {min_rate:g} to {max_rate:g}, as 0.01 for "
            f"1%, but got {rate}"
        )
    settings["false_alarm_rate"] = rate or DEFAULT_FALSE_ALARM_RATE


def _find_embedded_regions(source: Source, reading: ReadOptions) -> RegionSource | None:
    """Only the output of `handheld.track` has any. Read errors are reported by the later read."""
    if sources.get_suffix(source) == ".h5":
        with suppress(UndersightError):
            return read_embedded_regions(sources.open_source(source, None, reading))
    return None


def _read_added_examples(
    model: ConditionModel, examples: Sequence[StateExample[Source]], reading: ReadOptions
) -> list[StateExample[LowRankRecording]]:
    """Read ``examples``. Reject another device, which could otherwise bias the normaliser."""
    normalizer, spellings = model.normalizer, {state.casefold(): state for state in model.states}
    examples = [replace(e, state=spellings.get(e.state.casefold(), e.state)) for e in examples]
    added = []
    for example in datasets.read_examples(examples, normalizer.palette, reading):
        recording = normalizer.convert_times(example.source)
        state = model.states.index(example.state) if example.state in model.states else None
        if mismatch := normalizer.find_mismatch(normalizer.normalize_recording(recording), state):
            raise InputError(f"{recording.name}: {mismatch}")
        added.append(replace(example, source=recording))
    return added


def _merge_examples(
    stored: Sequence[StateExample[LowRankRecording]],
    added: Sequence[StateExample[LowRankRecording]],
) -> tuple[list[StateExample[LowRankRecording]], list[str]]:
    """Return all examples without duplicates, and a warning about those that were replaced."""
    digests = {example.source.digest for example in added}
    replaced = [example.source.name for example in stored if example.source.digest in digests]
    kept = [example for example in stored if example.source.digest not in digests]
    warning = f"The model already held these, which take their new state: {format_names(replaced)}."
    return [*kept, *added], [warning] if replaced else []


def _resolve_preset(
    preset: str | SearchPreset, classifiers: Iterable[str] | None, time_weight: float | None
) -> SearchPreset:
    if isinstance(preset, str):
        if preset not in PRESETS:
            raise InputError(f"preset must be one of {', '.join(PRESETS)}, but got {preset!r}")
        preset = PRESETS[preset]
    if classifiers is not None:
        text = classifiers if isinstance(classifiers, str) else " ".join(classifiers)
        names = re.findall(r"[^\s,]+", text)
        requested = {name.lower() for name in names}
        if not requested or requested - SCORERS.keys():
            raise InputError(f"classifiers must be among {', '.join(SCORERS)}, but got {names}")
        preset = replace(preset, classifiers=tuple(kind for kind in SCORERS if kind in requested))
    if time_weight is not None:
        if not 0 <= time_weight < math.inf:
            raise InputError(f"time_weight must be 0 or more, but got {time_weight}")
        preset = replace(preset, time_weight=time_weight)
    return preset


def _remove_unavailable_candidates(preset: SearchPreset, training_set: TrainingSet) -> SearchPreset:
    """Drop the temporal features for stills, and the network if torch is not installed."""
    if training_set.normalizer.takes_stills:
        preset = replace(preset, features=STILL_FEATURES if preset.is_pruned else ("level",))
    others = tuple(kind for kind in preset.classifiers if kind != "network")
    needs_torch = len(training_set.states) > 1 and "network" in preset.classifiers
    if others and needs_torch and not find_spec("torch"):
        training_set.warnings.append(
            "The network was left out of the search, as it needs the extra `train`: "
            'python -m pip install "undersight[train]"'
        )
        preset = replace(preset, classifiers=others)
    return preset


def _train_and_save(training_set: TrainingSet, settings: FitSettings, path: Path) -> Result:
    preset = SearchPreset.from_record(settings["preset"])
    preset = _remove_unavailable_candidates(preset, training_set)
    seed, rate = settings["seed"], settings.get("false_alarm_rate")
    held_out = training_set.cross_validate(preset, seed, rate)
    normal_state = training_set.states.index(settings["normal"]) if settings["normal"] else None
    normal_rows = ALL_ROWS if normal_state is None else training_set.labels == normal_state
    normal_curves = training_set.curves[normal_rows].mean(axis=0)
    search = importance = selection = None
    if len(training_set.states) > 1:
        search, importance = training_set.build_search(ALL_ROWS, preset, seed)
        selection, ranking = search.select_classifier(), search.ranking
    else:
        peaks = compute_temperatures(normal_curves).max(axis=1)
        ranking = np.argsort(-peaks, kind="stable").tolist()
    if names := training_set.region_names:
        similar_regions = pair_regions_by_name(names)
    else:
        names = [f"region {rank + 1}" for rank in np.argsort(ranking)]
        areas = training_set.regions.sum(axis=(1, 2))
        similar_regions = pair_regions_by_curve(normal_curves, areas)
    model = ConditionModel(
        training_set.normalizer,
        training_set.states,
        normal_state,
        training_set.regions,
        names,
        similar_regions,
        selection,
        training_set.fit_novelty(ALL_ROWS, rate),
        training_set.curves,
        training_set.labels,
        held_out.folds,
        {**settings, "simulated": training_set.is_simulated, "version": VERSION},
    )
    # Saved before the report's slow trials, so that interrupting them loses no model.
    with lock_file(path):
        save_model(path, model, training_set.examples)
        model.sha256 = load_model(path).sha256
    return build_fit_result(model, path, training_set, held_out, ranking, search, importance)
