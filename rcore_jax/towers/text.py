"""The label tower that reads names: learned prompts through a frozen text encoder."""

import functools
from typing import Any, ClassVar, Literal, Self

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from input_pipeline.errors import UserError
from input_pipeline.labels.vocabulary import Vocabulary
from rcore_jax.core.config import PAPER_CLIP, LabelTowerSettings, ModelSettings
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
        """Whether the tokens after a prompt's end affect its embedding."""
        return False

    def with_names(
        self, vocabulary: Vocabulary, weights: Tensors, settings: LabelTowerSettings
    ) -> tuple[Self, Tensors]:
        """Returns the spec and the trained weights, changed to embed this vocabulary's names.

        The names' tokens come from the pretrained encoder, which must be the one that was trained
        with. The learned context is kept.
        """
        # An imported checkpoint does not say which that is. It is most likely the paper's CLIP.
        name = settings.pretrained or self.pretrained or PAPER_CLIP
        mismatch = UserError(
            f"New names need the token table of the text encoder that this model was built on, and "
            f"{name} is not it. Set model.labels.pretrained to that encoder."
        )
        text = open_text(hub.Pretrained(name), settings.tokenizer, vocabulary)
        if text is None:
            raise mismatch
        fresh = text.weights()
        if not _are_alike(_first_token(fresh), _first_token(weights)):
            raise mismatch
        fresh_padding = _padding_token(text.spec, fresh)
        if self.reads_padding and not _are_alike(fresh_padding, _padding_token(self, weights)):
            raise UserError(
                f"This model's prompts were trained with other padding than {name} has. Train it "
                "again to use new names."
            )
        new_tokens = {key: fresh[key] for key in fresh if key.endswith(".tokens")}
        return text.spec, weights | new_tokens


def _first_token(weights: Tensors) -> Float[np.ndarray, " D"]:
    """Returns the embedding that begins every prompt, which tells one encoder from another."""
    return weights["labels.verb_prompts.tokens"][0, 0]


def _padding_token(spec: TextSpec, weights: Tensors) -> Float[np.ndarray, " D"]:
    """Returns the padding's embedding, which is the last stored token of the shortest prompt."""
    return weights["labels.object_prompts.tokens"][np.argmin(spec.object_lengths), -1]


def _are_alike(a: Float[np.ndarray, " _"], b: Float[np.ndarray, " _"]) -> bool:
    """Whether two embeddings are the same, but for a checkpoint's rounding to float16."""
    return a.shape == b.shape and np.allclose(a, b, rtol=2e-3, atol=1e-5)


class Prompts(nn.Module):
    """One kind of label's prompts: fixed name tokens behind a shared, learned context."""

    spec: TextSpec
    lengths: tuple[int, ...]

    @nn.compact
    def __call__(
        self, prompt: Int[np.ndarray, "rows N"], position: Int[np.ndarray, "rows N"]
    ) -> Float[Array, "rows N D"]:
        """Returns the embedding in each slot, given which `prompt` and `position` it holds.

        Verbs and objects share rows, so a slot whose `prompt` is out of range gets zeros.
        """
        spec, width = self.spec, self.spec.transformer.width
        init = nn.initializers.normal(0.02)
        length = prompts.stored_length(self.lengths, spec.positions)
        tokens = self.param("tokens", init, (len(self.lengths), length, width))
        context = self.param("context", init, (len(spec.context), width))
        table = self.param("positions", init, (spec.positions, width))
        is_own = (prompt >= 0) & (prompt < len(self.lengths))
        prompt = np.where(is_own, prompt, 0)
        position = np.where(is_own, position, 0)
        # Each slot is looked up on its own, so that only these two small tables get gradients.
        learned = jnp.asarray(table).at[spec.context.start : spec.context.stop].add(context)
        fixed = jnp.asarray(tokens)[prompt, np.minimum(position, length - 1)]
        is_context = np.isin(position, spec.context)
        fixed = jnp.where(is_context[..., None], 0, fixed)
        return jnp.where(is_own[..., None], fixed + learned[position], 0)


