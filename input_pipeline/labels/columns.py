"""Works out which column of a label table means what, from its header and from the settings.

The `columns` setting maps our names to a file's own, as in `start=Anfang,ignore=notes`.
"""

import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path

from input_pipeline.errors import UserError, bulleted
from input_pipeline.labels import (
    actions,
    boris,
    empty_times,
    error_cells,
    events,
    frame_runs,
    split_names,
    tables,
    time_cells,
    time_columns,
    time_headers,
    timed_rows,
    unit_slips,
)
from input_pipeline.labels.tables import Table, header_key
from input_pipeline.labels.time_headers import IGNORED
from input_pipeline.labels.video_paths import VideoPaths
from input_pipeline.settings import ReadingSettings

# Maps a normalised header to our name for its column. Times in seconds are in `time_headers`.
_SPELLINGS = {
    "path": "path",
    "verb": "verb",
    "object": "object",
    "noun": "object",
    "split": "split",
    "id": "id",
    "recording": "recording",
    "first_frame": "first_frame",
    "last_frame": "last_frame",
    "time_zero": "time_zero",
    "object_description": "object_description",
    "noun_description": "object_description",
    "checked": "checked",
}
# The further parts of an action, beside its verb and its object.
_EXTRAS = ("target", "tool")
# A table may have several of these. The earliest in each list is the one that is used.
_PATH_HEADERS = (
    "path",
    "video_path",
    "file_path",
    "filepath",
    "clip_path",
    "video_file",
    "file_name",
    "filename",
    "file",
    "video",
    "media_file_path",
    "media_file_name",
    "media_file",
    "video_file_name",
    "video_filename",
    "video_name",
    "video_id",
)
_LABEL_HEADERS = ("label", "action", "class", "behavior", "behaviour", "gesture", "activity")

log = logging.getLogger(__name__)


class MissingColumnsError(UserError):
    """A file lacks the columns that were looked for."""


def meaning(header: str) -> str | None:
    """Returns our name for the column that a header spells, or None if it is unknown."""
    key = header_key(header)
    if key in _EXTRAS or key == "frame":
        return key
    if key in ("label", "action"):
        return "label"
    return _SPELLINGS.get(key) or time_headers.meaning(header)


def is_action_header(header: str) -> bool:
    """Whether a header is that of a label, a verb or an object."""
    key = header_key(header)
    return key in _LABEL_HEADERS or _SPELLINGS.get(key) in ("verb", "object")


def path_column(header: Sequence[str]) -> int | None:
    """Returns the index of the column that holds the clips' paths, or None if there is none."""
    keys = [header_key(cell) for cell in header]
    return next((keys.index(key) for key in _PATH_HEADERS if key in keys), None)


def renamed(header: Sequence[str], settings: ReadingSettings) -> list[str]:
    """Returns the header with our names in place of those that the `columns` setting maps.

    A column gets the prefix `ignored` if the setting says to ignore it, or if it would compete with
    a column that the setting names, as the file's own `start` does with `start=Anfang`.
    """
    our_names = {header_key(theirs): ours for ours, theirs in settings.column_pairs}
    for key in our_names:
        meanings = {ours for ours, theirs in settings.column_pairs if header_key(theirs) == key}
        if meanings == {"first_frame", "last_frame"}:
            our_names[key] = "frame"
    # A table that `rcore split` wrote has our names already, and those must not be displaced.
    present = {header_key(cell) for cell in header}
    displaced = {meaning(ours) for key, ours in our_names.items() if key in present} - {None}
    if displaced & {"frame", "first_frame", "last_frame"}:
        displaced |= {"start", "end", "duration"}
    if displaced & {"start", "end"}:
        displaced |= {"first_frame", "last_frame"}
    if "label" in displaced:
        displaced |= {"verb", "object"}

    new_header = []
    for cell in header:
        ours = our_names.get(header_key(cell))
        if ours == "ignore" or (ours is None and meaning(cell) in displaced):
            new_header.append(f"{IGNORED} {cell}")
        elif ours is None:
            new_header.append(cell)
        elif "min" in header_key(cell) and header_key(cell).replace("min", "max") in present:
            # Beside `t_max`, `t_min` is not in minutes.
            new_header.append(ours)
        else:
            new_header.append(time_headers.with_unit_of(cell, ours))
    return new_header


def is_header(cells: Sequence[str], settings: ReadingSettings) -> bool:
    """Whether a row is a label table's header: it names a path, and a label or a verb and object.

    A row that names only one of verb and object is none, so that the other is not silently lost.
    """
    keys = {header_key(cell) for cell in renamed(cells, settings)}
    if keys.isdisjoint(_PATH_HEADERS):
        return False
    parts = {_SPELLINGS.get(key) for key in keys} & {"verb", "object"}
    if parts:
        return parts == {"verb", "object"}
    return not keys.isdisjoint(_LABEL_HEADERS)


def check_setting(path: Path, present: Sequence[str], settings: ReadingSettings) -> None:
    """Refuses a `columns` setting with a name that we do not know, or that is not `present`."""
    present_keys = {header_key(cell) for cell in present}
    for ours, theirs in settings.column_pairs:
        if ours != "ignore" and meaning(ours) is None:
            known = tuple(dict.fromkeys(_SPELLINGS.values())) + _EXTRAS
            raise UserError(
                f"`columns` names {ours!r}, which is none of {', '.join(known)}, label, start, "
                "end, duration, frame, start_ms, end_ms and ignore. Write ours first, as in "
                "start=Anfang."
            )
        # A table that `rcore split` wrote has been renamed already.
        new_name = f"{IGNORED} {theirs}" if ours == "ignore" else ours
        is_renamed = header_key(new_name) in present_keys or f"{ours}_s" in present_keys
        if header_key(theirs) not in present_keys and not is_renamed:
            raise MissingColumnsError(
                f"`columns` names {theirs!r}, but {path} has only {list(present)}."
            )


