"""Text decoding and decimal parsing, shared by every reader of text."""

import codecs
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from undersight.core.errors import FormatError

UTF16_BYTE_ORDER_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)

CommaRole = Literal["decimal", "thousands"]

_PLAIN_NUMBER = re.compile(
    r"[-+]?(?:(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?)", re.IGNORECASE | re.ASCII
)
_GROUPED_NUMBER = re.compile(
    r"[-+]?[1-9]\d{0,2}(?P<separator>[,.'\u2019\s])\d{3}(?:(?P=separator)\d{3})*"
    r"(?:(?!(?P=separator))[.,]\d*)?"
)
_AMBIGUOUS_COMMA = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def decode_text(content: bytes, path: Path | None = None) -> str:
    """Decode UTF-8, or UTF-16 with a byte-order mark (Excel's "Unicode text").

    Parameters
    ----------
    content : the encoded text. A byte-order mark is removed.
    path : the file to name if ``content`` is invalid. With None, invalid bytes become U+FFFD.

    Returns
    -------
    The text, with its line endings unchanged.

    Raises
    ------
    FormatError : ``path`` is not None and ``content`` is invalid.

    Examples
    --------
    >>> decode_text("21 °C".encode("utf-16"))
    '21 °C'
    """
    encoding = "utf-16" if content.startswith(UTF16_BYTE_ORDER_MARKS) else "utf-8-sig"
    if path is None:
        return content.decode(encoding, "replace")
    try:
        return content.decode(encoding)
    except UnicodeDecodeError as error:
        problem = "not UTF-8 text; save it as UTF-8 (in a spreadsheet: CSV UTF-8, or xlsx)"
        raise FormatError(path, problem, error.start) from None


def parse_decimal(text: str, comma: CommaRole | None = None) -> float:
    """Parse a number with a decimal point or comma, thousands separators or a Unicode minus.

    Parameters
    ----------
    text : the number. A single point is always a decimal point.
    comma : the role of the comma in a number such as ``8,500``, which has two readings.

    Returns
    -------
    The value.

    Raises
    ------
    ValueError : ``text`` is not a number, or it has two readings and ``comma`` is None.

    Examples
    --------
    >>> parse_decimal("21,5"), parse_decimal("1.021,5"), parse_decimal("8,500", "thousands")
    (21.5, 1021.5, 8500.0)
    """
    number = text.strip().replace("−", "-")
    if comma != "decimal" and _AMBIGUOUS_COMMA.fullmatch(number):
        if comma is None:
            raise ValueError(
                f"the comma in {number} could mark thousands or decimals; "
                "use a decimal point and no thousands separators"
            )
        number = number.replace(",", "")
    elif not _PLAIN_NUMBER.fullmatch(number):
        if not (grouped := _GROUPED_NUMBER.fullmatch(number)):
            raise ValueError(f"{text[:40]!r} is not a number")
        number = number.replace(grouped["separator"], "")
    return float(number.replace(",", "."))


def infer_comma_role(cells: Sequence[str]) -> CommaRole | None:
    """Infer the role of the comma from all numbers of one table.

    Returns
    -------
    "decimal" or "thousands" if some cell allows only that role, else None.

    Examples
    --------
    >>> infer_comma_role(["8,500", "0,25"]), infer_comma_role(["8,500", "1,020.5"])
    ('decimal', 'thousands')
    """
    for cell in cells:
        number = cell.strip().replace("−", "-")
        if "," not in number or _AMBIGUOUS_COMMA.fullmatch(number):
            continue
        if _PLAIN_NUMBER.fullmatch(number):
            return "decimal"
        if grouped := _GROUPED_NUMBER.fullmatch(number):
            return "thousands" if grouped["separator"] == "," else "decimal"
    return None
