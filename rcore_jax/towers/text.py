"""The label tower that reads names: learned prompts through a frozen text encoder."""

import functools
from typing import Any, ClassVar, Literal, Self

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from input_pipeline.errors import UserError
from input_pipeline.labels.vocabulary import Vocabulary
from rcore_jax.core.config import PAPER_CLIP, Config, LabelTowerSettings
from rcore_jax.core.roles import Role
from rcore_jax.core.scores import LabelEmbeddings, normalise
from rcore_jax.layers import attention
from rcore_jax.layers.block import Block, layer_norm
from rcore_jax.layers.compute import Compute
from rcore_jax.layers.initialisers import linear
from rcore_jax.layers.spec import TransformerSpec
from rcore_jax.layers.stack import run_block
from rcore_jax.towers import families, packing, prompts
from rcore_jax.towers.labels import LabelSpec, LabelTower, register_label_tower
from rcore_jax.towers.video import Published
from rcore_jax.weights import blocks, hub, keys
from rcore_jax.weights.keys import Tensors

# As the authors' checkpoints call them.
PROMPT_LEARNERS = {"verb": "prompt_learner_verb", "object": "prompt_learner_obj"}
_CLIP_LOGIT_SCALE = np.log(100, dtype=np.float32)


class TextSpec(LabelSpec):
    """The sizes of a text encoder, and of each name's prompt with its start and end tokens.

    `pretrained` names the model that it came from, which has the tokens of other names. With
    `pooling` at the end token it is causal, as CLIP's is. The others are BERTs.
    """

    setting: ClassVar[str] = "text"
    reads_names: ClassVar[bool] = True

    kind: str = "text"
    transformer: TransformerSpec
    positions: int
    projection: int | None
    verb_lengths: tuple[int, ...] = ()
    object_lengths: tuple[int, ...] = ()
    pooling: Literal["end", "first", "mean"] = "end"
    pretrained: str | None = None

    @property
    def context(self) -> range:
        """The places of the learned tokens."""
        return prompts.USUAL_CONTEXT

    @property
    def reads_padding(self) -> bool:
        return False

    def with_names(
        self, vocabulary: Vocabulary, weights: Tensors, settings: LabelTowerSettings
    ) -> tuple[Self, Tensors]:
        """The spec and weights for these names, whose tokens the pretrained encoder supplies."""
        # An imported checkpoint does not say which that is. It is most likely the paper's CLIP.
        name = settings.pretrained or self.pretrained or PAPER_CLIP
        mismatch = UserError(
            f"New names need the token table of the text encoder that this model was built on, and "
            f"{name} is not it. Set model.labels.pretrained to that encoder."
        )
        if not (text := open_text(hub.Pretrained(name), settings.tokenizer, vocabulary)):
            raise mismatch
        fresh = text.weights()
        first, known = (w["labels.verb_prompts.tokens"][0, 0] for w in (fresh, weights))
        if first.shape != known.shape or not np.allclose(first, known, rtol=2e-3, atol=1e-5):
            raise mismatch
        ours, theirs = (
            w["labels.object_prompts.tokens"][np.argmin(spec.object_lengths), -1]
            for w, spec in ((fresh, text.spec), (weights, self))
        )
        if self.reads_padding and not np.allclose(ours, theirs, rtol=2e-3, atol=1e-5):
            raise UserError(
                f"This model's prompts were trained with other padding than {name} has, as earlier "
                "releases gave SigLIP 2. Train it again to use new names."
            )
        return text.spec, weights | {key: fresh[key] for key in fresh if key.endswith(".tokens")}


