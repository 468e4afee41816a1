"""HDF5 output whose write errors are ordinary `OSError` exceptions."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


class _DeferredErrorFile(io.FileIO):
    """Records the first write error and discards later writes.

    After a failed write, the HDF5 library fails again on every close and prints its error stack.
    """

    error: OSError | None = None

    def write(self, data: Any, /) -> int:
        remaining = view = memoryview(data).cast("B")
        try:
            while remaining and self.error is None:
                remaining = remaining[super().write(remaining) :]
        except OSError as error:
            self.error = error
        return len(view)

    def truncate(self, size: int | None = None, /) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = self.error or error
            return 0


@contextmanager
def create_hdf5_file(path: Path) -> Iterator[Any]:
    """Create ``path`` and yield it as an ``h5py.File``.

    Raises
    ------
    OSError : a write failed, for example on a full disk. It is raised when the block ends.
    """
    import h5py

    with _DeferredErrorFile(path, "w+") as stream:
        try:
            with h5py.File(stream, "w") as file:
                yield file
        except Exception:
            if stream.error is None:
                raise
        if stream.error is not None:
            raise OSError(stream.error.errno, stream.error.strerror, str(path))
