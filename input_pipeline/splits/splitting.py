"""A seeded compositional split: some pairs never train, though their verbs and objects do."""

import collections
import dataclasses
import logging
import random
import statistics
from collections.abc import Collection, Iterable, Mapping, Sequence

from input_pipeline.clips import Clip, recording_names
from input_pipeline.errors import UserError, bulleted
from input_pipeline.splits.holding_out import Pair, TrainingPairs, clip_groups, pair_of

DEFAULT_SHARE = 0.2
_EVALUATION_SPLITS = "test", "val"

log = logging.getLogger(__name__)


@dataclasses.dataclass(eq=False)
class _Group:
    """Clips that must stay in one split. If `is_fixed`, an earlier split has decided which."""

    pairs: collections.Counter[Pair] = dataclasses.field(default_factory=collections.Counter)
    split: str = "train"
    is_fixed: bool = False


class _Partition:
    """Keeps count as groups leave train for `sides`, which are val, test or both."""

    def __init__(self, groups: Sequence[_Group], sides: Sequence[str]) -> None:
        self.sides = sides
        self.training = TrainingPairs(_pair_counts(groups))
        self.counts = {split: collections.Counter[Pair]() for split in _EVALUATION_SPLITS}
        self.sizes: collections.Counter[str] = collections.Counter()
        self.groups_of: dict[Pair, list[_Group]] = collections.defaultdict(list)
        for group in groups:
            for pair in group.pairs:
                self.groups_of[pair].append(group)
            if group.split != "train":
                self.move(group, group.split)

    def training_groups(self, pair: Pair) -> list[_Group]:
        """Returns the groups in train that show this pair."""
        return [group for group in self.groups_of[pair] if group.split == "train"]

    def obstacle(self, pair: Pair, keep: float = 0.0) -> str | None:
        """Says why the pair cannot be held out, or returns None if it can.

        Every verb and object must be left with more than the share `keep` of its training clips.
        """
        groups = self.training_groups(pair)
        if any(group.is_fixed for group in groups):
            return f"{pair!r}: rows that are already in train show it. Add --start_over."
        starved = self.training.starved_by(_pair_counts(groups), keep)
        if starved:
            names = " or ".join(f"the {kind} {name!r}" for kind, name in starved)
            shared = any(len(group.pairs) > 1 for group in groups)
            reason = "without the recordings that show it, " if shared else ""
            return f"{pair!r}: {reason}no training clip would have {names}."
        return None

    def hold_out(self, pair: Pair) -> None:
        """Moves each training group that shows the pair to the side with least of that pair."""
        for group in self.training_groups(pair):
            side = min(self.sides, key=lambda side: (self.counts[side][pair], self.sizes[side]))
            self.move(group, side)

    def move(self, group: _Group, split: str) -> None:
        """Takes a group out of train, into val or test."""
        group.split = split
        self.training.remove(group.pairs)
        self.counts[split].update(group.pairs)
        self.sizes[split] += group.pairs.total()

    def seen_clips(self, split: str) -> int:
        """Counts the clips of val or test whose pair is still trained."""
        return sum(count for pair, count in self.counts[split].items() if self.training.clips[pair])


def split_clips(
    clips: Sequence[Clip],
    *,
    seed: int,
    hold_out: Collection[Pair] = (),
    unseen_share: float | None = None,
    seen_share: float | None = None,
) -> list[str]:
    """Returns `train`, `val` or `test` for each clip. A clip that has a split keeps it.

    Args:
        clips: If some are in train and some in val or test, they are an earlier split, which the
            others extend. Its held-out pairs stay held out.
        seed: Decides the draws, with the clips and their order.
        hold_out: Pairs to keep out of train.
        unseen_share: Of all clips, the aim for those of held-out pairs. By default a fifth, and no
            further pairs if some are named or were held out before.
        seen_share: Of all clips, the aim for those of trained pairs in val and test together. By
            default a fifth, or what it was in the earlier split.
    """
    kept = [clip for clip in clips if clip.split]
    trained = {pair_of(clip) for clip in kept if clip.split == "train"}
    evaluated = [clip for clip in kept if clip.split != "train"] if trained else []
    held_before = sorted({pair_of(clip) for clip in evaluated} - trained)
    sides = [split for split in _EVALUATION_SPLITS if any(c.split == split for c in evaluated)]

    rng = random.Random(seed)
    group_of_clip = _groups(clips, set(held_before) | set(hold_out))
    groups = list(dict.fromkeys(group_of_clip))
    rng.shuffle(groups)
    partition = _Partition(groups, sides or _EVALUATION_SPLITS)
    for pair in held_before:
        partition.hold_out(pair)
    for pair in hold_out:
        _hold_out_named(partition, pair)
    if len(kept) == len(clips):
        return [group.split for group in group_of_clip]

    if unseen_share is None:
        unseen_share = 0.0 if hold_out or held_before else DEFAULT_SHARE
    kept_seen = collections.Counter(c.split for c in evaluated if pair_of(c) in trained)
    if any(clip.object for clip in clips):
        # If recordings were only inferred from shared files, having no unseen pair is no error.
        are_recordings_given = recording_names(clips) == [clip.recording for clip in clips]
        is_needed = unseen_share > 0 and are_recordings_given
        aim = unseen_share * len(clips) + kept_seen.total()
        _hold_out_at_random(partition, aim, rng, is_needed)
    if seen_share is None and evaluated:
        aims = {split: kept_seen[split] / len(kept) * len(clips) for split in partition.sides}
    else:
        share = DEFAULT_SHARE if seen_share is None else seen_share
        aims = dict.fromkeys(partition.sides, share * len(clips) / len(partition.sides))
    _add_seen_clips(partition, groups, aims)
    if not evaluated and not partition.sizes["val"]:
        raise UserError(
            "There are too few clips or recordings to fill val as well as train and test: all "
            "that are left are needed to train their pairs."
        )
    return [group.split for group in group_of_clip]


