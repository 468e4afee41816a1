import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import undersight
from tests.report.samples import contents


def compute_iou(labels, mask_file):
    truth = np.asarray(Image.open(mask_file)) > 0
    return ((labels > 0) & truth).sum() / ((labels > 0) | truth).sum()


def test_inspect_finds_simulated_void(cli, plate):
    run = cli("inspect", plate, "-o", "résultat 1", "--material", "cfrp", "--pixel-size", 2)
    assert (run.code, run.err) == (0, "")
    assert run.out.startswith("recording.h5: 1 defect found")
    result = undersight.load("résultat 1")
    (finding,) = result.findings
    assert compute_iou(result.labels, plate.with_name("mask.png")) > 0.5
    assert finding.depth_mm == pytest.approx(1, rel=0.3)
    assert finding.area_mm2 == 4 * finding.area_px
    assert (result.settings["inputs"], result.settings["material"]) == ([str(plate)], "cfrp")


def test_inspect_accepts_box_or_mask_roi(cli, plate):
    mask = np.zeros((64, 64), np.uint8)
    mask[4:60, 8:62] = 255
    Image.fromarray(mask).save("roi.png")
    assert cli("inspect", plate, "-o", "box", "--roi", "8, 4, 62, 60").code == 0
    assert cli("inspect", plate, "-o", "mask", "--roi", "roi.png").code == 0
    box, masked = undersight.load("box"), undersight.load("mask")
    np.testing.assert_array_equal(np.isfinite(box.maps.images[0]), mask > 0)
    np.testing.assert_array_equal(box.labels, masked.labels)


def test_inspect_fuse_gives_one_result(cli, plate):
    assert cli("inspect", plate, plate, "--fuse", "-o", "out").code == 0
    result = undersight.load("out")
    assert (len(result.findings), len(result.settings["inputs"])) == (1, 2)


def test_batch_continues_after_bad_input(cli, plate):
    Path("empty.seq").touch()
    run = cli("enhance", "empty.seq", plate, plate, "-o", "out")
    assert run.code == 1
    assert run.err.count("empty.seq") == run.err.count("\n") == 1
    assert "2 of 3 inputs done" in run.out
    assert undersight.load("out/recording-2").verdict == "enhanced"


def test_enhance_accepts_methods_options_and_masks(cli, plate):
    methods = ["--method", "PCT,ppt", "--method", "tsr", "--components", 2, "--bins", 3]
    run = cli("enhance", plate, "-o", "first", *methods, "--mask", plate.with_name("mask.png"))
    first = undersight.load("first")
    assert "SNR by method" in run.out
    assert [row["method"] for row in first.tables["SNR by method"]] == ["PCT", "PPT", "TSR"]
    titles = [name.partition(":")[0] for name in first.maps.names]
    assert (titles.count("PCT"), titles.count("PPT")) == (2, 3)
    assert cli("enhance", plate, "-o", "second", *methods, "--mask", "first").code == 0
    assert undersight.load("second").tables == first.tables


def test_rerun_keeps_edited_table(cli, plate):
    cli("enhance", plate, "-o", "out", "--mask", plate.with_name("mask.png"))
    Path("out/findings.csv").write_text("checked")
    run = cli("enhance", plate, "-o", "out")
    assert "kept as findings.edited-1.csv" in run.out
    assert Path("out/findings.edited-1.csv").read_text() == "checked"
    assert not list(Path("out").glob("table-*"))


def test_commands_never_overwrite_inputs(cli, plate):
    cli("enhance", plate, "-o", "out", "--mask", plate.with_name("mask.png"))
    np.save("roi.npy", np.ones((64, 64), bool))
    before = contents(Path())
    for arguments in (
        ["enhance", plate, "-o", "out", "--mask", "out"],
        ["enhance", plate, "-o", "out", "--roi", "out/labels.png"],
        ["inspect", "out/maps.h5", "-o", "out"],
        ["convert", plate, "roi.npy", "--roi", "roi.npy", "--overwrite"],
    ):
        assert cli(*arguments).code == 2
    assert contents(Path()) == before


def test_result_shares_directory_with_simulation(cli, plate):
    shutil.copytree(plate.parent, "work")
    assert cli("enhance", "work/recording.h5", "-o", "work").code == 0
    assert contents(plate.parent).items() <= contents(Path("work")).items()


def test_convert_crops_and_info_describes(cli):
    frames = np.random.default_rng(0).random((10, 4, 6), np.float32)
    np.save("a.npy", frames)
    part = ["convert", "a.npy", "b.h5", "--fps", 10, "--start", 0.2, "--stop", 0.5]
    assert "4 frames of 3×2" in cli(*part, "--roi", "1,0,4,2").out
    np.testing.assert_array_equal(undersight.read("b.h5").frames[:], frames[2:6, :2, 1:4])
    assert (cli(*part).code, cli(*part, "--overwrite").code) == (2, 0)
    assert json.loads(cli("info", "b.h5", "--json").out) == undersight.info("b.h5")
    assert "Frame rate (Hz) 10 " in " ".join(cli("info", "b.h5").out.split())


def test_info_lists_gaps(cli):
    times = np.r_[0:10, 14:20] / 2
    undersight.convert(undersight.Recording(np.zeros((16, 2, 2)), times), "a.h5")
    assert "2.5 s after frame 9" in cli("info", "a.h5").out


def test_convert_passes_radiometry_options(cli, real_data):
    jpeg = real_data / "cameras" / "flir-jpeg" / "01.jpg"
    cli("convert", jpeg, "a.npy", "--emissivity", 0.7, "--reflected-temperature", -5)
    expected = undersight.read(jpeg, emissivity=0.7, reflected_temperature=-5).frames[:]
    np.testing.assert_array_equal(np.load("a.npy"), expected)
    assert not np.allclose(expected, undersight.read(jpeg).frames[:])


def test_demo_report_shows_truth(cli):
    assert cli("demo").code == 0
    result = undersight.load("undersight-demo")
    assert result.verdict == "defects"
    assert result.truth.max() == len(*result.tables.values())
    assert "Truth (simulated)" in Path("undersight-demo/report.html").read_text("utf-8")
