"""The evaluations behind one report: the same model, at the prior that each question needs."""

import dataclasses
from typing import Self

from rcore_jax.evaluation.evaluation import Evaluation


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

    @property
    def for_probabilities(self) -> Evaluation:
        """The evaluation whose probabilities are calibrated, and are used to doubt labels.

        That is the shipped model only if it was tested on the mix of footage that it expects. On a
        split that withholds pairs, a prior that all but rules them out would look overconfident.
        """
        return self.main if self.shipped.withholds_pairs else self.shipped