def _groups(clips: Sequence[Clip], held_out: Collection[Pair]) -> list[_Group]:
    """Returns each clip's group. New clips join their recording's split, unless held out of it."""
    numbers = clip_groups(clips)
    earlier_splits = collections.defaultdict(list)
    for clip, number in zip(clips, numbers, strict=True):
        if clip.split:
            earlier_splits[number].append(clip.split)
    # In a recording that is on several sides already, only a clip for train leaks nothing more.
    side_of = {}
    for number, splits in earlier_splits.items():
        side_of[number] = "train" if "train" in splits else statistics.mode(splits)

    groups: dict[tuple[int, str | None], _Group] = {}
    group_of_clip = []
    for clip, number in zip(clips, numbers, strict=True):
        split = clip.split or side_of.get(number)
        if not clip.split and split == "train" and pair_of(clip) in held_out:
            split = None
        group = groups.setdefault(
            (number, split), _Group(split=split or "train", is_fixed=bool(split))
        )
        group.pairs[pair_of(clip)] += 1
        group_of_clip.append(group)
    return group_of_clip


def _pair_counts(groups: Iterable[_Group]) -> collections.Counter[Pair]:
    """Counts each pair's clips in these groups."""
    pairs: collections.Counter[Pair] = collections.Counter()
    for group in groups:
        pairs.update(group.pairs)
    return pairs


def _hold_out_named(partition: _Partition, pair: Pair) -> None:
    """Holds out a pair that the user asked for, or says why it cannot be."""
    if pair not in partition.groups_of:
        verb, object_ = pair
        raise UserError(f"No clip has the verb {verb!r} and the object {object_!r}.")
    obstacle = partition.obstacle(pair)
    if obstacle:
        raise UserError(f"Cannot hold out {obstacle}")
    partition.hold_out(pair)


def _hold_out_at_random(
    partition: _Partition, aim: float, rng: random.Random, is_needed: bool
) -> None:
    """Holds out random pairs for as long as val and test stay within `aim` clips together.

    Each verb and object keeps over a third of its clips. If no pair fits, the cheapest possible one
    goes. If there is none, that is an error if `is_needed`, and otherwise a warning.
    """
    pairs = sorted(partition.groups_of)
    rng.shuffle(pairs)
    # A pair with one group can be in val or in test, but not in both, so it comes last.
    pairs.sort(key=lambda pair: len(partition.groups_of[pair]) < 2)

    def cost(pair: Pair) -> int:
        return sum(group.pairs.total() for group in partition.training_groups(pair))

    for pair in pairs:
        if partition.sizes.total() + cost(pair) <= aim and not partition.obstacle(pair, keep=1 / 3):
            partition.hold_out(pair)
    if partition.sizes.total():
        return
    # Holding out more pairs only ever trains less, so if no single pair can go, no split exists.
    possible = [pair for pair in pairs if not partition.obstacle(pair)]
    if possible:
        partition.hold_out(
            min(possible, key=lambda pair: (len(partition.groups_of[pair]) < 2, cost(pair)))
        )
    elif is_needed:
        raise UserError(
            "No compositional split exists: whichever pair is held out, some verb or object is "
            "never trained. Add clips that show the same verbs with other objects, or test on seen "
            "pairs alone, with --unseen_share=0."
            + bulleted(filter(None, map(partition.obstacle, sorted(pairs))))
        )
    else:
        log.warning("No pair can be held out, so val and test have only pairs that train.")


def _add_seen_clips(
    partition: _Partition, groups: Sequence[_Group], aims: Mapping[str, float]
) -> None:
    """Moves groups out of train until val and test each have about their aim of seen clips.

    A group goes only if all of its pairs keep a training clip, and so stay seen.
    """
    trained = partition.training.clips
    added = {split: partition.seen_clips(split) for split in reversed(partition.sides)}
    for group in groups:
        split = min(added, key=lambda split: added[split] - aims[split])
        stays_seen = all(trained[pair] > count for pair, count in group.pairs.items())
        # It fits if it brings the side nearer to its aim. A side with no seen clip takes any.
        fits = added[split] + group.pairs.total() / 2 <= aims[split] or not added[split]
        if group.split == "train" and not group.is_fixed and stays_seen and fits:
            partition.move(group, split)
            added[split] += group.pairs.total()
