"""Convert a photo, a thermogram or a recording to a detector's input frames."""

import os
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

from undersight.core.errors import InputError
from undersight.core.limits import check_shape
from undersight.core.recording import Recording

ImageSource = str | os.PathLike[str] | Recording | np.ndarray

INPUTS = ("raw", "background", "highlighted", "maps")
MAP_COUNT = 6
_MAX_FRAMES_PER_MAP = 24
_MAX_GREY_CHROMA = 12  # of 255; a grey image saved as JPEG can have this much
_MIN_COLOUR_FRACTION = 0.001  # of the pixels
_MAX_CHANNEL_COUNT = 4  # a longer last axis makes a 3D array a recording


@dataclass(eq=False)
class PreparedFrames:
    """Views of one scene, each (rows, columns, channels): uint8 RGB, or else float32.

    ``size`` is the (rows, columns) of the source, before any downscaling of ``frames``.
    """

    frames: list[np.ndarray]
    size: tuple[int, int]
    name: str = "image"
    pixel_size: float | None = None
    is_simulated: bool = False
    warnings: list[str] = field(default_factory=list)

    @property
    def shape(self) -> tuple[int, int, int]:
        return (*self.size, self.frames[0].shape[2])


def prepare_frames(
    source: ImageSource, input: str, is_colour: bool, frame_count: int, max_side: int | None = None
) -> PreparedFrames:
    """Read ``source`` as one of the `INPUTS`, at its full bit depth.

    Parameters
    ----------
    source : a path, a `Recording`, or an array: grey (rows, columns), RGB (rows, columns, 3) or
        (frames, rows, columns).
    input : a name in `INPUTS`.
    is_colour : return RGB frames.
    frame_count : the maximum number of frames to take from a recording.
    max_side : a colour file may be downscaled to this many pixels.

    Returns
    -------
    The frames, with the source's name, size and scale.

    Raises
    ------
    InputError : ``source`` cannot be read, or has too few frames for ``input``.

    Examples
    --------
    >>> prepare_frames(np.full((4, 6), 40_000, np.uint16), "raw", False, 8).frames[0][0, 0]
    array([40000.], dtype=float32)
    """
    name = "image"
    if isinstance(source, str | os.PathLike):
        from undersight.io import read, read_colour

        path, name = Path(source).expanduser(), Path(source).name
        if is_colour and _is_rgb_file(path):
            photo = read_colour(path, max_side)
            return PreparedFrames([photo.pixels], photo.shape, name)
        pixels = _decode_plain_image(path)
        source = read(path) if pixels is None else pixels
    if not isinstance(source, Recording):
        source = np.asarray(source)
        if source.ndim == 3 and source.shape[2] <= _MAX_CHANNEL_COUNT:
            check_shape((1, *source.shape[:2]), name)
            if is_colour and source.dtype == np.uint8 and source.shape[2] >= 3:
                return PreparedFrames(
                    [np.ascontiguousarray(source[..., :3])], source.shape[:2], name
                )
            source = _convert_to_grey(source)
        source = Recording(source, source=name)
    frames, warnings = _select_views(source, input, frame_count), list(source.warnings)
    if is_colour:
        warnings.append(
            "The model was trained on colour images, but this input is grey; it may miss objects."
        )
        stretch = source.frames.dtype != np.uint8
        frames = [
            cv2.cvtColor(convert_to_uint8(frame, stretch), cv2.COLOR_GRAY2RGB) for frame in frames
        ]
    is_simulated = bool(source.metadata.get("simulated"))
    size = frames[0].shape[:2]
    return PreparedFrames(frames, size, source.source, source.pixel_size, is_simulated, warnings)


def is_cooling_recording(path: Path) -> bool:
    """Return whether the file records a heated object, with enough frames for "maps"."""
    from undersight import preprocess
    from undersight.io import read

    if is_plain_image(path) or _is_rgb_file(path):
        return False
    recording = read(path)
    if len(recording.frames) < 2 * MAP_COUNT:
        return False
    heating = preprocess.find_heating(recording.frames, recording.times)
    return heating.found and not heating.periodic


def is_colour_image(path: Path) -> bool:
    """Return whether the file is a single image with significant chroma."""
    from undersight.io import read_colour

    return _is_rgb_file(path) and _has_colour(read_colour(path, 256).pixels)


