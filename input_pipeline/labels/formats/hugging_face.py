"""Hugging Face's video folders: a `metadata` table beside the videos, or one for each split."""

import dataclasses
import posixpath
from pathlib import Path

from input_pipeline.errors import UserError
from input_pipeline.labels import columns, format_rows, split_names, tables
from input_pipeline.labels.format_rows import Entry
from input_pipeline.labels.formats import (
    Format,
    KnownBy,
    LabelFile,
    NoLabelsError,
    delimited,
    json_lines,
    parquet,
)
from input_pipeline.labels.tables import Table
from input_pipeline.labels.video_search import VideoSearch

_READERS = {
    "metadata.csv": delimited.read,
    "metadata.jsonl": json_lines.read,
    "metadata.parquet": parquet.read,
}


def recognises(file: LabelFile) -> bool:
    """Takes a folder with such tables, and one table that is in a split or has a `file_name`."""
    if file.path.is_dir():
        return bool(_tables_under(file.path))
    if file.path.name.lower() not in _READERS:
        return False
    if split_names.of_folder(file.path.resolve().parent.name):
        return True
    return file.suffix != ".parquet" and "file_name" in file.text.partition("\n")[0]


def read(file: LabelFile) -> Table:
    """Returns the rows of all the tables. Each `file_name` starts from its own table's folder."""
    if not file.path.is_dir():
        return format_rows.as_table(file.path, _entries(file, Path()), in_seconds=False)
    paths = _tables_under(file.path)
    if len({path.parent for path in paths}) < len(paths):
        raise UserError(f"{file.path} has several metadata files in one folder. Keep one of each.")
    entries = []
    for path in paths:
        part = dataclasses.replace(file, path=path)
        entries += _entries(part, path.parent.relative_to(file.path))
    listed = [str(value) for entry in entries for value in entry.values.values()]
    VideoSearch(file.videos).warn_of_unlabelled(listed)
    return format_rows.as_table(file.path, entries, in_seconds=False)


def _tables_under(folder: Path) -> list[Path]:
    """Returns the metadata files in the folder, or else in its splits, as `data/train` is one."""
    found: list[Path] = []
    for pattern in "[Mm]etadata.*", "*/[Mm]etadata.*", "*/*/[Mm]etadata.*":
        paths = [path for path in sorted(folder.glob(pattern)) if path.name.lower() in _READERS]
        paths = [path for path in paths if "/." not in f"/{path.relative_to(folder).as_posix()}"]
        # A table speaks for all the folders below its own.
        covered = {path.parent for path in found}
        found += [path for path in paths if covered.isdisjoint(path.parents)]
    return found


def _entries(file: LabelFile, folder: Path) -> list[Entry]:
    """Reads one table, which is in `folder` of the dataset. A split is the name of a folder."""
    try:
        table = _READERS[file.path.name.lower()](file)
    except NoLabelsError as hint:
        raise NoLabelsError(
            f" {file.path} lacks a file_name or a label.{hint} If the folders are the classes, "
            "give that file another name."
        ) from None
    path_header = file.path_header(table.header)
    split_column = split_names.named_column(
        columns.renamed(table.header, file.settings), table.rows
    )
    own_folders = folder.parts or (file.path.resolve().parent.name,)
    entries = []
    for row in table.rows:
        values: dict[str, object] = {}
        for header, cell in zip(table.header, row.cells, strict=True):
            values[header] = tables.from_text_cell(cell)
        # The splits' tables may head this column differently.
        name = str(values.pop(path_header)).replace("\\", "/")
        values["path"] = posixpath.normpath(folder / name) if name and folder.parts else name
        if split_column is not None:
            values["split"] = values.pop(table.header[split_column])
        else:
            splits = map(split_names.of_folder, own_folders + Path(name).parent.parts)
            values["split"] = next(filter(None, splits), None)
        entries.append(Entry(f"{folder / file.path.name}, {row.place}", values))
    return entries


FORMAT = Format("Hugging Face's video folders", KnownBy.LAYOUT, recognises, read)
