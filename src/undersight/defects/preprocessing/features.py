"""The network's inputs, from which units, frame rate and lamp power have dropped out.

Every per-pixel feature is a linear combination of a few source images. This module estimates the
combinations from a sample of pixels, and the network applies them, tile by tile. It runs on NumPy
for inference and on torch for training, with a batch axis first. A change needs a new
``FEATURES_VERSION`` and a retrained detector.
"""

from typing import Any, NamedTuple

from array_api_compat import array_namespace, device

from undersight.defects.preprocessing.slots import BIN_COUNT, SLOT_COUNT

Array = Any  # of NumPy, or of torch on any device

FEATURES_VERSION = 2
# The mixing matrix has one block of SLOT_COUNT rows per group, then the rows of the extras.
GROUPS = ("standardized", "detrended", "whitened", "residual", "relative", "rise")
EXTRAS = ("pattern", "pattern_detail", "baseline", "valid")
CONTEXT_LENGTH = 8 * SLOT_COUNT + 3
RELATIVE_CONTRAST_UNIT = 0.03  # of the rise

_BLUR_SIGMAS_PX = (1, 2, 4, 8, 16)
_DIRECTIONAL_SIGMAS_PX = (2, 8)
_TREND_DEGREE = 3
_EARLY_INFORMATION_FRACTION = 0.12
_MIN_EIGENVALUE = 1e-5  # of standardized images: no camera resolves less
_MIN_SPREAD = 2e-3  # likewise


class SlotImages(NamedTuple):
    """A batch of recordings, reduced to their time slots.

    Attributes
    ----------
    images : float32 (batch, SLOT_COUNT, rows, columns), less the baseline where there is one.
    baseline : (batch, 1, rows, columns), the mean pre-excitation frame; zero where there is none.
    is_valid : (batch, 1, rows, columns). Other pixels take no part in any statistic.
    sample_indices : (batch, samples), flat indices of valid pixels that represent the frame.
    counts, times : (batch, SLOT_COUNT), as in `TimeSlots`.
    has_baseline, is_rescaled : (batch,); the latter if each frame was scaled on its own.
    """

    images: Array
    baseline: Array
    is_valid: Array
    sample_indices: Array
    counts: Array
    times: Array
    has_baseline: Array
    is_rescaled: Array


def build_blur_matrix(like: Array, axis: int, sigma: float) -> Array:
    """Return the Gaussian filter along ``axis`` of ``like`` as a matrix whose rows sum to 1."""
    xp = array_namespace(like)
    positions = xp.arange(like.shape[axis], dtype=xp.float32, device=device(like))
    squared = ((positions[:, None] - positions) / sigma) ** 2
    kernel = xp.exp(-xp.clip(squared, max=40.0) / 2)  # the limit avoids subnormal numbers
    return kernel / xp.sum(kernel, axis=1, keepdims=True)


def _compute_median(samples: Array) -> Array:
    middle = samples.shape[-1] // 2
    return array_namespace(samples).sort(samples, axis=-1, stable=False)[..., middle : middle + 1]


def _sample_pixels(images: Array, indices: Array) -> Array:
    xp = array_namespace(images)
    flat = xp.reshape(images, (*images.shape[:2], -1))
    indices = xp.broadcast_to(indices[:, None] % flat.shape[2], (*flat.shape[:2], indices.shape[1]))
    return xp.take_along_axis(flat, indices, axis=2)


def _estimate_noise(images: Array, indices: Array) -> Array:
    """Return each image's noise sigma, from a mixed difference that is blind to stripes."""
    xp, row_offset = array_namespace(images), 2 * images.shape[3]
    a, b, c, d = (_sample_pixels(images, indices + k) for k in (0, 2, row_offset, row_offset + 2))
    return _compute_median(xp.abs(a - b - c + d)) / 1.349


def _compute_whitening(samples: Array) -> tuple[Array, Array, Array]:
    """Return the whitening matrix along time, the mean, and weights that discount outliers.

    Whitening removes whatever most pixels share, such as the lamp and the surface pattern.
    """
    xp = array_namespace(samples)
    weights = xp.ones_like(samples[:, :1])
    for _ in range(3):
        total = xp.sum(weights, axis=2, keepdims=True)
        mean = xp.sum(samples * weights, axis=2, keepdims=True) / total
        centred = samples - mean
        values, vectors = xp.linalg.eigh((centred * weights) @ centred.mT / total)
        gains = (xp.clip(values, min=0.0) + _MIN_EIGENVALUE) ** -0.5
        whitening = (vectors * gains[:, None]) @ vectors.mT
        distance = xp.sum((whitening @ centred) ** 2, axis=1, keepdims=True)
        weights = 1 / (1 + (distance / (2 * _compute_median(distance) + 1e-9)) ** 2)
    return whitening, mean, weights


