"""The pre-norm transformer block that every tower is made of."""

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from rcore_jax.models import attention
from rcore_jax.models.adapters import Adapters
from rcore_jax.models.architecture import TransformerSpec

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

    def setup(self) -> None:
        self.attention_norm = layer_norm(self.spec.epsilon, self.dtype)
        self.attention = attention.Attention(self.spec.width, self.spec.heads, self.dtype)
        self.attention_scale = LayerScale(self.spec.layer_scale)
        self.mlp_norm = layer_norm(self.spec.epsilon, self.dtype)
        self.mlp_in = nn.Dense(self.spec.mlp_width, dtype=self.dtype)
        self.mlp_out = nn.Dense(self.spec.width, dtype=self.dtype)
        self.mlp_scale = LayerScale(self.spec.layer_scale)
        self.adapters = Adapters(self.dtype)

    def __call__(
        self, x: Tokens, attend: attention.Attend, first_token_only: bool = False
    ) -> Tokens:
        y = self._attend(self.attention_norm(x), attend, first_token_only)
        x = x[..., : y.shape[-2], :] + y
        return x + self._mlp(self.mlp_norm(x))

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