class TextEncoder(nn.Module):
    """CLIP's, which is causal and read at the end token, or a BERT. Neither reads any padding."""

    spec: TextSpec
    compute: Compute

    @nn.nowrap
    def pack(self) -> packing.Packing:
        """Lays all prompts, the verbs' and then the objects', end to end in rows."""
        return packing.pack(self.spec.verb_lengths + self.spec.object_lengths, self.compute.devices)

    @nn.compact
    def __call__(
        self, x: Float[Array, "rows N D"], packed: packing.Packing
    ) -> Float[Array, "C projection"]:
        """Returns each prompt's embedding, in the prompts' order, given their packed tokens."""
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
        """Runs the transformer, with the rows split over the devices.

        The residual stream stays in float32: it is small, and carries the context's gradient.
        """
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
    def open(
        cls, model: ModelSettings, vocabulary: Vocabulary, open_model: hub.Open
    ) -> Published[LabelSpec]:
        """Opens the config's text encoder, or else that of its video tower's model."""
        settings = model.labels
        name = settings.pretrained or model.video.pretrained
        text = open_text(open_model(name), settings.tokenizer, vocabulary) if name else None
        if text is None:
            raise no_text_encoder(name)
        return text

    @nn.compact
    def __call__(self) -> LabelEmbeddings:
        """Returns a unit vector for each verb and each object, from one pass of the encoder."""
        spec = self.spec
        encoder = self.Encoder(spec, self.compute, name="encoder")
        packed = encoder.pack()
        verb_count = len(spec.verb_lengths)
        verb_prompts = Prompts(spec, spec.verb_lengths, name="verb_prompts")
        object_prompts = Prompts(spec, spec.object_lengths, name="object_prompts")
        # Each gives zeros in the other's slots.
        tokens = verb_prompts(packed.prompt, packed.position)
        tokens += object_prompts(packed.prompt - verb_count, packed.position)
        verbs, objects = jnp.split(encoder(tokens, packed), [verb_count])
        text_width = verbs.shape[-1]
        return LabelEmbeddings(
            verbs=normalise(linear(text_width, self.width, "verb_projection")(verbs)),
            objects=normalise(linear(text_width, self.width, "object_projection")(objects)),
        )

    @nn.nowrap
    def role(self, name: str) -> Role:
        """Freezes the encoder and the names' tokens. The prompts have their own learning rate."""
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
        """Returns the names' fixed tokens and CLIP's scale, as the authors' files hold them."""
        buffers = {"logit_scale": np.asarray(_CLIP_LOGIT_SCALE)}
        for kind in PROMPT_LEARNERS:
            tokens = weights[f"labels.{kind}_prompts.tokens"]
            buffers |= token_buffers(kind, tokens, self.spec.positions, self.spec.context)
        return buffers

    @nn.nowrap
    def from_buffers(self, buffers: Tensors) -> Tensors:
        """Rebuilds the names' tokens from an export's buffers, with zeros for the context."""
        shapes = self.spec.shapes(self.width)
        weights = {}
        for kind in PROMPT_LEARNERS:
            prefix_name, suffix_name = buffer_names(kind)
            prefix, suffix = buffers[prefix_name], buffers[suffix_name]
            context = np.zeros_like(suffix[:, : len(self.spec.context)])
            name = f"labels.{kind}_prompts.tokens"
            _, length, _ = shapes[name]
            weights[name] = np.concatenate([prefix, context, suffix], axis=1)[:, :length]
        return weights


def open_text(
    model: hub.Pretrained, tokenizer: str | None, vocabulary: Vocabulary
) -> Published[Any] | None:
    """Returns the model's text tower with these names' prompts, or None if we find none in it."""
    encoder = families.text_model(model)
    if encoder is None:
        return None
    folder = hub.Pretrained(tokenizer).folder if tokenizer else None
    names = vocabulary.verbs + vocabulary.objects
    ids = encoder.tokenize([prompts.prompt_text(name) for name in names], folder)
    prompts.refuse_long_names(names, ids, encoder.spec.positions)
    verb_count = len(vocabulary.verbs)
    by_kind = {"verb": ids[:verb_count], "object": ids[verb_count:]}
    spec = encoder.spec.model_copy(
        update={
            "pretrained": model.lasting_name,
            "verb_lengths": tuple(len(prompt) for prompt in by_kind["verb"]),
            "object_lengths": tuple(len(prompt) for prompt in by_kind["object"]),
        }
    )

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
    """Returns the error for a text tower that is asked of a model which has none."""
    return UserError(
        f"{name or 'A tower trained from scratch'} has no text encoder. Set "
        "model.labels.kind=table, or model.labels.pretrained to one of these kinds of "
        f"model: {', '.join(families.with_text())}."
    )


def buffer_names(kind: str) -> tuple[str, str]:
    """Returns the names of two buffers: each class's tokens before the context, and after it."""
    return f"{PROMPT_LEARNERS[kind]}.token_prefix", f"{PROMPT_LEARNERS[kind]}.token_suffix"


def token_buffers(
    kind: str, tokens: Float[np.ndarray, "C length D"], positions: int, context: range
) -> Tensors:
    """Returns those two buffers, padded to `positions` by repeating each class's last token."""
    padded = tokens[:, np.minimum(np.arange(positions), tokens.shape[1] - 1)]
    parts = padded[:, : context.start], padded[:, context.stop :]
    return dict(zip(buffer_names(kind), parts, strict=True))
