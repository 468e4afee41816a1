"""A demo that needs no file: a drawn wall with two cracks, a joint, a stain and a shadow."""

from dataclasses import dataclass

import cv2
import numpy as np

from undersight.core.result import Result
from undersight.cracks.pipeline import find

PIXEL_SIZE = 0.25  # mm
_SHAPE = (600, 800)
_CRACKS = (((40, 70), 0.75, 620, 6.0), ((470, 260), -0.7, 260, 2.5))  # start, heading, px, px
_SUPERSAMPLING = 4


@dataclass(frozen=True, eq=False)
class DemoWall:
    """A uint8 RGB ``photo``, its cracks' labels, and each one's length and width in pixels."""

    photo: np.ndarray
    labels: np.ndarray
    sizes: list[tuple[float, float]]


def demo_wall() -> DemoWall:
    """Draw the demo wall, which is the same on every call."""
    rng = np.random.default_rng(0)

    def sample_noise(size: float, shape: tuple[int, int] = _SHAPE) -> np.ndarray:
        field = cv2.GaussianBlur(rng.standard_normal(shape, np.float32), (0, 0), size)
        return np.asarray(field / field.std())

    y, x = np.indices(_SHAPE)
    brightness = 1 + 0.03 * sample_noise(0.8) + 0.02 * sample_noise(3) + 0.02 * sample_noise(15)
    brightness *= 1 - 0.5 * np.clip(3 * (sample_noise(1.8) - 3), 0, 1)  # pores
    brightness *= 1 - 0.25 * np.clip(
        8 - np.hypot(x - 150, y - 460) / 9 + 0.7 * sample_noise(6), 0, 1
    )
    brightness *= 1 - 0.6 * (abs(x - 730) < 3)  # the joint
    brightness *= 1 - 0.3 * np.clip((y + 0.3 * x - 690) / 8, 0, 1)  # the shadow
    labels = np.zeros(_SHAPE, np.uint16)
    for crack_id, (start, heading, length, width) in enumerate(_CRACKS, 1):
        headings = (
            heading + 0.3 * sample_noise(3, (1, length))[0] + 0.2 * sample_noise(20, (1, length))[0]
        )
        points = start + np.cumsum(np.column_stack([np.cos(headings), np.sin(headings)]), axis=0)
        canvas = np.zeros((_SHAPE[0] * _SUPERSAMPLING, _SHAPE[1] * _SUPERSAMPLING), np.uint8)
        cv2.polylines(
            canvas,
            [np.round(points * _SUPERSAMPLING).astype(np.int32)],
            False,
            255,
            int(width * _SUPERSAMPLING),
        )
        coverage = cv2.resize(canvas, _SHAPE[::-1], interpolation=cv2.INTER_AREA) / 255
        brightness *= 1 - 0.7 * coverage
        labels[coverage > 0.5] = crack_id
    photo = np.clip(brightness[..., None] * (186, 181, 172), 0, 255).astype(np.uint8)
    return DemoWall(photo, labels, [(length, width) for *_, length, width in _CRACKS])


def run_demo() -> Result:
    """Run `find` on the demo wall, and tabulate the findings beside the true cracks."""
    wall = demo_wall()
    result = find(wall.photo, pixel_size=PIXEL_SIZE)
    rows = []
    for crack_id, (length, width) in enumerate(wall.sizes, 1):
        finding_id = int(np.bincount(result.labels[wall.labels == crack_id]).argmax())
        details = result.findings[finding_id - 1].details if finding_id else {}
        rows.append(
            {
                "true_crack": crack_id,
                "found_as": f"No. {finding_id}" if finding_id else "missed",
                "true_length_mm": length * PIXEL_SIZE,
                "length_mm": details.get("length_mm"),
                "true_width_mm": width * PIXEL_SIZE,
                "mean_width_mm": details.get("mean_width_mm"),
            }
        )
    result.source, result.truth = "A drawn wall", wall.labels
    result.details["simulated"] = True
    result.tables["Simulated truth beside the findings"] = rows
    png = cv2.imencode(".png", wall.photo[..., ::-1])[1].tobytes()
    result.files["wall.png"] = lambda path: path.write_bytes(png)
    return result
