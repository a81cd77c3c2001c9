"""A run's timeline model: its interface, and the one place that chooses its engine."""

from collections.abc import Mapping
from pathlib import Path
from typing import Protocol, Self

from rcore_jax.inference import new_names
from rcore_jax.inference.classifier import ClipClassifier, InferenceOptions
from rcore_jax.runs.folder import RunFolder
from rcore_jax.timeline.frames.live import Stream
from rcore_jax.timeline.frames.model import FrameModel
from rcore_jax.timeline.segments import Timeline
from rcore_jax.timeline.windows.model import WindowModel


class TimelineModel(Protocol):
    """Finds the actions in long videos."""

    def with_sensitivity(self, sensitivity: Mapping[str, float]) -> Self:
        """Returns a model that names these actions more readily if their values are above 0."""

    def timeline(self, path: Path, keep_idle: bool = False) -> Timeline:
        """Returns the video's actions. With `keep_idle`, idle footage is given an action too."""

    def stream(self, delay: float) -> Stream:
        """Returns what finds actions in frames as they arrive, within `delay` seconds."""


def open_timeline_model(
    run: RunFolder,
    options: InferenceOptions,
    window: float | None = None,
    classifier: ClipClassifier | None = None,
) -> TimelineModel:
    """Returns the run's frame model if it has one that can serve, or else a model of windows.

    A frame model learnt from uncut recordings, and is the better and the faster. But it has no
    windows, cannot read new names, and has no use for a bias that was tuned on cut clips.

    Args:
        run: The trained model.
        options: The names, the prior and the clock that the user chose.
        window: How many seconds an action takes, if the user asked for sliding windows.
        classifier: The run's classifier under `options`, if it is loaded already. Otherwise it is
            loaded only for windows, since its towers are far larger than the frame model's.
    """
    wanted = new_names.chosen(run.vocabulary, options.verbs, options.objects)
    has_new_names = bool(new_names.unknown(run.vocabulary, wanted))
    if window is None and not options.calibrated and not has_new_names:
        frame_model = FrameModel.open(run, wanted, options.new_share, options.time_zero)
        if frame_model:
            return frame_model
    return WindowModel(classifier or ClipClassifier(run, options), window)
