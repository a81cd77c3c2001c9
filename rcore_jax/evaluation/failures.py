"""The pairs that cost the most clips, and what the model says instead."""

import collections
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Int

from input_pipeline.labels.vocabulary import Vocabulary
from rcore_jax.evaluation.evaluation import Evaluation

_PAIRS = 10
_MISTAKES_PER_PAIR = 2


def commonest(evaluation: Evaluation, seen: bool) -> list[dict[str, Any]]:
    """Returns the pairs with most errors, and what they were called, as RCORE's Tables 8 and 9 do.

    Only clips of seen pairs count if `seen`, and only those of unseen pairs if not.
    """
    outcomes, folds = evaluation.outcomes, evaluation.fold_numbers
    vocabularies = [vocabulary for vocabulary, _ in evaluation.rows_by_model()]
    counts = outcomes.is_seen == seen
    is_error = counts & ~outcomes.right

    failures = []
    for pair, errors in _most_common(outcomes.truth[is_error], _PAIRS):
        is_own = outcomes.truth == pair
        mistakes = []
        own_errors = is_error & is_own
        for called, times in _most_common(outcomes.predicted[own_errors], _MISTAKES_PER_PAIR):
            erring_folds = folds[own_errors & (outcomes.predicted == called)]
            mistake = _mistake(called, [vocabularies[fold] for fold in erring_folds])
            mistakes.append(mistake | {"clips": times, "share": 100 * times / errors})
        clips = int((counts & is_own).sum())
        verb, object_ = evaluation.vocabulary.names(pair)
        failures.append(
            {
                "verb": verb,
                "object": object_,
                "clips": clips,
                "errors": errors,
                "error_rate": 100 * errors / clips,
                "predictions": mistakes,
            }
        )
    return failures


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
