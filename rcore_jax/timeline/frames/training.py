"""Trains a frame model on a run's labels, and scores it on recordings that it has not met."""

import collections
import dataclasses
import logging
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from tqdm import tqdm

from input_pipeline.clips import Clip
from input_pipeline.labels import Labels, copies, coverage
from input_pipeline.names import is_idle_verb
from input_pipeline.splits.recordings import recording_groups
from input_pipeline.video import recording, timing
from rcore_jax.timeline import events, scoring
from rcore_jax.timeline.baselines import BlindBaseline, scores_beside_blind
from rcore_jax.timeline.events import Event, Pair
from rcore_jax.timeline.frames import curves
from rcore_jax.timeline.frames.curves import Search
from rcore_jax.timeline.frames.examples import Example
from rcore_jax.timeline.frames.features import FrameFeatures
from rcore_jax.timeline.frames.fitting import Method
from rcore_jax.timeline.frames.folds import folds
from rcore_jax.timeline.frames.hmm import Hmm
from rcore_jax.timeline.labelled_spans import LabelledSpan, labelled_spans

_ENCODING = "{desc}: {percentage:3.0f}%|{bar}| {n:.0f}/{total:.0f} s [{elapsed}<{remaining}]"

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Trained:
    """A model and a blind baseline, both fitted on all examples.

    `scores` are the cross-validated figures for JSON, or None if nothing could be held out.
    `held_out` are the events that they count.
    """

    hmm: Hmm
    baseline: BlindBaseline
    scores: dict[str, Any] | None
    held_out: list[Event]


def train(
    labels: Labels,
    encode: Callable[[Path], FrameFeatures],
    method: Method,
    fold_count: int,
    tuned: Sequence[Pair] = (),
) -> Trained | None:
    """Learns from the train split, if at least half of its actions are neighbours in longer videos.

    Otherwise it returns None. `encode` gives a video's features, and the other arguments are those
    of `fit_and_test`.
    """
    clips = labels.split("train")
    _, segments = _actions_and_segments(labels)
    if not are_uncut(labels):
        if segments:
            log.info("Few of the clips share a video, so timelines will go by windows")
        return None

    idle = [clip for clip in clips if is_idle_verb(clip.verb)]
    idle += [row for row in labels.idle if row.split in ("train", None)]
    groups, is_one_recording = _groups(segments, idle, fold_count)
    to_learn_from = coverage.with_some_idle_time(labels)
    if to_learn_from.unknown != labels.unknown:
        log.info("The labels are all from reviews, so the gaps of finished ones are presumed idle")
    spans = labelled_spans(to_learn_from, groups)
    if not any(span.actions for span in spans):
        return None
    features = _encode_all(dict.fromkeys(span.path for span in spans), encode)
    examples = [Example(span, features[span.path]) for span in spans]
    return fit_and_test(examples, method, fold_count, is_one_recording, tuned)


def fit_and_test(
    examples: Sequence[Example],
    method: Method,
    fold_count: int,
    is_one_recording: bool = False,
    tuned: Sequence[Pair] = (),
) -> Trained:
    """Fits a model on all examples, and scores the method on groups that are held out in turn.

    A held-out span is scored whole, with any actions that are hidden in its gaps. To leave those
    out would hide false alarms too.

    Args:
        examples: The labelled spans, with their videos' features.
        method: Fits a model. Its seed deals the groups to the folds.
        fold_count: The most folds to score on.
        is_one_recording: Whether the groups are parts of one recording. The scores say so.
        tuned: The actions whose curves to trace. By default, as many as can be afforded.
    """
    splits = list(folds(examples, fold_count, method.seed))
    log.info("Fitting the timeline's model, and testing it in %d folds", len(splits))
    searches: list[Search] = []
    baselines = []
    with tqdm(desc="timeline", total=len(splits) + 1, unit="fit", disable=None, leave=False) as bar:
        # The largest fit comes first, before the searches take their memory.
        hmm, left_out_seconds = method.fit(examples)
        bar.update()
        for fitted_on, held_out in splits:
            searches += method.searches(method.fit(fitted_on).hmm, held_out)
            baselines += [BlindBaseline.fit(_spans(fitted_on))] * len(held_out)
            bar.update()
    if left_out_seconds >= 1:
        log.warning("%s", scoring.left_out(left_out_seconds))

    scores = None
    trials = [search.trial() for search in searches]
    if trials:
        scores = scores_beside_blind(trials, baselines)
        _add_curves(scores["actions"], searches, tuned)
        scores["folds"] = len(splits)
        scores["is_one_recording"] = is_one_recording
        scores["left_out_seconds"] = left_out_seconds
    return Trained(hmm, BlindBaseline.fit(_spans(examples)), scores, events.of_trials(trials))


