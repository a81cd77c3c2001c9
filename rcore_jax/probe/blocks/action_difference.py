"""How V-JEPA 2's second half of the clip differs from its first. What stays the same cancels."""

from rcore_jax.probe.blocks import register_block
from rcore_jax.probe.blocks.difference import Difference


@register_block
class ActionDifference(Difference):
    towers = ("action",)
    source = "action"

    kind: str = "action_difference"
    share: float = 1.0
