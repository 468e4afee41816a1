"""Estimate the translation between consecutive images by weighted least squares over tiles.

In each tile the second image is modelled as the first with a gain (possibly negative), a change of
blur, a smooth illumination term and a shift. Cooling blurs the image, which without the blur term
would be read as a shift. The tiles' residuals and their disagreement give the uncertainty.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

TILE_SIZE_PX = 16
SAMPLES_PER_SIDE = TILE_SIZE_PX // 2  # the smoothed tile is sampled at every second pixel
FILTER_MARGIN_PX = 5
WINDOW_SIZE_PX = TILE_SIZE_PX + 2 * FILTER_MARGIN_PX
SMOOTHING_SIGMA_PX = 1.2
# Energy of a filtered tile, and of its gradient along one axis, for white noise of variance 1.
NOISE_ENERGY, NOISE_GRADIENT_ENERGY = 7.7, 2.5
DEGREES_OF_FREEDOM = 10  # independent values in a smoothed tile, minus the fitted parameters


@dataclass(frozen=True)
class TileMatchingParameters:
    """Thresholds and weights of the least-squares fit."""

    max_tile_count: int = 160
    regions_per_side: int = 5  # errors along one boundary correlate, so they are pooled by region
    min_gradient_to_noise: float = 2.5  # ratio of energies below which a tile is unused
    min_residual_fraction: float = 0.003  # of a tile's energy; bounds its weight
    blur_penalty: float = 0.2  # fraction of the energy explained by blur that counts as residual
    max_standard_error_px: float = 0.15  # a less certain direction is unobservable
    min_eigenvalue_ratio: float = 0.03  # so is one this weak relative to the other direction
    collinear_variance: float = 0.25  # in regions², across a line that straddles two regions


PARAMETERS = TileMatchingParameters()


@dataclass
class PairShifts:
    """Shift estimates for several image pairs, as (row, column) in pixels.

    Attributes
    ----------
    shift : (pairs, 2); zero along an unobservable direction.
    covariance : (pairs, 2, 2) of the shift, due to noise.
    region_influence : (pairs, regions, 2) change of the shift due to each region's residual.
    nonrigid_change : (pairs,) the shift that would change the tiles as much as all other effects.
    dissimilarity : (pairs,) fraction of the tiles' energy that differs, noise and blur excluded.
    edge_diversity : (pairs,) 0 for one edge or spot; near 1 for scattered edges of all directions.
    """

    shift: np.ndarray
    covariance: np.ndarray
    region_influence: np.ndarray
    nonrigid_change: np.ndarray
    dissimilarity: np.ndarray
    edge_diversity: np.ndarray

    def set_pair(self, index: int, single_pair: "PairShifts") -> None:
        """Replace the entries at ``index`` by those of ``single_pair``."""
        for name, values in vars(single_pair).items():
            getattr(self, name)[index] = values[0]


def select_tiles(images: list[np.ndarray]) -> np.ndarray:
    """Return the (tiles, 2) corners of the windows with the most detail in any of the images."""
    import cv2

    max_corner = np.array(images[0].shape) - WINDOW_SIZE_PX
    counts = np.round(max_corner / TILE_SIZE_PX).astype(int) + 1
    grid = np.indices(counts).reshape(2, -1).T
    # Staggered along both axes, because a tile is insensitive to an edge along its own border.
    corners = ((grid + grid[:, ::-1] % 2 / 2) / (counts - 0.5) * max_corner).astype(int)
    if len(corners) <= PARAMETERS.max_tile_count:
        return corners
    scores = np.zeros(len(corners))
    for image in images:
        laplacian = np.abs(cv2.Laplacian(cv2.pyrDown(cv2.medianBlur(image, 3)), -1, ksize=3))
        local_mean = cv2.blur(laplacian, (TILE_SIZE_PX // 2, TILE_SIZE_PX // 2))
        detail = local_mean[*((corners + WINDOW_SIZE_PX // 2) // 2).T]
        scores = np.maximum(scores, detail / (detail.mean() + 1e-30))
    return corners[np.argsort(-scores, kind="stable")[: PARAMETERS.max_tile_count]]


def extract_windows(images: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """Return (images, tiles, size, size) windows. One that extends outside the frame is zero."""
    clipped = np.clip(corners, 0, np.array(images.shape[1:]) - WINDOW_SIZE_PX)
    all_windows = sliding_window_view(images, (1, WINDOW_SIZE_PX, WINDOW_SIZE_PX))[:, :, :, 0]
    windows = all_windows[np.arange(len(images))[:, None], *clipped.T]
    windows[:, (clipped != corners).any(axis=1)] = 0
    return windows


def compute_descriptors(windows: np.ndarray) -> np.ndarray:
    """Return (..., 4, samples): each tile's smoothed values, Laplacian and two gradients."""
    import cv2

    size, margin = WINDOW_SIZE_PX, FILTER_MARGIN_PX
    # The median removes dead pixels. It mixes adjacent windows only where the filters are zero.
    denoised: np.ndarray = cv2.medianBlur(windows.reshape(-1, size), 3).reshape(-1, size, size)
    denoised -= denoised[:, margin, margin, None, None].copy()
    filters, detrending = _build_filters()
    row_filtered = (denoised.reshape(-1, size) @ filters.T).reshape(len(denoised), size, -1)
    filtered = (filters @ row_filtered).reshape(-1, 3, SAMPLES_PER_SIDE, 3, SAMPLES_PER_SIDE)
    smoothed, laplacian = filtered[:, 0, :, 0], filtered[:, 2, :, 0] + filtered[:, 0, :, 2]
    terms = np.stack([smoothed, laplacian, filtered[:, 1, :, 0], filtered[:, 0, :, 1]], axis=1)
    return (terms.reshape(-1, SAMPLES_PER_SIDE**2) @ detrending).reshape(*windows.shape[:-2], 4, -1)


