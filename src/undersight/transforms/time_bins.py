"""Average frames over log-spaced time intervals."""

import numpy as np

from undersight.transforms.method_input import RELATIVE_TIME_TOLERANCE


def make_log_bin_weights(times: np.ndarray, count: int) -> np.ndarray:
    """Return (bins, frames) weights that average the frames after time zero. No bin is empty.

    >>> make_log_bin_weights(np.array([0.0, 1, 2, 8, 9]), 2)
    array([[0. , 0.5, 0.5, 0. , 0. ],
           [0. , 0. , 0. , 0.5, 0.5]])
    """
    frame_indices = np.flatnonzero(times > 0)
    inner_edges = np.geomspace(times[frame_indices[0]], times[-1], count + 1)[1:-1]
    bin_indices = np.digitize(times[frame_indices], inner_edges * (1 - RELATIVE_TIME_TOLERANCE))
    _, bin_indices, sizes = np.unique(bin_indices, return_inverse=True, return_counts=True)
    weights = np.zeros((len(sizes), len(times)))
    weights[bin_indices, frame_indices] = 1 / sizes[bin_indices]
    return weights
