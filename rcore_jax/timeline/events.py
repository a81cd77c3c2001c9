"""A timeline as a detector of events: what it finds, what it misses, and its false alarms."""

import collections
import enum
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from input_pipeline.names import IDLE
from rcore_jax.timeline import intervals
from rcore_jax.timeline.matching import Matching, Segments, Trial
from rcore_jax.timeline.segments import Action

# The intersection over union, in percent, at which a segment finds a labelled action. People's
# edges are loose, so it is low. It is above 0, so that a very long segment finds nothing.
OVERLAP = 10
IDLE_PAIR = IDLE, ""

Pair = tuple[str, str]


class Outcome(enum.StrEnum):
    """The first two are those of a labelled action, and the others those of a predicted one."""

    FOUND = "found"
    MISSED = "missed"
    RIGHT = "right"
    FALSE_ALARM = "false alarm"
    NOT_SCORED = "not scored"


class Event(NamedTuple):
    """A labelled or a predicted action, with its outcome.

    Attributes:
        recording: The number of its group of recordings.
        instead: For a miss, what the timeline says for most of that time. For a false alarm, what
            the labels say. It is the action's own pair if only the edges are wrong.
    """

    path: Path
    recording: int
    action: Action
    outcome: Outcome
    instead: Pair | None = None


class HeldOut(NamedTuple):
    """How the run in the folder `model` did: its `scores`, and its `events` on a player's clock."""

    model: Path
    scores: dict[str, Any]
    events: list[Event]


def of_trials(trials: Iterable[Trial]) -> list[Event]:
    """Returns every labelled and every predicted action of the trials, with its outcome."""
    events = []
    for trial in trials:
        events += sorted(_events(trial), key=lambda event: event.action)
    return events


def figures(trials: Sequence[Trial]) -> dict[str, Any]:
    """Returns for JSON the counts and rates of each action, and of all together.

    docs/events.md explains the keys.
    """
    hours: dict[int, float] = collections.defaultdict(float)
    for span, _ in trials:
        hours[span.group] += span.known_seconds / 3600
    scored = [event for event in of_trials(trials) if event.outcome is not Outcome.NOT_SCORED]
    by_pair = collections.defaultdict(list)
    for event in scored:
        by_pair[event.action.pair].append(event)

    actions = []
    for (verb, object_), own in sorted(by_pair.items()):
        confusions = {
            "confused_with": _commonest_instead(own, Outcome.MISSED),
            "false_alarms_during": _commonest_instead(own, Outcome.FALSE_ALARM),
        }
        labelled = [event for event in own if event.outcome in (Outcome.FOUND, Outcome.MISSED)]
        seconds = sum(event.action.seconds for event in labelled)
        about = {"verb": verb, "object": object_, "labelled_seconds": seconds}
        actions.append(about | _rates(own, hours) | confusions)
    return {"recordings": len(hours), "overall": _rates(scored, hours), "actions": actions}


def _events(trial: Trial) -> Iterator[Event]:
    """Yields the trial's labelled actions, and then its predicted ones."""
    path, recording = trial.span.path, trial.span.group
    matching = Matching.of(trial)
    truth, predicted = matching.truth, matching.predicted
    is_found = matching.is_found(OVERLAP)
    for index, action in enumerate(truth.actions):
        if is_found[index]:
            yield Event(path, recording, action, Outcome.FOUND)
        else:
            instead = _mostly_during(truth.edges[index], predicted)
            yield Event(path, recording, action, Outcome.MISSED, instead)

    finders = set(matching.finders[is_found].tolist())
    for index, action in enumerate(predicted.actions):
        if index in finders:
            yield Event(path, recording, action, Outcome.RIGHT)
        else:
            instead = _mostly_during(predicted.edges[index], truth)
            yield Event(path, recording, action, Outcome.FALSE_ALARM, instead)
    for action in set(trial.predicted) - set(predicted.actions):
        yield Event(path, recording, action, Outcome.NOT_SCORED)


def _mostly_during(edges: Float[np.ndarray, " 2"], segments: Segments) -> Pair:
    """Returns the pair of `segments` that fills most of the time between the edges, or idle."""
    start, end = edges
    shared = np.diff(segments.edges.clip(start, end)).ravel()
    seconds: dict[Pair, float] = collections.defaultdict(float)
    for index in np.flatnonzero(shared):
        seconds[segments.actions[index].pair] += shared[index]
    seconds[IDLE_PAIR] = end - start - shared.sum()
    return max(seconds, key=seconds.__getitem__)


def _rates(events: Sequence[Event], hours: Mapping[int, float]) -> dict[str, Any]:
    """Counts the events' outcomes. `hours` has the scored footage of every recording."""
    counts = collections.Counter((event.outcome, event.recording) for event in events)

    def by_recording(outcome: Outcome) -> np.ndarray:
        return np.array([counts[outcome, recording] for recording in hours])

    found = by_recording(Outcome.FOUND)
    missed = by_recording(Outcome.MISSED)
    false_alarms = by_recording(Outcome.FALSE_ALARM)
    labelled = found + missed
    lengths = np.array(list(hours.values()))
    shares = intervals.of_share(found, labelled)
    return {
        "labelled": int(labelled.sum()),
        "found": int(found.sum()),
        "missed": int(missed.sum()),
        "false_alarms": int(false_alarms.sum()),
        "recall": float(100 * found.sum() / labelled.sum()) if labelled.any() else None,
        "recall_interval": [100 * share for share in shares] if shares else None,
        "false_alarms_per_hour": float(false_alarms.sum() / lengths.sum()),
        "false_alarms_per_hour_interval": intervals.of_rate(false_alarms, lengths),
    }


def _commonest_instead(events: Sequence[Event], outcome: Outcome) -> list[dict[str, Any]]:
    """Counts what was there instead, for the mistakes of one kind. The commonest is first."""
    pairs = [event.instead for event in events if event.outcome is outcome and event.instead]
    return [
        {"verb": verb, "object": object_, "count": count}
        for (verb, object_), count in collections.Counter(pairs).most_common()
    ]
