"""Write the paginated inspection report that an inspector signs.

The content is passed to the Typst template as JSON, so no text is ever interpreted as markup.
"""

import base64
import json
import logging
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, replace
from datetime import date
from pathlib import Path

import typst

from undersight.core.result import Result, Row
from undersight.core.version import VERSION
from undersight.report import formatting, images, sections
from undersight.report.pdf_fonts import select_font_files
from undersight.report.templating import (
    TEMPLATE_DIRECTORY,
    format_colour_bar_ticks,
    get_environment,
)
from undersight.review.acceptance import get_procedure
from undersight.review.export.record import SOFTWARE_NAME, InspectionRecord, to_printable_text
from undersight.review.measurement import get_uniform_scale

MAX_FINDING_ROWS = 2000
_MAX_FIGURES = 12
_MAX_MAPS = 6
_MAP_SIDE_PX = 640
_MAX_TEXT_LENGTH = 2000
_NOT_RECORDED = "not recorded"

_log = logging.getLogger("undersight")


def write_pdf(record: InspectionRecord, path: Path) -> None:
    """Write the report of a reviewed result of any job, on A4 pages."""
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        content = json.dumps(_escape_text(_build_content(record, directory)), ensure_ascii=False)
        drawings = "".join(file.read_text("utf-8") for file in directory.glob("*.svg"))
        font_files, missing = select_font_files(content + drawings)
        if missing:
            _log.warning(
                "no installed font has the characters %s, so the PDF shows their code points",
                "".join(sorted(missing))[:20],
            )
        code_points = {ord(character): f"[U+{ord(character):04X}]" for character in missing}
        (directory / "content.json").write_text(content.translate(code_points), "utf-8")
        template = shutil.copy(TEMPLATE_DIRECTORY / "report.typ", directory)
        # Typst takes font directories, and reading one that holds only these files is fastest.
        (directory / "fonts").mkdir()
        for index, font_file in enumerate(font_files):
            shutil.copy(font_file, directory / "fonts" / f"{index}{font_file.suffix}")
        fonts = typst.Fonts(False, False, [directory / "fonts"])
        typst.compile(Path(template), path, font_paths=fonts, format="pdf", pdf_tags=False)


def _escape_text(value: object) -> object:
    if isinstance(value, str):
        text = to_printable_text(value)
        return text if len(text) <= _MAX_TEXT_LENGTH else f"{text[:_MAX_TEXT_LENGTH]}…"
    if isinstance(value, dict):
        return {key: _escape_text(item) for key, item in value.items()}
    return [_escape_text(item) for item in value] if isinstance(value, list | tuple) else value


def _build_content(record: InspectionRecord, directory: Path) -> Row:
    result = record.result
    field_sections = sections.format_procedure_fields(result)
    field_sections.setdefault("Equipment", [("Equipment", _NOT_RECORDED)])
    field_sections |= {
        "Analysis": sections.format_details(result),
        "Settings": sections.format_settings(result),
    }
    return {
        "software": f"{SOFTWARE_NAME} {VERSION}",
        "part": result.details.get("part_id") or result.source,
        "operator": result.details.get("operator") or "",
        "headline": formatting.format_headline(result),
        "subtitle": " · ".join(sections.format_subtitle(result)),
        "outcome": result.disposition or result.status or "",
        "disposition": result.disposition,
        "rule": result.details.get("disposition_rule"),
        "identification": _format_identification(record),
        "warnings": sections.list_warnings(result)[: sections.MAX_ROWS],
        "overview": _save_overview(result, directory),
        "colour_bar": _save_image(images.render_colour_bar(), directory),
        "tables": _build_table_sections(record),
        "figures": _save_figures(result, directory),
        "fields": [[title, fields] for title, fields in field_sections.items() if fields],
    }


def _format_identification(record: InspectionRecord) -> sections.Fields:
    result, procedure = record.result, get_procedure(record.result)
    revision = f", revision {procedure.revision}" if procedure.revision else ""
    rows, columns = result.labels.shape
    view = f"{columns} × {rows} px"
    if scale := get_uniform_scale(result):
        width, height = (formatting.format_value(float(side * scale)) for side in (columns, rows))
        view = f"{width} × {height} mm ({view})"
    fields = {
        "Part": result.details.get("part_id"),
        "Operator": result.details.get("operator"),
        "Procedure": procedure.name and procedure.name + revision,
        "Date of analysis": result.details.get("analysis_date"),
        "Date of report": date.today().isoformat(),
        "Input": result.source,
        "Field of view": view,
        "Input SHA-256": record.input_sha256 or "not available",
        "Input fingerprint": result.input_fingerprint,
    }
    if result.labels.size == 1:  # a result without an image, such as a study
        del fields["Field of view"]
    return [(heading, value or _NOT_RECORDED) for heading, value in fields.items()]


