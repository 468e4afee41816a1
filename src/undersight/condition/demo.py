"""A demo without input files: fit a model to the simulated board, and classify a new recording."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from undersight.condition.pipeline import predict
from undersight.condition.preprocessing.sources import StrPath
from undersight.condition.training.pipeline import fit
from undersight.core.result import Result
from undersight.io import convert
from undersight.io.labels.types import Shape
from undersight.simulate.board import BOARD_SIZE_MM, COMPONENTS, STATES, board_recording

_SHAPE, _FRAME_COUNT, _EXAMPLE_COUNT = (72, 96), 35, 8
_FAULT, _TEST_SEED = "overload 2", 500


def get_board_regions(shape: tuple[int, int], margin: float = 1.1) -> list[Shape]:
    """Return the eight components in the median view, which spans ``margin`` times the board."""
    size, board_size = np.array(shape[::-1]), np.array(BOARD_SIZE_MM)
    regions = []
    for name, component in COMPONENTS.items():
        corners = ((np.reshape(component.box, (2, 2)) / board_size - 0.5) / margin + 0.5) * size
        (x0, y0), (x1, y1) = np.floor(corners[0]), np.ceil(corners[1])
        regions.append(Shape(name, (x0, y0, x1, y1)))
    return regions


def write_board(
    directory: StrPath,
    count: int = 20,
    shape: tuple[int, int] = _SHAPE,
    frames: int = _FRAME_COUNT,
    states: tuple[str, ...] = STATES,
    seed: int = 0,
) -> None:
    """Write simulated recordings of the board as ``directory/STATE/NUMBER.h5``.

    Parameters
    ----------
    count : the number of recordings of each of ``states``.
    shape, frames : (rows, columns) of a frame, and the number of frames.
    seed : the first recording's random seed, which is also its number.
    """
    for state in states:
        for number in range(seed, seed + count):
            recording = board_recording(state, number, shape, frames)
            convert(recording, Path(directory, state, f"{number}.h5"))


def run_demo() -> Result:
    """Return the result of `predict`, followed by the tables and charts of the fit."""
    simulate = partial(board_recording, shape=_SHAPE, frames=_FRAME_COUNT)
    seeds = range(_EXAMPLE_COUNT)
    dataset = {state: [partial(simulate, state, seed) for seed in seeds] for state in STATES}
    with tempfile.TemporaryDirectory() as directory:
        model_path, regions = Path(directory, "board.model"), get_board_regions(_SHAPE)
        report = fit(dataset, model_path, regions=regions, classifiers="quadratic,linear,knn")
        result = predict(simulate(_FAULT, _TEST_SEED), model_path)
    result.source = f"A simulated control board, whose true state is {_FAULT}"
    result.details["the_model"] = report.headline
    result.tables |= report.tables
    result.figures += report.figures
    return result
