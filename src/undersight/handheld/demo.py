"""A demo without input files: tracking and state classification of the simulated board."""

import json
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from undersight import condition
from undersight.condition.demo import get_board_regions
from undersight.core.errors import InputError
from undersight.core.recording import Recording
from undersight.core.result import Result
from undersight.geometry.calibration_target import CalibrationTarget
from undersight.handheld.calibration.simulated_targets import make_simulated_rig, write_pairs
from undersight.handheld.fusion.observations import Observation
from undersight.handheld.fusion.projection import remap_image
from undersight.handheld.fusion.surface import DeviceSurface
from undersight.handheld.fusion.thermal_fusion import ThermalFusion
from undersight.handheld.pipeline import track
from undersight.handheld.simulated_film import (
    PHOTO_SHAPE,
    Film,
    list_board_shapes,
    make_board_device,
)
from undersight.handheld.streams.sources import StrPath
from undersight.handheld.tracking.tracker import Track
from undersight.io import convert
from undersight.io.images import encode_image
from undersight.io.storage.serialization import write_csv
from undersight.simulate.board import STATES, board_photo
from undersight.simulate.board_layout import COMPONENTS, PASSIVE_COMPONENTS

_SHAPE, _FRAME_COUNT, _EXAMPLE_COUNT = (
    (120, 160),
    21,
    6,
)  # _SHAPE is this board's atlas for this rig
_HEIGHT_SIGMA_MM, _DRIFT_SIGMA_PX = 1.0, 0.15  # so that the examples vary as tracked runs do
_FAULT, _NEW_SEED = "overload 2", 500


def _make_simulation() -> Film:
    return Film(_FAULT, _NEW_SEED, fps=15, latency=0.12, hand=(2.8, 3.6, 70))


def _simulate_example(fusion: ThermalFusion, state: str, seed: int) -> Recording:
    """Return a stabilised cycle from a static, known pose, which avoids tracking it."""
    simulation = Film(state, seed, shake=0, slant=12 + 3 * seed, thermal_frames=_FRAME_COUNT)
    rng = np.random.default_rng([seed, STATES.index(state)])
    heights = [part.height for part in (COMPONENTS | PASSIVE_COMPONENTS).values()]
    fusion.surface.set_heights(abs(rng.normal(heights, _HEIGHT_SIGMA_MM)))
    recording, observation = simulation.thermal(), Observation(0, Track(simulation.get_pose(0)))
    y, x = (
        fusion.read_frame(ramp, observation).stabilised
        for ramp in np.indices(simulation.rig.thermal.shape)
    )
    pixels, nan_mask = np.nan_to_num(np.dstack([x, y])), 0 * x
    first, last = rng.normal(0, _DRIFT_SIGMA_PX, (2, 2))
    drifts = np.linspace(first, last, _FRAME_COUNT, dtype=np.float32)
    pairs = zip(recording.frames, drifts, strict=True)
    frames = [remap_image(frame, pixels + drift, smooth=True) + nan_mask for frame, drift in pairs]
    return replace(recording, frames=np.array(frames))


def _fit_model(model: Path) -> Result:
    example = partial(
        _simulate_example, ThermalFusion(DeviceSurface(make_board_device()), make_simulated_rig())
    )
    dataset = {state: [example(state, seed) for seed in range(_EXAMPLE_COUNT)] for state in STATES}
    regions = get_board_regions(_SHAPE, margin=1)
    return condition.fit(dataset, model, regions=regions, classifiers=("linear", "quadratic"))


def run_demo() -> Result:
    """Return the result of `track`, with a model fitted to other cycles."""
    simulation = _make_simulation()
    with tempfile.TemporaryDirectory() as directory:
        _fit_model(model := Path(directory, "board.model"))
        result = track(
            simulation.make_colour_stream(),
            simulation.thermal(),
            simulation.rig,
            make_board_device(),
            model=model,
        )
    result.source = f"A simulated board filmed by hand, whose true state is {_FAULT}"
    result.settings["inputs"] = []
    return result


def write_inputs(directory: StrPath) -> None:
    """Write calibration views, a board's photo and labels, and both streams.

    Parameters
    ----------
    directory : a new or empty directory.

    Raises
    ------
    InputError : if `directory` is not empty.
    """
    directory, simulation = Path(directory).expanduser(), _make_simulation()
    if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise InputError(f"{directory} exists; choose a new directory")
    write_pairs(directory / "pairs", CalibrationTarget(6, 4, 20.0), 12, simulation.rig)
    _write_image(directory / "board.jpg", board_photo(PHOTO_SHAPE))
    shapes = [
        {"label": shape.label, "shape_type": "rectangle", "points": [shape.box[:2], shape.box[2:]]}
        for shape in list_board_shapes()
    ]
    rows, columns = PHOTO_SHAPE
    labelme = {"imagePath": "board.jpg", "imageHeight": rows, "imageWidth": columns}
    (directory / "board.json").write_text(json.dumps(labelme | {"shapes": shapes}), "ascii")
    stream, thermal = simulation.make_colour_stream(), simulation.thermal()
    (directory / "colour").mkdir()
    for index, rgb in enumerate(stream.read(range(len(stream.times)))):
        _write_image(directory / "colour" / f"{index:04}.jpg", rgb)
    write_csv(directory / "colour" / "times.csv", [{"time_s": round(t, 4)} for t in stream.times])
    convert(thermal, directory / "thermal.h5")


def _write_image(path: Path, rgb: NDArray) -> None:
    path.write_bytes(encode_image(rgb)[1])
