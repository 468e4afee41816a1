"""Draw a result as a matplotlib figure, for notebooks and papers."""

import math

import numpy as np
from matplotlib import colormaps, pyplot
from matplotlib.axes import Axes
from matplotlib.colors import FuncNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke

from undersight.core.result import Result
from undersight.report import images
from undersight.report.formatting import format_headline, is_map_comparison
from undersight.report.outlines import Outline, trace_finding_outlines, trace_label_outlines
from undersight.report.sections import MAX_MAPS, MAX_ROWS
from undersight.report.templating import format_colour_bar_ticks
from undersight.review.measurement import get_main_map, get_uniform_scale

_MAX_PANELS_IN_ONE_ROW = 3
_TICK_COUNT = 5


def draw_result(result: Result) -> Figure:
    """See `undersight.plot`."""
    pixel_size = get_uniform_scale(result)
    maps, (rows, columns), scale = result.maps, result.labels.shape, pixel_size or 1.0
    # Without a scale, pixel centres lie at integers, as in any other imshow.
    origin = 0.0 if pixel_size else -0.5
    extent = (origin, origin + columns * scale, origin + rows * scale, origin)
    if maps and is_map_comparison(result):
        figure, axes = _create_axes(min(len(maps), MAX_MAPS), 3.6, maps.images.shape[1:])
        for axis, name, unit, image in zip(axes, maps.names, maps.units, maps.images, strict=False):
            colour_scale = images.ColourScale(*images.compute_colour_range(image))
            _draw_map(axis, name, unit, image, colour_scale, extent)
    else:
        name, unit, image = get_main_map(result)
        title = name if result.photo is None else "Findings"
        layers = {title: trace_finding_outlines(result.labels, result.findings[:MAX_ROWS])}
        if result.truth is not None:
            layers["Truth (simulated)"] = trace_label_outlines(result.truth, MAX_ROWS)
        figure, axes = _create_axes(len(layers), 6.4, result.labels.shape)
        for axis, (title, outlines) in zip(axes, layers.items(), strict=True):
            if result.photo is None:
                _draw_map(axis, title, unit, image, images.compute_main_scale(result), extent)
            else:
                axis.imshow(result.photo, extent=extent)
                axis.set_title(title)
            _draw_outlines(axis, outlines, scale, origin)
    for axis in axes:
        axis.set_xlabel("mm" if pixel_size else "px")
    figure.suptitle(f"{result.source}: {format_headline(result)}", parse_math=False)
    return figure


def _create_axes(count: int, inches: float, shape: tuple[int, ...]) -> tuple[Figure, list[Axes]]:
    columns = count if count <= _MAX_PANELS_IN_ONE_ROW else math.ceil(math.sqrt(count))
    rows = math.ceil(count / columns)
    height = inches * 0.8 * min(max(shape[0] / shape[1], 0.4), 1.5) + 0.8
    figure = pyplot.figure(figsize=(columns * inches, rows * height), layout="compressed")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def _draw_map(
    axis: Axes,
    title: str,
    unit: str,
    image: np.ndarray,
    scale: images.ColourScale,
    extent: tuple[float, float, float, float],
) -> None:
    red, green, blue = (level / 255 for level in images.NO_VALUE_RGB)
    colour_map = colormaps["inferno"].with_extremes(bad=(red, green, blue))
    norm, ticks = Normalize(scale.low, scale.high), None
    if scale.linear_width is not None:
        norm = FuncNorm((scale.compress_values, scale.expand_values), scale.low, scale.high)
        ticks = [float(label) for label in format_colour_bar_ticks(scale, _TICK_COUNT)]
    mappable = axis.imshow(image, colour_map, norm, extent=extent)
    axis.set_title(title, parse_math=False)
    pyplot.colorbar(mappable, ax=axis, label=unit, ticks=ticks)


def _draw_outlines(axis: Axes, outlines: list[Outline], scale: float, origin: float) -> None:
    axis.autoscale(False)
    halo = [withStroke(linewidth=1.8, foreground="black")]
    for outline in outlines:
        for loop in outline.loops:
            x, y = (np.vstack([loop, loop[:1]]) * scale + origin).T
            axis.plot(x, y, color="cyan", linewidth=0.8, path_effects=halo)
        axis.annotate(
            str(outline.id),
            (outline.top[0] * scale + origin, outline.top[1] * scale + origin),
            xytext=(0, 4),
            textcoords="offset points",
            color="white",
            horizontalalignment="center",
            path_effects=halo,
        )
