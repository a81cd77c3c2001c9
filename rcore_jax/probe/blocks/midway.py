"""What V-JEPA 2 sees halfway through its encoder: places and movements, more than meanings.

That tells a fixed list of actions apart in a fixed scene. It does not carry over to new pairs.
"""

from jaxtyping import Array, Float

from rcore_jax.probe.blocks import Components, EndsBlock, register_block
from rcore_jax.probe.blocks.action_tokens import halves
from rcore_jax.probe.tokens import Tokens


@register_block
class Midway(EndsBlock):
    towers = ("action",)

    kind: str = "midway"
    share: float = 1.0
    # Nearly all of such a token is the same in every clip.
    variance: float | None = 0.6
    read_for: Components = ("fixed_list",)

    def features(self, tokens: Tokens) -> Float[Array, "B 2 W"]:
        """Returns the mean of those tokens in the clip's first half, and in its second."""
        assert tokens.action
        return halves(tokens.action.midway_tokens)
