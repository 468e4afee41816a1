"""Conversion of photos, TIFF pages and video frames to single-channel frames."""

from collections.abc import Mapping, Sequence

import numpy as np

from undersight.core.frames import Frames
from undersight.core.recording import Recording, Unit
from undersight.io.recordings.colour_bar import find_palette_with_colour_bar

PALETTE_SAMPLE_COUNT = 9


def sample_frame_indices(frame_count: int, max_count: int = PALETTE_SAMPLE_COUNT) -> list[int]:
    """Return up to ``max_count`` evenly spaced indices, including the first and the last."""
    return sorted({round(index) for index in np.linspace(0, frame_count - 1, max_count).tolist()})


class Greyscale:
    """Converts each image of one recording to a frame, with one palette chosen from ``samples``."""

    def __init__(self, samples: Sequence[np.ndarray]) -> None:
        colour_samples = [sample[..., :3] for sample in samples if _has_colour(sample)]
        self.palette = find_palette_with_colour_bar(colour_samples) if colour_samples else None
        self.dtype = np.result_type(*([np.float32] if colour_samples else samples))
        self.unit: Unit = "grey levels"
        if not colour_samples and self.dtype.itemsize > 1:
            self.unit = "unknown" if self.dtype.kind == "f" else "counts"

    def __call__(self, image: np.ndarray) -> np.ndarray:
        if image.ndim == 2:
            return image
        if self.palette is not None and image.shape[2] >= 3:
            return self.palette.grey_levels(image[..., :3])
        return image[..., 0]

    def build_recording(
        self, frames: Frames, times: np.ndarray | None, metadata: Mapping[str, object]
    ) -> Recording:
        """Return a recording of ``frames`` with the unit, palette name and palette warnings."""
        metadata = dict(metadata)
        if self.palette is not None and self.palette.colours is not None:
            metadata["palette"] = self.palette.name
            if self.palette.bar_box is not None:
                metadata["colour_bar"] = list(self.palette.bar_box)
        warnings = self.palette.warnings if self.palette else []
        return Recording(frames, times, self.unit, metadata=metadata, warnings=warnings)


def _has_colour(image: np.ndarray) -> bool:
    if image.ndim == 2 or image.shape[2] < 3:
        return False
    red, green, blue = (image[..., channel] for channel in range(3))
    return not (np.array_equal(red, green) and np.array_equal(red, blue))
