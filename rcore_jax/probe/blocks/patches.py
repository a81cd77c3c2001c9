"""What the patches that changed look like to DINOv2."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from rcore_jax.probe.blocks import AnyArray, SequenceBlock, register_block
from rcore_jax.probe.tokens import Tokens


@register_block
class Patches(SequenceBlock):
    kind: str = "patches"
    share: float = 1.0

    def features(self, tokens: Tokens) -> Float[Array, "B T W"]:
        """Returns each frame's mean patch token, weighted by how much the patch changed."""
        stills = tokens.stills
        assert stills
        return jnp.einsum("bn,btnd->btd", stills.changed, stills.patches)

    def vector(self, features: Float[AnyArray, "B T W"]) -> Float[AnyArray, "B W"]:
        """Adds the two ends, which gives what was handled whichever way the clip is played."""
        return features[:, 0] + features[:, -1]
