import copy
from functools import cache
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import trimesh

from benchmarks import pose_scenes
from undersight import InputError
from undersight.geometry import Camera, compute_pose_error, make_pose
from undersight.handheld.device.model import flat_device
from undersight.handheld.tracking.initialization.mesh_search import MeshSearch
from undersight.handheld.tracking.tracker import Tracker
from undersight.handheld.tracking.types import TrackingFrame
from undersight.io.labels import Shape

CAMERA = pose_scenes.CAMERA
for_all_devices = pytest.mark.parametrize("name", ["board", "board_mesh", "motor"])
for_all_cameras = pytest.mark.parametrize("depth", [True, False], ids=["rgbd", "rgb"])


@cache
def get_scene(name):
    return getattr(pose_scenes, f"make_{name}")()


@cache
def get_frames(name):
    """Covered in frames 12 and 13, and back from another side."""
    return list(
        pose_scenes.iter_frames(get_scene(name), 3, 25, range(12, 14), change_viewpoint=True)
    )


@cache
def _build_tracker(name):
    return Tracker(get_scene(name).device, CAMERA)


def make_tracker(name):
    return copy.deepcopy(_build_tracker(name))


def compute_error(track, frame, name):
    return compute_pose_error(track.pose, frame.pose, get_scene(name).device.centre)


@for_all_devices
@for_all_cameras
def test_tracker_detects_tracks_loses_and_recovers(name, depth):
    tracker, frames = make_tracker(name), get_frames(name)
    tracks = [tracker.update(frame.rgb, frame.depth if depth else None) for frame in frames]
    assert not tracks[0].lost and not tracks[-1].lost
    assert tracks[12].lost and tracks[13].lost and tracks[12].confidence == 0
    errors = [
        compute_error(t, frame, name) for t, frame in zip(tracks, frames, strict=True) if not t.lost
    ]
    assert (np.median(errors, axis=0) < (2, 1)).all()
    assert (np.max(errors, axis=0) < (10, 5)).all()
    assert tracker.warnings == []


@for_all_devices
@for_all_cameras
def test_tracker_reports_lost_on_clutter_only(name, depth):
    frame = next(pose_scenes.iter_frames(None, 7, 1))
    assert make_tracker(name).update(frame.rgb, frame.depth if depth else None).lost


def test_tracker_lists_only_occluded_components():
    frame = get_frames("board")[0]
    rgb = frame.rgb.copy()
    x, y = CAMERA.project(frame.pose[:3] @ [134, 89, 0, 1]).astype(int).tolist()
    cv2.circle(rgb, (x, y), 38, (205, 150, 125), -1)
    covered = make_tracker("board").update(rgb).covered
    assert "triac 2" in covered and not {"rectifier", "input connector"} & set(covered)


def test_tracker_handles_large_distorted_frame():
    frame = get_frames("board")[0]
    wide = Camera(CAMERA.resize_to((810, 1080)).matrix, [-0.25, 0.05, 0, 0], (810, 1080))
    coarse = CAMERA.project(wide.resize_to((135, 180)).rays).astype(np.float32)
    rgb = cv2.remap(frame.rgb, cv2.resize(coarse, (1080, 810)), None, cv2.INTER_LINEAR)
    assert (
        max(compute_error(Tracker(get_scene("board").device, wide).update(rgb), frame, "board"))
        < 1.5
    )


def test_tracker_refines_approximate_pose_and_rejects_wrong_one():
    frame, device = get_frames("board")[0], get_scene("board").device
    approximate = Tracker(device, CAMERA, pose=frame.pose @ make_pose([0, 0, 0.02], [2, -2, 5]))
    assert (
        max(compute_error(approximate.update(frame.rgb), frame, "board")) < 1
        and not approximate.warnings
    )
    wrong = Tracker(device, CAMERA, pose=make_pose([0, 0, 0], [0, 0, 0.4]))
    assert wrong.update(np.zeros_like(frame.rgb)).lost
    assert "does not fit" in wrong.warnings[0]


def test_tracker_prefers_detector_box():
    frame, device = get_frames("motor")[0], get_scene("motor").device
    pixels = CAMERA.project(device.vertices @ frame.pose[:3, :3].T + frame.pose[:3, 3])
    (x0, y0), (x1, y1) = pixels.min(axis=0).astype(int), pixels.max(axis=0).astype(int)
    rgb = np.pad(frame.rgb, [(0, 0), (0, 320), (0, 0)])
    rgb[y0:y1, 960 - (x1 - x0) :] = frame.rgb[y0:y1, x0:x1]
    detector = SimpleNamespace(find=lambda rgb: [Shape("motor", (x0, y0, x1, y1))])
    tracker = Tracker(device, Camera(CAMERA.matrix, None, (480, 960)), detector)
    assert max(compute_error(tracker.update(rgb), frame, "motor")) < 2


def test_mesh_search_finds_dim_partly_occluded_mesh_by_its_colours():
    frame, body = get_frames("motor")[0], get_scene("motor").body
    rgb = (frame.rgb * [0.45, 0.47, 0.4]).astype(np.uint8)
    x, y = CAMERA.project(frame.pose[:3] @ [-60, 0, -46, 1]).astype(int).tolist()
    cv2.circle(rgb, (x, y), 60, (130, 60, 30), -1)
    tracker = make_tracker("motor")._backend
    search = MeshSearch(tracker.sampler, tracker.search.templates, body.face_colours)
    candidates = search.search_frame(TrackingFrame(CAMERA, rgb, None), search.mesh_palette)
    assert np.less(compute_pose_error(candidates.poses[0], frame.pose, body.centre), (10, 5)).all()


def test_tracker_recovers_symmetric_device_by_markings():
    halves = {"left": [(0, 0, -30), (80, 120, 0)], "right": [(80, 0, -30), (160, 120, 0)]}
    device = pose_scenes.assemble_device(
        {n: trimesh.creation.box(bounds=b) for n, b in halves.items()}
    )
    body = copy.copy(device)
    body.photo = get_scene("board").device.photo
    first = next(pose_scenes.iter_frames(pose_scenes.SimulatedScene(device, body, 0.5), 1, 1))
    tracker = Tracker(device, CAMERA, pose=first.pose)
    assert "left" in tracker.warnings[0]
    assert not tracker.update(first.rgb).lost
    # Upside down, the shape alone would swap the halves.
    rotated = cv2.warpAffine(first.rgb, np.array([[-1.0, 0, 644], [0, -1, 474]]), (640, 480))
    assert tracker.update(np.zeros_like(rotated)).lost
    pose = tracker.update(rotated).pose
    true = make_pose([0, 0, np.pi], [0, 0, 0]) @ first.pose
    assert max(compute_pose_error(pose, true, device.centre)) < 3


def test_tracker_warns_of_wrong_board_size():
    frame = get_frames("board")[0]
    tracker = Tracker(flat_device(get_scene("board").device.photo, [], (200, 150)), CAMERA)
    assert tracker.update(frame.rgb, frame.depth).lost
    assert "size" in tracker.warnings[0]


def test_tracker_rejects_blank_photo_and_wrong_shapes():
    with pytest.raises(InputError, match="too little detail"):
        Tracker(flat_device(np.zeros((90, 120, 3), np.uint8), [], (160, 120)), CAMERA)
    with pytest.raises(InputError, match="rgb"):
        make_tracker("board").update(np.zeros((240, 320, 3), np.uint8))
    with pytest.raises(InputError, match="depth_mm"):
        make_tracker("board").update(get_frames("board")[0].rgb, np.zeros((240, 320)))
