"""Write a simulation's recording and ground truth."""

import json
from os import PathLike
from pathlib import Path

import numpy as np
from PIL import Image

from undersight.core.errors import InputError
from undersight.core.files.atomic import write_atomically
from undersight.io import convert
from undersight.io.storage.output_directory import replace_output_files
from undersight.simulate.simulation import Simulation

TRUTH_FORMAT_VERSION = 1
_RECORDING_SUFFIXES = (".h5", ".hdf5", ".npy", ".tif", ".tiff")
_TRUTH_FILE_NAMES = ("mask.png", "depth-mm.npy", "truth.json")


def write_simulation(simulation: Simulation, out: str | PathLike[str]) -> list[Path]:
    """Write ``recording.h5``, ``mask.png``, ``depth-mm.npy`` and ``truth.json``.

    Parameters
    ----------
    simulation : the result of `simulate`.
    out : a directory. A path that ends in .h5, .npy or .tif is the recording itself, and its stem
        prefixes the other three files in the same directory.

    Returns
    -------
    The four paths, in the order above.

    Raises
    ------
    InputError
        If ``out`` names a recording and one of the four files exists.
    """
    out = Path(out).expanduser()
    if out.suffix.lower() not in _RECORDING_SUFFIXES:
        names = ("recording.h5", *_TRUTH_FILE_NAMES)
        with replace_output_files(out) as temporary_path:
            _write_files(simulation, *(temporary_path / name for name in names))
        return [out / name for name in names]
    paths = [out, *(out.with_name(f"{out.stem}-{name}") for name in _TRUTH_FILE_NAMES)]
    if existing := [str(path) for path in paths if path.exists()]:
        raise InputError(f"output: {', '.join(existing)} would be overwritten; choose another name")
    _write_files(simulation, *paths)
    return paths


def _write_files(
    simulation: Simulation, recording: Path, mask: Path, depths: Path, truth: Path
) -> None:
    convert(simulation.recording, recording)
    with write_atomically(mask) as temporary_path:
        Image.fromarray(simulation.labels).save(temporary_path)
    with write_atomically(depths) as temporary_path:
        np.save(temporary_path, simulation.depths_mm)
    areas = np.bincount(simulation.labels.ravel(), minlength=len(simulation.specimen.defects) + 1)
    defects = [
        {"id": number, "kind": defect.kind, "depth_mm": defect.depth, "area_px": int(areas[number])}
        for number, defect in enumerate(simulation.specimen.defects, 1)
    ]
    specimen = simulation.specimen.model_dump(mode="json", exclude_unset=True)
    with write_atomically(truth) as temporary_path:
        content = {"format": TRUTH_FORMAT_VERSION, "defects": defects, "specimen": specimen}
        temporary_path.write_text(json.dumps(content, indent=1), encoding="utf-8")
