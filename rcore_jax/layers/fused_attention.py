"""cuDNN's fused attention, and whether it takes a sequence."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from rcore_jax.layers.compute import BATCH_AXIS, Compute

Heads = Float[Array, "*batch N heads d"]


def padding(tokens: int) -> int:
    """Returns how many tokens to append, since cuDNN's backward pass takes only even lengths."""
    return tokens % 2


def attend(q: Heads, k: Heads, v: Heads, tokens: int, compute: Compute) -> Heads:
    """Runs cuDNN's attention over the first `tokens` keys, ignoring the padding after them."""
    fused = functools.partial(_on_one_device, tokens=tokens)
    if compute.devices == 1:
        return fused(q, k, v)
    # The kernel's own sharding rule does not split the sequence lengths with the batch.
    spec = jax.P(BATCH_AXIS)
    mapped = jax.shard_map(fused, mesh=compute.mesh, in_specs=spec, out_specs=spec, check_vma=False)
    return mapped(q, k, v)


def refusal(tokens: int, head_width: int, compute: Compute) -> Exception | None:
    """Compiles the forward and backward pass at these sizes, and returns the error, or None."""
    place = jax.NamedSharding(compute.mesh, jax.P(BATCH_AXIS)) if compute.mesh else None
    shape = compute.devices, tokens + padding(tokens), 1, head_width
    heads = jax.ShapeDtypeStruct(shape, compute.dtype, sharding=place)
    both_passes = jax.jit(jax.grad(lambda x: attend(x, x, x, tokens, compute).sum()))
    try:
        # The caller may be inside a `shard_map`, whose mesh must not apply to this trial.
        with jax.sharding.use_abstract_mesh(jax.sharding.AbstractMesh((), ())):
            both_passes.lower(heads).compile()
    # A cuDNN that cannot be loaded raises SystemError.
    except (RuntimeError, SystemError, ValueError) as error:
        return error
    return None


def _on_one_device(q: Heads, k: Heads, v: Heads, tokens: int) -> Heads:
    """Calls cuDNN, which takes just one batch axis, on sequences of `tokens` real tokens."""
    shape = q.shape
    q, k, v = (x.reshape(-1, *shape[-3:]) for x in (q, k, v))
    lengths = jnp.full(len(q), tokens, jnp.int32)
    attended = jax.nn.dot_product_attention(
        q, k, v, key_value_seq_lengths=lengths, implementation="cudnn"
    )
    return attended.reshape(shape)
