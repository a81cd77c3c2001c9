"""How V-JEPA 2's tokens, halfway through its encoder, differ between the clip's two halves."""

from rcore_jax.probe.blocks import Components, register_block
from rcore_jax.probe.blocks.difference import Difference


@register_block
class MidwayDifference(Difference):
    towers = ("action",)
    source = "midway"

    kind: str = "midway_difference"
    share: float = 0.7
    floor: float = 0.001
    read_for: Components = ("fixed_list",)
