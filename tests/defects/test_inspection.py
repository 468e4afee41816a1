import json

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import undersight
from tests.defects.plates import PMMA, list_defects, match_defects, replace_frames, simulate_plate
from undersight import InputError, Recording, inspect
from undersight.core.frames import LazyFrames
from undersight.defects.demo import run_demo
from undersight.metrics import pixel_scores
from undersight.preprocess import find_dead_pixels

CHEQUER = [
    {"box": (x, y, x + 4 + x % 3, y + 5), "absorptivity": 0.7}
    for x in range(2, 48, 10)
    for y in range(1, 40, 9)
]


@pytest.mark.parametrize("name", ["flash", "halogen"])
def test_inspect_measures_defects_and_ignores_paint(name, request):
    simulation = request.getfixturevalue(name)
    result = inspect(simulation.recording, diffusivity=PMMA)
    findings = match_defects(result, simulation.labels)
    assert result.verdict == "defects"
    assert pixel_scores(result.labels, simulation.labels).f > 0.91
    assert [finding.depth_mm for finding in findings] == pytest.approx([0.6, 1.2, 0.8], rel=0.15)
    assert [finding.area_mm2 for finding in findings] == pytest.approx([50.3, 120, 50.3], rel=0.2)
    assert [finding.details["contrast"] for finding in findings] == ["hot", "hot", "cold"]
    assert {finding.label for finding in findings} == {"subsurface"}
    for finding in findings:
        assert finding.details["depth_low_mm"] < finding.depth_mm < finding.details["depth_high_mm"]
        assert finding.snr > 5
    assert result.details["greatest_depth_mm"] == pytest.approx((PMMA * 39) ** 0.5, rel=0.01)


def test_inspect_without_material_gives_characteristic_time(flash):
    void = match_defects(inspect(flash.recording), flash.labels)[1]
    assert void.depth_mm is None
    assert void.details["characteristic_time_s"] == pytest.approx(1.2**2 / PMMA, rel=0.3)


def test_inspect_without_frame_rate_gives_no_depth(flash):
    result = inspect(flash.recording.frames, material="pmma")
    for finding in match_defects(result, flash.labels):
        assert (
            finding.depth_mm is finding.area_mm2 is finding.details["characteristic_time_s"] is None
        )
    assert any("--fps" in warning for warning in result.warnings)


def test_inspect_without_baseline(flash):
    result = inspect(flash.recording.crop(start=1), material="pmma")
    assert match_defects(result, flash.labels)[1].depth_mm == pytest.approx(1.2, rel=0.25)
    assert any("before the heating" in warning for warning in result.warnings)


def test_inspect_rescaled_frames_give_no_depth():
    simulation = simulate_plate()
    frames = simulation.recording.frames[5:]
    low, span = frames.min((1, 2), keepdims=True), np.ptp(frames, (1, 2), keepdims=True)
    result = inspect(np.uint8(255 * (frames - low) / span), fps=5, material="pmma")
    assert [finding.depth_mm for finding in match_defects(result, simulation.labels)] == [None] * 3
    assert result.details["greatest_depth_mm"] is None
    assert result.headline.startswith("3 possible defects") and not result.details["conclusive"]
    assert any("scaled on its own" in warning for warning in result.warnings)


def test_inspect_short_recording_gives_no_depth():
    simulation = simulate_plate(fps=0.5, frames=11, cold_frames=1)
    result = inspect(simulation.recording, material="pmma")
    assert [finding.depth_mm for finding in match_defects(result, simulation.labels)] == [None] * 3
    assert any("at least 12 frames" in warning for warning in result.warnings)


def test_inspect_without_noise_or_pattern():
    simulation = simulate_plate(noise=0, paint=[], heating={"lamps": []})
    assert len(match_defects(inspect(simulation.recording), simulation.labels)) == 3


def test_inspect_skips_saturated_and_blank_frames(flash):
    frames = np.minimum(flash.recording.frames, 28)
    frames[60] = np.nan
    result = inspect(replace_frames(flash, frames), diffusivity=PMMA)
    assert match_defects(result, flash.labels)[1].depth_mm == pytest.approx(1.2, rel=0.15)
    assert sum("left out" in warning for warning in result.warnings) == 2


