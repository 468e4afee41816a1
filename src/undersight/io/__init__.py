"""Files in and out: one module a format, one registry. Names load on first use."""

from typing import TYPE_CHECKING

from undersight.core.lazy import lazy_names

if TYPE_CHECKING:
    from undersight.io.formats.flir.photo import read_photo
    from undersight.io.images import list_photos, read_colour
    from undersight.io.masks import read_mask
    from undersight.io.recordings.conversion import convert
    from undersight.io.recordings.loader import info, read
    from undersight.io.tables import read_sheet

_HOMES = {
    "convert": "recordings.conversion",
    "info": "recordings.loader",
    "list_photos": "images",
    "read": "recordings.loader",
    "read_colour": "images",
    "read_mask": "masks",
    "read_photo": "formats.flir.photo",
    "read_sheet": "tables",
}

__all__ = [
    "convert",
    "info",
    "list_photos",
    "read",
    "read_colour",
    "read_mask",
    "read_photo",
    "read_sheet",
]

__getattr__, __dir__ = lazy_names(__name__, _HOMES)
