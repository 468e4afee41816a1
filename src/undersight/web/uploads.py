"""Stream an upload to disk, within a limit, without overwriting another file."""

import filecmp
import hashlib
import re
import secrets
import shutil
from collections.abc import AsyncIterator
from http import HTTPStatus
from pathlib import Path

from starlette.concurrency import run_in_threadpool

from undersight.core.errors import InputError
from undersight.web.errors import WebError
from undersight.web.workspace import UPLOADS_DIRECTORY, Workspace

_MIN_FREE_BYTES = 2**29
_WRITE_BYTES = 2**22
_INVALID_CHARACTERS = re.compile(r'[\x00-\x1f<>:"|?*\\]|^\.|[. ]$')  # on some file system
_DEVICE_NAMES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)
_MAX_NAME_BYTES, _MAX_DEPTH = 240, 8


async def receive_upload(
    workspace: Workspace,
    name: str,
    drop: str | None,
    chunks: AsyncIterator[bytes],
    content_length: int,
    max_bytes: int,
) -> Path:
    """Save a file in the directory ``drop``, or else in one named by its hash."""
    parts = [_sanitize_name(part) for part in name.split("/")]
    if len(parts) > _MAX_DEPTH:
        raise InputError(f"name: at most {_MAX_DEPTH} directory levels")
    uploads = workspace.resolve_path(UPLOADS_DIRECTORY)
    uploads.mkdir(exist_ok=True)
    free_bytes = shutil.disk_usage(uploads).free - _MIN_FREE_BYTES
    _check_size(content_length, max_bytes, free_bytes)
    temporary_path, digest = uploads / f".partial-{secrets.token_hex(8)}", hashlib.sha256()
    try:
        with temporary_path.open("wb") as file:

            def write_block(block: bytearray) -> None:
                digest.update(block)
                file.write(block)

            pending = bytearray()
            async for chunk in chunks:
                pending += chunk
                _check_size(file.tell() + len(pending), max_bytes, free_bytes)
                if len(pending) >= _WRITE_BYTES:
                    await run_in_threadpool(write_block, pending)
                    pending = bytearray()
            write_block(pending)
        path = workspace.resolve_path(
            "/".join([UPLOADS_DIRECTORY, drop or digest.hexdigest()[:12], *parts])
        )
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            temporary_path.rename(path)
        elif not await run_in_threadpool(filecmp.cmp, temporary_path, path, False):
            raise WebError(
                HTTPStatus.CONFLICT, f"{workspace.to_client_path(path)} exists, and differs"
            )
        return path
    finally:
        temporary_path.unlink(missing_ok=True)


def _check_size(size: int, max_bytes: int, free_bytes: int) -> None:
    if size > max_bytes:
        message = f"a file may have {max_bytes / 1e9:g} GB; put larger ones in the served directory"
        raise WebError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, message)
    if size > free_bytes:
        raise WebError(
            HTTPStatus.INSUFFICIENT_STORAGE, "the server's disk has no space for this file"
        )


def _sanitize_name(part: str) -> str:
    """Replace what some file system forbids in one part of a path.

    >>> _sanitize_name('<b>"a".png'), _sanitize_name("nul.csv")
    ('_b__a_.png', '_nul.csv')
    """
    if part in ("", ".", "..") or len(part.encode(errors="replace")) > _MAX_NAME_BYTES:
        raise InputError(
            f"name: each part is a file or directory name of 1 to {_MAX_NAME_BYTES} bytes"
        )
    prefix = "_" if _DEVICE_NAMES.fullmatch(part) else ""
    return prefix + _INVALID_CHARACTERS.sub("_", part)
