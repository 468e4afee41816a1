"""`track` and the live interface, on the simulated film."""

import csv
import shutil
from dataclasses import replace

import av
import cv2
import numpy as np
import pytest

import undersight
from undersight import InputError, handheld
from undersight.cli import main
from undersight.condition.regions.named_regions import read_embedded_regions
from undersight.geometry import compute_pose_error, make_pose
from undersight.handheld import demo
from undersight.handheld.job import HANDHELD_JOB
from undersight.handheld.simulated_film import Film, make_board_device
from undersight.simulate.board import COMPONENTS

SIMULATION = Film("overload 1", 3, slant=24, hand=(3.9, 4.9, 260))
TIMES = np.arange(2.52, 5.6, 1 / 15)


@pytest.fixture(scope="module")
def colour():
    return [SIMULATION.colour_frame(time) for time in TIMES]


@pytest.fixture(scope="module")
def thermal():
    return SIMULATION.thermal()


@pytest.fixture(scope="module")
def device():
    return make_board_device()


def compute_true_mean(name, index):
    x0, y0, x1, y1 = (np.add(COMPONENTS[name].box, [1.5, 1.5, -1.5, -1.5]) * 1.5).astype(int)
    return SIMULATION.truth.frames[index, y0:y1, x0:x1].mean()


def read_rows(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


@pytest.fixture(scope="module")
def tracked(colour, thermal, device, tmp_path_factory):
    directory = tmp_path_factory.mktemp("tracked")
    late = replace(thermal, times=thermal.times + 0.4)
    limit = {"*": 90, "Triac 1": compute_true_mean("triac 1", 55) - 2}
    result = handheld.track(
        handheld.Stream.of(colour, TIMES), late, SIMULATION.rig, device, limit=limit
    )
    undersight.save(result, directory)
    return undersight.load(directory), directory


def test_track_reads_component_tops_and_ignores_hand(tracked):
    result, directory = tracked
    assert result.details["offset_s"] == pytest.approx(-0.4, abs=0.015)
    findings = {finding.label: finding for finding in result.findings}
    rows = read_rows(directory / "temperatures.csv")
    for name in COMPONENTS.keys() - {"resistor"}:
        assert findings[name].details["height_mm"] == pytest.approx(COMPONENTS[name].height, abs=2)
        read = [(int(row["frame"]), float(cell)) for row in rows if (cell := row[f"{name} mean"])]
        assert len(read) >= 18
        assert max(abs(value - compute_true_mean(name, index)) for index, value in read) < 0.7
    assert any("resistor" in warning for warning in result.warnings)


def test_track_marks_lost_frames_in_every_file(tracked):
    result, directory = tracked
    poses, rows = read_rows(directory / "poses.csv"), read_rows(directory / "temperatures.csv")
    lost = TIMES[[row["lost"] == "1" for row in poses]]
    assert 3.9 < lost[0] < 4.4 < lost[-1] < 4.9
    assert result.tables["Lost"][0]["frames"] == result.details["lost_frames"] == len(lost)
    stabilised = undersight.read(directory / "stabilised.h5")
    assert (stabilised.unit, stabilised.pixel_size) == ("°C", pytest.approx(1))
    for row, frame in zip(rows, stabilised.frames, strict=True):
        if row["lost"] == "1":
            assert np.isnan(frame).all()
            assert not any(list(row.values())[3:])
    assert any(row["lost"] == "1" for row in rows)


def test_track_poses_match_truth(tracked):
    for time, row in zip(TIMES, read_rows(tracked[1] / "poses.csv"), strict=True):
        if row["lost"] == "0":
            values = [float(cell) for cell in list(row.values())[4:]]
            errors = compute_pose_error(
                make_pose(values[3:], values[:3]), SIMULATION.get_pose(time), (80, 60, 0)
            )
            assert np.less(errors, (2, 1)).all()


def test_track_raises_alarm_and_labels_components(tracked):
    result = tracked[0]
    assert (result.verdict, result.status) == ("alarm", "flagged")
    assert [row["component"] for row in result.tables["Alarms"]] == ["triac 1"]
    triac = next(finding for finding in result.findings if finding.label == "triac 1")
    pose = SIMULATION.get_pose(TIMES[result.details["picture_frame"]])
    x, y = SIMULATION.rig.colour.project(pose[:3] @ [108, 89, -8, 1]).astype(int)
    assert result.labels[y, x] == triac.id


def test_track_writes_h264_video_for_browsers(tracked):
    path = tracked[1] / "overlay.mp4"
    with av.open(str(path)) as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt) == ("h264", "yuv420p")
    assert path.read_bytes().index(b"moov") < path.read_bytes().index(b"mdat")
    video = cv2.VideoCapture(path)
    assert video.get(cv2.CAP_PROP_FRAME_COUNT) == len(TIMES)
    assert video.get(cv2.CAP_PROP_FPS) == pytest.approx(15)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs a Chromium with H.264 on the PATH")
