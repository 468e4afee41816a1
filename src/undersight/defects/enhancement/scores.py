"""How well each map shows defects: the SNR of known defects, or else a heuristic."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from undersight.core.errors import InputError, LimitError
from undersight.core.limits import MAX_FINDINGS
from undersight.core.maps import Maps
from undersight.core.result import Finding, Result
from undersight.defects.neighbourhoods import Neighbourhood, build_finding
from undersight.defects.preprocessing.contrast import blur_image
from undersight.metrics.snr import snr
from undersight.transforms.sparsity import SparseMaps

MAX_DEFECTS = 1000


@dataclass(frozen=True)
class ProminenceParameters:
    """Parameters of `compute_prominence`.

    Attributes
    ----------
    thumbnail_pixel_count : maps are downscaled to this size.
    min_coverage : the fraction of a thumbnail pixel that must have values.
    band_sigmas : the band-pass in thumbnail pixels. Finer is noise, and broader is the lamp.
    quantiles : of the band-passed magnitude, for the background and for the peaks.
    min_relative_contrast : a background below this fraction of the map's level is rounding error.
    """

    thumbnail_pixel_count: int = 100 * 100
    min_coverage: float = 0.5
    band_sigmas: tuple[float, float] = (1.5, 8)
    quantiles: tuple[float, float] = (0.7, 0.98)
    min_relative_contrast: float = 1e-5


_PROMINENCE = ProminenceParameters()


def resolve_known_defects(
    mask: np.ndarray | Result, shape: tuple[int, ...], pixel_size: float | None
) -> tuple[np.ndarray, list[Finding]]:
    """Return the label image and the findings of a result, a label image or a binary mask.

    Raises InputError if ``mask`` does not have ``shape`` or holds invalid labels.
    """
    values = mask.labels if isinstance(mask, Result) else np.asarray(mask)
    if values.shape != shape:
        raise InputError(
            f"mask: expected {shape[1]}×{shape[0]} pixels like the frames, "
            f"but got {'×'.join(map(str, values.shape[::-1])) or type(mask).__name__}"
        )
    if values.dtype.kind not in "buif" or not np.isin(values, np.arange(MAX_FINDINGS + 1)).all():
        raise InputError(f"mask: values must be whole numbers from 0 to {MAX_FINDINGS}")
    if not isinstance(mask, Result) and len(np.unique(values[values > 0])) == 1:
        values = cv2.connectedComponents((values > 0).astype(np.uint8))[1]
    ids = np.unique(values[values > 0]).astype(int).tolist()
    if len(ids) > MAX_DEFECTS:
        raise LimitError(f"mask: {len(ids):,} defects, but the limit is {MAX_DEFECTS:,}")
    labels = values.astype(np.uint16)
    if isinstance(mask, Result):
        return labels, [replace(finding) for finding in mask.findings if finding.id in ids]
    return labels, [build_finding(labels, id_, "given", 1.0, pixel_size) for id_ in ids]


def compute_snr_by_map(maps: Maps, sites: list[Neighbourhood]) -> np.ndarray:
    """Return the (maps, defects) SNR, NaN where undefined. Sparse maps use their dense noise."""
    ratios = [
        snr(image[site.window], site.defect, site.sound, noise_image=noise[site.window])
        for image, noise in zip(maps.images, _get_dense_images(maps), strict=True)
        for site in sites
    ]
    return np.array(ratios, float).reshape(len(maps), len(sites))


def compute_prominence(maps: Maps) -> np.ndarray:
    """Return, for each map, the ratio of its band-passed peaks to its band-passed background."""
    scores = np.zeros(len(maps))
    for index, image in enumerate(_get_dense_images(maps)):
        is_finite = np.isfinite(image)
        scale_factor = min(1.0, (_PROMINENCE.thumbnail_pixel_count / image.size) ** 0.5)
        size = [max(1, round(length * scale_factor)) for length in image.shape[::-1]]
        total, coverage = (
            cv2.resize(values.astype(np.float32), size, interpolation=cv2.INTER_AREA)
            for values in (np.where(is_finite, image, 0), is_finite)
        )
        if (valid := coverage > _PROMINENCE.min_coverage).any():
            fine, broad = (
                blur_image(total, sigma)[valid] / blur_image(coverage, sigma)[valid]
                for sigma in _PROMINENCE.band_sigmas
            )
            background, peak = np.quantile(abs(fine - broad), _PROMINENCE.quantiles)
            if background > _PROMINENCE.min_relative_contrast * abs(broad).max():
                scores[index] = peak / background
    return scores


def _get_dense_images(maps: Maps) -> np.ndarray:
    return maps.dense if isinstance(maps, SparseMaps) and maps.dense is not None else maps.images
