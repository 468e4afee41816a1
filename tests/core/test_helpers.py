"""Statistics, file caches, locks and fingerprints."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from undersight.core.files.cache import cache_by_file
from undersight.core.files.fingerprint import compute_fingerprint
from undersight.core.files.locking import lock_file
from undersight.core.statistics import estimate_robust_sigma, sample_log_uniform


@given(st.lists(st.floats(-1e6, 1e6), min_size=1))
def test_estimate_robust_sigma_matches_scipy(values):
    expected = stats.median_abs_deviation(values, scale="normal")
    assert estimate_robust_sigma(values) == pytest.approx(expected, rel=1e-5, abs=1e-9)


def test_sample_log_uniform_matches_scipy_distribution():
    rng = np.random.default_rng(0)
    samples = [sample_log_uniform(rng, 0.1, 50) for _ in range(2000)]
    assert stats.kstest(samples, stats.loguniform(0.1, 50).cdf).statistic < 0.04


def test_cache_by_file_reloads_after_edit_of_equal_length(tmp_path):
    path, load = tmp_path / "model", cache_by_file()(lambda path: [path.read_text()])
    path.write_text("1")
    assert load(path) is load(path)
    time.sleep(0.02)  # file timestamps are coarse
    path.write_text("2")
    assert load(path) == ["2"]


def test_lock_file_serializes_read_modify_write(tmp_path):
    def update_counter(path):
        with lock_file(path), lock_file(path):
            count = int(path.read_text())
            time.sleep(0.005)
            path.write_text(str(count + 1))

    (path := tmp_path / "counter").write_text("0")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(update_counter, [path] * 4))
    assert path.read_text() == "4"


def test_compute_fingerprint_covers_start_and_end_of_large_file(tmp_path):
    path, padding, fingerprints = tmp_path / "a", bytes(9 * 2**20), set()
    for start, end in ((b"0", b"0"), (b"1", b"0"), (b"0", b"1")):
        path.write_bytes(start + padding + end)
        fingerprints.add(compute_fingerprint(path))
    assert len(fingerprints) == 3


def test_compute_fingerprint_covers_frames_but_not_notes(tmp_path):
    assert compute_fingerprint(tmp_path) is compute_fingerprint(tmp_path / "absent") is None
    for number in range(3):
        (tmp_path / f"{number}.csv").write_text("1,2\n3,4")
    original = compute_fingerprint(tmp_path)
    (tmp_path / "notes.txt").write_text("checked")
    assert compute_fingerprint(tmp_path) == original
    (tmp_path / "1.csv").write_text("1,2\n3,5")
    assert compute_fingerprint(tmp_path) != original
