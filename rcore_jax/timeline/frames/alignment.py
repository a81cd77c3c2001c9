"""Labelled recordings as paths through a hidden Markov model: which chain each step belongs to.

A chain is the row of states for one pair of a verb and an object. Labels have times, so the
alignment needs no search.
"""

import collections
import itertools
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
from jaxtyping import Int

from input_pipeline.labels.vocabulary import Vocabulary
from rcore_jax.timeline.frames.features import STEP_SECONDS, FrameFeatures
from rcore_jax.timeline.frames.viterbi import Visit
from rcore_jax.timeline.labelled_spans import LabelledSpan

# How often a pair must follow a certain other one, to get a chain of its own for that context.
_LEAST_IN_CONTEXT = 5
_NO_ACTION = -1

# The indices of a verb and an object.
Pair = tuple[int, int]


class Example(NamedTuple):
    """A labelled span, with the features of its whole video."""

    span: LabelledSpan
    features: FrameFeatures

    @property
    def steps(self) -> slice:
        """The video's steps that the span covers, of which there is at least one."""
        step_count = self.features.step_count
        first = min(round(self.span.start / STEP_SECONDS), step_count - 1)
        stop = min(round(self.span.end / STEP_SECONDS), step_count)
        return slice(first, max(stop, first + 1))


class Alignment(NamedTuple):
    """Each chain's pair, and each example's visits to chains, in steps from its span's start."""

    chain_pairs: Int[np.ndarray, "K 2"]
    paths: list[list[Visit]]


class _Chain(NamedTuple):
    """A pair in a context: after a certain pair, at the start of a span, or anywhere."""

    pair: Pair
    context: Pair | Literal["start", "anywhere"]


def align(examples: Sequence[Example], names: Vocabulary) -> Alignment:
    """Gives each action and each idle gap a chain. Chains are numbered as they first occur.

    A pair has one chain for each context in which it is common, and one for all other contexts.
    """
    segmentations = [list(_segments_in_context(example, names)) for example in examples]
    counts = collections.Counter(
        chain for segmentation in segmentations for _, _, chain in segmentation
    )
    numbers: dict[_Chain, int] = {}
    paths = []
    for segmentation in segmentations:
        path = []
        for start, stop, in_context in segmentation:
            is_common = counts[in_context] >= _LEAST_IN_CONTEXT
            chain = in_context if is_common else _Chain(in_context.pair, "anywhere")
            path.append(Visit(start, stop, numbers.setdefault(chain, len(numbers))))
        paths.append(path)
    return Alignment(np.array([chain.pair for chain in numbers]), paths)


def _segments_in_context(example: Example, names: Vocabulary) -> Iterator[tuple[int, int, _Chain]]:
    """Yields the start and stop of each action and idle gap, with its pair and the one before."""
    action_at = _action_at_each_step(example)
    changes = np.flatnonzero(np.diff(action_at)) + 1
    edges = np.concatenate([[0], changes, [len(action_at)]]).tolist()
    idle_pair = len(names.verbs), len(names.objects)
    context: Pair | Literal["start"] = "start"
    for start, stop in itertools.pairwise(edges):
        if action_at[start] != _NO_ACTION:
            action = example.span.actions[action_at[start]]
            pair = names.verbs.index(action.verb), names.objects.index(action.object)
        elif stop - start > 1 or len(action_at) == 1:
            pair = idle_pair
        else:
            # A gap of one step comes from loose labelling or rounding, and is no pause.
            continue
        yield start, stop, _Chain(pair, context)
        context = pair


def _action_at_each_step(example: Example) -> Int[np.ndarray, " steps"]:
    """Returns the index of the span's action at each of its steps. A later action wins."""
    steps = example.steps
    action_at = np.full(steps.stop - steps.start, _NO_ACTION)
    for index, action in enumerate(example.span.actions):
        start = max(round(action.start / STEP_SECONDS) - steps.start, 0)
        stop = max(round(action.end / STEP_SECONDS) - steps.start, 0)
        action_at[start:stop] = index
    return action_at
