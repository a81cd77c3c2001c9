"""Chooses how the ridge head weighs its kinds of evidence, by cross-validation within train.

So it needs no val split. The folds are crossed: some held-out clips are of pairs that the fold
trained on, and some are of pairs that it did not.
"""

import contextlib
import functools
import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np
import scipy
import threadpoolctl
from jaxtyping import Bool, Float, Int

from input_pipeline.clips import Clip
from input_pipeline.errors import UserError
from input_pipeline.splits.folds import CrossedFolds, FoldMasks
from rcore_jax.core.prior import EVEN_SHARE, PairPrior
from rcore_jax.heads.closed_form import HeldOutAccuracy
from rcore_jax.probe import held_out
from rcore_jax.probe.held_out import Fold
from rcore_jax.probe.problem import Problem
from rcore_jax.probe.regression import EvidenceWeights

# Of a Gaussian prior around each default, which is what keeps a few clips from misleading.
_PRIOR_STDS = EvidenceWeights(
    verb=3,
    object=3,
    verb_both_ways=3,
    object_both_ways=3,
    name=0.5,
    verb_name=0.5,
    by_name=0.3,
    by_looks=0.3,
    by_verb=0.3,
    by_opposite=0.3,
    unseen_mass=0.3,
)
_WEIGHTS_OF_THE_PAIR_PRIOR = "by_name", "by_looks", "by_verb", "by_opposite", "unseen_mass"
# A few weights need no more clips than these, and no further round of folds after so many tests.
_MOST_CLIPS = 2000
_ENOUGH_TESTS = 1500
# Every fold of a cross-validation compares sizes anew, so that has to be quick.
_ROUNDS_TO_COMPARE = 2
# The search stops when a step lowers the loss by less than this share of it.
_TOLERANCE = 1e-6


@contextlib.contextmanager
def _on_one_thread() -> Iterator[None]:
    """Keeps NumPy's and SciPy's matrix products to one thread.

    The folds' matrices are small, so threads gain nothing. On a busy machine they wait for each
    other, until a fit takes ten times as long.
    """
    with threadpoolctl.threadpool_limits(limits=1, user_api="blas"):
        yield


@_on_one_thread()
def choose(
    problem: Problem, clips: Sequence[Clip], seed: int, use_plausibility: bool = True
) -> EvidenceWeights:
    """Returns the most probable weights, given held-out clips and a prior around the defaults.

    Args:
        problem: The training clips' vectors and labels.
        clips: The same clips, whose recordings and pairs decide the folds.
        seed: Draws the folds, and the sample of a large set.
        use_plausibility: If False, all unseen pairs are equally likely.

    Returns:
        The defaults, if the clips are too few to make folds of.
    """
    defaults = _defaults(problem, use_plausibility)
    problem, dealt = _dealt_sample(problem, clips, seed)
    if dealt is None:
        return defaults
    masks = _first_rounds(dealt, math.ceil(_ENOUGH_TESTS / len(problem.x)))
    folds = list(held_out.scored(problem, masks))
    return _most_probable(folds, defaults, len(problem.x))


@_on_one_thread()
def accuracy(
    problem: Problem, clips: Sequence[Clip], seed: int, use_plausibility: bool, is_fixed_list: bool
) -> HeldOutAccuracy:
    """Returns how often the head is right on recordings that are held out, to compare features by.

    Seen and unseen pairs count equally, but a fixed list of actions has only the seen. A clip of a
    common pair counts for less, so that knowing one common class is not enough. The other
    arguments are those of `choose`.
    """
    defaults = _defaults(problem, use_plausibility)
    problem, dealt = _dealt_sample(problem, clips, seed)
    if dealt is None:
        return HeldOutAccuracy(share=0.0, clips=0)
    if is_fixed_list:
        masks = dealt.by_recording()
        prior = PairPrior(new_share=0.0)
    else:
        masks = _first_rounds(dealt, _ROUNDS_TO_COMPARE)
        prior = PairPrior(EVEN_SHARE)
    folds = list(held_out.scored(problem, masks))
    if not folds:
        return HeldOutAccuracy(share=0.0, clips=0)

    weights = _most_probable(folds, defaults, len(problem.x))
    pairs, is_seen = _tested_pairs(folds)
    if is_fixed_list:
        # Its few clips of unseen pairs must not count for half.
        is_seen = np.ones_like(is_seen)
    is_right = np.concatenate([fold.is_right(weights, prior) for fold in folds])
    share = np.average(is_right, weights=_balanced_weights(pairs, is_seen))
    return HeldOutAccuracy(float(share), clips=min(len(pairs), len(problem.x)))


def _defaults(problem: Problem, use_plausibility: bool) -> EvidenceWeights:
    """Returns the default weights, with 0 for each kind of evidence that is off or absent."""
    defaults = EvidenceWeights()
    if not use_plausibility:
        defaults = defaults._replace(by_name=0, by_looks=0, by_verb=0, by_opposite=0)
    if not problem.verbs.name_directions.any():
        defaults = defaults._replace(verb_name=0)
    if not len(problem.reversed.rows):
        defaults = defaults._replace(verb_both_ways=0, object_both_ways=0)
    return defaults


