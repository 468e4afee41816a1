"""The Oddy paper's own files, and its detector on a rendered museum.

python -m benchmarks.oddy_training files DATA/oddy
python -m benchmarks.oddy_training render FOLDER [--tests N]
"""

import argparse
import shutil
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks import oddy_museums
from benchmarks.measure import print_table
from undersight.io import read_sheet
from undersight.io.images import encode_image
from undersight.io.labels import read_labels
from undersight.io.storage.serialization import write_csv
from undersight.oddy import merge_ratings
from undersight.oddy.coupons import METALS
from undersight.oddy.synthetic.museum import LIGHTINGS, Museum
from undersight.oddy.training.dataset import (
    SPLITS,
    build_class_rows,
    read_coupon_labels,
    split_by_test,
)


def print_rows(rows: list[dict]) -> None:
    cells = ([round(x, 3) if isinstance(x, float) else x for x in row.values()] for row in rows)
    print_table(list(rows[0]), cells)


def evaluate_published_files(directory: Path) -> None:
    with tempfile.TemporaryDirectory() as temporary_directory:
        for name in ("Fulldata_Aug12.csv", "group_list_Aug11.csv"):
            shutil.copy(directory / name, temporary_directory)
        published, tests = read_coupon_labels(read_labels(temporary_directory, need_images=False))
    regrouped = split_by_test(published, tests, seed=0)
    coupons = Counter(len(image.shapes) for image in published.images)
    print(
        f"{published.format_summary()[0]}, of {len(set(tests)):,} tests; "
        f"coupons per photo: {sorted(coupons.items())}"
    )
    print_rows(build_class_rows(regrouped))
    rows = []
    for name, labels in (("The paper's", published), ("By test", regrouped)):
        assignments = [
            (test, image.split) for test, image in zip(tests, labels.images, strict=True)
        ]
        trained = {test for test, part in assignments if part == "train"}
        twins = sum(test in trained for test, part in assignments if part == "test")
        counts = Counter(part for _, part in assignments)
        rows.append([name, *(counts[part] for part in SPLITS), twins])
    print_table(["Split", *SPLITS, "Test photos whose test is trained on"], rows)

    result = merge_ratings(directory / "ExpertLabels_AICWikiData.csv")
    print_rows(result.tables["Agreement"])
    print_rows(result.tables["Photos by verdict"])
    merged = {row["photo"]: row for row in result.tables["Photos"]}
    outcomes = Counter(
        (row[f"results{metal.lower()}"] or "(blank)", merged[row["image"]][metal])
        for row in read_sheet(directory / "ExpertLabels_AICWikiData_Consolidated.csv")
        for metal in METALS
    )
    print_table(["The authors'", "Ours", "Coupons"], ([*k, n] for k, n in sorted(outcomes.items())))


def render_dataset(directory: Path, tests: int) -> None:
    """A museum like the Met, with true ratings printed on its labels, and boxes.csv."""
    museum = Museum(*oddy_museums.EVALUATION["perforated tray, touching"])
    directory.mkdir(parents=True)
    rows = []
    for test in map(museum.sample_test, range(tests)):
        for lighting in LIGHTINGS:
            photo, rects = museum.render_photo(test, lighting)
            (directory / (name := f"{test.number}_{lighting}.jpg")).write_bytes(
                encode_image(photo)[1]
            )
            rows += [
                {"filename": name, "class": f"{metal}-{test.ratings[metal]}"}
                | dict(zip(("xmin", "ymin", "xmax", "ymax"), map(round, rect.box), strict=True))
                for metal, rect in zip(museum.metals, rects, strict=True)
            ]
    write_csv(directory / "boxes.csv", rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("files", "render"))
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tests", type=int, default=150)
    arguments = parser.parse_args()
    if arguments.part == "files":
        evaluate_published_files(arguments.directory)
    else:
        render_dataset(arguments.directory, arguments.tests)
