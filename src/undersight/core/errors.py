"""The errors that a user can act on. Any other exception that escapes is a bug."""

from os import PathLike


class UndersightError(Exception):
    """An error whose message says what was wrong and what to do instead."""


class InputError(UndersightError, ValueError):
    """An invalid argument or input file."""


class FormatError(InputError):
    """A file that is damaged, or is not what its name or header says."""

    def __init__(self, path: str | PathLike[str], problem: str, offset: int | None = None) -> None:
        super().__init__(path, problem, offset)
        self.path, self.problem, self.offset = path, problem, offset

    def __str__(self) -> str:
        location = "" if self.offset is None else f" (at byte {self.offset})"
        return f"{self.path}: {self.problem}{location}"


class LimitError(InputError):
    """An input that exceeds a documented limit."""


def format_error(error: BaseException) -> str:
    """Return a one-line message for the user about any exception."""
    if isinstance(error, UndersightError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, MemoryError):
        return "there is not enough memory; try a smaller region (--roi) or fewer methods"
    return str(error) if isinstance(error, OSError) else f"internal error in Undersight: {error!r}"