class Prompts(nn.Module):
    """One kind of label's prompts: fixed name tokens behind a shared, learned context."""

    spec: TextSpec
    lengths: tuple[int, ...]

    @nn.compact
    def __call__(
        self, prompt: Int[np.ndarray, "rows N"], position: Int[np.ndarray, "rows N"]
    ) -> Float[Array, "rows N D"]:
        """These tokens of these prompts, and zeros where this kind has no such prompt."""
        spec, width = self.spec, self.spec.transformer.width
        init, length = (
            nn.initializers.normal(0.02),
            prompts.stored_length(self.lengths, spec.positions),
        )
        tokens = self.param("tokens", init, (len(self.lengths), length, width))
        context = self.param("context", init, (len(spec.context), width))
        table = self.param("positions", init, (spec.positions, width))
        is_own = (prompt >= 0) & (prompt < len(self.lengths))
        prompt, position = prompt * is_own, position * is_own
        # Each slot is looked up on its own, so that only these two small tables get gradients.
        learned = jnp.asarray(table).at[spec.context.start : spec.context.stop].add(context)
        fixed = jnp.asarray(tokens)[prompt, np.minimum(position, length - 1)]
        fixed *= ~np.isin(position, spec.context)[..., None]
        return (fixed + learned[position]) * is_own[..., None]


class TextEncoder(nn.Module):
    """CLIP's, which is causal and read at the end token, or a BERT. Neither reads any padding."""

    spec: TextSpec
    compute: Compute

    @nn.nowrap
    def pack(self) -> packing.Packing:
        return packing.pack(self.spec.verb_lengths + self.spec.object_lengths, self.compute.devices)

    @nn.compact
    def __call__(
        self, x: Float[Array, "rows N D"], packed: packing.Packing
    ) -> Float[Array, "C projection"]:
        spec, transformer, compute = self.spec, self.spec.transformer, self.compute
        attend = functools.partial(attention.over_tokens, mask=packed.mask(spec.pooling == "end"))
        # A BERT normalises after each block and before the first; CLIP the other way round.
        norm_name = "first_norm" if transformer.post_norm else "final_norm"
        norm = layer_norm(transformer.epsilon, name=norm_name)
        x = self.run_blocks(norm(x) if transformer.post_norm else x, attend)
        shares = packed.pooling_shares(spec.pooling)
        pooled = jnp.einsum("rpn,rnd->rpd", shares, x, precision="highest")
        pooled = compute.on_every_device(compute.across_devices(pooled))
        pooled = pooled.reshape(-1, transformer.width)[packed.order]
        pooled = pooled if transformer.post_norm else norm(pooled)
        if spec.projection is None:
            return pooled
        return nn.Dense(spec.projection, use_bias=False, name="projection")(pooled)

    def run_blocks(
        self, x: Float[Array, "rows N D"], attend: attention.Attend
    ) -> Float[Array, "rows N D"]:
        """The residual stream stays in float32: it is small, and carries the context's gradient."""
        block = Block(self.spec.transformer, self.compute.dtype, parent=None)
        for layer in range(self.spec.transformer.layers):
            x = run_block(
                self, f"block_{layer}", block, self.compute.across_devices(x), attend=attend
            )
        return self.compute.across_devices(x)


