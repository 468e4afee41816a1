"""The Oddy `JobSpec`: its batch table, and what a review changes."""

from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import pytest

from undersight import FormatError, oddy
from undersight.core.outcome import Outcome
from undersight.oddy.job import ODDY_JOB


@pytest.fixture(scope="module")
def clean_result(museum_directory):
    result = oddy.grade(museum_directory / "new/1319_Si.jpg", museum_directory / "museum.library")
    assert (result.verdict, result.status) == ("P", "clear")
    return result


def summarize_photos(result, names, failed=(), **options):
    outcomes = [
        Outcome(Path(name), Path(), "unreadable")
        if name in failed
        else Outcome(Path(name), Path(), source=name, details=result.details)
        for name in names
    ]
    rows = ODDY_JOB.summarize_batch(outcomes, ODDY_JOB.parse_options(options))["tests"]
    return {row["test"]: row["verdict"] for row in rows}


def test_grade_writes_format_1_keys(clean_result):
    evidence = clean_result.details["evidence"]
    assert list(evidence) == ["caution", "coupons"]
    assert list(evidence["caution"]) == list(clean_result.settings["caution"]) == ["limit", "echo"]
    assert list(evidence["coupons"][0]) == ["metal", "chances", "doubt", "vouched", "joined"]


def test_summarize_batch_sends_test_with_failed_photo_to_review(clean_result):
    verdicts = summarize_photos(clean_result, ["1_GA.jpg", "1_Si.jpg", "2.jpg"], ["1_Si.jpg"])
    assert verdicts == {"1": "review", "2": "P"}


def test_summarize_batch_uses_tests_table(clean_result, tmp_path):
    (table := tmp_path / "tests.csv").write_text("photo,test\na.jpg,foam\nb.jpg,foam\n")
    assert summarize_photos(clean_result, ["a.jpg", "b.jpg"], tests=table) == {"foam": "P"}
    verdicts = summarize_photos(clean_result, ["a.jpg", "b.jpg"], ["b.jpg"], tests=table)
    assert verdicts == {"foam": "review"}
    assert summarize_photos(clean_result, ["c.jpg"], tests=table) == {"c": "P"}


def test_list_inputs_rejects_tests_table_of_other_photos(museum_directory, tmp_path):
    (table := tmp_path / "tests.csv").write_text("photo,test\na.jpg,foam\n")
    with pytest.raises(FormatError, match="names none of the photos"):
        ODDY_JOB.list_inputs([museum_directory / "new"], ODDY_JOB.parse_options({"tests": table}))


def test_update_result_drops_confidence_of_rerated_coupon(clean_result):
    findings = deepcopy(clean_result.findings[:5])
    for index, label in ((0, "Cu-U"), (1, "Cu-U"), (2, "Ag-P")):
        findings[index].label, findings[index].is_accepted = label, True
        findings[index].details["review"] = "accepted"
    reviewed = ODDY_JOB.update_result(replace(clean_result, findings=findings))
    rerated, _, accepted = (finding.details for finding in reviewed.findings[:3])
    assert (rerated["confidence"], rerated["chances"]) == (None, None)
    assert accepted["confidence"] == clean_result.findings[2].details["confidence"]
    assert (reviewed.details["likely"], reviewed.details["Cu"]) == ("U", "U")
    assert [len(reviewed.figures), reviewed.figures[0].title] == [5, "No. 1: Cu-U"]
    assert findings[0].details["confidence"] > 0.5  # the argument is not modified


def test_update_result_ignores_rating_that_was_not_accepted(clean_result):
    findings = deepcopy(clean_result.findings)
    findings[0].label, findings[0].details["review"] = "Ag-P", "redrawn"
    reviewed = ODDY_JOB.update_result(replace(clean_result, findings=findings))
    assert (reviewed.verdict, reviewed.status) == ("review", "inconclusive")
    assert reviewed.findings[0].details["discoloured_percent"] is None
