"""Runs a model over every clip of a split, and keeps a few numbers per clip."""

import collections
import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, UInt8
from tqdm import tqdm

from input_pipeline import datasets
from input_pipeline.cache.records import Records
from input_pipeline.labels import Labels
from input_pipeline.labels.vocabulary import Vocabulary
from input_pipeline.loading import loader
from input_pipeline.loading.feature_set import FeatureRecords, FeaturesInMemory
from rcore_jax.core.prior import PairPrior
from rcore_jax.core.scores import LabelEmbeddings
from rcore_jax.devices import Devices
from rcore_jax.evaluation.assessment import Assessment
from rcore_jax.evaluation.evaluation import Evaluation
from rcore_jax.evaluation.summaries import Summariser, ranks
from rcore_jax.evaluation.temporal import OrderProbes
from rcore_jax.inference import inputs
from rcore_jax.models.recogniser import Recogniser, Weights


class _Probes(NamedTuple):
    """The best pairs for reordered frames, and the cosine of the verb feature with its reverse.

    What a model cannot give is None.
    """

    shuffled: Int[Array, " B"] | None
    reversed: Int[Array, " B"] | None
    reverse_cosine: Float[Array, " B"] | None


class _Outputs(NamedTuple):
    """What the model gives for a batch. `components` is empty without a target or a tool head."""

    pair: Float[Array, "B V O"]
    probes: _Probes
    components: list[Float[Array, "B C"]]


@dataclasses.dataclass(frozen=True)
class Evaluator:
    """Evaluates a model on the splits of `labels`.

    Attributes:
        model: The network, without its weights.
        devices: Where it runs.
        reading: The sizes of batches, and how clips are loaded.
        vocabulary: What the model trained on.
        labels: The clips.
        records: Each split's frames or cached features.
        prior: The prior on unseen pairs that the model is shipped with.
        leads_with_shipped: Whether the main metrics are taken at that prior, and not on the head's
            own scores. By default they are if no clip of the split is unseen.
    """

    model: Recogniser
    devices: Devices
    reading: inputs.Frames
    vocabulary: Vocabulary
    labels: Labels
    records: Mapping[str, Records | FeatureRecords | FeaturesInMemory]
    prior: PairPrior
    leads_with_shipped: bool | None = None

    @property
    def logit_scale(self) -> float:
        return self.model.architecture.head.logit_scale

    def evaluate(
        self, weights: Weights, split: str, keep: Float[np.ndarray, "N V O"] | None = None
    ) -> Assessment:
        """Scores every clip of the split once, and judges the scores with and without the prior.

        The scores as shipped also go into `keep`, if it is given.
        """
        if not self.prior.bias(self.logit_scale):
            (only,) = self._at_priors(weights, split, [self.prior], keep)
            return Assessment.of(only)

        leads_with_shipped = self.leads_with_shipped
        if leads_with_shipped is None:
            leads_with_shipped = bool(self.vocabulary.seen.flat[self._truth(split)].all())
        as_fitted = self.prior.as_fitted()
        if leads_with_shipped:
            shipped, composition = self._at_priors(weights, split, [self.prior, as_fitted], keep)
        else:
            composition, shipped = self._at_priors(weights, split, [as_fitted, self.prior], keep)
        return Assessment(shipped, composition, leads_with_shipped)

    def evaluate_at(self, prior: PairPrior, weights: Weights, split: str) -> Evaluation:
        """Scores every clip of the split, and judges the scores at another prior."""
        (evaluation,) = self._at_priors(weights, split, [prior])
        return evaluation

    def _truth(self, split: str) -> Int[np.ndarray, " N"]:
        return self.vocabulary.pair_indices(self.labels.split(split))

    def _at_priors(
        self,
        weights: Weights,
        split: str,
        priors: Sequence[PairPrior],
        keep: Float[np.ndarray, "N V O"] | None = None,
    ) -> list[Evaluation]:
        """Returns an evaluation for each prior. Only the first has order probes and components."""
        vocabulary, architecture, scale = self.vocabulary, self.model.architecture, self.logit_scale
        truth = self._truth(split)
        verbs, objects = np.divmod(truth, len(vocabulary.objects))
        extras = self.labels.extra_indices(split, architecture.extra_names)
        component_truths = np.column_stack([verbs, objects, extras])

        occurring = vocabulary.occurring(self.labels.clips)
        summarisers = [Summariser(truth, vocabulary, occurring, scale=scale) for _ in priors]
        offsets = [prior.offsets(vocabulary.seen, scale) for prior in priors]
        probes = []
        component_ranks = collections.defaultdict(list)
        for rows, outputs in self._batches(weights, split, offsets[0]):
            scores = np.asarray(outputs.pair)
            for summariser, offset in zip(summarisers, offsets, strict=True):
                summariser.add(scores + offset)
            if keep is not None:
                keep[rows] = scores + self.prior.offsets(vocabulary.seen, scale)
            probes.append(outputs.probes)
            named = zip(architecture.tower_of, outputs.components, strict=False)
            for column, (name, component) in enumerate(named):
                own_truth = component_truths[rows, column]
                component_ranks[name].append(ranks(np.asarray(component), own_truth))

        evaluations = [
            Evaluation(vocabulary, summariser.summaries(), prior)
            for summariser, prior in zip(summarisers, priors, strict=True)
        ]
        evaluations[0] = dataclasses.replace(
            evaluations[0],
            probes=self._order_probes(probes),
            component_ranks={name: np.concatenate(each) for name, each in component_ranks.items()},
        )
        return evaluations

    def _order_probes(self, batches: Sequence[_Probes]) -> OrderProbes | None:
        """Joins the batches' probes. None if the model's frames cannot be reordered."""
        if not self.model.can_reorder:
            return None
        joined = jax.tree.map(lambda *parts: np.concatenate(parts), *batches)
        verb_groups = datasets.verb_groups(self.reading.data.dataset)
        return OrderProbes(joined.shuffled, joined.reversed, joined.reverse_cosine, verb_groups)

    def _batches(
        self, weights: Weights, split: str, offsets: Float[np.ndarray, "V O"]
    ) -> Iterator[tuple[slice, _Outputs]]:
        """Yields the rows and the outputs of each batch: every clip exactly once, in order.

        The devices work one batch ahead of the caller. `offsets` are added to the scores of
        reordered frames only, of which just the best pair comes back.
        """
        train = self.reading.train
        data = self.reading.data
        devices = self.devices
        clips = len(self.records[split])
        per_device = min(train.device_batch_size, math.ceil(train.batch_size / devices.count))
        size = devices.count * per_device
        own_rows = np.array(devices.own_rows(size))
        # A clip's shuffled order depends only on its row. The last batch is padded past the end.
        orders = np.random.default_rng(0).random((clips + size, data.frames)).argsort(axis=1)

        embed_labels, score = _jitted(self.model, devices.replicated)
        labels = embed_labels(weights)
        offsets = devices.replicate(offsets)
        batches = iter(loader.evaluation_batches(self.records[split], size, data, own_rows))
        bar = tqdm(
            desc=split,
            total=clips,
            unit="clip",
            disable=None if jax.process_index() == 0 else True,
            leave=False,
            delay=3,
        )
        in_flight: collections.deque[tuple[slice, _Outputs]] = collections.deque()
        with contextlib.closing(batches), bar:
            for start, batch in zip(range(0, clips, size), batches, strict=True):
                frames, order = devices.shard((batch, orders[start + own_rows]))
                rows = slice(start, min(start + size, clips))
                in_flight.append((rows, score(weights, labels, offsets, frames, order)))
                if len(in_flight) > 1:
                    yield _fetched(in_flight.popleft(), bar)
            yield _fetched(in_flight.popleft(), bar)


