"""A trained model, ready for clips: the public face of `inference` and `timeline`."""

import functools
import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from input_pipeline.clips import Source, TimeZero
from input_pipeline.errors import UserError
from rcore_jax.inference.classifier import ClipClassifier, ClipOutput, Footage, InferenceOptions
from rcore_jax.inference.neighbours import Neighbour, NeighbourIndex, unit_vectors
from rcore_jax.inference.predictions import Prediction, best_predictions
from rcore_jax.runs.folder import RunFolder
from rcore_jax.timeline.frames.live import Stream
from rcore_jax.timeline.frames.online import DEFAULT_DELAY
from rcore_jax.timeline.model import TimelineModel, open_timeline_model
from rcore_jax.timeline.segments import Segment

__all__ = ["Neighbour", "Prediction", "Predictor"]

Video = str | os.PathLike[str] | ArrayLike

log = logging.getLogger(__name__)


class Predictor:
    """A run folder or an imported model, ready for clips. The names are embedded once, here.

    A clip is the path of a video or of a folder of frames, or uint8 RGB frames `[N, H, W, 3]`.

    Args:
        folder: The model.
        calibrated: Whether to add the bias that was tuned on val to every unseen pair's score.
        time_zero: Where a segment's times count from, if not as in training.
        verbs: The verbs to choose among, if not the model's own. New ones need a text tower.
        objects: The same for objects.
        reject: Whether to give no predictions for a clip that is idle, or unlike any in training.
        new_share: The share of the footage that shows unseen pairs, if not the shipped one.
            With 0, only trained pairs are named.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        *,
        calibrated: bool = False,
        time_zero: TimeZero | None = None,
        verbs: Sequence[str] | None = None,
        objects: Sequence[str] | None = None,
        reject: bool = False,
        new_share: float | None = None,
    ) -> None:
        options = InferenceOptions(
            calibrated=calibrated,
            time_zero=time_zero,
            verbs=verbs,
            objects=objects,
            reject=reject,
            new_share=new_share,
        )
        self._classifier = ClipClassifier(RunFolder(Path(folder).expanduser()), options)
        self._timeline_models: dict[float | None, TimelineModel] = {}

    @property
    def verbs(self) -> tuple[str, ...]:
        return self._classifier.vocabulary.verbs

    @property
    def objects(self) -> tuple[str, ...]:
        return self._classifier.vocabulary.objects

    def scores(
        self, clip: Video, *, start: float | None = None, end: float | None = None
    ) -> Float[np.ndarray, "V O"]:
        """Every pair's score. `start` and `end` choose a segment of a video file, in seconds."""
        return self._output(clip, start, end).scores

    def predict(
        self, clip: Video, top_k: int = 5, *, start: float | None = None, end: float | None = None
    ) -> list[Prediction]:
        """The best pairs that the model can reach, best first."""
        _require_positive("top_k", top_k)
        return best_predictions(self._classifier, self._output(clip, start, end), top_k)

    def predict_batch(self, clips: Sequence[Video], top_k: int = 5) -> list[list[Prediction]]:
        """`predict` for each clip. They are decoded side by side, and scored on all devices."""
        _require_positive("top_k", top_k)
        outputs = self._classifier.outputs([self._footage(clip) for clip in clips])
        return [best_predictions(self._classifier, output, top_k) for output in outputs]

    def embed(
        self, clip: Video | Sequence[Video], *, start: float | None = None, end: float | None = None
    ) -> Float[np.ndarray, "*N E"]:
        """A unit vector `[E]` by which like clips are near. For a list of clips, `[N, E]`."""
        given: Any = clip
        if _is_one_clip(given):
            return unit_vectors(self._output(given, start, end).embedding)
        if not len(given):
            raise UserError("The list of clips is empty.")
        outputs = self._classifier.outputs([self._footage(each) for each in given])
        return unit_vectors(np.stack([output.embedding for output in outputs]))

    def nearest(
        self, clip: Video, count: int = 3, *, start: float | None = None, end: float | None = None
    ) -> list[Neighbour]:
        """The training clips that are most like this one, nearest first."""
        _require_positive("count", count)
        return self._neighbour_index.nearest(self._output(clip, start, end).embedding, count)

    def timeline(
        self,
        video: str | os.PathLike[str],
        *,
        window: float | None = None,
        keep_idle: bool = False,
        sensitivity: Mapping[str, float] | None = None,
    ) -> list[Segment]:
        """The actions in a long video file, in order. Idle stretches have no segment.

        Args:
            video: It is read as a stream, and a second timeline of it comes from the cache.
            window: How many seconds an action takes. It makes any model go by sliding windows.
            keep_idle: Whether to label idle stretches too.
            sensitivity: A number for some actions, such as `{"fall": 2.5}`. Above 0, the action is
                missed less often. Below 0, it raises fewer false alarms.
        """
        model = self._timeline_model(window).with_sensitivity(sensitivity or {})
        timeline = model.timeline(Path(video).expanduser(), keep_idle)
        log.info("%s", " ".join(timeline.notes))
        return timeline.segments

    def stream(
        self, *, delay: float = DEFAULT_DELAY, sensitivity: Mapping[str, float] | None = None
    ) -> Stream:
        """A new `Stream`, which finds actions in frames as they arrive.

        Args:
            delay: Within how many seconds it tells of an action's start or end. Longer is surer.
            sensitivity: As for `timeline`.
        """
        return self._timeline_model(None).with_sensitivity(sensitivity or {}).stream(delay)

    def _timeline_model(self, window: float | None) -> TimelineModel:
        if window not in self._timeline_models:
            classifier = self._classifier
            model = open_timeline_model(classifier.run, classifier.options, window, classifier)
            self._timeline_models[window] = model
        return self._timeline_models[window]

    @functools.cached_property
    def _neighbour_index(self) -> NeighbourIndex:
        return NeighbourIndex.of(self._classifier)

    def _output(self, clip: Video, start: float | None, end: float | None) -> ClipOutput:
        [output] = self._classifier.outputs([self._footage(clip, start, end)])
        return output

    def _footage(
        self, clip: Video, start: float | None = None, end: float | None = None
    ) -> Footage:
        if isinstance(clip, str | os.PathLike):
            path = Path(os.path.expanduser(clip))
            return Source(path, start, end, time_zero=self._classifier.data.time_zero)
        if start is not None or end is not None:
            raise UserError("An array has no times for start and end. Slice it instead.")
        return clip


def _is_one_clip(given: Any) -> bool:
    """Says whether this is a path or a sequence of pictures, rather than a list of clips."""
    if isinstance(given, str | os.PathLike):
        return True
    return len(given) > 0 and np.ndim(given[0]) == 3


def _require_positive(name: str, count: int) -> None:
    if count < 1:
        raise UserError(f"{name} is {count}, but must be 1 or more.")
