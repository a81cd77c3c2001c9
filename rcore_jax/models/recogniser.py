"""Video towers, a label tower and a head, as pure functions of one flat dictionary of weights."""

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

from rcore_jax.models import dropping
from rcore_jax.models.architecture import Architecture, LabelSpec, VideoSpec
from rcore_jax.models.classifiers import AtomicHead, LinearHead
from rcore_jax.models.compute import Compute
from rcore_jax.models.heads import AimHead, C2cHead
from rcore_jax.models.joint import JointTransformer
from rcore_jax.models.mvit import Mvit
from rcore_jax.models.roles import Role
from rcore_jax.models.scores import Features, LabelEmbeddings, OrderProbe, Scores, normalise
from rcore_jax.models.table import NoTower, TableTower
from rcore_jax.models.text import TextTower
from rcore_jax.models.vit import Vit

_VIDEO_TOWERS: dict[str, Any] = {"vit": Vit, "joint": JointTransformer, "mvit": Mvit}
_LABEL_TOWERS: dict[str, Any] = {"text": TextTower, "table": TableTower, "classes": NoTower}
_HEADS: dict[str, Any] = {
    "c2c": C2cHead,
    "aim": AimHead,
    "linear": LinearHead,
    "atomic": AtomicHead,
}
# Beyond any tower's layers, whose numbers its own dropout takes.
_TOWER_STREAMS, _DROPOUT_STREAM = 1000, 2000

# By dotted name, such as `video.block_6.adapters.spatial.up.kernel`.
Weights = dict[str, Any]
Shapes = dict[str, tuple[int, ...]]


@dataclasses.dataclass(frozen=True)
class Recogniser:
    architecture: Architecture
    compute: Compute = dataclasses.field(default_factory=Compute)

    def features(
        self,
        weights: Weights,
        clips: UInt8[Array, "B T R R 3"],
        clip_keys: dropping.ClipKeys = None,
    ) -> Features:
        """`clip_keys` switches dropout and stochastic depth on."""
        architecture, by_tower = self.architecture, {}
        for index, tower in enumerate(architecture.video_towers):
            keys = dropping.derived(clip_keys, _TOWER_STREAMS + index) if index else clip_keys
            features = self.tower_features(
                weights, clips, None if architecture.frozen_towers else keys, tower
            )
            keys = dropping.derived(keys, _DROPOUT_STREAM)
            by_tower[tower] = dropping.dropout(features, architecture.head.dropout, keys)
        return {name: by_tower[tower] for name, tower in architecture.tower_of.items()}

    def tower_features(
        self,
        weights: Weights,
        clips: UInt8[Array, "B T R R 3"],
        clip_keys: dropping.ClipKeys = None,
        tower: str = "video",
    ) -> Float[Array, "B T D"]:
        with jax.default_matmul_precision(self.compute.matmul_precision):
            features = self._bound("video", self.tower_weights(weights, tower))(clips, clip_keys)
        return normalise(features) if self.architecture.has_unit_features else features

    def embed_labels(self, weights: Weights) -> LabelEmbeddings | None:
        with jax.default_matmul_precision(self.compute.matmul_precision):
            return self._bound("labels", weights)()

    def score(self, weights: Weights, features: Features, labels: LabelEmbeddings | None) -> Scores:
        with jax.default_matmul_precision("highest"):
            return self._bound("head", weights)(features, labels)

    def probe_order(
        self,
        weights: Weights,
        features: Features,
        labels: LabelEmbeddings | None,
        permutation: Int[Array, "B T"],
    ) -> OrderProbe | None:
        """None if the head has no frames to reorder, or no verb encoder to show them to."""
        if not self.architecture.video.has_frame_features:
            return None
        with jax.default_matmul_precision("highest"):
            return self._bound("head", weights).probe_order(features, labels, permutation)

    def tower_weights(self, weights: Weights, tower: str) -> Weights:
        """All that one video tower runs on, named as if it were the first."""
        return moved(weights, "video", "video") | moved(weights, tower, "video")

    def shapes(self) -> Shapes:
        return dict(_shapes(self.architecture))

    def blank_trainable(self) -> Weights:
        shapes, _ = self.partition(self.shapes())
        return {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}

    def initialise(self, seed: int, given: Mapping[str, Any]) -> Weights:
        """The given weights, and fresh ones for the rest. Further towers start as the first."""
        for tower in self.architecture.video_towers:
            given = {**self._own(given, tower), **given}
        if self.shapes().keys() <= given.keys():
            return dict(given)

        def fresh(key: Key[Array, ""]) -> Weights:
            return without(self._initial_weights(key), given)

        return {**jax.device_get(jax.jit(fresh)(jax.random.key(seed))), **given}

    def role(self, name: str) -> Role:
        part, _, rest = name.partition(".")
        if part == "head":
            return Role.VISUAL
        if part == "labels":
            return self._part(part).role(rest)
        return Role.FROZEN if self.architecture.frozen_towers else self._part("video").role(rest)

    def owner(self, name: str) -> str:
        """The video tower that a weight serves. Independent recognisers share no weight."""
        part, _, rest = name.partition(".")
        if self.architecture.head.kind != "linear":
            return "video"
        return self.architecture.tower_of[rest.partition("_")[0]] if part == "head" else part

    def partition(self, weights: Weights) -> tuple[Weights, Weights]:
        """The trainable weights, and the frozen ones."""
        frozen = {name: weights[name] for name in weights if self.role(name) is Role.FROZEN}
        return without(weights, frozen), frozen

    def _part(self, part: str) -> nn.Module:
        video, labels = self.architecture.video, self.architecture.labels
        if part == "video":
            return _VIDEO_TOWERS[video.kind](video, self.compute)
        if part == "labels":
            width = self.architecture.embedding_width
            return _LABEL_TOWERS[labels.kind](labels, width, self.compute)
        return _HEADS[self.architecture.head.kind](self.architecture)

    def _bound(self, part: str, weights: Weights) -> Any:
        tree = traverse_util.unflatten_dict(weights, sep=".")
        return self._part(part).bind({"params": tree.get(part, {})})

    def _own(self, weights: Mapping[str, Any], tower: str) -> Weights:
        """The first tower's weights that another has its own copy of, under that one's names."""
        role = self._part("video").role
        return {
            name: weight
            for name, weight in moved(weights, "video", tower).items()
            if role(name.partition(".")[2]) is not Role.FROZEN
        }

    def _initial_weights(self, key: Key[Array, ""]) -> Weights:
        architecture, keys = self.architecture, jax.random.split(key, 3)
        weights = _video_weights(architecture.video, keys[0])
        for index, tower in enumerate(architecture.video_towers[1:]):
            another = _video_weights(architecture.video, jax.random.fold_in(keys[0], index))
            weights |= self._own(another, tower)
        embeddings, labels = _label_weights(
            architecture.labels, architecture.embedding_width, keys[1]
        )
        return weights | labels | self._head_weights(embeddings, keys[2])

    def _head_weights(self, embeddings: LabelEmbeddings | None, key: Key[Array, ""]) -> Weights:
        frame = jnp.zeros((1, 1, self.architecture.video.feature_width))
        features = dict.fromkeys(self.architecture.tower_of, frame)
        return _flat("head", self._part("head").init(key, features, embeddings))


