"""From pixels to the first tokens."""

import einops
import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float


def embed(
    pixels: Float[Array, "B T R R 3"], patch: int, width: int, bias: bool = True
) -> Float[Array, "B T N D"]:
    """Projects each frame's patches to tokens, by a layer named `patches` in the calling module."""
    patches = einops.rearrange(pixels, "b t (h p) (w q) c -> b t (h w) p q c", p=patch, q=patch)
    return nn.DenseGeneral(
        width, axis=(-3, -2, -1), use_bias=bias, dtype=pixels.dtype, name="patches"
    )(patches)


def prepend(
    token: Float[Array, "*#batch D"], x: Float[Array, "*batch N D"]
) -> Float[Array, "*batch N+1 D"]:
    """Puts a token, such as the class token, before the tokens of every sequence."""
    first = jnp.broadcast_to(token[..., None, :], (*x.shape[:-2], 1, x.shape[-1]))
    return jnp.concatenate([first, x], axis=-2)
