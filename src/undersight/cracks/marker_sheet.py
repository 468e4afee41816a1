"""The printable sheet of scale markers."""

from os import PathLike
from pathlib import Path

import cv2
import numpy as np

from undersight.core.errors import InputError
from undersight.core.files.atomic import write_atomically
from undersight.cracks.measurement.scale import MARKER_CELL_COUNT, MARKER_DICTIONARY

MIN_MARKER_SIZE_MM, MAX_MARKER_SIZE_MM = 10, 130

_PRINTABLE_WIDTH_MM, _PRINTABLE_HEIGHT_MM = 190, 215  # fits both A4 and Letter
_CARD_FACTOR = 1.44  # the cut line lies within the margin that the crack search excludes
_MAX_MARKER_COUNT = 50
_TITLE = "Undersight scale markers"


def marker(path: str | PathLike[str], marker_size: float = 50.0) -> Path:
    """Write a one-page PDF of ArUco markers for ``cracks.find(..., marker_size=...)``.

    Parameters
    ----------
    path : the PDF file. An existing file is replaced only if it is a marker sheet.
    marker_size : the side of each black square in mm.

    Returns
    -------
    The path of the file.

    Raises
    ------
    InputError : ``path`` is not a PDF name or is another file, or ``marker_size`` is out of range.
    """
    from reportlab.lib.pagesizes import A4
    from reportlab.lib.units import mm
    from reportlab.pdfgen.canvas import Canvas

    path = Path(path).expanduser()
    if not MIN_MARKER_SIZE_MM <= marker_size <= MAX_MARKER_SIZE_MM:
        raise InputError(
            f"marker_size: expected {MIN_MARKER_SIZE_MM} to {MAX_MARKER_SIZE_MM} mm, "
            f"but got {marker_size:g}"
        )
    if path.suffix.lower() != ".pdf":
        raise InputError(f"{path}: expected a file name that ends in .pdf")
    if path.exists() and not (path.is_file() and _TITLE.encode() in path.read_bytes()):
        raise InputError(f"{path} exists and is not a marker sheet; choose another name")
    dictionary = cv2.aruco.getPredefinedDictionary(MARKER_DICTIONARY)
    pitch, cell = _CARD_FACTOR * marker_size, marker_size / MARKER_CELL_COUNT
    grid = int(_PRINTABLE_HEIGHT_MM // pitch), int(_PRINTABLE_WIDTH_MM // pitch)
    with write_atomically(path) as temporary_path:
        page = Canvas(str(temporary_path), A4, invariant=True)
        page.setTitle(_TITLE)
        page.scale(mm, mm)
        page.setFont("Helvetica", 3.6)
        page.drawString(10, 270, f"{_TITLE}: --marker-size {marker_size:g}")
        page.drawString(10, 264, "Print at 100% on matt paper, and measure a black square's side.")
        page.drawString(10, 258, "Cut along the grey lines. Fix one marker flat beside the crack.")
        page.setStrokeGray(0.8)
        page.setLineWidth(0.15)
        for marker_id, (row, column) in enumerate(list(np.ndindex(grid))[:_MAX_MARKER_COUNT]):
            left, top = 10 + column * pitch, 250 - row * pitch
            page.rect(left, top - pitch, pitch, pitch)
            inset, cells = (pitch - marker_size) / 2, page.beginPath()
            bits = dictionary.generateImageMarker(marker_id, MARKER_CELL_COUNT)
            for y, x in np.argwhere(bits == 0).tolist():
                cells.rect(left + inset + x * cell, top - inset - (y + 1) * cell, cell, cell)
            page.drawPath(cells, stroke=0, fill=1)  # one path, so that no seams are rendered
        page.save()
    return path
