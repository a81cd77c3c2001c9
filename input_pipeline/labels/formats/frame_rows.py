"""A table with a row for each frame, which lacks a column for the path or one for the label.

With no path, it is named after its video, and may also have a row for each segment. With no
label, it is *one-hot*: each class has a column, which is 1 in its frames, as in DeepEthogram's
`NAME_labels.csv`.
"""

import dataclasses
import logging
import re
from pathlib import Path

from input_pipeline.errors import UserError
from input_pipeline.labels import (
    columns,
    format_rows,
    frame_runs,
    table_files,
    time_headers,
    workbooks,
)
from input_pipeline.labels.format_rows import Entry
from input_pipeline.labels.formats import Format, KnownBy, LabelFile
from input_pipeline.labels.tables import Row, Table, header_key
from input_pipeline.labels.time_headers import IGNORED
from input_pipeline.labels.video_search import VideoSearch, files_of
from input_pipeline.video.sources import VIDEO_SUFFIXES

_ON = re.compile(r"1(?:[.,]0*)?|true|yes|x")
# DeepEthogram writes -1 for a frame that nobody has labelled.
_OFF = re.compile(r"(?:0|-1)(?:[.,]0*)?|false|no|nan|na|")
# A data frame's index, as it is headed when first saved and when saved again.
_INDEX_HEADERS = ("", "unnamed_0", "index")

log = logging.getLogger(__name__)


def recognises(file: LabelFile) -> bool:
    if file.path.is_dir():
        parts = _files_under(file)
        return bool(parts) and recognises(parts[0])
    first_row = _first_row(file)
    if not first_row or file.is_header(first_row):
        return False
    if any(re.fullmatch(r"[-\d.]+", cell) for cell in first_row):
        return False
    header = columns.renamed(first_row, file.settings)
    is_keyed = any(map(_is_key, header))
    if not is_keyed and file.path_header(first_row):
        return False
    if any(map(columns.is_action_header, header)):
        is_indexed = len(header) == 2 and header_key(header[0]) in _INDEX_HEADERS
        return is_indexed or any(map(frame_runs.is_frame_header, header)) or _is_timed(header)
    if any(time_headers.meaning(cell) in ("start", "end") for cell in header):
        return False
    table = _table(file)
    if table is None:
        return False
    classes = _class_columns(table)
    is_nothing_else = len(classes) + (_frame_column(table) is not None) == len(table.header)
    return bool(classes) and (is_keyed or is_nothing_else)


def read(file: LabelFile) -> Table:
    """Returns a row for each frame and label. `frame_runs` joins those into clips."""
    parts = _files_under(file) if file.path.is_dir() else [file]
    search = VideoSearch(file.videos)
    entries = []
    for part in parts:
        entries += _entries(part, search)
    return format_rows.as_table(file.path, entries, in_seconds=False)


def _is_key(header: str) -> bool:
    """Whether a column says which frame its row is of, by its number or by its time."""
    return frame_runs.is_frame_header(header) or frame_runs.is_time_header(header)


def _gives_a_time(header: str) -> bool:
    return frame_runs.is_time_header(header) or time_headers.meaning(header) == "start"


def _is_timed(header: list[str]) -> bool:
    """Whether the rows have a time or a start, and no unknown column that may name their videos."""
    others = [cell for cell in header if not columns.is_action_header(cell)]
    has_times = any(map(_gives_a_time, others))
    meanings = {columns.meaning(cell) for cell in others if not _is_key(cell)}
    return has_times and meanings.isdisjoint((None, "id", "recording"))


def _files_under(folder: LabelFile) -> list[LabelFile]:
    """Returns a file for each video: DeepEthogram's `NAME_labels.csv`, or else `NAME.csv`."""
    paths = []
    for pattern in "*_labels.csv", "*/*_labels.csv", "DATA/*/*_labels.csv":
        paths += sorted(folder.path.glob(pattern))
    if not paths:
        stems = {path.stem for path in files_of(folder.path, *VIDEO_SUFFIXES)}
        paths = [path for path in files_of(folder.path, ".csv") if path.stem in stems]
    visible = [path for path in paths if not path.name.startswith(".")]
    return [dataclasses.replace(folder, path=path) for path in visible]


def _first_row(file: LabelFile) -> list[str]:
    if file.suffix in workbooks.SUFFIXES:
        table = _table(file)
        return table.header if table else []
    return [] if file.suffix == ".json" else file.first_row


