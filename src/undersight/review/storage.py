"""review.json: a reviewer's decisions, stored beside the result that they refer to."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field, ValidationError

from undersight.core.errors import FormatError
from undersight.core.files.atomic import write_atomically
from undersight.core.files.fingerprint import is_same_fingerprint
from undersight.core.result import Result
from undersight.core.roi import Box
from undersight.io.storage.inputs import get_input_fingerprint
from undersight.io.storage.output_directory import find_unused_path
from undersight.io.storage.versioning import check_format

FORMAT, REVIEW_FILE = 1, "review.json"
MAX_POLYGON_POINTS = 20_000

DecisionStatus = Literal["open", "accepted", "rejected"]
Coordinate = Annotated[float, Field(ge=-1e6, le=1e6)]
Polygon = Annotated[
    list[tuple[Coordinate, Coordinate]], Field(min_length=3, max_length=MAX_POLYGON_POINTS)
]


class Decision(BaseModel, populate_by_name=True):
    """What a reviewer decided about one finding. Field names and aliases are the stored keys.

    Attributes
    ----------
    original_box : the finding's box as the job reported it; None if the reviewer added it.
    relabelled : whether ``label`` overrides the job's label.
    drawn : whether the reviewer drew ``outline``.
    """

    key: str
    original_box: Box | None = Field(validation_alias="found", serialization_alias="found")
    status: DecisionStatus = "open"
    label: str
    relabelled: bool = False
    outline: Polygon
    drawn: bool = False
    note: str = ""


class Review(BaseModel):
    """The decisions on one input. Field names are the stored keys.

    Attributes
    ----------
    fingerprint : identifies the input by content, where it is known.
    warning : says that the stored review belongs to another input. It is not stored.
    """

    format: int = FORMAT
    source: str
    shape: tuple[int, int]
    fingerprint: str | None = None
    decisions: list[Decision] = []
    warning: str | None = Field(default=None, exclude=True)


class _ReviewHeader(BaseModel):
    format: int


def read_review(directory: Path, result: Result) -> Review:
    """Return the review of the ``result`` in ``directory``.

    It is empty if there is none, or if the stored one belongs to another input.

    Raises
    ------
    FormatError : the file is damaged, or has a newer format.
    """
    fingerprint = get_input_fingerprint(directory, result)
    review = Review(source=result.source, shape=result.labels.shape, fingerprint=fingerprint)
    stored = _read_review_file(directory / REVIEW_FILE)
    if stored and _has_same_input(stored, review):
        review.decisions, review.fingerprint = stored.decisions, fingerprint or stored.fingerprint
    elif stored and stored.decisions:
        review.warning = (
            f"{REVIEW_FILE} was not applied: it reviews an earlier input ({stored.source}) whose "
            "content differs from this one's"
        )
    return review


def write_review(directory: Path, review: Review) -> None:
    """Save ``review``. A stored review of another input is renamed, not overwritten."""
    path = directory / REVIEW_FILE
    if (stored := _read_review_file(path)) and not _has_same_input(stored, review):
        path.rename(find_unused_path(path, "earlier"))
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(review.model_dump_json(by_alias=True) + "\n", "utf-8")


def _has_same_input(first: Review, second: Review) -> bool:
    if first.shape != second.shape:
        return False
    if first.fingerprint and second.fingerprint:
        return is_same_fingerprint(first.fingerprint, second.fingerprint)
    return first.source == second.source


def _read_review_file(path: Path) -> Review | None:
    if not path.exists():
        return None
    content = path.read_bytes()
    try:
        check_format(path, _ReviewHeader.model_validate_json(content).format, FORMAT)
        return Review.model_validate_json(content)
    except ValidationError as error:
        raise FormatError(path, f"it is damaged: {error.errors()[0]['msg']}") from None
