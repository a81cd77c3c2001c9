"""Verbs, objects, and what the training set says about their pairs."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from jaxtyping import Bool, Float, Int

from input_pipeline.clips import Clip
from input_pipeline.errors import UserError, bulleted

MAX_NAMES = 20_000
MAX_PAIRS = 4_000_000


@dataclasses.dataclass(frozen=True, eq=False)
class Vocabulary:
    """The V verbs and O objects, each sorted, and how many training clips each pair of them has.

    A pair's index is its place in the flattened grid: verb × O + object. A pair is *seen* if it has
    a training clip.
    """

    verbs: tuple[str, ...]
    objects: tuple[str, ...]
    train_counts: Int[np.ndarray, "V O"]

    @classmethod
    def from_clips(cls, clips: Sequence[Clip]) -> Self:
        """Takes the names from all the clips, and the counts from those in train."""
        verbs = tuple(sorted({clip.verb for clip in clips}))
        objects = tuple(sorted({clip.object for clip in clips}))
        if len(verbs) * len(objects) > MAX_PAIRS or max(len(verbs), len(objects)) > MAX_NAMES:
            raise UserError(
                f"{len(verbs):,} verbs and {len(objects):,} objects are past the limits: "
                f"{MAX_NAMES:,} of each, and {MAX_PAIRS:,} pairs. "
                "Do the columns hold class names, or free text?"
            )
        vocabulary = cls(verbs, objects, np.zeros((len(verbs), len(objects)), np.int64))
        trained = vocabulary.pair_indices([clip for clip in clips if clip.split == "train"])
        np.add.at(vocabulary.train_counts.reshape(-1), trained, 1)
        return vocabulary

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> Self:
        """Rebuilds the vocabulary that `to_json` stored."""
        counts = np.zeros((len(content["verbs"]), len(content["objects"])), np.int64)
        for verb, object_, count in content["train_counts"]:
            counts[verb, object_] = count
        return cls(tuple(content["verbs"]), tuple(content["objects"]), counts)

    def to_json(self) -> dict[str, Any]:
        """Returns the names, and [verb, object, count] for each seen pair only."""
        counts = np.column_stack([np.argwhere(self.seen), self.train_counts[self.seen]])
        return {
            "verbs": list(self.verbs),
            "objects": list(self.objects),
            "train_counts": counts.tolist(),
        }

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.verbs), len(self.objects)

    @property
    def has_objects(self) -> bool:
        """False for plain classes, which are verbs with the one object `''`."""
        return self.objects != ("",)

    def pair_indices(self, clips: Sequence[Clip]) -> Int[np.ndarray, " N"]:
        """Returns the index of each clip's pair. A name outside the vocabulary is an error."""
        verbs = {name: index for index, name in enumerate(self.verbs)}
        objects = {name: index for index, name in enumerate(self.objects)}
        unknown = {f"verb {clip.verb!r}" for clip in clips if clip.verb not in verbs}
        unknown |= {f"object {clip.object!r}" for clip in clips if clip.object not in objects}
        if unknown:
            raise UserError(
                "These labels are outside the model's vocabulary. Spell them as in its "
                f"vocabulary.json, or remove their clips:{bulleted(sorted(unknown))}"
            )
        indices = [verbs[clip.verb] * len(objects) + objects[clip.object] for clip in clips]
        return np.array(indices, np.int64)

    def knowing(self, other: Self) -> Self:
        """Returns this vocabulary, with the pairs that `other` trained on counted as seen too.

        A model that starts from another's weights has met those pairs, so they are not unseen.
        """
        _, rows, their_rows = np.intersect1d(self.verbs, other.verbs, return_indices=True)
        _, columns, their_columns = np.intersect1d(self.objects, other.objects, return_indices=True)
        counts = np.zeros_like(self.train_counts)
        counts[np.ix_(rows, columns)] = other.train_counts[np.ix_(their_rows, their_columns)]
        # The larger, not the sum, since a dataset that grew holds the same clips again.
        return type(self)(self.verbs, self.objects, np.maximum(counts, self.train_counts))

    def names(self, pair: int) -> tuple[str, str]:
        """Returns the verb and the object of the pair with this index."""
        verb, object_ = divmod(pair, len(self.objects))
        return self.verbs[verb], self.objects[object_]

    def occurring(self, clips: Sequence[Clip]) -> Bool[np.ndarray, "V O"]:
        """Marks the pairs that at least one of these clips shows."""
        counts = np.bincount(self.pair_indices(clips), minlength=self.train_counts.size)
        return counts.reshape(self.shape) > 0

    def untrained_names(self) -> tuple[list[str], list[str]]:
        """Returns the verbs, and the objects, that no training clip shows."""
        return (
            [self.verbs[index] for index in np.flatnonzero(~self.seen.any(axis=1))],
            [self.objects[index] for index in np.flatnonzero(~self.seen.any(axis=0))],
        )

    @functools.cached_property
    def seen(self) -> Bool[np.ndarray, "V O"]:
        """Marks the pairs that have a training clip."""
        return self.train_counts > 0

    @functools.cached_property
    def object_given_verb(self) -> Float[np.ndarray, "V O"]:
        """P(object | verb) in the training clips. The row of an untrained verb is all 0."""
        return self.train_counts / np.maximum(self.train_counts.sum(axis=1, keepdims=True), 1)

    @functools.cached_property
    def verb_given_object(self) -> Float[np.ndarray, "V O"]:
        """P(verb | object) in the training clips. The column of an untrained object is all 0."""
        return self.train_counts / np.maximum(self.train_counts.sum(axis=0, keepdims=True), 1)

    @functools.cached_property
    def frequent_by_conditionals(self) -> Bool[np.ndarray, "V O"]:
        """Marks the pairs whose P(object | verb) and P(verb | object) both exceed `threshold`.

        These are the frequent pairs of RCORE's co-occurrence prior regularisation (CPR).
        """
        return self._stands_out(self.object_given_verb) & self._stands_out(self.verb_given_object)

    @functools.cached_property
    def frequent_by_count(self) -> Bool[np.ndarray, "V O"]:
        """Marks the pairs whose number of training clips exceeds `threshold`.

        These are the frequent pairs of RCORE's FCP metric, the share of errors that fall on them.
        """
        return self._stands_out(self.train_counts)

    def threshold(self, values: Float[np.ndarray, "V O"]) -> float | None:
        """Returns the value above which a pair counts as frequent, or None with under two seen.

        As in RCORE, it is the mean plus the sample standard deviation over the seen pairs.
        """
        seen = values[self.seen]
        return float(seen.mean() + seen.std(ddof=1)) if seen.size > 1 else None

    def _stands_out(self, values: Float[np.ndarray, "V O"]) -> Bool[np.ndarray, "V O"]:
        """Marks the pairs whose value exceeds `threshold`, or none if there is no threshold."""
        threshold = self.threshold(values)
        return np.zeros_like(self.seen) if threshold is None else values > threshold
