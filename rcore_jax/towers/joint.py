"""A video tower whose tokens attend across all of space and time: InternVideo2, or a plain ViT."""

from typing import ClassVar

import einops
import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float, UInt8

from input_pipeline.settings import Settings
from rcore_jax.core.config import Config, LoraSettings
from rcore_jax.core.roles import Role
from rcore_jax.layers import attention, drop_path, patches
from rcore_jax.layers.block import Block, layer_norm
from rcore_jax.layers.stack import run_block
from rcore_jax.towers.patch_spec import PatchSpec
from rcore_jax.towers.video import VideoTower, register_tower
from rcore_jax.weights import keys
from rcore_jax.weights.keys import LINEAR

_POOLING_EPSILON = 1e-5


class PoolingSpec(Settings):
    heads: int
    width: int


class JointSpec(PatchSpec):
    """A joint tower's sizes. It gives frame features with `pooling`, or else the class token."""

    kind: str = "joint"
    frames: int
    pooling: PoolingSpec | None = None
    lora: LoraSettings | None = LoraSettings()

    @property
    def feature_width(self) -> int:
        return self.pooling.width if self.pooling else self.transformer.width

    @property
    def has_frame_features(self) -> bool:
        return self.pooling is not None


class AttentionPooling(nn.Module):
    """Pools each frame's tokens by attention, with their mean as the only query."""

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


@register_tower("joint")
class JointTransformer(VideoTower):
    spec: JointSpec

    Spec = JointSpec
    reads: ClassVar[tuple[str, ...]] = ("lora",)

    @classmethod
    def from_scratch(cls, config: Config) -> JointSpec:
        return JointSpec.plain(
            config.model.video.scratch, config.data.resolution, frames=config.data.frames
        )

    @nn.compact
    def __call__(
        self, clips: UInt8[Array, "B T R R 3"], clip_keys: drop_path.ClipKeys = None
    ) -> Float[Array, "B T_or_1 D"]:
        """Returns a pooled feature for each frame or, without pooling, the clip's class token."""
        spec, transformer, dtype = self.spec, self.spec.transformer, self.compute.dtype
        init = nn.initializers.normal
        tokens = 1 + spec.frames * spec.grid**2
        x = patches.embed(self.standardise(clips), spec.patch, transformer.width)
        x = einops.rearrange(x, "b t n d -> b (t n) d")
        x = patches.prepend(self.param("class_token", init(0.02), (transformer.width,)), x)
        x += self.param("positions", init(1.0), (tokens, transformer.width))

        attend, padding = attention.for_sequence(tokens, transformer.head_width, self.compute)
        x = jnp.pad(x.astype(dtype), ((0, 0), (0, padding), (0, 0)))
        gates = drop_path.gates(len(clips), transformer.layers, spec.stochastic_depth, clip_keys)
        for layer in range(transformer.layers):
            lora = spec.lora if spec.is_adapted(layer) else None
            block = Block(transformer, dtype, lora, parent=None)
            layer_keys = drop_path.fold_in(clip_keys, layer)
            x = run_block(
                self, f"block_{layer}", block, x, gates[:, layer], layer_keys, attend=attend
            )

        if spec.pooling is None:
            return layer_norm(transformer.epsilon, name="post_norm")(x[:, :1].astype(jnp.float32))
        by_frame = einops.rearrange(x[:, 1:tokens], "b (t n) d -> b t n d", t=spec.frames)
        pooling = AttentionPooling(spec.pooling, dtype, name="pooling")
        return pooling(patches.prepend(x[:, :1], by_frame))

    @nn.nowrap
    def role(self, name: str) -> Role:
        """A frozen tower still trains its pooling and its LoRA."""
        trains = name.startswith("pooling.") or "_lora." in name or not self.spec.frozen
        return Role.VISUAL if trains else Role.FROZEN

    @nn.nowrap
    def key_table(self) -> list[keys.Key]:
        """Maps its weights to InternVideo2's names, and a plain ViT's further ones to timm's."""
        rows = [
            *keys.tensor(
                "video.patches.kernel", "patch_embed.proj.weight", keys.CONV_2D, ones=(2,)
            ),
            *keys.tensor("video.patches.bias", "patch_embed.proj.bias"),
            *keys.tensor("video.class_token", "cls_token", ones=(0, 1)),
            *keys.tensor("video.positions", "pos_embed", ones=(0,)),
            *keys.norm("video.post_norm", "norm"),
            *keys.layer("video.pooling.out", "clip_projector.cross_attn.proj"),
        ]
        for part in "query", "key", "value":
            ours, theirs = f"video.pooling.{part}", f"clip_projector.cross_attn.{part[0]}"
            rows += keys.norm(f"{ours}_norm", f"clip_projector.norm1_{part[0]}")
            rows += keys.tensor(f"{ours}.kernel", f"{theirs}.weight", LINEAR)
            rows += keys.tensor(f"{ours}.bias", f"{theirs}_bias")
        for index in range(self.spec.transformer.layers):
            ours, theirs = f"video.block_{index}", f"blocks.{index}"
            rows += [
                *keys.norm(f"{ours}.attention_norm", f"{theirs}.norm1"),
                *keys.tensor(f"{ours}.attention.qkv_kernel", f"{theirs}.attn.qkv.weight", LINEAR),
                *keys.tensor(f"{ours}.attention.qkv_bias", f"{theirs}.attn.qkv.bias"),
                *keys.norm(f"{ours}.attention.query_norm", f"{theirs}.attn.q_norm"),
                *keys.norm(f"{ours}.attention.key_norm", f"{theirs}.attn.k_norm"),
                *keys.layer(f"{ours}.attention.out", f"{theirs}.attn.proj"),
                *keys.tensor(f"{ours}.attention_scale.scale", f"{theirs}.ls1.gamma"),
                *keys.norm(f"{ours}.mlp_norm", f"{theirs}.norm2"),
                *keys.layer(f"{ours}.mlp_in", f"{theirs}.mlp.fc1"),
                *keys.layer(f"{ours}.mlp_out", f"{theirs}.mlp.fc2"),
                *keys.tensor(f"{ours}.mlp_scale.scale", f"{theirs}.ls2.gamma"),
            ]
        return rows
