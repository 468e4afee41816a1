"""Labelled recordings: one directory per state, or a mapping from each state to its recordings."""

import os
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from undersight.condition.preprocessing.false_colour import fit_common_palette, is_plain_image
from undersight.condition.preprocessing.low_rank import LowRankRecording, compress_recording
from undersight.condition.preprocessing.sources import (
    ReadOptions,
    Source,
    StateExample,
    StrPath,
    list_entries,
    open_source,
)
from undersight.condition.results import UNKNOWN
from undersight.core import progress
from undersight.core.errors import FormatError, InputError, LimitError
from undersight.core.recording import Recording
from undersight.io.names import format_names
from undersight.io.recordings.image_frames import sample_frame_indices
from undersight.io.recordings.loader import resolve_existing_path
from undersight.io.recordings.palettes import Palette

__all__ = ["UNKNOWN"]

MIN_EXAMPLES = 4  # per state: an inner fold must leave two, to estimate a variance
MAX_EXAMPLES, MAX_STATES = 2000, 100
_NORMAL_NAME = re.compile(
    r"[\d\W_]*(normal|healthy|ok|okay|good|reference|baseline|nominal|correct|sound|intact"
    r"|no[\W_]?(fault|defect)|fault[\W_]?free)([\W_]?(state|operation|condition))?[\W_]*",
    re.IGNORECASE,
)

StateDataset = StrPath | Mapping[str, Iterable[Source]]


def list_examples(
    dataset: StateDataset, has_runs: bool = False, normal: str | None = None
) -> list[StateExample[Source]]:
    """List the examples of ``dataset``.

    Parameters
    ----------
    has_runs : a state's subdirectories contain examples. Otherwise each is one recording.
    normal : the normal state's name. A directory without subdirectories is that state, if this
        is set or the directory's name denotes a normal state.

    Raises
    ------
    InputError : ``dataset`` is a file, or a state has no example.
    """
    if isinstance(dataset, Mapping):
        sources_by_state = {
            str(state): [value] if isinstance(value, str | os.PathLike | Recording) else list(value)
            for state, value in dataset.items()
        }
        _reject_empty_states([state for state, items in sources_by_state.items() if not items])
        return [
            StateExample(
                state,
                resolve_existing_path(source) if isinstance(source, str | os.PathLike) else source,
            )
            for state, sources in sources_by_state.items()
            for source in sources
        ]
    root = resolve_existing_path(dataset)
    if not root.is_dir():
        raise InputError(f"{root} is a file, but a data set has one directory per state")
    directories = {path.name: path for path in list_entries(root) if path.is_dir()}
    if not directories and (name := normal or find_normal_state([root.resolve().name])):
        directories = {name: root}
    _reject_empty_states([state for state, path in directories.items() if not list_entries(path)])
    examples: list[StateExample[Source]] = []
    for state, directory in directories.items():
        for path in list_entries(directory):
            if has_runs and path.is_dir():
                examples += [StateExample(state, entry, path.name) for entry in list_entries(path)]
            else:
                examples.append(StateExample(state, path))
    return examples


def _reject_empty_states(states: list[str]) -> None:
    if states:
        raise InputError(
            f"each state needs {MIN_EXAMPLES} examples, but {format_names(states)} has none"
        )


def find_normal_state(states: Iterable[str], requested: str | None = None) -> str | None:
    """Return the state named ``requested``, in any case; by default the first with a normal name.

    Raises
    ------
    InputError : ``requested`` is not one of ``states``.
    """
    states = list(dict.fromkeys(states))
    if requested is None:
        return next(filter(_NORMAL_NAME.fullmatch, states), None)
    for state in sorted(states, key=lambda state: state != requested):
        if state.casefold() == requested.casefold():
            return state
    raise InputError(
        f"normal must be one of the states ({format_names(states, 20)}), but got {requested!r}"
    )


def validate_states(states: Sequence[str]) -> None:
    """Raise `InputError` unless the examples' ``states`` are within the limits on both counts."""
    counts = Counter(states)
    if not counts:
        raise InputError(
            "the data set has no directory of a state. If it contains only recordings of healthy "
            "equipment, add --normal normal"
        )
    if len(counts) > MAX_STATES or len(states) > MAX_EXAMPLES:
        raise LimitError(
            f"{len(states):,} examples of {len(counts)} states, "
            f"but the limits are {MAX_EXAMPLES:,} and {MAX_STATES}"
        )
    if reserved := [state for state in counts if state.casefold() == UNKNOWN]:
        raise InputError(f"a state cannot be named {reserved[0]!r}: that is a reserved verdict")
    if small := [f"{state} has {count}" for state, count in counts.items() if count < MIN_EXAMPLES]:
        raise InputError(
            f"too few examples: each state needs at least {MIN_EXAMPLES}, but "
            f"{format_names(small, 20)}. A directory counts as one recording, unless it is a run "
            "of examples (--runs)"
        )


def fit_dataset_palette(examples: Sequence[StateExample[Source]]) -> Palette | None:
    """Return the common palette of the data set's false-colour images, if it has any."""
    sample = [examples[index].source for index in sample_frame_indices(len(examples), 32)]
    paths = [source for source in sample if isinstance(source, Path) and is_plain_image(source)]
    return fit_common_palette(paths)


def read_examples(
    examples: Sequence[StateExample[Source]], palette: Palette | None, reading: ReadOptions
) -> list[StateExample[LowRankRecording]]:
    """Read and compress one example at a time. An unreadable file raises `FormatError`."""
    compressed = []
    with progress.track_step("Reading", len(examples)) as advance:
        for example in examples:
            prefix = "/".join(filter(None, (example.state, example.run)))
            try:
                recording = open_source(example.source, palette, reading)
                recording = replace(recording, source=f"{prefix}/{recording.source}")
                source = compress_recording(recording)
            except FormatError as error:
                problem = f"{error.problem}. Every file in a state's directory must be a recording"
                raise FormatError(error.path, problem, error.offset) from None
            compressed.append(StateExample(example.state, source, example.run))
            advance(1)
    return compressed


def validate_comparable(recordings: Sequence[LowRankRecording]) -> None:
    """Raise `InputError`, naming the outliers, if size, kind, unit or timing differ."""
    with_unit = [recording for recording in recordings if recording.unit != "unknown"]
    _require_equal(recordings, "size", lambda r: f"{r.shape[1]}×{r.shape[0]} pixels")
    _require_equal(recordings, "kind", lambda r: "stills" if r.is_still else "several frames")
    _require_equal(with_unit, "unit", lambda r: r.unit)
    _require_equal(recordings, "timing (give --fps)", lambda r: "timed" if r.fps else "no times")


def _require_equal(
    recordings: Sequence[LowRankRecording],
    property_name: str,
    get_value: Callable[[LowRankRecording], Hashable],
) -> None:
    counts = Counter(map(get_value, recordings))
    if len(counts) > 1:
        mode, count = counts.most_common(1)[0]
        outliers = [f"{r.name} ({get_value(r)})" for r in recordings if get_value(r) != mode]
        raise InputError(
            f"the recordings differ in {property_name}: {count} agree ({mode}), "
            f"but not {format_names(outliers, 12)}"
        )
