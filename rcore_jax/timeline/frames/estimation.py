"""Fits an `Hmm` to labelled recordings in closed form, as in linear discriminant analysis.

The model has K chains, one or more for each pair of a verb and an object, each of S states. Each
labelled action is cut into S equal parts, one for each state of its chain.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import Float, Int

from input_pipeline.labels.vocabulary import Vocabulary
from rcore_jax.timeline.frames.alignment import Alignment, align
from rcore_jax.timeline.frames.examples import Example, runs
from rcore_jax.timeline.frames.features import STEP_SECONDS
from rcore_jax.timeline.frames.hmm import Hmm
from rcore_jax.timeline.frames.stacks import Stacks
from rcore_jax.timeline.frames.viterbi import Visit

_MOST_STATES = 3
# How many typical actions a mean needs before its own data count for half: that of an object or a
# pair, that of a pair in one context, and that of a decoy.
_PAIR_SHRINKAGE = 1
_CHAIN_SHRINKAGE = 5
_DECOY_SHRINKAGE = 0.1
_BACKFITTING_ROUNDS = 10
# Added to the covariance's diagonal, as a share of its trace.
_RIDGE = 0.006
# Neighbouring steps are much alike, and under that ridge more of them would change little.
_MOST_STEPS_FOR_COVARIANCE = 4000
_NO_STATE = -1


@dataclasses.dataclass(frozen=True)
class _Statistics:
    """What is needed to estimate Gaussian states with one covariance.

    Attributes:
        counts: How many steps each state has.
        sums: The sum of those steps' vectors.
        residuals: Evenly spaced steps, each less the mean of its state.
    """

    counts: Float[np.ndarray, "K S"]
    sums: Float[np.ndarray, "K S D"]
    residuals: Float[np.ndarray, "N D"]


class _Means(NamedTuple):
    verbs: Float[np.ndarray, "V+1 S D"]
    objects: Float[np.ndarray, "O+1 D"]
    states: Float[np.ndarray, "K S D"]


def fit(examples: Sequence[Example], names: Vocabulary, stacks: Stacks) -> Hmm:
    """Returns the model of these examples, whose steps it takes from `stacks`."""
    seconds = [action.seconds for example in examples for action in example.span.actions]
    # A path spends at least a step in each state, and short actions must fit too.
    state_count = int(np.clip(np.quantile(seconds, 0.1) / STEP_SECONDS, 1, _MOST_STATES))
    typical_steps = stacks.stacker.typical_steps

    alignment = align(examples, names)
    statistics = _accumulate(examples, alignment, stacks, state_count)
    means = _shrunk_means(statistics, alignment, names, typical_steps / state_count)
    projection = _whitening_projection(statistics, means)
    return Hmm(
        stacker=stacks.stacker,
        projection=projection,
        verb_means=means.verbs.astype(np.float32) @ projection,
        object_means=means.objects.astype(np.float32) @ projection,
        state_means=means.states.astype(np.float32) @ projection,
        chain_pairs=alignment.chain_pairs,
        mean_steps=_mean_steps(examples, alignment, typical_steps),
        bigrams=alignment.bigrams(),
    )


def _mean_steps(
    examples: Sequence[Example], alignment: Alignment, typical_steps: float
) -> Float[np.ndarray, " K"]:
    """Returns how long each chain lasts at a pace of 1, with one more visit of a typical length."""
    steps = np.full(len(alignment.chain_pairs), typical_steps)
    visits = np.ones(len(steps))
    for example, path in zip(examples, alignment.paths, strict=True):
        for start, stop, chain in path:
            steps[chain] += (stop - start) / example.pace
            visits[chain] += 1
    return steps / visits


def _accumulate(
    examples: Sequence[Example], alignment: Alignment, stacks: Stacks, state_count: int
) -> _Statistics:
    """Sums the examples' steps, with their context, into the states that they are aligned with."""
    shape = len(alignment.chain_pairs), state_count
    counts = np.zeros(math.prod(shape))
    sums = np.zeros((len(counts), stacks.stacker.width))
    aligned_steps = sum(stop - start for path in alignment.paths for start, stop, _ in path)
    stride = math.ceil(aligned_steps / _MOST_STEPS_FOR_COVARIANCE)
    sampled_rows = []
    sampled_states = []
    for example, path in zip(examples, alignment.paths, strict=True):
        remaining = _states(path, len(example.steps), state_count)
        for rows in stacks.chunks(example):
            states, remaining = np.split(remaining, [len(rows)])
            for start, stop in runs(states):
                if states[start] != _NO_STATE:
                    counts[states[start]] += stop - start
                    sums[states[start]] += rows[start:stop].sum(axis=0)
            sampled = np.flatnonzero(states != _NO_STATE)[::stride]
            sampled_rows.append(rows[sampled])
            sampled_states.append(states[sampled])
    means = (sums / np.maximum(counts, 1)[:, None]).astype(np.float32)
    residuals = np.vstack(sampled_rows) - means[np.concatenate(sampled_states)]
    return _Statistics(counts.reshape(shape), sums.reshape(*shape, -1), residuals)


