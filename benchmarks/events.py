"""What it costs in false alarms to find most of one action, with recordings held out in turn.

    python -m benchmarks.events LABELS --action=falling [--recall=0.9] [--folds=5] [--seeds=3]

LABELS must label every action, and `--by` names the column that groups the recordings. A detector's
setting is the strictest that reaches the recall, or else that finds the most. It is chosen in two
ways: on all folds, as a reader of the report does, and for each fold on the others alone, which is
a fair test of that. A seed deals the folds. Figures are the mean ± the standard deviation over
seeds, and --json gives each seed's.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy

from benchmarks import commands, uncut
from benchmarks.output import Row, show
from input_pipeline.errors import UserError
from input_pipeline.labels.vocabulary import Vocabulary
from rcore_jax.timeline import sensitivity
from rcore_jax.timeline.events import Pair
from rcore_jax.timeline.frames import curves
from rcore_jax.timeline.frames.curves import Point
from rcore_jax.timeline.frames.examples import Example, runs
from rcore_jax.timeline.frames.features import STEP_SECONDS
from rcore_jax.timeline.frames.fitting import Method
from rcore_jax.timeline.frames.folds import folds
from rcore_jax.timeline.labelled_spans import LabelledSpan
from rcore_jax.timeline.matching import Trial
from rcore_jax.timeline.segments import Action

# The shares of the training footage that a threshold on the motion lets through.
_MOVING_SHARES = np.arange(1, 20) / 20
# The lengths of a clock's alarms, in multiples of the action's median length.
_CLOCK_LENGTHS = np.arange(12, 1.9, -0.5)


class _Fold(NamedTuple):
    fitted_on: list[Example]
    held_out: list[Example]
    seed: int


class _Curve(NamedTuple):
    """A detector's points on some spans, from its strictest setting to its most lenient."""

    points: list[Point]
    spans: list[LabelledSpan]

    @classmethod
    def pooled(cls, parts: Sequence["_Curve"]) -> "_Curve":
        by_setting = zip(*(part.points for part in parts), strict=True)
        points = [_sum(same) for same in by_setting]
        return cls(points, [span for part in parts for span in part.spans])

    def labelled(self, pair: Pair) -> int:
        return sum(action.pair == pair for span in self.spans for action in span.actions)


_Detector = Callable[[_Fold, Pair], list[Point]]
# Each way of choosing a setting, by its name.
_Ways = Mapping[str, Callable[[Sequence[_Curve]], Point]]


@dataclasses.dataclass(frozen=True)
class _Choice:
    """How a setting is chosen. With `as_reported`, only among those that a report would show."""

    pair: Pair
    recall: float
    as_reported: bool = False

    def on_all(self, of_folds: Sequence[_Curve]) -> Point:
        pooled = _Curve.pooled(of_folds)
        return pooled.points[self._index(pooled)]

    def on_the_others(self, of_folds: Sequence[_Curve]) -> Point:
        points = []
        for own in of_folds:
            others = _Curve.pooled([curve for curve in of_folds if curve is not own])
            points.append(own.points[self._index(others)])
        return _sum(points)

    def _index(self, curve: _Curve) -> int:
        points = curve.points
        if self.as_reported:
            points = curves.before_flood(points, self.pair, curve.spans)
        enough = math.ceil(self.recall * curve.labelled(self.pair) - 1e-9)
        return int(np.argmax([min(point.found, enough) for point in points]))


def _sum(points: Sequence[Point]) -> Point:
    """Adds up the points of several folds, at the mean of their settings."""
    settings, found, false_alarms, seconds = zip(*points, strict=True)
    return Point(float(np.mean(settings)), sum(found), sum(false_alarms), sum(seconds))


def _as_trained(of_folds: Sequence[_Curve]) -> Point:
    return _Curve.pooled(of_folds).points[curves.SENSITIVITIES.index(0)]


def _frame_model(
    fold: _Fold,
    pair: Pair,
    names: Vocabulary,
    labels: uncut.Change = uncut.unchanged,
    features: uncut.Change = uncut.unchanged,
) -> list[Point]:
    """Returns the timeline's curve. `labels` and `features` change what it learns from."""
    method = Method(names, seed=fold.seed)
    fitted = method.fit(labels(features(fold.fitted_on, fold.seed), fold.seed))
    searches = list(method.searches(fitted.hmm, features(fold.held_out, fold.seed)))
    return curves.traced(searches, [pair])[pair]


