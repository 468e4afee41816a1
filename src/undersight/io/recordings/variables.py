"""Named arrays of an NPZ, HDF5, NetCDF or MATLAB file, and selection of the frames among them."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from undersight.core.errors import FormatError, InputError
from undersight.core.frames import Frames
from undersight.io.names import format_names, is_mask_name, make_name_pattern, make_natural_sort_key
from undersight.io.recordings.frame_cache import CachedFrames
from undersight.io.text import decode_text

_MAX_SIZE_RATIO = 100  # an array smaller than the largest by this factor is auxiliary


@dataclass(frozen=True)
class Variable:
    """A stored array.

    Attributes
    ----------
    load : returns the array, as lazy frames if it has three axes.
    attributes : the container's attributes, by lower-case name.
    dimensions : the name of each axis, or () if the file states none.
    """

    shape: tuple[int, ...]
    dtype: np.dtype
    load: Callable[[], Any]
    attributes: Mapping[str, object] = field(default_factory=dict)
    dimensions: tuple[str, ...] = ()

    @classmethod
    def from_array(cls, array: Any) -> "Variable":
        """Wrap an array that is already loaded or mapped."""
        return cls(array.shape, array.dtype, lambda: array)

    @property
    def squeezed_shape(self) -> tuple[int, ...]:
        """The shape without axes of length one."""
        return tuple(length for length in self.shape if length != 1)

    @property
    def is_image(self) -> bool:
        """Whether this is a non-empty real array with two or three axes longer than one."""
        shape = self.squeezed_shape
        return len(shape) in (2, 3) and min(shape) > 0 and self.dtype.kind in "buif"

    @property
    def unit(self) -> str:
        """The text of the unit attribute, or ""."""
        text = self.get_text_attribute("units") or self.get_text_attribute("unit")
        symbol = re.search(r'"symbol":\s*"([^"]*)"', text)  # pyThermoNDT stores a JSON object
        return symbol[1].replace("\\u00b0", "°") if symbol else text

    def get_text_attribute(self, name: str) -> str:
        """Return the attribute ``name`` as text, or ""."""
        return " ".join(decode_strings(self.attributes.get(name, "")))

    def get_numeric_attribute(self, name: str) -> list[float]:
        """Return the values of the attribute ``name``, or [] unless it is numeric."""
        values = np.ravel(np.array(self.attributes.get(name, ())))
        return values.astype(np.float64).tolist() if values.dtype.kind in "uif" else []


def decode_strings(values: object) -> list[str]:
    """Convert a string, a byte string or an array of them to a list of strings."""
    return [
        decode_text(value) if isinstance(value, bytes) else str(value)
        for value in np.ravel(np.array(values)).tolist()
    ]


def group_frame_series(variables: Mapping[str, Variable]) -> dict[str, Variable]:
    """Stack the images whose names differ only in a number, such as ``frame1`` or ``cell{1}``."""
    groups = defaultdict(list)
    for name, variable in variables.items():
        if variable.is_image and len(variable.squeezed_shape) == 2:
            groups[make_name_pattern(name)].append(name)
    return {
        pattern: _stack_images(sorted(names, key=make_natural_sort_key), variables)
        for pattern, names in groups.items()
        if len(names) > 1
    }


def _stack_images(names: list[str], variables: Mapping[str, Variable]) -> Variable:
    images = [variables[name] for name in names]
    height, width = images[0].squeezed_shape
    shape = (len(images), height, width)
    dtype = np.result_type(*{image.dtype for image in images})

    def decode_frames(start: int, out: np.ndarray) -> None:
        for frame, image in zip(out, images[start:], strict=False):
            frame[:] = np.reshape(image.load(), frame.shape)

    def load_stack() -> Frames:
        for name, image in zip(names, images, strict=True):
            if image.squeezed_shape != (height, width):
                raise InputError(f"frames differ in size: {name} is unlike {names[0]}")
        return CachedFrames(shape, dtype, decode_frames)

    return replace(images[0], shape=shape, dtype=dtype, load=load_stack, dimensions=())


def select_frame_variable(
    path: Path,
    variables: Mapping[str, Variable],
    series: Mapping[str, Variable],
    requested_name: str | None,
) -> str:
    """Return the key, in ``variables`` or ``series``, of the array that holds the frames.

    Raises
    ------
    InputError : there is no candidate, there are several, or none matches ``requested_name``.
    """
    ungrouped = {
        name: variable
        for name, variable in variables.items()
        if len(variable.squeezed_shape) == 3 or make_name_pattern(name) not in series
    }
    candidates = {name: item for name, item in {**ungrouped, **series}.items() if item.is_image}
    if not candidates:
        contents = format_names(
            f"{name} {variable.shape} {variable.dtype}".strip()
            for name, variable in variables.items()
        )
        raise FormatError(
            path, f"no 2D or 3D array of real numbers in it; it holds {contents or 'no array'}"
        )
    if requested_name is not None:
        requested_name = requested_name.strip("/")
        is_variable = requested_name in variables and variables[requested_name].is_image
        if is_variable or requested_name in candidates:
            return requested_name
        pattern = rf"(^|[./]){re.escape(requested_name)}($|[./{{(]|_?\*)"
        matches = {name: item for name, item in candidates.items() if re.search(pattern, name)}
        if not matches:
            raise InputError(
                f"{path}: variable must be one of {format_names(candidates)}, "
                f"but got {requested_name}"
            )
        candidates = matches
    for is_preferred in (
        lambda name, item: len(item.squeezed_shape) == 3,
        lambda name, item: item.dtype.kind != "b" and not is_mask_name(name),
        lambda name, item: not (item.dtype == np.uint8 and 3 in (item.shape[0], item.shape[-1])),
    ):  # a stack; not a mask; not an RGB photo
        preferred = {name: item for name, item in candidates.items() if is_preferred(name, item)}
        candidates = preferred or candidates
    sizes = {name: math.prod(variable.shape) for name, variable in candidates.items()}
    names = [name for name, size in sizes.items() if _MAX_SIZE_RATIO * size > max(sizes.values())]
    if len(names) > 1:
        raise InputError(
            f"{path} holds several arrays that could be the recording: {format_names(names)}. "
            "Name one with variable (--variable)"
        )
    return names[0]
