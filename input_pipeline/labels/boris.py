"""What a table that BORIS exported may hold that would be misread as it stands.

An *observation* plays its videos one after another, and its clock runs on through all of them.
"""

import collections
import dataclasses
import logging
import re
from collections.abc import Iterator
from pathlib import Path

from input_pipeline.errors import UserError, bulleted
from input_pipeline.labels import tables, time_cells, time_headers, times
from input_pipeline.labels.tables import Row, Table, header_key
from input_pipeline.labels.time_headers import IGNORED
from input_pipeline.labels.times import Segment
from input_pipeline.labels.video_paths import VideoPaths
from input_pipeline.video import measures

_OWN_TIMES = ("start_s", "stop_s", "duration_s", "time_offset_s")
# Beside `Observation id`, each version of BORIS exports at least one of these.
_SIGNS = ("time_offset_s", "media_duration_s", "total_length")
# As in `player #1:a.mp4;b.mp4|player #2:c.mp4`. The events are on the first player's clock.
_FIRST_PLAYER = re.compile(r"player #1: ?(.*?)(?:[| ]player #\d.*)?")
# BORIS rounds each video's length, so an event may reach this far into the next video.
_ROUNDING_SECONDS = 0.002

log = logging.getLogger(__name__)


def is_export(table: Table) -> bool:
    """Whether BORIS wrote this table."""
    keys = {header_key(cell) for cell in table.header} | _facts_above(table).keys()
    if "observation_id" in keys:
        return not keys.isdisjoint(_SIGNS)
    # People delete the facts above an earlier BORIS's table, so that other programs can read it.
    return keys >= {"media_file_path", "total_length", "fps"}


def without_own_variables(path: Path, table: Table, settings_name_times: bool) -> Table:
    """Sets aside the observation's variables that are named like times, such as `Start time`."""
    _warn_of_modifiers(path, table)
    keys = [header_key(cell) for cell in table.header]
    if settings_name_times or not {"start_s", "time"} & set(keys):
        return table
    header = []
    for cell, key in zip(table.header, keys, strict=True):
        is_variable = time_headers.meaning(cell) and key not in _OWN_TIMES
        header.append(f"{IGNORED} {cell}" if is_variable else cell)
    return dataclasses.replace(table, header=header)


def on_their_videos(path: Path, table: Table, folder: Path) -> Table:
    """Returns the table with each event's times counted from the beginning of its own video.

    An event that runs on into the next video becomes a row in each. Observations for which that
    cannot be worked out are refused.
    """
    keys = [header_key(cell) for cell in table.header]
    above = _facts_above(table)
    facts = [above | dict(zip(keys, row.cells, strict=True)) for row in table.rows]
    _refuse_unknown_clocks(path, table, facts, VideoPaths(table, folder))
    if all(len(_playlist(of_row)) < 2 for of_row in facts):
        return table

    segments = tables.parse_rows(path, table.rows, lambda row: times.segment_of(table, row))
    rows = []
    parts = []
    for row, segment, of_row in zip(table.rows, segments, facts, strict=True):
        for video, part in _parts(path, row, segment, _playlist(of_row)):
            cells = list(row.cells)
            cells[table.columns["path"]] = video or table.cell(row, "path")
            rows.append(dataclasses.replace(row, cells=cells))
            parts.append(part)
    # Saved again, the table must not be taken for an export whose clock still runs on.
    header = list(table.header)
    header[keys.index("source")] = f"{IGNORED} Source"
    if "observation_id" in keys:
        header[keys.index("observation_id")] = "Observation"
    return time_cells.with_segments(Table(header, table.columns, rows, table.delimiter), parts)


def _facts_above(table: Table) -> dict[str, str]:
    """An earlier BORIS exports one observation, with its facts as names and values above it."""
    facts = {}
    for row in table.above:
        name, *values = row.cells
        facts[header_key(name)] = values[0] if values else ""
    return facts


def _playlist(facts: dict[str, str]) -> list[tuple[str, float | None]]:
    """Returns an observation's videos in order, each with its seconds if the export has them."""
    match = _FIRST_PLAYER.fullmatch(facts.get("source", "").strip())
    if match is None:
        return []
    videos = match[1].split(";")
    lengths = facts.get("media_duration_s", "").partition("|")[0].split(";")
    if len(lengths) != len(videos):
        return [(video, None) for video in videos]
    return [(video, _number(length)) for video, length in zip(videos, lengths, strict=True)]


def _number(text: str) -> float | None:
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return None


def _parts(
    path: Path, row: Row, segment: Segment, playlist: list[tuple[str, float | None]]
) -> Iterator[tuple[str | None, Segment]]:
    """Yields each video that an event is in, or None for its row's own, with its times there."""
    if len(playlist) < 2:
        yield None, segment
        return
    total = sum(length or 0 for _video, length in playlist)
    if segment.start is None or segment.end is None or not segment.start < min(segment.end, total):
        raise UserError(f"{path}, {row.place}: the event is in none of its observation's videos.")
    begins = 0.0
    for video, length in playlist:
        start = max(segment.start - begins, 0.0)
        end = min(segment.end - begins, length or 0)
        if end - start > _ROUNDING_SECONDS:
            yield video, Segment(round(start, 6), round(end, 6))
        begins += length or 0


def _refuse_unknown_clocks(
    path: Path, table: Table, facts: list[dict[str, str]], videos: VideoPaths
) -> None:
    """Refuses observations with an offset, or with several videos whose lengths are not given."""
    paths = collections.defaultdict(set)
    unknown = []
    for row, of_row in zip(table.rows, facts, strict=True):
        observation = of_row.get("observation_id", table.cell(row, "path"))
        paths[observation].add(table.cell(row, "path"))
        playlist = _playlist(of_row)
        if len(playlist) > 1:
            is_unknown = not all(length for _video, length in playlist)
        else:
            is_unknown = len(paths[observation]) > 1 or _is_longer(of_row, videos.file(row))
        if is_unknown or of_row.get("time_offset_s", "").strip(" 0.,"):
            unknown.append(observation)
    if unknown:
        raise UserError(
            f"{path} has observations with a time offset, or with several videos whose lengths it "
            "does not give, so their times do not count from a video's beginning. In BORIS, give "
            "each one video and no offset, and export them again:"
            + bulleted(dict.fromkeys(unknown))
        )


def _is_longer(facts: dict[str, str], video: Path) -> bool:
    """Whether an earlier BORIS, which does not list the videos, played more than this one."""
    total = _number(facts.get("total_length", ""))
    header = measures.header(video) if total else None
    return bool(total and header and total > header.seconds + 1)


def _warn_of_modifiers(path: Path, table: Table) -> None:
    """Warns of each filled `Modifier` column, which is not read but often holds the object."""
    for index, header in enumerate(table.header):
        if not header_key(header).startswith("modifier"):
            continue
        if any(row.cells[index].strip() for row in table.rows):
            log.warning(
                '%s: %r is not read. If it holds the object, add "verb=Behavior,object=%s" to the '
                "`columns` setting.",
                path,
                header,
                header,
            )
