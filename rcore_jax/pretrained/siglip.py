"""SigLIP (Zhai et al., 2023) and SigLIP 2: both towers, and how transformers saves them.

The image tower has no class token, and pools by attention. The text tower is not causal, and is
read at its last position, so every prompt runs at full length with its padding.
"""

import functools
import math
import string
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import flax.linen as nn
import numpy as np
from jaxtyping import Array, Float

from input_pipeline import files
from rcore_jax.layers import attention, probe_attention
from rcore_jax.layers.block import ACTIVATIONS, layer_norm
from rcore_jax.layers.spec import TransformerSpec
from rcore_jax.pretrained import clip
from rcore_jax.towers import packing, prompts, tokenizing
from rcore_jax.towers.families import FAMILIES, Family, ImageModel, TextModel
from rcore_jax.towers.labels import register_label_tower
from rcore_jax.towers.text import TextEncoder, TextSpec, TextTower
from rcore_jax.towers.video import register_tower
from rcore_jax.towers.vit import Vit, VitSpec
from rcore_jax.weights import blocks, keys
from rcore_jax.weights.hub import Pretrained

_DEFAULTS: dict[str, Any] = blocks.BASE_SIZES | {
    "hidden_act": "gelu_pytorch_tanh",
    "layer_norm_eps": 1e-6,
    "patch_size": 16,
    "max_position_embeddings": 64,
}


class SiglipSpec(VitSpec):
    has_class_token: ClassVar[bool] = False

    kind: str = "siglip"


class SiglipTextSpec(TextSpec):
    """The text tower's sizes. It has no start token, so the prompt's context comes first."""

    kind: str = "siglip_text"
    context_tokens: int

    @property
    def context(self) -> range:
        return range(self.context_tokens)

    @property
    def reads_padding(self) -> bool:
        return True


class ProbePooling(nn.Module):
    """One learned query attends to a frame's tokens, and an MLP follows."""

    spec: TransformerSpec

    @nn.compact
    def __call__(
        self,
        tokens: Float[Array, "B T N D"],
        attention_bias: Float[Array, "#B #T N 1"] | float = 0.0,
    ) -> Float[Array, "B T D"]:
        """Pools each frame's tokens. `attention_bias` is added to the attention's logits."""
        spec = self.spec
        _, heads = probe_attention.attend(self, tokens, spec.heads, attention_bias)
        x = nn.Dense(spec.width, name="out")(heads)
        y = nn.Dense(spec.mlp_width, name="mlp_in")(layer_norm(spec.epsilon, name="norm")(x))
        return x + nn.Dense(spec.width, name="mlp_out")(ACTIVATIONS[spec.activation](y))


@register_tower("siglip")
class Siglip(Vit):
    Spec = SiglipSpec

    def pool(self, tokens: Float[Array, "B T N D"]) -> Float[Array, "B T D"]:
        """Returns each frame's feature by attention over its tokens, as it has no class token."""
        return ProbePooling(self.spec.transformer, name="pooling")(tokens)

    @nn.nowrap
    def key_table(self) -> list[keys.Key]:
        return super().key_table() + _pooling_table("head")


class SiglipTextEncoder(TextEncoder):
    """Runs every prompt at full length, and reads it at its last position."""

    @nn.nowrap
    def pack(self) -> packing.Packing:
        """Gives each prompt a row of its own, with spare rows until all devices have as many."""
        count = len(self.spec.verb_lengths + self.spec.object_lengths)
        rows = math.ceil(count / self.compute.devices) * self.compute.devices
        prompt, position = np.indices((rows, self.spec.positions))
        place = np.where(prompt < count, 0, -1)
        return packing.Packing(prompt, position, place)

    @nn.compact
    def __call__(
        self, x: Float[Array, "rows N D"], packed: packing.Packing
    ) -> Float[Array, "C projection"]:
        last = self.compute.on_every_device(self.run_blocks(x, attention.over_tokens)[:, -1])
        last = layer_norm(self.spec.transformer.epsilon, name="final_norm")(last[packed.order])
        return nn.Dense(self.spec.projection or last.shape[-1], name="projection")(last)


@register_label_tower("siglip_text")
class SiglipTextTower(TextTower):
    Spec = SiglipTextSpec
    Encoder = SiglipTextEncoder

    @nn.nowrap
    def key_table(self) -> list[keys.Key]:
        bias = keys.tensor("labels.encoder.projection.bias", "text_projection_bias")
        return super().key_table() + bias


