"""The parts of videos in which every action is labelled, so that the rest is known to be idle.

Timelines are trained and scored on these spans alone.
"""

import collections
import dataclasses
import itertools
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from input_pipeline.clips import Clip
from input_pipeline.labels import Labels
from input_pipeline.names import is_idle_verb
from input_pipeline.video import recording, timing
from rcore_jax.timeline.segments import Action

# How far a span reaches before a video's first label and after its last, in median actions.
# Further out, labelling may have stopped.
_MARGIN = 10
# The group of a clip that must be neither trained on nor scored.
_EXCLUDED = -1


@dataclasses.dataclass(frozen=True)
class LabelledSpan:
    """A video from `start` to `end`, in seconds from its first frame, and all actions in it.

    Cross-validation holds the spans of one `group` out together.
    """

    path: Path
    start: float
    end: float
    actions: list[Action]
    group: int = 0

    @property
    def seconds(self) -> float:
        return self.end - self.start


class _Row(NamedTuple):
    """A row of the labels: what it says, and the group of its clip."""

    action: Action
    group: int


def labelled_spans(labels: Labels, groups: Mapping[Clip, int]) -> list[LabelledSpan]:
    """Returns the spans that the clips in `groups` make up. `groups` gives each clip's group.

    A span has the clips of one group. It ends at any other clip, such as one of another split or
    an unchecked guess, and the gap beside that clip belongs to no span.
    """
    videos = {clip.source.path for clip in groups if clip.source.path.is_file()}
    skipped = [clip for clip, _ in labels.skipped]
    rows_by_video = collections.defaultdict(list)
    lengths = []
    for clip in itertools.chain(labels.clips, labels.guesses, skipped):
        if clip.source.path in videos:
            start, end = recording.seconds_of(clip.source)
            action = Action(start, end, clip.verb, clip.object)
            rows_by_video[clip.source.path].append(_Row(action, groups.get(clip, _EXCLUDED)))
            lengths.append(action.seconds)
    if not lengths:
        return []

    usual_margin = _MARGIN * float(np.median(lengths))
    # Whoever left guesses unchecked has not looked for the actions that the model missed.
    unfinished = {clip.source.path for clip in labels.guesses}
    spans: list[LabelledSpan] = []
    for path, rows in rows_by_video.items():
        margin = 0 if path in unfinished else usual_margin
        spans += _spans_of_video(path, sorted(rows), margin)
    return spans


def _spans_of_video(path: Path, rows: list[_Row], margin: float) -> Iterator[LabelledSpan]:
    """Yields a span for each run of consecutive rows of one group, unless that is excluded.

    The video's first span begins `margin` seconds early, and its last ends as much later.
    """
    runs = [list(run) for _, run in itertools.groupby(rows, key=lambda row: row.group)]
    for run in runs:
        group = run[0].group
        actions = [row.action for row in run]
        start = actions[0].start
        end = max(action.end for action in actions)
        if run is runs[0]:
            start = max(start - margin, 0)
        if run is runs[-1]:
            end = min(end + margin, timing.length(path))
        if group != _EXCLUDED and start < end:
            shown = [each for each in actions if each.seconds > 0 and not is_idle_verb(each.verb)]
            yield LabelledSpan(path, start, end, shown, group)
