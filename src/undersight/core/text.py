"""English number agreement for messages and reports."""


def pluralize(count: int, singular: str, plural: str | None = None) -> str:
    """Return ``singular`` if ``count`` is 1, else ``plural`` (default: ``singular`` + "s").

    >>> pluralize(1, "was", "were"), pluralize(0, "frame")
    ('was', 'frames')
    """
    if count == 1:
        return singular
    return f"{singular}s" if plural is None else plural


def format_count(count: int, singular: str, plural: str | None = None) -> str:
    """Format ``count`` with thousands separators, followed by the noun that agrees with it.

    >>> format_count(1200, "defect"), format_count(1, "mesh", "meshes")
    ('1,200 defects', '1 mesh')
    """
    return f"{count:,} {pluralize(count, singular, plural)}"
