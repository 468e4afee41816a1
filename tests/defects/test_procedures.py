"""`inspect` with a procedure, a nominal thickness and a reference, on the second solver."""

import json
from dataclasses import replace

import numpy as np
import pytest

import undersight
from benchmarks.specimens.builders import (
    CameraView,
    Hole,
    build_plate,
    build_stiffened_panel,
    record_panel,
)
from tests.cli.conftest import cli  # noqa: F401
from undersight import Procedure
from undersight.defects.analysis import bin_recording
from undersight.defects.evaluation import _get_sensitivity
from undersight.defects.reference import difference
from undersight.metrics import match_instances
from undersight.review.decisions import FindingChange, apply_change, list_decided_findings
from undersight.review.storage import read_review, write_review


def test_inspect_command_rejects_part_and_follows_review(cli, tmp_path):  # noqa: F811
    recording, truth = record_panel(build_plate(holes=[Hole(20, 32, 6, 1), Hole(56, 32, 14, 1)]))
    undersight.convert(replace(recording, pixel_size=None), tmp_path / "panel.h5")
    (tmp_path / "ft7.toml").write_text(
        f'name = "FT-7"\ndiffusivity = {truth.diffusivity}\nthickness_mm = 3\npixel_size_mm = 0.5\n'
        "[acceptance]\nmax_length_mm = 10\n"
    )
    arguments = ("inspect", "panel.h5", "--procedure", "ft7.toml", "--fail-on-reject", "-o")
    assert cli(*arguments, "result", "--part-id", "007").code == 3
    stored = json.loads((tmp_path / "result" / "findings.json").read_text())
    assert (stored["disposition"], stored["part_id"]) == ("reject", "007")
    small, large = sorted(stored["findings"], key=lambda finding: finding["area_px"])
    assert (small["disposition"], large["disposition"]) == ("accept", "reject")
    assert (small["length_mm"], large["length_mm"]) == pytest.approx((6, 14), abs=1)

    result = undersight.load(tmp_path / "result")
    review = read_review(tmp_path / "result", result)
    key = list_decided_findings(result, review)[large["id"] - 1][1].key
    apply_change(result, review, key, FindingChange(status="rejected"))
    write_review(tmp_path / "result", review)
    reviewed = undersight.load_reviewed(tmp_path / "result", pictures=False)
    assert reviewed.disposition == "accept"
    assert reviewed.details["total_area_mm2"] == pytest.approx(small["area_mm2"], abs=0.01)
    assert cli("export", "result", "-o", "a.geojson").code == 0
    assert json.loads((tmp_path / "a.geojson").read_text())["inspection"]["disposition"] == "accept"
    assert cli(*arguments, "half", "--pixel-size", 0.25).code == 0  # the option overrides


def test_inspect_reviews_unheated_recording():
    frames = np.random.default_rng(0).normal(20, 0.03, (30, 32, 32))
    procedure = Procedure(material="cfrp", thickness_mm=2, acceptance={"max_length_mm": 10})
    result = undersight.inspect(frames, fps=5, pixel_size=0.5, procedure=procedure)
    assert (result.verdict, result.disposition) == ("inconclusive", "review")


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"thickness": 2}, 2.0),
        ({"thickness": 3}, 3.0),
        ({"thickness": 2, "max_depth_mm": 2}, 4.0),
        ({"max_depth_mm": 2.5}, None),
        ({"max_depth_mm": 9}, None),
        ({}, None),
    ],
)
def test_get_sensitivity_reads_limit_at_required_depth(keys, expected):
    rows = [{"depth_mm": z, "min_diameter_mm": d} for z, d in ((1, 2.0), (2, 4.0), (3, None))]
    details = {"detection_limit": rows, "heating": "flash"}
    result = undersight.Result("a", "none found", np.zeros((1, 1)), details=details, settings=keys)
    procedure = Procedure(acceptance={"max_length_mm": 5, "max_depth_mm": keys.get("max_depth_mm")})
    assert _get_sensitivity(result, procedure).size_mm == expected


def test_inspect_measures_wall_that_is_thin_everywhere():
    recording, truth = record_panel(build_plate(thickness_mm=1.5, shape=(32, 40)))
    result = undersight.inspect(recording, diffusivity=truth.diffusivity, thickness=3)
    (finding,) = result.findings
    assert finding.details["remaining_wall_mm"] == pytest.approx(1.5, rel=0.05)
    assert np.mean(np.abs(result.maps["interface depth"] / 1.5 - 1) < 0.05) > 0.95


@pytest.fixture(scope="module")
def sound_panel():
    return build_stiffened_panel(2, has_flaws=False)


def record_reference(panel, **options):
    return record_panel(panel, view=CameraView((84, 116), (3, 0), 1), seed=2, **options)[0]


@pytest.mark.parametrize("roi", [None, (4, 3, 114, 82)])
def test_inspect_reference_leaves_only_defects(sound_panel, roi):
    recording, truth = record_panel(build_stiffened_panel(2), view=CameraView((84, 116)), seed=1)
    result = undersight.inspect(recording, reference=record_reference(sound_panel), roi=roi)
    assert len(result.findings) == len(match_instances(result.labels, truth.labels, 0.4)) == 4


def test_inspect_reference_clears_sound_part_and_rejects_other_excitation(sound_panel):
    recording = record_panel(sound_panel, view=CameraView((84, 116)), seed=1)[0]
    result = undersight.inspect(recording, reference=record_reference(sound_panel))
    assert (result.verdict, result.findings) == ("none found", [])
    with pytest.raises(undersight.InputError, match="same excitation"):
        undersight.inspect(recording, reference=record_reference(sound_panel, pulse_s=5))


def test_inspect_reference_of_other_part_removes_nothing(sound_panel):
    recording = record_panel(build_plate(holes=[Hole(20, 32, 6, 1), Hole(56, 32, 14, 1)]))[0]
    result = undersight.inspect(recording, reference=record_reference(sound_panel))
    assert len(result.findings) == 2
    assert any("was not used" in warning for warning in result.warnings)


def test_find_difference_regions_ignores_paint_on_one_part(sound_panel):
    y, x = np.indices(sound_panel.shape)
    absorbed = sound_panel.absorbed * np.where(np.hypot(x - 60, y - 48) < 6, 0.6, 1)
    part = record_panel(
        replace(sound_panel, absorbed=absorbed), view=CameraView((84, 116)), seed=1
    )[0]
    binned = [bin_recording(recording) for recording in (part, record_reference(sound_panel))]
    stacks = difference.synchronize_stacks(
        *(difference.RiseStack(item.images, item.elapsed, item.counts) for item in binned)
    )
    registration = difference.register_reference(*stacks, np.eye(3))
    assert registration.rotation_deg == pytest.approx(1, abs=0.15)
    assert not difference.find_difference_regions(
        difference.compute_difference(*stacks, registration)
    )
