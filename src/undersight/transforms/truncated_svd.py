"""The leading singular vectors of a recording, on which PCT and the related methods build."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from undersight.core.maps import Maps
from undersight.core.parallel import map_in_threads
from undersight.core.tiles import OutputT, Plan
from undersight.transforms.method_input import MethodInput, check_count, make_numbered_names
from undersight.transforms.scaled_matrix import ScaledMatrix, Scaling, build_scaled_matrix

MAX_COMPONENTS = 256
_CHUNK_PIXEL_COUNT = 15_000
_MIN_THREADED_CHUNK_COUNT = 8
_THREAD_TASK_COUNT = 4


@dataclass(frozen=True)
class SvdParameters:
    """Selects between the direct solver (the Gram matrix) and block Lanczos, and stops the latter.

    Attributes
    ----------
    direct_frame_count, direct_product_count : up to so many frames, or so many multiplications
        (frames² × pixels), the direct solver is used from the start.
    max_direct_frame_count, max_direct_lazy_bytes : beyond these it needs too much memory.
    min_float32_product_count : from so many multiplications, the Gram matrix is tried in float32.
    max_float32_error : its allowed rounding error, as a fraction of the weakest requested energy.
    frames_per_round : the Gram matrix of so many frames costs as much as one Lanczos round.
    max_round_count : the limit on rounds where the direct solver cannot take over.
    oversampling : curves in a Lanczos block beyond those requested.
    random_curve_count, linear_curve_count : see `_make_initial_curves`.
    min_noise_ratio : the energy of a signal component, relative to the upper edge of the noise.
    tolerance : the allowed error of a signal image, in radians. A correlation of 0.999 is 0.045.
    """

    direct_frame_count: int = 160
    direct_product_count: float = 5e8
    max_direct_frame_count: int = 1500
    max_direct_lazy_bytes: int = 2**29
    min_float32_product_count: float = 1e8
    max_float32_error: float = 0.02
    frames_per_round: int = 200
    max_round_count: int = 12
    oversampling: int = 6
    random_curve_count: int = 3
    linear_curve_count: int = 8
    min_noise_ratio: float = 1.25
    tolerance: float = 0.02


PARAMETERS = SvdParameters()


@dataclass(eq=False)
class Subspace:
    """A low-rank approximation ``curves @ scores`` of ``matrix``, strongest component first."""

    matrix: ScaledMatrix
    curves: np.ndarray  # (frames, n), orthonormal
    scores: np.ndarray  # (n, pixels) float32, orthogonal
    energies: np.ndarray  # squared singular values


ImageProposer = Callable[[Subspace], np.ndarray]


def compute_subspace(
    source: MethodInput,
    count: int,
    scaling: Scaling,
    extra_count: int = 0,
    propose_images: ImageProposer | None = None,
) -> Plan[Subspace]:
    """Compute the leading principal components.

    Parameters
    ----------
    source, scaling : define the matrix.
    count : the number of components.
    extra_count : further components, which may be less accurate.
    propose_images : makes (n, pixels) images from a preliminary subspace. Their time curves, which
        noise tilts out of the leading subspace, are added as further components.

    Raises
    ------
    InputError : ``count`` or ``scaling`` is invalid, or no pixel is finite in all frames.
    """
    frames = source.frames
    frame_count = len(frames)
    check_count(
        "components", count, 1, min(frame_count, MAX_COMPONENTS), f" for {frame_count} frames"
    )
    matrix = yield from build_scaled_matrix(source, scaling)
    can_solve_directly = frame_count <= PARAMETERS.max_direct_frame_count and (
        isinstance(frames, np.ndarray)
        or frames.size * frames.dtype.itemsize <= PARAMETERS.max_direct_lazy_bytes
    )
    is_small = (
        frame_count <= PARAMETERS.direct_frame_count
        or frame_count * frames.size <= PARAMETERS.direct_product_count
    )
    if not (can_solve_directly and is_small):
        round_count = PARAMETERS.max_round_count
        if can_solve_directly:  # spend at most as much on the iteration as the alternative costs
            round_count = max(2, frame_count // PARAMETERS.frames_per_round)
        subspace, has_converged = yield from _run_lanczos(
            matrix, count, extra_count, propose_images, round_count
        )
        if has_converged or not can_solve_directly:
            return subspace
        del subspace

    subspace = yield from _solve_directly(matrix, count, extra_count)
    if propose_images and count + extra_count < frame_count:
        images = matrix.centre_images(propose_images(subspace))
        curves, blocks = yield from _extend_subspace(subspace, images)
        return _rotate_subspace(matrix, curves, blocks, *_compute_ritz_pairs(blocks), None)
    return subspace


def compute_signs(images: np.ndarray) -> np.ndarray:
    """Return a column of ±1 that makes the third moment of each (n, pixels) image positive."""
    normalized = (image / max(image.max(), -image.min()) for image in images)
    return np.array([[-1 if np.dot(x * x, x) < 0 else 1] for x in normalized], np.float32)


def build_component_maps(matrix: ScaledMatrix, images: np.ndarray, prefix: str) -> Maps:
    """Return (n, pixels) images as numbered maps with deterministic signs."""
    images *= compute_signs(images)
    images[:, np.flatnonzero(~matrix.valid)] = np.nan
    return matrix.source.build_maps(images, make_numbered_names(prefix, len(images)))


def map_pixel_chunks(function: Callable[[slice], OutputT], pixel_count: int) -> list[OutputT]:
    """Apply ``function`` to cache-sized slices of a flat image, in threads if there are many."""
    starts = range(0, pixel_count, _CHUNK_PIXEL_COUNT)
    chunks = [slice(start, start + _CHUNK_PIXEL_COUNT) for start in starts]
    if len(chunks) < _MIN_THREADED_CHUNK_COUNT:
        return [function(chunk) for chunk in chunks]
    tasks = [chunks[index::_THREAD_TASK_COUNT] for index in range(_THREAD_TASK_COUNT)]
    task_outputs = map_in_threads(lambda task: [function(chunk) for chunk in task], tasks)
    return [output for outputs in task_outputs for output in outputs]


def _solve_directly(matrix: ScaledMatrix, count: int, extra_count: int) -> Plan[Subspace]:
    """Diagonalise the Gram matrix: in float32 if that resolves the components, else in float64."""
    frames = matrix.source.frames
    is_large = len(frames) * frames.size >= PARAMETERS.min_float32_product_count
    for dtype in (np.float32, np.float64) if is_large else (np.float64,):
        gram, error = yield from matrix.compute_gram(dtype)
        energies, curves = np.linalg.eigh(gram)
        if error <= PARAMETERS.max_float32_error * energies[-count]:
            break
    energies, curves = (
        energies[::-1][: count + extra_count],
        curves[:, ::-1][:, : count + extra_count],
    )
    return Subspace(matrix, curves, (yield from matrix.project_on_curves(curves)), energies.clip(0))


def _run_lanczos(
    matrix: ScaledMatrix,
    count: int,
    extra_count: int,
    propose_images: ImageProposer | None,
    round_count: int,
) -> Plan[tuple[Subspace, bool]]:
    """Restarted block Lanczos, and whether it converged. It reads once, then twice per round."""
    frame_count, block_size = len(matrix.source.frames), count + PARAMETERS.oversampling
    curves = _make_initial_curves(frame_count, max(block_size, count + extra_count))
    blocks = [(yield from matrix.project_on_curves(curves))]
    energies, rotation = _compute_ritz_pairs(blocks)
    # Curves not yet fitted to white noise show its mean energy; Marchenko-Pastur gives its edge.
    min_energy = max(energies[-1], 1e-13 * energies[0])
    white_noise_edge = min_energy * (1 + np.sqrt(frame_count / matrix.valid.sum())) ** 2
    has_converged = len(rotation) == frame_count
    for _ in range(round_count):
        if has_converged:
            break
        subspace = _rotate_subspace(matrix, curves, blocks, energies, rotation, 2 * block_size)
        images = subspace.scores[:block_size]
        if propose_images:
            images = np.vstack([images, matrix.centre_images(propose_images(subspace))])
        curves, blocks = yield from _extend_subspace(subspace, images)
        del subspace, images
        energies, rotation = _compute_ritz_pairs(blocks)
        min_energy = min(min_energy, max(energies[-1], 1e-13 * energies[0]))
        updates = np.linalg.norm(rotation[len(blocks[0]) :], axis=0)
        has_converged = len(rotation) == frame_count or _has_converged(
            energies, updates, min_energy, white_noise_edge, count
        )
    kept_count = None if propose_images else count + extra_count
    return _rotate_subspace(matrix, curves, blocks, energies, rotation, kept_count), has_converged


def _extend_subspace(
    subspace: Subspace, images: np.ndarray
) -> Plan[tuple[np.ndarray, list[np.ndarray]]]:
    """Add the time curves of ``images``. Returns all curves, and the old and new score blocks."""
    combined = np.hstack([subspace.curves, (yield from subspace.matrix.project_on_images(images))])
    new_curves = np.linalg.qr(combined)[0][:, len(subspace.scores) :]
    new_scores = yield from subspace.matrix.project_on_curves(new_curves)
    return np.hstack([subspace.curves, new_curves]), [subspace.scores, new_scores]


def _make_initial_curves(frame_count: int, count: int) -> np.ndarray:
    """At least ``count`` orthonormal curves.

    Cosines in log time span the cooling, and cosines in linear time the strongest components of
    temporally correlated noise. Random curves assume nothing about the data.
    """
    log_times = np.log(np.arange(frame_count) + 2.0)
    log_phases = (log_times - log_times[0]) / np.ptp(log_times) * np.pi
    linear_phases = np.linspace(0, np.pi, frame_count)
    curves = [
        np.cos(np.outer(log_phases, np.arange(count - PARAMETERS.random_curve_count))),
        np.cos(np.outer(linear_phases, 3 + np.arange(PARAMETERS.linear_curve_count))),
        np.random.default_rng(0).standard_normal((frame_count, PARAMETERS.random_curve_count)),
    ]
    return np.linalg.qr(np.hstack(curves))[0]


def _has_converged(
    energies: np.ndarray,
    updates: np.ndarray,
    min_energy: float,
    white_noise_edge: float,
    count: int,
) -> bool:
    """Whether another round would change no signal component by more than the tolerance.

    Noise of any colour forms a dense cluster of energies, whose vectors are arbitrary and
    converge slowly. The energy at the end of the block estimates that cluster's upper edge, and
    only components clearly above it must converge.

    ``updates`` is the norm of each Ritz vector's part in the newest block. Its residual is about
    that norm times the Lanczos off-diagonal, about a quarter of the remaining energy range.
    """
    block_edge = energies[count + PARAMETERS.oversampling - 2]
    noise_edge = max(white_noise_edge, block_edge)
    signal = np.flatnonzero(energies[:count] > PARAMETERS.min_noise_ratio * noise_edge)
    residuals = updates[signal] * max(block_edge - min_energy, 0) / 4
    curve_errors = residuals / (energies[signal] - block_edge)
    image_errors = curve_errors * np.sqrt(block_edge / energies[signal])
    gaps = -np.diff(energies, prepend=np.inf)
    mixing_errors = curve_errors * residuals / np.minimum(gaps[signal], gaps[signal + 1])
    return not (np.maximum(image_errors, mixing_errors) > PARAMETERS.tolerance).any()


def _compute_ritz_pairs(blocks: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The descending energies and the eigenvectors of the Gram matrix of the stacked scores."""

    def compute_gram(pixels: slice) -> np.ndarray:
        scores = np.vstack([block[:, pixels] for block in blocks], dtype=float)
        return scores @ scores.T

    gram = np.sum(map_pixel_chunks(compute_gram, blocks[0].shape[1]), axis=0)
    energies, rotation = np.linalg.eigh(gram)
    return energies[::-1].clip(0), rotation[:, ::-1]


def _rotate_subspace(
    matrix: ScaledMatrix,
    curves: np.ndarray,
    blocks: list[np.ndarray],
    energies: np.ndarray,
    rotation: np.ndarray,
    kept_count: int | None,
) -> Subspace:
    """The first ``kept_count`` Ritz vectors. Clears ``blocks`` to release their memory."""
    weights = rotation[:, :kept_count].T.astype(np.float32)
    scores = np.empty((len(weights), blocks[0].shape[1]), np.float32)

    def fill_scores(pixels: slice) -> None:
        scores[:, pixels] = weights @ np.vstack([block[:, pixels] for block in blocks])

    map_pixel_chunks(fill_scores, scores.shape[1])
    blocks.clear()
    return Subspace(matrix, curves @ rotation[:, :kept_count], scores, energies[:kept_count])
