"""Classifies overlapping windows of a stream of pictures, each of which is encoded only once."""

import dataclasses
import itertools
from collections.abc import Iterable, Sequence
from typing import Protocol, Self

import jax
import numpy as np
from jaxtyping import Bool, Float, Int, PyTree, UInt8

from rcore_jax.inference.idle import ACTION_THRESHOLD


@dataclasses.dataclass(frozen=True)
class Answers:
    """Each window's best pair, its probability, and a score from 0 to 1 that it is an action."""

    pair: Int[np.ndarray, " W"]
    probability: Float[np.ndarray, " W"]
    action_score: Float[np.ndarray, " W"]

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        if not parts:
            return cls(np.zeros(0, int), np.zeros(0), np.zeros(0))
        return cls(
            pair=np.concatenate([part.pair for part in parts]),
            probability=np.concatenate([part.probability for part in parts]),
            action_score=np.concatenate([part.action_score for part in parts]),
        )

    @property
    def is_action(self) -> Bool[np.ndarray, " W"]:
        return self.action_score >= ACTION_THRESHOLD


class WindowScorer(Protocol):
    """A classifier of clips in two stages, of which the first is shared by overlapping windows."""

    @property
    def pictures_at_once(self) -> int:
        """The most pictures that `encode` takes."""

    @property
    def windows_at_once(self) -> int:
        """The most windows that `classify` takes."""

    def frame_indices(self, length: int) -> Int[np.ndarray, " T"]:
        """Returns which pictures the classifier takes of a window of this length."""

    def encode(self, pictures: UInt8[np.ndarray, "N H W 3"]) -> PyTree:
        """Does the work on each picture that needs no other. Returns arrays with N rows."""

    def classify(self, windows: PyTree) -> Answers:
        """Takes what `encode` gave, gathered into arrays `[W, T, ...]`."""


def scan(
    pictures: Iterable[UInt8[np.ndarray, "H W 3"]],
    spans: Int[np.ndarray, "W 2"],
    scorer: WindowScorer,
) -> Answers:
    """Classifies each window as soon as its last picture has come, in constant memory.

    `spans` are the windows' starts and stops among the pictures, in the order of their stops.
    """
    longest = int(np.diff(spans).max(initial=0))
    recent = _RingBuffer(longest + scorer.pictures_at_once)
    remaining = iter(pictures)
    waiting = spans
    answers = []
    while len(waiting):
        batch = list(itertools.islice(remaining, scorer.pictures_at_once))
        if not batch:
            break
        recent.extend(scorer.encode(np.stack(batch)))
        ready_count = waiting[:, 1].searchsorted(recent.count, "right")
        ready, waiting = np.split(waiting, [ready_count])
        for first in range(0, len(ready), scorer.windows_at_once):
            group = ready[first : first + scorer.windows_at_once].tolist()
            indices = [start + scorer.frame_indices(stop - start) for start, stop in group]
            answers.append(scorer.classify(recent.take(np.array(indices))))
    return Answers.concatenate(answers)


class _RingBuffer:
    """Keeps the last `size` rows of a stream of arrays. `count` is how many rows have come."""

    def __init__(self, size: int) -> None:
        self.count = 0
        self._size = size
        self._arrays: PyTree = None

    def extend(self, arrays: PyTree) -> None:
        """Appends the rows of each array in a tree, over the oldest rows."""
        if self._arrays is None:
            self._arrays = jax.tree.map(self._blank_like, arrays)
        new = jax.tree.leaves(arrays)
        row_count = len(new[0])
        places = (self.count + np.arange(row_count)) % self._size
        for kept, rows in zip(jax.tree.leaves(self._arrays), new, strict=True):
            kept[places] = rows
        self.count += row_count

    def take(self, indices: Int[np.ndarray, "*shape"]) -> PyTree:
        """Returns the rows at these places in the whole stream, which must still be held."""
        return jax.tree.map(lambda kept: kept[indices % self._size], self._arrays)

    def _blank_like(self, rows: np.ndarray) -> np.ndarray:
        return np.zeros((self._size, *rows.shape[1:]), rows.dtype)
