"""Tracking speed at 640×480 on one core, against OpenCV baselines (simulated).

python -m benchmarks.pose_speed

The baseline for a board is SIFT, a matcher and RANSAC in every frame. For a mesh it is OpenCV's
silhouette tracker `rapid.OLSTracker`, which uses no depth and does not detect loss.
"""

import time

import cv2
import numpy as np

from benchmarks import pose_scenes
from benchmarks.measure import print_table
from undersight.geometry import compute_pose_error, make_pose
from undersight.handheld.tracking.tracker import Tracker

CAMERA, FRAMES = pose_scenes.CAMERA, 60


def make_sift_baseline(device, first_pose):
    sift, matcher = cv2.SIFT.create(), cv2.BFMatcher()
    photo = cv2.resize(device.photo, (480, 360), interpolation=cv2.INTER_AREA)
    corners, photo_descriptors = sift.detectAndCompute(photo, None)
    mm = (cv2.KeyPoint.convert(corners) + 0.5) * device.size_mm[0] / 480
    points = np.column_stack([mm, np.zeros(len(mm))])

    def estimate_pose(frame):
        corners, descriptors = sift.detectAndCompute(frame.rgb, None)
        good = [
            a
            for a, b in matcher.knnMatch(descriptors, photo_descriptors, 2)
            if a.distance < 0.8 * b.distance
        ]
        pixels = cv2.KeyPoint.convert(corners)[[match.queryIdx for match in good]]
        matched = points[[match.trainIdx for match in good]]
        fit = cv2.solvePnPRansac(matched, pixels, CAMERA.matrix, None, reprojectionError=2)
        return make_pose(*fit[1:3])

    return estimate_pose


def make_rapid_baseline(device, first_pose):
    tracker = cv2.rapid.OLSTracker.create(device.vertices.astype(np.float32), device.faces)
    state = [cv2.Rodrigues(first_pose[:3, :3])[0], first_pose[:3, 3:].copy()]

    def estimate_pose(frame):
        state[:] = tracker.compute(frame.rgb, 200, 12, CAMERA.matrix, *state)[1:]
        return make_pose(*state)

    return estimate_pose


def time_updates(estimate_pose, frames, centre) -> tuple[np.ndarray, float]:
    """Each frame's processor time in ms, and the median error in mm."""
    times, errors = [], []
    for frame in frames:
        started = time.process_time()
        pose = estimate_pose(frame)
        times.append(1000 * (time.process_time() - started))
        errors.append(np.inf if pose is None else compute_pose_error(pose, frame.pose, centre)[0])
    return np.array(times), float(np.median(errors))


def iter_rows():
    empty = list(pose_scenes.iter_frames(None, 0, 16))
    for make_scene, baseline in (
        (pose_scenes.make_board, make_sift_baseline),
        (pose_scenes.make_motor, make_rapid_baseline),
    ):
        scene = make_scene()
        device, frames = scene.device, list(pose_scenes.iter_frames(scene, 0, FRAMES))
        baseline_ms, baseline_error = time_updates(
            baseline(device, frames[0].pose), frames, device.centre
        )
        for depth in (True, False):
            started = time.process_time()
            tracker = Tracker(device, CAMERA)
            setup = 1000 * (time.process_time() - started)

            def estimate_pose(frame, tracker=tracker, depth=depth):
                return tracker.update(frame.rgb, frame.depth if depth else None).pose

            tracker_ms, error = time_updates(estimate_pose, frames, device.centre)
            lost, frame_ms = (
                time_updates(estimate_pose, empty, device.centre)[0].mean(),
                tracker_ms[1:].mean(),
            )
            cells = [f"{frame_ms:.1f}", f"{error:.2f}", f"{baseline_ms.mean() / frame_ms:.1f}×"]
            cells += [
                f"{baseline_error:.2f}",
                f"{setup:.0f}",
                f"{tracker_ms[0]:.0f}",
                f"{lost:.0f}",
            ]
            yield [make_scene.__name__.removeprefix("make_"), "yes" if depth else "no", *cells]


def main() -> None:
    cv2.setNumThreads(1)
    header = ["Device", "Depth", "ms per frame (target 33, with fusion)", "Error, mm"]
    header += ["Baseline's time over ours", "Its error, mm", "Set-up, ms", "First pose, ms"]
    print_table([*header, "ms per lost frame"], iter_rows())


if __name__ == "__main__":
    main()