@settings(max_examples=4)
@given(st.floats(0.01, 300), st.floats(-50, 3000), st.floats(0.01, 100))
def test_inspect_is_invariant_to_units(flash, gain, offset, pace):
    plain = inspect(flash.recording)
    frames = flash.recording.frames.astype(float) * gain + offset * gain
    scaled = inspect(replace_frames(flash, frames, times=flash.recording.times * pace))
    assert pixel_scores(scaled.labels, plain.labels).f > 0.98
    times = [
        [finding.details["characteristic_time_s"] for finding in r.findings]
        for r in (plain, scaled)
    ]
    assert np.divide(times[1], pace) == pytest.approx(times[0], rel=0.05)


def test_inspect_lazy_frames(flash):
    frames = flash.recording.frames
    lazy = LazyFrames(frames.shape, frames.dtype, lambda start, stop: frames[start:stop])
    np.testing.assert_array_equal(
        inspect(replace_frames(flash, lazy)).labels, inspect(flash.recording).labels
    )


def test_inspect_wide_defect_in_large_frame():
    simulation = simulate_plate(
        defects=[{"kind": "void", "depth": 1.5, "circle": (20, 24, 8)}], frames=100, fps=2.5
    )
    noise = np.random.default_rng(0).normal(0, 0.03, (100, 400, 480)).astype(np.float32)
    frames = noise + [cv2.resize(frame, (480, 400)) for frame in simulation.recording.frames]
    result = inspect(frames, fps=2.5, diffusivity=PMMA)
    (void,) = match_defects(result, np.kron(simulation.labels, np.ones((5, 5), int)))
    assert void.depth_mm == pytest.approx(1.5, rel=0.15)


def test_inspect_separates_touching_defects():
    sides = [(0.5, (8, 20, 20, 32)), (1.3, (20, 20, 32, 32))]
    simulation = simulate_plate(
        defects=[{"kind": "void", "depth": depth, "box": box} for depth, box in sides]
    )
    findings = match_defects(inspect(simulation.recording, diffusivity=PMMA), simulation.labels)
    assert [finding.depth_mm for finding in findings] == pytest.approx([0.5, 1.3], rel=0.2)


@pytest.mark.parametrize("as_mask", [False, True])
def test_inspect_roi_keeps_frame_coordinates(flash, as_mask):
    mask = np.zeros(flash.labels.shape, bool)
    mask[32:78, 46:94] = True
    result = inspect(flash.recording, roi=mask if as_mask else (46, 32, 94, 78))
    (void,) = match_defects(result, flash.labels * mask)
    assert void.box == pytest.approx((60, 44, 84, 64), abs=2)
    assert np.isnan(result.maps.images[:, ~mask]).all()


def test_inspect_removes_drift():
    flash = simulate_plate(paint=CHEQUER)
    shifts = np.linspace(0, 3, 200)
    moved = [
        cv2.warpAffine(
            frame,
            np.array([[1, 0, shift], [0, 1, -shift / 2]]),
            (96, 80),
            borderMode=cv2.BORDER_REFLECT,
        )
        for frame, shift in zip(flash.recording.frames, shifts, strict=True)
    ]
    result = inspect(replace_frames(flash, np.array(moved)))
    match_defects(result, flash.labels)
    assert any("camera moved" in warning for warning in result.warnings)


def test_inspect_aligns_and_fuses_recordings():
    flash = simulate_plate(paint=CHEQUER)
    halogen = simulate_plate(paint=CHEQUER, heating={"kind": "pulse", "duration": 10})
    moved = np.pad(halogen.recording.frames, ((0, 0), (3, 0), (2, 0)), "edge")[:, :80, :96]
    result = inspect(
        [flash.recording, replace_frames(halogen, moved, source="halogen")], material="pmma"
    )
    assert {
        finding.details["seen_in"].count(",") for finding in match_defects(result, flash.labels)
    } == {1}
    assert any("moved by 3.6 pixels" in warning for warning in result.warnings)


def test_inspect_rescaled_saturated_frames_are_no_baseline(flash):
    frames = np.minimum(flash.recording.frames[5:], 23.5)
    frames = np.where(find_dead_pixels(flash.recording.frames), frames[:, 40:41, 5:6], frames)
    low, span = frames.min((1, 2), keepdims=True), np.ptp(frames, (1, 2), keepdims=True)
    result = inspect(np.uint8(255 * (frames - low) / (span + 1e-6)), fps=5, material="pmma")
    defects = list_defects(result)
    assert defects and all(finding.depth_mm is None for finding in defects)
    assert all(flash.labels[result.labels == finding.id].any() for finding in defects)
    assert any("Saturated frames left out" in warning for warning in result.warnings)


