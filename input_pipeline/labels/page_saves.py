"""The stamp on a table that a timeline's page saved, which tells what the table replaces.

A page saves all the corrections that the browser keeps for its video. So a correction that a later
save of the same work lacks was taken back. The stamp is the header of an empty column, such as
`page-save-81234-1767180000000-3054120`: the work's id, the milliseconds since 1970, and the
Adler-32 checksum of the lines below the header. `timeline_table.js` writes it.
"""

import re
import zlib
from pathlib import Path
from typing import NamedTuple

_STAMP = re.compile(rb"page-save-(\d+)-(\d+)-(\d+)")


class Stamp(NamedTuple):
    """Whose work a table holds, when it was saved, and whether its rows have changed since."""

    work_id: int
    seconds: float
    is_edited: bool


def stamp(path: Path) -> Stamp | None:
    """Returns the stamp of a saved table, or None for any other file or folder."""
    if path.suffix != ".csv" or not path.is_file():
        return None
    with path.open("rb") as file:
        found = _STAMP.search(file.readline())
        if not found:
            return None
        rows = file.read()
    work_id, milliseconds, checksum = map(int, found.groups())
    return Stamp(work_id, milliseconds / 1000, is_edited=zlib.adler32(rows) != checksum)


def is_as_saved(path: Path) -> bool:
    """Whether a page saved this table, and nobody has edited it."""
    found = stamp(path)
    return found is not None and not found.is_edited


def without_replaced(paths: list[Path]) -> list[Path]:
    """Leaves out the tables that a later save of the same work replaces.

    A table that was edited by hand stays, since the page knows nothing of those edits.
    """
    stamps = {}
    for path in paths:
        if found := stamp(path):
            stamps[path] = found
    latest: dict[int, float] = {}
    for each in stamps.values():
        latest[each.work_id] = max(each.seconds, latest.get(each.work_id, 0))
    replaced = set()
    for path, each in stamps.items():
        if not each.is_edited and each.seconds < latest[each.work_id]:
            replaced.add(path)
    return [path for path in paths if path not in replaced]
