"""Evaluate findings against a procedure's acceptance criteria, for any job.

A disposition is `reject` only where the whole uncertainty interval violates a limit, and `accept`
only where the whole interval satisfies every limit and the recording could have shown a violation.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import NamedTuple

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from undersight.core.procedure import AcceptanceCriteria, Procedure
from undersight.core.result import Disposition, Result
from undersight.geometry.polygons import compute_feret_diameters
from undersight.review.measurement import (
    BoundedValue,
    IndicationSize,
    convert_to_mm,
    get_examined_region,
    trace_finding,
)

DISTANCE_UNCERTAINTY_PX = 1.0
_RANKS = {"accept": 0, "review": 1, "reject": 2}
_NO_SCALE = "the pixel size is not known, so no size can be compared with a limit"


class Ruling(NamedTuple):
    """A disposition and the rule that decided it."""

    disposition: Disposition
    rule: str


@dataclass(frozen=True)
class Sensitivity:
    """The smallest indication that the input could have shown.

    Attributes
    ----------
    size_mm : a diameter, or a width for linear indications; None where none was demonstrated.
    condition : where that holds, such as "at a depth of 0.9 mm"; or why ``size_mm`` is None.
    """

    size_mm: float | None
    condition: str = ""


@dataclass(frozen=True)
class _Indication:
    ids: tuple[int, ...]
    region: BaseGeometry
    size: IndicationSize
    edge_distance_px: float


def record_procedure(
    result: Result,
    procedure: Procedure | None,
    part_id: str | None = None,
    operator: str | None = None,
) -> Result:
    """Store what identifies the inspection in the details, for `apply_acceptance` and exports."""
    stored = procedure.model_dump(mode="json", exclude_defaults=True) if procedure else None
    identification = {
        "part_id": part_id,
        "operator": operator,
        "analysis_date": date.today().isoformat(),
        "procedure": stored or None,
    }
    return replace(result, details=result.details | identification)


def get_procedure(result: Result) -> Procedure:
    """The procedure that `record_procedure` stored; an empty one if there is none."""
    return Procedure.model_validate(result.details.get("procedure") or {})


def apply_acceptance(
    result: Result,
    sizes: Mapping[int, IndicationSize],
    sensitivity: Sensitivity,
    *,
    is_linear: bool = False,
) -> Result:
    """Give each finding and the part a disposition under the result's recorded procedure.

    Parameters
    ----------
    result : with its status set. It is not modified.
    sizes : by finding id, for the findings that are defects. The others get no disposition.
    sensitivity : the detection limit, which must be within the criteria for an `accept`.
    is_linear : the findings are cracks. A group's length is then at least the sum of its members'
        and its width is the largest member's; a width does not depend on the part outside the view.

    Returns
    -------
    The result with its ``disposition`` and the detail ``disposition_rule``. Each finding has the
    same, and the details ``neighbour_distance_mm`` and ``edge_distance_mm``. Without criteria the
    dispositions are None.
    """
    criteria, pixel_size = get_procedure(result).acceptance, result.pixel_size
    indications = _build_indications(result, sizes) if pixel_size else []
    distances = _measure_distances(indications, pixel_size or 0.0)
    rulings: dict[int, Ruling] = {}
    part_ruling = None
    if criteria.has_limits and pixel_size:
        rulings = _evaluate_indications(indications, criteria, pixel_size, is_linear)
        area_mm2 = get_examined_region(result).area * pixel_size**2
        part_ruling = _select_worst(
            [
                Ruling("accept", "all findings are within the limits" if sizes else "no defects"),
                *_evaluate_sensitivity(result, criteria, sensitivity, area_mm2, is_linear),
                *_summarize_rulings(rulings),
                *_evaluate_area_fraction(sizes.values(), criteria, area_mm2),
            ]
        )
    elif criteria.has_limits:
        part_ruling = Ruling("review", _NO_SCALE)
        rulings = dict.fromkeys(sizes, part_ruling)
    findings = []
    for finding in result.findings:
        neighbour_mm, edge_mm = distances.get(finding.id, (None, None))
        disposition, rule = rulings.get(finding.id, (None, None))
        details = finding.details | {
            "neighbour_distance_mm": neighbour_mm,
            "edge_distance_mm": edge_mm,
            "disposition_rule": rule,
        }
        findings.append(replace(finding, disposition=disposition, details=details))
    disposition, rule = part_ruling or (None, None)
    details = result.details | {"disposition_rule": rule}
    return replace(result, findings=findings, disposition=disposition, details=details)


def _select_worst(rulings: Iterable[Ruling]) -> Ruling:
    """The first of the most severe rulings."""
    return max(rulings, key=lambda ruling: _RANKS[ruling.disposition])


def _build_indications(result: Result, sizes: Mapping[int, IndicationSize]) -> list[_Indication]:
    examined = get_examined_region(result)
    boundary = examined.boundary
    shapely.prepare([examined, boundary])
    indications = []
    for finding in result.findings:
        if finding.id in sizes:
            region = trace_finding(result.labels, finding)
            distance = boundary.distance(region) if examined.intersects(region) else 0.0
            # In units of the nominal pixel size, also where the view is oblique.
            region = shapely.transform(
                convert_to_mm(result, region), lambda xy: xy / result.pixel_size
            )
            indications.append(_Indication((finding.id,), region, sizes[finding.id], distance))
    return indications


def _measure_distances(
    indications: Sequence[_Indication], pixel_size: float
) -> dict[int, tuple[float | None, float]]:
    """By finding id, the distance in mm to the nearest other indication and to the edge."""
    regions = np.array([indication.region for indication in indications], object)
    pairs, gaps = shapely.STRtree(regions).query_nearest(
        regions, exclusive=True, return_distance=True, all_matches=False
    )
    gaps_mm = dict(zip(pairs[0].tolist(), (gaps * pixel_size).round(3).tolist(), strict=True))
    return {
        indication.ids[0]: (gaps_mm.get(index), round(indication.edge_distance_px * pixel_size, 3))
        for index, indication in enumerate(indications)
    }


def _evaluate_indications(
    indications: Sequence[_Indication],
    criteria: AcceptanceCriteria,
    pixel_size: float,
    is_linear: bool,
) -> dict[int, Ruling]:
    """Rule on each indication alone and as a member of its group."""
    # A spacing within its uncertainty of the limit forms a possible group, which cannot reject.
    candidates = [(indication, True) for indication in indications]
    if criteria.min_spacing_mm:
        for margin_px in (-DISTANCE_UNCERTAINTY_PX, DISTANCE_UNCERTAINTY_PX):
            spacing_px = max(criteria.min_spacing_mm / pixel_size + margin_px, 0.0)
            candidates += [
                (_merge_indications(members, pixel_size, is_linear), margin_px < 0)
                for members in _group_indications(indications, spacing_px)
            ]
    rulings: dict[int, Ruling] = {}
    for indication, is_certain in candidates:
        disposition, rule = _select_worst(
            _evaluate_limits(indication, criteria, pixel_size, is_linear)
        )
        if len(indication.ids) > 1:
            relation = "closer than" if is_certain else "at about"
            rule = (
                f"{_format_ids(indication.ids)} as one ({relation} "
                f"min_spacing_mm = {criteria.min_spacing_mm:g}): {rule}"
            )
        ruling = Ruling(disposition if is_certain or disposition == "accept" else "review", rule)
        for finding_id in indication.ids:
            rulings[finding_id] = _select_worst([rulings.get(finding_id, ruling), ruling])
    return rulings


def _group_indications(
    indications: Sequence[_Indication], spacing_px: float
) -> list[list[_Indication]]:
    """The chains of two or more indications whose gaps are at most ``spacing_px``."""
    from scipy.sparse import coo_array, csgraph

    if len(indications) < 2:
        return []
    regions = [indication.region for indication in indications]
    pairs = shapely.STRtree(regions).query(regions, "dwithin", distance=spacing_px)
    graph = coo_array((np.ones(pairs.shape[1]), tuple(pairs)), shape=(len(regions),) * 2)
    groups: dict[int, list[_Indication]] = {}
    for group, indication in zip(csgraph.connected_components(graph)[1], indications, strict=True):
        groups.setdefault(group, []).append(indication)
    return [members for members in groups.values() if len(members) > 1]


def _merge_indications(
    members: Sequence[_Indication], pixel_size: float, is_linear: bool
) -> _Indication:
    region = shapely.GeometryCollection([member.region for member in members])
    lengths = [member.size.length_mm for member in members]
    widths = [member.size.width_mm for member in members]
    length_px, width_px = compute_feret_diameters(region)
    length = _extend_value(lengths, length_px * pixel_size)
    width = _extend_value(widths, 0.0 if is_linear else width_px * pixel_size)
    if is_linear and length and (total := _sum_values(lengths)) and total.value > length.value:
        length = total
    return _Indication(
        tuple(member.ids[0] for member in members),
        region,
        IndicationSize(length, width, _sum_values([member.size.area_mm2 for member in members])),
        min(member.edge_distance_px for member in members),
    )


def _extend_value(values: Sequence[BoundedValue | None], extent: float) -> BoundedValue | None:
    """The largest of ``values``, with its interval shifted up to ``extent`` if that is larger."""
    if None in values:
        return None
    value, low, high = np.max([(v.value, v.low, v.high) for v in values if v], axis=0).tolist()
    shift = max(extent - value, 0.0)
    return BoundedValue(value + shift, low + shift, high + shift)


def _sum_values(values: Sequence[BoundedValue | None]) -> BoundedValue | None:
    if None in values:
        return None
    return BoundedValue(*np.sum([(v.value, v.low, v.high) for v in values if v], axis=0).tolist())


def _evaluate_limits(
    indication: _Indication, criteria: AcceptanceCriteria, pixel_size: float, is_linear: bool
) -> Iterator[Ruling]:
    size, is_truncated = indication.size, indication.edge_distance_px < DISTANCE_UNCERTAINTY_PX
    for name, unit, value, key in (
        ("length", " mm", size.length_mm, "max_length_mm"),
        ("width", " mm", size.width_mm, "max_width_mm"),
        ("area", " mm²", size.area_mm2, "max_area_mm2"),
    ):
        if (limit := getattr(criteria, key)) is not None:
            yield _compare_with_maximum(name, value, unit, key, limit)
            if is_truncated and not (is_linear and name == "width"):
                yield Ruling("review", f"it reaches the edge, so its {name} is a lower bound")
    if (limit := criteria.min_edge_distance_mm) is not None:
        distance = indication.edge_distance_px * pixel_size
        subject, bound = f"edge distance {distance:.1f} mm", f"min_edge_distance_mm = {limit:g}"
        if abs(distance - limit) < DISTANCE_UNCERTAINTY_PX * pixel_size:
            yield Ruling("review", f"{subject} is within its uncertainty of {bound}")
        elif distance < limit:
            yield Ruling("reject", f"{subject} is below {bound}")
        else:
            yield Ruling("accept", f"{subject} meets {bound}")
    yield Ruling("accept", "no limit applies to a single finding")


def _compare_with_maximum(
    name: str, measured: BoundedValue | None, unit: str, key: str, limit: float
) -> Ruling:
    bound = f"{key} = {limit:g}"
    if measured is None:
        return Ruling("review", f"the {name} is not known, so {bound} cannot be checked")
    value, low, high = (
        f"{float(f'{number:.3g}'):g}" for number in (measured.value, measured.low, measured.high)
    )
    if measured.low > limit or limit == 0:
        return Ruling("reject", f"{name} {value}{unit} exceeds {bound}")
    if measured.high > limit:
        return Ruling("review", f"{name} {value}{unit} ({low} to {high}) straddles {bound}")
    return Ruling("accept", f"{name} {value}{unit} is within {bound}")


def _evaluate_area_fraction(
    sizes: Iterable[IndicationSize], criteria: AcceptanceCriteria, examined_area_mm2: float
) -> Iterator[Ruling]:
    areas = [size.area_mm2 for size in sizes]
    if areas and (limit := criteria.max_area_fraction) is not None:
        total = _sum_values(areas)
        fraction = total and BoundedValue(*(v / examined_area_mm2 for v in vars(total).values()))
        yield _compare_with_maximum("area fraction", fraction, "", "max_area_fraction", limit)


def _summarize_rulings(rulings: Mapping[int, Ruling]) -> Iterator[Ruling]:
    """For each disposition, the rule of its first finding and the ids of the others."""
    for disposition in ("reject", "review"):
        ids = [key for key, ruling in rulings.items() if ruling.disposition == disposition]
        if ids:
            first = rulings[ids[0]]
            rule = first.rule if first.rule.startswith("No. ") else f"No. {ids[0]}: {first.rule}"
            others = [key for key in ids[1:] if rulings[key].rule != rule]
            yield first._replace(rule=f"{rule}; also {_format_ids(others)}" if others else rule)


def _format_ids(ids: Sequence[int], max_count: int = 8) -> str:
    suffix = f" and {len(ids) - max_count} more" if len(ids) > max_count else ""
    return f"No. {', '.join(map(str, ids[:max_count]))}{suffix}"


def _evaluate_sensitivity(
    result: Result,
    criteria: AcceptanceCriteria,
    sensitivity: Sensitivity,
    examined_area_mm2: float,
    is_linear: bool,
) -> Iterator[Ruling]:
    """The reasons why a rejectable defect could have been missed."""
    issues = result.details.get("quality_issues")
    if issues or result.status == "inconclusive" or result.details.get("conclusive") is False:
        yield Ruling("review", "the result is inconclusive" + (f": {issues[0]}" if issues else ""))
    limits = {"max_width_mm": criteria.max_width_mm}
    if not is_linear:
        limits["max_length_mm"] = criteria.max_length_mm
        for key, scale in (("max_area_mm2", 1.0), ("max_area_fraction", examined_area_mm2)):
            if (area := getattr(criteria, key)) is not None:
                limits[key] = 2 * math.sqrt(area * scale / math.pi)
    condition = f" {sensitivity.condition}".rstrip()
    if sensitivity.size_mm is None:
        yield Ruling("review", f"no detection limit was demonstrated{condition}")
        return
    for key, required_mm in limits.items():
        if required_mm is not None and sensitivity.size_mm > required_mm:
            yield Ruling(
                "review",
                f"the detection limit{condition}, {sensitivity.size_mm:.3g} mm, "
                f"is worse than the {required_mm:.3g} mm that {key} requires",
            )