def _table(file: LabelFile) -> Table | None:
    """Returns the table under the first row, or None if the other rows do not fit under it."""
    try:
        if file.suffix in workbooks.SUFFIXES:
            return table_files.find_in_workbook(file.path, _has_a_key, file.settings.sheet)
        return table_files.find_in_text(file.path, file.text, lambda row: row == file.first_row)
    except UserError:
        return None


def _has_a_key(cells: list[str]) -> bool:
    return any(_is_key(cell) or _gives_a_time(cell) for cell in cells)


def _frame_column(table: Table) -> int | None:
    """Returns the column of frame numbers, or None if the rows go by times or by their order.

    A table's own index counts only if there are no times, since it may just number the rows.
    """
    for index, cell in enumerate(table.header):
        if frame_runs.is_frame_header(cell):
            return index
    if any(map(_gives_a_time, table.header)):
        return None
    return 0 if header_key(table.header[0]) in _INDEX_HEADERS else None


def _class_columns(table: Table) -> list[int]:
    """Returns the named columns that hold ones and zeros, but for a few slips at most."""
    found = []
    for index, cell in enumerate(table.header):
        if _is_key(cell) or header_key(cell) in _INDEX_HEADERS:
            continue
        values = [row.cells[index].strip().lower() for row in table.rows]
        others = [value for value in values if not (_ON.fullmatch(value) or _OFF.fullmatch(value))]
        if any(values) and len(others) <= len(values) / 20:
            found.append(index)
    return found


def _entries(file: LabelFile, search: VideoSearch) -> list[Entry]:
    """Returns the frames of one file. A frame with no label has an entry too, with an empty one."""
    table = _table(file)
    if table is None or not recognises(file):
        raise UserError(f"{file.path} has no row for each frame. Move it out of the folder.")
    ours = columns.renamed(table.header, file.settings)
    frame_column = _frame_column(dataclasses.replace(table, header=ours))
    is_one_hot = not any(map(columns.is_action_header, ours))
    classes = _class_columns(table) if is_one_hot else []
    kept = [index for index in range(len(ours)) if index not in classes]
    video = None if file.path_header(table.header) else search.beside(file.path)
    ignored = [index for index in classes if ours[index].startswith(IGNORED)]
    used = [index for index in classes if index not in ignored]
    is_timed = frame_column is None and any(map(_gives_a_time, ours))
    if is_one_hot:
        _warn_of_other_columns(file, [ours[index] for index in kept if index != frame_column])

    entries = []
    for number, row in enumerate(table.rows):
        place = f"{file.path.name}, {row.place}"
        values: dict[str, object] = {"path": video}
        values |= {table.header[index]: row.cells[index] for index in kept + ignored}
        if frame_column is None and not is_timed:
            values["frame"] = number
        elif frame_column is not None and not frame_runs.is_frame_header(ours[frame_column]):
            values["frame"] = values.pop(table.header[frame_column])
        if not is_one_hot:
            entries.append(Entry(place, values))
            continue
        labels = _labels_that_are_on(table, row, used, place)
        entries += [Entry(place, values | {"label": label}) for label in labels or [""]]
    if video and not is_timed:
        _check_count(file, table, frame_column, Path(video))
    return entries


def _warn_of_other_columns(file: LabelFile, headers: list[str]) -> None:
    """Names the columns of a one-hot table that are no class and nothing else that is known."""
    others = []
    for header in headers:
        is_known = _is_key(header) or columns.meaning(header) or file.path_header([header])
        if not (is_known or header.startswith(IGNORED) or header_key(header) in _INDEX_HEADERS):
            others.append(header)
    format_rows.warn_of_left_out(file.path, "columns hold more than ones and zeros", others)


def _labels_that_are_on(table: Table, row: Row, classes: list[int], place: str) -> list[str]:
    """Returns the headers of those of the `classes` columns in which a row has a 1."""
    labels = []
    for index in classes:
        header = table.header[index]
        value = row.cells[index].strip().lower()
        if _ON.fullmatch(value):
            labels.append(header)
        elif not _OFF.fullmatch(value):
            raise UserError(
                f"{place}: {header!r} is {value!r}. Write 0 or 1 or, if it is no class, add "
                f'"ignore={header}" to the `columns` setting.'
            )
    return labels


def _check_count(file: LabelFile, table: Table, frame_column: int | None, video: Path) -> None:
    """Holds rows that are simply counted, and not numbered by frame, against the video's length."""
    if frame_column is None or header_key(table.header[frame_column]) in _INDEX_HEADERS:
        frame_runs.check_count(file.path, len(table.rows), file.videos / video, file.settings)


FORMAT = Format("a row for each frame, named or one-hot", KnownBy.CONTENT, recognises, read)
