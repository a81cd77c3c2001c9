"""An evaluation: what one model, at one prior on unseen pairs, answered for some test clips."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence

import numpy as np
from jaxtyping import Float, Int

from input_pipeline.clips import Clip
from input_pipeline.labels import Labels
from input_pipeline.labels.vocabulary import Vocabulary
from rcore_jax.core.prior import PairPrior
from rcore_jax.evaluation.outcomes import Outcomes
from rcore_jax.evaluation.summaries import Summaries
from rcore_jax.evaluation.temporal import OrderProbes


@dataclasses.dataclass(frozen=True)
class Fold:
    """What one model of a cross-validation trained on, and the clips that it was tested on."""

    vocabulary: Vocabulary
    clips: Sequence[Clip]


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """One model at one prior on one split, with a row for each clip.

    With `folds`, it is a cross-validation, and the rows are the folds' test clips, end to end.

    Attributes:
        vocabulary: The names, and how often training showed each pair.
        summaries: A few numbers for each clip, which stand in for its scores.
        prior: The prior on unseen pairs that the scores include.
        probes: The answers for reordered frames, if they were taken.
        component_ranks: For a model with a target or a tool head, each component's rank of the
            true name.
        folds: The folds of a cross-validation, or none.
        withholds_pairs: False if no pair was kept from training, so that the clips are as often
            unseen as new footage is.
    """

    vocabulary: Vocabulary
    summaries: Summaries
    prior: PairPrior = dataclasses.field(default_factory=PairPrior)
    probes: OrderProbes | None = None
    component_ranks: dict[str, Float[np.ndarray, " N"]] | None = None
    folds: tuple[Fold, ...] = ()
    withholds_pairs: bool = True

    def clips(self, labels: Labels, split: str) -> list[Clip]:
        """Returns the clip of each row: the folds' test clips, or else those of the split."""
        if self.folds:
            return [clip for fold in self.folds for clip in fold.clips]
        return labels.split(split)

    @property
    def fold_numbers(self) -> Int[np.ndarray, " N"]:
        """The fold of each row. Without folds it is 0."""
        sizes = [len(fold.clips) for fold in self.folds] or [len(self.summaries.rank)]
        return np.repeat(np.arange(len(sizes)), sizes)

    @functools.cached_property
    def outcomes(self) -> Outcomes:
        """What happened to each clip in the open world, where any pair may be predicted."""
        return self.outcomes_of(self.summaries.open_world.predictions())

    def outcomes_of(self, predicted: Int[np.ndarray, " N"]) -> Outcomes:
        """Judges a predicted pair for each row, by what that row's model trained on."""
        truth = self.summaries.open_world.truth
        by_fold = [
            Outcomes.of(predicted[rows], truth[rows], vocabulary)
            for vocabulary, rows in self.rows_by_model()
        ]
        return Outcomes.joined(by_fold)

    def rows_by_model(self) -> Iterator[tuple[Vocabulary, slice]]:
        """Yields what each model trained on, and the rows that it answered. Each fold has one."""
        if not self.folds:
            yield self.vocabulary, slice(None)
        start = 0
        for fold in self.folds:
            end = start + len(fold.clips)
            yield fold.vocabulary, slice(start, end)
            start = end
