"""A video tower, a label tower and a head, as pure functions of one flat dictionary of weights."""

import dataclasses
import functools
from collections.abc import Collection, Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util
from jaxtyping import Array, Float, Int, Key, UInt8

from rcore_jax.models.architecture import Architecture
from rcore_jax.models.compute import Compute
from rcore_jax.models.heads import AimHead, C2cHead
from rcore_jax.models.roles import Role
from rcore_jax.models.scores import LabelEmbeddings, OrderProbe, Scores
from rcore_jax.models.table import TableTower
from rcore_jax.models.text import TextTower
from rcore_jax.models.vit import Vit

_VIDEO_TOWERS: dict[str, Any] = {"vit": Vit}
_LABEL_TOWERS: dict[str, Any] = {"text": TextTower, "table": TableTower}
_HEADS: dict[str, Any] = {"c2c": C2cHead, "aim": AimHead}

# By dotted name, such as `video.block_6.adapters.spatial.up.kernel`.
Weights = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Recogniser:
    architecture: Architecture
    compute: Compute = dataclasses.field(default_factory=Compute)

    def frame_features(
        self,
        weights: Weights,
        clips: UInt8[Array, "B T R R 3"],
        clip_keys: Key[Array, " B"] | None = None,
    ) -> Float[Array, "B T D"]:
        with jax.default_matmul_precision(self.compute.matmul_precision):
            return self._bound("video", weights)(clips, clip_keys)

    def embed_labels(self, weights: Weights) -> LabelEmbeddings:
        with jax.default_matmul_precision(self.compute.matmul_precision):
            return self._bound("labels", weights)()

    def score(
        self, weights: Weights, features: Float[Array, "B T D"], labels: LabelEmbeddings
    ) -> Scores:
        with jax.default_matmul_precision("highest"):
            return self._bound("head", weights)(features, labels)

    def probe_order(
        self,
        weights: Weights,
        features: Float[Array, "B T D"],
        labels: LabelEmbeddings,
        permutation: Int[Array, "B T"],
    ) -> OrderProbe | None:
        """None if the head cannot see the order of frames."""
        with jax.default_matmul_precision("highest"):
            return self._bound("head", weights).probe_order(features, labels, permutation)

    def shapes(self) -> dict[str, tuple[int, ...]]:
        return dict(_shapes(self.architecture))

    def blank_trainable(self) -> Weights:
        shapes, _ = self.partition(self.shapes())
        return {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}

    def initialise(self, seed: int, given: Mapping[str, Any]) -> Weights:
        """The given weights, and fresh ones for the rest."""

        if self.shapes().keys() <= given.keys():
            return dict(given)

        def fresh(key: Key[Array, ""]) -> Weights:
            return without(self._initial_weights(key), given)

        return {**jax.device_get(jax.jit(fresh)(jax.random.key(seed))), **given}

    def role(self, name: str) -> Role:
        part, _, rest = name.partition(".")
        return Role.VISUAL if part == "head" else self._part(part).role(rest)

    def partition(self, weights: Weights) -> tuple[Weights, Weights]:
        """The trainable weights, and the frozen ones."""
        frozen = {name: weights[name] for name in weights if self.role(name) is Role.FROZEN}
        return without(weights, frozen), frozen

    def _part(self, part: str) -> nn.Module:
        video, labels, head = (
            self.architecture.video,
            self.architecture.labels,
            self.architecture.head,
        )
        if part == "video":
            return _VIDEO_TOWERS[video.kind](video, self.compute)
        if part == "labels":
            return _LABEL_TOWERS[labels.kind](labels, video.feature_width, self.compute)
        return _HEADS[head.kind](head)

    def _bound(self, part: str, weights: Weights) -> Any:
        tree = traverse_util.unflatten_dict(weights, sep=".")
        return self._part(part).bind({"params": tree.get(part, {})})

    def _initial_weights(self, key: Key[Array, ""]) -> Weights:
        plain = Recogniser(self.architecture)
        side = self.architecture.video.resolution
        keys, clips = jax.random.split(key, 3), jnp.zeros((1, 1, side, side, 3), jnp.uint8)
        features, video = plain._part("video").init_with_output(keys[0], clips)
        embeddings, labels = plain._part("labels").init_with_output(keys[1])
        head = plain._part("head").init(keys[2], features, embeddings)
        parts = {"video": video, "labels": labels, "head": head}
        tree = {part: variables.get("params", {}) for part, variables in parts.items()}
        return traverse_util.flatten_dict(tree, sep=".")


@functools.cache
def _shapes(architecture: Architecture) -> dict[str, tuple[int, ...]]:
    weights = jax.eval_shape(Recogniser(architecture)._initial_weights, jax.random.key(0))
    return {name: weight.shape for name, weight in weights.items()}


def without(weights: Weights, names: Collection[str]) -> Weights:
    return {name: weight for name, weight in weights.items() if name not in names}
