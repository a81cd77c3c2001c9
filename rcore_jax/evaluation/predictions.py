"""The rows of `predictions.csv`: one for each time that a clip was tested."""

import csv
import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Self

import numpy as np
from jaxtyping import Bool, Int

from input_pipeline.errors import UserError
from input_pipeline.labels import Labels
from rcore_jax.evaluation.assessment import Assessment
from rcore_jax.evaluation.confidence import ANSWERS, NO_PAIR


@dataclasses.dataclass(frozen=True)
class Predictions:
    """The columns of `predictions.csv` that a comparison needs."""

    is_seen: Bool[np.ndarray, " N"]
    right: Bool[np.ndarray, " N"]
    recordings: Int[np.ndarray, " N"]

    def first(self, rows: int) -> Self:
        """Returns the predictions of the first so many rows."""
        return type(self)(self.is_seen[:rows], self.right[:rows], self.recordings[:rows])


def read(path: Path, expected_rows: int) -> Predictions:
    """Reads a `predictions.csv`, and refuses one that is missing, garbled or of another length.

    Recordings are numbered. A clip that names no recording counts as one of its own.
    """
    problem = f"{path} is missing, or has been edited. Evaluate that model again."
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            table = list(csv.DictReader(file))
        is_seen = np.array([row["seen"] == "1" for row in table])
        right = np.array([row["correct"] == "1" for row in table])
        # The line break keeps a clip's id apart from a recording of the same name.
        recordings = [row.get("recording") or f"\n{row['id']}" for row in table]
    except (FileNotFoundError, KeyError, UnicodeError, csv.Error):
        raise UserError(problem) from None
    if len(table) != expected_rows:
        raise UserError(problem)
    _, numbers = np.unique(recordings, return_inverse=True)
    return Predictions(is_seen, right, numbers)


def rows(assessment: Assessment, labels: Labels, split: str) -> Iterator[Sequence[object]]:
    """Yields the header of `predictions.csv`, and then a row for each test of a clip.

    A cross-validation adds the column `fold`. If the model is shipped with another prior than that
    of these answers, its shipped answers are added too.
    """
    evaluation = assessment.main
    outcomes, confidence = evaluation.outcomes, evaluation.summaries.confidence
    names, right = evaluation.vocabulary.names, outcomes.right

    further: dict[str, Sequence[object]] = {}
    if evaluation.folds:
        further["fold"] = evaluation.fold_numbers.tolist()
    if assessment.shipped is not evaluation:
        answers = _shipped_answers(assessment, labels, split)
        further["shipped_verb"] = [verb for verb, _ in answers]
        further["shipped_object"] = [object_ for _, object_ in answers]

    yield _header() + list(further)
    for index, clip in enumerate(evaluation.clips(labels, split)):
        row: list[object] = [clip.id, clip.verb, clip.object, int(outcomes.is_seen[index])]
        row += names(outcomes.predicted[index])
        row.append(int(right[index]))
        row.append(rounded(confidence.probabilities[index, 0]))
        row.append(rounded(confidence.label[index]))
        for place in range(1, ANSWERS):
            pair = confidence.pairs[index, place]
            if pair == NO_PAIR:
                row += ["", "", ""]
            else:
                row += names(pair)
                row.append(rounded(confidence.probabilities[index, place]))
        row.append(clip.recording or "")
        row += [column[index] for column in further.values()]
        yield row


def rounded(probability: float) -> float:
    """Returns a probability to four significant digits, which keeps CSV files short."""
    return float(f"{probability:.4g}")


def _header() -> list[str]:
    """Returns the columns of `predictions.csv`: the label, the answer, then the runners-up."""
    columns = ["id", "verb", "object", "seen", "predicted_verb", "predicted_object", "correct"]
    columns += ["probability", "label_probability"]
    for place in range(2, ANSWERS + 1):
        columns += [f"verb_{place}", f"object_{place}", f"probability_{place}"]
    columns.append("recording")
    return columns


def _shipped_answers(assessment: Assessment, labels: Labels, split: str) -> list[tuple[str, str]]:
    """Returns the shipped model's verb and object for each row of the main evaluation."""
    shipped = assessment.shipped
    answers = [shipped.vocabulary.names(pair) for pair in shipped.outcomes.predicted]
    if shipped.withholds_pairs:
        return answers
    # The shipped model was tested on folds of its own, which have each clip once.
    identities = [clip.identity for clip in shipped.clips(labels, split)]
    by_clip = dict(zip(identities, answers, strict=True))
    return [by_clip[clip.identity] for clip in assessment.main.clips(labels, split)]
