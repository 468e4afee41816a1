"""The accuracy of `cracks.find`.

python -m benchmarks.cracks_accuracy patches DATA/cracks/patches.zip
python -m benchmarks.cracks_accuracy thermal DATA/cracks/thermal
python -m benchmarks.cracks_accuracy masks IMAGE_DIRECTORY MASK_DIRECTORY
python -m benchmarks.cracks_accuracy walls YOLO_DIRECTORY
python -m benchmarks.cracks_accuracy textures POLY_HAVEN_DIRECTORY
python -m benchmarks.cracks_accuracy verdicts PATH...
python -m benchmarks.cracks_accuracy drawn | distractors | marker
"""

import sys
import tempfile
import zipfile
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from benchmarks import cracks_drawn
from benchmarks.measure import print_table
from undersight import cracks, read
from undersight.cracks.recipe import sources
from undersight.io import list_photos, read_colour, read_mask
from undersight.metrics import TolerantScores, tolerant_scores

VERDICTS = ("cracked", "inconclusive", "sound")


def print_verdicts(inputs_by_name: dict[str, Iterable]) -> None:
    rows = []
    for name, inputs in inputs_by_name.items():
        counts = Counter(cracks.find(source).verdict for source in inputs)
        rows.append([name, *(counts[verdict] for verdict in VERDICTS)])
    print_table(["Photos", *VERDICTS], rows)


def print_mask_scores(pairs: Iterable[tuple[np.ndarray, np.ndarray]]) -> None:
    """Print the verdicts and the pooled pixel scores of (photo, true mask) pairs with a crack."""
    counts, tolerant, strict = Counter(), TolerantScores(), TolerantScores()
    for photo, mask in pairs:
        if mask.any():
            result = cracks.find(photo)
            counts[result.verdict] += 1
            tolerant += tolerant_scores(result.labels, mask, 5)
            strict += tolerant_scores(result.labels, mask, 0)
    scores = (tolerant.precision, tolerant.recall, tolerant.f, strict.f)
    print_table(
        [*VERDICTS, "Precision, 5 px", "Recall, 5 px", "F, 5 px", "Strict F"],
        [[*(counts[verdict] for verdict in VERDICTS), *(f"{score:.3f}" for score in scores)]],
    )


def evaluate_patches(archive_path: Path) -> None:
    with tempfile.TemporaryDirectory() as directory, zipfile.ZipFile(archive_path) as archive:
        archive.extractall(directory)
        cracked, sound = sources.split_patches(Path(directory))["test"]
        print_verdicts({"Cracked": cracked, "Sound": sound})


def evaluate_thermal(directory: Path) -> None:
    inputs = {}
    for label in ("cracked", "sound"):
        paths = list_photos([directory / label])
        inputs[f"{label}: the radiometric file"] = paths
        inputs[f"{label}: its temperatures alone"] = map(read, paths)
        inputs[f"{label}: its false-colour image alone"] = map(sources.read_rgb, paths)
    print_verdicts(inputs)


def evaluate_masks(image_directory: Path, mask_directory: Path) -> None:
    print_mask_scores(
        (read_colour(path).pixels, read_mask(mask_directory / f"{path.stem}.png"))
        for path in list_photos([image_directory])
    )


def evaluate_walls(directory: Path) -> None:
    print_mask_scores(
        map(sources.read_wall, filter(sources.is_held_out, sources.list_walls(directory)))
    )


def evaluate_textures(directory: Path) -> None:
    print_verdicts(
        {"Held-out scans": filter(sources.is_held_out, sources.list_textures(directory))}
    )


def evaluate_verdicts(*paths: Path) -> None:
    print_verdicts({"All": list_photos(paths)})


def format_errors(errors: list[list[float]], digits: int) -> list[str]:
    return [
        f"{column.mean():.{digits}f} ({column.max():.{digits}f})" for column in np.abs(errors).T
    ]


def evaluate_drawn() -> None:
    rows = []
    for width in (1, 2, 3, 5, 8, 14, 24):
        errors, bound_count = [], 0
        for seed in range(9):
            crack = cracks_drawn.draw_crack(seed, width, blur=(0, 0.6, 1)[seed // 3])
            if findings := cracks.find(crack.grey).findings:
                details = findings[0].details
                widths = (details[name] - width for name in ("mean_width_px", "max_width_px"))
                errors.append([*widths, 100 * (details["length_px"] / crack.length - 1)])
                bound_count += details["width_is_upper_bound"]
        rows.append([width, len(errors), bound_count, *format_errors(errors, 2)])
    error_names = ["Mean width, px", "Maximum width, px", "Length, %"]
    print_table(["Width, px", "Detected, of 9", "As an upper bound", *error_names], rows)


def evaluate_distractors() -> None:
    print_verdicts(
        {
            kind: [cracks_drawn.draw_distractor(seed, kind) for seed in range(10)]
            for kind in cracks_drawn.KINDS
        }
    )


def evaluate_marker() -> None:
    errors = []
    for seed, (width, axis) in enumerate(np.broadcast(*np.ix_((0.3, 0.5, 1, 2), (0, 45, 90)))):
        crack = cracks_drawn.draw_marker_scene(seed, width, 30, axis)
        details = (
            cracks.find(crack.grey, marker_size=cracks_drawn.MARKER_SIZE_MM).findings[0].details
        )
        widths = (details[name] - width for name in ("mean_width_mm", "max_width_mm"))
        errors.append([*widths, 100 * (details["length_mm"] / crack.length - 1)])
    print_table(["Mean width, mm", "Maximum width, mm", "Length, %"], [format_errors(errors, 3)])


if __name__ == "__main__":
    if len(sys.argv) == 1 or not (evaluate := globals().get(f"evaluate_{sys.argv[1]}")):
        sys.exit(__doc__)
    evaluate(*map(Path, sys.argv[2:]))
