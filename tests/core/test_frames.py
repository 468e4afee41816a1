import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices
from numpy.testing import assert_array_equal

from undersight import LimitError
from undersight.core import frames as module
from undersight.core.frames import LazyFrames, crop_frames, iter_blocks

ARRAY = np.arange(7 * 4 * 5, dtype=np.float32).reshape(7, 4, 5)
LAZY = LazyFrames(ARRAY.shape, ARRAY.dtype, lambda start, stop: ARRAY[start:stop])


def build_index_strategy(length):
    indices = st.integers(-length, length - 1)
    picked = st.lists(indices, min_size=2, max_size=2)
    return st.one_of(
        indices, indices.map(np.int64), st.slices(length), picked, picked.map(np.array)
    )


@settings(max_examples=300)
@given(
    basic_indices(ARRAY.shape, allow_newaxis=True)
    | st.tuples(*map(build_index_strategy, ARRAY.shape))
    | st.tuples(build_index_strategy(7), st.just(...), build_index_strategy(5))
)
def test_lazy_frames_indexing_matches_numpy(key):
    assert_array_equal(LAZY[key], ARRAY[key], strict=True)


@pytest.mark.parametrize(
    "key",
    [[], ARRAY[:, 0, 0] > 50, ARRAY > 50, (slice(None), ARRAY[0] > 7), (2, ARRAY[0] > 7), True],
)
def test_lazy_frames_boolean_indexing_matches_numpy(key):
    assert_array_equal(LAZY[key], ARRAY[key], strict=True)


def test_lazy_frames_raises_index_error():
    for key in (7, -8, [9], (0, 4), (0, 0, 0, 0)):
        with pytest.raises(IndexError):
            LAZY[key]


def test_lazy_frames_converts_and_iterates():
    assert_array_equal(np.asarray(LAZY, np.float64), ARRAY.astype(np.float64), strict=True)
    assert_array_equal(list(LAZY), ARRAY)
    assert np.mean(LAZY) == ARRAY.mean()


def test_crop_frames_reads_only_requested_blocks(monkeypatch):
    monkeypatch.setattr(module, "BLOCK_BYTES", 2 * ARRAY[0].nbytes)
    reads = []
    lazy = LazyFrames(ARRAY.shape, ARRAY.dtype, lambda a, b: reads.append((a, b)) or ARRAY[a:b])
    part = crop_frames(lazy, slice(1, 6), slice(1, 3), slice(2, 5))
    assert_array_equal(part[[0, 1, 2, 4]], ARRAY[[1, 2, 3, 5], 1:3, 2:5])
    assert reads == [(1, 3), (3, 4), (5, 6)]
    assert [(span.start, len(block)) for span, block in iter_blocks(lazy)][-2:] == [(4, 2), (6, 1)]


def test_lazy_frames_rejects_oversized_shape():
    with pytest.raises(LimitError):
        LazyFrames((10**9, 4, 5), float, pytest.fail)
