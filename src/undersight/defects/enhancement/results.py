"""Compare the methods' maps, and keep an `enhance` result consistent after a review."""

from dataclasses import dataclass, replace
from typing import TypedDict

import numpy as np

from undersight.core.maps import Maps
from undersight.core.result import Finding, Result, Row
from undersight.defects.enhancement.scores import compute_prominence, compute_snr_by_map
from undersight.defects.neighbourhoods import find_neighbourhoods

SNR_TABLE, SNR_SOURCE_TABLE = "SNR by method", "The map behind each SNR"


class EnhanceDetails(TypedDict):
    """``best_maps`` has the name of the best map by method title."""

    best_maps: dict[str, str]


@dataclass(eq=False)
class MapComparison:
    """All maps, led by each method's best, and the known defects with their best SNR."""

    maps: Maps
    best_map: str
    details: EnhanceDetails
    findings: list[Finding]
    tables: dict[str, list[Row]]


def compare_maps(
    maps_by_title: dict[str, Maps], labels: np.ndarray, findings: list[Finding]
) -> MapComparison:
    """Rank the maps by the SNR of ``findings`` or, if there are none, by prominence."""
    sites = find_neighbourhoods(labels, findings)
    snrs = {title: compute_snr_by_map(maps, sites) for title, maps in maps_by_title.items()}
    # The geometric mean prefers a map that shows every defect to one that shows a few strongly.
    scores = {
        title: np.log1p(np.nan_to_num(snrs[title])).sum(axis=1)
        if sites
        else compute_prominence(maps)
        for title, maps in maps_by_title.items()
    }
    best_maps = {title: maps.names[scores[title].argmax()] for title, maps in maps_by_title.items()}
    single_maps = [
        Maps(maps.images[index : index + 1], [name], [maps.units[index]])
        for maps in maps_by_title.values()
        for index, name in enumerate(maps.names)
    ]
    if len(maps_by_title) > 1:
        single_maps.sort(key=lambda entry: entry.names[0] not in best_maps.values())

    snr_rows: list[Row] = [{"method": title} for title in maps_by_title]
    source_rows: list[Row] = [{"method": title} for title in maps_by_title]
    for snr_row, source_row, (title, maps) in zip(
        snr_rows, source_rows, maps_by_title.items(), strict=True
    ):
        for finding, snr_by_map in zip(findings, snrs[title].T, strict=True):
            column = _format_column(finding)
            snr_row[column] = source_row[column] = None
            if not np.isnan(snr_by_map).all():
                snr_row[column] = round(float(np.nanmax(snr_by_map)), 2)
                source_row[column] = maps.names[np.nanargmax(snr_by_map)].removeprefix(f"{title}: ")
    return MapComparison(
        maps=Maps.join(single_maps),
        best_map=best_maps[max(scores, key=lambda title: scores[title].max())],
        details=EnhanceDetails(best_maps=best_maps),
        findings=[replace(finding, snr=_get_best_snr(finding, snr_rows)) for finding in findings],
        tables={SNR_TABLE: snr_rows, SNR_SOURCE_TABLE: source_rows} if findings else {},
    )


def update_result(result: Result) -> Result:
    """Drop the SNR of rejected defects, and blank that of redrawn and added ones.

    The dense maps that the SNR of a sparse method needs are not stored, so it is not recomputed.
    """
    is_measured = {
        _format_column(finding): finding.details.get("review") not in ("redrawn", "added")
        for finding in result.findings
    }
    tables = {
        title: [
            {"method": row["method"]}
            | {
                column: row.get(column) if is_valid else None
                for column, is_valid in is_measured.items()
            }
            for row in rows
        ]
        for title, rows in result.tables.items()
        if title in (SNR_TABLE, SNR_SOURCE_TABLE) and result.findings
    }
    return replace(result, tables=tables)


def _format_column(finding: Finding) -> str:
    return f"defect {finding.id}"


def _get_best_snr(finding: Finding, rows: list[Row]) -> float | None:
    values = (row[_format_column(finding)] for row in rows)
    return max((value for value in values if value is not None), default=None)
