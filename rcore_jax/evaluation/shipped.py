"""The accuracy to expect of a model as it is shipped, on footage like that of its labels."""

import dataclasses
from typing import Any

import numpy as np
from jaxtyping import Bool, Int

from rcore_jax.evaluation import failures
from rcore_jax.evaluation.bootstrap import Resamples
from rcore_jax.evaluation.evaluation import Evaluation
from rcore_jax.evaluation.outcomes import percent


def expected_accuracy(
    shipped: Evaluation, recordings: Int[np.ndarray, " N"], unseen_share: float | None
) -> dict[str, Any]:
    """Returns `shipped` of `metrics.json`: an accuracy, what it is made of, and two baselines.

    Args:
        shipped: The model at the prior that it is shipped with.
        recordings: Each clip's recording, which the interval resamples.
        unseen_share: How much the unseen clips count, since a split that holds pairs out has more
            of them than new footage does. None counts every clip alike.
    """
    outcomes = shipped.outcomes
    is_seen = outcomes.is_seen
    if unseen_share is None or is_seen.all() or not is_seen.any():
        unseen_share = float((~is_seen).mean())
        weights = None
        # With every clip in the seen group, the interval of that group is the interval of all.
        as_one_group = dataclasses.replace(outcomes, is_seen=np.ones_like(is_seen))
        interval = Resamples.of(as_one_group, recordings).interval_of(lambda seen, _: 100 * seen)
    else:
        seen_weight = (1 - unseen_share) / is_seen.sum()
        unseen_weight = unseen_share / (~is_seen).sum()
        weights = np.where(is_seen, seen_weight, unseen_weight)
        interval = Resamples.of(outcomes, recordings).interval_of(
            lambda seen, unseen: 100 * (seen + unseen_share * (unseen - seen))
        )

    def accuracy(right: Bool[np.ndarray, " N"]) -> float:
        return 100 * float(np.average(right, weights=weights))

    seen, unseen = outcomes.seen, outcomes.unseen
    return {
        "new_share": shipped.prior.new_share,
        "accuracy": accuracy(outcomes.right),
        "interval": interval,
        "top_5": accuracy(shipped.summaries.rank < 5),
        "commonest_pair": accuracy(outcomes.truth == shipped.vocabulary.train_counts.argmax()),
        "usual_verb": accuracy(outcomes.truth == _with_usual_verbs(shipped)),
        "on_tested_clips": percent(outcomes.right),
        "seen": percent(seen.right),
        "unseen": percent(unseen.right),
        "unseen_clips": 100 * unseen_share,
        "clips": {"seen": len(seen.truth), "unseen": len(unseen.truth)},
        "right": {"seen": int(seen.right.sum()), "unseen": int(unseen.right.sum())},
        "folds": len(shipped.folds) or None,
        "weakest": failures.weakest(shipped),
        "unseen_failures": failures.commonest(shipped, seen=False),
    }


def _with_usual_verbs(evaluation: Evaluation) -> Int[np.ndarray, " N"]:
    """Returns a baseline's pairs: the model's object, with its commonest verb in training."""
    object_count = len(evaluation.vocabulary.objects)
    pairs = []
    for vocabulary, rows in evaluation.rows_by_model():
        objects = evaluation.outcomes.predicted[rows] % object_count
        verbs = vocabulary.train_counts.argmax(axis=0)[objects]
        pairs.append(verbs * object_count + objects)
    return np.concatenate(pairs)
