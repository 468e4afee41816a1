"""What a review does to a condition result."""

from dataclasses import replace

import pytest

import undersight
from undersight import condition
from undersight.condition.job import CONDITION_JOB


def reject_findings(result, tmp_path):
    undersight.save(result, tmp_path / "result")
    return CONDITION_JOB.update_result(replace(undersight.load(tmp_path / "result"), findings=[]))


def test_review_keeps_state_named_cracked(device, dataset, tmp_path):
    states = {"normal": dataset["normal"], "cracked": dataset["fault 0"]}
    condition.fit(states, tmp_path / "m", classifiers="quadratic")
    result = condition.predict(device.simulate_recording("fault 0", 50), tmp_path / "m")
    assert "warmer than normal" in result.headline
    reviewed = reject_findings(result, tmp_path)
    assert (reviewed.verdict, reviewed.status) == ("cracked", "flagged")
    assert reviewed.headline.startswith("cracked (") and "warmer" not in reviewed.headline


def test_review_clears_rejected_anomaly(device, healthy_model, tmp_path):
    result = condition.predict(device.simulate_recording("fault 0", 50), healthy_model)
    reviewed = reject_findings(result, tmp_path)
    assert (reviewed.verdict, reviewed.status, reviewed.headline) == ("normal", "clear", "Normal")
    rejected = [r["component"] for r in reviewed.tables["Components"] if r["review"] == "rejected"]
    assert rejected == [finding.label for finding in result.findings]
    assert reviewed.severity < result.severity


@pytest.mark.parametrize(("state", "severity"), [("normal", 0), ("fault 0", 2.5), ("fault 3", 2.5)])
def test_update_result_accepts_details_of_release_0_1(device, named_model, state, severity):
    result = condition.predict(device.simulate_recording(state, 50), named_model)
    details = {key: result.details[key] for key in ("probability", "likeliest_state", "unit")}
    updated = CONDITION_JOB.update_result(replace(result, details=details, severity=severity))
    assert (updated.verdict, updated.status) == (result.verdict, result.status)
    assert updated.headline == result.headline


def test_update_result_ignores_fit_report(fit_result):
    assert CONDITION_JOB.update_result(fit_result) is fit_result
