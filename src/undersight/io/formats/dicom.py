"""DICONDE (ASTM E2339) and other DICOM images, through pydicom."""

import io
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from undersight.core.errors import FormatError
from undersight.core.frames import Frames
from undersight.core.limits import check_shape
from undersight.core.recording import Recording
from undersight.io.errors import translate_decode_errors
from undersight.io.formats.binary import build_metadata, format_lost_frames
from undersight.io.formats.exif import parse_exif_fields
from undersight.io.memory_map import map_array
from undersight.io.recordings.frame_cache import CachedFrames
from undersight.io.recordings.image_frames import Greyscale, sample_frame_indices
from undersight.io.recordings.reader import ReadOptions
from undersight.io.recordings.timestamps import compute_frame_times
from undersight.io.recordings.units import convert_to_celsius, convert_to_millimetres, parse_unit

NAME = "DICONDE"

_MAX_EAGER_ELEMENT_BYTES = 1024  # longer elements, such as the pixels, are read on demand
_UCUM_UNITS = {"Cel": "°C", "[degF]": "°F"}


class _BoundedFile(io.BufferedReader):
    """Limits each read to the file size: pydicom allocates whatever length an element states."""

    def __init__(self, path: Path) -> None:
        super().__init__(io.FileIO(str(path)))
        self._size = path.stat().st_size

    def read(self, size: int | None = -1, /) -> bytes:
        return super().read(min(-1 if size is None else size, self._size))


def recognises(path: Path, head: bytes) -> bool:
    return head.startswith(b"DICM", 128)


@contextmanager
def _open_file(path: Path) -> Iterator[_BoundedFile]:
    # pydicom warns about every value that deviates from the standard.
    warnings.filterwarnings("ignore", category=UserWarning, module=r"pydicom\.")
    with translate_decode_errors(path, "DICOM"), _BoundedFile(path) as file:
        yield file


def read(path: Path, options: ReadOptions) -> Recording:
    import pydicom

    path = path.absolute()
    with _open_file(path) as file:
        dataset = pydicom.dcmread(file, defer_size=_MAX_EAGER_ELEMENT_BYTES)
        if not any(
            key in dataset for key in ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
        ):
            raise FormatError(path, "a DICOM file that is truncated or holds no image")
        shape = (int(dataset.get("NumberOfFrames") or 1), int(dataset.Rows), int(dataset.Columns))
        check_shape(shape, path)
        frames: Frames | None = _map_pixels(path, dataset, shape)
        if frames is None:
            frames, greyscale = _decode_pixels(path, shape)
        else:
            greyscale = Greyscale([frames[0]])
        recording = greyscale.build_recording(frames, None, _read_metadata(dataset))
        if greyscale.palette is None:  # MONOCHROME1 is a display setting, and is not applied
            _rescale_values(recording, dataset)
        recording.times, time_warnings = _read_times(dataset, len(frames))
        recording.warnings += time_warnings
        if spacing := _find_value(dataset, "PixelSpacing", "PixelMeasuresSequence"):
            recording.pixel_size = convert_to_millimetres(float(spacing[1]), "mm")
    if len(frames) < shape[0]:
        recording.warnings.append(format_lost_frames(shape[0] - len(frames), len(frames)))
    return recording


