"""The evaluations behind one report: the same model, at the prior that each question needs."""

import dataclasses
from typing import Self

import numpy as np
from jaxtyping import Bool

from input_pipeline.labels import Labels
from rcore_jax.evaluation.evaluation import Evaluation
from rcore_jax.evaluation.outcomes import Outcomes


@dataclasses.dataclass(frozen=True)
class CalibratedFolds:
    """A cross-validation in which each fold adds its own bias to the scores of unseen pairs.

    `biases` has each fold's, or None for a fold that could choose none and so adds nothing.
    """

    biases: list[float | None]
    evaluation: Evaluation


@dataclasses.dataclass(frozen=True)
class Assessment:
    """A model's evaluations. Where it is shipped with its head's own scores, they are one object.

    Attributes:
        shipped: The model that a user gets, at the prior that it answers with. It says what
            accuracy to expect.
        composition: The head's own scores, which expect as many unseen clips as seen ones. They
            say whether the model composes.
        leads_with_shipped: Whether `shipped` is the `main` evaluation. It is when no clip is
            unseen, or when the user asks for a prior.
        calibrated_in_train: For cross-validated heads that are trained by steps, the test of
            composition once more, with a bias on unseen pairs that was chosen within train.
    """

    shipped: Evaluation
    composition: Evaluation
    leads_with_shipped: bool = False
    calibrated_in_train: CalibratedFolds | None = None

    @classmethod
    def of(cls, evaluation: Evaluation) -> Self:
        """Returns the assessment of a model whose one evaluation answers both questions."""
        return cls(shipped=evaluation, composition=evaluation)

    @property
    def main(self) -> Evaluation:
        """The evaluation that fills the papers' tables and the rows of `predictions.csv`."""
        return self.shipped if self.leads_with_shipped else self.composition

    def for_probabilities(self, is_fixed_list: bool) -> Evaluation:
        """Returns the evaluation whose probabilities are calibrated, and are used to doubt labels.

        That is the shipped model only if it was tested on the mix of footage that it expects. On a
        split that withholds pairs, a prior that all but rules them out would look overconfident.
        A fixed list of actions has no pair to withhold.
        """
        if self.shipped.withholds_pairs and not is_fixed_list:
            return self.main
        return self.shipped

    def shipped_outcomes(self, labels: Labels, split: str) -> Outcomes:
        """Returns what the shipped model answered for the clip of each row of `main`."""
        shipped = self.shipped
        if shipped.withholds_pairs or shipped is self.main:
            return shipped.outcomes
        # The shipped model was tested on folds of its own, which have each clip once.
        row_of = {clip.identity: row for row, clip in enumerate(shipped.clips(labels, split))}
        rows = [row_of[clip.identity] for clip in self.main.clips(labels, split)]
        return shipped.outcomes.where(np.array(rows))

    def agrees_with_shipped(self, labels: Labels, split: str) -> Bool[np.ndarray, " N"]:
        """Whether each row of `main` has the shipped model's answer, and is seen if that is."""
        main, shipped = self.main.outcomes, self.shipped_outcomes(labels, split)
        return (main.predicted == shipped.predicted) & (main.is_seen == shipped.is_seen)
