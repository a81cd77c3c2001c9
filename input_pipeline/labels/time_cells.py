"""Rewrites a table's times as seconds, where they are in another unit or at another frame rate.

The file's own columns are kept but set aside, so the table can be saved and read with no settings.
"""

import functools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from input_pipeline.errors import UserError
from input_pipeline.labels import tables, time_headers, time_units, times
from input_pipeline.labels.tables import Row, Table, header_key
from input_pipeline.labels.time_headers import IGNORED, MEANINGS
from input_pipeline.labels.time_units import Timebase
from input_pipeline.labels.video_paths import VideoPaths
from input_pipeline.names import folded
from input_pipeline.settings import ReadingSettings
from input_pipeline.video import measures

_RATE_HEADER = re.compile(r"(?:video_|label_|annotation_)?(?:fps|frame_?rate(?:_fps|_hz)?)")
# As in `25`, `29,97 fps` or `30000/1001`.
_RATE = re.compile(r"(?i)([1-9]\d*(?:[.,]\d+)?)(?:/([1-9]\d*))? ?(?:fps|hz|p)?")
# Under these, a bare number is not seconds.
_COARSE_UNITS = ("minutes", "hours", "mm.ss")


class _Rates:
    """The rates at which a table counts frames, by `frame_rate` or else a column like `fps`."""

    def __init__(self, table: Table, videos: VideoPaths, settings: ReadingSettings) -> None:
        self._table = table
        self._videos = videos
        self._settings = settings
        keys = [header_key(cell) for cell in table.header]
        self._columns = [index for index, key in enumerate(keys) if _RATE_HEADER.fullmatch(key)]

    def of(self, row: Row) -> float | None:
        """Returns a row's rate, or None if that is its video's own."""
        if self._settings.frame_rate or not self._columns:
            return self._settings.counted_rate
        video = self._videos.file(row)
        text = self._cell(row) or self._of_videos.get(video)
        header = measures.header(video)
        if header is None or not text:
            return None
        rate = _parse_rate(text)
        # People write 30 and 29.97 for each other.
        is_the_videos = abs(rate / header.frame_rate - 1) < 0.01
        return None if is_the_videos else rate

    def _cell(self, row: Row) -> str:
        text = row.cells[self._columns[0]].strip()
        return "" if folded(text) in ("na", "nan") else text

    @functools.cached_property
    def _of_videos(self) -> dict[Path, str]:
        """A video's rate may be written in only one of its rows."""
        filled = [row for row in self._table.rows if self._cell(row)]
        return {self._videos.file(row): self._cell(row) for row in filled}


def in_seconds(path: Path, table: Table, videos: VideoPaths, settings: ReadingSettings) -> Table:
    """Returns the table with `start`, `end` and `duration` in seconds, whatever their units."""
    rates = _Rates(table, videos, settings)
    for name, unit in units(path, table, settings).items():
        has_timecode = any(time_units.is_timecode(table.cell(row, name)) for row in table.rows)
        if unit not in (None, "seconds") or has_timecode:
            parse = functools.partial(_seconds_in, table, name, unit, videos, rates)
            table = with_columns(table, {name: tables.parse_rows(path, table.rows, parse)})
    return table


def units(path: Path, table: Table, settings: ReadingSettings) -> dict[str, str | None]:
    """Returns the unit of each column of times, by the `time_unit` setting or else its header.

    A header that says seconds is always believed. One that says nothing is like its partner.
    """
    stated = {}
    for name in MEANINGS:
        if name in table.columns:
            stated[name] = time_headers.unit_of(table.header[table.columns[name]])
    shared = stated.get("start") or stated.get("end")
    found: dict[str, str | None] = {}
    for name, unit in stated.items():
        if unit == "seconds":
            found[name] = unit
        elif name == "duration" and shared in _COARSE_UNITS and not (unit or settings.time_unit):
            header = table.header[table.columns[name]]
            raise UserError(
                f"{path} gives its starts as {shared}, but {header!r} has no unit. If it is the "
                f'same, set --time_unit={shared}. If it is seconds, add "duration_s={header}" to '
                "the `columns` setting."
            )
        else:
            found[name] = settings.time_unit or unit or shared
    return found


