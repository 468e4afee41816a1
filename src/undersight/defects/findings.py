"""Measure each indication: its outline, depth and SNR, and its curve beside sound material."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from undersight.core.limits import MAX_FINDINGS
from undersight.core.result import Curves, Finding
from undersight.defects.analysis import PartSpecification, RecordingAnalysis
from undersight.defects.depth import DepthEstimate, estimate_depth
from undersight.defects.detectors import classes
from undersight.defects.fusion import FusedCandidate
from undersight.defects.neighbourhoods import Neighbourhood, build_finding, find_neighbourhoods
from undersight.defects.report_maps import CONTRAST_PREFIX, PATTERN_MAP
from undersight.defects.results import FindingDetails
from undersight.defects.wall import PARAMETERS as WALL_PARAMETERS
from undersight.metrics.snr import snr

MIN_VISIBLE_FRACTION = 0.3  # of a candidate, that more confident ones leave uncovered
MAX_FASTENER_ASPECT = 1.6
MAX_FASTENER_AREA_FRACTION = 0.01  # of the frame


def rasterize_findings(
    fused: Sequence[FusedCandidate], is_valid: np.ndarray
) -> tuple[np.ndarray, list[FusedCandidate]]:
    """Return the label image and its indications: defects first, each kind in reading order."""
    labels = np.zeros(is_valid.shape, np.uint16)
    kept = []
    for item in sorted(fused, key=lambda f: (not f.candidate.is_defect, -f.candidate.score))[
        :MAX_FINDINGS
    ]:
        window, mask = item.candidate.window, item.candidate.mask
        is_free = mask & is_valid[window] & (labels[window] == 0)
        if is_free.sum() >= MIN_VISIBLE_FRACTION * mask.sum():
            kept.append(item)
            labels[window][is_free] = len(kept)
    keys = [
        (not item.candidate.is_defect, *(part.start for part in item.candidate.window))
        for item in kept
    ]
    order = sorted(range(len(kept)), key=keys.__getitem__)
    renumbered = np.zeros(len(kept) + 1, np.uint16)
    renumbered[np.array(order, int) + 1] = np.arange(1, len(kept) + 1)
    return renumbered[labels], [kept[index] for index in order]


def build_findings(
    fused: Sequence[FusedCandidate],
    labels: np.ndarray,
    is_valid: np.ndarray,
    part: PartSpecification,
) -> tuple[list[Finding], list[dict[str, float]]]:
    """Return the findings, and each one's SNR in the maps of the recording that shows it best."""
    findings = [
        build_finding(
            labels,
            number,
            item.candidate.label,
            round(item.candidate.score, 3),
            item.analyses[0].recording.pixel_size,
        )
        for number, item in enumerate(fused, 1)
    ]
    snrs = []
    for item, finding, neighbourhood in zip(
        fused, findings, find_neighbourhoods(labels, findings), strict=True
    ):
        analysis = item.analyses[0]
        is_at_surface = finding.label in (
            classes.CLASSES[classes.SURFACE],
            classes.CLASSES[classes.SURFACE_MARK],
        )
        neighbourhood.sound &= is_valid[neighbourhood.window]
        snrs.append(
            {
                name: snr(image[neighbourhood.window], neighbourhood.defect, neighbourhood.sound)
                or 0.0
                for name, image in zip(analysis.maps.names, analysis.maps.images, strict=True)
                if is_at_surface or name != PATTERN_MAP
            }
        )
        depth = estimate_depth(item.candidate.log_time, part.diffusivity)
        if is_at_surface:
            depth = DepthEstimate(0.0, 0.0, 0.0) if part.diffusivity else DepthEstimate()
        details = FindingDetails(
            depth_low_mm=depth.low_mm,
            depth_high_mm=depth.high_mm,
            characteristic_time_s=depth.characteristic_time_s,
            contrast=_classify_contrast(analysis, neighbourhood),
        )
        if finding.label == classes.CLASSES[classes.STRUCTURE]:
            depth = _describe_structure(item, finding, neighbourhood, part, depth, details)
        elif part.thickness_mm and depth.depth_mm is not None and not is_at_surface:
            details["remaining_wall_mm"] = depth.depth_mm
            details["wall_loss_percent"] = round(
                100 * max(1 - depth.depth_mm / part.thickness_mm, 0), 1
            )
        finding.depth_mm, finding.details = depth.depth_mm, dict(details)
        finding.snr = round(max(snrs[-1].values()), 2) or None
        finding.curves = _build_curves(analysis, neighbourhood)
    return findings, snrs


