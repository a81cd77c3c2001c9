"""The user's own table as JSON Lines, with an object for each row."""

from input_pipeline.errors import UserError
from input_pipeline.labels import columns, contents, rows
from input_pipeline.labels.formats import Format, KnownBy, LabelFile, NoLabelsError
from input_pipeline.labels.tables import Row, Table


def recognises(file: LabelFile) -> bool:
    return file.suffix in (".jsonl", ".ndjson")


def read(file: LabelFile) -> Table:
    """Returns the objects as rows, with every value as text, if their keys are a label table's."""
    records = {}
    for number, line in enumerate(file.text.split("\n"), 1):
        if not line.strip():
            continue
        record = contents.parse_json(f"{file.path}, line {number},", line)
        if not isinstance(record, dict):
            raise NoLabelsError(f" Its line {number} is not a JSON object.")
        records[number] = {key: _one(file, number, key, value) for key, value in record.items()}
    header, *body = rows.as_cells(records.values())
    if not file.is_header(header):
        raise NoLabelsError(f" Its keys are {header}.")
    return Table(header, {}, list(map(Row, records, body)), ",")


def _one(file: LabelFile, line: int, key: str, value: object) -> object:
    """Returns the one item of a list, and any other value as it is. Several labels are an error."""
    if not isinstance(value, list):
        return value
    if len(value) == 1:
        return value[0]
    if columns.is_action_header(columns.renamed([key], file.settings)[0]):
        raise UserError(f"{file.path}, line {line}: its {key} is {value}. Give a clip one label.")
    return value


FORMAT = Format("a table as JSON Lines", KnownBy.SUFFIX, recognises, read)
