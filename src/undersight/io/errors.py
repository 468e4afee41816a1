"""Translation of library exceptions into the project's errors."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from undersight.core.errors import FormatError, UndersightError


@contextmanager
def translate_decode_errors(path: Path, kind: str) -> Iterator[None]:
    """Re-raise a library's exception as a `FormatError` that names ``path`` and ``kind``."""
    try:
        yield
    except (UndersightError, MemoryError):
        raise
    except Exception as error:  # each library has its own exception types for corrupt data
        reason = " ".join(str(error).split())
        raise FormatError(path, f"damaged or truncated {kind} file: {reason}") from error


def get_internal_dataset(path: Path, dataset: Any) -> Any:
    """Return an HDF5 ``dataset`` of the file ``path``.

    Raises
    ------
    FormatError : its values are in other files, which could be any file on this machine.
    """
    if dataset.external or dataset.is_virtual or Path(dataset.file.filename) != path:
        raise FormatError(path, f"{dataset.name} points to other files; store the data in this one")
    return dataset
