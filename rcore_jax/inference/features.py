"""Frozen towers' features, computed once for each clip and kept in the cache.

An ordinary tower's features have one store there. The towers of `quick` have a store for each
block, so that adding or changing a block leaves the others' features as they are.
"""

import functools
import operator
from collections.abc import Collection, Mapping, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PyTree, UInt8

from input_pipeline import cache, video
from input_pipeline.cache import preparation
from input_pipeline.cache.fingerprints import digest
from input_pipeline.clips import Clip, Source
from input_pipeline.loading import feature_set
from input_pipeline.loading.feature_set import FeatureRecords, FeaturesInMemory
from input_pipeline.settings import DataSettings
from rcore_jax.core.config import TrainSettings
from rcore_jax.core.scores import Features, in_order
from rcore_jax.devices import Devices, replicas
from rcore_jax.devices.replicas import Replicas
from rcore_jax.experiments import plugins
from rcore_jax.layers import drop_path
from rcore_jax.models.architecture import Architecture
from rcore_jax.models.recogniser import Recogniser, Weights
from rcore_jax.probe.spec import BlocksSpec
from rcore_jax.runs import migrations
from rcore_jax.towers.video import is_video
from rcore_jax.weights.frozen import FrozenWeights, hash_of

# Raise it whenever a tower would give other features from the same weights and frames. A block of
# `quick` has a version of its own.
FEATURES_VERSION = 1
# The name of an ordinary tower's only store.
_WHOLE = "whole"


class OnFeatures(Recogniser):
    """A recogniser that takes cached features in place of clips, and so never runs its towers.

    They are a dictionary of blocks if its head reads those, and otherwise `[B, T, towers, D]`.
    """

    @property
    def can_reorder(self) -> bool:
        """False for a tower that sees the frames' order, which would have to run again."""
        return not self.architecture.video.tower.sees_order

    def reordered(
        self, weights: Weights, clips: PyTree, features: Features, order: Int[Array, "B T"]
    ) -> Features:
        """Returns the features with their steps in `order`."""
        return self.edit_steps(features, lambda steps: in_order(steps, order))

    def abstract_clip(self, frames: int) -> jax.ShapeDtypeStruct:
        """Returns the shape of one clip's features over time, to compile a step without data."""
        tower = self.architecture.video
        steps = tower.feature_frames or frames
        shape = steps, len(self.architecture.video_towers), tower.feature_width
        return jax.ShapeDtypeStruct(shape, jnp.float32)

    def features(
        self, weights: Weights, clips: PyTree, clip_keys: drop_path.ClipKeys = None
    ) -> Features:
        """Returns what the head reads. Blocks are cached just as their head takes them."""
        if self.architecture.head_blocks:
            return clips
        return super().features(weights, clips, clip_keys)

    def tower_features(
        self,
        weights: Weights,
        clips: Float[Array, "B T towers D"],
        clip_keys: drop_path.ClipKeys = None,
        tower: str = "video",
    ) -> Float[Array, "B T D"]:
        """Picks one video tower's features from the cached ones."""
        index = self.architecture.video_towers.index(tower)
        return self._sequence(clips[:, :, index])


def cached(
    architecture: Architecture,
    weights: Mapping[str, np.ndarray],
    clips: Sequence[Clip],
    data: DataSettings,
    train: TrainSettings,
) -> tuple[FeatureRecords, list[tuple[Clip, str]]]:
    """Returns the readable clips' cached features, and each skipped clip with the reason.

    Only what the cache lacks is computed, in one pass over each clip, on all of this host's
    devices. The records give each clip as `OnFeatures` takes it. If the cache has all blocks of
    `quick`, and the `weights` are `FrozenWeights`, those are not read.
    """
    devices = Devices.first()
    model = Recogniser(architecture, devices.compute(train))
    stores = _stores(model, weights, data)
    clips_per_device = 1 if len(clips) == 1 else devices.inference_batch_size(train)

    preparation.refuse_a_wrong_folder(clips)
    sources = [clip.source for clip in clips]
    entries = cache.cached_arrays(
        data,
        stores,
        sources,
        load=lambda source: video.read_clip(source, data),
        compute=_Extractor(model, weights, train, clips_per_device),
        batch_size=replicas.batch_size(clips_per_device),
    )

    unreadable = entries[0].unreadable
    skipped = [(clips[index], reason) for index, reason in unreadable.items()]
    readable = [source for index, source in enumerate(sources) if index not in unreadable]
    records = FeatureRecords(
        stores=dict(zip(stores, entries, strict=True)),
        places={source: index for index, source in enumerate(readable)},
        assemble=functools.partial(_assemble, architecture),
    )
    return records, skipped


def cached_backwards(
    architecture: Architecture,
    weights: Mapping[str, np.ndarray],
    forwards: Mapping[Source, feature_set.Features],
    data: DataSettings,
    train: TrainSettings,
) -> dict[Source, feature_set.Features]:
    """Returns the blocks of `quick` for some clips when played backwards, given those `forwards`.

    The blocks of still frames only change their order. A video model has to see the clips again,
    and what it makes of them is cached.
    """
    spec = architecture.video
    assert isinstance(spec, BlocksSpec)
    sources = list(forwards)
    blocks = spec.block_set.reversed(FeaturesInMemory.of(list(forwards.values())).blocks)
    if spec.blocks_of_video:
        devices = Devices.first()
        model = Recogniser(architecture, devices.compute(train))
        all_stores = _stores(model, weights, data, kind="backwards")
        clips_per_device = devices.inference_batch_size(train)
        entries = cache.cached_arrays(
            data.model_copy(update={"skip_unreadable": False}),
            {name: all_stores[name] for name in spec.blocks_of_video},
            sources,
            load=lambda source: video.read_clip(source, data)[::-1],
            compute=_Extractor(model, weights, train, clips_per_device),
            batch_size=replicas.batch_size(clips_per_device),
        )
        for name, store in zip(spec.blocks_of_video, entries, strict=True):
            blocks[name] = np.stack([entry["block"] for entry in store])
    by_row = FeaturesInMemory(blocks)
    return {source: by_row.evaluation_view(row) for row, source in enumerate(sources)}


