"""Detect the entries of a directory that are new or changed, once they are completely written."""

import logging
import os
import re
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import watchfiles

from undersight.batch.cache_keys import compute_input_key
from undersight.io.names import make_natural_sort_key
from undersight.io.recordings.frame_files import IGNORED_FILES

_TEMPORARY_NAMES = re.compile(r".*(\.(te?mp|part|partial|filepart|crdownload|lock)|~)", re.I)
_NETWORK_TYPES = ("nfs", "cifs", "smb")
_ERROR_SHARING_VIOLATION = 32

_log = logging.getLogger("undersight")


@dataclass(frozen=True)
class ArrivalTiming:
    """The intervals of `ArrivalMonitor`, in seconds.

    Attributes
    ----------
    file_settle : how long a closed file must be unchanged.
    directory_settle : the same for a directory, whose writer closes each frame, and an empty file.
    poll : the longest wait for a notification.
    min_rescan : between full scans, which find the changes that a network share does not report.
    max_scan_fraction : of all time; large directories are scanned less often.
    """

    file_settle: float = 0.5
    directory_settle: float = 5.0
    poll: float = 0.05
    min_rescan: float = 2.0
    max_scan_fraction: float = 0.05


class ArrivalMonitor:
    """Tracks the top-level entries of ``directory``, except those that ``is_excluded`` selects."""

    def __init__(
        self, directory: Path, timing: ArrivalTiming, is_excluded: Callable[[Path], bool]
    ) -> None:
        self._directory, self._timing, self._is_excluded = directory, timing, is_excluded
        self._input_keys: dict[str, str] = {}  # the last observed state, by name
        self._deadlines: dict[str, float] = {}  # when each unprocessed entry will have settled
        self._next_scan_time = 0.0
        self._is_available = True

    @property
    def has_pending_entries(self) -> bool:
        """Whether an entry is waiting to settle or to be taken."""
        return bool(self._deadlines)

    def poll_changes(self, stop: threading.Event) -> Iterator[None]:
        """Update the entries, and yield after each update, until ``stop`` is set."""
        for changed_names in self._watch_names(stop):
            if changed_names is None or time.monotonic() >= self._next_scan_time:
                self._scan_directory()
            for name in changed_names or ():
                self._update_entry(name)
            yield

    def pop_complete_entries(self) -> Iterator[Path]:
        """Yield each entry that has settled and is closed. It is not yielded again unchanged."""
        now = time.monotonic()
        for name in [name for name, deadline in self._deadlines.items() if deadline <= now]:
            if self._update_entry(name):
                continue
            if is_open_for_writing(path := self._directory / name):
                self._deadlines[name] = now + self._timing.poll
            else:
                del self._deadlines[name]
                yield path

    def reset_entry(self, path: Path) -> None:
        """Treat ``path`` as new when it is next observed."""
        self._input_keys.pop(path.name, None)
        self._update_entry(path.name)

    def _update_entry(self, name: str) -> bool:
        """Observe one entry. Returns whether it has changed or disappeared."""
        path = self._directory / name
        if IGNORED_FILES.fullmatch(name) or _TEMPORARY_NAMES.fullmatch(name):
            return True
        try:
            is_directory, size = path.is_dir(), path.stat().st_size
            is_input = (is_directory or path.is_file()) and not self._is_excluded(path)
        except OSError:
            is_input = False
        if not is_input:
            self._input_keys.pop(name, None)
            self._deadlines.pop(name, None)
            return True
        input_key = compute_input_key([path])
        if self._input_keys.get(name) == input_key:
            return False
        timing = self._timing
        settle = timing.directory_settle if is_directory or not size else timing.file_settle
        self._input_keys[name], self._deadlines[name] = input_key, time.monotonic() + settle
        return True

    def _scan_directory(self) -> None:
        start_time = time.monotonic()
        try:
            names = {path.name for path in self._directory.iterdir()}
        except OSError as error:
            if self._is_available:
                _log.warning("%s: %s; waiting for it to return", self._directory, error.strerror)
            names, self._is_available = set(), False
        else:
            self._is_available = True
        for name in sorted(names | self._input_keys.keys(), key=make_natural_sort_key):
            self._update_entry(name)
        interval = (time.monotonic() - start_time) / self._timing.max_scan_fraction
        self._next_scan_time = start_time + max(interval, self._timing.min_rescan)

    def _watch_names(self, stop: threading.Event) -> Iterator[set[str] | None]:
        """Yield the names that have changed, or None where notifications may have been missed."""
        poll_ms = round(1000 * self._timing.poll)
        while not stop.is_set():
            try:
                root = self._directory.resolve(strict=True)
                inode = root.stat().st_ino
                notifications = watchfiles.watch(
                    root,
                    watch_filter=None,
                    debounce=poll_ms,
                    step=poll_ms // 2,
                    rust_timeout=poll_ms,
                    yield_on_timeout=True,
                    stop_event=stop,
                    ignore_permission_denied=True,
                )
                for index, changes in enumerate(notifications):
                    paths = {Path(path).relative_to(root) for _, path in changes}
                    yield {path.parts[0] for path in paths if path.parts} if index else None
                    is_deleted = (watchfiles.Change.deleted, str(root)) in changes
                    if is_deleted or self._directory.stat().st_ino != inode:
                        break
            except (OSError, RuntimeError, ValueError):  # it is missing, or cannot be watched
                yield None
                stop.wait(self._timing.file_settle)


def is_open_for_writing(path: Path) -> bool:
    """Return whether a process is known to have the file, or one in the directory, open to write.

    Linux reports this for local files of the same user, and Windows for all files.
    """
    if path.is_dir():
        files = (Path(parent, name) for parent, _, names in os.walk(path) for name in names)
        return any(map(is_open_for_writing, files))
    try:
        if sys.platform == "linux" and path.is_file():
            import fcntl

            with path.open("rb") as file:
                # If a writer breaks the lease, the default SIGIO would terminate this process.
                fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
                fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        elif sys.platform == "win32":
            path.rename(path)
    except OSError as error:
        is_sharing_violation = getattr(error, "winerror", None) == _ERROR_SHARING_VIOLATION
        # NFS and SMB also refuse a lease when the client holds no delegation for the file.
        return is_sharing_violation or (isinstance(error, BlockingIOError) and _is_local(path))
    return False


def _is_local(path: Path) -> bool:
    """Whether ``path`` is on a file system without a server, according to Linux's mount table."""
    try:
        device = path.stat().st_dev
        mounts = Path("/proc/self/mountinfo").read_text("utf-8", "replace").splitlines()
    except OSError:
        return False
    device_field = f"{os.major(device)}:{os.minor(device)}"
    return not any(
        mount.split()[2] == device_field and mount.partition(" - ")[2].startswith(_NETWORK_TYPES)
        for mount in mounts
    )
