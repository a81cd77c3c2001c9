"""The label tower that reads names: learned prompts through a frozen text encoder."""

import functools

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from rcore_jax.models import attention, packing
from rcore_jax.models.architecture import TextSpec
from rcore_jax.models.compute import Compute
from rcore_jax.models.layers import Block, layer_norm
from rcore_jax.models.roles import Role
from rcore_jax.models.scores import LabelEmbeddings, normalise
from rcore_jax.models.stack import run_block

CONTEXT = "a photo of x"
CONTEXT_TOKENS = 4
NAME_START = 1 + CONTEXT_TOKENS


def prompt_text(name: str) -> str:
    return f"{CONTEXT} {name.replace('[', '').replace(']', '')}."


def stored_length(lengths: tuple[int, ...], positions: int) -> int:
    """Tokens kept per class: the longest prompt, and one padding token where there is room."""
    return min(max(lengths) + 1, positions)


class Prompts(nn.Module):
    """One kind of label's prompts: fixed name tokens behind a shared, learned context."""

    spec: TextSpec
    lengths: tuple[int, ...]

    @nn.compact
    def __call__(
        self, prompt: Int[np.ndarray, "rows N"], position: Int[np.ndarray, "rows N"]
    ) -> Float[Array, "rows N D"]:
        """These tokens of these prompts, and zeros where this kind has no such prompt."""
        width, positions = self.spec.transformer.width, self.spec.positions
        init, length = nn.initializers.normal(0.02), stored_length(self.lengths, positions)
        tokens = self.param("tokens", init, (len(self.lengths), length, width))
        context = self.param("context", init, (CONTEXT_TOKENS, width))
        table = self.param("positions", init, (positions, width))
        is_own = (prompt >= 0) & (prompt < len(self.lengths))
        prompt, position = prompt * is_own, position * is_own
        is_context = (position > 0) & (position < NAME_START)
        # Each slot is looked up on its own, so that only these two small tables get gradients.
        learned = jnp.asarray(table).at[1:NAME_START].add(context)
        fixed = jnp.asarray(tokens)[prompt, position] * ~is_context[..., None]
        return (fixed + learned[position]) * is_own[..., None]


class TextEncoder(nn.Module):
    """CLIP's, which is causal and read at the end token, or a BERT. Neither reads any padding."""

    spec: TextSpec
    compute: Compute

    @nn.compact
    def __call__(
        self, x: Float[Array, "rows N D"], packed: packing.Packing
    ) -> Float[Array, "C projection"]:
        spec, transformer, compute = self.spec, self.spec.transformer, self.compute
        attend = functools.partial(attention.over_tokens, mask=packed.mask(spec.pooling == "end"))
        # A BERT normalises after each block and before the first; CLIP the other way round.
        norm_name = "first_norm" if transformer.post_norm else "final_norm"
        norm = layer_norm(transformer.epsilon, name=norm_name)
        # The residual stream stays in float32: it is small, and carries the context's gradient.
        x = compute.across_devices(norm(x) if transformer.post_norm else x)
        block = Block(transformer, compute.dtype, parent=None)
        for layer in range(transformer.layers):
            x = compute.across_devices(run_block(self, f"block_{layer}", block, x, attend=attend))
        shares = packed.pooling_shares(spec.pooling)
        pooled = jnp.einsum("rpn,rnd->rpd", shares, x, precision="highest")
        pooled = compute.on_every_device(compute.across_devices(pooled))
        pooled = pooled.reshape(-1, transformer.width)[packed.order]
        pooled = pooled if transformer.post_norm else norm(pooled)
        if spec.projection is None:
            return pooled
        return nn.Dense(spec.projection, use_bias=False, name="projection")(pooled)


class TextTower(nn.Module):
    """Each device encodes its share of the prompts, so the cost falls as devices are added."""

    spec: TextSpec
    width: int
    compute: Compute

    @nn.compact
    def __call__(self) -> LabelEmbeddings:
        spec = self.spec
        packed = packing.pack(spec.verb_lengths + spec.object_lengths, self.compute.devices)
        tokens = Prompts(spec, spec.verb_lengths, name="verb_prompts")(
            packed.prompt, packed.position
        ) + Prompts(spec, spec.object_lengths, name="object_prompts")(
            packed.prompt - len(spec.verb_lengths), packed.position
        )
        encoded = TextEncoder(spec, self.compute, name="encoder")(tokens, packed)
        verbs, objects = jnp.split(encoded, [len(spec.verb_lengths)])
        return LabelEmbeddings(
            verbs=normalise(nn.Dense(self.width, name="verb_projection")(verbs)),
            objects=normalise(nn.Dense(self.width, name="object_projection")(objects)),
        )

    @nn.nowrap
    def role(self, name: str) -> Role:
        if name.startswith("encoder.") or name.endswith(".tokens"):
            return Role.FROZEN
        return Role.TEXT if "_prompts." in name else Role.VISUAL
