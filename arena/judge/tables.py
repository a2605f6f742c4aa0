"""Writing tables: CSV that a spreadsheet will not run, and aligned text."""

import csv
import io
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from arena.errors import RunError
from arena_utils import write_whole

_FORMULA = ("=", "+", "-", "@", "\t", "\r", "'")


def write_csv(path: Path, rows: Sequence[dict[str, Any]], columns: Iterable[str] = ()) -> None:
    """For a table that a run writes again as it grows. On Windows, one that is open in a spreadsheet is locked."""
    try:
        write_whole(path, as_csv(rows, columns))
    except RunError as error:
        if not (isinstance(error.__context__, PermissionError) and path.exists()):
            raise
        warnings.warn(f"{path} is locked or read-only, so it will be brought up to date later.", stacklevel=1)


def as_csv(rows: Sequence[dict[str, Any]], columns: Iterable[str] = ()) -> bytes:
    text = io.StringIO()
    names = list(dict.fromkeys([*columns, *(name for row in rows for name in row)]))
    writer = csv.writer(text)
    writer.writerows([map(_cell, names), *([_cell(row.get(name, "")) for name in names] for row in rows)])
    return text.getvalue().encode()


def read_csv(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8-sig") as file:
        header, *rows = [[cell.removeprefix("'") for cell in row] for row in csv.reader(file)] or [[]]
    return [dict(zip(header, row, strict=False)) for row in rows if row]


def aligned(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    lines = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return f"'{value}" if value.startswith(_FORMULA) else value
    return "" if value is None or value != value else f"{value:.6g}" if isinstance(value, float) else value
