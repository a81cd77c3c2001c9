"""What every label tower is, and the registry that `model.labels.kind` chooses from."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self, TypeVar

import flax.linen as nn
import jax
from jaxtyping import Array, Key

from input_pipeline.labels.vocabulary import Vocabulary
from input_pipeline.registry import Registry
from input_pipeline.settings import Settings
from rcore_jax.core.config import LabelTowerSettings, ModelSettings
from rcore_jax.core.roles import Role
from rcore_jax.core.scores import LabelEmbeddings
from rcore_jax.layers.compute import Compute
from rcore_jax.towers.video import Published, flat_weights
from rcore_jax.weights import hub, keys
from rcore_jax.weights.keys import Shape, Tensors

Tower = TypeVar("Tower", bound=type["LabelTower"])


class LabelSpec(Settings):
    """A label tower's sizes, which runs store. `setting` is its `model.labels.kind`."""

    setting: ClassVar[str] = "table"
    reads_names: ClassVar[bool] = False

    kind: str

    @property
    def extra_classes(self) -> tuple[tuple[str, ...], ...]:
        """The names of each component beyond verb and object."""
        return ()

    def module(self, width: int, compute: Compute | None = None) -> "LabelTower":
        """Returns the Flax module, which gives embeddings of this `width`."""
        return LABEL_TOWERS[self.kind](self, width, compute or Compute())

    def initial_weights(
        self, width: int, key: Key[Array, ""]
    ) -> tuple[LabelEmbeddings | None, dict[str, Array]]:
        """Returns the embeddings that random weights give, and those weights by their names."""
        embeddings, variables = self.module(width).init_with_output(key)
        return embeddings, flat_weights("labels", variables)

    def abstract(
        self, width: int
    ) -> tuple[LabelEmbeddings | None, dict[str, jax.ShapeDtypeStruct]]:
        """Returns the shapes and dtypes of `initial_weights`, without computing them."""
        return _abstract(self, width)

    def shapes(self, width: int = 1) -> dict[str, Shape]:
        """Returns the shape of every weight, by its dotted name."""
        _, weights = self.abstract(width)
        return {name: weight.shape for name, weight in weights.items()}

    def with_names(
        self, vocabulary: Vocabulary, weights: Tensors, settings: LabelTowerSettings
    ) -> tuple[Self, Tensors]:
        """Returns a trained spec and weights changed to embed new names, if it `reads_names`."""
        raise NotImplementedError


class LabelTower(nn.Module):
    """A Flax module that takes no input, and returns the names' `LabelEmbeddings` of `width`.

    `rows_by_name` are the weights that have a row for each verb, or for each object.
    """

    spec: Any
    width: int
    compute: Compute

    Spec: ClassVar[type[LabelSpec]]
    rows_by_name: ClassVar[Mapping[str, str]] = {}

    @classmethod
    def open(
        cls, model: ModelSettings, vocabulary: Vocabulary, open_model: hub.Open
    ) -> Published[LabelSpec]:
        """Returns the tower's spec for these names, and any pretrained weights."""
        raise NotImplementedError

    @nn.nowrap
    def role(self, name: str) -> Role:
        """Returns how the optimiser treats the weight of this name."""
        return Role.VISUAL

    @nn.nowrap
    def key_table(self) -> list[keys.Key]:
        """Maps its weights to their names and layouts in an export."""
        return []

    @nn.nowrap
    def to_buffers(self, weights: Tensors) -> Tensors:
        """Returns an export's buffers, made from the weights that are in no key table."""
        return {}

    @nn.nowrap
    def from_buffers(self, buffers: Tensors) -> Tensors:
        """The inverse of `to_buffers`: returns those weights, given an export's buffers."""
        return {}


LABEL_TOWERS = Registry[type[LabelTower]]("label tower", "rcore_jax.towers", "rcore_jax.pretrained")


def register_label_tower(name: str) -> Callable[[Tower], Tower]:
    """Decorates a subclass of `LabelTower`. Its spec's `kind` must be this `name`."""

    def register(tower: Tower) -> Tower:
        LABEL_TOWERS.register(name, tower)
        return tower

    return register


@functools.cache
def _abstract(
    spec: LabelSpec, width: int
) -> tuple[LabelEmbeddings | None, dict[str, jax.ShapeDtypeStruct]]:
    return jax.eval_shape(functools.partial(spec.initial_weights, width), jax.random.key(0))
