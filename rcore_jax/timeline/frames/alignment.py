"""Labelled recordings as paths through a hidden Markov model: which chain each step belongs to.

A chain is the row of states for one pair of a verb and an object. Labels have times, so the
alignment needs no search.
"""

import collections
import itertools
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from input_pipeline.labels.vocabulary import Vocabulary
from rcore_jax.timeline.frames.examples import GAP, IDLE, UNKNOWN, Example, runs
from rcore_jax.timeline.frames.viterbi import Visit

# How often a pair must follow a certain other one, to get a chain of its own for that context.
_LEAST_IN_CONTEXT = 5

# The indices of a verb and an object.
Pair = tuple[int, int]
_Context = Pair | Literal["start", "anywhere"]


class Alignment(NamedTuple):
    """Each example's visits to chains, in steps from its span's start. Unknown steps are in none.

    Attributes:
        chain_pairs: Each chain's verb and object.
        is_decoy: Marks the chains of idle footage that looks like an action.
        paths: The visits.
    """

    chain_pairs: Int[np.ndarray, "K 2"]
    is_decoy: Bool[np.ndarray, " K"]
    paths: list[list[Visit]]

    def bigrams(self) -> Int[np.ndarray, "N 2"]:
        """Returns each visit's chain beside the next one's, unless unknown footage parts them."""
        bigrams = []
        for path in self.paths:
            for before, after in itertools.pairwise(path):
                if after.start - before.stop <= 1:
                    bigrams.append((before.chain, after.chain))
        return np.array(bigrams, np.int64).reshape(-1, 2)


class _Chain(NamedTuple):
    """A pair in a context: after a certain pair, at the start of a span, or anywhere.

    A decoy is a chain of idle time that `resembles` a certain pair.
    """

    pair: Pair
    context: _Context
    resembles: Pair | None = None


def align(examples: Sequence[Example], names: Vocabulary) -> Alignment:
    """Gives each action, false alarm and pause a chain. Chains are numbered as they first occur.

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
            chain = in_context if is_common else in_context._replace(context="anywhere")
            path.append(Visit(start, stop, numbers.setdefault(chain, len(numbers))))
        paths.append(path)
    return Alignment(
        chain_pairs=np.array([chain.pair for chain in numbers]),
        is_decoy=np.array([chain.resembles is not None for chain in numbers]),
        paths=paths,
    )


def _segments_in_context(example: Example, names: Vocabulary) -> Iterator[tuple[int, int, _Chain]]:
    """Yields the start and stop of each action, false alarm and pause, with its chain."""
    marks = example.marks()
    marks[marks == IDLE] = GAP
    actions = example.span.actions + list(example.false_alarms)
    idle_pair = len(names.verbs), len(names.objects)
    context: _Context = "start"
    for start, stop in runs(marks):
        mark = marks[start]
        # A single step between two labels comes from loose edges or rounding, and is no pause.
        if mark in (GAP, UNKNOWN) and stop - start == 1 and len(marks) > 1:
            continue
        if mark == UNKNOWN:
            context = "anywhere"
            continue
        chain = _Chain(idle_pair, context)
        if mark != GAP:
            action = actions[mark]
            pair = names.verbs.index(action.verb), names.objects.index(action.object)
            is_false_alarm = mark >= len(example.span.actions)
            chain = _Chain(idle_pair, "anywhere", pair) if is_false_alarm else _Chain(pair, context)
        yield start, stop, chain
        context = chain.pair
