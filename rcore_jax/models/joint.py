"""A video tower whose tokens attend across all of space and time: InternVideo2, or a plain ViT."""

import einops
import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float, UInt8

from rcore_jax.models import attention, dropping, patches
from rcore_jax.models.architecture import JointSpec, PoolingSpec
from rcore_jax.models.compute import Compute
from rcore_jax.models.layers import Block, layer_norm
from rcore_jax.models.roles import Role
from rcore_jax.models.stack import run_block

_POOLING_EPSILON = 1e-5


class AttentionPooling(nn.Module):
    """The tokens' mean asks one question of them."""

    spec: PoolingSpec
    dtype: DTypeLike

    @nn.compact
    def __call__(self, x: Float[Array, "B T N D"]) -> Float[Array, "B T width"]:
        def project(name: str, tokens: Float[Array, "B T N D"]) -> attention.Heads:
            tokens = layer_norm(_POOLING_EPSILON, self.dtype, f"{name}_norm")(tokens)
            tokens = nn.Dense(x.shape[-1], dtype=self.dtype, name=name)(tokens)
            return tokens.reshape(*tokens.shape[:-1], self.spec.heads, -1)

        mean = x.mean(axis=2, keepdims=True)
        pooled = attention.over_tokens(
            project("query", mean), project("key", x), project("value", x)
        )
        return nn.Dense(self.spec.width, name="out")(pooled.reshape(*x.shape[:2], -1))


class JointTransformer(nn.Module):
    spec: JointSpec
    compute: Compute

    @nn.compact
    def __call__(
        self, clips: UInt8[Array, "B T R R 3"], clip_keys: dropping.ClipKeys = None
    ) -> Float[Array, "B T_or_1 D"]:
        spec, transformer, dtype = self.spec, self.spec.transformer, self.compute.dtype
        init, tokens = nn.initializers.normal, 1 + spec.frames * spec.grid**2
        x = einops.rearrange(patches.embed(clips, spec, dtype), "b t n d -> b (t n) d")
        x = patches.prepend(self.param("class_token", init(0.02), (transformer.width,)), x)
        x += self.param("positions", init(1.0), (tokens, transformer.width))

        attend, padding = attention.for_sequence(tokens, transformer.head_width, self.compute)
        x = jnp.pad(x.astype(dtype), ((0, 0), (0, padding), (0, 0)))
        gates = dropping.gates(len(clips), transformer.layers, spec.stochastic_depth, clip_keys)
        for layer in range(transformer.layers):
            lora = spec.lora if spec.is_adapted(layer) else None
            block = Block(transformer, dtype, lora, parent=None)
            arrays = x, gates[:, layer], dropping.derived(clip_keys, layer)
            x = run_block(self, f"block_{layer}", block, *arrays, method="gated", attend=attend)

        if spec.pooling is None:
            return layer_norm(transformer.epsilon, name="post_norm")(x[:, :1].astype(jnp.float32))
        by_frame = einops.rearrange(x[:, 1:tokens], "b (t n) d -> b t n d", t=spec.frames)
        pooling = AttentionPooling(spec.pooling, dtype, name="pooling")
        return pooling(patches.prepend(x[:, :1], by_frame))

    @nn.nowrap
    def role(self, name: str) -> Role:
        trains = name.startswith("pooling.") or "_lora." in name or not self.spec.frozen
        return Role.VISUAL if trains else Role.FROZEN
