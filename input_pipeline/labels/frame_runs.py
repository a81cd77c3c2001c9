"""Labels that are given frame by frame, and the runs of frames that become their clips."""

import collections
import dataclasses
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
# `SIL`, for silence, is the Breakfast dataset's.
_BACKGROUND = ("", "background", "bg", "none", "nan", "na", "n/a", "sil")


def is_frame_header(cell: str) -> bool:
    """Whether a header is that of a column with one frame's number in each row."""
    return bool(_FRAME_HEADER.fullmatch(header_key(cell)))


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


def as_segments(path: Path, table: Table, videos: VideoPaths) -> Table:
    """Returns a table with a row for each frame as one with a row for each run of an action.

    The rows may also be of every nth frame. Any other table is returned as it is.
    """
    column = _frame_column(table)
    if column is None:
        return table
    numbers = tables.parse_rows(path, table.rows, lambda row: times.parse_frame(row.cells[column]))
    rows_by_video = collections.defaultdict(list)
    for number, row in zip(numbers, table.rows, strict=True):
        rows_by_video[table.cell(row, "path")].append((number, row))

    step = _step(path, table.header[column], rows_by_video.values())
    rows = []
    for numbered in rows_by_video.values():
        rows += _rows_of_runs(table, numbered, step, videos)
    header = list(table.header)
    for index, cell in enumerate(header):
        if index == column or "time" in header_key(cell).split("_")[0]:
            header[index] = f"{IGNORED} {cell}"
    columns = table.columns | {"first_frame": len(header), "last_frame": len(header) + 1}
    return Table([*header, "first_frame", "last_frame"], columns, rows, table.delimiter)


def _frame_column(table: Table) -> int | None:
    """Returns the column of frame numbers, if no others give segments and some video recurs."""
    if "first_frame" in table.columns:
        return None
    if any(time_headers.meaning(cell) in ("start", "end") for cell in table.header):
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


def _rows_of_runs(
    table: Table, numbered: list[tuple[int, Row]], step: int, videos: VideoPaths
) -> list[Row]:
    """Returns the first row of each run in one video, with the run's first and last frame added."""
    names = ("label", "verb", "object", "target", "tool")
    rows_by_action: dict[Hashable, dict[int, Row]] = collections.defaultdict(dict)
    for number, row in numbered:
        if not is_background(table.cell(row, "label") or table.cell(row, "verb")):
            action = tuple(folded(table.cell(row, name)) for name in names)
            rows_by_action[action].setdefault(number, row)

    numbers = [number for number, _row in numbered]
    header = measures.header(videos.file(numbered[0][1])) if min(numbers) == 1 else None
    counts_from_1 = header is not None and max(numbers) == header.frames
    first_number = 1 if counts_from_1 else 0
    found = []
    for rows in rows_by_action.values():
        found += [(run, rows[run.start]) for run in runs(rows, step)]
    joined = []
    for run, row in sorted(found, key=lambda each: each[0].start):
        cells = [*row.cells, str(run[0] - first_number), str(run[-1] - first_number)]
        joined.append(dataclasses.replace(row, cells=cells))
    return joined
