"""How the tokens of V-JEPA 2's encoder differ between the clip's two halves."""

from rcore_jax.probe.blocks import Components, register_block
from rcore_jax.probe.blocks.difference import Difference


@register_block
class ActionTokensDifference(Difference):
    towers = ("action",)
    source = "action_tokens"

    kind: str = "action_tokens_difference"
    share: float = 0.7
    floor: float = 0.001
    read_for: Components = ("fixed_list",)