def _map_pixels(path: Path, dataset: Any, shape: tuple[int, int, int]) -> np.ndarray | None:
    """Memory-map uncompressed little-endian grey pixels that use all their bits, else None."""
    syntax = dataset.file_meta.TransferSyntaxUID
    is_plain = not syntax.is_compressed and not syntax.is_deflated and syntax.is_little_endian
    if not is_plain or "PixelData" not in dataset or dataset.SamplesPerPixel != 1:
        return None
    if dataset.BitsStored != dataset.BitsAllocated or dataset.BitsAllocated not in (8, 16, 32):
        return None
    dtype = np.dtype(f"<{'i' if dataset.PixelRepresentation else 'u'}{dataset.BitsAllocated // 8}")
    element = dataset.get_item("PixelData", keep_deferred=True)
    byte_count = min(element.length, path.stat().st_size - element.value_tell)
    frame_count = min(shape[0], byte_count // (shape[1] * shape[2] * dtype.itemsize))
    if not frame_count:
        raise FormatError(path, "the file is truncated and holds no complete frame")
    return map_array(path, dtype, element.value_tell, (frame_count, *shape[1:]))


def _decode_pixels(path: Path, shape: tuple[int, int, int]) -> tuple[Frames, Greyscale]:
    from pydicom.pixels.utils import iter_pixels

    with _open_file(path) as file:
        greyscale = Greyscale(list(iter_pixels(file, indices=sample_frame_indices(shape[0], 3))))

    def decode_frames(start: int, out: np.ndarray) -> None:
        with _open_file(path) as file:
            images = iter_pixels(file, indices=range(start, start + len(out)))
            for frame, image in zip(out, images, strict=True):
                frame[:] = greyscale(image)

    return CachedFrames(shape, greyscale.dtype, decode_frames), greyscale


def _find_value(dataset: Any, keyword: str, group_keyword: str) -> Any:
    """Return a top-level attribute, or else the one in a shared functional group, or None."""
    shared = (dataset.get("SharedFunctionalGroupsSequence") or [{}])[0]
    value = dataset.get(keyword)
    return (shared.get(group_keyword) or [{}])[0].get(keyword) if value is None else value


def _rescale_values(recording: Recording, dataset: Any) -> None:
    """Apply the real-world value mapping, or else the modality rescale, and the padding value."""
    shared = (dataset.get("SharedFunctionalGroupsSequence") or [{}])[0]
    key = "RealWorldValueMappingSequence"
    mapping = (dataset.get(key) or shared.get(key) or [{}])[0]
    if mapping.get("RealWorldValueSlope") is not None:
        gain, offset = mapping.RealWorldValueSlope, mapping.get("RealWorldValueIntercept")
        code = (mapping.get("MeasurementUnitsCodeSequence") or [{}])[0].get("CodeValue", "")
    else:
        gain, offset, code = (
            _find_value(dataset, f"Rescale{name}", "PixelValueTransformationSequence")
            for name in ("Slope", "Intercept", "Type")
        )
    gain, offset = float(gain or 1), float(offset or 0)
    unit = _UCUM_UNITS.get(str(code)) or parse_unit(str(code))
    if unit is None and (gain, offset) == (1, 0):
        unit = recording.unit
    padding = dataset.get("PixelPaddingValue")
    invalid_values = [padding] if isinstance(padding, int) else []
    recording.frames, recording.unit = convert_to_celsius(
        recording.frames, unit, gain, offset, invalid_values
    )


def _read_times(dataset: Any, frame_count: int) -> tuple[np.ndarray | None, list[str]]:
    if frame_count > 1 and (steps := dataset.get("FrameTimeVector")):
        milliseconds = np.cumsum(np.array(steps, np.float64))
        if len(milliseconds) >= frame_count:
            return compute_frame_times(milliseconds[:frame_count] / 1000)
    interval = float(dataset.get("FrameTime") or 0) / 1000
    return (np.arange(frame_count) * interval if 0 < interval < math.inf else None), []


def _read_metadata(dataset: Any) -> dict[str, object]:
    moment = str(dataset.get("AcquisitionDateTime") or "") or "".join(
        str(dataset.get(f"Acquisition{part}") or "") for part in ("Date", "Time")
    )
    date_time = "{}{}:{}:{} {}:{}:{}".format(
        *(moment[start : start + 2] for start in range(0, 14, 2))
    )
    fraction = moment[15:].replace("+", "-").partition("-")[0]
    model = dataset.get("ManufacturerModelName")
    # DICONDE stores the component's ID in the patient's tag.
    part = build_metadata(part_id=str(dataset.get("PatientID") or ""))
    return parse_exif_fields(None, model, date_time, fraction, None) | part
