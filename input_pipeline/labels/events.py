"""A table of events, with a row where an action starts and another where it stops.

BORIS exports such tables. Their *status* column says START, STOP or POINT. They are turned into the
usual table, with a row for each action.
"""

import dataclasses
import re
from pathlib import Path
from typing import NamedTuple

from input_pipeline.errors import UserError, bulleted
from input_pipeline.labels import time_headers, times
from input_pipeline.labels.tables import Row, Table, header_key, parse_rows
from input_pipeline.labels.time_headers import IGNORED
from input_pipeline.names import folded

_STARTS = {"start", "begin", "onset", "on"}
_STOPS = {"stop", "end", "offset", "off"}
_POINTS = {"point", ""}
_TIME_HEADER = re.compile(
    r"(?:time|timestamp|start)(?:_s|_sec|_seconds|_ms|_min|_minutes|_hours|_mm_ss)?"
)
# Beside the video and the label, these tell apart two actions that go on at once.
_IDENTIFYING_HEADER = re.compile(r"subject|observation_id|modifiers?(?:_\d+)?")


class _Event(NamedTuple):
    time: float
    is_start: bool
    row: Row


def as_segments(path: Path, table: Table) -> Table:
    """Returns a table of events as one with a row for each action, from its start to its stop.

    Events at a single point in time are dropped. Any other table is returned as it is.
    """
    table = _without_point_behaviours(table)
    unused = _unused_columns(table)
    status_column = next((index for index in unused if _holds_statuses(table, index)), None)
    if status_column is None or _has_a_row_for_each_clip(table):
        return table
    time_column = _time_column(path, table, unused, status_column)

    names = ["label", "verb", "object"]
    # In one of BORIS's observations, an action may start in one video and stop in the next.
    if not {"observation_id", "source"} <= set(unused.values()):
        names.append("path")
    identifying = [table.columns[name] for name in names if name in table.columns]
    identifying += [index for index, key in unused.items() if _IDENTIFYING_HEADER.fullmatch(key)]
    events = _events_in_order(path, table, status_column, time_column)
    rows = []
    for start, stop in _pair_up(path, events, identifying):
        rows.append(start.with_more_cells(start.cells[time_column], stop.cells[time_column]))

    # These are set aside, or they would be taken for the segments' times, or for events again.
    used_up = {status_column, time_column}
    for index, key in unused.items():
        if time_headers.meaning(key) and key != "time_offset_s":
            used_up.add(index)
    header = list(table.header)
    for index in used_up:
        header[index] = f"{IGNORED} {header[index]}"

    columns = dict(table.columns)
    if "first_frame" in columns:
        columns.update(first_frame=len(header), last_frame=len(header) + 1)
        header += ["first_frame", "last_frame"]
    elif unused[time_column].endswith("_ms"):
        header += ["start_ms", "end_ms"]
    else:
        own_header = table.header[time_column]
        header += [time_headers.with_unit_of(own_header, name) for name in ("start", "end")]
    return Table(header, columns, rows, table.delimiter, table.above)


def _without_point_behaviours(table: Table) -> Table:
    """Drops the rows whose `Behavior type` BORIS gives as POINT, since they have no length."""
    keys = [header_key(cell) for cell in table.header]
    if "behavior_type" not in keys:
        return table
    column = keys.index("behavior_type")
    rows = [row for row in table.rows if folded(row.cells[column]) != "point"]
    return dataclasses.replace(table, rows=rows)


def _unused_columns(table: Table) -> dict[int, str]:
    """Maps the index of each column that has no meaning yet, nor is ignored, to its key."""
    unused = {}
    for index, cell in enumerate(table.header):
        key = header_key(cell)
        if index not in table.columns.values() and not key.startswith(IGNORED):
            unused[index] = key
    return unused


def _holds_statuses(table: Table, column: int) -> bool:
    """Whether a column has both words for a start and for a stop, and otherwise only points."""
    allowed = _STARTS | _STOPS | _POINTS
    found = set()
    for row in table.rows:
        word = folded(row.cells[column])
        if word not in allowed:
            return False
        found.add(word)
    return bool(found & _STARTS) and bool(found & _STOPS)


def _has_a_row_for_each_clip(table: Table) -> bool:
    """Whether each row is a whole clip already, so that a column of "on" and "off" is no status.

    That is so if no video has two rows, or if the table has columns for both ends of a segment.
    """
    paths = {table.cell(row, "path") for row in table.rows}
    if len(paths) == len(table.rows) or "last_frame" in table.columns:
        return True
    # BORIS's "Time offset (s)" is no end, though an "offset" usually is.
    headers = [cell for cell in table.header if header_key(cell) != "time_offset_s"]
    meanings = {time_headers.meaning(cell) for cell in headers}
    return "start" in meanings and ("end" in meanings or "duration" in meanings)


def _time_column(path: Path, table: Table, unused: dict[int, str], status_column: int) -> int:
    """Returns the index of the column that says when each event happened, or asks for it."""
    if "first_frame" in table.columns:
        return table.columns["first_frame"]
    candidates = [index for index, key in unused.items() if _TIME_HEADER.fullmatch(key)]
    if not candidates:
        status = table.header[status_column]
        raise UserError(
            f"{path} has a row for each start and each stop, in {status!r}. Name "
            'the column of their times in the `columns` setting: "start=COLUMN" for seconds, '
            '"start_ms=COLUMN", or "first_frame=COLUMN" for frames that count from 0. If the rows '
            f'are no such events, add "ignore={status}".'
        )
    called_time = [index for index in candidates if "start" not in unused[index]]
    return called_time[0] if called_time else candidates[0]


def _events_in_order(
    path: Path, table: Table, status_column: int, time_column: int
) -> list[_Event]:
    """Returns the starts and stops by time. A stop comes before a start at the same time."""

    def parse(row: Row) -> _Event:
        time = times.parse_seconds(row.cells[time_column].strip())
        return _Event(time, folded(row.cells[status_column]) in _STARTS, row)

    rows = [row for row in table.rows if folded(row.cells[status_column]) not in _POINTS]
    return sorted(parse_rows(path, rows, parse), key=lambda event: (event.time, event.is_start))


def _pair_up(path: Path, events: list[_Event], identifying: list[int]) -> list[tuple[Row, Row]]:
    """Returns the row of each start with the row of its stop. One without the other is an error.

    A stop ends the running action that has the same cells in the `identifying` columns.
    """
    running: dict[tuple[str, ...], Row] = {}
    pairs = []
    unpaired = []
    for event in events:
        action = tuple(folded(event.row.cells[index]) for index in identifying)
        earlier_start = running.pop(action, None)
        if event.is_start:
            running[action] = event.row
            if earlier_start is not None:
                unpaired.append(earlier_start)
        elif earlier_start is None:
            unpaired.append(event.row)
        else:
            pairs.append((earlier_start, event.row))
    unpaired.extend(running.values())
    if unpaired:
        places = [row.place for row in unpaired]
        raise UserError(
            f"{path} has starts with no stop, or stops with no start:{bulleted(places)}"
        )
    return pairs
