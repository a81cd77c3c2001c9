"""The audit: what the labels alone foretell of the object shortcut, before any training."""

import collections
import dataclasses
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool, Int

from input_pipeline.clips import SPLITS, Clip, recording_names, shared_footage
from input_pipeline.labels import Labels
from input_pipeline.labels.copies import copies_across_splits
from input_pipeline.labels.vocabulary import Vocabulary
from rcore_jax.evaluation.outcomes import percent
from rcore_jax.evaluation.scarce_pairs import scarce_pairs
from rcore_jax.evaluation.support import support

FORMAT_VERSION = 1
# An object gives a verb away if it has it in over this percent of its clips, and in so many.
GIVEAWAY_SHARE = 50
GIVEAWAY_CLIPS = 5
LOW_SUPPORT_CLIPS = 20
_MOST_MISSING = 200


def audit(labels: Labels) -> dict[str, Any]:
    """Returns the JSON of `rcore audit`. A table with no split is audited as if it were train."""
    is_split = any(clip.split for clip in labels.clips)
    if not is_split:
        as_train = tuple(dataclasses.replace(clip, split="train") for clip in labels.clips)
        labels = Labels(labels.path, as_train)
    labels.require_splits("train")
    vocabulary = labels.vocabulary
    verbs, objects = vocabulary.shape
    is_unseen = ~vocabulary.seen.ravel()
    held_out = _held_out_pairs(labels)
    return {
        "format_version": FORMAT_VERSION,
        "is_split": is_split,
        "has_objects": vocabulary.has_objects,
        "verbs": verbs,
        "objects": objects,
        "clips": {split: len(labels.split(split)) for split in SPLITS},
        "unseen_clips": {
            split: int(is_unseen[labels.pair_indices(split)].sum()) for split in ("val", "test")
        },
        "seen_pairs": int(vocabulary.seen.sum()),
        "unseen_pairs": len(held_out),
        "coverage": percent(vocabulary.seen.ravel()),
        "skew": _skew(vocabulary.train_counts[vocabulary.seen]),
        "frequent_thresholds": {
            "object_given_verb": vocabulary.threshold(vocabulary.object_given_verb),
            "verb_given_object": vocabulary.threshold(vocabulary.verb_given_object),
            "count": vocabulary.threshold(vocabulary.train_counts),
        },
        "frequent_pairs": {
            "by_conditionals": _described(vocabulary, vocabulary.frequent_by_conditionals),
            "by_count": _described(vocabulary, vocabulary.frequent_by_count),
        },
        "giveaway_objects": _giveaways(vocabulary),
        "verb_from_object": _verb_from_object(labels),
        "bottleneck": _bottleneck(verbs, objects),
        "held_out_pairs": held_out,
        "missing_pairs": _missing_pairs(labels),
        "what_to_film": scarce_pairs(vocabulary),
        "leaks": _leaks(labels),
        "duplicate_ids": labels.duplicate_ids(),
    }


def _bottleneck(verbs: int, objects: int) -> str | None:
    """Returns the component with more names, where Li and Xiao found that unseen errors gather."""
    if verbs == objects:
        return None
    return "verb" if verbs > objects else "object"


