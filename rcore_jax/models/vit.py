"""A video tower: an image ViT (CLIP's, DINOv2 or the original) with AIM adapters."""

import functools

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, UInt8

from rcore_jax.models import attention, dropping, patches
from rcore_jax.models.architecture import VitSpec
from rcore_jax.models.compute import Compute
from rcore_jax.models.layers import Block, layer_norm
from rcore_jax.models.roles import Role
from rcore_jax.models.stack import run_block


class Vit(nn.Module):
    spec: VitSpec
    compute: Compute

    @nn.compact
    def __call__(
        self, clips: UInt8[Array, "B T R R 3"], clip_keys: dropping.ClipKeys = None
    ) -> Float[Array, "B T D"]:
        spec, transformer = self.spec, self.spec.transformer
        x = self._embed(clips)
        attend, padding = attention.for_sequence(x.shape[2], transformer.head_width, self.compute)
        x = jnp.pad(x, ((0, 0), (0, 0), (0, padding), (0, 0)))
        gates = dropping.gates(len(clips), transformer.layers, spec.stochastic_depth, clip_keys)
        block = Block(transformer, self.compute.dtype, parent=None)
        for layer in range(transformer.layers):
            run = functools.partial(run_block, self, f"block_{layer}", block, attend=attend)
            # Only the class token leaves the last block.
            is_last = layer == transformer.layers - 1
            if spec.is_adapted(layer):
                x = run(x, gates[:, layer], method="adapted", first_token_only=is_last)
            else:
                x = run(x, first_token_only=is_last)
        features = layer_norm(transformer.epsilon, name="post_norm")(x[:, :, 0].astype(jnp.float32))
        if spec.projection:
            features = nn.Dense(spec.projection, use_bias=False, name="projection")(features)
        return features

    @nn.nowrap
    def role(self, name: str) -> Role:
        if name == "temporal_embedding" and self.spec.frozen_temporal_embedding:
            return Role.FROZEN
        if name.startswith(("temporal_embedding", "post_norm")):
            return Role.UNDECAYED
        return Role.VISUAL if ".adapters." in name or not self.spec.frozen else Role.FROZEN

    def _embed(self, clips: UInt8[Array, "B T R R 3"]) -> Float[Array, "B T N D"]:
        spec, dtype, init = self.spec, self.compute.dtype, nn.initializers
        width = spec.transformer.width
        x = patches.embed(clips, spec, dtype, spec.patch_bias)
        x = patches.prepend(self.param("class_token", init.normal(0.02), (width,)), x)
        # From scratch, positions start as strong as the patches, or motion takes long to show.
        x += self.param("positions", init.normal(1.0), (1 + spec.grid**2, width))
        # One vector for all frames: the tower is blind to their order.
        x += self.param("temporal_embedding", init.zeros, (width,))
        if spec.pre_norm:
            x = layer_norm(spec.transformer.epsilon, name="pre_norm")(x)
        return x.astype(dtype)
