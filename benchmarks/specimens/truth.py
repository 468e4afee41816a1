"""Ground truth of a recording, and the physical criteria for a qualifying defect."""

from dataclasses import dataclass

import numpy as np

from benchmarks.specimens.camera import Capture
from benchmarks.specimens.panels import Panel
from undersight import Recording

MIN_FOURIER_NUMBER = 1.0
MIN_CONTRAST_TO_NOISE = 3.0
MIN_ASPECT_RATIO = 3.0
MIN_OBSERVABLE_FRACTION = 0.8
MIN_DEPTH_FRAME_COUNT = 12


@dataclass
class TrueDefect:
    id: int
    kind: str
    outline: str
    depth_mm: float
    diameter_mm: float  # of the circle of equal area
    diameter_px: float
    diffusivity: float  # mm²/s of the layers above it, in series
    contrast: float  # signed noise-free peak against the sound panel, divided by the noise
    fourier: float  # time recorded after the excitation began, divided by depth²/diffusivity
    observable_fraction: float = 1.0  # heated, unmasked pixels in the image over its true area

    @property
    def aspect_ratio(self) -> float:
        return self.diameter_mm / self.depth_mm

    @property
    def is_visible(self) -> bool:
        return (
            self.fourier >= MIN_FOURIER_NUMBER
            and abs(self.contrast) >= MIN_CONTRAST_TO_NOISE
            and self.observable_fraction >= MIN_OBSERVABLE_FRACTION
        )

    @property
    def is_qualifying(self) -> bool:
        return self.is_visible and self.aspect_ratio >= MIN_ASPECT_RATIO


@dataclass
class Truth:
    """``labels`` is (rows, columns): 0, or a defect's id. A negative contrast is a cold spot."""

    labels: np.ndarray
    defects: list[TrueDefect]
    diffusivity: float  # mm²/s: the single value for the panel that a user could look up
    thickness_mm: float  # nominal
    style: str
    material: str
    heating: str  # flash, pulse, periodic, transmission, cooling, solar or none
    times: np.ndarray  # seconds since the excitation began, also where the recording has none
    duration: float  # seconds of excitation
    noise: float  # K
    is_depth_measurable: bool = True
    roi: tuple[int, int, int, int] | None = None  # the part's box where it has a background
    faults: tuple[str, ...] = ()
    is_blind: bool = False  # the recording cannot support the verdict `none found`


def build_case(name: str, panel: Panel, capture: Capture) -> tuple[Recording, Truth]:
    """Return the recording, with times that start at 0, and its truth."""
    response, exposure = capture.response, capture.exposure
    pixel_labels = response.labels[capture.defect_mask]
    contrast_to_noise = capture.contrast / capture.noise[:, None]
    is_observable = capture.observable_mask[capture.defect_mask]
    defects = []
    for label, flaw in enumerate(panel.flaws, 1):
        selection = pixel_labels == label
        if not selection.any():
            continue
        contrast = contrast_to_noise[:, selection & is_observable]
        depth = panel.get_flaw_depth(flaw)
        diffusivity = panel.compute_diffusivity(flaw.top, flaw.voxel_mask)
        diameter_px = float(2 * np.sqrt(flaw.voxel_mask.sum() / np.pi) / panel.oversampling)
        observable_fraction = is_observable[selection].sum() / flaw.pixel_mask.sum()
        defects.append(
            TrueDefect(
                id=label,
                kind=flaw.kind,
                outline=flaw.outline,
                depth_mm=depth * 1e3,
                diameter_mm=diameter_px * panel.pixel_size * 1e3,
                diameter_px=diameter_px,
                diffusivity=diffusivity * 1e6,
                contrast=float(max(contrast.min(initial=0), contrast.max(initial=0), key=abs)),
                fourier=float(capture.times[-1] * diffusivity / depth**2),
                observable_fraction=float(min(observable_fraction, 1)),
            )
        )
    has_enough_frames = len(capture.frames) >= MIN_DEPTH_FRAME_COUNT
    truth = Truth(
        labels=response.labels,
        defects=defects,
        diffusivity=panel.compute_diffusivity(int(np.quantile(panel.flaw_layers, 0.25))) * 1e6,
        thickness_mm=panel.get_thickness() * 1e3,
        style=panel.style,
        material=panel.body.name,
        heating=exposure.heating,
        times=capture.times,
        duration=exposure.duration,
        noise=exposure.noise,
        is_depth_measurable=capture.has_times and has_enough_frames and not panel.is_back_heated,
        roi=response.roi,
    )
    times = capture.times - capture.times[0] if capture.has_times else None
    unit = "grey levels" if capture.frames.dtype == np.uint8 else "°C"
    return Recording(capture.frames, times, unit, panel.pixel_size * 1e3, source=name), truth
