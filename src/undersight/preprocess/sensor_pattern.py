"""Remove the sensor's stripes and missing pixels, which do not move with the scene."""

import numpy as np

MIN_STRIPE_SAMPLES = 32  # rows sampled to estimate the column stripes, and vice versa
WORKING_SIDE_PX = 256
_STRIPE_CLIP_MEDIANS = 4  # larger steps between columns are scene edges
_TRIMMED_MEAN_PER_SIGMA = 0.657  # mean of the lower 90% of |x| for a standard normal x
_FILL_KERNEL_SIZE = (15, 15)
# Fraction of adjacent pixels that differ in an image with contours. With more, noise dithers the
# quantiser; with fewer, the differences may be dead pixels.
_CONTOUR_FRACTION_RANGE = (0.01, 0.6)
_STEP_PERCENTILE = 5


def compute_downscale_factor(shape: tuple[int, ...]) -> int:
    """Return the binning factor that brings the shorter side close to `WORKING_SIDE_PX`."""
    return max(1, round(min(shape[-2:]) / WORKING_SIDE_PX))


def clean_images(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Downscale images, fill their non-finite pixels and remove row and column stripes.

    Parameters
    ----------
    images : (n, rows, columns).

    Returns
    -------
    The float32 images, and the (n,) standard deviations of their pixel noise.
    """
    import cv2

    factor = compute_downscale_factor(images.shape)
    rows, columns = (length // factor for length in images.shape[1:])
    downscaled = np.empty((len(images), rows, columns), np.float32)
    for image, output in zip(np.asarray(images, np.float32), downscaled, strict=True):
        cropped = image[: rows * factor, : columns * factor]
        cv2.resize(cropped, (columns, rows), output, interpolation=cv2.INTER_AREA)
    for index in np.flatnonzero(~np.isfinite(downscaled).all(axis=(1, 2))):
        downscaled[index] = _fill_missing_pixels(downscaled[index])
    for view in (downscaled, downscaled.swapaxes(1, 2)):
        # A stripe is a step common to all rows; clipping excludes the scene's edges from its mean.
        steps = np.diff(view[:, :: max(1, view.shape[1] // MIN_STRIPE_SAMPLES)].copy(), axis=2)
        magnitudes = np.sort(np.abs(steps[:, ::3, ::3]).reshape(len(steps), -1))
        limit = _STRIPE_CLIP_MEDIANS * magnitudes[:, magnitudes.shape[1] // 2, None, None]
        stripes = np.minimum(np.maximum(steps, -limit), limit).mean(axis=1, keepdims=True)
        view[:, :, 1:] -= np.cumsum(stripes, axis=2)
    return downscaled, _estimate_pixel_noise(downscaled)


def estimate_contour_step(image: np.ndarray) -> float:
    """Return the quantisation step if the image consists of plateaus, and 0 otherwise."""
    steps = [0.0]
    for view in (image, image.T):
        lines = np.asarray(view[:: max(1, len(view) // MIN_STRIPE_SAMPLES)], np.float32)
        with np.errstate(invalid="ignore"):
            differences = np.abs(np.diff(lines, axis=1))
        differences = differences[np.isfinite(differences)]
        nonzero = differences[differences > 0]
        min_count, max_count = np.multiply(_CONTOUR_FRACTION_RANGE, differences.size)
        if min_count < nonzero.size < max_count:
            steps.append(float(np.percentile(nonzero, _STEP_PERCENTILE)))
    return max(steps)


def _estimate_pixel_noise(images: np.ndarray) -> np.ndarray:
    """Return each image's spatial noise, fixed pattern included, from mixed second differences."""
    stride = max(2, images.shape[1] // 12)
    differences = np.diff(images[:, 1::stride] - images[:, :-1:stride], axis=2)
    differences = np.sort(np.abs(differences).reshape(len(images), -1))
    # Unlike a median, a trimmed mean is not zero on coarsely quantised data.
    trimmed_mean = differences[:, : differences.shape[1] * 9 // 10].mean(axis=1)
    noise = trimmed_mean / (2 * _TRIMMED_MEAN_PER_SIGMA)
    rounding_error = 1e-6 * np.abs(images[:, ::stride, ::stride]).mean(axis=(1, 2))
    return np.maximum(noise, rounding_error + 1e-12).astype(float)


def _fill_missing_pixels(image: np.ndarray) -> np.ndarray:
    """Replace non-finite pixels by the local mean, or by the global mean inside large gaps."""
    import cv2

    is_finite = np.isfinite(image)
    image = np.where(is_finite, image, 0)
    global_mean = image.sum() / max(1, is_finite.sum())
    finite_fraction = cv2.blur(is_finite.astype(np.float32), _FILL_KERNEL_SIZE)
    local_sum = cv2.blur(image, _FILL_KERNEL_SIZE) + 1e-3 * global_mean
    return np.where(is_finite, image, local_sum / (finite_fraction + 1e-3))
