"""What the whole picture shows: SigLIP's own pooled feature."""

from jaxtyping import Array, Float

from rcore_jax.probe.blocks import EndsBlock, register_block
from rcore_jax.probe.tokens import Tokens


@register_block
class Scene(EndsBlock):
    towers = ("looks",)

    kind: str = "scene"
    share: float = 0.5
    name_weight: float = 0.5**0.5

    def features(self, tokens: Tokens) -> Float[Array, "B 2 W"]:
        """Returns SigLIP's feature of the first frame and of the last, with no patch favoured."""
        stills = tokens.stills
        assert stills
        return stills.pool_siglip(None)
