"""FLIR files side by side with flyr and flirpy: ``python -m benchmarks.cameras [DATA]``.

Long recordings are real frames repeated in a temporary directory. All files are in the page cache.
"""

import argparse
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import flyr
import numpy as np
from flirpy.io.seq import Seq

import undersight
from benchmarks.measure import measure_best_time, print_table
from undersight.core.parallel import count_cores

Row = tuple[str, str, str, str]


def repeat_frames(sample: Path, frames: int, directory: Path) -> Path:
    blocks = list(Seq(sample, raw=True))
    # The CSQ sample's last frame lacks its padding, so only a file's end may hold it.
    blocks = blocks[:-1] if sample.suffix == ".csq" else blocks
    path = directory / f"{frames}{sample.suffix}"
    with path.open("wb") as file:
        file.writelines(blocks[index % len(blocks)] for index in range(frames))
    assert len(undersight.read(path).frames) == frames
    return path


def decode_frames(path: Path) -> np.ndarray:
    return np.asarray(undersight.read(path).frames)


def decode_one_by_one(path: Path) -> None:
    """A single frame is decoded on the calling thread."""
    frames = undersight.read(path).frames
    decoded = np.empty(frames.shape, frames.dtype)
    for index in range(len(frames)):
        decoded[index] = frames[index]


def decode_with_flirpy(path: Path) -> None:
    for frame in Seq(path):
        frame.get_radiometric_image()


def decode_with_flyr(path: Path) -> np.ndarray:
    return flyr.unpack(str(path)).celsius


def format_comparison(task: str, seconds: float, name: str, reference_seconds: float) -> Row:
    return (
        task,
        f"{seconds * 1e3:.1f} ms",
        f"{name} {reference_seconds * 1e3:.1f} ms",
        f"{reference_seconds / seconds:.1f}×",
    )


def measure_jpegs(data: Path) -> Iterator[Row]:
    times = []
    for path in sorted((data / "cameras/flir-jpeg").glob("*.jpg")):
        seconds = measure_best_time(partial(decode_frames, path), 5)
        with suppress(ValueError):  # flyr misreads the size in a big-endian raw record
            times.append((seconds, measure_best_time(partial(decode_with_flyr, path), 5)))
    seconds, reference_seconds = np.sum(times, axis=0)
    yield format_comparison(
        f"The {len(times)} JPEGs that flyr opens, to °C", seconds, "flyr", reference_seconds
    )
    seconds, reference_seconds = min(times, key=lambda pair: pair[1] / pair[0])
    yield format_comparison("The JPEG with the lowest ratio", seconds, "flyr", reference_seconds)


def measure_sequences(data: Path, directory: Path) -> Iterator[Row]:
    seq, csq = data / "cameras/flir-video/sc660.seq", data / "cameras/flir-video/t1030sc.csq"
    path = repeat_frames(seq, 200, directory)
    seconds, reference_seconds = (
        measure_best_time(partial(read, path)) for read in (decode_frames, decode_with_flirpy)
    )
    yield format_comparison("SEQ, 200×480×640, to °C", seconds, "flirpy", reference_seconds)
    path = repeat_frames(csq, 100, directory)
    seconds, reference_seconds = (
        measure_best_time(partial(read, path)) for read in (decode_frames, decode_one_by_one)
    )
    yield format_comparison(
        f"CSQ, 100×768×1024, to °C on {count_cores()} cores", seconds, "one core", reference_seconds
    )
    for sample in (seq, csq):
        seconds = measure_best_time(
            partial(undersight.read, repeat_frames(sample, 1000, directory))
        )
        yield (
            f"Open a {sample.suffix[1:].upper()} of 1,000 frames",
            f"{seconds * 1e3:.1f} ms",
            "",
            "",
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, default=Path("../shared/data"))
    data = parser.parse_args().data
    if not (data / "cameras").is_dir():
        parser.error(f"{data} holds no directory named cameras")
    with TemporaryDirectory() as directory:
        rows = [*measure_jpegs(data), *measure_sequences(data, Path(directory))]
    print_table(("Task", "Undersight", "Reference", "Ratio"), rows)


if __name__ == "__main__":
    main()
