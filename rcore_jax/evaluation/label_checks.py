"""Finds likely label errors: the clips whose predictions most contradict their labels."""

import collections
import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np
from jaxtyping import Bool, Float, Int

from input_pipeline.clips import Clip
from input_pipeline.labels import Labels
from rcore_jax.evaluation.evaluation import Evaluation
from rcore_jax.evaluation.outcomes import Outcomes
from rcore_jax.evaluation.predictions import rounded

# A pair needs so many clips before a repeated mistake on it counts as systematic.
_FEWEST_CLIPS = 5
_COLUMNS = (
    "id",
    "verb",
    "object",
    "predicted_verb",
    "predicted_object",
    "probability",
    "label_probability",
    "doubted",
    "pair_clips",
    "place",
    "path",
    "systematic",
)


@dataclasses.dataclass(frozen=True)
class Doubt:
    """A label to check.

    Attributes:
        index: Its row in the evaluation.
        clip: The clip, with its label.
        predicted: The verb and the object that the model names instead.
        probability: The probability of that answer.
        label_probability: The probability of the labelled pair.
        part: The half of the label that is less likely, `verb` or `object`.
        pair_clips: How many clips share the labelled pair.
        is_systematic: Whether the model makes such errors as a rule, so that this one says little
            about the label.
    """

    index: int
    clip: Clip
    predicted: tuple[str, str]
    probability: float
    label_probability: float
    part: str
    pair_clips: int
    is_systematic: bool


def doubts(
    evaluation: Evaluation, clips: Sequence[Clip], labels: Labels, reads_unseen: bool = True
) -> list[Doubt]:
    """Returns every clip that the model gets wrong, once, with the least likely label first.

    A label is as likely as the model finds its less likely half, times the number of clips in
    `labels` that share its pair: a slip of the hand often makes a pair that nothing else has.

    Systematic errors come last. They are a mistake that the model makes on half of a common pair's
    clips and, unless it `reads_unseen` pairs, one that keeps the object of a withheld pair.
    """
    confidence, outcomes = evaluation.summaries.confidence, evaluation.outcomes
    pair_clips = np.bincount(evaluation.vocabulary.pair_indices(labels.clips))[outcomes.truth]
    belief = pair_clips * np.minimum(confidence.label_verb, confidence.label_object)
    judged = _kindest_rows(clips, outcomes.right, belief)

    is_systematic = (pair_clips >= _FEWEST_CLIPS) & _is_usual_answer(outcomes, judged)
    if evaluation.withholds_pairs and not reads_unseen:
        is_systematic |= ~outcomes.is_seen & outcomes.object_right

    # If one half is right, the other is in doubt. If both are wrong, the less likely one is.
    has_one_wrong = outcomes.verb_right != outcomes.object_right
    verb_is_less_likely = confidence.label_verb < confidence.label_object
    doubts_verb = np.where(has_one_wrong, outcomes.object_right, verb_is_less_likely)

    wrong = judged[~outcomes.right[judged]].tolist()
    wrong.sort(key=lambda row: (is_systematic[row], belief[row], row))
    return [
        Doubt(
            index=row,
            clip=clips[row],
            predicted=evaluation.vocabulary.names(outcomes.predicted[row]),
            probability=float(confidence.probabilities[row, 0]),
            label_probability=float(confidence.label[row]),
            part="verb" if doubts_verb[row] else "object",
            pair_clips=int(pair_clips[row]),
            is_systematic=bool(is_systematic[row]),
        )
        for row in wrong
    ]


def rows(found: Sequence[Doubt]) -> Iterator[Sequence[object]]:
    """Yields the header of `labels_to_check.csv`, and then a row for each doubt."""
    yield _COLUMNS
    for doubt in found:
        predicted_verb, predicted_object = doubt.predicted
        yield (
            doubt.clip.id,
            doubt.clip.verb,
            doubt.clip.object,
            predicted_verb,
            predicted_object,
            rounded(doubt.probability),
            rounded(doubt.label_probability),
            doubt.part,
            doubt.pair_clips,
            doubt.clip.place,
            str(doubt.clip.source.path),
            int(doubt.is_systematic),
        )


def _kindest_rows(
    clips: Sequence[Clip], right: Bool[np.ndarray, " N"], belief: Float[np.ndarray, " N"]
) -> Int[np.ndarray, " clips"]:
    """Returns one row for each clip, since several folds may have tested it.

    It is the row that is kindest to the label: a right answer if there is one, and then the one
    with the highest `belief` in the label.
    """
    kindest: dict[object, int] = {}
    for row in np.lexsort((-belief, ~right)).tolist():
        kindest.setdefault(clips[row].identity, row)
    return np.array(list(kindest.values()))


def _is_usual_answer(
    outcomes: Outcomes, judged: Int[np.ndarray, " clips"]
) -> Bool[np.ndarray, " N"]:
    """Whether each row's answer is given for half of its pair's `judged` rows, and for two."""
    answers = list(zip(outcomes.truth.tolist(), outcomes.predicted.tolist(), strict=True))
    times = collections.Counter(answers[row] for row in judged)
    repeats = np.array([times[answer] for answer in answers])
    tested = np.bincount(outcomes.truth[judged])[outcomes.truth]
    return (repeats > 1) & (repeats >= tested / 2)
