"""The timeline model of a run that learnt from uncut recordings."""

import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Self

import numpy as np
from jaxtyping import Float

from input_pipeline.clips import TimeZero
from input_pipeline.labels.vocabulary import Vocabulary
from input_pipeline.video.recording import Recording
from rcore_jax.runs.folder import RunFolder
from rcore_jax.timeline.frames import decoding, pace, storage
from rcore_jax.timeline.frames.encoder import FrameEncoder
from rcore_jax.timeline.frames.features import STEP_SECONDS, FrameFeatures
from rcore_jax.timeline.frames.hmm import Hmm
from rcore_jax.timeline.segments import Timeline
from rcore_jax.timeline.sensitivity import by_pair
from rcore_jax.towers.backbone import HasImageBackbone


@dataclasses.dataclass(frozen=True)
class FrameModel:
    """Labels every step of a video with a hidden Markov model.

    Attributes:
        hmm: The fitted model.
        encode: Gives a video's features.
        names: The verbs and objects that the model trained on.
        wanted: Those of them that it may answer with.
        new_share: The share of the actions that are expected to show an unseen pair.
        time_zero: Where the segments' times count from.
        sensitivities: How readily each pair is named, if not as it was trained.
    """

    hmm: Hmm
    encode: Callable[[Path], FrameFeatures]
    names: Vocabulary
    wanted: Vocabulary
    new_share: float
    time_zero: TimeZero | None
    sensitivities: Float[np.ndarray, "V+1 O+1"] | None = None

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
            hmm=hmm,
            encode=FrameEncoder(backbone, config.data, config.train),
            names=run.vocabulary,
            wanted=wanted,
            new_share=run.prior.at(new_share).expected_share,
            time_zero=time_zero or config.data.time_zero,
        )

    def with_sensitivity(self, sensitivity: Mapping[str, float]) -> Self:
        """Returns the model with these sensitivities, by the names that `by_pair` takes."""
        return dataclasses.replace(self, sensitivities=by_pair(self.names, sensitivity))

    def timeline(self, path: Path, keep_idle: bool = False) -> Timeline:
        """Returns the video's actions. With `keep_idle`, every step is given one."""
        recording = Recording.open(path)
        features = self.encode(path)
        recording.seconds = features.seconds
        vectors = self.hmm.stacker.step_vectors(features)
        allowed = decoding.allowed_pairs(self.names, self.wanted, allows_idle=not keep_idle)
        steps = range(len(vectors))
        detections = pace.decode(
            self.hmm, vectors, steps, allowed, self.new_share, self.sensitivities
        )
        notes = ["Every frame is labelled by what was learnt from the uncut training recordings."]
        if keep_idle:
            notes.append("Idle stretches are labelled too, as asked.")
        return Timeline.of(recording, detections, STEP_SECONDS, self.names, self.time_zero, notes)
