"""The timeline model of a run that learnt from uncut recordings."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from input_pipeline.clips import TimeZero
from input_pipeline.labels.vocabulary import Vocabulary
from input_pipeline.video.recording import Recording
from rcore_jax.runs.folder import RunFolder
from rcore_jax.timeline.frames import storage
from rcore_jax.timeline.frames.detector import Detector
from rcore_jax.timeline.frames.encoder import FrameEncoder
from rcore_jax.timeline.frames.features import STEP_SECONDS
from rcore_jax.timeline.frames.live import Stream
from rcore_jax.timeline.segments import Timeline
from rcore_jax.towers.backbone import HasImageBackbone


@dataclasses.dataclass(frozen=True)
class FrameModel:
    """Labels every step of a video with a hidden Markov model.

    Attributes:
        detector: Finds the actions in a video's features.
        encoder: Computes those features, or takes them from the cache.
        time_zero: Where the segments' times count from.
    """

    detector: Detector
    encoder: FrameEncoder
    time_zero: TimeZero | None

    @classmethod
    def open(
        cls, run: RunFolder, wanted: Vocabulary, new_share: float | None, time_zero: TimeZero | None
    ) -> Self | None:
        """Returns the run's frame model, if it has one. An option of None keeps the run's own."""
        hmm = storage.read(run)
        if hmm is None:
            return None
        config = run.config
        tower = run.architecture.video
        assert isinstance(tower, HasImageBackbone), "No other tower is given a frame model."
        backbone = tower.image_backbone(run.frozen_weights)
        return cls(
            detector=Detector(hmm, run.vocabulary, wanted, run.prior.at(new_share).expected_share),
            encoder=FrameEncoder(backbone, config.data, config.train),
            time_zero=time_zero or config.data.time_zero,
        )

    def with_sensitivity(self, sensitivity: Mapping[str, float]) -> Self:
        """Returns the model with these sensitivities, by the names that `by_pair` takes."""
        return dataclasses.replace(self, detector=self.detector.with_sensitivity(sensitivity))

    def timeline(self, path: Path, keep_idle: bool = False) -> Timeline:
        """Returns the video's actions. With `keep_idle`, every step is given one."""
        recording = Recording.open(path)
        features = self.encoder(path)
        recording.seconds = features.seconds
        detections = self.detector.detections(features, keep_idle)
        notes = ["Every frame is labelled by what was learnt from the uncut training recordings."]
        if keep_idle:
            notes.append("Idle stretches are labelled too, as asked.")
        sensitivities = self.detector.sensitivities
        if sensitivities is not None and sensitivities.any():
            notes.append("A sensitivity was given, which changes the actions' counts and lengths.")
        names = self.detector.names
        return Timeline.of(recording, detections, STEP_SECONDS, names, self.time_zero, notes)

    def stream(self, delay: float) -> Stream:
        """Returns a new stream, which tells of each action within `delay` seconds."""
        return Stream(self.detector, self.encoder, delay)
