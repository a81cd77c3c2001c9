"""A clip's scores as a ranked list of named answers."""

import dataclasses

import numpy as np

from rcore_jax.inference.classifier import ClipClassifier, ClipOutput
from rcore_jax.inference.idle import ACTION_THRESHOLD


@dataclasses.dataclass(frozen=True)
class Prediction:
    """One answer. `probability` is its softmax over all pairs, and `seen` that it was trained.

    `confidence` is that softmax at the fitted temperature, or None if the model has none.
    """

    verb: str
    object: str
    score: float
    probability: float
    seen: bool
    confidence: float | None = dataclasses.field(default=None, kw_only=True)


@dataclasses.dataclass(frozen=True)
class _DetailedPrediction(Prediction):
    """With the clip's best target and tool, whatever the pair. None: none, or no such head."""

    target: str | None = None
    tool: str | None = None


def best_predictions(
    classifier: ClipClassifier, output: ClipOutput, top_k: int
) -> list[Prediction]:
    """Returns the `top_k` best pairs that the prior allows, or none if the clip is rejected."""
    scores = output.scores.ravel()
    ranking = np.argsort(-scores, kind="stable")
    if classifier.options.reject:
        [action_score] = classifier.action_scores(ranking[:1], output.descriptor[None])
        if action_score < ACTION_THRESHOLD:
            return []

    probabilities = classifier.probabilities(output.scores)
    confidences = classifier.probabilities(output.scores, classifier.temperature)
    prediction_class = _DetailedPrediction if output.extras else Prediction
    predictions = []
    for pair in ranking[:top_k]:
        if not scores[pair] > -np.inf:
            break
        verb, object_ = classifier.vocabulary.names(pair)
        prediction = prediction_class(
            verb,
            object_,
            score=float(scores[pair]),
            probability=float(probabilities[pair]),
            seen=bool(classifier.vocabulary.seen.flat[pair]),
            confidence=float(confidences[pair]) if classifier.temperature else None,
            **output.extras,
        )
        predictions.append(prediction)
    return predictions
