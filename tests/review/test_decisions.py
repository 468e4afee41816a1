"""Decisions on findings: what they change, and what they survive."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import undersight
from undersight import Finding, Result
from undersight.core.roi import compute_box_iou
from undersight.review import decisions
from undersight.review.decisions import FindingChange
from undersight.review.labels import build_labelled_image
from undersight.review.storage import read_review, write_review

STORED = Path(__file__).parents[1] / "stored" / "review.json"


def build_result(*corners, label="subsurface", source="panel.seq"):
    labels, findings = np.zeros((60, 80), np.uint16), []
    for number, (x, y) in enumerate(corners, 1):
        labels[y : y + 10, x : x + 10] = number
        findings.append(Finding(number, label, 0.9, (x, y, x + 10, y + 10), 100))
    return Result(source, "defects", labels, findings, settings={"pixel_size": 0.5})


def save_review(result, directory, *changes):
    review = read_review(directory, result)
    for (_, decision), change in zip(
        decisions.match_decisions(result, review), changes, strict=False
    ):
        decisions.apply_change(result, review, decision.key, change)
    write_review(directory, review)
    return review


@given(st.integers(-2, 2), st.integers(-2, 2), st.permutations([(5, 5), (30, 5), (50, 40)]))
def test_apply_decisions_follows_moved_and_renumbered_findings(tmp_path_factory, dx, dy, order):
    first = build_result((5, 5), (30, 5), (50, 40))
    review = save_review(first, tmp_path_factory.mktemp("review"), FindingChange(status="rejected"))
    again = decisions.apply_decisions(build_result(*((x + dx, y + dy) for x, y in order)), review)
    assert sorted(finding.box[0] - dx for finding in again.findings) == [30, 50]
    assert np.count_nonzero(again.labels) == 200


def test_apply_decisions_keeps_accepted_finding_and_label(tmp_path):
    review = save_review(
        build_result((5, 5), label="Cu-U"), tmp_path, FindingChange(status="accepted")
    )
    for rerun in (build_result((5, 5), label="Cu-P"), build_result()):
        (kept,) = decisions.apply_decisions(rerun, review).findings
        assert (kept.label, kept.box) == ("Cu-U", (5, 5, 15, 15))


def test_write_review_renames_review_of_other_input(tmp_path):
    save_review(build_result((5, 5)), tmp_path, FindingChange(note="first"))
    other = save_review(
        build_result((5, 5), source="other.seq"), tmp_path, FindingChange(status="accepted")
    )
    assert [decision.note for decision in other.decisions] == [""]
    assert "first" in (tmp_path / "review.earlier-1.json").read_text()


@pytest.mark.parametrize(("text", "message"), [("{", "damaged"), ('{"format": 2}', "upgrade")])
def test_write_review_keeps_unreadable_review(tmp_path, text, message):
    (tmp_path / "review.json").write_text(text)
    with pytest.raises(undersight.FormatError, match=message):
        save_review(build_result((5, 5)), tmp_path, FindingChange(note="new"))
    assert (tmp_path / "review.json").read_text() == text


def test_load_reviewed_opens_format_1(tmp_path):
    undersight.save(build_result((5, 5), (30, 5)), tmp_path)
    shutil.copy(STORED, tmp_path)
    findings = undersight.load_reviewed(tmp_path).findings
    assert [(finding.label, finding.area_mm2, finding.details["note"]) for finding in findings] == [
        ("subsurface", 50, None),
        ("crack", 25, "seen in raking light"),
    ]


def test_match_decisions_compares_only_overlapping_boxes(tmp_path, monkeypatch):
    boxes = [(4 * x, 4 * y, 4 * x + 3, 4 * y + 3) for y in range(55) for x in range(55)]
    findings = [Finding(index + 1, "crack", 0.9, box, 9) for index, box in enumerate(boxes)]
    result = Result("wall.jpg", "cracked", np.zeros((220, 220), np.uint16), findings)
    review = read_review(tmp_path, result)
    review.decisions = [decision for _, decision in decisions.match_decisions(result, review)][::-1]
    pair_counts = []

    def count_pairs(first, second):
        pair_counts.append(len(ious := compute_box_iou(first, second)))
        return ious

    monkeypatch.setattr(decisions, "compute_box_iou", count_pairs)
    matched = [decision for _, decision in decisions.match_decisions(result, review)]
    assert all(a is b for a, b in zip(matched, review.decisions[::-1], strict=True))
    assert sum(pair_counts) <= 4 * len(findings)


def test_build_labelled_image_keeps_overlapping_outlines_whole(tmp_path):
    result, review = build_result((5, 5)), read_review(tmp_path, build_result())
    outlines = [[(0, 8), (30, 8), (30, 12), (0, 12)], [(20, 0), (24, 0), (24, 30), (20, 30)]]
    for outline in outlines:
        decisions.apply_change(result, review, None, FindingChange(label="crack", outline=outline))
    reviewed = decisions.apply_decisions(result, review)
    shapes = build_labelled_image(reviewed, "panel.seq").shapes
    assert [shape.mask((60, 80)).sum() for shape in shapes] == [100, 120, 120]
    assert reviewed.findings[1].length_mm == pytest.approx(0.5 * np.hypot(30, 4))


def test_apply_decisions_restores_pixels_under_rejected_finding(tmp_path):
    result = build_result((10, 10), (5, 5))
    result.findings[0].outline = [(10, 10), (19, 10), (19, 19), (10, 19)]
    review = save_review(result, tmp_path, FindingChange(), FindingChange(status="rejected"))
    assert np.count_nonzero(decisions.apply_decisions(result, review).labels == 1) == 100
