"""The label tower that reads names: learned prompts through CLIP's frozen text encoder."""

import functools

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from rcore_jax.models import attention, packing
from rcore_jax.models.architecture import TextSpec
from rcore_jax.models.compute import Compute
from rcore_jax.models.layers import Block, layer_norm
from rcore_jax.models.roles import Role
from rcore_jax.models.scores import LabelEmbeddings, normalise

CONTEXT = "a photo of x"
CONTEXT_TOKENS = 4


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
    def __call__(self) -> Float[Array, "C positions D"]:
        width, positions = self.spec.transformer.width, self.spec.positions
        init, length = nn.initializers.normal(0.02), stored_length(self.lengths, positions)
        tokens = self.param("tokens", init, (len(self.lengths), length, width))
        context = self.param("context", init, (CONTEXT_TOKENS, width))
        table = self.param("positions", init, (positions, width))
        return jnp.asarray(tokens).at[:, 1 : 1 + CONTEXT_TOKENS].set(context) + table[:length]


class TextEncoder(nn.Module):
    """Causal and read at the end token, so nothing after a prompt's end can matter."""

    spec: TextSpec
    compute: Compute

    @nn.compact
    def __call__(
        self, prompts: Float[Array, "C positions D"], lengths: tuple[int, ...]
    ) -> Float[Array, "C projection"]:
        transformer, packed = self.spec.transformer, packing.pack(lengths)
        attend = functools.partial(attention.over_tokens, mask=packed.mask)
        # The residual stream stays in float32: it is small, and carries the context's gradient.
        x = prompts[packed.prompt, packed.position]
        for layer in range(transformer.layers):
            x = Block(transformer, self.compute.dtype, name=f"block_{layer}")(x, attend)
        ends = x.reshape(-1, transformer.width)[packed.last_slot]
        ends = layer_norm(transformer.epsilon, name="final_norm")(ends)
        return nn.Dense(self.spec.projection, use_bias=False, name="projection")(ends)


class TextTower(nn.Module):
    spec: TextSpec
    width: int
    compute: Compute

    @nn.compact
    def __call__(self) -> LabelEmbeddings:
        spec = self.spec
        kinds = (
            Prompts(spec, spec.verb_lengths, name="verb_prompts")(),
            Prompts(spec, spec.object_lengths, name="object_prompts")(),
        )
        longest = max(kind.shape[1] for kind in kinds)
        padded = [jnp.pad(kind, ((0, 0), (0, longest - kind.shape[1]), (0, 0))) for kind in kinds]
        encoder = TextEncoder(spec, self.compute, name="encoder")
        encoded = encoder(jnp.concatenate(padded), spec.verb_lengths + spec.object_lengths)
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
