"""The user's own table as a Parquet file."""

from input_pipeline.labels import contents, rows
from input_pipeline.labels.formats import Format, KnownBy, LabelFile, NoLabelsError
from input_pipeline.labels.tables import Table


def recognises(file: LabelFile) -> bool:
    return file.suffix == ".parquet"


def read(file: LabelFile) -> Table:
    """Returns the file's rows with every value as text, if its columns are a label table's."""
    contents.check_size(file.path)
    table = rows.as_table(contents.read_parquet(file.path).to_pylist())
    if not file.is_header(table.header):
        raise NoLabelsError(f" Its columns are {table.header}.")
    return table


FORMAT = Format("a table as Parquet", KnownBy.SUFFIX, recognises, read)
