"""What a person said about each moment of a video: it shows an action, is idle, or is unknown.

Training and scoring of timelines, and the examples of idle footage, all read this one value.
"""

import collections
import dataclasses
import enum
import logging
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from input_pipeline.clips import Clip
from input_pipeline.errors import bulleted
from input_pipeline.labels import painting
from input_pipeline.labels.label_set import Labels
from input_pipeline.labels.painting import Interval
from input_pipeline.names import is_idle_verb, pair_name
from input_pipeline.video import recording, timing

log = logging.getLogger(__name__)


class State(enum.Enum):
    """`IDLE` is what a person said. A `GAP` between the labels is only presumed to be idle."""

    ACTION = enum.auto()
    IDLE = enum.auto()
    GAP = enum.auto()
    UNKNOWN = enum.auto()


class Span(NamedTuple):
    """A part of a video, in seconds from its first frame, and the row that speaks of it, if any."""

    interval: Interval
    state: State
    row: Clip | None


def of_videos(labels: Labels, videos: Iterable[Path]) -> dict[Path, list[Span]]:
    """Returns spans that follow one another from each video's start to its end.

    The keys are the resolved paths of those `videos` that are files. Where two
    rows overlap, the shorter counts. The footage of a clip that was skipped is unknown.
    """
    stated = [(row, State.UNKNOWN) for row in labels.unknown]
    stated += [(row, State.UNKNOWN) for row, _reason in labels.skipped]
    stated += [(row, State.IDLE) for row in labels.idle]
    for row in labels.clips:
        stated.append((row, State.IDLE if is_idle_verb(row.verb) else State.ACTION))

    files = [video.resolve() for video in dict.fromkeys(videos) if video.is_file()]
    by_video: dict[Path, list[Span]] = {video: [] for video in files}
    resolved = {path: path.resolve() for path in {row.source.path for row, _ in stated}}
    for row, state in stated:
        video = resolved[row.source.path]
        if video in by_video:
            by_video[video].append(Span(Interval(*recording.seconds_of(row.source)), state, row))
    return {video: _flattened(spans, timing.length(video)) for video, spans in by_video.items()}


def with_some_idle_time(labels: Labels) -> Labels:
    """If reviews are the only labels, takes the gaps of finished ones as those of any other table.

    This is for training, since a model that had met no idle time would find actions everywhere. A
    video's review is finished if none of its guesses is left unchecked.
    """
    # Such a row makes unknown all that the video's reviews say nothing of.
    rests = {row.source.path: row for row in labels.unknown if row.is_guess and row.source.is_whole}
    if any(clip.source.path not in rests for clip in labels.clips):
        return labels
    unfinished = {guess.source.path for guess in labels.guesses}
    finished = {row for path, row in rests.items() if path not in unfinished}
    unknown = tuple(row for row in labels.unknown if row not in finished)
    return dataclasses.replace(labels, unknown=unknown)


def warn_of_overlaps(labels: Labels, spans_by_video: dict[Path, list[Span]]) -> None:
    """Tells the user which actions of these videos lost more than a loose edge to another row."""
    shown: dict[Clip | None, float] = collections.defaultdict(float)
    for spans in spans_by_video.values():
        for span in spans:
            shown[span.row] += span.interval.length
    lines = []
    for clip in labels.clips:
        if is_idle_verb(clip.verb) or clip.source.path.resolve() not in spans_by_video:
            continue
        hidden = Interval(*recording.seconds_of(clip.source)).length - shown[clip]
        if hidden >= painting.LOOSE_EDGE:
            name = pair_name(clip.verb, clip.object)
            lines.append(f"{name} in {clip.source.path.name} ({clip.place}) loses {hidden:.1f} s")
    if lines:
        log.warning(
            "A timeline shows one action at a time, so where labels overlap the shorter counts:%s",
            bulleted(lines, 5),
        )


def _flattened(spans: list[Span], seconds: float) -> list[Span]:
    """Paints one video's spans, the longest first, on a gap that is as long as the video."""
    layers = [Span(Interval(0.0, seconds), State.GAP, None)]
    layers += sorted(spans, key=lambda span: -span.interval.length)
    flat = []
    for piece, index in painting.visible([layer.interval for layer in layers]):
        layer = layers[index]
        if layer.state is State.ACTION and painting.is_sliver(piece, layer.interval):
            flat.append(Span(piece, State.UNKNOWN, None))
        else:
            flat.append(layer._replace(interval=piece))
    return flat
