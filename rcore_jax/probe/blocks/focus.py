"""What is where the clip changed: SigLIP's feature, with its attention drawn to those patches."""

from jaxtyping import Array, Float

from rcore_jax.probe.blocks import EndsBlock, register_block
from rcore_jax.probe.tokens import Tokens


@register_block
class Focus(EndsBlock):
    towers = "motion", "looks"

    kind: str = "focus"
    share: float = 1.0
    name_weight: float = 1.0

    def features(self, tokens: Tokens) -> Float[Array, "B 2 W"]:
        """Returns SigLIP's feature of the changed patches, in the first frame and in the last."""
        stills = tokens.stills
        assert stills
        return stills.pool_siglip(stills.changed)
