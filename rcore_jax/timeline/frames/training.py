"""Trains a frame model by nested cross-validation.

The inner folds choose its hyperparameters, and the outer ones say how well it does on recordings
that it has not met.
"""

import dataclasses
import itertools
import logging
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from input_pipeline.clips import Clip
from input_pipeline.labels import Labels
from input_pipeline.labels.vocabulary import Vocabulary
from input_pipeline.names import is_idle_verb
from input_pipeline.splits.recordings import recording_groups
from rcore_jax.timeline import scoring
from rcore_jax.timeline.baselines import BlindBaseline, scores_beside_blind
from rcore_jax.timeline.frames import decoding, estimation
from rcore_jax.timeline.frames.alignment import Example
from rcore_jax.timeline.frames.features import STEP_SECONDS, FrameFeatures
from rcore_jax.timeline.frames.hmm import Hmm
from rcore_jax.timeline.labelled_spans import LabelledSpan, labelled_spans
from rcore_jax.timeline.scoring import Trial
from rcore_jax.timeline.segments import Action

# The hyperparameters to choose among. The first of each is the default.
_SUBTRACTS_BACKGROUND = True, False
_EMISSION_WEIGHTS = 6.0, 3.0, 12.0
# In points, by which other hyperparameters must beat the defaults on held-out recordings.
_WORTH_A_CHANGE = 2.0
_INNER_FOLDS = 3
_SECONDS_TO_CHOOSE_ON = 1800

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Trained:
    """A model and a blind baseline, both fitted on all examples.

    `scores` are the cross-validated figures for JSON, or None if nothing could be held out.
    """

    hmm: Hmm
    baseline: BlindBaseline
    scores: dict[str, Any] | None


class _Hyperparameters(NamedTuple):
    subtracts_background: bool
    emission_weight: float


def train(
    labels: Labels, encode: Callable[[Path], FrameFeatures], new_share: float, folds: int, seed: int
) -> Trained | None:
    """Learns from the train split, if at least half of its clips are neighbours in longer videos.

    Otherwise it returns None. `encode` gives a video's features, and the other arguments are those
    of `fit_and_test`.
    """
    clips = labels.split("train")
    segments = [clip for clip in clips if clip.source.span != (0, np.inf)]
    if 2 * len(segments) < len(clips):
        return None
    groups, is_one_recording = recording_groups(segments)
    if is_one_recording:
        groups = _consecutive_groups(segments, folds)
    spans = labelled_spans(labels, dict(zip(segments, groups, strict=True)))
    if not _are_mostly_neighbours(clips, spans):
        log.info("Few of the segments follow one another, so timelines will go by windows")
        return None

    videos = dict.fromkeys(span.path for span in spans)
    log.info("Learning from every frame of %d uncut videos", len(videos))
    features = {path: encode(path) for path in videos}
    examples = [Example(span, features[span.path]) for span in spans if span.actions]
    return fit_and_test(examples, labels.vocabulary, new_share, folds, seed, is_one_recording)


def fit_and_test(
    examples: Sequence[Example],
    names: Vocabulary,
    new_share: float,
    folds: int,
    seed: int,
    is_one_recording: bool = False,
) -> Trained:
    """Fits a model on all examples, and scores the method on groups that are held out in turn.

    Args:
        examples: The labelled spans, with their videos' features.
        names: The verbs and objects.
        new_share: The share of the actions that are expected to show an unseen pair.
        folds: The most folds to score on.
        seed: Deals the groups to the folds.
        is_one_recording: Whether the groups are parts of one recording. The scores say so.
    """
    splits = list(_folds(examples, folds, seed))
    trials: list[Trial] = []
    baselines = []
    for fitted_on, held_out in splits:
        hmm = _tune_and_fit(fitted_on, names, new_share, seed)
        trials += _trials(hmm, held_out, names, new_share)
        baseline = BlindBaseline.fit([example.span for example in fitted_on])
        baselines += [baseline] * len(held_out)
    scores = None
    if trials:
        scores = scores_beside_blind(trials, baselines)
        scores |= {"folds": len(splits), "is_one_recording": is_one_recording}
    return Trained(
        hmm=_tune_and_fit(examples, names, new_share, seed),
        baseline=BlindBaseline.fit([example.span for example in examples]),
        scores=scores,
    )


