"""What every job returns: plain data for the result writer and the report."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from undersight.core import display
from undersight.core.maps import Maps
from undersight.core.roi import Box
from undersight.core.text import format_count

Status = Literal["clear", "flagged", "inconclusive"]
Disposition = Literal["accept", "reject", "review"]
Details = dict[str, Any]  # JSON values; each job types its own with a TypedDict
Row = dict[str, Any]  # one row of a table: JSON values by column name

_DISPLAYED_FIELDS = (
    "id",
    "label",
    "score",
    "box",
    "area_mm2",
    "length_mm",
    "depth_mm",
    "disposition",
)


@dataclass
class Curves:
    """Named lines over one axis, such as a defect's cooling curve and that of its surroundings.

    NaN leaves a gap. With ``dots``, the points are drawn as a scatter plot.
    """

    x: list[float]
    lines: dict[str, list[float]]
    x_label: str
    y_label: str
    dots: bool = False


@dataclass(eq=False)
class Figure:
    """An image or a chart for the report. Figures of one ``section`` are shown side by side.

    ``content`` is uint8, grey (rows, columns) or RGB (rows, columns, 3), or else curves.
    """

    section: str
    title: str
    content: np.ndarray | Curves
    note: str = ""


@dataclass
class Finding:
    """One detection. A quantity that cannot be known is None.

    Attributes
    ----------
    score : the confidence, from 0 to 1; None for a finding that a reviewer added.
    outline : a polygon of (x, y) pixels.
    details : the fields that a job adds, in JSON's types.
    length_mm : the maximum Feret diameter; for a crack, the length of its centre line.
    disposition : the outcome of the acceptance criteria; None without criteria.
    is_accepted : whether a reviewer accepted it with this label. Set by a review, and not stored.
    mask : its pixels inside ``box``, where another finding covers some of them in the label image.
        Set by a review, and not stored. Read it through `extract_finding_mask`.
    """

    id: int
    label: str
    score: float | None
    box: Box
    area_px: int
    area_mm2: float | None = None
    depth_mm: float | None = None
    snr: float | None = None
    outline: list[tuple[float, float]] = field(default_factory=list, repr=False)
    details: Details = field(default_factory=dict)
    curves: Curves | None = field(default=None, repr=False)
    length_mm: float | None = None
    disposition: Disposition | None = None
    is_accepted: bool = False
    mask: np.ndarray | None = field(default=None, repr=False, compare=False)


@dataclass(eq=False)
class Result:
    """A verdict with its evidence.

    Attributes
    ----------
    labels : uint16 (rows, columns) of the input's size: 0, or a finding's id. A result without an
        image, such as a training report, leaves it at its default.
    best_map : the name of the map that shows the findings best.
    details : the fields that a job adds, in JSON's types.
    tables : further tables by title, each a list of rows that share their keys.
    truth : like ``labels``, the true defects of a simulated specimen.
    settings : all that is needed to repeat the run. ``inputs`` lists the input paths.
    job : the job that produced it: "defects", "enhance", "cracks", "oddy", "condition" and so on.
    headline : the verdict as a short sentence.
    severity : in the job's own measure. A batch lists the highest first.
    photo : uint8 RGB to draw the findings on, instead of a map. It may be a downscaled copy.
    files : further files by name, such as a video, each as a function that writes it to a path.
    status : the verdict in job-independent terms; None for a job that assesses no object.
    disposition : the outcome of the acceptance criteria; None without criteria.
    input_fingerprint : identifies the first input by content. Saving computes it if it is None;
        it is empty in a loaded result whose input is unknown.
    """

    source: str
    verdict: str
    labels: np.ndarray = field(default_factory=lambda: np.zeros((1, 1), np.uint16))
    findings: list[Finding] = field(default_factory=list)
    maps: Maps | None = None
    best_map: str | None = None
    details: Details = field(default_factory=dict)
    tables: dict[str, list[Row]] = field(default_factory=dict)
    truth: np.ndarray | None = None
    warnings: list[str] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)
    job: str = "defects"
    headline: str | None = None
    severity: float | None = None
    photo: np.ndarray | None = None
    figures: list[Figure] = field(default_factory=list)
    files: dict[str, Callable[[Path], object]] = field(default_factory=dict)
    status: Status | None = None
    disposition: Disposition | None = None
    input_fingerprint: str | None = None

    def __repr__(self) -> str:
        parts = [f"verdict={self.verdict!r}", format_count(len(self.findings), "finding")]
        if self.disposition:
            parts.insert(1, f"disposition={self.disposition!r}")
        if self.maps:
            parts.append(format_count(len(self.maps), "map"))
        if self.warnings:
            parts.append(format_count(len(self.warnings), "warning"))
        return f"<Result of {self.job} on {self.source!r}: {', '.join(parts)}>"

    def _repr_html_(self) -> str:
        parts = []
        if self.photo is not None:
            parts.append(display.render_image(self.photo, self.source, self.labels))
        elif self.maps:
            name = self.best_map or self.maps.names[0]
            labels = self.labels if self.maps[name].shape == self.labels.shape else None
            parts.append(display.render_image(self.maps[name], name, labels))
        findings, notes = self.findings[: display.MAX_ROWS], []
        if names := [
            name
            for name in _DISPLAYED_FIELDS
            if any(getattr(finding, name) is not None for finding in findings)
        ]:
            rows = ([getattr(finding, name) for name in names] for finding in findings)
            parts.append(display.render_table(names, rows))
        if len(findings) < len(self.findings):
            notes.append(f"The first {len(findings)} of {len(self.findings):,} findings.")
        if self.disposition:
            notes.append(f"Disposition: {self.disposition}")
        notes += [f"Warning: {warning}" for warning in self.warnings]
        title = f"{self.source}: {self.headline or self.verdict}"
        return display.render_card(title, *parts, notes=notes)

    @property
    def input_path(self) -> Path | None:
        """The first input as the user gave it, in whose view the findings lie; or None."""
        inputs = self.settings.get("inputs")
        return Path(str(inputs[0])) if inputs and isinstance(inputs, list | tuple) else None

    @property
    def pixel_size(self) -> float | None:
        """Millimetres per pixel of ``labels``, or None if the scale is unknown."""
        return self.settings.get("pixel_size")
