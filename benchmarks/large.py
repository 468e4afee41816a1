"""Time and own memory of whole processes on a large simulated recording, and on a quarter of it.

python -m benchmarks.large [--gigabytes 6] [--only convert|inspect]

It needs three times that size of free temporary space.
"""

import argparse
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np

import undersight
from benchmarks.measure import print_table, run_python
from undersight.core.frames import LazyFrames, iter_blocks

HEIGHT, WIDTH, FPS, COLD_FRAMES = 512, 640, 100, 10
COMMAND = "import sys; from undersight.cli import main; sys.exit(main())"


def flash(count: int) -> LazyFrames:
    """A flash on a thick plate with one thin, round patch, and noise that never repeats."""
    y, x = np.mgrid[:HEIGHT, :WIDTH]
    patch = np.exp(-((((x - 300) ** 2 + (y - 200) ** 2) / 25**2) ** 2)).astype(np.float32)
    chance = np.random.default_rng(0)
    noise = chance.standard_normal(16 * patch.size, np.float32) / 50
    offsets = chance.choice(15 * patch.size, count, replace=False)

    def read(start: int, stop: int) -> np.ndarray:
        block = np.empty((stop - start, HEIGHT, WIDTH), np.float32)
        for index, frame in enumerate(block, start):
            frame[:] = 20 + noise[offsets[index] :][: patch.size].reshape(patch.shape)
            if (since := (index - COLD_FRAMES + 1) / FPS) > 0:
                frame += (
                    2 / since**0.5 * (1 + 0.5 * float(np.exp(-0.5 / since - since / 5)) * patch)
                )
        return block

    return LazyFrames((count, HEIGHT, WIDTH), np.float32, read)


def write_chunked(path: Path, frames: LazyFrames) -> None:
    """Unlike an NPY, chunked HDF5 cannot be mapped, so it takes the path of camera files."""
    with h5py.File(path, "w") as file:
        data = file.create_dataset("data", frames.shape, frames.dtype, chunks=(1, HEIGHT, WIDTH))
        for span, block in iter_blocks(frames):
            data[span] = block


def rows(scratch: Path, gigabytes: float, jobs: list[str]) -> Iterator[list[str]]:
    for size in (gigabytes / 4, gigabytes):
        frames = flash(round(size * 1e9 / (4 * HEIGHT * WIDTH)))
        for kind, source, target in (
            ("NPY", "in.npy", "out.h5"),
            ("chunked HDF5", "in.h5", "out.npy"),
        ):
            scratch.mkdir()
            if kind == "NPY":
                undersight.convert(undersight.Recording(frames), scratch / source)
            else:
                write_chunked(scratch / source, frames)
            for job in jobs:
                out = [scratch / target] if job == "convert" else ["-o", scratch / "result"]
                usage = run_python("-c", COMMAND, job, scratch / source, *out, "--fps", FPS)
                figures = (usage.seconds, usage.seconds / size)
                yield [
                    job,
                    kind,
                    f"{size:g}",
                    *map("{:.1f}".format, figures),
                    f"{usage.private_megabytes:.0f}",
                ]
            shutil.rmtree(scratch)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=6)
    parser.add_argument("--only", choices=["convert", "inspect"])
    arguments = parser.parse_args()
    jobs = [arguments.only] if arguments.only else ["convert", "inspect"]
    with tempfile.TemporaryDirectory() as scratch:
        header = ["Command", "Input", "GB", "Seconds", "Seconds a GB", "Own memory, MB"]
        print_table(header, rows(Path(scratch) / "files", arguments.gigabytes, jobs))


if __name__ == "__main__":
    main()
