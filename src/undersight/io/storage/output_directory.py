"""Replace a set of files in a directory as one transaction, and never a foreign file.

A hidden manifest in the directory holds the hash of each file that was written. It distinguishes
unmodified files, which are replaced, from edited ones, which are renamed, and foreign ones, which
are an error. Each ``kind`` of output has its own manifest, so that several can share a directory.

The new files are written into a locked staging directory. Once they are complete, a commit marker
is added and the renames begin. If the process is killed, the next one deletes a staging directory
without the marker, and completes the renames of one that has it.
"""

import json
import logging
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path

from undersight.core.errors import InputError
from undersight.core.files.fingerprint import compute_file_hash
from undersight.io.storage.versioning import check_format

FORMAT = 1
_STAGING_PREFIX = ".partial-"
_COMMIT_PREFIX = "commit-"

Rename = tuple[Path, Path]  # source, target

_log = logging.getLogger("undersight")
_active_staging_names: set[str] = set()  # the lock is re-entrant, so it excludes only other threads


def check_output_directory(
    directory: Path, kind: str, names: Iterable[str], inputs: Iterable[Path] = ()
) -> None:
    """Check that the files ``names`` can be written into ``directory``.

    Raises
    ------
    InputError : it is not writable, or writing would change one of ``inputs`` or a foreign file.
    """
    ancestor = next(path for path in (directory, *directory.absolute().parents) if path.exists())
    if not ancestor.is_dir():
        raise InputError(f"output: {ancestor} is a file, but the output must be a directory")
    if not os.access(ancestor, os.W_OK):
        raise InputError(f"output: no permission to write in {ancestor}")
    if not directory.exists():
        return
    recover_interrupted_writes(directory)
    managed_files = _list_managed_files(_get_manifest_path(directory, kind))
    affected_ids = {
        _get_file_id(path) for path in (directory, *(directory / name for name in managed_files))
    }
    for path in map(Path.expanduser, inputs):
        if path.exists() and _get_file_id(path) in affected_ids:
            raise InputError(
                f"output: writing to {directory} would change the input {path}; "
                "choose another directory"
            )
    for name in names:
        if name not in managed_files and os.path.lexists(directory / name):
            raise InputError(
                f"output: {directory / name} is in the way, and is not from an earlier result; "
                "move it or choose another directory"
            )


@contextmanager
def replace_output_files(directory: Path, kind: str = "files") -> Iterator[Path]:
    """Yield an empty directory. If the block succeeds, its files replace those of this ``kind``."""
    check_output_directory(directory, kind, ())
    is_new_directory = not directory.exists()
    staging = directory / f"{_STAGING_PREFIX}{secrets.token_hex(4)}"
    new_files, commit_marker = staging / "new", staging / f"{_COMMIT_PREFIX}{kind}"
    started_renames: list[Rename] = []
    _active_staging_names.add(staging.name)
    try:
        with _lock_staging(staging, timeout=None):
            new_files.mkdir(parents=True)
            (staging / "old").mkdir()
            yield new_files
            hashes = {path.name: compute_file_hash(path) for path in sorted(new_files.iterdir())}
            check_output_directory(directory, kind, hashes)
            manifest = json.dumps({"format": FORMAT, "files": hashes})
            _get_manifest_path(new_files, kind).write_text(manifest, "utf-8")
            try:
                commit_marker.touch()
                _rename_files(_plan_renames(staging, kind), started_renames)
            except BaseException:
                for source, target in reversed(started_renames):
                    if not os.path.lexists(source):
                        target.rename(source)
                commit_marker.unlink(missing_ok=True)
                raise
            commit_marker.unlink()
    finally:
        _active_staging_names.discard(staging.name)
        if not commit_marker.exists():  # otherwise the rollback failed, and recovery needs it
            shutil.rmtree(staging, ignore_errors=True)
            if is_new_directory:
                with suppress(OSError):
                    directory.rmdir()


