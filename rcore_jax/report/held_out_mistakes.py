"""The misses and false alarms of held-out timelines, as a report's script plays them."""

import collections
import dataclasses
import itertools
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from input_pipeline.clips import Source
from input_pipeline.errors import UserError
from input_pipeline.names import pair_name
from input_pipeline.video import streams
from rcore_jax.report import filmstrips, gallery
from rcore_jax.timeline.events import Event

# A mistake takes about 80 bytes of the page.
MOST_MISTAKES = 10_000
_BROWSERS_CODECS = "h264", "vp8", "vp9", "av1"
_BROWSERS_SUFFIXES = ".mp4", ".m4v", ".mov", ".webm"


def script_data(events: Iterable[Event], home: Path) -> dict[str, Any]:
    """Returns the `videos`, and each action's `mistakes` by its name, for a page in `home`.

    A mistake plays from its video's file. Only if browsers cannot play that does it get a
    `filmstrip`, while the page's budget lasts.
    """
    mistakes = _that_fit(events)
    paths = list(dict.fromkeys(mistake.path for mistake in mistakes))
    unplayable = {path for path in paths if not _plays_in_browsers(path)}
    embedded = gallery.embed(_source(each) for each in mistakes if each.path in unplayable)

    numbers = {path: number for number, path in enumerate(paths)}
    by_action = collections.defaultdict(list)
    for mistake in sorted(mistakes, key=lambda each: (each.path, each.action)):
        assert mistake.instead, "Only events with something else in their place were kept."
        entry: dict[str, Any] = {
            "outcome": mistake.outcome,
            "video": numbers[mistake.path],
            "start": mistake.action.start,
            "end": mistake.action.end,
            "instead": pair_name(*mistake.instead),
        }
        if _source(mistake) in embedded:
            entry["filmstrip"] = dataclasses.asdict(embedded[_source(mistake)])
        by_action[pair_name(*mistake.action.pair)].append(entry)
    videos = [{"name": path.name, "link": filmstrips.link(Source(path), home)} for path in paths]
    return {"videos": videos, "mistakes": by_action}


def _that_fit(events: Iterable[Event]) -> list[Event]:
    """Returns the mistakes, taking turns among each action's misses and its false alarms."""
    by_kind = collections.defaultdict(list)
    for event in events:
        if event.instead:
            by_kind[event.action.pair, event.outcome].append(event)
    return list(itertools.islice(gallery.round_robin(by_kind.values()), MOST_MISTAKES))


def _source(event: Event) -> Source:
    return Source(event.path, event.action.start, event.action.end, time_zero="player")


def _plays_in_browsers(path: Path) -> bool:
    """Says whether this is a readable video, in a container and a codec that browsers know."""
    if path.suffix.lower() not in _BROWSERS_SUFFIXES:
        return False
    try:
        with streams.opened(path) as stream:
            return stream.video.codec.canonical_name in _BROWSERS_CODECS
    except UserError:
        return False
