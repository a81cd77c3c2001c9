"""A table with a row for each frame, which lacks a column for the path or one for the label.

With no path, it is named after its video. With no label, it is *one-hot*: each class has a column,
which is 1 in its frames, as in DeepEthogram's `NAME_labels.csv`.
"""

import dataclasses
import re
from pathlib import Path

from input_pipeline.errors import UserError
from input_pipeline.labels import columns, format_rows, frame_runs, table_files
from input_pipeline.labels.format_rows import Entry
from input_pipeline.labels.formats import Format, KnownBy, LabelFile
from input_pipeline.labels.tables import Row, Table, header_key
from input_pipeline.labels.time_headers import IGNORED
from input_pipeline.labels.video_search import VideoSearch

_ON = {"1", "1.0", "true"}
# DeepEthogram writes -1 for a frame that nobody has labelled.
_OFF = {"0", "0.0", "false", "", "-1", "-1.0", "nan", "na"}
# A data frame's index, as it is headed when first saved and when saved again.
_INDEX_HEADERS = ("", "unnamed_0", "index")


def recognises(file: LabelFile) -> bool:
    if file.path.is_dir():
        parts = _files_under(file)
        return bool(parts) and recognises(parts[0])
    if file.suffix == ".json" or not file.first_row or file.is_header(file.first_row):
        return False
    if any(re.fullmatch(r"[-\d.]+", cell) for cell in file.first_row):
        return False
    header = columns.renamed(file.first_row, file.settings)
    has_frames = any(map(frame_runs.is_frame_header, header))
    if not has_frames and file.path_header(file.first_row):
        return False
    if any(map(columns.is_action_header, header)):
        return has_frames
    table = _table(file)
    if table is None:
        return False
    classes = _class_columns(table)
    is_nothing_else = len(classes) + (_frame_column(table) is not None) == len(table.header)
    return bool(classes) and (has_frames or is_nothing_else)


def read(file: LabelFile) -> Table:
    """Returns a row for each frame and label. `frame_runs` joins those into clips."""
    parts = _files_under(file) if file.path.is_dir() else [file]
    search = VideoSearch(file.videos)
    entries = []
    for part in parts:
        entries += _entries(part, search)
    return format_rows.as_table(file.path, entries)


def _files_under(folder: LabelFile) -> list[LabelFile]:
    """Returns the `NAME_labels.csv` files in a folder, and in its folders, one for each video."""
    paths = sorted(folder.path.glob("*_labels.csv")) + sorted(folder.path.glob("*/*_labels.csv"))
    visible = [path for path in paths if not path.name.startswith(".")]
    return [dataclasses.replace(folder, path=path) for path in visible]


def _table(file: LabelFile) -> Table | None:
    """Returns the table under the first row, or None if the other rows do not fit under it."""
    try:
        return table_files.find_in_text(file.path, file.text, lambda row: row == file.first_row)
    except UserError:
        return None


def _frame_column(table: Table) -> int | None:
    for index, cell in enumerate(table.header):
        if frame_runs.is_frame_header(cell):
            return index
    return 0 if header_key(table.header[0]) in _INDEX_HEADERS else None


def _class_columns(table: Table) -> list[int]:
    """Returns the named columns that hold ones and zeros, but for a few slips at most."""
    found = []
    for index, cell in enumerate(table.header):
        if index == _frame_column(table) or not cell.strip():
            continue
        values = [row.cells[index].strip().lower() for row in table.rows]
        others = [value for value in values if value not in _ON and value not in _OFF]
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

    entries = []
    for number, row in enumerate(table.rows):
        place = f"{file.path.name}, {row.place}"
        values: dict[str, object] = {"path": video}
        values |= {table.header[index]: row.cells[index] for index in kept + ignored}
        if frame_column is None:
            values["frame"] = number
        elif not frame_runs.is_frame_header(ours[frame_column]):
            values["frame"] = values.pop(table.header[frame_column])
        if not is_one_hot:
            entries.append(Entry(place, values))
            continue
        labels = _labels_that_are_on(table, row, used, place)
        entries += [Entry(place, values | {"label": label}) for label in labels or [""]]
    if video and is_one_hot:
        _check_count(file, table, frame_column, Path(video))
    return entries


def _labels_that_are_on(table: Table, row: Row, classes: list[int], place: str) -> list[str]:
    """Returns the headers of those of the `classes` columns in which a row has a 1."""
    labels = []
    for index in classes:
        header = table.header[index]
        value = row.cells[index].strip().lower()
        if value in _ON:
            labels.append(header)
        elif value not in _OFF:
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
