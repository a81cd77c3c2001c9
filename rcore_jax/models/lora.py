"""LoRA (Hu et al., 2022): a trainable, low-rank addition to a frozen matrix."""

import re

import flax.linen as nn
import jax
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Key

from rcore_jax.config import LoraSettings
from rcore_jax.models import dropping

# The matrix of a block that each one is added to.
TARGETS = {
    "qkv_lora": "attention.qkv_kernel",
    "mlp_in_lora": "mlp_in.kernel",
    "mlp_out_lora": "mlp_out.kernel",
}


def merged_into(name: str) -> str:
    """The matrix that a LoRA weight is added to. Any other weight stays itself."""
    return re.sub(r"(\w+_lora)\.\w+$", lambda match: TARGETS[match[1]], name)


class Lora(nn.Module):
    """Zero at first, so training starts from the pretrained tower."""

    settings: LoraSettings
    outputs: int
    dtype: DTypeLike

    @nn.compact
    def __call__(
        self, x: Float[Array, "B N D"], clip_keys: Key[Array, " B"] | None
    ) -> Float[Array, "B N outputs"]:
        rank, init = self.settings.rank, jax.nn.initializers
        uniform = init.variance_scaling(1 / 3, "fan_in", "uniform")
        down = self.param("down", uniform, (x.shape[-1], rank)).astype(self.dtype)
        up = self.param("up", init.zeros, (rank, self.outputs)).astype(self.dtype)
        x = dropping.dropout(x, self.settings.dropout, clip_keys)
        return x @ down * (self.settings.alpha / rank) @ up
