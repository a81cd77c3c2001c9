"""The original ViT (Dosovitskiy et al., 2021), as transformers saves it."""

from collections.abc import Mapping
from typing import Any

from rcore_jax.towers.families import FAMILIES, Family, ImageModel
from rcore_jax.towers.vit import VitSpec
from rcore_jax.weights import blocks, keys
from rcore_jax.weights.blocks import BASE_SIZES, BlockNames
from rcore_jax.weights.keys import CONV_2D, Key

BLOCK = BlockNames(
    norms=("layernorm_before", "layernorm_after"),
    qkv=("attention.attention.query", "attention.attention.key", "attention.attention.value"),
    out="attention.output.dense",
    mlp=("intermediate.dense", "output.dense"),
)
_DEFAULTS = BASE_SIZES | {"layer_norm_eps": 1e-12, "patch_size": 16}


def image(config: Mapping[str, Any]) -> ImageModel:
    """Returns the tower's sizes and the names of its tensors, given its config.json."""
    config = _DEFAULTS | dict(config)
    spec = VitSpec(
        transformer=blocks.spec_from_config(config),
        resolution=config["image_size"],
        patch=config["patch_size"],
        pixel_mean=(0.5, 0.5, 0.5),
        pixel_std=(0.5, 0.5, 0.5),
    )
    table = key_table(BLOCK, spec.transformer.layers)
    return ImageModel(spec, table, r"classifier\..*|pooler\..*")


def key_table(block: BlockNames, layers: int) -> list[Key]:
    """Maps our ViT's weights to transformers' names, given what it calls a block's layers."""
    return [
        *keys.layer("video.patches", "embeddings.patch_embeddings.projection", CONV_2D),
        *keys.tensor("video.class_token", "embeddings.cls_token", ones=(0, 1)),
        *keys.tensor("video.positions", "embeddings.position_embeddings", ones=(0,)),
        *block.table("video", "encoder.layer", layers),
        *keys.norm("video.post_norm", "layernorm"),
    ]


FAMILIES.register("vit", Family(("vit",), image))
