"""What every export states about a result, its input and its review."""

import re
import unicodedata
from dataclasses import dataclass, field

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from undersight.core.errors import InputError
from undersight.core.result import Finding, Result, Row
from undersight.core.version import VERSION
from undersight.io.storage.results import build_finding_row
from undersight.io.storage.serialization import to_json_value
from undersight.review.acceptance import get_procedure
from undersight.review.measurement import trace_finding

SOFTWARE_NAME = "Undersight"
_TOLERANCE_PX = 0.05


@dataclass(frozen=True)
class InspectionRecord:
    """A result with its review applied.

    Attributes
    ----------
    decisions : one row per finding that a reviewer decided on, rejected findings included.
    input_sha256 : of the input file, if it is still available and unchanged.
    """

    result: Result
    decisions: list[Row] = field(default_factory=list)
    input_sha256: str | None = None

    def build_summary(self) -> Row:
        """The fields that identify the inspection and give its outcome."""
        result = self.result
        return {
            "software": f"{SOFTWARE_NAME} {VERSION}",
            "source": result.source,
            **{key: result.details.get(key) for key in ("part_id", "operator", "analysis_date")},
            "procedure": get_procedure(result).name,
            "verdict": result.verdict,
            "status": result.status,
            "disposition": result.disposition,
            "disposition_rule": result.details.get("disposition_rule"),
            "input_sha256": self.input_sha256,
            "input_fingerprint": result.input_fingerprint,
        }


def require_pixel_size(result: Result, format_name: str) -> float:
    """The scale in mm per pixel; an `InputError` if it is not known."""
    if not result.pixel_size:
        raise InputError(
            f"{format_name} coordinates are in mm, but the result of {result.source} has no scale; "
            "run the job again with --pixel-size"
        )
    return result.pixel_size


def build_properties(finding: Finding) -> Row:
    """A finding's scalar fields, without its bounding box."""
    return {
        key: value
        for key, value in to_json_value(build_finding_row(finding)).items()
        if key not in ("x0", "y0", "x1", "y1") and not isinstance(value, list | dict)
    }


def trace_simplified(result: Result, finding: Finding) -> BaseGeometry:
    """A finding's region in pixels, without collinear points."""
    return trace_finding(result.labels, finding).simplify(_TOLERANCE_PX)


def list_centre_lines(finding: Finding) -> list[shapely.LineString]:
    """The centre line and the branches of a linear finding, in pixel-edge coordinates."""
    lines = [finding.details.get("centre_line") or [], *(finding.details.get("branches") or [])]
    return [shapely.LineString(np.add(line, 0.5)) for line in lines if len(line) > 1]


def to_printable_text(value: object) -> str:
    """One line of text, with control characters and undecodable bytes as escapes."""
    return "".join(
        ascii(character)[1:-1] if unicodedata.category(character) in ("Cc", "Cs") else character
        for character in re.sub(r"[\t\r\n]+", " ", str(value))
    )
