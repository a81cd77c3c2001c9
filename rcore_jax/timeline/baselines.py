"""Timelines that are guessed without the video, and a model's scores beside theirs."""

import collections
import dataclasses
import itertools
import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from rcore_jax.timeline import events, scoring
from rcore_jax.timeline.labelled_spans import LabelledSpan
from rcore_jax.timeline.matching import Trial
from rcore_jax.timeline.segments import Action

# Finding the most typical span compares each with all others, so only so many take part.
_MOST_SPANS_COMPARED = 20


@dataclasses.dataclass(frozen=True)
class BlindBaseline:
    """Two guesses that come from the training labels alone.

    Attributes:
        commonest_pair: The verb and object that were labelled most often.
        typical_seconds: An action's median length.
        template: The actions of the most typical training recording, with times as shares of its
            length. It is empty for a model of cut clips.
    """

    commonest_pair: tuple[str, str]
    typical_seconds: float
    template: Sequence[Action] = ()

    @classmethod
    def fit(cls, spans: Sequence[LabelledSpan]) -> Self:
        """Takes as the template the span that, stretched over the others, gets the best F1@50."""
        actions = [action for span in spans for action in span.actions]
        [(pair, _)] = collections.Counter(action.pair for action in actions).most_common(1)
        seconds = float(np.median([action.seconds for action in actions]))
        with_actions = [span for span in spans if span.actions]
        compared = with_actions[:: math.ceil(len(with_actions) / _MOST_SPANS_COMPARED)]
        candidates = [cls(pair, seconds, _as_template(span)) for span in compared]
        return max(candidates, key=lambda candidate: candidate._template_f1(compared))

    def stretched_template(self, span: LabelledSpan) -> list[Action]:
        """Guesses that the span goes as the template did, at its own speed."""
        return _rescaled(self.template, shift=span.start, scale=span.seconds)

    def repeated_commonest(self, span: LabelledSpan) -> list[Action]:
        """Guesses that the commonest action fills the span, over and over."""
        edges = np.arange(span.start, span.end, self.typical_seconds).tolist()
        edges.append(span.end)
        verb, object_ = self.commonest_pair
        return [Action(start, end, verb, object_) for start, end in itertools.pairwise(edges)]

    def _template_f1(self, spans: Sequence[LabelledSpan]) -> float:
        """Returns the F1@50 of answering each span with the stretched template."""
        trials = [Trial(span, self.stretched_template(span)) for span in spans]
        return scoring.figures(trials)["f1_50"]


def scores_beside_blind(
    trials: Sequence[Trial], baselines: Sequence[BlindBaseline]
) -> dict[str, Any]:
    """Returns `scoring.figures` and `events.figures` for JSON, with how much footage they are from.

    Each trial has its own baseline, since each fold has its own training labels. Under `blind`,
    each figure is the best of four guesses: the baselines' two, that nothing ever happens, and that
    the action that takes most of these spans' time never stops.
    """
    spans = [trial.span for trial in trials]
    stretched = []
    repeated = []
    for span, baseline in zip(spans, baselines, strict=True):
        stretched.append(Trial(span, baseline.stretched_template(span)))
        repeated.append(Trial(span, baseline.repeated_commonest(span)))
    always_idle = [Trial(span, []) for span in spans]
    guesses = stretched, repeated, always_idle, _always_the_longest(spans)
    blind = [scoring.figures(guess) for guess in guesses if guess]
    best_blind = {name: max(each[name] for each in blind) for name in scoring.HEADINGS}
    footage = {
        "videos": len({span.path for span in spans}),
        "segments": sum(len(span.actions) for span in spans),
        "seconds": sum(span.known_seconds for span in spans),
        "unknown_seconds": sum(span.seconds - span.known_seconds for span in spans),
    }
    return scoring.figures(trials) | {"blind": best_blind} | footage | events.figures(trials)


def _always_the_longest(spans: Sequence[LabelledSpan]) -> list[Trial]:
    """Fills each span with the pair that takes most time in them all, if there is any action."""
    seconds: dict[tuple[str, str], float] = collections.defaultdict(float)
    for span in spans:
        for action in span.actions:
            seconds[action.pair] += action.seconds
    if not seconds:
        return []
    verb, object_ = max(seconds, key=seconds.__getitem__)
    return [Trial(span, [Action(span.start, span.end, verb, object_)]) for span in spans]


def _as_template(span: LabelledSpan) -> list[Action]:
    """Returns the span's actions with times from 0 at its start to 1 at its end."""
    return _rescaled(span.actions, shift=-span.start / span.seconds, scale=1 / span.seconds)


def _rescaled(actions: Sequence[Action], shift: float, scale: float) -> list[Action]:
    """Returns the actions with each time t moved to `shift` + `scale` × t."""
    return [
        action._replace(start=shift + scale * action.start, end=shift + scale * action.end)
        for action in actions
    ]
