"""The development and test splits. A case is named ``<scenario>-<seed>``, like ``shake-3001``."""

import zlib
from pathlib import Path

import numpy as np

from benchmarks.specimens import disturbances, exports
from benchmarks.specimens.camera import apply_sensor, render_scene
from benchmarks.specimens.exposures import HEATINGS, plan_exposure
from benchmarks.specimens.panels import Panel
from benchmarks.specimens.parts import generate_standard_plate
from benchmarks.specimens.plates import generate_baseline_plate
from benchmarks.specimens.responses import CACHE_DIRECTORY, load_response
from benchmarks.specimens.scenarios import SCENARIOS
from benchmarks.specimens.truth import Truth, build_case
from undersight import Recording

# Study failures on the development split only. The test split is for final figures.
SPLITS = ("development", "test")
BASELINE_SEEDS = {"development": range(1020, 1065), "test": range(2010, 2085)}
FIRST_SEEDS = {"development": 3000, "test": 4000}
SEED_BLOCK_SIZE = 1000
POOL_SIZE = 48  # plates per split, shared by the scenarios that change only the recording

BASELINE_SCENARIOS = ("flash", "pulse", "flash-degraded", "pulse-degraded")
SCENARIO_NAMES = (
    *BASELINE_SCENARIOS,
    *sorted(SCENARIOS, key=lambda name: list(SCENARIOS).index(name.partition("+")[0])),
)
BASELINE_FAULTS = ("no cold frame", "8 bits frame by frame", "saturation", "drift")


def list_cases(split: str, scenario: str) -> list[str]:
    """Return the names of a scenario's recordings in ``split``."""
    if scenario in BASELINE_SCENARIOS:
        seeds = BASELINE_SEEDS[split]
    else:
        count = SCENARIOS[scenario].case_counts[SPLITS.index(split)]
        seeds = range(FIRST_SEEDS[split], FIRST_SEEDS[split] + count)
    return [f"{scenario}-{seed}" for seed in seeds]


def parse_case_name(name: str) -> tuple[str, int]:
    """Return the scenario and the seed."""
    scenario, _, seed = name.rpartition("-")
    if scenario not in SCENARIO_NAMES or not seed.isdigit():
        raise ValueError(f"case name must be <scenario>-<seed> with a known scenario, got {name!r}")
    return scenario, int(seed)


def load_case(name: str, cache_directory: Path = CACHE_DIRECTORY) -> tuple[Recording, Truth]:
    """Return one recording and its truth. Any seed is valid, also outside the splits."""
    scenario_name, seed = parse_case_name(name)
    if scenario_name in BASELINE_SCENARIOS:
        return _load_baseline_case(name, cache_directory)
    scenario = SCENARIOS[scenario_name]
    stream = zlib.crc32((scenario.seed_name or scenario_name).encode())
    has_flaws = scenario.is_flawed[seed % len(scenario.is_flawed)]
    if scenario.generate_panel is None:
        panel = _generate_pool_plate(seed, stream, has_flaws)
    else:
        panel = scenario.generate_panel(np.random.default_rng([seed, stream, 0]), has_flaws)
    rng = np.random.default_rng([seed, stream, 1])
    response = load_response(panel, cache_directory)
    if scenario.map_view:
        response = scenario.map_view(rng, response)
    capture = render_scene(rng, response, scenario.plan_exposure(rng, response))
    for apply_stage in (*scenario.disturbances, apply_sensor, *scenario.exports):
        apply_stage(rng, capture)
    recording, truth = build_case(name, panel, capture)
    truth.is_blind = scenario.is_blind
    return recording, truth


def _generate_pool_plate(seed: int, stream: int, has_flaws: bool) -> Panel:
    block, index = divmod(seed, SEED_BLOCK_SIZE)
    rng = np.random.default_rng([block, (stream + index) % POOL_SIZE, 2])
    return generate_standard_plate(rng, has_flaws)


def _load_baseline_case(name: str, cache_directory: Path) -> tuple[Recording, Truth]:
    """Return a large plate under a flash or a pulse, clean or with one to four faults."""
    scenario_name, seed = parse_case_name(name)
    heating, _, degraded = scenario_name.partition("-")
    panel = generate_baseline_plate(seed)
    response = load_response(panel, cache_directory)
    rng = np.random.default_rng([seed, 1 + HEATINGS.index(heating)])
    exposure = plan_exposure(rng, response, heating, (60, 1000))
    indices = rng.permutation(len(BASELINE_FAULTS))[: rng.integers(1, len(BASELINE_FAULTS) + 1)]
    faults = tuple(BASELINE_FAULTS[index] for index in sorted(indices)) if degraded else ()
    capture = render_scene(rng, response, exposure)
    for fault, apply_stage in (
        ("drift", disturbances.add_camera_drift),
        (None, apply_sensor),
        ("saturation", exports.clip_at_saturation),
        ("no cold frame", exports.remove_cold_frames),
        ("8 bits frame by frame", exports.rescale_frames),
    ):
        if fault is None or fault in faults:
            apply_stage(rng, capture)
    recording, truth = build_case(name, panel, capture)
    truth.faults = faults
    return recording, truth
