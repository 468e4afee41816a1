"""How long Oddy photos of 6000×4000 take: ``python -m benchmarks.oddy_speed``. Simulated photos."""

import tempfile
import time
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from benchmarks.oddy_accuracy import TAUGHT_TESTS
from undersight import batch, oddy
from undersight.io.storage.serialization import write_csv
from undersight.oddy.demo import get_demo_museum

SIZE, BATCH = (6000, 4000), 10


def write_photos(directory):
    """With a camera's grain, which is what makes a JPEG large and slow to decode."""
    museum, rows = get_demo_museum(), []
    grain = cv2.merge([np.random.default_rng(0).integers(0, 12, SIZE[::-1], np.uint8)] * 3)
    for number in range(TAUGHT_TESTS):
        test = museum.sample_test(number)
        rows.append({"test": number, **test.ratings})
        large = cv2.add(cv2.resize(museum.render_photo(test)[0][..., ::-1], SIZE), grain)
        content = cv2.imencode(".jpg", large, [cv2.IMWRITE_JPEG_QUALITY, 92])[1].tobytes()
        for lighting in ("GA", "Si"):
            (directory / f"{number}_{lighting}.jpg").write_bytes(content + lighting.encode())
    write_csv(directory / "ratings.csv", rows)
    return sorted(directory.glob("*_Si.jpg"))


def measure_seconds(work, count=1):
    """Seconds on the clock, and of CPU, for each of ``count``."""
    start = time.perf_counter(), time.process_time()
    work()
    return np.subtract((time.perf_counter(), time.process_time()), start) / count


def main():
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name, "photos")
        directory.mkdir()
        photos, library = write_photos(directory)[:BATCH], Path(name, "museum.library")
        teaching = measure_seconds(lambda: oddy.teach(directory, library))
        job = partial(oddy.grade, library=library)
        run = partial(batch.run_many, job, sheets=oddy.judge_tests, workers=1)
        run(photos[:1], Path(name, "warm"))
        decoding = measure_seconds(lambda: [np.asarray(Image.open(item)) for item in photos], BATCH)
        rows = {
            "Decode one photo in full with Pillow (baseline)": (decoding, ""),
            "`grade` from Python": (measure_seconds(lambda: list(map(job, photos)), BATCH), ""),
            "A photo in a batch, with its report": (
                measure_seconds(lambda: run(photos, Path(name, "results")), BATCH),
                "0.5 s",
            ),
            "`teach` with 50 photos": (teaching, "60 s"),
        }
        print(f"JPEGs of 6000×4000 and {photos[0].stat().st_size / 1e6:.1f} MB.\n")
    print("| Step | Seconds | CPU seconds | × baseline | Target |\n|---|---|---|---|---|")
    for step, ((wall, cpu), target) in rows.items():
        print(f"| {step} | {wall:.2f} | {cpu:.2f} | {wall / decoding[0]:.1f} | {target} |")


if __name__ == "__main__":
    main()
