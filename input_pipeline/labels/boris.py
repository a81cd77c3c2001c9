"""What a table that BORIS exported may hold that would be misread as it stands."""

import collections
import logging
from pathlib import Path

from input_pipeline.errors import UserError, bulleted
from input_pipeline.labels.tables import Table, header_key

log = logging.getLogger(__name__)


def check_observations(path: Path, table: Table) -> None:
    """Refuses a BORIS export whose times do not count from the beginning of their video.

    BORIS counts on through all the videos of an observation, and adds the observation's offset. Any
    table that is not from BORIS passes.
    """
    keys = [header_key(cell) for cell in table.header]
    # An earlier BORIS exports one observation, with its facts as names and values above the table.
    facts = {}
    for row in table.above:
        name, *values = row.cells
        facts[header_key(name)] = values[0] if values else ""
    if not {"observation_id", "time_offset_s"} <= set(keys) | set(facts):
        return
    _warn_of_modifiers(path, table)

    videos = collections.defaultdict(set)
    with_offset = set()
    for row in table.rows:
        cells = facts | dict(zip(keys, row.cells, strict=True))
        observation = cells["observation_id"]
        videos[observation].add(table.cell(row, "path"))
        is_zero = not cells["time_offset_s"].strip(" 0.,")
        if not is_zero:
            with_offset.add(observation)
    shifted = [name for name, paths in videos.items() if len(paths) > 1 or name in with_offset]
    if shifted:
        raise UserError(
            f"{path} has observations with a time offset or with several videos, whose times do "
            "not count from a video's beginning. Give each one video, and no offset:"
            + bulleted(shifted)
        )


def _warn_of_modifiers(path: Path, table: Table) -> None:
    """Warns of each filled `Modifier` column, which is not read but often holds the object."""
    for index, header in enumerate(table.header):
        if not header_key(header).startswith("modifier"):
            continue
        if any(row.cells[index].strip() for row in table.rows):
            log.warning(
                '%s: %r is not read. If it holds the object, add "verb=Behavior,object=%s" to the '
                "`columns` setting.",
                path,
                header,
                header,
            )