@functools.cache
def video_shapes(spec: VideoSpec) -> Shapes:
    return _shapes_of(jax.eval_shape(functools.partial(_video_weights, spec), jax.random.key(0)))


def label_shapes(spec: LabelSpec, width: int = 1) -> Shapes:
    return _shapes_of(_abstract_labels(spec, width)[1])


def without(weights: Weights, names: Collection[str]) -> Weights:
    return {name: weight for name, weight in weights.items() if name not in names}


def moved(weights: Mapping[str, Any], part: str, new_part: str) -> Weights:
    """One part's weights alone, under another name."""
    return {
        new_part + name.removeprefix(part): weight
        for name, weight in weights.items()
        if name.startswith(f"{part}.")
    }


def _video_weights(spec: VideoSpec, key: Key[Array, ""]) -> Weights:
    clip = jnp.zeros((1, spec.frame_count, spec.resolution, spec.resolution, 3), jnp.uint8)
    return _flat("video", _VIDEO_TOWERS[spec.kind](spec, Compute()).init(key, clip))


def _label_weights(
    spec: LabelSpec, width: int, key: Key[Array, ""]
) -> tuple[LabelEmbeddings | None, Weights]:
    embeddings, variables = _LABEL_TOWERS[spec.kind](spec, width, Compute()).init_with_output(key)
    return embeddings, _flat("labels", variables)


@functools.cache
def _abstract_labels(spec: LabelSpec, width: int) -> tuple[Any, Weights]:
    return jax.eval_shape(functools.partial(_label_weights, spec, width), jax.random.key(0))


@functools.cache
def _shapes(architecture: Architecture) -> Shapes:
    model, shapes = Recogniser(architecture), dict(video_shapes(architecture.video))
    for tower in architecture.video_towers:
        shapes |= model._own(shapes, tower)
    embeddings, labels = _abstract_labels(architecture.labels, architecture.embedding_width)
    head = jax.eval_shape(model._head_weights, embeddings, jax.random.key(0))
    return shapes | _shapes_of(labels | head)


def _flat(part: str, variables: Mapping[str, Any]) -> Weights:
    return traverse_util.flatten_dict({part: variables.get("params", {})}, sep=".")


def _shapes_of(weights: Weights) -> Shapes:
    return {name: weight.shape for name, weight in weights.items()}
