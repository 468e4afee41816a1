"""Initial pose estimation on LINEMOD-Occlusion, from colour alone (measured).

python -m benchmarks.pose_linemod LMO [--start 1] [--every 4] [--boxes] [--montage overlay.png]

LMO is the BOP edition's directory, with `models`, `test` and `test_targets_bop19.json`. Each target
is one search of one frame. `--boxes` supplies the true box of the object's visible part, as a
perfect detector would.
"""

import argparse
import json
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from benchmarks.measure import print_table
from benchmarks.pose_overlays import draw_silhouette, write_montage
from undersight.geometry import Camera, make_pose, transform_points
from undersight.handheld.device import load_device
from undersight.handheld.tracking.mesh_tracker import MeshTracker
from undersight.handheld.tracking.tracker import expand_box
from undersight.handheld.tracking.types import TrackingFrame
from undersight.io import read_colour

OBJECT_NAMES = {1: "ape", 5: "can", 6: "cat", 8: "driller", 9: "duck", 10: "eggbox", 11: "glue"}
OBJECT_NAMES[12] = "holepuncher"
MAX_ADD_DIAMETERS, MAX_PROJECTION_ERROR_PX, MIN_WRONG_ERROR_PX = 0.1, 5, 10
MIN_UNOCCLUDED_FRACTION = 0.9


@dataclass
class PoseTarget:
    """One object in one frame."""

    path: Path
    camera: Camera
    true_poses: list[np.ndarray]  # the annotation, then its symmetric equivalents
    visible_box: tuple[float, float, float, float]
    visible_fraction: float
    diameter: float

    def read_frame(self) -> TrackingFrame:
        return TrackingFrame(self.camera, read_colour(self.path).pixels, None)

    def compute_projection_errors(self, points, poses) -> np.ndarray:
        """Return the mean projection error in pixels of each of a stack of poses."""
        pixels = self.camera.project(transform_points(poses, points))
        expected = self.camera.project(transform_points(np.array(self.true_poses), points))
        return np.linalg.norm(pixels[:, None] - expected, axis=-1).mean(axis=2).min(axis=1)

    def compute_add(self, points, pose) -> float:
        """Return ADD, or ADD-S for a symmetric object, in diameters."""
        estimated, expected = (transform_points(p, points) for p in (pose, self.true_poses[0]))
        if len(self.true_poses) > 1:
            return KDTree(estimated).query(expected)[0].mean() / self.diameter
        return np.linalg.norm(estimated - expected, axis=1).mean() / self.diameter


def _read_json(path: Path):
    return json.loads(path.read_text())


def load_tracker(directory: Path, object_id: int) -> MeshTracker:
    return MeshTracker(load_device(directory / "models" / f"obj_{object_id:06}.ply", unit="mm"), [])


def iter_targets(directory: Path, object_id: int, frames: slice) -> Iterator[PoseTarget]:
    scene = directory / "test" / "000002"
    cameras, poses, infos = (
        _read_json(scene / f"scene_{name}.json") for name in ("camera", "gt", "gt_info")
    )
    model = _read_json(directory / "models" / "models_info.json")[str(object_id)]
    symmetries = [np.eye(4), *np.reshape(model.get("symmetries_discrete", []), (-1, 4, 4))]
    entries = _read_json(directory / "test_targets_bop19.json")
    image_ids = {entry["im_id"] for entry in entries if entry["obj_id"] == object_id}
    for image_id in sorted({entry["im_id"] for entry in entries})[frames]:
        for truth, info in zip(poses[str(image_id)], infos[str(image_id)], strict=True):
            if truth["obj_id"] == object_id and image_id in image_ids:
                pose = make_pose(np.reshape(truth["cam_R_m2c"], (3, 3)), truth["cam_t_m2c"])
                x, y, width, height = info["bbox_visib"]
                yield PoseTarget(
                    scene / "rgb" / f"{image_id:06}.png",
                    Camera(np.reshape(cameras[str(image_id)]["cam_K"], (3, 3)), None, (480, 640)),
                    [pose @ symmetry for symmetry in symmetries],
                    (x, y, x + width, y + height),
                    info["visib_fract"],
                    model["diameter"],
                )


def _format_row(name: str, records) -> list:
    add, error_px, accepted, visible_fraction, seconds = np.transpose(records)
    is_close, is_accepted = error_px < MAX_PROJECTION_ERROR_PX, accepted.astype(bool)
    hits = add < MAX_ADD_DIAMETERS, is_close, is_close[visible_fraction > MIN_UNOCCLUDED_FRACTION]
    cells = [f"{values.mean():.1%}" if values.size else "" for values in hits]
    cells += [is_accepted.sum(), (error_px[is_accepted] > MIN_WRONG_ERROR_PX).sum()]
    return [name, len(add), *cells, f"{np.median(seconds):.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--start", type=int, default=0)
    parser.add_argument("--every", type=int, default=1)
    parser.add_argument("--boxes", action="store_true")
    parser.add_argument("--montage", type=Path)
    options, records, overlays = parser.parse_args(), {}, {}
    frames = slice(options.start, None, options.every)
    for object_id, name in OBJECT_NAMES.items():
        tracker = load_tracker(options.directory, object_id)
        points = tracker.device.vertices[::10]
        for target in iter_targets(options.directory, object_id, frames):
            frame, start = target.read_frame(), time.process_time()
            box = expand_box(target.visible_box) if options.boxes else None
            candidates = tracker.search.search_frame(frame, tracker.palette, box)
            is_accepted = candidates is not None and tracker.is_acceptable(candidates)
            seconds, add, error_px = time.process_time() - start, np.inf, np.inf
            if candidates is not None:
                pose = candidates.poses[0]
                add = target.compute_add(points, pose)
                error_px = target.compute_projection_errors(points, pose[None])[0]
                if options.montage and (target.path in overlays or len(overlays) < 9):
                    image = overlays.get(target.path, frame.rgb)
                    colour = (0, 255, 0) if is_accepted else (255, 0, 255)
                    overlays[target.path] = draw_silhouette(
                        image, tracker.device, target.camera, pose, colour
                    )
            record = add, error_px, is_accepted, target.visible_fraction, seconds
            records.setdefault(name, []).append(record)
    records["all"] = np.vstack(list(records.values()))
    header = ["Object", "Targets", "ADD(-S) under 0.1 d", "Within 5 px", "The same, if 90% visible"]
    header += ["Accepted", "Of those, over 10 px off", "CPU seconds"]
    print_table(header, (_format_row(name, rows) for name, rows in records.items()))
    if options.montage:
        write_montage(options.montage, list(overlays.values()))


if __name__ == "__main__":
    main()
