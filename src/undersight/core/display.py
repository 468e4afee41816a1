"""HTML for the notebook display of results, recordings and maps."""

import base64
from collections.abc import Iterable, Sequence
from html import escape

import numpy as np

MAX_IMAGES, MAX_ROWS = 8, 10
_IMAGE_SIDE_PX = 240
_COLOUR_PERCENTILES = (0.5, 99.5)
_MISSING_GREY = 128
_OUTLINE_BGR = (255, 229, 0)


def render_card(title: str, *parts: str, notes: Iterable[str] = ()) -> str:
    """Return the text ``title``, the HTML ``parts`` and the text ``notes`` as one block."""
    paragraphs = "".join(f"<p>{escape(note)}</p>" for note in notes)
    return f"<div><p><b>{escape(title)}</b></p>{''.join(parts)}{paragraphs}</div>"


def render_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return an HTML table. None is an empty cell."""
    header = "".join(f"<th>{escape(heading)}</th>" for heading in headings)
    lines = ("".join(f"<td>{escape(_format_cell(cell))}</td>" for cell in row) for row in rows)
    return f"<table><tr>{header}</tr>{''.join(f'<tr>{line}</tr>' for line in lines)}</table>"


def render_image(values: np.ndarray, caption: str, labels: np.ndarray | None = None) -> str:
    """Return a thumbnail of a map or an RGB photo, with the outlines of ``labels``."""
    import cv2

    step = max(1, max(values.shape[:2]) // (2 * _IMAGE_SIDE_PX))
    values = values[::step, ::step]
    if values.ndim == 3:
        bgr = np.ascontiguousarray(values[..., ::-1])
    else:
        is_finite = np.isfinite(values)
        finite_values = values[is_finite].astype(float)
        low, high = np.percentile(finite_values, _COLOUR_PERCENTILES) if is_finite.any() else (0, 1)
        levels = (np.where(is_finite, values, low) - low) / (high - low or 1)
        bgr = cv2.applyColorMap((255 * levels.clip(0, 1)).astype(np.uint8), cv2.COLORMAP_INFERNO)
        bgr[~is_finite] = _MISSING_GREY
        caption += f", {low:.3g} to {high:.3g}" if is_finite.any() else ""
    scale = _IMAGE_SIDE_PX / max(bgr.shape[:2])
    size = max(1, round(bgr.shape[1] * scale)), max(1, round(bgr.shape[0] * scale))
    bgr = cv2.resize(bgr, size, interpolation=cv2.INTER_AREA)
    if labels is not None:
        mask = cv2.resize((labels != 0).view(np.uint8), size, interpolation=cv2.INTER_NEAREST)
        contours = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
        cv2.drawContours(bgr, contours, -1, _OUTLINE_BGR)
    content = base64.b64encode(cv2.imencode(".jpg", bgr)[1].tobytes()).decode()
    return (
        '<figure style="display:inline-block;margin:4px">'
        f'<img src="data:image/jpeg;base64,{content}" alt="{escape(caption)}">'
        f"<figcaption>{escape(caption)}</figcaption></figure>"
    )


def _format_cell(value: object) -> str:
    if value is None:
        return ""
    return f"{value:.4g}" if isinstance(value, float | np.floating) else str(value)
