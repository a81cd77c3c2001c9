"""Works out which column of a label table means what, from its header and from the settings.

The `columns` setting maps our names to a file's own, as in `start=Anfang,ignore=notes`.
"""

import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path

from input_pipeline.errors import UserError
from input_pipeline.labels import actions, boris, events, tables, time_columns, time_headers
from input_pipeline.labels.tables import Table, header_key
from input_pipeline.labels.time_headers import IGNORED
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
)
_LABEL_HEADERS = ("label", "action", "class", "behavior", "behaviour", "gesture", "activity")

log = logging.getLogger(__name__)


class MissingColumnsError(UserError):
    """A file lacks the columns that were looked for."""


def meaning(header: str) -> str | None:
    """Returns our name for the column that a header spells, or None if it is unknown."""
    key = header_key(header)
    if key in _EXTRAS:
        return key
    if key in ("label", "action"):
        return "label"
    return _SPELLINGS.get(key) or time_headers.meaning(header)


def renamed(header: Sequence[str], settings: ReadingSettings) -> list[str]:
    """Returns the header with our names in place of those that the `columns` setting maps.

    A column gets the prefix `ignored` if the setting says to ignore it, or if it would compete with
    a column that the setting names, as the file's own `start` does with `start=Anfang`.
    """
    our_names = {header_key(theirs): ours for ours, theirs in settings.column_pairs}
    displaced = {meaning(ours) for ours in our_names.values()} - {None}
    if displaced & {"first_frame", "last_frame"}:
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
        else:
            new_header.append(ours or cell)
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
                "end, duration, start_ms, end_ms and ignore. Write ours first, as in start=Anfang."
            )
        # A table that `rcore split` wrote has been renamed already.
        new_name = f"{IGNORED} {theirs}" if ours == "ignore" else ours
        if header_key(theirs) not in present_keys and header_key(new_name) not in present_keys:
            raise MissingColumnsError(
                f"`columns` names {theirs!r}, but {path} has only {list(present)}."
            )


def identify(path: Path, table: Table, settings: ReadingSettings) -> Table:
    """Returns the table with `columns` filled in, a row for each clip, and a `verb` in every row.

    The settings are written into its header and cells, so that if it is saved, it reads back alike
    with no settings. What is ambiguous is refused, in an error that names `path`.
    """
    check_setting(path, table.header, settings)
    header = renamed(table.header, settings)
    table = dataclasses.replace(table, header=header, columns=_named_columns(path, header))
    boris.check_observations(path, table)
    table = events.as_segments(path, table)
    _refuse_duplicates(path, table)
    table = time_columns.with_time_columns(path, table)
    if "verb" in table.columns:
        _comment_on_verbs(path, table, settings)
    else:
        table = actions.with_verbs_and_objects(path, table, settings)
    if settings.time_zero and "time_zero" not in table.columns:
        table = _with_constant_column(table, "time_zero", settings.time_zero)
    return table


def _named_columns(path: Path, header: Sequence[str]) -> dict[str, int]:
    """Maps our names to columns' indices, for the columns that their header alone identifies."""
    keys = [header_key(cell) for cell in header]
    columns = {_SPELLINGS[key]: index for index, key in enumerate(keys) if key in _SPELLINGS}
    if "path" not in columns:
        columns["path"] = next(keys.index(key) for key in _PATH_HEADERS if key in keys)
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
