"""A seeded compositional split: some pairs never train, though their verbs and objects do."""

import collections
import dataclasses
import random
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from scipy.cluster.hierarchy import DisjointSet

from input_pipeline import label_files, tables
from input_pipeline.clips import Clip, shared_footage
from input_pipeline.errors import UserError, bulleted
from input_pipeline.label_files import clean_name
from input_pipeline.labels import Labels, read_labels

Pair = tuple[str, str]
_EVALUATION_SPLITS = "test", "val"


@dataclasses.dataclass(eq=False)
class _Group:
    """Clips that must stay on one side: a recording, or rows that show the same footage."""

    pairs: collections.Counter[Pair] = dataclasses.field(default_factory=collections.Counter)
    split: str = "train"


class _Partition:
    """Starts with every group in train, and keeps count as groups leave it."""

    def __init__(self, groups: Sequence[_Group]) -> None:
        self.counts: dict[str, collections.Counter[Pair]] = collections.defaultdict(
            collections.Counter
        )
        self.sizes: collections.Counter[str] = collections.Counter()
        self.trained_names: collections.Counter[str] = collections.Counter()
        self.groups_of: dict[Pair, list[_Group]] = collections.defaultdict(list)
        for group in groups:
            self.counts["train"].update(group.pairs)
            self.trained_names.update(_name_counts([group]))
            for pair in group.pairs:
                self.groups_of[pair].append(group)
        self.all_names = self.trained_names.copy()

    def training_groups(self, pair: Pair) -> list[_Group]:
        return [group for group in self.groups_of[pair] if group.split == "train"]

    def starved_by(self, pair: Pair, keep: float = 0.0) -> list[str]:
        """The names left with no more than this share of their clips if the pair is held out."""
        leaving = _name_counts(self.training_groups(pair))
        return [
            name
            for name, count in leaving.items()
            if self.trained_names[name] - count <= keep * self.all_names[name]
        ]

    def hold_out(self, pair: Pair) -> None:
        for group in self.training_groups(pair):
            sides = _EVALUATION_SPLITS
            self.move(group, min(sides, key=lambda s: (self.counts[s][pair], self.sizes[s])))

    def move(self, group: _Group, split: str) -> None:
        group.split = split
        self.counts["train"].subtract(group.pairs)
        self.counts[split].update(group.pairs)
        self.sizes[split] += group.pairs.total()
        self.trained_names.subtract(_name_counts([group]))


def split_table(
    source: Path,
    out: Path,
    *,
    seed: int,
    hold_out: Iterable[Sequence[str]],
    unseen_share: float,
    seen_share: float,
) -> Labels:
    """Writes the same cells, with a `split` column added or replaced."""
    table = label_files.read_csv_table(source)
    column = table.columns.pop("split", len(table.header))
    clips = Labels(source, tuple(label_files.clips_from_table(source, table, source.parent))).clips
    named = [(clean_name(verb), clean_name(object_)) for verb, object_ in hold_out]
    splits = split_clips(
        clips, seed=seed, hold_out=named, unseen_share=unseen_share, seen_share=seen_share
    )
    rows = zip([table.header, *(row.cells for row in table.rows)], ["split", *splits], strict=True)
    out.parent.mkdir(parents=True, exist_ok=True)
    tables.write_table(
        out,
        ([*cells[:column], split, *cells[column + 1 :]] for cells, split in rows),
        table.delimiter,
    )
    return read_labels(out)


def split_clips(
    clips: Sequence[Clip],
    *,
    seed: int,
    hold_out: Collection[Pair],
    unseen_share: float,
    seen_share: float,
) -> list[str]:
    """Each clip's split. The shares are of all clips, and are aims for val and test together."""
    rng, group_of_clip = random.Random(seed), _groups(clips)
    groups = list(dict.fromkeys(group_of_clip))
    rng.shuffle(groups)
    partition = _Partition(groups)
    for pair in hold_out:
        _hold_out_named(partition, pair)
    _hold_out_at_random(partition, unseen_share * len(clips), rng)
    _add_seen_clips(partition, groups, seen_share * len(clips) / 2)
    if not partition.sizes["val"]:
        raise UserError(
            "There are too few clips or recordings to fill val as well as train and test: all "
            "that are left are needed to train their pairs."
        )
    return [group.split for group in group_of_clip]


