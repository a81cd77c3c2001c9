"""How plausible each unseen (verb, object) pair is, judged from the pairs that were trained."""

import dataclasses
from typing import Self

import numpy as np
from jaxtyping import Bool, Float

from rcore_jax.evaluation.opposites import NO_OPPOSITE
from rcore_jax.probe.problem import Problem

_NEIGHBOUR_TEMPERATURE = 0.15
# Added to every support, so that none rules a pair out.
_LEAST_SUPPORT = 0.1


@dataclasses.dataclass(frozen=True)
class Plausibility:
    """The evidence for a prior on pairs. It never looks at the clip that is being scored.

    Attributes:
        seen: Which pairs were trained.
        log_support: For each unseen pair, in the order of the grid, the log of four measures of
            how far its neighbours were trained: its verb with objects of like names, its verb with
            objects of like appearance, its object with verbs that take like objects, and its object
            with the opposite verb.
    """

    seen: Bool[np.ndarray, "V O"]
    log_support: Float[np.ndarray, "4 unseen"]

    @classmethod
    def of(
        cls, problem: Problem, is_train: Bool[np.ndarray, " N"], looks: Float[np.ndarray, "N D"]
    ) -> Self:
        """Measures the support for each unseen pair, from the marked clips alone.

        `looks` are what the objects' regression reads of each clip, or any vectors that have the
        same dot products.
        """
        seen = problem.pair_counts(is_train) > 0
        is_trained_verb = seen.sum(axis=1) > 0
        is_trained_object = seen.sum(axis=0) > 0
        appearances = _object_means(problem, is_train, looks)
        appearances -= appearances[is_trained_object].mean(axis=0)

        by_name = seen @ _neighbour_weights(problem.object_names, is_trained_object).T
        by_appearance = seen @ _neighbour_weights(appearances, is_trained_object).T
        by_verb = _neighbour_weights(seen.astype(float), is_trained_verb) @ seen
        has_opposite = problem.opposites != NO_OPPOSITE
        by_opposite = seen[problem.opposites] & has_opposite[:, None]
        support = np.stack([by_name, by_appearance, by_verb, by_opposite])
        return cls(seen, np.log(_LEAST_SUPPORT + support[:, ~seen]))

    def log_prior(
        self, support_weights: Float[np.ndarray, " 4"], unseen_log_mass: float
    ) -> Float[np.ndarray, "V O"]:
        """Returns each pair's log prior, up to a constant.

        The seen pairs share a mass of 1 evenly. The unseen ones share exp(`unseen_log_mass`), by a
        softmax of their weighted log support.
        """
        log_prior = np.full(self.seen.shape, -np.log(self.seen.sum()))
        logits = support_weights @ self.log_support
        log_prior[~self.seen] = unseen_log_mass + logits - np.logaddexp.reduce(logits)
        return log_prior


def _object_means(
    problem: Problem, is_train: Bool[np.ndarray, " N"], looks: Float[np.ndarray, "N D"]
) -> Float[np.ndarray, "O D"]:
    """Returns the mean `looks` of each object's marked clips, or zeros if it has none."""
    is_member = problem.objects.one_hot.T * is_train
    clips_per_object = is_member.sum(axis=1, keepdims=True)
    return is_member / np.maximum(clips_per_object, 1) @ looks


def _neighbour_weights(
    vectors: Float[np.ndarray, "K D"], is_candidate: Bool[np.ndarray, " K"]
) -> Float[np.ndarray, "K K"]:
    """Returns in row i how near each other candidate is to vector i: a softmax of their cosines."""
    unit_vectors = vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-8)
    weights = np.exp(unit_vectors @ unit_vectors.T / _NEIGHBOUR_TEMPERATURE)
    weights[:, ~is_candidate] = 0
    np.fill_diagonal(weights, 0)
    return weights / (weights.sum(axis=1, keepdims=True) + 1e-12)
