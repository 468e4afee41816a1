"""Read a museum's table: one row per photo or test, with the test and each metal's rating."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from undersight.core.errors import FormatError
from undersight.io.names import format_names
from undersight.io.storage.serialization import unescape_csv_cell
from undersight.io.tables import read_sheet
from undersight.oddy.consensus.tables import UNCLEAR, find_metal_columns, parse_rating_cell
from undersight.oddy.coupons import RATINGS
from undersight.oddy.file_names import parse_test_name

_PHOTO_COLUMNS = ("photo", "image", "file", "filename", "file name", "image name", "picture")
_TEST_COLUMNS = ("test", "test id", "test no", "test no.", "test number", "test name", "sample")
_UNDECIDED_PREFIXES = ("tie", "inconclusive", "unrated", "review", "?")

_TextRow = dict[str, str]


@dataclass
class RatingTable:
    """A table's content, by photo. ``ratings`` are by metal."""

    ratings: dict[Path, dict[str, str]] = field(default_factory=dict)
    tests: dict[Path, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def read_ratings(path: Path, photos: Sequence[Path]) -> RatingTable:
    """Read the ratings of ``photos``. Blank and undecided cells, such as T/U, are skipped.

    Raises
    ------
    FormatError : a column is missing, a cell is invalid, rows conflict, or no photo is rated.
    """
    rows = _read_rows(path)
    columns = find_metal_columns(path, list(rows[0]))
    matches = _match_photos(path, rows, photos)
    table = RatingTable({}, _collect_tests(path, matches), _check_matches(path, matches, photos))
    undecided = []
    for row, row_photos in matches:
        for metal, column in columns.items() if row_photos else ():
            cell = row[column] if column else ""
            rating = parse_rating_cell(cell)
            if rating == UNCLEAR and not cell.casefold().startswith(_UNDECIDED_PREFIXES):
                problem = f"{metal} of {row['photo']} is {cell[:40]!r}; expected P, T, U or a blank"
                raise FormatError(path, problem)
            if rating and rating not in RATINGS:
                undecided.append(f"{row['photo']} {metal} {cell[:20]}")
            for photo in row_photos if rating in RATINGS else ():
                first = table.ratings.setdefault(photo, {}).setdefault(metal, rating)
                if first != rating:
                    raise FormatError(
                        path,
                        f"{metal} of {photo.name} is rated twice, as {first} and as {rating}; "
                        "keep one row, or merge the ratings with `oddy consensus`",
                    )
    if not table.ratings:
        raise FormatError(path, "it gives none of the photos a rating of P, T or U")
    if undecided:
        table.warnings.append(f"Undecided ratings are left out: {format_names(undecided)}.")
    if unrated := [photo.name for photo in photos if photo not in table.ratings]:
        table.warnings.append(f"Photos without ratings are left out: {format_names(unrated)}.")
    return table


def read_tests(path: Path, photos: Sequence[Path], *, is_partial: bool = False) -> dict[Path, str]:
    """Return the test of each of ``photos`` that a table of photo and test lists.

    Parameters
    ----------
    is_partial : ``photos`` may be only some of the table's, so unmatched rows are not reported.

    Raises
    ------
    FormatError : a column is missing, rows conflict, or no row matches.
    """
    matches = _match_photos(path, _read_rows(path, [_PHOTO_COLUMNS, _TEST_COLUMNS]), photos)
    for warning in [] if is_partial else _check_matches(path, matches, photos):
        logging.getLogger("undersight").warning("%s", warning)
    return _collect_tests(path, matches)


def has_rating_columns(path: Path) -> bool:
    """Return whether ``path`` is a table with a column for at least one metal."""
    try:
        return bool(find_metal_columns(path, list(_read_rows(path)[0])))
    except FormatError:
        return False


def _read_rows(
    path: Path, required_columns: Sequence[Sequence[str]] = (_PHOTO_COLUMNS + _TEST_COLUMNS,)
) -> list[_TextRow]:
    if not (rows := read_sheet(path, required_columns=required_columns)):
        raise FormatError(path, "it has a header but no rows")
    return rows


def _match_photos(
    path: Path, rows: list[_TextRow], photos: Sequence[Path]
) -> list[tuple[_TextRow, list[Path]]]:
    """Pair each row with the photos that it names: by file name, by stem, or by test."""
    by_name: dict[str, list[Path]] = {}
    by_test: dict[str, list[Path]] = {}
    for photo in photos:
        for name in {photo.name.casefold(), photo.stem.casefold()}:
            by_name.setdefault(name, []).append(photo)
        by_test.setdefault(parse_test_name(photo).casefold(), []).append(photo)
    matches = []
    for row in rows:
        key = PurePosixPath(unescape_csv_cell(row["photo"]).casefold().replace("\\", "/"))
        candidates = by_name.get(key.name) or by_test.get(key.name, [])
        if _has_duplicate_names(candidates):
            candidates = [photo for photo in candidates if _has_parents(photo, key.parent.parts)]
            if not candidates or _has_duplicate_names(candidates):
                problem = f"several photos are named {row['photo']}; prefix it with its directory"
                raise FormatError(path, problem)
        matches.append((row, candidates))
    return matches


def _check_matches(
    path: Path, matches: list[tuple[_TextRow, list[Path]]], photos: Sequence[Path]
) -> list[str]:
    """Return a warning about unmatched rows. Raise `FormatError` if all are unmatched."""
    missing = [row["photo"] or "(a row with no name)" for row, paths in matches if not paths]
    if len(missing) == len(matches):
        raise FormatError(
            path,
            f"it names none of the photos: it has {format_names(missing, 3)}, "
            f"and they are {format_names((photo.name for photo in photos), 3)}",
        )
    return [f"{path.name} names missing photos: {format_names(missing)}."] if missing else []


def _collect_tests(path: Path, matches: list[tuple[_TextRow, list[Path]]]) -> dict[Path, str]:
    tests: dict[Path, str] = {}
    for row, photos in matches:
        test = unescape_csv_cell(next((row[key] for key in _TEST_COLUMNS if row.get(key)), ""))
        for photo in photos if test else ():
            if (first := tests.setdefault(photo, test)).casefold() != test.casefold():
                raise FormatError(path, f"{photo.name} is in two tests, {first} and {test}")
    return tests


def _has_duplicate_names(photos: list[Path]) -> bool:
    return len({photo.name.casefold() for photo in photos}) < len(photos)


def _has_parents(photo: Path, names: tuple[str, ...]) -> bool:
    parents = tuple(part.casefold() for part in photo.absolute().parent.parts)
    return parents[-len(names) :] == names
