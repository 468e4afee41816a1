import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

from undersight import FormatError, InputError, handheld
from undersight.cli import main
from undersight.geometry import compute_pose_error, transform_points
from undersight.geometry.calibration_target import CalibrationTarget
from undersight.handheld.calibration.simulated_targets import make_simulated_rig, write_pairs

STORED = Path(__file__).parents[1] / "stored" / "rig.yaml"


@pytest.fixture(scope="module")
def chessboards(tmp_path_factory):
    directory = tmp_path_factory.mktemp("pairs") / "é"
    write_pairs(directory, CalibrationTarget(6, 4, 30.0), count=9)
    return directory


def assert_matches_simulated_rig(rig, rotated=False):
    true = make_simulated_rig()
    pose = np.diag([-1, -1, 1, 1]) @ true.pose if rotated else true.pose
    millimetres, degrees = compute_pose_error(rig.pose, pose, centre=(0, 0, 500))
    assert millimetres < 10
    assert degrees < 1.2
    assert rig.colour.focal == pytest.approx(true.colour.focal, rel=0.01)
    assert rig.thermal.focal == pytest.approx(true.thermal.focal, rel=0.02)


def test_calibrate_command_recovers_rig_and_lists_dropped_views(chessboards, tmp_path, capsys):
    """The thermal camera is upside down and in false colour; one view is blank, one has moved."""
    (tmp_path / "ir").mkdir()
    for number, path in enumerate(sorted((chessboards / "thermal").iterdir()), 1):
        view = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)[::-1, ::-1]
        grey = cv2.normalize(view, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U) * (number != 3)
        grey = np.roll(grey, 3 * (number == 5), axis=1)
        cv2.imwrite(tmp_path / "ir" / f"IR{number}.png", cv2.applyColorMap(grey, cv2.COLORMAP_JET))
    arguments = [chessboards / "colour", tmp_path / "ir", "-o", tmp_path / "rig.yaml"]
    with pytest.raises(SystemExit, match="0"):
        main(["handheld", "calibrate", *map(str, arguments), "--board", "6x4", "--spacing", "30"])
    assert "7 of 9 pairs used" in capsys.readouterr().out
    assert_matches_simulated_rig(handheld.load_rig(tmp_path / "rig.yaml"), rotated=True)
    rows = (tmp_path / "rig-report" / "table-pairs.csv").read_text().splitlines()
    assert rows[3].endswith("no board in thermal")
    assert rows[5].endswith("disagrees with the other pairs")


@pytest.mark.parametrize(
    ("pattern", "board"), [("circles", (5, 4)), ("asymmetric-circles", (3, 7))]
)
def test_calibrate_accepts_circle_grids(pattern, board, tmp_path):
    write_pairs(tmp_path, CalibrationTarget(*board, 30.0, pattern), count=6)
    views = tmp_path / "colour", tmp_path / "thermal", tmp_path / "rig.json"
    result = handheld.calibrate(*views, board=board, spacing=30, pattern=pattern)
    assert result.details["pairs_used"] == 6
    assert result.details["held_out_error_px"] < 0.2
    assert_matches_simulated_rig(handheld.load_rig(views[2]))


def test_calibrate_accepts_unevenly_heated_board_in_pgm_and_ppm(tmp_path):
    write_pairs(tmp_path, CalibrationTarget(6, 4, 30.0), count=8, lamp_heated=True)
    for path in list(tmp_path.glob("*/*.png")):
        view = cv2.imread(path, cv2.IMREAD_UNCHANGED)
        if path.parent.name == "colour":
            cv2.imwrite(path.with_suffix(".ppm"), cv2.cvtColor(view, cv2.COLOR_GRAY2BGR))
        else:
            cv2.imwrite(path.with_suffix(".pgm"), view)
        path.unlink()
    paths = tmp_path / "colour", tmp_path / "thermal", tmp_path / "rig.yaml"
    result = handheld.calibrate(*paths, board=(6, 4), spacing=30)
    assert result.details["pairs_with_board"] == 8
    assert result.details["held_out_error_px"] < 0.5
    pixels = np.mgrid[200:441:60, 150:331:60].reshape(2, -1).T
    estimated, expected = (
        rig.thermal.project(transform_points(rig.pose, 500 * rig.colour.unproject(pixels)))
        for rig in (handheld.load_rig(paths[2]), make_simulated_rig())
    )
    assert np.linalg.norm(estimated - expected, axis=1).max() < 0.5


