"""The concrete paper's methods on measured photos: its classifiers, its pipeline, its comparison.

python -m benchmarks.cracks_paper roads DATA/cracks/roads.zip
python -m benchmarks.cracks_paper thermal DATA/cracks/thermal
python -m benchmarks.cracks_paper classify DATA/cracks/thermal --model MODEL
"""

import argparse
import tempfile
import zipfile
from pathlib import Path

import cv2
import numpy as np

from benchmarks.measure import print_table
from undersight.cracks.classifier.inference import classify_photo
from undersight.cracks.paper.comparison import compare
from undersight.cracks.paper.edges import OPERATORS
from undersight.cracks.paper.pipeline import segment
from undersight.cracks.surface import open_surface
from undersight.io import list_photos, read_colour, read_mask
from undersight.learn import Model
from undersight.metrics import TolerantScores, tolerant_scores

TOLERANCE = 5


def evaluate_classifier(directory: Path, model: Path) -> None:
    """How a model from `cracks train` does on photos of another source."""
    paths, loaded_model = list_photos([directory]), Model.load(model)
    cracked = np.array([path.parent.name == "cracked" for path in paths])
    is_correct = cracked == [
        classify_photo(open_surface(x).get_image(), loaded_model) >= 0.5 for x in paths
    ]
    counts = [
        f"{side.sum()} of {len(side)}"
        for side in (is_correct[cracked], is_correct[~cracked], is_correct)
    ]
    print_table(("Cracked, called so", "Sound, called so", "Right"), [counts])


def evaluate_roads(directory: Path) -> None:
    pairs = [
        (read_colour(path).pixels, read_mask(directory / "masks" / f"{path.stem}.png"))
        for path in list_photos([directory / "images"])
    ]

    def build_row(operator: str) -> list[str]:
        scores = [tolerant_scores(segment(rgb, operator).mask, m, TOLERANCE) for rgb, m in pairs]
        total = sum(scores, TolerantScores())
        figures = (total.precision, total.recall, total.f, np.mean([score.f for score in scores]))
        return [operator, *(f"{figure:.3f}" for figure in figures)]

    print_table(
        ("Edges", "Precision", "Recall", "F", "Mean F of a photo"), map(build_row, OPERATORS)
    )


def build_views(path: Path) -> dict[str, np.ndarray]:
    """One scene four ways. The stretched photo fills the grey levels as a thermogram does."""
    surface = open_surface(path)
    low, high = np.percentile(cv2.cvtColor(surface.photo, cv2.COLOR_RGB2GRAY), (0.5, 99.5))
    stretched = np.clip((surface.photo - low) * 255 / (high - low), 0, 255).astype(np.uint8)
    return {
        "Ordinary": surface.photo,
        "Thermal, as drawn": read_colour(path).pixels,
        "Temperatures": surface.render_thermogram(),
        "Ordinary, stretched": stretched,
    }


def measure_views(path: Path) -> list[dict]:
    images = build_views(path)
    rows = compare(images)[0]
    for row, image in zip(rows, images.values(), strict=True):
        resized = cv2.resize(image, images["Temperatures"].shape[::-1], None, 0, 0, cv2.INTER_AREA)
        row["marked by Sobel (%)"] = row.pop("marked (%)")
        for name in list(OPERATORS)[1:]:
            row[f"marked by {name.capitalize()} (%)"] = 100 * segment(resized, name).mask.mean()
    return rows


def compare_cameras(directory: Path) -> None:
    paths = list_photos([directory])
    cracked = np.array([path.parent.name == "cracked" for path in paths])
    scenes = [measure_views(path) for path in paths]
    names = [row["picture"] for row in scenes[0]]
    table = {  # (views, scenes) by measure
        measure: np.array([[row[measure] for row in rows] for rows in scenes], float).T
        for measure in list(scenes[0][0])[1:]
    }

    def format_cells(values: np.ndarray) -> list[str]:
        others = (f"{np.nanmedian(x):.4g} ({np.sum(x > values[0])})" for x in values[1:])
        return [f"{np.nanmedian(values[0]):.4g}", *others]

    header = f"Median (scenes of {len(paths)} in which it is above the ordinary photo's)"
    print_table([header, *names], ([measure, *format_cells(x)] for measure, x in table.items()))
    marked = table["marked by Sobel (%)"]
    print_table(
        ["Marked by Sobel", *names],
        [
            ["Cracked, median (%)", *(f"{np.median(x[cracked]):.1f}" for x in marked)],
            ["Sound, median (%)", *(f"{np.median(x[~cracked]):.1f}" for x in marked)],
            ["Correlation with MSE"]
            + [f"{np.corrcoef(*x)[0, 1]:.2f}" for x in zip(marked, table["MSE"], strict=True)],
        ],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("roads", "thermal", "classify"))
    parser.add_argument("data", type=Path, help="a directory, or a zip of one")
    parser.add_argument("--model", type=Path, help="for classify: one from cracks train")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        if (directory := arguments.data).is_file():
            with zipfile.ZipFile(directory) as archive:
                archive.extractall(directory := Path(temporary_directory))
        if arguments.part == "classify":
            evaluate_classifier(directory, arguments.model)
        else:
            {"roads": evaluate_roads, "thermal": compare_cameras}[arguments.part](directory)


if __name__ == "__main__":
    main()
