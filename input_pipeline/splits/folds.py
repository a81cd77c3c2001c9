"""Crossed folds: each trains without one group of pairs and one group of recordings.

A fold is tested on its group of recordings alone, so its seen and its unseen clips are both new
footage.
"""

import collections
import dataclasses
import itertools
import math
import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Int

from input_pipeline.clips import Clip, named_recordings
from input_pipeline.errors import UserError, bulleted
from input_pipeline.labels import Labels
from input_pipeline.splits.holding_out import Name, Pair, TrainingPairs, names_of, pair_of
from input_pipeline.splits.recordings import recording_groups


class FoldMasks(NamedTuple):
    """Which clips a fold trains on, and which it tests. Some are in neither."""

    train: Bool[np.ndarray, " N"]
    test: Bool[np.ndarray, " N"]

    def applied_to(self, labels: Labels) -> Labels:
        """Returns the same clips, with the split `train`, `test` or none."""
        clips = []
        for index, clip in enumerate(named_recordings(labels.clips)):
            split = None
            if self.train[index]:
                split = "train"
            elif self.test[index]:
                split = "test"
            clips.append(dataclasses.replace(clip, split=split))
        return dataclasses.replace(labels, clips=tuple(clips))


@dataclasses.dataclass(frozen=True)
class CrossedFolds:
    """Each clip's pair and group of recordings, the groups of pairs, and what to warn of."""

    pairs: Sequence[Pair]
    recording_group: Int[np.ndarray, " N"]
    pair_groups: Sequence[Sequence[Pair]]
    cautions: Sequence[str]

    @classmethod
    def deal(cls, clips: Sequence[Clip], count: int = 5, seed: int = 0) -> Self:
        """Deals the recordings to `count` groups, and the pairs too, or to fewer if they are few.

        Splits are ignored. A pair is in no group if its verb or its object has no other pair.
        """
        if count < 2:
            raise UserError(f"Cross-validation needs 2 folds or more, not {count}.")
        recordings, is_one_recording = recording_groups(clips)
        found = len(set(recordings))
        if found == 1:
            raise UserError(
                "The labels cannot be cross-validated: they have no two clips with separate ids "
                "and footage, to train on one and test the other. Are start and end times missing?"
            )
        pairs = [pair_of(clip) for clip in clips]
        rng = random.Random(seed)
        dealt = _deal_recordings(recordings, pairs, min(count, found), rng)
        pair_groups, left_over = _deal_pairs(pairs, count, rng)
        cautions = []
        if is_one_recording:
            cautions.append(
                "All clips are of one recording, so the folds divide it. Accuracy on another "
                "recording will be lower than the figures say."
            )
        elif found < count:
            cautions.append(f"There are only {found} separate recordings to hold out in turn.")
        if left_over:
            cautions.append(
                f"With {count} folds, some pairs are never held out. Use 3 or more:"
                + bulleted(map(" · ".join, left_over))
            )
        _, consecutive_groups = np.unique(dealt, return_inverse=True)
        return cls(pairs, consecutive_groups, pair_groups, cautions)

    def by_recording(self) -> list[FoldMasks]:
        """Returns plain folds, which hold out no pair: what a model meets on a new recording."""
        tests = (self.recording_group == group for group in np.unique(self.recording_group))
        return [FoldMasks(~test, test) for test in tests]

    def rounds(self) -> Iterator[list[FoldMasks]]:
        """A round has a fold for each group of recordings, and the first tests every clip once.

        Over all rounds, each group of recordings meets each group of pairs.
        """
        groups = self.pair_groups or [()]
        for turn in range(len(groups)):
            folds = []
            for number, plain in enumerate(self.by_recording()):
                held_out = groups[(number + turn) % len(groups)]
                fold = self._without(held_out, plain, is_first=turn == 0)
                if fold.test.any():
                    folds.append(fold)
            yield folds

    def _without(self, group: Sequence[Pair], fold: FoldMasks, is_first: bool) -> FoldMasks:
        """Takes a group of pairs out of a plain fold's training, as far as their names stay in it.

        `is_first` says whether this fold is of the first round.
        """
        training = TrainingPairs(itertools.compress(self.pairs, fold.train))
        # A pair that only the tested recordings show is unseen in every round, but counts once.
        is_tested = np.array([is_first or training.clips[pair] > 0 for pair in self.pairs])
        for pair in group:
            if training.can_hold_out(pair):
                training.hold_out(pair)
        is_trained = np.array([training.clips[pair] > 0 for pair in self.pairs])
        return FoldMasks(fold.train & is_trained, fold.test & is_tested)


def _deal_recordings(
    groups: Sequence[int], pairs: Sequence[Pair], count: int, rng: random.Random
) -> list[int]:
    """Returns which of `count` folds tests each clip, given the clips' recordings and pairs.

    The recordings are dealt from the largest down, so that the folds get like sizes, and like
    shares of each pair.
    """
    pairs_of: dict[int, collections.Counter[Pair]] = collections.defaultdict(collections.Counter)
    for group, pair in zip(groups, pairs, strict=True):
        pairs_of[group][pair] += 1
    order = list(pairs_of)
    rng.shuffle(order)
    order.sort(key=lambda group: -pairs_of[group].total())

    totals = collections.Counter(pairs)
    fair_size = math.ceil(len(pairs) / count)
    dealt = [collections.Counter[Pair]() for _ in range(count)]
    sizes = [0] * count
    fold_of_group = {}
    for group in order:
        own = pairs_of[group]
        costs = {}
        for fold in range(count):
            overflow = max(sizes[fold] + own.total() - fair_size, 0)
            # How much of these clips' pairs the fold has already.
            repetition = sum(n * dealt[fold][pair] / totals[pair] for pair, n in own.items())
            costs[fold] = overflow, repetition, sizes[fold]
        best = min(costs, key=costs.__getitem__)
        fold_of_group[group] = best
        dealt[best].update(own)
        sizes[best] += own.total()
    return [fold_of_group[group] for group in groups]


def _deal_pairs(
    pairs: Sequence[Pair], count: int, rng: random.Random
) -> tuple[list[list[Pair]], list[Pair]]:
    """Deals the clips' pairs to at most `count` groups, each of which can be held out as a whole.

    The pairs of one verb, or of one object, go to different groups where they can. Returns the
    groups, and the pairs that fit none. From three groups up every pair fits, since each of its two
    names bars one group at most.
    """
    order = TrainingPairs(pairs).that_can_be_held_out()
    rng.shuffle(order)
    count = min(count, len(order))
    totals = collections.Counter(pairs)
    groups: list[list[Pair]] = [[] for _ in range(count)]
    training_without = [TrainingPairs(pairs) for _ in range(count)]
    names_held = [collections.Counter[Name]() for _ in range(count)]
    sizes = [0] * count
    left_over = []
    for pair in order:
        costs = {}
        for group in range(count):
            if training_without[group].can_hold_out(pair):
                shared_names = sum(names_held[group][name] for name in names_of(pair))
                costs[group] = shared_names, sizes[group]
        if not costs:
            left_over.append(pair)
            continue
        best = min(costs, key=costs.__getitem__)
        groups[best].append(pair)
        training_without[best].hold_out(pair)
        names_held[best].update(names_of(pair))
        sizes[best] += totals[pair]
    return [group for group in groups if group], left_over
