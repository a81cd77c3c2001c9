"""V-JEPA 2's logits for the classes that it was trained on.

No regression reads them. A verb's name is matched with the names of those classes, and is then
scored by their logits.
"""

from collections.abc import Mapping

from jaxtyping import Array, Float

from rcore_jax.core.scores import normalise
from rcore_jax.probe.blocks import Block, Components, register_block
from rcore_jax.probe.tokens import Tokens


@register_block
class Classes(Block):
    towers = ("action",)

    kind: str = "classes"
    share: float = 0.25
    read_for: Components = ()

    def width(self, tower_widths: Mapping[str, int]) -> int:
        """Returns the number of classes that V-JEPA 2 gives a logit for."""
        return tower_widths["classes"]

    def features(self, tokens: Tokens) -> Float[Array, "B W"]:
        """Returns the logits at unit length, less their mean, which a softmax would ignore too."""
        assert tokens.action
        logits = tokens.action.logits
        return normalise(logits - logits.mean(axis=1, keepdims=True))
