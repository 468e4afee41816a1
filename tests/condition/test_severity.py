"""Severity over ambient, and the status that follows from it."""

from dataclasses import replace

import pytest

from undersight import condition
from undersight.condition.severity import SeverityBands


@pytest.mark.parametrize(
    ("over_similar", "over_ambient", "expected"),
    [
        *((None, rise, "none") for rise in (-5, 0.9)),
        *((None, rise, "low") for rise in (1, 9.9)),
        *((None, rise, "medium") for rise in (11, 20, 21, 39.9)),
        (None, 41, "high"),
        *((rise, 0, name) for rise, name in [(1, "low"), (3, "low"), (4, "medium"), (16, "high")]),
    ],
)
def test_classify_rise_follows_neta_bands(over_similar, over_ambient, expected):
    bands = SeverityBands.from_options(None, None, is_kelvin=True)
    assert bands.classify_rise(over_similar, over_ambient) == expected


@pytest.mark.parametrize("ambient", [20, None])
def test_predict_flags_scene_60_kelvin_hotter(device, named_model, healthy_model, ambient):
    recording = device.simulate_recording("normal", 50)
    recording = replace(recording, frames=recording.frames + 60)
    for model, verdict in ((named_model, "normal"), (healthy_model, "anomaly")):
        result = condition.predict(recording, model, ambient=ambient)
        assert (result.verdict, result.status) == (verdict, "flagged")
        assert result.details["worst_severity"] in (["high"] if ambient else ["medium", "high"])
        assert "over ambient" in result.headline
        rise = max(finding.details["over_ambient"] for finding in result.findings)
        peak = recording.frames[:, result.labels > 0].max()
        assert rise == pytest.approx(peak - (ambient or 50), abs=1)


def test_predict_rates_warm_component_but_flags_only_high(device, named_model):
    recording = device.simulate_recording("normal", 50)
    result = condition.predict(recording, named_model, ambient_bands=(1, 2, 90))
    assert {row["severity"] for row in result.tables["Components"]} == {"medium"}
    assert (result.status, result.findings) == ("clear", [])
    result = condition.predict(recording, named_model, ambient_bands=(1, 2, 3))
    assert (result.verdict, result.status, len(result.findings)) == ("normal", "flagged", 4)
