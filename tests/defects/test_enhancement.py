import json
from dataclasses import replace

import numpy as np
import pytest

from tests.transforms.plates import compute_plate_rise, simulate_plate
from undersight import InputError, Recording, enhance, transforms
from undersight.core.frames import LazyFrames
from undersight.defects.enhancement.job import ENHANCE_JOB

RISE, TIMES, LABELS = simulate_plate(100)  # 10 Hz, from 0.1 s after the flash


def record_frames(rise=RISE, baseline_count=6):
    """Add pre-excitation frames, and a fixed offset per pixel."""
    rng = np.random.default_rng(1)
    before = rng.normal(0, 0.01, (baseline_count, *rise.shape[1:]))
    return np.concatenate([before, rise]) + rng.normal(21, 0.1, rise.shape[1:])


def measure_sound_slope(result):
    name = next(name for name in result.maps.names if "first derivative" in name)
    return np.nanmedian(result.maps[name][LABELS == 0])


def test_enhance_finds_baseline_and_flash():
    result = enhance(record_frames(), "tsr", fps=10, raw=True)
    assert (result.verdict, result.warnings, result.findings) == ("enhanced", [], [])
    assert result.settings["frames_used"] == [6, 106]
    np.testing.assert_allclose(
        result.maps.images[:6], transforms.tsr(RISE, TIMES).images, atol=0.02
    )
    assert measure_sound_slope(result) == pytest.approx(-0.5, abs=0.02)


@pytest.mark.parametrize("raw", [False, True])
def test_enhance_excludes_saturated_frames_and_dead_pixels(raw):
    frames = np.minimum(record_frames(), 30)
    frames[50], frames[:, 11, 3], frames[:, 0, 0] = np.nan, 5, np.nan
    result = enhance(frames, ["tsr", "pct"], fps=10, raw=raw)
    assert result.settings["frames_used"][0] >= 8
    assert measure_sound_slope(result) == pytest.approx(-0.5, abs=0.03)
    assert np.argwhere(np.isnan(result.maps.images).any(axis=0)).tolist() == [[0, 0]]
    assert abs(result.maps["PCT: PC 1"][11, 3]) < abs(result.maps["PCT: PC 1"][6, 6])
    assert "saturated" in result.warnings[0] and "Dead pixels" in result.warnings[1]


def test_enhance_warns_without_times_or_baseline():
    result = enhance(RISE - 15, "all", mask=LABELS)
    warnings = " ".join(result.warnings)
    assert "--fps" in warnings and "no pre-excitation frame" in warnings
    assert np.isfinite(result.maps["TSR coefficient 1"]).all()
    assert min(finding.snr for finding in result.findings) > 20


def test_enhance_tabulates_snr_by_defect_and_method():
    result = enhance(Recording(record_frames(), pixel_size=0.5), "all", fps=10, mask=LABELS > 0)
    table, sources = result.tables.values()
    titles = [method.title for name, method in transforms.METHODS.items() if name != "lockin"]
    assert [row["method"] for row in table] == titles
    assert result.warnings == ["Skipped: Lock-in (the heating is not periodic)."]
    assert result.maps.names[: len(titles)] == list(result.details["best_maps"].values())
    assert len(set(result.maps.names)) == len(result.maps) and result.best_map in result.maps.names
    assert [(f.box, f.area_mm2) for f in result.findings] == [
        ((4, 4, 10, 9), 7.5),
        ((18, 14, 24, 20), 9),
    ]
    json.dumps([result.tables, result.settings, result.details], allow_nan=False)

    image, pixels = result.maps[f"PCT: {sources[0]['defect 1']}"], np.indices(LABELS.shape)
    first_distances, second_distances = (
        np.hypot(*(pixels[..., None] - np.argwhere(labels).T[:, None, None])).min(axis=-1)
        for labels in (LABELS == 1, LABELS == 2)
    )
    ring = image[(first_distances > 3) & (first_distances <= 11) & (second_distances > 3)]
    expected = abs(image[LABELS == 1].mean() - ring.mean()) / ring.std()
    assert table[0]["defect 1"] == pytest.approx(expected, rel=1e-3)


def test_enhance_accepts_result_as_mask_without_changing_it():
    earlier = enhance(record_frames(), "ppt", mask=LABELS * 7)
    before = [finding.snr for finding in earlier.findings]
    result = enhance(record_frames(), "pct", mask=earlier)
    assert [finding.id for finding in result.findings] == [7, 14]
    assert [f.snr for f in earlier.findings] == before != [f.snr for f in result.findings]


def record_inlay():
    rng = np.random.default_rng(0)
    paint, void = np.ones((64, 80)), np.zeros((64, 80), int)
    paint[8:24, 10:30], void[40:50, 50:60] = 2, 1
    curves = compute_plate_rise(TIMES[:, None], np.array([60, 20]))
    frames = record_frames(rng.normal(4 * paint * curves[:, void], 0.02))
    return frames, paint, void


def test_enhance_removes_inlay_for_every_method():
    frames, paint, void = record_inlay()
    inlay, background = paint == 2, (paint == 1) & (void == 0)

    def compute_inlay_ratios(raw):
        result = enhance(frames, "all", fps=10, mask=void, raw=raw)
        assert result.settings["raw"] == raw
        ratios = {}
        for title, name in result.details["best_maps"].items():
            contrast = result.maps[name] - result.maps[name][background].mean()
            ratios[title] = abs(contrast[inlay].mean() / contrast[void == 1].mean())
        return ratios

    assert max(compute_inlay_ratios(raw=False).values()) < 0.05
    assert compute_inlay_ratios(raw=True)["Fourier modulus"] > 1