def at_their_rate(path: Path, table: Table, videos: VideoPaths, settings: ReadingSettings) -> Table:
    """Turns frame numbers into seconds, if they were not counted at their video's own rate.

    That rate is the `frame_rate` setting, or else is in a column such as `fps`.
    """
    if "first_frame" not in table.columns:
        return table
    rates = tables.parse_rows(path, table.rows, _Rates(table, videos, settings).of)
    if not any(rates):
        return table

    segments = tables.parse_rows(path, table.rows, functools.partial(times.segment_of, table))
    converted = []
    for segment, rate in zip(segments, rates, strict=True):
        if segment.frames and rate:
            segment = times.Segment(segment.frames.start / rate, segment.frames.stop / rate)
        converted.append(segment)
    return with_segments(table, converted)


def with_segments(table: Table, segments: Sequence[times.Segment]) -> Table:
    """Returns the table with these segments, one for each row, in place of all of its times."""
    cells: dict[str, list[float | None]] = {
        "start": [segment.start for segment in segments],
        "end": [segment.end for segment in segments],
    }
    if any(segment.frames is not None for segment in segments):
        frames = [segment.frames for segment in segments]
        cells["first_frame"] = [None if each is None else each.start for each in frames]
        cells["last_frame"] = [None if each is None else each.stop - 1 for each in frames]
    return with_columns(_set_aside(table, times.COLUMNS), cells)


def with_columns(table: Table, values: Mapping[str, Sequence[float | None]]) -> Table:
    """Adds columns of seconds or frames under our names, and sets aside those that they replace."""
    table = _set_aside(table, list(values))
    header = list(table.header)
    columns = dict(table.columns)
    for name in values:
        columns[name] = len(header)
        header.append(f"{name} (s)" if name in MEANINGS else name)
    rows = []
    for row, added in zip(table.rows, zip(*values.values(), strict=True), strict=True):
        cells = ["" if value is None else str(value) for value in added]
        rows.append(row.with_more_cells(*cells))
    return Table(header, columns, rows, table.delimiter, table.above)


def _set_aside(table: Table, names: Sequence[str]) -> Table:
    """Returns the table with these columns marked as ignored, so that no reader takes them."""
    header = list(table.header)
    columns = dict(table.columns)
    for name in names:
        if name in columns:
            index = columns.pop(name)
            header[index] = f"{IGNORED} {header[index]}"
    return Table(header, columns, table.rows, table.delimiter, table.above)


def _seconds_in(
    table: Table,
    name: str,
    unit: str | None,
    videos: VideoPaths,
    rates: _Rates,
    row: Row,
) -> float | None:
    """Returns the seconds in one cell, or None if it is empty."""

    def timebase() -> Timebase:
        header = measures.header(videos.file(row))
        origin = header.timecode if header and name != "duration" else None
        rate = rates.of(row)
        if rate:
            return Timebase(rate, origin)
        if header is None:
            raise UserError(
                f"{text!r} counts frames, but {videos.name(row)} cannot be opened for its rate. "
                "Set `videos` to its folder, or give the rate as `frame_rate`."
            )
        return Timebase(header.frame_rate, origin)

    text = table.cell(row, name)
    return time_units.seconds(text, unit, timebase) if text else None


def _parse_rate(text: str) -> float:
    """Reads a frame rate as people write it, such as `25`, `29,97 fps` or `30000/1001`."""
    match = _RATE.fullmatch(text)
    if match is None:
        raise UserError(f"{text!r} is no frame rate. Correct it, or set `frame_rate`.")
    return float(match[1].replace(",", ".")) / int(match[2] or 1)
