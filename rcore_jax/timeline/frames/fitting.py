"""From labelled examples to their best `Hmm`: what to learn from, and with which settings."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from input_pipeline.labels import painting
from input_pipeline.labels.painting import Interval
from input_pipeline.labels.vocabulary import Vocabulary
from rcore_jax.timeline import scoring
from rcore_jax.timeline.frames import decoding, estimation, gaps, pace
from rcore_jax.timeline.frames.curves import Search
from rcore_jax.timeline.frames.examples import Example, is_continuous, with_paces
from rcore_jax.timeline.frames.folds import folds
from rcore_jax.timeline.frames.hmm import Hmm
from rcore_jax.timeline.frames.stacks import Stacks
from rcore_jax.timeline.matching import Trial
from rcore_jax.timeline.segments import Action

# The hyperparameters to choose among. The first of each is the default.
_SUBTRACTS_BACKGROUND = True, False
_EMISSION_WEIGHTS = 6.0, 3.0, 12.0
# In points, by which other hyperparameters must beat the defaults on held-out recordings.
_WORTH_A_CHANGE = 2.0
_INNER_FOLDS = 3
_SECONDS_TO_CHOOSE_ON = 1800


class Fitted(NamedTuple):
    """A model, and how much of the gaps it did not learn from, since that looks like actions."""

    hmm: Hmm
    left_out_seconds: float


class _Hyperparameters(NamedTuple):
    subtracts_background: bool
    emission_weight: float


@dataclasses.dataclass(frozen=True)
class Method:
    """How a frame model is fitted.

    Attributes:
        names: The verbs and objects.
        new_share: The share of the actions that are expected to show an unseen pair.
        seed: Deals the groups to folds.
        gaps_are_idle: Whether every action is known to be labelled.
    """

    names: Vocabulary
    new_share: float = 0.0
    seed: int = 0
    gaps_are_idle: bool = False

    def fit(self, examples: Sequence[Example]) -> Fitted:
        """Fits a model to the examples. All that it chooses, it chooses on folds within them."""
        stacks = {each: Stacks(examples, each) for each in _SUBTRACTS_BACKGROUND}
        known = list(examples)
        if not self.gaps_are_idle:
            default_stacks = stacks[_SUBTRACTS_BACKGROUND[0]]
            known = gaps.without_hidden_actions(examples, self.names, default_stacks, self.seed)
        chosen = self._best_hyperparameters(_sample(known, self.seed), stacks)
        its_stacks = stacks[chosen.subtracts_background]
        learnt = self._with_false_alarms(known, its_stacks, chosen.emission_weight)
        adapts_pace = is_continuous(known)
        if adapts_pace:
            learnt = with_paces(learnt)
        hmm = dataclasses.replace(
            estimation.fit(learnt, self.names, its_stacks),
            emission_weight=chosen.emission_weight,
            adapts_pace=adapts_pace,
        )
        return Fitted(hmm, _known_seconds(examples) - _known_seconds(known))

    def trials(self, hmm: Hmm, examples: Iterable[Example]) -> list[Trial]:
        """Returns each example's span with the actions that a fitted model finds in it."""
        return [search.trial() for search in self.searches(hmm, examples)]

    def searches(self, hmm: Hmm, examples: Iterable[Example]) -> Iterator[Search]:
        """Yields each example as a fitted model decodes it, at the example's own pace."""
        # Neighbouring examples are often spans of one video, which is then projected once.
        for _, grouped in itertools.groupby(examples, key=lambda example: example.span.path):
            of_video = list(grouped)
            vectors = hmm.stacker.step_vectors(of_video[0].features)
            for example in of_video:
                paced = pace.adapted(hmm, vectors, example.steps, self._allowed, self.new_share)
                yield self._search(paced, example, paced.observations(vectors, example.steps))

    @functools.cached_property
    def _allowed(self) -> Bool[np.ndarray, "V+1 O+1"]:
        return decoding.allowed_pairs(self.names, wanted=self.names, allows_idle=True)

    def _search(
        self, hmm: Hmm, example: Example, observations: Float[np.ndarray, "steps R"]
    ) -> Search:
        trellis = decoding.trellis(hmm, observations, self._allowed, self.new_share)
        return Search(example, trellis, self.names)

    def _actions(
        self, hmm: Hmm, weight: float, example: Example, observations: Float[np.ndarray, "steps R"]
    ) -> list[Action]:
        """Returns what a model with this emission weight finds in an example's observations."""
        weighted = dataclasses.replace(hmm, emission_weight=weight)
        return list(self._search(weighted, example, observations).trial().predicted)

    def _with_false_alarms(
        self, examples: list[Example], stacks: Stacks, weight: float
    ) -> list[Example]:
        """Notes what a model of the examples still finds in footage that is marked as idle.

        This is hard negative mining. Such footage is too little to move the mean of all idle time,
        so it gets chains of its own.
        """
        if not any(example.span.idle for example in examples):
            return examples
        hmm = estimation.fit(examples, self.names, stacks)
        mined = []
        for example in examples:
            if example.span.idle:
                found = self._actions(hmm, weight, example, hmm.projected(stacks.chunks(example)))
                false_alarms = _mostly_within(example.span.idle, found)
                example = dataclasses.replace(example, false_alarms=false_alarms)
            mined.append(example)
        return mined

    def _best_hyperparameters(
        self, examples: Sequence[Example], stacks: dict[bool, Stacks]
    ) -> _Hyperparameters:
        """Chooses by the mean of held-out F1@50 and frame accuracy, in favour of the defaults."""
        trials: dict[_Hyperparameters, list[Trial]] = {}
        for fitted_on, held_out in folds(examples, _INNER_FOLDS, self.seed):
            for subtracts_background, its_stacks in stacks.items():
                hmm = estimation.fit(fitted_on, self.names, its_stacks)
                for example in held_out:
                    observations = hmm.projected(its_stacks.chunks(example))
                    for weight in _EMISSION_WEIGHTS:
                        found = self._actions(hmm, weight, example, observations)
                        candidate = _Hyperparameters(subtracts_background, weight)
                        trials.setdefault(candidate, []).append(Trial(example.span, found))

        default = _Hyperparameters(_SUBTRACTS_BACKGROUND[0], _EMISSION_WEIGHTS[0])
        if not trials:
            return default
        merits = {}
        for candidate, its_trials in trials.items():
            figures = scoring.figures(its_trials)
            merits[candidate] = (figures["f1_50"] + figures["frames"]) / 2
        merits[default] += _WORTH_A_CHANGE
        return max(merits, key=merits.__getitem__)


