"""Pose error, loss and recovery on simulated sequences with true poses.

python -m benchmarks.pose_simulated [--seeds 100 101 102]

Each sequence has 90 frames. The tracker gets no first pose, and a hand occludes everything in
frames 45 to 59 while the camera moves on. With an odd seed, it returns from an unrelated side.
"""

import argparse

import numpy as np

from benchmarks import pose_scenes
from benchmarks.measure import print_table
from undersight.geometry import compute_pose_error
from undersight.handheld.tracking.tracker import Tracker

FRAMES, COVERED = 90, range(45, 60)
MAX_ERRORS = (10, 5)  # mm, degrees


def score_sequence(device, frames, with_depth: bool) -> dict:
    tracker = Tracker(device, pose_scenes.CAMERA)
    poses = [
        tracker.update(frame.rgb, frame.depth if with_depth else None).pose for frame in frames
    ]
    errors = np.array([
        (np.nan, np.nan) if pose is None else compute_pose_error(pose, frame.pose, device.centre)
        for pose, frame in zip(poses, frames, strict=True)
    ])  # fmt: skip
    is_correct, is_unoccluded = (
        (errors < MAX_ERRORS).all(axis=1),
        np.array([frame.visible == 1 for frame in frames]),
    )
    reappearance = COVERED.stop + np.argmax(
        [frame.visible > 0.5 for frame in frames[COVERED.stop :]]
    )
    return {
        "errors": errors,
        "first": _count_until_true(is_correct),
        "recovery": _count_until_true(is_correct[reappearance:]),
        "held": is_correct[is_unoccluded],
        "wrong": int((~is_correct & np.isfinite(errors[:, 0])).sum()),
    }


def _count_until_true(is_correct: np.ndarray) -> float:
    return int(is_correct.argmax()) if is_correct.any() else np.inf


def summarize_runs(runs: list[dict]) -> list:
    errors = np.vstack([run["errors"] for run in runs])
    median, high = np.nanpercentile(errors, (50, 95), axis=0)
    return [
        f"{median[0]:.2f} mm, {median[1]:.2f}°",
        f"{high[0]:.2f} mm, {high[1]:.2f}°",
        ", ".join(str(run["first"]) for run in runs),
        ", ".join(str(run["recovery"]) for run in runs),
        f"{np.concatenate([run['held'] for run in runs]).mean():.1%}",
        sum(run["wrong"] for run in runs),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(100, 104))
    seeds, rows = parser.parse_args().seeds, []
    for make_scene in (pose_scenes.make_board, pose_scenes.make_board_mesh, pose_scenes.make_motor):
        scene, runs = make_scene(), {True: [], False: []}
        for seed in seeds:
            frames = list(
                pose_scenes.iter_frames(
                    scene, seed, FRAMES, COVERED, change_viewpoint=seed % 2 == 1
                )
            )
            for with_depth, scores in runs.items():
                scores.append(score_sequence(scene.device, frames, with_depth))
        rows += [
            [
                make_scene.__name__.removeprefix("make_").replace("_", " "),
                "yes" if with_depth else "no",
                *summarize_runs(scores),
            ]
            for with_depth, scores in runs.items()
        ]
    header = ["Device", "Depth", "Median error (target 2 mm, 1°)", "95th percentile"]
    header += ["Frames to the first pose", "Frames to recover (target 10)", "Free frames held"]
    print_table([*header, "Poses off by 10 mm or 5°"], rows)


if __name__ == "__main__":
    main()