def test_calibrate_error_counts_views_with_the_board(chessboards, tmp_path):
    shutil.copytree(chessboards / "thermal", tmp_path / "ir")
    for path in sorted((tmp_path / "ir").iterdir())[1:]:
        cv2.imwrite(path, np.full((120, 160), 30_000, np.uint16))
    paths = chessboards / "colour", tmp_path / "ir", tmp_path / "rig.yaml"
    with pytest.raises(InputError, match="found in only 1 of 9 thermal views, but at least 5"):
        handheld.calibrate(*paths, board=(6, 4), spacing=30)


def test_calibrate_drops_misdetected_grid(chessboards, tmp_path, monkeypatch):
    find_points = CalibrationTarget.find_points
    fourth_view = cv2.imdecode(np.fromfile(chessboards / "colour" / "colour_04.png", np.uint8), 0)

    def find_skewed_points(target, view):
        points = find_points(target, view)
        if np.array_equal(view, fourth_view):
            points[:6] += (25, 10)
        return points

    monkeypatch.setattr(CalibrationTarget, "find_points", find_skewed_points)
    paths = chessboards / "colour", chessboards / "thermal", tmp_path / "rig.yaml"
    result = handheld.calibrate(*paths, board=(6, 4), spacing=30)
    assert result.tables["Pairs"][3]["outcome"] == "dropped: no board in colour"
    assert_matches_simulated_rig(handheld.load_rig(paths[2]))


def test_calibrate_rejects_mismatched_pairs(chessboards, tmp_path):
    (tmp_path / "ir").mkdir()
    paths = sorted((chessboards / "thermal").iterdir())
    for path, other in zip(paths, paths[1:] + paths[:1], strict=True):
        shutil.copy(path, tmp_path / "ir" / other.name)
    with pytest.raises(InputError, match="taken together"):
        handheld.calibrate(
            chessboards / "colour", tmp_path / "ir", tmp_path / "rig.yaml", board=(6, 4), spacing=30
        )
    assert not (tmp_path / "rig.yaml").exists()


def test_calibrate_preserves_unrelated_file(chessboards, tmp_path):
    (notes := tmp_path / "rig.yaml").write_text("my: notes")
    views = chessboards / "colour", chessboards / "thermal"
    with pytest.raises(InputError, match="another kind of file"):
        handheld.calibrate(*views, notes, board=(6, 4), spacing=30)
    assert notes.read_text() == "my: notes"


def test_load_rig_matches_opencv_on_stored_file():
    storage, rig = cv2.FileStorage(str(STORED), cv2.FILE_STORAGE_READ), handheld.load_rig(STORED)
    assert storage.getNode("thermal_matrix").mat()[0, 0] == rig.thermal.focal[0] == 190
    assert storage.getNode("T").mat().ravel().tolist() == rig.pose[:3, 3].tolist() == [-30, 4, 2]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("format: 1", "format: 2", "upgrade"), ("thermal_matrix", "x", "no thermal_matrix"),
     ("190.", "-190.", "damaged"), ("data: [", "data: {[", "not a calibration")],
)  # fmt: skip
def test_load_rig_rejects_damaged_file(old, new, message, tmp_path):
    (tmp_path / "rig.yaml").write_text(STORED.read_text().replace(old, new))
    with pytest.raises(FormatError, match=message):
        handheld.load_rig(tmp_path / "rig.yaml")