def _sample(examples: Sequence[Example], seed: int) -> list[Example]:
    """Draws about `_SECONDS_TO_CHOOSE_ON` of footage with actions, from at least three examples.

    A long example gives only a part, which begins with one of its actions.
    """
    rng = np.random.default_rng(seed)
    longest = _SECONDS_TO_CHOOSE_ON / _INNER_FOLDS
    sample = []
    seconds = 0.0
    for index in rng.permutation(len(examples)):
        example = examples[index]
        span = example.span
        if not span.actions:
            continue
        if span.seconds > longest:
            first = span.actions[rng.integers(len(span.actions))]
            start = min(first.start, span.end - longest)
            end = max(start + longest, first.end)
            actions = [each for each in span.actions if start < each.end and each.start < end]
            span = dataclasses.replace(span, start=start, end=end, actions=actions)
        sample.append(Example(span, example.features))
        seconds += span.seconds
        if seconds >= _SECONDS_TO_CHOOSE_ON:
            break
    return sample


def _mostly_within(intervals: Sequence[Interval], actions: list[Action]) -> list[Action]:
    """Returns the parts within the intervals of those actions that lie mostly within them."""
    covers = painting.union(intervals)
    parts = []
    for action in actions:
        outside = painting.uncovered(action.interval, covers)
        if sum(piece.length for piece in outside) < action.seconds / 2:
            for start, end in painting.uncovered(action.interval, outside):
                parts.append(action._replace(start=start, end=end))
    return parts


def _known_seconds(examples: Sequence[Example]) -> float:
    return sum(example.span.known_seconds for example in examples)
