"""95% intervals, from resampling the recordings: how much a number owes to the choice of clips.

This is Rubin's Bayesian bootstrap (1981), in which each recording gets an exponential weight.
Alone, it cannot give weight to an outcome that it has not met, and so gives 0 of 9 the interval
[0, 0]. Each end is therefore taken with a pseudo-observation: one more recording, of the outcome
that moves that end furthest. For independent clips, that is exactly Clopper and Pearson's interval.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Self

import numpy as np
from jaxtyping import Bool, Float, Int

from input_pipeline.clips import Clip
from input_pipeline.splits.holding_out import clip_groups
from rcore_jax.evaluation.outcomes import Outcomes, harmonic_mean

RESAMPLES = 10_000
# The design effect is shrunk towards a whole recording, as if so many recordings had shown that.
_PRIOR_RECORDINGS = 5
_WEIGHTS_PER_BLOCK = 2**21

# Resampled values, with a row for each outcome that the pseudo-observation may have.
Samples = Float[np.ndarray, "extremes resamples"]
Interval = list[float]

# The outcomes of a pseudo-observation. The columns are the fields of `Shares`.
_EXTREMES = np.array(
    [
        [1, 1, 1, 0, 0],  # Right.
        [0, 1, 0, 1, 1],  # Only the verb is right, and it names a frequent seen pair.
        [0, 0, 1, 0, 0],  # Only the object is right.
        [0, 0, 0, 0, 0],  # Neither is right.
    ]
)
_RIGHT, _WRONG = 0, 1


@dataclasses.dataclass(frozen=True)
class Shares:
    """Resampled shares of the seen or the unseen clips, from 0 to 1. NaN if there are none."""

    right: Samples
    verb_right: Samples
    object_right: Samples
    predicts_seen: Samples
    predicts_frequent: Samples


@dataclasses.dataclass(frozen=True)
class Resamples:
    """Bootstrap draws of the outcomes. A recording's seen and unseen clips share its weight."""

    outcomes: Outcomes
    seen: Shares
    unseen: Shares

    @classmethod
    def of(cls, outcomes: Outcomes, recordings: Int[np.ndarray, " N"]) -> Self:
        """Draws the resamples, with a fixed seed. `recordings` numbers each clip's recording."""
        rng = np.random.default_rng(0)
        columns = [np.ones(len(recordings))]
        columns += [getattr(outcomes, field.name) for field in dataclasses.fields(Shares)]
        seen_sums, unseen_sums = sums_by_group(
            np.column_stack(columns), [outcomes.is_seen, ~outcomes.is_seen], recordings, rng
        )
        seen = _resampled_shares(outcomes, outcomes.is_seen, seen_sums, recordings, rng)
        unseen = _resampled_shares(outcomes, ~outcomes.is_seen, unseen_sums, recordings, rng)
        return cls(outcomes, seen, unseen)

    def intervals(self) -> dict[str, Interval | None]:
        """Returns the interval of each headline metric, in percent. None where it is undefined."""
        seen, unseen = self.seen, self.unseen
        # FSP and FCP are shares of the errors on unseen clips, so they need some.
        has_errors = not self.outcomes.unseen.right.all()
        errors = np.where(has_errors & (unseen.right < 1), 1 - unseen.right, np.nan)
        samples = {
            "seen": seen.right,
            "unseen": unseen.right,
            "harmonic_mean": harmonic_mean(seen.right, unseen.right),
            "gap": unseen.right - unseen.verb_right * unseen.object_right,
            "fsp": unseen.predicts_seen / errors,
            "fcp": unseen.predicts_frequent / errors,
            "fsp_of_all_unseen": unseen.predicts_seen,
        }
        return {name: interval(100 * values) for name, values in samples.items()}

    def interval_of(self, function: Callable[[Samples, Samples], Samples]) -> Interval | None:
        """Returns the interval of any function of seen and unseen accuracy, each from 0 to 1.

        The function may rise with one and fall with the other, so it is given all four ways in
        which the two groups' pseudo-observations can be right or wrong.
        """
        seen = self.seen.right[[_RIGHT, _RIGHT, _WRONG, _WRONG]]
        unseen = self.unseen.right[[_RIGHT, _WRONG, _RIGHT, _WRONG]]
        return interval(function(seen, unseen))


def recordings_of(clips: Sequence[Clip]) -> Int[np.ndarray, " N"]:
    """Returns a number per clip, from 0, the same for clips that a split would keep together."""
    _, numbers = np.unique(clip_groups(clips), return_inverse=True)
    return numbers


