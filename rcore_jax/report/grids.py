"""The verb × object map and the confusion matrices, laid out for the page to draw."""

import dataclasses

import numpy as np
from jaxtyping import Int

from input_pipeline.labels.vocabulary import Vocabulary
from rcore_jax.evaluation.outcomes import Outcomes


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
    """A confusion matrix of some or all of the verbs. A plain class is stored as a verb.

    Attributes:
        verbs: The index of each verb that has a row and a column.
        names: Their names.
        clips: How many clips each has.
        counts: Row i has how many of verb i's clips were called each of these verbs.
        is_whole: Whether it holds every clip and every answer.
    """

    verbs: list[int]
    names: list[str]
    clips: list[int]
    counts: list[list[int]]
    is_whole: bool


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


def confusions(outcomes: Outcomes, vocabulary: Vocabulary, most_verbs: int) -> Confusions:
    """Returns the confusions among the verbs that occur or, if too many do, the most confused."""
    truth = outcomes.truth // len(vocabulary.objects)
    predicted = outcomes.predicted // len(vocabulary.objects)
    shown = np.union1d(truth, predicted).tolist()
    is_whole = len(shown) <= most_verbs
    if not is_whole:
        shown = _most_confused(truth, predicted)[:most_verbs]
    clips, counts = [], []
    for verb in shown:
        answers = predicted[truth == verb]
        clips.append(len(answers))
        counts.append([int((answers == other).sum()) for other in shown])
    names = [vocabulary.verbs[verb] for verb in shown]
    return Confusions(shown, names, clips, counts, is_whole)


def _most_confused(truth: Int[np.ndarray, " N"], predicted: Int[np.ndarray, " N"]) -> list[int]:
    """Returns the verbs in order of their commonest confusion, whether as the label or the answer.

    Verbs that are never confused come last.
    """
    couples, counts = np.unique(np.column_stack([truth, predicted]), axis=0, return_counts=True)
    is_right = couples[:, 0] == couples[:, 1]
    commonest_mistakes_first = couples[np.lexsort((-counts, is_right))]
    return list(dict.fromkeys(commonest_mistakes_first.ravel().tolist()))
