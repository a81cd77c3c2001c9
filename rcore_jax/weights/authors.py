"""The names and layouts of the tensors in the RCORE authors' checkpoints."""

import dataclasses
from collections.abc import Callable
from typing import Any

from rcore_jax.models.architecture import Architecture, VitSpec
from rcore_jax.models.recogniser import Recogniser
from rcore_jax.weights import internvideo2, keys, torchvision_mvit
from rcore_jax.weights.keys import CONV_1D, CONV_2D, LINEAR, Key

_ADAPTERS = {
    "temporal_in": "T_Adapter_in",
    "temporal": "T_Adapter",
    "spatial": "S_Adapter",
    "mlp": "MLP_Adapter",
}
_ENCODERS = {
    "verb_encoder": ("c2c_VE1", CONV_1D),
    "conditional_verb_encoder": ("c2c_VE2", CONV_1D),
    "pair_encoder": ("c2c_VE1", CONV_1D),
    "object_encoder": ("c2c_OE1", LINEAR),
    "conditional_object_encoder": ("c2c_OE2", LINEAR),
}
PROMPT_LEARNERS = {"verb": "prompt_learner_verb", "object": "prompt_learner_obj"}


def table(architecture: Architecture) -> list[Key]:
    """A key for each of the model's weights but LoRA's, and the prompts' tokens.

    InternVideo2 and MViT keep their makers' names. Parts that the authors' CLIP model lacks have
    names of ours.
    """
    model, every_key = Recogniser(architecture), _labels(architecture) + _head(architecture)
    names = model.shapes()
    rows = [key for key in every_key if key.ours in names]
    for tower in architecture.video_towers:
        for key in _VIDEO_TABLES[architecture.video.kind](architecture.video):
            # A frozen weight that towers share is written out for each.
            own = tower + key.ours.removeprefix("video")
            theirs = tuple(f"{tower}_encoder.{name}" for name in key.theirs)
            if key.ours in names:
                ours = own if own in names else key.ours
                rows.append(dataclasses.replace(key, ours=ours, theirs=theirs))
    return rows


def _block(ours: str, theirs: str) -> list[Key]:
    rows = [
        *keys.norm(f"{ours}.attention_norm", f"{theirs}.ln_1"),
        *keys.tensor(f"{ours}.attention.qkv_kernel", f"{theirs}.attn.in_proj_weight", LINEAR),
        *keys.tensor(f"{ours}.attention.qkv_bias", f"{theirs}.attn.in_proj_bias"),
        *keys.layer(f"{ours}.attention.out", f"{theirs}.attn.out_proj"),
        *keys.norm(f"{ours}.mlp_norm", f"{theirs}.ln_2"),
        *keys.layer(f"{ours}.mlp_in", f"{theirs}.mlp.c_fc"),
        *keys.layer(f"{ours}.mlp_out", f"{theirs}.mlp.c_proj"),
        *keys.tensor(f"{ours}.attention_scale.scale", f"{theirs}.ls_1"),
        *keys.tensor(f"{ours}.mlp_scale.scale", f"{theirs}.ls_2"),
    ]
    for adapter, name in _ADAPTERS.items():
        rows += keys.layer(f"{ours}.adapters.{adapter}.down", f"{theirs}.{name}.D_fc1")
        rows += keys.layer(f"{ours}.adapters.{adapter}.up", f"{theirs}.{name}.D_fc2")
    return rows


def _vit(tower: VitSpec) -> list[Key]:
    rows = [
        *keys.layer("video.patches", "conv1", CONV_2D),
        *keys.tensor("video.class_token", "class_embedding"),
        *keys.tensor("video.positions", "positional_embedding"),
        *keys.tensor("video.temporal_embedding", "temporal_embedding", ones=(0, 1)),
        *keys.norm("video.pre_norm", "ln_pre"),
        *keys.norm("video.post_norm", "ln_post"),
        *keys.tensor("video.projection.kernel", "proj"),
    ]
    for index in range(tower.transformer.layers):
        rows += _block(f"video.block_{index}", f"transformer.resblocks.{index}")
    return rows


def _labels(architecture: Architecture) -> list[Key]:
    if architecture.labels.kind != "text":
        return keys.tensor("labels.verbs", "verb_table") + keys.tensor(
            "labels.objects", "object_table"
        )
    rows = [
        *keys.norm("labels.encoder.final_norm", "ln_final"),
        *keys.norm("labels.encoder.first_norm", "ln_first"),
        *keys.tensor("labels.encoder.projection.kernel", "text_projection"),
        *keys.layer("labels.verb_projection", "c2c_text_v"),
        *keys.layer("labels.object_projection", "c2c_text_o"),
    ]
    for kind, learner in PROMPT_LEARNERS.items():
        prompts = f"labels.{kind}_prompts"
        rows += keys.tensor(f"{prompts}.context", f"{learner}.ctx")
        rows += keys.tensor(f"{prompts}.positions", f"{learner}.positional_embedding", ones=(0,))
    for index in range(architecture.labels.transformer.layers):
        rows += _block(f"labels.encoder.block_{index}", f"text_encoder.resblocks.{index}")
    return rows


def _head(architecture: Architecture) -> list[Key]:
    rows = [
        *keys.layer("head.given_object", "c2c_f_v_e_o_com"),
        *keys.layer("head.given_verb", "c2c_f_o_e_v_com"),
    ]
    for ours, (theirs, axes) in _ENCODERS.items():
        rows += keys.layer(f"head.{ours}.first", f"{theirs}.mod.0", axes)
        rows += keys.norm(f"head.{ours}.norm", f"{theirs}.mod.1")
        rows += keys.layer(f"head.{ours}.second", f"{theirs}.mod.3", axes)
        rows += keys.tensor(f"head.{ours}.attention.kernel", f"{theirs}.attention.weight", LINEAR)
    for name in *architecture.tower_of, "pair":
        rows += keys.layer(f"head.{name}_classifier", f"classifiers.{name}")
    return rows


_VIDEO_TABLES: dict[str, Callable[[Any], list[Key]]] = {
    "vit": _vit,
    "joint": internvideo2.table,
    "mvit": torchvision_mvit.table,
}
