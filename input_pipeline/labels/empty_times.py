"""Rows that lack a start or an end. Each is worked out from the other rows, or else refused."""

import bisect
import collections
import functools
import logging
from pathlib import Path

from input_pipeline.errors import UserError, bulleted
from input_pipeline.labels import frame_runs, tables, time_cells, times
from input_pipeline.labels.tables import Row, Table
from input_pipeline.labels.times import Segment
from input_pipeline.labels.video_paths import VideoPaths
from input_pipeline.names import folded, is_unknown_verb
from input_pipeline.settings import ReadingSettings
from input_pipeline.video import measures

log = logging.getLogger(__name__)


def filled(path: Path, table: Table, videos: VideoPaths, settings: ReadingSettings) -> Table:
    """Returns the table with an end for each action that lasts until the next one starts.

    That is taken to be so if no row has an end. Where some have, the `empty_times` setting must say
    what an empty cell means, unless it can only be the edge of the video.
    """
    if "first_frame" in table.columns and "last_frame" not in table.columns:
        return _with_last_frames(path, table, videos, settings)
    if settings.empty_times == "video_edge" or table.columns.keys().isdisjoint(times.COLUMNS):
        return table
    segments = tables.parse_rows(path, table.rows, functools.partial(times.segment_of, table))
    _refuse_empty_starts(path, table, videos, segments)

    following = _next_starts(table, videos, [segment.start for segment in segments])
    open_ended = []
    for row, segment, next_start in zip(table.rows, segments, following, strict=True):
        if segment.end is None and next_start is not None:
            open_ended.append(row.place)
    if not open_ended:
        return table
    if settings.empty_times is None and any(segment.end is not None for segment in segments):
        raise UserError(
            f"{path} has rows with no end, among others that have one. Fill them in. Or, to end "
            "each where the next starts, set --empty_times=next_start, and to run it to the end of "
            f"its video, --empty_times=video_edge (or data.empty_times):{bulleted(open_ended)}"
        )
    log.info("%s: an action with no end lasts until the next one starts.", path.name)
    ended = []
    for segment, next_start in zip(segments, following, strict=True):
        ended.append(segment._replace(end=next_start) if segment.end is None else segment)
    return time_cells.with_segments(table, ended)


def _refuse_empty_starts(
    path: Path, table: Table, videos: VideoPaths, segments: list[Segment]
) -> None:
    """Refuses a row with no start, unless it is plainly of a whole video, or of its first part."""
    has_starts = any(segment.start is not None for segment in segments)
    timed_rows: collections.Counter[Path] = collections.Counter()
    for row, segment in zip(table.rows, segments, strict=True):
        if segment != Segment():
            timed_rows[videos.file(row)] += 1

    places = []
    for row, segment in zip(table.rows, segments, strict=True):
        if segment.start is not None or segment.frames is not None:
            continue
        if segment.end is None and _says_unknown(table, row):
            continue
        in_its_video = timed_rows[videos.file(row)]
        has_end = segment.end is not None
        other_segments = in_its_video - 1 if has_end else in_its_video
        if other_segments or (has_end and has_starts):
            places.append(row.place)
    if places:
        raise UserError(
            f"{path} has rows whose start is empty, among other segments. Fill it in. If each "
            "begins with its video, write 0, or set --empty_times=video_edge (or "
            f"data.empty_times):{bulleted(places)}"
        )


def _says_unknown(table: Table, row: Row) -> bool:
    """Whether a row says that its footage is not labelled. Other rows may lie on top of it."""
    name = table.cell(row, "verb") or table.cell(row, "label")
    return is_unknown_verb(name) and not table.cell(row, "object")


def _next_starts(
    table: Table, videos: VideoPaths, starts: list[float | None]
) -> list[float | None]:
    """Returns for each row the next later start of its video and subject, or else None."""
    who = frame_runs.who_columns(table)
    tracks = []
    for row in table.rows:
        subject = tuple(folded(row.cells[index]) for index in who)
        tracks.append((videos.file(row), subject))
    starts_by_track = collections.defaultdict(list)
    for track, start in zip(tracks, starts, strict=True):
        if start is not None:
            starts_by_track[track].append(start)
    for of_track in starts_by_track.values():
        of_track.sort()

    following: list[float | None] = []
    for track, start in zip(tracks, starts, strict=True):
        of_track = starts_by_track[track]
        index = len(of_track) if start is None else bisect.bisect_right(of_track, start)
        following.append(of_track[index] if index < len(of_track) else None)
    return following


def _with_last_frames(
    path: Path, table: Table, videos: VideoPaths, settings: ReadingSettings
) -> Table:
    """Ends each row before the next first frame, and a video's last row at the video's end."""

    def first_frame(row: Row) -> float | None:
        return times.parse_frame(table.cell(row, "first_frame"))

    following = _next_starts(table, videos, tables.parse_rows(path, table.rows, first_frame))
    last_frames = []
    for row, stop in zip(table.rows, following, strict=True):
        if stop is None or settings.empty_times == "video_edge":
            stop = _frame_count(path, videos.file(row), settings.counted_rate)
        last_frames.append(int(stop) - 1)
    log.info("%s: an action with no last frame lasts until the next one starts.", path.name)
    return time_cells.with_columns(table, {"last_frame": last_frames})


def _frame_count(path: Path, video: Path, rate: float | None) -> int:
    """Returns how many frames a video has, or would have at another rate."""
    header = measures.header(video)
    if header is None:
        raise UserError(
            f"{path} has no last_frame, and {video} cannot be opened to find its end. Add that "
            "column, or set `videos` to the video's folder."
        )
    return round(header.seconds * rate) if rate else len(measures.frame_edges(video)) - 1
