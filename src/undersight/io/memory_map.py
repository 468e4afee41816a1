"""Read-only memory maps, with a diagnostic for a file that is truncated while it is mapped."""

import ctypes
import os
import signal
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

_EXIT_CODE = 2  # the command's code for a rejected input
_MAX_TRACKED_FILES = 4096
_SIGACTION_BYTES = 256  # larger than struct sigaction, whose first member is the handler

_mapped_sizes: dict[Path, int] = {}


def map_file(path: Path) -> np.ndarray:
    """Map all of ``path`` as read-only uint8."""
    register_mapped_file(path)
    return np.asarray(np.memmap(path, np.uint8, "r"))


def map_array(
    path: Path, dtype: np.dtype, offset: int, shape: tuple[int, ...], is_fortran: bool = False
) -> np.ndarray:
    """Map the contiguous array at byte ``offset`` of ``path``, read-only."""
    register_mapped_file(path)
    return np.asarray(np.memmap(path, dtype, "r", offset, shape, "F" if is_fortran else "C"))


def register_mapped_file(path: Path) -> None:
    """Record the size of ``path``, so that a later SIGBUS can be attributed to its truncation."""
    _install_bus_error_handler()
    _mapped_sizes[path.absolute()] = path.stat().st_size
    if len(_mapped_sizes) > _MAX_TRACKED_FILES:
        _mapped_sizes.pop(next(iter(_mapped_sizes.copy())), None)


@cache
def _install_bus_error_handler() -> object:
    """Install the handler unless the application has one. The cache keeps the callback alive.

    A handler set with `signal.signal` never runs: it is deferred until the interpreter regains
    control, and the faulting instruction is retried forever. Windows forbids the truncation.
    """
    if sys.platform not in ("linux", "darwin"):
        return None
    libc = ctypes.CDLL(None)
    action = ctypes.create_string_buffer(_SIGACTION_BYTES)
    if libc.sigaction(signal.SIGBUS, None, action) or ctypes.c_void_p.from_buffer(action).value:
        return None

    def handle_bus_error(signal_number: int) -> None:
        for path, size in _mapped_sizes.copy().items():
            with suppress(OSError):
                if path.stat().st_size < size:
                    message = (
                        f"Error: {path} was truncated while it was being read; "
                        "wait until it is completely written, then run again\n"
                    )
                    os.write(2, os.fsencode(message))
                    os._exit(_EXIT_CODE)
        libc.signal(signal_number, None)  # another cause: restore the default action
        signal.raise_signal(signal_number)

    callback = ctypes.CFUNCTYPE(None, ctypes.c_int)(handle_bus_error)
    libc.signal(signal.SIGBUS, callback)
    return callback