@cache
def _build_filters() -> tuple[np.ndarray, np.ndarray]:
    """Return a Gaussian with its two derivatives, and a projection that removes quadratics."""
    sigma, count = SMOOTHING_SIGMA_PX, SAMPLES_PER_SIDE
    x = (2 * np.arange(count)[:, None] + FILTER_MARGIN_PX + 0.5 - np.arange(WINDOW_SIZE_PX)) / sigma
    gaussian = np.exp(-x * x / 2) * (np.abs(x) * sigma < FILTER_MARGIN_PX)
    gaussian /= gaussian.sum(axis=1, keepdims=True)
    filters = np.concatenate([gaussian, -x * gaussian / sigma, (x * x - 1) * gaussian / sigma**2])
    y, x = np.mgrid[:count, :count].reshape(2, -1) / count
    basis = np.linalg.qr(np.stack([x**0, y, x, y * y, x * y, x * x], axis=1))[0]
    return filters.astype(np.float32), (np.eye(count**2) - basis @ basis.T).astype(np.float32)


def compute_energy(descriptors: np.ndarray) -> np.ndarray:
    """Return the sum of squares of each tile's smoothed values."""
    smoothed = descriptors[..., 0, :]
    return np.einsum("...i,...i->...", smoothed, smoothed).astype(float)


def estimate_shifts(
    descriptors: np.ndarray, noise_sigmas: np.ndarray, corners: np.ndarray
) -> PairShifts:
    """Estimate the shift, of up to about one pixel, from each image to the next.

    Parameters
    ----------
    descriptors : (images, tiles, 4, samples) from `compute_descriptors`.
    noise_sigmas : (images,) standard deviations of the pixel noise.
    corners : (tiles, 2) from `select_tiles`.

    Returns
    -------
    One entry per pair of consecutive images.
    """
    gram, noise, is_usable = _compute_gram_matrices(descriptors, noise_sigmas)
    without_gain = _eliminate_first_term(gram)
    reduced = _eliminate_first_term(without_gain)  # blur eliminated too
    blur_energy = gram[..., -1, -1] - reduced[..., -1, -1]
    residual = np.maximum(_eliminate_first_term(_eliminate_first_term(reduced))[..., 0, 0], 0)
    variance = residual + PARAMETERS.blur_penalty * blur_energy + noise * NOISE_ENERGY
    weights = np.where(is_usable, 1 / (variance + PARAMETERS.min_residual_fraction), 0)
    # Gradients of noise and of the static fixed pattern would bias the shift towards zero.
    hessians = reduced[..., :2, :2] - (noise * NOISE_GRADIENT_ENERGY / 3)[..., None, None] * np.eye(
        2
    )
    hessians *= weights[..., None, None]
    gradients = weights[..., None] * reduced[..., :2, 2]
    eigenvalues, axes = np.linalg.eigh(hessians.sum(axis=1))
    min_eigenvalue = 1 / (DEGREES_OF_FREEDOM * PARAMETERS.max_standard_error_px**2)
    is_observable = (
        eigenvalues > PARAMETERS.min_eigenvalue_ratio * eigenvalues[:, 1:] + min_eigenvalue
    )
    reciprocals = np.divide(1, eigenvalues, out=np.zeros_like(eigenvalues), where=is_observable)
    pseudoinverse = (axes * reciprocals[:, None]) @ axes.swapaxes(1, 2)
    shift = np.einsum("kij,kj->ki", pseudoinverse, gradients.sum(axis=1))

    smallest, largest = np.maximum(eigenvalues, [0, 1e-9]).T
    rigid_model = np.column_stack([np.zeros(len(shift)), shift, -np.ones(len(shift))])
    rigid_residual = np.einsum("ki,kpij,kj->kp", rigid_model, without_gain, rigid_model)
    nonrigid_energy = (weights * np.abs(rigid_residual)).sum(axis=1)
    membership = _assign_regions(corners)
    region_weights = np.maximum(np.einsum("kpii->kp", hessians), 0) @ membership.T
    residual_gradients = gradients - np.einsum("kpij,kj->kpi", hessians, shift)
    difference_energy = (reduced[..., -1, -1] - noise * NOISE_ENERGY).sum(axis=1)
    return PairShifts(
        shift=shift,
        covariance=pseudoinverse / DEGREES_OF_FREEDOM,
        region_influence=membership @ residual_gradients @ pseudoinverse,
        nonrigid_change=np.where(is_observable[:, 1], np.sqrt(nonrigid_energy / largest), 0),
        dissimilarity=difference_energy / np.maximum(is_usable.sum(axis=1), 1),
        edge_diversity=_compute_edge_diversity(smallest / largest, region_weights),
    )


