"""Makes a clip of each row of a label table whose columns have been identified."""

import functools
import re
from pathlib import Path

from input_pipeline.clips import Clip, Source, TimeZero
from input_pipeline.errors import UserError
from input_pipeline.labels import spellings, split_names, tables, times
from input_pipeline.labels.tables import Row, Table
from input_pipeline.labels.video_paths import VideoPaths
from input_pipeline.names import clean_name, folded, is_action_verb

_TIME_ZEROS: dict[str, TimeZero] = {"first_frame": "first_frame", "player": "player"}
# A spreadsheet may write a zero with decimals, after a point or a comma.
_NOT_CHECKED = re.compile(r"0([.,]0+)?|false|no|n")


def clips_from_table(path: Path, table: Table, videos: Path) -> list[Clip]:
    """Returns a clip for each row, or raises one error that lists all the bad rows of `path`.

    The rows' paths start from `videos`. If no row has an object, the verbs are plain classes.
    """
    for column in "object", "split":
        if not any(table.cell(row, column) for row in table.rows):
            table = table.without_column(column)
    parse = functools.partial(_clip_from_row, table, videos=VideoPaths(table, videos))
    clips = tables.parse_rows(path, table.rows, parse)
    clips = spellings.with_one_spelling_per_class(clips)
    return spellings.with_one_spelling_per_recording(path, clips)


def _clip_from_row(table: Table, row: Row, videos: VideoPaths) -> Clip:
    """Checks a row's cells and returns its clip."""
    cell = functools.partial(table.cell, row)
    # Where nothing happens, or nobody has looked, there is no object.
    required = ["path", "verb", "split"]
    if is_action_verb(cell("verb")):
        required.insert(2, "object")
    for column in required:
        if column in table.columns and not folded(cell(column)):
            raise UserError(f"the {column} is empty.")
    split = split_names.of_word(cell("split"))
    if cell("split") and split is None:
        raise UserError(f"the split is {cell('split')!r}. Write train, val or test.")
    time_zero = _TIME_ZEROS.get(folded(cell("time_zero")))
    if cell("time_zero") and time_zero is None:
        raise UserError(f"the time_zero is {cell('time_zero')!r}. Write first_frame or player.")

    segment = times.segment_of(table, row)
    if segment.start is None and segment.end is None:
        # It says where seconds count from, and this clip has none.
        time_zero = None
    return Clip(
        id=cell("id") or _default_id(videos.name(row), segment),
        verb=clean_name(cell("verb")),
        object=clean_name(cell("object")),
        source=Source(videos.file(row), segment.start, segment.end, segment.frames, time_zero),
        split=split,
        recording=cell("recording") or None,
        place=row.place,
        target=clean_name(cell("target")) or None,
        tool=clean_name(cell("tool")) or None,
        object_description=clean_name(cell("object_description")) or None,
        checked=_is_checked(table, row),
    )


def _default_id(path: str, segment: times.Segment) -> str:
    """Names a clip that has no id by its path and its segment, as in `a.mp4@1.5-3.0`."""
    if segment.start is not None or segment.end is not None:
        return f"{path}@{segment.start or 0}-{segment.end or ''}"
    if segment.frames:
        return f"{path}@frames{segment.frames[0]}-{segment.frames[-1]}"
    return path


def _is_checked(table: Table, row: Row) -> bool | None:
    """Returns whether a person has checked a row that a model proposed, or None for other rows.

    Only a table that `rcore timeline` wrote has a model's rows, and it is known by its columns
    `probability` and `seen`. In any other table, a column called `checked` is the user's own.
    """
    keys = {tables.header_key(cell) for cell in table.header}
    if not {"probability", "seen"} <= keys:
        return None
    if "checked" not in table.columns:
        return False
    # An empty cell counts as checked, since a person added that row.
    return not _NOT_CHECKED.fullmatch(folded(table.cell(row, "checked")))
