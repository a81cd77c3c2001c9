"""How the patches that changed differ between the first frame and the last."""

from jaxtyping import Float

from rcore_jax.probe.blocks import AnyArray, Block, Components, register_block


@register_block
class Difference(Block):
    source = "patches"

    kind: str = "difference"
    share: float = 0.7
    floor: float = 0.05
    read_for: Components = ("verb",)

    def vector(self, features: Float[AnyArray, "B T W"]) -> Float[AnyArray, "B W"]:
        """Returns the `source` block's last step less its first, so that what stayed cancels."""
        return features[:, -1] - features[:, 0]
