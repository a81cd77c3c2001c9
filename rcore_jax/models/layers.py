"""The transformer block of every tower but MViT, and the ways of running it."""

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from rcore_jax.config import LoraSettings
from rcore_jax.models import attention, dropping
from rcore_jax.models.adapters import Adapters
from rcore_jax.models.architecture import TransformerSpec
from rcore_jax.models.lora import Lora

_ACTIVATIONS = {
    "gelu": lambda x: nn.gelu(x, approximate=False),
    "quick_gelu": lambda x: x * nn.sigmoid(1.702 * x),
}
_MLP_ADAPTER_SCALE = 0.5

Tokens = Float[Array, "*batch N D"]


def layer_norm(
    epsilon: float, dtype: DTypeLike = jnp.float32, name: str | None = None
) -> nn.LayerNorm:
    # The one-pass variance loses digits, but fewer than bfloat16 has to lose.
    fast = dtype != jnp.float32
    return nn.LayerNorm(epsilon=epsilon, dtype=dtype, use_fast_variance=fast, name=name)


class LayerScale(nn.Module):
    enabled: bool

    @nn.compact
    def __call__(self, x: Tokens) -> Tokens:
        if not self.enabled:
            return x
        return x * self.param("scale", nn.initializers.ones, x.shape[-1:]).astype(x.dtype)


class Block(nn.Module):
    spec: TransformerSpec
    dtype: DTypeLike
    lora: LoraSettings | None = None

    def setup(self) -> None:
        norm = layer_norm if self.spec.norm == "layer" else nn.RMSNorm
        # After the sum, a norm's output is the residual stream, which text keeps in float32.
        norm_dtype = jnp.float32 if self.spec.post_norm else self.dtype
        self.attention_norm = norm(self.spec.epsilon, norm_dtype)
        self.attention = attention.Attention(self.spec, self.dtype)
        self.attention_scale = LayerScale(self.spec.layer_scale)
        self.mlp_norm = norm(self.spec.epsilon, norm_dtype)
        self.mlp_in = nn.Dense(self.spec.mlp_width, dtype=self.dtype)
        self.mlp_out = nn.Dense(self.spec.width, dtype=self.dtype)
        self.mlp_scale = LayerScale(self.spec.layer_scale)
        self.adapters = Adapters(self.dtype)
        if self.lora:
            self.qkv_lora = Lora(self.lora, 3 * self.spec.width, self.dtype)
            self.mlp_in_lora = Lora(self.lora, self.spec.mlp_width, self.dtype)
            self.mlp_out_lora = Lora(self.lora, self.spec.width, self.dtype)

    def __call__(
        self, x: Tokens, attend: attention.Attend, first_token_only: bool = False
    ) -> Tokens:
        if self.spec.post_norm:
            x = self.attention_norm(x + self._attend(x.astype(self.dtype), attend))
            return self.mlp_norm(x + self._mlp(x))
        y = self._attend(self.attention_norm(x), attend, first_token_only)
        x = x[..., : y.shape[-2], :] + y
        return x + self._mlp(self.mlp_norm(x))

    def gated(
        self,
        x: Float[Array, "B N D"],
        gates: Float[Array, "B 2"],
        clip_keys: dropping.ClipKeys,
        attend: attention.Attend,
    ) -> Float[Array, "B N D"]:
        """With stochastic depth on both branches, and with LoRA if the block has it."""

        def low_rank(index: int, y: Tokens) -> Tokens | float:
            if not self.lora:
                return 0.0
            lora = (self.qkv_lora, self.mlp_in_lora, self.mlp_out_lora)[index]
            return lora(y, dropping.derived(clip_keys, index))

        attention_gate, mlp_gate = gates.astype(x.dtype).T[..., None, None]
        y = self.attention_norm(x)
        y = self.attention(y, attend, added_qkv=low_rank(0, y))
        x = x + attention_gate * self.attention_scale(y)

        y = self.mlp_norm(x)
        y = _ACTIVATIONS[self.spec.activation](self.mlp_in(y) + low_rank(1, y))
        return x + mlp_gate * self.mlp_scale(self.mlp_out(y) + low_rank(2, y))

    def adapted(
        self,
        x: Float[Array, "B T N D"],
        gates: Float[Array, "B 2"],
        attend: attention.Attend,
        first_token_only: bool,
    ) -> Float[Array, "B T N D"]:
        """AIM: the same attention runs across time, then within frames, with adapters around it.

        `gates` is each clip's stochastic depth, for the temporal and for the MLP adapter.
        """
        temporal_gate, mlp_gate = gates.astype(x.dtype).T[..., None, None, None]

        y = self.attention_norm(x)
        y = self._attend(y + self.adapters.temporal_in(y), attention.over_frames)
        x = x + temporal_gate * self.adapters.temporal(y)

        y = self._attend(self.attention_norm(x), attend, first_token_only)
        x = x[..., : y.shape[-2], :] + y + self.adapters.spatial(y)

        y = self.mlp_norm(x)
        return x + self._mlp(y) + mlp_gate * _MLP_ADAPTER_SCALE * self.adapters.mlp(y)

    def _attend(
        self, x: Tokens, attend: attention.Attend, first_token_only: bool = False
    ) -> Tokens:
        return self.attention_scale(self.attention(x, attend, first_token_only))

    def _mlp(self, x: Tokens) -> Tokens:
        return self.mlp_scale(self.mlp_out(_ACTIVATIONS[self.spec.activation](self.mlp_in(x))))
