"""Chooses the `Mix` with no val, by holding pairs and recordings out within train."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np
import scipy
from jaxtyping import Bool, Float, Int

from input_pipeline import folds
from input_pipeline.clips import Clip
from rcore_jax.ridge import regression
from rcore_jax.ridge.regression import Evidence, Mix, Problem

# Of a Gaussian prior around each default, which is what keeps a few clips from misleading.
_SPREADS = {
    "verb": 3.0,
    "object": 3.0,
    "name": 0.5,
    "by_name": 0.3,
    "by_looks": 0.3,
    "by_verb": 0.3,
    "unseen_mass": 0.3,
}
_BIASES = np.linspace(-1, 4, 21)
_BIAS_SPREAD = 5.0


@dataclasses.dataclass(frozen=True)
class _Trial:
    """One fold: what its train part gave, and the three kinds of score of its other clips."""

    evidence: Evidence
    scores: tuple[Float[np.ndarray, "N C"], ...]
    verbs: Int[np.ndarray, " N"]
    objects: Int[np.ndarray, " N"]

    def logits(self, mix: Mix) -> tuple[Float[np.ndarray, "N V"], Float[np.ndarray, "N O"]]:
        verb, object_, name = self.scores
        return mix.verb * verb, mix.object * object_ + mix.name * name

    def losses(self, mix: Mix) -> Float[np.ndarray, " N"]:
        """The negative log-likelihood of each clip's pair."""
        verb, object_ = (scipy.special.log_softmax(x, axis=1) for x in self.logits(mix))
        prior, clips = self.evidence.prior(mix), np.arange(len(self.verbs))
        total = (np.exp(verb) @ np.exp(prior) * np.exp(object_)).sum(axis=1)
        own = (
            verb[clips, self.verbs] + object_[clips, self.objects] + prior[self.verbs, self.objects]
        )
        return np.log(total) - own

    def soft_hits(self, mix: Mix) -> Float[np.ndarray, "N biases"]:
        """Whether each clip is right at each bias, smoothed so that near misses count."""
        seen, prior, hits = self.evidence.seen, self.evidence.prior(mix), []
        for verb, object_, *pair in zip(*self.logits(mix), self.verbs, self.objects, strict=True):
            grid, is_seen = verb[:, None] + object_ + prior, seen[*pair]
            best_unseen, best_seen = (grid.max(where=seen == s, initial=-np.inf) for s in (0, 1))
            lead = (best_seen - best_unseen - _BIASES) * (1 if is_seen else -1)
            is_best = grid[*pair] >= (best_seen if is_seen else best_unseen)
            hits.append(is_best * scipy.special.expit(2 * lead))
        return np.array(hits)


def choose(problem: Problem, clips: Sequence[Clip], seed: int, plausibility: bool = True) -> Mix:
    """The likeliest weights, and then the bias on unseen pairs with the best H.M."""
    mix = Mix() if plausibility else Mix(by_name=0, by_looks=0, by_verb=0)
    if not (trials := [*_trials(problem, clips, seed)]):
        return mix
    is_seen = np.concatenate([t.evidence.seen[t.verbs, t.objects] for t in trials])
    pairs = np.concatenate([t.verbs * len(problem.names) + t.objects for t in trials])
    weights, has_both = _weights(pairs, is_seen), 0 < is_seen.mean() < 1
    free = [name for name in _SPREADS if getattr(mix, name)] if has_both else [*_SPREADS][:3]
    usual, spreads = np.array([(getattr(mix, name), _SPREADS[name]) for name in free]).T

    def unbiased(values: Float[np.ndarray, " free"]) -> Mix:
        return mix._replace(unseen_bias=0.0, **dict(zip(free, values.tolist(), strict=True)))

    def loss(values: Float[np.ndarray, " free"]) -> float:
        losses = np.concatenate([trial.losses(unbiased(values)) for trial in trials])
        return float(weights @ losses + np.square((values - usual) / spreads).sum() / 2)

    bounds = [(None if name == "unseen_mass" else 0, None) for name in free]
    best = unbiased(scipy.optimize.minimize(loss, usual, method="L-BFGS-B", bounds=bounds).x)
    if not has_both:
        return best._replace(unseen_bias=mix.unseen_bias)
    hits = np.concatenate([trial.soft_hits(best) for trial in trials])
    seen, unseen = (np.average(hits[group], 0, weights[group]) for group in (is_seen, ~is_seen))
    merit = 2 * seen * unseen / (seen + unseen + 1e-9) + 1e-9
    merit *= np.exp(-np.square((_BIASES - mix.unseen_bias) / _BIAS_SPREAD) / 2)
    return best._replace(unseen_bias=float(_BIASES[merit.argmax()]))


def _trials(problem: Problem, clips: Sequence[Clip], seed: int) -> Iterator[_Trial]:
    for fold in folds.make_folds(clips, seed=seed, warn=False) if len(clips) > 2 else ():
        splits = np.array([clip.split or "" for clip in fold.clips])
        train = problem.of(splits == "train")
        is_known = np.isin(problem.verbs, train.verbs) & np.isin(problem.objects, train.objects)
        if (tested := (splits == "test") & is_known).any():
            evidence, held = regression.solve(train), problem.of(tested)
            scores = evidence.verb(held.x), evidence.object(held.x), evidence.name(held.x)
            yield _Trial(evidence, scores, held.verbs, held.objects)


def _weights(
    pairs: Int[np.ndarray, " N"], is_seen: Bool[np.ndarray, " N"]
) -> Float[np.ndarray, " N"]:
    """Common pairs count less than their clips, and the seen count as much as the unseen."""
    groups = 2 * pairs + is_seen
    weights = np.bincount(groups)[groups] ** -0.5
    totals = np.bincount(is_seen, weights)
    return weights * weights.sum() / np.count_nonzero(totals) / totals[is_seen.astype(int)]
