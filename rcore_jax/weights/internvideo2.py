"""InternVideo2's vision files: their sizes and tensor names."""

import re

from input_pipeline.errors import UserError
from rcore_jax.config import VideoTowerSettings
from rcore_jax.models.architecture import JointSpec, PoolingSpec
from rcore_jax.models.recogniser import video_shapes
from rcore_jax.weights import keys
from rcore_jax.weights.files import Sources
from rcore_jax.weights.keys import CONV_2D, LINEAR, Key, Tensors

_PREFIX = "vision_encoder."
_NATIVE_RESOLUTION = 224
_POOLING = PoolingSpec(heads=16, width=768)
# For single images, and for the teachers that it was distilled from.
_UNUSED = r"(clip_)?img_pos_embed|clip_pos_embed|(final_)?clip_decoder\..*"


def spec(plain: JointSpec) -> JointSpec:
    """No file says how many heads it has, so the sizes are the config's."""
    if plain.transformer.width % _POOLING.heads:
        raise UserError(
            f"model.video.scratch.width must be a multiple of InternVideo2's {_POOLING.heads} "
            "pooling heads."
        )
    block = {
        "epsilon": 1e-6,
        "layer_scale": True,
        "norm": "rms",
        "qkv_bias": False,
        "qk_norm": True,
    }
    return plain.model_copy(
        update={"transformer": plain.transformer.model_copy(update=block), "pooling": _POOLING}
    )


def load(
    sized: JointSpec, settings: VideoTowerSettings, sources: Sources
) -> tuple[JointSpec, Tensors]:
    name = str(settings.pretrained)
    tensors = _vision_tensors(sources.file(name))
    if "pos_embed" not in tensors:
        is_overlay = any(key.startswith("clip_projector.") for key in tensors)
        raise UserError(
            f"{name} is only the small overlay that InternVideo2's CLIP training adds: the "
            "pooling, and none of the tower. Give it as model.video.overlay, and the vision "
            "weights (stage1/B14/B14_dist_1B_stage2) as model.video.pretrained."
            if is_overlay
            else f"{name} is not InternVideo2: it has no pos_embed."
        )
    if settings.overlay:
        overlay = _vision_tensors(sources.file(settings.overlay))
        if not overlay.keys() & tensors.keys():
            raise UserError(f"{settings.overlay} holds none of InternVideo2's vision tensors.")
        tensors |= overlay
    native = _at_native_size(sized, tensors["pos_embed"].shape[-2] - 1)
    shapes = video_shapes(native)
    rows = [key for key in table(native) if key.ours in shapes]
    return native, keys.convert(tensors, rows, shapes, name)


def table(tower: JointSpec) -> list[Key]:
    """Also for a plain joint ViT, whose further tensors have timm's names."""
    rows = [
        *keys.tensor("video.patches.kernel", "patch_embed.proj.weight", CONV_2D, ones=(2,)),
        *keys.tensor("video.patches.bias", "patch_embed.proj.bias"),
        *keys.tensor("video.class_token", "cls_token", ones=(0, 1)),
        *keys.tensor("video.positions", "pos_embed", ones=(0,)),
        *keys.norm("video.post_norm", "norm"),
        *keys.layer("video.pooling.out", "clip_projector.cross_attn.proj"),
    ]
    for part in "query", "key", "value":
        ours, theirs = f"video.pooling.{part}", f"clip_projector.cross_attn.{part[0]}"
        rows += keys.norm(f"{ours}_norm", f"clip_projector.norm1_{part[0]}")
        rows += keys.tensor(f"{ours}.kernel", f"{theirs}.weight", LINEAR)
        rows += keys.tensor(f"{ours}.bias", f"{theirs}_bias")
    for index in range(tower.transformer.layers):
        ours, theirs = f"video.block_{index}", f"blocks.{index}"
        rows += [
            *keys.norm(f"{ours}.attention_norm", f"{theirs}.norm1"),
            *keys.tensor(f"{ours}.attention.qkv_kernel", f"{theirs}.attn.qkv.weight", LINEAR),
            *keys.tensor(f"{ours}.attention.qkv_bias", f"{theirs}.attn.qkv.bias"),
            *keys.norm(f"{ours}.attention.query_norm", f"{theirs}.attn.q_norm"),
            *keys.norm(f"{ours}.attention.key_norm", f"{theirs}.attn.k_norm"),
            *keys.layer(f"{ours}.attention.out", f"{theirs}.attn.proj"),
            *keys.tensor(f"{ours}.attention_scale.scale", f"{theirs}.ls1.gamma"),
            *keys.norm(f"{ours}.mlp_norm", f"{theirs}.norm2"),
            *keys.layer(f"{ours}.mlp_in", f"{theirs}.mlp.fc1"),
            *keys.layer(f"{ours}.mlp_out", f"{theirs}.mlp.fc2"),
            *keys.tensor(f"{ours}.mlp_scale.scale", f"{theirs}.ls2.gamma"),
        ]
    return rows


def _vision_tensors(tensors: Tensors) -> Tensors:
    if any(name.startswith(_PREFIX) for name in tensors):
        tensors = keys.under(tensors, _PREFIX)
    # Copies that were saved through transformers call LayerScale's gamma a weight.
    named = {re.sub(r"(\.ls\d)\.weight$", r"\1.gamma", name): t for name, t in tensors.items()}
    return keys.other_than(named, _UNUSED)


def _at_native_size(sized: JointSpec, tokens: int) -> JointSpec:
    """The published files are for 224 pixels. Any other is taken to be for the config's."""
    grid = _NATIVE_RESOLUTION // sized.patch
    if tokens % grid**2:
        grid = max(sized.grid, 1)
    changes = {"resolution": grid * sized.patch, "frames": max(tokens // grid**2, 1)}
    return sized.model_copy(update=changes)
