"""Self-attention, and the ways of choosing which tokens see which."""

import functools
from collections.abc import Callable

import einops
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float

from rcore_jax.models.compute import BATCH_AXIS, Compute

Heads = Float[Array, "*batch N heads d"]
Attend = Callable[[Heads, Heads, Heads], Heads]


class Attention(nn.Module):
    width: int
    heads: int
    dtype: DTypeLike

    def setup(self) -> None:
        init = nn.initializers.lecun_normal()
        self.qkv_kernel = self.param("qkv_kernel", init, (self.width, 3 * self.width))
        self.qkv_bias = self.param("qkv_bias", nn.initializers.zeros, (3 * self.width,))
        self.out = nn.Dense(self.width, dtype=self.dtype)

    def __call__(
        self, x: Float[Array, "*batch N D"], attend: Attend, first_token_only: bool = False
    ) -> Float[Array, "*batch queries D"]:
        if first_token_only:
            (q,), (k, v) = self._project(x[..., :1, :], 0, 1), self._project(x, 1, 3)
        else:
            q, k, v = self._project(x, 0, 3)
        return self.out(einops.rearrange(attend(q, k, v), "... heads d -> ... (heads d)"))

    def _project(self, x: Float[Array, "*batch N D"], start: int, stop: int) -> list[Heads]:
        """Some of query, key and value, in one matrix product."""
        columns = slice(start * self.width, stop * self.width)
        kernel, bias = self.qkv_kernel[:, columns], self.qkv_bias[columns]
        parts = jnp.split(x @ kernel.astype(x.dtype) + bias.astype(x.dtype), stop - start, axis=-1)
        return [part.reshape(*x.shape[:-1], self.heads, -1) for part in parts]


def over_tokens(
    q: Heads, k: Heads, v: Heads, mask: Bool[np.ndarray, "*#batch #heads #N N"] | None = None
) -> Heads:
    weights = _softmax(jnp.einsum("...nhd,...mhd->...hnm", _scaled(q), k), mask)
    return jnp.einsum("...hnm,...mhd->...nhd", weights, v)


def over_frames(
    q: Float[Array, "B T N heads d"],
    k: Float[Array, "B T N heads d"],
    v: Float[Array, "B T N heads d"],
) -> Float[Array, "B T N heads d"]:
    """Each token position attends across time. So few frames are too short for a fused kernel."""
    weights = _softmax(jnp.einsum("btnhd,bsnhd->bnhts", _scaled(q), k))
    return jnp.einsum("bnhts,bsnhd->btnhd", weights, v)


def within_frames(tokens: int, head_width: int, compute: Compute) -> tuple[Attend, int]:
    """The fastest attention over a frame's tokens, and how many padding tokens it needs."""
    if not compute.cudnn_attention or head_width % 8 or head_width > 128:
        return over_tokens, 0
    # cuDNN's backward pass takes even lengths only.
    padding = tokens % 2

    def attend(q: Heads, k: Heads, v: Heads) -> Heads:
        if q.shape[-3] == 1:
            return over_tokens(q, k, v, mask=np.arange(tokens + padding) < tokens)
        fused = functools.partial(_cudnn_attention, tokens=tokens)
        if compute.devices == 1:
            return fused(q, k, v)
        # The kernel's own sharding rule does not split the sequence lengths with the batch.
        spec = jax.P(BATCH_AXIS)
        mapped = jax.shard_map(
            fused, mesh=compute.mesh, in_specs=spec, out_specs=spec, check_vma=False
        )
        return mapped(q, k, v)

    return attend, padding


def _cudnn_attention(q: Heads, k: Heads, v: Heads, tokens: int) -> Heads:
    shape = q.shape
    q, k, v = (x.reshape(-1, *shape[-3:]) for x in (q, k, v))
    lengths = jnp.full(len(q), tokens, jnp.int32)
    attended = jax.nn.dot_product_attention(
        q, k, v, key_value_seq_lengths=lengths, implementation="cudnn"
    )
    return attended.reshape(shape)


def _scaled(q: Heads) -> Heads:
    return q * q.shape[-1] ** -0.5


def _softmax(
    logits: Float[Array, "*batch N"], mask: Bool[np.ndarray, "*#batch N"] | None = None
) -> Float[Array, "*batch N"]:
    # Asking the einsum for float32 instead would make its gradient's products float32 too.
    return jax.nn.softmax(logits.astype(jnp.float32), where=mask).astype(logits.dtype)
