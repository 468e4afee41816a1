"""Build a museum's library from its rated photos."""

import hashlib
import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from undersight.core import progress
from undersight.core.errors import InputError, LimitError
from undersight.core.files.atomic import check_replaceable
from undersight.core.files.fingerprint import compute_file_hash
from undersight.core.files.locking import lock_file
from undersight.core.parallel import map_in_threads
from undersight.io.images import list_photos
from undersight.io.labels import read_labels
from undersight.io.names import format_names
from undersight.oddy.coupons import StrPath, split_label
from undersight.oddy.detection.extraction import CouponCrop, LabelledBox, extract_coupons
from undersight.oddy.detection.image_quality import find_quality_issues
from undersight.oddy.file_names import assign_tests, parse_test_name
from undersight.oddy.library.rating_tables import has_rating_columns, read_ratings
from undersight.oddy.library.storage import (
    MAX_REFERENCES,
    Library,
    LibraryEntry,
    ReferenceCoupon,
    encode_crop,
)
from undersight.oddy.rating.features import extract_features

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods")
_MAX_PHOTOS = MAX_REFERENCES // 6

_log = logging.getLogger("undersight")


@dataclass(frozen=True)
class _RatedPhoto:
    """A photo with a rating for each metal, or else with labelled boxes."""

    path: Path
    test: str
    ratings: dict[str, str] = field(default_factory=dict)
    boxes: Sequence[LabelledBox] | None = None


def teach(dataset: StrPath, library_path: StrPath, *, ratings: StrPath | None = None) -> Library:
    """Add a museum's rated photos to the library at ``library_path``, creating it if needed.

    Parameters
    ----------
    dataset : a directory of photos that also contains a table (photo, Cu, Ag, Pb, and optionally
        test) or box labels with classes such as Cu-U; or that table or label file.
    ratings : the table, if it is elsewhere or the directory has several.

    Returns
    -------
    The whole library. An unreadable or ambiguous photo is skipped with a logged warning.

    Raises
    ------
    InputError : no rated coupon was found, or ``library_path`` is another kind of file.
    """
    path = Path(library_path).expanduser()
    check_replaceable(path, Library.load)
    table_path = None if ratings is None else Path(ratings).expanduser()
    photos = _list_rated_photos(Path(dataset).expanduser(), table_path)
    if len(photos) > _MAX_PHOTOS:
        raise LimitError(f"dataset: {len(photos):,} photos, but the limit is {_MAX_PHOTOS:,}")
    with progress.track_step("Learning from photos", len(photos)) as advance:

        def try_build_entries(photo: _RatedPhoto) -> list[LibraryEntry]:
            try:
                return _build_entries(photo)
            except InputError as error:
                _log.warning("%s; it is left out", error)
                return []
            finally:
                advance(1)

        entries = [entry for group in map_in_threads(try_build_entries, photos) for entry in group]
    if not entries:
        raise InputError(f"{dataset}: no rated coupon was found in any photo")
    return _add_entries(path, entries)


def add_to_library(
    library_path: StrPath, photo_path: StrPath, coupons: Sequence[LabelledBox]
) -> Library:
    """Add coupons of one photo to the library at ``library_path``, creating it if needed.

    Parameters
    ----------
    coupons : ``((x0, y0, x1, y1), "Cu-U")`` for each. A known coupon is replaced.

    Returns
    -------
    The whole library.

    Raises
    ------
    InputError : ``coupons`` is empty, a label has no rating, or a file is unusable.
    """
    path, photo = Path(library_path).expanduser(), Path(photo_path).expanduser()
    check_replaceable(path, Library.load)
    if not coupons:
        raise InputError("coupons: expected at least one, with a label such as Cu-U")
    entries = _build_entries(_RatedPhoto(photo, parse_test_name(photo), boxes=coupons))
    return _add_entries(path, entries)


def _add_entries(path: Path, entries: list[LibraryEntry]) -> Library:
    with lock_file(path):
        current = Library.load(path) if path.exists() and path.stat().st_size else Library([], {})
        library = current.with_entries(entries)
        library.save(path)
    return library