def _build_trends(valid: Array) -> list[Array]:
    """Return the monomials of row and column; the first is the constant."""
    xp = array_namespace(valid)
    y, x = (xp.linspace(-1, 1, n, dtype=xp.float32, device=device(valid)) for n in valid.shape[2:])
    degrees = range(_TREND_DEGREE + 1)
    return [valid * (y[:, None] ** m * x**n) for m in degrees for n in degrees[: len(degrees) - m]]


def _blur_pattern(pattern: Array, valid: Array) -> list[Array]:
    """Return blurs of the valid pixels: isotropic ones, then some along one axis only.

    In a sound plate a later image is the earliest one blurred, also where heat flows faster along
    the fibres.
    """
    xp = array_namespace(pattern)
    pair = xp.concat([pattern, valid], axis=1)
    isotropic, directional = [], []
    for sigma in _BLUR_SIGMAS_PX:
        along_rows, along_columns = (build_blur_matrix(pair, axis, sigma) for axis in (2, 3))
        vertical = along_rows @ pair
        isotropic.append(vertical @ along_columns.mT)
        if sigma in _DIRECTIONAL_SIGMAS_PX:
            directional += [vertical, pair @ along_columns.mT]
    return [blur[:, :1] * valid / (blur[:, 1:] + 1e-6) for blur in isotropic + directional]


def _fit_basis(basis: Array, samples: Array, weights: Array) -> Array:
    """Return the weighted ridge regression of each row of ``samples`` on the rows of ``basis``."""
    xp = array_namespace(basis)
    weighted = basis * (weights / xp.sum(weights, axis=2, keepdims=True))
    ridge = 1e-5 * xp.eye(basis.shape[1], dtype=basis.dtype, device=device(basis))
    return (xp.linalg.inv(weighted @ basis.mT + ridge) @ (weighted @ samples.mT)).mT


def _weigh_early_slots(information: Array) -> Array:
    """Return 1 for the earliest bins that hold a little of the information, and for in-phase."""
    xp = array_namespace(information)
    index = xp.arange(SLOT_COUNT, device=device(information))[:, None]
    cumulative = xp.cumulative_sum(information * (index < BIN_COUNT), axis=1)
    # The bins before the switch-off of a long pulse would otherwise hold nearly all of it.
    reference = xp.minimum(
        _EARLY_INFORMATION_FRACTION * cumulative[:, -1:],
        xp.max(information, axis=1, keepdims=True) * 0.1,
    )
    is_early = (cumulative - information <= reference) & (index < BIN_COUNT)
    return xp.astype(is_early | (index == BIN_COUNT), information.dtype)


def _build_selection(is_used: Array) -> Array:
    """Return a matrix that repeats the previous used bin in each empty one, or else the first."""
    xp = array_namespace(is_used)
    index = xp.arange(SLOT_COUNT, device=device(is_used))
    is_bin = index < BIN_COUNT
    rank = xp.cumulative_sum(xp.astype(is_used[..., 0], xp.int64), axis=1)
    is_source = (xp.clip(rank, min=1)[:, :, None] == rank[:, None]) & is_used.mT
    return xp.astype(is_source & (is_bin[:, None] == is_bin), xp.float64)


