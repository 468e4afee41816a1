"""Select the fonts that a PDF needs for its text."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

import matplotlib
import noto_cjk_sans_jp_regular
import typst
from matplotlib.ft2font import FT2Font

_TEXT_FONT_DIRECTORY = Path(matplotlib.get_data_path(), "fonts", "ttf")
_TEXT_FONT_FILES = ("DejaVuSans.ttf", "DejaVuSans-Bold.ttf")


def select_font_files(text: str) -> tuple[list[Path], set[str]]:
    """The font files that cover ``text``, and the characters that no installed font has.

    DejaVu Sans (Latin, Greek, Cyrillic, Arabic, Hebrew) and Noto Sans CJK are dependencies. The
    system's fonts are searched only for other scripts.
    """
    paths = [_TEXT_FONT_DIRECTORY / name for name in _TEXT_FONT_FILES]
    missing = {character for character in text if character.isprintable()}
    missing -= _find_covered_characters(paths[0], missing)
    for path in _iterate_fallback_fonts() if missing else ():
        if covered := _find_covered_characters(path, missing):
            paths.append(path)
            missing -= covered
        if not missing:
            break
    return paths, missing


def _iterate_fallback_fonts() -> Iterable[Path]:
    yield Path(str(noto_cjk_sans_jp_regular.FONT_PATH))
    yield from _list_system_fonts()


@cache
def _list_system_fonts() -> list[Path]:
    fonts = typst.Fonts(include_embedded_fonts=False).fonts()
    # Regular faces first. A "last resort" font claims every character and draws a placeholder.
    fonts.sort(key=lambda font: (font.style != "normal", abs(font.weight - 400)))
    paths = [
        f.path for f in fonts if f.path and "lastresort" not in f.family.lower().replace(" ", "")
    ]
    return [Path(path) for path in dict.fromkeys(paths)]


def _find_covered_characters(path: Path, characters: set[str]) -> set[str]:
    with suppress(OSError, RuntimeError):  # a font that FreeType cannot open covers nothing
        font = FT2Font(str(path))
        return {character for character in characters if font.get_char_index(ord(character))}
    return set()
