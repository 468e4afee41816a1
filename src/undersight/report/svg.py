"""Lay out the reports' SVG: outlines over an image, and charts."""

import math
from dataclasses import dataclass

import numpy as np

from undersight.core.result import Curves
from undersight.report.formatting import format_value
from undersight.report.outlines import Outline

Ticks = list[tuple[float, str]]  # a position and its label

CHART_WIDTH, CHART_HEIGHT = 220, 130
_CHART_SIZE = CHART_WIDTH, CHART_HEIGHT
_MAX_LINE_POINTS = 160
_MAX_DOTS = 1000
_BADGE_RADIUS = 11
_MIN_BADGE_DISTANCE = 1.7 * _BADGE_RADIUS
_MIN_LOG_RATIO_X, _MIN_LOG_RATIO_Y = 30, 5  # the highest value over the lowest, for a log axis
_AXIS_MARGIN = 0.05


@dataclass
class OverlayLayout:
    """Numbered outlines over an image of ``width`` by ``height`` SVG units."""

    width: float
    height: float
    paths: list[str]
    badges: list[tuple[int, float, float]]
    x_ticks: Ticks
    y_ticks: Ticks
    unit: str


@dataclass
class ChartLayout:
    """SVG paths by line name, in a box of CHART_WIDTH by CHART_HEIGHT."""

    paths: dict[str, str]
    x_ticks: Ticks
    y_ticks: Ticks
    x_label: str
    y_label: str
    dots: bool


def list_round_values(low: float, high: float, max_intervals: int) -> list[float]:
    """Evenly spaced round values from ``low`` to ``high``.

    >>> list_round_values(0.3, 9.2, 5)
    [2.0, 4.0, 6.0, 8.0]
    """
    min_step = (high - low) / max_intervals
    decade = 10.0 ** math.floor(math.log10(min_step))
    step = next(decade * factor for factor in (1, 2, 5, 10) if decade * factor >= min_step)
    return [step * index for index in range(math.ceil(low / step), math.floor(high / step) + 1)]


def build_overlay(
    outlines: list[Outline], shape: tuple[int, ...], max_side: float, pixel_size: float | None
) -> OverlayLayout:
    """Fit an image of (rows, columns) into ``max_side`` units. The axes are in mm if possible."""
    rows, columns = shape
    scale_factor = max_side / max(rows, columns)
    width, height = round(columns * scale_factor, 1), round(rows * scale_factor, 1)
    paths = []
    badges: list[tuple[int, float, float]] = []
    for outline in outlines:
        paths.append("".join(f"{_format_path(loop * scale_factor)}Z" for loop in outline.loops))
        occupied = np.reshape(badges, (-1, 3))[:, 1:]
        x, y = _find_badge_position(outline, scale_factor, (width, height), occupied)
        badges.append((outline.id, round(x, 1), round(y, 1)))
    units_per_pixel = pixel_size or 1
    values = list_round_values(0, max(rows, columns) * units_per_pixel, 10)
    x_ticks, y_ticks = (
        [
            (round(value / units_per_pixel * scale_factor, 1), format_value(value, 6))
            for value in values
            if value <= side * units_per_pixel and (pixel_size or value.is_integer())
        ]
        for side in (columns, rows)
    )
    unit = "mm" if pixel_size else "px"
    return OverlayLayout(width, height, paths, badges, x_ticks, y_ticks, unit)


def _find_badge_position(
    outline: Outline, scale_factor: float, size: tuple[float, float], occupied: np.ndarray
) -> np.ndarray:
    """The first of above, below, right and left that covers neither the region nor a badge."""
    points = outline.loops[0] * scale_factor
    extremes = [points[:, 1].argmax(), points[:, 0].argmax(), points[:, 0].argmin()]
    anchors = np.vstack([np.multiply(outline.top, scale_factor), points[extremes]])
    preferred = anchors + np.array([(0, -1), (0, 1), (1, 0), (-1, 0)]) * (_BADGE_RADIUS + 2)
    positions = np.clip(preferred, _BADGE_RADIUS, np.subtract(size, _BADGE_RADIUS))
    is_displaced = np.linalg.norm(positions - preferred, axis=1) > _BADGE_RADIUS
    distances = np.linalg.norm(positions[:, None] - occupied, axis=2)
    is_covered = (distances < _MIN_BADGE_DISTANCE).any(axis=1)
    return positions[np.lexsort((is_displaced, is_covered))[0]]


