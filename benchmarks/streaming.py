"""What a stream's delay costs, beside the timeline of a whole recording.

    python -m benchmarks.streaming LABELS [--by=person] [--folds=N] [--delays 2 4 8] [--action=NAME]

Recordings are held out as in `benchmarks.uncut`, and each is a stream of its own, which begins
knowing nothing of it. Scores are in percent, and all figures are means over the seeds.

"told after" is the median time from the labelled start of an action that is found to its `start`
event. With `--action`, it and the counts are for that verb or class alone, at any `--sensitivity`.
"""

import dataclasses
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks import commands, uncut
from benchmarks.output import Row, show
from rcore_jax.cli import options
from rcore_jax.timeline import events, scoring
from rcore_jax.timeline.baselines import BlindBaseline, scores_beside_blind
from rcore_jax.timeline.frames.detector import Detector
from rcore_jax.timeline.frames.examples import Example
from rcore_jax.timeline.frames.features import APPEARANCE_STRIDE, STEP_SECONDS, FrameFeatures
from rcore_jax.timeline.frames.fitting import Method
from rcore_jax.timeline.frames.folds import folds
from rcore_jax.timeline.frames.online import Change, OnlineDecoder
from rcore_jax.timeline.matching import Matching, Trial
from rcore_jax.timeline.segments import Action, Detection

_SCORES = "f1_10", "f1_50", "frames"


class _HeldOut(NamedTuple):
    """An example, with a detector and a blind baseline that were fitted without it."""

    example: Example
    detector: Detector
    baseline: BlindBaseline


def changes_in_time(
    decoder: OnlineDecoder, features: FrameFeatures
) -> Iterator[tuple[Change, float]]:
    """Feeds a recording to the decoder, and yields each change with the second when it came."""
    for step, motion in enumerate(features.motion):
        appearance = None
        if decoder.wants_appearance:
            appearance = features.appearance[step // APPEARANCE_STRIDE]
        for change in decoder.add(motion, appearance):
            yield change, (step + 0.5) * STEP_SECONDS
    for change in decoder.finish():
        yield change, features.seconds


def _told(held_out: _HeldOut, delay: float | None) -> dict[Action, float]:
    """Returns when each action that is found was first told of. With no delay, that is the end."""
    detector = held_out.detector
    features = held_out.example.features

    def named(found: Detection) -> Action:
        verb, object_ = detector.names.names(found.pair)
        return Action(found.start * STEP_SECONDS, found.stop * STEP_SECONDS, verb, object_)

    if delay is None:
        return {named(found): features.seconds for found in detector.detections(features)}
    told = {}
    for change, seconds in changes_in_time(OnlineDecoder(detector, delay), features):
        if change.kind == "start":
            started = seconds
        else:
            told[named(change.detection)] = started
    return told


def _figures(cases: Sequence[_HeldOut], delay: float | None, verb: str | None) -> dict[str, float]:
    """Scores the cases at one delay. With a `verb`, only its actions are counted and timed."""
    trials = []
    counted_trials = []
    waits = []
    for case in cases:
        span = case.example.span
        told = _told(case, delay)
        trials.append(Trial(span, list(told)))
        labelled = [action for action in span.actions if verb in (None, action.verb)]
        predicted = [action for action in told if verb in (None, action.verb)]
        counted = Trial(dataclasses.replace(span, actions=labelled), predicted)
        counted_trials.append(counted)
        matching = Matching.of(counted)
        for index, is_found in enumerate(matching.is_found(events.OVERLAP)):
            if is_found:
                finder = matching.predicted.actions[matching.finders[index]]
                waits.append(told[finder] - matching.truth.actions[index].start)

    scores = scores_beside_blind(trials, [case.baseline for case in cases])
    counts = events.figures(counted_trials)["overall"]
    return {scoring.HEADINGS[key]: scores[key] for key in _SCORES} | {
        "blind F1@50": scores["blind"]["f1_50"],
        "labelled": counts["labelled"],
        "found": counts["found"],
        "false alarms an hour": counts["false_alarms_per_hour"],
        "told after, s": statistics.median(waits) if waits else float("nan"),
    }


def _held_out(
    examples: Sequence[Example], method: Method, fold_count: int, sensitivity: dict[str, float]
) -> list[_HeldOut]:
    cases = []
    for fitted_on, held_out in folds(examples, fold_count, method.seed):
        hmm = method.fit(fitted_on).hmm
        detector = Detector(hmm, method.names, method.names, method.new_share)
        detector = detector.with_sensitivity(sensitivity)
        baseline = BlindBaseline.fit([example.span for example in fitted_on])
        cases += [_HeldOut(example, detector, baseline) for example in held_out]
    return cases


def main() -> None:
    parser = commands.parser(__doc__, "quick:light")
    parser.add_argument("labels", type=Path)
    parser.add_argument("--by", default="recording")
    parser.add_argument("--folds", type=int)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--delays", type=float, nargs="+", default=[2, 4, 8], metavar="SECONDS")
    parser.add_argument("--action", metavar="NAME")
    options.add_sensitivity(parser)
    arguments, config = commands.parse(parser)
    examples, names = uncut.encoded(arguments.labels, arguments.by, config)
    fold_count = arguments.folds or len(examples)
    by_seed = [
        _held_out(examples, Method(names, seed=seed), fold_count, arguments.sensitivity)
        for seed in range(arguments.seeds)
    ]

    rows: list[Row] = []
    for delay in [*arguments.delays, None]:
        runs = [_figures(cases, delay, arguments.action) for cases in by_seed]
        means = {name: statistics.fmean(run[name] for run in runs) for name in runs[0]}
        rows.append({"delay, s": delay or "whole recording"} | means)
    show(rows, arguments.json)


if __name__ == "__main__":
    commands.run(main)