def test_enhance_adds_time_bins_for_many_maps():
    assert len(enhance(record_frames(), "pct", components=80).maps) == 80
    assert len(enhance(record_frames(), "ppt", bins=45).maps) == 45


def test_enhance_job_runs_from_text_options_and_follows_review(tmp_path):
    np.save(tmp_path / "panel.npy", record_frames()), np.save(tmp_path / "mask.npy", LABELS)
    options = {"method": "pct,dac", "fps": "10", "raw": "true", "mask": str(tmp_path / "mask.npy")}
    result = ENHANCE_JOB.run((tmp_path / "panel.npy",), ENHANCE_JOB.parse_options(options))
    assert (result.settings["raw"], result.headline) == (True, "Enhanced into 16 maps")
    reviewed = ENHANCE_JOB.update_result(replace(result, findings=result.findings[1:]))
    snr = result.tables["SNR by method"][0]["defect 2"]
    assert reviewed.tables["SNR by method"][0] == {"method": "PCT", "defect 2": snr}


def test_espct_shows_void_and_not_inlay():
    frames, paint, void = record_inlay()
    raw = transforms.espct(frames, components=1).images[0]
    preprocessed = enhance(frames, "espct", fps=10).maps.images[0]
    assert raw[paint == 2].all()
    assert preprocessed[void == 1].all() and np.mean(preprocessed[paint == 2] != 0) < 0.1


def test_enhance_limits_lazy_recording_to_roi():
    frames, roi_mask = record_frames(), np.ones(LABELS.shape, bool)
    roi_mask[12:], roi_mask[0, 0] = False, False
    lazy = LazyFrames(frames.shape, frames.dtype, lambda start, stop: frames[start:stop])
    result = enhance(Recording(lazy), "all", roi=roi_mask, mask=LABELS)
    assert np.isnan(result.maps.images[:, ~roi_mask]).all()
    assert np.isfinite(result.maps[result.best_map][roi_mask]).all()
    assert result.findings[0].snr > 20 and result.findings[1].snr is None


def test_enhance_uses_lockin_for_periodic_heating():
    times = np.arange(300).reshape(-1, 1, 1) / 10
    wave = 21 + 0.02 * times + np.cos(2 * np.pi * 0.2 * times + np.pi - 0.3 * (LABELS == 1))
    result = enhance(np.random.default_rng(0).normal(wave, 0.02), "all", fps=10)
    phase = next(result.maps[name] for name in result.maps.names if "phase at 0.2 Hz" in name)
    assert np.angle(np.exp(1j * (phase[6, 6] - phase[0, 20]))) == pytest.approx(-0.3, abs=0.01)
    assert "Skipped: TSR, PATDT, DTT, DAC (the heating is periodic)." in result.warnings


def test_enhance_unwraps_phase_at_any_offset():
    lags = np.linspace(0, 0.6, 12)
    for start in np.arange(0, 2 * np.pi, 0.5):
        wave = np.cos(2 * np.pi * np.arange(200).reshape(-1, 1, 1) / 40 + start - lags)
        frames = np.random.default_rng(0).normal(wave, 0.01, (200, 12, 12))
        assert np.ptp(enhance(frames, "lockin").maps.images[1]) == pytest.approx(0.6, abs=0.02)


@pytest.mark.parametrize(
    "frames", [record_frames()[4:10], np.full((20, 8, 8), 21.0), record_frames()[:, :1, :2]]
)
def test_enhance_all_skips_methods_that_cannot_run(frames):
    result = enhance(frames, "all", fps=10)
    assert "PCT: PC 1" in result.maps.names and "Skipped" in " ".join(result.warnings)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "pca"}, "method must be"),
        ({"method": "lock-in"}, "no periodic heating"),
        ({"method": "pct", "degree": 3}, "degree is for tsr, polynomial"),
        ({"method": "all", "bins": 999}, "bins must be"),
        ({"mask": np.ones((3, 3))}, "mask: expected 30×24"),
        ({"mask": LABELS / 3}, "whole numbers"),
        ({"fps": -1}, "fps must be"),
        ({"recording": RISE[0]}, "at least 3 frames"),
    ],
)
def test_enhance_rejects_invalid_arguments(options, message):
    with pytest.raises(InputError, match=message):
        enhance(**{"recording": record_frames(), **options})


def test_enhance_shows_inserts_of_measured_cfrp_plate(real_data):
    rows, columns = np.indices((425, 617))
    centres = [(60, 150), (235, 270), (150, 480)]  # two inserts, and sound material
    mask = sum(k * (np.hypot(rows - y, columns - x) < 42) for k, (y, x) in enumerate(centres, 1))
    path = real_data / "recordings" / "cfrp-three-inserts.npz"
    result = enhance(path, ["pct", "tsr"], fps=1, mask=mask)
    *inserts, sound = (finding.snr for finding in result.findings)
    assert min(inserts) > 1 > sound
    assert "scaled separately" in " ".join(result.warnings)
