"""From one binned recording to the network's inputs."""

import numpy as np

from undersight.defects.preprocessing.features import EXTRAS, GROUPS, SlotImages, compute_features
from undersight.defects.preprocessing.slots import SLOT_COUNT
from undersight.defects.preprocessing.time_bins import BinnedRecording

MAX_SAMPLE_COUNT = 4000


def sample_valid_pixels(is_valid: np.ndarray) -> np.ndarray:
    """Return flat indices of valid pixels. They are random, so that no stripe pattern aliases."""
    indices = np.flatnonzero(is_valid)
    if len(indices) <= MAX_SAMPLE_COUNT:
        return indices
    return np.sort(np.random.default_rng(0).choice(indices, MAX_SAMPLE_COUNT, replace=False))


def build_network_input(binned: BinnedRecording) -> dict[str, np.ndarray]:
    """Return `compute_features` of a recording in time slots, as a batch of one."""
    images = np.zeros((1, SLOT_COUNT, *binned.shape), np.float32)
    counts, times = np.zeros((2, 1, SLOT_COUNT), np.float32)
    images[0, binned.bins], counts[0, binned.bins] = binned.images, binned.counts
    times[0, binned.bins] = binned.elapsed / binned.duration
    baseline = np.zeros(binned.shape, np.float32) if binned.baseline is None else binned.baseline
    return compute_features(
        SlotImages(
            images=images,
            baseline=baseline[None, None],
            is_valid=binned.is_valid[None, None],
            sample_indices=sample_valid_pixels(binned.is_valid)[None],
            counts=counts,
            times=times,
            has_baseline=np.array([binned.baseline is not None]),
            is_rescaled=np.array([binned.heating.rescaled]),
        )
    )


def apply_mixing(rows: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """Return one image per row of weights over the (sources, rows, columns) images."""
    return np.tensordot(rows.astype(np.float32), sources, 1)


def get_mixing_rows(inputs: dict[str, np.ndarray], name: str) -> np.ndarray:
    """Return the rows of the mixing matrix for one of the `GROUPS` or `EXTRAS`."""
    if name in EXTRAS:
        return inputs["mixing"][0, len(GROUPS) * SLOT_COUNT + EXTRAS.index(name), None]
    start = GROUPS.index(name) * SLOT_COUNT
    return inputs["mixing"][0, start : start + SLOT_COUNT]
