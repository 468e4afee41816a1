"""What a watcher has done with each input, kept in one small file per input."""

import hashlib
import json
import os
from dataclasses import dataclass
from pathlib import Path

from undersight.core.files.atomic import write_atomically

STATE_DIRECTORY, FORMAT = ".undersight-watch", 1


@dataclass(frozen=True, slots=True)
class InputState:
    """The last version of an input that the watcher started on.

    Attributes
    ----------
    name : the input's path, relative to the watched directory.
    result_name : the name of its result directory.
    input_key : identifies the version of the input.
    cache_key : identifies that version together with the options and the code.
    modified_ns : its modification time, which orders the summary.
    attempt_count : how often it was started without finishing; 0 once it has finished.
    """

    name: str
    result_name: str
    input_key: str
    cache_key: str | None
    modified_ns: int
    attempt_count: int = 0
    error: str | None = None


_STORED_KEYS = (
    "name",
    "result_name",
    "input_key",
    "cache_key",
    "modified_ns",
    "attempt_count",
    "error",
)


class WatchStateStore:
    """The states under an output directory. A damaged file only causes its input to be checked."""

    def __init__(self, output_directory: Path) -> None:
        self._directory = output_directory / STATE_DIRECTORY
        self.states: dict[str, InputState] = {}
        for path in self._directory.glob("*.json"):
            if path.name.startswith("."):  # a write that was interrupted
                path.unlink()
            elif state := _read_state(path):
                self.states[state.name] = state

    def save_state(self, state: InputState) -> None:
        """Store ``state`` atomically."""
        content = {"format": FORMAT} | {key: getattr(state, key) for key in _STORED_KEYS}
        with write_atomically(self._get_state_path(state.name)) as temporary_path:
            temporary_path.write_text(json.dumps(content), "ascii")
        self.states[state.name] = state

    def delete_state(self, name: str) -> None:
        """Forget the input ``name``."""
        self._get_state_path(name).unlink(missing_ok=True)
        self.states.pop(name, None)

    def get_alarm_marker(self, state: InputState) -> Path:
        """Return the file whose existence says that this version's alarm was sent."""
        return self._directory / f"{state.input_key}.alarm"

    def _get_state_path(self, name: str) -> Path:
        return self._directory / f"{hashlib.sha256(os.fsencode(name)).hexdigest()}.json"


def _read_state(path: Path) -> InputState | None:
    try:
        content = json.loads(path.read_bytes())
        is_current = content["format"] == FORMAT
        return InputState(**{key: content[key] for key in _STORED_KEYS}) if is_current else None
    except (OSError, ValueError, KeyError, TypeError):
        return None
