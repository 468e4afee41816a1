"""The error for an optional dependency that is not installed."""

from collections.abc import Iterator
from contextlib import contextmanager

from undersight.core.errors import UndersightError


class MissingExtraError(UndersightError, ImportError):
    """A package of the extra ``train`` or ``cluster`` is not installed."""


@contextmanager
def require_extra(extra: str, purpose: str) -> Iterator[None]:
    """Turn a failed import inside the block into a message with the install command."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"{purpose} needs {error.name}, which is not installed. Run: python -m pip install "
            f'"undersight[{extra}]" (or in a clone: python bootstrap.py install)'
        ) from None
