"""Each transform against its fastest baseline, on simulated cooling: time, agreement and memory.

python -m benchmarks.transforms [main] [uint16] [small] [long] [noise] [peers] [background] [snr]
python -m benchmarks.transforms measured RECORDING...

With no argument it runs every part, which takes a few minutes and 7 GB.
"""

import sys
import time
import tracemalloc
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter

from benchmarks import transforms_baselines as baselines
from benchmarks.measure import measure_best_time, print_table
from undersight import Maps, read, transforms

CASES = {
    "main": ((1000, 512, 640), np.float32),
    "uint16": ((1000, 512, 640), np.uint16),
    "small": ((70, 226, 241), np.float32),
    "long": ((10_000, 160, 204), np.float32),  # a tenth of the pixels, so that baselines fit
}
SPARSE_PCA_PIXELS = 450  # scikit-learn takes seconds even on these
NOISE = 0.02
# The pole of a first-order lag, and the column noise relative to the pixel noise.
NOISE_MODELS = {"white": (0, 0), "lag 0.5": (0.5, 0), "lag 0.9": (0.9, 0), "columns": (0, 0.5)}
DEFAULT_NOISE = "lag 0.5"  # a microbolometer's
COUNTS_PER_KELVIN = 200


def generate_noise(shape: tuple[int, int, int], noise: str) -> Iterator[np.ndarray]:
    """Flat noise frames with a standard deviation of about `NOISE`, for a key of `NOISE_MODELS`."""
    pole, column_fraction = NOISE_MODELS[noise]
    rng, state = np.random.default_rng(0), None
    for _ in range(shape[0]):
        white = rng.standard_normal(shape[1:], np.float32)
        white += column_fraction * rng.standard_normal(shape[2], np.float32)
        state = white if state is None else pole * state + (1 - pole**2) ** 0.5 * white
        yield NOISE * state.ravel()


