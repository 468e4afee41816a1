import json
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.accuracy.runner import main
from benchmarks.specimens import exports
from benchmarks.specimens.builders import Hole, build_plate
from benchmarks.specimens.camera import apply_sensor, render_scene
from benchmarks.specimens.cases import SCENARIO_NAMES, SPLITS, list_cases, load_case
from benchmarks.specimens.exposures import plan_exposure
from benchmarks.specimens.plates import generate_baseline_plate
from benchmarks.specimens.responses import load_response
from benchmarks.specimens.scenarios import SCENARIOS
from benchmarks.specimens.truth import build_case


@pytest.fixture(scope="module")
def cache_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("responses")


@pytest.fixture(scope="module")
def small_plate(cache_directory):
    panel = build_plate(holes=[Hole(20, 16, diameter_mm=6, depth_mm=0.8)], shape=(32, 40))
    return panel, load_response(panel, cache_directory)


def test_list_cases_splits_are_disjoint():
    development, test = (
        {
            name.rpartition("-")[2]
            for scenario in SCENARIO_NAMES
            for name in list_cases(split, scenario)
        }
        for split in SPLITS
    )
    assert not development & test
    assert len(list_cases("test", "sound")) >= 60


def test_generate_baseline_plate_is_sound_for_third_of_seeds():
    panels = [generate_baseline_plate(seed) for seed in range(1020, 1035)]
    assert sum(not panel.flaws for panel in panels) == 5
    assert all(np.max(sum(flaw.pixel_mask for flaw in panel.flaws)) <= 1 for panel in panels)


def test_load_case_has_stated_noise_and_defects(cache_directory):
    recording, truth = load_case("pulse-1021", cache_directory)
    frames = recording.frames
    assert frames.shape == (194, 128, 160)  # the published figures depend on the random draws
    assert truth.defects[0].contrast == pytest.approx(142.23, abs=0.1)
    cold = frames[truth.times < 0]
    assert np.sqrt(cold.var(axis=0, ddof=1).mean()) == pytest.approx(truth.noise, rel=0.03)
    rise = frames[truth.times > truth.duration].mean(axis=0) - cold.mean(axis=0)
    strongest = max(truth.defects, key=lambda defect: defect.contrast)
    assert truth.labels.flat[rise.argmax()] == strongest.id
    assert np.array_equal(load_case("pulse-1021", cache_directory)[0].frames, frames)


@pytest.mark.parametrize(
    "name", [name for name, scenario in SCENARIOS.items() if scenario.generate_panel is None]
)
def test_scenario_stages_give_consistent_recording(small_plate, name):
    (panel, response), scenario, rng = small_plate, SCENARIOS[name], np.random.default_rng(0)
    response = scenario.map_view(rng, response) if scenario.map_view else response
    capture = render_scene(rng, response, scenario.plan_exposure(rng, response))
    for apply_stage in (*scenario.disturbances, apply_sensor, *scenario.exports):
        apply_stage(rng, capture)
    recording, truth = build_case(name, panel, capture)
    assert recording.frames.shape == (len(truth.times), *truth.labels.shape)
    assert 3 <= len(truth.times) <= 200
    assert (np.diff(truth.times) > 0).all()
    if not scenario.is_blind:
        assert truth.defects[0].is_qualifying
    elif truth.heating == "none":
        assert truth.defects[0].contrast == 0


def test_apply_sensor_noise_has_requested_autocorrelation(small_plate):
    rng, response = np.random.default_rng(0), small_plate[1]
    exposure = replace(plan_exposure(rng, response, frame_range=(199, 200)), noise_pole=0.7)
    capture = render_scene(rng, response, exposure)
    capture.frames[:] = 0
    apply_sensor(rng, capture)
    noise = (capture.frames - capture.frames.mean(axis=0))[:, ~capture.dead_mask]
    assert noise.std() == pytest.approx(exposure.noise, rel=0.04)
    assert (noise[1:] * noise[:-1]).mean() / noise.var() == pytest.approx(0.7, abs=0.03)


def test_build_case_counts_quantisation_and_masking(small_plate):
    (panel, response), rng = small_plate, np.random.default_rng(0)
    capture = render_scene(rng, response, replace(plan_exposure(rng, response), noise=0.05))
    contrast = build_case("plate", panel, capture)[1].defects[0].contrast
    exports.round_to_whole_degrees(rng, capture)
    (defect,) = build_case("plate", panel, capture)[1].defects
    assert defect.contrast == pytest.approx(contrast * 0.05 / np.sqrt(0.05**2 + 1 / 12))
    capture.observable_mask[:, :20] = False
    assert not build_case("plate", panel, capture)[1].defects[0].is_visible


def test_accuracy_command_writes_table_and_json(cache_directory, tmp_path, capsys):
    path = tmp_path / "scores.json"
    main(
        [
            "--scenario",
            "plaster",
            "--count",
            "1",
            "--json",
            str(path),
            "--cache",
            str(cache_directory),
        ]
    )
    summary = json.loads(path.read_text())["summaries"]["plaster"]
    assert (summary["recording_count"], summary["qualifying_count"]) == (1, 3)
    assert f"| plaster | {summary['found_count']}/3 " in capsys.readouterr().out
