from dataclasses import replace

import numpy as np
import pytest

import undersight
from benchmarks.condition_devices import STATES, SyntheticDevice
from undersight import InputError, Recording, condition


def get_component_rows(result):
    return {row["component"]: row for row in result.tables["Components"]}


@pytest.mark.parametrize("state", STATES)
def test_predict_tolerates_moved_view_and_warmer_room(device, model, state):
    recording = device.simulate_recording(state, 50, shift=(0.08, -0.06), rotation=7)
    result = condition.predict(replace(recording, frames=recording.frames + 15), model)
    assert result.verdict == state
    assert result.details["probability"] > 0.8
    assert result.details["view_turn_deg"] == pytest.approx(7, abs=2.5)
    assert bool(result.findings) == (state != "normal")
    assert result.status == ("clear" if state == "normal" else "flagged")


def test_predict_measures_fault_in_input_pixels(device, named_model):
    recording = device.simulate_recording("fault 0", 50, shift=(0.1, 0))
    result = condition.predict(recording, named_model)
    (finding,) = result.findings
    assert (finding.label, finding.details["change"]) == ("fuse 1", "warmer")
    hottest = recording.frames.max(axis=0)
    x, y = np.rint((device.centres[0] + (0.1, 0)) * 48 + (31.5, 23.5)).astype(int)
    assert result.labels[y, x] == 1
    rise = hottest[result.labels == 1].max() - np.median(recording.frames)
    assert finding.details["over_ambient"] == pytest.approx(rise, rel=0.07)
    assert finding.details["similar_to"] == "fuse 2"
    assert 0.25 * rise < finding.details["over_similar"] < 0.45 * rise
    assert 0.15 * rise < finding.details["difference"] < 0.45 * rise


def test_predict_pairs_similar_regions_without_names(device, model):
    finding = condition.predict(device.simulate_recording("fault 1", 50), model).findings[0]
    assert finding.details["over_similar"] > 2


def test_predict_accepts_bands_and_ambient(device, named_model):
    recording = device.simulate_recording("fault 0", 50)

    def predict_fuse(**options):
        return get_component_rows(condition.predict(recording, named_model, **options))["fuse 1"]

    assert predict_fuse(similar_bands=(0.1, 0.2, 0.3))["severity"] == "high"
    assert predict_fuse(similar_bands=(50, 60, 70), ambient_bands=(1, 90, 99))["severity"] == "low"
    assert predict_fuse(ambient=0)["over_ambient"] == pytest.approx(
        predict_fuse(ambient=5)["over_ambient"] + 5
    )
    with pytest.raises(InputError, match="three increasing numbers"):
        predict_fuse(similar_bands=(3, 2, 1))


def test_predict_gives_unknown_for_new_fault(device, named_model):
    result = condition.predict(device.simulate_recording("fault 3", 50), named_model)
    assert (result.verdict, result.details["probability"]) == ("unknown", None)
    assert result.findings[0].label == "coil"


def test_predict_reports_spot_outside_regions(device, named_model):
    result = condition.predict(device.simulate_recording("normal", 50, spot=4), named_model)
    assert result.verdict == "unknown"
    (finding,) = result.findings
    assert finding.label == "outside the regions"
    assert finding.box[:2] == pytest.approx((48.5, 4), abs=3)


def test_predict_excludes_hidden_component(device, named_model):
    recording = device.simulate_recording("fault 0", 50)
    x0, y0, x1, y1 = condition.predict(recording, named_model).findings[0].box
    recording.frames[:, y0 - 2 : y1 + 2, x0 - 2 : x1 + 2] = np.nan
    result = condition.predict(recording, named_model)
    assert get_component_rows(result)["fuse 1"]["change"] == "hidden"
    assert "not checked: fuse 1" in result.warnings[0]
    assert result.verdict in ("normal", "fault 0")
    assert result.details["probability"] < 0.9
    assert result.status != "clear"


def test_predict_tolerates_short_gaps(device, model):
    recording = device.simulate_recording("fault 1", 50)
    recording.frames[10:13], recording.frames[17:20, :, :30] = recording.frames[9], np.nan
    recording.frames[:, :3] = np.nan
    assert condition.predict(recording, model).verdict == "fault 1"


def test_predict_tolerates_other_frame_rate(device, model):
    whole = device.simulate_recording("fault 0", 50)
    slower = replace(whole, frames=whole.frames[::2], times=whole.times[::2])
    assert condition.predict(slower, model).verdict == "fault 0"
    assert "4 Hz is assumed" in condition.predict(replace(whole, times=None), model).warnings[0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda r: SyntheticDevice.from_seed(12, shape=(48, 64)).simulate_recording("normal", 0),
            "another device",
        ),
        (lambda r: Recording(np.full((30, 48, 64), 20.0), r.times), "another device"),
        (lambda r: r.crop((0, 0, 60, 40)), "60×40 pixels, but the model's are 64×48"),
        (lambda r: Recording(r.frames[15]), "is a still"),
        (lambda r: replace(r, unit="counts"), "is in counts"),
        (lambda r: r.crop(stop=2.5), "after its cycle starts"),
        (lambda r: replace(r, frames=r.frames * np.nan), "none of its pixels"),
    ],
)
def test_predict_rejects_incomparable_recording(device, model, change, message):
    with pytest.raises(InputError, match=message):
        condition.predict(change(device.simulate_recording("normal", 50)), model)


def test_trend_sorts_by_date_and_detects_rise(device, named_model, tmp_path):
    series = []
    for day in (3, 0, 5, 1, 4, 2):
        degraded = replace(device, powers=device.powers.copy(), load=0)
        degraded.powers[0] *= 1 + 0.15 * day
        recording = degraded.simulate_recording("normal", day)
        series.append(replace(recording, metadata={"recorded": f"2024-03-0{day + 1}T08:00:00"}))
    result = condition.trend(series, named_model)
    assert [row["source"] for row in result.tables["Inspections"]] == list("012345")
    trends = {row["component"]: row["trend"] for row in result.tables["Trends"]}
    assert (trends["fuse 1"], trends["relay"]) == ("rising", "no clear trend")
    assert [figure.content.x for figure in result.figures] == [[0, 1, 2, 3, 4, 5]] * 4
    undersight.save(result, tmp_path)
    assert len((tmp_path / "components.csv").read_text().splitlines()) == 1 + 6 * 4
