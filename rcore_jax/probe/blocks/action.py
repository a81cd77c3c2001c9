"""What is done in the clip, as V-JEPA 2's attentive pooler sums it up."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from rcore_jax.probe.blocks import AnyArray, SequenceBlock, register_block
from rcore_jax.probe.tokens import Tokens


@register_block
class Action(SequenceBlock):
    towers = ("action",)

    kind: str = "action"
    share: float = 1.0

    def features(self, tokens: Tokens) -> Float[Array, "B 3 W"]:
        """Returns the features of the clip's first half, of all of it, and of its second half."""
        assert tokens.action
        early, late = jnp.split(tokens.action.by_time, 2, axis=1)
        return jnp.stack([early.mean(axis=1), tokens.action.whole, late.mean(axis=1)], axis=1)

    def vector(self, features: Float[AnyArray, "B 3 W"]) -> Float[AnyArray, "B W"]:
        """Returns the whole clip's feature. The halves are for the block `action_difference`."""
        return features[:, 1]
