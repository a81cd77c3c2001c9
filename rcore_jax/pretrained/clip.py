"""CLIP (Radford et al., 2021), as transformers saves it."""

from collections.abc import Mapping
from typing import Any

from rcore_jax.towers import prompts
from rcore_jax.towers.families import FAMILIES, Family, ImageModel, TextModel, TextWeights, take
from rcore_jax.towers.text import TextSpec
from rcore_jax.towers.vit import VitSpec
from rcore_jax.weights import blocks, keys
from rcore_jax.weights.blocks import BASE_SIZES, BlockNames
from rcore_jax.weights.hub import Pretrained
from rcore_jax.weights.keys import CONV_2D, LINEAR

BLOCK = BlockNames(
    norms=("layer_norm1", "layer_norm2"),
    qkv=("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
    out="self_attn.out_proj",
    mlp=("mlp.fc1", "mlp.fc2"),
)
_VISION = BASE_SIZES | {"hidden_act": "quick_gelu", "layer_norm_eps": 1e-5, "patch_size": 32}
_TEXT = _VISION | {
    "hidden_size": 512,
    "intermediate_size": 2048,
    "num_attention_heads": 8,
    "max_position_embeddings": 77,
}
_PROJECTION = 512


def image(config: Mapping[str, Any]) -> ImageModel:
    """Returns the image tower's sizes and the names of its tensors, given its config.json."""
    vision = _section(config, "vision_config", _VISION)
    embeddings = "vision_model.embeddings"
    # RCORE feeds CLIP with ImageNet's pixel statistics, the default, rather than CLIP's own.
    spec = VitSpec(
        transformer=blocks.spec_from_config(vision),
        resolution=vision["image_size"],
        patch=vision["patch_size"],
        patch_bias=False,
        pre_norm=True,
        projection=vision["projection_dim"],
    )
    table = [
        *keys.tensor("video.patches.kernel", f"{embeddings}.patch_embedding.weight", CONV_2D),
        *keys.tensor("video.class_token", f"{embeddings}.class_embedding"),
        *keys.tensor("video.positions", f"{embeddings}.position_embedding.weight"),
        *keys.norm("video.pre_norm", "vision_model.pre_layrnorm"),
        *BLOCK.table("video", "vision_model.encoder.layers", spec.transformer.layers),
        *keys.norm("video.post_norm", "vision_model.post_layernorm"),
        *keys.tensor("video.projection.kernel", "visual_projection.weight", LINEAR),
    ]
    unused = r"text_model\..*|text_projection\.weight|logit_scale|.*_ids"
    return ImageModel(spec, table, unused, reads_preprocessor=False)


def text_spec(config: Mapping[str, Any]) -> TextSpec:
    """Returns the text tower's sizes, given its config.json."""
    sizes = _section(config, "text_config", _TEXT)
    return TextSpec(
        transformer=blocks.spec_from_config(sizes),
        positions=sizes["max_position_embeddings"],
        projection=sizes["projection_dim"],
    )


def text(model: Pretrained) -> TextModel:
    """Returns the text tower's sizes, the names of its tensors, and how it tokenizes."""
    spec = text_spec(model.config)
    table = [
        *BLOCK.table("labels.encoder", "text_model.encoder.layers", spec.transformer.layers),
        *keys.norm("labels.encoder.final_norm", "text_model.final_layer_norm"),
        *keys.tensor("labels.encoder.projection.kernel", "text_projection.weight", LINEAR),
    ]
    return TextModel(
        spec,
        table,
        lambda: read_text(model),
        lambda texts, folder: prompts.tokenize(texts, folder or model.folder),
    )


def read_text(model: Pretrained) -> TextWeights:
    """Reads the text tower's tensors from a CLIP or a SigLIP, and leaves the image tower's."""
    unused = r"vision_model\..*|visual_projection\.weight|logit_(scale|bias)|.*_ids"
    tensors = keys.other_than(model.tensors, unused)
    token_table = take(tensors, "text_model.embeddings.token_embedding.weight", model.name)
    position_table = take(tensors, "text_model.embeddings.position_embedding.weight", model.name)
    return TextWeights(tensors, token_table, position_table)


def _section(config: Mapping[str, Any], name: str, defaults: dict[str, Any]) -> dict[str, Any]:
    """Returns one tower's section of the config, with defaults for what it leaves out."""
    projection = {"projection_dim": config.get("projection_dim", _PROJECTION)}
    # As in transformers, the older `*_config_dict` wins where there is one.
    return defaults | (config.get(f"{name}_dict") or config.get(name) or {}) | projection


FAMILIES.register("clip", Family(("clip",), image, text))
