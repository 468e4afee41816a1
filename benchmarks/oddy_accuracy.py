"""Teach and grade in rendered museums: ``python -m benchmarks.oddy_accuracy``. All simulated."""

import argparse
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import oddy_museums
from undersight import io, oddy
from undersight.core.roi import compute_box_iou
from undersight.io.images import encode_image
from undersight.io.storage.serialization import write_csv
from undersight.oddy.coupons import METALS, RATINGS
from undersight.oddy.synthetic.museum import LIGHTINGS

TAUGHT_TESTS = 25  # in two lightings, so 50 photos
FIRST_NEW = 2000
PRINTED_TESTS = 8  # of each museum are graded again under false labels
OUTCOMES = ("right", "review", "too kind", "too harsh")
CAUSES = (
    "disagree",
    "confidence",
    "probability",
    "unlike",
    "hide",
    "uncertain",
    "missed",
    "was found",
)


def sample_test(museum, number, unsure):
    """With ``unsure``, corrosion takes any degree, and its rater errs as real experts do."""
    test = museum.sample_test(number)
    if not unsure:
        return test
    rng = np.random.default_rng([museum.seed, number, 99])
    severities = rng.random(3) ** 2
    ranks = np.digitize(severities + rng.normal(0, 0.15, 3), (0.19, 0.6))
    return replace(
        test,
        severities=dict(zip(METALS, severities.tolist(), strict=True)),
        ratings={metal: RATINGS[k] for metal, k in zip(METALS, ranks, strict=True)},
    )


def build_library(museum, directory, unsure=False):
    rows = []
    for number in range(TAUGHT_TESTS):
        test = sample_test(museum, number, unsure)
        rows.append({"test": number, **test.ratings})
        for lighting in LIGHTINGS:
            photo = museum.render_photo(test, lighting)[0]
            (directory / f"{number}_{lighting}.jpg").write_bytes(encode_image(photo)[1])
    write_csv(directory / "ratings.csv", rows)
    return oddy.teach(directory, directory / "museum.library")


def score_museum(museum, tests, unsure):
    counts, untaught_counts, confidences = Counter(), Counter(), []
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        library = build_library(museum, directory, unsure)
        for number in range(FIRST_NEW, FIRST_NEW + tests):
            test, done = sample_test(museum, number, unsure), []
            for lighting in LIGHTINGS:
                photo, rects = museum.render_photo(test, lighting)
                path = directory / f"{number}_{lighting}.jpg"
                path.write_bytes(encode_image(photo)[1])
                result = oddy.grade(path, library)
                done.append(result.details | {"input": path, "source": path.name})
                count_coupons(counts, confidences, result, rects, museum.metals, test)
            (row,) = oddy.judge_tests(done)["tests"]
            counts.update(["tests", classify_outcome(row["verdict"], test.verdict)])
            counts.update(cause for cause in CAUSES if cause in row["reasons"])
            untaught = oddy.grade(path)
            count_coupons(untaught_counts, [], untaught, rects, museum.metals, test)
            if number < FIRST_NEW + PRINTED_TESTS:
                false = "".join("U" if item == "P" else "P" for item in test.ratings.values())
                path.write_bytes(encode_image(museum.render_photo(test, lighting, false)[0])[1])
                again = oddy.grade(path, library)
                counts.update(reprinted=1, unchanged=int(get_labels(again) == get_labels(result)))
    counts.update(
        {"coupons alone": untaught_counts["coupons"], "found alone": untaught_counts["found"]}
    )
    return counts, confidences


def get_labels(result):
    return result.verdict, [finding.label for finding in result.findings]


def classify_outcome(verdict, truth):
    if verdict == "review":
        return verdict
    return ("right", "too harsh", "too kind")[
        np.sign(RATINGS.index(verdict) - RATINGS.index(truth))
    ]