def encoder(model: Recogniser, stores: Collection[str] | None = None) -> jax.stages.Wrapped:
    """Returns a jitted function from weights and clips to a batch of entries for each store.

    If it is given only some `stores`, the compiler drops all work that those do not need.
    """

    @jax.jit
    def encode(weights: Weights, clips: UInt8[Array, "B T R R 3"]) -> dict[str, dict[str, Array]]:
        if model.architecture.blocks is None:
            towers = model.architecture.video_towers
            outputs = [model.run_tower(weights, tower, "__call__", clips, None) for tower in towers]
            return {_WHOLE: {"features": jnp.stack(outputs, axis=2).astype(jnp.float32)}}
        blocks = model.run_tower(weights, "video", "__call__", clips)
        return {name: {"block": blocks[name].astype(jnp.float32)} for name in stores or blocks}

    return encode


def tower_store(
    kind: str,
    model: Recogniser,
    weights: Mapping[str, np.ndarray],
    data: DataSettings,
    version: int,
) -> cache.Store:
    """Returns the cache's store for arrays of this `kind` that depend on the whole video towers."""
    spec = model.architecture.video
    if isinstance(spec, BlocksSpec):
        identity = digest([spec.cache_identity(), _part_digests(model, weights)])[:16]
    else:
        identity = weights_digest(spec.cache_identity(), _tower_weights(weights))
    return _store(kind, model, data, {"version": version, "weights": identity})


def weights_digest(identity: str, weights: Weights) -> str:
    """Returns a short hash of some text and these weights' names and values, for a cache key."""
    return hash_of(weights, identity)[:16]


class _Extractor:
    """Runs the towers on decoded clips. It touches no device until some clip needs it."""

    def __init__(
        self,
        model: Recogniser,
        weights: Mapping[str, np.ndarray],
        settings: TrainSettings,
        clips_per_device: int,
    ) -> None:
        self._weights = weights
        self._settings = settings
        self._clips_per_device = clips_per_device
        self._encoder_for = functools.cache(functools.partial(encoder, model))

    def __call__(
        self, clips: list[UInt8[np.ndarray, "T R R 3"]], stores: tuple[str, ...]
    ) -> list[dict[str, cache.Arrays]]:
        """Returns, for each clip, its entry for each of these stores."""
        encode = self._encoder_for(stores)
        batch = self._replicas.map(encode, np.stack(clips), self._clips_per_device)
        return [jax.tree.map(operator.itemgetter(row), batch) for row in range(len(clips))]

    @functools.cached_property
    def _replicas(self) -> Replicas:
        towers = _tower_weights(self._weights)
        return Replicas(Devices.first().place_frozen(towers, self._settings))


def _assemble(
    architecture: Architecture, entries: Mapping[str, cache.Arrays]
) -> feature_set.Features:
    """Makes one clip's features, in the form that the head reads, from its entry in each store."""
    blocks = architecture.blocks
    if blocks is None:
        return entries[_WHOLE]["features"]
    features = {}
    for block in blocks.computed:
        features[block.kind] = migrations.block_up_to_date(entries[block.kind], block)["block"]
    if architecture.head_blocks:
        return features
    (sequence,) = blocks.over_time({name: array[None] for name, array in features.items()})
    # These towers never train, so any further ones are the same as the first.
    return np.stack([sequence] * len(architecture.video_towers), axis=1)


def _stores(
    model: Recogniser,
    weights: Mapping[str, np.ndarray],
    data: DataSettings,
    kind: str = "features",
) -> dict[str, cache.Store]:
    """Returns the stores of the model's features: one for each block, by its name, or only one.

    A block's key covers the weights of the pretrained models that it reads, and of no others.
    """
    spec = model.architecture.video
    if not isinstance(spec, BlocksSpec):
        return {_WHOLE: tower_store(kind, model, weights, data, FEATURES_VERSION)}
    digests = _part_digests(model, weights)
    stores = {}
    for block in spec.block_set.computed:
        identity = [spec.block_identity(block)] + [digests[part] for part in block.towers]
        key = {"version": FEATURES_VERSION, "block": block.kind, "weights": digest(identity)[:16]}
        stores[block.kind] = _store(kind, model, data, key)
    return stores


def _part_digests(model: Recogniser, weights: Mapping[str, np.ndarray]) -> dict[str, str]:
    """Returns a short hash of each pretrained model of `quick`, by a name such as `motion`."""
    scopes = model.architecture.tower_scopes
    towers = FrozenWeights.of(weights, scopes).towers
    return {scope.removeprefix("video."): towers[scope].values_hash[:16] for scope in scopes}


def _store(
    kind: str, model: Recogniser, data: DataSettings, key: Mapping[str, object]
) -> cache.Store:
    """Returns the store with this `key`, adding all else that decides a tower's output."""
    tower = model.architecture.video.kind
    description = {
        **key,
        "tower": tower,
        "precision": model.compute.precision,
        **data.model_dump(include={"frames", "resolution", "framing"}),
    }
    plugin = plugins.record_of("tower", tower)
    if plugin:
        description["code"] = plugin.digest
    return cache.Store.of(data, kind, description)


def _tower_weights(weights: Mapping[str, np.ndarray]) -> Weights:
    """Returns the video towers' weights alone, sorted by name, so that their digest is stable."""
    return {name: weights[name] for name in sorted(weights) if is_video(name)}
