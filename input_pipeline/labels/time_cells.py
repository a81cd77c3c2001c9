"""Rewrites a table's times as seconds, where they are in another unit or at another frame rate.

The file's own columns are kept but set aside, so the table can be saved and read with no settings.
"""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path

from input_pipeline.errors import UserError
from input_pipeline.labels import tables, time_headers, time_units, times
from input_pipeline.labels.tables import Row, Table, header_key
from input_pipeline.labels.time_headers import IGNORED, MEANINGS
from input_pipeline.labels.time_units import Timebase
from input_pipeline.labels.video_paths import VideoPaths
from input_pipeline.settings import ReadingSettings
from input_pipeline.video import measures

_RATE_HEADERS = ("fps", "frame_rate", "framerate")
# Under these, a bare number is not seconds.
_COARSE_UNITS = ("minutes", "hours", "mm.ss")


def in_seconds(path: Path, table: Table, videos: VideoPaths, settings: ReadingSettings) -> Table:
    """Returns the table with `start`, `end` and `duration` in seconds, whatever their units."""
    for name, unit in units(path, table, settings).items():
        has_timecode = any(time_units.is_timecode(table.cell(row, name)) for row in table.rows)
        if unit not in (None, "seconds") or has_timecode:
            parse = functools.partial(_seconds_in, table, name, unit, videos, settings)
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
    if "first_frame" not in table.columns or settings.frame_rate == "video":
        return table
    rates = [settings.counted_rate] * len(table.rows)
    keys = [header_key(cell) for cell in table.header]
    column = next((index for index, key in enumerate(keys) if key in _RATE_HEADERS), None)
    if settings.counted_rate is None and column is not None:
        rates = tables.parse_rows(path, table.rows, lambda row: _other_rate(row, column, videos))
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
    settings: ReadingSettings,
    row: Row,
) -> float | None:
    """Returns the seconds in one cell, or None if it is empty."""

    def timebase() -> Timebase:
        header = measures.header(videos.file(row))
        origin = header.timecode if header and name != "duration" else None
        if settings.counted_rate:
            return Timebase(settings.counted_rate, origin)
        if header is None:
            raise UserError(
                f"{text!r} counts frames, but {videos.name(row)} cannot be opened for its rate. "
                "Set `videos` to its folder, or give the rate as `frame_rate`."
            )
        return Timebase(header.frame_rate, origin)

    text = table.cell(row, name)
    return time_units.seconds(text, unit, timebase) if text else None


def _other_rate(row: Row, column: int, videos: VideoPaths) -> float | None:
    """Returns the rate in a row's cell if it is plainly not that of its video, or else None."""
    text = row.cells[column].strip().replace(",", ".")
    header = measures.header(videos.file(row))
    if header is None or not text.replace(".", "", 1).isdecimal():
        return None
    is_the_videos = abs(float(text) / header.frame_rate - 1) < 0.01
    return None if is_the_videos else float(text)
