"""The protocol that every format module implements, and its options."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from undersight.core.errors import InputError
from undersight.core.recording import Recording

HEAD_BYTES = 65_536
RADIOMETRIC_OPTIONS = (
    "emissivity",
    "reflected_temperature",
    "distance",
    "air_temperature",
    "humidity",
)
TEXT_OPTIONS = ("commas", "frame_size")
COMMA_ROLES = ("decimal", "thousands", "separator")

_VALID_RANGES: dict[str, tuple[Callable[[float], bool], str]] = {
    "emissivity": (lambda value: 0 < value <= 1, "above 0 and at most 1"),
    "reflected_temperature": (lambda value: value > -273.15, "in °C, above -273.15"),
    "distance": (lambda value: value >= 0, "in metres, 0 or more"),
    "air_temperature": (lambda value: value > -273.15, "in °C, above -273.15"),
    "humidity": (lambda value: 0 <= value <= 100, "in percent, from 0 to 100"),
}
_INAPPLICABLE_REASONS = {
    "variable": "the file has no named arrays",
    "commas": "the file is not a text export",
    "frame_size": "the file is not a text export",
}


@dataclass(frozen=True)
class ReadOptions:
    """The options that `read` passes to a reader. None keeps the file's value.

    Attributes
    ----------
    variable : the array, dataset, sheet or channel to read from a file that holds several.
    emissivity : above 0 and at most 1.
    reflected_temperature, air_temperature : °C.
    distance : metres.
    humidity : percent.
    commas : the role of the commas between digits in a text export, one of ``COMMA_ROLES``.
    frame_size : (width, height) of the frames in a text export, in pixels.
    """

    variable: str | None = None
    emissivity: float | None = None
    reflected_temperature: float | None = None
    distance: float | None = None
    air_temperature: float | None = None
    humidity: float | None = None
    commas: str | None = None
    frame_size: tuple[int, int] | None = None

    def __post_init__(self) -> None:
        for name, value in self.get_scene_overrides().items():
            is_valid, description = _VALID_RANGES[name]
            if not (math.isfinite(value) and is_valid(value)):
                raise InputError(f"{name} must be {description}, but got {value}")
        if self.commas not in (None, *COMMA_ROLES):
            raise InputError(f"commas must be {' or '.join(COMMA_ROLES)}, but got {self.commas}")

    def get_scene_overrides(self) -> dict[str, float]:
        """Return the radiometric options that are not None, by name."""
        values = {name: getattr(self, name) for name in RADIOMETRIC_OPTIONS}
        return {name: value for name, value in values.items() if value is not None}

    def check_supported(self, supported_names: Collection[str], path: Path) -> None:
        """Raise `InputError` for an option outside ``supported_names`` that is not None."""
        for name, value in vars(self).items():
            if value is not None and name not in supported_names:
                default_reason = "the file has no raw signal with a calibration"
                reason = _INAPPLICABLE_REASONS.get(name, default_reason)
                raise InputError(f"{path}: {name}={value} cannot apply: {reason}")


class Reader(Protocol):
    """A module, or any other object, with these two functions.

    ``NAME`` may name the format. ``OPTIONS`` lists the supported options; the registry rejects
    all others. `info` shows the metadata keys ``camera`` and ``recorded`` (ISO 8601, the first
    frame's time). Readers are called from several threads, and import heavy libraries only in
    ``read``.

    Optional functions speed up directories of single-frame files:

    - ``read_timestamp(path)`` returns seconds or None without decoding pixels. Without it, the
      time comes from ``recorded``.
    - ``make_frame_loader(first_path, options, fallback)`` returns a faster ``fallback(path)``.
    - ``is_display_image(path)`` and ``decode_image(path)`` give the undecoded colours, so that
      one palette is used for all frames.
    - ``check_has_frames(path)`` raises `FormatError` for a recognised file without frames.
    """

    def recognises(self, path: Path, head: bytes) -> bool:
        """Return whether the file, whose first ``HEAD_BYTES`` are ``head``, has this format."""

    def read(self, path: Path, options: ReadOptions) -> Recording:
        """Read the header now and the frames on demand. Raise `FormatError` if it is damaged."""
