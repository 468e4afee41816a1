"""DXF in a drawing's axes: mm from the bottom left corner, x to the right and y up."""

import re
from pathlib import Path

import numpy as np
import shapely
from ezdxf import bbox, units, zoom
from ezdxf.filemanagement import new as create_drawing
from shapely.geometry.base import BaseGeometry

from undersight.review.export.record import (
    SOFTWARE_NAME,
    InspectionRecord,
    build_properties,
    list_centre_lines,
    require_pixel_size,
    to_printable_text,
    trace_simplified,
)
from undersight.review.measurement import convert_to_mm, get_examined_region, get_uniform_scale

_APPLICATION_ID = SOFTWARE_NAME.upper()
_COLOUR_INDICES = {"reject": 1, "review": 2, "accept": 3, None: 4}  # red, yellow, green, cyan
_TEXT_HEIGHT_FRACTION = 0.015  # of the image's longer side
_MAX_STRING_LENGTH = 250


def write_dxf(record: InspectionRecord, path: Path) -> None:
    """Write closed polylines on one layer per finding type, coloured by disposition."""
    result = record.result
    pixel_size = require_pixel_size(result, "DXF")
    rows, columns = result.labels.shape
    text_height = _TEXT_HEIGHT_FRACTION * max(rows, columns) * pixel_size
    top = rows * (get_uniform_scale(result) or 0)  # in an oblique view, the origin is the marker
    drawing = create_drawing("R2010", units=units.MM)
    drawing.appids.add(_APPLICATION_ID)
    space = drawing.modelspace()

    def convert_points(geometry: BaseGeometry) -> np.ndarray:
        return shapely.get_coordinates(convert_to_mm(result, geometry)) * (1, -1) + (0, top)

    def add_layer(name: str) -> str:
        name = re.sub(r"[^\w-]+", "_", name.upper())[:60] or "FINDINGS"
        if name not in drawing.layers:
            drawing.layers.add(name)
        return name

    def add_text(text: str, x: float, y: float, layer: str) -> None:
        attributes = {"layer": add_layer(layer), "insert": (x, y), "height": text_height}
        # In a TEXT entity, % and ^ begin control codes.
        escaped = _format_string(text).replace("%%", "%%%%%%").replace("^", "^ ")
        space.add_text(escaped, dxfattribs=attributes)

    for finding in result.findings:
        style = {"layer": add_layer(finding.label), "color": _COLOUR_INDICES[finding.disposition]}
        properties = build_properties(finding).items()
        tags = [(1000, _format_string(f"{k}={v}")) for k, v in properties if v is not None]
        region = trace_simplified(result, finding)
        for ring in shapely.get_rings(shapely.get_parts(region)):
            polyline = space.add_lwpolyline(convert_points(ring)[:-1], close=True, dxfattribs=style)
            polyline.set_xdata(_APPLICATION_ID, tags)
        for line in list_centre_lines(finding):
            line_style = style | {"layer": add_layer("CENTRE_LINES")}
            space.add_lwpolyline(convert_points(line), dxfattribs=line_style)
        x, y = max(convert_points(region).tolist(), key=lambda point: point[1])
        add_text(str(finding.id), x, y + text_height / 2, "NUMBERS")
    # The border of an oblique view may lie beyond the horizon.
    examined = get_examined_region(result) if top else None
    for ring in shapely.get_rings(shapely.get_parts(examined)):
        # A POLYLINE, so that every closed LWPOLYLINE is the boundary of a finding.
        attributes = {"layer": add_layer("EXAMINED_AREA")}
        space.add_polyline2d(convert_points(ring)[:-1], close=True, dxfattribs=attributes)
    summary = [f"{key}: {value}" for key, value in record.build_summary().items() if value]
    corner = bbox.extents(space, fast=True).extmin if len(space) else (0, 0)
    for index, line_text in enumerate(summary, 1):
        add_text(line_text, corner[0], corner[1] - 2 * index * text_height, "NOTES")
    zoom.extents(space)
    drawing.saveas(path)


def _format_string(text: str) -> str:
    return to_printable_text(text).encode()[:_MAX_STRING_LENGTH].decode(errors="ignore")
