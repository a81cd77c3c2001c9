"""Fits an `Hmm` to labelled recordings in closed form, as in linear discriminant analysis.

The model has K chains, one or more for each pair of a verb and an object, each of S states. Each
labelled action is cut into S equal parts, one for each state of its chain.
"""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import Float, Int

from input_pipeline.labels.vocabulary import Vocabulary
from rcore_jax.timeline.frames.alignment import Alignment, Example, align
from rcore_jax.timeline.frames.context import ContextStacker
from rcore_jax.timeline.frames.features import STEP_SECONDS
from rcore_jax.timeline.frames.hmm import Hmm

_MOST_STATES = 3
# How many typical actions a mean needs before its own data count for half: that of an object or a
# pair, and that of a pair in one context.
_PAIR_SHRINKAGE = 1
_CHAIN_SHRINKAGE = 5
_BACKFITTING_ROUNDS = 10
# Added to the covariance's diagonal, as a share of its trace.
_RIDGE = 0.006


@dataclasses.dataclass(frozen=True)
class _Statistics:
    """The sufficient statistics of Gaussian states with one covariance.

    Attributes:
        counts: How many steps each state has.
        sums: The sum of those steps' vectors.
        gram: The sum of every step's outer product with itself.
    """

    counts: Float[np.ndarray, "K S"]
    sums: Float[np.ndarray, "K S D"]
    gram: Float[np.ndarray, "D D"]


class _Means(NamedTuple):
    verbs: Float[np.ndarray, "V+1 S D"]
    objects: Float[np.ndarray, "O+1 D"]
    states: Float[np.ndarray, "K S D"]


def fit(examples: Sequence[Example], names: Vocabulary, subtracts_background: bool = True) -> Hmm:
    """Returns the model of these examples. `subtracts_background` is for its `ContextStacker`."""
    seconds = [action.seconds for example in examples for action in example.span.actions]
    short_steps, median_steps = np.quantile(seconds, [0.1, 0.5]) / STEP_SECONDS
    typical_steps = max(float(median_steps), 1.0)
    # A path spends at least a step in each state, and short actions must fit too.
    state_count = int(np.clip(short_steps, 1, _MOST_STATES))

    recordings = {example.span.path: example.features for example in examples}
    stacker = ContextStacker.fit(list(recordings.values()), typical_steps, subtracts_background)
    alignment = align(examples, names)
    statistics = _accumulate(examples, alignment, stacker, state_count)
    means = _shrunk_means(statistics, alignment.chain_pairs, names, typical_steps / state_count)
    projection = _whitening_projection(statistics, means)

    visit_counts = np.bincount([visit.chain for path in alignment.paths for visit in path])
    # As if each chain had one more visit, of the typical length.
    mean_steps = (statistics.counts.sum(axis=1) + typical_steps) / (visit_counts + 1)
    bigrams: list[tuple[int, int]] = []
    for path in alignment.paths:
        bigrams += itertools.pairwise(visit.chain for visit in path)
    return Hmm(
        stacker=stacker,
        projection=projection.astype(np.float32),
        verb_means=(means.verbs @ projection).astype(np.float32),
        object_means=(means.objects @ projection).astype(np.float32),
        state_means=(means.states @ projection).astype(np.float32),
        chain_pairs=alignment.chain_pairs,
        mean_steps=mean_steps,
        bigrams=np.array(bigrams, np.int64).reshape(-1, 2),
    )


def _accumulate(
    examples: Sequence[Example], alignment: Alignment, stacker: ContextStacker, state_count: int
) -> _Statistics:
    """Sums the examples' steps, with their context, into the states that they are aligned with."""
    chain_count = len(alignment.chain_pairs)
    counts = np.zeros((chain_count, state_count))
    sums = np.zeros((chain_count, state_count, stacker.width))
    gram = np.zeros((stacker.width, stacker.width))
    stacked_video = None
    for example, path in zip(examples, alignment.paths, strict=True):
        # Neighbouring examples are often spans of one video, which is then stacked once.
        if example.span.path != stacked_video:
            stacked_video = example.span.path
            stacked = np.hstack(list(stacker.blocks(example.features)))
        vectors = stacked[example.steps]
        gram += vectors.T @ vectors
        for start, stop, chain in path:
            for state, rows in enumerate(np.array_split(vectors[start:stop], state_count)):
                counts[chain, state] += len(rows)
                sums[chain, state] += rows.sum(axis=0)
    return _Statistics(counts, sums, gram)


def _shrunk_means(
    statistics: _Statistics,
    chain_pairs: Int[np.ndarray, "K 2"],
    names: Vocabulary,
    steps_per_state: float,
) -> _Means:
    """Estimates each state's mean as verb + object + the pair's deviation + the chain's deviation.

    A deviation is shrunk towards 0 as far as it has few steps, so a rare pair stays near the sum
    of its verb and its object. `steps_per_state` is what one typical action gives a state.
    """
    verbs, objects = chain_pairs.T
    verb_count = len(names.verbs) + 1
    object_count = len(names.objects) + 1
    pair_prior = _PAIR_SHRINKAGE * steps_per_state
    chain_prior = _CHAIN_SHRINKAGE * steps_per_state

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
    means += _mean_residuals(statistics, means, chains, len(chains), chain_prior)
    return _Means(verbs=by_verb, objects=by_object[:, 0], states=means)


def _mean_residuals(
    statistics: _Statistics,
    explained: Float[np.ndarray, "K _ D"],
    groups: Int[np.ndarray, " K"],
    group_count: int,
    prior_steps: float,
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
    width = len(statistics.gram)
    # Σ (x - m)(x - m)ᵀ over a state's n steps is Σ x xᵀ - s sᵀ / n, where s is their sum.
    root_counts = np.sqrt(np.maximum(statistics.counts, 1))
    scaled_sums = (statistics.sums / root_counts[..., None]).reshape(-1, width)
    covariance = (statistics.gram - scaled_sums.T @ scaled_sums) / statistics.counts.sum()
    covariance[np.diag_indices(width)] += _RIDGE * np.trace(covariance) + 1e-4

    # With a covariance of L Lᵀ, L⁻¹ whitens. If Q is an orthonormal basis of the whitened means,
    # then x ↦ Qᵀ L⁻¹ x, which for rows is a product with L⁻ᵀ Q.
    cholesky = scipy.linalg.cholesky(covariance, lower=True)
    all_means = np.vstack([each.reshape(-1, width) for each in means])
    whitened_means = scipy.linalg.solve_triangular(cholesky, all_means.T, lower=True)
    basis, _ = scipy.linalg.qr(whitened_means, mode="economic")
    return scipy.linalg.solve_triangular(cholesky.T, basis)
