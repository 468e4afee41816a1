"""Cache keys: hashes that change with a job's input files, options or code."""

import hashlib
import inspect
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from types import FunctionType

import numpy as np
from pydantic import BaseModel

from undersight.core.files.cache import get_file_state
from undersight.core.files.fingerprint import compute_file_hash

_PACKAGE_DIRECTORY = Path(__file__).parents[1]


def compute_job_key(job: Callable[..., object]) -> str | None:
    """Return the key of a function or a ``partial`` of one, or None if it may have hidden state."""
    try:
        return _compute_hash([_get_package_hash(), _describe_value(job)])
    except TypeError:
        return None


def compute_task_key(job_key: str | None, inputs: Sequence[Path]) -> str | None:
    """Return the key of the job with ``job_key`` on ``inputs``."""
    return job_key and _compute_hash([job_key, compute_input_key(inputs)])


def compute_input_key(inputs: Sequence[Path]) -> str:
    """Return a hash of the location, size and timestamps of ``inputs`` and the files in them."""
    return _compute_hash(_describe_value(list(inputs)))


def compute_package_hash(directory: Path) -> str:
    """Hash the content of the code, models and templates in ``directory``.

    The version number is not enough: an install from git keeps it while they change.
    """
    files = (path for path in sorted(directory.rglob("*")) if path.suffix != ".pyc")
    return _compute_hash(
        [
            (path.relative_to(directory).as_posix(), compute_file_hash(path))
            for path in files
            if "__pycache__" not in path.parts and path.is_file()
        ]
    )


@cache
def _get_package_hash() -> str:
    return compute_package_hash(_PACKAGE_DIRECTORY)


def _describe_value(value: object) -> object:
    """Return plain data that changes with ``value``. Raises ``TypeError`` if there is none."""
    if isinstance(value, Path):
        return [os.path.realpath(value.expanduser()), _list_file_states(value.expanduser())]
    if isinstance(value, np.ndarray):
        return [value.shape, value.dtype.str, hashlib.sha256(value.tobytes()).hexdigest()]
    if isinstance(value, dict | BaseModel):
        return sorted((str(key), _describe_value(item)) for key, item in dict(value).items())
    if isinstance(value, list | tuple):
        return [_describe_value(item) for item in value]
    if isinstance(value, partial):
        return _describe_value([value.func, value.args, value.keywords])
    if isinstance(value, FunctionType) and "<" not in value.__qualname__:  # no closure or lambda
        return [value.__module__, value.__qualname__, _compute_source_hash(value)]
    if isinstance(value, str | int | float | None):
        return value
    raise TypeError(type(value))


def _compute_source_hash(function: FunctionType) -> str:
    """Hash the file that defines a user's function; without one, as in a notebook, its source."""
    try:
        return compute_file_hash(Path(function.__code__.co_filename))
    except OSError:
        with suppress(OSError):
            return _compute_hash(inspect.getsource(function))
        return _compute_hash([function.__code__.co_code, function.__code__.co_consts])


def _list_file_states(path: Path) -> list[tuple[str, int, int, int]]:
    files = [Path(parent, name) for parent, _, names in os.walk(path) for name in names] or [path]
    states = []
    for file in sorted(files):
        with suppress(OSError, ValueError):
            state = get_file_state(file)
            states.append((file.name, state.size, state.mtime_ns, state.ctime_ns))
    return states


def _compute_hash(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()
