"""Speed of the paper's pipeline, the quality measures and the search for copies, beside peers."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np
import pypiqe
import skimage.data
from scipy import ndimage
from skimage import color, filters, transform
from sklearn.cluster import KMeans

from benchmarks.measure import measure_best_time, print_table, run_python
from undersight.cracks.classifier.duplicates import FREQUENCY_COUNT, group_duplicates
from undersight.cracks.paper.analysis import analyse
from undersight.cracks.paper.pipeline import segment
from undersight.metrics import quality

Work = Callable[[], object]


def run_reference_pipeline(rgb: np.ndarray) -> np.ndarray:
    """The same steps, as scikit-image and scikit-learn offer them."""
    resized = transform.resize(rgb, (576, 720))
    means = KMeans(4, n_init=1, random_state=0).fit(resized.reshape(-1, 3))
    grey = color.rgb2gray(means.cluster_centers_[means.labels_].reshape(resized.shape))
    edges = filters.sobel(grey)
    output = (edges <= filters.threshold_otsu(edges)).astype(np.uint8)
    for _ in range(3):
        output = ndimage.median_filter(output, 3)
    return output


def compare_all_pairs(fingerprints: np.ndarray) -> None:
    """The products that comparing every pair in eight flips and turns would take."""
    flat = fingerprints.reshape(len(fingerprints), -1)
    for start in range(0, len(flat), 256):
        (np.tile(flat[start : start + 256], (8, 1)) @ flat[: start + 256].T).max()


def list_comparisons(directory: Path) -> Iterator[tuple[str, Work, str, Work]]:
    for size in ((640, 480), (4000, 3000)):
        rgb, name = cv2.resize(skimage.data.coffee(), size), "{}×{}".format(*size)
        path = directory / f"{name}.jpg"
        cv2.imwrite(str(path), rgb[..., ::-1])
        find = ("-m", "undersight", "cracks", "find", path, "-o", directory / name)
        yield (
            f"Pipeline, {name}",
            lambda x=rgb: segment(x),
            "scikit-image and -learn",
            (lambda x=rgb: run_reference_pipeline(x)),
        )
        yield (
            f"Analysis, {name}",
            lambda x=rgb: analyse(x),
            "pypiqe alone",
            (lambda x=rgb: pypiqe.piqe(x[:1536, :2048])),
        )
        yield (
            f"`find --method paper`, {name}",
            (lambda x=find: run_python(*x, "--method", "paper")),
            "`find`",
            lambda x=find: run_python(*x),
        )
    grey = skimage.data.gravel()
    yield "PIQE, 512×512", lambda: quality.piqe(grey), "pypiqe", lambda: pypiqe.piqe(grey)
    fingerprints = (
        np.random.default_rng(0)
        .normal(size=(20_000, FREQUENCY_COUNT, FREQUENCY_COUNT))
        .astype(np.float32)
    )
    fingerprints /= np.linalg.norm(fingerprints, axis=(1, 2), keepdims=True)
    yield (
        "Copies among 20,000",
        lambda: group_duplicates(fingerprints),
        "all pairs",
        (lambda: compare_all_pairs(fingerprints)),
    )


def main() -> None:
    def time_comparison(name: str, ours: Work, peer_name: str, peer: Work) -> tuple[str, ...]:
        elapsed, peer_elapsed = (
            measure_best_time(ours, 1 if "find" in name else 2),
            measure_best_time(peer, 1),
        )
        return (
            name,
            f"{elapsed:.3f} s",
            peer_name,
            f"{peer_elapsed:.3f} s",
            f"{peer_elapsed / elapsed:.1f}×",
        )

    with tempfile.TemporaryDirectory() as directory:
        header = ("Work", "Time", "Beside", "Its time", "Its time over ours")
        print_table(header, (time_comparison(*row) for row in list_comparisons(Path(directory))))


if __name__ == "__main__":
    main()