def test_report_plays_video_offline_in_chromium(tracked):
    from playwright.sync_api import sync_playwright

    play = """async video => {
        video.muted = true;
        await video.play();
        await new Promise(resolve => video.requestVideoFrameCallback(resolve));
        return [video.videoWidth, video.duration];
    }"""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(offline=True)
        page.goto((tracked[1] / "report.html").as_uri())
        page.locator("video").scroll_into_view_if_needed()
        width, duration = page.locator("video").evaluate(play)
    assert (width, duration) == (640, pytest.approx(len(TIMES) / 15, abs=0.01))


def test_update_result_dismisses_only_rejected_alarm(tracked):
    result = tracked[0]
    triac = next(finding for finding in result.findings if finding.label == "triac 1")
    others = [finding for finding in result.findings if finding is not triac]

    def apply_findings(findings):
        return HANDHELD_JOB.update_result(replace(result, findings=findings))

    unchanged = apply_findings(result.findings)
    assert (unchanged.headline, unchanged.severity) == (result.headline, result.severity)
    dismissed = apply_findings(others)
    assert (dismissed.verdict, dismissed.status, dismissed.severity) == (
        "within limits",
        "clear",
        0,
    )
    assert "Alarms" not in dismissed.tables and "Alarms" in result.tables
    assert apply_findings([*others, replace(triac, details={})]).status == "flagged"  # redrawn
    assert apply_findings([*others, replace(triac, label="Q1")]).headline.startswith("Alarm: Q1 at")


