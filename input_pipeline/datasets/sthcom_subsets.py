"""The two controlled subsets of Sth-com that the paper's Figure 2 is measured on."""

import dataclasses
import itertools
import logging
from collections.abc import Sequence

from input_pipeline.clips import SPLITS, Clip
from input_pipeline.datasets import diagonal, fixed_splits
from input_pipeline.errors import UserError, bulleted
from input_pipeline.labels import Labels
from input_pipeline.splits.holding_out import Pair, hash_fraction

# The first four of each, in this order, make the diagonal.
_VERBS = (
    "Moving [something] down",
    "Moving [something] up",
    "Pushing [something] from left to right",
    "Pushing [something] from right to left",
    "Moving [something] and [something] away from each other",
    "Moving [something] and [something] closer to each other",
    "Moving [something] away from [something]",
    "Moving [something] closer to [something]",
    "Pushing [something] so that it falls off the table",
    "Pushing [something] so that it slightly moves",
)
_OBJECTS = "book", "remote", "glass", "bottle", "ball", "battery", "coin", "knife", "paper", "spoon"
_CLIPS_PER_VAL_CLIP = 10

log = logging.getLogger(__name__)


def _balanced(labels: Labels) -> Labels:
    """Keeps 10 × 10 pairs. Test stays test; val takes a tenth of what the paper trains on."""
    clips = []
    for group in _clips_by_pair(labels, len(_VERBS)).values():
        rest = [clip for clip in group if clip.split != "test"]
        val = len(rest) // _CLIPS_PER_VAL_CLIP
        clips += _assign_splits(rest, {"train": len(rest) - val, "val": val, "test": 0})
        clips += [clip for clip in group if clip.split == "test"]
    return Labels(labels.path, tuple(clips))


def _diagonal(labels: Labels) -> Labels:
    """Keeps 4 × 4 pairs, and trains on the diagonal. A pair with too few clips shares them out."""
    clips = []
    short = []
    for (verb, object_), group in _clips_by_pair(labels, diagonal.NAMES).items():
        counts = diagonal.clip_counts(is_seen=_VERBS.index(verb) == _OBJECTS.index(object_))
        needed = counts["train"] + counts["test"]
        if len(group) < needed:
            short.append(f"{verb} · {object_}: {len(group)} of {needed}")
            val = len(group) // _CLIPS_PER_VAL_CLIP
            test = (len(group) - val) * counts["test"] // needed
            counts = {"train": len(group) - val - test, "val": val, "test": test}
        clips += _assign_splits(group, counts)
    if short:
        log.warning("These pairs have fewer clips than in the paper:%s", bulleted(short))
    subset = Labels(labels.path, tuple(clips))
    fixed_splits.require_seen_and_unseen(subset)
    return subset


def _clips_by_pair(labels: Labels, names: int) -> dict[Pair, list[Clip]]:
    """Groups the clips of the first `names` verbs and objects by pair, in a fixed random order."""
    labels.require_splits(*SPLITS)
    pairs = itertools.product(_VERBS[:names], _OBJECTS[:names])
    groups: dict[Pair, list[Clip]] = {pair: [] for pair in pairs}
    chosen = {clip.id: clip for clip in labels.clips if (clip.verb, clip.object) in groups}
    if not chosen:
        raise UserError(
            f"{labels.path} has none of the pairs of data.subset, such as "
            f"{_VERBS[0]} · {_OBJECTS[0]}. Are these Sth-com's splits?"
        )
    for clip in sorted(chosen.values(), key=lambda clip: hash_fraction(clip.id)):
        groups[clip.verb, clip.object].append(clip)
    return groups


def _assign_splits(clips: Sequence[Clip], counts: dict[str, int]) -> list[Clip]:
    """Gives each split its count of the clips. Val comes last, so that it alone goes short."""
    splits = [split for split in ("train", "test", "val") for _ in range(counts[split])]
    return [dataclasses.replace(c, split=split) for c, split in zip(clips, splits, strict=False)]


SUBSETS = {"balanced": _balanced, "diagonal": _diagonal}
