"""Scores for every clip of a split, a batch at a time."""

import contextlib
from collections.abc import Iterator

import jax
import numpy as np
from jaxtyping import Array, Float, UInt8

from input_pipeline import loader
from input_pipeline.records import Records
from rcore_jax.config import Config
from rcore_jax.models.recogniser import Recogniser, Weights
from rcore_jax.models.scores import LabelEmbeddings
from rcore_jax.training.devices import Devices


class Scorer:
    def __init__(self, model: Recogniser, devices: Devices, config: Config) -> None:
        def score(
            weights: Weights, labels: LabelEmbeddings, clips: UInt8[Array, "B T R R 3"]
        ) -> Float[Array, "B V O"]:
            return model.score(weights, model.frame_features(weights, clips), labels).pair

        self._devices, self._data = devices, config.data
        share = min(config.train.device_batch_size, -(-config.train.batch_size // devices.count))
        self._batch_size = devices.count * share
        self._embed_labels = jax.jit(model.embed_labels, out_shardings=devices.replicated)
        self._score = jax.jit(score, out_shardings=devices.replicated)

    def pair_scores(
        self, weights: Weights, records: Records
    ) -> Iterator[Float[np.ndarray, "B V O"]]:
        """Every clip exactly once, in order."""
        labels = self._embed_labels(weights)
        batches = loader.evaluation_batches(records, self._batch_size, self._data).__iter__()
        # One batch stays in flight, so the devices work while the caller reads the one before.
        in_flight: list[tuple[Array, int]] = []
        with contextlib.closing(batches):
            for clips in batches:
                padded = np.pad(clips, [(0, self._batch_size - len(clips))] + [(0, 0)] * 4)
                in_flight.append(
                    (self._score(weights, labels, self._devices.shard(padded)), len(clips))
                )
                if len(in_flight) > 1:
                    scores, count = in_flight.pop(0)
                    yield np.asarray(scores)[:count]
        yield from (np.asarray(scores)[:count] for scores, count in in_flight)
