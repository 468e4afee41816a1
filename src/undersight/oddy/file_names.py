"""Parse the test and the lighting from a photo's file name."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePath

from undersight.oddy.coupons import StrPath

# Glancing angle, side angle or free light, after the test's name; then an optional shot number.
_LIGHTING = re.compile(
    r"[ _-]+(GAo?|Si|FL|free[ _-]light)(?:\d|[ _-]+S?\d|\s*\(\d+\))?(?![^\W_])", re.IGNORECASE
)
_FACE = re.compile(r"[ _-]+(?:front|back)$", re.IGNORECASE)


def parse_test_name(photo: StrPath) -> str:
    """Return the file's stem without its lighting. Without a lighting, the stem is unchanged.

    >>> [parse_test_name(name) for name in ("1316_GA.jpg", "a/1316_Si-2.JPG", "1316_back_Si.jpg")]
    ['1316', '1316', '1316']
    >>> [parse_test_name(name) for name in ("2244_contact_GA.jpg", "IMG_0042.jpg", "red_silk.jpg")]
    ['2244_contact', 'IMG_0042', 'red_silk']
    """
    stem = PurePath(photo).stem
    if not (matches := list(_LIGHTING.finditer(stem))):
        return stem
    return _FACE.sub("", stem[: matches[-1].start()] + stem[matches[-1].end() :]) or stem


def assign_tests(photos: Sequence[Path], overrides: Mapping[Path, str] | None = None) -> list[str]:
    """Return each photo's test, from ``overrides`` or else its name, in one spelling per test.

    Photos with the same name in different directories belong to different tests.

    >>> assign_tests([Path(name) for name in ("GA/x_GA.jpg", "Si/X_Si.jpg", "a/1.jpg", "b/1.jpg")])
    ['x', 'x', 'a/1', 'b/1']
    """
    name_counts = Counter(photo.name.casefold() for photo in photos)
    ambiguous = {parse_test_name(name) for name, count in name_counts.items() if count > 1}
    spellings: dict[str, str] = {}
    tests = []
    for photo in photos:
        test = parse_test_name(photo)
        if test.casefold() in ambiguous:
            test = (photo.parent / test).as_posix()
        test = (overrides or {}).get(photo) or test
        tests.append(spellings.setdefault(test.casefold(), test))
    return tests


def parse_lighting(photo: StrPath) -> str | None:
    """Return the first two letters of the lighting in the file's name, in lower case.

    >>> parse_lighting("1316_GA.jpg"), parse_lighting("silk.jpg")
    ('ga', None)
    """
    lightings = _LIGHTING.findall(PurePath(photo).stem)
    return lightings[-1][:2].casefold() if lightings else None
