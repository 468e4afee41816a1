import csv
from pathlib import Path

from PIL import Image

import undersight
from benchmarks import cracks_drawn as drawn


def test_cracks_find_ranks_directory_and_reports_unreadable_file(cli):
    (site := Path("site é")).mkdir()
    Image.fromarray(drawn.draw_distractor(200, "pores", (240, 320))).save(site / "a.png")
    Image.fromarray(drawn.draw_crack(201, 2, (240, 320)).grey).save(site / "b.JPG", quality=90)
    Image.fromarray(drawn.draw_crack(202, 8, (240, 320)).grey).save(site / "d.tif")
    (site / "c.jpg").write_bytes((site / "b.JPG").read_bytes()[:3000])
    (site / "notes.txt").write_text("north wall")
    run = cli("cracks", "find", site, "-o", "out", "--pixel-size", 0.2)
    assert run.code == 1
    assert "c.jpg" in run.out + run.err
    with Path("out/summary.csv").open(encoding="utf-8-sig") as file:
        rows = [(Path(row["input"]).stem, row["verdict"]) for row in csv.DictReader(file)]
    assert len(rows) == 4
    assert [row for row in rows if row[0] != "c"] == [
        ("d", "cracked"),
        ("b", "cracked"),
        ("a", "sound"),
    ]
    assert 1.4 < undersight.load("out/d").findings[0].details["mean_width_mm"] < 1.8


def test_cracks_find_rejects_invalid_option_once(cli):
    run = cli("cracks", "find", "a.jpg", "b.jpg", "-o", "out", "--method", "sobel")
    assert (run.code, run.err.count("network or paper")) == (2, 1)
    assert not Path("out").exists()
