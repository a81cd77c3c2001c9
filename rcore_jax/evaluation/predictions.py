"""The rows of `predictions.csv`: one for each time that a clip was tested."""

import csv
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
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
    """The columns of `predictions.csv` that a comparison needs.

    `right` is of the row's answer, and `shipped_right` of the shipped model's, which may differ.
    """

    is_seen: Bool[np.ndarray, " N"]
    right: Bool[np.ndarray, " N"]
    shipped_right: Bool[np.ndarray, " N"]
    recordings: Int[np.ndarray, " N"]

    def first(self, rows: int) -> Self:
        """Returns the predictions of the first so many rows."""
        return type(self)(**{name: values[:rows] for name, values in vars(self).items()})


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
        shipped_right = np.array([_is_right_as_shipped(row) for row in table])
        # The line break keeps a clip's id apart from a recording of the same name.
        recordings = [row.get("recording") or f"\n{row['id']}" for row in table]
    except (FileNotFoundError, KeyError, UnicodeError, csv.Error):
        raise UserError(problem) from None
    if len(table) != expected_rows:
        raise UserError(problem)
    _, numbers = np.unique(recordings, return_inverse=True)
    return Predictions(is_seen, right, shipped_right, numbers)


def rows(assessment: Assessment, labels: Labels, split: str) -> Iterator[Sequence[object]]:
    """Yields the header of `predictions.csv`, and then a row for each test of a clip.

    A cross-validation adds the column `fold`. If the model is shipped with another prior than that
    of these answers, its shipped answers are added too, and whether it had seen the clip's pair.
    """
    evaluation = assessment.main
    outcomes, confidence = evaluation.outcomes, evaluation.summaries.confidence
    names, right = evaluation.vocabulary.names, outcomes.right

    further: dict[str, Sequence[object]] = {}
    if evaluation.folds:
        further["fold"] = evaluation.fold_numbers.tolist()
    if assessment.shipped is not evaluation:
        shipped = assessment.shipped_outcomes(labels, split)
        answers = [names(pair) for pair in shipped.predicted]
        further["shipped_verb"] = [verb for verb, _ in answers]
        further["shipped_object"] = [object_ for _, object_ in answers]
        further["shipped_seen"] = shipped.is_seen.astype(int).tolist()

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


def _is_right_as_shipped(row: Mapping[str, str]) -> bool:
    """Whether the shipped model got a row's clip right. Without a column, it gave the answer."""
    if "shipped_verb" not in row:
        return row["correct"] == "1"
    return (row["shipped_verb"], row["shipped_object"]) == (row["verb"], row["object"])
