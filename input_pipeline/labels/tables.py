"""A table of text cells under a header, and how one is written as CSV."""

import collections
import csv
import dataclasses
import io
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TypeVar

from input_pipeline import files
from input_pipeline.errors import UserError, bulleted
from input_pipeline.names import folded

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_Parsed = TypeVar("_Parsed")


@dataclasses.dataclass(frozen=True)
class Row:
    """One row of a table. `origin` stands in for its `line` if the file has no lines."""

    line: int
    cells: list[str]
    origin: str = ""

    @property
    def place(self) -> str:
        """Where a message should send the user to find this row, such as `line 12`."""
        return self.origin or f"line {self.line}"

    def with_more_cells(self, *cells: str) -> "Row":
        """Returns this row with cells added at its end, for columns that are added to its table."""
        return dataclasses.replace(self, cells=self.cells + list(cells))


@dataclasses.dataclass(frozen=True)
class Table:
    """A table of text.

    Attributes:
        header: The columns' names, as the file spells them.
        columns: Maps our name for each column whose meaning is known, such as `path`, to its index.
        rows: The rows under the header, each with a cell for every column.
        delimiter: The file's own, so that the table can be saved again as it was.
        above: The rows before the header, such as a title.
    """

    header: list[str]
    columns: dict[str, int]
    rows: list[Row]
    delimiter: str
    above: Sequence[Row] = ()

    def cell(self, row: Row, column: str) -> str:
        """Returns the text of a row's cell, unescaped, or `''` if there is no such column."""
        if column not in self.columns:
            return ""
        return from_text_cell(row.cells[self.columns[column]])

    def without_column(self, name: str) -> "Table":
        """Returns the table as if it had no column of this meaning. The cells stay in the rows."""
        columns = {other: index for other, index in self.columns.items() if other != name}
        return dataclasses.replace(self, columns=columns)


def header_key(cell: str) -> str:
    """Normalises a header for comparison: `Start Time` becomes `start_time`."""
    return "_".join(re.findall(r"[^\W_]+", folded(cell)))


def duplicate_columns(
    header: Sequence[str], meanings: Sequence[str | None]
) -> dict[str, list[str]]:
    """Maps each meaning that several columns have to their headers. None is no meaning."""
    headers_by_meaning = collections.defaultdict(list)
    for cell, meaning in zip(header, meanings, strict=True):
        if meaning:
            headers_by_meaning[meaning].append(cell)
    return {meaning: cells for meaning, cells in headers_by_meaning.items() if len(cells) > 1}


def describe_duplicates(duplicates: dict[str, list[str]]) -> str:
    """Lists `duplicate_columns` for a message, as in `'object' and 'noun' both mean 'object'`."""
    lines = []
    for meaning, cells in duplicates.items():
        quantifier = "both" if len(cells) == 2 else "all"
        lines.append(f"{' and '.join(map(repr, cells))} {quantifier} mean {meaning!r}")
    return bulleted(lines)


def parse_rows(path: Path, rows: Iterable[Row], parse: Callable[[Row], _Parsed]) -> list[_Parsed]:
    """Returns `parse` of each row, or raises one `UserError` that lists all the bad rows."""
    parsed = []
    problems = []
    for row in rows:
        try:
            parsed.append(parse(row))
        except UserError as error:
            problems.append(f"{row.place}: {error}")
    if problems:
        raise UserError(f"{path} has rows that cannot be used:{bulleted(problems)}")
    return parsed


def write_table(path: Path, rows: Iterable[Sequence[object]], delimiter: str = ",") -> None:
    """Writes rows, the header first, as a CSV file in UTF-8, with every cell as it is."""
    files.write_text(path, as_csv(rows, delimiter))


def as_csv(rows: Iterable[Sequence[object]], delimiter: str = ",") -> str:
    """Returns the text of a CSV file with these rows."""
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(rows)
    return text.getvalue()


def write_results(path: Path, rows: Iterable[Sequence[object]]) -> None:
    """Writes a CSV file for people to open, with each text made safe by `as_text_cell`."""
    safe_rows = []
    for row in rows:
        safe_rows.append([as_text_cell(cell) if isinstance(cell, str) else cell for cell in row])
    write_table(path, safe_rows)


def as_text_cell(text: str) -> str:
    """Puts an apostrophe before text such as `=1+1`, which a spreadsheet would run as a formula.

    `from_text_cell` takes it off again, so a table that we wrote reads back with the same names.
    """
    return f"'{text}" if text.startswith(_FORMULA_STARTS) else text


def from_text_cell(cell: str) -> str:
    """Returns a cell's text without surrounding spaces, or an apostrophe from `as_text_cell`."""
    text = cell.strip()
    if text.startswith("'") and text[1:].startswith(_FORMULA_STARTS):
        return text[1:]
    return text
