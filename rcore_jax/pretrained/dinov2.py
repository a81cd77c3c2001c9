"""DINOv2 (Oquab et al., 2023), as transformers saves it."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from rcore_jax.pretrained import google_vit
from rcore_jax.towers.families import FAMILIES, Family, ImageModel
from rcore_jax.towers.vit import VitSpec
from rcore_jax.weights import blocks, keys
from rcore_jax.weights.blocks import BASE_SIZES

_BLOCK = dataclasses.replace(google_vit.BLOCK, norms=("norm1", "norm2"), mlp=("mlp.fc1", "mlp.fc2"))
_DEFAULTS: dict[str, Any] = BASE_SIZES | {"layer_norm_eps": 1e-6, "patch_size": 14, "mlp_ratio": 4}


def image(config: Mapping[str, Any]) -> ImageModel:
    """Returns the tower's sizes and the names of its tensors, given its config.json."""
    sizes = _DEFAULTS | dict(config)
    sizes["intermediate_size"] = int(sizes["hidden_size"] * sizes["mlp_ratio"])
    if sizes.get("use_swiglu_ffn"):
        # The largest DINOv2 has it. It is no activation that we have, and is refused by name.
        sizes["hidden_act"] = "SwiGLU"
    spec = VitSpec(
        transformer=blocks.spec_from_config(sizes, layer_scale=True),
        resolution=sizes["image_size"],
        patch=sizes["patch_size"],
    )
    table = google_vit.key_table(_BLOCK, spec.transformer.layers)
    for index in range(spec.transformer.layers):
        ours, theirs = f"video.block_{index}", f"encoder.layer.{index}"
        table += keys.tensor(f"{ours}.attention_scale.scale", f"{theirs}.layer_scale1.lambda1")
        table += keys.tensor(f"{ours}.mlp_scale.scale", f"{theirs}.layer_scale2.lambda1")
    return ImageModel(spec, table, r"classifier\..*|embeddings\.mask_token")


FAMILIES.register("dinov2", Family(("dinov2",), image))
