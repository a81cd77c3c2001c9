"""The few numbers per clip that the metrics need, so that no score matrix is ever kept.

A pair is one index, verb × number of objects + object.
"""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np
from jaxtyping import Bool, Float, Int

from input_pipeline.errors import UserError
from input_pipeline.labels.vocabulary import Vocabulary
from rcore_jax.evaluation import opposites
from rcore_jax.evaluation.confidence import NO_PAIR, Confidence
from rcore_jax.evaluation.reliability import Margins

# In a mean over clips, a logit counts as no further than this below the best, since it may be −inf.
_LOWEST_LOGIT = -50


@dataclasses.dataclass(frozen=True)
class Best:
    """Each clip's best pair among some candidates, or `NO_PAIR` if they all score −inf."""

    pair: Int[np.ndarray, " N"]
    score: Float[np.ndarray, " N"]

    @classmethod
    def among(
        cls, scores: Float[np.ndarray, "B pairs"], candidates: Bool[np.ndarray, " pairs"]
    ) -> Self:
        """Finds each clip's best pair among the `candidates`, or `NO_PAIR` if none has a score."""
        masked = np.where(candidates, scores, -np.inf)
        pair = masked.argmax(axis=1)
        score = masked[np.arange(len(pair)), pair].astype(np.float64)
        return cls(np.where(score > -np.inf, pair, NO_PAIR), score)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Returns the clips of all the parts, end to end."""
        return cls(
            np.concatenate([part.pair for part in parts]),
            np.concatenate([part.score for part in parts]),
        )

    def where(self, chosen: Bool[np.ndarray, " N"]) -> Self:
        """Returns only the `chosen` clips."""
        return type(self)(self.pair[chosen], self.score[chosen])


@dataclasses.dataclass(frozen=True)
class World:
    """Each clip's true pair, and its best seen and best unseen pair among those that are allowed.

    The open world allows every pair, and the closed world only those that occur in the data.
    Whatever bias is added to all unseen pairs, the prediction is one of the two best.
    """

    truth: Int[np.ndarray, " N"]
    is_seen: Bool[np.ndarray, " N"]
    seen: Best
    unseen: Best

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Returns the clips of all the parts, end to end."""
        return cls(
            np.concatenate([part.truth for part in parts]),
            np.concatenate([part.is_seen for part in parts]),
            Best.joined([part.seen for part in parts]),
            Best.joined([part.unseen for part in parts]),
        )

    def where(self, chosen: Bool[np.ndarray, " N"]) -> Self:
        """Returns only the `chosen` clips."""
        return type(self)(
            self.truth[chosen],
            self.is_seen[chosen],
            self.seen.where(chosen),
            self.unseen.where(chosen),
        )

    def predictions(self, bias: float = 0.0) -> Int[np.ndarray, " N"]:
        """Returns each clip's best pair with this bias on unseen pairs. The lowest wins a tie."""
        seen, unseen = self.seen, self.unseen
        biased = unseen.score + bias
        wins_tie = (biased == seen.score) & (unseen.pair < seen.pair)
        return np.where((biased > seen.score) | wins_tie, unseen.pair, seen.pair)


