"""The content that the HTML report and the PDF report share."""

from collections import Counter
from dataclasses import dataclass

from undersight.core.result import Curves, Result
from undersight.io.images import downscale_image
from undersight.report import formatting, images, svg
from undersight.report.outlines import trace_finding_outlines, trace_label_outlines
from undersight.review.acceptance import get_procedure
from undersight.review.measurement import get_main_map, get_uniform_scale

Fields = list[tuple[str, str]]  # a heading and its formatted value

# A report stays at a few megabytes whatever the result holds; the data files are complete.
MAX_ROWS = 300
MAX_MAPS = 120
_MAX_IMAGE_SIDE_PX = 1600
_MAX_COUNTED_LABELS = 6
_OUTLINE_MARGIN = 2.0  # SVG units between a finding and the centre of its outline
# Details that have a section of their own, or are only for programs.
_HIDDEN_DETAILS = (
    *("simulated", "best_maps", "evidence", "examined_outline", "detection_limit", "procedure"),
    *("part_id", "operator", "analysis_date", "disposition_rule", "quality_issues"),
    *("recording_issues", "homography_mm", "pixel_size_mm", "checked_thickness_mm"),
)


@dataclass
class Overview:
    """The main image with one overlay per title. ``rendered_map`` is None for a photo."""

    uri: str
    rendered_map: images.RenderedMap | None
    overlays: dict[str, svg.OverlayLayout]


@dataclass
class RenderedFigure:
    """A job's figure, as either an image or a chart."""

    title: str
    note: str
    uri: str | None
    chart: svg.ChartLayout | None


def build_overview(result: Result) -> Overview | None:
    """The findings on the photo or the main map, and the simulated truth on the same image."""
    rendered_map = None
    if result.photo is not None:
        uri = images.encode_data_uri(downscale_image(result.photo, _MAX_IMAGE_SIDE_PX))
    elif result.findings or result.maps or result.truth is not None:
        scale = images.compute_main_scale(result)
        rendered_map = images.render_map(*get_main_map(result), _MAX_IMAGE_SIDE_PX, scale)
        uri = rendered_map.uri
    else:
        return None
    max_side = 760 if result.truth is None else 440
    margin_px = _OUTLINE_MARGIN * max(result.labels.shape) / max_side
    findings = result.findings[:MAX_ROWS]
    layers = {"Findings": trace_finding_outlines(result.labels, findings, margin_px)}
    if result.truth is not None:
        layers["Truth (simulated)"] = trace_label_outlines(result.truth, MAX_ROWS)
    overlays = {
        title: svg.build_overlay(outlines, result.labels.shape, max_side, get_uniform_scale(result))
        for title, outlines in layers.items()
    }
    return Overview(uri, rendered_map, overlays)


def render_figures(result: Result, max_count: int) -> dict[str, list[RenderedFigure]]:
    """The job's first ``max_count`` figures, by section."""
    sections: dict[str, list[RenderedFigure]] = {}
    for figure in result.figures[:max_count]:
        uri = chart = None
        if isinstance(figure.content, Curves):
            chart = svg.build_chart(figure.content)
        else:
            uri = images.encode_data_uri(downscale_image(figure.content, _MAX_IMAGE_SIDE_PX))
        if uri or chart:
            rendered = RenderedFigure(figure.title, figure.note, uri, chart)
            sections.setdefault(figure.section, []).append(rendered)
    return sections


def format_subtitle(result: Result) -> list[str]:
    """The number of findings of each type where the types differ, and the simulation notice."""
    counts = Counter(finding.label for finding in result.findings)
    parts = []
    if 1 < len(counts) <= _MAX_COUNTED_LABELS:
        parts = [f"{count} {label}" for label, count in counts.items()]
    return [*parts, "simulated, not measured"] if result.details.get("simulated") else parts


def list_warnings(result: Result) -> list[str]:
    """The reasons for an inconclusive result, then the other warnings."""
    return list(dict.fromkeys([*(result.details.get("quality_issues") or ()), *result.warnings]))


def format_procedure_fields(result: Result) -> dict[str, Fields]:
    """The recorded procedure's non-empty parts, by title."""
    procedure = get_procedure(result)
    values = procedure.model_dump(mode="json", exclude_defaults=True)
    criteria = values.pop("acceptance", {})
    sections = {
        "Equipment": formatting.format_fields(values.pop("equipment", {}), 6),
        "Corrections from the reference standard": formatting.format_fields(
            values.pop("correction", {})
        ),
        "Procedure": formatting.format_fields(values, 6),
        # Under their keys, which the rule of each disposition quotes.
        "Acceptance criteria": [(key, f"{value:g}") for key, value in criteria.items()],
    }
    return {title: fields for title, fields in reversed(sections.items()) if fields}


def format_details(result: Result) -> Fields:
    """The job's details that no other section shows."""
    return formatting.format_fields(
        {
            key: value
            for key, value in result.details.items()
            if key not in _HIDDEN_DETAILS and formatting.format_value(value) != formatting.UNKNOWN
        }
    )


def format_settings(result: Result) -> Fields:
    """The settings that have a value."""
    settings = {key: value for key, value in result.settings.items() if value is not None}
    return formatting.format_fields(settings, digits=4)


def build_disposition_table(result: Result, max_rows: int) -> formatting.Table | None:
    """The rule that decided each finding; None without acceptance criteria."""
    rows = [
        {
            "id": finding.id,
            "disposition": finding.disposition,
            "disposition_rule": finding.details.get("disposition_rule"),
        }
        for finding in result.findings[:max_rows]
        if finding.disposition
    ]
    return formatting.build_table(rows) if rows else None


def build_detection_limit_table(result: Result) -> formatting.Table | None:
    """The smallest simulated flaw that was detected at each depth, if the job measured that."""
    rows = result.details.get("detection_limit")
    if not isinstance(rows, list) or not rows:
        return None
    unit = "mm" if result.pixel_size else "px"
    depth_key = "characteristic_time_s" if rows[0].get("depth_mm") is None else "depth_mm"
    diameter_key = f"min_diameter_{unit}"
    return formatting.build_table(
        [
            {depth_key: row.get(depth_key), diameter_key: row.get(diameter_key) or "none detected"}
            for row in rows
        ]
    )
