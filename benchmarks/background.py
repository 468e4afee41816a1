"""The per-frame Gaussian background against SciPy's least squares, on simulated frames."""

import time

import numpy as np
from scipy.optimize import least_squares

from benchmarks.measure import measure_best_time, print_table
from undersight.preprocess import fit_background

HEADER = ("Gaussian background", "Ours", "Baseline, from 3 frames", "Ratio", "Greatest difference")
BASELINE_FRAME_COUNT = 3


def generate_frames(frame_count: int, rows: int, columns: int) -> np.ndarray:
    """Return a plate in °C that cools after an oblique lamp, with one defect and noise."""
    y, x = np.mgrid[-1 : 1 : rows * 1j, -1 : 1 : columns * 1j].astype(np.float32)
    lamp = np.exp(-0.2 * (y - 0.2) ** 2 - 0.1 * x * y - 0.15 * (x + 0.3) ** 2)
    defect = np.hypot(y + 0.3, x - 0.2) < 0.15
    noise = np.random.default_rng(0).normal(0, 0.03, (16, rows, columns)).astype(np.float32)
    frames = np.empty((frame_count, rows, columns), np.float32)
    for k in range(frame_count):
        frames[k] = (
            20 + (15 * (k + 1) ** -0.5) * lamp + (k / frame_count / 2) * defect + noise[k % 16]
        )
    return frames


def fit_scipy_tuned(frame: np.ndarray) -> np.ndarray:
    """Fit the same model with an analytic Jacobian, initialised from the logarithm."""
    y, x = np.mgrid[-1 : 1 : frame.shape[0] * 1j, -1 : 1 : frame.shape[1] * 1j].reshape(2, -1)
    terms, values = np.stack([x**0, y, x, y * y, y * x, x * x]), frame.ravel().astype(float)
    start = np.linalg.lstsq(terms.T[::97], np.log(np.maximum(values[::97], 1e-3)))[0]
    fit = least_squares(
        lambda p: np.exp(p @ terms) - values,
        start,
        lambda p: (np.exp(p @ terms) * terms).T,
        method="lm",
    )
    return np.exp(fit.x @ terms).reshape(frame.shape)


def fit_scipy_default(frame: np.ndarray) -> np.ndarray:
    """Fit amplitude, centre and covariance, as published, with SciPy's default settings."""
    y, x = np.mgrid[-1 : 1 : frame.shape[0] * 1j, -1 : 1 : frame.shape[1] * 1j]

    def evaluate_gaussian(p: np.ndarray) -> np.ndarray:
        height, row, column, var_y, cov_xy, var_x = p
        dy, dx = y - row, x - column
        distance = (var_x * dy**2 - 2 * cov_xy * dy * dx + var_y * dx**2) / (
            var_y * var_x - cov_xy**2
        )
        return height * np.exp(-distance / 2)

    return evaluate_gaussian(
        least_squares(
            lambda p: (evaluate_gaussian(p) - frame).ravel(), [frame.max(), 0, 0, 5, 0, 5]
        ).x
    )


def measure_fits(shape: tuple[int, int, int] = (1000, 512, 640)) -> list[tuple[str, ...]]:
    """Return table rows: the published and the robust fit against cov_xy SciPy baselines."""
    frames = generate_frames(*shape)
    indices = np.linspace(0, len(frames) - 1, BASELINE_FRAME_COUNT).astype(int)
    published = fit_background(frames[indices], robust=False)
    plain = measure_best_time(lambda: fit_background(frames, robust=False))
    default = measure_best_time(lambda: fit_background(frames))
    table = []
    for name, baseline in (("default settings", fit_scipy_default), ("tuned", fit_scipy_tuned)):
        started = time.perf_counter()
        surfaces = [baseline(frames[k]) for k in indices]
        baseline_seconds = (time.perf_counter() - started) / len(indices) * len(frames)
        max_difference = max(
            abs(published.surface(k) - expected).max() for k, expected in enumerate(surfaces)
        )
        table.append(
            (
                f"{'×'.join(map(str, shape))}, least_squares ({name})",
                f"{plain:.2f} s ({default:.2f} s robust)",
                f"{baseline_seconds:.1f} s",
                f"{baseline_seconds / plain:.0f}× ({baseline_seconds / default:.0f}×)",
                f"{1000 * max_difference:.1f} mK",
            )
        )
    return table


def main() -> None:
    print_table(HEADER, [*measure_fits(), *measure_fits((70, 226, 241))])


if __name__ == "__main__":
    main()