def compute_features(slots: SlotImages) -> dict[str, Array]:
    """Return the network's float32 inputs.

    Returns
    -------
    images : (batch, sources, rows, columns), the source images; zero at invalid pixels.
    mixing : (batch, features, sources), for the `GROUPS` and `EXTRAS`.
    context : (batch, CONTEXT_LENGTH), what holds for all pixels: timing, mean curve and noise.
    """
    xp = array_namespace(slots.images)
    indices, valid = slots.sample_indices, xp.astype(slots.is_valid, xp.float32)
    counts, has_baseline = slots.counts[..., None], slots.has_baseline[:, None, None]
    is_used = counts > 0

    def to_double(array: Array) -> Array:
        return xp.astype(array, xp.float64)

    def standardize_images(images: Array) -> tuple[Array, Array, Array]:
        samples = _sample_pixels(images, indices)
        level = _compute_median(samples)
        spread = xp.mean(xp.abs(samples - level), axis=2, keepdims=True)
        magnitude = spread + 0.02 * xp.abs(level) * has_baseline
        spread = spread + 1e-3 * xp.max(magnitude, axis=1, keepdims=True) + 1e-20
        images = images - level[..., None]
        images *= 1 / spread[..., None]
        images *= valid
        return images, to_double(level), to_double(spread)

    standardized, level, spread = standardize_images(slots.images)
    baseline, _, baseline_spread = standardize_images(slots.baseline)
    samples = to_double(_sample_pixels(standardized, indices))
    noise = to_double(_estimate_noise(standardized, indices)) + _MIN_SPREAD
    whitening, mean, pixel_weights = _compute_whitening(samples)

    # Without a baseline the last bin takes its place: the rise is then the fall towards the end.
    identity = xp.eye(SLOT_COUNT, dtype=xp.float64, device=device(valid))
    is_bin = xp.arange(SLOT_COUNT, device=device(valid))[:, None] < BIN_COUNT
    difference = (identity - identity[BIN_COUNT - 1] * (is_bin & ~has_baseline)) * is_used
    rise_level = difference @ level
    signal = xp.where(has_baseline, xp.abs(level), spread) * is_used
    early = _weigh_early_slots(counts * signal**2) * counts * signal
    early = early / (xp.sum(early * signal, axis=1, keepdims=True) + 1e-60) * spread
    early_scale = xp.sum(early, axis=1, keepdims=True) + 1e-30
    flat = xp.reshape(standardized, (*standardized.shape[:2], -1))
    pattern = xp.reshape(xp.astype(early / early_scale, xp.float32).mT @ flat, valid.shape)

    trends = _build_trends(valid)
    basis = [*trends, pattern, *_blur_pattern(pattern, valid), baseline]
    images = xp.concat([standardized, *basis], axis=1)
    sources = to_double(_sample_pixels(images, indices))
    rows = xp.eye(images.shape[1], dtype=xp.float64, device=device(valid))
    slot_rows, one = rows[:SLOT_COUNT], rows[SLOT_COUNT]
    pattern_index = SLOT_COUNT + len(trends)

    def remove_basis(stop: int) -> tuple[Array, Array]:
        coefficients = _fit_basis(sources[:, SLOT_COUNT:stop], samples, pixel_weights)
        mixing = slot_rows - coefficients @ rows[SLOT_COUNT:stop]
        remainder = _compute_median(xp.abs(mixing @ sources)) + _MIN_SPREAD
        return mixing / remainder, remainder

    detrended, detrended_spread = remove_basis(pattern_index)
    residual, residual_spread = remove_basis(len(rows))
    rise = difference @ (spread * slot_rows + level * one)
    amplitude = xp.sum(
        xp.mean(xp.abs(rise @ sources), axis=2, keepdims=True), axis=1, keepdims=True
    )
    amplitude = amplitude / xp.sum(is_used, axis=1, keepdims=True) + 1e-30
    # The early rise, 1 at a typical pixel. Absorbed energy divides out of a pixel's rise with it.
    gain = one + rows[pattern_index] * xp.where(has_baseline, early_scale, 0.1)
    relative = (rise - rise_level * gain) / (xp.abs(rise_level) + 0.1 * amplitude)
    detail = rows[pattern_index] - rows[pattern_index + 2]
    detail = detail / (_compute_median(xp.abs(detail[None] @ sources)) + _MIN_SPREAD)

    groups = (
        slot_rows + xp.zeros_like(residual),
        detrended / 3,
        (whitening @ slot_rows - (whitening @ mean) * one) / 2,
        residual / 3,
        relative / RELATIVE_CONTRAST_UNIT,
        rise / amplitude,
    )
    baseline_row = rows[-1] * baseline_spread / amplitude * 20
    extras = (gain, detail / 3, baseline_row, one + xp.zeros_like(gain))
    selection = _build_selection(is_used)
    mixing = xp.concat([*(selection @ group for group in groups), *extras], axis=1)

    log_time = xp.log(to_double(slots.times[..., None]) + 1e-6)
    log_level = xp.log(xp.abs(rise_level) / amplitude + 0.02)
    per_slot = (
        xp.log1p(to_double(counts)) / 2 - 1,
        log_time / 2 + 1,
        rise_level / (xp.max(xp.abs(rise_level), axis=1, keepdims=True) + 1e-30) * 3 - 1,
        2 * (log_level + log_time / 2) + 1,  # constant for a half-space after a flash
        xp.log(spread / amplitude) / 2 + 1,
        xp.log(residual_spread * spread / amplitude) / 2 + 2,
        xp.log(residual_spread / noise) + xp.log(detrended_spread / noise) / 2,
    )
    flags = [slots.has_baseline, slots.is_rescaled, slots.counts[:, -1] > 0]
    context = xp.concat(
        [
            *((selection @ values)[..., 0] for values in per_slot),
            to_double(is_used[..., 0]),
            to_double(xp.stack(flags, axis=1)),
        ],
        axis=1,
    )
    return {
        "images": images,
        "mixing": xp.astype(mixing, xp.float32),
        "context": xp.astype(xp.clip(context, -6.0, 6.0), xp.float32),
    }
