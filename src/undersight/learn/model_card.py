"""The model card: JSON in the ONNX file's metadata."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from undersight.core.errors import FormatError, InputError
from undersight.core.version import VERSION

FORMAT = 1
METADATA_KEY = "undersight"
# Stored key: (attribute, JSON type).
_STORED_FIELDS: dict[str, tuple[str, type]] = {
    "task": ("task", str),
    "classes": ("classes", list),
    "preprocessing": ("preprocessing", dict),
    "metrics": ("metrics", dict),
    "training": ("training", dict),
    "description": ("description", str),
    "made_by": ("writer_version", str),
}


@dataclass(frozen=True)
class ModelCard:
    """A model's task, classes, pre-processing and scores, in JSON types that each task defines.

    ``training`` holds what is needed to train it again; ``writer_version`` is Undersight's version.

    >>> card = ModelCard("defects", ["subsurface"], metrics={"f": 0.9})
    >>> ModelCard.from_metadata(card.to_metadata(), Path("model.onnx")) == card
    True
    """

    task: str
    classes: Sequence[str]
    preprocessing: dict[str, Any] = field(default_factory=dict)
    metrics: dict[str, Any] = field(default_factory=dict)
    training: dict[str, object] = field(default_factory=dict)
    description: str = ""
    writer_version: str = VERSION

    def to_metadata(self) -> dict[str, str]:
        """Return the ONNX metadata entry. Raises InputError for a value that is not JSON."""
        record = {key: getattr(self, name) for key, (name, _) in _STORED_FIELDS.items()}
        try:
            return {METADATA_KEY: json.dumps({"format": FORMAT, **record}, allow_nan=False)}
        except (TypeError, ValueError) as error:
            raise InputError(f"card: only JSON types can be stored ({error})") from None

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, str], path: Path) -> "ModelCard":
        """Read the card of the model at ``path``. Raises FormatError unless it is valid."""
        if METADATA_KEY not in metadata:
            raise FormatError(path, "an ONNX model, but not Undersight's: it has no model card")
        try:
            stored = json.loads(metadata[METADATA_KEY])
            is_newer = stored["format"] > FORMAT
        except (ValueError, TypeError, KeyError, RecursionError):
            raise FormatError(path, "its model card is damaged") from None
        if is_newer:
            raise FormatError(
                path,
                f"model format {stored['format']} is newer than this version reads ({FORMAT}); "
                "upgrade Undersight",
            )
        for key, (_, json_type) in _STORED_FIELDS.items():
            if not isinstance(stored.get(key), json_type):
                raise FormatError(path, f"its model card is damaged: no valid {key!r}")
        return cls(**{name: stored[key] for key, (name, _) in _STORED_FIELDS.items()})
