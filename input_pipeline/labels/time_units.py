"""Times in other units than seconds: minutes, `mm.ss`, timecode and the like."""

import re
from collections.abc import Callable
from decimal import Decimal
from typing import NamedTuple

from input_pipeline.errors import UserError
from input_pipeline.labels.times import parse_seconds

_SECONDS_IN = {"minutes": 60, "hours": 3600}
# A semicolon before the frames marks drop-frame timecode.
_TIMECODE = re.compile(r"(\d+)[:;](\d\d?)[:;](\d\d?)([:;])(\d{1,3})")
_WHOLE_MINUTES = re.compile(r"(\d+:\d\d):00(?:[.,]0*)?")
_MINUTES_DOT_SECONDS = re.compile(r"(\d*)[.,](\d\d?)")


class Timebase(NamedTuple):
    """The frames per second of a video's timecode, and the timecode of its first frame, if any."""

    rate: float
    origin: str | None = None


def is_timecode(text: str) -> bool:
    return bool(_TIMECODE.fullmatch(text))


def is_whole_minutes(text: str) -> bool:
    """Whether a time is like `1:30:00`, which is what a spreadsheet makes of `1:30`."""
    return bool(_WHOLE_MINUTES.fullmatch(text))


def may_be_minutes_dot_seconds(text: str) -> bool:
    return bool(_MINUTES_DOT_SECONDS.fullmatch(text))


def seconds(text: str, unit: str | None, timebase: Callable[[], Timebase]) -> float:
    """Returns the seconds in a cell of a column in this unit. Only timecode needs the timebase.

    A cell that shows its own unit, as `0:01:30` does under `minutes`, is read as it is written.
    """
    fields = re.split("[:;]", text)
    are_whole = all(field.isdecimal() for field in fields)
    if unit and ":" in unit and are_whole and len(fields) == unit.count(":") + 1:
        if unit.endswith(":ff"):
            return _timecode("0:" * (4 - len(fields)) + text, timebase())
        if unit.endswith(":ms"):
            return parse_seconds(":".join(fields[:-1])) + _milliseconds(text, fields[-1])
        if unit == "hh:mm":
            return parse_seconds(f"{text}:00")
    if is_timecode(text):
        return _timecode(text, timebase())
    if unit == "mm:ss:ff" and text.strip("0"):
        raise UserError(f"{text!r} is not mm:ss:ff. Write three whole numbers, as in 01:02:12.")
    if unit == "mm:ss" and is_whole_minutes(text):
        return parse_seconds(text.rpartition(":")[0])
    if len(fields) > 1:
        return parse_seconds(text)
    if unit == "mm.ss":
        return _minutes_dot_seconds(text)
    if unit == "days":
        return round(parse_seconds(text) * 24 * 3600, 3)
    # Multiplied as a decimal, it gives the very float that the same time in seconds would.
    return float(Decimal(str(parse_seconds(text))) * _SECONDS_IN.get(unit or "", 1))


def _milliseconds(text: str, digits: str) -> float:
    """Returns the seconds in the last part of `01:05:500`."""
    if len(digits) != 3 and int(digits):
        raise UserError(f"{text!r} may end in milliseconds or in a fraction. Write three digits.")
    return int(digits) / 1000


def _minutes_dot_seconds(text: str) -> float:
    """Reads `1.05` as 65 s. A spreadsheet drops the last zero of `1.30`, so `1.3` is 90 s."""
    if text.isdecimal():
        return 60.0 * int(text)
    if text.count(".") == 2:
        raise UserError(f"{text!r} has three parts. Write it with colons, as in 0:01:05.5.")
    match = _MINUTES_DOT_SECONDS.fullmatch(text)
    if match is None or int(match[2].ljust(2, "0")) >= 60:
        raise UserError(
            f"{text!r} is not minutes and seconds, as 1.05 is. If the times are decimal minutes, "
            "set --time_unit=minutes (or data.time_unit)."
        )
    return 60.0 * int(match[1] or 0) + int(match[2].ljust(2, "0"))


def _timecode(text: str, timebase: Timebase) -> float:
    """Returns the seconds from the video's first frame. An earlier time than that counts from 0."""
    frame = _frame_number(text, timebase.rate)
    if timebase.origin and is_timecode(timebase.origin):
        first = _frame_number(timebase.origin, timebase.rate)
        if frame >= first:
            frame -= first
    return frame / timebase.rate


def _frame_number(text: str, rate: float) -> int:
    """Counts the frames up to a timecode, as SMPTE ST 12 does.

    At 29.97 a second of timecode has 30 frames. To keep up with the clock, drop-frame timecode
    skips two numbers in each minute but every tenth, and four at 59.94.
    """
    match = _TIMECODE.fullmatch(text)
    if match is None:
        raise UserError(f"{text!r} is not a timecode, such as 00:01:02:12.")
    hours, minutes, whole_seconds, frames = (int(match[group]) for group in (1, 2, 3, 5))
    per_second = round(rate)
    if frames >= per_second or len(match[5]) > max(2, len(str(per_second))):
        raise UserError(
            f"{text!r} ends in no frame of a second at {rate:g} frames per second. If it was "
            "counted at another rate, set `frame_rate`. If it ends in milliseconds, set "
            "--time_unit=hh:mm:ss:ms (or data.time_unit)."
        )
    minutes += 60 * hours
    number = (60 * minutes + whole_seconds) * per_second + frames
    if match[4] == ";" and per_second in (30, 60) and rate != per_second:
        number -= per_second // 15 * (minutes - minutes // 10)
    return number
