"""The transformer block of every tower but MViT."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from rcore_jax.core.config import LoraSettings
from rcore_jax.layers import attention, drop_path
from rcore_jax.layers.adapters import Adapters
from rcore_jax.layers.affine import Affine, AffineWeights
from rcore_jax.layers.attention import Layer, Tokens, Wrapper
from rcore_jax.layers.lora import MATRICES, Lora
from rcore_jax.layers.residuals import kept
from rcore_jax.layers.spec import TransformerSpec


def _gelu(x: Tokens) -> Tokens:
    """The exact GELU. JAX's own goes by erfc, which takes a CPU over twice as long as erf."""
    exact = x.astype(jnp.float32)
    share_below = (1 + jax.lax.erf(exact * 0.5**0.5)) / 2
    return (exact * share_below).astype(x.dtype)


ACTIVATIONS = {
    "gelu": _gelu,
    "gelu_tanh": lambda x: nn.gelu(x, approximate=True),
    "quick_gelu": lambda x: x * nn.sigmoid(1.702 * x),
}
_MLP_ADAPTER_SCALE = 0.5


def layer_norm(
    epsilon: float, dtype: DTypeLike = jnp.float32, name: str | None = None
) -> nn.LayerNorm:
    """Returns a layer norm that computes its variance as exactly as its `dtype` deserves."""
    # The one-pass variance loses digits, but fewer than bfloat16 has to lose.
    fast = dtype != jnp.float32
    return nn.LayerNorm(epsilon=epsilon, dtype=dtype, use_fast_variance=fast, name=name)


class LayerScale(nn.Module):
    """A learned factor for each channel (Touvron et al., 2021), or nothing if not `enabled`."""

    enabled: bool

    @nn.compact
    def __call__(self, x: Tokens) -> Tokens:
        if not self.enabled:
            return x
        return x * self.param("scale", nn.initializers.ones, x.shape[-1:]).astype(x.dtype)


class Block(nn.Module):
    """A transformer block. With `aim`, it also attends across time, and has AIM's adapters."""

    spec: TransformerSpec
    dtype: DTypeLike
    lora: LoraSettings | None = None
    aim: bool = False

    def setup(self) -> None:
        norm = layer_norm if self.spec.norm == "layer" else nn.RMSNorm
        # After the sum, a norm's output is the residual stream, which text keeps in float32.
        norm_dtype = jnp.float32 if self.spec.post_norm else self.dtype
        self.attention_norm = norm(self.spec.epsilon, norm_dtype)
        self.attention = attention.Attention(self.spec, self.dtype)
        self.attention_scale = LayerScale(self.spec.layer_scale)
        self.mlp_norm = norm(self.spec.epsilon, norm_dtype)
        self.mlp_in = AffineWeights((self.spec.width, self.spec.mlp_width), self.dtype)
        self.mlp_out = AffineWeights((self.spec.mlp_width, self.spec.width), self.dtype)
        self.mlp_scale = LayerScale(self.spec.layer_scale)
        self.adapters = Adapters(self.dtype)
        if self.lora:
            for layer in sorted(self.lora.layers):
                setattr(self, f"{layer}_lora", Lora(self.lora, self.dtype))

    def __call__(
        self,
        x: Tokens,
        gates: Float[Array, "B 2"] | None = None,
        clip_keys: drop_path.ClipKeys = None,
        *,
        attend: attention.Attend,
        first_token_only: bool = False,
    ) -> Tokens:
        """Runs the block on tokens `[B, N, D]` or, as AIM needs, `[B, T, N, D]`.

        `gates` are each clip's stochastic depth factors: of AIM's temporal and MLP adapters, or
        else of the two branches.
        """
        first_gate = second_gate = None
        if gates is not None:
            first_gate, second_gate = gates[:, 0], gates[:, 1]
        loras = self._loras(clip_keys)

        if self.aim:
            y = self._across_frames(self._branch_input(x, self.attention_norm))
            x = self._added(x, _gated(y, first_gate), self.attention_norm)

        y = self._branch_input(x, self.attention_norm)
        heads = self.attention(y, attend, first_token_only, loras.get("qkv"))
        y = self.attention_scale(_run(self.attention.out(), heads, loras.get("out")))
        if self.aim:
            y = y + self.adapters.spatial(heads, after=self._scaled_out())
        else:
            y = _gated(y, first_gate)
        x = self._added(x, y, self.attention_norm)

        mlp_input = self._branch_input(x, self.mlp_norm)
        y = ACTIVATIONS[self.spec.activation](_run(self.mlp_in(), mlp_input, loras.get("mlp_in")))
        y = self.mlp_scale(_run(self.mlp_out(), y, loras.get("mlp_out")))
        if self.aim:
            y = y + _MLP_ADAPTER_SCALE * _gated(self.adapters.mlp(mlp_input), second_gate)
        else:
            y = _gated(y, second_gate)
        return self._added(x, y, self.mlp_norm)

    def _across_frames(self, x: Tokens) -> Tokens:
        """AIM's temporal branch: the block's own attention, across time, between two adapters."""
        heads = self.attention(x + self.adapters.temporal_in(x), attention.over_frames)
        return self.adapters.temporal(heads, after=self._scaled_out())

    def _branch_input(self, x: Tokens, norm: Layer) -> Tokens:
        """Returns what a branch reads: the residual stream, normalised unless `post_norm`."""
        return x.astype(self.dtype) if self.spec.post_norm else norm(x)

    def _added(self, x: Tokens, branch: Tokens, norm: Layer) -> Tokens:
        """Adds a branch's output to the residual stream. It may be of the first token alone."""
        x = kept(x[..., : branch.shape[-2], :] + branch)
        return norm(x) if self.spec.post_norm else x

    def _scaled_out(self) -> Affine:
        """Returns the attention's output layer and its scale as one, for an adapter to fold in."""
        out = self.attention.out()
        return Affine(self.attention_scale(out.kernel), self.attention_scale(out.bias))

    def _loras(self, clip_keys: drop_path.ClipKeys) -> dict[str, Wrapper]:
        """Returns the LoRA of each layer that has one, each with its own keys for dropout."""
        loras: dict[str, Wrapper] = {}
        for index, layer in enumerate(MATRICES):
            if self.lora and layer in self.lora.layers:
                keys = drop_path.fold_in(clip_keys, index)
                loras[layer] = functools.partial(getattr(self, f"{layer}_lora"), clip_keys=keys)
        return loras


def _run(layer: Layer, x: Tokens, lora: Wrapper | None) -> Tokens:
    """Applies a dense layer, with its LoRA if it has one."""
    return lora(layer, x) if lora else layer(x)


def _gated(branch: Tokens, gate: Float[Array, " B"] | None) -> Tokens:
    """Multiplies each clip's tokens by its factor of stochastic depth, if there is any."""
    if gate is None:
        return branch
    other_axes = tuple(range(1, branch.ndim))
    return jnp.expand_dims(gate.astype(branch.dtype), other_axes) * branch
