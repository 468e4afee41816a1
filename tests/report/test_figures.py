"""What the photo jobs add to a result: a photo, figures and further files."""

import json
import math

import numpy as np
import pytest

import undersight
from undersight.core.result import Curves, Figure
from undersight.report import svg
from undersight.report.outlines import trace_finding_outlines


def build_photo_result():
    labels = np.zeros((60, 80), np.uint16)
    labels[10:30, 10:50] = 2
    findings = [
        undersight.Finding(1, "hidden", 0.5, (20, 15, 30, 25), 100),
        undersight.Finding(2, "over", 0.9, (10, 10, 50, 30), 800),
    ]
    pixels = np.random.default_rng(0).integers(256, size=(30, 40, 3), dtype=np.uint8)
    curves = Curves([1.0, 2.0], {"a": [3.0, 4.0]}, "x", "y", dots=True)
    return undersight.Result(
        "wall.jpg",
        "cracked",
        labels,
        findings,
        job="cracks",
        headline="<b>2</b> cracks",
        severity=1.5,
        photo=pixels,
        figures=[Figure("<i>", "stage", pixels[::-1], "note"), Figure("<i>", "chart", curves)],
        files={"poses.csv": lambda path: path.write_text("1,2")},
    )


def test_save_round_trips_photo_figures_and_files(tmp_path):
    original = build_photo_result()
    page = undersight.save(original, tmp_path).read_text("utf-8")
    assert "&lt;b&gt;2" in page and "<i>" not in page
    undersight.save(undersight.load(tmp_path), tmp_path)
    loaded = undersight.load(tmp_path)
    assert (loaded.job, loaded.headline, loaded.severity) == ("cracks", original.headline, 1.5)
    np.testing.assert_array_equal(loaded.photo, original.photo)
    np.testing.assert_array_equal(loaded.figures[0].content, original.figures[0].content)
    assert loaded.figures[1].content == original.figures[1].content
    assert (tmp_path / "poses.csv").read_text() == "1,2"
    assert undersight.plot(loaded).axes[0].images[0].get_extent() == [-0.5, 79.5, 59.5, -0.5]


def test_load_rejects_file_names_outside_directory(tmp_path):
    undersight.save(build_photo_result(), tmp_path)
    record = json.loads((tmp_path / "findings.json").read_text())
    (tmp_path / "findings.json").write_text(json.dumps(record | {"files": ["../notes.txt"]}))
    with pytest.raises(undersight.FormatError, match="not a plain file name"):
        undersight.load(tmp_path)


def test_trace_finding_outlines_includes_occluded_finding():
    result = build_photo_result()
    hidden = trace_finding_outlines(result.labels, result.findings)[0]
    assert sorted(hidden.loops[0].tolist()) == [[20, 15], [20, 25], [30, 15], [30, 25]]


def test_build_chart_leaves_gap_at_nan():
    curves = Curves([0, 1, 2, 3, 4], {"a": [1, 2, math.nan, 2, 1]}, "x", "y")
    assert svg.build_chart(curves).paths["a"].count("M") == 2
