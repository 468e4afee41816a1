"""The few results that are open at a time, each with its review and its recording."""

import threading
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field
from math import isclose
from pathlib import Path
from typing import TypeVar

from undersight.core.errors import InputError
from undersight.core.files.cache import FileState, get_file_state
from undersight.core.files.locking import lock_file
from undersight.core.job_options import RecordingOptions
from undersight.core.result import Result
from undersight.io import read
from undersight.io.storage.inputs import find_input
from undersight.io.storage.output_directory import recover_interrupted_writes
from undersight.io.storage.results import FINDINGS_FILE, load
from undersight.jobs.review import apply_review
from undersight.review.storage import REVIEW_FILE, Review, read_review, write_review
from undersight.web.frame_renderer import RecordingViewer
from undersight.web.workspace import Workspace

MAX_OPEN_RESULTS = 10
ValueT = TypeVar("ValueT")


@dataclass(eq=False)
class OpenResult:
    """A loaded result.

    Attributes
    ----------
    result : as the job produced it.
    input : None if it is missing, has changed, or is outside the served directory.
    version : changes when the result is replaced.
    input_state : of ``input`` when the result was opened.
    """

    directory: Path
    result: Result
    input: Path | None
    version: int
    input_state: FileState | None
    _viewer: RecordingViewer | None = None
    _reviewed: tuple[FileState | None, Result] | None = None
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def read_review(self) -> Review:
        """Return the stored review."""
        return read_review(self.directory, self.result)

    def get_reviewed_result(self) -> Result:
        """Return the result with its current review applied."""
        state, cached = _find_file_state(self.directory / REVIEW_FILE), self._reviewed
        if cached is None or cached[0] != state:
            cached = self._reviewed = state, apply_review(self.result, self.read_review())
        return cached[1]

    def update_review(self, modify: Callable[[Review], ValueT]) -> ValueT:
        """Modify the stored review under a lock, so that concurrent changes are all kept."""
        with lock_file(self.directory / REVIEW_FILE):
            review = self.read_review()
            value = modify(review)
            write_review(self.directory, review)
            self._reviewed = None
            return value

    def get_viewer(self) -> RecordingViewer:
        """Return the input's frames. Raises ``InputError`` if they are not available."""
        with self._lock:
            self._viewer = self._viewer or self._open_viewer()
            return self._viewer

    def close(self) -> None:
        """Stop any background decoding."""
        if self._viewer:
            self._viewer.close()

    def _open_viewer(self) -> RecordingViewer:
        if self.input is None:
            raise InputError(f"{self.result.source} has changed, or is not in the served directory")
        reading = {name: self.result.settings.get(name) for name in RecordingOptions.model_fields}
        fps = reading.pop("fps")
        recording = read(self.input, **reading)
        if isinstance(fps, int | float) and not isclose(fps, recording.fps or 0, rel_tol=1e-6):
            recording = recording.with_scale(fps)
        if recording.frames.shape[1:] != self.result.labels.shape:
            raise InputError(f"{self.result.source} differs in size from this result")
        return RecordingViewer(recording, self.result.labels)


class ResultCache:
    """A thread-safe LRU cache of open results."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._results: OrderedDict[Path, OpenResult] = OrderedDict()
        self._load_lock, self._index_lock = threading.Lock(), threading.Lock()

    def open_result(self, client_path: str) -> OpenResult:
        """Return the result in a directory. It is reloaded after a change to it or its input."""
        directory = self._workspace.resolve_existing_path(client_path)
        recover_interrupted_writes(directory)
        if not (directory / FINDINGS_FILE).is_file():
            raise InputError(f"{client_path} is not a result: it has no {FINDINGS_FILE}")
        version = (directory / FINDINGS_FILE).stat().st_mtime_ns
        if cached := self._get_cached(directory, version):
            return cached
        with self._load_lock:  # so that ten clients do not load ten copies
            return self._get_cached(directory, version) or self._load_result(client_path, version)

    def _get_cached(self, directory: Path, version: int) -> OpenResult | None:
        with self._index_lock:
            cached = self._results.get(directory)
            if not cached or cached.version != version:
                return None
            if cached.input_state != _find_file_state(cached.input):
                return None
            self._results.move_to_end(directory)
            return cached

    def _load_result(self, client_path: str, version: int) -> OpenResult:
        directory = self._workspace.resolve_readable_path(client_path)
        result = load(directory)
        input_name = self._workspace.find_client_path(find_input(directory, result))
        input_path = None if input_name is None else self._workspace.resolve_path(input_name)
        opened = OpenResult(directory, result, input_path, version, _find_file_state(input_path))
        with self._index_lock:
            if stale := self._results.pop(directory, None):
                stale.close()
            self._results[directory] = opened
            if len(self._results) > MAX_OPEN_RESULTS:
                self._results.popitem(last=False)[1].close()
        return opened


def _find_file_state(path: Path | None) -> FileState | None:
    try:
        return get_file_state(path) if path else None
    except OSError:
        return None
