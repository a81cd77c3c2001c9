"""The verb × object map and the verb confusions, laid out for the page to draw."""

import dataclasses

import numpy as np
from jaxtyping import Int

from input_pipeline.labels.vocabulary import Vocabulary
from rcore_jax.evaluation.outcomes import Outcomes

_CONFUSED_VERBS = 12


@dataclasses.dataclass(frozen=True)
class PairMap:
    """The map's data. `rows` and `columns` order the names by falling training count.

    A cell is (pair, training clips, seen clips, those right, unseen clips, those right). Only in a
    cross-validation does a pair have both seen and unseen clips.
    """

    verbs: tuple[str, ...]
    objects: tuple[str, ...]
    rows: list[int]
    columns: list[int]
    cells: list[list[int]]


@dataclasses.dataclass(frozen=True)
class Confusions:
    """A confusion matrix of `verbs`, which have so many `clips` each.

    Row i has the percent of verb i's clips that were called each of the verbs, and then any other.
    """

    verbs: list[str]
    clips: list[int]
    rows: list[list[float]]


def pair_map(outcomes: Outcomes, vocabulary: Vocabulary) -> PairMap:
    """Returns the map's data, with a cell for each pair that was trained or tested."""
    counts = vocabulary.train_counts
    rows = np.argsort(-counts.sum(axis=1), kind="stable").tolist()
    columns = np.argsort(-counts.sum(axis=0), kind="stable").tolist()
    pairs = np.union1d(np.flatnonzero(counts), outcomes.truth)
    fields = [pairs, counts.flat[pairs]]
    for group in outcomes.seen, outcomes.unseen:
        tested = np.bincount(group.truth, minlength=counts.size)
        right = np.bincount(group.truth[group.right], minlength=counts.size)
        fields += [tested[pairs], right[pairs]]
    cells = np.column_stack(fields).tolist()
    return PairMap(vocabulary.verbs, vocabulary.objects, rows, columns, cells)


def verb_confusions(outcomes: Outcomes, vocabulary: Vocabulary) -> Confusions | None:
    """Returns the confusions on unseen clips, among all verbs or, if many, the most confused.

    Those of plain classes are on all clips. None if there are no such clips.
    """
    if vocabulary.has_objects:
        outcomes = outcomes.unseen
    if not len(outcomes.truth):
        return None
    truth = outcomes.truth // len(vocabulary.objects)
    predicted = outcomes.predicted // len(vocabulary.objects)
    shown = list(range(len(vocabulary.verbs)))
    if len(shown) > _CONFUSED_VERBS:
        shown = _most_confused(truth, predicted)[:_CONFUSED_VERBS]
    clips, rows = [], []
    for verb in shown:
        answers = predicted[truth == verb]
        counts = [int((answers == other).sum()) for other in shown]
        counts.append(len(answers) - sum(counts))
        clips.append(len(answers))
        rows.append([100 * count / max(len(answers), 1) for count in counts])
    return Confusions([vocabulary.verbs[verb] for verb in shown], clips, rows)


def _most_confused(truth: Int[np.ndarray, " N"], predicted: Int[np.ndarray, " N"]) -> list[int]:
    """Returns the verbs in order of their commonest confusion, whether as the label or the answer.

    Verbs that are never confused come last.
    """
    couples, counts = np.unique(np.column_stack([truth, predicted]), axis=0, return_counts=True)
    is_right = couples[:, 0] == couples[:, 1]
    commonest_mistakes_first = couples[np.lexsort((-counts, is_right))]
    return list(dict.fromkeys(commonest_mistakes_first.ravel().tolist()))
