"""Chooses how the ridge head weighs its kinds of evidence, by cross-validation within train.

So it needs no val split. The folds are crossed: some held-out clips are of pairs that the fold
trained on, and some are of pairs that it did not.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import Bool, Float, Int

from input_pipeline.clips import Clip
from input_pipeline.errors import UserError
from input_pipeline.splits.folds import CrossedFolds
from rcore_jax.probe import ridge
from rcore_jax.probe.plausibility import Plausibility
from rcore_jax.probe.problem import Component, Problem
from rcore_jax.probe.regression import EvidenceWeights

# Of a Gaussian prior around each default, which is what keeps a few clips from misleading.
_PRIOR_STDS = EvidenceWeights(
    verb=3,
    object=3,
    name=0.5,
    verb_name=0.5,
    by_name=0.3,
    by_looks=0.3,
    by_verb=0.3,
    unseen_mass=0.3,
)
_WEIGHTS_OF_THE_PAIR_PRIOR = "by_name", "by_looks", "by_verb", "unseen_mass"
# A few weights need no more clips than these, and no further round of folds after so many tests.
_MOST_CLIPS = 2000
_ENOUGH_TESTS = 1500


class HeldOutScores(NamedTuple):
    """For the verbs or the objects: held-out clips' true classes, and two scores of every class."""

    labels: Int[np.ndarray, " K"]
    by_regression: Float[np.ndarray, "K C"]
    by_name: Float[np.ndarray, "K C"]

    def probabilities(
        self, regression_weight: float, name_weight: float
    ) -> Float[np.ndarray, "K C"]:
        """Returns each clip's softmax over the classes, with the two scores so weighted."""
        logits = regression_weight * self.by_regression + name_weight * self.by_name
        return scipy.special.softmax(logits, axis=1)


@dataclasses.dataclass(frozen=True)
class Fold:
    """What a fit on one fold's training clips says of its K held-out clips, before weighting."""

    verbs: HeldOutScores
    objects: HeldOutScores
    plausibility: Plausibility

    def loss_and_gradient(
        self, weights: EvidenceWeights, clip_weights: Float[np.ndarray, " K"]
    ) -> tuple[float, EvidenceWeights]:
        """Returns the held-out clips' weighted cross-entropy over pairs, and its gradient.

        A clip's probability of the pair (v, o) is P(v) P(o) prior(v, o) / Z. For a softmax, the
        loss's derivative by a logit is its probability, less 1 if it is the truth: call that its
        error. A verb's logit is in all of that verb's pairs, so its error is the sum of theirs,
        and likewise an object's. Each logit is linear in the weights, so a weight's derivative is
        the sum of the errors times the scores that it multiplies.

        This is written out because folds differ in shape, and JAX would compile anew for each.
        """
        verbs, objects = self.verbs.labels, self.objects.labels
        clips = np.arange(len(clip_weights))
        p_verb = self.verbs.probabilities(weights.verb, weights.verb_name)
        p_object = self.objects.probabilities(weights.object, weights.name)
        prior = np.exp(weights.log_prior(self.plausibility))

        # Sums over pairs are matrix products, so no array [K, V, O] is ever made.
        normaliser = ((p_verb @ prior) * p_object).sum(axis=1)
        of_the_truth = p_verb[clips, verbs] * p_object[clips, objects] * prior[verbs, objects]
        loss = clip_weights @ np.log(normaliser / (of_the_truth + 1e-300))

        weighted_p_verb = p_verb * (clip_weights / normaliser)[:, None]
        verb_errors = weighted_p_verb * (p_object @ prior.T)
        verb_errors[clips, verbs] -= clip_weights
        object_errors = (weighted_p_verb @ prior) * p_object
        object_errors[clips, objects] -= clip_weights
        pair_errors = prior * (weighted_p_verb.T @ p_object)
        np.subtract.at(pair_errors, (verbs, objects), clip_weights)

        # An unseen pair's log prior is unseen_mass + log softmax(weights · log_support). Its
        # derivative by a weight is its own log support, less the mean under that softmax.
        is_unseen, log_support = ~self.plausibility.seen, self.plausibility.log_support
        softmax = prior[is_unseen] / np.exp(weights.unseen_mass)
        centred_support = log_support - (log_support @ softmax)[:, None]
        by_name, by_looks, by_verb = centred_support @ pair_errors[is_unseen]
        gradient = EvidenceWeights(
            verb=np.vdot(verb_errors, self.verbs.by_regression),
            object=np.vdot(object_errors, self.objects.by_regression),
            name=np.vdot(object_errors, self.objects.by_name),
            verb_name=np.vdot(verb_errors, self.verbs.by_name),
            by_name=by_name,
            by_looks=by_looks,
            by_verb=by_verb,
            unseen_mass=pair_errors[is_unseen].sum(),
        )
        return float(loss), gradient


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
    defaults = EvidenceWeights()
    if not use_plausibility:
        defaults = defaults._replace(by_name=0, by_looks=0, by_verb=0)
    if not problem.verbs.name_directions.any():
        defaults = defaults._replace(verb_name=0)

    sample = np.sort(np.random.default_rng(seed).permutation(len(clips))[:_MOST_CLIPS])
    folds = list(held_out_folds(problem.only(sample), [clips[row] for row in sample], seed))
    if not folds:
        return defaults

    pairs, is_seen = _tested_pairs(folds)
    clip_weights = _balanced_weights(pairs, is_seen)
    # Further rounds test the same clips again, and must not count as that many new ones.
    clip_weights *= math.sqrt(min(len(sample) / len(pairs), 1))
    fold_ends = np.cumsum([len(fold.verbs.labels) for fold in folds])
    weights_by_fold = np.split(clip_weights, fold_ends[:-1])

    objective = functools.partial(_negative_log_posterior, folds, weights_by_fold, defaults)
    bounds = _bounds(defaults, tests_both_kinds=bool(is_seen.any() and not is_seen.all()))
    best = scipy.optimize.minimize(objective, defaults, jac=True, bounds=bounds)
    return EvidenceWeights(*best.x.tolist())


