"""CSV frames against ``numpy.loadtxt``, and ``info`` on 1,000 simulated frames.

python -m benchmarks.reading [csv] [info]
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import cv2
import h5py
import numpy as np
import scipy.io
import tifffile

import undersight
from benchmarks.measure import measure_best_time, print_table

CSV_FRAMES = 100
CSV_STYLES = {
    "23.46": {"fmt": "%.2f", "delimiter": ","},
    "23.457, tabs, CRLF": {"fmt": "%.3f", "delimiter": "\t", "newline": "\r\n"},
    "23.457 or 23.4 (widths vary)": {"fmt": "%.5g", "delimiter": ","},
    "23.456789": {"fmt": "%.6f", "delimiter": ","},
    "2.345678e+01": {"fmt": "%.6e", "delimiter": ","},
}
TIMED_INFO = """
import sys, time, undersight
undersight.info  # start-up ends here; the format's libraries are loaded within the timing
started = time.perf_counter()
assert undersight.info(sys.argv[1])["frames"] == 1000
print(time.perf_counter() - started)
"""


def make_cooling(count: int, height: int, width: int) -> np.ndarray:
    noise = np.random.default_rng(0).standard_normal((count, height, width), np.float32)
    return 22 + 8 * np.arange(1, count + 1, dtype=np.float32)[:, None, None] ** -0.5 + noise / 20


def link_frames(first: Path, count: int) -> Path:
    """Hard-link a frame ``count - 1`` more times, and return its directory."""
    for index in range(1, count):
        os.link(first, first.with_stem(f"frame{index}"))
    return first.parent


def measure_csv(scratch: Path) -> Iterator[list[object]]:
    for name, style in CSV_STYLES.items():
        first = scratch / "csv" / "frame0.csv"
        first.parent.mkdir()
        np.savetxt(first, make_cooling(1, 512, 512)[0], **style)
        directory = link_frames(first, CSV_FRAMES)

        def load_with_numpy(directory=directory, delimiter=style["delimiter"]):
            return np.stack([np.loadtxt(file, delimiter=delimiter) for file in directory.iterdir()])

        def load_with_undersight(directory=directory):
            return np.asarray(undersight.read(directory).frames)

        np.testing.assert_allclose(
            load_with_undersight()[-1], np.loadtxt(first, delimiter=style["delimiter"]), 1e-7
        )
        slow, fast = (
            measure_best_time(work, 2) * 1000 / CSV_FRAMES
            for work in (load_with_numpy, load_with_undersight)
        )
        yield [name, f"{slow:.1f}", f"{fast:.1f}", f"{slow / fast:.1f}×"]
        shutil.rmtree(directory)


def write_recordings(scratch: Path) -> Iterator[tuple[str, Path]]:
    frames = np.tile(make_cooling(10, 240, 320), (100, 1, 1))
    counts = (frames * 100).astype(np.uint16)
    recording = undersight.Recording(frames, np.arange(1000) / 50, "°C")
    for suffix in ("npy", "h5", "tif"):
        undersight.convert(recording, scratch / f"own.{suffix}")
        yield suffix, scratch / f"own.{suffix}"
    np.savez_compressed(scratch / "packed.npz", frames=counts)
    yield "npz, compressed", scratch / "packed.npz"
    with h5py.File(scratch / "packed.h5", "w") as file:
        file.create_dataset("data", data=counts, compression=1)
    yield "h5, compressed", scratch / "packed.h5"
    scipy.io.savemat(scratch / "packed.mat", {"T": np.moveaxis(counts, 0, 2)}, do_compression=True)
    yield "mat, compressed", scratch / "packed.mat"
    tifffile.imwrite(scratch / "packed.tif", counts, compression="zstd")
    yield "tif, compressed", scratch / "packed.tif"
    grey = np.clip((frames[:10] - 22) * 30, 0, 255).astype(np.uint8)
    video = cv2.VideoWriter(scratch / "jet.mp4", cv2.VideoWriter.fourcc(*"mp4v"), 25, (320, 240))
    for index in range(1000):
        video.write(cv2.applyColorMap(grey[index % 10], cv2.COLORMAP_JET))
    video.release()
    yield "mp4, false colour", scratch / "jet.mp4"
    np.savetxt(scratch / "frame.csv", frames[0], "%.2f", ",", header="Frame", comments="")
    (scratch / "all.csv").write_bytes((scratch / "frame.csv").read_bytes() * 1000)
    yield "csv, one file", scratch / "all.csv"
    for suffix in ("csv", "png"):
        first = scratch / suffix / f"frame0.{suffix}"
        first.parent.mkdir()
        if suffix == "csv":
            np.savetxt(first, frames[0], "%.2f", ",", header="Time = 001:10:00:00.000", comments="")
        else:
            cv2.imwrite(first, counts[0])
        yield f"directory of {suffix}", link_frames(first, 1000)


def measure_info(path: Path) -> float:
    command = [sys.executable, "-c", TIMED_INFO, path]
    return min(float(subprocess.check_output(command)) for _ in range(2))


def main() -> None:
    parts = sys.argv[1:] or ["csv", "info"]
    with tempfile.TemporaryDirectory() as scratch:
        if "csv" in parts:
            header = ["512×512 CSV frames", "numpy.loadtxt, ms a frame", "Undersight", "Ratio"]
            print_table(header, measure_csv(Path(scratch)))
        if "info" in parts:
            files = write_recordings(Path(scratch))
            rows = ([name, f"{measure_info(path):.2f}"] for name, path in files)
            print_table(["1000×240×320", "info beyond start-up, s"], rows)


if __name__ == "__main__":
    main()
