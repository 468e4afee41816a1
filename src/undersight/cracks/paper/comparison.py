"""Compare cameras: the same measures on several images of one scene."""

import os
from collections.abc import Mapping

import cv2
import numpy as np

from undersight.core.result import Curves, Figure, Row
from undersight.cracks.paper.analysis import analyse
from undersight.cracks.paper.pipeline import convert_to_rgb, segment

TITLE = "Thermal against ordinary camera"
_LEVELS = np.arange(256).tolist()


def compare(
    views: Mapping[str, np.ndarray],
    edges: str = "sobel",
    brisque_model: str | os.PathLike[str] | None = None,
) -> tuple[list[Row], list[Figure]]:
    """Return a row of measures per named uint8 image, and figures of outputs and histograms.

    All are resized to the smallest, because the measures depend on the resolution.

    >>> grain = np.random.default_rng(0).integers(0, 256, (64, 64), np.uint8)
    >>> rows, _ = compare({"coarse": grain // 128, "fine": grain})
    >>> [round(row["entropy (bits)"]) for row in rows]
    [1, 8]
    """
    images = {name: convert_to_rgb(view, name) for name, view in views.items()}
    size = min(images.values(), key=np.size).shape[1::-1]
    rows, figures, histograms, cdfs = [], [], {}, {}
    for name, image in images.items():
        image = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
        stages = segment(image, edges)
        analysis = analyse(image, None, brisque_model, stages=stages)
        tones = analysis.tones
        rows.append(
            {"picture": name, "entropy (bits)": tones.entropy, "CDF gap": tones.cdf_gap}
            | {"marked (%)": 100 * float(stages.mask.mean())}
            | analysis.tables["Image quality"][0]
        )
        figures.append(Figure(TITLE, f"{name}: the pipeline's output", stages.filtered))
        histograms[name], cdfs[name] = (100 * tones.fractions).tolist(), tones.cdf.tolist()
    return rows, [
        *figures,
        Figure(TITLE, "Histograms", Curves(_LEVELS, histograms, "grey level", "pixels (%)")),
        Figure(TITLE, "CDFs", Curves(_LEVELS, cdfs, "grey level", "fraction of pixels")),
    ]
