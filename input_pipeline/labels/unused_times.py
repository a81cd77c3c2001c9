"""Looks for segments' times in the columns of a label table that were not understood.

If such a column were ignored in silence, each label would be taken for its whole video.
"""

import collections
import itertools
import logging
import re
from pathlib import Path

from input_pipeline.errors import UserError
from input_pipeline.labels import time_headers, times
from input_pipeline.labels.tables import Row, Table
from input_pipeline.labels.time_headers import IGNORED, snake_case

# A start or an end among other words, as in `gesture_start` or `endFrame`.
_MENTIONS = {
    "start": re.compile(
        r"(?:^|_|frame|time)(?:start|begin|onset)|(?:from|in|first)_?frame|frame_?(?:from|in)\b"
    ),
    "end": re.compile(r"(?:^|_|frame|time)(?:end|stop|finish)(?:s|ed)?(?:_|$|frame|time|idx|\d)"),
}
_MENTIONS_A_TIME = re.compile(
    r"time|(?:^|_)(?:frame|t\d?|tc|ms|sec|seconds|span|range|interval)(?:_|$)"
)

log = logging.getLogger(__name__)


def check(path: Path, table: Table, known: set[str]) -> None:
    """Refuses a table whose unused columns surely hold times, and warns if they may.

    `known` says which of `start`, `end` and `duration` the table has columns for.
    """
    numeric: dict[int, str] = {}
    other: dict[int, str] = {}
    for index, header in enumerate(table.header):
        if index in table.columns.values() or snake_case(header).startswith(IGNORED):
            continue
        if times.holds_times(table, index):
            numeric[index] = header
        else:
            other[index] = header

    _refuse_named_edges(path, list(numeric.values()), known)
    if "duration" in known:
        return
    repeated = _rows_of_repeated_videos(table)
    neighbours = itertools.pairwise(numeric)
    pairs = [(start, end) for start, end in neighbours if _could_be_segments(table, start, end)]
    if not known:
        _refuse_segments_of_one_video(path, table, pairs, repeated)
        _refuse_starts_of_one_video(path, table, numeric, repeated)

    suspects = []
    for index, header in numeric.items():
        is_in_a_pair = any(index in pair for pair in pairs)
        if repeated or known or is_in_a_pair or _looks_like_a_time_column(table, index):
            suspects.append(header)
    # Dates, or times in a form that is not read, under a name such as `start_utc`.
    for index, header in other.items():
        if _mentions_an_edge(header) and any(re.search(r"\d", r.cells[index]) for r in table.rows):
            suspects.append(header)
    if suspects:
        log.warning("%s", advice(path, suspects))


def advice(subject: Path | str, headers: list[str]) -> str:
    """Returns a message that these columns of a file may be times, with settings that say so.

    The settings are worded so that they give the right segments if they are copied to the letter.
    """
    start, second, second_meaning = _likely_order(headers)
    ways = (
        f'"start={start},{second_meaning}={second}" for seconds, '
        f'"start_ms={start},{second_meaning}_ms={second}"'
    )
    if second_meaning == "end":
        ways += f', or "first_frame={start},last_frame={second}" for frames that count from 0'
    ignored = ",".join(f"ignore={header}" for header in headers)
    columns = "the columns" if len(headers) > 1 else "a column"
    return (
        f"{subject} has {columns} {', '.join(map(repr, headers))}, which may hold a segment's "
        "times but cannot be used as they are. Add which is which to the `columns` setting "
        f"(--columns, or --config.data.columns): {ways}. If clips are whole files, add "
        f'"{ignored}". For minutes and other units, set `time_unit` too.'
    )


def _likely_order(headers: list[str]) -> tuple[str, str, str]:
    """Guesses which headers give a segment, for advice. `COLUMN` stands for one that is missing.

    Returns the start's header, the other header, and whether that is an `end` or a `duration`.
    """
    durations = [header for header in headers if time_headers.meaning(header) == "duration"]
    edges = [header for header in headers if header not in durations]
    starts = [header for header in edges if _suggests("start", header)]
    if durations:
        # Beside a duration, even an `offset` is a start.
        return next(iter(starts + edges), "COLUMN"), durations[0], "duration"
    ends = [header for header in edges if _suggests("end", header)]
    not_ends = [header for header in edges if header not in ends]
    start = next(iter(starts + not_ends), "COLUMN")
    end = next((header for header in ends + edges if header != start), "COLUMN")
    return start, end, "end"


