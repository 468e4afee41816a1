"""Time and memory of the whole `inspect` process, against loading the file and scikit-learn's PCA.

python -m benchmarks.inspection [--compare SOURCE_DIRECTORY]
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import undersight
from benchmarks.measure import print_table, run_python
from undersight.simulate import Camera, marquetry, simulate

PCA_SCRIPT = """
import sys, numpy, sklearn.decomposition
frames = numpy.load(sys.argv[1])
pixels = frames.reshape(len(frames), -1).T.astype("float32", copy=False)
sklearn.decomposition.PCA(10, svd_solver="covariance_eigh").fit_transform(pixels)
"""
# Runs `python -m undersight` from the source directory in its first argument.
LAUNCHER_SCRIPT = """
import runpy, sys
sys.path.insert(0, sys.argv.pop(1))
runpy.run_module("undersight", run_name="__main__", alter_sys=True)
"""
SHAPES = [(1000, 512, 640), (70, 226, 241)]
NOISE_SIGMA_K = 0.03
NOISE_POLE = 0.5  # first-order lag of a microbolometer's noise from frame to frame
COUNTS_PER_KELVIN = 200


def write_recordings(directory: Path, shape: tuple[int, int, int]) -> tuple[dict[str, Path], float]:
    """Write the simulated marquetry in °C and in counts. Return the paths and the frame rate."""
    frame_count, rows, columns = shape
    camera = Camera(
        rows=rows,
        columns=columns,
        pixel_size=160 / columns,
        frames=frame_count,
        fps=frame_count / 30,
        noise=0,
    )
    frames = simulate(marquetry(seed=3).model_copy(update={"camera": camera})).recording.frames
    paths = {dtype: directory / f"{dtype}-{frame_count}.npy" for dtype in ("float32", "uint16")}
    degrees, counts = (
        np.lib.format.open_memmap(path, "w+", dtype, shape) for dtype, path in paths.items()
    )
    rng = np.random.default_rng(0)
    noise = rng.standard_normal((rows, columns), np.float32)
    for index, frame in enumerate(frames):
        innovation = rng.standard_normal((rows, columns), np.float32)
        noise = NOISE_POLE * noise + (1 - NOISE_POLE**2) ** 0.5 * innovation
        degrees[index] = frame + NOISE_SIGMA_K * noise
        counts[index] = COUNTS_PER_KELVIN * degrees[index]
    degrees.flush()
    counts.flush()
    return paths, camera.fps


def measure_rows(
    directory: Path, sources: list[Path], shapes, repeat_count: int
) -> Iterator[list[str]]:
    """Yield one table row per input. The first of ``sources`` is the current code."""
    for shape in shapes:
        paths, fps = write_recordings(directory, shape)
        for dtype, path in paths.items():
            arguments = ["inspect", path, "--fps", fps, "--material", "veneer", "-o"]
            commands = [
                ["-c", LAUNCHER_SCRIPT, source, *arguments, directory / f"result-{index}"]
                for index, source in enumerate(sources)
            ]
            commands.insert(1, ["-c", PCA_SCRIPT, path])
            # Interleaved, so that a change of the machine's load affects all commands equally.
            rounds = [[run_python(*command) for command in commands] for _ in range(repeat_count)]
            current, *baselines = (
                min(usages, key=lambda usage: usage.seconds) for usages in zip(*rounds, strict=True)
            )
            row = [
                f"{'×'.join(map(str, shape))} {dtype}",
                f"{current.seconds:.2f} s",
                f"{current.private_megabytes:.0f} MB",
            ]
            for usage in baselines:
                row += [
                    f"{usage.seconds:.2f} s",
                    f"{usage.private_megabytes:.0f} MB",
                    f"{current.seconds / usage.seconds:.2f}",
                ]
            yield row


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.inspection", description=__doc__)
    parser.add_argument(
        "--compare",
        type=Path,
        metavar="SOURCE_DIRECTORY",
        help="also time the undersight package in this directory, such as another checkout's src",
    )
    parser.add_argument("--small", action="store_true", help="time only the small recording")
    parser.add_argument("--repeats", type=int, default=3, help="runs per command; the best counts")
    options = parser.parse_args()
    sources = [Path(undersight.__file__).parents[1]]
    header = ["Simulated NPY", "inspect", "Own memory", "Load and PCA", "Own memory", "Time ratio"]
    if options.compare:
        if not (options.compare / "undersight" / "__main__.py").is_file():
            parser.error(f"--compare: {options.compare} contains no undersight package")
        sources.append(options.compare.resolve())
        header += ["Compared version", "Own memory", "Time ratio"]
    shapes = SHAPES[-1:] if options.small else SHAPES
    with tempfile.TemporaryDirectory() as directory:
        print_table(header, measure_rows(Path(directory), sources, shapes, options.repeats))


if __name__ == "__main__":
    main()