@pytest.mark.parametrize("shake", [0, 1], ids=["tripod", "hand"])
@pytest.mark.parametrize(
    ("source_indices", "verdict", "score"),
    [
        (np.arange(20), "within limits", 1),
        (np.arange(20) // 3 * 3, "within limits", 1),  # a slow camera fills a faster stream
        (np.r_[:5, [4] * 8, 13:20], "within limits", 12 / 20),  # the shutter closes
        (np.minimum(np.arange(20), 3), "review", 4 / 20),
        (np.minimum(np.arange(20), 11), "review", 12 / 20),
    ],
    ids=["intact", "filled", "shutter", "frozen", "frozen late"],
)
def test_track_does_not_count_repeated_frames(
    source_indices, verdict, score, shake, colour, thermal, device
):
    indices = [0, 3, 6, 9, 12, 15, 18]
    stream = handheld.Stream.of([colour[k * shake] for k in indices], np.arange(7) * 0.2)
    frames = thermal.frames[25:45][source_indices]
    recording = replace(thermal, frames=frames, times=np.linspace(0, 1.2, 20))
    result = handheld.track(stream, recording, SIMULATION.rig, device, limit=99, offset=0)
    assert result.verdict == verdict
    assert result.status == ("inconclusive" if verdict == "review" else "clear")
    assert max(finding.score for finding in result.findings) == pytest.approx(score)
    assert any("frozen" in warning for warning in result.warnings) == (score < 1)


def test_inspector_drops_readings_of_frozen_stream(colour, thermal, device):
    inspector = handheld.Inspector(device, SIMULATION.rig)
    moments = [inspector.update(colour[0], time, thermal.frames[25]) for time in (0, 0.3, 0.6, 2.1)]
    assert [bool(moment.peak) for moment in moments] == [True, True, False, False]
    assert "froze" in inspector.warnings[0]


def test_inspector_handles_delayed_thermal_frames(colour, thermal, device):
    inspector, moments = handheld.Inspector(device, SIMULATION.rig, limit={"triac 1": 0}), []
    for time, rgb in zip(TIMES, colour, strict=True):
        newest = int((time - 0.1) * 10)
        moments.append(inspector.update(rgb, time, thermal.frames[newest], newest / 10))
    assert any(moment.lost for moment in moments)
    assert not any(moment.mean or moment.alarms for moment in moments if moment.lost)
    assert (moments[-1].alarms, moments[-1].thermal_time) == (["triac 1"], 5.4)
    assert moments[-1].mean["triac 1"] == pytest.approx(compute_true_mean("triac 1", 54), abs=0.7)
    x, y = SIMULATION.rig.colour.project(SIMULATION.get_pose(time)[:3] @ [108, 87, -8, 1]).astype(
        int
    )
    truth = SIMULATION.truth.frames[54, 130, 162]
    assert inspector.temperatures()[y, x] == pytest.approx(truth, abs=0.7)
    assert inspector.overlay().shape == rgb.shape
    assert inspector.recording().frames.shape == (31, 120, 160)
    with pytest.raises(InputError, match="rise"):
        inspector.update(rgb, time)
    with pytest.raises(InputError, match="same clock"):
        inspector.update(rgb, 6, thermal.frames[0], 1e9)


def test_track_does_not_clear_unseen_components(colour, thermal, device):
    def get_verdict(indices):
        stream = handheld.Stream.of([colour[k] for k in indices], TIMES[indices])
        return handheld.track(stream, thermal, SIMULATION.rig, device, limit=99, offset=0).verdict

    assert get_verdict([0, 1, 2]) == "within limits"
    assert get_verdict([27, 28, 29]) == "not found"
    assert get_verdict([0, 1, 2, 27, 28]) == "review"


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"unit": "counts"}, {"limit": 60}, "--thermal-scale"),
        ({"frames": np.zeros((70, 160, 120))}, {}, "calibrated at 160×120"),
        ({"times": np.arange(70) + 1e9}, {}, "--offset"),
        ({}, {"show": "fuse 9"}, "no component is named 'fuse 9'"),
        ({}, {"span": (50, 20)}, "lower and a higher"),
        ({}, {"limit": np.nan}, "finite"),
    ],
)
def test_track_rejects_invalid_input(change, options, message, colour, thermal, device):
    stream = handheld.Stream.of(colour, TIMES)
    with pytest.raises(InputError, match=message):
        handheld.track(stream, replace(thermal, **change), SIMULATION.rig, device, **options)


def test_track_command_reads_files(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(demo, "_make_simulation", lambda: replace(SIMULATION, fps=5, hand=None))
    demo.write_inputs(".")
    handheld.save_rig(SIMULATION.rig, "rig.yaml")
    line = "handheld track colour thermal.h5 --rig rig.yaml --device board.jpg --labels board.json"
    with pytest.raises(SystemExit, match="0"):
        main([*line.split(), "--size=160x120", "--limit=fuse 1=5", "--no-video", "-o", "out"])
    assert "Alarm: fuse 1" in capsys.readouterr().out
    assert "overlay.mp4" not in undersight.load("out").files
    (image,) = undersight.read_labels("out/regions.json", need_images=False).images
    assert image.path.name == "stabilised.h5"
    boxes = {shape.label: shape.box for shape in image.shapes}
    assert boxes["triac 1"] == pytest.approx(COMPONENTS["triac 1"].box, abs=1)
    embedded = read_embedded_regions(undersight.read("out/stabilised.h5"))
    assert {shape.label: shape.box for shape in embedded} == boxes
    undersight.convert("out/stabilised.h5", "cut.h5", roi=(0, 0, 80, 60))
    assert read_embedded_regions(undersight.read("cut.h5")) is None
    with pytest.raises(SystemExit, match="2"):
        main([*line.split(), "--size=160", "-o", "out"])
    assert "such as 160x120" in capsys.readouterr().err


def test_run_demo_classifies_fault():
    result = demo.run_demo()
    assert (result.verdict, result.status) == ("overload 2", "flagged")
    assert result.details["simulated"]