@settings(max_examples=15)
@given(
    st.integers(3, 40),
    st.integers(16, 70),
    st.integers(16, 70),
    st.sampled_from(["u1", "i2", "f2", "f8"]),
    st.integers(0, 99),
)
def test_inspect_any_small_array_gives_storable_result(count, rows, columns, kind, seed):
    rng = np.random.default_rng(seed)
    frames = rng.uniform(0, 9, (count, rows, columns)) + rng.uniform(0, 200, (count, 1, 1))
    result = inspect(frames.astype(kind))
    assert result.labels.shape == (rows, columns)
    assert not np.isinf(result.maps.images).any() and result.verdict != "none found"
    json.dumps([result.details, result.settings], allow_nan=False)


@pytest.mark.parametrize(
    ("frames", "options", "message"),
    [
        ((2, 32, 32), {}, "at least 3"),
        ((9, 8, 32), {}, "at least 16"),
        ((9, 32, 32), {"material": "cheese"}, "not one of"),
        ((9, 32, 32), {"material": "pvc", "diffusivity": 1}, "not both"),
        ((9, 32, 32), {"diffusivity": 4e-7}, "mm²/s"),
        ((9, 32, 32), {"thickness": -1}, "thickness must be"),
        ((9, 32, 32), {"fps": 0}, "above zero"),
        ((9, 32, 32), {"roi": (0, 0, 99, 9)}, "leaves the frame"),
        ((9, 32, 32), {"model": "absent.onnx"}, "no file"),
    ],
)
def test_inspect_errors_name_their_cause(frames, options, message):
    with pytest.raises(InputError, match=message):
        inspect(np.zeros(frames), **options)


def test_inspect_rejects_fusion_of_different_sizes():
    with pytest.raises(InputError, match="one size"):
        inspect([Recording(np.zeros((9, 32, 32))), Recording(np.zeros((9, 32, 40)))])


def test_inspect_demo_finds_marquetry_defects():
    result = run_demo()
    findings = match_defects(result, result.truth)
    assert [finding.label for finding in findings[:6]] == ["subsurface"] * 6
    # The third lies under two veneers, whose parts of it read depths a factor of two apart.
    assert findings[2].details["depth_low_mm"] < 0.7 < findings[2].details["depth_high_mm"]


def test_inspect_periodic_heating_gives_outlines_without_depth():
    simulation = simulate_plate(heating={"kind": "periodic", "frequency": 0.05}, fps=2, frames=240)
    result = inspect(simulation.recording, material="pmma")
    assert [finding.depth_mm for finding in match_defects(result, simulation.labels)] == [None] * 3
    assert (result.details["heating"], result.details["detector"]) == ("periodic", "statistical")


def test_inspect_cooling_equals_heating(halogen):
    result = inspect(replace_frames(halogen, 50 - halogen.recording.frames), diffusivity=PMMA)
    findings = match_defects(result, halogen.labels)
    assert [finding.depth_mm for finding in findings] == pytest.approx([0.6, 1.2, 0.8], rel=0.15)
    assert [finding.details["contrast"] for finding in findings] == ["hot", "hot", "cold"]
    assert result.details["heating"] == "cooling"


@pytest.mark.parametrize("disturbance", ["dropped frame", "hand", "reflection"])
def test_inspect_rejects_disturbed_frames(flash, disturbance):
    frames = flash.recording.frames.copy()
    if disturbance == "dropped frame":
        frames[50] = 0
    elif disturbance == "hand":
        for index in range(12):
            frames[60 + index, 20:, 8 * index : 8 * index + 24] = 33
    else:
        frames[40:44, 5:20, 50:65] += 1.5
    result = inspect(replace_frames(flash, frames), diffusivity=PMMA)
    assert match_defects(result, flash.labels)[1].depth_mm == pytest.approx(1.2, rel=0.15)
    assert any("disturbed frames left out" in warning for warning in result.warnings)


@pytest.mark.parametrize("surroundings", ["masked", "padded", "unheated"])
def test_inspect_ignores_surroundings(flash, surroundings):
    frames = np.random.default_rng(0).normal(20, 0.03, (200, 112, 160)).astype(np.float32)
    frames[:] = {"masked": np.nan, "padded": 0, "unheated": frames}[surroundings]
    frames[:, 16:96, 32:128] = flash.recording.frames
    result = inspect(replace_frames(flash, frames), diffusivity=PMMA)
    findings = match_defects(result, np.pad(flash.labels, ((16, 16), (32, 32))))
    assert [finding.depth_mm for finding in findings] == pytest.approx([0.6, 1.2, 0.8], rel=0.2)
    assert result.details["examined_fraction"] == pytest.approx(80 * 96 / (112 * 160), abs=0.03)


