"""The annotation tables of EPIC-KITCHENS-100 (Damen et al., 2022)."""

from collections.abc import Sequence
from pathlib import Path

from input_pipeline.errors import UserError
from input_pipeline.labels import table_files, tables

REPOSITORY = "https://github.com/epic-kitchens/epic-kitchens-100-annotations"
NARRATIONS = "train", "validation"


def read(folder: Path, name: str, columns: Sequence[str]) -> tuple[Path, tables.Table]:
    """Returns the path and the content of `EPIC_100_{name}.csv`, which must have these columns."""
    path = folder / f"EPIC_100_{name}.csv"
    if not path.is_file():
        raise UserError(f"There is no {path}. It comes with {REPOSITORY}.")
    return path, table_files.read_table(path, {column: column for column in columns}, columns)
