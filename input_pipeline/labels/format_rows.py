"""The rows that a format yields, and how they become a table."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from input_pipeline.errors import UserError, bulleted
from input_pipeline.labels import rows, tables
from input_pipeline.labels.tables import Row, Table

# UCF101 cut the clips of one group, such as `v_Rowing_g08_c01`, from one recording.
_UCF101_CLIP = re.compile(r"(v_\w+_g\d\d)_c\d\d")
# These headers say that the times are in seconds, whatever the `time_unit` setting is.
_HEADERS = {"start": "start (s)", "end": "end (s)"}

log = logging.getLogger(__name__)


class Entry(NamedTuple):
    """One row: its `place` in the file, for messages, and its values by our names for columns."""

    place: str
    values: Mapping[str, object]


def as_table(path: Path, entries: Iterable[Entry], in_seconds: bool = True) -> Table:
    """Returns a table with a column for each name that has a value in any of the entries.

    `start` and `end` are known to be `in_seconds`, unless they are a user's own columns.
    """
    listed = list(entries)
    if not listed:
        raise UserError(f"{path} holds no labelled clips.")
    names: dict[str, None] = {}
    for entry in listed:
        names.update((name, None) for name, value in entry.values.items() if value is not None)
    body = []
    for line, entry in enumerate(listed, 1):
        cells = [tables.as_text_cell(rows.as_text(entry.values.get(name))) for name in names]
        body.append(Row(line, cells, entry.place))
    header = [_HEADERS.get(name, name) for name in names] if in_seconds else list(names)
    return Table(header, {}, body, ",")


def recording_in(video: str) -> str | None:
    """Returns the recording that a clip's file name tells, as those of UCF101 do, or None."""
    match = _UCF101_CLIP.fullmatch(Path(video).stem)
    return match[1] if match else None


def warn_of_left_out(path: Path, reason: str, places: Sequence[str]) -> None:
    """Names what is not read from a file, if anything, with a reason such as `have no label`."""
    if places:
        log.warning("%s: these %s, and are left out:%s", path, reason, bulleted(places, 5))
