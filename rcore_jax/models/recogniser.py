"""Video towers, a label tower and a head, as pure functions of one flat dictionary of weights."""

import dataclasses
import functools
from collections.abc import Callable, Collection, Mapping, Set
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util
from jaxtyping import Array, Float, Int, Key, PyTree, UInt8

from rcore_jax.core.roles import Role
from rcore_jax.core.scores import Features, LabelEmbeddings, OrderProbe, Scores, in_order, normalise
from rcore_jax.heads import Head
from rcore_jax.layers import drop_path
from rcore_jax.layers.compute import Compute
from rcore_jax.models.architecture import Architecture
from rcore_jax.towers.labels import LabelTower
from rcore_jax.towers.video import TowerOutput, VideoTower, flat_weights
from rcore_jax.weights.keys import renamed

# Folded into a clip's random key. They lie beyond the numbers of a tower's layers, which it folds
# in itself.
_TOWER_STREAMS = 1000
_DROPOUT_STREAM = 2000

# By dotted name, such as `video.block_6.adapters.spatial.up.kernel`.
Weights = dict[str, Any]
Shapes = dict[str, tuple[int, ...]]


@dataclasses.dataclass(frozen=True)
class Recogniser:
    """A model without its weights. It is hashable, so it can be a static argument of `jax.jit`."""

    architecture: Architecture
    compute: Compute = dataclasses.field(default_factory=Compute)

    # A plug-in may be defined anew under its name, and what is cached for it must then be dropped.
    _classes: tuple[type, type] = dataclasses.field(init=False, repr=False)

    def __post_init__(self) -> None:
        classes = self.architecture.video.tower, self.architecture.head_class
        object.__setattr__(self, "_classes", classes)

    @property
    def video(self) -> VideoTower:
        return self.architecture.video.module(self.compute)

    @property
    def labels(self) -> LabelTower:
        return self.architecture.labels.module(self.architecture.embedding_width, self.compute)

    @property
    def head(self) -> Head:
        return self.architecture.head_class(self.architecture)

    def abstract_clip(self, frames: int) -> jax.ShapeDtypeStruct:
        """Returns the shape of one clip as this model takes it, to compile without data."""
        side = self.architecture.video.resolution
        return jax.ShapeDtypeStruct((frames, side, side, 3), jnp.uint8)

    def forward(self, weights: Weights, clips: UInt8[Array, "B T R R 3"]) -> Scores:
        """Runs the whole model on a batch of clips, as in evaluation."""
        return self.score(weights, self.features(weights, clips), self.embed_labels(weights))

    def features(
        self,
        weights: Weights,
        clips: UInt8[Array, "B T R R 3"],
        clip_keys: drop_path.ClipKeys = None,
    ) -> Features:
        """Returns what the head reads. `clip_keys` turns on dropout and stochastic depth."""
        architecture = self.architecture
        if architecture.head_blocks:
            return self.run_tower(weights, "video", "__call__", clips)
        by_tower = {}
        for index, tower in enumerate(architecture.video_towers):
            keys = drop_path.fold_in(clip_keys, _TOWER_STREAMS + index) if index else clip_keys
            tower_keys = None if architecture.frozen_towers else keys
            features = self.tower_features(weights, clips, tower_keys, tower)
            dropout_keys = drop_path.fold_in(keys, _DROPOUT_STREAM)
            by_tower[tower] = drop_path.dropout(features, architecture.head.dropout, dropout_keys)
        return self._by_component(by_tower)

    def head_input(self, outputs: Mapping[str, TowerOutput]) -> Features:
        """Returns what the head reads, given the output of each video tower, by its name."""
        if self.architecture.head_blocks:
            assert isinstance(outputs["video"], dict)
            return outputs["video"]
        by_tower = {tower: self._sequence(output) for tower, output in outputs.items()}
        return self._by_component(by_tower)

    def over_time(self, features: Features) -> Features:
        """Returns what the head reads as `[B, T, D]` by component, even if it reads blocks."""
        blocks = self.architecture.head_blocks
        if blocks is None:
            return features
        return self._by_component({"video": jnp.asarray(blocks.over_time(features))})

    def edit_steps(self, features: Features, edit: Callable[[Array], Array]) -> Features:
        """Returns what the head reads after an `edit` of arrays `[B, T, W]` along their time."""
        blocks = self.architecture.head_blocks
        if blocks is None:
            return {component: edit(sequence) for component, sequence in features.items()}
        return blocks.edit_steps(features, edit)

    @property
    def can_reorder(self) -> bool:
        """Whether `reordered` gives what reordered frames would."""
        return True

    def reordered(
        self, weights: Weights, clips: PyTree, features: Features, order: Int[Array, "B T"]
    ) -> Features:
        """Returns the features of the clips with their frames in `order`, given the usual ones."""
        # Reordering an order-blind tower's features is reordering the frames, and far cheaper.
        if not self.architecture.video.tower.sees_order:
            return self.edit_steps(features, lambda steps: in_order(steps, order))
        return self.features(weights, in_order(clips, order))

    def tower_features(
        self,
        weights: Weights,
        clips: UInt8[Array, "B T R R 3"],
        clip_keys: drop_path.ClipKeys = None,
        tower: str = "video",
    ) -> Float[Array, "B T D"]:
        """Returns one video tower's feature for each step in time."""
        return self._sequence(self.run_tower(weights, tower, "__call__", clips, clip_keys))

    def run_tower(self, weights: Weights, tower: str, method: str, *arguments: Any) -> Any:
        """Calls a `VideoTower` method by name, with the weights of this tower."""
        return self._call("video", self.tower_weights(weights, tower), method, *arguments)

    def embed_labels(self, weights: Weights) -> LabelEmbeddings | None:
        """Runs the label tower. Returns None if the head classifies, and so has none."""
        return self._call("labels", weights, "__call__")

    def score(self, weights: Weights, features: Features, labels: LabelEmbeddings | None) -> Scores:
        """Runs the head alone, on the results of `features` and `embed_labels`."""
        return self._call("head", weights, "__call__", features, labels)

    def embed(
        self, weights: Weights, features: Features, labels: LabelEmbeddings | None
    ) -> Float[Array, "B E"]:
        """Returns the head's embedding of each clip, in which similar clips are close."""
        return self._call("head", weights, "embed", features, labels)

    def probe_order(
        self,
        weights: Weights,
        features: Features,
        labels: LabelEmbeddings | None,
        permutation: Int[Array, "B T"],
    ) -> OrderProbe | None:
        """Runs the head's `probe_order`. None without frame features or a verb encoder."""
        if self.architecture.head_blocks or not self.architecture.video.has_frame_features:
            return None
        steps = features["verb"].shape[1]
        if steps < permutation.shape[1]:
            # The order of a random permutation's first few is a random permutation of those.
            permutation = permutation[:, :steps].argsort(axis=1)
        return self._call("head", weights, "probe_order", features, labels, permutation)

    def tower_weights(self, weights: Weights, tower: str) -> Weights:
        """Returns one video tower's own and shared weights, named as the first tower's are."""
        return renamed(weights, "video", "video") | renamed(weights, tower, "video")

    def shapes(self) -> Shapes:
        """Returns the shape of every weight of the model, by its dotted name."""
        return dict(_shapes(Recogniser(self.architecture)))

    def blank_trainable(self) -> Weights:
        """Returns zeros for every trainable weight, into which a checkpoint can be read."""
        shapes, _ = self.partition(self.shapes())
        return {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}

    def initialise(self, seed: int, given: Mapping[str, Any]) -> Weights:
        """Completes `given` with fresh weights. Further towers start from those of the first."""
        for tower in self.architecture.video_towers:
            given = {**self._own_copies(given, tower), **given}
        if self.shapes().keys() <= given.keys():
            return dict(given)
        return {**jax.device_get(_fresh(self, frozenset(given), jax.random.key(seed))), **given}

    def role(self, name: str) -> Role:
        """Returns how the optimiser treats the weight of this name."""
        part, _, rest = name.partition(".")
        if part == "head":
            return Role.VISUAL
        if part == "labels":
            return self.labels.role(rest)
        return Role.FROZEN if self.architecture.frozen_towers else self.video.role(rest)

    def owner(self, name: str) -> str:
        """Returns the video tower that a weight serves. Independent recognisers share none."""
        part, _, rest = name.partition(".")
        component = self.head.owner(rest)
        if component is None:
            return "video"
        return self.architecture.tower_of[component] if part == "head" else part

    def partition(self, weights: Weights) -> tuple[Weights, Weights]:
        """Splits the weights into the trainable and the frozen."""
        frozen = {name: weights[name] for name in weights if self.role(name) is Role.FROZEN}
        return without(weights, frozen), frozen

    def _sequence(self, output: TowerOutput) -> Float[Array, "B T D"]:
        """Returns a tower's output as one feature for each step, for a head that reads time."""
        if isinstance(output, dict):
            assert self.architecture.blocks
            output = jnp.asarray(self.architecture.blocks.over_time(output))
        return normalise(output) if self.architecture.has_unit_features else output

    def _by_component(self, by_tower: Mapping[str, Float[Array, "B T D"]]) -> Features:
        """Gives each component, such as the verb, the features of the video tower that it uses."""
        tower_of = self.architecture.tower_of
        return {component: by_tower[tower] for component, tower in tower_of.items()}

    def _call(self, part: str, weights: Weights, method: str, *arguments: Any) -> Any:
        """Calls a method of the Flax module `video`, `labels` or `head`, with its own weights.

        Products in float32 keep their full precision, which accelerators would otherwise cut.
        """
        tree = traverse_util.unflatten_dict(weights, sep=".")
        module = getattr(self, part).bind({"params": tree.get(part, {})})
        with jax.default_matmul_precision("highest"):
            return getattr(module, method)(*arguments)

    def _own_copies(self, weights: Mapping[str, Any], tower: str) -> Weights:
        """Returns the first tower's trainable weights under the names of `tower`'s own copies."""
        role = self.video.role
        return {
            name: weight
            for name, weight in renamed(weights, "video", tower).items()
            if role(name.partition(".")[2]) is not Role.FROZEN
        }

    def _initial_weights(self, key: Key[Array, ""], given: Set[str]) -> Weights:
        """Returns random weights for all parts. A first video tower that is `given` is left out."""
        architecture, video = self.architecture, self.architecture.video
        video_key, labels_key, head_key = jax.random.split(key, 3)
        weights: Weights = {}
        # Tracing a large tower takes seconds.
        if not video.shapes().keys() <= given:
            weights |= video.initial_weights(video_key)
        for index, tower in enumerate(architecture.video_towers[1:]):
            another = video.initial_weights(jax.random.fold_in(video_key, index))
            weights |= self._own_copies(another, tower)
        width = architecture.embedding_width
        embeddings, label_weights = architecture.labels.initial_weights(width, labels_key)
        return weights | label_weights | self._head_weights(embeddings, head_key)

    def _head_weights(self, embeddings: LabelEmbeddings | None, key: Key[Array, ""]) -> Weights:
        """Returns random weights for the head, which takes its sizes from blank features."""
        video, blocks = self.architecture.video, self.architecture.head_blocks
        if blocks:
            features = blocks.blank_features()
        else:
            sequence = jnp.zeros(
                (1, video.feature_frames or video.frame_count, video.feature_width)
            )
            features = dict.fromkeys(self.architecture.tower_of, sequence)
        return flat_weights("head", self.head.init(key, features, embeddings))


def without(weights: Weights, names: Collection[str]) -> Weights:
    """Returns the weights other than those of these `names`."""
    return {name: weight for name, weight in weights.items() if name not in names}


@functools.partial(jax.jit, static_argnums=(0, 1))
def _fresh(model: Recogniser, given: Set[str], key: Key[Array, ""]) -> Weights:
    """Returns random weights other than the `given`. Under jit, those are never even drawn."""
    return without(model._initial_weights(key, given), given)


@functools.cache
def _shapes(model: Recogniser) -> Shapes:
    """Finds every weight's shape by tracing the model's parts, once for each model."""
    architecture = model.architecture
    shapes = architecture.video.shapes()
    for tower in architecture.video_towers:
        shapes |= model._own_copies(shapes, tower)
    embeddings, labels = architecture.labels.abstract(architecture.embedding_width)
    head = jax.eval_shape(model._head_weights, embeddings, jax.random.key(0))
    return shapes | {name: weight.shape for name, weight in (labels | head).items()}
