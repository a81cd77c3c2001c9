"""The parameters of a hidden Markov model of uncut recordings. docs/timeline.md has the method.

As in speech recognition, each label is a left-to-right *chain* of a few states. A label is a pair
of a verb and an object, and idle time is the pair of one more verb and one more object. A pair that
often follows a certain other pair has a further chain for that context. Each state emits a
Gaussian, and all states share one covariance.
"""

import dataclasses

import numpy as np
from jaxtyping import Float, Int

from rcore_jax.timeline.frames.context import BLOCK_COUNT, ContextStacker
from rcore_jax.timeline.frames.features import FrameFeatures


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

    def observations(self, recording: FrameFeatures) -> Float[np.ndarray, "steps R"]:
        """Returns each step as the states emit it: stacked with its context, and projected."""
        observations = np.zeros((recording.step_count, self.projection.shape[1]), np.float32)
        # Block by block, since all blocks of a long recording would be large.
        projections = np.split(self.projection, BLOCK_COUNT)
        for block, projection in zip(self.stacker.blocks(recording), projections, strict=True):
            observations += block @ projection
        return observations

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
    return np.tensordot(observations, means, (1, -1)) - np.square(means).sum(axis=-1) / 2
