"""Label rows that come from code, such as `frame.to_dict("records")`, as a table of text."""

import datetime
import os
from collections.abc import Iterable, Mapping

from input_pipeline.errors import UserError
from input_pipeline.labels.tables import Row, Table

Rows = Iterable[Mapping[str, object]]
# How a data frame prints a cell that is empty.
_MISSING_VALUES = ("nan", "<NA>", "NaT")


def as_table(rows: Rows) -> Table:
    """Returns dictionaries as a table, so that they are read just as a file's rows would be."""
    header, *body = as_cells(rows)
    numbered = [Row(line, cells) for line, cells in enumerate(body, 1)]
    return Table(header, {}, numbered, ",")


def as_cells(rows: Rows) -> list[list[str]]:
    """Returns a header of all the rows' keys, then each row's values as a file would hold them."""
    listed = list(rows)
    for number, row in enumerate(listed, 1):
        if not isinstance(row, Mapping):
            raise UserError(
                f"Row {number} is {row!r}, but a row is a dictionary with a path, a verb and an "
                'object. For a data frame, give its to_dict("records").'
            )
    keys = list(dict.fromkeys(key for row in listed for key in row))
    cells = [[str(key) for key in keys]]
    for row in listed:
        cells.append([as_text(row.get(key)) for key in keys])
    return cells


def as_text(value: object) -> str:
    """Formats a value as a cell. A duration, or a spreadsheet's `0:01:02`, becomes seconds."""
    if isinstance(value, datetime.time):
        value = datetime.timedelta(
            hours=value.hour,
            minutes=value.minute,
            seconds=value.second,
            microseconds=value.microsecond,
        )
    if isinstance(value, datetime.timedelta):
        return str(value.total_seconds())
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if not isinstance(value, str) and (value is None or str(value) in _MISSING_VALUES):
        return ""
    return str(value)