@register_label_tower("text")
class TextTower(LabelTower):
    """Each device encodes its share of the prompts, so the cost falls as devices are added."""

    spec: TextSpec

    Spec: ClassVar[type[LabelSpec]] = TextSpec
    Encoder: ClassVar[type[TextEncoder]] = TextEncoder

    @classmethod
    def open(cls, config: Config, vocabulary: Vocabulary, open_model: hub.Open) -> Published[Any]:
        settings = config.model.labels
        name = settings.pretrained or config.model.video.pretrained
        if not (text := name and open_text(open_model(name), settings.tokenizer, vocabulary)):
            raise no_text_encoder(name)
        return text

    @nn.compact
    def __call__(self) -> LabelEmbeddings:
        spec, encoder = self.spec, self.Encoder(self.spec, self.compute, name="encoder")
        packed = encoder.pack()
        tokens = Prompts(spec, spec.verb_lengths, name="verb_prompts")(
            packed.prompt, packed.position
        ) + Prompts(spec, spec.object_lengths, name="object_prompts")(
            packed.prompt - len(spec.verb_lengths), packed.position
        )
        verbs, objects = jnp.split(encoder(tokens, packed), [len(spec.verb_lengths)])
        text_width = verbs.shape[-1]
        return LabelEmbeddings(
            verbs=normalise(linear(text_width, self.width, "verb_projection")(verbs)),
            objects=normalise(linear(text_width, self.width, "object_projection")(objects)),
        )

    @nn.nowrap
    def role(self, name: str) -> Role:
        if name.startswith("encoder.") or name.endswith(".tokens"):
            return Role.FROZEN
        return Role.TEXT if "_prompts." in name else Role.VISUAL

    @nn.nowrap
    def key_table(self) -> list[keys.Key]:
        rows = [
            *keys.norm("labels.encoder.final_norm", "ln_final"),
            *keys.norm("labels.encoder.first_norm", "ln_first"),
            *keys.tensor("labels.encoder.projection.kernel", "text_projection"),
            *keys.layer("labels.verb_projection", "c2c_text_v"),
            *keys.layer("labels.object_projection", "c2c_text_o"),
            *blocks.authors_table("labels.encoder", "text_encoder", self.spec.transformer.layers),
        ]
        for kind, learner in PROMPT_LEARNERS.items():
            ours = f"labels.{kind}_prompts"
            rows += keys.tensor(f"{ours}.context", f"{learner}.ctx")
            rows += keys.tensor(f"{ours}.positions", f"{learner}.positional_embedding", ones=(0,))
        return rows

    @nn.nowrap
    def to_buffers(self, weights: Tensors) -> Tensors:
        buffers = {"logit_scale": np.asarray(_CLIP_LOGIT_SCALE)}
        for kind in PROMPT_LEARNERS:
            tokens = weights[f"labels.{kind}_prompts.tokens"]
            buffers |= token_buffers(kind, tokens, self.spec.positions, self.spec.context)
        return buffers

    @nn.nowrap
    def from_buffers(self, buffers: Tensors) -> Tensors:
        weights, shapes = {}, self.spec.shapes(self.width)
        for kind in PROMPT_LEARNERS:
            prefix, suffix = (buffers[name] for name in buffer_names(kind))
            name = f"labels.{kind}_prompts.tokens"
            context = np.zeros_like(suffix[:, : len(self.spec.context)])
            weights[name] = np.concatenate([prefix, context, suffix], axis=1)[:, : shapes[name][1]]
        return weights


def open_text(
    model: hub.Pretrained, tokenizer: str | None, vocabulary: Vocabulary
) -> Published[Any] | None:
    """The model's text tower with these names' prompts, or None if it has none that we know."""
    if (encoder := families.text_model(model)) is None:
        return None
    folder, verbs = hub.Pretrained(tokenizer).folder if tokenizer else None, len(vocabulary.verbs)
    texts = [prompts.prompt_text(name) for name in vocabulary.verbs + vocabulary.objects]
    ids = encoder.tokenize(texts, folder)
    prompts.refuse_long_names(vocabulary.verbs + vocabulary.objects, ids, encoder.spec.positions)
    by_kind = {"verb": ids[:verbs], "object": ids[verbs:]}
    lengths = {f"{kind}_lengths": tuple(map(len, by_kind[kind])) for kind in by_kind}
    spec = encoder.spec.model_copy(update={"pretrained": model.lasting_name, **lengths})

    def weights() -> Tensors:
        tensors, token_table, position_table = encoder.read()
        found = keys.convert(tensors, encoder.table, spec.shapes(), model.name)
        for kind, kind_ids in by_kind.items():
            found |= prompts.prompt_weights(
                kind, kind_ids, token_table, position_table, spec.context, encoder.padding
            )
        return found

    return Published(spec, weights)


def no_text_encoder(name: str | None) -> UserError:
    return UserError(
        f"{name or 'A tower trained from scratch'} has no text encoder. Set "
        "model.labels.kind=table, or model.labels.pretrained to one of these kinds of "
        f"model: {', '.join(families.with_text())}."
    )


def buffer_names(kind: str) -> tuple[str, str]:
    """Each class's tokens before the context, and all those after it."""
    return f"{PROMPT_LEARNERS[kind]}.token_prefix", f"{PROMPT_LEARNERS[kind]}.token_suffix"


def token_buffers(
    kind: str, tokens: Float[np.ndarray, "C length D"], positions: int, context: range
) -> Tensors:
    """The last stored token of each class is its padding."""
    padded = tokens[:, np.minimum(np.arange(positions), tokens.shape[1] - 1)]
    parts = padded[:, : context.start], padded[:, context.stop :]
    return dict(zip(buffer_names(kind), parts, strict=True))
