"""The served directory. Every path from a client is validated here, and stays inside it."""

import os
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path, PureWindowsPath

from pydantic import BaseModel

from undersight.core.errors import InputError
from undersight.io.names import make_natural_sort_key
from undersight.io.recordings.frame_files import IGNORED_FILES
from undersight.io.storage.results import FINDINGS_FILE
from undersight.web.errors import WebError

RESULTS_DIRECTORY, UPLOADS_DIRECTORY = "undersight-results", "undersight-uploads"
DEFAULT_LIBRARY = f"{RESULTS_DIRECTORY}/oddy.library"
MAX_LISTED_ENTRIES = 2000


class DirectoryEntry(BaseModel):
    """A file or a directory. ``size`` is in bytes."""

    name: str
    path: str
    is_folder: bool
    is_result: bool
    size: int | None


class DirectoryListing(BaseModel):
    """A directory's first entries, subdirectories first, and their total number."""

    path: str
    entries: list[DirectoryEntry]
    total: int


@dataclass
class Workspace:
    """Converts between paths on disk and clients' paths, which are relative to ``root``."""

    root: Path

    def __post_init__(self) -> None:
        if not self.root.expanduser().is_dir():
            raise InputError(f"directory: there is no directory {self.root}")
        self.root = self.root.expanduser().resolve()

    def resolve_path(self, client_path: str) -> Path:
        """Return the path on disk, which need not exist. Raises 403 if it is hidden or outside."""
        parsed = PureWindowsPath(client_path)  # splits at both slashes, and recognises drives
        is_hidden = any(part.startswith(".") for part in parsed.parts)
        path = self.root / client_path
        if parsed.anchor or is_hidden or "\0" in client_path or not self.contains_path(path):
            message = f"{client_path!r} is hidden or outside the served directory"
            raise WebError(HTTPStatus.FORBIDDEN, message)
        return path

    def resolve_existing_path(self, client_path: str) -> Path:
        """Like `resolve_path`, but raises 404 unless it is a file or a directory."""
        path = self.resolve_path(client_path)
        if not (os.path.isfile(path) or os.path.isdir(path)):  # noqa: PTH112, PTH113 (never raise)
            raise WebError(HTTPStatus.NOT_FOUND, f"{client_path}: no such file or directory")
        return path

    def resolve_readable_path(self, client_path: str) -> Path:
        """Like `resolve_existing_path`, for a path that is read recursively: checks its links."""
        path = self.resolve_existing_path(client_path)
        for parent, directory_names, file_names in os.walk(path):
            for entry in (Path(parent, name) for name in directory_names + file_names):
                if entry.is_symlink() and (entry.is_dir() or not self.contains_path(entry)):
                    raise WebError(
                        HTTPStatus.FORBIDDEN,
                        f"{self.to_client_path(entry)} is a link to a directory, "
                        "or out of the served directory",
                    )
        return path

    def contains_path(self, path: Path) -> bool:
        """Whether ``path`` is inside the served directory, after following links."""
        return Path(os.path.realpath(path)).is_relative_to(self.root)

    def to_client_path(self, path: Path) -> str:
        """Return ``path``, which must be below ``root``, as clients write it."""
        return path.relative_to(self.root).as_posix()

    def find_client_path(self, path: Path | None) -> str | None:
        """Return the client's path to a readable file that a result names, or None."""
        if path is None or not self.contains_path(path):
            return None
        client_path = self.to_client_path(path.resolve())
        try:
            self.resolve_readable_path(client_path)
        except InputError:
            return None
        return client_path

    def list_directory(self, client_path: str) -> DirectoryListing:
        """Return the entries of a directory that clients may access."""
        directory = self.resolve_existing_path(client_path)
        if not directory.is_dir():
            raise InputError(f"{client_path} is a file, not a directory")
        with os.scandir(directory) as all_entries:
            entries = [
                entry
                for entry in all_entries
                if not IGNORED_FILES.fullmatch(entry.name)
                and entry.name.isprintable()
                and (not entry.is_symlink() or self.contains_path(Path(entry)))
                and (entry.is_dir() or entry.is_file())
            ]
        entries.sort(key=lambda entry: (not entry.is_dir(), make_natural_sort_key(entry.name)))
        listed_entries = [
            DirectoryEntry(
                name=entry.name,
                path=self.to_client_path(Path(entry)),
                is_folder=entry.is_dir(),
                is_result=entry.is_dir() and os.path.isfile(Path(entry, FINDINGS_FILE)),  # noqa: PTH113
                size=None if entry.is_dir() else entry.stat().st_size,
            )
            for entry in entries[:MAX_LISTED_ENTRIES]
        ]
        return DirectoryListing(path=client_path, entries=listed_entries, total=len(entries))
