"""How far a workbook's sheets reach, found by scanning their XML without loading them.

Loading a sheet fills the whole rectangle from A1 to its farthest cell, so one stray cell can take
gigabytes. openpyxl could stream a sheet, but it fails on workbooks that we read, such as those in
Excel's Strict Open XML, and it does not read OpenDocument.
"""

import dataclasses
import functools
import re
import string
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, NamedTuple
from xml.etree import ElementTree
from xml.parsers import expat

MAX_EMPTY_CELLS = 250_000
MAX_EMPTY_PER_FILLED = 10


class Cell(NamedTuple):
    """A cell's position, where A1 is row 1 and column 1."""

    row: int = 0
    column: int = 0

    @property
    def name(self) -> str:
        """The name that a spreadsheet shows for the cell, such as `AB12`."""
        letters = ""
        remaining = self.column
        while remaining:
            remaining, letter = divmod(remaining - 1, 26)
            letters = string.ascii_uppercase[letter] + letters
        return f"{letters}{self.row}"


@dataclasses.dataclass
class Extent:
    """How many of a sheet's cells are filled, and which filled cells lie farthest from A1.

    `computed` lists the cells with an error, or with a formula that is not known to give text.
    """

    filled: int = 0
    lowest: Cell = dataclasses.field(default_factory=Cell)
    rightmost: Cell = dataclasses.field(default_factory=Cell)
    computed: list[Cell] = dataclasses.field(default_factory=list)

    def add(self, cell: Cell) -> None:
        """Counts one more filled cell, and widens the extent to include it."""
        self.filled += 1
        self.lowest = max(self.lowest, cell)
        if cell.column > self.rightmost.column:
            self.rightmost = cell

    def problem(self, sheet: str) -> str | None:
        """Returns why a sheet of this name is too sparse to load, or None if it may be loaded."""
        empty = self.lowest.row * self.rightmost.column - self.filled
        if empty <= max(MAX_EMPTY_CELLS, MAX_EMPTY_PER_FILLED * self.filled):
            return None
        cells = self.lowest.name
        if self.rightmost != self.lowest:
            cells += f" and {self.rightmost.name}"
        return (
            f"the sheet {sheet!r} reaches to {cells}, and so spans more than {MAX_EMPTY_CELLS:,} "
            f"empty cells, and more than {MAX_EMPTY_PER_FILLED} for each filled one, which is the "
            "limit. Delete what lies far outside the table, and save it."
        )


def of_xlsx(path: Path, sheet: str) -> Extent:
    """Measures one sheet of an Excel workbook.

    The size that the sheet states is not used: it may be absent, or count cells with only a style.
    """
    scanner = _XlsxScanner()
    with zipfile.ZipFile(path) as archive, archive.open(_xml_name_of(archive, sheet)) as file:
        _scan(file, scanner.on_tag)
    return scanner.extent


def of_ods(path: Path) -> dict[str, Extent]:
    """Measures every sheet of an OpenDocument workbook, and returns the extents by name."""
    scanner = _OdsScanner()
    with zipfile.ZipFile(path) as archive, archive.open("content.xml") as file:
        _scan(file, scanner.on_tag)
    return scanner.extents


class _XlsxScanner:
    """Keeps track of the current cell while the XML of an Excel sheet streams by."""

    def __init__(self) -> None:
        self.extent = Extent()
        self.row = 0
        self.column = 0
        self.cell_type = ""

    def on_tag(self, tag: str, attributes: dict[str, str]) -> None:
        """Moves to each row and cell (`c`), and counts the cell if it has a value (`v` or `is`).

        The attribute `r` gives a position. Without it, a row or cell follows the one before.
        """
        tag = tag.rpartition(":")[2]
        if tag == "row":
            self.row = int(attributes.get("r", self.row + 1))
            self.column = 0
        elif tag == "c":
            name = attributes.get("r", "")
            letters = name.rstrip(string.digits)
            if letters:
                self.row = int(name.removeprefix(letters))
                self.column = _column_number(letters)
            else:
                self.column += 1
            self.cell_type = attributes.get("t", "")
            if self.cell_type == "e":
                self.extent.computed.append(Cell(self.row, self.column))
        elif tag == "f" and self.cell_type != "str":
            self.extent.computed.append(Cell(self.row, self.column))
        elif tag in ("v", "is"):
            self.extent.add(Cell(self.row, self.column))


class _OdsScanner:
    """Keeps track of the current sheet and cell while an OpenDocument workbook's XML streams by."""

    def __init__(self) -> None:
        self.extents: dict[str, Extent] = {}
        self.current = Extent()
        self.row = 0
        self.column = 0

    def on_tag(self, tag: str, attributes: dict[str, str]) -> None:
        """Moves past each sheet, row and cell, with its repeats, and counts cells with a value."""
        if tag == "table:table":
            self.current = self.extents.setdefault(attributes["table:name"], Extent())
            self.row = 0
        elif tag == "table:table-row":
            self.row += int(attributes.get("table:number-rows-repeated", 1))
            self.column = 0
        elif tag in ("table:table-cell", "table:covered-table-cell"):
            self.column += int(attributes.get("table:number-columns-repeated", 1))
            # A repeated cell counts as one filled cell, or a few bytes could fill the memory.
            if "office:value-type" in attributes:
                self.current.add(Cell(self.row, self.column))
            if attributes.get("calcext:value-type") == "error":
                self.current.computed.append(Cell(self.row, self.column))


def _xml_name_of(archive: zipfile.ZipFile, sheet: str) -> str:
    """Returns the name of the XML file that holds a sheet, inside an Excel workbook's archive.

    The workbook lists each sheet with the id of a relationship, and that names the file.
    """
    workbook = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    relationships = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    [entry] = [each for each in workbook.iterfind(".//{*}sheet") if each.get("name") == sheet]
    [id_] = [value for key, value in entry.items() if key.endswith("}id")]
    [target] = [each.attrib["Target"] for each in relationships if each.get("Id") == id_]
    # The target is relative to the folder `xl`, or to the archive's root.
    return re.sub("^/?(xl/)?", "xl/", target)


def _scan(file: IO[bytes], on_tag: Callable[[str, dict[str, str]], None]) -> None:
    """Calls `on_tag` with each opening tag and its attributes, without keeping the XML."""
    parser = expat.ParserCreate()
    parser.StartElementHandler = on_tag
    parser.ParseFile(file)


@functools.cache
def _column_number(letters: str) -> int:
    """Returns the number of a spreadsheet's column from its letters: A is 1, and AA is 27."""
    number = 0
    for letter in letters.upper():
        number = 26 * number + ord(letter) - ord("A") + 1
    return number
