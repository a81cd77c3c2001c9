"""The fit of the ridge head: a verb's logit, an object's logit and a prior on their pair.

Each logit is a weighted sum of three kinds of evidence: a ridge regression on the training clips,
another on those and their reversals, and the zero-shot score of the class's name.
"""

import operator
from collections.abc import Callable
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
        verb_both_ways: Of the verbs' regression that reversed clips teach too.
        object_both_ways: The same for the objects.
        name: Of the zero-shot score of the object's name.
        verb_name: Of the zero-shot score of the verb's name.
        by_name: Of an unseen pair's support by objects with like names.
        by_looks: Of its support by objects of like appearance.
        by_verb: Of its support by verbs that take like objects.
        by_opposite: Of its support by the opposite verb on the same object.
        unseen_mass: The log prior of all unseen pairs together, where the seen ones' is 0, if seen
            and unseen clips are equally common.
    """

    verb: float = 3.5
    object: float = 6.0
    verb_both_ways: float = 1.0
    object_both_ways: float = 1.0
    name: float = 0.9
    verb_name: float = 0.5
    by_name: float = 1.2
    by_looks: float = 0.6
    by_verb: float = 1.0
    by_opposite: float = 0.4
    unseen_mass: float = 0.5

    @property
    def of_verbs(self) -> Float[np.ndarray, " 3"]:
        """The weights of the verbs' regression, of that on both directions, and of their names."""
        return np.array([self.verb, self.verb_both_ways, self.verb_name])

    @property
    def of_objects(self) -> Float[np.ndarray, " 3"]:
        """The same for the objects."""
        return np.array([self.object, self.object_both_ways, self.name])

    def log_prior(self, plausibility: Plausibility) -> Float[np.ndarray, "V O"]:
        """Returns each pair's log prior, with the four kinds of support so weighted."""
        support_weights = np.array([self.by_name, self.by_looks, self.by_verb, self.by_opposite])
        return plausibility.log_prior(support_weights, self.unseen_mass)


class Solution(NamedTuple):
    """A fitted head. A pair's logit is its verb's, plus its object's, plus its `log_prior`."""

    verb: Linear
    object: Linear
    log_prior: Float[np.ndarray, "V O"]


def solve(problem: Problem, weights: EvidenceWeights) -> Solution:
    """Fits the head on all of the problem's clips, and combines its evidence by these weights."""
    verb = _classifier(problem, operator.attrgetter("verbs"), weights.of_verbs)
    object_ = _classifier(problem, operator.attrgetter("objects"), weights.of_objects)
    every_clip = np.ones(len(problem.x), bool)
    plausibility = Plausibility.of(problem, every_clip, problem.objects.inputs(problem.x))
    return Solution(verb, object_, weights.log_prior(plausibility))


def _classifier(
    problem: Problem, component_of: Callable[[Problem], Component], weights: Float[np.ndarray, " 3"]
) -> Linear:
    """Returns one layer that adds up the three kinds of evidence on the verbs or the objects."""
    forwards_weight, both_ways_weight, name_weight = weights
    every_clip = np.ones(len(problem.x), bool)
    component = component_of(problem)
    zero_shot = ridge.standard_scores(problem.x, component.name_directions)
    forwards = _regression(problem.x, component, problem.clip_weights(every_clip))
    layer = forwards.scaled(forwards_weight).plus(zero_shot.scaled(name_weight))
    if not both_ways_weight:
        return layer
    doubled = problem.both_ways()
    both_ways = _regression(doubled.x, component_of(doubled), problem.weights_both_ways(every_clip))
    return layer.plus(both_ways.scaled(both_ways_weight))


def _regression(
    x: Float[np.ndarray, "N E"], component: Component, clip_weights: Float[np.ndarray, " N"]
) -> Linear:
    """Returns the ridge regression onto the component's classes, from the columns that it reads."""
    layer = ridge.fit(component.inputs(x), component.one_hot, clip_weights)
    wide = layer.widened(component.columns)
    return Linear(component.scales[:, None] * wide.kernel, wide.bias)