def count_coupons(counts, confidences, result, rects, metals, test):
    unmatched = list(result.findings)
    for rect, metal in zip(rects, metals, strict=True):
        counts["coupons"] += 1
        best = max(unmatched, key=lambda item: compute_box_iou(item.box, rect.box), default=None)
        if best and compute_box_iou(best.box, rect.box) >= 0.5:
            unmatched.remove(best)
            counts["found"] += best.details["metal"] == metal
            if confidence := best.details["confidence"]:
                confidences.append((confidence, best.label == f"{metal}-{test.ratings[metal]}"))
    counts["false"] += len(unmatched)


def print_row(name, counts):
    shares = [f"{counts[key] / counts['tests']:.1%}" for key in OUTCOMES]
    found = f"{counts['found'] / counts['coupons']:.2%} of {counts['coupons']:,}"
    found = f"{counts['found alone'] / counts['coupons alone']:.2%} | {found}"
    print(f"| {name} | {found} | {counts['false']} | {counts['tests']} | {' | '.join(shares)} |")


def evaluate_provisional_ratings(museums, test_count):
    """Grade one photo per test without a library, alone and with a control."""
    counts = Counter()
    for museum in museums.values():
        control = museum.render_photo(museum.sample_test(FIRST_NEW - 1, "PPP"))[0]
        controls = {"no control": None, "control": control}
        for number in range(FIRST_NEW, FIRST_NEW + test_count):
            ratings = np.random.default_rng(number).permutation(["P", "P", RATINGS[number % 3]])
            test = museum.sample_test(number, "".join(ratings))
            photo = museum.render_photo(test)[0]
            for case, control in controls.items():
                is_provisional = bool(oddy.grade(photo, control=control).details["provisional"])
                counts[case, test.verdict, is_provisional] += 1
    for case in ("no control", "control"):
        for rating in RATINGS:
            flagged, missed = counts[case, rating, True], counts[case, rating, False]
            print(f"{case}, true {rating}: {flagged} of {flagged + missed} likely unsuitable")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tests", type=int, default=60, help="new tests a museum")
    parser.add_argument("--development", action="store_true", help="the museums used for tuning")
    parser.add_argument("--unsure", action="store_true", help="raters who often disagree")
    parser.add_argument("--empty", type=Path, help="only count coupons in photos that have none")
    parser.add_argument("--provisional", action="store_true", help="grade without a library")
    options = parser.parse_args()
    if options.empty:
        photos = io.list_photos([options.empty])
        wrong = [path.name for path in photos if oddy.grade(path).findings]
        print(f"Coupons were found in {len(wrong)} of {len(photos)} photos: {wrong[:20]}")
        return
    styles = oddy_museums.DEVELOPMENT if options.development else oddy_museums.EVALUATION
    if options.provisional:
        evaluate_provisional_ratings(oddy_museums.build_museums(styles), options.tests)
        return
    print(f"| Museum | Found | Taught | False finds | Tests | {' | '.join(OUTCOMES)} |")
    print("|---" * 9 + "|")
    total, confidences = Counter(), []
    for name, museum in oddy_museums.build_museums(styles).items():
        counts, more = score_museum(museum, options.tests, options.unsure)
        print_row(name, counts)
        total, confidences = total + counts, confidences + more
    print_row("All", total)
    print("\nTests whose reasons for review say:", {cause: total[cause] for cause in CAUSES})
    print(f"\nUnchanged under false labels: {total['unchanged']} of {total['reprinted']} photos.")
    print("\n| Confidence | Coupons | Mean confidence | Right |\n|---|---|---|---|")
    stated, right = np.array(confidences).T
    for low, high in ((0, 0.7), (0.7, 0.9), (0.9, 0.99), (0.99, 1)):
        if (selected := (stated > low) & (stated <= high)).any():
            means = f"{stated[selected].mean():.1%} | {right[selected].mean():.1%}"
            print(f"| {low} to {high} | {selected.sum():,} | {means} |")


if __name__ == "__main__":
    main()