def design_effect(
    values: Float[np.ndarray, " N"],
    recordings: Int[np.ndarray, " N"],
    weights: Float[np.ndarray, " N"] | None = None,
) -> float:
    """Returns how much weight counts as one independent observation (Kish, 1965).

    It runs from one clip's weight, if the `values` within a recording are no more alike than any
    others, to a whole recording's. Few recordings cannot show that their clips differ, so the
    estimate is shrunk towards the latter. Without `weights`, each clip weighs 1.
    """
    if weights is None:
        weights = np.ones(len(values))
    _, recording = np.unique(recordings, return_inverse=True)
    sizes = np.bincount(recording, weights)
    one_clip = float(weights @ weights / weights.sum())
    one_recording = float(sizes @ sizes / sizes.sum())
    if not np.ptp(values.astype(float)):
        return one_recording

    # The variance of the sum with recordings as the units, over that of a unit of weight.
    residuals = values - np.average(values, weights=weights)
    by_recording = np.bincount(recording, weights * residuals)
    observed = np.square(by_recording).sum() / (weights @ residuals**2)
    count = len(sizes)
    total = count * observed + _PRIOR_RECORDINGS * one_recording
    shrunk = total / (count - 1 + _PRIOR_RECORDINGS)
    return float(np.clip(shrunk, one_clip, one_recording))


def weighted_rates(
    hits: Float[np.ndarray, "rates N"],
    weights: Float[np.ndarray, "rates N"],
    recordings: Int[np.ndarray, " N"],
) -> list[Samples]:
    """Resamples several rates together. Each is a row's sum of `hits` over its sum of `weights`.

    A rate's samples have two rows: with a pseudo-observation that misses, and with one that hits.
    """
    rng = np.random.default_rng(0)
    sums = weighted_sums(np.vstack([hits, weights]).T, recordings, rng)
    hit_sums, weight_sums = np.split(sums, 2)
    rates = []
    for row in range(len(hits)):
        counts = weights[row] > 0
        own_weights = weights[row, counts]
        size = design_effect(hits[row, counts] / own_weights, recordings[counts], own_weights)
        pseudo_weight = size * rng.exponential(size=RESAMPLES)
        with_miss_and_hit = np.array([hit_sums[row], hit_sums[row] + pseudo_weight])
        rates.append(with_miss_and_hit / (weight_sums[row] + pseudo_weight))
    return rates


def sums_by_group(
    values: Float[np.ndarray, "N columns"],
    groups: Sequence[Bool[np.ndarray, " N"]],
    recordings: Int[np.ndarray, " N"],
    rng: np.random.Generator,
) -> list[Float[np.ndarray, "columns resamples"]]:
    """Returns `weighted_sums` over each group of clips, with the same draws for all groups."""
    masked = [np.where(group[:, None], values, 0) for group in groups]
    sums = weighted_sums(np.hstack(masked), recordings, rng)
    return np.split(sums, len(groups))


def weighted_sums(
    values: Float[np.ndarray, "N columns"],
    recordings: Int[np.ndarray, " N"],
    rng: np.random.Generator,
) -> Float[np.ndarray, "columns resamples"]:
    """Returns each column's sum in every resample, where a recording has an exponential weight.

    To save time, k recordings with equal totals share one draw, since the sum of k exponentials is
    Gamma(k). The draws are made in blocks to bound the memory.
    """
    totals = np.column_stack([np.bincount(recordings, column) for column in values.T])
    distinct, counts = np.unique(totals, axis=0, return_counts=True)
    block_size = max(_WEIGHTS_PER_BLOCK // RESAMPLES, 1)
    sums = np.zeros((values.shape[1], RESAMPLES))
    for start in range(0, len(distinct), block_size):
        block = slice(start, start + block_size)
        shapes = counts[block, None]
        weights = rng.gamma(shapes, size=(len(shapes), RESAMPLES))
        sums += distinct[block].T @ weights
    return sums


def interval(samples: Samples) -> Interval | None:
    """Returns the widest 95% interval that any row of samples gives, or None if all are NaN."""
    if np.isnan(samples).all():
        return None
    low, high = np.nanpercentile(samples, [2.5, 97.5], axis=1).round(9)
    return [float(low.min()), float(high.max())]


def _resampled_shares(
    outcomes: Outcomes,
    group: Bool[np.ndarray, " N"],
    sums: Float[np.ndarray, "columns resamples"],
    recordings: Int[np.ndarray, " N"],
    rng: np.random.Generator,
) -> Shares:
    """Turns a group's resampled sums into shares, with each possible pseudo-observation added.

    The first row of `sums` counts the group's clips, and the others follow the fields of `Shares`.
    """
    clips, hits = sums[0], sums[1:]
    size = design_effect(outcomes.right[group], recordings[group]) if group.any() else np.nan
    pseudo_weight = size * rng.exponential(size=RESAMPLES)
    shares = {}
    for column, field in enumerate(dataclasses.fields(Shares)):
        pseudo_hits = _EXTREMES[:, column, None] * pseudo_weight
        shares[field.name] = (hits[column] + pseudo_hits) / (clips + pseudo_weight)
    return Shares(**shares)
