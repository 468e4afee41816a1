"""``track``: from recorded streams to each component's temperature, and the device's state."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from undersight import condition
from undersight.condition.results import UNKNOWN
from undersight.core.errors import InputError
from undersight.core.parallel import limit_blas_threads
from undersight.core.recording import Recording
from undersight.core.result import Result
from undersight.core.version import VERSION
from undersight.geometry import Camera
from undersight.geometry.calibration import Rig
from undersight.handheld.alarms import LimitOption, TemperatureLimits
from undersight.handheld.calibration.storage import load_rig
from undersight.handheld.device import Device, load_device
from undersight.handheld.fusion.overlay import OverlayRenderer
from undersight.handheld.fusion.surface import DeviceSurface
from undersight.handheld.fusion.thermal_fusion import ThermalFusion
from undersight.handheld.observer import ColourObserver
from undersight.handheld.output_files import STABILISED_FILE, get_file_writers
from undersight.handheld.results import StatePrediction, build_result, format_caption
from undersight.handheld.session import check_overlap, read_thermal_frames, track_colour_frames
from undersight.handheld.streams.sources import (
    RigStreams,
    Stream,
    StrPath,
    has_same_aspect_ratio,
    open_streams,
)


def track(
    colour: StrPath | Stream,
    thermal: StrPath | Recording,
    rig: StrPath | Rig,
    device: StrPath | Device,
    *,
    labels: StrPath | None = None,
    size: Sequence[float] | None = None,
    unit: str | None = None,
    depth: StrPath | Recording | None = None,
    model: StrPath | condition.Model | None = None,
    limit: LimitOption = None,
    show: str | Sequence[str] = (),
    span: Sequence[float] | None = None,
    offset: float | None = None,
    detector: StrPath | None = None,
    pose: ArrayLike | None = None,
    video: bool = True,
    **reading: Any,
) -> Result:
    """Track a device through a hand-held recording, and read each of its components.

    Parameters
    ----------
    colour : a video, a directory of frames, or a pattern such as ``"run/rgb_*.png"``.
    thermal, depth : whatever `undersight.read` opens. Depth must be registered to colour.
    rig : the file from `calibrate`.
    device, labels, size, unit : as for `load_device`.
    model : from `condition.fit` on stabilised recordings of this device, to name its state.
    limit : the temperature above which a component raises an alarm, or limits by name, where "*"
        stands for all others.
    show, span : overlay only these components, or only temperatures in this (low, high) range.
    offset : seconds to add to the thermal times. By default it is estimated from the rig's motion.
    detector, pose : as for `Tracker`.
    reading : ``fps`` and ``thermal_fps``, or ``times`` and ``thermal_times`` (files), where the
        streams have no times; ``thermal_scale``, a gain and an offset from counts to °C;
        ``depth_scale`` in mm per unit; and the options of `undersight.read` for the thermal stream.

    Returns
    -------
    A finding for each component, scored by the fraction of thermal frames in which it was read.
    `undersight.save` also writes the video, the poses, the temperatures and the stabilised
    recording; it reads the streams again to do so.

    Raises
    ------
    InputError : if an input cannot be read, or the streams do not fit the rig or each other.
    """
    arguments = [colour, thermal, depth, rig, device, labels, model, detector]
    inputs = [Path(argument) for argument in arguments if isinstance(argument, str | os.PathLike)]
    if offset is not None and not math.isfinite(offset):
        raise InputError(f"offset must be a number of seconds, but got {offset}")
    rig = rig if isinstance(rig, Rig) else load_rig(rig)
    if not isinstance(device, Device):
        device = load_device(device, labels=labels, size=size, unit=unit)
    limits, warnings = TemperatureLimits(limit, device.component_names), list(device.warnings)
    streams = open_streams(colour, thermal, depth, **reading)
    check_overlap(streams, offset)
    _check_unit(streams.thermal, bool(limits) or span is not None, warnings)
    fusion = ThermalFusion(DeviceSurface(device), _resize_rig(rig, streams, warnings))
    renderer = OverlayRenderer(fusion, limits, show, span, streams.thermal.unit)
    state_model = None if model is None else _load_model(model, fusion, streams.thermal)
    with limit_blas_threads():
        observer = ColourObserver(fusion.surface, fusion.rig, detector, pose)
        observations = track_colour_frames(streams, observer)
        session, prediction = read_thermal_frames(streams, observations, fusion, offset), None
        if state_model and session.is_measured.any():
            prediction = _predict_state(session.stabilised, state_model)
        result = build_result(session, renderer, prediction)
    warnings += [*streams.colour.warnings, *streams.thermal.warnings, *observer.tracker.warnings]
    warnings += [*session.warnings, *(prediction.warnings if prediction else [])]
    result.warnings = list(dict.fromkeys(result.warnings + warnings))
    result.files = get_file_writers(session, renderer, format_caption(prediction), video)
    options: dict[str, object] = {
        "size": size,
        "unit": unit,
        "limit": limit,
        "show": show or None,
        "span": span,
    }
    options |= {"offset": offset, "pose": None if pose is None else np.asarray(pose).tolist()}
    options |= {"model_sha256": state_model and state_model.sha256, **reading}
    result.settings = {
        "inputs": [str(path) for path in inputs + streams.timestamp_lists],
        "version": VERSION,
    }
    result.settings |= {name: value for name, value in options.items() if value is not None}
    return result


def _check_unit(thermal: Recording, needs_degrees: bool, warnings: list[str]) -> None:
    hint = "give the gain and offset to °C (--thermal-scale; 0.01,-273.15 for a Lepton)"
    if thermal.unit == "unknown":
        warnings.append(f"{thermal.source} states no unit, so its values are reported unscaled.")
    elif thermal.unit != "°C" and needs_degrees:
        raise InputError(
            f"a limit or a range is in °C, but {thermal.source} holds {thermal.unit}; {hint}"
        )
    elif thermal.unit == "counts":
        warnings.append(f"The readings are counts, not temperatures; {hint}.")


def _resize_rig(rig: Rig, streams: RigStreams, warnings: list[str]) -> Rig:
    """Return the rig at the streams' resolutions."""

    def resize_camera(name: str, camera: Camera, shape: tuple[int, ...]) -> Camera:
        if shape == camera.shape:
            return camera
        sizes = (
            f"{name} frames have {shape[1]}×{shape[0]} pixels, but that camera was calibrated at "
            f"{camera.shape[1]}×{camera.shape[0]}"
        )
        if not has_same_aspect_ratio(shape, camera.shape):
            raise InputError(f"the {sizes}; calibrate it at the recording resolution")
        warnings.append(
            f"The {sizes}. They are assumed to be resized; if they are cropped, calibrate again."
        )
        return camera.resize_to((shape[0], shape[1]))

    first = next(streams.colour.read([0]))
    colour = resize_camera("colour", rig.colour, np.shape(first)[:2])
    return Rig(
        colour, resize_camera("thermal", rig.thermal, streams.thermal.frames.shape[1:]), rig.pose
    )


def _load_model(
    model: StrPath | condition.Model, fusion: ThermalFusion, thermal: Recording
) -> condition.Model:
    """Load `model`; raise InputError unless it accepts this device's stabilised recordings."""
    loaded, shape = condition.load_model(model), fusion.atlas.labels.shape
    try:
        loaded.validate_input(STABILISED_FILE, (len(thermal.frames), *shape), thermal.unit)
    except InputError as error:
        raise InputError(
            f"model: {error}. Fit it on {STABILISED_FILE} files of this device"
        ) from None
    return loaded


def _predict_state(stabilised: Recording, model: condition.Model) -> StatePrediction:
    try:
        result = condition.predict(stabilised, model)
    except InputError as error:  # the temperatures remain valid
        headline, warnings = "The state could not be classified", [f"No state: {error}."]
        return StatePrediction(UNKNOWN, "inconclusive", headline, warnings=warnings)
    headline = result.headline or result.verdict
    return StatePrediction(
        result.verdict,
        result.status or "inconclusive",
        headline if result.verdict == UNKNOWN else f"State: {headline}",
        result.details.get("probability"),
        result.severity or 0.0,
        result.tables,
        result.warnings,
    )
