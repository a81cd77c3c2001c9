"""Informedness (Youden's J): is an unseen pair named for its verb, or only for its object?

It is how often the pair is named for its own clips, less how often it is named for the same
object's other clips. A model that knows only the object scores 0, however it leans.
"""

import dataclasses
from typing import Self

import numpy as np
from jaxtyping import Bool, Float, Int

from rcore_jax.evaluation import bootstrap
from rcore_jax.evaluation.outcomes import Outcomes

# One fold's test clips train the others, so a chance likeness among clips counts more than once.
# In `benchmarks/verdicts.py`, that makes the spread up to 1.2 times what resampling finds.
_SHARED_TRAINING = 1.25


@dataclasses.dataclass(frozen=True)
class Informedness:
    """The two rates in percent, each a mean over `pairs`, and the interval of their difference."""

    own_clips: float
    other_clips: float
    pairs: int
    interval: bootstrap.Interval

    @property
    def value(self) -> float:
        return self.own_clips - self.other_clips

    def rates(self) -> dict[str, float]:
        """Returns `informedness_rates` of `metrics.json`."""
        return {"own_clips": self.own_clips, "other_clips": self.other_clips, "pairs": self.pairs}

    @classmethod
    def of(
        cls,
        outcomes: Outcomes,
        objects: int,
        folds: Int[np.ndarray, " N"],
        recordings: Int[np.ndarray, " N"],
    ) -> Self | None:
        """Measures it. None if no unseen pair was tested beside another verb on its object.

        Clips are compared only within a fold, since each fold's model has a lean of its own. A
        pair's folds are weighted as in the Mantel–Haenszel test.

        Args:
            outcomes: What the model answered for each clip.
            objects: The number of objects in the vocabulary.
            folds: The fold that tested each clip.
            recordings: Each clip's recording, which the interval resamples.
        """
        # Row 0 is for each pair's own clips, and row 1 for its object's other clips.
        weights = np.zeros((2, len(folds)))
        hits = np.zeros((2, len(folds)))
        pairs = 0
        for pair in np.unique(outcomes.unseen.truth):
            rows = np.flatnonzero(outcomes.truth % objects == pair % objects)
            is_own = outcomes.truth[rows] == pair
            shares = _mantel_haenszel_weights(
                is_own & ~outcomes.is_seen[rows], ~is_own, folds[rows]
            )
            if shares.any():
                weights[:, rows] += shares
                hits[:, rows] += np.where(outcomes.predicted[rows] == pair, shares, 0)
                pairs += 1
        if not pairs:
            return None
        own_rate, other_rate = (100 * hits.sum(axis=1) / pairs).tolist()
        value = own_rate - other_rate

        # Each rate comes with a pseudo-observation that misses, and with one that hits. The
        # difference is extreme where one rate has the miss and the other the hit.
        own_samples, other_samples = bootstrap.weighted_rates(hits, weights, recordings)
        errors = 100 * (own_samples - other_samples[::-1]) - value
        if folds.any():
            errors *= _SHARED_TRAINING
        interval = bootstrap.interval((value + errors).clip(-100, 100))
        assert interval
        return cls(own_rate, other_rate, pairs, interval)


def _mantel_haenszel_weights(
    is_own: Bool[np.ndarray, " K"], is_other: Bool[np.ndarray, " K"], folds: Int[np.ndarray, " K"]
) -> Float[np.ndarray, "2 K"]:
    """Returns weights on a pair's own clips, and on its object's others, for a mean over folds.

    A fold with a own clips and b others counts for ab / (a + b), which its clips of each kind
    share equally. Both rows sum to 1, or are all 0 if no fold has both kinds.
    """
    own_count = np.bincount(folds, is_own)[folds]
    other_count = np.bincount(folds, is_other)[folds]
    total = np.maximum(own_count + other_count, 1)
    own_weights = np.where(is_own, other_count / total, 0)
    other_weights = np.where(is_other, own_count / total, 0)
    weights = np.array([own_weights, other_weights])
    return weights / own_weights.sum() if weights.any() else weights
