"""Blind baselines: what a model would get without watching a clip, or without reading its verb."""

import collections

import numpy as np
from jaxtyping import Float, Int

from rcore_jax.evaluation.evaluation import Evaluation
from rcore_jax.evaluation.outcomes import Outcomes, harmonic_mean, percent

# In percent, or None where there are no such clips.
Accuracies = dict[str, float | None]


def guessing(evaluation: Evaluation) -> Accuracies:
    """Returns the accuracies to be had without watching.

    On `unseen` clips, that is the accuracy of naming a pair at random. On `seen` ones, it is that
    of the model's own answers in a random order, if it is higher, so that a model gains nothing by
    always naming a common pair. `commonest_pair` is the seen accuracy of always naming the
    commonest training pair.
    """
    outcomes, vocabulary = evaluation.outcomes, evaluation.vocabulary
    by_chance = 100 / vocabulary.seen.size
    permuted = percent(_accuracy_if_permuted(outcomes, evaluation.fold_numbers)[outcomes.is_seen])
    return {
        "seen": None if permuted is None else max(permuted, by_chance),
        "unseen": None if outcomes.is_seen.all() else by_chance,
        "commonest_pair": percent(outcomes.seen.truth == vocabulary.train_counts.argmax()),
    }


def object_only(evaluation: Evaluation) -> Accuracies:
    """Returns seen and unseen accuracy by the better of two verb-blind baselines, and their H.M.

    One keeps the object that the model names, with the verb that it favours for that object on
    average. The other permutes the model's answers among the clips of each object and fold.
    """
    outcomes = evaluation.outcomes
    object_count = len(evaluation.vocabulary.objects)
    fold_and_object = evaluation.fold_numbers * object_count + outcomes.truth % object_count
    favoured = evaluation.summaries.object_only == outcomes.truth
    permuted = _accuracy_if_permuted(outcomes, fold_and_object)

    best: Accuracies = {}
    for name, group in ("seen", outcomes.is_seen), ("unseen", ~outcomes.is_seen):
        first, second = percent(favoured[group]), percent(permuted[group])
        best[name] = None if first is None or second is None else max(first, second)
    return best | {"harmonic_mean": harmonic_mean(best["seen"], best["unseen"])}


def _accuracy_if_permuted(
    outcomes: Outcomes, groups: Int[np.ndarray, " N"]
) -> Float[np.ndarray, " N"]:
    """Returns each clip's chance of being right if it got the answer of a random clip of its group.

    That is the share of the group's answers that name the clip's true pair.
    """
    answers = collections.Counter(zip(groups.tolist(), outcomes.predicted.tolist(), strict=True))
    wanted = zip(groups.tolist(), outcomes.truth.tolist(), strict=True)
    matching = np.array([answers[group, pair] for group, pair in wanted])
    return matching / np.bincount(groups)[groups]
