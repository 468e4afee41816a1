"""Camera drift on simulated marquetry: false shifts, error and time."""

import cv2
import numpy as np
from scipy import ndimage

from benchmarks.measure import measure_best_time, print_table
from undersight.preprocess import find_drift
from undersight.simulate import Camera, marquetry, simulate

SEEDS = range(1, 5)
MARGIN_PX = 12
DRIFT_PX = 8.0  # over the whole recording


def simulate_binned_scene(seed: int, heating: str) -> tuple[np.ndarray, np.ndarray]:
    """Return noise-free means over one cold and 39 log-spaced bins, and the bins' frame edges."""
    specimen = marquetry(seed, heating)
    specimen.camera = Camera(fps=10, frames=300, noise=0)
    frames = simulate(specimen).recording.frames
    edges = np.unique([0, *(4 + np.geomspace(1, 296, 51).round().astype(int))])
    return np.array([part.mean(axis=0) for part in np.split(frames, edges[1:-1])]), edges


def record_scene(scene: np.ndarray, edges: np.ndarray, shifts: np.ndarray, seed: int) -> np.ndarray:
    """Shift the scene; add 30 mK of noise per frame and 20 mK each of fixed pattern and stripes."""
    rng = np.random.default_rng(seed)
    moved = np.array(
        [ndimage.shift(*pair, mode="nearest") for pair in zip(scene, shifts, strict=True)]
    )
    images = moved[:, MARGIN_PX:-MARGIN_PX, MARGIN_PX:-MARGIN_PX]
    images += rng.normal(0, 0.03, images.shape) / np.sqrt(np.diff(edges))[:, None, None]
    images += rng.normal(0, 0.02, images.shape[1:]) + rng.normal(0, 0.02, images.shape[2])
    return images


def main() -> None:
    table = []
    for heating in ("flash", "pulse"):
        false_count, found_count, errors = 0, 0, []
        for seed in SEEDS:
            scene, edges = simulate_binned_scene(seed, heating)
            elapsed = (edges[1:] + edges[:-1] - edges[1]) / 2 / edges[-1]
            truth = DRIFT_PX * np.outer(elapsed, [np.cos(1.5 * seed), np.sin(1.5 * seed)])
            if find_drift(record_scene(scene, edges, 0 * truth, seed)).any():
                false_count += 1
            images = record_scene(scene, edges, truth, seed)
            shifts = find_drift(images)
            if shifts.any():
                found_count += 1
            errors.extend(np.hypot(*(shifts - truth).T))
        counts = (f"{count} of {len(SEEDS)}" for count in (false_count, found_count))
        table.append((heating, *counts, f"{np.median(errors):.2f} px", f"{max(errors):.2f} px"))
    print_table(("Heating", "Still, but shifted", "Drift found", "Median error", "Worst"), table)
    large = np.array([cv2.resize(image, (640, 512)) for image in images])
    print_table(
        ("Images", "find_drift"),
        (
            (
                "×".join(map(str, stack.shape)),
                f"{1000 * measure_best_time(lambda s=stack: find_drift(s)):.0f} ms",
            )
            for stack in (large, images[:, :96, :96].copy())
        ),
    )


if __name__ == "__main__":
    main()
