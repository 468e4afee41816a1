"""Cache what was loaded from a file until the file changes."""

from collections.abc import Callable
from functools import lru_cache, wraps
from pathlib import Path
from typing import Any, Concatenate, NamedTuple, ParamSpec, Protocol, TypeVar, cast

Arguments = ParamSpec("Arguments")
ValueT = TypeVar("ValueT")


class FileState(NamedTuple):
    """File metadata that changes with the content. A copy can keep its mtime, but not its ctime."""

    inode: int
    size: int
    mtime_ns: int
    ctime_ns: int


class _LoaderDecorator(Protocol):
    def __call__(
        self, load: Callable[Concatenate[Path, Arguments], ValueT], /
    ) -> Callable[Concatenate[Path, Arguments], ValueT]: ...


def get_file_state(path: Path) -> FileState:
    """Return the state of the file at ``path``. Raises ``OSError`` if it does not exist."""
    status = path.stat()
    return FileState(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def cache_by_file(max_size: int = 4) -> _LoaderDecorator:
    """Decorate ``load(path, *args, **kwargs)`` with an LRU cache that a change to the file expires.

    The other arguments must be hashable, and are part of the key. Exceptions are not cached. A
    missing file is passed to ``load`` uncached, so that it raises its own error.

    Parameters
    ----------
    max_size : the number of loaded values to keep.
    """

    def decorate(load: Callable[..., ValueT]) -> Callable[..., ValueT]:
        @lru_cache(max_size)
        def load_version(_version: object, path: Path, /, *args: Any, **kwargs: Any) -> ValueT:
            return load(path, *args, **kwargs)

        @wraps(load)
        def load_current(path: Path, /, *args: Any, **kwargs: Any) -> ValueT:
            try:
                version = path.resolve(), get_file_state(path)
            except OSError:
                return load(path, *args, **kwargs)
            return load_version(version, path, *args, **kwargs)

        return load_current

    return cast(_LoaderDecorator, decorate)
