"""The user's own table as delimited text, such as CSV. Any file that is nothing else is one."""

from input_pipeline.labels import table_files
from input_pipeline.labels.formats import Format, KnownBy, LabelFile, NoLabelsError
from input_pipeline.labels.tables import Table


def recognises(file: LabelFile) -> bool:
    """Takes any file, since it is asked last, and since tables are saved under many suffixes."""
    return not file.path.is_dir()


def read(file: LabelFile) -> Table:
    """Returns the rows under the header. JSON that no other format recognised has none."""
    table = None
    if file.suffix != ".json":
        table = table_files.find_in_text(file.path, file.text, file.is_header)
    if table is None:
        raise NoLabelsError(table_files.quote_first_line(file.text))
    return table


FORMAT = Format("a table as CSV or tab-delimited text", KnownBy.ELIMINATION, recognises, read)
