"""Each verb's and each object's precision and recall."""

from typing import Any

import numpy as np
from jaxtyping import Bool, Int

from input_pipeline.labels.vocabulary import Vocabulary
from rcore_jax.evaluation.outcomes import Outcomes


def precision_and_recall(outcomes: Outcomes, vocabulary: Vocabulary) -> dict[str, Any]:
    """Returns a row for each verb and each object."""
    verbs, objects = np.divmod(outcomes.truth, len(vocabulary.objects))
    said_verbs, said_objects = np.divmod(outcomes.predicted, len(vocabulary.objects))
    is_unseen = ~outcomes.is_seen
    return {
        "verbs": _rows(vocabulary.verbs, verbs, said_verbs, is_unseen),
        "objects": _rows(vocabulary.objects, objects, said_objects, is_unseen),
    }


def _rows(
    names: tuple[str, ...],
    truth: Int[np.ndarray, " N"],
    said: Int[np.ndarray, " N"],
    is_unseen: Bool[np.ndarray, " N"],
) -> list[dict[str, Any]]:
    """Returns each name's clips and errors, and its precision, recall and recall on unseen pairs.

    `truth` and `said` index `names`.
    """

    def count(indices: Int[np.ndarray, " K"]) -> list[int]:
        return np.bincount(indices, minlength=len(names)).tolist()

    right = truth == said
    clips = count(truth)
    answers = count(said)
    hits = count(truth[right])
    unseen_clips = count(truth[is_unseen])
    unseen_hits = count(truth[right & is_unseen])
    return [
        {
            "name": name,
            "clips": clips[index],
            "errors": clips[index] - hits[index],
            "precision": _percent_of(hits[index], answers[index]),
            "recall": _percent_of(hits[index], clips[index]),
            "unseen_recall": _percent_of(unseen_hits[index], unseen_clips[index]),
        }
        for index, name in enumerate(names)
    ]


def _percent_of(part: int, whole: int) -> float | None:
    return 100 * part / whole if whole else None