def _consecutive_groups(segments: Sequence[Clip], folds: int) -> list[int]:
    """Cuts one recording into at most `folds` groups in time, each of two or more segments."""
    spans = [clip.source.span for clip in segments]
    starts = [start for start, _ in spans]
    ranks = np.argsort(np.argsort(starts))
    group_count = min(folds, len(segments) // 2)
    return (ranks * group_count // len(segments)).tolist()


def _are_mostly_neighbours(clips: Sequence[Clip], spans: Sequence[LabelledSpan]) -> bool:
    """Says whether at least half of the labelled actions share their span with another."""
    neighbours = sum(len(span.actions) for span in spans if len(span.actions) > 1)
    # Segments that were checked here and there in a timeline take nothing from the first labels.
    labelled = [clip for clip in clips if clip.checked is None and not is_idle_verb(clip.verb)]
    return 2 * neighbours >= max(len(labelled), 1)


def _tune_and_fit(
    examples: Sequence[Example], names: Vocabulary, new_share: float, seed: int
) -> Hmm:
    """Fits a model to all examples, with the hyperparameters that do best on folds within them."""
    chosen = _best_hyperparameters(_sample(examples, seed), names, new_share, seed)
    hmm = estimation.fit(examples, names, chosen.subtracts_background)
    return dataclasses.replace(hmm, emission_weight=chosen.emission_weight)


def _sample(examples: Sequence[Example], seed: int) -> list[Example]:
    """Draws about `_SECONDS_TO_CHOOSE_ON` of footage, but no fewer examples than inner folds."""
    order = np.random.default_rng(seed).permutation(len(examples))
    shuffled = [examples[index] for index in order]
    total_seconds = np.cumsum([example.span.seconds for example in shuffled])
    count = int(total_seconds.searchsorted(_SECONDS_TO_CHOOSE_ON))
    return shuffled[: max(count, _INNER_FOLDS)]


def _best_hyperparameters(
    examples: Sequence[Example], names: Vocabulary, new_share: float, seed: int
) -> _Hyperparameters:
    """Chooses by the mean of held-out F1@50 and frame accuracy, in favour of the defaults."""
    trials: dict[_Hyperparameters, list[Trial]] = {}
    for fitted_on, held_out in _folds(examples, _INNER_FOLDS, seed):
        for subtracts_background in _SUBTRACTS_BACKGROUND:
            hmm = estimation.fit(fitted_on, names, subtracts_background)
            for weight in _EMISSION_WEIGHTS:
                weighted = dataclasses.replace(hmm, emission_weight=weight)
                so_far = trials.setdefault(_Hyperparameters(subtracts_background, weight), [])
                so_far += _trials(weighted, held_out, names, new_share)

    default = _Hyperparameters(_SUBTRACTS_BACKGROUND[0], _EMISSION_WEIGHTS[0])
    if not trials:
        return default
    merits = {}
    for candidate, its_trials in trials.items():
        figures = scoring.figures(its_trials)
        merits[candidate] = (figures["f1_50"] + figures["frames"]) / 2
    merits[default] += _WORTH_A_CHANGE
    return max(merits, key=merits.__getitem__)


def _folds(
    examples: Sequence[Example], count: int, seed: int
) -> Iterator[tuple[list[Example], list[Example]]]:
    """Yields each fold's training and test examples, or nothing if all are of one group."""
    groups = list({example.span.group for example in examples})
    if len(groups) < 2:
        return
    shuffled = np.random.default_rng(seed).permutation(groups).tolist()
    for fold in range(min(count, len(groups))):
        test_groups = set(shuffled[fold::count])
        fitted_on = [example for example in examples if example.span.group not in test_groups]
        held_out = [example for example in examples if example.span.group in test_groups]
        yield fitted_on, held_out


def _trials(
    hmm: Hmm, examples: Sequence[Example], names: Vocabulary, new_share: float
) -> Iterator[Trial]:
    """Decodes each example's span, and yields it with the actions that were found in it."""
    allowed = decoding.allowed_pairs(names, wanted=names, allows_idle=True)
    for _, grouped in itertools.groupby(examples, key=lambda example: example.span.path):
        of_one_video = list(grouped)
        observations = hmm.observations(of_one_video[0].features)
        for example in of_one_video:
            actions = []
            for detection in decoding.decode(hmm, observations[example.steps], allowed, new_share):
                start = (example.steps.start + detection.start) * STEP_SECONDS
                end = (example.steps.start + detection.stop) * STEP_SECONDS
                verb, object_ = names.names(detection.pair)
                actions.append(Action(start, end, verb, object_))
            yield Trial(example.span, actions)