def image(config: Mapping[str, Any]) -> ImageModel:
    """Returns the image tower's sizes and the names of its tensors, given its config.json."""
    sizes = _DEFAULTS | (config.get("vision_config") or {})
    embeddings = "vision_model.embeddings"
    spec = SiglipSpec(
        transformer=blocks.spec_from_config(sizes),
        resolution=sizes["image_size"],
        patch=sizes["patch_size"],
        pixel_mean=(0.5, 0.5, 0.5),
        pixel_std=(0.5, 0.5, 0.5),
    )
    table = [
        *keys.layer("video.patches", f"{embeddings}.patch_embedding", keys.CONV_2D),
        *keys.tensor("video.positions", f"{embeddings}.position_embedding.weight"),
        *clip.BLOCK.table("video", "vision_model.encoder.layers", spec.transformer.layers),
        *keys.norm("video.post_norm", "vision_model.post_layernorm"),
        *_pooling_table("vision_model.head"),
    ]
    return ImageModel(spec, table, r"text_model\..*|logit_(scale|bias)|.*_ids")


def text(model: Pretrained) -> TextModel:
    """Returns the text tower's sizes, the names of its tensors, and how it tokenizes."""
    sizes = _DEFAULTS | (model.config.get("text_config") or {})
    tokenize = functools.partial(_tokenize, model)
    (ids,) = tokenize([prompts.CONTEXT], None)
    context, end_token = ids[:-1], ids[-1]
    # The first SigLIP pads with its end token. The padding is read, so it must be the right one.
    padding = end_token
    settings = _tokenizer_settings(model.folder)
    if "pad_token" in settings:
        named = tokenizing.load(model.folder).token_to_id(settings["pad_token"])
        assert named is not None
        padding = named
    spec = SiglipTextSpec(
        transformer=blocks.spec_from_config(sizes),
        positions=sizes["max_position_embeddings"],
        projection=sizes.get("projection_size") or sizes["hidden_size"],
        context_tokens=len(context),
    )
    table = [
        *clip.BLOCK.table("labels.encoder", "text_model.encoder.layers", spec.transformer.layers),
        *keys.norm("labels.encoder.final_norm", "text_model.final_layer_norm"),
        *keys.layer("labels.encoder.projection", "text_model.head"),
    ]
    return TextModel(spec, table, lambda: clip.read_text(model), tokenize, padding)


def _tokenize(model: Pretrained, texts: Sequence[str], folder: Path | None) -> list[list[int]]:
    """Returns each text's token ids, by the tokenizer in `folder`, or else by the model's own."""
    folder = folder or model.folder
    # Both SigLIPs were trained on lower case, and the first without punctuation. Their
    # tokenizer.json files leave some of that undone.
    texts = [text.lower() for text in texts]
    if _tokenizer_settings(folder).get("tokenizer_class", "SiglipTokenizer") == "SiglipTokenizer":
        no_punctuation = str.maketrans("", "", string.punctuation)
        texts = [text.translate(no_punctuation) for text in texts]
    return tokenizing.token_ids(tokenizing.load(folder), texts)


def _tokenizer_settings(folder: Path) -> dict[str, Any]:
    """Returns what the folder's tokenizer_config.json says, or nothing if it has none."""
    file = folder / "tokenizer_config.json"
    return files.read_json(file) if file.exists() else {}


def _pooling_table(theirs: str) -> list[keys.Key]:
    """Maps the weights of `ProbePooling` to the tensors under the name `theirs`."""
    ours = "video.pooling"
    return [
        *keys.tensor(f"{ours}.probe", f"{theirs}.probe", ones=(0, 1)),
        *keys.tensor(f"{ours}.qkv_kernel", f"{theirs}.attention.in_proj_weight", keys.LINEAR),
        *keys.tensor(f"{ours}.qkv_bias", f"{theirs}.attention.in_proj_bias"),
        *keys.layer(f"{ours}.out", f"{theirs}.attention.out_proj"),
        *keys.norm(f"{ours}.norm", f"{theirs}.layernorm"),
        *keys.layer(f"{ours}.mlp_in", f"{theirs}.mlp.fc1"),
        *keys.layer(f"{ours}.mlp_out", f"{theirs}.mlp.fc2"),
    ]


FAMILIES.register("siglip", Family(("siglip",), image, text))
