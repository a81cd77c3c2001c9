"""From pixels to the first tokens."""

import einops
import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float, UInt8

from rcore_jax.models.architecture import JointSpec, VideoSpec, VitSpec


def standardise(
    clips: UInt8[Array, "B T R R 3"], spec: VideoSpec, dtype: DTypeLike
) -> Float[Array, "B T R R 3"]:
    return ((clips / 255 - jnp.array(spec.pixel_mean)) / jnp.array(spec.pixel_std)).astype(dtype)


def embed(
    clips: UInt8[Array, "B T R R 3"], spec: VitSpec | JointSpec, dtype: DTypeLike, bias: bool = True
) -> Float[Array, "B T N D"]:
    """A reshape and a product, under the calling tower's `patches`."""
    patches = einops.rearrange(
        standardise(clips, spec, dtype),
        "b t (h p) (w q) c -> b t (h w) p q c",
        p=spec.patch,
        q=spec.patch,
    )
    return nn.DenseGeneral(
        spec.transformer.width, axis=(-3, -2, -1), use_bias=bias, dtype=dtype, name="patches"
    )(patches)


def prepend(
    token: Float[Array, "*#batch D"], x: Float[Array, "*batch N D"]
) -> Float[Array, "*batch N+1 D"]:
    first = jnp.broadcast_to(token[..., None, :], (*x.shape[:-2], 1, x.shape[-1]))
    return jnp.concatenate([first, x], axis=-2)
