"""Labels that are given frame by frame, and the runs of frames that become their clips."""

import collections
import itertools
import re
from collections.abc import Hashable, Iterable
from pathlib import Path

from input_pipeline.errors import UserError
from input_pipeline.labels import tables, time_headers, times
from input_pipeline.labels.tables import Row, Table, header_key
from input_pipeline.labels.time_headers import IGNORED
from input_pipeline.labels.video_paths import VideoPaths
from input_pipeline.names import folded
from input_pipeline.settings import ReadingSettings
from input_pipeline.video import measures
from input_pipeline.video.decoding import MAX_MISSING_FRAMES

_FRAME_HEADER = re.compile(r"frame(?:_?(?:index|idx|id|number|num|no|nr))?")
_TIME_HEADER = re.compile(r"(?:(?:time|timestamp|frame_time)(?:_in)?_?)?(?:s|secs?|seconds?|ms)?")
# Beside its names, these tell one action from another in the frames that follow or overlap it.
_WHO_HEADER = re.compile(r"(?:subject|animal|individual|actor|person|track)(?:_id)?")
# `SIL`, for silence, is the Breakfast dataset's.
_BACKGROUND = ("", "background", "bg", "none", "nan", "na", "n/a", "sil", "no_action")


def is_frame_header(cell: str) -> bool:
    """Whether a header is that of a column with one frame's number in each row."""
    return bool(_FRAME_HEADER.fullmatch(header_key(cell)))


def is_time_header(cell: str) -> bool:
    """Whether a header is that of a column with one moment in each row, in seconds or in ms."""
    key = header_key(cell)
    return key not in ("", "s") and bool(_TIME_HEADER.fullmatch(key))


def time_column(table: Table) -> int | None:
    """Returns the index of the first column with such a header, or None."""
    return next((index for index, cell in enumerate(table.header) if is_time_header(cell)), None)


def seconds_in(table: Table, row: Row, column: int) -> float:
    """Returns the seconds in a row's cell of the `time_column`."""
    value = times.parse_seconds(row.cells[column].strip())
    return value / 1000 if header_key(table.header[column]).endswith("ms") else value


def has_segments(table: Table) -> bool:
    """Whether a table has a column for its rows' starts or ends."""
    meanings = {time_headers.meaning(cell) for cell in table.header}
    return "first_frame" in table.columns or not meanings.isdisjoint(("start", "end"))


def who_columns(table: Table) -> list[int]:
    """Returns the columns that say who acts, such as `subject`."""
    keys = [header_key(cell) for cell in table.header]
    return [index for index, key in enumerate(keys) if _WHO_HEADER.fullmatch(key)]


def is_background(label: str) -> bool:
    """Whether a frame with this label shows no action."""
    return folded(label) in _BACKGROUND


def runs(frames: Iterable[int], step: int = 1) -> list[range]:
    """Joins frames into runs with no gaps. Each frame stands for `step` frames from itself on."""
    found: list[range] = []
    for frame in sorted(set(frames)):
        if found and frame <= found[-1].stop:
            found[-1] = range(found[-1].start, frame + step)
        else:
            found.append(range(frame, frame + step))
    return found


def labelled_runs(labels: Iterable[Iterable[str]]) -> list[tuple[range, str]]:
    """Takes the labels of each frame in turn, and returns each run of an action, in order."""
    frames_by_label = collections.defaultdict(list)
    for frame, of_frame in enumerate(labels):
        for label in of_frame:
            frames_by_label[label].append(frame)
    found = []
    for label, frames in frames_by_label.items():
        if not is_background(label):
            found += [(run, label) for run in runs(frames)]
    return sorted(found, key=lambda each: each[0].start)


def check_count(path: Path, count: int, video: Path, settings: ReadingSettings) -> None:
    """Refuses labels for `count` frames if the video has many more or fewer, and no rate is set."""
    header = None if settings.frame_rate else measures.header(video)
    if header is None or abs(count - header.frames) <= max(MAX_MISSING_FRAMES, count / 50):
        return
    raise UserError(
        f"{path} labels {count:,} frames, but {video.name} has {header.frames:,}. If the labels "
        f"were counted at another rate, give it, as in --frame_rate={count / header.seconds:.3g}. "
        "If they are of the video's own frames, from its first, set --frame_rate=video. In a "
        "config, that is data.frame_rate."
    )


