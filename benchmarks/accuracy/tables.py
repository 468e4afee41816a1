"""Markdown tables and JSON output of the scores."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path

from benchmarks.accuracy.scores import CaseScore, collect_pod_trials, summarise_scores
from benchmarks.specimens.cases import BASELINE_SCENARIOS
from benchmarks.specimens.scenarios import SCENARIOS
from undersight.metrics import fit_pod

ScoreGroups = dict[str, list[CaseScore]]
VERDICTS = ("defects", "none found", "inconclusive", "refused")
BLIND_SCENARIOS = [name for name, scenario in SCENARIOS.items() if scenario.is_blind]


def print_rows(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, unless it has no rows."""
    if lines := [f"| {' | '.join(map(str, row))} |" for row in rows]:
        print("", f"| {' | '.join(header)} |", f"|{'---|' * len(header)}", *lines, sep="\n")


def format_value(value: float | None, specification: str) -> str:
    if value is None:
        return "–"
    return "∞" if value == float("inf") else format(value, specification)


def format_fraction(count: int, total: int) -> str:
    return f"{count}/{total} ({count / total:.1%})" if total else "–"


def group_totals(groups: ScoreGroups) -> ScoreGroups:
    """Return totals in which each recording counts once, with its option where it has one."""
    superseded = {name.partition("+")[0] for name in groups if name.endswith("+thickness")}
    names = [name for name in groups if name not in superseded and not name.endswith("+roi")]
    totals = {
        "Total, baseline": [name for name in names if name in BASELINE_SCENARIOS],
        "Total, other scenarios": [name for name in names if name not in BASELINE_SCENARIOS],
        "Total": names,
    }
    return {title: merge_groups(groups, names) for title, names in totals.items() if names}


def merge_groups(groups: ScoreGroups, names: Iterable[str]) -> list[CaseScore]:
    return [score for name in names for score in groups.get(name, [])]


def group_baseline_by_panel(groups: ScoreGroups) -> ScoreGroups:
    """Split the baseline scenarios by surface style and by fault."""
    subgroups = defaultdict(list)
    for name in BASELINE_SCENARIOS:
        for score in groups.get(name, []):
            for key in (score.truth.style, *score.truth.faults):
                subgroups[f"{name}, {key}"].append(score)
    return dict(sorted(subgroups.items()))


def print_summaries(title: str, groups: ScoreGroups) -> None:
    header = [title, "Found at IoU 0.5", "Pixel F", "False defects/panels", "Depths within 25%"]
    header += ["Median depth error", "Bias", "90% interval coverage", " / ".join(VERDICTS)]
    header += ["`none found`/with qualifying defect", "`inconclusive`/sound"]
    print_rows(header, ([name, *_format_summary(scores)] for name, scores in groups.items()))


def _format_summary(scores: list[CaseScore]) -> list[str]:
    summary = summarise_scores(scores)
    return [
        format_fraction(summary.found_count, summary.qualifying_count),
        format_value(summary.pixel_f, ".3f"),
        f"{summary.false_count}/{summary.recording_count}",
        format_value(summary.accurate_depth_fraction, ".0%"),
        format_value(summary.median_depth_error, ".1%"),
        format_value(summary.depth_bias, "+.1%"),
        format_value(summary.interval_coverage, ".0%"),
        " / ".join(str(summary.verdict_counts.get(verdict, 0)) for verdict in VERDICTS),
        f"{summary.false_clear_count}/{summary.defective_count}",
        f"{summary.inconclusive_sound_count}/{summary.sound_count}",
    ]


def print_verdict_checks(groups: ScoreGroups) -> None:
    """Print the rates of false all-clears and of needless `inconclusive` verdicts."""
    plain = summarise_scores(merge_groups(groups, [name for name in groups if "+" not in name]))
    optioned = summarise_scores(merge_groups(groups, [name for name in groups if "+" in name]))
    blind = summarise_scores(merge_groups(groups, BLIND_SCENARIOS))
    sound = summarise_scores(merge_groups(groups, ["sound"]))
    baseline = summarise_scores(merge_groups(groups, ["flash", "pulse"]))
    checks = {
        "`none found` with a qualifying defect": (plain.false_clear_count, plain.defective_count),
        "The same, with `thickness` or `roi`": (
            optioned.false_clear_count,
            optioned.defective_count,
        ),
        "`none found` on a blind recording": (
            blind.verdict_counts.get("none found", 0),
            blind.recording_count,
        ),
        "`inconclusive` on a well-recorded sound plate": (
            sound.inconclusive_sound_count,
            sound.sound_count,
        ),
        "The same, sound panels of flash and pulse": (
            baseline.inconclusive_sound_count,
            baseline.sound_count,
        ),
    }
    rows = ([title, format_fraction(*counts)] for title, counts in checks.items() if counts[1])
    print_rows(["Verdict", "Recordings"], rows)