def _motion_threshold(fold: _Fold, pair: Pair) -> list[Point]:
    """Raises an alarm for as long as the mean flow, over an action's length, is above a level."""
    steps = round(_median_seconds(fold.fitted_on, pair) / STEP_SECONDS)

    def motion(example: Example) -> np.ndarray:
        # The features are square roots of the flow.
        flow = np.square(example.features.motion[example.steps], dtype=float).mean(axis=1)
        return np.asarray(scipy.ndimage.uniform_filter1d(flow, max(steps, 1)))

    in_training = np.concatenate([motion(example) for example in fold.fitted_on])
    points = []
    for share in _MOVING_SHARES.tolist():
        level = np.quantile(in_training, 1 - share)
        trials = []
        for example in fold.held_out:
            is_moving = motion(example) > level
            moving = [(start, stop) for start, stop in runs(is_moving) if is_moving[start]]
            trials.append(_trial(example, pair, [example.interval_of(*run) for run in moving]))
        points.append(Point.of(share, trials))
    return points


def _clock(fold: _Fold, pair: Pair) -> list[Point]:
    """Raises one alarm after another, without the video. So it is in alarm all the time."""
    points = []
    for multiple in _CLOCK_LENGTHS.tolist():
        seconds = multiple * _median_seconds(fold.fitted_on, pair)
        trials = []
        for example in fold.held_out:
            span = example.span
            edges = np.append(np.arange(span.start, span.end, seconds), span.end)
            trials.append(_trial(example, pair, list(itertools.pairwise(edges))))
        points.append(Point.of(multiple, trials))
    return points


def _median_seconds(examples: Sequence[Example], pair: Pair) -> float:
    actions = [action for example in examples for action in example.span.actions]
    return float(np.median([action.seconds for action in actions if action.pair == pair]))


def _trial(example: Example, pair: Pair, alarms: Sequence[tuple[float, float]]) -> Trial:
    labelled = [action for action in example.span.actions if action.pair == pair]
    found = [Action(start, end, *pair) for start, end in alarms]
    return Trial(dataclasses.replace(example.span, actions=labelled), found)


def _cross_validated(
    detector: _Detector,
    examples: Sequence[Example],
    pair: Pair,
    fold_count: int,
    seed: int,
) -> list[_Curve]:
    of_folds = []
    for fitted_on, held_out in folds(examples, fold_count, seed):
        points = detector(_Fold(fitted_on, held_out, seed), pair)
        of_folds.append(_Curve(points, [example.span for example in held_out]))
    return of_folds


def _figures(points: Sequence[Point], seconds: float) -> dict[str, list[float]]:
    """Returns the figures of each seed's point, which is from so many `seconds` of footage."""
    return {
        "setting": [point.sensitivity for point in points],
        "found": [point.found for point in points],
        "false alarms an hour": [3600 * point.false_alarms / seconds for point in points],
        "% of the time": [100 * point.seconds / seconds for point in points],
    }


def main() -> None:
    parser = commands.parser(__doc__, "quick:light")
    parser.add_argument("labels", type=Path)
    parser.add_argument("--action", required=True)
    parser.add_argument("--recall", type=float, default=0.9)
    parser.add_argument("--by", default="recording")
    parser.add_argument("--folds", type=int, default=5)
    parser.add_argument("--seeds", type=int, default=3)
    arguments, config = commands.parse(parser)
    examples, names = uncut.encoded(arguments.labels, arguments.by, config)
    index, *others = sensitivity.pairs_called(arguments.action, names)
    if others:
        raise UserError("--action is a verb of several pairs. Give its object too.")
    pair = names.names(index)

    choice = _Choice(pair, arguments.recall)
    reported = dataclasses.replace(choice, as_reported=True)
    usual_ways = {"on all folds": choice.on_all, "on the other folds": choice.on_the_others}
    ways_of_models = {"as trained": _as_trained} | usual_ways
    ways_of_the_timeline = ways_of_models | {
        "on all folds, as reported": reported.on_all,
        "on the other folds, as reported": reported.on_the_others,
    }
    timeline = functools.partial(_frame_model, names=names)
    of_motion = functools.partial(uncut.without, part="appearance")
    shuffled = uncut.with_shuffled_labels
    detectors: list[tuple[str, _Detector, _Ways]] = [
        ("the timeline", timeline, ways_of_the_timeline),
        ("without the appearance", functools.partial(timeline, features=of_motion), ways_of_models),
        ("on shuffled labels", functools.partial(timeline, labels=shuffled), ways_of_models),
        ("a threshold on motion", _motion_threshold, usual_ways),
        ("a clock", _clock, usual_ways),
    ]

    seconds = sum(example.span.known_seconds for example in examples)
    rows = []
    for name, detector, ways in detectors:
        seeds = range(arguments.seeds)
        of_seeds = [_cross_validated(detector, examples, pair, arguments.folds, s) for s in seeds]
        for way, choose in ways.items():
            row: Row = {"detector": name, "chosen": way}
            for heading, values in _figures([choose(each) for each in of_seeds], seconds).items():
                row[heading] = values if arguments.json else uncut.with_spread(values)
            rows.append(row)
    show(rows, arguments.json)


if __name__ == "__main__":
    commands.run(main)
