"""Self-attention, and the ways of choosing which tokens see which."""

import functools
import logging
from collections.abc import Callable

import einops
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float

from input_pipeline.errors import first_line
from rcore_jax.layers import fused_attention
from rcore_jax.layers.affine import AffineWeights, product
from rcore_jax.layers.compute import Compute
from rcore_jax.layers.fused_attention import Heads
from rcore_jax.layers.residuals import kept
from rcore_jax.layers.spec import TransformerSpec

Tokens = Float[Array, "*batch N D"]
Layer = Callable[[Tokens], Tokens]
# Takes a layer and its input, and returns the layer's output with any change, as LoRA does.
Wrapper = Callable[[Layer, Tokens], Tokens]
Attend = Callable[[Heads, Heads, Heads], Heads]

log = logging.getLogger(__name__)


class Attention(nn.Module):
    """The weights of multi-head self-attention. The caller says which tokens see which."""

    spec: TransformerSpec
    dtype: DTypeLike

    def setup(self) -> None:
        width, init = self.spec.width, nn.initializers
        self.qkv_kernel = self.param("qkv_kernel", init.lecun_normal(), (width, 3 * width))
        if self.spec.qkv_bias:
            self.qkv_bias = self.param("qkv_bias", init.zeros, (3 * width,))
        self.query_norm = nn.RMSNorm(self.spec.epsilon, self.dtype)
        self.key_norm = nn.RMSNorm(self.spec.epsilon, self.dtype)
        self.out = AffineWeights((width, width), self.dtype)

    def __call__(
        self,
        x: Float[Array, "*batch N D"],
        attend: Attend,
        first_token_only: bool = False,
        wrapper: Wrapper | None = None,
    ) -> Float[Array, "*batch queries D"]:
        """Returns the heads' outputs side by side, which the caller then projects with `out`.

        Args:
            x: The tokens.
            attend: From queries, keys and values to the heads' outputs.
            first_token_only: Whether the first token is the only query, which saves work.
            wrapper: Wraps the layer that makes the queries, keys and values.
        """
        if first_token_only and not wrapper:
            q = self._project(x[..., :1, :], start=0, stop=1)
            k, v = jnp.split(self._project(x, start=1, stop=3), 2, axis=-1)
        else:
            qkv = wrapper(self._project, x) if wrapper else self._project(x)
            q, k, v = jnp.split(qkv, 3, axis=-1)
            if first_token_only:
                q = q[..., :1, :]
        q, k, v = kept((q, k, v))
        if self.spec.qk_norm:
            q, k = self.query_norm(q), self.key_norm(k)
        q, k, v = (part.reshape(*part.shape[:-1], self.spec.heads, -1) for part in (q, k, v))
        attended = attend(q, k, v)
        return einops.rearrange(attended, "... heads d -> ... (heads d)")

    def _project(
        self, x: Float[Array, "*batch N D"], start: int = 0, stop: int = 3
    ) -> Float[Array, "*batch N parts"]:
        """Projects to parts `start` up to `stop` of (query, key, value), in one matrix product."""
        columns = slice(start * self.spec.width, stop * self.spec.width)
        y = product(x, self.qkv_kernel[:, columns])
        return y + self.qkv_bias[columns].astype(x.dtype) if self.spec.qkv_bias else y


def over_tokens(
    q: Heads,
    k: Heads,
    v: Heads,
    mask: Bool[np.ndarray, "*#batch #heads #N N"] | None = None,
    bias: Float[Array, "*batch heads N N"] | float = 0.0,
) -> Heads:
    """Computes plain dot-product attention over the N tokens, with the softmax in float32."""
    weights = _softmax(jnp.einsum("...nhd,...mhd->...hnm", _scaled(q), k) + bias, mask)
    return jnp.einsum("...hnm,...mhd->...nhd", weights, v)


def by_head(q: Heads, k: Heads, v: Heads) -> Heads:
    """Does what `over_tokens` does, with clips and heads on one axis, which a CPU runs faster."""
    shape = q.swapaxes(-2, -3).shape
    q, k, v = (einops.rearrange(x, "... n heads d -> (... heads) n d") for x in (_scaled(q), k, v))
    return (_softmax(q @ k.mT) @ v).reshape(shape).swapaxes(-2, -3)


def over_frames(
    q: Float[Array, "B T N heads d"],
    k: Float[Array, "B T N heads d"],
    v: Float[Array, "B T N heads d"],
) -> Float[Array, "B T N heads d"]:
    """Attends across time at each token position. Clips are too short for a fused kernel."""
    weights = _softmax(jnp.einsum("btnhd,bsnhd->bnhts", _scaled(q), k))
    return jnp.einsum("bnhts,bsnhd->btnhd", weights, v)


@functools.cache
def for_sequence(tokens: int, head_width: int, compute: Compute) -> tuple[Attend, int]:
    """Returns the fastest attention function for this length, and the padding tokens it needs."""
    if not compute.cudnn_attention or head_width % 8 or head_width > 128:
        return by_head, 0
    error = fused_attention.refusal(tokens, head_width, compute)
    if error:
        log.warning(
            "cuDNN refuses fused attention over %d tokens (%s), so the slower, plain attention "
            "runs. `rcore doctor` checks the installation.",
            tokens,
            first_line(error),
        )
        return over_tokens, 0
    padding = fused_attention.padding(tokens)

    def attend(q: Heads, k: Heads, v: Heads) -> Heads:
        # A single query, such as the last block's class token, gains nothing from the kernel.
        if q.shape[-3] == 1:
            return over_tokens(q, k, v, mask=np.arange(tokens + padding) < tokens)
        return fused_attention.attend(q, k, v, tokens, compute)

    return attend, padding


def _scaled(q: Heads) -> Heads:
    """Divides queries by √d, which keeps the logits' variance the same at any width."""
    return q * q.shape[-1] ** -0.5


def _softmax(
    logits: Float[Array, "*batch N"], mask: Bool[np.ndarray, "*#batch N"] | None = None
) -> Float[Array, "*batch N"]:
    """Takes the softmax in float32, and returns it in the logits' own type."""
    # Asking the einsum for float32 instead would make its gradient's products float32 too.
    return jax.nn.softmax(logits.astype(jnp.float32), where=mask).astype(logits.dtype)
