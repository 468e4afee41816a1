"""Atomic file writes."""

import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from undersight.core.errors import InputError, UndersightError


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path beside ``path``, which replaces it if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".partial-{secrets.token_hex(4)}{path.suffix}")
    try:
        yield temporary_path
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def check_replaceable(path: Path, is_replaceable: Callable[[Path], object]) -> None:
    """Raise ``InputError`` if ``path`` cannot be written, or is a file of another type.

    ``is_replaceable`` returns whether an existing file may be replaced. Raising an
    ``UndersightError`` means no.
    """
    if path.is_dir():
        raise InputError(f"output: {path} is a directory, but the output is a file")
    ancestor = next(directory for directory in path.absolute().parents if directory.exists())
    if not ancestor.is_dir():
        raise InputError(f"output: {ancestor} is a file, so {path} cannot be written")
    if not os.access(ancestor, os.W_OK):
        raise InputError(f"output: no permission to write in {ancestor}")
    if not path.exists() or not path.stat().st_size:
        return
    with suppress(UndersightError):
        if is_replaceable(path):
            return
    raise InputError(
        f"output: {path} exists and is another kind of file; move it or choose another name"
    )
