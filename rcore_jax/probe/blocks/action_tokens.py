"""What V-JEPA 2's encoder sees in the clip, before its pooler picks out the action."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from rcore_jax.probe.blocks import EndsBlock, register_block
from rcore_jax.probe.tokens import Tokens


@register_block
class ActionTokens(EndsBlock):
    towers = ("action",)

    kind: str = "action_tokens"
    share: float = 2.0

    def features(self, tokens: Tokens) -> Float[Array, "B 2 W"]:
        """Returns the mean of the encoder's tokens in the clip's first half, and in its second."""
        assert tokens.action
        return halves(tokens.action.tokens)


def halves(by_time: Float[Array, "B tubelets W"]) -> Float[Array, "B 2 W"]:
    """Returns the mean over the earlier half of the tubelets, and that over the later half.

    A normalised token is about √W long. They are scaled to about 1, as other blocks' features are.
    """
    early, late = jnp.split(by_time / by_time.shape[-1] ** 0.5, 2, axis=1)
    return jnp.stack([early.mean(axis=1), late.mean(axis=1)], axis=1)
