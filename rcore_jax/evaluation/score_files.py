"""Anyone's score matrix, checked against the labels and read a block of rows at a time."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from input_pipeline.errors import UserError, bulleted
from input_pipeline.labels import Labels
from rcore_jax.evaluation.evaluation import Evaluation
from rcore_jax.evaluation.summaries import summarise

_SCORES_PER_BLOCK = 2**21


def evaluate(
    scores: ArrayLike | os.PathLike[str], labels: Labels, split: str, scale: float = 1.0
) -> Evaluation:
    """Evaluates a split's scores: an array, or a `.npy` file, which is mapped and not loaded.

    `scale` turns scores into logits, unless every row is a probability distribution already.
    """
    labels.require_splits("train", split)
    if isinstance(scores, str | os.PathLike):
        source, matrix = str(scores), _map(Path(scores).expanduser())
    else:
        source, matrix = f"The {split} array", np.asarray(scores)
    _check_form(matrix, labels, split, source)
    vocabulary = labels.vocabulary
    truth = labels.pair_indices(split)
    occurring = vocabulary.occurring(labels.clips)
    are_probabilities = all(_are_probabilities(block) for block in _blocks(matrix))
    factor = None if are_probabilities else scale
    summaries = summarise(_blocks(matrix), truth, vocabulary, occurring, source, factor)
    return Evaluation(vocabulary, summaries)


def _are_probabilities(block: Float[np.ndarray, "B ..."]) -> bool:
    """Whether each clip's scores are non-negative and sum to 1, up to rounding."""
    rows = block.reshape(len(block), -1)
    return bool((rows >= 0).all() and np.allclose(rows.sum(axis=1), 1, atol=0.01))


def _map(path: Path) -> np.ndarray:
    """Opens a `.npy` file as a read-only memory map, which never unpickles anything."""
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except FileNotFoundError:
        raise UserError(f"There are no scores at {path}.") from None
    except (EOFError, ValueError) as error:
        raise UserError(
            f"{path} is not a whole .npy array of numbers ({error}). Write it with numpy.save."
        ) from None


def _blocks(matrix: np.ndarray) -> Iterator[Float[np.ndarray, "B ..."]]:
    """Yields a few rows at a time, in float32 or wider, so that a large file is never loaded."""
    rows = max(_SCORES_PER_BLOCK // matrix[0].size, 1)
    dtype = np.promote_types(matrix.dtype, np.float32)
    for start in range(0, len(matrix), rows):
        yield np.ascontiguousarray(matrix[start : start + rows], dtype)


def _check_form(matrix: np.ndarray, labels: Labels, split: str, source: str) -> None:
    """Refuses scores that are not real numbers, or not one for each clip and pair."""
    if not np.can_cast(matrix.dtype, np.float64):
        raise UserError(f"{source} holds {matrix.dtype}, but scores must be real numbers.")
    clips = len(labels.split(split))
    verbs, objects = labels.vocabulary.shape
    if matrix.shape not in ((clips, verbs, objects), (clips, verbs * objects)):
        raise UserError(
            f"{source} has shape {list(matrix.shape)}, but {labels.path} has {clips} {split} "
            f"clips, {verbs} verbs and {objects} objects, which needs [{clips}, {verbs}, {objects}]"
            f" or [{clips}, {verbs * objects}].{_likely_cause(matrix.shape, labels, split)}"
        )


def _likely_cause(shape: tuple[int, ...], labels: Labels, split: str) -> str:
    """Returns a sentence that guesses why scores have this wrong shape, or "" if nothing fits."""
    if not shape:
        return ""
    rows, row_shape = shape[0], shape[1:]
    verbs, objects = labels.vocabulary.shape
    if rows != len(labels.split(split)):
        for other in "train", "val", "test":
            if rows == len(labels.split(other)):
                return f" Are these the scores of {other}?"
    if row_shape == (objects, verbs) and verbs != objects:
        return " Verbs come before objects: swap the last two axes."
    if math.prod(row_shape) >= verbs * objects:
        return ""
    new_verbs, new_objects = labels.vocabulary.untrained_names()
    if new_verbs or new_objects:
        names = bulleted(map(repr, new_verbs + new_objects))
        return (
            f" These labels never occur in train, so may be outside the model's vocabulary:{names}"
        )
    if row_shape:
        return " Give every pair a column, with -inf where the model has no score."
    return ""
