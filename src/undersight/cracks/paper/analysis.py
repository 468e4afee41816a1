"""The tones of a photo, and seven image quality measures."""

import math
import os
from dataclasses import dataclass

import cv2
import numpy as np

from undersight.core.errors import InputError
from undersight.core.result import Figure, Row
from undersight.cracks.paper.pipeline import EdgePipelineStages, convert_to_rgb, segment
from undersight.cracks.paper.tones import ToneHistogram
from undersight.io.images import downscale_image, read_colour
from undersight.metrics import quality
from undersight.metrics.quality.brisque import INSTALL_INSTRUCTIONS
from undersight.metrics.quality.fidelity import MS_SSIM_MIN_SIDE_PX

MAX_SIDE_PX = 2048  # pixels per side, at which the quality is measured
_FIGURE_SIDE_PX = 720
_MIN_BINARY_FRACTION = (
    0.9  # of a mask's pixels lie at its ends; the rest allows for JPEG and soft rims
)
_MID_GREY = 127
_INTERPRETATIONS = {
    "MSE": "squared grey levels; lower is closer",
    "PSNR": "dB; higher is closer",
    "SNR": "dB; higher is closer",
    "MS-SSIM": "0 to 1; higher is closer",
    "BRISQUE": "0 to 100; lower is better",
    "NIQE": "lower is better; the scale is Undersight's own",
    "PIQE": "0 to 100; lower is better",
}


@dataclass(frozen=True, eq=False)
class ImageAnalysis:
    """A photo's tones and its seven measures by name, and both ready for a report."""

    tones: ToneHistogram
    measures: dict[str, float | None]
    tables: dict[str, list[Row]]
    figures: list[Figure]
    warnings: list[str]


def analyse(
    rgb: np.ndarray,
    reference: np.ndarray | str | os.PathLike[str] | None = None,
    brisque_model: str | os.PathLike[str] | None = None,
    *,
    stages: EdgePipelineStages | None = None,
) -> ImageAnalysis:
    """The histogram, CDF, tonal zones and quality of a uint8 photo, RGB or grey.

    BRISQUE, NIQE and PIQE judge the photo alone. What MSE, PSNR, SNR and MS-SSIM compare depends
    on ``reference``, an image of the photo's size or its path:

    - None: the pipeline's output with the masked photo, which is white wherever nothing is marked;
    - a mask of the true cracks: the pipeline's output with that, both black on white;
    - any other image: the photo with that.

    ``stages`` is the pipeline's run on this photo, where there has been one. The measures are
    those of "Multivariate Analysis of Concrete Image Using Thermography and Edge Detection", 4.2.

    Raises
    ------
    InputError : ``rgb`` is not a uint8 image, or ``reference`` has another size.

    >>> wall = np.random.default_rng(0).integers(50, 200, (200, 200, 3), np.uint8)
    >>> analyse(wall, reference=wall + 5).measures["MSE"]
    25.0
    """
    rgb = convert_to_rgb(rgb)
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    tones = ToneHistogram.from_image(grey)
    warnings = tones.list_warnings()
    comparison, image, target = _select_image_pair(rgb, grey, reference, stages)
    if max(grey.shape) > MAX_SIDE_PX:
        warnings.append(f"The image quality is that of a copy {MAX_SIDE_PX} pixels long.")
    grey, image, target = (downscale_image(array, MAX_SIDE_PX) for array in (grey, image, target))
    if (brisque_model := brisque_model or quality.find_brisque_model()) is None:
        warnings.append(f"{INSTALL_INSTRUCTIONS}.")

    paired = {
        "MSE": quality.mse(image, target),
        "PSNR": quality.psnr(image, target),
        "SNR": quality.snr(image, target),
        "MS-SSIM": quality.ms_ssim(image, target),
    }
    measures = paired | {
        "BRISQUE": quality.brisque(grey, brisque_model) if brisque_model else None,
        "NIQE": quality.niqe(grey),
        "PIQE": quality.piqe(grey),
    }
    unavailable_reasons = {"MS-SSIM": f"needs {MS_SSIM_MIN_SIDE_PX} pixels per side"}
    if not brisque_model:
        unavailable_reasons["BRISQUE"] = "its model is not installed"
    notes = [
        _describe_measure(
            name,
            value,
            comparison if name in paired else "the photo",
            unavailable_reasons.get(name),
        )
        for name, value in measures.items()
    ]
    # One column per measure, because their magnitudes differ. JSON has no infinity.
    finite = {name: x if x is None or math.isfinite(x) else None for name, x in measures.items()}
    reference_figure = Figure(
        "Image quality",
        "Reference",
        downscale_image(target, _FIGURE_SIDE_PX),
        f"Compared: {comparison}.",
    )
    tables: dict[str, list[Row]] = {
        "Image quality": [finite],
        "Reading the measures": notes,
        "Tonal zones": tones.zones(),
    }
    return ImageAnalysis(
        tones, measures, tables, [*tones.build_figures(), reference_figure], warnings
    )


def _describe_measure(
    name: str, value: float | None, subject: str, unavailable_reason: str | None
) -> dict[str, str]:
    interpretation = _INTERPRETATIONS[name]
    if value is None:
        interpretation = unavailable_reason or "the photo is too small or too blank"
    elif math.isinf(value):
        interpretation = (
            "infinite: the two are the same" if value > 0 else "the reference is all black"
        )
    return {"measure": name, "of": subject, "reading": interpretation}


def _select_image_pair(
    rgb: np.ndarray,
    grey: np.ndarray,
    reference: np.ndarray | str | os.PathLike[str] | None,
    stages: EdgePipelineStages | None,
) -> tuple[str, np.ndarray, np.ndarray]:
    """Return a description of the comparison, the image and its reference, as grey levels."""
    if reference is None:
        mask = (stages or segment(rgb)).mask
        masked = np.where(mask, grey, np.uint8(255))
        return "the pipeline's output against the masked photo", _render_mask(mask), masked
    reference_grey = _read_reference(reference)
    if reference_grey.shape != grey.shape:
        raise InputError(
            "reference: expected the photo's {1}×{0} pixels, but got {3}×{2}".format(
                *grey.shape, *reference_grey.shape
            )
        )
    if (cracks := _binarize_mask(reference_grey)) is None or _binarize_mask(grey) is not None:
        return "the photo against the reference", grey, reference_grey
    output = _render_mask((stages or segment(rgb)).mask)
    return "the pipeline's output against the given mask", output, _render_mask(cracks)


def _read_reference(reference: np.ndarray | str | os.PathLike[str]) -> np.ndarray:
    if not isinstance(reference, np.ndarray):
        reference = read_colour(reference).pixels
    if reference.dtype == bool:
        reference = reference.astype(np.uint8)
    return cv2.cvtColor(convert_to_rgb(reference, "reference"), cv2.COLOR_RGB2GRAY)


def _binarize_mask(grey: np.ndarray) -> np.ndarray | None:
    """Return the rarer tone of a black-and-white or 0/1 image; None for any other image."""
    fractions = ToneHistogram.from_image(grey).fractions
    if fractions[:8].sum() + fractions[-8:].sum() < _MIN_BINARY_FRACTION:
        return None
    is_light = grey > (_MID_GREY if grey.max() > _MID_GREY else 0)
    return is_light if is_light.mean() < 0.5 else ~is_light


def _render_mask(mask: np.ndarray) -> np.ndarray:
    return ~mask * np.uint8(255)
