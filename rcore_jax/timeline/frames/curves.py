"""Each action's misses and false alarms on held-out footage, as its sensitivity changes.

Every point of a curve is a whole search of all that footage, with one action's sensitivity changed.
So it is just what a user gets who gives that sensitivity, unless the chains are so many that they
are pruned. That is done once here, with no sensitivity.
"""

import collections
import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool

from input_pipeline.labels.vocabulary import Vocabulary
from rcore_jax.timeline import events
from rcore_jax.timeline.events import Pair
from rcore_jax.timeline.frames import viterbi
from rcore_jax.timeline.frames.decoding import Trellis
from rcore_jax.timeline.frames.examples import Example
from rcore_jax.timeline.labelled_spans import LabelledSpan
from rcore_jax.timeline.matching import Matching, Trial
from rcore_jax.timeline.segments import Action

SENSITIVITIES = -16, -8, -4, -2, -1, 0, 0.5, 1, 2, 3, 4, 5, 6, 8, 12, 16, 32
# A curve ends before the action's segments outlast its labels by this share of the other footage.
_FLOOD = 0.25
# What all curves together may cost, in the units of `Search.work`. It is about 20 s of one core.
_MOST_WORK = 2e10
# Of the paths that are searched at once: their back pointers' bytes, and their transitions.
_MOST_BYTES = 200_000_000
_MOST_TRANSITIONS = 100_000


class Point(NamedTuple):
    """What an action's segments come to at one sensitivity. They last `seconds` in all."""

    sensitivity: float
    found: int
    false_alarms: int
    seconds: float

    @classmethod
    def of(cls, sensitivity: float, trials: Iterable[Trial]) -> "Point":
        """Scores trials that hold only one action's labels and segments."""
        found = 0
        predicted = 0
        seconds = 0.0
        for trial in trials:
            matching = Matching.of(trial)
            found += int(matching.is_found(events.OVERLAP).sum())
            predicted += len(matching.predicted)
            seconds += float(np.diff(matching.predicted.edges).sum())
        return cls(sensitivity, found, predicted - found, round(seconds, 2))


@dataclasses.dataclass(frozen=True)
class Search:
    """A labelled example, and the `trellis` of a model with these `names`, which decodes it."""

    example: Example
    trellis: Trellis
    names: Vocabulary

    @property
    def work(self) -> int:
        """About how many sums one path takes: one for each transition, and a few for each state."""
        steps, chains, states = self.trellis.log_emissions.shape
        return steps * chains * (chains + 8 * states)

    def trial(self) -> Trial:
        """Returns the example's span with the actions that the model finds, as it was trained."""
        trellis = self.trellis
        visits = viterbi.best_path(trellis.steered, trellis.mean_steps, trellis.log_transitions)
        verbs, _ = trellis.pairs.T
        return Trial(self.example.span, self._actions(visits, verbs < len(self.names.verbs)))

    def tuned_trials(self, settings: Sequence[tuple[Pair, float]]) -> Iterator[Trial]:
        """Yields for each pair and sensitivity the labelled and the found actions of that pair."""
        trellis = self.trellis
        span = self.example.span
        steps, chains, states = trellis.log_emissions.shape
        path_bytes = steps * chains * (states + 2)
        batch_size = max(min(_MOST_BYTES // path_bytes, _MOST_TRANSITIONS // chains**2), 1)
        for first in range(0, len(settings), batch_size):
            pairs, sensitivities = zip(*settings[first : first + batch_size], strict=True)
            is_tuned = np.array([self._chains_of(pair) for pair in pairs])
            offsets = np.where(is_tuned, trellis.step_weight * np.array(sensitivities)[:, None], 0)
            paths = viterbi.best_paths(
                trellis.log_emissions, trellis.mean_steps, trellis.log_transitions, offsets
            )
            for pair, visits, is_its_chain in zip(pairs, paths, is_tuned, strict=True):
                labelled = [action for action in span.actions if action.pair == pair]
                found = self._actions(visits, is_its_chain)
                yield Trial(dataclasses.replace(span, actions=labelled), found)

    def _chains_of(self, pair: Pair) -> Bool[np.ndarray, " K"]:
        verb, object_ = pair
        indices = self.names.verbs.index(verb), self.names.objects.index(object_)
        return (self.trellis.pairs == indices).all(axis=1)

    def _actions(
        self, visits: Iterable[viterbi.Visit], is_wanted: Bool[np.ndarray, " K"]
    ) -> list[Action]:
        """Turns the visits to the marked chains into actions in the example's video."""
        actions = []
        for visit in visits:
            if is_wanted[visit.chain]:
                start, end = self.example.interval_of(visit.start, visit.stop)
                verb, object_ = self.trellis.pairs[visit.chain]
                names = self.names.verbs[verb], self.names.objects[object_]
                actions.append(Action(start, end, *names))
        return actions


def traced(searches: Sequence[Search], pairs: Sequence[Pair]) -> dict[Pair, list[Point]]:
    """Returns for each pair a point for each of `SENSITIVITIES`, summed over the searches."""
    settings = list(itertools.product(pairs, SENSITIVITIES))
    trials = collections.defaultdict(list)
    for search in searches:
        for setting, trial in zip(settings, search.tuned_trials(settings), strict=True):
            trials[setting].append(trial)
    return {pair: [Point.of(each, trials[pair, each]) for each in SENSITIVITIES] for pair in pairs}


def before_flood(curve: Iterable[Point], pair: Pair, spans: Sequence[LabelledSpan]) -> list[Point]:
    """Ends a curve where a raised sensitivity names the action for much too much of the time.

    Long segments overlap labels by luck, and count as few false alarms however useless they are.
    """
    labelled = sum(each.seconds for span in spans for each in span.actions if each.pair == pair)
    other_footage = sum(span.known_seconds for span in spans) - labelled
    most_seconds = labelled + _FLOOD * other_footage
    kept = []
    for point in curve:
        if point.sensitivity > 0 and point.seconds > most_seconds:
            break
        kept.append(point)
    return kept


def affordable(actions: Iterable[Mapping[str, Any]], searches: Sequence[Search]) -> list[Pair]:
    """Returns the pairs to trace if the user named none: all, or those with most mistakes.

    `actions` are those of `events.figures`. The work grows with their number cubed.
    """
    labelled = [action for action in actions if action["labelled"]]
    labelled.sort(key=lambda action: action["missed"] + action["false_alarms"], reverse=True)
    work_of_one = len(SENSITIVITIES) * sum(search.work for search in searches)
    count = max(int(_MOST_WORK / work_of_one), 1)
    return [(action["verb"], action["object"]) for action in labelled[:count]]
