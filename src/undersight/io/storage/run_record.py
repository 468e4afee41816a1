"""The hidden record of how a result or a batch was produced: its job, options and inputs.

Paths are stored relative to the record, so that they do not depend on a working directory.
"""

import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from undersight.core.outcome import Outcome
from undersight.io.storage.serialization import to_json_value

RUN_RECORD_FILE, FORMAT = ".undersight-run.json", 1
_PATH_KEY = "$path"


@dataclass
class RunRecord:
    """One run of a registered job.

    Attributes
    ----------
    options : the options that differ from their defaults.
    outcomes : of each, only ``input``, ``output_directory`` and ``error`` are stored.
    """

    job: str
    options: Mapping[str, object]
    outcomes: list[Outcome] = field(default_factory=list)


def map_paths(value: Any, convert: Callable[[Path], object]) -> Any:
    """Apply ``convert`` to every path in nested dicts, lists and tuples."""
    if isinstance(value, Path):
        return convert(value)
    if isinstance(value, dict):
        return {key: map_paths(item, convert) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map_paths(item, convert) for item in value)
    return value


def encode_run_record(record: RunRecord, directory: Path) -> str:
    """Return the content of the record's file in ``directory``."""
    base = directory.resolve()

    def encode_path(path: Path) -> dict[str, str]:
        path = path.expanduser().absolute()
        absolute_path = path.parent.resolve() / path.name
        try:
            return {_PATH_KEY: Path(os.path.relpath(absolute_path, base)).as_posix()}
        except ValueError:  # another drive on Windows
            return {_PATH_KEY: str(absolute_path)}

    inputs = [
        {"input": outcome.input, "directory": outcome.output_directory, "error": outcome.error}
        for outcome in record.outcomes
    ]
    content = {"format": FORMAT, "job": record.job, "options": record.options, "inputs": inputs}
    return json.dumps(to_json_value(map_paths(content, encode_path)))


def read_run_record(directory: Path) -> RunRecord | None:
    """Return the record in ``directory`` with absolute paths, or None if it has no valid one."""
    base = directory.resolve()

    def decode_path(entry: dict[str, str]) -> object:
        return Path(os.path.normpath(base / entry[_PATH_KEY])) if _PATH_KEY in entry else entry

    try:
        content = json.loads((directory / RUN_RECORD_FILE).read_bytes(), object_hook=decode_path)
        if content["format"] != FORMAT:
            return None
        outcomes = [
            Outcome(entry["input"], entry["directory"], entry["error"])
            for entry in content["inputs"]
        ]
        return RunRecord(content["job"], dict(content["options"]), outcomes)
    except (OSError, ValueError, KeyError, TypeError):
        return None
