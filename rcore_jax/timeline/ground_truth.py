"""The labels that a model's timelines are scored against."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from input_pipeline.clips import Clip
from input_pipeline.errors import UserError, bulleted
from input_pipeline.labels import Labels, copies
from input_pipeline.labels.vocabulary import Vocabulary
from input_pipeline.names import folded, pair_name
from input_pipeline.splits.recordings import recording_groups
from rcore_jax.inference import training_statistics
from rcore_jax.runs.folder import RunFolder
from rcore_jax.timeline import scoring
from rcore_jax.timeline.baselines import BlindBaseline, scores_beside_blind
from rcore_jax.timeline.labelled_spans import LabelledSpan, labelled_spans
from rcore_jax.timeline.matching import Trial
from rcore_jax.timeline.segments import Action, Timeline

# An action's length, if neither the run nor the labels tell one.
_USUAL_SECONDS = 3.0

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class GroundTruth:
    """What is known to happen in some videos, which are named by their resolved paths.

    Attributes:
        spans: Each video's labelled spans.
        baseline: What the model's training labels would guess without the video.
        trained_on: The videos that the model trained on, and their copies. They score too well.
    """

    spans: dict[Path, list[LabelledSpan]]
    baseline: BlindBaseline
    trained_on: set[Path]

    @classmethod
    def of(cls, labels: Labels, videos: Sequence[Path], run: RunFolder) -> Self:
        """Takes the labels of these `videos`, or of all if none is given. Splits are ignored.

        It warns of whatever makes the scores of the model in `run` misleading.
        """
        asked = {path.resolve(): path for path in videos}
        names = run.vocabulary
        rows = _rows_of(labels, asked)
        spans: dict[Path, list[LabelledSpan]] = {}
        actions = []
        for span in labelled_spans(labels, _group_of_each_video(rows)):
            respelt = _in_spelling_of(names, span)
            spans.setdefault(span.path.resolve(), []).append(respelt)
            actions += respelt.actions
        if not spans:
            raise UserError(f"{labels.path} labels nothing in these videos. Check its paths.")

        unlabelled = [str(path) for resolved, path in asked.items() if resolved not in spans]
        if unlabelled:
            listed = bulleted(unlabelled, 5)
            log.warning("These videos have no labels, so are not scored:%s", listed)
        _warn_of_unknown_names(names, actions)
        trained = [each.clip for each in run.trained_clips() or ()]
        trained_on = _videos_shared_with(trained, rows) & spans.keys()
        if trained_on:
            log.warning("%s", scoring.too_kind(len(trained_on)))
        return cls(spans, _baseline_of(run, actions), trained_on)

    def actions(self, path: Path) -> list[Action]:
        """Returns the video's labelled actions, or none if it has no labels."""
        spans = self.spans.get(path.resolve(), [])
        return [action for span in spans for action in span.actions]

    def scores(self, timelines: Sequence[Timeline]) -> dict[str, Any] | None:
        """Scores the timelines that have labels, beside the baseline. None if none has labels."""
        trials = []
        for timeline in timelines:
            spans = self.spans.get(timeline.path.resolve(), [])
            trials += [Trial(span, timeline.actions) for span in spans]
        if not trials:
            return None
        scores = scores_beside_blind(trials, [self.baseline] * len(trials))
        videos = {timeline.path.resolve() for timeline in timelines}
        return scores | {"trained_on": len(self.trained_on & videos)}


def _rows_of(labels: Labels, videos: Mapping[Path, Path]) -> list[Clip]:
    """Returns the clips and idle rows whose resolved path is in `videos`, or all if it is empty."""
    clips = list(labels.clips + labels.idle)
    if videos:
        clips = [clip for clip in clips if clip.source.path.resolve() in videos]
    absent = {str(clip.source.path) for clip in clips if not clip.source.path.is_file()}
    if absent:
        raise UserError(f"{labels.path} names videos that are absent:{bulleted(sorted(absent))}")
    return clips


def _group_of_each_video(rows: list[Clip]) -> dict[Clip, int]:
    """Numbers the rows by their recording. All of a video's get one number, so it is one span."""
    numbers, is_one_recording = recording_groups(rows)
    if is_one_recording:
        return dict.fromkeys(rows, 0)
    of_video = {
        row.source.path.resolve(): number for row, number in zip(rows, numbers, strict=True)
    }
    return {row: of_video[row.source.path.resolve()] for row in rows}


def _videos_shared_with(trained: list[Clip], rows: list[Clip]) -> set[Path]:
    """Returns the resolved paths of the rows' videos that `trained` has too, or has a copy of."""
    originals = [clip.source.path.resolve() for clip in copies.under_one_name(trained + rows)]
    known = set(originals[: len(trained)])
    of_rows = zip(rows, originals[len(trained) :], strict=True)
    return {row.source.path.resolve() for row, original in of_rows if original in known}


def _in_spelling_of(names: Vocabulary, span: LabelledSpan) -> LabelledSpan:
    """Respells the span's names as the model does, so that letter case costs no score."""
    verbs = {folded(verb): verb for verb in names.verbs}
    objects = {folded(object_): object_ for object_ in names.objects}
    actions = []
    for action in span.actions:
        verb = verbs.get(folded(action.verb), action.verb)
        object_ = objects.get(folded(action.object), action.object)
        actions.append(action._replace(verb=verb, object=object_))
    return dataclasses.replace(span, actions=actions)


def _warn_of_unknown_names(names: Vocabulary, actions: Sequence[Action]) -> None:
    """Warns of labels that the model cannot give, since they will all count as missed."""
    unknown = {
        pair_name(action.verb, action.object)
        for action in actions
        if action.verb not in names.verbs or action.object not in names.objects
    }
    if unknown:
        log.warning("The model did not train on these names:%s", bulleted(sorted(unknown), 5))


def _baseline_of(run: RunFolder, actions: Sequence[Action]) -> BlindBaseline:
    """Returns the run's blind baseline. `actions` give a typical length if the run has none."""
    names = run.vocabulary
    commonest_pair = names.names(int(names.train_counts.argmax()))
    statistics = training_statistics.read(run)
    if statistics and statistics.durations:
        seconds = statistics.durations.typical
    elif actions:
        seconds = float(np.median([action.seconds for action in actions]))
    else:
        seconds = _USUAL_SECONDS
    template = [Action(*action) for action in run.manifest.usual_timeline]
    return BlindBaseline(commonest_pair, seconds, template)
