"""A file or directory of a labelled data set."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any

from undersight.core.errors import FormatError, LimitError
from undersight.io.labels.naming import PathParts
from undersight.io.text import decode_text

MAX_LABEL_BYTES = 2**29
_HEAD_BYTES = 4096


class DatasetFile:
    """A file or directory. ``directories`` is the path of its parent from the data set's root."""

    def __init__(self, path: Path, directories: PathParts, is_directory: bool = False) -> None:
        self.path, self.directories, self.is_directory = path, directories, is_directory
        self.name = path.name
        self.stem = self.name if is_directory else path.stem
        self.suffix = "" if is_directory else path.suffix.lower()

    @cached_property
    def head(self) -> str:
        """The start of the file in lower case, for format detection."""
        with self.path.open("rb") as file:
            return file.read(_HEAD_BYTES).replace(b"\0", b"").decode("utf-8-sig", "ignore").lower()

    def read_bytes(self) -> bytes:
        """Return the content. Raises LimitError above `MAX_LABEL_BYTES`."""
        if self.path.stat().st_size > MAX_LABEL_BYTES:
            raise LimitError(
                f"{self.path}: the limit for a label file is {MAX_LABEL_BYTES >> 20} MiB"
            )
        return self.path.read_bytes()

    def read_lines(self) -> list[str]:
        """Return the stripped lines. Raises FormatError if the text cannot be decoded."""
        return [line.strip() for line in decode_text(self.read_bytes(), self.path).splitlines()]

    @cached_property
    def json(self) -> dict[str, Any]:
        """The top-level object of a JSON file; empty for any other file."""
        if self.suffix != ".json":
            return {}
        content = self.read_bytes()
        try:
            document = json.loads(content)
        except (ValueError, RecursionError) as error:
            raise FormatError(self.path, f"damaged or truncated JSON file: {error}") from None
        return document if isinstance(document, dict) else {}
