"""The training clips that are nearest to a clip, by the cosine between their embeddings."""

import dataclasses
import logging
import os
from typing import Self

import numpy as np
from jaxtyping import Float
from tqdm import tqdm

from input_pipeline.clips import Clip
from input_pipeline.errors import UserError
from rcore_jax.inference.classifier import ClipClassifier
from rcore_jax.runs import training_labels

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Neighbour:
    """A training clip and its labels. `similarity` is a cosine between embeddings."""

    id: str
    path: str
    verb: str
    object: str
    similarity: float


@dataclasses.dataclass(frozen=True)
class NeighbourIndex:
    """A run's training clips, and their embeddings as unit vectors."""

    clips: list[Clip]
    embeddings: Float[np.ndarray, "N E"]

    @classmethod
    def of(cls, classifier: ClipClassifier) -> Self:
        """Reads the run's embeddings. If it has none, they are computed now, and stored."""
        run = classifier.run
        trained = run.trained_clips(inherited=False) or training_labels.trained_clips_of(run)
        clips = [each.clip for each in trained]
        if not clips:
            raise UserError(f"The clips that {run.path} trained on are not known.")
        embeddings = run.embeddings()
        if embeddings is None or len(embeddings) != len(clips):
            log.info("Embedding the %d training clips, once", len(clips))
            outputs = classifier.outputs([clip.source for clip in clips])
            bar = tqdm(outputs, total=len(clips), unit="clip", disable=None, leave=False)
            embeddings = np.stack([output.embedding for output in bar])
            if run.is_finished and os.access(run.path, os.W_OK):
                run.write_embeddings(embeddings)
        return cls(clips, unit_vectors(embeddings.astype(np.float32)))

    def nearest(self, embedding: Float[np.ndarray, " E"], count: int) -> list[Neighbour]:
        """Returns the `count` clips that are most like this embedding, nearest first."""
        similarities = self.embeddings @ unit_vectors(embedding)
        neighbours = []
        for row in np.argsort(-similarities, kind="stable")[:count]:
            clip = self.clips[row]
            path = str(clip.source.path)
            similarity = float(similarities[row])
            neighbours.append(Neighbour(clip.id, path, clip.verb, clip.object, similarity))
        return neighbours


def unit_vectors(vectors: Float[np.ndarray, "*N E"]) -> Float[np.ndarray, "*N E"]:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