def _fetched(batch: tuple[slice, _Outputs], bar: tqdm) -> tuple[slice, _Outputs]:
    """Waits for a batch's outputs, drops those of its padding, and advances the progress bar."""
    rows, outputs = batch
    count = rows.stop - rows.start
    bar.update(count)
    return rows, jax.tree.map(lambda values: np.asarray(values)[:count], outputs)


@functools.lru_cache(maxsize=2)
def _jitted(
    model: Recogniser, sharding: jax.NamedSharding
) -> tuple[Callable[[Weights], LabelEmbeddings | None], Callable[..., _Outputs]]:
    """Returns the compiled label embedding and scoring, kept so that all folds compile once."""
    embed_labels = jax.jit(model.embed_labels, out_shardings=sharding)
    score = jax.jit(functools.partial(_score_and_probe, model), out_shardings=sharding)
    return embed_labels, score


def _score_and_probe(
    model: Recogniser,
    weights: Weights,
    labels: LabelEmbeddings | None,
    offsets: Float[Array, "V O"],
    clips: UInt8[Array, "B T R R 3"],
    order: Int[Array, "B T"],
) -> _Outputs:
    """Scores the clips, and answers again with their frames in `order` and backwards."""
    features = model.features(weights, clips)

    def best_pair(frames: Int[Array, "B T"]) -> Int[Array, " B"]:
        reordered = model.reordered(weights, clips, features, frames)
        pairs = model.score(weights, reordered, labels).pair + offsets
        return pairs.reshape(len(order), -1).argmax(axis=1)

    shuffled = reversed_ = None
    if model.can_reorder:
        backwards = jnp.broadcast_to(jnp.arange(order.shape[1])[::-1], order.shape)
        shuffled, reversed_ = jax.lax.map(best_pair, jnp.stack([order, backwards]))
    probe = model.probe_order(weights, features, labels, order)
    probes = _Probes(shuffled, reversed_, probe.reverse_cosine if probe else None)

    scores = model.score(weights, features, labels)
    components = []
    if scores.extras:
        components = [scores.verb, scores.object]
        components += scores.extras
    return _Outputs(scores.pair, probes, components)
