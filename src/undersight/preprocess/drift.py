"""Estimate and remove small translations of the camera."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from undersight.core.errors import InputError
from undersight.core.frames import Frames
from undersight.core.parallel import limit_blas_threads, map_in_threads
from undersight.core.recording import to_frames
from undersight.preprocess.sensor_pattern import (
    clean_images,
    compute_downscale_factor,
    estimate_contour_step,
)
from undersight.preprocess.tile_matching import (
    NOISE_ENERGY,
    WINDOW_SIZE_PX,
    PairShifts,
    compute_descriptors,
    compute_energy,
    estimate_shifts,
    extract_windows,
    search_integer_shift,
    select_tiles,
)

CHUNK_PIXEL_COUNT = 2**17
# Rows give the four taps of Keys' cubic convolution as polynomials in (t³, t², t, 1).
_KEYS_KERNEL = np.array([[-1, 2, -1, 0], [3, -5, 0, 2], [-3, 4, 1, 0], [1, -1, 0, 0]]) / 2


@dataclass(frozen=True)
class DriftParameters:
    """Thresholds of the drift estimate. Pixels are those of the downscaled images."""

    search_radius_px: int = 16  # between consecutive images
    # Contours of a coarse quantiser move as the surface cools. This noise floor masks them.
    noise_per_contour_step: float = 0.5
    contour_sample_count: int = 12  # images, denser at the start where time bins are single frames
    # Significance test
    min_shift_px: float = 0.3  # a smaller shift does not justify the interpolation blur
    min_z_score: float = 3.0
    min_rigidity_ratio: float = 6.0  # shift / non-rigid change above which edge diversity is moot
    max_interval_endpoints: int = 64
    # Iterative alignment
    max_linear_shift_px: float = 1.0  # range of the linearised estimate
    max_linear_dissimilarity: float = 0.3  # above it, images are over 1 to 2 px apart
    max_iterations: int = 7
    max_step_px: int = 3
    convergence_px: float = 0.7
    min_search_dissimilarity: float = 0.1  # above it, the whole search radius is tried
    min_search_edge_diversity: float = 0.2
    max_dissimilarity: float = 0.6  # above it, the images share no pattern
    # An insignificant offset within these limits means aligned, and not unrelated
    max_aligned_offset_px: float = 1.0
    min_aligned_edge_diversity: float = 0.1
    max_featureless_energy_ratio: float = 3.0  # tile energy / noise energy of a blank image


PARAMETERS = DriftParameters()


def find_drift(images: Any, noise: float | np.ndarray | None = None) -> np.ndarray:
    """Estimate the scene's translation in each image, relative to the first.

    Each image is compared with the previous one, up to 16 pixels away, and keeps the previous
    shift if it has too little detail.

    Parameters
    ----------
    images : (n, rows, columns), in order of time.
    noise : the noise's standard deviation, one value or one per image. It is also estimated from
        the images, and the larger value is used.

    Returns
    -------
    (n, 2) shifts as (row, column) in pixels, positive down and right. All are exactly zero unless
    the motion is statistically significant.

    Raises
    ------
    InputError
        If ``images`` are not frames or ``noise`` has the wrong shape.

    >>> scene = np.kron(np.random.default_rng(0).random((12, 12)), np.ones((8, 8)))
    >>> images = [gain * np.roll(scene, k, axis=1) for k, gain in enumerate([3, 2, -1])]
    >>> find_drift(images).round(1) + 0
    array([[0., 0.],
           [0., 1.],
           [0., 2.]])
    """
    images = to_frames(images)
    image_count = len(images)
    min_noise = np.asarray(0.0 if noise is None else noise)
    if min_noise.shape not in ((), (image_count,)):
        raise InputError(
            f"noise: expected a scalar or shape ({image_count},), but got shape {min_noise.shape}"
        )
    if image_count < 2 or min(images.shape[1:]) < WINDOW_SIZE_PX:
        return np.zeros((image_count, 2))
    with limit_blas_threads():
        pairs = _estimate_pair_shifts(images, np.broadcast_to(min_noise, image_count))
        if not _is_motion_significant(pairs):
            return np.zeros((image_count, 2))
    return compute_downscale_factor(images.shape) * _compute_prefix_sums(pairs.shift)


def find_offset(image: np.ndarray, reference: np.ndarray) -> tuple[float, float] | None:
    """Estimate the translation of the scene in ``image`` relative to ``reference``.

    The contrast of the two may differ. The search radius is a quarter of the shorter side.

    Parameters
    ----------
    image, reference : (rows, columns) images of one object.

    Returns
    -------
    (rows, columns) in pixels; exactly (0, 0) if the offset is not significant; None if the images
    share no pattern.

    Raises
    ------
    InputError
        If the images are not two-dimensional or differ in shape.

    >>> scene = np.kron(np.random.default_rng(0).random((12, 12)), np.ones((8, 8)))
    >>> np.round(find_offset(-np.roll(scene, (7, -15), axis=(0, 1)), scene), 1)
    array([  7., -15.])
    """
    if np.ndim(image) != 2 or np.shape(image) != np.shape(reference):
        raise InputError(
            "image and reference must be 2-D arrays of one size, "
            f"but have shapes {np.shape(image)} and {np.shape(reference)}"
        )
    if min(image.shape) < WINDOW_SIZE_PX:
        return None
    images, noise_sigmas = clean_images(np.stack([reference, image]))
    with limit_blas_threads():
        pair = _align_pair(
            images, noise_sigmas, select_tiles([images[0]]), min(images.shape[1:]) // 4
        )
    if not pair.covariance.any():
        return None
    rows, columns = (compute_downscale_factor(image.shape) * pair.shift[0]).tolist()
    if _is_motion_significant(pair):
        return rows, columns
    is_aligned = (
        np.hypot(rows, columns) < PARAMETERS.max_aligned_offset_px
        and pair.edge_diversity[0] > PARAMETERS.min_aligned_edge_diversity
    )
    return (0.0, 0.0) if is_aligned else None


def remove_drift(images: Any, shifts: Any) -> np.ndarray:
    """Translate images back by their shifts, with cubic interpolation and replicated borders.

    Parameters
    ----------
    images : (n, rows, columns).
    shifts : (n, 2) from `find_drift`.

    Returns
    -------
    The float32 images. An image with zero shift keeps its values, and float32 input is not copied
    if all shifts are zero.

    Raises
    ------
    InputError
        If ``shifts`` has the wrong shape or a non-finite value.

    >>> remove_drift([[[0, 0, 5, 0]]], [(0, 1)])
    array([[[0., 5., 0., 0.]]], dtype=float32)
    """
    images, shifts = to_frames(images), np.asarray(shifts, float)
    if shifts.shape != (len(images), 2) or not np.isfinite(shifts).all():
        raise InputError(
            f"shifts: expected finite numbers of shape ({len(images)}, 2), but got {shifts.shape}"
        )
    if not shifts.any():
        return np.asarray(images, np.float32)
    stabilised = np.empty(images.shape, np.float32)
    for index, image in enumerate(images):
        stabilised[index] = _resample_image(np.asarray(image, np.float32), shifts[index])
    return stabilised


def _resample_image(image: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """Sample the image at each pixel's position plus ``shift``, by Keys' cubic convolution."""
    import cv2

    integer_shift = np.floor(shift)
    kernel_y, kernel_x = (
        _KEYS_KERNEL @ [t**3, t**2, t, 1] if t else np.ones(1) for t in shift - integer_shift
    )
    anchor, border = (len(kernel_x) // 4, len(kernel_y) // 4), cv2.BORDER_REPLICATE
    image = cv2.sepFilter2D(image, -1, kernel_x, kernel_y, anchor=anchor, borderType=border)
    matrix = np.array([[1, 0, -integer_shift[1]], [0, 1, -integer_shift[0]]])
    return cv2.warpAffine(
        image, matrix, image.shape[::-1], flags=cv2.INTER_NEAREST, borderMode=border
    )


def _estimate_pair_shifts(images: Frames, min_noise: np.ndarray) -> PairShifts:
    """Return the shift from each image to the next, in downscaled pixels."""
    count = len(images)
    samples, _ = clean_images(images[[count // 10, count // 2, count * 9 // 10]])
    factor, corners = compute_downscale_factor(images.shape), select_tiles(list(samples))
    fixed_pattern = _find_fixed_pattern(images[0], images[count // 2], corners)
    indices = np.unique(np.geomspace(1, count, PARAMETERS.contour_sample_count).astype(int)) - 1
    contour_step = max(estimate_contour_step(images[index]) for index in indices.tolist())
    noise_floor = np.fmax(min_noise / factor, PARAMETERS.noise_per_contour_step * contour_step)
    chunk_length = max(1, CHUNK_PIXEL_COUNT // samples[0].size)

    def load_chunk(start: int, length: int) -> tuple[np.ndarray, np.ndarray]:
        chunk = images[start : start + length]
        with np.errstate(invalid="ignore"):
            chunk, sigmas = clean_images(chunk if fixed_pattern is None else chunk - fixed_pattern)
        return chunk, np.fmax(sigmas, noise_floor[start : start + length])

    def describe_chunk(start: int) -> tuple[np.ndarray, np.ndarray]:
        chunk, sigmas = load_chunk(start, chunk_length)
        return compute_descriptors(extract_windows(chunk, corners)), sigmas

    def realign_pair(index: int) -> PairShifts:
        return _align_pair(*load_chunk(index, 2), corners, PARAMETERS.search_radius_px)

    chunks = map_in_threads(describe_chunk, range(0, count, chunk_length))
    descriptors, noise_sigmas = (np.concatenate(parts) for parts in zip(*chunks, strict=True))
    pairs = estimate_shifts(descriptors, noise_sigmas, corners)
    distant_indices = np.flatnonzero(
        (np.abs(pairs.shift).max(axis=1) > PARAMETERS.max_linear_shift_px)
        | (pairs.dissimilarity > PARAMETERS.max_linear_dissimilarity)
    )
    realigned = map_in_threads(realign_pair, distant_indices)
    for index, pair in zip(distant_indices, realigned, strict=True):
        pairs.set_pair(index, pair)
    return pairs


def _find_fixed_pattern(
    first: np.ndarray, later: np.ndarray, corners: np.ndarray
) -> np.ndarray | None:
    """Return the first image if it shows only fixed-pattern noise, which biases shifts to zero."""
    first = first.astype(np.float32)
    with np.errstate(invalid="ignore"):
        images, sigmas = clean_images(np.stack([first, later, later - first]))
    first_sigma, later_sigma, difference_sigma = sigmas
    energy = compute_energy(compute_descriptors(extract_windows(images[:1], corners))).mean()
    max_energy = PARAMETERS.max_featureless_energy_ratio * NOISE_ENERGY * first_sigma**2
    return first if difference_sigma < later_sigma and energy < max_energy else None


def _align_pair(
    images: np.ndarray, noise_sigmas: np.ndarray, corners: np.ndarray, radius: int
) -> PairShifts:
    """Estimate the integer and then the sub-pixel shift. All fields are zero if no shift fits."""

    def refine_shift(offset: np.ndarray) -> PairShifts:
        for _ in range(PARAMETERS.max_iterations):
            windows = [
                extract_windows(images[:1], corners),
                extract_windows(images[1:], corners + offset),
            ]
            pair = estimate_shifts(
                compute_descriptors(np.concatenate(windows)), noise_sigmas, corners
            )
            remainder = pair.shift[0].copy()
            pair.shift += offset
            if np.abs(remainder).max() < PARAMETERS.convergence_px:
                break
            step = np.clip(remainder.round(), -PARAMETERS.max_step_px, PARAMETERS.max_step_px)
            offset = offset + step.astype(int)
        return pair

    best = refine_shift(np.zeros(2, int))
    if best.dissimilarity[0] > PARAMETERS.min_search_dissimilarity:
        candidate = refine_shift(search_integer_shift(images[0], images[1], radius))
        # Along a single edge or in a periodic pattern, some distant offset always fits as well.
        is_diverse = candidate.edge_diversity[0] > PARAMETERS.min_search_edge_diversity
        if is_diverse and candidate.dissimilarity[0] < best.dissimilarity[0] / 2:
            best = candidate
    if best.dissimilarity[0] > PARAMETERS.max_dissimilarity:
        return PairShifts(*(np.zeros_like(values) for values in vars(best).values()))
    return best


def _is_motion_significant(pairs: PairShifts) -> bool:
    """Test whether the scene moved over some interval by more than diffusion can explain.

    Lateral diffusion displaces the apparent boundary between two materials, at times by pixels.
    It also deforms the boundary, and boundaries of other orientations disagree. So the motion must
    either be rigid or be consistent across diverse edges.
    """
    positions = np.linspace(0, len(pairs.shift), PARAMETERS.max_interval_endpoints)
    endpoints = np.unique(positions.round().astype(int))
    start, stop = (endpoints[indices] for indices in np.triu_indices(len(endpoints), 1))
    displacement = np.diff(_compute_prefix_sums(pairs.shift)[[start, stop]], axis=0)[0]
    distance = np.hypot(*displacement.T)
    is_large = distance > PARAMETERS.min_shift_px
    start, stop, distance = start[is_large], stop[is_large], distance[is_large]
    direction = displacement[is_large] / distance[:, None]

    def sum_intervals(values: np.ndarray) -> np.ndarray:
        prefix_sums = _compute_prefix_sums(values)
        return prefix_sums[stop] - prefix_sums[start]

    # A region's influence is summed over time before squaring: diffusion biases every step equally.
    influence = sum_intervals(pairs.region_influence) @ direction[..., None]
    model_variance = np.square(influence).sum(axis=(1, 2))
    noise_variance = np.einsum(
        "si,sij,sj->s", direction, sum_intervals(pairs.covariance), direction
    )
    z_scores = distance / np.sqrt(model_variance + np.abs(noise_variance) + 1e-6)
    step_lengths = np.hypot(*pairs.shift.T)
    diversity = sum_intervals(step_lengths * pairs.edge_diversity) / sum_intervals(step_lengths)
    is_rigid = distance > PARAMETERS.min_rigidity_ratio * sum_intervals(pairs.nonrigid_change)
    return bool((z_scores * np.where(is_rigid, 1, diversity) > PARAMETERS.min_z_score).any())


def _compute_prefix_sums(values: np.ndarray) -> np.ndarray:
    return np.concatenate([np.zeros_like(values[:1]), np.cumsum(values, axis=0)])