def _describe_structure(
    item: FusedCandidate,
    finding: Finding,
    neighbourhood: Neighbourhood,
    part: PartSpecification,
    depth: DepthEstimate,
    details: FindingDetails,
) -> DepthEstimate:
    """Add the depth beside a structure to ``details``, and return its own if it was reached."""
    analysis, prediction = item.analyses[0], item.analyses[0].prediction
    max_time = WALL_PARAMETERS.max_relative_time * analysis.binned.duration
    details["adjacent_depth_mm"] = None
    if prediction and part.diffusivity and analysis.has_time_scale and neighbourhood.sound.any():
        time = math.exp(np.median(prediction.log_time[neighbourhood.window][neighbourhood.sound]))
        details["adjacent_depth_mm"] = (
            part.diffusivity.compute_depth(time) if time < max_time else None
        )
    x0, y0, x1, y1 = finding.box
    is_compact = max(x1 - x0, y1 - y0) <= MAX_FASTENER_ASPECT * min(x1 - x0, y1 - y0)
    is_fastener = (
        is_compact and finding.area_px < MAX_FASTENER_AREA_FRACTION * analysis.is_examined.size
    )
    details["is_thickness_step"] = not is_fastener
    if (depth.characteristic_time_s or 0) < max_time and not is_fastener:
        return depth
    details["depth_low_mm"] = details["depth_high_mm"] = details["characteristic_time_s"] = None
    return DepthEstimate()


def translate_finding(finding: Finding, x_offset: int, y_offset: int) -> Finding:
    """Return a finding within a region in the pixels of the whole frame."""
    x0, y0, x1, y1 = finding.box
    box = (x0 + x_offset, y0 + y_offset, x1 + x_offset, y1 + y_offset)
    outline = [(x + x_offset, y + y_offset) for x, y in finding.outline]
    return replace(finding, box=box, outline=outline)


def _classify_contrast(analysis: RecordingAnalysis, neighbourhood: Neighbourhood) -> str | None:
    """Return whether the indication holds heat back or draws it away, when that first shows."""
    if not neighbourhood.sound.any():
        return None
    pairs = zip(analysis.maps.names, analysis.maps.images, strict=True)
    maps = np.array(
        [image[neighbourhood.window] for name, image in pairs if name.startswith(CONTRAST_PREFIX)]
    )
    differences = maps[:, neighbourhood.defect].mean(axis=1) - maps[:, neighbourhood.sound].mean(
        axis=1
    )
    is_warmer = differences[np.argmax(np.abs(differences) >= np.abs(differences).max() / 3)] > 0
    # In transmission, what holds heat back keeps it from the camera's side.
    return "hot" if is_warmer != (analysis.excitation == "transmission") else "cold"


def _build_curves(analysis: RecordingAnalysis, neighbourhood: Neighbourhood) -> Curves:
    binned, recording = analysis.binned, analysis.recording
    images = binned.heating.sign * binned.images[: binned.time_bin_count, *neighbourhood.window]
    regions = {"defect": neighbourhood.defect, "sound surroundings": neighbourhood.sound}
    quantity = "Level" if binned.baseline is None else "Rise"
    origin = "heating began" if binned.heating.found else "the start"
    return Curves(
        x=binned.elapsed[: len(images)].tolist(),
        lines={
            name: images[:, mask].mean(axis=1).tolist()
            for name, mask in regions.items()
            if mask.any()
        },
        x_label=f"Time since {origin} ({'frames' if recording.times is None else 's'})",
        y_label=quantity if recording.unit == "unknown" else f"{quantity} ({recording.unit})",
    )
