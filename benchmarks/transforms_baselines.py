"""The fastest plain version of each transform, and the peers. Each returns (maps, pixels)."""

import warnings
from collections.abc import Callable
from importlib.util import find_spec

import numpy as np
import scipy.fft
import scipy.stats
from sklearn.decomposition import PCA, FastICA, SparsePCA
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits


def flatten_frames(frames: np.ndarray) -> np.ndarray:
    return frames.reshape(len(frames), -1)


def run_pca(frames: np.ndarray, components: int = 10) -> np.ndarray:
    pixels = flatten_frames(frames).T.astype(np.result_type(frames, np.float32), copy=False)
    return PCA(components, svd_solver="covariance_eigh").fit_transform(pixels).T


def compute_exact_svd(
    frames: np.ndarray, components: int = 10, coloured_noise: bool = True
) -> np.ndarray:
    """In float64, a band at a time; only the components above the noise."""
    matrix = flatten_frames(frames)
    means = matrix.mean(axis=1, keepdims=True, dtype=float)
    bands = np.array_split(matrix, 64, axis=1)
    gram = sum((centred := band - means) @ centred.T for band in bands)
    energies, curves = np.linalg.eigh(gram)
    noise = np.median(energies) * (1 + np.sqrt(len(matrix) / matrix.shape[1])) ** 2
    if coloured_noise and len(energies) >= 2 * components:  # this component is certainly noise
        noise = max(noise, energies[-2 * components])
    signal_count = min(components, np.count_nonzero(energies > 1.3 * noise))
    return np.hstack([curves[:, ::-1][:, :signal_count].T @ (band - means) for band in bands])


def run_tsr(frames: np.ndarray, times: np.ndarray, degree: int = 5) -> np.ndarray:
    solver = np.linalg.pinv(np.vander(np.log(times), degree + 1, increasing=True))
    logs = np.log(flatten_frames(frames))
    return solver.astype(logs.dtype) @ logs


def run_ppt(frames: np.ndarray, bins: int = 10) -> np.ndarray:
    values = flatten_frames(frames).astype(np.result_type(frames, np.float32), copy=False)
    return np.angle(scipy.fft.rfft(values, axis=0, workers=2)[1 : bins + 1])


def compute_moments(frames: np.ndarray) -> np.ndarray:
    values = flatten_frames(frames).astype(np.result_type(frames, np.float32), copy=False)
    return np.array([scipy.stats.skew(values), scipy.stats.kurtosis(values, fisher=False)])


def run_ict(frames: np.ndarray, components: int = 4) -> np.ndarray:
    scores = run_pca(frames, components).T
    ica = FastICA(whiten=False, w_init=np.eye(components, dtype=scores.dtype), tol=1e-6)
    with warnings.catch_warnings(category=ConvergenceWarning, action="ignore"):
        return ica.fit_transform(scores / scores.std(axis=0)).T


def run_sparse_pca(frames: np.ndarray, penalty: float, components: int = 4) -> np.ndarray:
    """With coordinate descent, and one BLAS thread for its many tiny products."""
    model = SparsePCA(components, alpha=penalty, method="cd", random_state=0)
    with (
        warnings.catch_warnings(category=ConvergenceWarning, action="ignore"),
        threadpool_limits(1),
    ):
        return model.fit(flatten_frames(frames).astype(float)).components_


def run_espct(frames: np.ndarray, edges: int, components: int = 4) -> np.ndarray:
    """The published iteration, starting each component from the deflated leading vector."""
    matrix = flatten_frames(frames).astype(np.result_type(frames, np.float32))
    matrix -= matrix.mean(axis=1, keepdims=True)
    index = np.arange(matrix.shape[1]).reshape(frames.shape[1:])
    pairs = [
        (index[:, :-1], index[:, 1:]),
        (index[:-1], index[1:]),
        (index[:-1, :-1], index[1:, 1:]),
        (index[:-1, 1:], index[1:, :-1]),
    ]
    i, j = (np.concatenate([pair[end].ravel() for pair in pairs]) for end in (0, 1))
    gram, loadings = matrix @ matrix.T, []
    for _ in range(components):
        v = np.linalg.eigh(gram)[1][:, -1]
        for _ in range(100):
            z = v @ matrix
            kept = np.argpartition(np.sqrt(z[i] ** 2 + z[j] ** 2), -edges)[-edges:]
            support = np.union1d(i[kept], j[kept])
            p = np.zeros_like(z)
            p[support] = z[support] / np.linalg.norm(z[support])
            score = matrix @ p
            previous, v = v, score / np.linalg.norm(score)
            if np.linalg.norm(v - previous) < 1e-4:
                break
        matrix[:, support] -= np.outer(score, p[support])
        gram -= np.outer(score, score)
        loadings.append(p)
    return np.array(loadings)


def list_peers(frames: np.ndarray) -> dict[str, Callable[[], object]]:
    """The same jobs in fastait and pyThermoNDT, where those can be imported."""
    peers: dict[str, Callable[[], object]] = {}
    if find_spec("fastait"):
        import torch
        from fastait import pct, ppt, statistics, tsr

        tensor = torch.from_numpy(frames)
        peers["PCT: fastait"] = lambda: pct.pct(tensor, 10)
        peers["TSR: fastait"] = lambda: tsr.tsr(tensor, degree=5).coefficients()
        peers["PPT: fastait"] = lambda: ppt.ppt(tensor)
        peers["Moments: fastait"] = lambda: (
            statistics.skewness(tensor),
            statistics.kurtosis(tensor),
        )
    if find_spec("pythermondt"):
        import torch
        from pythermondt import transforms
        from pythermondt.data import ThermoContainer

        stack = torch.from_numpy(frames).permute(1, 2, 0).contiguous()  # its own layout, untimed
        spectrum = transforms.PulsePhaseThermography(range(1, 11))
        phase = transforms.ExtractPhase(unwrap=False)

        def run_pythermondt_ppt() -> object:
            container = ThermoContainer()  # its transforms consume the container
            container.update_dataset("/Data/Tdata", stack)
            container.update_dataset("/MetaData/DomainValues", torch.arange(float(len(frames))))
            return phase(spectrum(container))

        peers["PPT: pyThermoNDT"] = run_pythermondt_ppt
    return peers
