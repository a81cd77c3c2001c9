"""The fit of the ridge head: a verb's logit, an object's logit and a prior on their pair.

Each logit is a weighted sum of two kinds of evidence: a ridge regression on the training clips, and
the zero-shot score of the class's name.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from rcore_jax.probe import ridge
from rcore_jax.probe.plausibility import Plausibility
from rcore_jax.probe.problem import Component, Problem
from rcore_jax.probe.ridge import Linear


class EvidenceWeights(NamedTuple):
    """The coefficients of a pair's logit. The defaults hold where train is too small to fit them.

    Attributes:
        verb: Of the verbs' regression.
        object: Of the objects' regression.
        name: Of the zero-shot score of the object's name.
        verb_name: Of the zero-shot score of the verb's name.
        by_name: Of an unseen pair's support by objects with like names.
        by_looks: Of its support by objects of like appearance.
        by_verb: Of its support by verbs that take like objects.
        unseen_mass: The log prior of all unseen pairs together, where the seen ones' is 0, if seen
            and unseen clips are equally common.
    """

    verb: float = 3.5
    object: float = 6.0
    name: float = 0.9
    verb_name: float = 0.5
    by_name: float = 1.2
    by_looks: float = 0.6
    by_verb: float = 1.0
    unseen_mass: float = 0.5

    def log_prior(self, plausibility: Plausibility) -> Float[np.ndarray, "V O"]:
        """Returns each pair's log prior, with the three kinds of support so weighted."""
        support_weights = np.array([self.by_name, self.by_looks, self.by_verb])
        return plausibility.log_prior(support_weights, self.unseen_mass)


class Solution(NamedTuple):
    """A fitted head. A pair's logit is its verb's, plus its object's, plus its `log_prior`."""

    verb: Linear
    object: Linear
    log_prior: Float[np.ndarray, "V O"]


def solve(problem: Problem, weights: EvidenceWeights) -> Solution:
    """Fits the head on all of the problem's clips, and combines its evidence by these weights."""
    every_clip = np.ones(len(problem.x), bool)
    clip_weights = problem.clip_weights(every_clip)
    verb = _classifier(problem.x, problem.verbs, clip_weights, weights.verb, weights.verb_name)
    object_ = _classifier(problem.x, problem.objects, clip_weights, weights.object, weights.name)
    return Solution(verb, object_, weights.log_prior(Plausibility.of(problem, every_clip)))


def _classifier(
    x: Float[np.ndarray, "N E"],
    component: Component,
    clip_weights: Float[np.ndarray, " N"],
    regression_weight: float,
    name_weight: float,
) -> Linear:
    """Returns one layer that adds the component's regression to its names' zero-shot scores."""
    regression = ridge.fit(x[:, component.columns], component.one_hot, clip_weights)
    regression = regression.widened(component.columns)
    zero_shot = ridge.standard_scores(x, component.name_directions)
    return regression.scaled(regression_weight).plus(zero_shot.scaled(name_weight))