def test_inspect_wide_delamination_is_step_until_thickness_settles_it():
    defect = {"kind": "delamination", "depth": 0.6, "box": (0, 0, 33, 40)}
    simulation = simulate_plate(defects=[defect], paint=[])
    result = inspect(simulation.recording, diffusivity=PMMA)
    assert (result.verdict, [finding.label for finding in result.findings]) == (
        "inconclusive",
        ["structure"],
    )
    assert pixel_scores(result.labels, simulation.labels).f > 0.95
    (finding,) = match_defects(
        inspect(simulation.recording, diffusivity=PMMA, thickness=4), simulation.labels
    )
    assert finding.depth_mm == pytest.approx(0.6, rel=0.2)


def test_inspect_thickness_makes_thin_wall_a_defect():
    recording = simulate_plate(defects=[], thickness=1.2).recording
    result = inspect(recording, diffusivity=PMMA, thickness=1.2)
    assert (result.verdict, result.details["wall_thickness_mm"]) == (
        "none found",
        pytest.approx(1.2, rel=0.08),
    )
    assert np.nanmedian(result.maps["interface depth"]) == pytest.approx(1.2, rel=0.08)
    (finding,) = list_defects(inspect(recording, diffusivity=PMMA, thickness=2))
    assert finding.area_px > 0.95 * 80 * 96
    assert finding.details["wall_loss_percent"] == pytest.approx(40, abs=5)


def test_inspect_three_frames_are_never_clear(sound):
    assert inspect(sound.recording.frames[[0, 20, 120]]).verdict == "inconclusive"


def test_inspect_finds_defect_in_transmission():
    # The back face of a slab after a flash (Parker et al. 1961); a disbond slows the heat.
    truth = np.zeros((64, 80), np.uint16)
    truth[20:36, 30:46] = 1
    slowness = 1 + 0.5 * cv2.GaussianBlur(truth.astype(float), (0, 0), 1.5)
    times, orders = np.maximum(np.arange(-8, 100), 0.5), np.arange(1, 30)[:, None, None, None]
    decays = np.exp(-(orders**2) * times[:, None, None] / (18 * slowness))
    rise = (1 + 2 * ((-1) ** orders * decays).sum(axis=0)) * np.linspace(2, 3, 80)
    result = inspect(np.random.default_rng(0).normal(20 + rise, 0.02), fps=10, material="cfrp")
    (finding,) = match_defects(result, truth)
    assert (result.details["heating"], finding.depth_mm) == ("transmission", None)


def test_inspect_measured_cfrp_plate(real_data):
    result = undersight.inspect(real_data / "recordings" / "cfrp-three-inserts.npz", fps=1)
    inserts = {int(result.labels[position]) for position in [(60, 150), (235, 270), (390, 380)]}
    assert inserts == {finding.id for finding in list_defects(result)} and len(inserts) == 3


@pytest.mark.parametrize(("roi", "min_count"), [(None, 8), ((0, 20, 160, 88), 3)])
def test_inspect_measured_six_frames(real_data, roi, min_count):
    result = undersight.inspect(real_data / "recordings" / "plate-six-frames.npz", roi=roi)
    mask = undersight.io.read_mask(real_data / "recordings" / "plate-six-frames-mask.png")
    count, truth = cv2.connectedComponents((mask > 0).astype(np.uint8))
    matches = [
        np.unique(truth[result.labels == finding.id])[-1] for finding in list_defects(result)
    ]
    assert count == 9 and 0 not in matches and len(set(matches)) == len(matches) >= min_count


def test_inspect_measured_contrast_stretched_plate(real_data):
    result = undersight.inspect(real_data / "recordings" / "plate-contrast-stretched.npz")
    positions = [(314, 134), (313, 285), (160, 133), (159, 284), (314, 3), (161, 3)]
    defect_ids = {finding.id for finding in list_defects(result)}
    assert defect_ids <= {int(result.labels[position]) for position in positions}
    assert len(defect_ids) >= 4


def test_inspect_rejects_fusion_of_different_areas():
    recordings = []
    for seed in range(2):
        pattern = 1 + np.kron(np.random.default_rng(seed).random((8, 10)), np.ones((8, 8)))
        rise = np.r_[0, 0, np.arange(1, 40) ** -0.5][:, None, None] * pattern
        recordings.append(np.random.default_rng(seed).normal(20 + 4 * rise, 0.02))
    with pytest.raises(InputError, match="different areas"):
        inspect(recordings)
