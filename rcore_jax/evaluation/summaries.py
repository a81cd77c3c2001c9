"""The few numbers per clip that the metrics need, so that no score matrix is ever kept."""

import dataclasses
from collections.abc import Iterable

import numpy as np
from jaxtyping import Float, Int


@dataclasses.dataclass(frozen=True)
class Summaries:
    """Pair indices."""

    truth: Int[np.ndarray, " N"]
    predicted: Int[np.ndarray, " N"]


def summarise(
    batches: Iterable[Float[np.ndarray, "B V O"]], truth: Int[np.ndarray, " N"]
) -> Summaries:
    best = [scores.reshape(len(scores), -1).argmax(axis=1) for scores in batches]
    return Summaries(truth, np.concatenate(best))
