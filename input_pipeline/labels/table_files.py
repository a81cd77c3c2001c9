"""Finds the table in delimited text or in a workbook, as spreadsheets save them.

The header is known by its content, so that titles and notes may stand above it.
"""

import contextlib
import csv
import dataclasses
import io
import itertools
import logging
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path

from input_pipeline.errors import UserError
from input_pipeline.labels import contents, tables, workbooks
from input_pipeline.labels.tables import Row, Table, header_key

_DELIMITERS = ",;\t|"
_MAX_ROWS_ABOVE_HEADER = 50
# Says whether a row's cells are the header that is looked for.
IsHeader = Callable[[list[str]], bool]

log = logging.getLogger(__name__)


def read_table(
    path: Path, spellings: Mapping[str, str], required: Collection[str], encoding: str | None = None
) -> Table:
    """Reads a text file or a workbook whose columns have a few known names.

    Args:
        path: The file.
        spellings: Maps each accepted header, in lower case, to our name for its column.
        required: Our names for the columns that a row must name to be taken for the header.
        encoding: The code page of text that is not Unicode.
    """

    def meanings(cells: list[str]) -> list[str | None]:
        return [spellings.get(header_key(cell)) for cell in cells]

    def is_header(cells: list[str]) -> bool:
        return set(required) <= set(meanings(cells))

    if workbooks.is_workbook(path):
        table = find_in_workbook(path, is_header)
        hint = ""
    else:
        text = contents.read_text(path, encoding)
        table = find_in_text(path, text, is_header)
        hint = quote_first_line(text)
    if table is None:
        raise UserError(f"{path} has no header row with the columns {', '.join(required)}.{hint}")

    names = meanings(table.header)
    duplicates = tables.duplicate_columns(table.header, names)
    if duplicates:
        raise UserError(
            f"{path} has columns that mean the same. Rename them:"
            + tables.describe_duplicates(duplicates)
        )
    columns = {name: index for index, name in enumerate(names) if name}
    return dataclasses.replace(table, columns=columns)


def quote_first_line(text: str) -> str:
    """Returns a sentence for an error's end, which shows what a file has in place of a header."""
    line = text.strip().partition("\n")[0]
    return f" Its first line is {line[:200]!r}."


def first_row(text: str) -> list[str]:
    """Returns the cells of the first line that has any text, by the delimiter that gives most."""
    lines = [line for line in text[:65536].split("\n") if line.strip(f" {_DELIMITERS}")]
    rows: list[list[str]] = []
    for delimiter in _DELIMITERS:
        with contextlib.suppress(csv.Error):
            rows += csv.reader(lines[:1], delimiter=delimiter, skipinitialspace=True)
    return max(rows, key=len, default=[])


def find_in_text(path: Path, text: str, is_header: IsHeader) -> Table | None:
    """Returns the table in delimited text, by the first delimiter that gives a header, or None."""
    for delimiter in _DELIMITERS:
        table = _table_under_header(path, _filled_rows(path, text, delimiter), is_header, delimiter)
        if table is not None:
            return table
    return None


def find_in_workbook(path: Path, is_header: IsHeader, sheet: str | None = None) -> Table | None:
    """Returns the table of the one sheet that has a header, or None. Several are an error.

    If `sheet` names one, the others are not looked at.
    """
    contents.check_size(path)
    sheets, problems = workbooks.read_sheets(path, sheet)
    found = {}
    for name, cells_by_row in sheets.items():
        rows = (Row(line, cells) for line, cells in enumerate(cells_by_row, 1) if _has_text(cells))
        table = _table_under_header(path, rows, is_header, ",")
        if table is not None:
            found[name] = table
    if problems and not found:
        raise UserError(f"{path}: {problems[0]}")
    for problem in problems:
        log.warning("%s has a sheet that is not read: %s", path, problem)
    if len(found) > 1:
        raise UserError(
            f"{path} has a table on each of the sheets {list(found)}. Join them, or choose one "
            "with the `sheet` setting (--sheet, or --config.data.sheet)."
        )
    return next(iter(found.values()), None)


def _filled_rows(path: Path, text: str, delimiter: str) -> Iterator[Row]:
    """Parses delimited text, and yields each row that is not blank, with the line it starts on.

    A quote that is never closed is an error, since it would silently swallow all later rows.
    """
    # If this added, empty line ends up inside a row, a quote is still open at the end of the file.
    lines = io.StringIO(text).readlines()
    lines.append("")
    csv.field_size_limit(contents.MAX_FILE_BYTES)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if cells and reader.line_num == len(lines):
                raise UserError(f"{path}, line {line}: a quote is opened and never closed.")
            if _has_text(cells):
                yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise UserError(f"{path}, line {line}: {error}. Is a quote left open?") from None


def _table_under_header(
    path: Path, rows: Iterator[Row], is_header: IsHeader, delimiter: str
) -> Table | None:
    """Returns the table under the first row that is a header, or None if none is near the top.

    Repeats of the header, as in files that were joined, are dropped. `columns` is left empty.
    """
    above: list[Row] = []
    for candidate in itertools.islice(rows, _MAX_ROWS_ABOVE_HEADER):
        if is_header(candidate.cells):
            header = candidate.cells
            body = [_with_width(path, row, len(header)) for row in rows if row.cells != header]
            return Table(header, {}, body, delimiter, above)
        above.append(candidate)
    return None


def _with_width(path: Path, row: Row, width: int) -> Row:
    """Pads or cuts a row to the header's width. Text past that means that its cells are shifted."""
    if _has_text(row.cells[width:]):
        raise UserError(
            f"{path}, line {row.line}: {len(row.cells)} cells under {width} headers. "
            "Put quotes around a cell that holds the separator."
        )
    padding = [""] * (width - len(row.cells))
    return Row(row.line, row.cells[:width] + padding)


def _has_text(cells: list[str]) -> bool:
    """Whether any of a row's cells holds more than spaces."""
    return any(cell.strip() for cell in cells)
