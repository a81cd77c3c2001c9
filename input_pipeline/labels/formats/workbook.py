"""The user's own table on a sheet of an Excel or OpenDocument workbook."""

from input_pipeline.labels import table_files, workbooks
from input_pipeline.labels.formats import Format, KnownBy, LabelFile, NoLabelsError, frame_rows
from input_pipeline.labels.tables import Table


def recognises(file: LabelFile) -> bool:
    return file.suffix in workbooks.SUFFIXES


def read(file: LabelFile) -> Table:
    """Returns the table on the sheet that the settings name, or on the one sheet that has one."""
    table = table_files.find_in_workbook(file.path, file.is_header, file.settings.sheet)
    if table is not None:
        return table
    if frame_rows.recognises(file):
        return frame_rows.read(file)
    raise NoLabelsError


FORMAT = Format("a table in a workbook (.xlsx, .xls or .ods)", KnownBy.SUFFIX, recognises, read)
