"""Identify files and frame directories by their content."""

import hashlib
from collections import defaultdict
from pathlib import Path

_BLOCK_BYTES = 2**16
_MAX_SAMPLED_BLOCKS = 128  # 8 MiB: a smaller input is hashed whole
_MAX_SAMPLED_FILES = 32
_PREFIX_BYTES = 2**20
_PREFIX_LENGTH, _SUFFIX_LENGTH = 16, 24  # hexadecimal digits


def compute_file_hash(path: Path) -> str:
    """Return the SHA-256 of the whole file, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def compute_fingerprint(path: Path) -> str | None:
    """Return a content hash that distinguishes one input from another, whatever their names.

    It covers the size and about 8 MiB of evenly spaced blocks, so it is fast for any size and is
    no integrity check. For a directory it covers the files of the type that holds most of the
    bytes, so that a note added beside the frames does not change it.

    Returns
    -------
    40 hexadecimal digits, or None if ``path`` is missing, unreadable or a directory without files.
    """
    try:
        files = _list_frame_files(path) if path.is_dir() else [path]
        if not files or not files[0].is_file():
            return None
        digest = hashlib.sha256(str([file.stat().st_size for file in files]).encode())
        indices = _list_even_offsets(len(files) - 1, min(len(files), _MAX_SAMPLED_FILES))
        for index in indices:
            digest.update(_read_sample(files[index], _MAX_SAMPLED_BLOCKS // len(indices)))
        return _compute_prefix(files) + digest.hexdigest()[:_SUFFIX_LENGTH]
    except OSError:
        return None


def is_same_fingerprint(first: str, second: str) -> bool:
    """Compare two fingerprints. One that release 0.1.0 stored is a prefix of the current one."""
    return first.startswith(second) or second.startswith(first)


def _compute_prefix(files: list[Path]) -> str:
    """Hash the middle of the largest file."""
    largest = max(files, key=lambda file: file.stat().st_size)
    with largest.open("rb") as file:
        file.seek(largest.stat().st_size // 2)
        return hashlib.sha256(file.read(_PREFIX_BYTES)).hexdigest()[:_PREFIX_LENGTH]


def _list_frame_files(directory: Path) -> list[Path]:
    files_by_suffix = defaultdict(list)
    for file in sorted(directory.iterdir()):
        if not file.name.startswith(".") and file.is_file():
            files_by_suffix[file.suffix.lower()].append(file)
    return max(
        files_by_suffix.values(),
        key=lambda files: sum(file.stat().st_size for file in files),
        default=[],
    )


def _read_sample(path: Path, block_count: int) -> bytes:
    size = path.stat().st_size
    if size <= block_count * _BLOCK_BYTES:
        return path.read_bytes()
    blocks = []
    with path.open("rb") as file:
        for offset in _list_even_offsets(size - _BLOCK_BYTES, block_count):
            file.seek(offset)
            blocks.append(file.read(_BLOCK_BYTES))
    return b"".join(blocks)


def _list_even_offsets(last: int, count: int) -> list[int]:
    return [index * last // max(count - 1, 1) for index in range(count)]
