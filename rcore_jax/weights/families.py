"""The pretrained image models that the video tower loads: their configs and tensor names."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from input_pipeline.errors import UserError
from rcore_jax.config import Config
from rcore_jax.models.architecture import TransformerSpec, VitSpec
from rcore_jax.models.recogniser import video_shapes
from rcore_jax.weights import keys
from rcore_jax.weights.files import Sources
from rcore_jax.weights.keys import CONV_2D, LINEAR, Key, Tensors

# A config.json may leave out whatever equals transformers' default.
BASE: dict[str, Any] = {
    "hidden_size": 768,
    "intermediate_size": 3072,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "image_size": 224,
    "hidden_act": "gelu",
}
_CLIP = BASE | {"hidden_act": "quick_gelu", "layer_norm_eps": 1e-5, "patch_size": 32}
_CLIP_TEXT = _CLIP | {
    "hidden_size": 512,
    "intermediate_size": 2048,
    "num_attention_heads": 8,
}
_CLIP_PROJECTION = 512
_VIT = BASE | {"layer_norm_eps": 1e-12, "patch_size": 16}
_DINOV2: dict[str, Any] = BASE | {"layer_norm_eps": 1e-6, "patch_size": 14, "mlp_ratio": 4}


@dataclasses.dataclass(frozen=True)
class BlockNames:
    norms: tuple[str, str]
    qkv: tuple[str, ...]
    out: str
    mlp: tuple[str, str]

    def table(self, ours: str, theirs: str, layers: int) -> list[Key]:
        table = []
        for index in range(layers):
            block, source = f"{ours}.block_{index}", f"{theirs}.{index}"
            weights = tuple(f"{source}.{name}.weight" for name in self.qkv)
            biases = tuple(f"{source}.{name}.bias" for name in self.qkv)
            table += [
                *keys.norm(f"{block}.attention_norm", f"{source}.{self.norms[0]}"),
                Key(f"{block}.attention.qkv_kernel", weights, LINEAR),
                Key(f"{block}.attention.qkv_bias", biases),
                *keys.layer(f"{block}.attention.out", f"{source}.{self.out}"),
                *keys.norm(f"{block}.mlp_norm", f"{source}.{self.norms[1]}"),
                *keys.layer(f"{block}.mlp_in", f"{source}.{self.mlp[0]}"),
                *keys.layer(f"{block}.mlp_out", f"{source}.{self.mlp[1]}"),
            ]
        return table


CLIP_BLOCK = BlockNames(
    norms=("layer_norm1", "layer_norm2"),
    qkv=("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
    out="self_attn.out_proj",
    mlp=("mlp.fc1", "mlp.fc2"),
)
_VIT_BLOCK = BlockNames(
    norms=("layernorm_before", "layernorm_after"),
    qkv=("attention.attention.query", "attention.attention.key", "attention.attention.value"),
    out="attention.output.dense",
    mlp=("intermediate.dense", "output.dense"),
)
_DINOV2_BLOCK = dataclasses.replace(
    _VIT_BLOCK, norms=("norm1", "norm2"), mlp=("mlp.fc1", "mlp.fc2")
)


@dataclasses.dataclass(frozen=True)
class Family:
    """`unused` matches the tensors that we knowingly leave. Any other spare one is an error."""

    spec: Callable[[Mapping[str, Any]], VitSpec]
    table: Callable[[int], list[Key]]
    unused: str


def load_image_model(config: Config, sources: Sources) -> tuple[VitSpec, Tensors]:
    folder = sources.folder(str(config.model.video.pretrained))
    if (kind := folder.config.get("model_type")) not in FAMILIES:
        raise UserError(
            f"{folder.name} is a {kind!r} model. The video tower loads {', '.join(FAMILIES)}."
        )
    family = FAMILIES[kind]
    spec, tensors = family.spec(folder.config), keys.other_than(folder.tower_tensors, family.unused)
    table = family.table(spec.transformer.layers)
    return spec, keys.convert(tensors, table, video_shapes(spec), folder.name)


def clip_text_config(config: Mapping[str, Any]) -> dict[str, Any]:
    return _clip_section(config, "text_config", _CLIP_TEXT)


def transformer_spec(config: Mapping[str, Any], layer_scale: bool = False) -> TransformerSpec:
    activation = "SwiGLU" if config.get("use_swiglu_ffn") else config["hidden_act"]
    if activation not in ("gelu", "quick_gelu"):
        raise UserError(f"This model's MLPs use {activation}. Supported are gelu and quick_gelu.")
    return TransformerSpec(
        width=config["hidden_size"],
        layers=config["num_hidden_layers"],
        heads=config["num_attention_heads"],
        mlp_width=config["intermediate_size"],
        activation=activation,
        epsilon=config["layer_norm_eps"],
        layer_scale=layer_scale,
    )


def _clip_section(config: Mapping[str, Any], name: str, defaults: dict[str, Any]) -> dict[str, Any]:
    projection = {"projection_dim": config.get("projection_dim", _CLIP_PROJECTION)}
    # As in transformers, the older `*_config_dict` wins where there is one.
    return defaults | (config.get(f"{name}_dict") or config.get(name) or {}) | projection


def _clip_spec(config: Mapping[str, Any]) -> VitSpec:
    vision = _clip_section(config, "vision_config", _CLIP)
    # RCORE feeds CLIP with ImageNet's pixel statistics, the default, rather than CLIP's own.
    return VitSpec(
        transformer=transformer_spec(vision),
        resolution=vision["image_size"],
        patch=vision["patch_size"],
        patch_bias=False,
        pre_norm=True,
        projection=vision["projection_dim"],
    )


def _clip_table(layers: int) -> list[Key]:
    embeddings = "vision_model.embeddings"
    return [
        *keys.tensor("video.patches.kernel", f"{embeddings}.patch_embedding.weight", CONV_2D),
        *keys.tensor("video.class_token", f"{embeddings}.class_embedding"),
        *keys.tensor("video.positions", f"{embeddings}.position_embedding.weight"),
        *keys.norm("video.pre_norm", "vision_model.pre_layrnorm"),
        *CLIP_BLOCK.table("video", "vision_model.encoder.layers", layers),
        *keys.norm("video.post_norm", "vision_model.post_layernorm"),
        *keys.tensor("video.projection.kernel", "visual_projection.weight", LINEAR),
    ]


def _vit_spec(config: Mapping[str, Any]) -> VitSpec:
    config = _VIT | dict(config)
    return VitSpec(
        transformer=transformer_spec(config),
        resolution=config["image_size"],
        patch=config["patch_size"],
        pixel_mean=(0.5, 0.5, 0.5),
        pixel_std=(0.5, 0.5, 0.5),
    )


def _vit_table(layers: int, block: BlockNames = _VIT_BLOCK) -> list[Key]:
    return [
        *keys.layer("video.patches", "embeddings.patch_embeddings.projection", CONV_2D),
        *keys.tensor("video.class_token", "embeddings.cls_token", ones=(0, 1)),
        *keys.tensor("video.positions", "embeddings.position_embeddings", ones=(0,)),
        *block.table("video", "encoder.layer", layers),
        *keys.norm("video.post_norm", "layernorm"),
    ]


def _dinov2_spec(config: Mapping[str, Any]) -> VitSpec:
    config = _DINOV2 | dict(config)
    mlp = {"intermediate_size": int(config["hidden_size"] * config["mlp_ratio"])}
    return VitSpec(
        transformer=transformer_spec(config | mlp, layer_scale=True),
        resolution=config["image_size"],
        patch=config["patch_size"],
    )


def _dinov2_table(layers: int) -> list[Key]:
    return _vit_table(layers, _DINOV2_BLOCK) + [
        Key(f"video.block_{index}.{ours}.scale", (f"encoder.layer.{index}.{theirs}.lambda1",))
        for index in range(layers)
        for ours, theirs in (("attention_scale", "layer_scale1"), ("mlp_scale", "layer_scale2"))
    ]


# By the `model_type` in config.json.
FAMILIES = {
    "clip": Family(
        _clip_spec,
        _clip_table,
        r"text_model\..*|text_projection\.weight|logit_scale|.*\.position_ids",
    ),
    "dinov2": Family(_dinov2_spec, _dinov2_table, r"classifier\..*|embeddings\.mask_token"),
    "vit": Family(_vit_spec, _vit_table, r"classifier\..*|pooler\..*"),
}
