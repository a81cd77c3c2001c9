"""Is one system better than another, by more than the choice of clips and seeds explains?"""

import dataclasses
from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float, Int

from rcore_jax.evaluation import bootstrap, comparison
from rcore_jax.evaluation.comparison import System
from rcore_jax.evaluation.outcomes import harmonic_mean


@dataclasses.dataclass(frozen=True)
class Difference:
    """One system's lead over another, in points, with its 95% interval."""

    value: float
    low: float
    high: float


@dataclasses.dataclass(frozen=True)
class Ranking:
    """`systems` has the best first, and `leads` its lead over each of the others."""

    metric: str
    systems: list[System]
    leads: list[Difference]

    @property
    def winner(self) -> System | None:
        """The best system, if it has rivals and the interval of every lead is above zero."""
        if self.leads and all(lead.low > 0 for lead in self.leads):
            return self.systems[0]
        return None


def rank(systems: Sequence[System]) -> Ranking:
    """Ranks the systems by H.M., or by accuracy where composition is not judged.

    If all the clips are unseen, it is their accuracy too.
    """
    as_shipped = not comparison.are_judged(systems)
    tests, hits = comparison.hits(systems, as_shipped)
    is_seen = tests.is_seen
    if as_shipped:
        # The H.M. of a single group is its accuracy.
        is_seen = np.ones_like(is_seen)
    scores = [_score_by_seed(own, is_seen).mean() for own in hits]
    order = sorted(range(len(systems)), key=lambda index: -scores[index])
    best, *others = order
    return Ranking(
        metric="H.M." if len(_groups(is_seen)) == 2 else "accuracy",
        systems=[systems[index] for index in order],
        leads=[difference(hits[best], hits[other], is_seen, tests.recordings) for other in others],
    )


def difference(
    ours: Bool[np.ndarray, "seeds N"],
    theirs: Bool[np.ndarray, "other_seeds N"],
    is_seen: Bool[np.ndarray, " N"],
    recordings: Int[np.ndarray, " N"],
) -> Difference:
    """Returns our lead in H.M., given which clips each seed of two systems got right.

    The interval is from a paired bootstrap over recordings. To each resample is added the error of
    each system's mean over seeds, which follows Student's t.
    """
    rng = np.random.default_rng(0)
    samples = _resampled_leads(ours.mean(axis=0), theirs.mean(axis=0), is_seen, recordings, rng)
    our_scores = _score_by_seed(ours, is_seen)
    their_scores = _score_by_seed(theirs, is_seen)
    for scores in our_scores, their_scores:
        seeds = len(scores)
        if seeds > 1:
            standard_error = scores.std(ddof=1) / np.sqrt(seeds)
            samples += standard_error * rng.standard_t(seeds - 1, bootstrap.RESAMPLES)
    low, high = bootstrap.interval(samples) or (-100, 100)
    lead = float(our_scores.mean() - their_scores.mean())
    return Difference(lead, max(low, -100), min(high, 100))


def _resampled_leads(
    ours: Float[np.ndarray, " N"],
    theirs: Float[np.ndarray, " N"],
    is_seen: Bool[np.ndarray, " N"],
    recordings: Int[np.ndarray, " N"],
    rng: np.random.Generator,
) -> bootstrap.Samples:
    """Returns bootstrap samples of our H.M. less theirs, from each system's accuracy on each clip.

    Each resample has one more recording, so that an interval is never empty. In the first row only
    we get it right, and in the second only they do.
    """
    groups = _groups(is_seen)
    columns = np.column_stack([np.ones(len(is_seen)), ours, theirs])
    sums = bootstrap.sums_by_group(columns, groups, recordings, rng)
    our_accuracies, their_accuracies = [], []
    for group, (clips, our_hits, their_hits) in zip(groups, sums, strict=True):
        size = bootstrap.design_effect(ours[group] - theirs[group], recordings[group])
        pseudo_weight = size * rng.exponential(size=len(clips))
        total = clips + pseudo_weight
        our_accuracies.append(np.array([our_hits + pseudo_weight, our_hits]) / total)
        their_accuracies.append(np.array([their_hits, their_hits + pseudo_weight]) / total)
    return _score(our_accuracies) - _score(their_accuracies)


def _groups(is_seen: Bool[np.ndarray, " N"]) -> list[Bool[np.ndarray, " N"]]:
    """Returns the masks of the seen and of the unseen clips, leaving out one that is empty."""
    return [group for group in (is_seen, ~is_seen) if group.any()]


def _score_by_seed(
    hits: Bool[np.ndarray, "seeds N"], is_seen: Bool[np.ndarray, " N"]
) -> Float[np.ndarray, " seeds"]:
    """Returns each seed's H.M. in percent, or its accuracy if all clips are of one group."""
    return _score([hits[:, group].mean(axis=1) for group in _groups(is_seen)])


def _score(accuracies: Sequence[Float[np.ndarray, "..."]]) -> Float[np.ndarray, "..."]:
    """Returns the H.M. of two groups' accuracies in percent. With one group, it is that group's."""
    return 100 * harmonic_mean(accuracies[0], accuracies[-1])