def held_out_folds(problem: Problem, clips: Sequence[Clip], seed: int) -> Iterator[Fold]:
    """Fits on each of the clips' crossed folds, and yields its scores for the held-out clips.

    It yields nothing if the clips cannot be dealt into folds.
    """
    try:
        all_rounds = CrossedFolds.deal(clips, seed=seed).rounds()
    except UserError:
        return
    rounds = itertools.islice(all_rounds, math.ceil(_ENOUGH_TESTS / len(clips)))
    verbs = _FoldScorer(problem.x, problem.verbs)
    objects = _FoldScorer(problem.x, problem.objects)
    for is_train, is_held_out in itertools.chain.from_iterable(rounds):
        # No weights could get a clip right whose verb or object the fold never trained on.
        is_test = is_held_out & verbs.is_of_known_class(is_train)
        is_test &= objects.is_of_known_class(is_train)
        if is_test.any():
            clip_weights = problem.clip_weights(is_train)
            yield Fold(
                verbs.held_out_scores(is_train, is_test, clip_weights),
                objects.held_out_scores(is_train, is_test, clip_weights),
                Plausibility.of(problem, is_train),
            )


class _FoldScorer:
    """Scores the verbs, or the objects, of many folds. It takes the clips' dot products once."""

    def __init__(self, x: Float[np.ndarray, "N E"], component: Component) -> None:
        own_columns = x[:, component.columns]
        self._dots = own_columns @ own_columns.T
        self._name_scores = x @ component.name_directions
        self._labels = component.labels
        self._targets = component.one_hot

    def is_of_known_class(self, is_train: Bool[np.ndarray, " N"]) -> Bool[np.ndarray, " N"]:
        """Marks the clips whose class is also that of some training clip."""
        return np.isin(self._labels, self._labels[is_train])

    def held_out_scores(
        self,
        is_train: Bool[np.ndarray, " N"],
        is_test: Bool[np.ndarray, " N"],
        clip_weights: Float[np.ndarray, " train"],
    ) -> HeldOutScores:
        """Scores the test clips as a fit on the training clips alone would."""
        by_regression = ridge.predict_from_dot_products(
            self._dots[is_train][:, is_train],
            self._dots[is_test][:, is_train],
            self._targets[is_train],
            clip_weights,
        )
        each_class = np.eye(self._targets.shape[1])
        standardise = ridge.standard_scores(self._name_scores[is_train], each_class)
        by_name = standardise(self._name_scores[is_test])
        return HeldOutScores(self._labels[is_test], by_regression, by_name)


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
