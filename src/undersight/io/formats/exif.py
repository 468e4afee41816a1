"""The camera and the capture time in EXIF tags."""

import re


def parse_exif_fields(
    make: object, model: object, date_time: object, subseconds: object, zone: object
) -> dict[str, object]:
    """Return the metadata ``camera`` and ``recorded``, each only if its tags are present.

    The last three arguments are DateTimeOriginal, SubSecTimeOriginal and OffsetTimeOriginal.

    >>> parse_exif_fields(None, "E6", "2024:03:01 10:00:02", "25", "+01:00")
    {'camera': 'E6', 'recorded': '2024-03-01T10:00:02.250+01:00'}
    """
    metadata: dict[str, object] = {}
    if camera := " ".join(str(part or "").strip("\0 ") for part in (make, model)).strip():
        metadata["camera"] = camera
    if match := re.match(r"(\d{4})[:-](\d\d)[:-](\d\d)[ T](\d\d:\d\d:\d\d)", str(date_time)):
        fraction = re.sub(r"\D", "", str(subseconds or "")).ljust(3, "0")[:6]
        offset = re.match(r"[-+]\d\d:\d\d|", str(zone))
        year, month, day, clock = match.groups()
        metadata["recorded"] = (
            f"{year}-{month}-{day}T{clock}.{fraction}{offset[0] if offset else ''}"
        )
    return metadata
