"""Reads a model's sizes off the tensors of an authors' checkpoint, which states none of them."""

import dataclasses
import math
import re
from pathlib import Path

from input_pipeline.errors import UserError, bulleted
from input_pipeline.labels.vocabulary import Vocabulary
from rcore_jax.core.config import HeadSettings
from rcore_jax.exchange import prompt_buffers
from rcore_jax.layers.spec import TransformerSpec
from rcore_jax.models.architecture import Architecture
from rcore_jax.towers.text import TextSpec
from rcore_jax.towers.vit import VitSpec
from rcore_jax.weights.keys import Shape, Tensors

_HEAD_WIDTH = 64
_PAPER_STOCHASTIC_DEPTH = 0.2
_VIDEO_BLOCKS = "video_encoder.transformer.resblocks"


def architecture(
    state: Tensors, vocabulary: Vocabulary, tokenizer: Path | None, source: Path
) -> Architecture:
    """Returns the architecture of `state`, a checkpoint of RCORE or C2C on CLIP from `source`.

    If `state` has a table of all tokens' embeddings, that is replaced by its own prompts' buffers.
    """
    checkpoint = _Checkpoint(state, source)
    patch = checkpoint.shape("video_encoder.conv1.weight", rank=4)[-1]
    _, positions, _ = checkpoint.shape("prompt_learner_verb.positional_embedding", rank=3)
    lengths = prompt_buffers.complete(state, vocabulary, tokenizer, positions, source)

    tokens, _ = checkpoint.shape("video_encoder.positional_embedding", rank=2)
    patches_a_side = math.isqrt(tokens - 1)
    _, video_projection = checkpoint.shape("video_encoder.proj", rank=2)
    video = VitSpec(
        transformer=checkpoint.transformer(_VIDEO_BLOCKS),
        resolution=patch * patches_a_side,
        patch=patch,
        patch_bias=False,
        pre_norm=True,
        projection=video_projection,
        first_adapted_layer=min(checkpoint.layers(_VIDEO_BLOCKS, having="Adapter"), default=None),
        stochastic_depth=_PAPER_STOCHASTIC_DEPTH,
    )
    _, text_projection = checkpoint.shape("text_projection", rank=2)
    labels = TextSpec(
        transformer=checkpoint.transformer("text_encoder.resblocks"),
        positions=positions,
        projection=text_projection,
        verb_lengths=lengths["verb"],
        object_lengths=lengths["object"],
    )
    hidden, _ = checkpoint.shape("c2c_OE1.mod.0.weight", rank=2)
    return Architecture(video=video, labels=labels, head=HeadSettings(hidden=hidden))


@dataclasses.dataclass(frozen=True)
class _Checkpoint:
    """A state dict, and its file, which errors name."""

    state: Tensors
    source: Path

    def shape(self, name: str, rank: int) -> Shape:
        """Returns a tensor's shape. Raises `UserError` if it is missing or of another rank."""
        if name not in self.state or self.state[name].ndim != rank:
            raise UserError(
                f"{self.source} has no {rank}-dimensional tensor {name}, so it is not a whole "
                f"checkpoint of RCORE or C2C with CLIP. It begins with:{bulleted(self.state, 5)}"
            )
        return self.state[name].shape

    def layers(self, prefix: str, having: str = "") -> set[int]:
        """Returns the numbers of the blocks under `prefix` with `having` in a tensor's name."""
        pattern = re.compile(rf"{re.escape(prefix)}\.(\d+)\..*{having}")
        matches = map(pattern.match, self.state)
        return {int(match[1]) for match in matches if match}

    def transformer(self, prefix: str) -> TransformerSpec:
        """Returns the sizes of the CLIP transformer whose blocks are under `prefix`."""
        mlp_width, width = self.shape(f"{prefix}.0.mlp.c_fc.weight", rank=2)
        if width % _HEAD_WIDTH:
            raise UserError(
                f"{prefix} in {self.source} is {width} wide, but CLIP's heads are {_HEAD_WIDTH} "
                "each."
            )
        return TransformerSpec(
            width=width,
            layers=max(self.layers(prefix)) + 1,
            heads=width // _HEAD_WIDTH,
            mlp_width=mlp_width,
            activation="quick_gelu",
            epsilon=1e-5,
        )
