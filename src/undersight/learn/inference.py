"""Run a model file with ONNX Runtime, whole or in tiles."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from undersight.core import progress
from undersight.core.errors import FormatError, InputError, LimitError
from undersight.core.files.cache import cache_by_file
from undersight.core.parallel import count_cores
from undersight.learn.model_card import ModelCard

MAX_MODEL_BYTES = 2**31 - 1  # the most that one ONNX file can hold
Arrays = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Model:
    """A trained network with its card and the SHA-256 of its file. Create one with `load`."""

    card: ModelCard
    sha256: str
    _session: Any

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Model":
        """Read a model file, or return it from the cache. No code runs and no other file is opened.

        Raises InputError if there is no such file, and FormatError if it is not a valid model.
        """
        path = Path(path)
        if not path.is_file():
            raise InputError(f"model: there is no file {path}")
        if path.stat().st_size > MAX_MODEL_BYTES:
            raise LimitError(f"{path}: the limit for a model file is 2 GB")
        return _read_model(path)

    def run(self, inputs: Arrays) -> dict[str, np.ndarray]:
        """Return the outputs by name. Raises InputError for inputs that do not fit the model."""
        expected = {node.name: node for node in self._session.get_inputs()}
        if set(inputs) != set(expected):
            raise InputError(
                f"inputs: got {sorted(inputs)}, but the model takes {sorted(expected)}"
            )
        feed = {
            name: np.asarray(array, np.float32 if expected[name].type == "tensor(float)" else None)
            for name, array in inputs.items()
        }
        try:
            outputs = self._session.run(None, feed)
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            shapes = {name: array.shape for name, array in feed.items()}
            raise InputError(f"the model cannot run on inputs of {shapes}: {error}") from None
        return dict(zip((node.name for node in self._session.get_outputs()), outputs, strict=True))

    def run_tiled(
        self, inputs: Arrays, tile: int = 512, overlap: int = 64, multiple: int = 1
    ) -> dict[str, np.ndarray]:
        """Run a per-pixel network on images of any size, in bounded memory.

        Parameters
        ----------
        inputs : 4D inputs (batch, channels, rows, columns) are tiled; others are passed whole.
        tile : the maximum side of a tile, in pixels.
        overlap : the minimum overlap of tiles. The outputs equal those of a single run if the
            network's receptive radius is at most half of it.
        multiple : tiles start on multiples of this, and are edge-padded to one.

        Returns
        -------
        The outputs by name, each (..., rows, columns).

        Raises
        ------
        InputError : the images differ in size, ``tile`` is too small or an output is not an image.
        """
        sizes = {array.shape[2:] for array in inputs.values() if array.ndim == 4}
        if len(sizes) != 1 or 0 in (size := next(iter(sizes))):
            raise InputError(f"inputs: expected 4D images of one size, but got {sorted(sizes)}")
        if multiple < 1 or overlap < 0 or tile // multiple * multiple - overlap < multiple:
            raise InputError(
                f"tile: {tile} is too small for overlap {overlap} and multiple {multiple}"
            )
        tiles = list(product(*(split_axis(length, tile, overlap, multiple) for length in size)))
        outputs: dict[str, np.ndarray] = {}
        with progress.track_step("Running the network", len(tiles)) as advance:
            for rows, columns in tiles:
                feed = {
                    name: _crop_tile(array, rows.input_range, columns.input_range)
                    if array.ndim == 4
                    else array
                    for name, array in inputs.items()
                }
                for name, tile_output in self.run(feed).items():
                    if tile_output.shape[-2:] != (len(rows.input_range), len(columns.input_range)):
                        raise InputError(f"the model's output {name!r} is not one value per pixel")
                    if name not in outputs:
                        outputs[name] = np.empty(
                            (*tile_output.shape[:-2], *size), tile_output.dtype
                        )
                    interior = tile_output[..., rows.slice_in_tile, columns.slice_in_tile]
                    outputs[name][..., rows.output_slice, columns.output_slice] = interior
                advance(1)
        return outputs


@cache_by_file()
def _read_model(path: Path) -> Model:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"model: cannot read {path}: {error.strerror}") from None
    session = _open_session(content, path)
    card = ModelCard.from_metadata(session.get_modelmeta().custom_metadata_map, path)
    return Model(card, hashlib.sha256(content).hexdigest(), session)


def _open_session(content: bytes, path: Path) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read on import
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # errors reach the user as exceptions
    # Honour OMP_NUM_THREADS as torch and NumPy do, and do not spin on a shared machine.
    thread_limit, cores = os.environ.get("OMP_NUM_THREADS", ""), count_cores()
    options.intra_op_num_threads = (
        min(int(thread_limit) or cores, cores) if thread_limit.isdecimal() else cores
    )
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # External weights would be loaded from the working directory. A file path disables that.
    options.add_session_config_entry(
        "session.model_external_initializers_file_folder_path", str(path.resolve())
    )
    try:
        return onnxruntime.InferenceSession(
            content, options, providers=["CPUExecutionProvider"], enable_fallback=False
        )
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        problem = "not a model file, or one that is truncated, incomplete or from a newer version"
        raise FormatError(path, problem) from error


@dataclass(frozen=True)
class TileSpan:
    """One tile along one axis: the network's input pixels, and the output pixels to keep."""

    input_range: range
    output_slice: slice

    @property
    def slice_in_tile(self) -> slice:
        return slice(
            self.output_slice.start - self.input_range.start,
            self.output_slice.stop - self.input_range.start,
        )


def split_axis(length: int, tile: int, overlap: int, multiple: int) -> list[TileSpan]:
    """Cover an axis with the minimum number of tiles, of near-equal size."""
    cell_count, max_cells, overlap_cells = (
        -(-length // multiple),
        tile // multiple,
        -(-overlap // multiple),
    )
    count = max(1, -(-(cell_count - overlap_cells) // (max_cells - overlap_cells)))
    starts = [index * (cell_count - overlap_cells) // count * multiple for index in range(count)]
    stops = [start + overlap_cells * multiple for start in starts[1:]] + [cell_count * multiple]
    boundaries = [0, *(start + overlap_cells * multiple // 2 for start in starts[1:]), length]
    return [
        TileSpan(
            range(starts[index], stops[index]), slice(boundaries[index], boundaries[index + 1])
        )
        for index in range(count)
    ]


def _crop_tile(images: np.ndarray, rows: range, columns: range) -> np.ndarray:
    tile = images[..., rows.start : rows.stop, columns.start : columns.stop]
    padding = [(0, 0), (0, 0), (0, len(rows) - tile.shape[2]), (0, len(columns) - tile.shape[3])]
    return np.pad(tile, padding, mode="edge") if np.any(padding) else tile
