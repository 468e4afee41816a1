"""Speed of `condition predict` and `fit` on the simulated board, at 70×480×640.

python -m benchmarks.condition_speed          (predictions, by a model of 36 recordings)
python -m benchmarks.condition_speed --full   (and the default fit on 180; 15.5 GB of scratch disk)
"""

import sys
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.measure import measure_best_time, print_table, run_python
from undersight import condition, transforms
from undersight.condition.preprocessing.low_rank import compress_recording
from undersight.condition.selection.estimators import train_classifier
from undersight.condition.selection.presets import PRESETS
from undersight.simulate.board import STATES, board_recording


def measure_full_fit(directory: Path, model: Path) -> None:
    for state in STATES:
        (directory / state).mkdir(parents=True)
        for seed in range(20):
            np.save(directory / state / f"{seed}.npy", board_recording(state, 7000 + seed).frames)
    reading = measure_best_time(
        lambda: [np.load(file).max() for file in directory.glob("*/*.npy")], 1
    )
    usage = run_python("-m", "undersight", "condition", "fit", directory, "-o", model, "--fps", 10)
    print_table(
        ["The default fit, with its report", "Measured", "Target", "× reading the files"],
        [
            ["Time", f"{usage.seconds:.0f} s", "300 s", f"{usage.seconds / reading:.1f}"],
            ["Memory", f"{usage.private_megabytes:.0f} MB", "2000 MB", ""],
            ["Model file", f"{model.stat().st_size / 1e6:.0f} MB", "", ""],
        ],
    )
    print((Path(f"{model}-report") / "table-confusion-matrix.csv").read_text())


def measure_predictions(path: Path) -> None:
    model, recording = condition.load_model(path), board_recording("overload 1", 9000)
    selection = model.selection
    curves = model.normalizer.normalize_recording(compress_recording(recording)).compute_curves(
        model.regions
    )
    values, examples = (
        selection.extract_values(curves[None]),
        selection.extract_values(model.curves),
    )
    predict = partial(condition.predict, recording, path)
    cpu_seconds = min(timeit.repeat(predict, timer=time.process_time, number=3)) / 3
    copy = measure_best_time(recording.frames.copy, 5)
    rows = [
        ("Copying the frames once", copy, ""),
        (
            "The paper's feature: PCT of the frames",
            measure_best_time(partial(transforms.pct, recording.frames, 4)),
            "",
        ),
        (
            "`predict` on a loaded recording",
            measure_best_time(predict, 9),
            50,
        ),
        ("The same in CPU time, all threads together", cpu_seconds, ""),
        (
            "From the regions' curves",
            measure_best_time(lambda: model.compute_probabilities(curves), 50),
            1,
        ),
    ]
    for kind in ("quadratic", "linear", "knn", "svm", "forest"):
        classifier = train_classifier(kind, examples, model.labels, PRESETS["default"], 0)
        rows.append(
            (
                f"From features: {kind}",
                measure_best_time(partial(classifier.compute_probabilities, values), 50),
                1,
            )
        )
    print_table(
        ["Prediction", "Milliseconds", "Target", "× a copy"],
        ([name, f"{1000 * t:.3f}", target, f"{t / copy:.2g}"] for name, t, target in rows),
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        file = Path(temporary_directory, "board.model")
        if "--full" in sys.argv:
            measure_full_fit(Path(temporary_directory, "board"), file)
        else:
            dataset = {s: [partial(board_recording, s, k) for k in range(4)] for s in STATES}
            condition.fit(dataset, file, classifiers="quadratic")
        measure_predictions(file)
