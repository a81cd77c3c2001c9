"""The user's label map: a table that says which verb and object each label stands for."""

import dataclasses
from pathlib import Path
from typing import Self

from input_pipeline.errors import UserError
from input_pipeline.labels import table_files, tables
from input_pipeline.names import class_key, folded

_COLUMNS = {"label": "label", "verb": "verb", "object": "object", "noun": "object"}


@dataclasses.dataclass(frozen=True)
class LabelMap:
    """Maps normalised labels to (verb, object).

    An empty object makes the verb a plain class. If both are empty, the label's rows are left out.
    """

    pairs: dict[str, tuple[str, str]]

    @classmethod
    def read(cls, path: Path, encoding: str | None) -> Self:
        """Reads a table of `label`, `verb` and `object`, and refuses rows that disagree."""
        if not path.is_file():
            raise UserError(f"There is no label map at {path}.")
        table = table_files.read_table(path, _COLUMNS, ("label", "verb"), encoding)
        has_objects = any(table.cell(row, "object") for row in table.rows)
        pairs: dict[str, tuple[str, str]] = {}

        def add(row: tables.Row) -> None:
            label = table.cell(row, "label")
            verb = table.cell(row, "verb")
            object_ = table.cell(row, "object")
            if has_objects and bool(verb) != bool(object_):
                raise UserError(f"give {label!r} both a verb and an object, or neither.")
            if pairs.setdefault(folded(label), (verb, object_)) != (verb, object_):
                raise UserError(f"{label!r} has another meaning above.")

        tables.parse_rows(path, table.rows, add)
        without_full_stops = {class_key(label): pair for label, pair in pairs.items()}
        return cls(without_full_stops | pairs)

    def get(self, label: str) -> tuple[str, str] | None:
        """Returns a label's verb and object, whatever its letter case or full stop, or None."""
        return self.pairs.get(folded(label)) or self.pairs.get(class_key(label))
