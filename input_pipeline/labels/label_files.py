"""Reads the clips of one source of labels: a file or folder in any format, or rows from code."""

from pathlib import Path

from input_pipeline.clips import Clip
from input_pipeline.errors import UserError
from input_pipeline.labels import columns, formats, pair_lists, reviews, rows, tracks
from input_pipeline.labels.formats import lerobot
from input_pipeline.labels.row_clips import clips_from_table
from input_pipeline.labels.tables import Table
from input_pipeline.settings import ReadingSettings

DEFAULTS = ReadingSettings()


def read(path: Path, videos: Path, settings: ReadingSettings = DEFAULTS) -> list[Clip]:
    """Returns the clips that a file or folder lists, whose paths start from `videos`."""
    if pair_lists.is_split_folder(path):
        return pair_lists.read_folder(path, videos)
    return clips_from_table(path, read_as_table(path, settings, videos), videos)


def is_table(path: Path) -> bool:
    """Whether `read_as_table` applies: to any file, and to a folder that a format recognises."""
    if path.is_dir():
        return formats.format_of(formats.LabelFile(path, path, DEFAULTS)) is not None
    return path.is_file()


def read_as_table(
    path: Path, settings: ReadingSettings = DEFAULTS, videos: Path | None = None
) -> Table:
    """Reads labels in any format as a table whose columns are identified.

    Saved as CSV, that table gives the same clips with no settings. An annotation tool's export has
    the paths of another machine, whose files are looked for in `videos`, or else beside it.
    """
    if videos is None:
        videos = path if path.is_dir() else path.parent
    path = _file_with_the_corrections(path)
    if path.name.endswith("_pairs.json"):
        raise UserError(
            f"Give the folder that holds train_pairs.json and the other splits, not {path}."
        )

    if path.is_dir():
        lerobot.refuse_part_of_a_dataset(path)
        if any(path.glob("*.array_record-*")):
            raise UserError(
                f"{path} is a prepared folder, which is for training and evaluation. Give the "
                "labels that it was prepared from."
            )
        if not is_table(path):
            raise UserError(
                f"{path} holds no folder of clips for each class, and no other labels that are "
                f"known. For labels in one file, give the file itself.{_what_is_read()}"
            )

    try:
        content = formats.read(formats.LabelFile(path, videos, settings))
    except formats.NoLabelsError as hint:
        lerobot.refuse_part_of_a_dataset(path)
        raise columns.MissingColumnsError(
            f"{path} has no header row with the columns path, verb, object.{hint}{_what_is_read()}"
        ) from None
    if isinstance(content, Table):
        return columns.identify(path, content, videos, settings)

    table = tracks.as_table(path, content, videos, settings)
    # These settings were for the tracks, and the table has them applied already.
    applied = {"columns": None, "time_zero": None, "time_unit": "seconds"}
    return columns.identify(path, table, videos, settings.model_copy(update=applied))


def read_rows(
    name: Path, given: rows.Rows, videos: Path, settings: ReadingSettings = DEFAULTS
) -> list[Clip]:
    """Returns a clip for each dictionary that code gave. Messages call those rows `name`."""
    table = rows.as_table(given)
    if not table.rows:
        return []
    if not columns.is_header(table.header, settings):
        present = {columns.meaning(key) for key in table.header}
        missing = [column for column in ("path", "verb", "object") if column not in present]
        raise UserError(f"{name} has no {' or '.join(missing)}. Its keys are {table.header}.")
    return clips_from_table(name, columns.identify(name, table, videos, settings), videos)


def _file_with_the_corrections(path: Path) -> Path:
    """Returns the one label file to read from a folder that `rcore timeline` filled.

    Any other path is returned as it is.
    """
    files = reviews.label_files(path)
    if len(files) > 1:
        raise UserError(f"{path} has corrections in several files. Give one of them here.")
    return files[0]


def _what_is_read() -> str:
    """Returns the advice that ends the error about labels in no known format."""
    descriptions = "; ".join(each.description for each in formats.all_formats())
    return (
        f"\nThese are read: {descriptions}; and a folder that holds train_pairs.json and the other "
        "splits. A table needs the columns path and label, or path, verb and object. If its "
        "columns have other names, give them in the `columns` setting (--columns, or "
        '--config.data.columns), as in "path=Datei,label=Geste" or "verb=Aktion,object=Ding".'
    )
