"""Attention with one learned query, by which SigLIP and V-JEPA 2 pool their tokens."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float


def attend(
    module: nn.Module,
    tokens: Float[Array, "*#batch N D"],
    heads: int,
    attention_bias: Float[Array, "*#batch N 1"] | float = 0.0,
) -> tuple[Float[Array, " D"], Float[Array, "*batch D"]]:
    """Returns the query, and the heads' outputs side by side. The weights are `module`'s own."""
    width, init = tokens.shape[-1], nn.initializers
    probe = module.param("probe", init.normal(0.02), (width,))
    kernel = module.param("qkv_kernel", init.lecun_normal(), (width, 3 * width))
    bias = module.param("qkv_bias", init.zeros, (3 * width,))
    to_query, to_key, to_value = jnp.split(kernel.reshape(width, 3 * heads, -1), 3, 1)
    # The keys' bias adds the same to every logit, which the softmax ignores.
    query_bias, _, value_bias = jnp.split(bias.reshape(3 * heads, -1), 3)
    query = (jnp.einsum("d,dhe->he", probe, to_query) + query_bias) * (width // heads) ** -0.5
    # With one query, it is cheaper to project that and the pooled tokens than every token.
    weights = nn.softmax(tokens @ jnp.einsum("dhe,he->dh", to_key, query) + attention_bias, axis=-2)
    pooled = jnp.einsum("...nh,...nd->...hd", weights, tokens)
    values = jnp.einsum("...hd,dhe->...he", pooled, to_value) + value_bias
    return probe, values.reshape(*values.shape[:-2], -1)
