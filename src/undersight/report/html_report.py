"""Write the HTML report and the batch index. They contain no script and fetch nothing."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path

from undersight.core.parallel import map_in_threads
from undersight.core.result import Result, Row
from undersight.io.storage.results import get_table_file_names
from undersight.io.storage.serialization import list_columns
from undersight.report import formatting, images, sections, svg
from undersight.report.sections import MAX_MAPS, MAX_ROWS
from undersight.report.templating import get_environment

MAX_CHARTS = 48
_MAX_LARGE_MAPS = 12
_MAX_SIZE_COLUMNS = 4
_VIDEO_SUFFIXES = (".mp4", ".webm")


def write_report(result: Result, path: Path) -> None:
    """Write the report of one result to ``path``."""
    is_comparison = formatting.is_map_comparison(result)
    charted = [] if is_comparison else [item for item in result.findings if item.curves]
    charts = [(item, item.curves and svg.build_chart(item.curves)) for item in charted[:MAX_CHARTS]]
    identification = {key: result.details.get(key) for key in ("part_id", "operator")}
    _render_page(
        "report.html",
        path,
        result=result,
        is_comparison=is_comparison,
        headline=formatting.format_headline(result),
        subtitle=sections.format_subtitle(result),
        identification=formatting.format_fields({k: v for k, v in identification.items() if v}),
        warnings=sections.list_warnings(result),
        overview=None if is_comparison and not result.findings else sections.build_overview(result),
        findings=formatting.build_findings_table(result, MAX_ROWS),
        dispositions=sections.build_disposition_table(result, MAX_ROWS),
        detection_limit=sections.build_detection_limit_table(result),
        charts=[(finding, chart) for finding, chart in charts if chart],
        chart_count=len(charted),
        tables=[
            (title, file_name, len(rows), formatting.build_table(rows[:MAX_ROWS]))
            for title, file_name in get_table_file_names(result).items()
            if (rows := result.tables[title])
        ],
        figures=sections.render_figures(result, MAX_MAPS),
        map_sections=_render_maps(result),
        max_maps=MAX_MAPS,
        videos=[name for name in result.files if name.lower().endswith(_VIDEO_SUFFIXES)],
        field_sections=sections.format_procedure_fields(result)
        | {
            "Details": sections.format_details(result),
            "Settings": sections.format_settings(result),
        },
    )


def write_index(rows: Sequence[Row], tables: Mapping[str, Sequence[Row]], path: Path) -> None:
    """Write the index of a batch.

    Parameters
    ----------
    rows : the fields of each `Outcome`, with the URL ``report`` and the data URI ``thumbnail``.
        A numeric detail named ``total_*`` or ``max_*`` gets a column, with its sum or maximum.
    tables : the job's own tables, by file stem.
    """
    sizes = _list_sizes(rows)
    _render_page(
        "index.html",
        path,
        rows=rows,
        sizes=formatting.build_table([*sizes, _compute_totals(sizes)]),
        counts=Counter(row.get("disposition") or row.get("status") for row in rows),
        tables=[
            (
                formatting.format_heading(stem),
                f"{stem}.csv",
                len(table),
                formatting.build_table(table[:MAX_ROWS]),
            )
            for stem, table in tables.items()
            if table
        ],
    )


def _list_sizes(rows: Sequence[Row]) -> list[Row]:
    sizes = formatting.drop_redundant_columns(
        [
            {
                key: value
                for key, value in row["details"].items()
                if key.startswith(("total_", "max_")) and type(value) in (int, float)
            }
            for row in rows
        ]
    )
    keys = list_columns(sizes)[:_MAX_SIZE_COLUMNS]
    return [
        {"findings": row["findings"]} | {key: size[key] for key in keys}
        for row, size in zip(rows, sizes, strict=True)
    ]


def _compute_totals(sizes: Sequence[Row]) -> Row:
    totals = {}
    for key in list_columns(sizes):
        values = [size[key] for size in sizes if size[key] is not None]
        totals[key] = max(values, default=None) if key.startswith("max_") else sum(values)
    return totals


def _render_maps(result: Result) -> dict[str, list[images.RenderedMap]]:
    """The maps by section. In a comparison of methods, the best map of each comes first."""
    if not (maps := result.maps):
        return {}
    max_side = 640 if len(maps) <= _MAX_LARGE_MAPS else 400
    rendered = map_in_threads(
        lambda i: images.render_map(maps.names[i], maps.units[i], maps.images[i], max_side),
        range(min(len(maps), MAX_MAPS)),
    )
    best_names = result.details.get("best_maps", {}).values()
    if len(best_names) < 2:
        return {"Maps": rendered}
    return {
        "The best map of each method": [item for item in rendered if item.name in best_names],
        "The other maps": [item for item in rendered if item.name not in best_names],
    }


def _render_page(template_name: str, path: Path, **values: object) -> None:
    page = get_environment().get_template(template_name).render(today=date.today(), **values)
    path.write_text(page, "utf-8", errors="backslashreplace")
