"""Frozen towers' features, computed once for each clip and kept in the cache."""

import functools
import hashlib
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, UInt8

from input_pipeline import cache, video
from input_pipeline.cache import preparation
from input_pipeline.cache.fingerprints import digest
from input_pipeline.clips import Clip, Source
from input_pipeline.loading.feature_set import FeatureRecords
from rcore_jax.core.config import Config
from rcore_jax.core.scores import Features, in_order
from rcore_jax.devices import Devices, replicas
from rcore_jax.devices.replicas import Replicas
from rcore_jax.experiments import plugins
from rcore_jax.layers import drop_path
from rcore_jax.models.architecture import Architecture
from rcore_jax.models.recogniser import Recogniser, Weights
from rcore_jax.towers.video import WHOLE, is_video

# Raise it whenever a tower would give other features from the same weights and frames. A block of
# the probe has a version of its own.
FEATURES_VERSION = 1


class OnFeatures(Recogniser):
    """A recogniser that takes cached features `[B, T, towers, D]` in place of clips."""

    @property
    def can_reorder(self) -> bool:
        return not self.architecture.video.tower.sees_order

    def reordered(
        self, weights: Weights, clips: Any, features: Features, order: Int[Array, "B T"]
    ) -> Features:
        return in_order(features, order)

    def abstract_clip(self, frames: int) -> jax.ShapeDtypeStruct:
        video, towers = self.architecture.video, len(self.architecture.video_towers)
        shape = video.feature_frames or frames, towers, video.feature_width
        return jax.ShapeDtypeStruct(shape, jnp.float32)

    def tower_features(
        self,
        weights: Weights,
        clips: Any,
        clip_keys: drop_path.ClipKeys = None,
        tower: str = "video",
    ) -> Float[Array, "B T D"]:
        return self.for_head(clips[:, :, self.architecture.video_towers.index(tower)])


def encoder(model: Recogniser, parts: Sequence[str]) -> jax.stages.Wrapped:
    """Returns a jitted function from weights and clips to these parts of their features alone."""

    @jax.jit
    def encode(
        weights: Weights, clips: UInt8[Array, "B T R R 3"]
    ) -> dict[str, Float[Array, "B T towers _"]]:
        towers = model.architecture.video_towers
        by_tower = [model.run_tower(weights, tower, "by_part", clips) for tower in towers]
        return {
            part: jnp.stack([each[part] for each in by_tower], axis=2).astype(jnp.float32)
            for part in parts
        }

    return encode


def cached(
    architecture: Architecture, weights: Weights, clips: Sequence[Clip], config: Config
) -> tuple[FeatureRecords, list[tuple[Clip, str]]]:
    """Returns the readable clips' cached features, and each skipped clip with the reason.

    Only the parts that the cache lacks are computed, in one pass over each clip, on all of this
    host's devices.
    """
    devices, spec = Devices.first(), architecture.video
    model = Recogniser(architecture, devices.compute(config.train))
    clips_per_device = 1 if len(clips) == 1 else devices.inference_batch_size(config.train)
    batch_size = replicas.batch_size(clips_per_device)
    towers = {name: weights[name] for name in sorted(weights) if is_video(name)}
    on_devices = functools.cache(lambda: Replicas(devices.place_frozen(towers, config.train)))
    encoder_of = functools.cache(functools.partial(encoder, model))
    store = functools.partial(_store, "features", model, config)
    whole = functools.cache(lambda: whole_store("features", model, towers, config))

    @functools.cache
    def digest_of(submodule: str) -> str:
        return weights_digest("", {n: w for n, w in towers.items() if n.split(".")[1] == submodule})

    stores = {
        name: store(digest([part.identity, *map(digest_of, part.submodules)])[:16], block=name)
        for name, part in spec.feature_parts.items()
    }

    def load(source: Source) -> Any:
        """Returns the clip's frames, or its features if an earlier release cached them whole."""
        if stores and (entry := whole().get(source)):
            return spec.split(entry["features"])
        return video.read_clip(source, config.data)

    def compute(batch: list[Any], parts: tuple[str, ...]) -> list[dict[str, cache.Arrays]]:
        if rows := [row for row, loaded in enumerate(batch) if not isinstance(loaded, dict)]:
            frames = np.stack([batch[row] for row in rows])
            found = on_devices().map(encoder_of(parts), frames, clips_per_device)
            for place, row in enumerate(rows):
                batch[row] = {part: found[part][place] for part in parts}
        return [{part: {"features": each[part]} for part in parts} for each in batch]

    preparation.refuse_a_wrong_folder(clips)
    sources = [clip.source for clip in clips]
    entries = cache.cached_arrays(
        config.data, stores or {WHOLE: whole()}, sources, load, compute, batch_size
    )
    unreadable = entries[0].unreadable
    kept = (source for index, source in enumerate(sources) if index not in unreadable)
    skipped = [(clips[index], reason) for index, reason in unreadable.items()]
    return FeatureRecords(entries, {source: i for i, source in enumerate(kept)}), skipped


def whole_store(kind: str, model: Recogniser, weights: Weights, config: Config) -> cache.Store:
    """Returns the store of this `kind` for arrays that depend on all of the model's towers."""
    towers = {name: weights[name] for name in sorted(weights) if is_video(name)}
    return _store(
        kind, model, config, weights_digest(model.architecture.video.cache_identity(), towers)
    )


def _store(kind: str, model: Recogniser, config: Config, weights: str, **more: str) -> cache.Store:
    tower = model.architecture.video.kind
    description = {
        "version": FEATURES_VERSION,
        "tower": tower,
        **more,
        "weights": weights,
        "precision": model.compute.precision,
        **config.data.model_dump(include={"frames", "resolution", "framing"}),
    }
    if plugin := plugins.used_by(config).get(f"tower.{tower}"):
        description["code"] = plugin["digest"]
    return cache.Store.of(config.data, kind, description)


def weights_digest(identity: str, weights: Weights) -> str:
    hashed = hashlib.sha256(identity.encode())
    for name, weight in weights.items():
        hashed.update(name.encode())
        hashed.update(np.ascontiguousarray(weight, np.float32).data)
    return hashed.hexdigest()[:16]
