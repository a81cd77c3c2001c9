"""Pools the folds of a cross-validation, so that they are reported as one test."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from input_pipeline.clips import Clip
from input_pipeline.labels import Labels
from input_pipeline.labels.vocabulary import Vocabulary
from rcore_jax.core.prior import PairPrior
from rcore_jax.evaluation.assessment import Assessment
from rcore_jax.evaluation.evaluation import Evaluation, Fold
from rcore_jax.evaluation.summaries import Summaries
from rcore_jax.evaluation.temporal import OrderProbes

# For each fold, how its model did, and its test clips in the order of their scores.
EvaluatedFolds = Sequence[tuple[Evaluation, Sequence[Clip]]]
AssessedFolds = Sequence[tuple[Assessment, Sequence[Clip]]]


def pool(folds: EvaluatedFolds, labels: Labels) -> Evaluation:
    """Returns the folds' test clips end to end, each judged by what its own fold trained on.

    Args:
        folds: All their vocabularies have the same names, and their own training counts. A clip
            may be tested in several folds. Order probes and component ranks are kept if every fold
            has them, and the first fold's prior stands for all.
        labels: Every clip once, whatever its `split`. These are the pooled training counts.
    """
    evaluations = [evaluation for evaluation, _ in folds]
    first = evaluations[0].vocabulary
    for number, (evaluation, clips) in enumerate(folds):
        vocabulary = evaluation.vocabulary
        if (vocabulary.verbs, vocabulary.objects) != (first.verbs, first.objects):
            raise ValueError(f"Fold {number} has other verbs or objects than fold 0.")
        if not np.array_equal(vocabulary.pair_indices(clips), evaluation.outcomes.truth):
            raise ValueError(f"Fold {number} was evaluated on other clips than those given.")
    counts = np.bincount(first.pair_indices(labels.clips), minlength=first.train_counts.size)
    return Evaluation(
        vocabulary=Vocabulary(first.verbs, first.objects, counts.reshape(first.shape)),
        summaries=Summaries.joined([evaluation.summaries for evaluation in evaluations]),
        prior=evaluations[0].prior,
        probes=_pooled_probes(evaluations),
        component_ranks=_pooled_component_ranks(evaluations),
        folds=tuple(Fold(evaluation.vocabulary, tuple(clips)) for evaluation, clips in folds),
    )


def pool_assessments(
    crossed: AssessedFolds, plain: AssessedFolds, labels: Labels, prior: PairPrior
) -> Assessment:
    """Returns the assessment of a whole cross-validation. Either kind of fold may be missing.

    Args:
        crossed: Folds that hold out pairs as well as recordings. They test composition.
        plain: Folds that hold out only recordings, as new footage does. They stand for the shipped
            model. Without them, the crossed folds do, at their shipped priors.
        labels: Every clip once.
        prior: The one that the final model is shipped with. Each fold estimates its own.
    """
    differs_as_shipped = any(each.main is not each.shipped for each, _ in crossed)
    shipped = pool([(each.shipped, clips) for each, clips in plain or crossed], labels)
    shipped = dataclasses.replace(shipped, prior=prior, withholds_pairs=not plain)
    if crossed and (plain or differs_as_shipped):
        composition = pool([(each.main, clips) for each, clips in crossed], labels)
        return Assessment(shipped, composition)
    return Assessment.of(shipped)


def _pooled_probes(evaluations: Sequence[Evaluation]) -> OrderProbes | None:
    """Returns the folds' answers for reordered frames, end to end. None if a fold lacks them."""
    probes = [evaluation.probes for evaluation in evaluations if evaluation.probes]
    if len(probes) < len(evaluations):
        return None
    cosines = [probe.reverse_cosine for probe in probes if probe.reverse_cosine is not None]
    return dataclasses.replace(
        probes[0],
        shuffled=np.concatenate([probe.shuffled for probe in probes]),
        reversed=np.concatenate([probe.reversed for probe in probes]),
        reverse_cosine=np.concatenate(cosines) if cosines else None,
    )


def _pooled_component_ranks(
    evaluations: Sequence[Evaluation],
) -> dict[str, Float[np.ndarray, " N"]] | None:
    """Returns the folds' ranks of each component, end to end. None if a fold lacks them."""
    ranks = [each.component_ranks for each in evaluations if each.component_ranks]
    if len(ranks) < len(evaluations):
        return None
    return {name: np.concatenate([fold[name] for fold in ranks]) for name in ranks[0]}