def _skew(counts: Int[np.ndarray, " pairs"]) -> dict[str, float]:
    """Returns how unevenly the training clips fall on the seen pairs, given each pair's count."""
    ascending = np.sort(counts)
    pairs, clips = len(counts), counts.sum()
    # For n sorted counts, Gini's coefficient is Σ (2i − n − 1) xᵢ / (n Σ xᵢ), with i from 1.
    gini = (2 * np.arange(1, pairs + 1) - pairs - 1) @ ascending / (pairs * clips)
    top_tenth = ascending[-max(pairs // 10, 1) :]
    return {
        "gini": float(gini),
        "top_tenth_share": 100 * float(top_tenth.sum() / clips),
        "median_clips": float(np.median(ascending)),
        "most_clips": int(ascending[-1]),
    }


def _named(vocabulary: Vocabulary, pair: int) -> dict[str, Any]:
    verb, object_ = vocabulary.names(pair)
    return {"verb": verb, "object": object_}


def _described(vocabulary: Vocabulary, chosen: Bool[np.ndarray, "V O"]) -> list[dict[str, Any]]:
    """Returns the chosen pairs' names, training clips and conditional shares, commonest first."""
    counts = vocabulary.train_counts.ravel()
    pairs = np.flatnonzero(chosen)
    rows = []
    for pair in pairs[np.argsort(-counts[pairs], kind="stable")]:
        row = _named(vocabulary, pair)
        row["clips"] = int(counts[pair])
        row["verb_given_object"] = 100 * float(vocabulary.verb_given_object.flat[pair])
        row["object_given_verb"] = 100 * float(vocabulary.object_given_verb.flat[pair])
        rows.append(row)
    return rows


def _giveaways(vocabulary: Vocabulary) -> list[dict[str, Any]]:
    """Returns the pairs whose object takes that verb in most of its clips, and so gives it away."""
    is_dominant = 100 * vocabulary.verb_given_object > GIVEAWAY_SHARE
    return _described(vocabulary, is_dominant & (vocabulary.train_counts >= GIVEAWAY_CLIPS))


def _verb_from_object(labels: Labels) -> dict[str, Any]:
    """Returns each split's verb accuracy for a model that knows the object and never watches.

    It names the object's usual verb in training, and is scored on `all` clips and on the `seen`
    ones. Beside it is the seen accuracy of always naming the `commonest_verb`.
    """
    counts = labels.vocabulary.train_counts
    commonest = counts.sum(axis=1).argmax()
    usual_verb = np.where(counts.any(axis=0), counts.argmax(axis=0), commonest)
    accuracies = {}
    for split in SPLITS:
        verbs, objects = np.divmod(labels.pair_indices(split), counts.shape[1])
        right = usual_verb[objects] == verbs
        is_seen = counts[verbs, objects] > 0
        accuracies[split] = {
            "all": percent(right),
            "seen": percent(right[is_seen]),
            "commonest_verb": percent(verbs[is_seen] == commonest),
        }
    return accuracies


def _held_out_pairs(labels: Labels) -> list[dict[str, Any]]:
    """Returns the pairs that have clips but none in train, the least supported first.

    A pair's support is the training clips of its verb, times those of its object.
    """
    vocabulary = labels.vocabulary
    pairs, clips = np.unique(vocabulary.pair_indices(labels.clips), return_counts=True)
    per_verb = vocabulary.train_counts.sum(axis=1)
    per_object = vocabulary.train_counts.sum(axis=0)
    supports = support(vocabulary)
    rows = []
    for pair, count in zip(pairs, clips, strict=True):
        verb, object_ = divmod(pair, len(vocabulary.objects))
        if vocabulary.seen[verb, object_]:
            continue
        verb_clips, object_clips = int(per_verb[verb]), int(per_object[object_])
        row = _named(vocabulary, pair) | {
            "clips": int(count),
            "verb_train_clips": verb_clips,
            "object_train_clips": object_clips,
            "support": int(supports[verb, object_]),
            "low_support": min(verb_clips, object_clips) < LOW_SUPPORT_CLIPS,
        }
        rows.append(row)
    return sorted(rows, key=lambda row: row["support"])


def _missing_pairs(labels: Labels) -> list[dict[str, Any]]:
    """Returns pairs that no clip shows. Those of the commonest verbs and objects come first."""
    vocabulary = labels.vocabulary
    missing = np.flatnonzero(~vocabulary.occurring(labels.clips))
    most_supported = np.argsort(-support(vocabulary).ravel()[missing], kind="stable")
    return [_named(vocabulary, pair) for pair in missing[most_supported[:_MOST_MISSING]]]


def _leaks(labels: Labels) -> dict[str, list[Any]]:
    """Returns what makes a split unsound: footage in two splits, and names that train lacks.

    A clip is in two splits if its footage overlaps another's, its id comes twice, or its file has
    an identical copy.
    """
    clips = labels.clips
    ids = [clip.id for clip in clips]
    repeated = _in_two_splits(clips, keys=shared_footage(clips), names=ids)
    repeated += _in_two_splits(clips, keys=ids, names=ids)
    for copies in copies_across_splits(clips):
        name = " and its copy ".join(dict.fromkeys(clip.id for clip in copies))
        names = [name] * len(copies)
        repeated += _in_two_splits(copies, keys=names, names=names)
    once_each = {leak["name"]: leak for leak in repeated}

    recordings = recording_names(clips)
    verbs, objects = labels.vocabulary.untrained_names()
    return {
        "clips": list(once_each.values()),
        "recordings": _in_two_splits(clips, keys=recordings, names=recordings),
        "verbs_not_in_train": verbs,
        "objects_not_in_train": objects,
    }


def _in_two_splits(
    clips: Sequence[Clip], keys: Sequence[Hashable], names: Sequence[str | None]
) -> list[dict[str, Any]]:
    """Groups the clips by their `keys`, and returns the groups that lie in several splits.

    Each has its splits, and the name of its first clip in `names`. A key of None is in no group.
    """
    name_of: dict[Hashable, str | None] = {}
    splits_of: dict[Hashable, set[str | None]] = collections.defaultdict(set)
    for clip, key, name in zip(clips, keys, names, strict=True):
        if key is not None:
            name_of.setdefault(key, name)
            splits_of[key].add(clip.split)
    return [
        {"name": name_of[key], "splits": [split for split in SPLITS if split in splits]}
        for key, splits in splits_of.items()
        if len(splits) > 1
    ]
