"""Distinguish the label files that we exported from those that were edited afterwards.

Some tools save corrections under a new name, next to the exported file. A hidden manifest of
hashes identifies the exported one, which the correction then replaces.
"""

import hashlib
import json
from pathlib import Path

from undersight.io.storage.versioning import check_format

MANIFEST_FORMAT = 1
MANIFEST_FILE = ".exported-labels.json"


class ExportManifests:
    """Reads and caches the manifest of each directory."""

    def __init__(self) -> None:
        self._hashes: dict[Path, set[str]] = {}

    def is_unedited_export(self, path: Path) -> bool:
        """Return whether a manifest above ``path`` lists the hash of its current content."""
        hash_sets = [
            hashes for directory in path.parents if (hashes := self.read_hashes(directory))
        ]
        return any(hash_content(path.read_bytes()) in hashes for hashes in hash_sets)

    def read_hashes(self, directory: Path) -> set[str]:
        """Return the hashes in the manifest of ``directory``; empty if it is missing or damaged."""
        if directory not in self._hashes:
            try:
                manifest = json.loads((directory / MANIFEST_FILE).read_bytes())
                version, self._hashes[directory] = manifest["format"], set(manifest["sha256"])
            except (OSError, ValueError, KeyError, TypeError):
                version, self._hashes[directory] = MANIFEST_FORMAT, set()
            check_format(directory / MANIFEST_FILE, version, MANIFEST_FORMAT)
        return self._hashes[directory]


def hash_content(content: bytes) -> str:
    """Return the SHA-256 of ``content`` in hexadecimal."""
    return hashlib.sha256(content).hexdigest()


def encode_manifest(hashes: set[str]) -> bytes:
    """Return the content of a manifest that lists ``hashes``."""
    return json.dumps({"format": MANIFEST_FORMAT, "sha256": sorted(hashes)}).encode("ascii")