def identify(path: Path, table: Table, videos: Path, settings: ReadingSettings) -> Table:
    """Returns the table with `columns` filled in, a row for each clip, and a `verb` in every row.

    The settings are written into its header and cells, so that if it is saved, it reads back alike
    with no settings. What is ambiguous is refused, in an error that names `path`. Some times can be
    read only by their video's rate or length, for which the rows' paths start from `videos`.
    """
    check_setting(path, table.header, settings)
    header = renamed(table.header, settings)
    table = dataclasses.replace(table, header=header, columns=_named_columns(path, header))
    table = split_names.with_split_column(path, table)
    table = _with_segments(path, table, videos, settings)
    if "verb" in table.columns:
        _comment_on_verbs(path, table, settings)
    else:
        table = actions.with_verbs_and_objects(path, table, settings)
    if settings.time_zero and "time_zero" not in table.columns:
        table = _with_constant_column(table, "time_zero", settings.time_zero)
    return table


def _with_segments(path: Path, table: Table, folder: Path, settings: ReadingSettings) -> Table:
    """Returns the table with a row for each clip, whose times are seconds or its video's frames."""
    is_from_boris = boris.is_export(table)
    if is_from_boris:
        names_times = any(time_headers.meaning(ours) for ours, _theirs in settings.column_pairs)
        table = boris.without_own_variables(path, table, names_times)
    videos = VideoPaths(table, folder)
    table = events.as_segments(path, table)
    table = frame_runs.as_segments(path, table, videos, settings)
    table = timed_rows.as_segments(table, videos, settings)
    _refuse_duplicates(path, table)
    table = time_columns.with_time_columns(path, table)
    error_cells.refuse(path, table)
    _refuse_empty_paths(path, table)
    if is_from_boris:
        return boris.on_their_videos(path, table, folder)

    settings = unit_slips.checked(path, table, videos, settings)
    table = time_cells.in_seconds(path, table, videos, settings)
    table = empty_times.filled(path, table, videos, settings)
    return time_cells.at_their_rate(path, table, videos, settings)


def _refuse_empty_paths(path: Path, table: Table) -> None:
    """Refuses rows with no path, as where a video is named only on the first of its rows."""
    places = [row.place for row in table.rows if not table.cell(row, "path")]
    if places:
        raise UserError(
            f"{path}: the path is empty in these rows. If a video is named only on its first row, "
            f"fill its name down into the others:{bulleted(places)}"
        )


def _named_columns(path: Path, header: Sequence[str]) -> dict[str, int]:
    """Maps our names to columns' indices, for the columns that their header alone identifies."""
    keys = [header_key(cell) for cell in header]
    columns = {_SPELLINGS[key]: index for index, key in enumerate(keys) if key in _SPELLINGS}
    columns["path"] = path_column(header) or 0
    if "verb" not in columns:
        columns["label"] = next(keys.index(key) for key in _LABEL_HEADERS if key in keys)
    for name in _EXTRAS:
        if name in keys:
            columns[name] = keys.index(name)
        # Most runs use neither, so a table is not refused for having one twice.
        if keys.count(name) > 1:
            log.warning(
                "%s has %d columns called %r. The first is used.", path, keys.count(name), name
            )
    return columns


def _refuse_duplicates(path: Path, table: Table) -> None:
    """Raises an error, with a way out, if two columns mean the same, as `object` and `noun` do."""
    meanings = [_SPELLINGS.get(header_key(cell)) for cell in table.header]
    for column in time_columns.likeliest(table):
        meanings[column.index] = column.header.meaning
    duplicates = tables.duplicate_columns(table.header, meanings)
    if not duplicates:
        return

    to_ignore = []
    can_be_told_apart = True
    for cells in duplicates.values():
        to_ignore += [f"ignore={cell}" for cell in cells[1:]]
        if len({header_key(cell) for cell in cells}) < len(cells):
            can_be_told_apart = False
    remedy = "Rename them"
    if can_be_told_apart:
        remedy = (
            f'To keep the first of each, add "{",".join(to_ignore)}" to the `columns` setting '
            "(--columns, or --config.data.columns). Or rename them"
        )
    raise UserError(
        f"{path} has columns that mean the same. {remedy}:{tables.describe_duplicates(duplicates)}"
    )


def _comment_on_verbs(path: Path, table: Table, settings: ReadingSettings) -> None:
    """Logs what may surprise in a table that has a verb column: an unused map, or no objects."""
    label_headers = [cell for cell in table.header if meaning(cell) == "label"]
    if settings.label_map and label_headers:
        log.warning(
            "%s has verbs and objects, so `label_map` is not used. To use it all the same, add "
            '"label=%s" to the `columns` setting.',
            path,
            label_headers[0],
        )
    elif table.rows and not any(table.cell(row, "object") for row in table.rows):
        log.info("%s: no row has an object, so the verbs are read as plain classes.", path.name)


def _with_constant_column(table: Table, name: str, value: str) -> Table:
    """Returns the table with one more column, which holds the same value in every row."""
    columns = table.columns | {name: len(table.header)}
    rows = [row.with_more_cells(value) for row in table.rows]
    return Table([*table.header, name], columns, rows, table.delimiter)
