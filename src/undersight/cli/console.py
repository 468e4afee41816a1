"""What the commands print: results on standard output, errors on standard error."""

import logging
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from undersight.core import progress

if TYPE_CHECKING:
    from undersight.core.outcome import Outcome
    from undersight.core.result import Result
    from undersight.report.formatting import Table

_MAX_ROWS, _MAX_COLUMNS, _MAX_CELL_WIDTH = 25, 9, 30
_CONTROL_CHARACTERS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def print_line(line: str, *, error: bool = False) -> None:
    """Print ``line``, with control characters escaped: they may come from a file's name."""
    escaped = _CONTROL_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], line)
    print(escaped, file=sys.stderr if error else sys.stdout, flush=True)


def print_error(message: str) -> None:
    """Print an error message on standard error."""
    print_line(f"Error: {message}", error=True)


def print_warnings(warnings: Iterable[str], indent: str = "") -> None:
    """Print each of ``warnings`` on its own line."""
    for warning in warnings:
        print_line(f"{indent}Warning: {warning}")


def show_progress_bars() -> AbstractContextManager[None]:
    """Show progress bars on a terminal. Elsewhere, rich is not imported."""
    # If only standard output is piped, rich would redirect it to the terminal.
    is_terminal = sys.stderr.isatty() and sys.stdout.isatty()
    return progress.show_progress_bars() if is_terminal else nullcontext()


class _WarningHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print_warnings([record.getMessage()])


@contextmanager
def print_logged_warnings() -> Iterator[None]:
    """Print the package's logged warnings for the duration of the block."""
    log, handler = logging.getLogger("undersight"), _WarningHandler(logging.WARNING)
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)


def show_columns(rows: Sequence[Sequence[str]], right_aligned: Sequence[bool]) -> None:
    """Print ``rows`` in aligned columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (
            cell.rjust(width) if is_right_aligned else cell.ljust(width)
            for cell, width, is_right_aligned in zip(row, widths, right_aligned, strict=True)
        )
        print_line(f"  {'  '.join(cells)}".rstrip())


def show_result(result: "Result", output_directory: Path) -> None:
    """Print the headline, the findings, the first table, the warnings and the report's path."""
    from undersight.report import REPORT_FILE, formatting

    print_line(f"{result.source}: {formatting.format_headline(result)}")
    if result.disposition:
        rule = result.details.get("disposition_rule")
        print_line(f"Disposition: {result.disposition}" + (f" ({rule})" if rule else ""))
    tables = [(title, rows) for title, rows in result.tables.items() if rows]
    if result.findings and not formatting.is_map_comparison(result):
        table = formatting.build_findings_table(result, _MAX_ROWS)
        narrow_columns = [
            column
            for column in range(len(table.headings))
            if all(len(row[column]) <= _MAX_CELL_WIDTH for row in table.rows)
        ]
        _show_table(table, narrow_columns[:_MAX_COLUMNS], len(result.findings))
    for title, rows in tables[:1]:
        table = formatting.build_table(rows[:_MAX_ROWS])
        note = " (the report has more columns)" if len(table.headings) > _MAX_COLUMNS else ""
        print_line(f"{title}{note}:")
        _show_table(table, range(len(table.headings))[:_MAX_COLUMNS], len(rows))
    print_warnings(result.warnings)
    print_line(f"Report: {output_directory / REPORT_FILE}")


def show_outcome(outcome: "Outcome") -> None:
    """Print one input's headline and warnings, or its error."""
    if outcome.error is None:
        disposition = f"; disposition: {outcome.disposition}" if outcome.disposition else ""
        note = " (finished earlier)" if outcome.skipped else ""
        print_line(f"{outcome.input}: {outcome.headline}{disposition}{note}")
        print_warnings(outcome.warnings, "  ")
    elif outcome.error.startswith(str(outcome.input)):
        print_error(outcome.error)
    elif outcome.error.startswith((f"{outcome.input.name} ", f"{outcome.input.name}:")):
        print_error(f"{outcome.input}{outcome.error.removeprefix(outcome.input.name)}")
    else:
        print_error(f"{outcome.input}: {outcome.error}")


def _show_table(table: "Table", columns: Sequence[int], row_count: int) -> None:
    rows = [[row[column] for column in columns] for row in (table.headings, *table.rows)]
    show_columns(rows, [table.numeric[column] for column in columns])
    if row_count > len(table.rows):
        print_line(f"  and {row_count - len(table.rows):,} more")
