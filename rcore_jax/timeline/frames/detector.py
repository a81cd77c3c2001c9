"""A fitted frame model with what its user chose: all that leads from features to actions."""

import dataclasses
from collections.abc import Mapping
from typing import Self

import numpy as np
from jaxtyping import Float

from input_pipeline.labels.vocabulary import Vocabulary
from rcore_jax.timeline.frames import decoding, pace
from rcore_jax.timeline.frames.features import FrameFeatures
from rcore_jax.timeline.frames.hmm import Hmm
from rcore_jax.timeline.segments import Detection
from rcore_jax.timeline.sensitivity import by_pair


@dataclasses.dataclass(frozen=True)
class Detector:
    """A run and its export hold the same one, and differ only in what runs the image model.

    Attributes:
        hmm: The fitted model.
        names: The verbs and objects that it trained on.
        wanted: Those of them that it may answer with.
        new_share: The share of the actions that are expected to show an unseen pair.
        sensitivities: How readily each pair is named, if not as it was trained.
    """

    hmm: Hmm
    names: Vocabulary
    wanted: Vocabulary
    new_share: float
    sensitivities: Float[np.ndarray, "V+1 O+1"] | None = None

    def with_sensitivity(self, sensitivity: Mapping[str, float]) -> Self:
        """Returns the detector with these sensitivities, by the names that `by_pair` takes."""
        return dataclasses.replace(self, sensitivities=by_pair(self.names, sensitivity))

    def detections(self, features: FrameFeatures, keep_idle: bool = False) -> list[Detection]:
        """Returns a whole recording's actions. With `keep_idle`, every step is given one."""
        vectors = self.hmm.stacker.step_vectors(features)
        steps = range(len(vectors))
        allowed = decoding.allowed_pairs(self.names, self.wanted, allows_idle=not keep_idle)
        return pace.decode(self.hmm, vectors, steps, allowed, self.new_share, self.sensitivities)
