"""The hidden file that marks a result of a batch as complete, and summarises it."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

from undersight.core.outcome import Outcome
from undersight.io.storage.migration import infer_status
from undersight.io.storage.serialization import to_json_value

COMPLETION_RECORD_FILE, FORMAT = ".undersight-receipt.json", 1
_OUTCOME_KEYS = ("source", "verdict", "headline", "severity", "findings", "warnings", "details")


@dataclass
class CompletionRecord:
    """What a rerun and a summary need, without loading the result.

    Attributes
    ----------
    cache_key : identifies the input, options and code; None if they cannot be identified.
    input_ids : from `get_input_ids`.
    thumbnail : a data URL.
    """

    cache_key: str | None
    input_ids: list[str]
    thumbnail: str | None
    outcome: Outcome


def get_input_ids(path: Path) -> list[str]:
    """Return two identifiers of an input: its real path, and metadata that survives a move."""
    real_path = Path(os.path.realpath(path.expanduser()))
    try:
        status = real_path.stat()
    except OSError:
        return [str(real_path)]
    return [str(real_path), f"{real_path.name} {status.st_size} {status.st_mtime_ns}"]


def write_completion_record(record: CompletionRecord, directory: Path) -> None:
    """Write ``record`` into the staging directory of its result."""
    content = {
        "format": FORMAT,
        "stamp": record.cache_key,
        "owner": record.input_ids,
        "thumbnail": record.thumbnail,
        **{key: getattr(record.outcome, key) for key in (*_OUTCOME_KEYS, "status", "disposition")},
    }
    (directory / COMPLETION_RECORD_FILE).write_text(json.dumps(to_json_value(content)), "ascii")


def read_completion_record(directory: Path) -> CompletionRecord | None:
    """Return None if the record is absent, damaged or of another format. That costs a rerun."""
    try:
        content = json.loads((directory / COMPLETION_RECORD_FILE).read_bytes())
        if content["format"] != FORMAT:
            return None
        input_ids = list(content["owner"])
        outcome = Outcome(
            Path(input_ids[0]),
            directory,
            status=content["status"]
            if "status" in content
            else infer_status(content["verdict"], content["severity"], content["details"]),
            disposition=content.get("disposition"),
            **{key: content[key] for key in _OUTCOME_KEYS},
        )
        return CompletionRecord(content["stamp"], input_ids, content["thumbnail"], outcome)
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return None