def recover_interrupted_writes(directory: Path) -> None:
    """Complete or discard the transactions that killed processes left in ``directory``."""
    for staging in list(directory.glob(f"{_STAGING_PREFIX}*/")):
        if staging.name in _active_staging_names or staging.is_symlink():
            continue
        with suppress(InputError, OSError):  # its writer is alive, or the directory is read-only
            with _lock_staging(staging, timeout=0):
                for commit_marker in list(staging.glob(f"{_COMMIT_PREFIX}*")):
                    kind = commit_marker.name.removeprefix(_COMMIT_PREFIX)
                    _rename_files(_plan_renames(staging, kind), [])
                    commit_marker.unlink()
            shutil.rmtree(staging)


def list_written_files(directory: Path, kind: str) -> list[str]:
    """Return the names last written into ``directory``, whether or not they still exist."""
    return list(_read_manifest(_get_manifest_path(directory, kind)))


def find_unused_path(path: Path, infix: str) -> Path:
    """Return the first of ``STEM.<infix>-1.SUFFIX``, ``-2`` and so on that does not exist."""
    candidates = (path.with_stem(f"{path.stem}.{infix}-{number}") for number in count(1))
    return next(candidate for candidate in candidates if not os.path.lexists(candidate))


@contextmanager
def _lock_staging(staging: Path, timeout: float | None) -> Iterator[None]:
    from undersight.core.files.locking import (
        lock_file,  # slow to import, and readers rarely need it
    )

    with ExitStack() as stack:
        try:
            stack.enter_context(lock_file(staging / "writer", timeout))
        except OSError:  # a file system without locks can still be written to
            if timeout is not None:
                raise
        yield


def _plan_renames(staging: Path, kind: str) -> list[Rename]:
    """List the renames that remain of a transaction, from any point in it.

    The old manifest is removed last and the new one is added first, so that each file in the
    directory is always listed.
    """
    directory, new_files, old_files = staging.parent, staging / "new", staging / "old"
    manifest, new_manifest = (
        _get_manifest_path(directory, kind),
        _get_manifest_path(new_files, kind),
    )
    renames: list[Rename] = []
    if new_manifest.exists():
        for name, expected_hash in _list_managed_files(manifest).items():
            path = directory / name
            is_edited = compute_file_hash(path) != expected_hash
            renames.append(
                (path, find_unused_path(path, "edited") if is_edited else old_files / name)
            )
        if manifest.exists():
            renames.append((manifest, old_files / manifest.name))
        renames.append((new_manifest, manifest))
    vacated_paths = {source for source, _ in renames}
    for source in sorted(set(new_files.iterdir()) - {new_manifest}):
        target = directory / source.name
        if target not in vacated_paths and os.path.lexists(target):  # created since the kill
            renames.append((target, find_unused_path(target, "edited")))
        renames.append((source, target))
    return renames


def _rename_files(renames: list[Rename], started_renames: list[Rename]) -> None:
    for source, target in renames:
        started_renames.append((source, target))
        source.rename(target)
    for source, target in renames:
        if source.parent == target.parent:
            _log.warning("%s had been edited, so it was kept as %s", source, target.name)


def _get_manifest_path(directory: Path, kind: str) -> Path:
    return directory / f".undersight-{kind}.json"


def _list_managed_files(manifest: Path) -> dict[str, str]:
    """Return the manifest's files that still exist, each with the hash that it was written with."""
    if not (hashes := _read_manifest(manifest)):
        return {}
    paths = (path for path in sorted(manifest.parent.iterdir()) if path.name in hashes)
    return {path.name: hashes[path.name] for path in paths if path.is_file()}


def _read_manifest(manifest: Path) -> dict[str, str]:
    try:
        record = json.loads(manifest.read_bytes())
        version, hashes = record["format"], dict(record["files"])
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
        return {}
    check_format(manifest, version, FORMAT)
    return hashes


def _get_file_id(path: Path) -> object:
    """Return a value that all names of one file share. Some network drives report inode 0."""
    status = path.stat()
    return (status.st_dev, status.st_ino) if status.st_ino else path.resolve()
