"""Serialise read-modify-write cycles on a file across threads and processes."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from undersight.core.errors import InputError

_log = logging.getLogger("undersight")
_SILENT_WAIT_SECONDS = 2.0


@contextmanager
def lock_file(path: Path, timeout: float | None = None) -> Iterator[None]:
    """Hold an exclusive lock on ``path``, which need not exist.

    The lock is the hidden file ``.NAME.lock`` beside it. The operating system releases it if the
    process dies. It is re-entrant within a thread.

    Parameters
    ----------
    timeout : seconds to wait for another holder. Default: no limit.

    Raises
    ------
    InputError : the lock was not acquired within ``timeout``.
    """
    target = path.expanduser().resolve()
    lock = FileLock(target.with_name(f".{target.name}.lock"), is_singleton=True)
    try:
        lock.acquire(_SILENT_WAIT_SECONDS if timeout is None else timeout)
    except Timeout:
        if timeout is not None:
            raise InputError(f"{path} is locked by another Undersight process") from None
        _log.warning("%s is locked by another Undersight process; waiting for it", path)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
