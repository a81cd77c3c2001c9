"""A video tower that is an image ViT, such as CLIP's or DINOv2, with AIM's adapters or LoRA."""

from typing import Any, ClassVar

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, UInt8

from rcore_jax.core.config import Config, LoraSettings, VideoTowerSettings
from rcore_jax.core.roles import Role
from rcore_jax.layers import attention, drop_path, patches
from rcore_jax.layers.block import Block, layer_norm
from rcore_jax.layers.stack import run_block
from rcore_jax.towers import families
from rcore_jax.towers.patch_spec import PatchSpec
from rcore_jax.towers.video import Published, VideoSpec, VideoTower, register_tower
from rcore_jax.weights import blocks, hub, keys


class VitSpec(PatchSpec):
    """An image ViT's sizes.

    Attributes:
        patch_bias: Whether the patches' projection has a bias. CLIP's has none.
        pre_norm: Whether the tokens are normalised before the first block, as in CLIP.
        projection: The width to which the class token is projected, if it is.
        frozen_temporal_embedding: Whether that vector, which is added to all tokens, stays fixed.
    """

    has_class_token: ClassVar[bool] = True

    kind: str = "vit"
    patch_bias: bool = True
    pre_norm: bool = False
    projection: int | None = None
    frozen_temporal_embedding: bool = False

    @property
    def feature_width(self) -> int:
        return self.projection or self.transformer.width

    @property
    def has_frame_features(self) -> bool:
        return True

    def _lora(self, settings: VideoTowerSettings) -> LoraSettings | None:
        return settings.lora if settings.use_lora else None


@register_tower("vit")
class Vit(VideoTower):
    spec: VitSpec

    Spec = VitSpec
    sees_order = False
    reads = ("lora", "use_lora", "frozen_temporal_embedding")

    @classmethod
    def from_scratch(cls, config: Config) -> VideoSpec:
        return cls.Spec.plain(config.model.video.scratch, config.data.resolution)

    @classmethod
    def from_pretrained(cls, config: Config, open_model: hub.Open) -> Published[Any]:
        return families.image_model(open_model(str(config.model.video.pretrained)))

    def __call__(
        self, clips: UInt8[Array, "B T R R 3"], clip_keys: drop_path.ClipKeys = None
    ) -> Float[Array, "B T D"]:
        features, _ = self.encode(clips, clip_keys, first_token_only=self.spec.has_class_token)
        return features

    @nn.compact
    def encode(
        self,
        clips: UInt8[Array, "B T R R 3"] | Float[Array, "B T R R 3"],
        clip_keys: drop_path.ClipKeys = None,
        first_token_only: bool = False,
    ) -> tuple[Float[Array, "B T D"], Float[Array, "B T patches width"]]:
        """Returns frame features and patch tokens. With `first_token_only`, those are empty."""
        spec, transformer = self.spec, self.spec.transformer
        x = self._embed(clips)
        tokens = x.shape[2]
        attend, padding = attention.for_sequence(tokens, transformer.head_width, self.compute)
        x = jnp.pad(x, ((0, 0), (0, 0), (0, padding), (0, 0)))
        gates = drop_path.gates(len(clips), transformer.layers, spec.stochastic_depth, clip_keys)
        for layer in range(transformer.layers):
            block = Block(transformer, self.compute.dtype, parent=None)
            layer_gates = layer_keys = None
            if spec.is_adapted(layer):
                block = block.clone(lora=spec.lora, aim=not spec.lora)
                layer_gates = gates[:, layer]
                if spec.lora:
                    layer_keys = drop_path.fold_in(clip_keys, layer)
            is_last = layer == transformer.layers - 1
            x = run_block(
                self,
                f"block_{layer}",
                block,
                x,
                layer_gates,
                layer_keys,
                attend=attend,
                first_token_only=first_token_only and is_last,
            )
        x = layer_norm(transformer.epsilon, name="post_norm")(x[:, :, :tokens].astype(jnp.float32))
        patch_tokens = x[:, :, 1:] if spec.has_class_token else x
        return self.pool(x), patch_tokens

    def pool(self, tokens: Float[Array, "B T N width"]) -> Float[Array, "B T D"]:
        """Returns each frame's feature: its class token, projected if the spec says so."""
        if not self.spec.projection:
            return tokens[:, :, 0]
        return nn.Dense(self.spec.projection, use_bias=False, name="projection")(tokens[:, :, 0])

    @nn.nowrap
    def role(self, name: str) -> Role:
        """As in AIM, a frozen tower still trains its adapters, last norm and temporal embedding."""
        if name == "temporal_embedding" and self.spec.frozen_temporal_embedding:
            return Role.FROZEN
        if name.startswith(("temporal_embedding", "post_norm")):
            return Role.UNDECAYED
        is_adapter = ".adapters." in name or "_lora." in name
        return Role.VISUAL if is_adapter or not self.spec.frozen else Role.FROZEN

    @nn.nowrap
    def key_table(self) -> list[keys.Key]:
        return [
            *keys.layer("video.patches", "conv1", keys.CONV_2D),
            *keys.tensor("video.class_token", "class_embedding"),
            *keys.tensor("video.positions", "positional_embedding"),
            *keys.tensor("video.temporal_embedding", "temporal_embedding", ones=(0, 1)),
            *keys.norm("video.pre_norm", "ln_pre"),
            *keys.norm("video.post_norm", "ln_post"),
            *keys.tensor("video.projection.kernel", "proj"),
            *blocks.authors_table("video", "transformer", self.spec.transformer.layers),
        ]

    def _embed(self, clips: UInt8[Array, "B T R R 3"]) -> Float[Array, "B T N D"]:
        """Turns each frame into tokens: any class token and the patches, with their positions."""
        spec, width, init = self.spec, self.spec.transformer.width, nn.initializers
        x = patches.embed(self.standardise(clips), spec.patch, width, spec.patch_bias)
        if spec.has_class_token:
            x = patches.prepend(self.param("class_token", init.normal(0.02), (width,)), x)
        # From scratch, positions start as strong as the patches, or motion takes long to show.
        x += self.param("positions", init.normal(1.0), x.shape[2:])
        # One vector for all frames: the tower is blind to their order.
        x += self.param("temporal_embedding", init.zeros, (width,))
        if spec.pre_norm:
            x = layer_norm(spec.transformer.epsilon, name="pre_norm")(x)
        return x.astype(self.compute.dtype)