def _assign_regions(corners: np.ndarray) -> np.ndarray:
    """Return the (regions, tiles) membership matrix."""
    count = PARAMETERS.regions_per_side
    cells = (corners - corners.min(axis=0)) * count // (np.ptp(corners, axis=0).max() + 1)
    return np.eye(count**2)[:, cells @ [count, 1]]


def _compute_edge_diversity(isotropy: np.ndarray, region_weights: np.ndarray) -> np.ndarray:
    """Return 0 for parallel edges or for few or collinear regions, and up to 1 otherwise."""
    fractions = region_weights / (region_weights.sum(axis=1, keepdims=True) + 1e-30)
    positions = np.indices((PARAMETERS.regions_per_side,) * 2).reshape(2, -1).T
    offsets = positions - (fractions @ positions)[:, None]
    minor, major = np.linalg.eigvalsh(np.einsum("kr,kri,krj->kij", fractions, offsets, offsets)).T
    axis_ratio = np.maximum(minor - PARAMETERS.collinear_variance, 0) / (major + 1e-9)
    evenness = np.maximum(1 - 2 * np.square(fractions).sum(axis=1), 0)
    return np.sqrt(np.minimum(isotropy, 2 * axis_ratio)) * evenness


def _compute_gram_matrices(
    descriptors: np.ndarray, noise_sigmas: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return, per pair and tile, a 5×5 Gram matrix, the noise variance and whether it has detail.

    The five vectors are the four mean descriptors of the two tiles and the tiles' difference, with
    both tiles normalised to unit energy.
    """
    energies = compute_energy(descriptors) + 1e-30
    variances = noise_sigmas[:, None] ** 2
    gradient_energy = np.einsum("...ji,...ji->...", descriptors[:, :, 2:], descriptors[:, :, 2:])
    min_energy = PARAMETERS.min_gradient_to_noise * 2 * NOISE_GRADIENT_ENERGY * variances
    has_detail = gradient_energy > min_energy
    is_usable = has_detail[:-1] & has_detail[1:]
    signs = np.sign(np.einsum("...i,...i->...", descriptors[:-1, :, 0], descriptors[1:, :, 0]))
    first = np.where(is_usable, 1 / np.sqrt(energies[:-1]), 0)
    second = np.where(is_usable, signs / np.sqrt(energies[1:]), 0)
    mixing = np.zeros((*is_usable.shape, 2, 5, 4), np.float32)
    mixing[..., :4, :] = np.stack([first, second], axis=-1)[..., None, None] * np.eye(4) / 2
    mixing[..., 0, 4, 0], mixing[..., 1, 4, 0] = first, -second
    vectors = mixing[:, :, 0] @ descriptors[:-1]
    vectors += mixing[:, :, 1] @ descriptors[1:]
    gram = (vectors @ vectors.swapaxes(2, 3).copy()).astype(float)
    noise = variances / energies
    return gram, np.where(is_usable, noise[:-1] + noise[1:], 0), is_usable


def _eliminate_first_term(gram: np.ndarray) -> np.ndarray:
    """Return the Schur complement: the Gram matrix after regressing out the first vector."""
    return gram[..., 1:, 1:] - gram[..., 1:, :1] * gram[..., :1, 1:] / (gram[..., :1, :1] + 1e-6)


def search_integer_shift(first: np.ndarray, second: np.ndarray, radius: int) -> np.ndarray:
    """Return the even (row, column) shift within ``radius`` that best aligns edge orientations."""
    import cv2

    size = [cv2.getOptimalDFTSize((length + radius) // 2 + 2) for length in first.shape]
    spectra = []
    for image in (first, second):
        halved = cv2.pyrDown(cv2.medianBlur(image, 3))
        gradient = cv2.Scharr(halved, -1, 1, 0) + np.complex64(1j) * cv2.Scharr(halved, -1, 0, 1)
        gradient = gradient[1:-1, 1:-1] - gradient.mean()
        magnitude = np.abs(gradient)
        # Squaring doubles the angle, which makes the orientation invariant to contrast inversion.
        orientation = np.square(gradient / (magnitude + 2 * magnitude.mean() + 1e-30))
        channels = orientation.view(np.float32).reshape(*orientation.shape, 2)
        orientation -= cv2.blur(channels, (15, 15)).view(np.complex64)[..., 0]
        spectra.append(np.fft.fft2(orientation, size))
    lags = np.arange(-(radius // 2), radius // 2 + 1)
    correlation = np.fft.ifft2(spectra[1] * spectra[0].conj()).real[np.ix_(lags, lags)]
    return 2 * lags[list(np.unravel_index(correlation.argmax(), correlation.shape))]
