"""Speed of `cracks find`, beside decoding the same files and the paper's pipeline.

python -m benchmarks.cracks_speed
"""

import tempfile
from pathlib import Path

import cv2
import numpy as np

from benchmarks.cracks_drawn import draw_concrete, draw_crack, sample_path
from benchmarks.measure import measure_best_time, print_table, run_python
from undersight import cracks
from undersight.cracks.paper.pipeline import segment
from undersight.io import read_colour

PHOTO_COUNT = 200
TARGETS = {"640×480": "20 per second", "24 megapixels": "under 5 s"}


def write_jpeg(file: Path, grey: np.ndarray) -> Path:
    file.write_bytes(cv2.imencode(".jpg", cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR))[1].tobytes())
    return file


def draw_large_photo() -> np.ndarray:
    """6000×4000 pixels with three cracks of 3,600 px, which are 3, 8 and 25 px wide."""
    rng = np.random.default_rng(0)
    grey = np.tile(draw_concrete(rng, (1000, 1500)).astype(np.uint8), (4, 4))
    for number, width in enumerate((3, 8, 25), 1):
        corners = sample_path(rng, "walk", 3600) + np.array([1500 * number, 2000])
        cv2.polylines(grey, [corners.astype(np.int32)], False, 45, width, cv2.LINE_AA)
    return grey


def main(directory: Path) -> None:
    (site := directory / "site").mkdir()
    photos = [draw_crack(seed, 2 + seed).grey for seed in range(8)]
    small = [
        write_jpeg(site / f"{k}.jpg", np.roll(photos[k % 8], k // 8, 1)) for k in range(PHOTO_COUNT)
    ]
    large = write_jpeg(directory / "large.jpg", draw_large_photo())
    cracks.find(small[0])
    rows = []
    for name, files, source in (("640×480", small[:24], site), ("24 megapixels", [large], large)):
        decoding, paper, elapsed = (
            measure_best_time(lambda work=work, files=files: [work(file) for file in files], 2)
            / len(files)
            for work in (read_colour, lambda file: segment(read_colour(file).pixels), cracks.find)
        )
        usage = run_python("-m", "undersight", "cracks", "find", source, "-o", directory / name[:2])
        command_seconds = usage.seconds / (PHOTO_COUNT if source is site else 1)
        for description, seconds in (
            ("Decoding alone", decoding),
            ("The edge pipeline: a mask at 720×576, no measures", paper),
            ("`cracks.find`", elapsed),
            (
                f"The command, with start-up and reports ({usage.private_megabytes:.0f} MB)",
                command_seconds,
            ),
        ):
            figures = (f"{seconds:.3f}", f"{1 / seconds:.1f}", f"{seconds / decoding:.1f}")
            rows.append([name, description, *figures, TARGETS[name] if seconds is elapsed else ""])
    print_table(["Photo", "Work", "Seconds each", "Per second", "× decoding", "Target"], rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory))
