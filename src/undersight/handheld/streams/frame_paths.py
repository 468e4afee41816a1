"""The image files of one camera."""

import glob
import os
from pathlib import Path

from undersight.core.errors import InputError
from undersight.io.images import list_photos
from undersight.io.names import make_name_pattern, make_natural_sort_key
from undersight.io.recordings.frame_files import list_frame_files
from undersight.io.recordings.loader import resolve_existing_path


def list_frame_paths(source: str | os.PathLike[str]) -> list[Path]:
    """List the images in a directory, or those that match a pattern such as ``pairs/ir_*.png``.

    Raises
    ------
    InputError : if `source` is a single file or matches nothing.
    """
    text = os.path.expanduser(source)  # noqa: PTH111 (it stays a pattern)
    if not Path(text).exists() and (matches := glob.glob(text)):  # noqa: PTH207 (may be absolute)
        return [Path(name) for name in sorted(matches, key=make_natural_sort_key)]
    directory = resolve_existing_path(source)
    if not directory.is_dir():
        raise InputError(f"{directory} is one file; expected a directory or a pattern in quotes")
    try:
        series = list_frame_files(directory, None)[0]
    except InputError as error:
        if "several series" not in str(error):
            raise
        return list_photos([directory])
    # A second capture may have used another naming scheme.
    suffix = series[0].suffix
    siblings = [path for path in series[0].parent.iterdir() if path.suffix == suffix]
    patterns = {make_name_pattern(path.name) for path in siblings}
    if suffix.lower() in (".txt", ".csv") or len(patterns) == 1:
        return series
    visible = (path for path in siblings if not path.name.startswith("."))
    return sorted(visible, key=lambda path: make_natural_sort_key(path.name))