def _suggests(edge: str, header: str) -> bool:
    """Whether a header is a spelling of this edge, `start` or `end`, or at least mentions it."""
    return time_headers.meaning(header) == edge or _mentions(edge, header)


def _mentions(edge: str, header: str) -> bool:
    """Whether a header has a word for this edge, `start` or `end`, as `gesture_start` has."""
    return bool(_MENTIONS[edge].search(snake_case(header)))


def _mentions_an_edge(header: str) -> bool:
    """Whether a header has a word for the start or the end of a segment."""
    return _mentions("start", header) or _mentions("end", header)


def _refuse_named_edges(path: Path, numeric_headers: list[str], known: set[str]) -> None:
    """Refuses columns of numbers such as `start_frame`, if they name an edge that is not `known`.

    They are not simply used, since their unit is unknown, and frames may count from 0 or from 1.
    """
    missing = {"start", "end"} - known
    if "duration" in known:
        missing.discard("end")
    for edge in missing:
        if any(_mentions(edge, header) for header in numeric_headers):
            named = [header for header in numeric_headers if _mentions_an_edge(header)]
            raise UserError(advice(path, named))


def _refuse_segments_of_one_video(
    path: Path, table: Table, pairs: list[tuple[int, int]], repeated: list[list[Row]]
) -> None:
    """Refuses a pair of columns that could be starts and ends, if both vary within some video.

    Such a table lists several segments of a video, under headers such as `Anfang` and `Ende`.
    `repeated` has the rows of each video that is listed more than once.
    """
    for start, end in pairs:
        if _varies_within_a_video(repeated, start) and _varies_within_a_video(repeated, end):
            example = table.cell(repeated[0][0], "path")
            raise UserError(
                f"{path} lists {example} more than once, with no times. "
                + advice("It", [table.header[start], table.header[end]])
            )


def _refuse_starts_of_one_video(
    path: Path, table: Table, numeric: dict[int, str], repeated: list[list[Row]]
) -> None:
    """Refuses a column such as `time` that varies within a video, as its actions' starts would."""
    for index, header in numeric.items():
        if _looks_like_a_time_column(table, index) and _varies_within_a_video(repeated, index):
            raise UserError(
                f"{path} lists {table.cell(repeated[0][0], 'path')} more than once, with times in "
                f"{header!r}. If each is where an action starts, add to the `columns` setting "
                f'(--columns, or --config.data.columns) "start={header}" for seconds, '
                f'"start_ms={header}", or "first_frame={header}" for frames that count from 0. If '
                f'clips are whole files, add "ignore={header}".'
            )


def _rows_of_repeated_videos(table: Table) -> list[list[Row]]:
    """Returns the rows of each video that has more than one, as a video with segments has."""
    rows_by_video = collections.defaultdict(list)
    for row in table.rows:
        rows_by_video[table.cell(row, "path")].append(row)
    return [rows for rows in rows_by_video.values() if len(rows) > 1]


def _varies_within_a_video(rows_by_video: list[list[Row]], column: int) -> bool:
    """Whether some video has different cells in this column, as its segments' times would be."""
    return any(len({row.cells[column] for row in rows}) > 1 for rows in rows_by_video)


def _could_be_segments(table: Table, start_column: int, end_column: int) -> bool:
    """Whether two columns behave as starts and ends: both vary, and the first is always less."""
    starts = set()
    ends = set()
    for row in table.rows:
        start_text = row.cells[start_column].strip()
        end_text = row.cells[end_column].strip()
        if not (start_text and end_text):
            continue
        try:
            start = times.parse_seconds(start_text)
            end = times.parse_seconds(end_text)
        except UserError:
            return False
        if start >= end:
            return False
        starts.add(start)
        ends.add(end)
    return len(starts) > 1 and len(ends) > 1


def _looks_like_a_time_column(table: Table, column: int) -> bool:
    """Whether a column of numbers has a word for time in its header, or begins as `0:05` does.

    A duration in that form does not count, since it may be just the file's length.
    """
    header = table.header[column]
    if _MENTIONS_A_TIME.search(snake_case(header)):
        return True
    return ":" in table.rows[0].cells[column] and time_headers.meaning(header) != "duration"
