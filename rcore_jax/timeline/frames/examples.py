"""A labelled span step by step, as the frame model learns from it."""

import collections
import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np
from jaxtyping import Bool, Int

from input_pipeline.labels.painting import Interval
from rcore_jax.timeline.frames import pace
from rcore_jax.timeline.frames.features import STEP_SECONDS, FrameFeatures
from rcore_jax.timeline.labelled_spans import LabelledSpan
from rcore_jax.timeline.segments import Action

# What `Example.marks` holds for a step that is in no action.
GAP = -1
IDLE = -2
UNKNOWN = -3
# Events among pauses are too few, and their edges too loose, to tell a pace. So it is used only if
# actions fill this share of the footage.
_CONTINUOUS = 0.8


@dataclasses.dataclass(frozen=True)
class Example:
    """A labelled span, with the features of its whole video.

    Attributes:
        false_alarms: What a model finds where a person said that nothing happens.
        pace: How many times their usual length its actions take.
    """

    span: LabelledSpan
    features: FrameFeatures
    false_alarms: Sequence[Action] = ()
    pace: float = 1.0

    @property
    def steps(self) -> range:
        """The video's steps that the span covers, of which there is at least one."""
        step_count = self.features.step_count
        first = min(round(self.span.start / STEP_SECONDS), step_count - 1)
        stop = min(round(self.span.end / STEP_SECONDS), step_count)
        return range(first, max(stop, first + 1))

    def marks(self) -> Int[np.ndarray, " steps"]:
        """Returns for each step `GAP`, `IDLE`, `UNKNOWN`, or the index of its action.

        The false alarms are numbered after the span's own actions.
        """
        marks = np.full(len(self.steps), GAP)
        for interval in self.span.unknown:
            marks[self.steps_in(interval)] = UNKNOWN
        for interval in self.span.idle:
            marks[self.steps_in(interval)] = IDLE
        for index, action in enumerate(self.span.actions + list(self.false_alarms)):
            marks[self.steps_in(action.interval)] = index
        return marks

    def steps_in(self, interval: Interval) -> slice:
        """Returns the steps of an interval of the video, counted from the span's first."""
        first = self.steps.start
        start = max(round(interval.start / STEP_SECONDS) - first, 0)
        stop = max(round(interval.end / STEP_SECONDS) - first, 0)
        return slice(start, stop)

    def interval_of(self, start: int, stop: int) -> Interval:
        """Returns the seconds in the video that these steps cover, as `steps_in` counts them."""
        first = self.steps.start
        return Interval((first + start) * STEP_SECONDS, (first + stop) * STEP_SECONDS)

    def without(self, is_left_out: Bool[np.ndarray, " steps"]) -> Self:
        """Returns the example with these steps of its gaps made unknown."""
        unknown = list(self.span.unknown)
        for start, stop in runs(is_left_out):
            if is_left_out[start]:
                unknown.append(self.interval_of(start, stop))
        return dataclasses.replace(self, span=dataclasses.replace(self.span, unknown=unknown))


def is_continuous(examples: Sequence[Example]) -> bool:
    """Whether the examples show work with hardly a pause, so that each has a pace."""
    spans = [example.span for example in examples if example.span.actions]
    of_actions = sum(action.seconds for span in spans for action in span.actions)
    return of_actions > _CONTINUOUS * sum(span.known_seconds for span in spans)


def with_paces(examples: Sequence[Example]) -> list[Example]:
    """Gives each example the pace of its labelled actions."""
    lengths = collections.defaultdict(list)
    for example in examples:
        for action in example.span.actions:
            lengths[action.pair].append(action.seconds)
    usual = {pair: float(np.mean(seconds)) for pair, seconds in lengths.items()}
    paced = []
    for example in examples:
        taken = [action.seconds for action in example.span.actions]
        expected = [usual[action.pair] for action in example.span.actions]
        paced.append(dataclasses.replace(example, pace=pace.of_lengths(taken, expected)))
    return paced


def runs(values: np.ndarray) -> Iterator[tuple[int, int]]:
    """Yields the start and the stop of each run of equal values."""
    changes = np.flatnonzero(values[1:] != values[:-1]) + 1
    return itertools.pairwise(np.concatenate([[0], changes, [len(values)]]).tolist())
