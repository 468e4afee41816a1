"""The signal-to-noise ratio of a defect in a map."""

import numpy as np
from numpy.typing import ArrayLike

from undersight.core.errors import InputError


def snr(
    image: ArrayLike,
    defect_mask: ArrayLike,
    sound_mask: ArrayLike,
    *,
    noise_image: ArrayLike | None = None,
) -> float | None:
    """|mean(defect) − mean(sound)| / standard deviation(sound): a plain ratio, not decibels.

    Parameters
    ----------
    image, defect_mask, sound_mask : (rows, columns). Pixels that are not finite are ignored.
    noise_image : provides the standard deviation instead. For a sparse map, whose noise was set to
        zero, pass the map before thresholding.

    Returns
    -------
    The ratio, or None if a region is empty or the sound region is constant.

    Raises
    ------
    InputError : the shapes differ.

    Examples
    --------
    >>> snr([[9.0, 0.0, 2.0]], [[1, 0, 0]], [[0, 1, 1]])
    8.0
    """
    noise_image = image if noise_image is None else noise_image
    arrays = {"defect_mask": defect_mask, "sound_mask": sound_mask, "noise_image": noise_image}
    for name, array in arrays.items():
        if np.shape(array) != np.shape(image):
            raise InputError(
                f"{name} has shape {np.shape(array)}, but the image has {np.shape(image)}"
            )
    defect, sound = (
        _select_finite_values(image, defect_mask),
        _select_finite_values(image, sound_mask),
    )
    noise = _select_finite_values(noise_image, sound_mask)
    if not (defect.size and sound.size and noise.size) or noise.min() == noise.max():
        return None
    return float(abs(defect.mean() - sound.mean()) / noise.std())


def _select_finite_values(image: ArrayLike, mask: ArrayLike) -> np.ndarray:
    values = np.asarray(image)[np.asarray(mask, bool)].astype(np.float64)
    return values[np.isfinite(values)]
