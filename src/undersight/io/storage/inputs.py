"""Find the files that a stored result was computed from."""

import os
from pathlib import Path

from undersight.core.files.fingerprint import compute_fingerprint
from undersight.core.result import Result
from undersight.io.storage.results import FINDINGS_FILE


def find_input(directory: Path, result: Result) -> Path | None:
    """Return the first input of the result in ``directory``.

    Returns
    -------
    None if it has moved or its content has changed. A result without a fingerprint identifies its
    input by name, and gives None if files of different content have that name.
    """
    if result.input_path is None:
        return None
    return select_input(result, list_candidate_paths(directory, result.input_path))


def find_file(directory: Path, name: str) -> Path | None:
    """Return a file that the settings of the result in ``directory`` name, if it is unambiguous."""
    return _select_unique(list_candidate_paths(directory, Path(name)))


def list_candidate_paths(directory: Path, path: Path) -> list[Path]:
    """Return the existing files that ``path`` may have meant when ``directory`` was written.

    A relative path starts at the command's working directory, which is usually above its output.
    """
    paths = (base / path.expanduser() for base in (*directory.absolute().parents, Path()))
    existing = (path for path in paths if os.path.exists(path))  # noqa: PTH110 (never raises)
    unique_paths: dict[str, Path] = {}
    for candidate in existing:
        unique_paths.setdefault(os.path.realpath(candidate), candidate)
    return list(unique_paths.values())


def select_input(result: Result, candidates: list[Path]) -> Path | None:
    """Return the one of ``candidates`` that is the input of ``result``, or None."""
    if not result.input_fingerprint:
        return _select_unique(candidates)
    matches = (path for path in candidates if compute_fingerprint(path) == result.input_fingerprint)
    return next(matches, None)


def get_input_fingerprint(directory: Path, result: Result) -> str | None:
    """Return the fingerprint that the input had when the result was computed, if it is known."""
    if result.input_fingerprint:
        return result.input_fingerprint
    path, findings_file = find_input(directory, result), directory / FINDINGS_FILE
    if path is None:
        return None
    is_modified = findings_file.exists() and path.stat().st_ctime > findings_file.stat().st_mtime
    return None if is_modified else compute_fingerprint(path)


def _select_unique(candidates: list[Path]) -> Path | None:
    if len(candidates) > 1 and len(set(map(compute_fingerprint, candidates))) > 1:
        return None
    return next(iter(candidates), None)
