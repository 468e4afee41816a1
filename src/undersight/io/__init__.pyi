from .formats.flir.photo import read_photo
from .images import list_photos, read_colour
from .masks import read_mask
from .recordings.conversion import convert
from .recordings.loader import info, read
from .tables import read_sheet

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