def simulate_cooling(
    shape: tuple[int, int, int], dtype: type, noise: str = DEFAULT_NOISE
) -> tuple[np.ndarray, np.ndarray]:
    """The rise of an unevenly lit plate with eight voids at eight depths."""
    count, rows, columns = shape
    times = np.arange(1, count + 1) * 20 / count
    diffusion_times = np.append(
        np.geomspace(0.3, 12, 8), 40
    )  # thickness² / diffusivity, in seconds
    exponents = np.arange(1, 20).reshape(-1, 1, 1) ** 2 * diffusion_times / times[:, None]
    curves = (4 * (1 + 2 * np.exp(-exponents).sum(axis=0)) / np.sqrt(times)[:, None]).astype("f4")
    y, x = np.mgrid[0 : 1 : rows * 1j, 0 : 1.25 : columns * 1j]
    discs = [np.hypot(x - 0.2 - 0.28 * (k % 4), y - 0.3 - 0.4 * (k // 4)) < 0.04 for k in range(8)]
    fractions = [0.4 * gaussian_filter(disc * 1.0, rows / 200) for disc in discs]
    lamp = 0.6 + 0.4 * np.exp(-((x - 0.4) ** 2 + (y - 0.4) ** 2))
    images = (np.array([*fractions, 1 - sum(fractions)]) * lamp).astype("f4").reshape(9, -1)
    frames, noise_frames = np.empty(shape, dtype), generate_noise(shape, noise)
    for frame, curve in zip(baselines.flatten_frames(frames), curves, strict=True):
        rise = curve @ images + next(noise_frames)
        frame[:] = rise if dtype is np.float32 else np.rint(COUNTS_PER_KELVIN * rise)
    return frames, times


def format_correlation(ours: np.ndarray, expected: np.ndarray) -> str:
    """The worst match of one of their maps with the nearest of ours."""
    matches = abs(np.corrcoef(expected, ours)[: len(expected), len(expected) :]).max(axis=1)
    return f"r ≥ {np.floor(matches.min() * 1e5) / 1e5:.5f} ({len(expected)} maps)"


def format_difference(ours: np.ndarray, expected: np.ndarray) -> str:
    """The greatest difference, as a fraction of the greatest value in its map."""
    return f"within {(abs(ours - expected).max(axis=1) / abs(expected).max(axis=1)).max():.0e}"


@dataclass
class TransformComparison:
    name: str
    ours: Callable[[], Maps]
    baseline: Callable[[], np.ndarray]
    agreement: Callable[[np.ndarray, np.ndarray], str]
    target: int
    size: int


def list_comparisons(frames: np.ndarray, times: np.ndarray) -> list[TransformComparison]:
    stride = round((frames[0].size / SPARSE_PCA_PIXELS) ** 0.5)
    subsampled = frames[:, ::stride, ::stride].astype(np.float32)
    subsampled -= subsampled.mean(
        axis=(1, 2), keepdims=True
    )  # else its components all copy the mean curve
    penalty = 3 * NOISE * (1 if frames.dtype == np.float32 else COUNTS_PER_KELVIN)
    return [
        TransformComparison(
            "PCT",
            lambda: transforms.pct(frames, 10),
            lambda: baselines.run_pca(frames),
            lambda ours, _: format_correlation(ours, baselines.compute_exact_svd(frames)),
            3,
            frames.nbytes,
        ),
        TransformComparison(
            "TSR",
            lambda: transforms.tsr(frames, times),
            lambda: baselines.run_tsr(frames, times),
            format_difference,
            2,
            frames.nbytes,
        ),
        TransformComparison(
            "PPT",
            lambda: transforms.ppt(frames, times),
            lambda: baselines.run_ppt(frames),
            lambda ours, expected: (
                f"within {abs(np.angle(np.exp(1j * (ours - expected)))).max():.0e} rad"
            ),
            6,
            frames.nbytes,
        ),
        TransformComparison(
            "Moments",
            lambda: transforms.moments(frames),
            lambda: baselines.compute_moments(frames),
            format_difference,
            6,
            frames.nbytes,
        ),
        TransformComparison(
            "ICT",
            lambda: transforms.ict(frames),
            lambda: baselines.run_ict(frames),
            format_correlation,
            3,
            frames.nbytes,
        ),
        TransformComparison(
            "ESPCT",
            lambda: transforms.espct(frames, 2800),
            lambda: baselines.run_espct(frames, 2800),
            format_correlation,
            5,
            frames.nbytes,
        ),
        TransformComparison(
            f"Sparse PCT, on {subsampled.shape[1]}×{subsampled.shape[2]} of the pixels",
            lambda: transforms.spct(subsampled, 3, "pixel-centre", penalty=penalty),
            lambda: baselines.run_sparse_pca(subsampled, penalty, 3),
            format_correlation,
            10,
            subsampled.nbytes,
        ),
    ]


def time_function(function: Callable[[], object]) -> tuple[float, object]:
    """The best of 2 to 16 runs, and the output. A first run also pays for fresh memory."""
    time.sleep(0.15)  # BLAS's threads spin for a while after the previous run
    started = time.perf_counter()
    output = function()
    first = time.perf_counter() - started
    return min(first, measure_best_time(function, int(np.clip(1.5 / first, 1, 15)))), output


def format_peak_memory(function: Callable[[], object], size: int) -> str:
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{peak / 1e6:.0f} MB ({peak / size:.0%})"


def benchmark_baselines(
    frames: np.ndarray, times: np.ndarray, is_main: bool
) -> Iterator[list[str]]:
    for comparison in list_comparisons(frames, times):
        (ours, maps), memory = (
            time_function(comparison.ours),
            format_peak_memory(comparison.ours, comparison.size),
        )
        if len(frames) > 2000 and comparison.name not in ("TSR", "PPT", "Moments"):
            # These baselines solve a frames × frames problem, which takes many minutes here.
            yield [comparison.name, f"{ours:.3g} s", "not run", "", "", memory]
            continue
        baseline_time, expected = time_function(comparison.baseline)
        yield [
            comparison.name,
            f"{ours:.3g} s",
            f"{baseline_time:.3g} s",
            f"{baseline_time / ours:.1f}×" + (f" (target {comparison.target}×)" if is_main else ""),
            comparison.agreement(baselines.flatten_frames(maps.images), expected),
            memory,
        ]


def benchmark_other_methods(frames: np.ndarray, times: np.ndarray) -> Iterator[list[str]]:
    shared = ["tsr", "ppt", "moments", "polynomial", "patdt"]
    jobs = {
        "Sparse PCT, all pixels": lambda: transforms.spct(frames),
        "ESPCT, automatic k": lambda: transforms.espct(frames),
        "PLST": lambda: transforms.plst(frames, times),
        "PATDT": lambda: transforms.patdt(frames, times),
        "DTT": lambda: transforms.dtt(frames, times),
        "DAC": lambda: transforms.dac(frames, times),
        "Polynomial": lambda: transforms.polynomial(frames, times),
        "Fourier modulus": lambda: transforms.modulus(frames, times),
        "Lock-in, frequency given": lambda: transforms.lockin(frames, times, 0.5),
        f"{', '.join(shared)} in one pass": lambda: transforms.several(frames, shared, times),
        "One read (NumPy's max, one core)": frames.max,
    }
    for name, job in jobs.items():
        yield [name, f"{measure_best_time(job, 2):.3g} s"]


def benchmark_peers(frames: np.ndarray, times: np.ndarray) -> Iterator[list[str]]:
    ours = {comparison.name: comparison.ours for comparison in list_comparisons(frames, times)}
    for name, job in baselines.list_peers(frames).items():
        our_time, peer_time = time_function(ours[name.split(":")[0]])[0], time_function(job)[0]
        yield [name, f"{our_time:.3g} s", f"{peer_time:.3g} s", f"{peer_time / our_time:.0f}×"]


def benchmark_pct(title: str, frames: np.ndarray) -> list[str]:
    our_time, maps = time_function(lambda: transforms.pct(frames))
    baseline_time, _ = time_function(lambda: baselines.run_pca(frames, len(maps)))
    agreement = format_correlation(
        baselines.flatten_frames(maps.images), baselines.compute_exact_svd(frames)
    )
    ratio = f"{baseline_time / our_time:.1f}×"
    return [title, f"{our_time:.3g} s", f"{baseline_time:.3g} s", ratio, agreement]


def benchmark_pct_noise() -> Iterator[list[str]]:
    for shape in (CASES["main"][0], CASES["small"][0]):
        for noise in NOISE_MODELS:
            title = f"{'×'.join(map(str, shape))}, {noise}"
            yield benchmark_pct(title, simulate_cooling(shape, np.float32, noise)[0])


def main(parts: list[str]) -> None:
    pct_header = ["PCT input", "Ours", "scikit-learn", "Ratio (target 2×)", "Agreement"]
    if parts[0] == "measured":
        rows = (benchmark_pct(path, np.asarray(read(path).frames[:])) for path in parts[1:])
        return print_table(pct_header, rows)
    if "noise" in parts:
        print_table(pct_header, benchmark_pct_noise())
    for name, (shape, dtype) in CASES.items():
        if name in parts or (name == "main" and "peers" in parts):
            frames, times = simulate_cooling(shape, dtype)
            title = f"{'×'.join(map(str, shape))} {np.dtype(dtype)}"
            if name in parts:
                header = [title, "Ours", "Baseline", "Ratio", "Agreement", "Our memory (of input)"]
                print_table(header, benchmark_baselines(frames, times, name == "main"))
            if name == "main" and name in parts:
                print_table([title, "Ours"], benchmark_other_methods(frames, times))
            if name == "main" and "peers" in parts:
                print_table([title, "Ours", "Peer", "Ratio"], benchmark_peers(frames, times))
            del frames
    if "background" in parts:
        from benchmarks import background

        background.main()
    if "snr" in parts:
        from benchmarks import transforms_snr

        transforms_snr.main()


if __name__ == "__main__":
    valid_parts = [*CASES, "noise", "peers", "background", "snr"]
    if sys.argv[1:2] != ["measured"] and not set(sys.argv[1:]) <= set(valid_parts):
        raise SystemExit(__doc__)
    main(sys.argv[1:] or valid_parts)
