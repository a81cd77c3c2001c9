"""The few numbers per clip that the metrics need, so that no score matrix is ever kept."""

import dataclasses
from collections.abc import Iterable
from typing import Self

import numpy as np
from jaxtyping import Bool, Float, Int

from input_pipeline.errors import UserError

NO_PAIR = -1


@dataclasses.dataclass(frozen=True)
class Best:
    """Each clip's best pair among some candidates. `NO_PAIR` if they all score −inf."""

    pair: Int[np.ndarray, " N"]
    score: Float[np.ndarray, " N"]

    @classmethod
    def among(
        cls, scores: Float[np.ndarray, "B pairs"], candidates: Bool[np.ndarray, " pairs"]
    ) -> Self:
        masked = np.where(candidates, scores, -np.inf)
        pair = masked.argmax(axis=1)
        score = masked[np.arange(len(pair)), pair].astype(np.float64)
        return cls(np.where(score > -np.inf, pair, NO_PAIR), score)

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        pairs, scores = zip(*((part.pair, part.score) for part in parts), strict=True)
        return cls(np.concatenate(pairs), np.concatenate(scores))


@dataclasses.dataclass(frozen=True)
class World:
    """Whatever bias is added to the unseen pairs, a clip's prediction is one of these two."""

    truth: Int[np.ndarray, " N"]
    is_seen: Bool[np.ndarray, " N"]
    seen: Best
    unseen: Best

    def predictions(self, bias: float = 0.0) -> Int[np.ndarray, " N"]:
        """The lowest index wins a tie."""
        seen, unseen = self.seen, self.unseen
        biased = unseen.score + bias
        wins = (biased > seen.score) | (biased == seen.score) & (unseen.pair < seen.pair)
        return np.where(wins, unseen.pair, seen.pair)


@dataclasses.dataclass(frozen=True)
class Summaries:
    """`rank` is how many pairs come before the true one: infinite if that scores −inf."""

    open_world: World
    closed_world: World
    rank: Float[np.ndarray, " N"]


def summarise(
    batches: Iterable[Float[np.ndarray, "B V O"]],
    truth: Int[np.ndarray, " N"],
    seen: Bool[np.ndarray, "V O"],
    occurring: Bool[np.ndarray, "V O"],
    source: str = "The model",
) -> Summaries:
    """The closed world holds the `seen` pairs and the `occurring` ones."""
    seen = seen.ravel()
    candidates = seen, ~seen, ~seen & occurring.ravel()
    bests, true_ranks, start = [], [], 0
    for batch in batches:
        scores = batch.reshape(len(batch), -1)
        _check_values(scores, start, source)
        bests.append([Best.among(scores, mask) for mask in candidates])
        true_ranks.append(ranks(scores, truth[start : start + len(scores)]))
        start += len(scores)
    best_seen, best_unseen, best_occurring = map(Best.joined, zip(*bests, strict=True))
    return Summaries(
        open_world=World(truth, seen[truth], best_seen, best_unseen),
        closed_world=World(truth, seen[truth], best_seen, best_occurring),
        rank=np.concatenate(true_ranks),
    )


def _check_values(scores: Float[np.ndarray, "B pairs"], first_row: int, source: str) -> None:
    highest = scores.max(axis=1)
    for row in np.flatnonzero(~np.isfinite(highest))[:1]:
        found = {"nan": "NaN", "inf": "+inf", "-inf": "only -inf"}[str(highest[row])]
        raise UserError(
            f"{source} has {found} in row {first_row + row} (counting from 0). Scores must be "
            "finite, except for -inf on the pairs that a model cannot predict."
        )


def ranks(
    scores: Float[np.ndarray, "B pairs"], truth: Int[np.ndarray, " B"]
) -> Float[np.ndarray, " B"]:
    return np.array(
        [
            np.count_nonzero(row[:pair] >= row[pair]) + np.count_nonzero(row[pair:] > row[pair])
            if row[pair] > -np.inf
            else np.inf
            for row, pair in zip(scores, truth, strict=True)
        ]
    )
