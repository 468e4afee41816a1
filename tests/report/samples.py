"""Synthetic results for the tests of the writer, the report and the runner."""

import numpy as np

from undersight.core.maps import Maps
from undersight.core.result import Curves, Finding, Result
from undersight.core.roi import compute_bounding_box


def sample_result(count=3, shape=(60, 80), maps=2, points=30, source="panel.seq"):
    """``count`` discs on a grid, in noisy maps."""
    rng = np.random.default_rng(count)
    side = int(np.ceil(np.sqrt(max(count, 1))))
    labels = np.zeros(shape, np.uint16)
    y, x = np.ogrid[: shape[0], : shape[1]]
    times = np.arange(1, points + 1) / 10
    findings = []
    for number in range(1, count + 1):
        row, column = (np.add(divmod(number - 1, side), 0.5) * shape / side).tolist()
        disc = np.hypot(y - row, x - column) < min(shape) / side * rng.uniform(0.15, 0.3)
        labels[disc] = number
        x0, y0, x1, y1 = box = compute_bounding_box(disc)
        sound = times**-0.5
        lines = {"defect": (sound + times / (3 + times**2)).tolist(), "sound": sound.tolist()}
        findings.append(
            Finding(
                number,
                "subsurface",
                round(rng.uniform(0.6, 1), 3),
                box,
                int(disc.sum()),
                area_mm2=int(disc.sum()) / 4,
                depth_mm=0.8,
                snr=rng.uniform(3, 40),
                outline=[(x0, y0), (x1, y0), (x1, y1)],
                details={"depth_low_mm": 0.7, "depth_high_mm": 0.95, "contrast": "hot"},
                curves=Curves(times.tolist(), lines, "Time (s)", "Rise (K)"),
            )
        )
    images = (rng.normal(size=(maps, *shape)) + 5 * (labels > 0)).astype(np.float32)
    names = [f"PCT {k + 1}" for k in range(maps)]
    return Result(
        source,
        "defects" if count else "none found",
        labels,
        findings,
        Maps(images, names, ["°C"] * maps) if maps else None,
        names[-1] if maps else None,
        details={"greatest_depth_mm": 2.5},
        warnings=["2 frames were saturated"],
        headline=f"{count} defects found" if count else "No defects found",
        status="flagged" if count else "clear",
        settings={"version": "0.1.0", "pixel_size": 0.5, "material": None},
    )


def contents(folder):
    """Every file under ``folder`` with its bytes, and every folder with None."""
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() if path.is_file() else None
        for path in folder.rglob("*")
    }