@dataclasses.dataclass(frozen=True)
class Summaries:
    """All that the metrics need of a split's scores.

    Attributes:
        open_world: The best pairs, among all.
        closed_world: The best pairs, among those that occur in the data.
        rank: How many pairs come before the true one. It is infinite if that scores −inf.
        confidence: The probabilities of the best answers and of the label.
        margins: What gives the best answer's probability at any temperature.
        scale: The factor that made logits of the scores, or None if they were probabilities.
        object_only: The object that the model names, with the verb that its scores favour for that
            object on average. It is what the model would answer if it never read a clip's verb.
        opposite_choices: Whether the true verb outscores its opposite.
    """

    open_world: World
    closed_world: World
    rank: Float[np.ndarray, " N"]
    confidence: Confidence
    margins: Margins
    scale: float | None
    object_only: Int[np.ndarray, " N"]
    opposite_choices: opposites.Choices

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Returns the clips of all the parts, end to end."""
        return cls(
            World.joined([part.open_world for part in parts]),
            World.joined([part.closed_world for part in parts]),
            np.concatenate([part.rank for part in parts]),
            Confidence.joined([part.confidence for part in parts]),
            Margins.joined([part.margins for part in parts]),
            parts[0].scale,
            np.concatenate([part.object_only for part in parts]),
            opposites.Choices.joined([part.opposite_choices for part in parts]),
        )


@dataclasses.dataclass(frozen=True)
class _Batch:
    """What is kept of one batch of scores."""

    best_seen: Best
    best_unseen: Best
    best_occurring_unseen: Best
    rank: Float[np.ndarray, " B"]
    confidence: Confidence
    margins: Margins
    beats_opposite: Float[np.ndarray, " B"]


class Summariser:
    """Reduces the scores of a split to `Summaries`, a batch of consecutive clips at a time.

    Args:
        truth: Each clip's pair.
        vocabulary: The names, and the pairs that the model trained on.
        occurring: The pairs that, with the seen ones, make up the closed world.
        source: Whose scores these are, for error messages.
        scale: The factor from scores to logits, or None if the scores are probabilities.
    """

    def __init__(
        self,
        truth: Int[np.ndarray, " N"],
        vocabulary: Vocabulary,
        occurring: Bool[np.ndarray, "V O"],
        source: str = "The model",
        scale: float | None = 1.0,
    ) -> None:
        self._truth = truth
        self._source = source
        self._scale = scale
        self._seen = vocabulary.seen.ravel()
        self._occurring = occurring.ravel()
        self._opposite = opposites.opposite_verbs(vocabulary.verbs)
        self._score_sums = np.zeros(vocabulary.shape)
        self._clips_done = 0
        self._batches: list[_Batch] = []

    def add(self, batch: Float[np.ndarray, "B ..."]) -> None:
        """Takes the next clips' scores, as `[B, V, O]` or as `[B, V·O]`."""
        verbs, objects = self._score_sums.shape
        scores = batch.reshape(len(batch), verbs * objects)
        grid = batch.reshape(len(batch), verbs, objects)
        _check_values(scores, self._clips_done, self._source)
        truth = self._truth[self._clips_done : self._clips_done + len(batch)]
        kept = _Batch(
            best_seen=Best.among(scores, self._seen),
            best_unseen=Best.among(scores, ~self._seen),
            best_occurring_unseen=Best.among(scores, ~self._seen & self._occurring),
            rank=ranks(scores, truth),
            confidence=Confidence.of(grid, truth, self._scale),
            margins=Margins.of(scores, self._scale),
            beats_opposite=opposites.choices(grid, truth, self._opposite),
        )
        self._batches.append(kept)
        self._score_sums += self._summable(grid).sum(axis=0, dtype=np.float64)
        self._clips_done += len(batch)

    def summaries(self) -> Summaries:
        """Returns the summaries of the split, once all of its clips have been added."""
        batches, truth = self._batches, self._truth
        best_seen = Best.joined([batch.best_seen for batch in batches])
        best_unseen = Best.joined([batch.best_unseen for batch in batches])
        best_occurring = Best.joined([batch.best_occurring_unseen for batch in batches])
        open_world = World(truth, self._seen[truth], best_seen, best_unseen)

        # The scores summed over all clips know nothing of any one clip, so they give baselines.
        verbs, objects = self._score_sums.shape
        named_objects = open_world.predictions() % objects
        favoured_verbs = self._score_sums.argmax(axis=0)[named_objects]
        blind_scores = np.broadcast_to(self._score_sums, (len(truth), verbs, objects))
        return Summaries(
            open_world=open_world,
            closed_world=dataclasses.replace(open_world, unseen=best_occurring),
            rank=np.concatenate([batch.rank for batch in batches]),
            confidence=Confidence.joined([batch.confidence for batch in batches]),
            margins=Margins.joined([batch.margins for batch in batches]),
            scale=self._scale,
            object_only=favoured_verbs * objects + named_objects,
            opposite_choices=opposites.Choices(
                own=np.concatenate([batch.beats_opposite for batch in batches]),
                blind=opposites.choices(blind_scores, truth, self._opposite),
            ),
        )

    def _summable(self, grid: Float[np.ndarray, "B V O"]) -> Float[np.ndarray, "B V O"]:
        """Returns scores that can be summed over clips: finite, and relative to a clip's best."""
        if self._scale is None:
            return grid
        with np.errstate(over="ignore"):
            below_best = grid - grid.max(axis=(1, 2), keepdims=True)
            return np.maximum(below_best, _LOWEST_LOGIT / self._scale)


def summarise(
    batches: Iterable[Float[np.ndarray, "B ..."]],
    truth: Int[np.ndarray, " N"],
    vocabulary: Vocabulary,
    occurring: Bool[np.ndarray, "V O"],
    source: str = "The model",
    scale: float | None = 1.0,
) -> Summaries:
    """Passes all the batches through a `Summariser`, which describes the other arguments."""
    summariser = Summariser(truth, vocabulary, occurring, source, scale)
    for batch in batches:
        summariser.add(batch)
    return summariser.summaries()


def ranks(
    scores: Float[np.ndarray, "B C"], truth: Int[np.ndarray, " B"]
) -> Float[np.ndarray, " B"]:
    """Returns how many classes come before each clip's true one, so that 0 is a right answer.

    The lower index wins a tie, as in `argmax`. A true class that scores −inf has an infinite rank.
    """
    found = np.full(len(truth), np.inf)
    for clip, (row, true_class) in enumerate(zip(scores, truth, strict=True)):
        own = row[true_class]
        if own > -np.inf:
            earlier = np.count_nonzero(row[:true_class] >= own)
            later = np.count_nonzero(row[true_class:] > own)
            found[clip] = earlier + later
    return found


def _check_values(scores: Float[np.ndarray, "B pairs"], first_row: int, source: str) -> None:
    """Refuses a row that has NaN or +inf, or nothing but −inf. Its maximum shows all three."""
    highest = scores.max(axis=1)
    bad_rows = np.flatnonzero(~np.isfinite(highest))
    if len(bad_rows):
        row = bad_rows[0]
        found = {"nan": "NaN", "inf": "+inf", "-inf": "only -inf"}[str(highest[row])]
        raise UserError(
            f"{source} has {found} in row {first_row + row} (counting from 0). Scores must be "
            "finite, except for -inf on the pairs that a model cannot predict."
        )
