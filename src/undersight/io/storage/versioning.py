"""The format version that every stored file carries."""

from pathlib import Path

from undersight.core.errors import FormatError


def check_format(path: Path, version: object, max_version: int) -> None:
    """Raise ``FormatError`` unless ``version`` is an integer from 1 to ``max_version``."""
    if not isinstance(version, int) or version < 1:
        raise FormatError(path, "it has no format version, so Undersight did not write it")
    if version > max_version:
        raise FormatError(
            path,
            f"it has format {version}, but this release reads up to format {max_version}; "
            "upgrade Undersight",
        )
