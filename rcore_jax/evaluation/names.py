"""Each verb's and each object's precision and recall."""

import collections
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int

from input_pipeline.clips import Clip
from input_pipeline.labels.vocabulary import Vocabulary
from rcore_jax.evaluation.outcomes import Outcomes


def precision_and_recall(
    outcomes: Outcomes, vocabulary: Vocabulary, clips: Sequence[Clip]
) -> dict[str, Any]:
    """Returns a row for each verb and object. A clip that several folds tested counts once."""
    times_tested = collections.Counter(clip.identity for clip in clips)
    weights = np.array([1 / times_tested[clip.identity] for clip in clips])
    verbs, objects = np.divmod(outcomes.truth, len(vocabulary.objects))
    said_verbs, said_objects = np.divmod(outcomes.predicted, len(vocabulary.objects))
    is_unseen = ~outcomes.is_seen
    return {
        "verbs": _rows(vocabulary.verbs, verbs, said_verbs, is_unseen, weights),
        "objects": _rows(vocabulary.objects, objects, said_objects, is_unseen, weights),
    }


def _rows(
    names: tuple[str, ...],
    truth: Int[np.ndarray, " N"],
    said: Int[np.ndarray, " N"],
    is_unseen: Bool[np.ndarray, " N"],
    weights: Float[np.ndarray, " N"],
) -> list[dict[str, Any]]:
    """Returns each name's clips, precision, recall, and recall on unseen pairs, in percent.

    `truth` and `said` index `names`, and `weights` says how much each clip counts.
    """

    def count_by_truth(chosen: Bool[np.ndarray, " N"]) -> list[float]:
        return np.bincount(truth[chosen], weights[chosen], len(names)).tolist()

    right = truth == said
    clips = np.bincount(truth, weights, len(names)).tolist()
    answers = np.bincount(said, weights, len(names)).tolist()
    hits = count_by_truth(right)
    unseen_clips = count_by_truth(is_unseen)
    unseen_hits = count_by_truth(right & is_unseen)
    return [
        {
            "name": name,
            "clips": round(clips[index]),
            "precision": _percent_of(hits[index], answers[index]),
            "recall": _percent_of(hits[index], clips[index]),
            "unseen_recall": _percent_of(unseen_hits[index], unseen_clips[index]),
        }
        for index, name in enumerate(names)
    ]


def _percent_of(part: float, whole: float) -> float | None:
    return 100 * part / whole if whole else None
