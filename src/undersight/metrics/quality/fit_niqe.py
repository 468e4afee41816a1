"""Fit NIQE's model of pristine photos: ``python -m undersight.metrics.quality.fit_niqe``.

It needs scikit-image, which holds the photos. Their terms are as its documentation states them.
"""

import json
from itertools import product

import cv2
import numpy as np

from undersight.core.files.atomic import write_atomically
from undersight.metrics.quality.niqe import PATCH, PRISTINE, compute_patch_features

PHOTOS = {
    "astronaut": "NASA, public domain",
    "brick": "CC0Textures, CC0",
    "camera": "Lav Varshney, CC0",
    "chelsea": "Stefan van der Walt, CC0",
    "coffee": "Rachel Michetti, CC0",
    "grass": "linolafett, CC0",
    "gravel": "CC0Textures, CC0",
    "rocket": "SpaceX, public domain",
}
_MIN_RELATIVE_SHARPNESS = 0.75  # of a photo's sharpest patch, as in the NIQE paper
_OFFSETS = range(0, PATCH, PATCH // 3)  # so few photos need overlapping patches


def fit_pristine_model() -> dict[str, object]:
    """Return the mean and covariance of the features of the photos' sharp patches."""
    import skimage.data

    sharp_features = []
    for name in PHOTOS:
        photo = getattr(skimage.data, name)()
        grey = (photo if photo.ndim == 2 else cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY)).astype(float)
        grids = [
            compute_patch_features(grey[top:, left:]) for top, left in product(_OFFSETS, _OFFSETS)
        ]
        features, sharpness = (np.concatenate(parts) for parts in zip(*grids, strict=True))
        sharp_features.append(features[sharpness > _MIN_RELATIVE_SHARPNESS * sharpness.max()])
    patches = np.concatenate(sharp_features)
    return {
        "photos": PHOTOS,
        "patches": len(patches),
        "mean": patches.mean(axis=0).round(9).tolist(),
        "covariance": np.cov(patches, rowvar=False).round(12).tolist(),
    }


if __name__ == "__main__":
    with write_atomically(PRISTINE) as temporary_path:
        temporary_path.write_text(json.dumps(fit_pristine_model()) + "\n", "utf-8")
