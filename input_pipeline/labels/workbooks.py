"""The sheets of an Excel or OpenDocument workbook, as rows of text."""

import datetime
import zipfile
import zlib
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from xml.etree.ElementTree import ParseError
from xml.parsers.expat import ExpatError

import python_calamine
from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from input_pipeline.errors import UserError
from input_pipeline.labels import error_cells, sheet_extents, times
from input_pipeline.labels.rows import as_text
from input_pipeline.labels.sheet_extents import Cell, Extent

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
MAX_UNPACKED_BYTES = 512 * 2**20
# What reading a damaged workbook, or another kind of file under such a name, raises.
_UNREADABLE = (
    python_calamine.CalamineError,
    zipfile.BadZipFile,
    zlib.error,
    ExpatError,
    ParseError,
    LookupError,
    ValueError,
)
# The text of each cell of each row.
Sheet = list[list[str]]


def is_workbook(path: Path) -> bool:
    """Whether a file's name ends as a workbook's does. The file need not exist."""
    return path.suffix.lower() in SUFFIXES


def read_sheets(path: Path, only: str | None) -> tuple[dict[str, Sheet], list[str]]:
    """Reads the sheet called `only`, or else each visible sheet.

    Returns:
        The sheets by name. Then a sentence on each sheet that was left out, because a stray cell
        lies so far away that loading the sheet could fill the memory.
    """
    try:
        _refuse_too_large(path)
        sheets = {}
        problems = []
        with CalamineWorkbook.from_path(path) as book:
            for name in _names_to_read(path, book, only):
                extent = _extent(path, book, name)
                problem = extent.problem(name)
                if problem:
                    problems.append(problem)
                else:
                    sheets[name] = _read_sheet(path, book, name)
                    _mark_errors(sheets[name], extent.computed)
        return sheets, problems
    except _UNREADABLE as error:
        if isinstance(error, python_calamine.PasswordError):
            remedy = "Save it again, with no password."
        else:
            remedy = "Open it in a spreadsheet, and save it as CSV UTF-8, under a name with .csv."
        raise UserError(f"{path} cannot be read as a workbook ({error}). {remedy}") from None


def _refuse_too_large(path: Path) -> None:
    """Refuses a workbook that could fill the memory as soon as it is opened."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            unpacked_bytes = sum(part.file_size for part in archive.infolist())
        if unpacked_bytes > MAX_UNPACKED_BYTES:
            raise UserError(
                f"{path} unpacks to more than {MAX_UNPACKED_BYTES >> 20} MiB, the limit for a "
                "workbook. Save the sheet as CSV."
            )
    # Opening an OpenDocument workbook loads all of its sheets, even those that are not read.
    if path.suffix.lower() == ".ods":
        for name, extent in sheet_extents.of_ods(path).items():
            problem = extent.problem(name)
            if problem:
                raise UserError(f"{path}: {problem}")


def _names_to_read(path: Path, book: CalamineWorkbook, only: str | None) -> list[str]:
    """Returns the one name that the user asked for, or else those of all visible worksheets."""
    if only is not None:
        if only not in book.sheet_names:
            raise UserError(f"{path} has no sheet {only!r}, only {book.sheet_names}.")
        return [only]
    return [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ]


def _extent(path: Path, book: CalamineWorkbook, name: str) -> Extent:
    """Measures how far a sheet reaches: from its XML if it has any, or else by loading it."""
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        return sheet_extents.of_xlsx(path, name)
    if path.suffix.lower() == ".ods":
        return sheet_extents.of_ods(path)[name]
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    last_row, last_column = sheet.end or (0, 0)
    corner = Cell(last_row + 1, last_column + 1)
    filled = sum(len(cells) - cells.count("") for cells in sheet.iter_rows())
    return Extent(filled, lowest=corner, rightmost=corner)


def _read_sheet(path: Path, book: CalamineWorkbook, name: str) -> Sheet:
    """Returns the cells as text, from A1 on. An empty row stays, so that row numbers are right."""
    # Calamine cannot tell which cells of an OpenDocument sheet are merged.
    sheet = book.get_sheet_by_name(name, load_merged_cells=path.suffix.lower() != ".ods")
    rows = sheet.to_python(skip_empty_area=False)
    # A cell that is merged downwards shows its value beside each of those rows.
    for (top, left), (bottom, _right) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:
            if left < len(row):
                row[left] = rows[top][left]
    rows = [[] if row.count("") == len(row) else row for row in rows]
    return [[_as_shown(value) for value in row] for row in rows]


def _mark_errors(rows: Sheet, computed: Sequence[Cell]) -> None:
    """Marks the computed cells that have no value, which Calamine gives as if they were empty."""
    for cell in computed:
        cells = rows[cell.row - 1] if cell.row <= len(rows) else []
        if cell.column <= len(cells) and not cells[cell.column - 1]:
            cells[cell.column - 1] = error_cells.ERROR


def _as_shown(value: object) -> str:
    """Formats a cell as a spreadsheet shows it: a workbook stores the id 7 as the float 7.0."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    text = as_text(value)
    if isinstance(value, datetime.time | datetime.timedelta) and float(text) >= 0:
        minutes, seconds = divmod(Decimal(text), 60)
        clock = f"{minutes // 60}:{minutes % 60:02}:{seconds:09.6f}".rstrip("0").rstrip(".")
        # Adding up a clock's parts may give another float, and the exact time matters more.
        if times.parse_seconds(clock) == float(text):
            return clock
    return text
