"""How sure a model is of its best answers, and of each clip's label."""

import dataclasses
from collections.abc import Sequence
from typing import Self

import numpy as np
from jaxtyping import Float, Int

NO_PAIR = -1
ANSWERS = 3


@dataclasses.dataclass(frozen=True)
class Confidence:
    """A few of each clip's probabilities, which sum to 1 over all pairs.

    Attributes:
        pairs: The best answers in order, padded with `NO_PAIR` if too few have a finite score.
        probabilities: Those answers' probabilities.
        label: The probability of the clip's own pair.
        label_verb: The sum over the pairs with its verb.
        label_object: The sum over the pairs with its object.
    """

    pairs: Int[np.ndarray, "N answers"]
    probabilities: Float[np.ndarray, "N answers"]
    label: Float[np.ndarray, " N"]
    label_verb: Float[np.ndarray, " N"]
    label_object: Float[np.ndarray, " N"]

    @classmethod
    def of(
        cls, scores: Float[np.ndarray, "B V O"], truth: Int[np.ndarray, " B"], scale: float | None
    ) -> Self:
        """Takes the softmax of `scale` × scores. With no scale, they are probabilities already."""
        flat = scores.reshape(len(scores), -1).astype(np.promote_types(scores.dtype, np.float32))
        if scale is None:
            weights = flat
        else:
            with np.errstate(over="ignore"):
                weights = np.exp(scale * (flat - flat.max(axis=1, keepdims=True)))
        total = weights.sum(axis=1, dtype=np.float64)

        pairs = _best_pairs(flat)
        best_weights = np.where(pairs == NO_PAIR, 0, np.take_along_axis(weights, pairs, axis=1))
        rows = np.arange(len(scores))
        verbs, objects = np.divmod(truth, scores.shape[2])
        grid = weights.reshape(scores.shape)
        return cls(
            pairs=pairs,
            probabilities=best_weights / total[:, None],
            label=weights[rows, truth] / total,
            label_verb=grid[rows, verbs].sum(axis=1) / total,
            label_object=grid[rows, :, objects].sum(axis=1) / total,
        )

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Returns the clips of all the parts, end to end."""
        arrays = {}
        for field in dataclasses.fields(cls):
            arrays[field.name] = np.concatenate([getattr(part, field.name) for part in parts])
        return cls(**arrays)


def _best_pairs(scores: Float[np.ndarray, "B pairs"]) -> Int[np.ndarray, "B answers"]:
    """Returns each clip's best pairs in order, with `NO_PAIR` for one that scores −inf.

    A few passes of `argmax` are faster than a sort, and give a tie to the lowest index.
    """
    remaining = scores.copy()
    rows = np.arange(len(scores))
    pairs = np.full((len(scores), ANSWERS), NO_PAIR)
    for place in range(ANSWERS):
        best = remaining.argmax(axis=1)
        pairs[:, place] = np.where(remaining[rows, best] > -np.inf, best, NO_PAIR)
        remaining[rows, best] = -np.inf
    return pairs
