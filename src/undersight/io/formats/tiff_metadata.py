"""What ImageJ, OME, GDAL and tifffile metadata state about a TIFF's axes, values and times."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from xml.etree import ElementTree

import numpy as np

from undersight.io.formats.exif import parse_exif_fields
from undersight.io.recordings.units import convert_to_millimetres, parse_unit
from undersight.io.text import parse_decimal
from undersight.io.times import parse_time_unit

_GDAL_METADATA_TAG, _GDAL_NODATA_TAG = 42112, 42113
_IMAGEJ_POLYNOMIALS = range(4)  # the function codes of degrees 1 to 4
_IMAGEJ_FUNCTIONS: dict[int, Callable[[np.ndarray, list[float]], np.ndarray]] = {
    4: lambda x, c: c[0] * np.exp(c[1] * x),
    5: lambda x, c: c[0] * x ** c[1],
    6: lambda x, c: c[0] * np.log(c[1] * x),
    7: lambda x, c: c[3] + (c[0] - c[3]) / (1 + (x / c[2]) ** c[1]),
    9: lambda x, c: c[0] + c[1] * np.log(x - c[2]),
}


@dataclass
class TiffConventions:
    """The statements of one file. The defaults apply where it makes none.

    Attributes
    ----------
    page_axes : the length of each axis over which the pages run, slowest first, by letter.
    page_indices : the page of each plane, if planes are not stored in order.
    plane_times : seconds by (time index, channel index).
    lookup_table : the calibrated value of each stored integer.
    gains, offsets : by band index.
    """

    page_axes: dict[str, int] = field(default_factory=dict)
    page_indices: list[int] | None = None
    channel_names: list[str] = field(default_factory=list)
    interval: float | None = None
    plane_times: dict[tuple[int, int], float] = field(default_factory=dict)
    pixel_size: float | None = None
    unit: str | None = None
    lookup_table: np.ndarray | None = None
    gains: dict[int, float] = field(default_factory=dict)
    offsets: dict[int, float] = field(default_factory=dict)
    invalid_values: list[float] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def read_conventions(file: Any) -> TiffConventions:
    """Collect the statements in a ``tifffile.TiffFile``."""
    conventions = TiffConventions()
    if file.is_ome:
        _read_ome(file, conventions)
    elif file.is_imagej:
        _read_imagej(file, conventions)
    _read_gdal(file.pages.first, conventions)
    return conventions


def read_page_exif(page: Any) -> dict[str, object]:
    """Return the metadata ``camera`` and ``recorded`` of a page."""
    exif = page.tags.valueof("ExifTag")
    tags = (
        {str(key).lower(): value for key, value in exif.items()} if isinstance(exif, dict) else {}
    )
    capture_time = [
        tags.get(name) for name in ("datetimeoriginal", "subsectimeoriginal", "offsettimeoriginal")
    ]
    capture_time[0] = capture_time[0] or page.tags.valueof("DateTimeOriginal")
    return parse_exif_fields(None, page.tags.valueof("Model"), *capture_time)


def _decode_imagej_text(value: object) -> str:
    return re.sub(r"\\u([0-9a-fA-F]{4})", lambda match: chr(int(match[1], 16)), str(value))


def _read_imagej(file: Any, conventions: TiffConventions) -> None:
    metadata, page = file.imagej_metadata or {}, file.pages.first
    axes = {"T": "frames", "Z": "slices", "C": "channels"}
    conventions.page_axes = {axis: int(metadata.get(key, 1)) for axis, key in axes.items()}
    image_count = int(metadata.get("images", 1))
    if math.prod(conventions.page_axes.values()) != image_count:
        conventions.page_axes = {"Z": image_count}  # ImageJ ignores inconsistent dimensions too
    # "fps" is the playback speed, and not the rate of acquisition.
    if interval := metadata.get("finterval"):
        _set_interval(conventions, interval, _decode_imagej_text(metadata.get("tunit", "sec")))
    pixels, length = page.tags.valueof("XResolution", (0, 0))
    length_unit = _decode_imagej_text(metadata.get("unit", ""))
    if pixels and length_unit != "inch":  # ImageJ turns a print resolution into a scale in inches
        conventions.pixel_size = convert_to_millimetres(length / pixels, length_unit)
    conventions.unit = parse_unit(_decode_imagej_text(metadata.get("vunit", "")))
    is_integer = page.dtype.kind == "u" and page.dtype.itemsize <= 2
    if "c0" not in metadata or not is_integer:  # ImageJ does not calibrate floats
        return
    code = metadata.get("cf")
    coefficients = [float(metadata.get(f"c{index}", 0)) for index in range(5)]
    stored = np.arange(256**page.dtype.itemsize, dtype=np.float64)
    with np.errstate(all="ignore"):
        if code in _IMAGEJ_POLYNOMIALS:
            conventions.lookup_table = np.polyval(coefficients[::-1], stored)
        elif code in _IMAGEJ_FUNCTIONS:
            conventions.lookup_table = _IMAGEJ_FUNCTIONS[code](stored, coefficients)
        else:
            conventions.unit = None
            conventions.warnings.append(
                f"ImageJ's calibration function {code} is not supported, so the values are "
                "uncalibrated. Convert the stack to 32 bits in ImageJ to apply it."
            )


def _set_interval(conventions: TiffConventions, interval: object, unit: str) -> None:
    seconds = parse_decimal(str(interval), "decimal") * (parse_time_unit(unit) or math.nan)
    if 0 < seconds < math.inf:
        conventions.interval = seconds
    elif math.isnan(seconds):
        conventions.warnings.append(
            f"The frame interval of {interval} {unit} has no known time unit; give --fps."
        )


def _read_ome(file: Any, conventions: TiffConventions) -> None:
    images = ElementTree.fromstring(file.ome_metadata).findall("{*}Image/{*}Pixels")
    if not images:
        return
    pixels, series = images[0], file.series[0]
    pages = list(series.pages)
    if series.kind == "ome" and None not in pages:  # else planes are missing or in other files
        lengths = zip(series.axes, series.shape, strict=True)
        conventions.page_axes = {axis: size for axis, size in lengths if axis not in "YXS"}
        conventions.page_indices = [page.index for page in pages]
    else:
        order = pixels.get("DimensionOrder", "XYCZT")[:1:-1]
        conventions.page_axes = {axis: int(pixels.get(f"Size{axis}", 1)) for axis in order}
        if len(file.pages) == 1:  # one file of a multi-file series
            conventions.page_axes = {}
    if len(images) > 1:
        conventions.warnings.append(f"Only the first of the file's {len(images)} series was read.")
    conventions.channel_names = [item.get("Name", "") for item in pixels.findall("{*}Channel")]
    if interval := pixels.get("TimeIncrement"):
        _set_interval(conventions, interval, pixels.get("TimeIncrementUnit", "s"))
    for plane in pixels.findall("{*}Plane[@DeltaT]"):
        key = int(plane.get("TheT", 0)), int(plane.get("TheC", 0))
        unit_seconds = parse_time_unit(plane.get("DeltaTUnit", "s")) or math.nan
        conventions.plane_times.setdefault(key, float(plane.attrib["DeltaT"]) * unit_seconds)
    size = float(pixels.get("PhysicalSizeX", 0)), pixels.get("PhysicalSizeXUnit", "µm")
    if size != (1, "µm"):  # the placeholder for an uncalibrated image
        conventions.pixel_size = convert_to_millimetres(*size)


def _read_gdal(page: Any, conventions: TiffConventions) -> None:
    if no_data := page.tags.valueof(_GDAL_NODATA_TAG):
        conventions.invalid_values = [parse_decimal(str(no_data), "decimal")]
    if not (xml := page.tags.valueof(_GDAL_METADATA_TAG)):
        return
    for item in ElementTree.fromstring(xml).iter("Item"):
        role, text = item.get("role") or item.get("name", "").lower(), item.text or ""
        if role in ("scale", "offset") and "sample" in item.attrib:
            values = conventions.gains if role == "scale" else conventions.offsets
            values[int(item.attrib["sample"])] = parse_decimal(text, "decimal")
        elif role in ("unittype", "units", "unit"):
            conventions.unit = conventions.unit or parse_unit(text)
