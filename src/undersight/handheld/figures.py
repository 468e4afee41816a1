"""The images and charts in the report of `track`."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from undersight.core.result import Curves, Figure
from undersight.handheld.fusion.overlay import (
    OverlayRenderer,
    apply_colour_map,
    draw_colour_bar,
    make_colour_range,
)
from undersight.handheld.session import TrackingSession

_MAX_CHART_POINTS = 400
_MAP_SIDE_PX = 640
_SUMMARY_SECTION = "The whole recording"


@dataclass(eq=False)
class SessionImages:
    """The key frame's index, overlay and component labels, and the report's figures."""

    key_index: int
    photo: NDArray
    labels: NDArray
    figures: list[Figure]


def render_images(
    session: TrackingSession, renderer: OverlayRenderer, caption: str
) -> SessionImages:
    """Render four overlay frames, the key frame among them, and the summary figures."""
    colour_range, camera = make_colour_range(*session.value_range), session.fusion.rig.colour
    key_index = _select_key_frame(session)
    samples = np.linspace(0, len(session.observations) - 1, 9)[1::2].astype(int)
    samples[abs(samples - key_index).argmin()] = key_index
    indices = np.unique(samples).tolist()
    frames = dict(zip(indices, session.iter_frames(indices), strict=True))
    figures = [
        Figure(
            "Frames of the overlay",
            f"At {observation.time:.1f} s",
            renderer.render_frame(rgb, observation.track.pose, reading, colour_range, caption),
        )
        for rgb, observation, reading in frames.values()
    ]
    rgb, observation, reading = frames[key_index]
    pose, labels = observation.track.pose, np.zeros(camera.shape, np.uint16)
    photo = renderer.blend_temperatures(rgb, pose, reading, colour_range)[0]
    if pose is not None:
        draw_colour_bar(photo, renderer.span or colour_range, renderer.unit)
        labels = (session.fusion.surface.render_labels(camera, pose)[1] + 1).astype(np.uint16)
    if session.is_measured.any():
        figures += [_plot_maximum(session, colour_range), _plot_confidence(session)]
    return SessionImages(key_index, photo, labels, figures)


def build_curves(times: NDArray, lines: dict[str, NDArray], y_label: str) -> Curves:
    """Return `lines` over `times`, max-pooled to at most `_MAX_CHART_POINTS` points."""
    starts = np.arange(0, len(times), -(-len(times) // _MAX_CHART_POINTS))
    pooled = {
        name: np.fmax.reduceat(line, starts).round(3).tolist() for name, line in lines.items()
    }
    if times[0] <= 0:
        return Curves(times[starts].tolist(), pooled, "Time (s)", y_label)
    # Without a zero, the report would use a logarithmic time axis.
    padded = {name: [np.nan, *line] for name, line in pooled.items()}
    return Curves([0.0, *times[starts].tolist()], padded, "Time (s)", y_label)


def _select_key_frame(session: TrackingSession) -> int:
    """Return the tracked colour frame with the most components read; of those, the hottest."""
    # Row -1, for colour frames without a thermal frame, is the appended zero.
    heat = np.append(np.nansum(session.peak - session.value_range[0], axis=1), 0)
    counts, rows = np.append(np.isfinite(session.peak).sum(axis=1), 0), session.displayed_rows
    return max(
        range(len(rows)), key=lambda k: (not session.is_lost[k], counts[rows[k]], heat[rows[k]])
    )


def _plot_maximum(session: TrackingSession, colour_range: tuple[float, float]) -> Figure:
    maximum = np.fmax.reduce(np.asarray(session.stabilised.frames))
    scale, image = _MAP_SIDE_PX / max(maximum.shape), apply_colour_map(maximum, colour_range)
    image[np.isnan(maximum)] = 128
    image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_NEAREST)
    image = cv2.copyMakeBorder(image, 0, 22, 0, 0, cv2.BORDER_CONSTANT, value=(24, 24, 24))
    draw_colour_bar(image, colour_range, session.stabilised.unit)
    layout = "" if session.fusion.surface.is_flat else "The device from its six sides. "
    return Figure(_SUMMARY_SECTION, "Maximum, stabilised", image, f"{layout}Grey: not measured.")


def _plot_confidence(session: TrackingSession) -> Figure:
    confidence = [observation.track.confidence for observation in session.observations]
    lines = {"confidence": np.where(session.is_lost, np.nan, confidence)}
    curves = build_curves(session.streams.colour.times, lines, "Confidence")
    return Figure(_SUMMARY_SECTION, "Tracking", curves, "Gaps: the device was lost.")