def _states(path: list[Visit], step_count: int, state_count: int) -> Int[np.ndarray, " steps"]:
    """Returns each step's state, as `chain * state_count + state`, or else `_NO_STATE`."""
    states = np.full(step_count, _NO_STATE)
    for start, stop, chain in path:
        length = stop - start
        states[start:stop] = chain * state_count + np.arange(length) * state_count // length
    return states


def _shrunk_means(
    statistics: _Statistics,
    alignment: Alignment,
    names: Vocabulary,
    steps_per_state: float,
) -> _Means:
    """Estimates each state's mean as verb + object + the pair's deviation + the chain's deviation.

    A deviation is shrunk towards 0 as far as it has few steps, so a rare pair stays near the sum
    of its verb and its object. `steps_per_state` is what one typical action gives a state.
    """
    chain_pairs = alignment.chain_pairs
    verbs, objects = chain_pairs.T
    verb_count = len(names.verbs) + 1
    object_count = len(names.objects) + 1
    pair_prior = _PAIR_SHRINKAGE * steps_per_state
    # A decoy is there for being unlike the rest of idle time, so it is hardly drawn towards that.
    chain_priors = (
        np.where(alignment.is_decoy, _DECOY_SHRINKAGE, _CHAIN_SHRINKAGE) * steps_per_state
    )

    # Backfitting: verbs and objects take turns to explain what the other leaves.
    by_object = np.zeros((object_count, 1, statistics.sums.shape[2]))
    for _ in range(_BACKFITTING_ROUNDS):
        by_verb = _mean_residuals(statistics, by_object[objects], verbs, verb_count, prior_steps=0)
        # An object looks the same throughout an action, so its states share one mean.
        by_object = _mean_residuals(
            statistics, by_verb[verbs], objects, object_count, pair_prior, pools_states=True
        )
    means = by_verb[verbs] + by_object[objects]

    distinct_pairs, pairs = np.unique(chain_pairs, axis=0, return_inverse=True)
    means += _mean_residuals(statistics, means, pairs, len(distinct_pairs), pair_prior)[pairs]
    chains = np.arange(len(chain_pairs))
    means += _mean_residuals(statistics, means, chains, len(chains), chain_priors[:, None, None])
    return _Means(verbs=by_verb, objects=by_object[:, 0], states=means)


def _mean_residuals(
    statistics: _Statistics,
    explained: Float[np.ndarray, "K _ D"],
    groups: Int[np.ndarray, " K"],
    group_count: int,
    prior_steps: float | Float[np.ndarray, "groups 1 1"],
    pools_states: bool = False,
) -> Float[np.ndarray, "groups _ D"]:
    """Returns for each group of chains the mean of what its steps have beyond `explained`.

    The mean is shrunk towards 0, as if the group had `prior_steps` more steps with no residual.
    There is one for each state, or with `pools_states` one for all.
    """
    counts = statistics.counts[..., None]
    residuals = statistics.sums - counts * explained
    if pools_states:
        counts = counts.sum(axis=1, keepdims=True)
        residuals = residuals.sum(axis=1, keepdims=True)
    group_residuals = _sum_by_group(residuals, groups, group_count)
    group_counts = _sum_by_group(counts, groups, group_count)
    return group_residuals / (group_counts + prior_steps + 1e-6)


def _sum_by_group(
    values: Float[np.ndarray, "K S D"], groups: Int[np.ndarray, " K"], group_count: int
) -> Float[np.ndarray, "groups S D"]:
    """Adds up the rows of each group, as `np.add.at` would, but far faster."""
    membership = scipy.sparse.eye_array(group_count, format="csr")[groups].T
    sums = membership @ values.reshape(len(values), -1)
    return sums.reshape(group_count, *values.shape[1:])


def _whitening_projection(statistics: _Statistics, means: _Means) -> Float[np.ndarray, "D R"]:
    """Returns a projection under which the within-state covariance is the identity.

    It keeps only the span of the means, since no other direction tells two states apart.
    """
    step_count, width = statistics.residuals.shape
    # The ridge keeps the condition number under 200, so float32 is exact enough.
    covariance = statistics.residuals.T @ statistics.residuals / step_count
    covariance[np.diag_indices(width)] += _RIDGE * np.trace(covariance) + 1e-4

    # With a covariance of L Lᵀ, L⁻¹ whitens. If Q is an orthonormal basis of the whitened means,
    # then x ↦ Qᵀ L⁻¹ x, which for rows is a product with L⁻ᵀ Q.
    cholesky = scipy.linalg.cholesky(covariance, lower=True)
    all_means = np.vstack([each.reshape(-1, width) for each in means], dtype=np.float32)
    whitened_means = scipy.linalg.solve_triangular(cholesky, all_means.T, lower=True)
    basis, _ = scipy.linalg.qr(whitened_means, mode="economic")
    return scipy.linalg.solve_triangular(cholesky.T, basis)
