"""The parameters of a hidden Markov model of uncut recordings. docs/timeline.md has the method.

As in speech recognition, each label is a left-to-right *chain* of a few states. A label is a pair
of a verb and an object, and idle time is the pair of one more verb and one more object. A pair that
often follows a certain other pair has a further chain for that context. Each state emits a
Gaussian, and all states share one covariance. Idle footage that was taken for an action has a
chain too, a *decoy*.
"""

import dataclasses
from collections.abc import Iterable, Mapping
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

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """Rebuilds the model that `to_arrays` gave."""
        stacker = ContextStacker(
            typical_steps=float(arrays["context.typical"].item()),
            subtracts_background=bool(arrays["context.is_relative"].item()),
            principal_axes=arrays["context.components"],
            mean=arrays["context.mean"],
            scale=arrays["context.scale"],
            usual_background=arrays.get("context.background"),
        )
        return cls(
            stacker=stacker,
            projection=arrays["projection"],
            verb_means=arrays["verb_means"],
            object_means=arrays["object_means"],
            state_means=arrays["unit_means"],
            chain_pairs=arrays["pairs"],
            mean_steps=arrays["mean_steps"],
            bigrams=arrays["successions"],
            emission_weight=arrays["weight"].item(),
            adapts_pace="adapts_pace" in arrays,
        )

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Returns the model as runs and exports store it. The names are their files' format."""
        stacker = self.stacker
        arrays = {
            "context.typical": np.array(stacker.typical_steps),
            "context.is_relative": np.array(stacker.subtracts_background),
            "context.components": stacker.principal_axes,
            "context.mean": stacker.mean,
            "context.scale": stacker.scale,
            "projection": self.projection,
            "verb_means": self.verb_means,
            "object_means": self.object_means,
            "unit_means": self.state_means,
            "pairs": self.chain_pairs,
            "mean_steps": self.mean_steps,
            "successions": self.bigrams,
            "weight": np.array(self.emission_weight),
        }
        if stacker.usual_background is not None:
            arrays["context.background"] = stacker.usual_background
        if self.adapts_pace:
            arrays["adapts_pace"] = np.array(True)
        return arrays

    @property
    def object_count(self) -> int:
        """How many objects there are, which is also the index of idle time's."""
        return len(self.object_means) - 1

    @property
    def is_idle(self) -> Bool[np.ndarray, " K"]:
        """Marks the chains of idle time, whose verb is the last."""
        return np.asarray(self.chain_pairs[:, 0] == len(self.verb_means) - 1)

    def pair_index(self, verb: int, object_: int) -> int | None:
        """Returns a pair's index in the vocabulary, or None for idle time."""
        if object_ == self.object_count:
            return None
        return verb * self.object_count + object_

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