def _list_rated_photos(dataset: Path, table_path: Path | None) -> list[_RatedPhoto]:
    if not dataset.exists():
        raise InputError(f"{dataset}: no such file or directory")
    if table_path is None:
        files = sorted(dataset.iterdir()) if dataset.is_dir() else [dataset]
        tables = [
            path for path in files if path.suffix.lower() in _TABLE_SUFFIXES and path.is_file()
        ]
        rating_tables = list(filter(has_rating_columns, tables))
        if len(rating_tables) > 1:
            names = format_names(path.name for path in rating_tables)
            raise InputError(f"{dataset}: {names} all contain ratings; select one with --ratings")
        if not rating_tables:
            try:
                return _list_boxed_photos(dataset)
            except InputError as error:
                if "labels were found" not in str(error):
                    raise
                if not tables:
                    raise InputError(
                        f"{dataset}: expected a table with the columns photo, Cu, Ag and Pb, or "
                        "box labels with classes such as Cu-U, but found neither"
                    ) from None
        table_path = (rating_tables or tables)[0]  # reading one without ratings names the cause
    paths = list_photos([dataset.parent if dataset == table_path else dataset])
    table = read_ratings(table_path, paths)
    for warning in table.warnings:
        _log.warning("%s", warning)
    return [
        _RatedPhoto(path, test, table.ratings[path])
        for path, test in zip(paths, assign_tests(paths, table.tests), strict=True)
        if path in table.ratings
    ]


def _list_boxed_photos(dataset: Path) -> list[_RatedPhoto]:
    labels = read_labels(dataset)
    for warning in labels.warnings:
        _log.warning("%s", warning)
    rated = set()
    for name in labels.classes:
        with suppress(InputError):  # a box around a label or a colour target
            if split_label(name)[1]:
                rated.add(name)
    if not rated:
        raise InputError(
            f"{dataset}: expected classes such as Cu-U, but got {format_names(labels.classes)}"
        )
    tests = assign_tests([image.path for image in labels.images])
    return [
        _RatedPhoto(image.path, test, boxes=boxes)
        for image, test in zip(labels.images, tests, strict=True)
        if (boxes := [(shape.box, shape.label) for shape in image.shapes if shape.label in rated])
    ]


def _build_entries(photo: _RatedPhoto) -> list[LibraryEntry]:
    coupons = extract_coupons(photo.path, photo.boxes)[1]
    ratings: list[str | None]
    if photo.boxes is None:
        ratings = _assign_ratings(photo, coupons)
    else:
        ratings = [split_label(label)[1] for _, label in photo.boxes]
        if None in ratings:
            raise InputError("coupons: each label needs its rating, as in Cu-U")
    photo_hash, entries = compute_file_hash(photo.path)[:24], []
    for coupon, rating, issues in zip(coupons, ratings, find_quality_issues(coupons), strict=True):
        if rating:
            box = [round(coordinate, 1) for coordinate in coupon.rect.box]
            record = {
                "id": hashlib.sha256(f"{photo_hash} {box}".encode()).hexdigest()[:12],
                "metal": coupon.metal,
                "rating": rating,
                "source": photo.path.name,
                "photo": photo_hash,
                "test": photo.test,
                "box": box,
                "flaws": issues,
                "features": extract_features(coupon.pixels, coupon.mask, coupon.metal).tolist(),
            }
            entries.append((ReferenceCoupon.model_validate(record), encode_crop(coupon)))
    return entries


def _assign_ratings(photo: _RatedPhoto, coupons: list[CouponCrop]) -> list[str | None]:
    """Skip a photo with uncertain metals: a misclassified coupon would get another's rating."""
    metals = [coupon.metal for coupon in coupons]
    counts = {metals.count(metal) for metal in photo.ratings}
    if 0 in counts or len(counts) > 1 or any(coupon.is_metal_uncertain for coupon in coupons):
        _log.warning(
            "%s is left out: its metals are ambiguous (detected: %s). Use box labels for it.",
            photo.path.name,
            ", ".join(metals) or "none",
        )
        return [None] * len(coupons)
    return [photo.ratings.get(metal) for metal in metals]
