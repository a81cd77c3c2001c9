"""The content of a label file, as text, JSON or Parquet, with errors that name the file."""

import codecs
import io
import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import charset_normalizer

from input_pipeline.errors import UserError

if TYPE_CHECKING:
    import pyarrow

MAX_FILE_BYTES = 128 * 2**20


def check_size(path: Path) -> None:
    """Refuses a file that is too large to be labels, such as a video, before it is loaded."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise UserError(f"{path} is larger than {MAX_FILE_BYTES >> 20} MiB, the limit for labels.")


def read_text(path: Path, encoding: str | None = None) -> str:
    """Returns a file's text, with every kind of line ending as a line feed.

    The file may be Unicode, or in the code page that `encoding` names. No other code page is
    considered, since a wrong guess would silently change the names of classes.
    """
    check_size(path)
    candidates = ["utf-8", "utf-16", "utf-32", codecs.lookup(encoding or "utf-8").name]
    # With a threshold, text would be refused for having many symbols.
    decoded = charset_normalizer.from_path(path, cp_isolation=candidates, threshold=math.inf).best()
    if decoded is None:
        raise UserError(
            f"{path} is not {encoding or 'UTF-8 or UTF-16'} text. If it is a table, save it as "
            'UTF-8 ("CSV UTF-8" in a spreadsheet), or name its code page in the `encoding` '
            "setting: --encoding=cp1252, or --config.data.encoding=cp1252, for Western European "
            "Windows."
        )
    return io.StringIO(str(decoded), newline=None).read().removeprefix("\ufeff")


def parse_json(path: Path | str, text: str) -> Any:
    """Parses text that was read from `path`, which the error names if the text is not JSON."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON: {error}.") from None


def read_parquet(path: Path, is_wanted: Callable[[str], bool] = bool) -> "pyarrow.Table":
    """Loads the columns of a Parquet file whose names `is_wanted` accepts, by default all."""
    # Imported here, since it is slow to import and few label files need it.
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            return file.read([name for name in file.schema_arrow.names if is_wanted(name)])
    except (pyarrow.ArrowException, OSError) as error:
        raise UserError(f"{path} cannot be read as Parquet: {error}") from None