def _groups(clips: Sequence[Clip]) -> list[_Group]:
    """Joins the clips that share a recording, an id or their footage, however indirectly."""
    joined, first_with = DisjointSet(range(len(clips))), dict[object, int]()
    for index, (clip, footage) in enumerate(zip(clips, shared_footage(clips), strict=True)):
        for key in footage, ("id", clip.id), ("recording", clip.recording or index):
            joined.merge(index, first_with.setdefault(key, index))
    groups: dict[int, _Group] = collections.defaultdict(_Group)
    for index, clip in enumerate(clips):
        groups[joined[index]].pairs[clip.verb, clip.object] += 1
    return [groups[joined[index]] for index in range(len(clips))]


def _name_counts(groups: Iterable[_Group]) -> collections.Counter[str]:
    names: collections.Counter[str] = collections.Counter()
    for group in groups:
        for (verb, object_), count in group.pairs.items():
            names.update({f"the verb {verb!r}": count, f"the object {object_!r}": count})
    return names


def _hold_out_named(partition: _Partition, pair: Pair) -> None:
    if pair not in partition.groups_of:
        raise UserError(f"No clip has the verb {pair[0]!r} and the object {pair[1]!r}.")
    if partition.starved_by(pair):
        raise UserError(f"Cannot hold out {_obstacle(partition, pair)}")
    partition.hold_out(pair)


def _hold_out_at_random(partition: _Partition, aim: float, rng: random.Random) -> None:
    pairs = sorted(partition.groups_of)
    rng.shuffle(pairs)
    # A pair with one group can be in val or in test, but not in both, so it comes last.
    pairs.sort(key=lambda pair: len(partition.groups_of[pair]) < 2)

    def cost(pair: Pair) -> int:
        return sum(group.pairs.total() for group in partition.training_groups(pair))

    for pair in pairs:
        if partition.sizes.total() + cost(pair) <= aim and not partition.starved_by(
            pair, keep=1 / 3
        ):
            partition.hold_out(pair)
    if partition.sizes.total():
        return
    # Holding out more pairs only ever trains less, so if no single pair can go, no split exists.
    possible = [pair for pair in pairs if not partition.starved_by(pair)]
    if not possible:
        raise UserError(
            "No compositional split exists: whichever pair is held out, some verb or object is "
            "never trained. Add clips that show the same verbs with other objects."
            + bulleted(_obstacle(partition, pair) for pair in sorted(pairs))
        )
    partition.hold_out(
        min(possible, key=lambda pair: (len(partition.groups_of[pair]) < 2, cost(pair)))
    )


def _add_seen_clips(partition: _Partition, groups: Sequence[_Group], aim: float) -> None:
    trained = partition.counts["train"]
    added = {
        split: sum(count for pair, count in partition.counts[split].items() if trained[pair])
        for split in reversed(_EVALUATION_SPLITS)
    }
    for group in groups:
        split = min(added, key=added.__getitem__)
        stays_seen = all(trained[pair] > count for pair, count in group.pairs.items())
        fits = added[split] + group.pairs.total() / 2 <= aim or not added[split]
        if group.split == "train" and stays_seen and fits:
            partition.move(group, split)
            added[split] += group.pairs.total()


def _obstacle(partition: _Partition, pair: Pair) -> str:
    names = " or ".join(partition.starved_by(pair))
    shared = any(len(group.pairs) > 1 for group in partition.training_groups(pair))
    reason = "without the recordings that show it, " if shared else ""
    return f"{pair!r}: {reason}no training clip would have {names}."
