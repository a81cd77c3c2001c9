"""Chooses the columns of a label table that give each clip's start and end in its video."""

import dataclasses
from pathlib import Path

from input_pipeline.errors import UserError
from input_pipeline.labels import time_headers, times, unused_times
from input_pipeline.labels.tables import Table
from input_pipeline.labels.time_headers import TimeHeader


@dataclasses.dataclass(frozen=True)
class TimeColumn:
    """A column that may hold starts, ends or durations: where it is, and what its header says."""

    index: int
    header: TimeHeader


def with_time_columns(path: Path, table: Table) -> Table:
    """Returns the table with the columns of its segments' times entered in `columns`.

    They are `start`, `end` and `duration`, with `_ms` added if in milliseconds, or `first_frame`
    and `last_frame`. Columns that may be times but go unused get a warning or an error.
    """
    chosen = likeliest(table)
    if _are_doubtful([column.header for column in chosen]):
        headers = [table.header[column.index] for column in _candidates(table)]
        raise UserError(unused_times.advice(path, headers))

    _refuse_minutes_beside_seconds(path, table, chosen)

    for name in ("first_frame", "last_frame"):
        if not _gives_frames(table, name):
            table = table.without_column(name)
    columns = dict(table.columns)
    for column in chosen:
        suffix = "_ms" if column.header.unit == "ms" else ""
        columns[column.header.meaning + suffix] = column.index
    table = dataclasses.replace(table, columns=columns)

    known = {column.header.meaning for column in chosen}
    if "first_frame" in columns:
        known.add("start")
    if "last_frame" in columns:
        known.add("end")
    if not {"start", "end"} <= known:
        unused_times.check(path, table, known)
    return table


def likeliest(table: Table) -> list[TimeColumn]:
    """Returns the best column for the start, for the end and, if needed, for the duration.

    Columns that are equally good are all returned, so that the caller can refuse the table. None is
    returned if the table gives all of its segments in frame numbers.
    """
    if _gives_frames(table, "first_frame") and not _standard_edges(table):
        return []
    candidates = _candidates(table)
    standard = {column.header.meaning for column in candidates if column.header.is_standard}
    if {"start", "duration"} <= standard:
        # These give the whole segment, so a `to` or an `offset` beside them is something else.
        candidates = [column for column in candidates if not column.header.is_vague]

    starts = _best_for("start", candidates, table)
    ends = _best_for("end", candidates, table)
    durations = _best_for("duration", candidates, table)
    # With no start, a duration is only the file's length. Beside an end, only a sure one counts.
    if starts and durations and (not ends or durations[0].header.is_standard):
        return starts + ends + durations
    return starts + ends


def _candidates(table: Table) -> list[TimeColumn]:
    """Returns the columns with no meaning yet whose header spells a start, an end or a duration.

    Unless the header is a standard one, the cells must look like times too: `from` may be a place.
    """
    candidates = []
    for index, text in enumerate(table.header):
        header = time_headers.parse(text)
        if header is None or index in table.columns.values():
            continue
        if header.is_standard or times.holds_times(table, index):
            candidates.append(TimeColumn(index, header))
    return candidates


def _best_for(meaning: str, candidates: list[TimeColumn], table: Table) -> list[TimeColumn]:
    """Returns the surest of the columns with this meaning, or all those that tie."""
    columns = [column for column in candidates if column.header.meaning == meaning]
    if not columns:
        return []
    best_rank = min(_rank(column.header) for column in columns)
    best = [column for column in columns if _rank(column.header) == best_rank]
    if len(best) == 1:
        return best
    # Another of them may be a date, such as the `Start time` of a session.
    return [column for column in best if times.holds_times(table, column.index)] or best


def _rank(header: TimeHeader) -> tuple[bool, bool, bool]:
    """A sort key with the surest header first: `start`, then `onset`, then `from`.

    Among equals, seconds come before milliseconds.
    """
    return not header.is_standard, header.is_vague, header.unit == "ms"


def _gives_frames(table: Table, name: str) -> bool:
    """Whether the table's `first_frame` or `last_frame` column is to be used for its segments.

    It must hold numbers, since it might name a picture. A standard `start` or `end` overrules it,
    unless some rows have only frames.
    """
    if name not in table.columns or not times.holds_times(table, table.columns[name]):
        return False
    edges = _standard_edges(table)
    framed_rows = [row for row in table.rows if table.cell(row, name)]
    return any(not any(row.cells[index].strip() for index in edges) for row in framed_rows)


def _standard_edges(table: Table) -> list[int]:
    """Returns the columns that are headed as starts or ends usually are."""
    columns = [column for column in _candidates(table) if column.header.is_standard]
    return [column.index for column in columns if column.header.meaning != "duration"]


def _refuse_minutes_beside_seconds(path: Path, table: Table, chosen: list[TimeColumn]) -> None:
    """Refuses `start_min` beside `start_sec`, since they may be the two parts of one time."""
    used = {column.header.meaning for column in chosen}
    in_minutes = []
    for column in _candidates(table):
        header = table.header[column.index]
        is_rival = column not in chosen and column.header.meaning in used
        if not (is_rival and time_headers.unit_of(header) == "minutes"):
            continue
        cells = [row.cells[column.index].strip() for row in table.rows]
        if all(cell.isdecimal() for cell in cells if cell):
            in_minutes.append(header)
    if in_minutes:
        ignored = ",".join(f"ignore={header}" for header in in_minutes)
        raise UserError(
            f"{path} has minutes in {in_minutes}, beside columns of seconds. If each pair makes "
            f"one time, join them, as in 0:01:05. If the seconds are the whole time, add "
            f'"{ignored}" to the `columns` setting (--columns, or --config.data.columns).'
        )


def _are_doubtful(headers: list[TimeHeader]) -> bool:
    """Whether the chosen time columns could mean something else, so that the user must say."""
    words = {header.word for header in headers}
    units = {header.unit for header in headers}
    is_one_vague_word = len(headers) == 1 and headers[0].is_vague
    # These are ends only beside their partners. Otherwise they may as well be starts.
    may_be_a_start = ("offset" in words and "onset" not in words) or (
        "t1" in words and "t0" not in words
    )
    # In `start_ms, end`, the end may be in either unit.
    is_unit_unclear = "ms" in units and None in units
    return is_one_vague_word or may_be_a_start or is_unit_unclear
