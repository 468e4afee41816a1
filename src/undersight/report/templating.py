"""The Jinja environment of the reports. All text is escaped."""

import math
from functools import cache
from itertools import pairwise
from pathlib import Path

import jinja2

from undersight.core.text import format_count
from undersight.core.version import VERSION
from undersight.report import formatting, images, svg
from undersight.report.sections import MAX_ROWS

TEMPLATE_DIRECTORY = Path(__file__).with_name("templates")


@cache
def get_environment() -> jinja2.Environment:
    """The environment, with the filters and constants that the templates use."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATE_DIRECTORY, encoding="utf-8"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        format_value=formatting.format_value,
        format_count=format_count,
        format_ticks=format_colour_bar_ticks,
        split_table=formatting.split_table,
    )
    environment.globals.update(
        version=VERSION,
        max_rows=MAX_ROWS,
        max_unwrapped_characters=formatting.MAX_UNWRAPPED_CHARACTERS,
        chart_width=svg.CHART_WIDTH,
        chart_height=svg.CHART_HEIGHT,
        colour_bar_uri=images.render_colour_bar(),
    )
    return environment


def format_colour_bar_ticks(scale: images.ColourScale, count: int) -> list[str]:
    """Evenly spaced tick labels, with the decimals needed to distinguish neighbours."""
    values = scale.list_tick_values(count)
    step = min(high - low for low, high in pairwise(values))
    if not 0 < step < math.inf:
        return [formatting.format_value(value) for value in values]
    decimals = 1 - math.floor(math.log10(step))
    return [formatting.format_value(round(value, decimals), 8) for value in values]