def build_chart(curves: Curves) -> ChartLayout | None:
    """Lay out ``curves``; None if no point is finite.

    Decades of time get log axes, on which a semi-infinite body cools along a straight line.
    """
    x = np.asarray(curves.x, float)
    lines = {name: np.asarray(line, float) for name, line in curves.lines.items()}
    masks = {name: np.isfinite(x) & np.isfinite(line) for name, line in lines.items()}
    if not any(mask.any() for mask in masks.values()):
        return None
    x_axis = _ChartAxis(x[np.isfinite(x)], _MIN_LOG_RATIO_X, _AXIS_MARGIN if curves.dots else 0)
    y_axis = _ChartAxis(
        np.concatenate([lines[name][masks[name]] for name in lines]),
        _MIN_LOG_RATIO_Y if x_axis.is_log and not curves.dots else math.inf,
        _AXIS_MARGIN,
    )
    paths = {}
    for name, mask in masks.items():
        points = np.column_stack(
            [x_axis.normalize_values(x[mask]), 1 - y_axis.normalize_values(lines[name][mask])]
        )
        indices = np.flatnonzero(mask)
        paths[name] = _format_dots(points) if curves.dots else _format_line(points, indices)
    x_ticks = [(round(x * CHART_WIDTH, 1), label) for x, label in x_axis.list_ticks()]
    y_ticks = [(round((1 - y) * CHART_HEIGHT, 1), label) for y, label in y_axis.list_ticks()]
    return ChartLayout(paths, x_ticks, y_ticks, curves.x_label, curves.y_label, curves.dots)


class _ChartAxis:
    """Spans ``values``; logarithmic if the highest is ``min_log_ratio`` times the lowest."""

    def __init__(self, values: np.ndarray, min_log_ratio: float, margin: float) -> None:
        low, high = float(values.min()), float(values.max())
        self.is_log = low > 0 and high >= low * min_log_ratio
        if self.is_log:
            low, high = math.log10(low), math.log10(high)
        is_constant = math.isclose(low, high, abs_tol=1e-30)
        padding = max(1, abs(low) / 100) if is_constant else (high - low) * margin
        self.low, self.high = low - padding, high + padding

    def normalize_values(self, values: np.ndarray) -> np.ndarray:
        """The position of each value along the axis, from 0 to 1."""
        return ((np.log10(values) if self.is_log else values) - self.low) / (self.high - self.low)

    def list_ticks(self) -> Ticks:
        if self.is_log:
            decades = int(self.high - self.low)
            factors = {0: (1, 2, 5), 1: (1, 2, 5), 2: (1, 3)}.get(decades, (1,))
            powers = range(math.floor(self.low), math.floor(self.high) + 1, decades // 6 + 1)
            values = [factor * 10.0**power for power in powers for factor in factors]
        else:
            values = list_round_values(self.low, self.high, 5)
        ticks = zip(self.normalize_values(np.array(values)).tolist(), values, strict=True)
        return [(x, format_value(value, 6)) for x, value in ticks if 0 <= round(x, 9) <= 1]


def _format_dots(points: np.ndarray) -> str:
    """Strokes of zero length, which round caps draw as dots."""
    return "".join(f"{_format_path(point[None] * _CHART_SIZE)}h0" for point in points[:_MAX_DOTS])


def _format_line(points: np.ndarray, indices: np.ndarray) -> str:
    """One stroke per run of consecutive ``indices``, so that missing values leave gaps."""
    runs = np.split(points, np.flatnonzero(np.diff(indices) > 1) + 1) if len(points) else []
    if len(runs) > _MAX_LINE_POINTS:  # more gaps than the chart resolves
        runs = [points]
    return "".join(
        _format_dots(run) if len(run) == 1 else _format_path(_decimate_points(run) * _CHART_SIZE)
        for run in runs
    )


def _decimate_points(points: np.ndarray) -> np.ndarray:
    """Keep the minimum and maximum of each narrow column, which preserves short peaks."""
    if len(points) <= _MAX_LINE_POINTS:
        return points
    columns = (points[:, 0] * _MAX_LINE_POINTS / 2).astype(int)
    order = np.lexsort((points[:, 1], columns))
    last_indices = np.flatnonzero(np.diff(columns[order]))
    extremes = order[np.r_[0, last_indices, last_indices + 1, -1]]
    return points[np.unique(np.r_[0, extremes, len(points) - 1])]


def _format_path(points: np.ndarray) -> str:
    return "M" + " ".join(f"{x:.1f},{y:.1f}" for x, y in points.tolist())
