"""Accuracy of `condition fit` and `predict`.

python -m benchmarks.condition_accuracy board [--seed N] [--rows N]   (simulated; needs torch)
python -m benchmarks.condition_accuracy devices [--seed N]            (simulated)
python -m benchmarks.condition_accuracy halves DIRECTORY              (one subdirectory per run)

With --healthy, each fits the normal state alone; `halves` then needs --normal NAME.
"""

import argparse
import tempfile
from collections import Counter, defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import condition_devices as devices
from benchmarks.measure import print_table
from undersight import InputError, condition
from undersight.condition.selection.presets import PRESETS
from undersight.condition.training.dataset import list_examples, read_examples
from undersight.condition.training.nested_cv import ALL_ROWS, TrainingSet
from undersight.simulate.board import SIMILAR_STATES, STATES, board_recording

FAST_CLASSIFIERS = ("quadratic", "linear", "knn", "svm")
EXAMPLE_COUNT = 20


def predict_verdict(source: object, model: Path) -> str:
    try:
        return condition.predict(source, model).verdict
    except InputError:
        return "rejected"


def format_fraction(count: int, total: int) -> str:
    return f"{count} of {total} ({count / total:.1%})"


def simulate_board(state: str, first_seed: int, count: int, rows: int) -> list:
    shape = rows, rows * 4 // 3
    return [board_recording(state, first_seed + number, shape) for number in range(count)]


def evaluate_board(model: Path, seed: int, rows: int) -> None:
    train, test = (
        {state: simulate_board(state, first_seed, EXAMPLE_COUNT, rows) for state in STATES}
        for first_seed in (seed, seed + EXAMPLE_COUNT)
    )
    format_count = partial(format_fraction, total=len(STATES) * EXAMPLE_COUNT)
    details = condition.fit(train, model).details
    verdicts = {state: [predict_verdict(r, model) for r in test[state]] for state in STATES}
    recordings = [recording for state in STATES for recording in train[state]]
    permuted = np.random.default_rng(seed).permutation(recordings).reshape(len(STATES), -1)
    shuffled = dict(zip(STATES, permuted, strict=True))
    shuffled_accuracy = condition.fit(shuffled, model, classifiers=FAST_CLASSIFIERS).details[
        "accuracy"
    ]
    error_count = round(len(recordings) * (1 - details["accuracy"]))
    table = [["Errors in nested cross-validation", format_count(error_count)]]
    training_set = TrainingSet.from_examples(read_examples(list_examples(train), None, {}))
    search = training_set.build_search(ALL_ROWS, PRESETS["default"], 0)[0]
    paper_search = replace(search, preset=PRESETS["paper"])
    for count in (5, 8):
        predicted = paper_search.run_trial(count, "v3", "network").predicted
        errors = format_count(np.count_nonzero(predicted != training_set.labels))
        table.append([f"The study's network on v3, {count} regions, same folds", errors])
    preset, accuracies = replace(PRESETS["default"], classifiers=FAST_CLASSIFIERS[:2]), []
    for number in range(10):
        labels = np.random.default_rng([seed, number]).permutation(training_set.labels)
        held_out = replace(training_set, labels=labels).cross_validate(preset, 0)
        accuracies.append(np.mean(held_out.states == labels))
    accuracy_range = f"{np.mean(accuracies):.1%} ({min(accuracies):.1%} to {max(accuracies):.1%})"
    unknown_count = sum(group.count("unknown") for group in verdicts.values())
    selected = f"{details['classifier']}, {details['feature']}, {len(details['regions'])} regions"
    table += [
        ["Unknown in nested cross-validation", f"{details['called_unknown']:.1%}"],
        ["New recordings: correct", format_count(sum(verdicts[s].count(s) for s in STATES))],
        ["New recordings: unknown", format_count(unknown_count)],
        ["Accuracy with shuffled labels (chance: 11.1%)", f"{shuffled_accuracy:.1%}"],
        ["The same for ten more shuffles, on the normalised examples", accuracy_range],
        ["Selected", selected],
    ]
    print_table(["Measure", "Result"], table)

    def evaluate_without_state(excluded: str) -> list[str]:
        remaining = {state: train[state] for state in STATES if state != excluded}
        condition.fit(remaining, model, classifiers=FAST_CLASSIFIERS[:2])
        new = [predict_verdict(r, model) for r in train[excluded] + test[excluded]]
        known = [predict_verdict(r, model) for state in remaining for r in test[state]]
        return [excluded, *(format_fraction(v.count("unknown"), len(v)) for v in (new, known))]

    similar_states = {state for pair in SIMILAR_STATES for state in pair}
    ordered = sorted(STATES, key=similar_states.__contains__)
    headings = ["Excluded state", "It is unknown", "Known states are unknown"]
    print_table(headings, map(evaluate_without_state, ordered))


