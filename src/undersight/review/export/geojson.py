"""GeoJSON in the image's axes: mm from the top left corner, x to the right and y down."""

import json
from pathlib import Path

import shapely
from shapely.geometry import mapping

from undersight.review.export.record import (
    InspectionRecord,
    build_properties,
    require_pixel_size,
    trace_simplified,
)
from undersight.review.measurement import convert_to_mm, get_uniform_scale

_DECIMALS = 5


def write_geojson(record: InspectionRecord, path: Path) -> None:
    """Write one feature per finding. Exterior rings are counter-clockwise, as RFC 7946 requires."""
    result = record.result
    require_pixel_size(result, "GeoJSON")
    features = []
    for finding in result.findings:
        region = convert_to_mm(result, trace_simplified(result, finding))
        region = shapely.transform(region, lambda xy: xy.round(_DECIMALS))
        features.append(
            {
                "type": "Feature",
                "id": finding.id,
                "properties": build_properties(finding),
                "geometry": mapping(shapely.orient_polygons(region)),
            }
        )
    origin = "top left corner of the image" if get_uniform_scale(result) else "scale marker"
    collection = {
        "type": "FeatureCollection",
        "units": "mm",
        "axes": f"x right and y down from the {origin}",
        "inspection": record.build_summary(),
        "features": features,
    }
    path.write_text(json.dumps(collection, allow_nan=False) + "\n", "ascii")
