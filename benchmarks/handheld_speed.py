"""Tracking with fusion at 640×480, a frame at a time and from files (simulated).

python -m benchmarks.handheld_speed

The baseline finds the board anew in each frame with OpenCV's SIFT, and warps the thermal frame.
"""

import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

from benchmarks import pose_scenes
from benchmarks.measure import print_table, run_python
from undersight import handheld
from undersight.handheld.calibration.simulated_targets import make_simulated_rig
from undersight.handheld.demo import write_inputs
from undersight.handheld.simulated_film import Film, make_board_device

TARGET, FRAMES = 30, 90


def measure_rates(process_frame, count: int) -> tuple[float, float]:
    """Frames per second by the clock and by processor time, after the first frame's search."""
    process_frame(0)
    wall, processor = time.perf_counter(), time.process_time()
    for index in range(1, count):
        process_frame(index)
    return (count - 1) / (time.perf_counter() - wall), (count - 1) / (
        time.process_time() - processor
    )


def measure_inspector(device, rig, colour, thermal, depth=None, pose=None) -> tuple[float, float]:
    inspector = handheld.Inspector(device, rig, limit=60, pose=pose)

    def process_frame(k: int) -> None:
        moment = inspector.update(
            colour[k], k / 30, thermal[k // 3], k // 3 / 10, depth and depth[k]
        )
        inspector.overlay()
        assert moment.peak

    return measure_rates(process_frame, FRAMES)


def measure_baseline(device, colour, thermal) -> tuple[float, float]:
    sift, matcher = cv2.SIFT.create(1000), cv2.BFMatcher()
    photo_keypoints, photo_descriptors = sift.detectAndCompute(device.photo, None)

    def process_frame(k: int) -> None:
        keypoints, descriptors = sift.detectAndCompute(colour[k], None)
        good = [
            a
            for a, b in matcher.knnMatch(photo_descriptors, descriptors, 2)
            if a.distance < 0.8 * b.distance
        ]
        ends = np.float32(
            [(photo_keypoints[m.queryIdx].pt, keypoints[m.trainIdx].pt) for m in good]
        )
        homography = cv2.findHomography(ends[:, 0], ends[:, 1], cv2.RANSAC)[0]
        cv2.warpPerspective(thermal[k // 3], homography, (640, 480))

    return measure_rates(process_frame, 15)


def measure_command() -> tuple[float, None]:
    with tempfile.TemporaryDirectory() as name:
        write_inputs(directory := Path(name))
        handheld.save_rig(make_simulated_rig(), directory / "rig.yaml")
        arguments = [
            directory / "colour",
            directory / "thermal.h5",
            "--size=160x120",
            "-o",
            directory / "out",
        ]
        files = {"rig": "rig.yaml", "device": "board.jpg", "labels": "board.json"}
        arguments += [f"--{option}={directory / file}" for option, file in files.items()]
        usage = run_python("-m", "undersight", "handheld", "track", *arguments)
        return len(list(directory.glob("colour/*.jpg"))) / usage.seconds, None


def main() -> None:
    simulation, device = Film("overload 2", 1), make_board_device()
    colour, thermal = (
        [simulation.colour_frame(k / 30) for k in range(FRAMES)],
        simulation.thermal().frames,
    )
    large = [cv2.resize(frame, (640, 480)) for frame in thermal]
    motor = pose_scenes.make_motor()
    frames = list(pose_scenes.iter_frames(motor, 1, FRAMES))
    rig = handheld.Rig(pose_scenes.CAMERA, simulation.rig.thermal, simulation.rig.pose)
    solid = motor.device, rig, [s.rgb for s in frames], thermal, [s.depth for s in frames]
    timed = {
        "Baseline: SIFT in each frame": measure_baseline(device, colour, thermal),
        "Board, thermal 160×120": measure_inspector(device, simulation.rig, colour, thermal),
        "Board, thermal 640×480": measure_inspector(
            device, make_simulated_rig((480, 640)), colour, large
        ),
        "Mesh with depth, thermal 160×120": measure_inspector(*solid, frames[0].pose),
        "`handheld track` on 7 s, with start-up, report and video": measure_command(),
    }
    slowest = next(iter(timed.values()))[0]
    rows = [
        [name, f"{wall:.0f}", f"{cpu_rate:.0f}" if cpu_rate else "–", f"{wall / slowest:.1f}×"]
        for name, (wall, cpu_rate) in timed.items()
    ]
    header = [
        "Work",
        f"Frames per second (target {TARGET})",
        "By processor time",
        "Against baseline",
    ]
    print_table(header, rows)


if __name__ == "__main__":
    main()
