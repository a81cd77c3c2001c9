"""LoRA (Hu et al., 2022): a trainable, low-rank addition around any dense layer."""

import re
from collections.abc import Mapping

import flax.linen as nn
import jax
import numpy as np
from jax.typing import DTypeLike

from rcore_jax.core.config import LoraSettings
from rcore_jax.layers import drop_path
from rcore_jax.layers.attention import Layer, Tokens

# A block's dense layers, and the matrix of each.
MATRICES = {
    "qkv": "attention.qkv_kernel",
    "mlp_in": "mlp_in.kernel",
    "mlp_out": "mlp_out.kernel",
    "out": "attention.out.kernel",
}


class Lora(nn.Module):
    """Adds a low-rank term to a layer's output. It starts at zero, so changes nothing at first."""

    settings: LoraSettings
    dtype: DTypeLike

    @nn.compact
    def __call__(self, layer: Layer, x: Tokens, clip_keys: drop_path.ClipKeys = None) -> Tokens:
        """Returns `layer(x)`, plus `x` times the two low-rank matrices and alpha / rank."""
        y = layer(x)
        rank, init = self.settings.rank, jax.nn.initializers
        # As PyTorch starts a linear layer: uniform within ±1/√fan_in.
        uniform = init.variance_scaling(1 / 3, "fan_in", "uniform")
        down = self.param("down", uniform, (x.shape[-1], rank)).astype(self.dtype)
        up = self.param("up", init.zeros, (rank, y.shape[-1])).astype(self.dtype)
        x = drop_path.dropout(x, self.settings.dropout, clip_keys)
        return y + x @ down * (self.settings.alpha / rank) @ up


def merged_into(name: str) -> str:
    """Returns the name of the matrix that a LoRA weight adds to. Other names are unchanged."""
    return re.sub(r"(\w+)_lora\.\w+$", lambda match: MATRICES[match[1]], name)


def merged(weights: Mapping[str, np.ndarray], settings: LoraSettings) -> dict[str, np.ndarray]:
    """Returns equivalent weights without LoRA, by adding each low-rank product to its matrix."""
    plain = {name: weight for name, weight in weights.items() if merged_into(name) == name}
    for name in weights:
        if name.endswith("_lora.down"):
            change = weights[name] @ weights[name.removesuffix("down") + "up"]
            matrix = merged_into(name)
            plain[matrix] = plain[matrix] + settings.alpha / settings.rank * change
    return plain
