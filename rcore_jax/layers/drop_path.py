"""Stochastic depth and dropout, from each clip's own key, so splitting a batch changes nothing.

With no keys, as in evaluation, nothing is dropped.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Key

ClipKeys = Key[Array, " B"] | None


def fold_in(clip_keys: ClipKeys, purpose: int) -> ClipKeys:
    """Derives from each clip's key an independent one for this `purpose`, such as a layer."""
    if clip_keys is None:
        return None
    return jax.vmap(jax.random.fold_in, in_axes=(0, None))(clip_keys, purpose)


def dropout(x: Float[Array, "B T D"], rate: float, clip_keys: ClipKeys) -> Float[Array, "B T D"]:
    """Zeroes each value with probability `rate`, and scales the others to keep the mean."""
    if clip_keys is None or not rate:
        return x
    kept = jax.vmap(lambda key: jax.random.bernoulli(key, 1 - rate, x.shape[1:]))(clip_keys)
    return jnp.where(kept, x / (1 - rate), 0)


def gates(clips: int, layers: int, rate: float, clip_keys: ClipKeys) -> Float[Array, "B layers 2"]:
    """Returns stochastic depth factors for each block's two branches, at rates from 0 to `rate`."""
    if clip_keys is None:
        return jnp.ones((clips, layers, 2))
    keep = 1 - jnp.linspace(0, rate, layers)[:, None]
    return jax.vmap(lambda key: jax.random.bernoulli(key, keep, (layers, 2)))(clip_keys) / keep
