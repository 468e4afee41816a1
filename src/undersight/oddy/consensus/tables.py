"""Read experts' tables: one row per expert and photo, and one column per metal."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from undersight.core.errors import FormatError, InputError
from undersight.core.text import format_count, pluralize
from undersight.io.images import IMAGE_SUFFIXES
from undersight.io.names import format_names
from undersight.io.storage.serialization import unescape_csv_cell
from undersight.io.tables import read_sheet
from undersight.oddy.coupons import METAL_NAMES, METALS, RATING_NAMES, RATINGS

UNCLEAR = "?"

_PHOTO_COLUMNS = ("photo", "image", "file", "filename", "file name", "image name", "test", "sample")
_EXPERT_COLUMN = re.compile(r"(expert|rater|assessor|evaluator)(num|number|no|id|name)?")
_METAL_COLUMNS = {
    metal: re.compile(rf"(results?|rating)?({metal.lower()}|{name}){{1,2}}(results?|rating)?")
    for metal, name in METAL_NAMES.items()
}
_RATING_WORDS = {word: rating for rating, name in RATING_NAMES.items() for word in (name, name[:4])}
_CONJUNCTIONS = ("or", "to", "and")
_EMPTY_CELL = re.compile(r"\W*(n/?a|none)?\W*")


@dataclass(eq=False)
class ExpertResponses:
    """``by_photo[photo][expert][metal]`` is a result of `parse_rating_cell`. Blanks are omitted."""

    by_photo: dict[str, dict[str, dict[str, str]]] = field(default_factory=dict)
    has_expert_names: bool = True  # so that an expert can be followed across photos
    warnings: list[str] = field(default_factory=list)


@lru_cache(1024)
def parse_rating_cell(cell: str) -> str:
    """Return a cell's ratings from best to worst; "" for a blank, and `UNCLEAR` for other text.

    >>> list(map(parse_rating_cell, ("t", "U/T", "PT", "or U", "Permanent", "n/a", "shiny")))
    ['T', 'T/U', 'P/T', 'U', 'P', '', '?']
    """
    if _EMPTY_CELL.fullmatch(cell := cell.casefold()):
        return ""
    words = [word for word in re.findall(r"[^\W_]+", cell) if word not in _CONJUNCTIONS]
    letters = set("".join(_RATING_WORDS.get(word, word) for word in words).upper())
    if not letters or not letters.issubset(RATINGS):
        return UNCLEAR
    return "/".join(sorted(letters, key=RATINGS.index))


def read_responses(paths: Sequence[Path]) -> ExpertResponses:
    """Read all tables. A table without an expert column is one expert's.

    If it is the only table, each of a photo's rows is a different expert's instead.

    Raises
    ------
    InputError : a table is invalid, an expert's rows conflict, or no photo has two experts.
    """
    responses = ExpertResponses()
    spellings: dict[str, str] = {}
    unclear = []
    has_unique_stems = len({path.stem for path in paths}) == len(paths)
    for path in paths:
        for photo_name, expert, cells in _iterate_rows(path):
            photo = spellings.setdefault(_normalise_photo_name(photo_name), photo_name)
            by_expert = responses.by_photo.setdefault(photo, {})
            if expert is None and len(paths) == 1:
                expert, responses.has_expert_names = str(len(by_expert)), False
            elif expert is None:
                expert = path.stem if has_unique_stems else str(path)
            by_metal = by_expert.setdefault(expert, {})
            for metal, cell in cells.items():
                if (response := parse_rating_cell(cell)) == UNCLEAR:
                    unclear.append(f"{cell[:30]!r} ({photo}, {metal})")
                if (first := by_metal.setdefault(metal, response)) != response:
                    raise FormatError(
                        path,
                        f"expert {expert} rates {metal} of {photo} twice, as {first} and as "
                        f"{response}; keep one row, or distinguish the experts in an expert column",
                    )
    if all(len(by_expert) < 2 for by_expert in responses.by_photo.values()):
        raise InputError(
            "sheets: no photo is rated by two experts. Give one table per expert, or one table "
            "with a row per expert and photo, and use the same photo names throughout"
        )
    if unclear:
        responses.warnings.append(
            f"{format_count(len(unclear), 'answer')} {pluralize(len(unclear), 'is', 'are')} not "
            f"P, T or U, and counted against every rating: {format_names(unclear)}."
        )
    return responses


def _iterate_rows(path: Path) -> Iterator[tuple[str, str | None, dict[str, str]]]:
    """Yield the photo, the expert and the non-blank cells by metal, for each row that has any."""
    rows = read_sheet(path, required_columns=[_PHOTO_COLUMNS])
    header = list(rows[0]) if rows else []
    expert_column = _find_column(path, header, _EXPERT_COLUMN, "the expert")
    columns = find_metal_columns(path, header) if rows else {}
    has_ratings = False
    for row in rows:
        cells = {m: row[key] for m, key in columns.items() if key and parse_rating_cell(row[key])}
        if not cells:
            continue
        for key in ("photo", expert_column):
            if key and not row[key]:
                text = ", ".join(filter(None, row.values()))
                raise FormatError(path, f"the row {text:.120} has ratings but no {key}")
        has_ratings = True
        expert = row[expert_column].casefold() if expert_column else None
        yield unescape_csv_cell(row["photo"]), expert, cells
    if not has_ratings:
        raise FormatError(path, "it contains no ratings")


def find_metal_columns(path: Path, header: list[str]) -> dict[str, str | None]:
    """Return each metal's column in ``header``. Raises `FormatError` if there is none at all."""
    columns = {metal: _find_column(path, header, _METAL_COLUMNS[metal], metal) for metal in METALS}
    if not any(columns.values()):
        raise FormatError(path, f"no column named Cu, Ag or Pb; it has {format_names(header, 12)}")
    return columns


def _find_column(path: Path, header: list[str], pattern: re.Pattern[str], role: str) -> str | None:
    matches = [key for key in header if pattern.fullmatch(re.sub(r"[\W_]", "", key))]
    if len(matches) > 1:
        raise FormatError(
            path, f"the columns {format_names(matches)} could each be {role}; keep one"
        )
    return next(iter(matches), None)


def _normalise_photo_name(name: str) -> str:
    """Remove the differences in letter case, path separator and image suffix."""
    stem, _, suffix = (name := name.casefold().replace("\\", "/")).rpartition(".")
    return stem if stem and f".{suffix}" in IMAGE_SUFFIXES else name
