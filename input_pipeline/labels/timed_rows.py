"""A table with a row for each frame, or for each fraction of a second, that is keyed by time."""

import collections
import itertools
import statistics
from pathlib import Path

from input_pipeline.errors import UserError
from input_pipeline.labels import frame_runs, time_headers
from input_pipeline.labels.tables import Row, Table
from input_pipeline.labels.time_headers import IGNORED
from input_pipeline.labels.video_paths import VideoPaths
from input_pipeline.settings import ReadingSettings

# Fewer rows may be evenly spaced by chance.
_FEWEST_STEPS = 5
_LONGEST_STEP_SECONDS = 1
# Times are rounded, so a row follows another if it is less than this many steps after it.
_NEXT_ROW = 1.5


def as_segments(table: Table, videos: VideoPaths, settings: ReadingSettings) -> Table:
    """Returns such a table as one with a row for each run of an action, and any other as it is."""
    column = frame_runs.time_column(table)
    if column is None or frame_runs.has_segments(table):
        return table
    has_durations = any(time_headers.meaning(cell) == "duration" for cell in table.header)
    if has_durations or settings.time_unit not in (None, "seconds"):
        return table
    try:
        seconds = [frame_runs.seconds_in(table, row, column) for row in table.rows]
    except UserError:
        return table
    by_video: dict[Path, list[tuple[float, Row]]] = collections.defaultdict(list)
    for time, row in zip(seconds, table.rows, strict=True):
        by_video[videos.file(row)].append((time, row))
    step = _step(list(by_video.values()))
    if step is None:
        return table

    rows = []
    for timed in by_video.values():
        rows += _rows_of_runs(table, timed, step)
    header = list(table.header)
    for index, cell in enumerate(header):
        if index == column or frame_runs.is_frame_header(cell):
            header[index] = f"{IGNORED} {cell}"
    return Table([*header, "start (s)", "end (s)"], table.columns, rows, table.delimiter)


def _step(videos: list[list[tuple[float, Row]]]) -> float | None:
    """Returns the seconds between rows, or None unless most are evenly and closely spaced."""
    gaps = []
    for timed in videos:
        ordered = sorted({time for time, _row in timed})
        gaps += [later - earlier for earlier, later in itertools.pairwise(ordered)]
    if not gaps:
        return None
    usual = statistics.median_low(gaps)
    even = [gap for gap in gaps if usual / _NEXT_ROW < gap < usual * _NEXT_ROW]
    if usual > _LONGEST_STEP_SECONDS or len(even) < max(_FEWEST_STEPS, 0.8 * len(gaps)):
        return None
    return statistics.fmean(even)


def _rows_of_runs(table: Table, timed: list[tuple[float, Row]], step: float) -> list[Row]:
    """Returns the first row of each run in one video, with the run's start and end added."""
    ordered = sorted({time for time, _row in timed})
    # Where rows are missing, one more edge ends the row before the gap.
    edges = []
    for time, following in zip(ordered, [*ordered[1:], None], strict=True):
        edges.append(time)
        if following is None or following - time >= step * _NEXT_ROW:
            edges.append(round(time + step, 6))
    number_at = {time: number for number, time in enumerate(edges)}
    numbered = [(number_at[time], row) for time, row in timed]
    rows = []
    for run, row in frame_runs.runs_of_rows(table, numbered, step=1):
        rows.append(row.with_more_cells(str(edges[run.start]), str(edges[run.stop])))
    return rows
