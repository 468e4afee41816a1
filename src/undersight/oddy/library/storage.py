"""A museum's reference coupons, in one file: a ZIP of a JSON index and one PNG per coupon."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
from pydantic import BaseModel, Field, FiniteFloat

from undersight.core.errors import InputError, LimitError
from undersight.core.files.cache import cache_by_file
from undersight.core.files.locking import lock_file
from undersight.core.roi import compute_box_iou
from undersight.io.storage.archive import ArchiveFormat, read_archive, write_archive
from undersight.oddy.coupons import StrPath
from undersight.oddy.detection.extraction import CROP_WIDTH_PX, MAX_CROP_LENGTH_PX, CouponCrop
from undersight.oddy.rating.classifier import RatingClassifier
from undersight.oddy.rating.features import FEATURE_COUNT, extract_features, get_features_id

MAX_REFERENCES = 15_000
_FORMAT = ArchiveFormat("a library from `oddy teach`", "library.json", version=1)
_MAX_INDEX_BYTES, _MAX_PNG_BYTES = 2**25, 2**18
_MIN_SAME_COUPON_IOU = 0.5
_UNMEASURED_ALPHA = 254  # marks pixels that are shown but not measured
_MIN_ISSUE_COUNT, _MIN_ISSUE_FRACTION = 8, 0.1  # of a metal's references


class ReferenceCoupon(BaseModel, frozen=True):
    """A rated coupon from the photo named ``source``. Each alias is a fixed key of the index."""

    id: str = Field(alias="id", pattern="^[0-9a-f]{12}$")
    metal: Literal["Cu", "Ag", "Pb"] = Field(alias="metal")
    rating: Literal["P", "T", "U"] = Field(alias="rating")
    source: str = Field(alias="source")
    photo_hash: str = Field(alias="photo")
    test: str = Field(alias="test")
    box: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat] = Field(alias="box")
    quality_issues: list[str] = Field(alias="flaws")
    features: list[FiniteFloat] = Field(alias="features")


LibraryEntry = tuple[ReferenceCoupon, bytes]  # with its PNG


def encode_crop(coupon: CouponCrop) -> bytes:
    """Return a PNG of the coupon, whose alpha channel holds the mask."""
    alpha = np.where(coupon.mask, 255, _UNMEASURED_ALPHA).astype(np.uint8)
    return cv2.imencode(".png", np.dstack([coupon.pixels[..., ::-1], alpha]))[1].tobytes()


def decode_crop(png: bytes, reference_id: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the RGB pixels and the mask from `encode_crop`. Damage raises `InputError`."""
    columns, rows = (int.from_bytes(png[offset : offset + 4]) for offset in (16, 20))
    is_valid = (
        png.startswith(b"\x89PNG") and columns == CROP_WIDTH_PX and rows <= MAX_CROP_LENGTH_PX
    )
    bgra = cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_UNCHANGED) if is_valid else None
    if bgra is None or bgra.shape[2:] != (4,):
        raise InputError(f"library: the image of reference {reference_id} is damaged")
    return cv2.cvtColor(bgra, cv2.COLOR_BGRA2RGB), bgra[..., 3] > _UNMEASURED_ALPHA


@dataclass(frozen=True, eq=False)
class Library:
    """Reference coupons, and their ``images`` as PNG by id. `teach` creates one."""

    references: list[ReferenceCoupon]
    images: dict[str, bytes]

    @classmethod
    def load(cls, path: StrPath) -> "Library":
        """Read a library, which executes no code. It is cached until the file changes.

        Raises
        ------
        InputError : the file is missing, damaged, of another type or of a newer format.
        """
        path = Path(path).expanduser()
        if not path.is_file():
            raise InputError(f"library: there is no file {path}; create one with `oddy teach`")
        return _read_library(path)

    def save(self, path: StrPath) -> None:
        """Write the library to ``path`` atomically."""
        path = Path(path).expanduser()
        references = [reference.model_dump(by_alias=True) for reference in self.references]
        index = {"describer": get_features_id(), "references": references}
        with lock_file(path), write_archive(path, _FORMAT, index) as archive:
            for reference_id, png in self.images.items():
                archive.write_bytes(f"{reference_id}.png", png, compress=False)

    def get_thumbnail(self, id: str) -> np.ndarray:
        """Return the reference ``id`` upright, as uint8 RGB. An unknown id raises `InputError`."""
        if id not in self.images:
            raise InputError(f"id: the library has no reference {id!r}")
        return decode_crop(self.images[id], id)[0]

    def with_entries(self, entries: Iterable[LibraryEntry]) -> "Library":
        """Return a library with ``entries`` added. A known coupon is replaced, and keeps its id."""
        by_photo: dict[str, dict[str, ReferenceCoupon]] = {}
        for reference in self.references:
            by_photo.setdefault(reference.photo_hash, {})[reference.id] = reference
        images = dict(self.images)
        for reference, png in entries:
            by_id = by_photo.setdefault(reference.photo_hash, {})
            for other in by_id.values():
                if compute_box_iou(other.box, reference.box) > _MIN_SAME_COUPON_IOU:
                    reference = reference.model_copy(update={"id": other.id})
            by_id[reference.id], images[reference.id] = reference, png
        if len(images) > MAX_REFERENCES:
            raise LimitError(
                f"library: {len(images):,} coupons, but the limit is {MAX_REFERENCES:,}"
            )
        return Library([ref for by_id in by_photo.values() for ref in by_id.values()], images)

    @cached_property
    def classifier(self) -> RatingClassifier:
        rows = ((ref.features, ref.metal, ref.rating, ref.test) for ref in self.references)
        features, metals, ratings, tests = zip(*rows, strict=True)
        return RatingClassifier(np.array(features), metals, ratings, tests)

    @cached_property
    def fingerprint(self) -> str:
        """Changes with any reference or rating."""
        entries = [(ref.id, ref.rating, ref.test, ref.box) for ref in self.references]
        return f"{zlib.crc32(ascii(entries).encode()):08x}"

    def is_calibrated_for(self, quality_issue: str, metal: str) -> bool:
        """Return whether enough references have the issue for the confidence to reflect it."""
        references = [ref for ref in self.references if ref.metal == metal]
        affected = [ref for ref in references if quality_issue in ref.quality_issues]
        return len(affected) >= max(_MIN_ISSUE_COUNT, _MIN_ISSUE_FRACTION * len(references))


@cache_by_file(max_size=2)
def _read_library(path: Path) -> Library:
    with read_archive(path, _FORMAT) as archive:
        archive.read_bytes(_FORMAT.index_name, _MAX_INDEX_BYTES)
        index = archive.read_index()
        if not 0 < len(index["references"]) <= MAX_REFERENCES:
            raise ValueError("the number of references is out of range")
        references = [ReferenceCoupon.model_validate(record) for record in index["references"]]
        images = {r.id: archive.read_bytes(f"{r.id}.png", _MAX_PNG_BYTES) for r in references}
        if index["describer"] != get_features_id():
            references = [_recompute_features(ref, images[ref.id]) for ref in references]
        if any(len(reference.features) != FEATURE_COUNT for reference in references):
            raise ValueError(f"expected {FEATURE_COUNT} features per reference")
    return Library(references, images)


def _recompute_features(reference: ReferenceCoupon, png: bytes) -> ReferenceCoupon:
    pixels, mask = decode_crop(png, reference.id)
    if not mask.any():
        raise ValueError(f"reference {reference.id} has an empty mask")
    features = extract_features(pixels, mask, reference.metal)
    return reference.model_copy(update={"features": features.tolist()})
