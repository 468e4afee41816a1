"""``trend``: each component's temperature over a series of inspections."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from undersight.condition import results
from undersight.condition.model import ConditionModel
from undersight.condition.pipeline import predict
from undersight.condition.preprocessing.sources import (
    Source,
    StrPath,
    list_recordings,
    select_paths,
)
from undersight.condition.storage import load_model
from undersight.core import progress
from undersight.core.errors import InputError
from undersight.core.result import Curves, Figure, Result, Row
from undersight.io.storage.serialization import write_csv

_LINE_LABELS = {
    "over_ambient": "over ambient",
    "difference": "difference from normal",
    "over_similar": "over a similar part",
}
_SIGNIFICANCE_LEVEL = 0.02  # of Kendall's test
_MIN_TEST_COUNT = 5  # inspections; fewer cannot reach that level
_SECONDS_PER_DAY = 86_400


class _Inspection(NamedTuple):
    """What a trend keeps of a result. Its images would fill memory in a long series."""

    source: Source
    summary: Row
    component_rows: list[Row]
    warnings: list[str]


def trend(
    sources: StrPath | Iterable[Source], model: StrPath | ConditionModel, **options: Any
) -> Result:
    """Follow each component over a series of inspections.

    Parameters
    ----------
    sources : recordings, or one directory of them. They are sorted by their recording dates if
        each has a distinct one, and otherwise kept in order.
    model, options : as for `predict`.

    Returns
    -------
    The last inspection's result, with the tables "Inspections" and "Trends" and a chart per
    component.

    Raises
    ------
    InputError : there are fewer than two recordings, or `predict` rejects one.
    """
    sources, loaded_model = list_recordings(sources), load_model(model)
    if len(sources) < 2:
        raise InputError(f"a trend needs at least two inspections, but got {len(sources)}")
    inspections = []
    with progress.track_step("Inspections", len(sources)) as advance:
        for source in sources:
            result = predict(source, loaded_model, **options)
            name = next(iter(select_paths([source])), result.source)
            summary = {"source": name, "verdict": result.verdict} | {
                key: result.details[key] for key in ("probability", "worst_severity", "recorded")
            }
            rows = result.tables[results.COMPONENTS_TABLE]
            inspections.append(_Inspection(source, summary, rows, result.warnings))
            advance(1)
    if days := _convert_to_days([inspection.summary["recorded"] for inspection in inspections]):
        inspections = [inspections[index] for index in np.argsort(days, kind="stable")]
    times = sorted(days) if days else [float(number + 1) for number in range(len(inspections))]
    last = predict(inspections[-1].source, loaded_model, **options)

    rows = [
        {"inspection": number, "source": inspection.summary["source"]} | row
        for number, inspection in enumerate(inspections, 1)
        for row in inspection.component_rows
    ]
    series = {name: _extract_series(rows, name) for name in last.details["over_ambient"]}
    slope_key = "change_a_day" if days else "change_an_inspection"
    tables: dict[str, list[Row]] = {
        results.INSPECTIONS_TABLE: [
            {"inspection": number} | inspection.summary
            for number, inspection in enumerate(inspections, 1)
        ],
        results.TRENDS_TABLE: [],
        **last.tables,
    }
    for name, lines in series.items():
        direction, slope = _estimate_trend(times, lines.get(_LINE_LABELS["over_ambient"]))
        tables[results.TRENDS_TABLE].append(
            {"component": name, "trend": direction, slope_key: slope}
        )
    axis_labels = "Days" if days else "Inspection", last.details["unit"].replace("unknown", "Value")
    inputs = select_paths([*(inspection.source for inspection in inspections[::-1]), model])
    return replace(
        last,
        headline=results.format_trend_headline(str(last.headline), tables),
        tables=tables,
        figures=[
            Figure("Each component's trend", name, Curves(times, lines, *axis_labels))
            for name, lines in series.items()
        ],
        files={"components.csv": partial(write_csv, rows=rows)},
        warnings=list(dict.fromkeys(text for item in inspections for text in item.warnings)),
        settings=last.settings | {"inputs": inputs if last.settings["inputs"] else []},
    )


def _convert_to_days(timestamps: list[str | None]) -> list[float] | None:
    """Return the days since the earliest timestamp; None unless all are valid and distinct."""
    try:
        times = [datetime.fromisoformat(text or "").replace(tzinfo=None) for text in timestamps]
    except (ValueError, TypeError):
        return None
    if len(set(times)) < len(times):
        return None
    return [(time - min(times)).total_seconds() / _SECONDS_PER_DAY for time in times]


def _extract_series(rows: list[Row], component: str) -> dict[str, list[float]]:
    rows = [row for row in rows if row["component"] == component]
    return {
        label: [math.nan if row[key] is None else row[key] for row in rows]
        for key, label in _LINE_LABELS.items()
        if any(row[key] is not None for row in rows)
    }


def _estimate_trend(
    times: Sequence[float], values: Sequence[float] | None
) -> tuple[str | None, float | None]:
    """Return the direction by Kendall's test, and the Theil-Sen slope. Both resist outliers."""
    from scipy.stats import kendalltau, theilslopes

    points = [pair for pair in zip(times, values or (), strict=False) if math.isfinite(pair[1])]
    if len(points) < 2:
        return None, None
    x, y = np.transpose(points)
    slope = float(theilslopes(y, x).slope)
    if len(points) < _MIN_TEST_COUNT:
        return None, slope
    if kendalltau(x, y).pvalue < _SIGNIFICANCE_LEVEL:
        return "rising" if slope > 0 else "falling", slope
    return "no clear trend", slope
