"""The pairs that a model gets wrong most, and what it says instead."""

import collections
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool, Int

from input_pipeline.labels.vocabulary import Vocabulary
from rcore_jax.evaluation.evaluation import Evaluation

# A pair needs so many clips before its error rate can make it the weakest.
FEWEST_CLIPS = 5
_PAIRS = 10
_MISTAKES_PER_PAIR = 2


def commonest(evaluation: Evaluation, seen: bool) -> list[dict[str, Any]]:
    """Returns the pairs with most errors, and what they were called, as RCORE's Tables 8 and 9 do.

    Only clips of seen pairs count if `seen`, and only those of unseen pairs if not. Of two pairs
    with as many errors, the one with fewer clips, and so the higher error rate, comes first.
    """
    counts = evaluation.outcomes.is_seen == seen
    clips, errors = evaluation.outcomes.where(counts).by_pair(evaluation.vocabulary.seen.size)
    worst = np.lexsort((clips, -errors))[:_PAIRS].tolist()
    return [_failure(evaluation, pair, counts) for pair in worst if errors[pair]]


def weakest(evaluation: Evaluation) -> dict[str, Any] | None:
    """Returns the seen pair, or the plain class, with the highest error rate.

    Only those with `FEWEST_CLIPS` compete. None unless it does worse than the clips do overall,
    and on more than one clip.
    """
    outcomes, vocabulary = evaluation.outcomes, evaluation.vocabulary
    counts = outcomes.is_seen if vocabulary.has_objects else np.ones_like(outcomes.is_seen)
    clips, errors = outcomes.where(counts).by_pair(vocabulary.seen.size)
    error_rates = np.where(clips >= FEWEST_CLIPS, errors / np.maximum(clips, 1), 0)
    worst = int(np.lexsort((-clips, -error_rates))[0])
    overall_rate = errors.sum() / max(clips.sum(), 1)
    if error_rates[worst] <= overall_rate or errors[worst] < 2:
        return None
    return _failure(evaluation, worst, counts)


def _failure(evaluation: Evaluation, pair: int, counts: Bool[np.ndarray, " N"]) -> dict[str, Any]:
    """Describes a pair's errors, and its commonest wrong answers, among the rows that count."""
    outcomes, folds = evaluation.outcomes, evaluation.fold_numbers
    vocabularies = [vocabulary for vocabulary, _ in evaluation.rows_by_model()]
    is_own = counts & (outcomes.truth == pair)
    is_error = is_own & ~outcomes.right
    clips, errors = int(is_own.sum()), int(is_error.sum())

    mistakes = []
    for called, times in _most_common(outcomes.predicted[is_error], _MISTAKES_PER_PAIR):
        erring_folds = folds[is_error & (outcomes.predicted == called)]
        mistake = _mistake(called, [vocabularies[fold] for fold in erring_folds])
        mistakes.append(mistake | {"clips": times, "share": 100 * times / errors})
    verb, object_ = evaluation.vocabulary.names(pair)
    return {
        "verb": verb,
        "object": object_,
        "clips": clips,
        "errors": errors,
        "error_rate": 100 * errors / clips,
        "predictions": mistakes,
    }


def _most_common(pairs: Int[np.ndarray, " K"], limit: int) -> list[tuple[int, int]]:
    """Returns up to `limit` pairs with their counts, the most frequent first."""
    # Sorted first, so that ties go to the lowest index whatever the order of the clips.
    return collections.Counter(sorted(pairs.tolist())).most_common(limit)


def _mistake(pair: int, trained: Sequence[Vocabulary]) -> dict[str, Any]:
    """Describes a wrong answer, with the training habits that may explain it.

    Args:
        pair: The pair that was wrongly named.
        trained: For each time that it was, what the model that named it had trained on. The pair
            counts as `seen` if most of these have it, and the usual partners of its verb and its
            object are counted over all of them.
    """
    names = trained[0]
    verb, object_ = divmod(pair, len(names.objects))
    objects_of_verb = np.sum([each.train_counts[verb] for each in trained], axis=0)
    verbs_of_object = np.sum([each.train_counts[:, object_] for each in trained], axis=0)
    times_seen = sum(bool(each.seen.flat[pair]) for each in trained)
    return {
        "verb": names.verbs[verb],
        "object": names.objects[object_],
        "seen": times_seen > len(trained) / 2,
        "usual_object": _usual(names.objects, objects_of_verb),
        "usual_verb": _usual(names.verbs, verbs_of_object),
    }


def _usual(names: tuple[str, ...], counts: Int[np.ndarray, " K"]) -> dict[str, Any] | None:
    """Returns the name with the highest count and its share in percent, or None if all are 0."""
    if not counts.any():
        return None
    return {"name": names[counts.argmax()], "share": 100 * float(counts.max() / counts.sum())}