def _add_curves(
    actions: list[dict[str, Any]], searches: Sequence[Search], tuned: Sequence[Pair]
) -> None:
    """Gives a `curve` to those `actions` that are `tuned` or, if none is, that can be afforded."""
    pairs = tuned or curves.affordable(actions, searches)
    log.info("Trying the sensitivities of %d of the %d actions", len(pairs), len(actions))
    traced = curves.traced(searches, pairs)
    spans = _spans(search.example for search in searches)
    for action in actions:
        pair = action["verb"], action["object"]
        if pair in traced and action["labelled"]:
            points = curves.before_flood(traced[pair], pair, spans)
            action["curve"] = [point._asdict() for point in points]


def _spans(examples: Iterable[Example]) -> list[LabelledSpan]:
    return [example.span for example in examples]


def are_uncut(labels: Labels) -> bool:
    """Says whether at least half of the training actions share their video with another."""
    actions, segments = _actions_and_segments(labels)
    if not segments or 2 * len(segments) < len(actions):
        return False
    per_video = collections.Counter(clip.source.path for clip in segments)
    neighbours = sum(count for path, count in per_video.items() if count > 1 and path.is_file())
    # Segments that were checked here and there in a timeline take nothing from the first labels.
    labelled = [clip for clip in actions if clip.checked is None]
    return 2 * neighbours >= max(len(labelled), 1)


def _actions_and_segments(labels: Labels) -> tuple[list[Clip], list[Clip]]:
    """Returns the training clips that are not idle, and those of them that are part of a video."""
    actions = [clip for clip in labels.split("train") if not is_idle_verb(clip.verb)]
    return actions, [clip for clip in actions if not clip.source.is_whole]


def _groups(
    segments: list[Clip], idle: list[Clip], fold_count: int
) -> tuple[dict[Clip, int], bool]:
    """Returns the group of each row, and whether all segments are of one recording.

    That one is cut in time into at most `fold_count` groups, each of two or more segments.
    """
    rows = segments + idle
    numbers, _ = recording_groups(rows)
    groups = dict(zip(rows, numbers, strict=True))
    footage_numbers, is_one_recording = recording_groups(segments)
    if not is_one_recording:
        return groups, False

    # Segments that overlap, or are copies of each other, have one number, and so get one rank.
    footage_of = dict(zip(segments, footage_numbers, strict=True))
    footage_count = len(set(footage_numbers))
    group_count = max(min(fold_count, footage_count // 2), 1)
    videos = {clip.source.path for clip in segments if clip.source.path.is_file()}
    ranks: dict[int, int] = {}
    rank = 0
    for row in _in_order_of_time([row for row in rows if row.source.path in videos]):
        if row in footage_of:
            rank = ranks.setdefault(footage_of[row], len(ranks))
        # The numbers below that of the rows are taken, by any idle videos.
        groups[row] = len(rows) + rank * group_count // footage_count
    return groups, True


def _in_order_of_time(rows: list[Clip]) -> list[Clip]:
    """Sorts rows by their video, for which a copy stands too, and then by their times."""
    places = {}
    for row, renamed in zip(rows, copies.under_one_name(rows), strict=True):
        places[row] = renamed.source.path, recording.seconds_of(row.source)
    return sorted(rows, key=places.__getitem__)


def _encode_all(
    videos: Iterable[Path], encode: Callable[[Path], FrameFeatures]
) -> dict[Path, FrameFeatures]:
    """Returns each video's features. Progress goes to a bar or, with no terminal, to the log."""
    lengths = {video: timing.length(video) for video in videos}
    total = sum(lengths.values())
    log.info("Encoding %s of uncut video, unless it is cached", scoring.duration(total))
    features = {}
    with tqdm(
        desc="all videos", total=total, bar_format=_ENCODING, disable=None, leave=False
    ) as bar:
        for number, (video, seconds) in enumerate(lengths.items(), 1):
            if bar.disable:
                log.info("Video %d of %d: %s", number, len(lengths), video.name)
            features[video] = encode(video)
            bar.update(min(seconds, total - bar.n))
    return features
