"""Does an unseen pair's accuracy follow how often training showed its verb and its object?"""

import dataclasses
from typing import Self

import numpy as np
import scipy
from jaxtyping import Float, Int

from input_pipeline.labels.vocabulary import Vocabulary
from rcore_jax.evaluation.evaluation import Evaluation
from rcore_jax.evaluation.outcomes import Outcomes

MIN_CLIPS = 10
# Over fewer pairs, a correlation is too unsteady to be shown as a finding.
MIN_PAIRS = 10
_PERMUTATIONS = 19_999


def support(vocabulary: Vocabulary) -> Int[np.ndarray, "V O"]:
    """Returns each pair's support: training clips of its verb, times those of its object."""
    counts = vocabulary.train_counts
    return np.outer(counts.sum(axis=1), counts.sum(axis=0))


@dataclasses.dataclass(frozen=True)
class PairResults:
    """The clips, accuracy and support of each unseen pair that was tested."""

    pair: Int[np.ndarray, " pairs"]
    clips: Int[np.ndarray, " pairs"]
    accuracy: Float[np.ndarray, " pairs"]
    support: Float[np.ndarray, " pairs"]

    @classmethod
    def of(cls, outcomes: Outcomes, supports: Int[np.ndarray, " N"], min_clips: int = 1) -> Self:
        """Groups clips by their true pair, and keeps the pairs that have `min_clips` or more.

        A pair's support is the mean of its clips' `supports`, which differ between folds.
        """
        pairs, group, clips = np.unique(outcomes.truth, return_inverse=True, return_counts=True)
        accuracy = 100 * np.bincount(group, outcomes.right) / clips
        mean_support = np.bincount(group, supports) / clips
        kept = clips >= min_clips
        return cls(pairs[kept], clips[kept], accuracy[kept], mean_support[kept])

    def correlation(self) -> tuple[float, float] | tuple[None, None]:
        """Returns Spearman's ρ of support and accuracy, and its two-sided permutation p.

        Both are None if there are under three pairs, or if either quantity is constant.
        """
        if len(self.pair) < 3 or not np.ptp(self.accuracy) or not np.ptp(self.support):
            return None, None
        # ρ is the mean product of the standardised ranks.
        x = scipy.stats.zscore(scipy.stats.rankdata(self.support))
        y = scipy.stats.zscore(scipy.stats.rankdata(self.accuracy))
        test = scipy.stats.permutation_test(
            (x,),
            lambda shuffled, axis: np.abs(shuffled @ y) / len(y),
            permutation_type="pairings",
            alternative="greater",
            n_resamples=_PERMUTATIONS,
            batch=500,
            rng=0,
        )
        return float(np.clip(x @ y / len(y), -1, 1)), float(test.pvalue)


def unseen_pairs(evaluation: Evaluation, min_clips: int = 1) -> PairResults:
    """Returns the accuracy and the support of each unseen pair with `min_clips` tests or more."""
    outcomes = evaluation.outcomes
    by_fold = [
        support(vocabulary).ravel()[outcomes.truth[rows]]
        for vocabulary, rows in evaluation.rows_by_model()
    ]
    supports = np.concatenate(by_fold)
    return PairResults.of(outcomes.unseen, supports[~outcomes.is_seen], min_clips)