def _dealt_sample(
    problem: Problem, clips: Sequence[Clip], seed: int
) -> tuple[Problem, CrossedFolds | None]:
    """Returns the problem for at most `_MOST_CLIPS` clips, and their folds if they can have any."""
    sample = np.sort(np.random.default_rng(seed).permutation(len(clips))[:_MOST_CLIPS])
    try:
        dealt = _deal(tuple(clips[row] for row in sample), seed)
    except UserError:
        return problem, None
    return problem.only(sample), dealt


@functools.lru_cache(maxsize=1)
def _deal(clips: tuple[Clip, ...], seed: int) -> CrossedFolds:
    """Deals the clips to folds. The same ones come again for each size, and then for the fit."""
    return CrossedFolds.deal(clips, seed=seed)


def _first_rounds(dealt: CrossedFolds, count: int) -> list[FoldMasks]:
    """Returns the folds of so many rounds, end to end."""
    rounds = itertools.islice(dealt.rounds(), count)
    return list(itertools.chain.from_iterable(rounds))


def _most_probable(
    folds: Sequence[Fold], defaults: EvidenceWeights, clip_count: int
) -> EvidenceWeights:
    """Returns the weights that best explain the folds, which test `clip_count` distinct clips."""
    if not folds:
        return defaults
    pairs, is_seen = _tested_pairs(folds)
    clip_weights = _balanced_weights(pairs, is_seen)
    # Further rounds test the same clips again, and must not count as that many new ones.
    clip_weights *= math.sqrt(min(clip_count / len(pairs), 1))
    fold_ends = np.cumsum([len(fold.verbs.labels) for fold in folds])
    weights_by_fold = np.split(clip_weights, fold_ends[:-1])

    objective = functools.partial(_negative_log_posterior, folds, weights_by_fold, defaults)
    bounds = _bounds(defaults, tests_both_kinds=bool(is_seen.any() and not is_seen.all()))
    best = scipy.optimize.minimize(objective, defaults, jac=True, bounds=bounds, tol=_TOLERANCE)
    return EvidenceWeights(*best.x.tolist())


def _negative_log_posterior(
    folds: Sequence[Fold],
    weights_by_fold: Sequence[Float[np.ndarray, " K"]],
    defaults: EvidenceWeights,
    values: Float[np.ndarray, " weights"],
) -> tuple[float, Float[np.ndarray, " weights"]]:
    """Returns what `choose` minimises at these `values` of the weights, and its gradient.

    That is all folds' losses, plus the penalty of a Gaussian prior around the `defaults`.
    """
    z_scores = (values - defaults) / _PRIOR_STDS
    loss = z_scores @ z_scores / 2
    gradient = z_scores / _PRIOR_STDS
    weights = EvidenceWeights(*values)
    for fold, clip_weights in zip(folds, weights_by_fold, strict=True):
        fold_loss, fold_gradient = fold.loss_and_gradient(weights, clip_weights)
        loss += fold_loss
        gradient += fold_gradient
    return loss, gradient


def _bounds(
    defaults: EvidenceWeights, tests_both_kinds: bool
) -> list[tuple[float | None, float | None]]:
    """Returns the lowest and the highest value that the search may give each weight.

    A weight whose default is 0 was switched off, and stays so. The weights of the prior on pairs
    can be learnt only from clips of both seen and unseen pairs. No evidence may count negatively.
    """
    bounds: list[tuple[float | None, float | None]] = []
    for name, default in defaults._asdict().items():
        can_be_learnt = tests_both_kinds or name not in _WEIGHTS_OF_THE_PAIR_PRIOR
        if default == 0 or not can_be_learnt:
            bounds.append((default, default))
        elif name == "unseen_mass":
            bounds.append((None, None))
        else:
            bounds.append((0, None))
    return bounds


def _tested_pairs(folds: Sequence[Fold]) -> tuple[Int[np.ndarray, " N"], Bool[np.ndarray, " N"]]:
    """Returns, for all folds' held-out clips, each one's pair and whether its fold trained that."""
    pairs, is_seen = [], []
    for fold in folds:
        seen, truth = fold.plausibility.seen, (fold.verbs.labels, fold.objects.labels)
        pairs.append(np.ravel_multi_index(truth, seen.shape))
        is_seen.append(seen[truth])
    return np.concatenate(pairs), np.concatenate(is_seen)


def _balanced_weights(
    pairs: Int[np.ndarray, " N"], is_seen: Bool[np.ndarray, " N"]
) -> Float[np.ndarray, " N"]:
    """Weights held-out clips so that common pairs count less, and seen and unseen count equally.

    A clip first weighs 1 / √(the clips of its pair and kind). Each kind that occurs is then scaled
    to an equal share of the total.
    """
    kinds = [is_kind for is_kind in (is_seen, ~is_seen) if is_kind.any()]
    weights = np.zeros(len(pairs))
    for is_kind in kinds:
        clips_per_pair = np.bincount(pairs[is_kind])
        weights[is_kind] = clips_per_pair[pairs[is_kind]] ** -0.5
    total_per_kind = weights.sum() / len(kinds)
    for is_kind in kinds:
        weights[is_kind] *= total_per_kind / weights[is_kind].sum()
    return weights
