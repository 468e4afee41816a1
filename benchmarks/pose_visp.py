"""Track the cube and the dragon through ViSP's RGB-D sequence (measured).

python -m benchmarks.pose_visp RBT [--montage overlay.png]

RBT is the directory `rbt` of lagadic/visp-images. It has no reliable poses after the first, so
the error measure is the median distance between measured and rendered depth over the mesh's
pixels.
"""

import argparse
import json
import time
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.measure import print_table
from benchmarks.pose_overlays import draw_silhouette, write_montage
from undersight.geometry import Camera, compute_pose_error, make_pose, render
from undersight.handheld.device import load_device
from undersight.handheld.tracking.tracker import Tracker
from undersight.io import read_colour


def read_sequence(directory: Path):
    intrinsics = json.loads((directory / "cam.json").read_text())
    matrix = [
        [intrinsics["px"], 0, intrinsics["u0"]],
        [0, intrinsics["py"], intrinsics["v0"]],
        [0, 0, 1],
    ]
    camera = Camera(matrix, None, (intrinsics["h"], intrinsics["w"]))
    colours = [read_colour(file).pixels for file in sorted(directory.glob("color_image_*.png"))]
    depths = [
        np.load(file)["data"].reshape(camera.shape) * np.float32(1000 * intrinsics["depthScale"])
        for file in sorted(directory.glob("depth_image_*.npz"))
    ]
    return camera, colours, depths


def read_object(directory: Path, name: str):
    """The device, and its published first pose in mm."""
    first_pose = np.array(
        json.loads((directory / "sequence" / "init" / f"{name}.json").read_text())
    )
    first_pose[:3, 3] *= 1000
    first_pose = first_pose @ make_pose(
        [np.pi / 2, 0, 0], [0, 0, 0]
    )  # ViSP turns the files' y up to z up
    return load_device(directory / "models" / name / f"{name}.obj", unit="m"), first_pose


def compute_residual(device, camera, pose, depth) -> float:
    rendered = render(device.vertices, device.faces, camera, pose)[0]
    return float(np.median(np.abs(rendered - depth)[(rendered > 0) & (depth > 0)]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--montage", type=Path)
    options = parser.parse_args()
    camera, colours, depths = read_sequence(options.directory / "sequence")
    overlays, rows = {index: colours[index] for index in range(0, len(colours), 12)}, []
    for name in ("cube", "dragon"):
        device, first_pose = read_object(options.directory, name)
        for start, with_depth in product(("searched", "given"), (True, False)):
            tracker = Tracker(device, camera, pose=first_pose if start == "given" else None)
            poses, times = [], []
            for rgb, depth in zip(colours, depths, strict=True):
                started = time.process_time()
                poses.append(tracker.update(rgb, depth if with_depth else None).pose)
                times.append(time.process_time() - started)
            tracked = [index for index, pose in enumerate(poses) if pose is not None]
            residuals = [
                compute_residual(device, camera, poses[k], depths[k]) for k in tracked
            ] or [np.nan]
            first_error = (
                np.nan
                if poses[0] is None
                else compute_pose_error(poses[0], first_pose, device.centre)[0]
            )
            cells = [f"{np.median(residuals):.1f}", f"{max(residuals):.1f}", f"{first_error:.1f}"]
            cells += [f"{1000 * np.median(times):.1f}"]
            rows.append([name, "yes" if with_depth else "no", start, len(tracked), *cells])
            if (start == "searched") == with_depth:
                colour = (0, 255, 0) if with_depth else (255, 0, 255)
                overlays = {
                    k: draw_silhouette(v, device, camera, poses[k], colour)
                    for k, v in overlays.items()
                }
    header = ["Device", "Depth", "First pose", f"Frames held of {len(colours)}"]
    header += [
        "Residual, mm",
        "Worst frame, mm",
        "From the published first pose, mm",
        "ms per frame",
    ]
    print_table(header, rows)
    if options.montage:
        write_montage(options.montage, list(overlays.values()))


if __name__ == "__main__":
    main()
