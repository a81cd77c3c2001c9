"""The tables of Charades, with all of a video's actions in one cell: `c092 11.9 21.2;c147 0 12`."""

import math

from input_pipeline.errors import UserError
from input_pipeline.labels import format_rows, split_names, table_files, tables, times
from input_pipeline.labels.format_rows import Entry
from input_pipeline.labels.formats import Format, KnownBy, LabelFile
from input_pipeline.labels.tables import Row, Table
from input_pipeline.labels.video_search import VideoSearch

_REQUIRED = ("id", "actions")


def recognises(file: LabelFile) -> bool:
    keys = {tables.header_key(cell) for cell in file.first_row}
    return keys >= set(_REQUIRED) and not file.is_header(file.first_row)


def read(file: LabelFile) -> Table:
    """Returns a row for each action, labelled by its code, and cut to the video's `length`."""
    spellings = {name: name for name in (*_REQUIRED, "length", "subject")}
    table = table_files.read_table(file.path, spellings, _REQUIRED, file.settings.encoding)
    actions_by_row = tables.parse_rows(file.path, table.rows, lambda row: _actions(table, row))
    search = VideoSearch(file.videos)
    entries = []
    empty = []
    for row, actions in zip(table.rows, actions_by_row, strict=True):
        name = table.cell(row, "id")
        for label, start, end in actions:
            place = f"{row.place}, {label}"
            # The published tables have a few such actions.
            if start >= end:
                empty.append(place)
                continue
            values = {
                "path": search.find(name) or f"{name}.mp4",
                "start": start,
                "end": end,
                "label": label,
                "split": split_names.of_file(file.path),
                "subject": table.cell(row, "subject") or None,
            }
            entries.append(Entry(place, values))
    format_rows.warn_of_left_out(file.path, "end before they start, or lie past the video", empty)
    return format_rows.as_table(file.path, entries)


def _actions(table: Table, row: Row) -> list[tuple[str, float, float]]:
    """Returns the code, the start and the end of each action of a row."""
    length = table.cell(row, "length")
    latest = times.parse_seconds(length) if length else math.inf
    actions = []
    for action in table.cell(row, "actions").split(";"):
        words = action.rsplit(maxsplit=2)
        if not words:
            continue
        if len(words) != 3:
            raise UserError(f"{action!r} is not a class, a start and an end, as in c001 0.5 3.6.")
        label, start, end = words
        end_in_video = min(times.parse_seconds(end), latest)
        actions.append((label.strip(), times.parse_seconds(start), end_in_video))
    return actions


FORMAT = Format("Charades' tables", KnownBy.CONTENT, recognises, read)
