"""``calibrate``: from pairs of views to a calibration file and a report."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from undersight.core.errors import InputError, LimitError
from undersight.core.files.atomic import check_replaceable
from undersight.core.parallel import map_in_threads
from undersight.core.progress import track_step
from undersight.core.result import Result
from undersight.core.version import VERSION
from undersight.geometry.calibration import MIN_PAIR_COUNT, fit_lens, fit_rig, match_point_order
from undersight.geometry.calibration_target import CalibrationTarget
from undersight.handheld.calibration.pairing import Pairing, list_pairings
from undersight.handheld.calibration.report import CameraViews, build_calibration_result
from undersight.handheld.calibration.storage import load_rig, save_rig
from undersight.handheld.streams.frame_paths import list_frame_paths
from undersight.io.images import read_colour
from undersight.io.recordings.loader import read

MAX_VIEWS = 300
_TRIAL_VIEW_COUNT = 8
_MAX_VIEW_ERROR_RATIO = 10  # of a view's reprojection error to the median
_MIN_OUTLIER_ERROR_PX = 0.5
_MIN_CONSISTENT_FRACTION = 0.6  # of the pairs with a detected board
_MAX_FOCAL_RELATIVE_ERROR = 0.1


@dataclass
class _ViewSource:
    name: str
    paths: list[Path]
    load: Callable[[Path], np.ndarray]


def calibrate(
    colour: str | os.PathLike[str],
    thermal: str | os.PathLike[str],
    rig_path: str | os.PathLike[str],
    *,
    board: Sequence[int],
    spacing: float,
    pattern: str = "chessboard",
) -> Result:
    """Find both cameras' intrinsics and the pose between them, and write them to ``rig_path``.

    Parameters
    ----------
    colour, thermal : a directory of views each, or a pattern such as ``"pairs/ir_*.png"``. A
        thermal view may be any still that `undersight.read` opens.
    board : how many inner corners or circles there are along a row, and how many rows.
    spacing : the distance from row to row in mm.
    pattern : "chessboard", "circles" or "asymmetric-circles".

    Returns
    -------
    The errors and the dropped views. ``details["held_out_error_px"]`` is the main figure.

    Raises
    ------
    InputError : if too few views show the board, or the pairs do not agree on one rig.

    Examples
    --------
    >>> from undersight.handheld.calibration.simulated_targets import write_pairs
    >>> directory = getfixture("tmp_path")
    >>> _ = write_pairs(directory, CalibrationTarget(6, 4, 30.0), count=6)
    >>> views = directory / "colour", directory / "thermal"
    >>> calibrate(*views, directory / "rig.yaml", board=(6, 4), spacing=30).details["pairs_used"]
    6
    """
    if len(board) != 2:
        raise InputError(f"board must be two counts, such as (4, 6), but got {board}")
    target, rig_path = (
        CalibrationTarget(board[0], board[1], spacing, pattern),
        Path(rig_path).expanduser(),
    )
    check_replaceable(rig_path, load_rig)
    cameras = (
        _ViewSource("colour", list_frame_paths(colour), _read_colour_view),
        _ViewSource("thermal", list_frame_paths(thermal), _read_thermal_view),
    )
    _check_files(*cameras)
    pairings = list_pairings(cameras[0].paths, cameras[1].paths)
    target = _resolve_target(target, cameras[0])
    colour_views, thermal_views = (_find_boards(target, camera) for camera in cameras)

    trials = []
    for method, pairing in pairings.items():
        detected_pairs: Pairing = [
            (c, t) for c, t in pairing if c in colour_views.points and t in thermal_views.points
        ]
        if len(detected_pairs) >= MIN_PAIR_COUNT:
            points = [(colour_views.points[c], thermal_views.points[t]) for c, t in detected_pairs]
            ordered = match_point_order(
                target, points, colour_views.lens.camera, thermal_views.lens.camera
            )
            trials.append((method, detected_pairs, *ordered))
    if not trials:
        raise InputError(
            f"the board was found in {len(colour_views.points)} colour and "
            f"{len(thermal_views.points)} thermal views, but in both views of fewer than "
            f"{MIN_PAIR_COUNT} pairs; take more pairs"
        )
    method, detected_pairs, pairs, is_consistent = max(trials, key=lambda trial: trial[3].sum())
    if is_consistent.sum() < max(MIN_PAIR_COUNT, _MIN_CONSISTENT_FRACTION * len(detected_pairs)):
        raise InputError(
            f"only {is_consistent.sum()} of {len(detected_pairs)} pairs, matched by {method}, "
            "agree on the extrinsics. Check that the views of a pair were taken together, that "
            "neither camera mirrors its image, and that board counts the whole grid"
        )
    with track_step("Fitting the rig", 1):
        fit = fit_rig(target, pairs, is_consistent, colour_views.lens, thermal_views.lens)
    result = build_calibration_result(
        rig_path.name,
        target,
        fit,
        colour_views,
        thermal_views,
        method,
        pairings[method],
        detected_pairs,
    )
    result.settings = {"version": VERSION, "colour": colour, "thermal": thermal, "rig": rig_path}
    result.settings |= {"board": list(board), "spacing": spacing, "pattern": pattern}
    save_rig(fit.rig, rig_path)
    return result


def _read_colour_view(path: Path) -> np.ndarray:
    return cv2.cvtColor(read_colour(path).pixels, cv2.COLOR_RGB2GRAY)


def _read_thermal_view(path: Path) -> np.ndarray:
    frames = read(path).frames
    if len(frames) > 1:
        raise InputError(f"{path} has {len(frames)} frames, but a view is one still")
    return frames[0]


def _check_files(colour: _ViewSource, thermal: _ViewSource) -> None:
    for camera in (colour, thermal):
        count = len(camera.paths)
        if not MIN_PAIR_COUNT <= count <= MAX_VIEWS:
            raise (InputError if count < MIN_PAIR_COUNT else LimitError)(
                f"{camera.name}: {count} views, "
                f"but calibration takes {MIN_PAIR_COUNT} to {MAX_VIEWS}"
            )
    if {path.resolve() for path in colour.paths} & {path.resolve() for path in thermal.paths}:
        raise InputError(
            "colour and thermal name the same files; where one directory holds both, "
            'give two patterns in quotes, such as "pairs/rgb_*" "pairs/ir_*"'
        )


def _resolve_target(target: CalibrationTarget, camera: _ViewSource) -> CalibrationTarget:
    """Return the target once a trial view shows it; asymmetric grids may be given transposed."""
    candidates = [target]
    if target.pattern == "asymmetric-circles":
        candidates.append(
            CalibrationTarget(target.rows, target.columns, target.spacing, target.pattern)
        )
    trial_paths = camera.paths[:: -(-len(camera.paths) // _TRIAL_VIEW_COUNT)]
    for path in trial_paths:
        for candidate in candidates:
            if candidate.find_points(camera.load(path)) is not None:
                return candidate
    raise InputError(
        f"no {_describe_target(target)} was found in any of {len(trial_paths)} colour views. "
        f"{_format_hint(target)}"
    )


def _describe_target(target: CalibrationTarget) -> str:
    return f"{target.columns}x{target.rows} grid ({target.pattern})"


def _format_hint(target: CalibrationTarget) -> str:
    if target.pattern != "chessboard":
        return "Check board and pattern, and keep the whole grid in view"
    return (
        f"board counts inner corners, so {target.columns}x{target.rows} squares are "
        f"{target.columns - 1}x{target.rows - 1}; for a grid of circles, give pattern (--pattern)"
    )


def _find_boards(target: CalibrationTarget, camera: _ViewSource) -> CameraViews:
    shape = camera.load(camera.paths[0]).shape

    def detect_points(path: Path) -> np.ndarray | None:
        view = camera.load(path)
        if view.shape != shape:
            raise InputError(
                f"{camera.name} views differ in size: {path.name} is {view.shape[1]}×"
                f"{view.shape[0]} pixels, but {camera.paths[0].name} is {shape[1]}×{shape[0]}"
            )
        return target.find_points(view)

    detections = []
    with track_step(f"Finding the board in {camera.name}", len(camera.paths)) as advance:
        for start in range(0, len(camera.paths), 8):
            detections += map_in_threads(detect_points, batch := camera.paths[start : start + 8])
            advance(len(batch))
    points = {index: grid for index, grid in enumerate(detections) if grid is not None}
    if len(points) < MIN_PAIR_COUNT:
        raise InputError(
            f"the {_describe_target(target)} was found in only {len(points)} of {len(detections)} "
            f"{camera.name} views, but at least {MIN_PAIR_COUNT} are required. Move closer, or "
            "raise the board's contrast"
        )
    lens = fit_lens(target, list(points.values()), shape)
    # A misdetected grid distorts the lens, and with it every pair: drop it and refit.
    while len(points) > MIN_PAIR_COUNT and lens.errors.max() > max(
        _MAX_VIEW_ERROR_RATIO * np.median(lens.errors), _MIN_OUTLIER_ERROR_PX
    ):
        del points[list(points)[lens.errors.argmax()]]
        lens = fit_lens(target, list(points.values()), shape)
    if not lens.focal_relative_error < _MAX_FOCAL_RELATIVE_ERROR:
        raise InputError(
            f"the {camera.name} views do not determine the focal length; "
            "add views with the board tilted by about 30° in several directions"
        )
    return CameraViews(camera.name, camera.paths, camera.load, points, lens)
