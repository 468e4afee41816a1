"""The label formats, in order of preference."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

from undersight.core.errors import FormatError, InputError, UndersightError
from undersight.io.labels.contract import Format
from undersight.io.labels.dataset_file import DatasetFile
from undersight.io.labels.formats import (
    coco,
    corner_csv,
    labelme,
    makesense,
    masks,
    via,
    via_csv,
    voc,
    yolo,
)

FORMATS = cast(
    dict[str, Format],
    {
        "coco": coco,
        "via": via,
        "via-csv": via_csv,
        "labelme": labelme,
        "voc": voc,
        "yolo": yolo,
        "makesense": makesense,
        "csv": corner_csv,
        "masks": masks,
    },
)


def get_format(name: str) -> Format:
    """Return the format ``name``, ignoring case. Raises InputError for an unknown name."""
    if (key := str(name).lower()) not in FORMATS:
        raise InputError(f"format must be one of {', '.join(FORMATS)}, but got {name!r}")
    return FORMATS[key]


@contextmanager
def translate_parse_errors(file: DatasetFile, format_name: str) -> Iterator[None]:
    """Report a missing field, or one of the wrong type, as a FormatError of ``file``."""
    try:
        yield
    except UndersightError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError) as error:
        problem = f"{error} is missing" if isinstance(error, KeyError) else error
        raise FormatError(file.path, f"invalid {format_name} labels: {problem}") from error
