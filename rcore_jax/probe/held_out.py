"""What fits on some of the training clips say of the others, before the evidence is weighted."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from input_pipeline.splits.folds import FoldMasks
from rcore_jax.core.prior import PairPrior
from rcore_jax.probe import ridge
from rcore_jax.probe.plausibility import Plausibility
from rcore_jax.probe.problem import Component, Problem
from rcore_jax.probe.regression import EvidenceWeights

# Lets a matrix of dot products be factored even if two clips are the same.
_JITTER = 1e-9


class HeldOutScores(NamedTuple):
    """For the verbs or the objects: held-out clips' true classes, and the evidence for each class.

    The three kinds of evidence are in the order of `EvidenceWeights.of_verbs`.
    """

    labels: Int[np.ndarray, " K"]
    evidence: Float[np.ndarray, "K C 3"]

    def probabilities(self, weights: Float[np.ndarray, " 3"]) -> Float[np.ndarray, "K C"]:
        """Returns each clip's softmax over the classes, with the evidence so weighted."""
        # On arrays this small, SciPy's softmax spends most of its time checking them.
        logits = self.evidence @ weights
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)

    def gradient(self, errors: Float[np.ndarray, "K C"]) -> Float[np.ndarray, " 3"]:
        """Returns a loss's derivatives by the weights, given its derivatives by the logits."""
        return errors.ravel() @ self.evidence.reshape(errors.size, -1)


@dataclasses.dataclass(frozen=True)
class Fold:
    """What a fit on one fold's training clips says of its K held-out clips, before weighting."""

    verbs: HeldOutScores
    objects: HeldOutScores
    plausibility: Plausibility

    def is_right(self, weights: EvidenceWeights, prior: PairPrior) -> Bool[np.ndarray, " K"]:
        """Marks the held-out clips whose own pair is the likeliest, at this `prior`."""
        log_prior = weights.log_prior(self.plausibility)
        log_prior += prior.offsets(self.plausibility.seen, logit_scale=1)
        verb_logits = self.verbs.evidence @ weights.of_verbs
        object_logits = self.objects.evidence @ weights.of_objects
        answers = []
        for of_verbs, of_objects in zip(verb_logits, object_logits, strict=True):
            answers.append(np.argmax(of_verbs[:, None] + of_objects + log_prior))
        truth = np.ravel_multi_index((self.verbs.labels, self.objects.labels), log_prior.shape)
        return np.array(answers) == truth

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
        p_verb = self.verbs.probabilities(weights.of_verbs)
        p_object = self.objects.probabilities(weights.of_objects)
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
        by_name, by_looks, by_verb, by_opposite = centred_support @ pair_errors[is_unseen]
        verb, verb_both_ways, verb_name = self.verbs.gradient(verb_errors)
        object_, object_both_ways, name = self.objects.gradient(object_errors)
        gradient = EvidenceWeights(
            verb=verb,
            object=object_,
            verb_both_ways=verb_both_ways,
            object_both_ways=object_both_ways,
            name=name,
            verb_name=verb_name,
            by_name=by_name,
            by_looks=by_looks,
            by_verb=by_verb,
            by_opposite=by_opposite,
            unseen_mass=pair_errors[is_unseen].sum(),
        )
        return float(loss), gradient


def scored(problem: Problem, folds: Iterable[FoldMasks]) -> Iterator[Fold]:
    """Fits on each fold's training clips, and yields its scores for the held-out ones.

    A clip that is held out is left out of training in both directions.
    """
    doubled = problem.both_ways()
    verbs = _FoldScorer(doubled.x, doubled.verbs)
    objects = _FoldScorer(doubled.x, doubled.objects)
    looks = objects.short_vectors(len(problem.x))
    for is_train, is_held_out in folds:
        # No weights could get a clip right whose verb or object the fold never trained on.
        is_test = is_held_out & _is_of_known_class(problem.verbs, is_train)
        is_test &= _is_of_known_class(problem.objects, is_train)
        if is_test.any():
            train, test = np.flatnonzero(is_train), np.flatnonzero(is_test)
            row_weights = problem.weights_both_ways(is_train)
            yield Fold(
                verbs.held_out_scores(train, test, row_weights),
                objects.held_out_scores(train, test, row_weights),
                Plausibility.of(problem, is_train, looks),
            )


def _is_of_known_class(
    component: Component, is_train: Bool[np.ndarray, " N"]
) -> Bool[np.ndarray, " N"]:
    """Marks the clips whose class is also that of some training clip."""
    return np.isin(component.labels, component.labels[is_train])


class _FoldScorer:
    """Scores the verbs, or the objects, of many folds. It takes the clips' dot products once."""

    def __init__(self, x: Float[np.ndarray, "rows E"], component: Component) -> None:
        own_columns = component.inputs(x)
        self._dots = own_columns @ own_columns.T
        self._name_scores = x @ component.name_directions
        self._labels = component.labels
        self._targets = component.one_hot

    def short_vectors(self, rows: int) -> Float[np.ndarray, "N N"]:
        """Returns vectors with the dot products of the first N `rows`, and far fewer columns."""
        return np.linalg.cholesky(self._dots[:rows, :rows] + _JITTER * np.eye(rows))

    def held_out_scores(
        self,
        train: Int[np.ndarray, " train"],
        test: Int[np.ndarray, " K"],
        row_weights: Float[np.ndarray, " rows"],
    ) -> HeldOutScores:
        """Scores the `test` rows as a fit on the `train` rows, and their reversals, would.

        `row_weights` are above 0 for just those rows and reversals.
        """
        forwards = both_ways = self._regression(train, test, row_weights)
        with_reversed = np.flatnonzero(row_weights)
        if len(with_reversed) > len(train):
            both_ways = self._regression(with_reversed, test, row_weights)
        each_class = np.eye(self._targets.shape[1])
        standardise = ridge.standard_scores(self._name_scores[train], each_class)
        by_name = standardise(self._name_scores[test])
        return HeldOutScores(self._labels[test], np.stack([forwards, both_ways, by_name], axis=-1))

    def _regression(
        self,
        train: Int[np.ndarray, " train"],
        test: Int[np.ndarray, " K"],
        row_weights: Float[np.ndarray, " rows"],
    ) -> Float[np.ndarray, "K C"]:
        return ridge.predict_from_dot_products(
            self._dots[train][:, train],
            self._dots[test][:, train],
            self._targets[train],
            row_weights[train],
        )
