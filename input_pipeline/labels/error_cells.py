"""Cells in which a spreadsheet's formula failed, which must not become a time or a name."""

import re
from pathlib import Path

from input_pipeline.errors import UserError, bulleted
from input_pipeline.labels.sheet_extents import Cell
from input_pipeline.labels.tables import Table

# What a workbook's cell is read as if it holds an error, or a formula that was never computed.
ERROR = "#ERROR!"
# Excel translates most of them, as in #WERT!. `Err:502` is LibreOffice's.
_ERROR = re.compile(r"#[¡¿]?[A-ZÀ-Ý/0]+[!?]|#N/?[AVD]|Err:5\d\d")


def refuse(path: Path, table: Table) -> None:
    """Raises an error that names each such cell, in the columns that are used."""
    used = sorted(set(table.columns.values()))
    problems = []
    for row in table.rows:
        for index in used:
            if _ERROR.fullmatch(row.cells[index].strip()):
                place = row.origin or Cell(row.line, index + 1).name
                problems.append(f"{place}, under {table.header[index]!r}")
    if problems:
        raise UserError(
            f"{path} has cells with a spreadsheet's error, such as #VALUE!, or with a formula that "
            "was never computed. Open it in a spreadsheet, correct them, and save it:"
            + bulleted(problems)
        )
