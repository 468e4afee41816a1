"""Detection, outline, depth and verdict accuracy of `inspect` on simulated specimens.

Only documented names of undersight are used, so PYTHONPATH can select another version to score.
"""

import argparse
import sys
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from inspect import signature
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import undersight
from benchmarks.accuracy import plots, tables
from benchmarks.accuracy.classical import run_classical_methods
from benchmarks.accuracy.scores import CaseScore, score_result
from benchmarks.specimens.cases import (
    SCENARIO_NAMES,
    SPLITS,
    list_cases,
    load_case,
    parse_case_name,
)
from benchmarks.specimens.exposures import HEATINGS
from benchmarks.specimens.responses import CACHE_DIRECTORY
from benchmarks.specimens.scenarios import SCENARIOS
from benchmarks.specimens.truth import Truth
from undersight import Recording, Result, UndersightError

CaseOutput = tuple[CaseScore, dict[str, CaseScore], plots.CasePreview | None]


def run_inspect(scenario: str, recording: Recording, truth: Truth, model: Path | None) -> Result:
    """Inspect with the scenario's options. An `UndersightError` gives the verdict `refused`."""
    arguments = {"diffusivity": truth.diffusivity, "model": model}
    option_values = {"thickness": truth.thickness_mm, "roi": truth.roi}
    for option in SCENARIOS[scenario].inspect_options if scenario in SCENARIOS else ():
        if option in signature(undersight.inspect).parameters:
            arguments[option] = option_values[option]
    try:
        return undersight.inspect(recording, **arguments)
    except UndersightError as error:
        return Result(recording.source, "refused", np.zeros_like(truth.labels), headline=str(error))


def evaluate_case(name: str, options: argparse.Namespace) -> CaseOutput:
    """Return the score of `inspect`, those of the classical methods, and a preview of a failure."""
    scenario, _ = parse_case_name(name)
    recording, truth = load_case(name, options.cache)
    try:
        result = run_inspect(scenario, recording, truth, options.model)
    except Exception as error:
        error.add_note(f"while inspecting case {name}")
        raise
    score, classical_scores, preview = score_result(name, truth, result), {}, None
    if options.classical and scenario in HEATINGS:
        for method, thresholded in run_classical_methods(recording, truth).items():
            classical_scores[f"{scenario}, {method}"] = score_result(name, truth, thresholded)
    if options.pictures and (score.misses or score.false_defects or options.all_pictures):
        preview = plots.build_preview(score, recording, result)
    return score, classical_scores, preview


def evaluate_cases(names: list[str], options: argparse.Namespace) -> Iterator[CaseOutput]:
    evaluate = partial(evaluate_case, options=options)
    if options.workers == 1:
        yield from map(evaluate, names)
        return
    with ProcessPoolExecutor(options.workers, get_context("spawn")) as executor:
        yield from executor.map(evaluate, names)


def parse_arguments(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy", description=__doc__)
    add = parser.add_argument
    add("--set", choices=SPLITS, default="development")
    add(
        "--scenario",
        nargs="+",
        choices=SCENARIO_NAMES,
        default=SCENARIO_NAMES,
        metavar="NAME",
        help=f"default: all of {', '.join(SCENARIO_NAMES)}",
    )
    add("--count", type=int, metavar="N", help="score only the first N recordings per scenario")
    add("--workers", type=int, default=1, metavar="N", help="number of processes")
    add("--model", type=Path, help="an ONNX file to use instead of the shipped model")
    add(
        "--classical",
        action="store_true",
        help="also score the classical methods on flash and pulse",
    )
    add("--pictures", type=Path, metavar="DIR", help="write the POD plot and the failures here")
    add("--all-pictures", action="store_true", help="draw every recording, not only the failures")
    add("--json", type=Path, metavar="FILE", help="write every summary and trial here")
    add("--cache", type=Path, default=CACHE_DIRECTORY, metavar="DIR", help="cache of solved panels")
    return parser.parse_args(arguments)


def main(arguments: list[str] | None = None) -> None:
    options = parse_arguments(arguments)
    scenarios = dict.fromkeys(options.scenario)
    names = [
        name
        for scenario in scenarios
        for name in list_cases(options.set, scenario)[: options.count]
    ]
    groups, classical_groups, previews = defaultdict(list), defaultdict(list), []
    for index, (score, classical_scores, preview) in enumerate(evaluate_cases(names, options), 1):
        if sys.stderr.isatty():
            print(f"{index}/{len(names)}", end="\r", file=sys.stderr)
        groups[parse_case_name(score.name)[0]].append(score)
        for title, classical_score in classical_scores.items():
            classical_groups[title].append(classical_score)
        if preview:
            previews.append(preview)

    pod_groups = {name: groups[name] for name in HEATINGS if name in groups}
    tables.print_failures(groups)
    tables.print_summaries("Classical method", classical_groups)
    tables.print_summaries("Baseline by panel", tables.group_baseline_by_panel(groups))
    tables.print_pod(pod_groups)
    tables.print_summaries(f"Simulated, {options.set}", groups | tables.group_totals(groups))
    tables.print_verdict_checks(groups)
    if options.json:
        tables.write_json(options.json, groups)
    if options.pictures:
        options.pictures.mkdir(parents=True, exist_ok=True)
        plots.draw_contact_sheets(previews, options.pictures, f"{options.set}-cases")
        if pod_groups:
            plots.draw_pod(pod_groups, options.pictures / f"{options.set}-pod.png")
