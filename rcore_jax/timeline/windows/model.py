"""The timeline model that any run has: its classifier of cut clips, run along a recording."""

import contextlib
import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NoReturn, Self

import numpy as np

from input_pipeline import cache
from input_pipeline.clips import Source
from input_pipeline.errors import UserError
from input_pipeline.video.recording import Recording
from rcore_jax.inference.classifier import ClipClassifier
from rcore_jax.inference.features import weights_digest
from rcore_jax.timeline.segments import Detection, Timeline
from rcore_jax.timeline.windows import scanning, tiling
from rcore_jax.timeline.windows.candidates import Candidates, WindowPlan
from rcore_jax.timeline.windows.scorer import ClassifierScorer

# The windows' lengths if neither the user nor the training clips give any.
_ASSUMED_SECONDS = 2.0, 4.0
# Where each window costs a whole pass of the towers, only those on so many paths get one.
_PATHS_WITHOUT_SHARING = 2
# Raise it whenever the same model would find other segments.
_VERSION = 1


class WindowModel:
    """Finds actions by sliding windows of `window` seconds, or of the training clips' lengths."""

    def __init__(self, classifier: ClipClassifier, window: float | None = None) -> None:
        if window is not None and not 0 < window < math.inf:
            raise UserError(f"window is {window}, but must be a positive number of seconds.")
        self._classifier = classifier
        self._window = window

    def with_sensitivity(self, sensitivity: Mapping[str, float]) -> Self:
        """Refuses any sensitivity, which only a frame model's decoder can apply."""
        if sensitivity:
            raise _needs_a_frame_model("A sensitivity")
        return self

    def stream(self, delay: float) -> NoReturn:
        """Refuses, since the best tiling of windows is known only at a video's end."""
        raise _needs_a_frame_model("A stream")

    def timeline(self, path: Path, keep_idle: bool = False) -> Timeline:
        """Returns the video's actions, from the cache if it can. `keep_idle` labels pauses too."""
        data = self._classifier.data
        recording = Recording.open(path)
        seconds, reason = self._window_seconds()
        plan = WindowPlan.of(seconds, data.frames, recording.frame_seconds)
        description = {
            "version": _VERSION,
            "model": self._model_digest,
            "keep_idle": keep_idle,
            "seconds": list(seconds),
        }
        store = cache.Store.of(data, "timelines", description)
        entry = store.remembered(Source(path), lambda: self._search(recording, plan, keep_idle))

        recording.seconds = float(entry["seconds"])
        detections = [
            Detection(int(start), int(stop), int(pair), probability)
            for start, stop, pair, probability in entry["found"].tolist()
        ]
        lengths = ", ".join(f"{length * plan.step:.3g}" for length in plan.lengths)
        notes = [f"Windows are {lengths} s long{reason}"]
        notes += self._notes_on_answers(keep_idle)
        names = self._classifier.vocabulary
        return Timeline.of(recording, detections, plan.step, names, data.time_zero, notes)

    @functools.cached_property
    def scorer(self) -> ClassifierScorer:
        """It is made on first use, since a cached timeline needs no compiling."""
        return ClassifierScorer(self._classifier)

    def _window_seconds(self) -> tuple[Sequence[float], str]:
        """Returns the windows' lengths, and the end of a sentence that tells the user why."""
        if self._window:
            return [self._window], ", as asked."
        statistics = self._classifier.statistics
        if statistics and statistics.durations:
            return statistics.durations, ", like the training clips."
        return _ASSUMED_SECONDS, (
            ". That is assumed, since the training clips' lengths are not known: set it with "
            "--window."
        )

    def _search(self, recording: Recording, plan: WindowPlan, keep_idle: bool) -> cache.Arrays:
        """Reads the video twice, to propose windows and to classify them. Returns a cache entry."""
        data = self._classifier.data
        windows = Candidates.of(recording.pictures(plan.step, data), plan, keep_still=keep_idle)
        if not self.scorer.shares_frames:
            windows = windows.only(tiling.shortlist(windows, _PATHS_WITHOUT_SHARING))
        with contextlib.closing(recording.pictures(plan.step, data)) as pictures:
            answers = scanning.scan(pictures, windows.spans, self.scorer)
        detections = tiling.detections(windows, answers, keep_idle)
        return {"found": np.reshape(detections, (-1, 4)), "seconds": np.array(recording.seconds)}

    def _notes_on_answers(self, keep_idle: bool) -> Iterator[str]:
        """Yields sentences on how idle footage was told, and on what the probabilities mean."""
        statistics = self._classifier.statistics
        if keep_idle:
            yield "Idle stretches are labelled too, as asked."
        elif statistics:
            yield f"Idle stretches are told by a still picture, and by {statistics.idle_method()}."
        else:
            yield "Only a still picture counts as idle, since the training clips are not at hand."

        temperature = self._classifier.temperature
        if temperature:
            yield f"Probabilities are scaled by a fitted temperature of {temperature:.3g}."
        else:
            yield (
                "Probabilities are the plain softmax, since the model has no temperature. "
                "Evaluating it on labels with a val split fits one, as does cross-validation."
            )

    @functools.cached_property
    def _model_digest(self) -> str:
        """A digest of all that decides the classifier's answers, by which timelines are cached."""
        classifier = self._classifier
        settings = (
            classifier.run.manifest,
            classifier.vocabulary.verbs,
            classifier.vocabulary.objects,
            classifier.temperature,
            classifier.statistics is not None,
            classifier.model.compute.precision,
        )
        trainable, _ = classifier.model.partition(classifier.weights)
        return weights_digest(repr(settings), trainable | {"bias": classifier.prior_offsets})


def _needs_a_frame_model(what: str) -> UserError:
    return UserError(
        f"{what} needs a model that learnt from uncut recordings, but this timeline goes by "
        "windows. That is so for a model of cut clips, and for any model with --window, "
        "--calibrated or a name that it did not train on."
    )