def convert_to_uint8(values: np.ndarray, stretch: bool = True) -> np.ndarray:
    """Convert to uint8 for display, if ``stretch`` between the 0.1th and 99.9th percentiles."""
    if stretch:
        low, high = np.quantile(values[:: 1 + len(values) // 512], [0.001, 0.999]).tolist()
        values = (values - low) * (255 / (high - low or 1))
    return np.clip(values + 0.5, 0, 255).astype(np.uint8)


def _find_format_name(path: Path) -> str | None:
    """The name of its reader; None for a directory."""
    from undersight.io.recordings.loader import resolve_existing_path
    from undersight.io.recordings.registry import find_reader

    try:
        return find_reader(path)[0] if resolve_existing_path(path).is_file() else None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def is_plain_image(path: Path) -> bool:
    """Return whether the file is a JPEG, PNG or similar image without temperatures."""
    return _find_format_name(path) == "picture"


def _is_rgb_file(path: Path) -> bool:
    from PIL import Image

    if _find_format_name(path) not in ("picture", "TIFF"):
        return False
    try:
        with Image.open(path) as image:
            is_single_frame = image.format != "TIFF" or not getattr(image, "is_animated", False)
            return is_single_frame and image.mode in ("RGB", "RGBA", "P", "CMYK")
    except (OSError, ValueError, Image.DecompressionBombError):  # its reader will report the cause
        return False


def _decode_plain_image(path: Path) -> np.ndarray | None:
    from undersight.io.formats.photo import decode_image

    return decode_image(path) if is_plain_image(path) else None


def _has_colour(pixels: np.ndarray) -> bool:
    step = 1 + max(pixels.shape) // 256
    chroma = np.ptp(pixels[::step, ::step, :3], axis=2)
    return bool(
        np.mean(chroma > _MAX_GREY_CHROMA * (257 if pixels.dtype == np.uint16 else 1))
        > _MIN_COLOUR_FRACTION
    )


def _convert_to_grey(pixels: np.ndarray) -> np.ndarray:
    """Invert the palette of a false-colour image; otherwise average the channels."""
    from undersight.io.recordings.image_frames import Greyscale

    if pixels.shape[2] < 3:
        return pixels[..., 0]
    if pixels.dtype == np.uint8 and _has_colour(pixels):
        return Greyscale([pixels])(pixels)
    return pixels[..., :3].astype(np.float32) @ np.full(3, 1 / 3, np.float32)


def _select_views(recording: Recording, input: str, frame_count: int) -> list[np.ndarray]:
    frames, min_frame_count = recording.frames, {"highlighted": 2, "maps": MAP_COUNT}.get(input, 1)
    if len(frames) == 1 and input == "raw":
        return [_fill_missing(frames[0], recording)[..., None]]
    from undersight import preprocess

    heating = preprocess.find_heating(frames, recording.times)
    usable = np.flatnonzero(~heating.blank)
    span = heating.window if input != "maps" else heating.cooling
    window = usable[(usable >= span.start) & (usable < span.stop)]
    window = window if len(window) >= min_frame_count else usable
    if len(window) < min_frame_count:
        raise InputError(
            f"{recording.source}: the input {input!r} needs a recording of at least "
            f"{min_frame_count} frames with values, but it has {len(window)}"
        )
    if input == "maps":
        return [_compute_maps(recording, usable[usable < heating.cold.stop], window)]
    # The window's first frame shows no defect yet; it is the reference for the footprints.
    frame_indices = np.unique(
        window[np.linspace(0, len(window) - 1, frame_count + 1)[1:].round().astype(int)]
    )
    views = np.stack(
        [_fill_missing(frames[int(index)], recording) for index in (window[0], *frame_indices)]
    )
    if input != "raw":
        views = np.asarray(preprocess.fit_background(views).residual)
    if input == "highlighted":
        footprints = preprocess.find_footprints(views[0], views[-1])
        views = np.asarray(preprocess.highlight_footprints(views, footprints))
    return list(views[1:, ..., None])


def _compute_maps(
    recording: Recording, baseline_indices: np.ndarray, cooling: np.ndarray
) -> np.ndarray:
    """The early rise, then the residual of each later log-spaced time bin regressed on it.

    The lamp and the surface pattern scale every frame alike, so only the first map keeps them.
    """

    def average_frames(indices: np.ndarray) -> np.ndarray:
        sampled = indices[:: -(-len(indices) // _MAX_FRAMES_PER_MAP)]
        return sum(
            _fill_missing(recording.frames[int(index)], recording) / len(sampled)
            for index in sampled
        )  # type: ignore[return-value]

    steps = np.arange(1, MAP_COUNT)
    extra_frame_count = len(cooling) - MAP_COUNT
    edges = steps + np.round(extra_frame_count * 0.4 ** (MAP_COUNT - steps)).astype(int)
    maps = np.stack([average_frames(part) for part in np.split(cooling, edges)], axis=2)
    maps -= average_frames(baseline_indices)[..., None] if len(baseline_indices) else 0
    maps -= maps.mean(axis=(0, 1), dtype=np.float64).astype(np.float32)
    early = maps[..., 0]
    coefficients = np.tensordot(early, maps[..., 1:], 2) / (np.square(early).sum() or 1)
    maps[..., 1:] -= early[..., None] * coefficients
    return maps


def _fill_missing(frame: np.ndarray, recording: Recording) -> np.ndarray:
    frame = np.array(frame, np.float32)
    if not (is_finite := np.isfinite(frame)).all():
        if not is_finite.any():
            raise InputError(f"{recording.source}: no pixel has a value")
        frame[~is_finite] = np.median(frame[is_finite])
    return frame
