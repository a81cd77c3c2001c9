"""What is known of videos, cut into the spans that timelines are trained and scored on."""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from input_pipeline.clips import Clip
from input_pipeline.labels import Labels, coverage, painting
from input_pipeline.labels.coverage import Span, State
from input_pipeline.labels.painting import Interval
from rcore_jax.timeline.segments import Action


@dataclasses.dataclass(frozen=True)
class LabelledSpan:
    """A video from `start` to `end`, in seconds from its first frame: as a rule, all of it.

    Attributes:
        actions: In order. They do not overlap.
        group: Cross-validation holds the spans of one group out together.
        idle: Where a person said that nothing happens.
        unknown: What is neither trained on nor scored. All the rest is a gap between the labels,
            and is presumed to be idle.
    """

    path: Path
    start: float
    end: float
    actions: list[Action]
    group: int = 0
    idle: Sequence[Interval] = ()
    unknown: Sequence[Interval] = ()

    @property
    def seconds(self) -> float:
        return self.end - self.start

    @property
    def known(self) -> list[Interval]:
        """The parts that are not unknown, in order."""
        return painting.uncovered(Interval(self.start, self.end), painting.union(self.unknown))

    @property
    def known_seconds(self) -> float:
        return sum(interval.length for interval in self.known)


def labelled_spans(labels: Labels, groups: Mapping[Clip, int]) -> list[LabelledSpan]:
    """Returns the spans of the rows in `groups`, which gives the group of each clip and idle row.

    A video is one span unless it has rows of several groups, or rows that are in none, such as
    those of another split. The gap between two such rows then belongs to no span.
    """
    by_video = coverage.of_videos(labels, [row.source.path for row in groups])
    coverage.warn_of_overlaps(labels, by_video)
    spans: list[LabelledSpan] = []
    for path, parts in by_video.items():
        spans += _spans_of_video(path, parts, groups)
    return [span for span in spans if span.known]


def _spans_of_video(
    path: Path, parts: list[Span], groups: Mapping[Clip, int]
) -> Iterator[LabelledSpan]:
    """Yields a span for each run of consecutive rows of one group."""
    group_at = {}
    for index, part in enumerate(parts):
        if part.row and part.state is not State.UNKNOWN:
            group_at[index] = groups.get(part.row)
    runs = [list(run) for _, run in itertools.groupby(group_at, key=group_at.__getitem__)]
    for run in runs:
        group = group_at[run[0]]
        if group is None:
            continue
        first = 0 if run is runs[0] else run[0]
        stop = len(parts) if run is runs[-1] else run[-1] + 1
        yield _span_of(path, parts[first:stop], group)


def _span_of(path: Path, parts: list[Span], group: int) -> LabelledSpan:
    """Joins consecutive parts of a video into one span, sorting them by what is known of each."""
    actions = []
    for part in parts:
        if part.row and part.state is State.ACTION:
            start, end = part.interval
            actions.append(Action(start, end, part.row.verb, part.row.object))
    return LabelledSpan(
        path=path,
        start=parts[0].interval.start,
        end=parts[-1].interval.end,
        actions=actions,
        group=group,
        idle=[part.interval for part in parts if part.state is State.IDLE],
        unknown=[part.interval for part in parts if part.state is State.UNKNOWN],
    )
