import threading
import tracemalloc
from contextlib import nullcontext

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from undersight import InputError
from undersight.core import frames as frames_module
from undersight.core import parallel, progress
from undersight.core.frames import LazyFrames
from undersight.core.tiles import apply_along_time, plan_weighted_sums, run_together


def make_lazy_frames(array, reads=None):
    def read_frames(start, stop):
        if reads is not None:
            reads.extend(range(start, stop))
        return array[start:stop].copy()

    return LazyFrames(array.shape, array.dtype, read_frames)


@given(
    shape=st.tuples(st.integers(1, 150), st.integers(1, 70), st.sampled_from([1, 7, 130, 700])),
    dtype=st.sampled_from(["?", "u1", "i2", ">u2", "i4", "u8", "f2", "f4", ">f4", "f8"]),
    layout=st.sampled_from(
        [np.asarray, np.asfortranarray, make_lazy_frames, lambda a: a[::-1, ::-1]]
    ),
    density=st.sampled_from([0.05, 1]),
)
def test_apply_along_time_equals_matrix_product(shape, dtype, layout, density):
    rng = np.random.default_rng(0)
    frames = layout(rng.integers(0, 200, shape, np.uint8).astype(dtype))
    weights = rng.normal(size=(4, shape[0])) * (rng.random((4, shape[0])) < density)
    sums = apply_along_time(frames, weights)
    assert sums.dtype == np.float32
    np.testing.assert_allclose(sums, np.tensordot(weights, np.asarray(frames, float), 1), atol=0.01)


def test_apply_along_time_skips_unweighted_frames_and_confines_nan():
    frames, reads = np.ones((6, 2, 3)), []
    frames[2], frames[5, 0, 0] = np.nan, np.inf
    weights = np.array([[1, 1, 0, 0, 0, 0], [0, 0, 0, 1, 1, 1]])
    sums = apply_along_time(make_lazy_frames(frames, reads), weights).reshape(2, -1)
    assert 2 not in reads
    assert np.isnan(sums[:, 0]).all() and (sums[:, 1:] == [[2], [3]]).all()


def test_apply_along_time_keeps_precision_with_offset():
    frames = 1e9 + np.random.default_rng(0).normal(size=(50, 3, 3))
    weights = np.diff(np.eye(50), axis=0)
    np.testing.assert_allclose(
        apply_along_time(frames, weights), np.diff(frames, axis=0), atol=1e-5
    )


def test_run_together_shares_one_read(monkeypatch):
    monkeypatch.setattr(frames_module, "BLOCK_BYTES", 7 * 4 * 20)
    array, reads = np.random.default_rng(0).random((40, 4, 5)), []
    frames, halves = make_lazy_frames(array, reads), np.repeat([[1, 0], [0, 1]], 20, axis=1)
    plans = [plan_weighted_sums(frames, weights) for weights in (halves, halves[:1], halves[1:])]
    both, early, late = run_together(frames, plans)
    np.testing.assert_allclose(both, array.reshape(2, 20, 4, 5).sum(axis=1), rtol=1e-5)
    np.testing.assert_allclose(np.concatenate([early, late]), both, rtol=1e-5)
    assert len(reads) == 40 + len(plans)  # each plan also looks at one frame first


def test_apply_along_time_does_not_copy_memory_map(tmp_path, monkeypatch):
    monkeypatch.setattr(parallel, "count_cores", lambda: 2)
    frames = np.lib.format.open_memmap(tmp_path / "a.npy", "w+", np.uint16, (1600, 160, 160))
    frames[:] = 3
    tracemalloc.start()
    sums = apply_along_time(frames, np.ones((1, 1600)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (sums == 4800).all() and peak < frames.nbytes / 4


def test_apply_along_time_reports_progress_and_cancels():
    frames, done, totals = np.ones((10, 400, 300), np.float32), [], []
    with progress.attach_listener(
        lambda _, total: totals.append(total) or nullcontext(done.append)
    ):
        apply_along_time(frames, np.ones((1, 10)))
    assert len(done) > 1 and [sum(done)] == totals

    def raise_interrupt(_):
        raise KeyboardInterrupt

    running = threading.active_count()
    with (
        progress.attach_listener(lambda *_: nullcontext(raise_interrupt)),
        pytest.raises(KeyboardInterrupt),
    ):
        apply_along_time(frames, np.ones((1, 10)))
    assert threading.active_count() == running


@pytest.mark.parametrize("weights", [np.ones(3), np.ones((1, 4)), np.full((1, 3), np.nan)])
def test_apply_along_time_rejects_invalid_weights(weights):
    with pytest.raises(InputError, match="weights"):
        apply_along_time(np.ones((3, 2, 2)), weights)
