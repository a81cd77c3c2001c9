"""Computes a recording's `FrameFeatures` with a frozen image model, and keeps them in the cache."""

import dataclasses
import functools
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util
from jaxtyping import Array, Float, UInt8

from input_pipeline import cache
from input_pipeline.clips import Source
from input_pipeline.settings import DataSettings
from input_pipeline.video.recording import Recording
from rcore_jax.core.config import TrainSettings
from rcore_jax.devices import Devices, replicas
from rcore_jax.devices.replicas import Replicas
from rcore_jax.inference.features import weights_digest
from rcore_jax.layers.compute import Compute
from rcore_jax.models.recogniser import Weights
from rcore_jax.timeline.frames.features import STEP_SECONDS, FrameFeatures, frame_features
from rcore_jax.towers.backbone import ImageBackbone
from rcore_jax.towers.vit import VitSpec

# Raise it whenever the same footage and weights would give other features.
VERSION = 1
# The image model sees at most so many patches a side, which are then averaged to a coarser grid.
_MOST_PATCHES = 12
APPEARANCE_GRID = 3
_PICTURES_PER_DEVICE = 8


class FrameEncoder:
    """A function from a video's path to its features, which works on all of the host's devices.

    It is an `ImageModel` too. `data` says where the cache is, and `train` which precision to use.
    """

    def __init__(self, backbone: ImageBackbone, data: DataSettings, train: TrainSettings) -> None:
        self.backbone = backbone
        self._train = train
        self.resolution = min(backbone.spec.resolution, _MOST_PATCHES * backbone.spec.patch)
        self._data = data.model_copy(update={"resolution": self.resolution, "framing": "whole"})
        self._compute = Devices.first().compute(train)

    def __call__(self, path: Path) -> FrameFeatures:
        recording = Recording.open(path)
        entry = self._store.remembered(Source(path), lambda: self._cache_entry(recording))
        return FrameFeatures(entry["looks"], entry["motion"], entry["seconds"].item())

    @property
    def batch_size(self) -> int:
        return replicas.batch_size(_PICTURES_PER_DEVICE)

    def describe(self, pictures: UInt8[np.ndarray, "N R R 3"]) -> Float[Array, "padded E"]:
        """Starts to compute the pictures' appearance, and does not wait for it."""
        appearance, on_devices = self._image_model
        return on_devices.start(appearance, pictures, _PICTURES_PER_DEVICE)

    def describe_one(self, picture: UInt8[np.ndarray, "R R 3"]) -> Float[np.ndarray, " E"]:
        """Returns a picture's appearance, without the cost of padding it to a batch."""
        appearance, on_devices = self._image_model
        return on_devices.map(appearance, picture[None], rows_per_device=1)[0]

    def _cache_entry(self, recording: Recording) -> cache.Arrays:
        """Encodes a recording, and returns its features under the names that the cache uses."""
        features = frame_features(recording, recording.pictures(STEP_SECONDS, self._data), self)
        seconds = np.array(features.seconds)
        return {"looks": features.appearance, "motion": features.motion, "seconds": seconds}

    @functools.cached_property
    def _store(self) -> cache.Store:
        """The cache's store, of which other weights or another precision get their own."""
        backbone = self.backbone
        description = {
            "version": VERSION,
            "weights": weights_digest(backbone.spec.cache_identity(), backbone.stored_weights),
            "precision": self._compute.precision,
        }
        return cache.Store.of(self._data, "recordings", description)

    @functools.cached_property
    def _image_model(self) -> tuple["Appearance", Replicas]:
        """The backbone at the lower resolution, and its weights. A cached video needs neither."""
        spec, weights = self.backbone.at_resolution(self.resolution)
        placed = Devices.first().place_frozen(weights, self._train)
        return Appearance(spec, self._compute), Replicas(placed)


@dataclasses.dataclass(frozen=True)
class Appearance:
    """Describes each picture by the ViT's class token, and its patch tokens on a coarse grid."""

    spec: VitSpec
    compute: Compute

    def __call__(self, weights: Weights, pictures: UInt8[Array, "N R R 3"]) -> Float[Array, "N E"]:
        return self.in_float32(weights, pictures).astype(jnp.float16)

    def in_float32(
        self, weights: Weights, pictures: UInt8[Array, "N R R 3"]
    ) -> Float[Array, "N E"]:
        params = traverse_util.unflatten_dict(weights, sep=".")["video"]
        tower = self.spec.module(self.compute).bind({"params": params})
        # The tower takes clips, so the pictures go in as the frames of one.
        class_tokens, patches = tower.encode(pictures[None])
        count = len(pictures)
        width = patches.shape[-1]
        fine = patches.reshape(count, self.spec.grid, self.spec.grid, width)
        coarse_shape = count, APPEARANCE_GRID, APPEARANCE_GRID, width
        coarse = jax.image.resize(fine, coarse_shape, "linear")
        return jnp.hstack([class_tokens[0], coarse.reshape(count, -1)])
