"""Times as people write them, and the segment of a video that a row of a label table gives."""

import re
from decimal import Decimal
from typing import NamedTuple

from input_pipeline.errors import UserError
from input_pipeline.labels.tables import Row, Table

# Optional hours and minutes, then seconds with a decimal point or comma, and perhaps an exponent.
_TIME = re.compile(r"(?:(?:(\d+):)?(\d+):)?((?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d\d?)?)")
# As in `1,062.5`, where the other mark before the decimals shows that the first groups digits.
_WITH_THOUSANDS = re.compile(
    r"(?P<thousands>\d{1,3})(?P<mark>[.,\s])(?P<rest>\d{3}(?!(?P=mark))[.,]\d+)"
)
_THOUSANDS_OR_DECIMALS = re.compile(r"[1-9]\d{0,2},\d{3}")
# A data frame turns a column of integers into floats if one of its cells is empty.
_FRAME_NUMBER = re.compile(r"\d{1,12}(\.0)?")
# Anything that a person may have meant for a time or a span, readable or not, but not a date.
_TIME_LIKE = re.compile(
    r"(?!\d{1,4}[-/]\d\d?[-/]\d)[-\[(]?\.?\d(?:[-\d\s.,:;\u2013hms]|ec|ond|in|e[-+])*[\])]?"
)

# Our names for the columns that may give a row's segment.
COLUMNS = (
    "start",
    "end",
    "duration",
    "start_ms",
    "end_ms",
    "duration_ms",
    "first_frame",
    "last_frame",
)


class Segment(NamedTuple):
    """A part of a video, in seconds or else in frame numbers. All are None for the whole video."""

    start: float | None = None
    end: float | None = None
    frames: range | None = None


def parse_seconds(text: str) -> float:
    """Returns the seconds in `62.5`, `62,5`, `1,062.5`, `1:02.5` or `00:01:02.50`.

    `1,250` is refused, since its comma may be a decimal one or may group the thousands.
    """
    grouped = _WITH_THOUSANDS.fullmatch(text)
    ungrouped = grouped["thousands"] + grouped["rest"] if grouped else text
    match = _TIME.fullmatch(ungrouped)
    if match is None:
        raise UserError(f"{text!r} is not a time. Write seconds (62.5) or 00:01:02.5.")
    if _THOUSANDS_OR_DECIMALS.fullmatch(text):
        raise UserError(
            f"{text!r} could be {text.replace(',', '.')} or {text.replace(',', '')} seconds. "
            "Write one of those."
        )
    hours, minutes, seconds = match.groups(default="0")
    if match[1] and re.fullmatch(r"\d{3}", seconds):
        raise UserError(
            f"{text!r} has three digits for its seconds. If they are milliseconds, set "
            "--time_unit=mm:ss:ms (or data.time_unit)."
        )
    return int(hours) * 3600 + int(minutes) * 60 + float(seconds.replace(",", "."))


def parse_frame(text: str) -> int:
    """Returns the number of a frame."""
    if not _FRAME_NUMBER.fullmatch(text.strip()):
        raise UserError(f"{text!r} is not a frame's number.")
    return int(float(text))


def holds_times(table: Table, column: int) -> bool:
    """Whether at least half of a column's filled cells look like times or frame numbers.

    They need not be readable, so that a mistyped time is an error and not a column to ignore.
    """
    cells = [row.cells[column].strip() for row in table.rows]
    filled = [cell for cell in cells if cell]
    time_like = [cell for cell in filled if _TIME_LIKE.fullmatch(cell)]
    return bool(filled) and 2 * len(time_like) >= len(filled)


def segment_of(table: Table, row: Row) -> Segment:
    """Returns the part of its video that a row labels.

    That is from `first_frame` to `last_frame`, both included, or else from `start` to `end`. A
    `duration` stands in for a missing end.
    """
    first = table.cell(row, "first_frame")
    last = table.cell(row, "last_frame")
    has_seconds = table.cell(row, "start") or table.cell(row, "end")
    if (first or last) and not has_seconds:
        if not (_FRAME_NUMBER.fullmatch(first) and _FRAME_NUMBER.fullmatch(last)):
            raise UserError(
                f"first_frame and last_frame must be whole numbers, not {first!r} and {last!r}."
            )
        return Segment(frames=range(int(float(first)), int(float(last)) + 1))

    start = _seconds_in(table, row, "start")
    end = _seconds_in(table, row, "end")
    if start is not None and end is None:
        duration = _seconds_in(table, row, "duration")
        if duration is not None:
            end = start + duration
    return Segment(start, end)


def _seconds_in(table: Table, row: Row, column: str) -> float | None:
    """Returns the seconds in a row's column, or in its twin in milliseconds, or None if empty."""
    milliseconds = table.cell(row, f"{column}_ms")
    if milliseconds:
        if not re.fullmatch(r"\d+(\.\d+)?", milliseconds):
            raise UserError(f"{milliseconds!r} is not a number of milliseconds.")
        # Divided as a decimal, it gives the very float that the same time in seconds would.
        return float(Decimal(milliseconds) / 1000)
    text = table.cell(row, column)
    return parse_seconds(text) if text else None
