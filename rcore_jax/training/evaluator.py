"""Runs a model over every clip of a split, and keeps a few numbers per clip."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, UInt8
from tqdm import tqdm

from input_pipeline import loader
from input_pipeline.labels import Labels
from input_pipeline.records import Records
from input_pipeline.vocabulary import Vocabulary
from rcore_jax.config import Config
from rcore_jax.evaluation.metrics import Evaluation
from rcore_jax.evaluation.summaries import summarise
from rcore_jax.evaluation.temporal import OrderProbes
from rcore_jax.models.recogniser import Recogniser, Weights
from rcore_jax.models.scores import LabelEmbeddings
from rcore_jax.training import hosts
from rcore_jax.training.devices import Devices


@dataclasses.dataclass(frozen=True)
class Evaluator:
    """`vocabulary` is the model's, which knows what it trained on. `labels` may be any clips'."""

    model: Recogniser
    devices: Devices
    config: Config
    vocabulary: Vocabulary
    labels: Labels
    records: Mapping[str, Records]

    def evaluate(
        self, weights: Weights, split: str, keep: Float[np.ndarray, "N V O"] | None = None
    ) -> Evaluation:
        """The scores are also written into `keep`, if it is given."""
        truth, probes = self.vocabulary.pair_indices(self.labels.split(split)), []

        def pair_scores() -> Iterator[Float[np.ndarray, "B V O"]]:
            for rows, (scores, probe) in self._batches(weights, split):
                probes.append(probe)
                if keep is not None:
                    keep[rows] = scores
                yield scores

        occurring = self.vocabulary.occurring(self.labels.clips)
        summaries = summarise(pair_scores(), truth, self.vocabulary.seen, occurring)
        joined = jax.tree.map(lambda *parts: np.concatenate(parts), *probes)
        return Evaluation(self.vocabulary, summaries, OrderProbes(**joined))

    def _batches(self, weights: Weights, split: str) -> Iterator[tuple[slice, Any]]:
        """Every clip exactly once, in order. The devices work one batch ahead of the caller."""
        train, data, clips = self.config.train, self.config.data, len(self.records[split])
        share = min(train.device_batch_size, -(-train.batch_size // self.devices.count))
        size = self.devices.count * share
        orders = np.random.default_rng(0).random((clips + size, data.frames)).argsort(axis=1)
        labels = self._embed_labels(weights)
        own = np.array(self.devices.own_rows(size))
        batches = loader.evaluation_batches(self.records[split], size, data, own).__iter__()
        in_flight: list[tuple[int, Any]] = []

        def finished() -> tuple[slice, Any]:
            start, outputs = in_flight.pop(0)
            bar.update(count := min(size, clips - start))
            return slice(start, start + count), jax.tree.map(
                lambda x: np.asarray(x)[:count], outputs
            )

        bar = tqdm(
            desc=split,
            total=clips,
            unit="clip",
            disable=None if hosts.is_leader() else True,
            leave=False,
            delay=3,
        )
        with contextlib.closing(batches), bar:
            for start, batch in zip(range(0, clips, size), batches, strict=True):
                inputs = self.devices.shard((batch, orders[start + own]))
                in_flight.append((start, self._score(weights, labels, *inputs)))
                if len(in_flight) > 1:
                    yield finished()
            yield finished()

    @functools.cached_property
    def _embed_labels(self) -> Callable[[Weights], LabelEmbeddings]:
        return jax.jit(self.model.embed_labels, out_shardings=self.devices.replicated)

    @functools.cached_property
    def _score(self) -> Callable[..., Any]:
        score = functools.partial(_score_and_probe, self.model)
        return jax.jit(score, out_shardings=self.devices.replicated)


def _score_and_probe(
    model: Recogniser,
    weights: Weights,
    labels: LabelEmbeddings,
    clips: UInt8[Array, "B T R R 3"],
    order: Int[Array, "B T"],
) -> tuple[Float[Array, "B V O"], dict[str, Array | None]]:
    """The tower is blind to order, so reordering its features is reordering the frames."""
    features = model.frame_features(weights, clips)

    def best_pair(reordered: Float[Array, "B T D"]) -> Int[Array, " B"]:
        return model.score(weights, reordered, labels).pair.reshape(len(clips), -1).argmax(axis=1)

    probe = model.probe_order(weights, features, labels, order)
    return model.score(weights, features, labels).pair, {
        "shuffled": best_pair(jnp.take_along_axis(features, order[..., None], axis=1)),
        "reversed": best_pair(features[:, ::-1]),
        "reverse_cosine": probe.reverse_cosine if probe else None,
    }