def evaluate_devices(model: Path, seed: int, device_count: int = 36) -> None:
    counts: dict[str, Counter] = defaultdict(Counter)
    for number in range(seed, seed + device_count):
        device, rng = devices.SyntheticDevice.from_seed(number), np.random.default_rng(number)
        simulate, seeds = device.simulate_recording, range((5, 8, 12)[number // 6 % 3])
        dataset = {state: [simulate(state, k) for k in seeds] for state in devices.STATES}
        condition.fit(dataset, model, classifiers=FAST_CLASSIFIERS[:2])
        build = {name: getattr(device, name) for name in ("shape", "drive", "blur", "plate")}
        for k, state in enumerate(3 * devices.STATES, 100):
            cases = [
                ("A known state", simulate(state, k), state),
                (
                    "The same, moved by up to 10% and 8°",
                    simulate(state, k, *sample_view(rng)),
                    state,
                ),
            ]
            if state == "normal":
                other = devices.SyntheticDevice.from_seed(1000 * number + k, **build)
                cases += [
                    ("A new fault in a component", simulate("fault 3", k), "unknown"),
                    ("A new spot of 3 K elsewhere", simulate(state, k, spot=3), "unknown"),
                    (
                        "Another device of the same build",
                        other.simulate_recording(state, k),
                        "rejected",
                    ),
                ]
            for case, recording, expected in cases:
                verdict = predict_verdict(recording, model)
                outcome = verdict if verdict in ("unknown", "rejected") else "wrong"
                counts[case]["correct" if verdict == expected else outcome] += 1
    print_table(
        ["Case", "Correct", "Else unknown", "Else rejected", "A wrong state"],
        (
            [
                case,
                format_fraction(n["correct"], n.total()),
                n["unknown"],
                n["rejected"],
                n["wrong"],
            ]
            for case, n in counts.items()
        ),
    )


def sample_view(rng: np.random.Generator) -> tuple:
    """Return a random shift, rotation and scale factor."""
    return rng.uniform(-0.1, 0.1, 2), rng.uniform(-8, 8), rng.uniform(0.95, 1.05)


def list_runs(directory: Path) -> dict[str, list]:
    runs = defaultdict(list)
    for example in list_examples(directory):
        runs[example.state].append(example.source)
    return runs


def evaluate_halves(model: Path, directory: Path) -> None:
    runs = list_runs(directory)
    report = condition.fit({state: run[: len(run) // 2] for state, run in runs.items()}, model)
    pairs = [
        (s, predict_verdict(p, model)) for s, run in runs.items() for p in run[len(run) // 2 :]
    ]
    errors = Counter(pair for pair in pairs if pair[0] != pair[1])
    print(f"First halves: {report.headline}")
    print(f"Second halves correct: {format_fraction(len(pairs) - errors.total(), len(pairs))}")
    print_table(["State", "Predicted", "Count"], ([*pair, n] for pair, n in errors.items()))


def print_alarm_table(verdicts: dict[str, list[str]]) -> None:
    print_table(
        ["Case", "Anomaly", "Rejected as another device"],
        (
            [case, format_fraction(group.count("anomaly"), len(group)), group.count("rejected")]
            for case, group in verdicts.items()
        ),
    )


def evaluate_healthy_board(model: Path, seed: int, rows: int, fit_count: int = 5) -> None:
    verdicts = defaultdict(list)
    for first_seed in range(seed, seed + 100 * fit_count, 100):
        condition.fit({"normal": simulate_board("normal", first_seed, EXAMPLE_COUNT, rows)}, model)
        for state in STATES:
            count = 40 if state == "normal" else 8
            recordings = simulate_board(state, first_seed + EXAMPLE_COUNT, count, rows)
            verdicts[state] += [predict_verdict(recording, model) for recording in recordings]
    print_alarm_table(verdicts)


def evaluate_healthy_devices(model: Path, seed: int, device_count: int = 36) -> None:
    verdicts = defaultdict(list)
    for number in range(seed, seed + device_count):
        simulate = devices.SyntheticDevice.from_seed(number).simulate_recording
        rng = np.random.default_rng(number)
        condition.fit({"normal": [simulate("normal", k) for k in range(EXAMPLE_COUNT)]}, model)
        cases = [("Healthy", simulate("normal", k)) for k in range(100, 110)]
        for k in range(110, 112):
            cases += [
                *(("A component 40 to 70% hotter", simulate(f"fault {n}", k)) for n in (0, 1, 3)),
                ("A component switched off", simulate("fault 2", k)),
                ("A new spot of 3 K", simulate("normal", k, spot=3)),
                ("Healthy, moved by up to 10% and 8°", simulate("normal", k, *sample_view(rng))),
            ]
        for case, recording in cases:
            verdicts[case].append(predict_verdict(recording, model))
    print_alarm_table(verdicts)


def evaluate_healthy_halves(model: Path, directory: Path, normal: str) -> None:
    runs = list_runs(directory)
    split = len(runs[normal]) // 2
    print(condition.fit({"normal": runs[normal][:split]}, model).headline)
    runs[normal] = runs[normal][split:]
    print_alarm_table({s: [predict_verdict(p, model) for p in run] for s, run in runs.items()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=["board", "devices", "halves"])
    parser.add_argument("directory", nargs="?", type=Path)
    parser.add_argument("--healthy", action="store_true")
    parser.add_argument("--normal", default="normal")
    parser.add_argument("--seed", type=int, default=5000)
    parser.add_argument("--rows", type=int, default=120)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        model = Path(directory, "device.model")
        if options.benchmark == "board":
            evaluate = evaluate_healthy_board if options.healthy else evaluate_board
            evaluate(model, options.seed, options.rows)
        elif options.benchmark == "devices":
            evaluate = evaluate_healthy_devices if options.healthy else evaluate_devices
            evaluate(model, options.seed)
        elif options.healthy:
            evaluate_healthy_halves(model, options.directory, options.normal)
        else:
            evaluate_halves(model, options.directory)


if __name__ == "__main__":
    main()
