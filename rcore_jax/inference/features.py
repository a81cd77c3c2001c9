"""Frozen towers' features, computed once for each clip and kept in the cache."""

import functools
import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8

from input_pipeline import cache, preparation, video
from input_pipeline.clips import Clip
from input_pipeline.feature_set import FeatureRecords
from input_pipeline.labels import Labels
from rcore_jax.config import Config
from rcore_jax.devices import Devices
from rcore_jax.layers import drop_path
from rcore_jax.models.architecture import Architecture
from rcore_jax.models.recogniser import Recogniser, Weights
from rcore_jax.towers.video import is_video

# Raise it whenever a tower would give other features from the same weights and frames.
FEATURES_VERSION = 1


class OnFeatures(Recogniser):
    """Takes cached features `[B, T, towers, D]` where a recogniser takes clips."""

    takes_pixels = False

    def abstract_clip(self, frames: int) -> jax.ShapeDtypeStruct:
        video, towers = self.architecture.video, len(self.architecture.video_towers)
        count = frames if video.has_frame_features else 1
        return jax.ShapeDtypeStruct((count, towers, video.feature_width), jnp.float32)

    def tower_features(
        self,
        weights: Weights,
        clips: Any,
        clip_keys: drop_path.ClipKeys = None,
        tower: str = "video",
    ) -> Float[Array, "B T D"]:
        return self.for_head(clips[:, :, self.architecture.video_towers.index(tower)])


def recogniser(architecture: Architecture, config: Config, devices: Devices) -> Recogniser:
    """The one that takes what `prepare` gives."""
    kind = OnFeatures if config.train.cache_features else Recogniser
    return kind(architecture, devices.compute(config.train))


def prepare(
    architecture: Architecture,
    weights: Weights,
    labels: Labels,
    splits: Sequence[str],
    config: Config,
) -> tuple[Labels, Mapping[str, Any]]:
    """The labels without any clips that had to be skipped, and these splits' frames or features."""
    if not config.train.cache_features:
        return preparation.prepare(labels, splits, config.data)
    clips = [clip for clip in labels.clips if clip.split in splits]
    features, skipped = cached(architecture, weights, clips, config)
    labels = labels.without(skipped)
    labels.require_splits(*splits)
    return labels, {split: features.of(labels.split(split)) for split in splits}


def encoder(model: Recogniser) -> jax.stages.Wrapped:
    @jax.jit
    def encode(weights: Weights, clip: UInt8[Array, "T R R 3"]) -> Float[Array, "T towers D"]:
        by_tower = [
            model.run_tower(weights, tower, "__call__", clip[None], None)[0]
            for tower in model.architecture.video_towers
        ]
        return jnp.stack(by_tower, axis=1).astype(jnp.float32)

    return encode


def cached(
    architecture: Architecture, weights: Weights, clips: Sequence[Clip], config: Config
) -> tuple[FeatureRecords, list[tuple[Clip, str]]]:
    """The features of the readable clips, and why each other one was skipped."""
    devices, data = Devices.first(), config.data
    model = Recogniser(architecture, devices.compute(config.train))
    encode = encoder(model)
    towers = {name: weights[name] for name in sorted(weights) if is_video(name)}
    on_device = functools.cache(lambda: devices.place_frozen(towers, config.train))

    digest = hashlib.sha256(
        architecture.video.model_dump_json(exclude={"frozen", "stochastic_depth"}).encode()
    )
    for name, weight in towers.items():
        digest.update(name.encode())
        digest.update(np.ascontiguousarray(weight, np.float32).data)
    description = {
        "version": FEATURES_VERSION,
        "tower": architecture.video.kind,
        "weights": digest.hexdigest()[:16],
        "precision": np.dtype(model.compute.dtype).name,
        **data.model_dump(include={"frames", "resolution", "framing"}),
    }
    preparation.refuse_a_wrong_folder(clips)
    entries = cache.cached_arrays(
        data,
        "features",
        description,
        [clip.source for clip in clips],
        compute=lambda clip: {"features": np.asarray(encode(on_device(), clip))},
        load=lambda source: video.read_clip(source, data),
    )
    kept = (clip for index, clip in enumerate(clips) if index not in entries.unreadable)
    skipped = [(clips[index], reason) for index, reason in entries.unreadable.items()]
    return FeatureRecords(entries, {clip.source: i for i, clip in enumerate(kept)}), skipped