def print_pod(groups: ScoreGroups) -> None:
    rows = []
    for name, scores in groups.items():
        for visible_only, subset in ((False, "all"), (True, "long enough, contrast ≥ 3")):
            ratios, hits = collect_pod_trials(scores, visible_only)
            curve = fit_pod(ratios, hits) if len(hits) else None
            points = (curve.a50, curve.a90, curve.a90_95) if curve else (None,) * 3
            counts = f"{hits.sum()}/{len(hits)}"
            rows.append([name, subset, counts, *(format_value(point, ".2f") for point in points)])
    print_rows(["Heating", "Defects", "Found", "Diameter/depth at 50%", "90%", "90/95"], rows)


def print_failures(groups: ScoreGroups) -> None:
    """List the missed defects, the false defects and the wrong verdicts."""
    scores = merge_groups(groups, groups)
    header = ["Missed in", "Panel", "Defect", "Depth, mm", "Width, px", "Diameter/depth"]
    print_rows(
        [*header, "Contrast/noise", "Time/(depth²/α)", "Best IoU"],
        (
            [
                *_describe_case(score),
                f"{(defect := miss.defect).id}: {defect.outline} {defect.kind}",
                f"{defect.depth_mm:.2f}",
                *(
                    f"{value:.1f}"
                    for value in (
                        defect.diameter_px,
                        defect.aspect_ratio,
                        defect.contrast,
                        defect.fourier,
                    )
                ),
                f"{miss.iou:.2f}",
            ]
            for score in scores
            for miss in score.misses
        ),
    )
    print_rows(
        ["False defect in", "Panel", "Label", "Score", "Box", "Area, px", "Depth, mm"],
        (
            [
                *_describe_case(score),
                f.label,
                f"{f.score:.2f}",
                f.box,
                f.area_px,
                format_value(f.depth_mm, ".2f"),
            ]
            for score in scores
            for f in score.false_defects
        ),
    )
    print_rows(
        ["Wrong verdict in", "Panel", "Verdict", "Headline"],
        (
            [*_describe_case(score), score.verdict, score.headline]
            for name, group in groups.items()
            for score in group
            if _is_verdict_wrong(name, score)
        ),
    )


def _is_verdict_wrong(scenario: str, score: CaseScore) -> bool:
    if score.verdict == "none found":
        return scenario in BLIND_SCENARIOS or bool(score.qualifying_trials)
    if score.verdict == "inconclusive":
        return scenario in ("sound", "flash", "pulse") and not score.truth.defects
    return score.verdict == "refused" and scenario not in BLIND_SCENARIOS


def _describe_case(score: CaseScore) -> list[str]:
    truth = score.truth
    return [
        score.name,
        ", ".join((f"{truth.style} {truth.material}", truth.heating, *truth.faults)),
    ]


def write_json(path: Path, groups: ScoreGroups) -> None:
    """Write each row's summary and each recording's trials. An infinite median becomes null."""
    summaries = {}
    for name, scores in (groups | group_totals(groups)).items():
        summary = asdict(summarise_scores(scores))
        summaries[name] = {
            key: None if value == float("inf") else value for key, value in summary.items()
        }
    cases = {
        score.name: {
            "verdict": score.verdict,
            "headline": score.headline,
            "false_count": len(score.false_defects),
            "is_depth_measurable": score.truth.is_depth_measurable,
            "defects": [
                asdict(trial.defect)
                | {
                    "is_qualifying": trial.defect.is_qualifying,
                    "is_found": trial.finding is not None,
                    "iou": trial.iou,
                    "depth_error": trial.depth_error,
                    "is_depth_in_interval": trial.is_depth_in_interval,
                }
                for trial in score.trials
            ],
        }
        for score in merge_groups(groups, groups)
    }
    path.write_text(json.dumps({"summaries": summaries, "cases": cases}, indent=1, default=float))
