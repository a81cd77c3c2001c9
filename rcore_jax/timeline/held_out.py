"""A run's table of held-out timelines: each labelled and each found action, with its outcome."""

import csv
import logging
from collections.abc import Iterable
from pathlib import Path

from input_pipeline.labels import tables
from input_pipeline.video import recording
from rcore_jax.runs.folder import HELD_OUT_TIMELINES, RunFolder
from rcore_jax.timeline.events import Event, HeldOut, Outcome
from rcore_jax.timeline.segments import Action

_COLUMNS = (
    "path",
    "recording",
    "start",
    "end",
    "verb",
    "object",
    "outcome",
    "instead_verb",
    "instead_object",
)

log = logging.getLogger(__name__)


def write(events: Iterable[Event], run: RunFolder) -> None:
    """Stores events whose times count from the first frame, at the times that a player shows."""
    rows: list[tuple[object, ...]] = [_COLUMNS]
    delays: dict[Path, float] = {}
    for path, group, action, outcome, instead in events:
        if path not in delays:
            delays[path] = recording.delay(path)
        start = round(action.start + delays[path], 3)
        end = round(action.end + delays[path], 3)
        verb, object_ = action.pair
        instead_verb, instead_object = instead or ("", "")
        video = str(path.absolute())
        rows.append(
            (video, group, start, end, verb, object_, outcome.value, instead_verb, instead_object)
        )
    tables.write_results(run.path / HELD_OUT_TIMELINES, rows)


def read(run: RunFolder) -> HeldOut | None:
    """Returns how the run's timelines did, or None if they were never scored."""
    scores = run.manifest.timeline
    if scores is None:
        return None
    return HeldOut(run.draft_of or run.path, scores, events_of(run))


def events_of(run: RunFolder) -> list[Event]:
    """Returns what `write` stored, or nothing if the run has no such table that can be read."""
    path = run.path / HELD_OUT_TIMELINES
    if not path.exists():
        return []
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            return [_event(row) for row in csv.DictReader(file, restval="")]
    except (KeyError, ValueError, csv.Error):
        log.warning("%s has been edited, so the report cannot play the timelines' mistakes.", path)
        return []


def _event(row: dict[str, str]) -> Event:
    cells = {column: tables.from_text_cell(row[column]) for column in _COLUMNS}
    action = Action(float(cells["start"]), float(cells["end"]), cells["verb"], cells["object"])
    instead = (cells["instead_verb"], cells["instead_object"]) if cells["instead_verb"] else None
    outcome = Outcome(cells["outcome"])
    return Event(Path(cells["path"]), int(cells["recording"]), action, outcome, instead)