def as_segments(path: Path, table: Table, videos: VideoPaths, settings: ReadingSettings) -> Table:
    """Returns a table with a row for each frame as one with a row for each run of an action.

    The rows may also be of every nth frame. Any other table is returned as it is.
    """
    column = _frame_column(table)
    if column is None:
        return table
    numbers = tables.parse_rows(path, table.rows, lambda row: times.parse_frame(row.cells[column]))
    rows_by_video = collections.defaultdict(list)
    for number, row in zip(numbers, table.rows, strict=True):
        rows_by_video[videos.file(row)].append((number, row))

    step = _step(path, table.header[column], rows_by_video.values())
    rows = []
    for video, numbered in rows_by_video.items():
        if not settings.frame_rate:
            _refuse_another_rate(path, table, numbered, video)
        first_number = 1 if _counts_from_1(table, numbered, video) else 0
        for run, row in runs_of_rows(table, numbered, step):
            first, last = run[0] - first_number, run[-1] - first_number
            rows.append(row.with_more_cells(str(first), str(last)))
    header = list(table.header)
    for index, cell in enumerate(header):
        if index == column or is_time_header(cell) or "time" in header_key(cell).split("_")[0]:
            header[index] = f"{IGNORED} {cell}"
    columns = table.columns | {"first_frame": len(header), "last_frame": len(header) + 1}
    return Table([*header, "first_frame", "last_frame"], columns, rows, table.delimiter)


def _frame_column(table: Table) -> int | None:
    """Returns the column of frame numbers, if no others give segments and some video recurs."""
    if has_segments(table):
        return None
    if len({table.cell(row, "path") for row in table.rows}) == len(table.rows):
        return None
    for index, cell in enumerate(table.header):
        if is_frame_header(cell) and times.holds_times(table, index):
            return index
    return None


def _step(path: Path, header: str, videos: Iterable[list[tuple[int, Row]]]) -> int:
    """Returns how many frames apart the rows are, and refuses rows that are scattered."""
    gaps = []
    for numbered in videos:
        frames = sorted({number for number, _row in numbered})
        gaps += [later - earlier for earlier, later in itertools.pairwise(frames)]
    step = min(gaps, default=0)
    # Two or three rows may be evenly spaced by chance.
    has_enough_rows = step == 1 or gaps.count(step) > 3
    if not has_enough_rows or 2 * gaps.count(step) < len(gaps):
        raise UserError(
            f"{path} has the column {header!r}, but not a row for each frame. If each row is where "
            f'an action begins, add "first_frame={header}" to the `columns` setting (--columns, or '
            f'--config.data.columns). If clips are whole files, add "ignore={header}".'
        )
    return step


def runs_of_rows(
    table: Table, numbered: list[tuple[int, Row]], step: int
) -> list[tuple[range, Row]]:
    """Joins one video's numbered rows into runs of an action. Returns each with its first row."""
    names = ("label", "verb", "object", "target", "tool", "split", "recording")
    telling = [table.columns[name] for name in names if name in table.columns]
    telling += who_columns(table)
    rows_by_action: dict[Hashable, dict[int, Row]] = collections.defaultdict(dict)
    for number, row in numbered:
        if not _shows_nothing(table, row):
            action = tuple(folded(row.cells[index]) for index in telling)
            rows_by_action[action].setdefault(number, row)
    found = []
    for rows in rows_by_action.values():
        found += [(run, rows[run.start]) for run in runs(rows, step)]
    return sorted(found, key=lambda each: each[0].start)


def _shows_nothing(table: Table, row: Row) -> bool:
    return is_background(table.cell(row, "label") or table.cell(row, "verb"))


def _counts_from_1(table: Table, numbered: list[tuple[int, Row]], video: Path) -> bool:
    """Whether frame 1 is the video's first.

    It is if the rows begin there, and either reach the video's number of frames or list the
    background too, in which case a frame 0 would have had a row.
    """
    numbers = [number for number, _row in numbered]
    if min(numbers) != 1:
        return False
    if any(_shows_nothing(table, row) for _number, row in numbered):
        return True
    header = measures.header(video)
    return header is not None and max(numbers) == header.frames


def _refuse_another_rate(
    path: Path, table: Table, numbered: list[tuple[int, Row]], video: Path
) -> None:
    """Refuses frames that, by a column of times beside them, are not at their video's rate."""
    column = time_column(table)
    header = None if column is None else measures.header(video)
    if column is None or header is None:
        return
    first, first_row = min(numbered, key=lambda each: each[0])
    last, last_row = max(numbered, key=lambda each: each[0])
    try:
        seconds = seconds_in(table, last_row, column) - seconds_in(table, first_row, column)
    except UserError:
        return
    frames = last - first
    # Under one frame a second, the times are more likely in a unit that their header omits.
    if not 1 <= seconds <= frames or abs(seconds * header.frame_rate - frames) <= 2 + frames / 50:
        return
    raise UserError(
        f"{path} has {frames / seconds:.4g} frames to a second of {table.header[column]!r}, but "
        f"{video.name} has {header.frame_rate:.4g}. If the times are right, set "
        f"--frame_rate={frames / seconds:.4g}. If the frames are the video's own, set "
        "--frame_rate=video. In a config, that is data.frame_rate."
    )