def _build_table_sections(record: InspectionRecord) -> list[Row]:
    result = record.result
    findings = formatting.build_findings_table(
        result, MAX_FINDING_ROWS, ("disposition_rule", "note")
    )
    note = "Positions are measured from the top left corner. A dash is an unknown quantity."
    table_sections = [
        _build_table_section(
            "Findings",
            findings,
            note + _format_truncation(result.findings, MAX_FINDING_ROWS)
            if findings.rows
            else "None.",
        )
    ]
    if dispositions := sections.build_disposition_table(result, MAX_FINDING_ROWS):
        table_sections.append(_build_table_section("Dispositions", dispositions))
    table_sections.append(
        _build_table_section(
            "Review decisions",
            formatting.build_table(formatting.drop_redundant_columns(record.decisions)),
            "A rejected finding is a false call and is excluded from this report."
            if record.decisions
            else "None recorded.",
        )
    )
    if limit := sections.build_detection_limit_table(result):
        note = "From simulated flaws added to this recording. Smaller or deeper defects may remain."
        table_sections.append(_build_table_section("Detection limit", limit, note))
    for title, rows in result.tables.items():
        if rows:
            table = formatting.build_table(rows[: sections.MAX_ROWS])
            note = _format_truncation(rows, sections.MAX_ROWS)
            table_sections.append(_build_table_section(title, table, note))
    return table_sections


def _format_truncation(items: Sequence[object], max_count: int) -> str:
    return f" The first {max_count} of {len(items)} are listed." if len(items) > max_count else ""


def _build_table_section(title: str, table: formatting.Table, note: str = "") -> Row:
    parts = [
        asdict(part) | {"widths": formatting.estimate_column_widths(part)}
        for part in formatting.split_table(table)
    ]
    return {"title": title, "note": note, "parts": parts}


def _save_image(uri: str, directory: Path) -> str:
    header, _, content = uri.partition(";base64,")
    return _save_file(base64.b64decode(content), header.rpartition("/")[2], directory)


def _save_drawing(macro_name: str, directory: Path, *arguments: object) -> str:
    macro = getattr(get_environment().get_template("drawings.html").module, macro_name)
    # XML cannot hold control characters, and none of the macros' own line breaks is significant.
    return _save_file(to_printable_text(macro(*arguments)).strip().encode(), "svg", directory)


def _save_file(content: bytes, suffix: str, directory: Path) -> str:
    name = f"image-{len(list(directory.iterdir()))}.{suffix}"
    (directory / name).write_bytes(content)
    return name


def _format_colour_bar(rendered: images.RenderedMap, tick_count: int) -> Row:
    caption = f"{rendered.name} ({rendered.unit})" if rendered.unit else rendered.name
    caption += ", asinh scale" if rendered.scale.linear_width else ""
    caption += "; grey: no value" if rendered.has_gaps else ""
    return {"caption": caption, "ticks": format_colour_bar_ticks(rendered.scale, tick_count)}


def _save_overview(result: Result, directory: Path) -> Row | None:
    if (overview := sections.build_overview(replace(result, truth=None))) is None:
        return None
    return {
        "file": _save_drawing(
            "overlay_file", directory, overview.overlays["Findings"], overview.uri
        ),
        "bar": overview.rendered_map and _format_colour_bar(overview.rendered_map, 5),
    }


def _save_figures(result: Result, directory: Path) -> list[Row]:
    """The job's figures, then its maps, those in mm first."""
    figure_sections: dict[str, list[Row]] = {
        title: [
            {
                "title": figure.title,
                "note": figure.note,
                "bar": None,
                "file": _save_image(figure.uri, directory)
                if figure.uri
                else _save_drawing("chart_file", directory, figure.chart),
            }
            for figure in figures
        ]
        for title, figures in sections.render_figures(result, _MAX_FIGURES).items()
    }
    if maps := result.maps:
        for index in sorted(range(len(maps)), key=lambda i: maps.units[i] != "mm")[:_MAX_MAPS]:
            name, unit = maps.names[index], maps.units[index]
            rendered = images.render_map(name, unit, maps.images[index], _MAP_SIDE_PX)
            figure_sections.setdefault("Maps", []).append(
                {
                    "title": "",
                    "note": "",
                    "bar": _format_colour_bar(rendered, 3),
                    "file": _save_image(rendered.uri, directory),
                }
            )
    return [{"title": title, "items": items} for title, items in figure_sections.items()]
