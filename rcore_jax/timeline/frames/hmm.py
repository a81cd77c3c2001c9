"""The parameters of a hidden Markov model of uncut recordings. docs/timeline.md has the method.

As in speech recognition, each label is a left-to-right *chain* of a few states. A label is a pair
of a verb and an object, and idle time is the pair of one more verb and one more object. A pair that
often follows a certain other pair has a further chain for that context. Each state emits a
Gaussian, and all states share one covariance. Idle footage that was taken for an action has a
chain too, a *decoy*.
"""

import dataclasses
from collections.abc import Iterable
from typing import Self

import numpy as np
from jaxtyping import Bool, Float, Int

from rcore_jax.timeline.frames.context import ContextStacker


@dataclasses.dataclass(frozen=True)
class Hmm:
    """A fitted model with K chains of S states, whose means lie in the space of `observations`.

    Attributes:
        stacker: Gives each step's features with their context.
        projection: From those into a space in which the shared covariance is the identity.
        verb_means: Their sum with `object_means` stands for a pair that was never filmed.
        state_means: The mean of each state of each chain.
        chain_pairs: Each chain's verb and object.
        mean_steps: How many steps each chain lasts on average.
        bigrams: Each chain that occurred in training, beside the one that followed it.
        emission_weight: How many independent observations a typical action counts for. Neighbouring
            steps are much alike, so at full weight their emissions would drown the transitions.
        adapts_pace: Whether a recording is decoded at its own pace, as `pace` does it.
    """

    stacker: ContextStacker
    projection: Float[np.ndarray, "D R"]
    verb_means: Float[np.ndarray, "V+1 S R"]
    object_means: Float[np.ndarray, "O+1 R"]
    state_means: Float[np.ndarray, "K S R"]
    chain_pairs: Int[np.ndarray, "K 2"]
    mean_steps: Float[np.ndarray, " K"]
    bigrams: Int[np.ndarray, "N 2"]
    emission_weight: float = 6.0
    adapts_pace: bool = False

    @property
    def is_idle(self) -> Bool[np.ndarray, " K"]:
        """Marks the chains of idle time, whose verb is the last."""
        return np.asarray(self.chain_pairs[:, 0] == len(self.verb_means) - 1)

    def at_pace(self, pace: float) -> Self:
        """Returns the model of a person whose actions take `pace` times as long."""
        stacker = self.stacker.at_pace(pace)
        return dataclasses.replace(self, stacker=stacker, mean_steps=pace * self.mean_steps)

    def observations(
        self, vectors: Float[np.ndarray, "T _"], steps: range
    ) -> Float[np.ndarray, "steps R"]:
        """Returns some of a recording's `step_vectors` as the states emit them."""
        return self.projected(self.stacker.stacked(vectors, steps))

    def projected(self, chunks: Iterable[Float[np.ndarray, "_ D"]]) -> Float[np.ndarray, "steps R"]:
        """Returns the observations of steps that are stacked already."""
        return np.vstack([chunk @ self.projection for chunk in chunks])

    def composed_means(self, pairs: Int[np.ndarray, "N 2"]) -> Float[np.ndarray, "N S R"]:
        """Returns the state means for pairs that have no chain: the verb's plus the object's."""
        verbs, objects = pairs.T
        return self.verb_means[verbs] + self.object_means[objects, None]


def log_likelihoods(
    observations: Float[np.ndarray, "T R"], means: Float[np.ndarray, "... R"]
) -> Float[np.ndarray, "T ..."]:
    """Returns each observation's log density under a unit Gaussian at each mean, up to a constant.

    -|x - m|² / 2 is x·m - |m|² / 2, less a term in x alone, which is the same for all means.
    """
    densities = np.tensordot(observations, means, (1, -1))
    densities -= np.square(means).sum(axis=-1) / 2
    return densities
