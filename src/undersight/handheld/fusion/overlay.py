"""Render temperatures, names and alarms over a colour frame."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from undersight.core.errors import InputError
from undersight.core.outlines import trace_outline
from undersight.geometry import Pose
from undersight.handheld.alarms import TemperatureLimits, find_component_indices
from undersight.handheld.fusion.thermal_fusion import ThermalFusion, ThermalReading
from undersight.handheld.verdict import format_value
from undersight.io.names import format_names

_MAX_SIDE_PX = 1280  # pixels a side
_OPACITY = 0.72
_BANNER_HEIGHT = 58  # pixels at a font scale of 1
_MAX_LABEL_COUNT = 24
_WHITE, _GREY, _RED, _DARK = (255, 255, 255), (170, 170, 170), (220, 30, 30), (24, 24, 24)
_FONT = cv2.FONT_HERSHEY_SIMPLEX
_RAMP = cv2.applyColorMap(np.arange(256, dtype=np.uint8)[:, None], cv2.COLORMAP_INFERNO)
_PALETTE = np.ascontiguousarray(_RAMP[..., ::-1])

ValueRange = tuple[float, float]
RgbColour = tuple[int, int, int]


class OverlayRenderer:
    """Renders the whole device, only the components in `show`, or only values in `span`."""

    def __init__(
        self,
        fusion: ThermalFusion,
        limits: TemperatureLimits,
        show: str | Sequence[str] = (),
        span: Sequence[float] | None = None,
        unit: str = "°C",
    ) -> None:
        self.fusion, self.limits, self.unit = fusion, limits, unit
        self.names = fusion.surface.device.component_names
        self.selected = find_component_indices(
            "show", [show] if isinstance(show, str) else show, self.names
        )
        if span is not None and not (len(span) == 2 and -np.inf < span[0] < span[1] < np.inf):
            raise InputError(f"range must be a lower and a higher temperature, but got {span}")
        self.span = None if span is None else (span[0], span[1])

    def blend_temperatures(
        self,
        rgb: NDArray,
        pose: Pose | None,
        reading: ThermalReading | None,
        value_range: ValueRange,
    ) -> tuple[NDArray, NDArray | None]:
        """Return the frame blended with the temperatures, and a downscaled component map."""
        scale_factor = min(1, _MAX_SIDE_PX / max(rgb.shape))
        size = [
            2 * round(length * scale_factor / 2) for length in rgb.shape[1::-1]
        ]  # 4:2:0 needs even
        image = cv2.resize(rgb, size, interpolation=cv2.INTER_AREA)
        if pose is None:
            return image, None
        values, component_map = self.fusion.register_reading(reading, pose)
        mask = np.isfinite(values)
        if self.selected:
            mask &= np.isin(component_map, self.selected)
        if self.span:
            mask &= (values >= self.span[0]) & (values <= self.span[1])
        colours = cv2.resize(apply_colour_map(values, self.span or value_range), size)
        weight = cv2.resize(np.where(mask, np.float32(_OPACITY), 0), size)
        return cv2.blendLinear(colours, image, weight, 1 - weight), component_map

    def render_frame(
        self,
        rgb: NDArray,
        pose: Pose | None,
        reading: ThermalReading | None,
        value_range: ValueRange,
        caption: str = "",
    ) -> NDArray[np.uint8]:
        """Add labels, a colour bar and a banner with `caption` to `blend_temperatures`."""
        image, component_map = self.blend_temperatures(rgb, pose, reading, value_range)
        font_scale, banner, colour = max(image.shape) / 1500, "", _DARK
        if component_map is None:
            banner, colour = "DEVICE LOST: no temperatures", (150, 95, 0)
        elif reading is None:
            banner = "No thermal frame"
            self._draw_components(
                image, component_map, np.full(len(self.names), np.nan), [], font_scale
            )
        else:
            alarms = np.flatnonzero(
                self.limits.find_alarms(reading.peak, reading.unlabelled_peak)
            ).tolist()
            self._draw_components(image, component_map, reading.peak, alarms, font_scale)
            draw_colour_bar(image, self.span or value_range, self.unit)
            if alarms:
                banner, colour = (
                    f"ALARM: {format_names((self.limits.names[k] for k in alarms), 3)}",
                    _RED,
                )
        if text := "   ".join(filter(None, [banner, caption])):
            image[: round(_BANNER_HEIGHT * font_scale)] = colour
            cv2.putText(image, text, (8, round(41 * font_scale)), _FONT, 1.25 * font_scale, _WHITE)
        return image

    def _draw_components(
        self,
        image: NDArray,
        component_map: NDArray,
        peaks: NDArray,
        alarms: list[int],
        font_scale: float,
    ) -> None:
        """Outline and label the components while there is space: alarms first, then the hottest."""
        present = np.bincount(component_map[component_map >= 0], minlength=len(peaks)) > 0
        indices = [k for k in np.argsort(-peaks).tolist() if present[k]]
        indices = [k for k in indices if not self.selected or k in self.selected or k in alarms]
        scale_factor = np.divide(image.shape[1::-1], component_map.shape[::-1])
        occupied_boxes: list[tuple[int, int, int, int]] = []
        labels = []
        for index in sorted(indices, key=lambda k: k not in alarms)[:_MAX_LABEL_COUNT]:
            outline = np.array(trace_outline(component_map == index), np.float32)
            simplified = cv2.approxPolyDP(outline, min(1, len(outline) / 10), closed=True)
            polygon = ((simplified + 0.5) * scale_factor).astype(np.int32)
            is_read = bool(np.isfinite(peaks[index]))
            line = _RED if index in alarms else _WHITE if is_read else _GREY
            cv2.polylines(image, [polygon], True, line, 2 if index in alarms else 1, cv2.LINE_AA)
            value = format_value(peaks[index], self.unit) if is_read else "–"
            text = f"{self.names[index][:24]} {value}"
            if box := _find_label_box(
                text, font_scale, cv2.boundingRect(polygon), occupied_boxes, image.shape
            ):
                occupied_boxes.append(box)
                labels.append((text, box, _RED if index in alarms else _DARK))
        for text, box, colour in labels:
            _draw_label(image, text, box, font_scale, colour)


def apply_colour_map(values: NDArray, value_range: ValueRange) -> NDArray:
    """Map `values` to RGB over `value_range`; NaN takes the lowest colour."""
    levels = (np.fmax(values, np.float32(value_range[0])) - value_range[0]) * (
        255 / (value_range[1] - value_range[0])
    )
    return cv2.applyColorMap(cv2.convertScaleAbs(levels), _PALETTE)


def make_colour_range(low: float, high: float) -> ValueRange:
    """Return a colour range of at least 2 units, so that noise does not fill it."""
    return (float(low), float(max(high, low + 2))) if np.isfinite(low + high) else (0.0, 1.0)


def draw_colour_bar(image: NDArray, value_range: ValueRange, unit: str) -> None:
    """Draw a colour bar in the lower right corner."""
    rows, columns = image.shape[:2]
    font_scale = max(rows, columns) / 1500
    width, height = max(1, columns // 6), max(1, round(30 * font_scale))
    low, high = (format_value(end, unit) for end in value_range)
    widths = [_measure_text(text, font_scale)[0] for text in (low, high)]
    left, top = columns - 4 - widths[1] - width, rows - 4 - height
    if min(left, top) < 0:
        return
    image[top : top + height, left : left + width] = cv2.resize(_PALETTE.swapaxes(0, 1), (width, 1))
    _draw_label(image, low, (left - widths[0], top, widths[0], height), font_scale, _DARK)
    _draw_label(image, high, (left + width, top, widths[1], height), font_scale, _DARK)


def _measure_text(text: str, font_scale: float) -> tuple[int, int]:
    return cv2.getTextSize(text, _FONT, font_scale, 1)[0][0] + 6, round(34 * font_scale)


def _draw_label(
    image: NDArray, text: str, box: Sequence[int], font_scale: float, colour: RgbColour
) -> None:
    x, y, width, height = box
    cv2.rectangle(image, (x, y, width, height), colour, -1)
    cv2.putText(image, text, (x + 3, y + round(0.78 * height)), _FONT, font_scale, _WHITE)


def _find_label_box(
    text: str,
    font_scale: float,
    component_box: Sequence[int],
    occupied_boxes: Sequence[Sequence[int]],
    shape: Sequence[int],
) -> tuple[int, int, int, int] | None:
    """Return a free (x, y, width, height) for a label near `component_box`, or None."""
    width, height = _measure_text(text, font_scale)
    x = max(0, min(component_box[0] + (component_box[2] - width) // 2, shape[1] - width))
    above, below = component_box[1] - height - 2, component_box[1] + component_box[3] + 2
    for y in (
        above,
        below,
        component_box[1] + (component_box[3] - height) // 2,
        above - height,
        below + height,
    ):
        overlaps = any(-width < x - a < w and -height < y - b < h for a, b, w, h in occupied_boxes)
        if not overlaps and _BANNER_HEIGHT * font_scale <= y <= shape[0] - height:
            return x, y, width, height
    return None
