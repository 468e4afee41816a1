from dataclasses import replace

import pytest

import undersight
from benchmarks import cracks_drawn as drawn
from undersight import cracks
from undersight.core.procedure import Procedure
from undersight.cracks.demo import demo_wall
from undersight.jobs.review import apply_review, load_reviewed
from undersight.review.decisions import FindingChange, apply_change, list_decided_findings
from undersight.review.storage import read_review, write_review

CLASSES = {"fine": 0.3, "medium": 1.0}


def review_result(result, directory, *changes):
    """Apply (finding index, fields) changes; an index of None adds a finding."""
    review = read_review(directory, result)
    keys = [decision.key for _, decision in list_decided_findings(result, review)]
    for index, fields in changes:
        apply_change(
            result, review, None if index is None else keys[index], FindingChange(**fields)
        )
    return review


@pytest.fixture(scope="module")
def wall():
    """Cracks of 1.5 mm by 155 mm and 0.625 mm by 65 mm, without the demo's joint."""
    procedure = Procedure(width_classes=CLASSES, acceptance={"max_width_mm": 1.0})
    return cracks.find(demo_wall().photo[:, :700], pixel_size=0.25, procedure=procedure)


def test_find_assigns_width_classes_and_dispositions(wall):
    rows = [(finding.details["width_class"], finding.disposition) for finding in wall.findings]
    assert rows == [("wider than medium", "reject"), ("medium", "accept")]
    assert (wall.status, wall.disposition) == ("flagged", "reject")


@pytest.mark.parametrize(
    ("pixel_size", "disposition"), [(0.05, "accept"), (0.4, "review"), (None, "review")]
)
def test_find_accepts_only_if_photo_resolves_width_limit(tmp_path, pixel_size, disposition):
    (path := tmp_path / "a.toml").write_text("[acceptance]\nmax_width_mm = 0.3\n")
    for grey in (drawn.draw_crack(200, 1, (240, 320)).grey, drawn.draw_distractor(0, "pores")):
        assert cracks.find(grey, pixel_size=pixel_size, procedure=path).disposition == disposition


def test_review_updates_totals_headline_and_disposition(wall, tmp_path):
    undersight.save(wall, tmp_path)
    stored = undersight.load(tmp_path)
    write_review(tmp_path, review_result(stored, tmp_path, (0, {"status": "rejected"})))
    result, kept = load_reviewed(tmp_path), wall.findings[1].details
    assert result.details["total_length_mm"] == pytest.approx(65, rel=0.05)
    assert result.details["max_width_mm"] == kept["max_width_mm"]
    assert result.severity == pytest.approx(kept["length_mm"] * kept["mean_width_mm"])
    assert result.headline.startswith(
        f"Cracked: 1 crack, {kept['length_mm']:.0f} mm long, up to 0."
    )
    assert (result.disposition, result.details["width_class"]) == ("accept", "medium")


@pytest.mark.parametrize(("issues", "verdict"), [([], "sound"), (["blurred"], "inconclusive")])
def test_review_without_remaining_crack_keeps_quality_issue(wall, tmp_path, issues, verdict):
    result = replace(wall, details=wall.details | {"quality_issues": issues})
    review = review_result(result, tmp_path, (0, {"status": "rejected"}), (1, {"label": "joint"}))
    result = apply_review(result, review)
    assert (result.verdict, result.severity, result.details["total_length_mm"]) == (verdict, 0, 0)


def test_review_measures_added_crack_along_its_centre_line(wall, tmp_path):
    outline = [(20, 400), (26, 400), (26, 500), (123, 500), (123, 506), (20, 506)]
    review = review_result(wall, tmp_path, (None, {"label": "crack", "outline": outline}))
    result = apply_review(wall, review)
    assert result.findings[-1].length_mm == pytest.approx(50, rel=0.05)
    assert result.findings[-1].disposition == "review"  # its width is not known
    added_mm = result.details["total_length_mm"] - wall.details["total_length_mm"]
    assert added_mm == pytest.approx(50, rel=0.05)


def test_review_confirms_possible_crack(wall, tmp_path):
    result = replace(wall, findings=[replace(f, label="possible crack") for f in wall.findings])
    for fields, verdict in (({"note": "?"}, "inconclusive"), ({"status": "accepted"}, "cracked")):
        assert apply_review(result, review_result(result, tmp_path, (0, fields))).verdict == verdict
